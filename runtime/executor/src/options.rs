use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use origami_control::{Config, ConfigError, Supervision};
use origami_record::Header;
use origami_robot::calibration::Misfit;
use origami_robot::{Calibration, Description, Groups, Source, Time};
use serde_json::{Value, json};

use crate::{Console, Destination, real_time};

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
    /// Hold-ups to stage in virtual time.
    pub virtual_delays: Vec<Delay>,
    /// How long a request may go unanswered before that is a fault.
    pub answer_timeout: Duration,
    /// On a simulator, waits for the first chunk before the clock starts, so that its step 0 is at
    /// time zero. That chunk's latency counts as one tick.
    pub prime: bool,
    /// Whether to fill [`Summary::commands`](crate::Summary::commands).
    pub keep_commands: bool,
    /// Runs the sensors and the source, and sends nothing.
    pub shadow: bool,
    /// Slows the run: from 0.01 to 1.
    pub speed: f64,
    /// The only groups to move, if not all.
    pub only: Option<Groups>,
    /// The processor for the control thread. Hardware gets the last one by default.
    pub cpu: Option<usize>,
    /// Where to record the whole run.
    pub record: Option<Destination>,
    /// The folder in which each fault saves the ten seconds before it.
    pub fault_folder: Option<PathBuf>,
    /// What the source is, for recordings.
    pub source: Value,
    /// The operator's end of the run.
    pub console: Console,
    /// Set this, from any thread or a signal handler, to brake and end the run as a fault.
    pub stop: Arc<AtomicBool>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seconds: None,
            outlast_failure: false,
            control_rate_hz: None,
            virtual_latency: Duration::from_millis(100),
            virtual_delays: Vec::new(),
            answer_timeout: Duration::from_secs(10),
            prime: false,
            keep_commands: false,
            shadow: false,
            speed: 1.0,
            only: None,
            cpu: None,
            record: None,
            fault_folder: None,
            source: Value::Null,
            console: Console::default(),
            stop: Arc::default(),
        }
    }
}

impl Options {
    /// Settles how `source` is to drive `robot`. The run has not started, so neither has its clock.
    pub(crate) fn header(
        &self,
        robot: &Description,
        calibration: Option<Calibration>,
        source: &dyn Source,
    ) -> Result<Header, SetupError> {
        if let Some(seconds) = self.seconds.filter(|seconds| seconds.is_nan() || *seconds <= 0.0) {
            return Err(SetupError::Seconds(seconds));
        }
        let is_guarded = robot.hardware && source.is_policy();
        let demonstrated = source.demonstrated().filter(|_| is_guarded);
        if is_guarded && demonstrated.is_none() && !self.shadow {
            return Err(SetupError::Undemonstrated);
        }
        Ok(Header {
            format: Header::FORMAT,
            runtime: env!("CARGO_PKG_VERSION").into(),
            started_ns: 0,
            robot: robot.clone(),
            config: Config {
                control_rate_hz: self.control_rate_hz.unwrap_or(robot.control_rate_hz),
                step_rate_hz: source.step_rate_hz(),
                chunk_steps: source.chunk_steps(),
                answer_timeout: self.answer_timeout,
            },
            supervision: Supervision {
                shadow: self.shadow,
                speed: self.speed,
                only: self.only,
                times_source: is_guarded || source.max_delay_steps().is_some(),
                max_delay_steps: source.max_delay_steps(),
                demonstrated,
                cameras: source.cameras().into(),
                start_pose: source.start_pose().map(Vec::from),
            },
            source: self.source.clone(),
            calibration: json!(calibration),
            controller: None,
            chunk: None,
        })
    }
}

/// A hold-up in virtual time, where nothing is slow by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Delay {
    /// A plan that is asked for from `at` until `length` later is not answered before then.
    Source { at: Time, length: Duration },
    /// The loop oversleeps its first deadline from `at` on.
    Loop { at: Time, length: Duration },
}

/// Why a run did not start. Nothing was sent to the robot.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum SetupError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("the calibration does not fit the robot: {0}")]
    Calibration(#[from] Misfit),
    #[error("the time limit is {0} s; it must be above zero")]
    Seconds(f64),
    #[error(
        "the policy does not say what range its demonstrations covered, so it may not move \
         hardware; export it again from a checkpoint whose statistics have the extremes or \
         quantiles of absolute joint angles"
    )]
    Undemonstrated,
    #[error("hardware cannot run in virtual time")]
    VirtualHardware,
    #[error(
        "hardware needs real-time priority, which was denied: {0}; {fix}, or waive it in the \
         robot's description",
        fix = real_time::PRIORITY_FIX
    )]
    Priority(io::Error),
    #[error("there is no processor {cpu} to pin the loop to; this process may use {allowed:?}")]
    Cpu { cpu: usize, allowed: Vec<usize> },
    #[error("cannot record to {}: {cause}", path.display())]
    Record { path: PathBuf, cause: io::Error },
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
}
