//! What a procedure found, in words, as JSON and as a page.

use origami_record::html::{Chart, Ink, Page, Tone, Trace};
use origami_robot::{Calibration, Description};
use serde_json::{Map, Value, json};

/// A row for each part that was looked at, and what shows how well each fit.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub(crate) rows: Vec<Finding>,
    pub(crate) plots: Vec<Plot>,
    /// Each with its title.
    pub(crate) strips: Vec<(String, Strip)>,
}

/// PNG files, each with a caption.
type Strip = Vec<(&'static str, Vec<u8>)>;

/// What is known of one part.
#[derive(Clone, Debug, Default)]
pub(crate) struct Finding {
    pub part: String,
    pub figures: Vec<Figure>,
    pub remark: Option<String>,
    /// Why it fails. With any such, no calibration is saved.
    pub problem: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Figure {
    /// It ends in the unit.
    key: &'static str,
    values: Vec<f64>,
    /// The greatest standard error among the values.
    error: Option<f64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Plot {
    title: String,
    unit: &'static str,
    lines: Vec<(&'static str, Trace)>,
    pub limits: Vec<f64>,
}

impl Findings {
    /// Has `measure` fill in a part's row. Its error is that part's problem.
    pub(crate) fn examine(
        &mut self,
        part: &str,
        measure: impl FnOnce(&mut Finding, &mut Vec<Plot>) -> Result<(), String>,
    ) {
        let mut finding = Finding { part: part.into(), ..Finding::default() };
        finding.problem = measure(&mut finding, &mut self.plots).err();
        self.rows.push(finding);
    }

    /// Makes a problem of a result that the runtime would refuse to load.
    pub fn vet(&mut self, calibration: &Calibration, robot: &Description) {
        let Err(misfit) = calibration.check(robot) else { return };
        match self.rows.iter_mut().find(|row| row.part == misfit.part) {
            Some(row) => drop(row.problem.get_or_insert(format!("it {}", misfit.problem))),
            None => self.examine(&misfit.part, |_, _| Err(format!("it {}", misfit.problem))),
        }
    }

    /// Each problem, after its part's name.
    pub fn problems(&self) -> Vec<String> {
        let named = |row: &Finding| Some(format!("`{}`: {}", row.part, row.problem.as_ref()?));
        self.rows.iter().filter_map(named).collect()
    }

    /// The parts that have a problem, without plots.
    pub fn failed(&self) -> Self {
        let rows = self.rows.iter().filter(|row| row.problem.is_some()).cloned().collect();
        Self { rows, ..Self::default() }
    }

    /// One for each part.
    pub fn lines(&self) -> Vec<String> {
        let width = self.rows.iter().map(|row| row.part.len()).max().unwrap_or_default();
        let line = |row: &Finding| {
            let figures = row.figures.iter().map(|it| format!("{} {}", it.key, it.text()));
            let problem = row.problem.as_ref().map(|problem| format!("FAILED: {problem}"));
            let cells: Vec<_> = figures.chain(row.remark.clone()).chain(problem).collect();
            format!("{:width$}  {}", row.part, cells.join("; "))
        };
        self.rows.iter().map(line).collect()
    }

    /// By part: each figure and, under its key and `_error`, its standard error.
    pub fn json(&self) -> Value {
        let part = |row: &Finding| {
            let mut fields = json!({ "remark": row.remark, "problem": row.problem });
            for Figure { key, values, error } in &row.figures {
                fields[key] = if let [value] = values[..] { json!(value) } else { json!(values) };
                error.iter().for_each(|error| fields[format!("{key}_error")] = json!(error));
            }
            (row.part.clone(), fields)
        };
        self.rows.iter().map(part).collect::<Map<_, _>>().into()
    }

    /// The verdict, the table, the pictures and the plots.
    pub fn page(&self, title: &str, subtitle: &str, verdict: &str) -> Page {
        let mut page = Page::new(title, subtitle);
        page.banner(if self.problems().is_empty() { Tone::Good } else { Tone::Bad }, verdict);
        let mut keys: Vec<&str> = Vec::new();
        for figure in self.rows.iter().flat_map(|row| &row.figures) {
            if !keys.contains(&figure.key) {
                keys.push(figure.key);
            }
        }
        let cells = |row: &Finding| {
            let figure =
                |key: &&str| row.figures.iter().find(|it| it.key == *key).map(Figure::text);
            let words = row.problem.clone().or(row.remark.clone());
            let cells = [Some(row.part.clone()), words].into_iter().chain(keys.iter().map(figure));
            let tone = if row.remark.is_some() { Tone::Warning } else { Tone::Plain };
            let tone = if row.problem.is_some() { Tone::Bad } else { tone };
            (tone, cells.map(Option::unwrap_or_default).collect())
        };
        page.heading("Measurements", "After ± stands one standard error.");
        // A long table scrolls, so what needs attention goes first.
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|row| (row.problem.is_none(), row.remark.is_none()));
        page.table(&[&["part", "note"], &keys[..]].concat(), rows.into_iter().map(cells));
        self.strips.iter().for_each(|(title, strip)| page.pictures(title, strip.iter().cloned()));
        if !self.plots.is_empty() {
            page.heading("Plots", "What the measurements rest on.");
            page.charts(self.plots.iter().map(Plot::chart));
        }
        page
    }
}

impl Finding {
    pub fn figure(&mut self, key: &'static str, values: &[f64]) {
        self.figures.push(Figure { key, values: values.into(), error: None });
    }

    pub fn estimate(&mut self, key: &'static str, values: &[f64], error: f64) {
        self.figures.push(Figure { key, values: values.into(), error: Some(error) });
    }
}

impl Figure {
    fn text(&self) -> String {
        let is_small_unit = ["_ms", "_mrad", "_px"].iter().any(|unit| self.key.ends_with(unit));
        let places = if is_small_unit { 2 } else { 4 };
        let number = |&value: &f64| match value.fract() == 0.0 {
            true => (value + 0.0).to_string(),
            false => format!("{value:.places$}"),
        };
        let error = self.error.iter().map(|error| format!("± {}", number(error)));
        self.values.iter().map(number).chain(error).collect::<Vec<_>>().join(" ")
    }
}

impl Plot {
    pub fn new(title: String, unit: &'static str) -> Self {
        Self { title, unit, lines: Vec::new(), limits: Vec::new() }
    }

    pub fn line(mut self, name: &'static str, points: impl Iterator<Item = (f64, f64)>) -> Self {
        self.lines.push((name, points.collect()));
        self
    }

    /// Adds a line with a value for each of `times`.
    pub fn over(self, name: &'static str, times: &[f64], values: &[f64]) -> Self {
        self.line(name, times.iter().copied().zip(values.iter().copied()))
    }

    fn chart(&self) -> Chart<'_> {
        let chart =
            self.limits.iter().fold(Chart::new(&self.title, self.unit), |it, &y| it.limit(y));
        let lines = self.lines.iter().zip(Ink::ALL);
        lines.fold(chart, |chart, ((name, trace), ink)| chart.line(name, ink, trace))
    }
}
