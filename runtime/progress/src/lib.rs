//! Scores a task's progress while a policy runs, and notices stalls.
//!
//! An [`Ensemble`] is what `scripts/label steam` exports. A [`Monitor`] shows it the pictures of a
//! policy's plans, on a thread of the lowest priority, and reports each [`Finding`].

mod ensemble;
mod monitor;
mod stall;
mod trail;

pub use ensemble::{Ensemble, Error};
pub use monitor::{Finding, Monitor, Pace, Totals};
pub use stall::StallRule;
