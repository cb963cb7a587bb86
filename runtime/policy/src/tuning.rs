//! The settings that can change without retraining.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Spec;

/// How a network is sampled. A bundle holds the defaults, which its self-test always uses.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Tuning {
    pub coherence: Coherence,
    pub advantage: Advantage,
    pub chunking: Chunking,
    pub memory: MemoryTuning,
    pub replanning: Replanning,
}

/// Action Coherence Guidance: steers away from what the expert says when its steps cannot confer.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Coherence {
    /// 1 is off.
    pub scale: f64,
    /// The expert's layers in which they cannot.
    pub layers: Vec<usize>,
    /// What they still see there.
    pub mode: CoherenceMode,
}

/// What an incoherent row attends to in a perturbed layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CoherenceMode {
    /// Itself and the prefix.
    KeepPrefix,
    /// Itself alone.
    Identity,
}

/// Classifier-free guidance towards a positive advantage.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Advantage {
    /// 1 uses the positive prompt alone. Any other value runs the prefix twice.
    pub scale: f64,
}

/// Real-time chunking: makes a chunk agree with the one that plays while it is computed.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Chunking {
    /// How.
    pub mode: ChunkingMode,
    /// The largest weight of the guided mode's pull.
    pub weight: f64,
}

/// How a chunk is tied to the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChunkingMode {
    /// It is not.
    Off,
    /// The steps that will have been played are given, as in training.
    Trained,
    /// It is pulled towards the old chunk. This leaves out the published method's backward pass.
    Guided,
}

/// Test-time-training memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct MemoryTuning {
    /// The flow step whose update is kept, from 0; `None` is the last.
    pub commit_step: Option<usize>,
}

/// When a chunk gives way to the next.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Replanning {
    /// Steps that are always executed, and whose disagreement sets the threshold.
    pub min_steps: usize,
    /// How far above theirs the disagreement may rise.
    pub ratio: f64,
    /// With this few horizons left, agreement says nothing. `None` is 3, or fewer as delay demands.
    pub too_few_horizons: Option<usize>,
    /// A fixed length, in place of all the above.
    pub fixed_steps: Option<usize>,
}

impl Default for Coherence {
    fn default() -> Self {
        Self { scale: 1.0, layers: Vec::new(), mode: CoherenceMode::KeepPrefix }
    }
}

impl Default for Advantage {
    fn default() -> Self {
        Self { scale: 1.0 }
    }
}

impl Default for Chunking {
    fn default() -> Self {
        Self { mode: ChunkingMode::Off, weight: 5.0 }
    }
}

impl Default for Replanning {
    fn default() -> Self {
        Self { min_steps: 5, ratio: 1.1, too_few_horizons: None, fixed_steps: None }
    }
}

impl Tuning {
    /// Applies a setting such as `coherence.scale=2` or `coherence.layers=[8,10]`.
    pub fn set(&mut self, setting: &str) -> Result<(), TuningError> {
        let known = self.settings().into_iter().map(|(key, _)| key).collect::<Vec<_>>().join(", ");
        let unknown = || TuningError::Unknown { setting: setting.into(), known: known.clone() };
        let (key, text) = setting.split_once('=').ok_or_else(unknown)?;
        let (key, text) = (key.trim().to_lowercase(), text.trim().to_lowercase());
        let mut tree = self.tree();
        let leaf = tree.pointer_mut(&format!("/{}", key.replace('.', "/"))).ok_or_else(unknown)?;
        *leaf = serde_json::from_str(&text).unwrap_or(Value::String(text));
        *self = serde_json::from_value(tree).map_err(|cause| TuningError::Value { key, cause })?;
        Ok(())
    }

    /// Every key that [`set`](Self::set) takes, with its value.
    pub fn settings(&self) -> Vec<(String, Value)> {
        let entries = |table: Value| table.as_object().cloned().unwrap_or_default().into_iter();
        let table = |(table, keys): (String, Value)| {
            entries(keys).map(move |(key, value)| (format!("{table}.{key}"), value))
        };
        entries(self.tree()).flat_map(table).collect()
    }

    /// Whether a pass has incoherent rows.
    pub(crate) fn guides_coherence(&self) -> bool {
        self.coherence.scale != 1.0 && !self.coherence.layers.is_empty()
    }

    /// Whether a second prompt is run.
    pub(crate) fn guides_advantage(&self) -> bool {
        self.advantage.scale != 1.0
    }

    pub(crate) fn validate(&self, spec: &Spec) -> Result<(), TuningError> {
        let require = |holds: bool, key, rule: String| match holds {
            true => Ok(()),
            false => Err(TuningError::Range { key, rule }),
        };
        let Self { coherence, advantage, chunking, memory, replanning } = self;
        for (key, value) in [
            ("coherence.scale", coherence.scale),
            ("advantage.scale", advantage.scale),
            ("chunking.weight", chunking.weight),
            ("replanning.ratio", replanning.ratio),
        ] {
            require((0.0..=100.0).contains(&value), key, format!("is {value}, not 0 to 100"))?;
        }
        let layers = &coherence.layers;
        require(
            layers.is_sorted_by(|a, b| a < b) && layers.iter().all(|&layer| layer < spec.layers),
            "coherence.layers",
            format!("is {layers:?}, but must rise and stay below {}", spec.layers),
        )?;
        require(
            !self.guides_advantage() || spec.tokens.is_labelled(),
            "advantage.scale",
            "must be 1, since the policy was trained without advantage labels".into(),
        )?;
        require(
            chunking.mode != ChunkingMode::Trained || spec.max_delay > 0,
            "chunking.mode",
            "cannot be `trained`, since the policy was trained without delays".into(),
        )?;
        require(
            memory.commit_step.is_none_or(|step| step < spec.flow_steps),
            "memory.commit_step",
            format!("must be below the {} flow steps", spec.flow_steps),
        )?;
        let steps = spec.chunk_steps();
        require(
            replanning.fixed_steps.is_none_or(|fixed| (1..=steps).contains(&fixed)),
            "replanning.fixed_steps",
            format!("must be 1 to the chunk's {steps} steps"),
        )?;
        require(
            (1..=1024).contains(&replanning.min_steps),
            "replanning.min_steps",
            "must be 1 to 1024".into(),
        )?;
        let latest = |too_few| spec.horizons.iter().rev().nth(too_few).copied().unwrap_or(0);
        require(
            replanning.too_few_horizons.is_none_or(|few| latest(few) > replanning.min_steps),
            "replanning.too_few_horizons",
            format!("leaves nothing to adapt beyond the first {} steps", replanning.min_steps),
        )
    }

    fn tree(&self) -> Value {
        serde_json::to_value(self).expect("plain data always serialises")
    }
}

/// Why a setting was refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum TuningError {
    #[error("`{setting}` is not KEY=VALUE with one of the keys {known}")]
    Unknown { setting: String, known: String },
    #[error("`{key}`: {cause}")]
    Value { key: String, cause: serde_json::Error },
    #[error("`{key}` {rule}")]
    Range { key: &'static str, rule: String },
}
