use std::collections::HashSet;

use origami_robot::FINGERTIP_AXES;
use serde::{Deserialize, Serialize};

use crate::{Keys, Resize, Scaling, TokenTable, Tuning, TuningError};

/// How a network was trained, and so how it must be served: a bundle's `policy.json`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The cameras that it reads, in order. Those that training masked are left out.
    pub cameras: Vec<String>,
    /// The side of the square that each picture is brought to.
    pub image_size: usize,
    /// Tokens that one picture becomes.
    pub image_tokens: usize,
    /// How pictures are brought to the square.
    pub resize: Resize,
    /// Values in the joint state.
    pub joints: usize,
    /// The joint that each action drives, where that is known.
    pub joint_names: Option<Vec<String>>,
    /// Whether fingertip values follow the joints in `state`.
    pub tactile: bool,
    /// Whether each joint's torque comes last in `state`.
    #[serde(default)]
    pub torque: bool,
    /// How much of the past it reads, besides touch.
    #[serde(default)]
    pub history: HistorySpec,
    /// Whether the joints, and any torques, enter as one continuous token.
    pub joint_token: bool,
    /// Frames of history in each fingertip's token; 0 where there are no such tokens.
    pub touch_frames: usize,
    /// The scaling of the joints, then of the fingertips, then of the torques.
    pub state: Scaling,
    /// The prompts.
    pub tokens: TokenTable,
    /// The scaling of the actions.
    pub actions: Scaling,
    /// For each action, whether it is an offset from the observed joint.
    pub relative: Vec<bool>,
    /// For each action, the lowest and highest absolute angle that the statistics show: the
    /// extremes where they were stored, else the 1st and 99th percentiles.
    pub demonstrated: Option<Vec<[f64; 2]>>,
    /// The network's action width, padding included.
    pub action_width: usize,
    /// The first action token's position; `None` puts it right after the prefix.
    pub action_position: Option<usize>,
    /// The chunk lengths that are predicted together, ascending.
    pub horizons: Vec<usize>,
    /// The layers of the prefix, and of the expert.
    pub layers: usize,
    /// The expert's mixtures.
    pub mixture: Option<MixtureSpec>,
    /// The expert's memories.
    pub memory: Option<MemorySpec>,
    /// The longest delay that it was trained with, in steps.
    #[serde(default)]
    pub max_delay: usize,
    /// How it is sampled.
    #[serde(default)]
    pub tuning: Tuning,
    /// Euler steps from noise to actions.
    pub flow_steps: usize,
    /// Steps of a chunk in one second.
    pub rate_hz: f64,
    /// Where openpi's clients put its inputs, if not under the challenge's keys.
    pub keys: Option<Keys>,
}

/// Past frames that are stacked with the newest. A stride is in policy steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct HistorySpec {
    pub state_frames: usize,
    pub state_stride: usize,
    pub image_frames: usize,
    pub image_stride: usize,
}

impl Default for HistorySpec {
    fn default() -> Self {
        Self { state_frames: 1, state_stride: 1, image_frames: 1, image_stride: 1 }
    }
}

/// The layers whose feed-forward block is a mixture of experts.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct MixtureSpec {
    pub layers: Vec<usize>,
    pub experts: usize,
}

/// The layers that have a test-time-training memory.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct MemorySpec {
    pub layers: Vec<usize>,
    pub heads: usize,
}

impl Spec {
    /// Parses a spec, and refuses one whose parts disagree.
    pub fn from_json(json: &[u8]) -> Result<Self, SpecError> {
        let spec: Self = serde_json::from_slice(json)?;
        spec.validate_state()?;
        spec.validate_actions()?;
        spec.tuning.validate(&spec)?;
        spec.tokens.validate(spec.prompt_values())?;
        if spec.cameras.is_empty() || spec.image_size == 0 {
            return Err(SpecError::NoCamera);
        }
        unique("cameras", &spec.cameras)?;
        Ok(spec)
    }

    /// Steps in a chunk.
    pub fn chunk_steps(&self) -> usize {
        self.horizons[self.horizons.len() - 1]
    }

    /// Values in one fingertip reading of the whole robot.
    pub fn tactile_values(&self) -> usize {
        self.state.channels() - self.joints - self.torque_values()
    }

    /// Values in one reading of the torques.
    pub fn torque_values(&self) -> usize {
        if self.torque { self.joints } else { 0 }
    }

    /// Pictures in one observation: each camera's frames.
    pub fn pictures(&self) -> usize {
        self.cameras.len() * self.history.image_frames
    }

    /// Whether it reads anything from before the observation's own instant.
    pub fn reads_history(&self) -> bool {
        self.touch_frames.max(self.history.state_frames).max(self.history.image_frames) > 1
    }

    /// Values that the expert gives for each row.
    pub fn row_outputs(&self) -> usize {
        let shares =
            self.mixture.as_ref().map_or(0, |mixture| mixture.layers.len() * mixture.experts);
        self.action_width + 1 + shares
    }

    /// Whether any action depends on the joint state.
    pub fn reads_joints(&self) -> bool {
        self.tokens.holds_state() || self.joint_token || self.relative.contains(&true)
    }

    /// An action's joint, for messages.
    pub fn action_name(&self, action: usize) -> String {
        match self.joint_names.as_ref().and_then(|names| names.get(action)) {
            Some(name) => name.clone(),
            None => format!("joint {action}"),
        }
    }

