use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// Counts durations to the microsecond, in memory that does not grow with their number.
#[derive(Clone, Debug, Default)]
pub struct Histogram(BTreeMap<Duration, u64>);

impl Histogram {
    /// Counts one, and gives it as it was counted.
    pub fn add(&mut self, duration: Duration) -> Duration {
        let rounded = Duration::from_micros((duration.as_secs_f64() * 1e6).round() as u64);
        *self.0.entry(rounded).or_default() += 1;
        rounded
    }

    /// Its percentiles, unless it is empty.
    pub fn percentiles(&self) -> Option<Latency> {
        Latency::of(&self.0)
    }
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

impl fmt::Display for Latency {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "p50 {:.0?}, p99 {:.0?}, max {:.0?}", self.p50, self.p99, self.max)
    }
}
