//! `origami eval`: trials of policies, and what is done with their results.

mod campaign;
mod field;
mod scores;
mod simulated;

use clap::Args;

use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    campaign: campaign::Campaign,
}

impl Eval {
    pub fn execute(self) -> Result<Report, Failure> {
        self.campaign.execute()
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
