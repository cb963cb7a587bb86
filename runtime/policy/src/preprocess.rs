use origami_robot::FINGERTIP_AXES;

use crate::{InputError, Observation, Prompt, Spec};

/// Keeps a spike on a barely used channel from swamping a continuous token.
const CONTINUOUS_LIMIT: f64 = 8.0;

/// Translates between robot units and the network's. Training uses this same code.
#[derive(Clone, Debug)]
pub struct Preprocessor {
    spec: Spec,
    prompt: Prompt,
}

/// One observation as the network takes it.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// `[cameras, size, size, 3]`, RGB in [-1, 1].
    pub pixels: Vec<f32>,
    /// The prompt, in the tokenizer's ids.
    pub tokens: Vec<u32>,
    /// The prompt, as rows of the bundle's pruned embedding.
    pub token_rows: Vec<u32>,
    /// The input of the joint token, if there is one.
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
        let square = spec.image_size * spec.image_size * 3;
        inputs.pixels.resize(spec.cameras.len() * square, 0.0);
        for (image, pixels) in observation.images.iter().zip(inputs.pixels.chunks_mut(square)) {
            spec.resize.apply(image, spec.image_size, pixels);
        }

        let newest_touch =
            &observation.tactile[observation.tactile.len() - spec.tactile_values()..];
        let state = observation.joints.iter().chain(newest_touch).take(spec.prompt_values());
        let state: Vec<_> = state.enumerate().map(|(i, &x)| spec.state.normalize(i, x)).collect();
        inputs.tokens = spec.tokens.encode(&self.prompt, &state);
        inputs.token_rows = inputs.tokens.iter().map(|&token| spec.tokens.row(token)).collect();

        let joints = if spec.joint_token { &observation.joints[..] } else { &[] };
        inputs.joints = joints.iter().enumerate().map(|(i, &x)| self.continuous(i, x)).collect();
        inputs.touch = self.touch(&observation.tactile);
        Ok(())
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

    fn continuous(&self, channel: usize, value: f64) -> f32 {
        self.spec.state.normalize(channel, value).clamp(-CONTINUOUS_LIMIT, CONTINUOUS_LIMIT) as f32
    }

    fn touch(&self, readings: &[f64]) -> Vec<f32> {
        let (frames, width) = (self.spec.touch_frames, self.spec.tactile_values());
        let mut features = Vec::with_capacity(2 * frames * width);
        if frames == 0 {
            return features;
        }
        for fingertip in (0..width).step_by(FINGERTIP_AXES) {
            let axes = |frame: usize| -> [f32; FINGERTIP_AXES] {
                let reading = (readings.len() / width + frame).saturating_sub(frames) * width;
                std::array::from_fn(|axis| {
                    let channel = fingertip + axis;
                    self.continuous(self.spec.joints + channel, readings[reading + channel])
                })
            };
            let first = axes(0);
            for values in (0..frames).map(axes) {
                features.extend(values);
                features.extend(values.iter().zip(first).map(|(value, first)| value - first));
            }
        }
        features
    }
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
