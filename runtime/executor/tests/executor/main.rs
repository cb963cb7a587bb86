//! Whole runs on a mock robot.

#[path = "../../../control/tests/support/allocations.rs"]
mod allocations;
#[path = "../../../control/tests/support/checker.rs"]
mod checker;
mod folding;
mod mocks;
mod playback;
mod real_time;
mod virtual_time;
