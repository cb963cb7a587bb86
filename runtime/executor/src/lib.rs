//! Runs a [`Source`](origami_robot::Source) of chunks and a [`Robot`](origami_robot::Robot)
//! together.
//!
//! [`run_real_time`] and [`run_virtual`] share one loop and differ only in their clock. The loop
//! reaches the source and the run's log through queues that never block or allocate.

mod clock;
mod control_loop;
mod log;
mod options;
mod planner;
mod queue;
mod recording;
mod run;
mod summary;

pub use options::{Options, SetupError};
pub use origami_control::ConfigError;
pub use recording::{Recording, RecordingError};
pub use run::{run_real_time, run_virtual};
pub use summary::{HeldJoint, Latency, Progress, Summary};
