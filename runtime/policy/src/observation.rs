use origami_robot::{Image, ImageError};

use crate::{Spec, Tensors};

/// What a policy acts on, in robot units and in the order of its [`Spec`].
#[derive(Clone, Debug)]
pub struct Observation {
    /// One picture for each camera, of any size.
    pub images: Vec<Image>,
    /// The joint state. It may be empty if the policy does not read it.
    pub joints: Vec<f64>,
    /// Fingertip readings, one for each policy step, oldest first. Empty if the policy has no touch.
    /// Where there are too few, the oldest is repeated, as at the start of an episode.
    pub tactile: Vec<f64>,
}

impl Observation {
    /// Takes `image.<camera>`, `joints` and `tactile` (one reading, or rows of them) from a file.
    pub fn from_tensors(tensors: &Tensors<'_>, spec: &Spec) -> Result<Self, InputError> {
        let images = spec.cameras.iter().map(|camera| tensors.image(&format!("image.{camera}")));
        let mut observation =
            Self { images: images.collect::<Result<_, _>>()?, joints: vec![], tactile: vec![] };
        if spec.reads_joints() {
            observation.joints = tensors.floats("joints", &[spec.joints])?;
        }
        if spec.tactile {
            let shape = match tensors.shape("tactile").as_deref() {
                Some(&[frames @ (1..), _]) => vec![frames, spec.tactile_values()],
                _ => vec![spec.tactile_values()],
            };
            observation.tactile = tensors.floats("tactile", &shape)?;
        }
        Ok(observation)
    }

    pub(crate) fn validate(&self, spec: &Spec) -> Result<(), InputError> {
        InputError::check_length("images", self.images.len(), spec.cameras.len())?;
        if spec.reads_joints() {
            InputError::check_length("joints", self.joints.len(), spec.joints)?;
        }
        let width = spec.tactile_values();
        let frames = self.tactile.len().checked_div(width).unwrap_or(0).max(1);
        InputError::check_length("tactile", self.tactile.len(), frames * width)?;
        InputError::check_finite("joints", &self.joints)?;
        InputError::check_finite("tactile", &self.tactile)
    }
}

/// Why a policy cannot use what it was given.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum InputError {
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
