//! What both protocols do between a parsed request and its reply.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use origami_policy::{Convention, FitError, JointFit, Keys, Observation, Policy, Spec};
use origami_robot::Description;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::array::float_table;
use crate::request::{self, RequestError};
use crate::shaping::Shaper;
use crate::value::Value;
use crate::{aloha, challenge};

/// The user's choices.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Every episode draws its noise from this seed.
    pub seed: u64,
    /// Send the network's own actions, with no smoothing and no limits.
    pub raw: bool,
    /// The task, where a request does not decide it. Otherwise the bundle's first.
    pub prompt: Option<String>,
}

/// How one bundle's observations and actions look on the wire.
pub struct Service {
    pub(crate) spec: Spec,
    pub(crate) options: Options,
    keys: Keys,
    /// From the order of the joints on the wire to the bundle's, if they are North's.
    order: Option<JointFit>,
    shaper: Option<Mutex<Shaper>>,
}

/// What one client's requests have in common, and no other client's.
pub(crate) struct Episode {
    random: ChaCha8Rng,
}

/// A request that has been checked.
pub(crate) struct Question {
    observation: Observation,
    /// The joints in the order of the wire.
    measured: Vec<f64>,
    pub prompt: Option<String>,
}

pub(crate) struct Answer {
    actions: Vec<u8>,
    columns: usize,
    pub replan_steps: usize,
    /// The time in the policy alone.
    pub infer_ms: f64,
}

impl Answer {
    pub fn actions(&self) -> Value<'_> {
        float_table(&self.actions, self.columns)
    }
}

/// Why a request has no answer. An engine's own words can hold paths, so they are only logged.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error("inference failed; the server's log has the cause")]
    Inference,
    #[error("the server has a fault; its log has the cause")]
    Internal,
}

impl Service {
    /// Without `keys`, requests have the challenge's keys, and North's joints come in its order.
    pub(crate) fn new(
        spec: &Spec,
        keys: Option<&Keys>,
        options: Options,
    ) -> Result<Self, SetupError> {
        if spec.reads_history() {
            return Err(SetupError::NeedsHistory);
        }
        if spec.memory.is_some() {
            return Err(SetupError::HasMemory);
        }
        let mut north = Description::north();
        if keys.is_some() && JointFit::new(spec, &north).is_ok() {
            let listed = spec.joint_names.iter().flatten().filter_map(|name| north.joint(name));
            north.joints = listed.map(|joint| north.joints[joint].clone()).collect();
        }
        let keys = keys.cloned().unwrap_or_else(|| challenge::keys(spec));
        if keys.convention.is_some() && [spec.joints, spec.actions.channels()] != [aloha::JOINTS; 2]
        {
            return Err(SetupError::NotAloha);
        }
        let order = JointFit::new(spec, &north).ok();
        let shaper = (order.is_some() && !options.raw)
            .then(|| Mutex::new(Shaper::new(&north.joints, spec.chunk_steps(), spec.rate_hz)));
        Ok(Self { spec: spec.clone(), options, keys, order, shaper })
    }

    /// Whether replies are smoothed and limited. Only North's limits are known.
    pub fn smooths(&self) -> bool {
        self.shaper.is_some()
    }

    pub(crate) fn begin_episode(&self) -> Episode {
        Episode { random: ChaCha8Rng::seed_from_u64(self.options.seed) }
    }

    pub(crate) fn read(&self, map: &Value<'_>) -> Result<Question, RequestError> {
        let Self { spec, keys, .. } = self;
        let state_values = if self.order.is_some() { spec.actions.channels() } else { spec.joints };
        let measured = match spec.reads_joints() || self.smooths() {
            true => joined(map, &keys.state, state_values)?,
            false => vec![0.0; state_values],
        };
        let mut joints = self.order.as_ref().map_or(measured.clone(), |it| it.gather(&measured));
        if let Some(Convention::Aloha) = keys.convention {
            aloha::state_for_policy(&mut joints);
        }
        let tactile = match spec.tactile {
            true => joined(map, &keys.tactile, spec.tactile_values())?,
            false => Vec::new(),
        };
        let torque = match (spec.torque, &self.order) {
            (true, Some(order)) => order.gather_torques(&joined(map, &keys.torque, state_values)?),
            (true, None) => joined(map, &keys.torque, state_values)?,
            (false, _) => Vec::new(),
        };
        let images = keys.cameras.iter().map(|key| request::image(map, key));
        let observation = Observation {
            images: images.collect::<Result<_, _>>()?,
            joints,
            tactile,
            torque,
            previous: Vec::new(),
        };
        Ok(Question { observation, measured, prompt: request::prompt(map)? })
    }

