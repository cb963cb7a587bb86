//! The policy engine on an NVIDIA GPU. CUDA's libraries are loaded when first needed, never linked.
//!
//! [`Gpu::open`] says whether this machine can run it, and [`CudaEngine`] runs a bundle.
//!
//! `weights` lays a bundle's tensors out on the device. `network` describes each pass as a list of
//! steps, which `kernels` makes: cuBLASLt products, and launches of the CUDA C++ in `kernels/`.
//! A `Device` records such a list once and replays it. `gpu` is the real one; tests have another.

mod axis;
mod device;
mod engine;
mod error;
mod gpu;
mod kernels;
mod network;
mod step;
#[cfg(test)]
mod tests;
mod weights;

pub use engine::{CudaEngine, StepTime};
pub use error::Error;
pub use gpu::Gpu;
