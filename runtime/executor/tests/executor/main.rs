//! Whole runs on a mock robot.

#[path = "../../../control/tests/support/allocations.rs"]
mod allocations;
mod calibration;
mod campaign;
#[path = "../../../control/tests/support/checker.rs"]
mod checker;
mod clockwork;
mod folding;
mod mocks;
mod operator;
mod playback;
mod real_time;
mod records;
mod supervision;
mod tap;
mod virtual_time;
