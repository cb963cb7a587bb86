use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use origami_control::ConfigError;

/// How to run.
#[derive(Clone, Debug)]
pub struct Options {
    /// The time limit. Braking comes after it.
    pub seconds: Option<f64>,
    /// Keeps going until the time limit after the task has failed, which is still the outcome.
    pub outlast_failure: bool,
    /// Ticks in a second, if not the robot's own rate.
    pub control_rate_hz: Option<f64>,
    /// What each plan is charged in virtual time.
    pub virtual_latency: Duration,
    /// How long a request may go unanswered before that is a fault.
    pub answer_timeout: Duration,
    /// Waits for the first chunk before the clock starts, so that its step 0 is at time zero.
    /// That chunk's latency counts as one tick.
    pub prime: bool,
    /// Whether to fill [`Summary::commands`](crate::Summary::commands).
    pub keep_commands: bool,
    /// Set this, from any thread or a signal handler, to brake and end the run.
    pub stop: Arc<AtomicBool>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seconds: None,
            outlast_failure: false,
            control_rate_hz: None,
            virtual_latency: Duration::from_millis(100),
            answer_timeout: Duration::from_secs(10),
            prime: false,
            keep_commands: false,
            stop: Arc::default(),
        }
    }
}

/// Why a run did not start. Nothing was sent to the robot.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum SetupError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("the time limit is {0} s; it must be above zero")]
    Seconds(f64),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
}
