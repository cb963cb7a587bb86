use std::time::Duration;

use origami_robot::{Description, Outcome};

/// Something that happened in a tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// The source must now be asked for a chunk, planned from this tick's state.
    Requested {
        /// Steps that are expected to pass before the answer can be used.
        delay_steps: usize,
    },
    /// A chunk took over.
    Accepted {
        /// From the request to this tick.
        latency: Duration,
        /// Where in the chunk the hand-over lies.
        entry_step: f64,
    },
    /// A chunk came too late to have anything left to play.
    Expired {
        /// From the request to this tick.
        latency: Duration,
    },
    /// The chunk ended before the next one came, so the robot brakes and waits.
    RanOut,
    /// The robot brakes for good. A fault may still replace an ending that is not one.
    Stopping(Ending),
    /// The robot has come to rest for good.
    Stopped(Ending),
}

/// Why a run ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The source had no more chunks, and the last target was reached.
    Finished,
    /// The time allowed is over.
    TimeLimit,
    /// The robot says that the task is over.
    Task(Outcome),
    /// It is not safe or not wanted to go on.
    Fault(Fault),
}

impl Ending {
    /// What this means for the task.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Finished => Outcome::Success,
            Self::TimeLimit => Outcome::Timeout,
            Self::Task(outcome) => outcome,
            Self::Fault(_) => Outcome::Fault,
        }
    }
}

/// Why the runtime stopped the robot. Joints and fingertips are indices into its description.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Fault {
    /// A chunk holds NaN or an infinity.
    Target { joint: usize, step: usize },
    /// A chunk is not of the size that its source announced.
    ChunkSize { values: usize, joints: usize, expected_steps: usize },
    /// A chunk names a keyframe that it does not have.
    Keyframe { step: usize, steps: usize },
    /// A joint reads NaN or an infinity.
    JointReading { joint: usize },
    /// A fingertip reads NaN or an infinity.
    TouchReading { fingertip: usize },
    /// A request went unanswered.
    NoAnswer { timeout: Duration },
    /// The source returned an error or panicked.
    Source,
    /// The source does not take in states as fast as they come.
    SourceBacklog,
    /// The run's log is not read as fast as it is written.
    LogBacklog,
    /// The operator asked for a stop.
    Interrupted,
}

impl Fault {
    /// The cause in words, with the robot's own names.
    pub fn describe(self, robot: &Description) -> String {
        let name = |joint: usize| &robot.joints[joint].name;
        match self {
            Self::Target { joint, step } => {
                format!("the target for joint `{}` at step {step} is not finite", name(joint))
            }
            Self::ChunkSize { values, joints, expected_steps } => format!(
                "a chunk has {values} values for {joints} joints, not {expected_steps} steps of {}",
                robot.joints.len()
            ),
            Self::Keyframe { step, steps } => {
                format!("a chunk of {steps} steps has a keyframe at step {step}")
            }
            Self::JointReading { joint } => {
                format!("the reading of joint `{}` is not finite", name(joint))
            }
            Self::TouchReading { fingertip } => {
                format!("the reading of fingertip `{}` is not finite", robot.fingertips[fingertip])
            }
            Self::NoAnswer { timeout } => format!("the source gave no answer in {timeout:?}"),
            Self::Source => "the source failed".into(),
            Self::SourceBacklog => "the source fell too far behind the robot's readings".into(),
            Self::LogBacklog => "the progress display blocked the run's log for too long".into(),
            Self::Interrupted => "the operator interrupted the run".into(),
        }
    }
}
