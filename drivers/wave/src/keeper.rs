//! The slow jobs on a hand's control port, done on a thread of their own: starting the hand, asking
//! why it stopped, and clearing its faults.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use origami_link::lock;

use crate::client::Client;
use crate::tracker::Tracker;
use crate::wire::{FaultCode, Order};
use crate::{Error, Wanted};

/// What the control thread asks for.
#[derive(Default)]
pub struct Requests {
    pub start: AtomicBool,
    pub reset: AtomicBool,
}

pub struct Keeper {
    pub wanted: Wanted,
    pub address: SocketAddr,
    pub tracker: Arc<Mutex<Tracker>>,
    pub requests: Arc<Requests>,
    /// Whether the hand has had our settings, so that it need not let go to get them again.
    pub is_configured: bool,
}

impl Keeper {
    /// Does whatever is due.
    pub fn step(&mut self) {
        if self.requests.reset.swap(false, Ordering::AcqRel) {
            // A hand that cannot be reached now is stale, and is tried again at the next start.
            let code = self.clear().ok();
            self.change(|tracker| {
                (tracker.started, tracker.stopped, tracker.trouble) = (None, None, None);
                tracker.code = code.unwrap_or(tracker.code);
            });
        }
        if self.requests.start.swap(false, Ordering::AcqRel) {
            let result = self.start();
            self.change(|tracker| match result {
                Ok(()) => tracker.started = Some(Instant::now()),
                Err(Error::Refused { .. }) => tracker.trouble = Some("the hand refuses to start"),
                Err(_) => tracker.trouble = Some("the hand's control port does not answer"),
            });
        }
        let is_unexplained = {
            let tracker = lock(&self.tracker);
            tracker.stopped.is_some() && tracker.trouble.is_none()
        };
        if is_unexplained && let Ok(code) = self.connect().and_then(|client| client.fault()) {
            self.change(|tracker| tracker.code = code);
        }
    }

    fn start(&mut self) -> Result<(), Error> {
        let client = self.connect()?;
        if !(self.is_configured && client.is(Order::GET_RUNNING)?) {
            client.start(self.wanted.speed, self.wanted.current)?;
            self.is_configured = true;
        }
        Ok(())
    }

    /// Gives the fault that still stands afterwards.
    fn clear(&self) -> Result<FaultCode, Error> {
        let client = self.connect()?;
        if client.fault()?.is_serious() {
            client.clear_faults()?;
        }
        let code = client.fault()?;
        if !code.is_serious() {
            client.stream_joints()?;
        }
        Ok(code)
    }

    fn connect(&self) -> Result<Client, Error> {
        Client::connect(self.address, self.wanted.serial)
    }

    fn change(&self, change: impl FnOnce(&mut Tracker)) {
        let mut tracker = lock(&self.tracker);
        change(&mut tracker);
        tracker.publish();
    }
}
