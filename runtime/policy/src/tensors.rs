use std::collections::BTreeMap;
use std::io::Read;
use std::mem;

use origami_robot::{Image, PixelFormat};
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensorError};

use crate::{InputError, Spec};

/// A length in a file is only a claim, so no more than this is reserved for it in advance.
const MOST_RESERVED: u64 = 1 << 28;
/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

/// The named arrays of a safetensors file, checked as they are taken.
pub struct Tensors(BTreeMap<String, Tensor>);

struct Tensor {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Tensors {
    /// Reads each array into memory of its own, which a picture can then take over.
    pub fn read(mut file: impl Read) -> Result<Self, InputError> {
        let length = read_part(&mut file, 8, SafeTensorError::HeaderTooSmall)?;
        let length = u64::from_le_bytes(length.try_into().expect("it has eight bytes"));
        if length > LONGEST_HEADER {
            return Err(SafeTensorError::HeaderTooLarge.into());
        }
        let header = read_part(&mut file, length, SafeTensorError::InvalidHeaderLength)?;
        let index: Metadata = serde_json::from_slice(&header)
            .map_err(SafeTensorError::InvalidHeaderDeserialization)?;
        let mut tensors = BTreeMap::new();
        for name in index.offset_keys() {
            let info = index.info(&name).expect("the index has named it");
            let length = (info.data_offsets.1 - info.data_offsets.0) as u64;
            let bytes = read_part(&mut file, length, SafeTensorError::MetadataIncompleteBuffer)?;
            tensors.insert(name, Tensor { dtype: info.dtype, shape: info.shape.clone(), bytes });
        }
        match file.read(&mut [0])? {
            0 => Ok(Self(tensors)),
            _ => Err(SafeTensorError::MetadataIncompleteBuffer.into()),
        }
    }

    /// The shape of an array, if the file has it.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.0.get(name)?.shape)
    }

    /// An f32 or f64 array of exactly this shape, all finite.
    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f64>, InputError> {
        let tensor = self.0.get(name).ok_or_else(|| self.missing(name))?;
        let values: Vec<f64> = match (tensor.dtype, tensor.shape == shape) {
            (Dtype::F32, true) => {
                tensor.bytes.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b).into()).collect()
            }
            (Dtype::F64, true) => {
                tensor.bytes.as_chunks().0.iter().map(|&b| f64::from_le_bytes(b)).collect()
            }
            _ => return Err(tensor.misfit(name, format!("F32 {shape:?}"))),
        };
        InputError::check_finite(name, &values)?;
        Ok(values)
    }

    /// The `noise` that a chunk should start from, if the file has any.
    pub fn noise(&self, spec: &Spec) -> Result<Option<Vec<f64>>, InputError> {
        let shape = [spec.chunk_steps(), spec.action_width];
        self.shape("noise").map(|_| self.floats("noise", &shape)).transpose()
    }

    /// Moves out a u8 array of [height, width, 3], or several stacked, as `count` RGB pictures: the
    /// newest, with the oldest repeated where there are too few.
    pub(crate) fn take_images(
        &mut self,
        name: &str,
        count: usize,
    ) -> Result<Vec<Image>, InputError> {
        let Some(tensor) = self.0.get_mut(name) else { return Err(self.missing(name)) };
        let (frames, height, width) = match (tensor.dtype, &tensor.shape[..]) {
            (Dtype::U8, &[height, width, 3]) => (1, height, width),
            (Dtype::U8, &[frames, height, width, 3]) if frames > 0 => (frames, height, width),
            _ => return Err(tensor.misfit(name, "U8 [height, width, 3]".into())),
        };
        let mut bytes = mem::take(&mut tensor.bytes);
        let length = bytes.len() / frames;
        let image = |frame: usize| {
            let own =
                if frame > 0 { bytes.split_off(frame * length) } else { mem::take(&mut bytes) };
            bytes.shrink_to_fit();
            Image::new(width, height, PixelFormat::Rgb, own)
                .map_err(|cause| InputError::Image { name: name.into(), cause })
        };
        let mut images: Vec<_> =
            (0..frames).rev().take(count).map(image).collect::<Result<_, _>>()?;
        while images.len() < count {
            images.push(images[frames - 1].clone());
        }
        images.reverse();
        Ok(images)
    }

    fn missing(&self, name: &str) -> InputError {
        InputError::Missing { name: name.into(), present: self.0.keys().cloned().collect() }
    }
}

impl Tensor {
    fn misfit(&self, name: &str, expected: String) -> InputError {
        let actual = format!("{:?} {:?}", self.dtype, self.shape);
        InputError::Shape { name: name.into(), expected, actual }
    }
}

fn read_part(file: impl Read, length: u64, if_cut: SafeTensorError) -> Result<Vec<u8>, InputError> {
    let mut bytes = Vec::with_capacity(length.min(MOST_RESERVED) as usize);
    let read = file.take(length).read_to_end(&mut bytes)?;
    if read as u64 == length { Ok(bytes) } else { Err(if_cut.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(header: &str, data: &[u8]) -> Vec<u8> {
        [&header.len().to_le_bytes(), header.as_bytes(), data].concat()
    }

    const FRAMES: &str = r#"{"a": {"dtype": "U8", "shape": [3, 1, 1, 3], "data_offsets": [0, 9]}}"#;

    #[test]
    fn the_newest_frames_are_taken_and_the_oldest_stands_in_for_those_before_it() {
        let bytes = file(FRAMES, &[1, 1, 1, 2, 2, 2, 3, 3, 3]);
        for expected in [&[3][..], &[2, 3], &[1, 2, 3], &[1, 1, 1, 2, 3]] {
            let images = Tensors::read(&bytes[..]).unwrap().take_images("a", expected.len());
            assert!(images.unwrap().iter().map(|image| &image.bytes()[2]).eq(expected));
        }
    }

    #[test]
    fn a_file_that_is_cut_too_long_or_at_odds_with_its_index_is_refused() {
        let whole = file(FRAMES, &[0; 9]);
        let vast = FRAMES.replace("[3, ", "[3000000000000, ").replace("9]", "9000000000000]");
        let others = [
            file(FRAMES, &[0; 10]),
            file(&FRAMES.replace("9]", "8]"), &[0; 8]),
            file(&FRAMES.replace("[0, 9]", "[9, 0]"), &[0; 9]),
            file(&vast, &[0; 9]),
            vec![0xff; 100],
        ];
        for bytes in (0..whole.len()).map(|end| whole[..end].to_vec()).chain(others) {
            assert!(matches!(Tensors::read(&bytes[..]), Err(InputError::File(_))), "{bytes:?}");
        }
    }
}
