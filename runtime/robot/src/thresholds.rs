use serde::{Deserialize, Serialize};

/// When the supervisor stops the robot. Each [`Joint`](crate::Joint) adds its own two thresholds.
///
/// The defaults leave room for everything in North's recorded folding. They are no safety rating.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// The greatest age of a joint group's reading, s.
    pub joint_age: f64,
    /// The greatest age of a fingertip's reading, s.
    pub fingertip_age: f64,
    /// The greatest age of a frame from a camera that the policy uses, s.
    pub camera_age: f64,
    /// The most force on one fingertip, N.
    pub fingertip_force: f64,
    /// How far a joint may trail its commands before the gap counts as tracking error, s.
    pub servo_lag: f64,
    /// How many bad frames in a row are a fault.
    pub bad_frames: u32,
    /// The longest run of missed ticks, s.
    pub stall: f64,
    /// How far a policy may take hardware beyond the range of its demonstrations, rad.
    pub range_margin: f64,
    /// The top speed of the move to a start pose, rad/s.
    pub approach_speed: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            // At 30 Hz, this outlasts six lost messages in a row.
            joint_age: 0.25,
            fingertip_age: 0.25,
            camera_age: 0.5,
            // The largest components recorded on any one fingertip add up to 60.4 N.
            fingertip_force: 65.0,
            // North's arms trail by 0.2 s.
            servo_lag: 0.3,
            bad_frames: 10,
            stall: 0.1,
            range_margin: 0.1,
            approach_speed: 0.25,
        }
    }
}
