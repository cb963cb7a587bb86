//! The device that tests run on, and ways to fill and read its memory.

use std::env;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::emulator::Emulator;
use super::numbers::{decode, encode, rms};
use crate::Gpu;
use crate::device::{Address, Chip, Device, Format};
use crate::kernels;
use crate::step::{Output, Step};

const fn chip(architecture: usize, processors: usize, shared_kib: usize) -> Chip {
    Chip {
        architecture,
        processors,
        shared_bytes: shared_kib << 10,
        skinny_products: true,
        hopper_kernels: false,
    }
}

pub const H100: Chip = chip(90, 132, 227);
pub const HOPPER: Chip = Chip { hopper_kernels: true, ..H100 };
/// AGX Orin, RTX 4090, H100, Thor and RTX 5090.
pub const CHIPS: [Chip; 5] =
    [chip(87, 16, 163), chip(89, 128, 99), H100, chip(110, 20, 227), chip(120, 170, 99)];

/// The GPU if there is one, and otherwise an emulated H100.
pub fn device() -> Box<dyn Device> {
    match Gpu::open() {
        Ok(gpu) => Box::new(gpu),
        Err(error) if env::var_os("ORIGAMI_REQUIRE_GPU").is_some() => panic!("{error}"),
        Err(_) => Box::new(Emulator::new(H100)),
    }
}

pub struct Rig {
    pub device: Box<dyn Device>,
    random: ChaCha8Rng,
}

/// Values, and their copy on the device.
pub struct Array {
    pub address: Address,
    pub values: Vec<f32>,
}

impl Rig {
    pub fn new() -> Self {
        Self { device: device(), random: ChaCha8Rng::seed_from_u64(0) }
    }

    /// For the portable kernels: the device's own chip, and one with few processors and little
    /// shared memory.
    pub fn chips(&self) -> [Chip; 2] {
        let own = Chip { hopper_kernels: false, ..self.device.chip() };
        [own, Chip { processors: 3, shared_bytes: 99 << 10, ..own }]
    }

    /// Likewise for Hopper's kernels, if the device can run them.
    pub fn hoppers(&self) -> Vec<Chip> {
        let own = Chip { hopper_kernels: true, ..self.device.chip() };
        if own.architecture == 90 { vec![own, Chip { processors: 2, ..own }] } else { Vec::new() }
    }

    /// The formats that the device can multiply in.
    pub fn formats(&self) -> Vec<Format> {
        let fp8 = self.device.chip().require_fp8().ok().map(|()| Format::E4m3);
        [Format::Bf16].into_iter().chain(fp8).collect()
    }

    /// Values between `-bound` and `bound` that the format holds exactly.
    pub fn draw(&mut self, count: usize, bound: f32, format: Format) -> Vec<f32> {
        let values: Vec<_> = (0..count).map(|_| self.random.random_range(-bound..bound)).collect();
        decode(&encode(&values, format), format)
    }

    pub fn put(&mut self, values: Vec<f32>, format: Format) -> Array {
        Array { address: self.device.upload(&encode(&values, format)).unwrap(), values }
    }

    pub fn random(&mut self, count: usize, bound: f32, format: Format) -> Array {
        let values = self.draw(count, bound, format);
        self.put(values, format)
    }

    pub fn indices(&mut self, values: &[usize]) -> Address {
        let words: Vec<_> = values.iter().map(|&value| value as u32).collect();
        self.device.upload(bytemuck::cast_slice(&words)).unwrap()
    }

    /// An array of NaN, so that a value that is never written shows.
    pub fn output(&mut self, count: usize, format: Format) -> Output {
        let poison = vec![0xff; (count * format.bytes()).next_multiple_of(16)];
        let to_stored = if format == Format::E4m3 { 24.0 } else { 1.0 };
        Output { address: self.device.upload(&poison).unwrap(), format, to_stored }
    }

    pub fn run(&mut self, steps: &[Step]) {
        let graph = self.device.record(steps).unwrap();
        self.device.run(graph).unwrap();
    }

    /// Each value must be within the format's own rounding, plus `slack` times the expected RMS.
    #[track_caller]
    pub fn expect(&mut self, output: Output, expected: &[f32], slack: f32, case: &str) {
        let bytes = (expected.len() * output.format.bytes()).next_multiple_of(16);
        let pinned = self.device.pin(bytes).unwrap();
        self.run(&[kernels::copy(output.address, pinned.address, bytes)]);
        let stored = decode(self.device.host_view(pinned), output.format);

        let (relative, smallest, largest) = match output.format {
            Format::F32 => (1e-6, 0.0, f32::MAX),
            Format::Bf16 => (1.0 / 256.0, 0.0, f32::MAX),
            Format::E4m3 => (1.0 / 16.0, 1.0 / 1024.0, 448.0),
        };
        let floor = smallest + slack * rms(expected) * output.to_stored;
        for (index, (actual, expected)) in stored.iter().zip(expected).enumerate() {
            let expected = (expected * output.to_stored).clamp(-largest, largest);
            let close = (actual - expected).abs() <= relative * expected.abs() + floor;
            assert!(close, "{case}: value {index} is {actual}, not {expected}");
        }
    }
}
