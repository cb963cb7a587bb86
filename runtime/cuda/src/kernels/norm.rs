//! The residual sum and the norm after it, in one launch.

use super::launch;
use crate::device::{Address, Format};
use crate::step::Argument::{Float, Pointer};
use crate::step::{Kernel, Output, Step};

/// See `normalise.cu`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Norm {
    pub rows: usize,
    pub width: usize,
    pub pitch: usize,
    /// LayerNorm, and not RMSNorm.
    pub centred: bool,
    pub source: Address,
    pub source_rows: Address,
    pub branch: Branch,
    pub residual: Address,
    pub affine: Affine,
    pub output: Output,
}

/// What a layer adds to the residual stream, in `parts` arrays that are yet to be summed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Branch {
    pub address: Address,
    pub format: Format,
    pub parts: usize,
    pub bias: Address,
    pub gate: Address,
    /// Of the gate.
    pub times: Option<Times>,
}

/// Gives each row its own entry in a table of vectors.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Times {
    /// Each row's entry.
    pub rows: Address,
    /// The values from one entry to the next.
    pub pitch: usize,
}

impl Branch {
    pub const NONE: Self = Self { parts: 0, ..Self::whole(Address::NULL) };

    /// One bf16 array, with no bias and no gate.
    pub const fn whole(address: Address) -> Self {
        Self {
            address,
            format: Format::Bf16,
            parts: 1,
            bias: Address::NULL,
            gate: Address::NULL,
            times: None,
        }
    }
}

/// A norm's vectors. Any may be null.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Affine {
    pub scale: Address,
    pub shift: Address,
    /// For the branch that reads this norm's output.
    pub gate: Address,
    pub times: Option<Times>,
}

impl Norm {
    /// A whole row lies in the registers of one block.
    pub const WIDEST: usize = 8 * 1024;

    pub fn step(&self) -> Step {
        let values = if self.pitch > 1024 { 8 } else { 4 };
        let threads = (self.pitch / values).next_multiple_of(32);
        let kernel = Kernel {
            name: "normalise",
            files: &[include_str!("../../kernels/normalise.cu")],
            constants: vec![
                ("THREADS", threads),
                ("VALUES", values),
                ("WIDTH", self.width),
                ("PITCH", self.pitch),
                ("CENTRED", self.centred.into()),
                ("BRANCH", self.branch.format.bytes()),
                ("PARTS", self.branch.parts),
                ("NORM_TIME_PITCH", self.affine.times.unwrap_or_default().pitch),
                ("GATE_TIME_PITCH", self.branch.times.unwrap_or_default().pitch),
                ("OUTPUT", self.output.format.bytes()),
            ],
            threads,
            shared_bytes: 2 * 32 * size_of::<f32>(),
        };
        let arguments = [
            Pointer(self.source),
            Pointer(self.source_rows),
            Pointer(self.branch.address),
            Pointer(self.branch.bias),
            Pointer(self.branch.gate),
            Pointer(self.residual),
            Pointer(self.affine.scale),
            Pointer(self.affine.shift),
            Pointer(self.affine.times.or(self.branch.times).unwrap_or_default().rows),
            Pointer(self.output.address),
            Float(self.output.to_stored),
        ];
        launch("norm", kernel, [self.rows, 1, 1], &arguments)
    }
}
