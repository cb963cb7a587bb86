#[path = "../../tests/support/allocations.rs"]
mod allocations;
#[path = "../../tests/support/checker.rs"]
mod checker;
mod faults;
mod limiter;
mod rig;
mod scheduling;
mod smoothing;
