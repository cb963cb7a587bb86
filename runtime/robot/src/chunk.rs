use serde::{Deserialize, Serialize};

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
