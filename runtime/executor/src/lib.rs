//! Runs a [`Source`](origami_robot::Source) of chunks and a [`Robot`](origami_robot::Robot)
//! together, records the run, and replays it.
//!
//! [`run_real_time`] and [`run_virtual`] share one loop and differ only in their clock. The loop
//! reaches the source, the operator and the run's log through queues that never block or allocate.

mod black_box;
mod calibrated;
mod clock;
mod comparison;
mod console;
mod control_loop;
mod discipline;
mod journal;
mod log;
mod options;
mod panics;
mod planner;
mod playback;
mod queue;
pub mod real_time;
mod recorder;
mod replay;
mod run;
mod summary;

pub use calibrated::Calibrated;
pub use comparison::{Comparison, JointDifference};
pub use console::{Console, OrderError};
pub use options::{Delay, Options, SetupError};
pub use origami_control::{Config, ConfigError, Mode, Order};
pub use origami_record::{Latency, Level, Note};
pub use playback::{Playback, PlaybackError};
pub use recorder::{Destination, Saved};
pub use replay::{Mismatch, Replay, ReplayError, replay};
pub use run::{run_real_time, run_virtual};
pub use summary::{HeldJoint, Progress, Summary};
