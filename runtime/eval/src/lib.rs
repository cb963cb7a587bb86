//! Finds out how well a policy does its task, and how well a robot and its runtime work together.

pub mod capture;
mod error;
pub mod rig;
mod spreadsheet;
pub mod statistics;
pub mod trials;

pub use error::Error;
