use std::collections::BTreeMap;
use std::time::Duration;

use origami_robot::{Outcome, Time};

/// How a run went.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// How it ended.
    pub outcome: Outcome,
    /// The cause in words, if the runtime stopped the robot.
    pub fault: Option<String>,
    /// The time of the last tick.
    pub time: Time,
    /// Ticks in a second.
    pub control_rate_hz: f64,
    /// Commands sent.
    pub ticks: u64,
    /// Ticks skipped because the loop woke too late for them.
    pub missed_ticks: u64,
    /// Chunks that took over, the first included.
    pub replans: u64,
    /// How often a chunk ran out before the next one came, so that the robot had to brake.
    pub pauses: u64,
    /// The length of those pauses together.
    pub paused: Duration,
    /// From a request to the tick that took its chunk in. `None` if no chunk came.
    pub latency: Option<Latency>,
    /// The joints that were held at a position limit, the longest first.
    pub held_at_limit: Vec<HeldJoint>,
    /// What was sent, `[ticks, joints]`, if [`Options::keep_commands`](crate::Options) was set.
    pub commands: Vec<f64>,
}

/// A distribution of latencies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Latency {
    /// The median.
    pub p50: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The worst.
    pub max: Duration,
}

impl Latency {
    /// From how often each latency occurred. `None` if none did.
    pub fn of(counts: &BTreeMap<Duration, u64>) -> Option<Self> {
        let total: u64 = counts.values().sum();
        let percentile = |percent: u64| {
            let mut seen = 0;
            counts.iter().find_map(|(&latency, count)| {
                seen += count;
                (seen * 100 >= total * percent).then_some(latency)
            })
        };
        Some(Self { p50: percentile(50)?, p99: percentile(99)?, max: percentile(100)? })
    }
}

/// A joint whose targets lay beyond its range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldJoint {
    /// The joint's name.
    pub name: String,
    /// How long it was held at the limit in all.
    pub time: Duration,
}

/// A run so far, for a live display. The counts are those of [`Summary`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Progress {
    pub time: Time,
    pub ticks: u64,
    pub missed_ticks: u64,
    pub replans: u64,
    pub pauses: u64,
    /// That of the newest chunk.
    pub latency: Option<Duration>,
}
