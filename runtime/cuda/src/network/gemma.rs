//! What the prefix and the expert have in common: Gemma's layer, and the keys and values between.

use origami_policy::{MixtureSpec, NetworkSizes, Spec};

use super::stream::{Linear, Stack, Stream};
use crate::Error;
use crate::axis::Axis;
use crate::device::{Address, Device, Format};
use crate::kernels::{Affine, Attention, Ending, Rotation, Router, Split};
use crate::step::{Matrix, Output};
use crate::weights::Loader;

/// Each layer's keys and values: a row for each action token, then one for each prefix token.
///
/// In that order no address depends on the prompt's length, so one graph serves the expert.
pub(crate) struct Cache {
    /// Room for all horizons twice, since coherence guidance doubles them.
    pub action_rows: usize,
    pub prefix_rows: usize,
    /// Rows of the RoPE table.
    pub positions: usize,
    pub(super) head: Axis,
    rope: Address,
    /// By slot, then by layer.
    slots: Vec<Vec<Address>>,
}

impl Cache {
    pub fn load(loader: &mut Loader<'_>, spec: &Spec, sizes: NetworkSizes) -> Result<Self, Error> {
        let (action_rows, prefix_rows) =
            (2 * spec.horizons.iter().sum::<usize>(), spec.prefix_tokens(spec.tokens.limit));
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
        let slot = |_| (0..sizes.layers).map(|_| loader.device.allocate(bytes)).collect();
        let slots =
            (0..=usize::from(spec.tokens.is_labelled())).map(slot).collect::<Result<_, _>>()?;
        Ok(Self { action_rows, prefix_rows, positions, head, rope, slots })
    }

    pub(super) fn layers(&self) -> usize {
        self.slots[0].len()
    }

    pub(super) fn slots(&self) -> usize {
        self.slots.len()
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
    pub slot: usize,
    /// The row of their first key. They see no key before it.
    pub first_row: usize,
    /// Keys that they see ahead of the prefix's, and only within their group.
    pub own_keys: usize,
    pub prefix_length: Address,
    pub positions: Address,
    pub groups: Address,
    pub has_blind_groups: bool,
    pub split: Option<Split>,
}

pub(super) struct Layer {
    index: usize,
    /// A key, a value, then the queries.
    qkv: Matrix,
    /// The attention's output, gate and up interleaved, and down. The last prefix layer has none.
    rest: Option<[Matrix; 3]>,
    /// In a mixture, whose experts lie side by side in those matrices.
    router: Option<Router>,
}

/// Reads a stack's sizes from its first layer, which may hold only a key and a value.
pub(super) fn stack(
    loader: &mut Loader<'_>,
    cache: &Cache,
    name: &str,
    most_rows: usize,
    attends: bool,
    mixture: Option<&MixtureSpec>,
) -> Result<Stack, Error> {
    let shape = |kind| loader.tensors.matrix_shape(&format!("{name}.0.{kind}.weight"));
    let [_, width] = shape("k")?;
    let up = if mixture.is_some_and(|it| it.layers.contains(&0)) { "experts.0.up" } else { "up" };
    let (queries, mlp) = if attends { (shape("q")?[0], shape(up)?[0]) } else { (1, 1) };
    let heads = Axis { groups: queries.div_ceil(cache.head.size), ..cache.head };
    let mlp = Axis { groups: mixture.map_or(1, |it| it.experts), ..Axis::padded(mlp) };
    Stack::allocate(loader.device, most_rows, [Axis::padded(width), heads, mlp], false)
}

impl Layer {
    pub fn load(
        loader: &mut Loader<'_>,
        stack: Stack,
        stack_name: &str,
        index: usize,
        attends: bool,
    ) -> Result<Self, Error> {
        let name = format!("{stack_name}.{index}");
        let blocks = if attends { std::slice::from_ref(&name) } else { &[] };
        Self::with_blocks(loader, stack, &name, index, blocks)
    }

