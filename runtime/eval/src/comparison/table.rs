//! Reads trials from spreadsheets.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use origami_table::{Row, Sheet, plain};

use crate::Error;

/// The columns that must not differ between policies.
pub const FACTORS: [&str; 2] = ["judge", "robot"];
/// Every pair of policies is tested, and every judge and robot is counted for each.
const MAX_POLICIES: usize = 64;
const MAX_LEVELS: usize = 10_000;

#[derive(Default)]
pub struct Table {
    pub policies: Names,
    /// Each policy's trials.
    pub entries: Vec<Vec<Entry>>,
    /// The judges and the robots.
    pub levels: [Names; 2],
    pub has_folds: bool,
}

/// One trial.
pub struct Entry {
    /// `None` for a failure, which costs the time limit however long it took.
    pub success_seconds: Option<f64>,
    pub folds: Option<usize>,
    /// Its judge and its robot.
    pub levels: [usize; 2],
}

/// Names in the order of their first appearance, each as it was first spelled.
#[derive(Default)]
pub struct Names {
    pub names: Vec<String>,
    indices: HashMap<String, usize>,
}

impl Names {
    fn index(&mut self, row: &Row<'_>, column: &str, most: usize) -> Result<usize, Error> {
        let name = row.text(column)?.unwrap_or("(blank)");
        let index = *self.indices.entry(key(name)).or_insert_with(|| {
            self.names.push(name.into());
            self.names.len() - 1
        });
        match index < most {
            true => Ok(index),
            false => {
                Err(row.refuse(format!("`{column}` has more than {most} different names")).into())
            }
        }
    }
}

impl Table {
    pub fn read(files: &[PathBuf], folds: usize) -> Result<Self, Error> {
        let mut table = Self::default();
        let mut seen = Vec::new();
        for path in files {
            let file = path.canonicalize().unwrap_or_else(|_| path.clone());
            if seen.contains(&file) {
                return Err(Error::file(
                    path,
                    "it is given twice, so its trials would count twice",
                ));
            }
            seen.push(file);
            table.add(path, folds)?;
        }
        Ok(table)
    }

    fn add(&mut self, path: &Path, folds: usize) -> Result<(), Error> {
        let sheet =
            Sheet::open(path, &["policy", "success", "seconds"], &["folds", "judge", "robot"])?;
        let decimals = sheet.decimals("seconds");
        if sheet.rows().next().is_none() {
            return Err(Error::file(path, "it has no trials"));
        }
        for row in sheet.rows() {
            let row = row?;
            row.need("policy", |row, column| Ok(row.text(column)?.map(drop)))?;
            let policy = self.policies.index(&row, "policy", MAX_POLICIES)?;
            let seconds = || row.need("seconds", |row, column| row.seconds(column, decimals));
            let success_seconds = row.need("success", Row::flag)?.then(seconds).transpose()?;
            if success_seconds.is_some_and(|seconds| seconds < 1e-3) {
                return Err(row.refuse("a success cannot take no time").into());
            }
            let done = row.count("folds")?.map(|done| done as usize);
            if let Some(done) = done.filter(|&done| done > folds) {
                let cause = format!("`folds` is {done}, but the task has {folds}; see --folds");
                return Err(row.refuse(cause).into());
            }
            self.has_folds |= done.is_some();
            let [judge, robot] =
                [0, 1].map(|it| self.levels[it].index(&row, FACTORS[it], MAX_LEVELS));
            let folds = done.or(success_seconds.map(|_| folds));
            self.entries.resize_with(self.policies.names.len(), Vec::new);
            self.entries[policy].push(Entry { success_seconds, folds, levels: [judge?, robot?] });
        }
        Ok(())
    }
}

/// A full stop that was typed after a name does not make it another.
fn key(name: &str) -> String {
    let bare = name.strip_suffix('.').filter(|rest| rest.ends_with(char::is_alphanumeric));
    plain(bare.unwrap_or(name))
}
