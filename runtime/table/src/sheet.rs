//! Finds the table in a file: its separator, its head and its rows.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use csv::{ReaderBuilder, StringRecord};

use crate::{Error, Row, plain};

const MAX_BYTES: u64 = 256 << 20;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// Titles and notes may fill this many rows above the head.
const MAX_PREAMBLE: usize = 50;

/// A table, whose columns are known by name.
pub struct Sheet {
    pub(crate) path: PathBuf,
    text: String,
    pub(crate) separator: u8,
    /// Each column's name, without its unit.
    head: Vec<String>,
    /// The rows up to and including the head.
    preamble: usize,
    is_ragged: bool,
}

impl Sheet {
    /// Opens the table whose head is the first row to name all of `required`.
    pub fn open(path: &Path, required: &[&str], optional: &[&str]) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|error| Error::file(path, error))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::file(path, format!("it is larger than {} MiB", MAX_BYTES >> 20)));
        }
        // This follows a byte order mark to UTF-16. Other bytes matter only in cells that are read.
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
        drop(bytes);
        let text = text.replace('\r', "\n");
        let (separator, preamble, head) =
            find_head(&text, required).map_err(|cause| Error::file(path, cause))?;
        let is_repeated = |name: &&&str| head.iter().filter(|it| it == name).count() > 1;
        match required.iter().chain(optional).find(is_repeated) {
            Some(name) => Err(Error::file(path, format!("it has two columns called `{name}`"))),
            None => {
                Ok(Self { path: path.into(), text, separator, head, preamble, is_ragged: false })
            }
        }
    }

    /// Lets rows be longer than the head.
    pub fn ragged(self) -> Self {
        Self { is_ragged: true, ..self }
    }

    /// The head's cells, as they were typed.
    pub fn titles(&self) -> Vec<String> {
        let head = records(&self.text, self.separator).nth(self.preamble - 1).unwrap_or_default();
        head.iter().take(self.head.len()).map(|title| title.trim().into()).collect()
    }

    /// The rows below the head, but for empty ones, comments and repeats of the head.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'_>, Error>> {
        let records = records(&self.text, self.separator).skip(self.preamble);
        records.filter(|cells| !self.is_filler(cells)).map(|cells| self.check(cells))
    }

    /// Where a column is, from 0.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.head.iter().position(|it| it == name)
    }

    /// The line on which a record starts. Its own position is before any empty lines.
    pub(crate) fn line(&self, cells: &StringRecord) -> u64 {
        let position = cells.position().expect("a reader made it");
        let rest = &self.text.as_bytes()[position.byte() as usize..];
        position.line() + rest.iter().take_while(|&&byte| byte == b'\n').count() as u64
    }

    fn is_filler(&self, cells: &StringRecord) -> bool {
        let mut filled = cells.iter().map(str::trim).filter(|cell| !cell.is_empty());
        let is_comment = filled.next().is_none_or(|it| it.starts_with('#')) && filled.count() == 0;
        is_comment || self.head.iter().zip(cells).all(|(name, cell)| *name == column_name(cell))
    }

    /// Refuses a row whose cells have slipped, or that has swallowed the rows after it.
    fn check(&self, cells: StringRecord) -> Result<Row<'_>, Error> {
        let (width, separator) = (self.head.len(), char::from(self.separator));
        let is_wide = cells.iter().skip(width).any(|cell| !cell.trim().is_empty());
        let is_row = |line: &str| line.split(separator).count() >= width;
        let has_rows = cells.iter().any(|cell| cell.lines().skip(1).any(is_row));
        let row = Row { sheet: self, cells };
        if has_rows {
            Err(row.refuse("a quotation mark is not closed"))
        } else if is_wide && separator == ',' && !self.is_ragged {
            Err(row.refuse("it has more cells than the head; quote a cell that holds a comma"))
        } else {
            Ok(row)
        }
    }
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator);
    let records = builder.from_reader(text.as_bytes()).into_records();
    records.map(|record| record.expect("it is text, and rows may be of any length"))
}

/// The separator, the number of rows up to and including the head, and the head's names.
fn find_head(text: &str, required: &[&str]) -> Result<(u8, usize, Vec<String>), String> {
    let mut lacking = required.to_vec();
    for separator in SEPARATORS {
        for (cells, count) in records(text, separator).take(MAX_PREAMBLE).zip(1..) {
            let mut head: Vec<_> = cells.iter().map(column_name).collect();
            while head.pop_if(|name| name.is_empty()).is_some() {}
            let mut missing = required.to_vec();
            missing.retain(|name| !head.iter().any(|it| it == name));
            if missing.is_empty() {
                return Ok((separator, count, head));
            } else if missing.len() < lacking.len() {
                lacking = missing;
            }
        }
    }
    let advice = match lacking.len() == required.len() {
        true => "; save a spreadsheet as CSV in UTF-8, with a row that names its columns",
        false => "",
    };
    Err(format!("it has no column `{}`{advice}", lacking.join("`, `")))
}

/// Such as `seconds`, from `Seconds (s)` or `Success?`.
fn column_name(cell: &str) -> String {
    let name = cell.split(['(', '[']).next().unwrap_or_default();
    plain(name.trim_matches(|it: char| !it.is_alphanumeric()))
}
