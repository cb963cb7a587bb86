use std::collections::BTreeMap;

use origami_record::Picture;
use origami_robot::Outcome;
use serde::{Deserialize, Serialize};

use super::Smoothness;

/// One attempt of one policy at the task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Its place in the [`Schedule`](super::Schedule), from 1.
    pub number: u64,
    /// The policy's name.
    pub policy: String,
    /// The start state. On the simulator it is the sheet's seed.
    pub start: u64,
    /// Who said how it went.
    pub judge: String,
    /// How it ended. A trial in which the operator took over is no success.
    pub outcome: Outcome,
    /// The cause, if it ended in a fault.
    pub fault: Option<String>,
    /// From the start of the task to its outcome.
    pub seconds: f64,
    /// When each fold was finished, before any takeover.
    pub fold_seconds: Vec<f64>,
    /// How often the operator took over.
    pub takeovers: u64,
    /// How many chunks asked for each replan length.
    pub replan_steps: BTreeMap<usize, u64>,
    /// How often a chunk ran out before the next one came.
    pub pauses: u64,
    /// That of the commands, if there were enough.
    pub smoothness: Option<Smoothness>,
}

impl Trial {
    /// Whether the policy did the whole task by itself.
    pub fn is_success(&self) -> bool {
        self.outcome == Outcome::Success
    }

    /// How many of the task's `folds` it finished. A success finished all, marked or not.
    pub fn folds_done(&self, folds: usize) -> usize {
        if self.is_success() { folds } else { self.fold_seconds.len().min(folds) }
    }
}

/// A trial that has just ended.
pub struct Finished {
    /// How it went.
    pub trial: Trial,
    /// Each camera's last picture, by its index in the robot's description.
    pub frames: BTreeMap<usize, Picture>,
}
