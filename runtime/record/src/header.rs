use origami_control::{Config, Supervision};
use origami_robot::{Description, SharedChunk};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a run was set up with: all that a replay needs besides the ticks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// The version of the recording's layout: [`Header::FORMAT`].
    pub format: u32,
    /// The version of the runtime that made it.
    pub runtime: String,
    /// When the run began, in nanoseconds of Unix time. It is 0 in virtual time.
    pub started_ns: u64,
    /// The robot, with its limits and thresholds.
    pub robot: Description,
    /// The loop's rates.
    pub config: Config,
    /// What the run was allowed to do.
    pub supervision: Supervision,
    /// What planned the motion, such as a bundle with its hashes, engine and seed.
    pub source: Value,
    /// The calibration in use, or null. The ticks and frames hold values that it has corrected.
    pub calibration: Value,
    /// The controller just before the first tick, if that is not the run's first.
    pub controller: Option<Value>,
    /// The chunk of that controller, unless it is stored within it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chunk: Option<SharedChunk>,
}

impl Header {
    /// The layout that this version writes. It reads the earlier ones too.
    pub const FORMAT: u32 = 2;

    /// Whether the run was in virtual time.
    pub fn is_virtual(&self) -> bool {
        self.started_ns == 0
    }
}
