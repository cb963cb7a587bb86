//! What differs between real and virtual time: how time passes, and when the source gets to work.

use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use origami_robot::Source;

use crate::Progress;
use crate::log::Log;
use crate::planner::Planner;

/// How often progress is reported.
pub const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);
/// How often a thread that waits for another looks again.
pub const POLL_INTERVAL: Duration = Duration::from_millis(2);

pub trait Clock {
    /// The time since the start.
    fn now(&self) -> Duration;

    /// Waits until `deadline` after the start.
    fn wait_until(&mut self, deadline: Duration);

    /// Keeps the clock at zero until `is_ready`, or for `timeout` at most. Says which came first.
    fn delay_start(&mut self, timeout: Duration, is_ready: impl Fn() -> bool) -> bool;

    /// Called after each tick, with whether it asked for a plan.
    fn end_tick(&mut self, has_asked: bool);

    /// How long after its request an answer is held back.
    fn charged_latency(&self) -> Duration;
}

/// The machine's monotonic clock, with the source on a thread of its own.
pub struct RealTime {
    pub start: Instant,
    pub planner: Thread,
}

impl Clock for RealTime {
    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn wait_until(&mut self, deadline: Duration) {
        thread::sleep(deadline.saturating_sub(self.now()));
    }

    fn delay_start(&mut self, timeout: Duration, is_ready: impl Fn() -> bool) -> bool {
        let is_ready = wait_for(timeout, is_ready);
        self.start = Instant::now();
        is_ready
    }

    fn end_tick(&mut self, has_asked: bool) {
        if has_asked {
            self.planner.unpark();
        }
    }

    fn charged_latency(&self) -> Duration {
        Duration::ZERO
    }
}

/// A clock that jumps to each deadline, and stands still while the source works.
pub struct Virtual<'a, F> {
    pub now: Duration,
    pub latency: Duration,
    pub planner: Planner,
    pub source: &'a mut dyn Source,
    pub log: &'a mut Log,
    pub on_progress: F,
    pub next_report: Duration,
}

impl<F: FnMut(&Progress)> Clock for Virtual<'_, F> {
    fn now(&self) -> Duration {
        self.now
    }

    fn wait_until(&mut self, deadline: Duration) {
        self.now = deadline;
    }

    fn delay_start(&mut self, _timeout: Duration, is_ready: impl Fn() -> bool) -> bool {
        is_ready()
    }

    fn end_tick(&mut self, _has_asked: bool) {
        let progress = self.log.update();
        if self.now >= self.next_report {
            self.next_report = self.now + PROGRESS_INTERVAL;
            (self.on_progress)(progress);
        }
        self.planner.serve(self.source);
    }

    fn charged_latency(&self) -> Duration {
        self.latency
    }
}

/// Waits until `is_done`, or for `timeout` at most, and says whether it is done.
pub fn wait_for(timeout: Duration, is_done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() && start.elapsed() < timeout {
        thread::sleep(POLL_INTERVAL);
    }
    is_done()
}
