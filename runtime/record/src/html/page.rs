use std::fmt::{Arguments, Display, Write as _};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Bars, Chart, Text};
use crate::PendingFile;

/// How every page starts, and so how one is known again.
const OPENING: &str = "<!doctype html>\n<!-- An Origami report -->\n";
/// Browsers enforce that the page runs nothing and fetches nothing.
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

/// A report, built from top to bottom.
pub struct Page(String);

/// How a banner or a row of a table is coloured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Tone {
    Plain,
    Good,
    Warning,
    Bad,
}

impl Page {
    /// A page with its heading.
    pub fn new(title: &str, subtitle: &str) -> Self {
        let (title, subtitle, style) = (Text(title), Text(subtitle), include_str!("style.css"));
        Self(format!(
            "{OPENING}<html lang=\"en\"><meta charset=\"utf-8\">\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\
             <title>{title}</title><style>{style}</style>\n\
             <main><h1>{title}</h1><p class=\"aside\">{subtitle}</p>\n"
        ))
    }

    /// A line that must not be missed.
    pub fn banner(&mut self, tone: Tone, text: &str) {
        self.add(format_args!("<p class=\"banner {tone:?}\">{}</p>", Text(text)));
    }

    /// A row of cards, each with a label and a value.
    pub fn facts(&mut self, facts: impl IntoIterator<Item = (impl Display, impl Display)>) {
        self.within("<dl>", "</dl>", |page| {
            for (label, value) in facts {
                page.add(format_args!(
                    "<div><dt>{}</dt><dd>{}</dd></div>",
                    Text(label),
                    Text(value)
                ));
            }
        });
    }

    /// Starts a section.
    pub fn heading(&mut self, title: &str, explanation: &str) {
        let (title, explanation) = (Text(title), Text(explanation));
        self.add(format_args!("<h2>{title}</h2><p class=\"aside\">{explanation}</p>"));
    }

    /// A table.
    pub fn table(&mut self, head: &[&str], rows: impl IntoIterator<Item = (Tone, Vec<String>)>) {
        self.within("<div class=\"table\"><table><tr>", "</table></div>", |page| {
            head.iter().for_each(|cell| page.add(format_args!("<th>{}", Text(cell))));
            for (tone, cells) in rows {
                page.add(format_args!("<tr class=\"{tone:?}\">"));
                cells.iter().for_each(|cell| page.add(format_args!("<td>{}", Text(cell))));
            }
        });
    }

    /// Charts side by side.
    pub fn charts<'a>(&mut self, charts: impl IntoIterator<Item = Chart<'a>>) {
        self.figures(charts);
    }

    /// Bar charts side by side.
    pub fn bars(&mut self, charts: impl IntoIterator<Item = Bars>) {
        self.figures(charts);
    }

    /// A strip of PNG files, each with a caption.
    pub fn pictures(
        &mut self,
        title: &str,
        pictures: impl IntoIterator<Item = (impl Display, impl AsRef<[u8]>)>,
    ) {
        self.strip("strip", title, pictures);
    }

    /// The same, large enough to judge by.
    pub fn large_pictures(
        &mut self,
        title: &str,
        pictures: impl IntoIterator<Item = (impl Display, impl AsRef<[u8]>)>,
    ) {
        self.strip("strip large", title, pictures);
    }

    /// A part that the reader can fold away.
    pub fn fold(&mut self, title: &str, is_open: bool, fill: impl FnOnce(&mut Self)) {
        let open = if is_open { " open" } else { "" };
        let opening = format!("<details{open}><summary>{}</summary>", Text(title));
        self.within(&opening, "</details>", fill);
    }

    /// The whole page.
    pub fn finish(self) -> String {
        self.0 + "</main></html>\n"
    }

    /// Refuses a path at which a page would replace anything but an earlier page.
    pub fn check_destination(path: &Path) -> io::Result<()> {
        let mut start = Vec::new();
        if path.is_file() {
            File::open(path)?.take(OPENING.len() as u64).read_to_end(&mut start)?;
        }
        match start.is_empty() || start == OPENING.as_bytes() {
            true => PendingFile::create(path).map(drop),
            false => Err(io::Error::other("it exists and is not a report, so it is kept")),
        }
    }

    /// Writes the page, whole or not at all.
    pub fn save(self, path: &Path) -> io::Result<()> {
        Self::check_destination(path)?;
        PendingFile::create(path)?.commit_with(self.finish())
    }

    fn figures(&mut self, figures: impl IntoIterator<Item = impl Display>) {
        self.within("<div class=\"charts\">", "</div>", |page| {
            figures.into_iter().for_each(|figure| page.add(format_args!("{figure}")));
        });
    }

    fn strip(
        &mut self,
        class: &str,
        title: &str,
        pictures: impl IntoIterator<Item = (impl Display, impl AsRef<[u8]>)>,
    ) {
        let opening = format!("<h3>{}</h3><div class=\"{class}\">", Text(title));
        self.within(&opening, "</div>", |page| {
            for (caption, png) in pictures {
                let (caption, data) = (Text(caption), BASE64_STANDARD.encode(png));
                page.add(format_args!(
                    "<figure><img alt=\"{caption}\" src=\"data:image/png;base64,{data}\">\
                     <figcaption>{caption}</figcaption></figure>"
                ));
            }
        });
    }

    fn within(&mut self, opening: &str, closing: &str, fill: impl FnOnce(&mut Self)) {
        self.0 += opening;
        fill(self);
        self.0 += closing;
    }

    fn add(&mut self, markup: Arguments<'_>) {
        writeln!(self.0, "{markup}").expect("a string takes anything");
    }
}
