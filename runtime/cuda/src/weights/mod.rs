//! Lays a bundle's tensors out on the device, as the kernels want them.

mod tensors;

use std::borrow::Cow;

use safetensors::Dtype;
pub(crate) use tensors::{Shards, Tensors};

use crate::Error;
use crate::axis::Axis;
use crate::device::{Address, Device, Format, to_bf16};
use crate::kernels::Dense;
use crate::step::Matrix;

pub(crate) struct Loader<'a> {
    pub device: &'a mut dyn Device,
    pub tensors: &'a Tensors<'a>,
    /// Kept from matrix to matrix, since fresh pages cost more than the copying does.
    staging: Vec<u8>,
}

/// One layer's share of a merged matrix: its name, and the row that each of its own rows goes to.
pub(crate) type Part = (String, Vec<usize>);

impl<'a> Loader<'a> {
    pub fn new(device: &'a mut dyn Device, tensors: &'a Tensors<'a>) -> Self {
        Self { device, tensors, staging: Vec::new() }
    }

    /// Uploads rows of fp32 values, each padded along `axis`.
    pub fn padded(&mut self, values: &[f32], axis: Axis) -> Result<Address, Error> {
        if axis.len() == axis.stored() {
            return self.device.upload(bytemuck::cast_slice(values));
        }
        let mut padded = vec![0.0_f32; values.len() / axis.len() * axis.stored()];
        let rows = values.chunks_exact(axis.len()).zip(padded.chunks_exact_mut(axis.stored()));
        rows.for_each(|(from, to)| axis.spread(from, to, 1));
        self.device.upload(bytemuck::cast_slice(&padded))
    }

    /// Writes an fp32 tensor's rows, each padded along `axis`. They go in parts, since the
    /// embedding of a bundle that takes any prompt is 2 GB.
    pub fn write_rows(
        &mut self,
        to: Address,
        name: &str,
        shape: &[usize],
        axis: Axis,
    ) -> Result<(), Error> {
        const PARTS: usize = 16;
        let unit = Format::F32.bytes();
        let (from_bytes, to_bytes) = (axis.len() * unit, axis.stored() * unit);
        let bytes = self.tensors.bytes(name, Dtype::F32, shape)?;
        let part_rows = (bytes.len() / from_bytes).div_ceil(PARTS);
        for (index, part) in bytes.chunks(part_rows * from_bytes).enumerate() {
            self.staging.clear();
            self.staging.resize(part.len() / from_bytes * to_bytes, 0);
            let rows = part.chunks_exact(from_bytes).zip(self.staging.chunks_exact_mut(to_bytes));
            rows.for_each(|(from, to)| axis.spread(from, to, unit));
            self.device
                .write(to.at(index * part_rows * axis.stored(), Format::F32), &self.staging)?;
        }
        Ok(())
    }

    pub fn vector(&mut self, name: &str, axis: Axis) -> Result<Address, Error> {
        self.padded(&self.tensors.floats(name, &[axis.len()])?, axis)
    }

    /// A small layer, which stays in fp32. The axes are those of its input and output arrays.
    pub fn dense(&mut self, layer: &str, inputs: Axis, outputs: Axis) -> Result<Dense, Error> {
        let (rows, columns) = (outputs.len(), inputs.len());
        let weight = self.tensors.floats(&format!("{layer}.weight"), &[rows, columns])?;
        let transposed: Vec<_> =
            (0..weight.len()).map(|index| weight[index % rows * columns + index / rows]).collect();
        Ok(Dense {
            weight: self.device.upload(bytemuck::cast_slice(&transposed))?,
            bias: self.vector(&format!("{layer}.bias"), outputs)?,
            bias_pitch: 0,
            inputs: columns,
            input_pitch: inputs.stored(),
            outputs: rows,
            output_pitch: outputs.stored(),
            silu: false,
        })
    }

    pub fn matrix(&mut self, layer: &str, outputs: Axis, inputs: Axis) -> Result<Matrix, Error> {
        self.merged(&[(layer.into(), outputs.places(0))], outputs.stored(), inputs)
    }

    /// One matrix of at least `outputs` rows, from layers that read the same input.
    pub fn merged(
        &mut self,
        parts: &[Part],
        outputs: usize,
        inputs: Axis,
    ) -> Result<Matrix, Error> {
        self.assemble(parts, outputs, inputs, 1)
    }

    /// One matrix that sums some layers, whose inputs lie side by side.
    pub fn summed(
        &mut self,
        layers: &[String],
        outputs: Axis,
        inputs: Axis,
    ) -> Result<Matrix, Error> {
        let blocks = layers.len();
        let places = |block| (0..outputs.len()).map(|row| row * blocks + block).collect();
        let parts: Vec<_> = layers
            .iter()
            .enumerate()
            .map(|(block, layer)| (layer.clone(), places(block)))
            .collect();
        self.assemble(&parts, outputs.stored(), inputs, blocks)
    }

    /// Each row of the result is `blocks` runs of `inputs`, and the parts' places count such runs.
    fn assemble(
        &mut self,
        parts: &[Part],
        outputs: usize,
        inputs: Axis,
        blocks: usize,
    ) -> Result<Matrix, Error> {
        let encoding @ (format, scale, input_scale) = self.encoding(&parts[0].0)?;
        let outputs = Axis::padded(outputs).stored();
        let (from_bytes, to_bytes) =
            (inputs.len() * format.bytes(), inputs.stored() * format.bytes());
        self.staging.clear();
        self.staging.resize(outputs * blocks * to_bytes, 0);
        for (layer, places) in parts {
            let name = format!("{layer}.weight");
            let other = self.encoding(layer)?;
            if other != encoding {
                let expected = format!("the format and scales of `{}`, {encoding:?},", parts[0].0);
                return Err(Error::Tensor { name, expected, actual: format!("{other:?}") });
            }
            let stored = stored(self.tensors, &name, &[places.len(), inputs.len()])?;
            for (row, place) in stored.chunks_exact(from_bytes).zip(places) {
                inputs.spread(
                    row,
                    &mut self.staging[place * to_bytes..][..to_bytes],
                    format.bytes(),
                );
            }
        }
        let address = self.device.upload(&self.staging)?;
        Ok(Matrix {
            address,
            format,
            outputs,
            inputs: blocks * inputs.stored(),
            scale,
            input_scale,
        })
    }

    /// A layer's format on the device, its weights' scale and its inputs'.
    fn encoding(&self, layer: &str) -> Result<(Format, f32, f32), Error> {
        if self.tensors.dtype(&format!("{layer}.weight"))? != Dtype::F8_E4M3 {
            return Ok((Format::Bf16, 1.0, 1.0));
        }
        self.device.chip().require_fp8()?;
        let scale = |kind| self.tensors.scale(&format!("{layer}.{kind}"));
        Ok((Format::E4m3, scale("scale")?, scale("input_scale")?))
    }
}

/// A matrix's bytes. The tensor cores take no fp32, so that is rounded to bf16.
fn stored<'a>(tensors: &Tensors<'a>, name: &str, shape: &[usize]) -> Result<Cow<'a, [u8]>, Error> {
    match tensors.dtype(name)? {
        Dtype::F32 => {
            let values = tensors.floats(name, shape)?;
            Ok(values.into_iter().flat_map(|value| to_bf16(value).to_le_bytes()).collect())
        }
        Dtype::F8_E4M3 => tensors.bytes(name, Dtype::F8_E4M3, shape).map(Cow::from),
        _ => tensors.bytes(name, Dtype::BF16, shape).map(Cow::from),
    }
}
