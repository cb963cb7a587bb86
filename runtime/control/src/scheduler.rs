//! Decides when to ask for a chunk, and where to enter it.

use std::collections::VecDeque;
use std::time::Duration;

use origami_robot::{Chunk, Time};
use serde::{Deserialize, Serialize};

use crate::{Config, Fault};

/// How many latencies the delay estimate remembers.
const MEMORY: usize = 8;
/// A request leaves room for an answer this many times slower than the estimate.
const DELAY_RESERVE: f64 = 1.5;
/// The steps at a chunk's end that are best not played, since smoothing sees nothing beyond them.
const TAIL_STEPS: f64 = 2.0;
/// Times are rounded to nanoseconds, so steps that differ by less than this are the same.
const ROUNDING_STEPS: f64 = 1e-5;

/// The timing of requests and of the chunk being played.
#[derive(Debug, Serialize, Deserialize)]
pub struct Scheduler {
    config: Config,
    delay: Delay,
    /// When the request that is still open was made.
    requested: Option<Time>,
    /// Whether the answer to that request is to be played.
    is_wanted: bool,
    current: Option<Timing>,
}

/// Ties a chunk's steps to the clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Timing {
    arrival: Time,
    step_at_arrival: f64,
    replan_steps: usize,
}

impl Scheduler {
    pub fn new(config: Config) -> Self {
        Self { config, delay: Delay::new(), requested: None, is_wanted: false, current: None }
    }

    /// The steps in one tick.
    pub fn tick_steps(&self) -> f64 {
        self.config.step_rate_hz / self.config.control_rate_hz
    }

    /// How far into the current chunk `now` is, or `None` if there is none or it has run out.
    pub fn step(&self, now: Time) -> Option<f64> {
        let current = self.current?;
        let step = current.step_at_arrival + self.steps_between(current.arrival, now);
        (step <= self.last_step() + ROUNDING_STEPS).then_some(step)
    }

    /// Opens a request if one is due, and gives the delay to plan for.
    pub fn request(&mut self, now: Time) -> Option<usize> {
        if self.requested.is_some() {
            return None;
        }
        let delay = match self.step(now).zip(self.current) {
            Some((step, current)) if step + ROUNDING_STEPS < self.request_step(current) => {
                return None;
            }
            Some(_) => self.delay.worst(),
            // The answer will be played from its first step, however long it takes.
            None => 0,
        };
        (self.requested, self.is_wanted) = (Some(now), true);
        Some(delay)
    }

    /// Drops the current chunk, and the wish for the answer that is on its way.
    pub fn abandon(&mut self) {
        (self.current, self.is_wanted) = (None, false);
    }

    /// Takes the abandoned chunk up again, with the last command at `step`.
    pub fn resume(&mut self, now: Time, step: f64) {
        self.current = Some(Timing { arrival: now, step_at_arrival: step, replan_steps: 0 });
    }

    /// Whether an answer is on its way that is still wanted.
    pub fn is_expecting(&self) -> bool {
        self.requested.is_some() && self.is_wanted
    }

    /// Closes the request, whose answer is not a chunk to be played.
    pub fn close(&mut self) {
        self.requested = None;
    }

    /// Whether the open request, if any, can still be waited for.
    pub fn check(&self, now: Time) -> Result<(), Fault> {
        let timeout = self.config.answer_timeout;
        if self.latency(now) > timeout { Err(Fault::NoAnswer { timeout }) } else { Ok(()) }
    }

    /// How long the open request has waited.
    pub fn latency(&self, now: Time) -> Duration {
        now.since(self.requested.unwrap_or(now))
    }

    /// Closes the request. Unless `chunk` has expired, it takes over at the last command, one tick
    /// before `now`, and this gives its step there.
    pub fn receive(&mut self, now: Time, chunk: &Chunk) -> Option<f64> {
        let requested = self.requested.take().unwrap_or(now);
        self.delay.record((self.steps_between(requested, now) - ROUNDING_STEPS).ceil() as usize);
        let entry = match self.current.filter(|_| self.step(requested).is_some()) {
            // Steps pass only while the old chunk plays, and not while the robot waits.
            Some(old) => {
                let hand_over = self.steps_between(chunk.start, now) - self.tick_steps();
                let old_end = self.steps_between(chunk.start, old.arrival) - old.step_at_arrival
                    + self.last_step();
                hand_over.min(old_end).max(0.0)
            }
            None => 0.0,
        };
        let step_at_arrival = entry + self.tick_steps();
        if step_at_arrival > self.last_step() {
            return None;
        }
        self.current =
            Some(Timing { arrival: now, step_at_arrival, replan_steps: chunk.replan_steps });
        Some(entry)
    }

    fn request_step(&self, current: Timing) -> f64 {
        if self.delay.always_exceeds(self.last_step()) {
            // An earlier request would only be answered with steps that have been played.
            return f64::INFINITY;
        }
        let delay = self.delay.worst() as f64;
        let latest = self.last_step() - TAIL_STEPS - DELAY_RESERVE * delay - self.tick_steps();
        delay.max(current.replan_steps as f64 - delay).min(latest)
    }

    pub fn last_step(&self) -> f64 {
        (self.config.chunk_steps - 1) as f64
    }

    fn steps_between(&self, from: Time, to: Time) -> f64 {
        to.seconds_since(from) * self.config.step_rate_hz
    }
}

/// The recent latencies, in whole steps.
#[derive(Debug, Serialize, Deserialize)]
struct Delay {
    recent: VecDeque<usize>,
    answers: usize,
}

impl Delay {
    fn new() -> Self {
        Self { recent: VecDeque::with_capacity(MEMORY), answers: 0 }
    }

    fn record(&mut self, steps: usize) {
        // The first call warms caches up, so it counts only until there is a second.
        if self.answers == 1 || self.recent.len() == MEMORY {
            self.recent.pop_front();
        }
        self.recent.push_back(steps);
        self.answers += 1;
    }

    fn worst(&self) -> usize {
        self.recent.iter().copied().max().unwrap_or(0)
    }

    fn always_exceeds(&self, steps: f64) -> bool {
        self.answers > 1 && self.recent.iter().all(|&delay| delay as f64 > steps)
    }
}
