//! `origami calibrate`.

use clap::Subcommand;

use crate::report::{Failure, Report};
use crate::stats::Stats;

#[derive(Subcommand)]
pub enum Calibrate {
    /// Pool the training seasons' statistics into a norm_stats.json
    Stats(Stats),
}

impl Calibrate {
    pub fn execute(self) -> Result<Report, Failure> {
        match self {
            Self::Stats(stats) => stats.execute(),
        }
    }
}
