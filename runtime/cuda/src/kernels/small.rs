//! Copies, and the small fp32 layers at the network's edges.

use super::launch;
use crate::device::Address;
use crate::step::Argument::{Int, Pointer};
use crate::step::{Kernel, Step};

/// `bytes` is a multiple of 16.
pub(crate) fn copy(from: Address, to: Address, bytes: usize) -> Step {
    let (threads, pieces) = (256, bytes / 16);
    let files = &[include_str!("../../kernels/copy.cu")];
    let kernel = Kernel { name: "copy", files, constants: Vec::new(), threads, shared_bytes: 0 };
    let arguments = [Pointer(from), Pointer(to), Int(pieces)];
    launch("inputs", kernel, [pieces.div_ceil(threads), 1, 1], &arguments)
}

/// A linear layer in fp32. Pitches are the values from one row to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dense {
    /// `[inputs, outputs]`.
    pub weight: Address,
    pub bias: Address,
    /// Zero where all rows have the same bias.
    pub bias_pitch: usize,
    pub inputs: usize,
    pub input_pitch: usize,
    pub outputs: usize,
    pub output_pitch: usize,
    pub silu: bool,
}

impl Dense {
    pub fn step(&self, label: &'static str, input: Address, rows: usize, output: Address) -> Step {
        let warps = self.inputs.div_ceil(32).min(32);
        let kernel = Kernel {
            name: "dense",
            files: &[include_str!("../../kernels/dense.cu")],
            constants: vec![
                ("WARPS", warps),
                ("INPUTS", self.inputs),
                ("INPUT_PITCH", self.input_pitch),
                ("OUTPUTS", self.outputs),
                ("OUTPUT_PITCH", self.output_pitch),
                ("BIAS_PITCH", self.bias_pitch),
                ("SILU", self.silu.into()),
            ],
            threads: 32 * warps,
            shared_bytes: 32 * warps * size_of::<f32>(),
        };
        let arguments = [input, self.weight, self.bias, output].map(Pointer);
        launch(label, kernel, [self.outputs.div_ceil(32), rows, 1], &arguments)
    }
}

/// A mixture's router. See `route.cu`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Router {
    /// `[experts, pitch]`.
    pub weight: Address,
    pub experts: usize,
    pub pitch: usize,
    /// `[rows, experts]`.
    pub shares: Address,
    /// Where they are reported too.
    pub output: Address,
    pub output_pitch: usize,
}

impl Router {
    /// Each has a thread of one block.
    pub const MOST_EXPERTS: usize = 128;

    pub fn step(&self, input: Address, rows: usize) -> Step {
        let threads = Self::MOST_EXPERTS;
        let kernel = Kernel {
            name: "route",
            files: &[include_str!("../../kernels/route.cu")],
            constants: vec![
                ("THREADS", threads),
                ("EXPERTS", self.experts),
                ("PITCH", self.pitch),
                ("OUTPUT_PITCH", self.output_pitch),
            ],
            threads,
            shared_bytes: self.experts * size_of::<f32>(),
        };
        launch(
            "route",
            kernel,
            [rows, 1, 1],
            &[input, self.weight, self.shares, self.output].map(Pointer),
        )
    }
}
