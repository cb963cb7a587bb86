//! A bundle's tensors by name, each checked as it is taken.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use memmap2::Mmap;
use origami_policy::Bundle;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::Error;

/// The files of weights, mapped and not read: a Jetson has no room for a second copy.
pub(crate) struct Shards(Vec<(PathBuf, Mmap)>);

pub(crate) struct Tensors<'a>(HashMap<String, TensorView<'a>>);

impl Shards {
    pub fn open(bundle: &Bundle) -> Result<Self, Error> {
        let names = bundle.manifest().files.keys();
        let shards =
            names.filter(|name| name.starts_with("weights") && name.ends_with(".safetensors"));
        let map = |name: &String| {
            let path = bundle.file(name)?;
            // SAFETY: a bundle's files are replaced by renaming, never written in place.
            match File::open(&path).and_then(|file| unsafe { Mmap::map(&file) }) {
                Ok(bytes) => Ok((path, bytes)),
                Err(cause) => Err(Error::Read { path, cause }),
            }
        };
        shards.map(map).collect::<Result<_, _>>().map(Self)
    }

    pub fn tensors(&self) -> Result<Tensors<'_>, Error> {
        let mut tensors = HashMap::new();
        for (path, bytes) in &self.0 {
            let unreadable =
                |cause| Error::Read { path: path.clone(), cause: io::Error::other(cause) };
            tensors.extend(SafeTensors::deserialize(bytes).map_err(unreadable)?.tensors());
        }
        Ok(Tensors(tensors))
    }
}

impl<'a> Tensors<'a> {
    pub fn dtype(&self, name: &str) -> Result<Dtype, Error> {
        Ok(self.view(name)?.dtype())
    }

    pub fn matrix_shape(&self, name: &str) -> Result<[usize; 2], Error> {
        match *self.view(name)?.shape() {
            [rows, columns] if rows * columns > 0 => Ok([rows, columns]),
            _ => Err(self.misfit(name, "a matrix".into())),
        }
    }

    pub fn bytes(&self, name: &str, dtype: Dtype, shape: &[usize]) -> Result<&'a [u8], Error> {
        let view = self.view(name)?;
        if view.dtype() != dtype || view.shape() != shape {
            return Err(self.misfit(name, format!("{dtype:?} {shape:?}")));
        }
        Ok(view.data())
    }

    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let (words, _) = self.bytes(name, Dtype::F32, shape)?.as_chunks();
        Ok(words.iter().map(|&word| f32::from_le_bytes(word)).collect())
    }

    pub fn scale(&self, name: &str) -> Result<f32, Error> {
        match self.floats(name, &[1])?[0] {
            scale if scale.is_normal() && scale > 0.0 => Ok(scale),
            other => {
                let (expected, actual) = ("a positive scale".into(), other.to_string());
                Err(Error::Tensor { name: name.into(), expected, actual })
            }
        }
    }

    /// The error for a tensor that is not as `expected` says.
    pub fn misfit(&self, name: &str, expected: String) -> Error {
        match self.view(name) {
            Ok(view) => {
                let actual = format!("{:?} {:?}", view.dtype(), view.shape());
                Error::Tensor { name: name.into(), expected, actual }
            }
            Err(missing) => missing,
        }
    }

    fn view(&self, name: &str) -> Result<&TensorView<'a>, Error> {
        self.0.get(name).ok_or_else(|| Error::MissingTensor(name.into()))
    }
}
