use serde::{Deserialize, Serialize};

use crate::{Description, Health, Time};

/// Values that one fingertip reports: fx, fy, fz, tx, ty, tz.
pub const FINGERTIP_AXES: usize = 6;

/// One reading of the joints and fingertips, in the order of the robot's [`Description`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// When it was read. Each part was measured its age before that.
    #[serde(rename = "time_ns")]
    pub time: Time,
    /// Measured joint angles.
    #[serde(deserialize_with = "crate::stored::floats")]
    pub joints: Vec<f64>,
    /// Measured joint torques; zero where a joint reports none.
    #[serde(deserialize_with = "crate::stored::floats")]
    pub torques: Vec<f64>,
    /// [`FINGERTIP_AXES`] values for each fingertip.
    #[serde(deserialize_with = "crate::stored::floats")]
    pub tactile: Vec<f64>,
    /// How far all this can be trusted.
    pub health: Health,
}

impl State {
    /// A reading of zeros, sized for `robot`, in which no part has been heard from.
    pub fn zeroed(robot: &Description) -> Self {
        Self {
            time: Time::ZERO,
            joints: vec![0.0; robot.joints.len()],
            torques: vec![0.0; robot.joints.len()],
            tactile: vec![0.0; robot.fingertips.len() * FINGERTIP_AXES],
            health: Health::silent(robot),
        }
    }

    /// The size of the force on each fingertip.
    pub fn forces(&self) -> impl Iterator<Item = f64> {
        let squares = |reading: &[f64]| reading[..3].iter().map(|axis| axis * axis).sum::<f64>();
        self.tactile.chunks_exact(FINGERTIP_AXES).map(move |reading| squares(reading).sqrt())
    }

    /// Whether this has the size of a reading of `robot`.
    pub fn fits(&self, robot: &Description) -> bool {
        [self.joints.len(), self.torques.len()] == [robot.joints.len(); 2]
            && self.tactile.len() == robot.fingertips.len() * FINGERTIP_AXES
            && self.health.fingertip_ages.len() == robot.fingertips.len()
            && self.health.camera_ages.len() == robot.cameras.len()
    }

    /// Copies a reading of the same robot without allocating.
    pub fn copy_from(&mut self, other: &Self) {
        self.time = other.time;
        self.joints.copy_from_slice(&other.joints);
        self.torques.copy_from_slice(&other.torques);
        self.tactile.copy_from_slice(&other.tactile);
        self.health.copy_from(&other.health);
    }
}
