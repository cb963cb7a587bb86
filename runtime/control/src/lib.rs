//! Turns chunks of targets into one smooth, limited command for every tick.
//!
//! [`Controller::tick`] is the whole interface. It is told the time, and after construction it uses
//! no clock, thread, I/O or allocation, so the same inputs always give the same commands.
//!
//! The controller is the supervisor: a state machine of [`Mode`]s, fed by a monitor and by the
//! operator's [`Order`]s. While it is running, a scheduler decides when to ask for a chunk and
//! where to enter it, a smoothing spline joins it to the motion under way, and a limiter for each
//! joint has the last word.

mod axis;
mod config;
mod controller;
mod event;
mod fault;
mod keyframes;
mod limiter;
mod mode;
mod monitor;
mod motion;
mod player;
mod pursuit;
mod scheduler;
mod smoother;
mod spline;
mod supervision;
mod trajectory;

pub use config::{Config, ConfigError};
pub use controller::{Answer, Controller, Inputs, Tick};
pub use event::{Ending, Event};
pub use fault::{Fault, Part};
pub use mode::{Mode, Order};
pub use smoother::Smoother;
pub use supervision::Supervision;

#[cfg(test)]
mod tests;
