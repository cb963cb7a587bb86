//! `origami eval`: trials of policies, and what is done with their results.

mod attended;
mod blind;
mod campaign;
mod compare;
mod field;
mod mark;
mod scores;
mod simulated;

use clap::builder::RangedU64ValueParser;
use clap::{Args, Subcommand};

use crate::report::{Failure, Report};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Eval {
    #[command(subcommand)]
    task: Option<Task>,
    #[command(flatten)]
    campaign: campaign::Campaign,
}

#[derive(Subcommand)]
enum Task {
    /// Test and price the differences in a table of trials
    Compare(compare::Compare),
    /// Make shuffled contact sheets of a campaign's last frames, to be graded blind
    Blind(blind::Blind),
    /// Merge blind grades back into a table of trials
    Regrade(blind::Regrade),
    /// Mark folds and takeovers in a dataset's episodes
    Mark(mark::Mark),
}

impl Eval {
    pub fn execute(self) -> Result<Report, Failure> {
        match self.task {
            None => self.campaign.execute(),
            Some(Task::Compare(compare)) => compare.execute(),
            Some(Task::Blind(blind)) => blind.execute(),
            Some(Task::Regrade(regrade)) => regrade.execute(),
            Some(Task::Mark(mark)) => mark.execute(),
        }
    }
}

impl From<origami_eval::Error> for Failure {
    fn from(error: origami_eval::Error) -> Self {
        match error {
            origami_eval::Error::Open(error) => error.into(),
            origami_eval::Error::Setup(error) => error.into(),
            _ => Self::refused(error),
        }
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|&number: &f64| number > 0.0 && number <= 1e9);
    number.ok_or("it must be a number above 0, and at most 1e9")
}

fn not_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..=1e9).contains(number));
    number.ok_or("it must be a number from 0 to 1e9")
}

fn folds() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1000)
}
