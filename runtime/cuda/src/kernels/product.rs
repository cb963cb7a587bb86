//! Products with a large matrix. Without Hopper's kernel: cuBLASLt's for many rows, our own for few.

use super::{Branch, hopper, launch};
use crate::device::{Address, Chip, Format};
use crate::step::Argument::{self, Float, Int, Pointer};
use crate::step::{Kernel, Matrix, Output, Product, Step, Work};

pub(super) const ENDINGS: &str = include_str!("../../kernels/ending.cuh");
/// Up to here a product is bound by its weights' bytes, and not by arithmetic.
pub(super) const FEW_ROWS: usize = 256;

/// A matrix applied to some rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Projection {
    pub label: &'static str,
    pub weight: Matrix,
    pub input: Address,
    pub rows: usize,
}

/// What becomes of a product's columns. See `ending.cuh`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ending {
    Keep,
    Gelu {
        bias: Address,
    },
    GatedGelu,
    /// The same for several experts side by side, each scaled by its share of the row.
    RoutedGelu {
        shares: Address,
        experts: usize,
    },
    Rotate(Rotation),
}

/// RoPE on a key and on the queries, which go to the output; the key and the value go to the cache.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rotation {
    pub head: usize,
    pub query_columns: usize,
    pub table: Address,
    pub positions: Address,
    pub cache: Address,
}

/// How the skinny kernel cuts a product into blocks.
#[derive(Clone, Copy, Debug)]
struct Tiling {
    rows: usize,
    columns: usize,
    parts: usize,
}

impl Projection {
    const MOST_PARTS: usize = 8;

    /// The room that [`branch`](Self::branch) needs, for up to this many rows.
    pub fn branch_bytes(rows: usize, outputs: usize) -> usize {
        let parts = rows.min(FEW_ROWS) * Self::MOST_PARTS * Format::F32.bytes();
        outputs * parts.max(rows * hopper::product::MOST_PARTS * Format::Bf16.bytes())
    }

    /// The product, through `ending`. `scratch` has room for all its columns in bf16.
    pub fn ended(&self, chip: Chip, ending: Ending, output: Output, scratch: Address) -> Vec<Step> {
        if let Some(tiling) = hopper::product::Tiling::choose(self, chip, false) {
            return vec![tiling.step(self, chip, ending, output)];
        }
        if self.is_skinny(chip) {
            return vec![self.skinny(chip, self.tiling(chip, 1), ending, output)];
        }
        match (ending, output.format) {
            (Ending::Keep, Format::Bf16) => vec![self.library(output.address)],
            _ => vec![self.library(scratch), self.finish(scratch, ending, output)],
        }
    }

    /// The product, in whatever form is cheapest for a norm to add to the residual stream.
    pub fn branch(&self, chip: Chip, address: Address) -> (Step, Branch) {
        if let Some(tiling) = hopper::product::Tiling::choose(self, chip, true) {
            let output = Output::unscaled(address, Format::Bf16);
            let step = tiling.step(self, chip, Ending::Keep, output);
            return (step, Branch { parts: tiling.parts, ..Branch::whole(address) });
        }
        if !self.is_skinny(chip) {
            return (self.library(address), Branch::whole(address));
        }
        let (tiling, format) = (self.tiling(chip, Self::MOST_PARTS), Format::F32);
        let step = self.skinny(chip, tiling, Ending::Keep, Output::unscaled(address, format));
        (step, Branch { format, parts: tiling.parts, ..Branch::whole(address) })
    }

    fn is_skinny(&self, chip: Chip) -> bool {
        chip.skinny_products && self.rows <= FEW_ROWS
    }

    fn library(&self, output: Address) -> Step {
        let Self { label, weight, input, rows } = *self;
        Step { label, work: Work::Product(Product { weight, input, rows, output }) }
    }

