//! Attention, split over its keys where the queries alone cannot fill the chip.

use super::{hopper, launch};
use crate::Error;
use crate::axis::Axis;
use crate::device::{Address, Chip, Device, Format};
use crate::step::Argument::{Float, Int, Pointer};
use crate::step::{Kernel, Output, Step};

pub(super) const SOFTMAX: &str = include_str!("../../kernels/softmax.cuh");

/// See `attention.cu`. Queries, keys and values are bf16, and pitches count values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attention {
    /// The stored size of a head, a multiple of 8.
    pub head: usize,
    pub scale: f32,
    /// Sets of queries that each have keys of their own, as many as they are.
    pub pictures: usize,
    pub key_heads: usize,
    /// Queries that each token has for one key head.
    pub sharing: usize,
    /// Tokens that ask, in each picture.
    pub tokens: usize,
    pub queries: Address,
    pub query_pitch: usize,
    pub query_bias: Address,
    pub keys: Address,
    pub values: Address,
    pub key_pitch: usize,
    pub fixed_keys: usize,
    pub more_keys: Address,
    /// The rows that the keys' array has.
    pub most_keys: usize,
    pub groups: Address,
    /// Whether a negative group hides all but the fixed keys.
    pub has_blind_groups: bool,
    /// Only for one picture with one key head.
    pub split: Option<Split>,
}

/// Room for the parts of a split attention.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Split {
    most_parts: usize,
    means: Address,
    log_totals: Address,
}

impl Split {
    pub fn allocate(
        device: &mut dyn Device,
        queries: usize,
        head: usize,
        most_keys: usize,
    ) -> Result<Self, Error> {
        // A shorter part would spend more on its queries and its result than on its keys.
        let most_parts = (most_keys / 64).clamp(1, 16);
        Ok(Self {
            most_parts,
            means: device.allocate(most_parts * queries * head * Format::Bf16.bytes())?,
            log_totals: device.allocate(most_parts * queries * Format::F32.bytes())?,
        })
    }
}

impl Attention {
    /// A warp's queries and sums must fit in its registers.
    pub const LARGEST_HEAD: usize = 256;

    /// Within each picture, where a row of `qkv` holds all queries, then all keys, then all values.
    pub fn of_pictures(
        qkv: Address,
        pitch: usize,
        heads: Axis,
        pictures: usize,
        tokens: usize,
    ) -> Self {
        let [keys, values] = [1, 2].map(|kind| qkv.at(kind * heads.stored(), Format::Bf16));
        Self {
            pictures,
            key_heads: heads.groups,
            sharing: 1,
            query_pitch: pitch,
            values,
            key_pitch: pitch,
            fixed_keys: tokens,
            ..Self::on_cache(qkv, keys, heads, tokens)
        }
    }

    /// On a cache whose rows each hold a key, then a value. It sees none until they are counted.
    pub fn on_cache(queries: Address, cache: Address, heads: Axis, tokens: usize) -> Self {
        Self {
            head: heads.pitch,
            scale: (heads.size as f32).sqrt().recip(),
            pictures: 1,
            key_heads: 1,
            sharing: heads.groups,
            tokens,
            queries,
            query_pitch: heads.pitch,
            query_bias: Address::NULL,
            keys: cache,
            values: cache.at(heads.pitch, Format::Bf16),
            key_pitch: 2 * heads.pitch,
            fixed_keys: 0,
            more_keys: Address::NULL,
            most_keys: tokens,
            groups: Address::NULL,
            has_blind_groups: false,
            split: None,
        }
    }

    pub fn steps(&self, chip: Chip, output: Output) -> Vec<Step> {
        let in_teams = hopper::attention::serves(self, chip);
        // Blocks are as small as still gives a single wave, but have a warp for each tensor core.
        let all_warps = self.count().div_ceil(16) * self.pictures * self.key_heads;
        let warps = all_warps.div_ceil(chip.processors).clamp(4, 8);
        let warps = if in_teams { warps.next_multiple_of(4) } else { warps };
        let attend = |parts, output, logs| match in_teams {
            true => hopper::attention::step(self, warps / 4, parts, output, logs),
            false => self.attend(chip, warps, parts, output, logs),
        };
        let room = chip.processors / self.count().div_ceil(16 * warps);
        let Some(split) = self.split.filter(|split| split.most_parts.min(room) > 1) else {
            return vec![attend(1, output, Address::NULL)];
        };
        let parts = split.most_parts.min(room);
        let means = Output::unscaled(split.means, Format::Bf16);
        vec![attend(parts, means, split.log_totals), self.merge(split, parts, output)]
    }

    pub(super) fn count(&self) -> usize {
        self.tokens * self.sharing
    }

    fn attend(
        &self,
        chip: Chip,
        warps: usize,
        parts: usize,
        output: Output,
        logs: Address,
    ) -> Step {
        let blocks = [self.count().div_ceil(16 * warps), parts, self.pictures * self.key_heads];
        // With small heads and short tiles, two blocks fit in a processor's registers.
        let paired = self.head <= 80 && blocks.iter().product::<usize>() > chip.processors;
        let tile = if paired || self.head > 128 { 32 } else { 64 };
        let line = self.head.div_ceil(16) * 32 + 16;
        let (stage, last_stage) = (2 * tile * line, (2 * tile).max(16 * warps) * line);
        let stages = (1 + (chip.shared_bytes - last_stage) / stage).min(4);
        let kernel = Kernel {
            name: "attention",
            files: &[SOFTMAX, include_str!("../../kernels/attention.cu")],
            constants: vec![
                ("WARPS", warps),
                ("RESIDENT", 1 + usize::from(paired)),
                ("TILE", tile),
                ("STAGES", stages),
                ("PARTS", parts),
                ("HEAD", self.head),
                ("KEY_HEADS", self.key_heads),
                ("SHARING", self.sharing),
                ("QUERY_PITCH", self.query_pitch),
                ("KEY_PITCH", self.key_pitch),
                ("BIASED", (self.query_bias != Address::NULL).into()),
                ("GROUPED", (self.groups != Address::NULL).into()),
                ("BLIND", self.has_blind_groups.into()),
                ("OUTPUT", output.format.bytes()),
            ],
            threads: 32 * warps,
            shared_bytes: (stages - 1) * stage + last_stage,
        };
        let arguments = [
            Pointer(self.queries),
            Pointer(self.query_bias),
            Pointer(self.keys),
            Pointer(self.values),
            Int(self.count()),
            Int(self.fixed_keys),
            Pointer(self.more_keys),
            Pointer(self.groups),
            Float(self.scale),
            Pointer(output.address),
            Pointer(logs),
            Float(output.to_stored),
        ];
        launch("attention", kernel, blocks, &arguments)
    }

    fn merge(&self, split: Split, parts: usize, output: Output) -> Step {
        let threads = 256;
        let kernel = Kernel {
            name: "merge",
            files: &[include_str!("../../kernels/merge.cu")],
            constants: vec![
                ("THREADS", threads),
                ("PARTS", parts),
                ("HEAD", self.head),
                ("OUTPUT", output.format.bytes()),
            ],
            threads,
            shared_bytes: 0,
        };
        let arguments = [
            Pointer(split.means),
            Pointer(split.log_totals),
            Int(self.count()),
            Pointer(output.address),
            Float(output.to_stored),
        ];
        launch(
            "merge",
            kernel,
            [(self.count() * self.head).div_ceil(8 * threads), 1, 1],
            &arguments,
        )
    }
}
