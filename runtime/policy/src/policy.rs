use std::time::{Duration, Instant};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::sampler::{self, Sample};
use crate::{
    Agreement, Engine, EngineError, InputError, Inputs, Observation, Preprocessor, ReplanRule, Spec,
};

/// A network on an engine: observations in, chunks out.
pub struct Policy {
    preprocessor: Preprocessor,
    engine: Box<dyn Engine>,
    inputs: Inputs,
    random: ChaCha8Rng,
}

/// One chunk, and how it came about.
#[derive(Clone, Debug)]
pub struct Prediction {
    /// `[steps, actions]`: absolute targets in robot units. No limit has been applied.
    pub actions: Vec<f64>,
    /// The step at which the next chunk should take over.
    pub replan_steps: usize,
    /// For each step, how far the horizons lay apart, in normalised units.
    pub disagreement: Vec<f32>,
    /// The prompt's tokens.
    pub tokens: Vec<u32>,
    /// Where the time went.
    pub stages: Stages,
}

/// The time that each part of a prediction took.
#[derive(Clone, Copy, Debug)]
pub struct Stages {
    /// Resizing, normalising and tokenising.
    pub preprocess: Duration,
    /// The vision tower.
    pub vision: Duration,
    /// The prefix.
    pub prefix: Duration,
    /// Every flow step, fusion included.
    pub expert: Duration,
    /// Back to robot units, and the replan length.
    pub postprocess: Duration,
}

impl Stages {
    /// The stages in order.
    pub const NAMES: [&str; 5] = ["preprocess", "vision", "prefix", "expert", "postprocess"];

    /// Their times, in the order of [`NAMES`](Self::NAMES).
    pub fn times(&self) -> [Duration; 5] {
        [self.preprocess, self.vision, self.prefix, self.expert, self.postprocess]
    }
}

impl Policy {
    /// `seed` decides the noise that chunks start from.
    pub fn new(spec: Spec, engine: Box<dyn Engine>, seed: u64) -> Self {
        Self {
            preprocessor: Preprocessor::new(spec),
            engine,
            inputs: Inputs::default(),
            random: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    /// How its network is served.
    pub fn spec(&self) -> &Spec {
        self.preprocessor.spec()
    }

    /// The engine in use.
    pub fn engine_name(&self) -> &'static str {
        self.engine.name()
    }

    /// The memory that its engine has allocated on a GPU, if it knows.
    pub fn device_bytes(&self) -> Option<u64> {
        self.engine.device_bytes()
    }

    /// The task in use.
    pub fn prompt(&self) -> &str {
        self.preprocessor.prompt()
    }

    /// Chooses another of the bundle's tasks.
    pub fn set_prompt(&mut self, text: &str) -> Result<(), InputError> {
        self.preprocessor.set_prompt(text)
    }

    /// Predicts a chunk that will arrive `delay_steps` late.
    ///
    /// `noise` is `[steps, action width]`; without it, fresh noise is drawn.
    pub fn infer(
        &mut self,
        observation: &Observation,
        noise: Option<&[f64]>,
        delay_steps: usize,
    ) -> Result<Prediction, Error> {
        let mut last = Instant::now();
        let mut lap = || std::mem::replace(&mut last, Instant::now()).elapsed();
        let noise = self.noise(noise)?;
        self.preprocessor.prepare(observation, &mut self.inputs)?;
        let preprocess = lap();

        let (spec, inputs) = (self.preprocessor.spec(), &self.inputs);
        let engine = self.engine.name();
        let failed = |cause| Error::Engine { engine, cause };
        self.engine.encode(&inputs.pixels).map_err(failed)?;
        let vision = lap();
        self.engine.prefill(inputs).map_err(failed)?;
        let prefix = lap();
        let Sample { chunk, disagreement } = sampler::sample(
            &mut *self.engine,
            spec,
            spec.prefix_tokens(inputs.tokens.len()),
            noise,
        )
        .map_err(failed)?;
        let expert = lap();

        let actions = self.preprocessor.restore_actions(&chunk, &observation.joints);
        if let Some(index) = actions.iter().position(|action| !action.is_finite()) {
            let count = spec.actions.channels();
            let (joint, step) = (spec.action_name(index % count), index / count);
            return Err(Error::NotFinite { engine, joint, step });
        }
        Ok(Prediction {
            actions,
            replan_steps: ReplanRule::new(spec, delay_steps).steps(&disagreement),
            disagreement,
            tokens: inputs.tokens.clone(),
            stages: Stages { preprocess, vision, prefix, expert, postprocess: lap() },
        })
    }

    fn noise(&mut self, given: Option<&[f64]>) -> Result<Vec<f32>, InputError> {
        let length = self.spec().chunk_steps() * self.spec().action_width;
        let Some(noise) = given else {
            return Ok((0..length).map(|_| self.random.sample(StandardNormal)).collect());
        };
        InputError::check_length("noise", noise.len(), length)?;
        InputError::check_finite("noise", noise)?;
        Ok(noise.iter().map(|&value| value as f32).collect())
    }
}

/// Why there is no chunk.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("the {engine} engine failed: {cause}")]
    Engine { engine: &'static str, cause: EngineError },
    #[error("the {engine} engine gave a value that is not finite for {joint} at step {step}")]
    NotFinite { engine: &'static str, joint: String, step: usize },
    #[error(
        "the {engine} engine does not reproduce the reference: {} at step {} is off by {:.2e} in \
         robot units, {:.2e} normalised, where the tolerance is {tolerance:.2e}",
        agreement.joint, agreement.step, agreement.robot_error, agreement.error
    )]
    Mismatch { engine: &'static str, agreement: Agreement, tolerance: f64 },
}
