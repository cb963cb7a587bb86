//! Work for a device, as plain data.

use std::fmt;

use crate::device::{Address, Format};

#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// Its part in the network, for errors and profiles.
    pub label: &'static str,
    pub work: Work,
}

#[derive(Clone, Debug)]
pub(crate) enum Work {
    Launch(Launch),
    Product(Product),
}

#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub kernel: Kernel,
    pub blocks: [usize; 3],
    /// Neighbouring blocks that run together, and can reach each other's shared memory.
    pub cluster: usize,
    pub arguments: Vec<Argument>,
    /// What it reads that the cache will not hold. A kernel that names this also ends with two
    /// arguments for a later kernel's, which it fetches.
    pub cold: Option<(Address, usize)>,
}

/// A kernel with its sizes filled in: the unit of compilation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub name: &'static str,
    pub files: &'static [&'static str],
    pub constants: Vec<(&'static str, usize)>,
    pub threads: usize,
    pub shared_bytes: usize,
}

impl Kernel {
    /// Its whole source, on top of one definition of the machine's instructions.
    pub fn source(&self, instructions: &str) -> String {
        let define = |(name, value): &(&str, usize)| format!("constexpr int {name} = {value};\n");
        let constants: String = self.constants.iter().map(define).collect();
        let common = include_str!("../kernels/common.cuh");
        [&[instructions, &constants, common], self.files].concat().join("\n")
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Argument {
    Pointer(Address),
    Int(usize),
    Float(f32),
    Tiles(TileMap),
}

/// An array of bytes on five axes, and the tile of it that one of Hopper's copies takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TileMap {
    pub address: Address,
    pub sizes: [u64; 5],
    /// Of all axes but the first, along which bytes are neighbours.
    pub strides: [u64; 4],
    pub tile: [u32; 5],
}

/// An argument as a kernel receives it: its bytes, from the start.
#[derive(Clone, Copy)]
#[repr(C, align(128))]
pub(crate) struct Slot(pub [u64; 16]);

impl Argument {
    /// Only a device knows how it stores a map.
    pub fn slot<E>(self, encode: impl Fn(TileMap) -> Result<Slot, E>) -> Result<Slot, E> {
        let word = match self {
            Self::Pointer(address) => address.0,
            Self::Int(value) => value as u64,
            Self::Float(value) => value.to_bits().into(),
            Self::Tiles(map) => return encode(map),
        };
        Ok(Slot([word; 16]))
    }
}

/// `output[rows, outputs] = input[rows, inputs] × weightᵀ`, in real units and in bf16.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    pub weight: Matrix,
    /// In the weight's format.
    pub input: Address,
    pub rows: usize,
    pub output: Address,
}

impl Product {
    pub fn shape(&self) -> Shape {
        let Matrix { format, outputs, inputs, .. } = self.weight;
        Shape { format, rows: self.rows, outputs, inputs }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub format: Format,
    pub rows: usize,
    pub outputs: usize,
    pub inputs: usize,
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { format, rows, outputs, inputs } = self;
        write!(formatter, "{rows} rows, {inputs} inputs and {outputs} outputs in {format:?}")
    }
}

/// `[outputs, inputs]` on the device. Outputs are a multiple of 64, and inputs of 16.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix {
    pub address: Address,
    pub format: Format,
    pub outputs: usize,
    pub inputs: usize,
    /// A real weight over its stored value.
    pub scale: f32,
    /// A real input over its stored value.
    pub input_scale: f32,
}

impl Matrix {
    /// How a kernel must store this matrix's input.
    pub fn input_at(&self, address: Address) -> Output {
        Output { address, format: self.format, to_stored: self.input_scale.recip() }
    }

    /// Turns a sum of products of stored values into a real one.
    pub fn product_scale(&self) -> f32 {
        self.scale * self.input_scale
    }
}

/// Where and how a kernel stores its result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Output {
    pub address: Address,
    pub format: Format,
    pub to_stored: f32,
}

impl Output {
    pub fn unscaled(address: Address, format: Format) -> Self {
        Self { address, format, to_stored: 1.0 }
    }
}
