//! The SigLIP tower and the projector, over all cameras at once.

use multiversion::multiversion;
use origami_policy::{NetworkSizes, Spec};

use super::Pass;
use super::inbox::Inbox;
use super::stream::{Linear, Stack, Stream};
use crate::Error;
use crate::axis::Axis;
use crate::device::{Address, Device, Format, to_bf16};
use crate::kernels::{Affine, Attention, Ending};
use crate::step::Output;
use crate::weights::Loader;

pub(crate) struct Vision {
    pub pass: Pass,
    /// `[patches, pitch]` in bf16.
    inbox: Inbox<1>,
    pitch: usize,
    cameras: usize,
    side: usize,
    patch: usize,
}

impl Vision {
    /// The picture tokens go to `pictures`, in bf16 and without the projector's bias.
    pub fn load(
        loader: &mut Loader<'_>,
        spec: &Spec,
        sizes: NetworkSizes,
        pictures: Address,
        prefix_width: Axis,
    ) -> Result<Self, Error> {
        let (cameras, tokens, side) = (spec.pictures(), spec.image_tokens, spec.image_size);
        let tensors = loader.tensors;
        let [width, values] = tensors.matrix_shape("vision.patch.weight")?;
        let (patch, heads) = ((values / 3).isqrt().max(1), sizes.vision_heads);
        if (side / patch).pow(2) != tokens
            || !side.is_multiple_of(patch)
            || !width.is_multiple_of(heads)
        {
            let expected = format!("one for {heads} heads, and {tokens} patches of {side} pixels");
            return Err(tensors.misfit("vision.patch.weight", expected));
        }
        let [mlp, _] = tensors.matrix_shape("vision.0.up.weight")?;
        let axes = [Axis::padded(width), Axis::heads(heads, width / heads), Axis::padded(mlp)];
        let (rows, patch_axis) = (cameras * tokens, Axis::padded(patch * patch * 3));
        let stack = Stack::allocate(loader.device, rows, axes, true)?;
        let inbox = Inbox::new(loader.device, [rows * patch_axis.pitch / 2])?;

        let table =
            loader.padded(&tensors.floats("vision.position", &[tokens, width])?, stack.width)?;
        let table_rows: Vec<_> = (0..rows).map(|row| (row % tokens) as u32).collect();
        let table_rows = loader.device.upload(bytemuck::cast_slice(&table_rows))?;
        let mut stream = Stream::new(loader.device.chip(), stack, rows, table, table_rows);
        stream.steps.push(inbox.delivery());
        let weight = loader.matrix("vision.patch", stack.width, patch_axis)?;
        stream.add_product("patches", Linear { weight, bias: Address::NULL }, inbox.addresses()[0]);
        for index in 0..sizes.vision_layers {
            layer(loader, &mut stream, cameras, &format!("vision.{index}"))?;
        }
        let norm = affine(loader, "vision.norm", stack.width)?;
        let projector = loader.matrix("vision.projector", prefix_width, stack.width)?;
        let output = Output::unscaled(pictures, Format::Bf16);
        stream.project("projector", norm, projector, Ending::Keep, output);

        let pass = Pass::record(loader.device, stream.steps)?;
        Ok(Self { pass, inbox, pitch: patch_axis.pitch, cameras, side, patch })
    }

    pub fn run(&self, device: &mut dyn Device, pixels: &[f32]) -> Result<(), Error> {
        let Self { side, patch, pitch, .. } = *self;
        Error::check_length(
            "the number of pixel values",
            pixels.len(),
            self.cameras * side * side * 3,
        )?;
        cut_patches(pixels, side, patch, self.inbox.array(device, 0), pitch);
        device.run(self.pass.graph)
    }
}

/// Writes each patch as a row of bf16. The pixels must be copied anyway, and in this form half as
/// many bytes cross the bus.
#[multiversion(targets("x86_64+avx2"))]
fn cut_patches(pixels: &[f32], side: usize, patch: usize, rows: &mut [u16], pitch: usize) {
    let strips = rows.chunks_exact_mut(side / patch * pitch);
    for (strip, lines) in strips.zip(pixels.chunks_exact(patch * side * 3)) {
        for (index, line) in lines.chunks_exact(side * 3).enumerate() {
            for (row, run) in strip.chunks_exact_mut(pitch).zip(line.chunks_exact(patch * 3)) {
                for (place, &value) in row[index * patch * 3..].iter_mut().zip(run) {
                    *place = to_bf16(value);
                }
            }
        }
    }
}

fn layer(
    loader: &mut Loader<'_>,
    stream: &mut Stream,
    cameras: usize,
    name: &str,
) -> Result<(), Error> {
    let Stack { width, heads, mlp, queries, .. } = stream.stack;
    let norm = affine(loader, &format!("{name}.norm1"), width)?;
    let parts = [("q", 0), ("k", 1), ("v", 2)]
        .map(|(kind, index)| (format!("{name}.{kind}"), heads.places(index * heads.stored())));
    let qkv = loader.merged(&parts, 3 * heads.stored(), width)?;
    stream.project("qkv", norm, qkv, Ending::Keep, Output::unscaled(queries, Format::Bf16));

    let attention = Attention {
        query_bias: loader.vector(&format!("{name}.q.bias"), heads)?,
        ..Attention::of_pictures(queries, qkv.outputs, heads, cameras, stream.rows / cameras)
    };
    stream.attend(attention, biased(loader, &format!("{name}.out"), width, heads)?);

    let norm = affine(loader, &format!("{name}.norm2"), width)?;
    let up = biased(loader, &format!("{name}.up"), mlp, width)?;
    let down = biased(loader, &format!("{name}.down"), width, mlp)?;
    stream.feed_forward(norm, up.weight, Ending::Gelu { bias: up.bias }, down);
    Ok(())
}

fn biased(
    loader: &mut Loader<'_>,
    name: &str,
    outputs: Axis,
    inputs: Axis,
) -> Result<Linear, Error> {
    let weight = loader.matrix(name, outputs, inputs)?;
    Ok(Linear { weight, bias: loader.vector(&format!("{name}.bias"), outputs)? })
}

fn affine(loader: &mut Loader<'_>, name: &str, width: Axis) -> Result<Affine, Error> {
    Ok(Affine {
        scale: loader.vector(&format!("{name}.weight"), width)?,
        shift: loader.vector(&format!("{name}.bias"), width)?,
        ..Affine::default()
    })
}
