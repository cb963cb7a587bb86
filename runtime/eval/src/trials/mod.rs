//! Campaigns of trials: every policy from every start state, in turns.
//!
//! A [`Schedule`] says which trials there are, a [`Ledger`] keeps those that are done, and a
//! [`Score`] sums one policy's up.

mod attended;
mod bench;
mod contender;
mod ledger;
mod parallel;
mod schedule;
mod score;
mod smoothness;
mod trial;
mod unsmoothed;

pub use attended::{Attended, Referee};
pub use bench::{Bench, Sense};
pub use contender::{Contender, Loaded};
pub(crate) use ledger::save;
pub use ledger::{Ledger, Recordings};
pub use parallel::run_parallel;
pub use schedule::{Schedule, Turn};
pub use score::{Replans, Score};
pub use smoothness::Smoothness;
pub use trial::{Finished, Trial};