    /// Fingertips that enter as tokens of their own.
    pub fn touch_tokens(&self) -> usize {
        if self.touch_frames > 0 { self.tactile_values() / FINGERTIP_AXES } else { 0 }
    }

    /// The length of the whole prefix around a prompt of this length.
    pub fn prefix_tokens(&self, prompt_tokens: usize) -> usize {
        let pictures = self.pictures() * self.image_tokens;
        pictures + prompt_tokens + usize::from(self.joint_token) + self.touch_tokens()
    }

    /// How many state values are written into the prompt.
    pub(crate) fn prompt_values(&self) -> usize {
        match (self.tokens.holds_state(), self.touch_frames) {
            (false, _) => 0,
            (true, 0) => self.state.channels(),
            (true, _) => self.joints + self.torque_values(),
        }
    }

    fn validate_state(&self) -> Result<(), SpecError> {
        for (name, scaling) in [("state", &self.state), ("actions", &self.actions)] {
            if !scaling.is_sound() {
                return Err(SpecError::Scaling(name));
            }
        }
        let (values, joints) = (self.state.channels(), self.joints);
        if self.actions.channels() > self.action_width {
            let (values, width) = (self.actions.channels(), self.action_width);
            return Err(SpecError::TooManyActions { values, width });
        }
        let HistorySpec { state_frames, state_stride, image_frames, image_stride } = self.history;
        if [state_frames, state_stride, image_frames, image_stride].contains(&0)
            || (state_frames > 1 && !self.joint_token)
        {
            return Err(SpecError::History);
        }
        let fits = match values.checked_sub(joints + self.torque_values()) {
            Some(0) => !self.tactile && self.touch_frames == 0,
            Some(rest) => self.tactile && rest % FINGERTIP_AXES == 0,
            None => false,
        };
        if fits { Ok(()) } else { Err(SpecError::StateLength { values, joints }) }
    }

    fn validate_actions(&self) -> Result<(), SpecError> {
        let actions = self.actions.channels();
        if self.relative.len() != actions || self.relative.iter().skip(self.joints).any(|&r| r) {
            return Err(SpecError::Relative { actions, joints: self.joints });
        }
        if self.demonstrated.as_ref().is_some_and(|ranges| ranges.len() != actions) {
            return Err(SpecError::Scaling("actions"));
        }
        if let Some(names) = &self.joint_names {
            if names.len() != actions {
                return Err(SpecError::JointNames { names: names.len(), actions });
            }
            unique("joints", names)?;
        }
        if self.horizons.first().is_none_or(|&shortest| shortest == 0)
            || !self.horizons.is_sorted_by(|a, b| a < b)
        {
            return Err(SpecError::Horizons(self.horizons.clone()));
        }
        if self.flow_steps == 0 || self.rate_hz <= 0.0 {
            return Err(SpecError::NoSteps);
        }
        if self.max_delay >= self.chunk_steps() {
            return Err(SpecError::MaxDelay { steps: self.max_delay, chunk: self.chunk_steps() });
        }
        Ok(())
    }
}

fn unique(list: &'static str, names: &[String]) -> Result<(), SpecError> {
    let mut seen = HashSet::new();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(SpecError::Doubled { list, name: name.clone() }),
        None => Ok(()),
    }
}

/// Why a network cannot be served as described.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum SpecError {
    #[error("{0}")]
    Syntax(#[from] serde_json::Error),
    #[error("the statistics of `{0}` give a channel no range")]
    Scaling(&'static str),
    #[error(
        "the `state` statistics have {values} values, which is not {joints} joints (as in the \
         `actions` statistics), {FINGERTIP_AXES} for each fingertip and any torques"
    )]
    StateLength { values: usize, joints: usize },
    #[error("the `actions` statistics have {values} values, but the network predicts {width}")]
    TooManyActions { values: usize, width: usize },
    #[error("{actions} actions cannot be relative to a state of {joints} joints")]
    Relative { actions: usize, joints: usize },
    #[error("`joints` has {names} names, but the `actions` statistics have {actions} values")]
    JointNames { names: usize, actions: usize },
    #[error("`{list}` names `{name}` twice")]
    Doubled { list: &'static str, name: String },
    #[error("`cameras` leaves the network nothing to see")]
    NoCamera,
    #[error("`horizons` must rise from 1 or more, but is {0:?}")]
    Horizons(Vec<usize>),
    #[error("`flow_steps` and `rate_hz` must be positive")]
    NoSteps,
    #[error("`chunking.max_delay` is {steps}, but a chunk has {chunk} steps")]
    MaxDelay { steps: usize, chunk: usize },
    #[error(transparent)]
    Tuning(#[from] TuningError),
    #[error("`history` must count from 1, and past states need the continuous joint token")]
    History,
    #[error("the tokenizer does not work as Gemma's does, so the bundle cannot take any prompt")]
    Tokenizer,
    #[error("the token table is incomplete")]
    TokenTable,
    #[error(
        "the prompt \"{prompt}\" with {state_values} state values can need {needed} tokens, but \
         `max_prompt_tokens` is {limit}; if training cut it too, set `truncate_prompt = true`"
    )]
    PromptTooLong { prompt: String, state_values: usize, needed: usize, limit: usize },
}