    fn finish(&self, product: Address, ending: Ending, output: Output) -> Step {
        let (threads, runs) = (256, 2);
        let (mut constants, destination) = self.ending(ending, output);
        constants.extend([("THREADS", threads), ("RUNS", runs)]);
        let files = &[ENDINGS, include_str!("../../kernels/finish.cu")];
        let kernel = Kernel { name: "finish", files, constants, threads, shared_bytes: 0 };
        let blocks = (self.rows * self.weight.outputs).div_ceil(threads * runs * 8);
        let arguments = [&[Pointer(product), Int(self.rows)], &destination[..]].concat();
        let label = if let Ending::Rotate(_) = ending { "rope" } else { "activation" };
        launch(label, kernel, [blocks, 1, 1], &arguments)
    }

    fn skinny(&self, chip: Chip, tiling: Tiling, ending: Ending, output: Output) -> Step {
        let stage = (tiling.rows + tiling.columns) * 128;
        // Enough to ask for a short product's weights all at once. Taking most of the shared memory
        // also keeps an early launch from putting two blocks on one processor and none on another.
        let stages = (chip.shared_bytes * 7 / 8 / stage).min(16);
        let sums = 2 * tiling.rows * (tiling.columns + 8) * Format::F32.bytes();
        let (mut constants, destination) = self.ending(ending, output);
        constants.extend([
            ("INPUT", self.weight.format.bytes()),
            ("INPUTS", self.weight.inputs),
            ("TILE_ROWS", tiling.rows),
            ("TILE_COLUMNS", tiling.columns),
            ("PARTS", tiling.parts),
            ("STAGES", stages),
        ]);
        let kernel = Kernel {
            name: "skinny",
            files: &[ENDINGS, include_str!("../../kernels/skinny.cu")],
            constants,
            threads: 256,
            shared_bytes: sums.max(stages * stage),
        };
        let operands = [
            Pointer(self.input),
            Pointer(self.weight.address),
            Float(self.weight.product_scale()),
            Int(self.rows),
        ];
        launch(self.label, kernel, self.blocks(tiling), &[&operands, &destination[..]].concat())
    }

    /// The tiling that leaves the busiest processor the fewest bytes to move.
    fn tiling(&self, chip: Chip, most_parts: usize) -> Tiling {
        let bytes = |&tiling: &Tiling| {
            let waves = self.blocks(tiling).iter().product::<usize>().div_ceil(chip.processors);
            let (rows, columns) = (tiling.rows.min(self.rows), tiling.columns);
            let row_bytes = self.weight.inputs * self.weight.format.bytes();
            let stretch = row_bytes.div_ceil(tiling.parts).next_multiple_of(128);
            // Each sum is written, and then read again.
            waves * ((rows + columns) * stretch + 2 * rows * columns * Format::F32.bytes())
        };
        let tiles = [32, 64, 128].into_iter().flat_map(|rows| [(rows, 64), (rows, 32)]);
        let split =
            |(rows, columns)| (1..=most_parts).map(move |parts| Tiling { rows, columns, parts });
        tiles.flat_map(split).min_by_key(bytes).expect("there is always a tiling")
    }

    fn blocks(&self, tiling: Tiling) -> [usize; 3] {
        [self.rows.div_ceil(tiling.rows), self.weight.outputs / tiling.columns, tiling.parts]
    }

    /// The constants of `ending.cuh`, and the fields of its `Destination`.
    pub(super) fn ending(
        &self,
        ending: Ending,
        output: Output,
    ) -> (Vec<(&'static str, usize)>, [Argument; 5]) {
        let null = Address::NULL;
        let unused =
            Rotation { head: 8, query_columns: 0, table: null, positions: null, cache: null };
        let (number, Rotation { head, query_columns, table, positions, cache }) = match ending {
            Ending::Keep => (0, unused),
            Ending::Gelu { bias } => (1, Rotation { table: bias, ..unused }),
            Ending::GatedGelu => (2, unused),
            Ending::Rotate(rotation) => (3, rotation),
            Ending::RoutedGelu { shares, experts } => {
                (4, Rotation { table: shares, head: self.weight.outputs / experts, ..unused })
            }
        };
        let constants = vec![
            ("ENDING", number),
            ("COLUMNS", self.weight.outputs),
            ("HEAD", head),
            ("QUERIES", query_columns),
            ("OUTPUT", output.format.bytes()),
        ];
        let [address, cache, table, positions] =
            [output.address, cache, table, positions].map(Pointer);
        (constants, [address, cache, table, positions, Float(output.to_stored)])
    }
}
