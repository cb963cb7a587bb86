//! What the wire drivers share.
//!
//! A driver's [`Worker`] threads own its sockets. They judge each part's freshness with a [`Pulse`]
//! and pass a [`Reading`] to the control thread, which answers through an [`Outbox`]. The control
//! thread neither locks nor allocates on either path.

mod outbox;
mod pulse;
mod reading;
mod tap;
mod worker;

pub use outbox::{Command, Outbox};
pub use pulse::Pulse;
pub use reading::{Feed, Inbox, Reading, age};
pub use tap::{Stream, Tap};
pub use worker::{POLL, Worker, lock};

use origami_robot::Robot;

/// A robot, or a part of one, at the far end of a wire.
pub trait Device: Robot {
    /// Slow values that no tick needs, each with its name and unit. This may lock and allocate.
    fn gauges(&self) -> Vec<(String, f64)> {
        Vec::new()
    }
}

/// How a driver treats its device.
#[derive(Clone, Default)]
pub struct Access {
    /// Whether it may send anything. Without this it only listens.
    pub may_send: bool,
    /// Sees every message that arrives, before it is decoded.
    pub tap: Tap,
}

impl Access {
    /// Full access, with no tap.
    pub fn drive() -> Self {
        Self { may_send: true, ..Self::default() }
    }
}