    pub(crate) fn answer(
        &self,
        policy: &mut Policy,
        episode: &mut Episode,
        question: &Question,
    ) -> Result<Answer, Refusal> {
        // A panic has been logged by its hook, and the next request starts its passes afresh.
        panic::catch_unwind(AssertUnwindSafe(|| self.predict(policy, episode, question)))
            .unwrap_or(Err(Refusal::Internal))
    }

    fn predict(
        &self,
        policy: &mut Policy,
        episode: &mut Episode,
        question: &Question,
    ) -> Result<Answer, Refusal> {
        let Self { spec, options, .. } = self;
        let prompt = question.prompt.as_ref().or(options.prompt.as_ref());
        let prompt = prompt.unwrap_or(&spec.tokens.prompts[0].text);
        policy.set_prompt(prompt).map_err(RequestError::from)?;

        let started = Instant::now();
        let draw = |_| f64::from(episode.random.sample::<f32, _>(StandardNormal));
        let noise: Vec<_> = (0..spec.chunk_steps() * spec.action_width).map(draw).collect();
        let prediction = match policy.infer(&question.observation, Some(&noise), 0) {
            Ok(prediction) => prediction,
            Err(origami_policy::Error::Input(error)) => Err(RequestError::from(error))?,
            Err(error) => return Err(failed(error)),
        };
        let infer_ms = started.elapsed().as_secs_f64() * 1e3;

        let actions = self.for_robot(prediction.actions, &question.measured);
        let actions = actions.iter().map(|&action| action as f32);
        if !actions.clone().all(f32::is_finite) {
            return Err(failed("an action is beyond the range of f32"));
        }
        Ok(Answer {
            actions: actions.flat_map(f32::to_le_bytes).collect(),
            columns: spec.actions.channels(),
            replan_steps: prediction.replan_steps,
            infer_ms,
        })
    }

    fn for_robot(&self, mut actions: Vec<f64>, measured: &[f64]) -> Vec<f64> {
        if let Some(order) = &self.order {
            for step in actions.chunks_mut(measured.len()) {
                let listed = step.to_vec();
                order.scatter(&listed, step);
            }
        }
        if let Some(Convention::Aloha) = self.keys.convention {
            aloha::actions_for_robot(&mut actions);
        }
        if let Some(shaper) = &self.shaper {
            shaper.lock().unwrap_or_else(PoisonError::into_inner).shape(&mut actions, measured);
        }
        actions
    }
}

fn failed(cause: impl std::fmt::Display) -> Refusal {
    eprintln!("inference failed: {cause}");
    Refusal::Inference
}

/// The vectors under `keys`, end to end.
fn joined(map: &Value<'_>, keys: &[String], length: usize) -> Result<Vec<f64>, RequestError> {
    let parts: Result<Vec<_>, _> = keys.iter().map(|key| request::numbers(map, key)).collect();
    match parts?.concat() {
        values if values.len() == length => Ok(values),
        values => {
            let expected = format!("{length} values, not {}", values.len());
            Err(RequestError::wrong(&keys.join("` and `"), expected))
        }
    }
}

/// Why a bundle cannot be served in a protocol.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum SetupError {
    #[error("the challenge's robot is North, and {0}")]
    NotNorth(#[from] FitError),
    #[error("the challenge plays 30 steps a second, but the bundle was trained for {0}")]
    Rate(f64),
    #[error("`convention = \"aloha\"` needs {} joints and as many actions", aloha::JOINTS)]
    NotAloha,
    #[error(
        "the policy reads a history sampled at every step, but a client sends only the moments that it asks about"
    )]
    NeedsHistory,
    #[error(
        "the policy's memory takes in only executed chunks, but a client does not say which those are"
    )]
    HasMemory,
}
