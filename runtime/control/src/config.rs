use std::time::Duration;

use origami_robot::{Description, Limits};

/// The rates and sizes that a [`Controller`](crate::Controller) is built for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Config {
    /// Ticks in a second.
    pub control_rate_hz: f64,
    /// Steps of a chunk in a second.
    pub step_rate_hz: f64,
    /// Steps in every chunk.
    pub chunk_steps: usize,
    /// How long a request may go unanswered before that is a fault.
    pub answer_timeout: Duration,
}

impl Config {
    /// The highest control rate.
    pub const MAX_RATE_HZ: f64 = 1000.0;
    /// The shortest chunk that a cubic can be fitted to.
    pub const MIN_CHUNK_STEPS: usize = 4;

    pub(crate) fn check(&self, robot: &Description) -> Result<(), ConfigError> {
        let Self { control_rate_hz, step_rate_hz, chunk_steps, .. } = *self;
        if !is_positive(step_rate_hz) {
            return Err(ConfigError::StepRate(step_rate_hz));
        }
        if !(step_rate_hz..=Self::MAX_RATE_HZ).contains(&control_rate_hz) {
            return Err(ConfigError::ControlRate { control_rate_hz, step_rate_hz });
        }
        if chunk_steps < Self::MIN_CHUNK_STEPS {
            return Err(ConfigError::ChunkSteps(chunk_steps));
        }
        if robot.joints.is_empty() {
            return Err(ConfigError::NoJoints(robot.name.clone()));
        }
        match robot.joints.iter().find(|joint| !are_usable(joint.limits)) {
            Some(joint) => {
                Err(ConfigError::Limits { joint: joint.name.clone(), limits: joint.limits })
            }
            None => Ok(()),
        }
    }
}

/// Why a controller cannot be built.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs)]
pub enum ConfigError {
    #[error("the step rate is {0} Hz; it must be above zero")]
    StepRate(f64),
    #[error(
        "the control rate is {control_rate_hz} Hz; it must be from the step rate, \
         {step_rate_hz} Hz, to {} Hz",
        Config::MAX_RATE_HZ
    )]
    ControlRate { control_rate_hz: f64, step_rate_hz: f64 },
    #[error("chunks have {0} steps; smoothing needs at least {min}", min = Config::MIN_CHUNK_STEPS)]
    ChunkSteps(usize),
    #[error("the robot `{0}` has no joints")]
    NoJoints(String),
    #[error("joint `{joint}` needs an ordered range and finite limits above zero, not {limits:?}")]
    Limits { joint: String, limits: Limits },
}

fn are_usable(limits: Limits) -> bool {
    limits.lower <= limits.upper
        && [limits.velocity, limits.acceleration, limits.jerk].into_iter().all(is_positive)
}

fn is_positive(value: f64) -> bool {
    value.is_finite() && value > 0.0
}
