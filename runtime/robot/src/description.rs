use serde::{Deserialize, Serialize};

use crate::{Group, Groups, Thresholds};

/// A simulator shares its machine with other work, and a stall there hurts nobody, s.
const SIMULATED_STALL: f64 = 1.0;

/// What a robot consists of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// Its name in messages.
    pub name: String,
    /// Commands that it expects in a second.
    pub control_rate_hz: f64,
    /// Its joints, in the order of every state and command.
    pub joints: Vec<Joint>,
    /// Its fingertip sensors, in the order of every state.
    pub fingertips: Vec<String>,
    /// Its cameras.
    pub cameras: Vec<String>,
    /// Whether commands move something real. Hardware waits for an operator's go, needs real-time
    /// priority, and keeps to the range of a policy's demonstrations.
    pub hardware: bool,
    /// Lets hardware run without real-time priority.
    pub waives_real_time: bool,
    /// When the supervisor stops it.
    pub thresholds: Thresholds,
}

impl Description {
    /// The same robot in a simulator.
    pub fn simulated(self) -> Self {
        let thresholds = Thresholds { stall: SIMULATED_STALL, ..self.thresholds };
        Self { hardware: false, thresholds, ..self }
    }

    /// The groups that it has joints in.
    pub fn groups(&self) -> Groups {
        self.joints.iter().map(|joint| joint.group).collect()
    }

    /// Whether it has a joint group, a fingertip or a camera of this name.
    pub fn has_part(&self, name: &str) -> bool {
        let mut sensors = self.fingertips.iter().chain(&self.cameras);
        self.groups().iter().any(|group| group.name() == name) || sensors.any(|it| it == name)
    }

    /// Finds a joint by its name or its name in datasets.
    pub fn joint(&self, name: &str) -> Option<usize> {
        self.joints
            .iter()
            .position(|joint| joint.name == name || joint.dataset_name.as_deref() == Some(name))
    }

    /// Matches a list that must name every joint exactly once.
    pub fn joint_order(&self, names: &[String]) -> Result<JointOrder, NameError> {
        let mut indices = Vec::with_capacity(names.len());
        for name in names {
            let index = self.joint(name).ok_or_else(|| NameError::Unknown(name.clone()))?;
            if indices.contains(&index) {
                return Err(NameError::Doubled(name.clone()));
            }
            indices.push(index);
        }
        match (0..self.joints.len()).find(|index| !indices.contains(index)) {
            Some(index) => Err(NameError::Missing(self.joints[index].name.clone())),
            None => Ok(JointOrder(indices)),
        }
    }
}

/// One motor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Joint {
    /// Its name in the robot's URDF.
    pub name: String,
    /// Its name in recorded datasets, where that differs.
    pub dataset_name: Option<String>,
    /// The part of the robot that it moves.
    pub group: Group,
    /// What no command may exceed.
    pub limits: Limits,
    /// The tracking error that is a fault, rad. See [`Thresholds::servo_lag`].
    pub max_tracking_error: f64,
    /// The measured torque that is a fault, if any is, N·m.
    pub max_torque: Option<f64>,
    /// Where it moves, slowly, before a policy takes over. With none it starts where it stands.
    pub start: Option<f64>,
}

impl Joint {
    /// The angle that lies `share` of its group's [reach](Group::test_reach) from `angle`, towards
    /// the middle of its range.
    pub fn nudged(&self, angle: f64, share: f64) -> f64 {
        let Limits { lower, upper, .. } = self.limits;
        let reach = self.group.test_reach().min((upper - lower) / 2.0);
        angle.clamp(lower, upper) + share * reach.copysign(lower.midpoint(upper) - angle)
    }
}

/// A joint's bounds. Those on derivatives hold in both directions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Lowest angle, rad.
    pub lower: f64,
    /// Highest angle, rad.
    pub upper: f64,
    /// rad/s.
    pub velocity: f64,
    /// rad/s².
    pub acceleration: f64,
    /// rad/s³.
    pub jerk: f64,
}

/// Translates between a robot's joint order and that of a list of names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JointOrder(Vec<usize>);

impl JointOrder {
    /// The robot's `values`, in the list's order.
    pub fn gather<'a>(&'a self, values: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        self.0.iter().map(|&index| values[index])
    }

    /// Writes values given in the list's order into the robot's `values`.
    pub fn scatter<T: Copy>(&self, listed: &[T], values: &mut [T]) {
        for (&index, &value) in self.0.iter().zip(listed) {
            values[index] = value;
        }
    }
}

/// Why a list of names does not fit a robot.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum NameError {
    #[error("the robot has no joint `{0}`")]
    Unknown(String),
    #[error("joint `{0}` is listed twice")]
    Doubled(String),
    #[error("the robot's joint `{0}` is not listed")]
    Missing(String),
}
