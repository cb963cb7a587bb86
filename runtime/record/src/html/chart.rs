use std::fmt;

use super::trace::Bucket;
use super::{Text, Trace};

/// The drawing's own coordinates run from 0 to this, and are stretched to fit.
const SIDE: f64 = 1000.0;
/// About this many numbers label an axis.
const X_LABELS: f64 = 6.0;
const Y_LABELS: f64 = 4.0;

/// Some traces over one axis.
pub struct Chart<'a> {
    title: String,
    unit: String,
    series: Vec<Series<'a>>,
    span: Option<(f64, f64)>,
    marks: &'a [f64],
    limits: Vec<f64>,
    least_range: f64,
}

/// The colour of a trace.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Ink {
    Grey,
    Blue,
    Orange,
    Green,
    Purple,
}

impl Ink {
    /// Colours that tell up to five traces apart.
    pub const ALL: [Self; 5] = [Self::Blue, Self::Orange, Self::Green, Self::Purple, Self::Grey];
}

struct Series<'a> {
    name: String,
    ink: Ink,
    trace: &'a Trace,
}

impl<'a> Chart<'a> {
    /// An empty chart whose values are in `unit`, over seconds.
    pub fn new(title: &str, unit: &str) -> Self {
        let (title, unit) = (title.into(), unit.into());
        let (series, limits) = (Vec::new(), Vec::new());
        Self { title, unit, series, span: None, marks: &[], limits, least_range: 0.0 }
    }

    /// Adds a trace on top of the others. The legend shows its name, unless that is empty.
    pub fn line(mut self, name: &str, ink: Ink, trace: &'a Trace) -> Self {
        self.series.push(Series { name: name.into(), ink, trace });
        self
    }

    /// Fixes the time axis, so that charts line up, and draws a red line at each of `marks`.
    pub fn over(self, span: (f64, f64), marks: &'a [f64]) -> Self {
        Self { span: Some(span), marks, ..self }
    }

    /// Draws a dashed line at `value`, if the traces come near it.
    pub fn limit(mut self, value: f64) -> Self {
        self.limits.push(value);
        self
    }

    /// Shows at least this much of the values' axis, so that noise does not fill the chart.
    pub fn at_least(self, least_range: f64) -> Self {
        Self { least_range, ..self }
    }

    fn axes(&self) -> Option<(Axis, Axis)> {
        let join = |a: (f64, f64), b: (f64, f64)| (a.0.min(b.0), a.1.max(b.1));
        let (least, most) = self.series.iter().filter_map(|it| it.trace.range()).reduce(join)?;
        let xs = self.series.iter().flat_map(|it| &it.trace.buckets).map(|it| (it.x, it.x));
        let (first, last) = self.span.or_else(|| xs.reduce(join))?;
        let range = (most - least).max(self.least_range).max(0.01 * most.abs()).max(1e-6);
        let room = 0.5 * (1.16 * range - (most - least));
        // A quantity that is never negative starts at zero rather than below it.
        let from = if least >= 0.0 { (least - room).max(-0.02 * range) } else { least - room };
        Some((
            Axis { from: first, to: last.max(first + 1e-3) },
            Axis { from, to: from + 1.16 * range },
        ))
    }
}

impl fmt::Display for Chart<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "<figure><figcaption><b>{}</b> <i>{}</i>",
            Text(&self.title),
            Text(&self.unit)
        )?;
        for Series { name, ink, .. } in self.series.iter().filter(|it| !it.name.is_empty()) {
            write!(out, "<span class=\"key {ink:?}\">{}</span>", Text(name))?;
        }
        write!(out, "</figcaption>")?;
        let Some((x, y)) = self.axes() else {
            return writeln!(out, "<p class=\"none\">no data</p></figure>");
        };
        let height = |value| SIDE - y.place(value);
        write!(out, "<div class=\"plot\">")?;
        for (value, label) in y.labels(Y_LABELS) {
            write!(
                out,
                "<span class=\"y\" style=\"top:{:.1}%\">{label}</span>",
                height(value) / 10.0
            )?;
        }
        for (value, label) in x.labels(X_LABELS) {
            let left = x.place(value) / 10.0;
            write!(out, "<span class=\"x\" style=\"left:{left:.1}%\">{label} s</span>")?;
        }
        write!(out, "<svg viewBox=\"0 0 {SIDE} {SIDE}\" preserveAspectRatio=\"none\">")?;
        for (value, _) in y.labels(Y_LABELS) {
            write!(out, "<path class=\"grid\" d=\"M0 {}H{SIDE}\"/>", height(value))?;
        }
        for &limit in self.limits.iter().filter(|limit| (y.from..=y.to).contains(limit)) {
            write!(out, "<path class=\"limit\" d=\"M0 {}H{SIDE}\"/>", height(limit))?;
        }
        for Series { ink, trace, .. } in &self.series {
            write!(out, "<path class=\"trace {ink:?}\" d=\"")?;
            for stretch in trace.buckets.chunk_by(|_, next| !next.follows_gap) {
                // Along the maxima and back along the minima: a line, or a band where it is dense.
                let there = stretch.iter().map(|&Bucket { x, most, .. }| (x, most));
                let back = stretch.iter().rev().map(|&Bucket { x, least, .. }| (x, least));
                for (index, (time, value)) in there.chain(back).enumerate() {
                    let verb = if index == 0 { 'M' } else { ' ' };
                    write!(out, "{verb}{} {}", x.place(time), height(value))?;
                }
                write!(out, "Z")?;
            }
            write!(out, "\"/>")?;
        }
        for &mark in self.marks {
            write!(out, "<path class=\"mark\" d=\"M{} 0V{SIDE}\"/>", x.place(mark))?;
        }
        writeln!(out, "</svg></div></figure>")
    }
}

struct Axis {
    from: f64,
    to: f64,
}

impl Axis {
    fn place(&self, value: f64) -> f64 {
        (SIDE * (value - self.from) / (self.to - self.from)).round()
    }

    /// Round values, and how each is written.
    fn labels(&self, count: f64) -> impl Iterator<Item = (f64, String)> {
        let rough = (self.to - self.from) / count;
        let power = 10.0_f64.powf(rough.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * power);
        let step = steps.into_iter().find(|&step| step >= 0.8 * rough).unwrap_or(10.0 * power);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let (first, to) = ((self.from / step).ceil(), self.to);
        let values = (0..2 * count as u8).map(move |index| (first + f64::from(index)) * step + 0.0);
        values.filter(move |&it| it <= to).map(move |it| (it, format!("{it:.decimals$}")))
    }
}
