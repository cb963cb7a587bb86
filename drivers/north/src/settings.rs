use origami_robot::{Description, Groups};

use crate::cameras::CAMERAS;

/// All that North's bus carries: every joint and fingertip, and [`CAMERAS`].
pub fn describe() -> Description {
    Description { cameras: CAMERAS.map(String::from).into(), ..Description::north() }
}

/// How to reach the robot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Its Zenoh router, such as `tcp/HOST:7449`.
    pub endpoint: String,
    /// The key of its emergency stop, if you know it.
    pub emergency_stop: Option<String>,
    /// The groups that are driven through this bus. Faults of the others are ignored.
    pub groups: Groups,
}
