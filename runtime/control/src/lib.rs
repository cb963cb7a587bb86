//! Turns chunks of targets into one smooth, limited command for every tick.
//!
//! [`Controller::tick`] is the whole interface. It is told the time, and after construction it uses
//! no clock, thread, I/O or allocation, so the same inputs always give the same commands.
//!
//! A scheduler decides when to ask for a chunk and where to enter it, a smoothing spline joins it
//! to the motion under way, and a limiter for each joint has the last word.

mod config;
mod controller;
mod event;
mod keyframes;
mod limiter;
mod motion;
mod pursuit;
mod scheduler;
mod smoother;
mod spline;
mod trajectory;

pub use config::{Config, ConfigError};
pub use controller::{Controller, Inputs, Tick};
pub use event::{Ending, Event, Fault};
pub use smoother::Smoother;

#[cfg(test)]
mod tests;