    /// One of the expert's mixtures. Its shares are reported at `output`, which has that pitch.
    pub fn load_mixture(
        loader: &mut Loader<'_>,
        stack: Stack,
        index: usize,
        experts: usize,
        (output, output_pitch): (Address, usize),
    ) -> Result<Self, Error> {
        Error::check_below("the number of experts", experts, Router::MOST_EXPERTS + 1)?;
        let (name, width) = (format!("expert.{index}"), stack.width);
        let weight =
            loader.tensors.floats(&format!("{name}.router.weight"), &[experts, width.size])?;
        let router = Router {
            weight: loader.padded(&weight, width)?,
            experts,
            pitch: width.pitch,
            shares: loader.device.allocate(stack.most_rows * experts * Format::F32.bytes())?,
            output,
            output_pitch,
        };
        let blocks: Vec<_> =
            (0..experts).map(|expert| format!("{name}.experts.{expert}")).collect();
        Ok(Self {
            router: Some(router),
            ..Self::with_blocks(loader, stack, &name, index, &blocks)?
        })
    }

    /// `blocks` names its feed-forward blocks. With none, it ends at its key and value.
    fn with_blocks(
        loader: &mut Loader<'_>,
        Stack { width, heads, mlp, .. }: Stack,
        layer: &str,
        index: usize,
        blocks: &[String],
    ) -> Result<Self, Error> {
        let name = |kind| format!("{layer}.{kind}");
        let (head, mlp) = (Axis { groups: 1, ..heads }, Axis { groups: 1, ..mlp });
        let mut parts =
            vec![(name("k"), head.paired_places(0)), (name("v"), head.places(head.pitch))];
        if blocks.is_empty() {
            let qkv = loader.merged(&parts, 2 * head.pitch, width)?;
            return Ok(Self { index, qkv, rest: None, router: None });
        }
        parts.push((name("q"), heads.paired_places(2 * head.pitch)));
        let qkv = loader.merged(&parts, 2 * head.pitch + heads.stored(), width)?;
        let mut gate_up = Vec::new();
        for (block, start) in blocks.iter().zip((0..).step_by(2 * mlp.pitch)) {
            for (kind, first) in [("gate", start), ("up", start + 1)] {
                gate_up.push((
                    format!("{block}.{kind}"),
                    (first..).step_by(2).take(mlp.size).collect(),
                ));
            }
        }
        let downs: Vec<_> = blocks.iter().map(|block| format!("{block}.down")).collect();
        let rest = [
            loader.matrix(&name("out"), width, heads)?,
            loader.merged(&gate_up, 2 * blocks.len() * mlp.pitch, width)?,
            loader.summed(&downs, width, mlp)?,
        ];
        Ok(Self { index, qkv, rest: Some(rest), router: None })
    }

    pub fn attend(&self, stream: &mut Stream, cache: &Cache, tokens: Tokens, norm: Affine) {
        let Stack { heads, queries, .. } = stream.stack;
        let head = heads.pitch;
        let keys =
            cache.slots[tokens.slot][self.index].at(tokens.first_row * 2 * head, Format::Bf16);
        let rotation = Ending::Rotate(Rotation {
            head,
            query_columns: self.rest.map_or(0, |_| heads.stored()),
            table: cache.rope,
            positions: tokens.positions,
            cache: keys,
        });
        stream.project("qkv", norm, self.qkv, rotation, Output::unscaled(queries, Format::Bf16));
        let Some([out, ..]) = self.rest else { return };

        let attention = Attention {
            fixed_keys: tokens.own_keys,
            more_keys: tokens.prefix_length,
            most_keys: cache.action_rows + cache.prefix_rows - tokens.first_row,
            groups: tokens.groups,
            has_blind_groups: tokens.has_blind_groups,
            split: tokens.split,
            ..Attention::on_cache(queries, keys, heads, stream.rows)
        };
        stream.attend(attention, unbiased(out));
    }

    pub fn feed_forward(&self, stream: &mut Stream, norm: Affine) {
        let Some([_, gate_up, down]) = self.rest else { return };
        let mut ending = Ending::GatedGelu;
        if let Some(router) = self.router {
            // A rounded input could tip the choice of experts, so the router gets its own in fp32.
            let features = stream.features(norm);
            stream.steps.push(router.step(features, stream.rows));
            ending = Ending::RoutedGelu { shares: router.shares, experts: router.experts };
        }
        stream.feed_forward(norm, gate_up, ending, unbiased(down));
    }
}

fn unbiased(weight: Matrix) -> Linear {
    Linear { weight, bias: Address::NULL }
}
