//! Every test here runs on the GPU if there is one, and otherwise on the emulator.

mod emulator;
mod engine;
mod episode;
mod kernels;
mod machine_code;
mod numbers;
mod rig;
