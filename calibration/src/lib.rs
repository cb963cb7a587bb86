//! The procedures that fit a robot's [`Calibration`](origami_robot::Calibration).
//!
//! Each has two halves. One gathers a [`Take`] from a [`Subject`], with the operator's help. The
//! other fits a take, wherever it came from, and hands back [`Findings`]. Nothing here moves a
//! robot: a procedure that needs motion gives a [`Script`] for the executor to run.

pub mod camera;
pub mod check;
mod files;
mod findings;
mod fit;
pub mod joints;
pub mod latency;
mod poses;
mod recording;
mod script;
mod subject;
pub mod tactile;
mod take;

use std::fmt::Display;
use std::path::Path;

pub use findings::Findings;
pub use poses::Poses;
pub use recording::{Recording, is_recording};
pub use script::Script;
pub use subject::Subject;
pub use take::Take;

/// Why a procedure has no findings at all.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Its input cannot be used.
    #[error("{0}")]
    Refused(String),
    /// The robot or the operator did not do their part.
    #[error("{0}")]
    Failed(String),
}

impl From<origami_table::Error> for Error {
    fn from(error: origami_table::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

impl Error {
    fn file(path: &Path, cause: impl Display) -> Self {
        Self::Refused(format!("{}: {cause}", path.display()))
    }

    fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }
}
