use origami_robot::{
    Cameras, Chunk, Continuity, Description, Image, Insight, Plan, Request, Source, SourceError,
    State,
};

use crate::history::ages;
use crate::{ChunkingMode, Fit, FitError, History, Observation, Policy, Resize};

/// Tick times are rounded, so steps that differ by less than this are the same.
const STEP_ROUNDING: f64 = 1e-4;

/// A policy as the planner of one robot. Joints and cameras are matched by name.
pub struct PolicySource {
    policy: Policy,
    fit: Fit,
    angles: History,
    torques: History,
    touch: History,
    /// The actions of the last answer, and of the last one that took over.
    offered: Vec<f64>,
    playing: Vec<f64>,
    insight: Insight,
    witness: Option<Witness>,
}

/// Is shown what each plan was made from: the reading, the newest picture of each of the policy's
/// cameras, and how the request followed on. The plan waits for it.
pub type Witness = Box<dyn FnMut(&State, Vec<Image>, Continuity) + Send>;

impl PolicySource {
    /// Refuses a policy that does not fit the robot.
    pub fn new(policy: Policy, robot: &Description) -> Result<Self, FitError> {
        let spec = policy.spec();
        let fit = spec.fit(robot)?;
        let touch = History::new(spec.touch_frames, spec.rate_hz);
        let angles = History::new(
            spec.history.state_frames,
            spec.rate_hz / spec.history.state_stride as f64,
        );
        Ok(Self {
            policy,
            fit,
            torques: angles.clone(),
            angles,
            touch,
            offered: Vec::new(),
            playing: Vec::new(),
            insight: Insight::default(),
            witness: None,
        })
    }

    /// Lets another model share the policy's pictures, so that none is decoded twice.
    pub fn show_to(&mut self, witness: Witness) {
        self.witness = Some(witness);
    }

    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Lets the memory take in the last chunk, if and only if it is part of this episode's motion.
    fn catch_up(&mut self, continuity: Continuity) -> Result<(), crate::Error> {
        if continuity.begins_episode {
            self.policy.reset();
        }
        if continuity.was_accepted {
            self.playing = std::mem::take(&mut self.offered);
            self.policy.commit()?;
        }
        Ok(())
    }

    /// The playing chunk from `step` on. A request can fall between two of its steps.
    fn leftover(&self, step: f64) -> Vec<f64> {
        let width = self.policy.spec().actions.channels();
        let first = (step + STEP_ROUNDING).floor();
        let rest = self.playing.get(first as usize * width..).unwrap_or_default();
        match step - first {
            ..STEP_ROUNDING => rest.to_vec(),
            share => {
                rest.iter().zip(rest.iter().skip(width)).map(|(a, b)| a + share * (b - a)).collect()
            }
        }
    }

    /// Each camera's frames, oldest first.
    fn pictures(&self, port: &mut dyn Cameras) -> Result<Vec<Image>, SourceError> {
        let spec = self.policy.spec();
        // LeRobot's resize samples rather than averages, so it needs every pixel.
        let side = (spec.resize != Resize::Lerobot).then_some(spec.image_size);
        let mut by_camera = vec![Vec::new(); self.fit.cameras.len()];
        for age in ages(spec.history.image_frames, spec.rate_hz / spec.history.image_stride as f64)
        {
            let images = match age.is_zero() {
                true => {
                    port.frames(&self.fit.cameras, side)?.into_iter().map(|it| it.image).collect()
                }
                false => port.earlier(&self.fit.cameras, age, side)?,
            };
            by_camera.iter_mut().zip(images).for_each(|(frames, image)| frames.push(image));
        }
        Ok(by_camera.into_iter().flatten().collect())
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
        self.fit.joints.scatter(listed, &mut ranges);
        Some(ranges)
    }

    fn max_delay_steps(&self) -> Option<usize> {
        let spec = self.policy.spec();
        (spec.tuning.chunking.mode == ChunkingMode::Trained).then_some(spec.max_delay)
    }

    fn cameras(&self) -> &[usize] {
        &self.fit.cameras
    }

    fn observe(&mut self, state: &State) {
        self.angles.push(state.time, &self.fit.joints.gather(&state.joints));
        if self.policy.spec().torque {
            self.torques.push(state.time, &self.fit.joints.gather_torques(&state.torques));
        }
        if self.policy.spec().tactile {
            self.touch.push(state.time, &state.tactile);
        }
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError> {
        let Request { state, cameras, delay_steps, continuity } = request;
        self.catch_up(continuity)?;
        let observation = Observation {
            images: self.pictures(cameras)?,
            joints: self.angles.sample(),
            tactile: self.touch.sample(),
            torque: self.torques.sample(),
            previous: continuity.playing_step.map(|step| self.leftover(step)).unwrap_or_default(),
        };
        // Arming has seen to the usual delay. After a spike, the spline bridges the steps beyond.
        let delay_steps = delay_steps.min(self.max_delay_steps().unwrap_or(usize::MAX));
        let prediction = self.policy.infer(&observation, None, delay_steps)?;
        if let Some(witness) = &mut self.witness {
            let frames = self.policy.spec().history.image_frames;
            let newest = observation.images.into_iter().skip(frames - 1).step_by(frames);
            witness(state, newest.collect(), continuity);
        }

        let mut chunk = Chunk::zeroed(self.chunk_steps(), state.joints.len());
        chunk.start = state.time;
        chunk.replan_steps = prediction.replan_steps;
        for (step, actions) in prediction.actions.chunks(chunk.joints).enumerate() {
            self.fit.joints.scatter(actions, chunk.step_mut(step));
        }
        let [disagreement, gates, expert_usage] =
            [prediction.disagreement, prediction.gates, prediction.expert_usage]
                .map(|values| values.into_iter().map(f64::from).collect());
        self.insight = Insight { disagreement, gates, expert_usage };
        self.offered = prediction.actions;
        Ok(Plan::Chunk(chunk))
    }

    fn insight(&self) -> Insight {
        self.insight.clone()
    }
}

#[cfg(test)]
mod tests {
    use origami_robot::Frame;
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
        match source.plan(Request {
            state: &state,
            cameras: &mut Still,
            delay_steps: 0,
            continuity: Continuity::default(),
        })? {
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

    #[test]
    fn a_chunk_is_tied_to_the_one_that_is_playing_and_not_to_one_that_was_dropped() {
        let ramp: Vec<_> = (0..30 * 65).map(|index| (index / 65) as f32).collect();
        let tuning = json!({ "chunking": { "mode": "trained", "weight": 5 } });
        let mut source = source(json!({ "max_delay": 2, "tuning": tuning }), ramp).unwrap();
        let state = State::zeroed(&Description::north());
        let mut first_steps = |was_accepted, playing_step| {
            source.observe(&state);
            let continuity = Continuity { begins_episode: false, was_accepted, playing_step };
            let request =
                Request { state: &state, cameras: &mut Still, delay_steps: 3, continuity };
            let Ok(Plan::Chunk(chunk)) = source.plan(request) else { panic!("no chunk") };
            [0, 1, 2].map(|step| chunk.step(step)[0])
        };
        assert_close(&first_steps(false, None), [0.0, 1.0, 2.0].into_iter());
        assert_close(&first_steps(true, Some(6.5)), [6.5, 7.5, 2.0].into_iter());
        assert_close(&first_steps(false, Some(0.0)), [0.0, 1.0, 2.0].into_iter());
        assert_close(&first_steps(false, Some(29.0)), [29.0, 1.0, 2.0].into_iter());
    }
}
