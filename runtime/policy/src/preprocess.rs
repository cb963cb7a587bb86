use origami_robot::FINGERTIP_AXES;

use crate::{InputError, Label, Observation, Prompt, Scaling, Spec};

/// Keeps a spike on a barely used channel from swamping a continuous token.
const CONTINUOUS_LIMIT: f64 = 8.0;

/// Translates between robot units and the network's. Training uses this same code.
#[derive(Clone, Debug)]
pub struct Preprocessor {
    pub(crate) spec: Spec,
    prompt: Prompt,
}

/// One observation as the network takes it.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// `[pictures, size, size, 3]`, RGB in [-1, 1].
    pub pixels: Vec<f32>,
    /// The prompt, in the tokenizer's ids.
    pub tokens: Vec<u32>,
    /// The prompt, as rows of the bundle's pruned embedding.
    pub token_rows: Vec<u32>,
    /// The input of the joint token, if there is one: each frame's joints, then its torques.
    pub joints: Vec<f32>,
    /// The inputs of the fingertip tokens, if there are any: `[fingertips, frames, 2, axes]`,
    /// each frame's values and then their change since the first frame.
    pub touch: Vec<f32>,
}

impl Preprocessor {
    /// Starts with the spec's first prompt.
    pub fn new(spec: Spec) -> Self {
        Self { prompt: spec.tokens.prompts[0].clone(), spec }
    }

    /// What it follows.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The task in use.
    pub fn prompt(&self) -> &str {
        &self.prompt.text
    }

    /// Chooses another of the spec's tasks.
    pub fn set_prompt(&mut self, text: &str) -> Result<(), InputError> {
        if text != self.prompt.text {
            self.prompt = self.spec.tokens.find(text, self.spec.prompt_values())?;
        }
        Ok(())
    }

    /// Fills `inputs`, reusing its picture buffer.
    pub fn prepare(
        &self,
        observation: &Observation,
        inputs: &mut Inputs,
    ) -> Result<(), InputError> {
        let spec = &self.spec;
        observation.validate(spec)?;
        inputs.pixels.resize(spec.pictures() * spec.image_size * spec.image_size * 3, 0.0);
        spec.resize.apply_to_all(&observation.images, spec.image_size, &mut inputs.pixels);

        self.write_prompt(observation, Label::Positive, inputs);
        let [joints, tactile, torque] = self.signals(observation);
        let frames = if spec.joint_token { spec.history.state_frames } else { 0 };
        let body = |frame| joints.frame(frames, frame).chain(torque.frame(frames, frame));
        inputs.joints = (0..frames).flat_map(body).map(continuous).collect();
        inputs.touch = touch(tactile, spec.touch_frames);
        Ok(())
    }

    /// Rewrites the prompt of `inputs`, which has been prepared from this observation.
    pub fn write_prompt(&self, observation: &Observation, label: Label, inputs: &mut Inputs) {
        let (spec, [joints, tactile, torque]) = (&self.spec, self.signals(observation));
        let digits = match (spec.tokens.holds_state(), spec.touch_frames) {
            (false, _) => vec![],
            (true, 0) => vec![joints, tactile, torque],
            (true, _) => vec![joints, torque],
        };
        let state: Vec<_> = digits.into_iter().flat_map(|signal| signal.frame(1, 0)).collect();
        inputs.tokens = spec.tokens.encode(&self.prompt, label, &state);
        inputs.token_rows = inputs.tokens.iter().map(|&token| spec.tokens.row(token)).collect();
    }

    /// The network's chunk, `[steps, action width]`, in robot units and without its padding.
    pub fn restore_actions(&self, normalized: &[f32], joints: &[f64]) -> Vec<f64> {
        let actions = &self.spec.actions;
        let restore = |step: &[f32], action: usize| {
            actions.restore(action, step[action].into()) + self.origin(joints, action)
        };
        let steps = normalized.chunks(self.spec.action_width);
        steps.flat_map(|step| (0..actions.channels()).map(move |a| restore(step, a))).collect()
    }

