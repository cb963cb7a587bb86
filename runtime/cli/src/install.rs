use std::path::PathBuf;

use clap::Args;
use origami_setup::{Candidate, SlotError, Slots};
use serde_json::json;

use crate::model::ModelOptions;
use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Install {
    /// A folder written by scripts/export-engine
    bundle: PathBuf,
    #[command(flatten)]
    switch: Switch,
}

#[derive(Args)]
pub struct Rollback {
    #[command(flatten)]
    switch: Switch,
}

#[derive(Args)]
struct Switch {
    /// The folder of the bundle slots. The active bundle is always FOLDER/active
    #[arg(long, value_name = "FOLDER", default_value = Slots::DEFAULT_FOLDER)]
    slots: PathBuf,
    #[command(flatten)]
    model: ModelOptions,
}

impl Install {
    pub fn execute(self) -> Result<Report, Failure> {
        let slots = Slots::lock(&self.switch.slots)?;
        eprintln!("checking and copying {}", self.bundle.display());
        let candidate = slots.stage(&self.bundle)?;
        // Installing a bundle twice must not push the one before it out of reach.
        let is_new = !candidate.repeats_active();
        self.switch.test_and_activate(&slots, candidate, is_new)
    }
}

impl Rollback {
    pub fn execute(self) -> Result<Report, Failure> {
        let slots = Slots::lock(&self.switch.slots)?;
        self.switch.test_and_activate(&slots, slots.previous()?, true)
    }
}

impl Switch {
    fn test_and_activate(
        &self,
        slots: &Slots,
        candidate: Candidate<'_>,
        is_new: bool,
    ) -> Result<Report, Failure> {
        // Opening an engine also builds it, into this user's cache.
        let engine = self.model.open_tested(candidate.bundle())?.engine_name();
        if is_new {
            candidate.activate()?;
        }
        let active = slots.active().display().to_string();
        let mut report =
            Report::new(json!({ "active": active, "switched": is_new, "engine": engine }));
        report.line(if is_new { "now active" } else { "unchanged" }, active);
        Ok(report)
    }
}

impl From<SlotError> for Failure {
    fn from(error: SlotError) -> Self {
        match error {
            SlotError::Io { .. } | SlotError::InUse(_) => Self::failed(error),
            _ => Self::refused(error),
        }
    }
}
