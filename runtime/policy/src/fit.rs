//! Matches a policy's joints and cameras to a robot's, by name.

use origami_robot::{Description, Group, JointOrder, NameError, State};

use crate::Spec;

/// In N·m. No trunk joint that was really measured stays this close to zero.
pub const NO_TORQUE: f64 = 0.01;

/// Where a policy's inputs are on a robot that has them all.
pub struct Fit {
    /// Its joints.
    pub joints: JointFit,
    /// The robot's index of each of its cameras.
    pub cameras: Vec<usize>,
}

/// Carries values between a robot's order of joints and a policy's.
pub struct JointFit {
    order: JointOrder,
    /// The policy's joints whose torque was always zero in training.
    unmeasured: Vec<usize>,
}

impl Spec {
    /// Refuses a robot that lacks anything that the policy reads or drives.
    pub fn fit(&self, robot: &Description) -> Result<Fit, FitError> {
        let joints = JointFit::new(self, robot)?;
        let tactile = State::zeroed(robot).tactile.len();
        if self.tactile && self.tactile_values() != tactile {
            return Err(FitError::Touch { policy: self.tactile_values(), robot: tactile });
        }
        let camera = |name: &String| {
            let index = robot.cameras.iter().position(|camera| camera == name);
            index.ok_or_else(|| FitError::Camera {
                name: name.clone(),
                known: robot.cameras.clone(),
            })
        };
        Ok(Fit { joints, cameras: self.cameras.iter().map(camera).collect::<Result<_, _>>()? })
    }
}

impl JointFit {
    /// Refuses a policy whose joints are not exactly the robot's.
    pub fn new(spec: &Spec, robot: &Description) -> Result<Self, FitError> {
        let names = spec.joint_names.as_ref().ok_or(FitError::Unnamed(spec.actions.channels()))?;
        let order = robot.joint_order(names)?;
        if spec.reads_joints() && spec.joints != names.len() {
            return Err(FitError::State { policy: spec.joints, robot: names.len() });
        }
        let is_unmeasured = |channel, name| {
            let group = robot.joint(name).map(|joint| robot.joints[joint].group);
            let range = [-1.0, 1.0].map(|end| spec.state.restore(channel, end));
            matches!(group, Some(Group::Body | Group::Neck))
                && range.iter().all(|end| end.abs() <= NO_TORQUE)
        };
        let first = spec.state.channels() - spec.torque_values();
        let torques = 0..spec.torque_values().min(names.len());
        let unmeasured = torques.filter(|&it| is_unmeasured(first + it, &names[it])).collect();
        Ok(Self { order, unmeasured })
    }

    /// The robot's values, in the policy's order.
    pub fn gather(&self, values: &[f64]) -> Vec<f64> {
        self.order.gather(values).collect()
    }

    /// The same for torques, which are zero where training had only zeros. The challenge's data has
    /// those for the trunk, and the robot reports real ones.
    pub fn gather_torques(&self, torques: &[f64]) -> Vec<f64> {
        let mut torques = self.gather(torques);
        self.unmeasured.iter().for_each(|&joint| torques[joint] = 0.0);
        torques
    }

    /// Writes values in the policy's order into the robot's `values`.
    pub fn scatter<T: Copy>(&self, listed: &[T], values: &mut [T]) {
        self.order.scatter(listed, values);
    }
}

/// Why a policy cannot drive a robot.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum FitError {
    #[error("the bundle does not name its {0} joints; list them as `joints` in policy.toml")]
    Unnamed(usize),
    #[error("the bundle's joints are not the robot's: {0}")]
    Joints(#[from] NameError),
    #[error("the policy reads {policy} joint values, but the robot has {robot}")]
    State { policy: usize, robot: usize },
    #[error("the policy reads {policy} fingertip values, but the robot has {robot}")]
    Touch { policy: usize, robot: usize },
    #[error("the policy needs the camera `{name}`, but the robot has {known:?}")]
    Camera { name: String, known: Vec<String> },
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing;

    fn fit(changes: Value) -> Result<Fit, FitError> {
        testing::spec_with(changes).fit(&Description::north())
    }

    #[test]
    fn missing_and_unknown_names_are_refused() {
        let mut names = testing::north_names();
        names[3] = "tail".into();
        let error = fit(json!({ "joint_names": names })).err().unwrap();
        assert!(error.to_string().contains("no joint `tail`"), "{error}");

        let fewer = json!({
            "joint_names": testing::north_names()[..64], "joints": 64, "relative": vec![false; 64],
            "state": testing::identity(64), "actions": testing::identity(64),
        });
        let error = fit(fewer).err().unwrap();
        assert!(error.to_string().contains("`neck_joint_2` is not listed"), "{error}");
    }

    #[test]
    fn only_trunk_torques_that_training_never_saw_are_hidden() {
        let names: Vec<_> = testing::north_names().into_iter().rev().collect();
        // Of the torques, only that of the robot's last joint was measured.
        let mut scale = vec![0.01; 130];
        scale[65] = 20.0;
        let state = json!({
            "method": "range", "offset": vec![-0.005; 130], "scale": scale, "single_precision": false
        });
        let fit = fit(json!({ "joint_names": names, "torque": true, "state": state })).unwrap();
        let torques = fit.joints.gather_torques(&[1.0; 65]);
        let hidden: Vec<_> = (0..65).filter(|&joint| torques[64 - joint] == 0.0).collect();
        assert_eq!(hidden, [58, 59, 60, 61, 62, 63]);
    }
}
