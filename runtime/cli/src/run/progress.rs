//! The progress monitor's options, and its findings on their way to the operator.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use origami_executor::Options;
use origami_policy::PolicySource;
use origami_progress::{Ensemble, Error, Finding, Monitor, Pace, StallRule, Totals};
use origami_record::Score;
use origami_robot::Description;
use serde_json::json;

use crate::report::{Failure, Report};

#[derive(Args)]
#[command(next_help_heading = "Progress")]
pub struct ProgressOptions {
    /// Score and record progress with LABELS/monitor of `scripts/label steam`, and warn of stalls
    #[arg(long, value_name = "FOLDER")]
    progress: Option<PathBuf>,
    /// At a stall, also hold the robot until the operator resumes
    #[arg(long, requires = "progress")]
    hold_on_stall: bool,
    /// A mean score under this is a stall; an expert's pace scores about 1
    #[arg(long, value_name = "SCORE", requires = "progress", allow_negative_numbers = true)]
    #[arg(default_value_t = StallRule::default().below)]
    stall_score: f64,
    /// The motion over which that mean is taken
    #[arg(long, value_name = "N", requires = "progress")]
    #[arg(default_value_t = StallRule::default().patience.as_secs_f64())]
    stall_seconds: f64,
}

impl ProgressOptions {
    /// Starts the monitor if one was asked for, and names it among the run's facts.
    pub fn watch(
        &self,
        source: &mut PolicySource,
        robot: &Description,
        is_virtual: bool,
        options: &mut Options,
    ) -> Result<Option<Monitor>, Failure> {
        let Some(folder) = &self.progress else { return Ok(None) };
        let (rule, holds) = (self.rule()?, self.hold_on_stall);
        let ensemble = Ensemble::open(folder)?;
        options.source["progress"] = json!({
            "monitor": folder.display().to_string(),
            "sha256": ensemble.files(),
            "stall_score": rule.below,
            "stall_seconds": self.stall_seconds,
            "hold_on_stall": holds,
        });
        let console = options.console.clone();
        let tell = move |finding| match finding {
            Finding::Score { observed, score, stall } => {
                console.record(Score { observed, score });
                if let Some(mean) = stall {
                    let span = rule.patience;
                    let text = format!("the task has stalled: it scored {mean:.2} over {span:?}");
                    console.call(text, holds.then_some(observed));
                }
            }
            Finding::Failure(cause) => {
                console.call(format!("progress is no longer monitored: {cause}"), None);
            }
        };
        let pace = if is_virtual { Pace::Lockstep } else { Pace::Background };
        Ok(Some(Monitor::watch(source, robot, ensemble, (rule, pace), tell)?))
    }

    fn rule(&self) -> Result<StallRule, Failure> {
        if !(-1.0..=1.0).contains(&self.stall_score) {
            return Err(Failure::refused("--stall-score must be from -1 to 1"));
        }
        match Duration::try_from_secs_f64(self.stall_seconds) {
            Ok(patience) if !patience.is_zero() => {
                Ok(StallRule { below: self.stall_score, patience })
            }
            _ => Err(Failure::refused("--stall-seconds must be a time above 0")),
        }
    }
}

pub fn summarise(Totals { scores, mean_score, stalls, failure }: Totals, report: &mut Report) {
    report.json["progress"] =
        json!({ "scores": scores, "mean_score": mean_score, "stalls": stalls, "error": failure });
    let mean = mean_score.map_or(String::new(), |mean| format!(" with a mean of {mean:.2}"));
    let failure = failure.map_or(String::new(), |cause| format!(", and then FAILED: {cause}"));
    report.line("progress", format!("{scores} scores{mean}, {stalls} stalls{failure}"));
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.is_refusal() { Self::refused(error) } else { Self::failed(error) }
    }
}
