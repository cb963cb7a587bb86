//! The kit that draws every report: one page with no script and nothing to fetch.
//!
//! All that a caller passes in is text, and is escaped. There is no way to pass markup.

mod bars;
mod chart;
mod page;
mod trace;

use std::fmt::{self, Write};

pub use bars::{Bar, Bars};
pub use chart::{Chart, Ink};
pub use page::{Page, Tone};
pub use trace::Trace;

/// Displays a value as text, in an element or in a quoted attribute.
struct Text<T>(T);

impl<T: fmt::Display> fmt::Display for Text<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' => write!(formatter, "&#{};", u32::from(character)),
            _ => formatter.write_char(character),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_wherever_it_goes() {
        let text = "</title><script>alert('&')</script>\"";
        let mut trace = Trace::default();
        trace.add(0.0, 1.0);
        let mut page = Page::new(text, text);
        page.banner(Tone::Bad, text);
        page.facts([(text, text)]);
        page.heading(text, text);
        page.table(&[text], [(Tone::Good, vec![text.into()])]);
        page.pictures(text, [(text, &b"png"[..])]);
        page.large_pictures(text, [(text, &b"png"[..])]);
        let bar = Bar { label: text.into(), value: 0.5, interval: None, text: text.into() };
        page.bars([Bars { title: text.into(), span: [0.0, 1.0], bars: vec![bar] }]);
        page.fold(text, true, |page| {
            page.charts([Chart::new(text, text).line(text, Ink::Blue, &trace)]);
        });
        let html = page.finish();
        assert!(!html.contains("<script") && !html.contains("')"), "{html}");
        assert_eq!(html.matches("&#60;script&#62;").count(), 23);
    }
}
