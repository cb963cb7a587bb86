use origami_robot::{
    Chunk, Description, Insight, JointOrder, NameError, Plan, Request, Source, SourceError, State,
};

use crate::{History, Observation, Policy, Resize, Spec};

/// A policy as the planner of one robot. Joints and cameras are matched by name.
pub struct PolicySource {
    policy: Policy,
    joints: JointOrder,
    cameras: Vec<usize>,
    touch: History,
    insight: Insight,
}

impl Spec {
    /// Where its joints and its cameras are among a robot's, if it fits that robot.
    pub fn fit(&self, robot: &Description) -> Result<(JointOrder, Vec<usize>), FitError> {
        let names = self.joint_names.as_ref().ok_or(FitError::Unnamed(self.actions.channels()))?;
        let joints = robot.joint_order(names)?;
        if self.reads_joints() && self.joints != names.len() {
            return Err(FitError::State { policy: self.joints, robot: names.len() });
        }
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
        Ok((joints, self.cameras.iter().map(camera).collect::<Result<_, _>>()?))
    }
}

impl PolicySource {
    /// Refuses a policy that does not fit the robot.
    pub fn new(policy: Policy, robot: &Description) -> Result<Self, FitError> {
        let spec = policy.spec();
        let (joints, cameras) = spec.fit(robot)?;
        let touch = History::new(spec.touch_frames, spec.rate_hz);
        Ok(Self { policy, joints, cameras, touch, insight: Insight::default() })
    }

    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }
}

impl Source for PolicySource {
    fn step_rate_hz(&self) -> f64 {
        self.policy.spec().rate_hz
    }

    fn chunk_steps(&self) -> usize {
        self.policy.spec().chunk_steps()
    }

    fn is_policy(&self) -> bool {
        true
    }

    fn demonstrated(&self) -> Option<Vec<[f64; 2]>> {
        let listed = self.policy.spec().demonstrated.as_ref()?;
        let mut ranges = listed.clone();
        self.joints.scatter(listed, &mut ranges);
        Some(ranges)
    }

    fn cameras(&self) -> &[usize] {
        &self.cameras
    }

    fn observe(&mut self, state: &State) {
        if self.policy.spec().tactile {
            self.touch.push(state.time, &state.tactile);
        }
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError> {
        let Request { state, cameras, delay_steps } = request;
        // LeRobot's resize samples rather than averages, so it needs every pixel.
        let spec = self.policy.spec();
        let side = (spec.resize != Resize::Lerobot).then_some(spec.image_size);
        let frames = cameras.frames(&self.cameras, side)?;
        let observation = Observation {
            images: frames.into_iter().map(|frame| frame.image).collect(),
            joints: self.joints.gather(&state.joints).collect(),
            tactile: self.touch.sample(),
        };
        let prediction = self.policy.infer(&observation, None, delay_steps)?;

        let mut chunk = Chunk::zeroed(self.chunk_steps(), state.joints.len());
        chunk.start = state.time;
        chunk.replan_steps = prediction.replan_steps;
        for (step, actions) in prediction.actions.chunks(chunk.joints).enumerate() {
            self.joints.scatter(actions, chunk.step_mut(step));
        }
        self.insight.disagreement = prediction.disagreement.into_iter().map(f64::from).collect();
        Ok(Plan::Chunk(chunk))
    }

    fn insight(&self) -> Insight {
        self.insight.clone()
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
    use origami_robot::{Cameras, Frame};
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;
    use rand::seq::SliceRandom;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing;

    struct Still;

    impl Cameras for Still {
        fn frame(&mut self, _: usize) -> Result<Frame, SourceError> {
            Ok(Frame { age: Default::default(), image: testing::observation().images.remove(0) })
        }
    }

    fn source(changes: Value, answer: Vec<f32>) -> Result<PolicySource, FitError> {
        let policy = testing::policy(testing::spec_with(changes), answer);
        PolicySource::new(policy, &Description::north())
    }

    fn plan(source: &mut PolicySource, joints: Vec<f64>) -> Result<Vec<f64>, SourceError> {
        let state = State { joints, ..State::zeroed(&Description::north()) };
        source.observe(&state);
        match source.plan(Request { state: &state, cameras: &mut Still, delay_steps: 0 })? {
            Plan::Chunk(chunk) => Ok(chunk.targets),
            Plan::Finished => panic!("a policy never finishes"),
        }
    }

    fn assert_close(actual: &[f64], expected: impl Iterator<Item = f64>) {
        let expected: Vec<_> = expected.collect();
        assert_eq!(actual.len(), expected.len());
        for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            assert!((actual - expected).abs() < 1e-4, "value {index}: {actual}, not {expected}");
        }
    }

    #[test]
    fn each_value_reaches_its_named_joint_whatever_the_bundles_order() {
        let mut order: Vec<usize> = (0..65).collect();
        order.shuffle(&mut ChaCha8Rng::seed_from_u64(8));
        let names = testing::north_names();
        let shuffled: Vec<_> = order.iter().map(|&joint| &names[joint]).collect();
        let answer: Vec<_> = order.iter().map(|&joint| joint as f32 / 100.0).collect();
        for (relative, per_joint) in [(false, 0.01), (true, 1.01)] {
            let changes = json!({ "joint_names": shuffled, "relative": vec![relative; 65] });
            let mut source = source(changes, answer.repeat(30)).unwrap();
            let targets = plan(&mut source, (0..65).map(f64::from).collect()).unwrap();
            assert_close(&targets, (0..30 * 65).map(|index| f64::from(index % 65) * per_joint));
        }
    }

    #[test]
    fn missing_and_unknown_names_are_refused() {
        let mut names = testing::north_names();
        names[3] = "tail".into();
        let error = source(json!({ "joint_names": names }), vec![]).err().unwrap();
        assert!(error.to_string().contains("no joint `tail`"), "{error}");

        let fewer = json!({
            "joint_names": testing::north_names()[..64], "joints": 64, "relative": vec![false; 64],
            "state": testing::identity(64), "actions": testing::identity(64),
        });
        let error = source(fewer, vec![]).err().unwrap();
        assert!(error.to_string().contains("`neck_joint_2` is not listed"), "{error}");
    }

    #[test]
    fn relative_and_absolute_encodings_of_a_path_give_the_same_chunks_on_a_moving_robot() {
        // Every joint moves 0.01 a step, and trails its target by 0.05.
        let ahead = |index: u16| 0.05 + 0.01 * f32::from(index / 65);
        let offsets: Vec<_> = (0..30 * 65).map(ahead).collect();
        let mut relative = source(json!({ "relative": vec![true; 65] }), offsets.clone()).unwrap();
        for measured in [0.0, 0.1, 0.2] {
            let path = offsets.iter().map(|offset| offset + measured).collect();
            let joints = vec![f64::from(measured); 65];
            let absolute = plan(&mut source(json!({}), path).unwrap(), joints.clone()).unwrap();
            assert_close(&plan(&mut relative, joints).unwrap(), absolute.into_iter());
        }
    }

    #[test]
    fn a_non_finite_action_is_an_error_that_names_the_joint() {
        let mut answer = vec![0.0; 30 * 65];
        answer[29 * 65 + 7] = f32::NAN;
        let error = plan(&mut source(json!({}), answer).unwrap(), vec![0.0; 65]).unwrap_err();
        assert!(error.to_string().contains("left_thumb_CMC_FE at step 29"), "{error}");
    }
}
