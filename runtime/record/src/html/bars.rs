use std::fmt;

use super::{Ink, Text};

/// Values on one scale, each drawn as a bar from zero.
pub struct Bars {
    /// What they measure.
    pub title: String,
    /// The least that the scale shows. It grows to hold zero and every bar.
    pub span: [f64; 2],
    /// From the top down.
    pub bars: Vec<Bar>,
}

/// One value.
pub struct Bar {
    /// Whose it is.
    pub label: String,
    /// Where the bar ends.
    pub value: f64,
    /// Drawn as a whisker.
    pub interval: Option<[f64; 2]>,
    /// The value in words.
    pub text: String,
}

impl fmt::Display for Bars {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ends =
            self.bars.iter().flat_map(|it| it.interval.into_iter().flatten().chain([it.value]));
        let widen = |(from, to): (f64, f64), end| (from.min(end), to.max(end));
        let (from, to) = ends.chain(self.span).fold((0.0, f64::EPSILON), widen);
        let place = |value: f64| (1000.0 * (value - from) / (to - from)).round();
        let zero = place(0.0);
        write!(out, "<figure><figcaption><b>{}</b></figcaption>", Text(&self.title))?;
        for Bar { label, value, interval, text } in &self.bars {
            let (left, width) = (place(*value).min(zero), (place(*value) - zero).abs());
            let ink = if *value < 0.0 { Ink::Orange } else { Ink::Blue };
            write!(
                out,
                "<p class=\"bar\"><span>{}</span><b>{}</b></p>\
                 <svg viewBox=\"0 0 1000 10\" preserveAspectRatio=\"none\">\
                 <path class=\"grid\" d=\"M0 5H1000M{zero} 0V10\"/>\
                 <rect class=\"{ink:?}\" x=\"{left}\" width=\"{width}\" height=\"10\"/>",
                Text(label),
                Text(text)
            )?;
            if let Some([low, high]) = interval.map(|ends| ends.map(place)) {
                write!(
                    out,
                    "<path class=\"whisker\" d=\"M{low} 2V8M{low} 5H{high}M{high} 2V8\"/>"
                )?;
            }
            write!(out, "</svg>")?;
        }
        writeln!(out, "</figure>")
    }
}
