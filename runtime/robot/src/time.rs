use std::ops::{Add, AddAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// An instant on a run's monotonic clock, which may be virtual. Zero is the start of the run.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Time(#[serde(with = "crate::stored::nanos")] Duration);

impl Time {
    /// The start of the run.
    pub const ZERO: Self = Self(Duration::ZERO);

    /// The instant `seconds` after the start. Panics if that is negative or not finite.
    pub fn from_seconds(seconds: f64) -> Self {
        Self(Duration::from_secs_f64(seconds))
    }

    /// How long after the start this is.
    pub fn elapsed(self) -> Duration {
        self.0
    }

    /// Seconds since the start.
    pub fn seconds(self) -> f64 {
        self.0.as_secs_f64()
    }

    /// How long after `earlier` this is, or zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }

    /// Seconds since `other`; negative if `other` is later.
    pub fn seconds_since(self, other: Self) -> f64 {
        let gap = self.0.abs_diff(other.0).as_secs_f64();
        if self < other { -gap } else { gap }
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl AddAssign<Duration> for Time {
    fn add_assign(&mut self, duration: Duration) {
        self.0 += duration;
    }
}
