use origami_record::html::Trace;
use serde::Serialize;

use super::Scenario;

/// How a scenario ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "verdict", content = "reason")]
#[allow(missing_docs)]
pub enum Verdict {
    Passed,
    Failed(String),
    Skipped(String),
}

/// What one scenario found.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Finding {
    pub scenario: Scenario,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub seconds: f64,
    #[serde(flatten)]
    pub(super) table: Table,
}

/// A scenario's measurements.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Table {
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
    #[serde(skip)]
    pub plots: Vec<Plot>,
}

/// The measurements of one part, which the first cell names.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub cells: Vec<String>,
    pub problem: Option<String>,
}

/// One joint's motion.
#[derive(Clone, Debug)]
pub struct Plot {
    pub joint: String,
    pub command: Trace,
    pub measured: Trace,
}

impl Table {
    pub fn new(columns: &'static [&'static str]) -> Self {
        Self { columns, ..Self::default() }
    }

    pub fn add(&mut self, part: &str, values: &[String], problem: Option<String>) {
        self.rows.push(Row { cells: [&[part.into()], values].concat(), problem });
    }

    pub fn verdict(&self) -> Verdict {
        let mut problems =
            self.rows.iter().filter_map(|row| Some((&row.cells[0], row.problem.as_ref()?)));
        match (problems.next(), problems.count()) {
            (None, _) => Verdict::Passed,
            (Some((part, problem)), 0) => Verdict::Failed(format!("{part}: {problem}")),
            (Some((part, it)), more) => Verdict::Failed(format!("{part}: {it}; and {more} more")),
        }
    }
}

/// A time for a table.
pub fn milliseconds(seconds: f64) -> String {
    if seconds.is_finite() { format!("{:.0}", seconds * 1e3) } else { "never".into() }
}
