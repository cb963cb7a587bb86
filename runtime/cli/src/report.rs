//! What a command hands back to be printed.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use origami_executor::{Latency, SetupError};
use origami_policy::BundleError;
use origami_setup::OpenError;
use serde_json::{Value, json};

/// One result, for people and for programs.
pub struct Report {
    pub lines: Vec<String>,
    pub json: Value,
    /// Set where there is a result to show although the command failed.
    pub failure: Option<Failure>,
}

impl Report {
    pub fn new(json: Value) -> Self {
        Self { lines: Vec::new(), json, failure: None }
    }

    pub fn line(&mut self, label: &str, value: impl Display) {
        self.lines.push(format!("{label:<14}{value}"));
    }

    pub fn latency(&mut self, latency: Latency) {
        let [p50, p99, max] = [latency.p50, latency.p99, latency.max].map(milliseconds);
        self.json["latency_ms"] = json!({ "p50": p50, "p99": p99, "max": max });
        self.line("latency", format!("p50 {p50:.2} ms, p99 {p99:.2} ms, max {max:.2} ms"));
    }
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// A message and an exit status.
pub struct Failure {
    pub message: String,
    pub status: u8,
}

impl Failure {
    /// A run or a check went wrong, or this machine cannot do it.
    pub fn failed(cause: impl Display) -> Self {
        Self { message: cause.to_string(), status: 1 }
    }

    /// The user's input cannot be used.
    pub fn refused(cause: impl Display) -> Self {
        Self { message: cause.to_string(), status: 2 }
    }

    pub fn refused_file(path: &Path, cause: impl Display) -> Self {
        Self::refused(format!("{}: {cause}", path.display()))
    }
}

impl From<BundleError> for Failure {
    fn from(error: BundleError) -> Self {
        Self::refused(error)
    }
}

impl From<OpenError> for Failure {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Bundle(_) => Self::refused(error),
            _ => Self::failed(error),
        }
    }
}

impl From<origami_policy::Error> for Failure {
    fn from(error: origami_policy::Error) -> Self {
        match error {
            origami_policy::Error::Input(_) => Self::refused(error),
            _ => Self::failed(error),
        }
    }
}

impl From<SetupError> for Failure {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Thread(_) | SetupError::Priority(_) => Self::failed(error),
            _ => Self::refused(error),
        }
    }
}
