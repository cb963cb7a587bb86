use std::time::Duration;

use origami_robot::{Description, Group, Joint, Limits, Thresholds};
use serde::{Deserialize, Serialize};

use crate::Supervision;

/// What a chunk must have left, after two delays, for the robot to brake in, s.
const BRAKING_MARGIN: f64 = 0.2;

/// The rates and sizes that a [`Controller`](crate::Controller) is built for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

    /// The most latency that chunks of this length and rate cover. One answer is on its way while
    /// the chunk before it plays, so twice the latency and a margin for braking must fit.
    pub fn latency_budget(chunk_steps: usize, step_rate_hz: f64) -> Duration {
        let spare = chunk_steps as f64 - (BRAKING_MARGIN * step_rate_hz).round();
        Duration::try_from_secs_f64((spare / 2.0).floor() / step_rate_hz).unwrap_or_default()
    }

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
        robot.joints.iter().try_for_each(check_joint)?;
        check_thresholds(robot.thresholds)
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
    #[error("the threshold `{name}` is {value}; it must be finite and above zero")]
    Threshold { name: String, value: f64 },
    #[error("the speed is {0}; it must be from {min} to 1", min = Supervision::MIN_SPEED)]
    Speed(f64),
    #[error("the robot has no joints in the group `{0}`")]
    NoGroup(Group),
    #[error("the start pose needs a finite angle for each of the robot's {0} joints")]
    StartPose(usize),
    #[error("the demonstrated ranges are not finite and ordered for each of {0} joints")]
    Demonstrated(usize),
    #[error("the source looks through camera {0}, which the robot does not have")]
    NoCamera(usize),
}

fn check_joint(joint: &Joint) -> Result<(), ConfigError> {
    let Joint { name, limits, max_tracking_error, max_torque, .. } = joint;
    if !are_usable(*limits) {
        return Err(ConfigError::Limits { joint: name.clone(), limits: *limits });
    }
    check_threshold(&format!("max_tracking_error of {name}"), *max_tracking_error)?;
    max_torque.map_or(Ok(()), |torque| check_threshold(&format!("max_torque of {name}"), torque))
}

fn check_thresholds(thresholds: Thresholds) -> Result<(), ConfigError> {
    [
        ("joint_age", thresholds.joint_age),
        ("fingertip_age", thresholds.fingertip_age),
        ("camera_age", thresholds.camera_age),
        ("fingertip_force", thresholds.fingertip_force),
        ("servo_lag", thresholds.servo_lag),
        ("bad_frames", thresholds.bad_frames.into()),
        ("stall", thresholds.stall),
        ("range_margin", thresholds.range_margin),
        ("approach_speed", thresholds.approach_speed),
    ]
    .into_iter()
    .try_for_each(|(name, value)| check_threshold(name, value))
}

fn check_threshold(name: &str, value: f64) -> Result<(), ConfigError> {
    if is_positive(value) {
        Ok(())
    } else {
        Err(ConfigError::Threshold { name: name.into(), value })
    }
}

fn are_usable(limits: Limits) -> bool {
    (0.0..f64::INFINITY).contains(&(limits.upper - limits.lower))
        && [limits.velocity, limits.acceleration, limits.jerk].into_iter().all(is_positive)
}

fn is_positive(value: f64) -> bool {
    value.is_finite() && value > 0.0
}
