use origami_robot::{Description, Groups, Limits};
use serde::{Deserialize, Serialize};

use crate::ConfigError;

/// A joint whose demonstrations span less than this never moved in them, rad. North's two idle
/// body joints span 0.0006, and its stillest active one 0.13.
const NEVER_MOVED: f64 = 0.005;

/// What a run may do with the robot, and what its source needs of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Supervision {
    /// Runs everything but sends nothing, and so needs no go.
    pub shadow: bool,
    /// Scales the rate at which chunks are played, and every joint's top speed.
    pub speed: f64,
    /// The only groups to move, if not all.
    pub only: Option<Groups>,
    /// Whether to time a few chunks before the robot counts as ready.
    pub times_source: bool,
    /// The longest delay that the source can plan for, in steps, if it has a limit of its own.
    pub max_delay_steps: Option<usize>,
    /// For each joint, the range to keep to, before the robot's margin is added.
    pub demonstrated: Option<Vec<[f64; 2]>>,
    /// The cameras that must be fresh.
    pub cameras: Vec<usize>,
    /// Where hardware must stand before the first chunk, in place of the description's pose.
    pub start_pose: Option<Vec<f64>>,
}

impl Default for Supervision {
    fn default() -> Self {
        Self {
            shadow: false,
            speed: 1.0,
            only: None,
            times_source: false,
            max_delay_steps: None,
            demonstrated: None,
            cameras: Vec::new(),
            start_pose: None,
        }
    }
}

impl Supervision {
    /// The lowest [`speed`](Self::speed).
    pub const MIN_SPEED: f64 = 0.01;

    /// Whether the run waits for an operator, who can then also reset its faults.
    pub fn is_attended(&self, robot: &Description) -> bool {
        robot.hardware && !self.shadow
    }

    /// The groups that get commands.
    pub fn groups(&self, robot: &Description) -> Groups {
        self.only.unwrap_or(robot.groups())
    }

    /// Whether a joint stays where it is found because it never moved in the demonstrations.
    pub fn is_locked(&self, joint: usize) -> bool {
        let ranges = self.demonstrated.as_ref();
        ranges.is_some_and(|ranges| ranges[joint][1] - ranges[joint][0] < NEVER_MOVED)
    }

    /// A joint's limits while it follows the source.
    pub fn limits(&self, robot: &Description, joint: usize) -> Limits {
        let own = robot.joints[joint].limits;
        let margin = robot.thresholds.range_margin;
        let [lower, upper] = self.demonstrated.as_ref().map_or([own.lower, own.upper], |ranges| {
            [ranges[joint][0] - margin, ranges[joint][1] + margin]
                .map(|end| end.clamp(own.lower, own.upper))
        });
        Limits { lower, upper, velocity: own.velocity * self.speed, ..own }
    }

    pub(crate) fn start(&self, robot: &Description, joint: usize) -> Option<f64> {
        self.start_pose.as_ref().map(|pose| pose[joint]).or(robot.joints[joint].start)
    }

    pub(crate) fn check(&self, robot: &Description) -> Result<(), ConfigError> {
        let joints = robot.joints.len();
        if !(Self::MIN_SPEED..=1.0).contains(&self.speed) {
            return Err(ConfigError::Speed(self.speed));
        }
        if let Some(group) = self.groups(robot).iter().find(|&it| !robot.groups().contains(it)) {
            return Err(ConfigError::NoGroup(group));
        }
        if let Some(&camera) = self.cameras.iter().find(|&&camera| camera >= robot.cameras.len()) {
            return Err(ConfigError::NoCamera(camera));
        }
        if self.start_pose.as_ref().is_some_and(|pose| pose.len() != joints)
            || !(0..joints).filter_map(|joint| self.start(robot, joint)).all(f64::is_finite)
        {
            return Err(ConfigError::StartPose(joints));
        }
        let is_range = |&[lower, upper]: &[f64; 2]| (0.0..f64::INFINITY).contains(&(upper - lower));
        match &self.demonstrated {
            Some(ranges) if ranges.len() != joints || !ranges.iter().all(is_range) => {
                Err(ConfigError::Demonstrated(joints))
            }
            _ => Ok(()),
        }
    }
}