    /// The inverse of [`restore_actions`](Self::restore_actions): a training target.
    pub fn normalize_actions(&self, targets: &[f64], joints: &[f64]) -> Vec<f32> {
        let actions = &self.spec.actions;
        let normalize = |step: &[f64], action: usize| match step.get(action) {
            Some(target) => actions.normalize(action, target - self.origin(joints, action)) as f32,
            None => 0.0,
        };
        let steps = targets.chunks(actions.channels());
        steps
            .flat_map(|step| (0..self.spec.action_width).map(move |a| normalize(step, a)))
            .collect()
    }

    fn origin(&self, joints: &[f64], action: usize) -> f64 {
        if self.spec.relative[action] { joints[action] } else { 0.0 }
    }

    fn signals<'a>(&'a self, observation: &'a Observation) -> [Signal<'a>; 3] {
        let spec = &self.spec;
        let signal =
            |readings, first, width| Signal { readings, scaling: &spec.state, first, width };
        [
            signal(&observation.joints, 0, spec.joints),
            signal(&observation.tactile, spec.joints, spec.tactile_values()),
            signal(&observation.torque, spec.joints + spec.tactile_values(), spec.torque_values()),
        ]
    }
}

/// The readings of some consecutive channels of the state.
#[derive(Clone, Copy)]
struct Signal<'a> {
    readings: &'a [f64],
    scaling: &'a Scaling,
    first: usize,
    width: usize,
}

impl Signal<'_> {
    /// One of the newest `frames` readings, normalised.
    fn frame(self, frames: usize, frame: usize) -> impl Iterator<Item = f64> {
        let given = self.readings.len().checked_div(self.width).unwrap_or(0);
        // Where too few are given, the oldest stands in for those before it.
        let index = (given + frame).saturating_sub(frames);
        let reading = &self.readings[index * self.width..][..self.width];
        (self.first..).zip(reading).map(move |(channel, &x)| self.scaling.normalize(channel, x))
    }
}

fn continuous(normalized: f64) -> f32 {
    normalized.clamp(-CONTINUOUS_LIMIT, CONTINUOUS_LIMIT) as f32
}

fn touch(tactile: Signal<'_>, frames: usize) -> Vec<f32> {
    let history: Vec<Vec<f32>> =
        (0..frames).map(|frame| tactile.frame(frames, frame).map(continuous).collect()).collect();
    let mut features = Vec::with_capacity(2 * frames * tactile.width);
    for fingertip in (0..tactile.width).step_by(FINGERTIP_AXES) {
        let axes = fingertip..fingertip + FINGERTIP_AXES;
        for reading in &history {
            features.extend(&reading[axes.clone()]);
            features.extend(axes.clone().map(|axis| reading[axis] - history[0][axis]));
        }
    }
    features
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn a_short_touch_history_is_padded_with_its_oldest_reading() {
        let spec = testing::spec_with(serde_json::json!({
            "tactile": true, "touch_frames": 3, "state": testing::identity(65 + 12),
        }));
        let mut observation = testing::observation();
        observation.tactile = [[1.0; 6], [2.0; 6], [1.5; 6], [100.0; 6]].concat();
        let mut inputs = Inputs::default();
        Preprocessor::new(spec).prepare(&observation, &mut inputs).unwrap();
        let first_axis: Vec<_> = inputs.touch.iter().step_by(6).copied().collect();
        assert_eq!(first_axis, [1.0, 0.0, 1.0, 0.0, 1.5, 0.5, 2.0, 0.0, 2.0, 0.0, 8.0, 6.0]);
    }

    #[test]
    fn a_non_finite_joint_is_refused_by_index() {
        let mut observation = testing::observation();
        observation.joints[17] = f64::INFINITY;
        let result =
            Preprocessor::new(testing::spec()).prepare(&observation, &mut Inputs::default());
        assert_eq!(result.unwrap_err().to_string(), "`joints` is not finite: its value 17 is inf");
    }
}
