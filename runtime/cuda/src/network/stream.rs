//! The residual stream of a transformer, as the steps that act on it are listed.
//!
//! It stays in fp32. A branch is never added by a launch of its own: it waits for the next norm.

use crate::Error;
use crate::axis::Axis;
use crate::device::{Address, Chip, Device, Format};
use crate::kernels::{Affine, Attention, Branch, Ending, Norm, Projection};
use crate::step::{Matrix, Output, Step};

/// A transformer's sizes, and the buffers that all its layers share.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stack {
    pub width: Axis,
    pub heads: Axis,
    pub mlp: Axis,
    pub queries: Address,
    pub most_rows: usize,
    centred: bool,
    residual: Address,
    normed: Address,
    attended: Address,
    hidden: Address,
    product: Address,
    branch: Address,
}

impl Stack {
    /// `centred` tells LayerNorm from RMSNorm.
    pub fn allocate(
        device: &mut dyn Device,
        most_rows: usize,
        [width, heads, mlp]: [Axis; 3],
        centred: bool,
    ) -> Result<Self, Error> {
        let limits =
            [("width", width.pitch, Norm::WIDEST), ("head", heads.pitch, Attention::LARGEST_HEAD)];
        // Kernels index with 32 bits.
        let projected = Axis::padded(3 * heads.stored()).pitch;
        let widest = projected.max(2 * mlp.stored());
        // A memory projects to three times the width, and its rates.
        let widest = widest.max(4 * width.pitch);
        let largest = ("largest array", 2 * widest * most_rows.max(width.pitch), i32::MAX as usize);
        for (what, actual, most) in limits.into_iter().chain([largest]) {
            if actual > most {
                return Err(Error::TooLarge { what, actual, most });
            }
        }
        let branch = device.allocate(Projection::branch_bytes(most_rows, width.pitch))?;
        let mut rows_of =
            |columns, format: Format| device.allocate(most_rows * columns * format.bytes());
        Ok(Self {
            width,
            heads,
            mlp,
            most_rows,
            queries: rows_of(projected, Format::Bf16)?,
            centred,
            residual: rows_of(width.pitch, Format::F32)?,
            normed: rows_of(width.pitch, Format::F32)?,
            attended: rows_of(heads.stored(), Format::Bf16)?,
            hidden: rows_of(mlp.stored(), Format::Bf16)?,
            product: rows_of(widest, Format::Bf16)?,
            branch,
        })
    }
}

/// A matrix, and a bias that may be null.
#[derive(Clone, Copy, Debug)]
pub(super) struct Linear {
    pub weight: Matrix,
    pub bias: Address,
}

pub(super) struct Stream {
    pub steps: Vec<Step>,
    pub rows: usize,
    chip: Chip,
    pub stack: Stack,
    /// The array that holds the stream, and the row of it for each of ours.
    source: (Address, Address),
    waiting: Branch,
    /// The latest norm, whose gate is that of the next branch.
    latest: Affine,
}

impl Stream {
    /// Begins as some rows of an fp32 table.
    pub fn new(chip: Chip, stack: Stack, rows: usize, table: Address, table_rows: Address) -> Self {
        let (source, waiting, latest) = ((table, table_rows), Branch::NONE, Affine::default());
        Self { steps: Vec::new(), rows, chip, stack, source, waiting, latest }
    }

    /// Adds a bf16 array.
    pub fn add(&mut self, array: Address) {
        self.waiting = Branch::whole(array);
    }

    /// Adds a product.
    pub fn add_product(&mut self, label: &'static str, linear: Linear, input: Address) {
        let projection = Projection { label, weight: linear.weight, input, rows: self.rows };
        let (step, branch) = projection.branch(self.chip, self.stack.branch);
        self.steps.push(step);
        let Affine { gate, times, .. } = self.latest;
        self.waiting = Branch { bias: linear.bias, gate, times, ..branch };
    }

    /// Normalises the stream and multiplies it.
    pub fn project(
        &mut self,
        label: &'static str,
        affine: Affine,
        weight: Matrix,
        ending: Ending,
        output: Output,
    ) {
        let input = self.stack.normed;
        self.normalise(affine, weight.input_at(input));
        let projection = Projection { label, weight, input, rows: self.rows };
        self.steps.extend(projection.ended(self.chip, ending, output, self.stack.product));
    }

    /// Adds an attention's branch.
    pub fn attend(&mut self, attention: Attention, out: Linear) {
        let attended = self.stack.attended;
        self.steps.extend(attention.steps(self.chip, out.weight.input_at(attended)));
        self.add_product("out", out, attended);
    }

    /// Adds an MLP's branch.
    pub fn feed_forward(&mut self, affine: Affine, up: Matrix, activation: Ending, down: Linear) {
        let hidden = self.stack.hidden;
        self.project("up", affine, up, activation, down.weight.input_at(hidden));
        self.add_product("down", down, hidden);
    }

    /// Adds a product of some fp32 rows after a LayerNorm of their own.
    pub fn add_normalised(&mut self, rows: Address, affine: Affine, out: Linear) {
        let Stack { width, normed, .. } = self.stack;
        let norm = Norm {
            rows: self.rows,
            width: width.size,
            pitch: width.pitch,
            centred: true,
            source: rows,
            source_rows: Address::NULL,
            branch: Branch::NONE,
            residual: rows,
            affine,
            output: out.weight.input_at(normed),
        };
        self.steps.push(norm.step());
        self.latest = affine;
        self.add_product("out", out, normed);
    }

    /// Grows to `rows`, each a copy of the row that `sources` names. The old rows name themselves.
    pub fn fork(&mut self, rows: usize, sources: Address) {
        // Before the first norm, the stream's own table serves the new rows too.
        if self.source.0 == self.stack.residual {
            self.features(Affine::default());
            self.source.1 = sources;
        }
        self.rows = rows;
    }

    /// The normalised stream in fp32.
    pub fn features(&mut self, affine: Affine) -> Address {
        self.normalise(affine, Output::unscaled(self.stack.normed, Format::F32));
        self.stack.normed
    }

    fn normalise(&mut self, affine: Affine, output: Output) {
        let Stack { width, centred, residual, .. } = self.stack;
        let (source, source_rows) = std::mem::replace(&mut self.source, (residual, Address::NULL));
        let norm = Norm {
            rows: self.rows,
            width: width.size,
            pitch: width.pitch,
            centred,
            source,
            source_rows,
            branch: std::mem::replace(&mut self.waiting, Branch::NONE),
            residual,
            affine,
            output,
        };
        self.steps.push(norm.step());
        self.latest = affine;
    }
}
