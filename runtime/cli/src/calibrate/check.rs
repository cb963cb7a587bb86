//! `origami calibrate check`.

use std::path::PathBuf;

use clap::Args;
use origami_calibration::check;
use origami_policy::Bundle;

use super::senses::length;
use super::session::{Keep, Target};
use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Check {
    /// A folder written by scripts/export-engine
    bundle: PathBuf,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    keep: Keep,
    /// How long the robot is watched. Put it in a pose of the task first
    #[arg(long, value_name = "N", default_value_t = 2.0, value_parser = length)]
    seconds: f64,
}

impl Check {
    pub fn execute(mut self) -> Result<Report, Failure> {
        self.target.dry_run = true;
        let session = self.target.begin("check", Some(&self.keep))?;
        let bundle = Bundle::open(&self.bundle)?;
        let mut take = match &session.from {
            Some(path) => session.read(path, Ok)?,
            None => {
                let mut subject = session.open(false, false)?;
                subject.calibrate(Some(session.file.calibration.clone()));
                check::gather(&mut subject, self.seconds)?
            }
        };
        session.keep(&mut take)?;
        let findings = check::judge(&take, &session.robot, bundle.spec())?;
        let shown = findings.failed().lines();
        let (all, mut report) = (findings.lines().len(), session.conclude(findings)?);
        report.lines.splice(..all, shown.iter().cloned());
        report.line("in range", format!("{} of {all} channels", all - shown.len()));
        Ok(report)
    }
}
