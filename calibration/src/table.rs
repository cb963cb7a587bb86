//! CSV files, as programs and spreadsheets save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use origami_robot::Description;

use crate::Error;

const MAX_BYTES: u64 = 128 << 20;
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

/// A row that is not empty.
pub struct Row {
    cells: StringRecord,
    has_decimal_comma: bool,
}

/// Shows `take` the header, which is the first line that starts with `key`, and then each row.
pub fn read(
    path: &Path,
    key: &str,
    mut take: impl FnMut(&Row) -> Result<(), String>,
) -> Result<(), Error> {
    let refused = |cause: String| Error::file(path, cause);
    let bytes = read_at_most(path, MAX_BYTES)?;
    let mut text =
        String::from_utf8(bytes).map_err(|_| refused("it is not text in UTF-8".into()))?;
    // The reader counts lines by `\n` alone. A table without `\r` is spared the copies.
    if text.contains('\r') {
        text = text.replace("\r\n", "\n");
        text = text.replace('\r', "\n");
    }
    let text = text.trim_start_matches('\u{FEFF}');
    let separator = |line: &str| {
        let (first, _) = line.split_once(SEPARATORS)?;
        let is_header = first.trim().trim_matches('"').trim().eq_ignore_ascii_case(key);
        is_header.then(|| line.as_bytes()[first.len()])
    };
    let header = text.lines().enumerate().find_map(|(at, line)| Some((at, separator(line)?)));
    let (skipped, separator) =
        header.ok_or_else(|| refused(format!("it has no header whose first column is `{key}`")))?;
    let start: usize = text.split_inclusive('\n').take(skipped).map(str::len).sum();

    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    for cells in builder.comment(Some(b'#')).from_reader(&text.as_bytes()[start..]).records() {
        let cells = cells.map_err(|error| refused(error.to_string()))?;
        let line = skipped as u64 + cells.position().map_or(0, csv::Position::line);
        let row = Row { cells, has_decimal_comma: separator == b';' };
        if row.len() > 0 {
            take(&row).map_err(|problem| refused(format!("line {line}: {problem}")))?;
        }
    }
    Ok(())
}

pub fn read_at_most(path: &Path, most: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes));
    let too_large = || io::Error::other(format!("it is larger than {} MiB", most >> 20));
    let checked = read.and_then(|size| if size as u64 > most { Err(too_large()) } else { Ok(()) });
    checked.map(|()| bytes).map_err(|error| Error::file(path, error))
}

impl Row {
    /// Up to its last cell that is not empty.
    pub fn len(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.is_empty()).count()
    }

    pub fn text(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    pub fn number(&self, column: usize) -> Result<f64, String> {
        let text = self.text(column);
        let number = match self.has_decimal_comma {
            true => text.replace(',', ".").parse(),
            false => text.parse(),
        };
        let number = number.ok().filter(|number: &f64| number.abs() <= 1e12);
        number.ok_or_else(|| format!("`{text}` in column {} is not a number", column + 1))
    }
}

/// Finds a joint by either of its names, in any letter case.
pub fn joint(robot: &Description, name: &str) -> Option<usize> {
    let is = |known: &String| known.eq_ignore_ascii_case(name);
    robot.joints.iter().position(|joint| is(&joint.name) || joint.dataset_name.iter().any(is))
}
