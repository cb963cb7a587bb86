//! Finds out how well a policy does its task, and how well a robot and its runtime work together.

pub mod blind;
pub mod capture;
pub mod comparison;
mod error;
pub mod marking;
pub mod rig;
pub mod statistics;
pub mod trials;

pub use error::Error;
