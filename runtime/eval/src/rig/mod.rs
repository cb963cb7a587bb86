//! One suite of scenarios that runs unchanged on the emulator and on hardware.
//!
//! Every motion goes through the runtime's own loop and supervisor. Where a scenario needs a finger
//! pressed or a cable pulled, it asks a [`Helper`], and judges only what the drivers then report.

mod finding;
mod helper;
mod links;
mod motion;
mod report;
mod soak;
mod stop;
mod suite;
#[cfg(test)]
mod tests;
mod touch;
mod tracking;

pub use finding::{Finding, Verdict};
pub use helper::Helper;
pub use links::{Link, SETTLING, listen};
pub use report::{html, junit};
pub use soak::Soak;
pub use suite::{RigError, Scenario, Suite};
