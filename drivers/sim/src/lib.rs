//! A simulated North at a crease bench: a test bench for the runtime, not paper physics.
//!
//! [`Simulator`] is the robot and [`Teacher`] a scripted source that does its task. A sheet lies at
//! a pose that only the cameras show and at heights that only touch reveals, so a run succeeds only
//! if pictures, touch and commands all reach the right place in time.
//!
//! The bench's frame is in metres: x to the robot's right, y away from it, z up.

mod bench;
mod cameras;
mod hand;
mod mishaps;
mod servos;
mod sheet;
mod simulator;
mod teacher;
#[cfg(test)]
mod tests;
mod touch;

pub use bench::Progress;
pub use mishaps::{Mishap, Unlucky};
pub use sheet::CREASES;
pub use simulator::Simulator;
pub use teacher::Teacher;
