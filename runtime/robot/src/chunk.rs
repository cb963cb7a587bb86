use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::Time;

/// A stretch of planned motion: absolute targets for every joint, at its source's step rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    /// When step 0 is due: the time of the observation it was planned from.
    #[serde(rename = "start_ns")]
    pub start: Time,
    /// Values in each step, in the order of the robot's description.
    pub joints: usize,
    /// The targets, step after step.
    #[serde(deserialize_with = "crate::stored::floats")]
    pub targets: Vec<f64>,
    /// The step at which the source would like its next chunk to take over.
    pub replan_steps: usize,
    /// Steps that smoothing must pass through exactly, such as the bottom of a crease.
    pub keyframes: Vec<usize>,
}

impl Chunk {
    /// A chunk of zeros for a source to fill.
    pub fn zeroed(steps: usize, joints: usize) -> Self {
        Self {
            start: Time::ZERO,
            joints,
            targets: vec![0.0; steps * joints],
            replan_steps: steps,
            keyframes: Vec::new(),
        }
    }

    /// The same chunk with other targets.
    pub fn with_targets(&self, targets: Vec<f64>) -> Self {
        Self { targets, keyframes: self.keyframes.clone(), ..*self }
    }

    /// Its length.
    pub fn steps(&self) -> usize {
        self.targets.len() / self.joints
    }

    /// Every joint's target at one step.
    pub fn step(&self, step: usize) -> &[f64] {
        &self.targets[step * self.joints..][..self.joints]
    }

    /// Every joint's target at one step, for writing.
    pub fn step_mut(&mut self, step: usize) -> &mut [f64] {
        &mut self.targets[step * self.joints..][..self.joints]
    }
}

/// A chunk that has left its source and no longer changes. It may hold hours of recorded actions,
/// so the controller and the recordings share one copy.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Chunk")]
pub struct SharedChunk(Arc<Chunk>);

impl From<Chunk> for SharedChunk {
    fn from(chunk: Chunk) -> Self {
        Self(Arc::new(chunk))
    }
}

impl Deref for SharedChunk {
    type Target = Chunk;

    fn deref(&self) -> &Chunk {
        &self.0
    }
}

impl Serialize for SharedChunk {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Chunk::serialize(self, to)
    }
}
