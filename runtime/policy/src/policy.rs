use std::mem;
use std::time::{Duration, Instant};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::chunking::Overlap;
use crate::sampler::{self, Job, Sample};
use crate::{
    Agreement, ChunkingMode, Engine, EngineError, InputError, Inputs, Label, Observation,
    Preprocessor, Reference, ReplanRule, Spec, Tuning, TuningError,
};

/// A network on an engine: observations in, chunks out.
pub struct Policy {
    preprocessor: Preprocessor,
    /// The bundle's own, which its reference was made with.
    default_tuning: Tuning,
    engine: Box<dyn Engine>,
    inputs: Inputs,
    random: ChaCha8Rng,
    /// Chunks that the memory has taken in since the episode began.
    committed: usize,
    /// Whether the engine holds the memory that the last prediction would leave.
    is_staged: bool,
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
    /// `[steps, horizons]`: each horizon's weight in the fusion, averaged over the flow steps.
    pub gates: Vec<f32>,
    /// `[mixtures, experts]`: each expert's share of the work. Empty without a mixture.
    pub expert_usage: Vec<f32>,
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
            default_tuning: spec.tuning.clone(),
            preprocessor: Preprocessor::new(spec),
            engine,
            inputs: Inputs::default(),
            random: ChaCha8Rng::seed_from_u64(seed),
            committed: 0,
            is_staged: false,
        }
    }

    /// How its network is served, with the tuning that is in use.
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

    /// Changes how the next chunks are sampled.
    pub fn set_tuning(&mut self, tuning: Tuning) -> Result<(), TuningError> {
        tuning.validate(self.spec())?;
        self.preprocessor.spec.tuning = tuning;
        Ok(())
    }

    /// Predicts a chunk that will arrive `delay_steps` late. The memory does not change until
    /// [`commit`](Self::commit).
    ///
    /// `noise` is `[steps, action width]`; without it, fresh noise is drawn.
    pub fn infer(
        &mut self,
        observation: &Observation,
        noise: Option<&[f64]>,
        delay_steps: usize,
    ) -> Result<Prediction, Error> {
        self.is_staged = false;
        let prediction = self.predict(observation, noise, delay_steps, Some(self.committed))?;
        self.is_staged = self.spec().memory.is_some();
        Ok(prediction)
    }

    /// Says that the last prediction is being executed, so that the memory takes it in, once.
    pub fn commit(&mut self) -> Result<(), Error> {
        if mem::take(&mut self.is_staged) {
            let engine = self.engine.name();
            if !self.engine.commit().map_err(|cause| Error::Engine { engine, cause })? {
                return Err(Error::Memory { chunk: self.committed });
            }
            self.committed += 1;
        }
        Ok(())
    }

    /// Starts a new episode, with the network's initial memory.
    pub fn reset(&mut self) {
        (self.committed, self.is_staged) = (0, false);
    }

    /// Runs a reference, and fails if any action lies further than `tolerance` from it.
    ///
    /// It uses the bundle's first prompt and own tuning, and leaves the episode as it was.
    pub fn check(&mut self, reference: &Reference, tolerance: f64) -> Result<Agreement, Error> {
        let as_exported = Spec { tuning: self.default_tuning.clone(), ..self.spec().clone() };
        let in_use = mem::replace(&mut self.preprocessor, Preprocessor::new(as_exported));
        let prediction = self.predict(&reference.observation, Some(&reference.noise), 0, None);
        self.preprocessor = in_use;
        let agreement = reference.compare(self.spec(), &prediction?.actions);
        if agreement.error <= tolerance {
            return Ok(agreement);
        }
        Err(Error::Mismatch { engine: self.engine_name(), agreement, tolerance })
    }

    /// Runs a reference with the guidance in use, if that is not the bundle's own, and leaves the
    /// episode as it was. An engine may compile when it first meets it, which must not delay a robot.
    pub fn warm_up(&mut self, reference: &Reference) -> Result<(), Error> {
        let (now, own) = (&self.spec().tuning, &self.default_tuning);
        if (&now.coherence, now.advantage) != (&own.coherence, own.advantage) {
            self.predict(&reference.observation, Some(&reference.noise), 0, None)?;
        }
        Ok(())
    }

    /// A `chunk` of `None` stands outside any episode.
    fn predict(
        &mut self,
        observation: &Observation,
        noise: Option<&[f64]>,
        delay_steps: usize,
        chunk: Option<usize>,
    ) -> Result<Prediction, Error> {
        let mut last = Instant::now();
        let mut lap = || mem::replace(&mut last, Instant::now()).elapsed();
        let noise = self.noise(noise)?;
        self.preprocessor.prepare(observation, &mut self.inputs)?;
        let overlap = self.overlap(observation, delay_steps)?;
        let preprocess = lap();

        let Self { preprocessor, engine, inputs, .. } = self;
        let (spec, name) = (preprocessor.spec(), engine.name());
        let failed = |cause| Error::Engine { engine: name, cause };
        engine.encode(&inputs.pixels).map_err(failed)?;
        let vision = lap();
        engine.prefill(0, inputs).map_err(failed)?;
        let tokens = inputs.tokens.clone();
        let mut prefix_tokens = vec![spec.prefix_tokens(tokens.len())];
        if spec.tuning.guides_advantage() {
            preprocessor.write_prompt(observation, Label::None, inputs);
            engine.prefill(1, inputs).map_err(failed)?;
            prefix_tokens.push(spec.prefix_tokens(inputs.tokens.len()));
        }
        let prefix = lap();

        let given = overlap.given_steps() * spec.actions.channels();
        let stages_memory = chunk.is_some() && spec.memory.is_some();
        let job = Job { noise, prefix_tokens, overlap, chunk: chunk.unwrap_or(0), stages_memory };
        let Sample { chunk, disagreement, gates, expert_usage } =
            sampler::sample(&mut **engine, spec, job).map_err(failed)?;
        let expert = lap();

        let mut actions = preprocessor.restore_actions(&chunk, observation.newest_joints(spec));
        // Normalising and restoring would round them.
        actions[..given].copy_from_slice(&observation.previous[..given]);
        if let Some(index) = actions.iter().position(|action| !action.is_finite()) {
            let count = spec.actions.channels();
            let (joint, step) = (spec.action_name(index % count), index / count);
            return Err(Error::NotFinite { engine: name, joint, step });
        }
        Ok(Prediction {
            actions,
            replan_steps: ReplanRule::new(spec, delay_steps).steps(&disagreement),
            disagreement,
            gates,
            expert_usage,
            tokens,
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

    fn overlap(&self, observation: &Observation, delay: usize) -> Result<Overlap, InputError> {
        let spec = self.spec();
        if spec.tuning.chunking.mode == ChunkingMode::Trained && delay > spec.max_delay {
            return Err(InputError::Delay { delay, trained: spec.max_delay });
        }
        let joints = observation.newest_joints(spec);
        let old = self.preprocessor.normalize_actions(&observation.previous, joints);
        Ok(Overlap::new(spec.tuning.chunking, old, spec.action_width, delay))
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
    #[error("the memory would not be finite after chunk {chunk}, so it was left as it was")]
    Memory { chunk: usize },
    #[error(
        "the {engine} engine does not reproduce the reference: {} at step {} is off by {:.2e} in \
         robot units, {:.2e} normalised, where the tolerance is {tolerance:.2e}",
        agreement.joint, agreement.step, agreement.robot_error, agreement.error
    )]
    Mismatch { engine: &'static str, agreement: Agreement, tolerance: f64 },
}
