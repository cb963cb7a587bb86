use origami_robot::{Image, PixelFormat};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::{InputError, Spec};

/// The named arrays of a safetensors file, checked as they are taken.
pub struct Tensors<'a>(SafeTensors<'a>);

impl<'a> Tensors<'a> {
    /// Reads the file's index.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, InputError> {
        Ok(Self(SafeTensors::deserialize(bytes)?))
    }

    /// The shape of an array, if the file has it.
    pub fn shape(&self, name: &str) -> Option<Vec<usize>> {
        self.0.tensor(name).ok().map(|view| view.shape().to_vec())
    }

    /// An f32 or f64 array of exactly this shape, all finite.
    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f64>, InputError> {
        let view = self.view(name)?;
        let values: Vec<f64> = match view.dtype() {
            _ if view.shape() != shape => {
                return Err(misfit(name, &view, format!("F32 {shape:?}")));
            }
            Dtype::F32 => {
                view.data().as_chunks().0.iter().map(|&b| f32::from_le_bytes(b).into()).collect()
            }
            Dtype::F64 => {
                view.data().as_chunks().0.iter().map(|&b| f64::from_le_bytes(b)).collect()
            }
            _ => return Err(misfit(name, &view, format!("F32 {shape:?}"))),
        };
        InputError::check_finite(name, &values)?;
        Ok(values)
    }

    /// The `noise` that a chunk should start from, if the file has any.
    pub fn noise(&self, spec: &Spec) -> Result<Option<Vec<f64>>, InputError> {
        let shape = [spec.chunk_steps(), spec.action_width];
        self.shape("noise").map(|_| self.floats("noise", &shape)).transpose()
    }

    /// A u8 array of [height, width, 3], or several stacked, as RGB.
    pub fn images(&self, name: &str) -> Result<Vec<Image>, InputError> {
        let view = self.view(name)?;
        let (frames, height, width) = match (view.dtype(), view.shape()) {
            (Dtype::U8, &[height, width, 3]) => (1, height, width),
            (Dtype::U8, &[frames, height, width, 3]) if frames > 0 => (frames, height, width),
            _ => return Err(misfit(name, &view, "U8 [height, width, 3]".into())),
        };
        let length = view.data().len() / frames;
        let image = |frame: usize| {
            let bytes = view.data()[frame * length..][..length].to_vec();
            Image::new(width, height, PixelFormat::Rgb, bytes)
                .map_err(|cause| InputError::Image { name: name.into(), cause })
        };
        (0..frames).map(image).collect()
    }

    fn view(&self, name: &str) -> Result<TensorView<'a>, InputError> {
        self.0.tensor(name).map_err(|_| {
            let mut present: Vec<_> = self.0.names().into_iter().map(String::from).collect();
            present.sort();
            InputError::Missing { name: name.into(), present }
        })
    }
}

fn misfit(name: &str, view: &TensorView<'_>, expected: String) -> InputError {
    let actual = format!("{:?} {:?}", view.dtype(), view.shape());
    InputError::Shape { name: name.into(), expected, actual }
}
