use std::mem::discriminant;
use std::time::Duration;

use origami_robot::{Description, DeviceFault, Group, Health};
use serde::{Deserialize, Serialize};

/// Why the runtime stopped the robot. Joints and fingertips are indices into its description.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Fault {
    /// A chunk holds NaN or an infinity.
    Target { joint: usize, step: usize },
    /// A chunk is not of the size that its source announced.
    ChunkSize { values: usize, joints: usize, expected_steps: usize },
    /// A chunk names a keyframe that it does not have.
    Keyframe { step: usize, steps: usize },
    /// A joint's angle or torque reads NaN or an infinity.
    JointReading { joint: usize },
    /// A fingertip reads NaN or an infinity.
    TouchReading { fingertip: usize },
    /// Hardware reports an angle that its joint cannot have, as wrong units or a wrong order would.
    OutOfRange { joint: usize, angle: f64 },
    /// A part is silent, or repeats an old sample.
    Stale { part: Part, age: Duration },
    /// Too many messages in a row could not be decoded.
    BadFrames { in_a_row: u32 },
    /// A joint is not where its recent commands put it.
    Tracking { joint: usize, error: f64 },
    /// A fingertip presses too hard.
    Force { fingertip: usize, force: f64 },
    /// A joint pushes too hard.
    Torque { joint: usize, torque: f64 },
    /// A device says that it cannot be driven.
    Device(DeviceFault),
    /// The emergency stop is pressed.
    EmergencyStop,
    /// The loop missed too many ticks in a row.
    Stall { length: Duration },
    /// Before the go, the source was slower than its chunks cover.
    TooSlow { latency: Duration, budget: Duration },
    /// Hardware had nothing left to follow.
    Late { waited: Duration },
    /// A request went unanswered.
    NoAnswer { timeout: Duration },
    /// The source returned an error or panicked.
    Source,
    /// The source does not take in states as fast as they come.
    SourceBacklog,
    /// The run's log is not read as fast as it is written.
    LogBacklog,
    /// The driver or the runtime panicked.
    Panic,
    /// A signal asked for a stop.
    Interrupted,
}

/// Something whose readings age on their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Part {
    Group(Group),
    Fingertip(usize),
    Camera(usize),
}

impl Fault {
    /// Whether the robot may be held back from its target, so that keeping the target would press
    /// on, or make it jump once it is free.
    pub fn calls_for_easing(self) -> bool {
        use Fault::{Device, EmergencyStop, Force, Torque, Tracking};
        matches!(self, Tracking { .. } | Force { .. } | Torque { .. } | Device(_) | EmergencyStop)
    }

    /// Whether this is the same trouble as `other`, whatever was measured.
    pub(crate) fn is_like(self, other: Self) -> bool {
        match (self, other) {
            (Self::Stale { part, .. }, Self::Stale { part: other, .. }) => part == other,
            _ => discriminant(&self) == discriminant(&other),
        }
    }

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
            Self::OutOfRange { joint, angle } => format!(
                "joint `{}` reads {angle:.3} rad, far outside its range; check units and order",
                name(joint)
            ),
            Self::Stale { part, age: Health::NEVER } => {
                format!("{} has sent nothing", part.describe(robot))
            }
            Self::Stale { part, age } => {
                format!("{} is stale: nothing new for {} ms", part.describe(robot), age.as_millis())
            }
            Self::BadFrames { in_a_row } => format!("{in_a_row} bad frames came in a row"),
            Self::Tracking { joint, error } => format!(
                "the tracking error of joint `{}` is {error:.3} rad, above {} rad",
                name(joint),
                robot.joints[joint].max_tracking_error
            ),
            Self::Force { fingertip, force } => format!(
                "the force on fingertip `{}` is {force:.1} N, above {} N",
                robot.fingertips[fingertip], robot.thresholds.fingertip_force
            ),
            Self::Torque { joint, torque } => format!(
                "the torque of joint `{}` is {torque:.2} N·m, beyond {:.2} N·m",
                name(joint),
                robot.joints[joint].max_torque.unwrap_or_default()
            ),
            Self::Device(DeviceFault { group, code, meaning }) => {
                let device = group.map_or(robot.name.as_str(), |group| group.name());
                let code = if code == 0 { String::new() } else { format!(" (code {code:#06x})") };
                format!("`{device}` reports a fault: {meaning}{code}")
            }
            Self::EmergencyStop => "the emergency stop is pressed".into(),
            Self::Stall { length } => {
                format!("the control loop missed its ticks for {} ms", length.as_millis())
            }
            Self::TooSlow { latency, budget } => format!(
                "the source's latency is {} ms, but its chunks cover only {} ms, by their length or their training",
                latency.as_millis(),
                budget.as_millis()
            ),
            Self::Late { waited } => format!(
                "the source is too slow or hangs: no answer in {} ms, and nothing left to follow",
                waited.as_millis()
            ),
            Self::NoAnswer { timeout } => format!("the source gave no answer in {timeout:?}"),
            Self::Source => "the source failed".into(),
            Self::SourceBacklog => "the source fell too far behind the robot's readings".into(),
            Self::LogBacklog => "the progress display blocked the run's log for too long".into(),
            Self::Panic => "the runtime panicked".into(),
            Self::Interrupted => "the operator interrupted the run".into(),
        }
    }
}

impl Part {
    fn describe(self, robot: &Description) -> String {
        match self {
            Self::Group(group) => format!("joint group `{group}`"),
            Self::Fingertip(fingertip) => format!("fingertip `{}`", robot.fingertips[fingertip]),
            Self::Camera(camera) => format!("camera `{}`", robot.cameras[camera]),
        }
    }
}
