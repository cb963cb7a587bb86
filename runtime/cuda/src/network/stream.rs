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
        let widest = projected.max(2 * mlp.pitch);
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
            queries: rows_of(projected, Format::Bf16)?,
            centred,
            residual: rows_of(width.pitch, Format::F32)?,
            normed: rows_of(width.pitch, Format::F32)?,
            attended: rows_of(heads.stored(), Format::Bf16)?,
            hidden: rows_of(mlp.pitch, Format::Bf16)?,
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
    /// Of the latest norm.
    gate: Address,
}

impl Stream {
    /// Begins as some rows of an fp32 table.
    pub fn new(chip: Chip, stack: Stack, rows: usize, table: Address, table_rows: Address) -> Self {
        let (source, waiting, gate) = ((table, table_rows), Branch::NONE, Address::NULL);
        Self { steps: Vec::new(), rows, chip, stack, source, waiting, gate }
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
        self.waiting = Branch { bias: linear.bias, gate: self.gate, ..branch };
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
        self.gate = affine.gate;
    }
}
