//! The continuous tokens: one for the joints, and one for each fingertip.

use origami_policy::Spec;

use crate::Error;
use crate::axis::Axis;
use crate::device::{Address, Format};
use crate::kernels::Dense;
use crate::step::Step;
use crate::weights::Loader;

/// The lengths of [`Inputs::joints`](origami_policy::Inputs) and of `touch`.
pub(super) fn lengths(spec: &Spec) -> [usize; 2] {
    let frames = if spec.joint_token { spec.history.state_frames } else { 0 };
    [frames * (spec.joints + spec.torque_values()), 2 * spec.touch_frames * spec.tactile_values()]
}

/// Steps that write the tokens, in order, as rows of `tokens`.
pub(super) fn load(
    loader: &mut Loader<'_>,
    spec: &Spec,
    [joints, touch]: [Address; 2],
    tokens: Address,
    width: Axis,
) -> Result<Vec<Step>, Error> {
    let mut steps = Vec::new();
    if spec.joint_token {
        let layer = loader.dense("prefix.joints", Axis::exact(lengths(spec)[0]), width)?;
        steps.push(layer.step("senses", joints, 1, tokens));
    }
    let (tensors, fingertips @ 1..) = (loader.tensors, spec.touch_tokens()) else {
        return Ok(steps);
    };
    let features = Axis::exact(lengths(spec)[1] / fingertips);
    let inner = Axis::exact(tensors.matrix_shape("prefix.touch.in.weight")?[0]);
    let hidden = loader.device.allocate(fingertips * inner.size * Format::F32.bytes())?;
    let first = Dense { silu: true, ..loader.dense("prefix.touch.in", features, inner)? };
    steps.push(first.step("senses", touch, fingertips, hidden));

    // Each fingertip's own embedding is a second bias.
    let mut biases = tensors.floats("prefix.touch.fingertips", &[fingertips, width.size])?;
    let shared = tensors.floats("prefix.touch.out.bias", &[width.size])?;
    biases.iter_mut().zip(shared.iter().cycle()).for_each(|(bias, shared)| *bias += shared);
    let (bias, bias_pitch) = (loader.padded(&biases, width)?, width.pitch);
    let second = Dense { bias, bias_pitch, ..loader.dense("prefix.touch.out", inner, width)? };
    let after_joints = tokens.at(usize::from(spec.joint_token) * width.pitch, Format::F32);
    steps.push(second.step("senses", hidden, fingertips, after_joints));
    Ok(steps)
}
