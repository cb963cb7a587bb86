//! What a row's cells mean.

use std::fmt::Display;

use csv::StringRecord;

use crate::{Error, FORMULA, Sheet, plain};

/// With TRUE and FALSE as spreadsheets write them in other languages.
const YES: &str = "1 yes y true t success succeeded pass passed ok ✓ ✔ ✅ \
                   wahr ja vrai oui verdadero verdadeiro vero waar sí si 是 成功";
const NO: &str = "0 no n false f failure failed fail timeout fault ✗ ✘ ❌ \
                  falsch nein faux non falso onwaar 否 失败";
/// What people type where there is no value.
const BLANK: [&str; 8] = ["", "-", "–", "—", "n/a", "na", "#n/a", "null"];
const UNITS: [&str; 4] = ["seconds", "secs", "sec", "s"];

/// One row of a [`Sheet`].
pub struct Row<'a> {
    pub(crate) sheet: &'a Sheet,
    pub(crate) cells: StringRecord,
}

/// The decimal marks that a column is known to use, which settle what `1,234` means in it.
#[derive(Clone, Copy, Default)]
pub struct Decimals {
    point: bool,
    comma: bool,
}

impl Sheet {
    /// Looks through a column of numbers.
    pub fn decimals(&self, column: &str) -> Decimals {
        let mut seen = Decimals::default();
        for row in self.rows().flatten() {
            let number = row.digits(column).unwrap_or_default();
            let mark = number.chars().rfind(|it| ".,".contains(*it));
            let mark = mark.filter(|_| !may_be_thousands(&number));
            seen.point |= mark == Some('.');
            seen.comma |= mark == Some(',');
        }
        // Spreadsheets separate with semicolons where the comma is the decimal mark.
        seen.comma |= self.separator == b';' && !seen.point;
        seen
    }
}

impl Row<'_> {
    /// An error that names the file and this line.
    pub fn refuse(&self, cause: impl Display) -> Error {
        Error::file(&self.sheet.path, format!("line {}: {cause}", self.sheet.line(&self.cells)))
    }

    /// A value that must be there.
    pub fn need<T>(
        &self,
        column: &str,
        read: impl FnOnce(&Self, &str) -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        read(self, column)?.ok_or_else(|| self.refuse(format!("`{column}` is empty")))
    }

    /// A name or a word. Like the others, this is `None` for an empty cell or an absent column.
    pub fn text(&self, column: &str) -> Result<Option<&str>, Error> {
        let cell = self.cell(column);
        if cell.contains(char::REPLACEMENT_CHARACTER) {
            return Err(self.misread(column, "which is not UTF-8; save the file as CSV in UTF-8"));
        }
        let unguarded = cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA));
        Ok(unguarded.or(Some(cell)).filter(|text| !text.is_empty()))
    }

    /// Yes or no.
    pub fn flag(&self, column: &str) -> Result<Option<bool>, Error> {
        let Some(word) = self.value(column) else { return Ok(None) };
        let is_in = |words: &str| words.split(' ').any(|it| it == whole(&word));
        match (is_in(YES), is_in(NO)) {
            (false, false) => Err(self.misread(column, "not yes or no, true or false, 1 or 0")),
            (is_yes, _) => Ok(Some(is_yes)),
        }
    }

    /// A whole number.
    pub fn count(&self, column: &str) -> Result<Option<u64>, Error> {
        let parsed = self.value(column).map(|number| whole(&number).parse()).transpose();
        parsed.map_err(|_| self.misread(column, "not a whole number from 0 up"))
    }

    /// A time, with a decimal point or a decimal comma.
    pub fn seconds(&self, column: &str, decimals: Decimals) -> Result<Option<f64>, Error> {
        let Some(mut number) = self.digits(column) else { return Ok(None) };
        if let Some((comma, point)) = number.rfind(',').zip(number.rfind('.')) {
            number = number.replace(if comma < point { ',' } else { '.' }, "");
        } else if may_be_thousands(&number) {
            let Decimals { point, comma } = decimals;
            let is_decimal = if number.contains(',') { comma && !point } else { point || !comma };
            if !is_decimal {
                let doubt =
                    "which may be thousands; write it with more or fewer than three decimals";
                return Err(self.misread(column, doubt));
            }
        }
        let parsed = number.replace(',', ".").parse().ok().filter(|it| (0.0..=1e9).contains(it));
        parsed
            .map(Some)
            .ok_or_else(|| self.misread(column, "not a number of seconds, such as 76.6"))
    }

    /// The cells up to the last that is not empty.
    pub fn width(&self) -> usize {
        (0..self.cells.len()).rfind(|&index| !self.at(index).is_empty()).map_or(0, |last| last + 1)
    }

    /// A finite number, by its place. Where semicolons separate, a comma is the decimal mark.
    pub fn number_at(&self, index: usize) -> Result<f64, String> {
        let text = self.at(index);
        let number = match self.sheet.separator {
            b';' => text.replace(',', ".").parse(),
            _ => text.parse(),
        };
        let number = number.ok().filter(|number: &f64| number.abs() <= 1e12);
        number.ok_or_else(|| format!("`{text}` in column {} is not a number", index + 1))
    }

    /// A cell by its place, which is empty beyond the row's end.
    pub fn at(&self, index: usize) -> &str {
        let is_padding = |it: char| it.is_whitespace() || matches!(it, '\u{feff}' | '\u{200b}');
        let cell = self.cells.get(index).unwrap_or_default().trim_matches(is_padding);
        // Quotes that follow a space after the separator are still in the cell.
        cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
    }

    fn cell(&self, column: &str) -> &str {
        self.sheet.column(column).map_or("", |index| self.at(index))
    }

    fn value(&self, column: &str) -> Option<String> {
        Some(plain(self.cell(column))).filter(|value| !BLANK.contains(&value.as_str()))
    }

    fn digits(&self, column: &str) -> Option<String> {
        let value = self.value(column)?;
        let number = UNITS.iter().find_map(|unit| value.strip_suffix(unit)).unwrap_or(&value);
        Some(number.trim().into())
    }

    fn misread(&self, column: &str, doubt: &str) -> Error {
        let shown: String = self.cell(column).chars().take(40).collect();
        self.refuse(format!("`{column}` is `{shown}`, {doubt}"))
    }
}

/// `3`, from `3.0` or `3,00`.
fn whole(number: &str) -> &str {
    match number.split_once(['.', ',']) {
        Some((whole, "0" | "00")) => whole,
        _ => number,
    }
}

/// Such as `1,234` or `76.600`.
fn may_be_thousands(number: &str) -> bool {
    let Some((before, after)) = number.split_once(['.', ',']) else { return false };
    let has_three = after.len() == 3 && after.bytes().all(|byte| byte.is_ascii_digit());
    has_three && (1..=3).contains(&before.len()) && !before.starts_with('0')
}
