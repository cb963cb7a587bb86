//! Tables that people open, type and save in spreadsheets.

mod row;
mod sheet;

use std::fmt::Display;
use std::path::{Path, PathBuf};

pub use row::{Decimals, Row};
pub use sheet::Sheet;
use unicode_normalization::UnicodeNormalization;

/// A spreadsheet takes a cell that starts with one of these for a formula.
const FORMULA: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// A CSV file whose cells stay text when a spreadsheet opens it. No cell may be a negative number.
pub fn to_csv(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<u8> {
    // Without the mark, Excel does not read it as UTF-8.
    let mut writer = csv::Writer::from_writer(Vec::from("\u{feff}"));
    let guard = |cell: String| if cell.starts_with(FORMULA) { format!("'{cell}") } else { cell };
    for row in [head.iter().map(|&name| name.into()).collect()].into_iter().chain(rows) {
        writer.write_record(row.into_iter().map(guard)).expect("rows are as long as the head");
    }
    writer.into_inner().expect("memory takes anything")
}

/// Text without the differences of case, spacing and Unicode form that people do not mean.
pub fn plain(text: &str) -> String {
    let spaced = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if spaced.is_ascii() { spaced } else { spaced.nfkc().collect() }.to_lowercase()
}

/// Why a table cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: String,
}

impl Error {
    fn file(path: &Path, cause: impl Display) -> Self {
        Self { path: path.into(), cause: cause.to_string() }
    }
}
