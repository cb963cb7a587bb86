//! See `hopper/product.cu`.

use super::{BARRIER_BYTES, LINE, NOTHING_UPCOMING, RING, rows_map};
use crate::device::Chip;
use crate::kernels::product::{ENDINGS, Ending, FEW_ROWS, Projection};
use crate::step::Argument::{Float, Int, Tiles};
use crate::step::{Kernel, Launch, Matrix, Output, Step, TileMap, Work};

/// For a product of many rows.
pub(in crate::kernels) const MOST_PARTS: usize = 4;
/// What one processor can receive, and what the L2 cache can give to all.
const PROCESSOR_BYTES_PER_CYCLE: usize = 52;
const CACHE_BYTES_PER_CYCLE: usize = 5500;

/// How a product is cut into tiles, and which neighbours form a cluster.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    pub teams: usize,
    pub columns: usize,
    pub parts: usize,
    pub down: usize,
    pub across: usize,
}

impl Tiling {
    /// The one with the lowest estimate, if the chip runs these kernels.
    pub fn choose(projection: &Projection, chip: Chip, may_split: bool) -> Option<Self> {
        if !chip.hopper_kernels {
            return None;
        }
        let splits: &[usize] = match (may_split, projection.rows <= FEW_ROWS) {
            (false, _) => &[1],
            (true, false) => &[1, 2, 3, MOST_PARTS],
            (true, true) => &[1, 2, 3, 4, 8, 12, 16],
        };
        let mut all = Vec::new();
        // Three teams have the registers for only half as many sums.
        for (teams, widest) in [(1, 256), (2, 256), (3, 128)] {
            for columns in (32..=widest).step_by(32) {
                for &parts in splits {
                    for (down, across) in [(1, 1), (2, 1), (1, 2)] {
                        all.push(Self { teams, columns, parts, down, across });
                    }
                }
            }
        }
        all.retain(|tiling| tiling.columns.is_multiple_of(32 * tiling.down));
        all.into_iter().min_by_key(|tiling| tiling.cycles(projection, chip))
    }

    /// An estimate for the busiest processor, which no timing has checked yet.
    fn cycles(self, projection: &Projection, chip: Chip) -> usize {
        let Self { teams, columns, parts, down, across } = self;
        let (rows, blocks) = ((64 * teams).min(projection.rows), self.blocks(projection));
        let busy = blocks.min(chip.processors);
        let multiplying = teams * (2 * columns).max(64 + columns);
        let receiving = (rows + columns) * LINE / PROCESSOR_BYTES_PER_CYCLE;
        let fetching = (rows / across + columns / down) * LINE * busy / CACHE_BYTES_PER_CYCLE;
        // The three overlap, but not perfectly.
        let line =
            multiplying.max(receiving).max(fetching) + (multiplying + receiving + fetching) / 20;
        let ending = 200 + 4 * teams * columns;
        let summing = parts * projection.rows * projection.weight.outputs / 1000;
        let meeting = 100 * down * across;
        blocks.div_ceil(chip.processors) * (self.lines(projection) * line + ending)
            + summing
            + meeting
    }

    fn lines(self, projection: &Projection) -> usize {
        row_bytes(projection.weight).div_ceil(LINE * self.parts)
    }

    fn blocks(self, projection: &Projection) -> usize {
        let high = projection.rows.div_ceil(64 * self.teams).next_multiple_of(self.down);
        let wide = projection.weight.outputs.div_ceil(self.columns).next_multiple_of(self.across);
        high * wide * self.parts
    }

    pub fn step(self, projection: &Projection, chip: Chip, ending: Ending, output: Output) -> Step {
        let Self { teams, columns, parts, down, across } = self;
        let Projection { label, weight, input, rows } = *projection;
        let (cluster, stage) = (down * across, (64 * teams + columns) * LINE);
        let blocks = self.blocks(projection).min(chip.processors / cluster * cluster);
        let turns = self.blocks(projection).div_ceil(blocks) * self.lines(projection);
        // What is left lets the short kernels on either side share the processor.
        let room = 224 << 10;
        let stages = (room.min(chip.shared_bytes - BARRIER_BYTES) / stage).min(turns).clamp(2, 16);
        let (mut constants, destination) = projection.ending(ending, output);
        constants.extend([
            ("INPUT", weight.format.bytes()),
            ("INPUTS", weight.inputs),
            ("TEAMS", teams),
            ("TILE_COLUMNS", columns),
            ("PARTS", parts),
            ("DOWN", down),
            ("ACROSS", across),
            ("HIGH", rows.div_ceil(64 * teams * down)),
            ("CLUSTERS", blocks / cluster),
            ("STAGES", stages),
            ("ONCE", (rows <= FEW_ROWS).into()),
        ]);
        let kernel = Kernel {
            name: "product",
            files: &[RING, ENDINGS, include_str!("../../../kernels/hopper/product.cu")],
            constants,
            threads: 128 * teams + 64,
            // Over half, so that an early launch cannot put two blocks on one processor.
            shared_bytes: (stages * stage + BARRIER_BYTES).max(116 << 10),
        };
        let bytes = row_bytes(weight);
        let operands = [
            rows_map(input, [rows, bytes, bytes], 64 * teams / across, 1),
            Tiles(weights_map(weight, columns / down)),
            Float(weight.product_scale()),
            Int(rows),
        ];
        let launch = Launch {
            kernel,
            blocks: [blocks, 1, 1],
            cluster,
            arguments: [&operands[..], &destination, &NOTHING_UPCOMING].concat(),
            cold: Some((weight.address, weight.outputs * bytes)),
        };
        Step { label, work: Work::Launch(launch) }
    }
}

fn row_bytes(weight: Matrix) -> usize {
    weight.inputs * weight.format.bytes()
}

/// Of each 32 rows, line 8j + 2q + e gets row 8q + 2j + e. The tensor cores give lane q the columns
/// of those lines for all j and e, which are then eight neighbours.
fn weights_map(weight: Matrix, tile_rows: usize) -> TileMap {
    let row = row_bytes(weight) as u64;
    TileMap {
        address: weight.address,
        sizes: [row, 2, 4, 4, weight.outputs as u64 / 32],
        strides: [row, 8 * row, 2 * row, 32 * row],
        tile: [LINE as u32, 2, 4, 4, tile_rows as u32 / 32],
    }
}
