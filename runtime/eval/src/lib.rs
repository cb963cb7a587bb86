//! Finds out how well a robot and its runtime work together.

pub mod capture;
pub mod rig;
