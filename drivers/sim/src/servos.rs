//! Position servos that trail their commands as North's do.

use std::time::Duration;

use origami_robot::{Description, Group};

/// The simulation advances in these steps whatever the control rate, so that rates agree.
pub const STEP: Duration = Duration::from_millis(1);

/// In the challenge's 30 Hz recordings the arms trail their commands by 5 to 6 frames.
pub const ARM_LAG_SECONDS: f64 = 5.5 / 30.0;
/// The hands trail theirs by 2.
const HAND_LAG_SECONDS: f64 = 2.0 / 30.0;

/// A first-order lag on every joint.
pub struct Servos {
    angles: Vec<f64>,
    targets: Vec<f64>,
    gains: Vec<f64>,
}

impl Servos {
    /// Servos at rest at `pose`.
    pub fn new(robot: &Description, pose: &[f64]) -> Self {
        assert_eq!(pose.len(), robot.joints.len(), "a pose has one angle for each joint");
        let gains = robot.joints.iter().map(|joint| {
            let lag = match joint.group {
                Group::LeftHand | Group::RightHand => HAND_LAG_SECONDS,
                _ => ARM_LAG_SECONDS,
            };
            lag_gain(STEP.as_secs_f64(), lag)
        });
        Self { angles: pose.to_vec(), targets: pose.to_vec(), gains: gains.collect() }
    }

    pub fn angles(&self) -> &[f64] {
        &self.angles
    }

    pub fn command(&mut self, targets: &[f64]) {
        self.targets.copy_from_slice(targets);
    }

    /// Advances by one [`STEP`].
    pub fn step(&mut self) {
        for ((angle, target), gain) in self.angles.iter_mut().zip(&self.targets).zip(&self.gains) {
            *angle += gain * (target - *angle);
        }
    }
}

/// The share of its error that a first-order lag closes in `seconds`.
pub fn lag_gain(seconds: f64, lag_seconds: f64) -> f64 {
    1.0 - (-seconds / lag_seconds).exp()
}
