//! One layer's test-time-training memory. See `memory.cuh`.

use super::launch;
use crate::device::Address;
use crate::step::Argument::{self, Int, Pointer};
use crate::step::{Kernel, Step};

const SHARED: &str = include_str!("../../kernels/memory.cuh");
const BLOCK_ROWS: usize = 8;
const THREADS: usize = 32 * BLOCK_ROWS;

#[derive(Clone, Copy, Debug)]
pub(crate) struct FastWeights {
    pub heads: usize,
    pub size: usize,
    /// fp32 rows of queries, keys, values and rates, still without their `bias`.
    pub projected: Address,
    pub projected_pitch: usize,
    pub bias: Address,
    /// The cosine and sine of each pair's angle for this chunk.
    pub turns: Address,
    pub groups: Address,
    pub state: Address,
    pub gain: Address,
    pub shift: Address,
    /// Room for [`note_values`](Self::note_values) for each row.
    pub notes: Address,
}

impl FastWeights {
    /// The values in one head's state.
    pub fn head_values(size: usize) -> usize {
        (size + 1) * 4 * size + (4 * size + 1) * size
    }

    pub fn note_values(heads: usize, size: usize) -> usize {
        heads * 10 * size
    }

    /// The shared memory that a block needs.
    pub fn shared_bytes(size: usize) -> usize {
        (10 * size + 32) * BLOCK_ROWS * size_of::<f32>()
    }

    /// Has each group learn from its own rows, and writes what they then read as fp32.
    pub fn read(&self, rows: usize, output: Address, output_pitch: usize) -> [Step; 2] {
        let before = [self.projected, self.bias, self.turns, self.groups].map(Pointer);
        let after = [self.state, self.gain, self.shift, self.notes].map(Pointer);
        let arguments = [&before[..], &[Int(rows)], &after].concat();
        let blocks = rows.div_ceil(BLOCK_ROWS);
        let learn = self.kernel("learn", &[SHARED, include_str!("../../kernels/learn.cu")]);
        let mut recall = self.kernel("recall", &[SHARED, include_str!("../../kernels/recall.cu")]);
        recall.constants.push(("PITCH", output_pitch));
        [
            self.step(learn, blocks, &arguments),
            self.step(recall, blocks, &[&arguments[..], &[Pointer(output)]].concat()),
        ]
    }

    /// After [`read`](Self::read), writes the state that the rows marked in `writes` lead to.
    pub fn stage(&self, rows: usize, writes: Address, next: Address, spoiled: Address) -> Step {
        let kernel = self.kernel("stage", &[SHARED, include_str!("../../kernels/stage.cu")]);
        let [notes, writes, state, next, spoiled] =
            [self.notes, writes, self.state, next, spoiled].map(Pointer);
        let blocks = Self::head_values(self.size).div_ceil(THREADS);
        self.step(
            Kernel { shared_bytes: 0, ..kernel },
            blocks,
            &[notes, writes, Int(rows), state, next, spoiled],
        )
    }

    fn kernel(&self, name: &'static str, files: &'static [&'static str]) -> Kernel {
        let constants =
            vec![("HEADS", self.heads), ("SIZE", self.size), ("PROJECTED", self.projected_pitch)];
        Kernel {
            name,
            files,
            constants,
            threads: THREADS,
            shared_bytes: Self::shared_bytes(self.size),
        }
    }

    fn step(&self, kernel: Kernel, blocks: usize, arguments: &[Argument]) -> Step {
        launch(kernel.name, kernel, [blocks, self.heads, 1], arguments)
    }
}
