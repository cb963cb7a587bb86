//! Adds up what the control loop reports, away from the control thread.

use std::collections::BTreeMap;
use std::time::Duration;

use origami_control::{Ending, Event};
use origami_robot::Time;

use crate::queue::Receiver;
use crate::{Latency, Progress};

/// What the control loop reports.
#[derive(Clone, Copy, Debug)]
pub enum Entry {
    /// A command was sent. Its values come along if they are to be kept.
    Command {
        time: Time,
        missed_before: u64,
    },
    Event {
        time: Time,
        event: Event,
    },
}

/// The totals of a run so far.
pub struct Log {
    entries: Receiver<Entry>,
    pub progress: Progress,
    pub commands: Vec<f64>,
    pub paused: Duration,
    paused_since: Option<Time>,
    /// Latencies are whole ticks, so counting each value keeps this small in a long run.
    latencies: BTreeMap<Duration, u64>,
}

impl Log {
    pub fn new(entries: Receiver<Entry>) -> Self {
        Self {
            entries,
            progress: Progress::default(),
            commands: Vec::new(),
            paused: Duration::ZERO,
            paused_since: None,
            latencies: BTreeMap::new(),
        }
    }

    /// Takes in every entry that is waiting.
    pub fn update(&mut self) -> &Progress {
        while let Some((entry, command)) = self.entries.receive() {
            self.commands.extend_from_slice(command);
            match entry {
                Entry::Command { time, missed_before } => {
                    self.progress.time = time;
                    self.progress.ticks += 1;
                    self.progress.missed_ticks += missed_before;
                }
                Entry::Event { time, event } => self.count(time, event),
            }
        }
        &self.progress
    }

    pub fn latency(&self) -> Option<Latency> {
        Latency::of(&self.latencies)
    }

    fn count(&mut self, time: Time, event: Event) {
        match event {
            Event::Accepted { latency, .. } => {
                self.progress.replans += 1;
                self.count_latency(latency);
                self.end_pause(time);
            }
            Event::Expired { latency } => self.count_latency(latency),
            Event::RanOut => {
                self.progress.pauses += 1;
                self.paused_since = Some(time);
            }
            // Waiting to hear that there is nothing more delayed no motion.
            Event::Stopping(Ending::Finished) => {
                self.progress.pauses -= u64::from(self.paused_since.take().is_some());
            }
            Event::Stopping(_) => self.end_pause(time),
            Event::Requested { .. } | Event::Stopped(_) => {}
        }
    }

    fn count_latency(&mut self, latency: Duration) {
        // Drops the nanosecond by which tick times are rounded.
        let latency = Duration::from_micros((latency.as_secs_f64() * 1e6).round() as u64);
        self.progress.latency = Some(latency);
        *self.latencies.entry(latency).or_default() += 1;
    }

    fn end_pause(&mut self, time: Time) {
        if let Some(start) = self.paused_since.take() {
            self.paused += time.elapsed() - start.elapsed();
        }
    }
}
