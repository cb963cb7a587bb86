//! What differs between real and virtual time: how time passes, and when the source gets to work.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use origami_robot::{Source, Time};

use crate::calibrated::TareNews;
use crate::log::Log;
use crate::planner::Planner;
use crate::real_time::{monotonic, sleep_until};
use crate::{Delay, Options, Progress};

/// How often progress is reported.
pub const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);
/// How often a thread that waits for another looks again.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

pub trait Clock {
    /// The time since the start.
    fn now(&self) -> Duration;

    /// Waits until `deadline` after the start.
    fn wait_until(&mut self, deadline: Duration);

    /// Keeps the clock at zero until `is_ready`, or for `timeout` at most. Says which came first.
    fn delay_start(&mut self, timeout: Duration, is_ready: impl Fn() -> bool) -> bool;

    /// Called after each tick, with whether it asked for a plan.
    fn end_tick(&mut self, has_asked: bool);

    /// How long the answer to a request that was made at `asked` is held back.
    fn charged_latency(&self, asked: Time) -> Duration;
}

/// The instant at which a run in real time started, shared by its threads.
#[derive(Clone, Default)]
pub struct Epoch(Arc<AtomicU64>);

impl Epoch {
    pub fn restart(&self) {
        self.0.store(monotonic().as_nanos() as u64, Ordering::Relaxed);
    }

    pub fn elapsed(&self) -> Duration {
        monotonic().saturating_sub(self.start())
    }

    fn start(&self) -> Duration {
        Duration::from_nanos(self.0.load(Ordering::Relaxed))
    }
}

/// The machine's monotonic clock, with the source on a thread of its own.
pub struct RealTime {
    pub epoch: Epoch,
    pub planner: Thread,
}

impl Clock for RealTime {
    fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    fn wait_until(&mut self, deadline: Duration) {
        sleep_until(self.epoch.start() + deadline);
    }

    fn delay_start(&mut self, timeout: Duration, is_ready: impl Fn() -> bool) -> bool {
        let is_ready = wait_for(timeout, is_ready);
        self.epoch.restart();
        is_ready
    }

    fn end_tick(&mut self, has_asked: bool) {
        if has_asked {
            self.planner.unpark();
        }
    }

    fn charged_latency(&self, _asked: Time) -> Duration {
        Duration::ZERO
    }
}

/// A clock that jumps to each deadline, and stands still while the source works.
pub struct Virtual<'a, F> {
    pub now: Duration,
    pub options: &'a Options,
    pub planner: Planner,
    pub source: &'a mut dyn Source,
    pub log: &'a mut Log,
    pub tares: TareNews,
    pub on_progress: F,
    pub next_report: Duration,
}

impl<F: FnMut(&Progress)> Clock for Virtual<'_, F> {
    fn now(&self) -> Duration {
        self.now
    }

    fn wait_until(&mut self, deadline: Duration) {
        let overslept = self.options.virtual_delays.iter().filter_map(|&delay| match delay {
            Delay::Loop { at, length } if self.now < at.elapsed() && at.elapsed() <= deadline => {
                Some(length)
            }
            _ => None,
        });
        self.now = deadline + overslept.sum::<Duration>();
    }

    fn delay_start(&mut self, _timeout: Duration, is_ready: impl Fn() -> bool) -> bool {
        is_ready()
    }

    fn end_tick(&mut self, _has_asked: bool) {
        self.log.update();
        self.tares.tell(&mut self.log.journal);
        if self.now >= self.next_report {
            self.next_report = self.now + PROGRESS_INTERVAL;
            self.log.report(&mut self.on_progress);
        }
        self.planner.serve(self.source);
    }

    fn charged_latency(&self, asked: Time) -> Duration {
        let held = self.options.virtual_delays.iter().filter_map(|&delay| match delay {
            Delay::Source { at, length } if at <= asked => Some((at + length).since(asked)),
            _ => None,
        });
        held.fold(self.options.virtual_latency, Duration::max)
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
