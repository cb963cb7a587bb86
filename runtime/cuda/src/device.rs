//! The little that the network asks of a GPU.

use crate::Error;
use crate::step::Step;

/// Memory, and recorded lists of steps. Both last as long as the device does.
pub(crate) trait Device: Send {
    fn chip(&self) -> Chip;

    /// Zeroed memory.
    fn allocate(&mut self, bytes: usize) -> Result<Address, Error>;

    /// The sum of all that `allocate` has been asked for.
    fn allocated_bytes(&self) -> u64;

    fn write(&mut self, to: Address, bytes: &[u8]) -> Result<(), Error>;

    /// Zeroed host memory that kernels can reach too.
    fn pin(&mut self, bytes: usize) -> Result<Pinned, Error>;

    fn host_view(&mut self, pinned: Pinned) -> &mut [u8];

    /// Prepares steps to be run together. It may run any of them, on the memory as it is.
    fn record(&mut self, steps: &[Step]) -> Result<Graph, Error>;

    /// Returns when the last step has finished.
    fn run(&mut self, graph: Graph) -> Result<(), Error>;

    fn upload(&mut self, bytes: &[u8]) -> Result<Address, Error> {
        let address = self.allocate(bytes.len())?;
        self.write(address, bytes)?;
        Ok(address)
    }
}

/// What the shapes of launches depend on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chip {
    /// The compute capability: 90 for sm_90.
    pub architecture: usize,
    pub processors: usize,
    /// The most shared memory that one block can have.
    pub shared_bytes: usize,
    /// Whether products of few rows go to our own kernel, and not to cuBLASLt.
    pub skinny_products: bool,
    /// Whether to use the kernels that only sm_90 can run.
    pub hopper_kernels: bool,
}

impl Chip {
    pub fn require(self, needs: &'static str, least: usize) -> Result<(), Error> {
        let architecture = self.architecture;
        if architecture < least {
            Err(Error::OldGpu { needs, least, architecture })
        } else {
            Ok(())
        }
    }

    pub fn require_fp8(self) -> Result<(), Error> {
        self.require("FP8", 89)
    }
}

/// A place that kernels can reach. The default is null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Address(pub u64);

impl Address {
    pub const NULL: Self = Self(0);

    /// The address of a value in the array that starts here.
    pub fn at(self, index: usize, format: Format) -> Self {
        Self(self.0 + (index * format.bytes()) as u64)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pinned {
    pub index: usize,
    pub address: Address,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Graph(pub usize);

/// How numbers are stored. Indices take the same room as `F32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    F32 = 4,
    Bf16 = 2,
    E4m3 = 1,
}

impl Format {
    /// Its size, which is also its name in the kernels.
    pub fn bytes(self) -> usize {
        self as usize
    }
}

/// Rounds a finite value to the nearest bf16, without a branch so that loops over it vectorise.
pub(crate) fn to_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    (bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16) as u16
}
