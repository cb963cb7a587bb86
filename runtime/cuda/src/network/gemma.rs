//! What the prefix and the expert have in common: Gemma's layer, and the keys and values between.

use origami_policy::{NetworkSizes, Spec};

use super::stream::{Linear, Stack, Stream};
use crate::Error;
use crate::axis::Axis;
use crate::device::{Address, Device, Format};
use crate::kernels::{Affine, Attention, Ending, Rotation, Split};
use crate::step::{Matrix, Output};
use crate::weights::Loader;

/// Each layer's keys and values: a row for each action token, then one for each prefix token.
///
/// In that order no address depends on the prompt's length, so one graph serves the expert.
pub(crate) struct Cache {
    pub action_rows: usize,
    pub prefix_rows: usize,
    /// Rows of the RoPE table.
    pub positions: usize,
    pub(super) head: Axis,
    rope: Address,
    layers: Vec<Address>,
}

impl Cache {
    pub fn load(loader: &mut Loader<'_>, spec: &Spec, sizes: NetworkSizes) -> Result<Self, Error> {
        let (action_rows, prefix_rows) =
            (spec.horizons.iter().sum(), spec.prefix_tokens(spec.tokens.limit));
        let (tensors, head) = (loader.tensors, Axis::heads(1, sizes.head_size));
        let [positions, pairs] = tensors.matrix_shape("rope.cos")?;
        if positions < prefix_rows || 2 * pairs != head.size {
            let expected = format!("one for {prefix_rows} positions and a head of {}", head.size);
            return Err(tensors.misfit("rope.cos", expected));
        }
        let cos = tensors.floats("rope.cos", &[positions, pairs])?;
        let sin = tensors.floats("rope.sin", &[positions, pairs])?;
        let turns: Vec<_> = cos.into_iter().zip(sin).flat_map(<[f32; 2]>::from).collect();
        let rope = loader.padded(&turns, head)?;

        let bytes = (action_rows + prefix_rows) * 2 * head.pitch * Format::Bf16.bytes();
        let layers = (0..sizes.layers).map(|_| loader.device.allocate(bytes));
        let layers = layers.collect::<Result<_, _>>()?;
        Ok(Self { action_rows, prefix_rows, positions, head, rope, layers })
    }

    pub(super) fn layers(&self) -> usize {
        self.layers.len()
    }

    /// Room for the attention of all action tokens, each with this many heads.
    pub(super) fn split(&self, device: &mut dyn Device, heads: usize) -> Result<Split, Error> {
        let keys = self.action_rows + self.prefix_rows;
        Split::allocate(device, self.action_rows * heads, self.head.pitch, keys)
    }
}

/// How one stack's tokens use the cache. Addresses are of indices on the device.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tokens {
    /// The row of their first key. They see no key before it.
    pub first_row: usize,
    /// Keys that they see ahead of the prefix's, and only within their group.
    pub own_keys: usize,
    pub prefix_length: Address,
    pub positions: Address,
    pub groups: Address,
    pub split: Option<Split>,
}

pub(super) struct Layer {
    index: usize,
    /// A key, a value, then the queries.
    qkv: Matrix,
    /// The attention's output, gate and up interleaved, and down. The last prefix layer has none.
    rest: Option<[Matrix; 3]>,
}

/// Reads a stack's sizes from its first layer, which may hold only a key and a value.
pub(super) fn stack(
    loader: &mut Loader<'_>,
    cache: &Cache,
    name: &str,
    most_rows: usize,
    attends: bool,
) -> Result<Stack, Error> {
    let shape = |kind| loader.tensors.matrix_shape(&format!("{name}.0.{kind}.weight"));
    let [_, width] = shape("k")?;
    let (queries, mlp) = if attends { (shape("q")?[0], shape("up")?[0]) } else { (1, 1) };
    let heads = Axis { groups: queries.div_ceil(cache.head.size), ..cache.head };
    Stack::allocate(
        loader.device,
        most_rows,
        [Axis::padded(width), heads, Axis::padded(mlp)],
        false,
    )
}

impl Layer {
    pub fn load(
        loader: &mut Loader<'_>,
        Stack { width, heads, mlp, .. }: Stack,
        stack_name: &str,
        index: usize,
        attends: bool,
    ) -> Result<Self, Error> {
        let name = |kind| format!("{stack_name}.{index}.{kind}");
        let head = Axis { groups: 1, ..heads };
        let mut parts =
            vec![(name("k"), head.paired_places(0)), (name("v"), head.places(head.pitch))];
        if !attends {
            return Ok(Self {
                index,
                qkv: loader.merged(&parts, 2 * head.pitch, width)?,
                rest: None,
            });
        }
        parts.push((name("q"), heads.paired_places(2 * head.pitch)));
        let qkv = loader.merged(&parts, 2 * head.pitch + heads.stored(), width)?;
        let alternate = |kind, first| (name(kind), (first..2 * mlp.size).step_by(2).collect());
        let rest = [
            loader.matrix(&name("out"), width, heads)?,
            loader.merged(&[alternate("gate", 0), alternate("up", 1)], 2 * mlp.pitch, width)?,
            loader.matrix(&name("down"), width, mlp)?,
        ];
        Ok(Self { index, qkv, rest: Some(rest) })
    }

    pub fn apply(&self, stream: &mut Stream, cache: &Cache, tokens: Tokens, norms: [Affine; 2]) {
        let Stack { heads, queries, .. } = stream.stack;
        let head = heads.pitch;
        let keys = cache.layers[self.index].at(tokens.first_row * 2 * head, Format::Bf16);
        let rotation = Ending::Rotate(Rotation {
            head,
            query_columns: self.rest.map_or(0, |_| heads.stored()),
            table: cache.rope,
            positions: tokens.positions,
            cache: keys,
        });
        stream.project(
            "qkv",
            norms[0],
            self.qkv,
            rotation,
            Output::unscaled(queries, Format::Bf16),
        );
        let Some([out, gate_up, down]) = self.rest else { return };

        let attention = Attention {
            fixed_keys: tokens.own_keys,
            more_keys: tokens.prefix_length,
            groups: tokens.groups,
            split: tokens.split,
            ..Attention::on_cache(queries, keys, heads, stream.rows)
        };
        let unbiased = |weight| Linear { weight, bias: Address::NULL };
        stream.attend(attention, unbiased(out));
        stream.feed_forward(norms[1], gate_up, Ending::GatedGelu, unbiased(down));
    }
}
