use origami_robot::{Image, ImageError};

use crate::{Spec, Tensors};

/// What a policy acts on, in robot units and in the order of its [`Spec`].
///
/// `joints`, `tactile` and `torque` each hold one or more readings, oldest first, spaced as the spec
/// says. Where there are too few, the oldest is repeated, as at the start of an episode. What the
/// policy does not read may be empty.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// Each camera's frames, oldest first, then the next camera's. They may be of any size.
    pub images: Vec<Image>,
    /// Joint angles.
    pub joints: Vec<f64>,
    /// Fingertip forces and torques.
    pub tactile: Vec<f64>,
    /// Joint torques.
    pub torque: Vec<f64>,
    /// For real-time chunking: what is left of the chunk being played, from this instant on.
    pub previous: Vec<f64>,
}

impl Observation {
    /// Takes `image.<camera>`, `joints`, `tactile`, `torque` and `previous` from a file. Each may
    /// have a leading axis of frames. The pictures are moved out, so this works once.
    pub fn from_tensors(tensors: &mut Tensors, spec: &Spec) -> Result<Self, InputError> {
        let mut images = Vec::new();
        for camera in &spec.cameras {
            images.extend(
                tensors.take_images(&format!("image.{camera}"), spec.history.image_frames)?,
            );
        }
        let readings = |name: &str, width: usize| match tensors.shape(name) {
            _ if width == 0 => Ok(Vec::new()),
            Some(&[frames, _]) if frames > 0 || name == "previous" => {
                tensors.floats(name, &[frames, width])
            }
            None if name == "previous" => Ok(Vec::new()),
            _ => tensors.floats(name, &[width]),
        };
        let [joints, tactile, torque] =
            Self::widths(spec).map(|(name, width)| readings(name, width));
        let previous = readings("previous", spec.actions.channels())?;
        Ok(Self { images, joints: joints?, tactile: tactile?, torque: torque?, previous })
    }

    /// The joint angles at the observation's own instant, if the policy reads any.
    pub fn newest_joints(&self, spec: &Spec) -> &[f64] {
        &self.joints[self.joints.len().saturating_sub(spec.joints)..]
    }

    pub(crate) fn validate(&self, spec: &Spec) -> Result<(), InputError> {
        InputError::check_length("images", self.images.len(), spec.pictures())?;
        let signals = [&self.joints, &self.tactile, &self.torque];
        for ((name, width), values) in Self::widths(spec).into_iter().zip(signals) {
            if let Some(frames) = values.len().checked_div(width) {
                InputError::check_length(name, values.len(), frames.max(1) * width)?;
                InputError::check_finite(name, values)?;
            }
        }
        let (length, actions) = (self.previous.len(), spec.actions.channels());
        let steps = (length / actions).min(spec.chunk_steps());
        InputError::check_length("previous", length, steps * actions)?;
        InputError::check_finite("previous", &self.previous)
    }

    /// The values in one reading of each signal; 0 for one that the policy does not read.
    fn widths(spec: &Spec) -> [(&'static str, usize); 3] {
        let joints = if spec.reads_joints() { spec.joints } else { 0 };
        [("joints", joints), ("tactile", spec.tactile_values()), ("torque", spec.torque_values())]
    }
}

/// Why a policy cannot use what it was given.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum InputError {
    #[error(transparent)]
    Read(#[from] std::io::Error),
    #[error("not a whole safetensors file: {0}")]
    File(#[from] safetensors::SafeTensorError),
    #[error("tensor `{name}` is missing; there are {present:?}")]
    Missing { name: String, present: Vec<String> },
    #[error("tensor `{name}` is {actual}, but the policy needs {expected}")]
    Shape { name: String, expected: String, actual: String },
    #[error("`{name}` has {actual} entries, but the policy needs {expected}")]
    Length { name: &'static str, expected: usize, actual: usize },
    #[error("`{name}` is not finite: its value {index} is {value}")]
    NotFinite { name: String, index: usize, value: f64 },
    #[error("`{name}`: {cause}")]
    Image { name: String, cause: ImageError },
    #[error("a delay of {delay} steps is beyond the {trained} that the policy was trained with")]
    Delay { delay: usize, trained: usize },
    #[error("the bundle was not exported with the prompt {asked:?}; it has {known:?}")]
    UnknownPrompt { asked: String, known: Vec<String> },
    #[error("the prompt can need {needed} tokens, but the bundle takes at most {limit}")]
    PromptTooLong { needed: usize, limit: usize },
}

impl InputError {
    pub(crate) fn check_finite(name: &str, values: &[f64]) -> Result<(), Self> {
        match values.iter().position(|value| !value.is_finite()) {
            Some(index) => Err(Self::NotFinite { name: name.into(), index, value: values[index] }),
            None => Ok(()),
        }
    }

    pub(crate) fn check_length(
        name: &'static str,
        actual: usize,
        expected: usize,
    ) -> Result<(), Self> {
        if actual == expected { Ok(()) } else { Err(Self::Length { name, expected, actual }) }
    }
}
