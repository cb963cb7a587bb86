//! The only way out for a joint's commands.
//!
//! Commands are samples, one period apart, of a curve with continuous acceleration that is within
//! the limits at every instant. A finite difference is an average of the matching derivative, so it
//! is within them too.
//!
//! The curve stays within them by induction: from its current end, the quickest stop is within the
//! limits. That holds at the start, at rest. A tick either appends a segment that has been checked
//! together with the stop that would follow it, or appends the beginning of the current stop.

use origami_robot::Limits;
use serde::{Deserialize, Serialize};

use crate::motion::{Envelope, Motion, Segment, Span, Stop};
use crate::pursuit::{Pursuit, Target};

/// The share of each limit that is used. The rest absorbs rounding, which a third difference at
/// 1 kHz multiplies by a billion.
const USABLE: f64 = 0.9999;
/// A stop ends with a velocity of zero only up to this, rad/s.
const STILL: f64 = 1e-12;
/// Halvings in the search for a safe jerk near an unsafe one.
const SEARCH_STEPS: usize = 4;

/// Bounds one joint's position, velocity, acceleration and jerk.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limiter {
    limits: Limits,
    period: f64,
    pursuit: Pursuit,
    motion: Motion,
}

impl Limiter {
    /// A joint at rest at `position`, which may be outside its range.
    pub fn new(limits: Limits, period: f64, position: f64) -> Self {
        let limits = Limits {
            velocity: USABLE * limits.velocity,
            acceleration: USABLE * limits.acceleration,
            jerk: USABLE * limits.jerk,
            ..limits
        };
        Self {
            limits,
            period,
            pursuit: Pursuit::new(limits, period),
            motion: Motion::at_rest(position),
        }
    }

    /// The last command and its derivatives.
    pub fn motion(&self) -> Motion {
        self.motion
    }

    /// Where the joint would come to rest if it braked now.
    pub fn rest_position(&self) -> f64 {
        self.stop(self.motion).position()
    }

    /// Roughly how long a stop would take, in seconds.
    pub fn braking_time(&self) -> f64 {
        let Limits { acceleration, jerk, .. } = self.limits;
        self.motion.velocity.abs() / acceleration + acceleration / jerk
    }

    /// Moves on by one tick, as close to `target` as the limits allow.
    pub fn follow(&mut self, target: Target) {
        let jerk = self.pursuit.jerk(self.motion, target);
        self.advance(self.checked(jerk).unwrap_or_else(|| self.nearest_safe(jerk)));
    }

    /// Moves on by one tick of the quickest stop.
    pub fn brake(&mut self) {
        self.advance(self.stop(self.motion).after(self.period));
    }

    #[inline(always)]
    fn stop(&self, from: Motion) -> Stop {
        Stop::new(from, self.limits.acceleration, self.limits.jerk)
    }

    /// Where a tick of `jerk` leads, if that tick and the stop after it are within the limits.
    #[inline(always)]
    fn checked(&self, jerk: f64) -> Option<Motion> {
        let segment = Segment { start: self.motion, jerk, duration: self.period };
        let (end, allowed) = (segment.end(), self.allowed());
        // The slack lets a joint ride a limit that it has reached up to rounding. NaN fails.
        let is_within = |value: f64, limit: f64| value.abs() <= limit * (1.0 + 1e-12);
        let is_safe = is_within(jerk, self.limits.jerk)
            && is_within(end.acceleration, self.limits.acceleration)
            && allowed.contains(self.stop(end).envelope())
            && allowed.contains(segment.envelope());
        is_safe.then_some(end)
    }

    /// Brakes no harder than it has to, given that `refused` is not safe.
    fn nearest_safe(&self, mut refused: f64) -> Motion {
        let mut best = self.stop(self.motion).after(self.period);
        let mut braking = (best.acceleration - self.motion.acceleration) / self.period;
        for _ in 0..SEARCH_STEPS {
            let jerk = braking.midpoint(refused);
            match self.checked(jerk) {
                Some(motion) => (best, braking) = (motion, jerk),
                None => refused = jerk,
            }
        }
        best
    }

    /// The joint's range and top speed. A joint outside its range may only move towards it.
    fn allowed(&self) -> Envelope {
        let Limits { lower, upper, velocity, .. } = self.limits;
        let position = self.motion.position;
        Envelope {
            position: Span { least: lower.min(position), most: upper.max(position) },
            velocity: Span {
                least: if position < lower { -STILL } else { -velocity },
                most: if position > upper { STILL } else { velocity },
            },
        }
    }

    fn advance(&mut self, motion: Motion) {
        // A stop that ends on a limit may pass it by a rounding error.
        let Span { least, most } = self.allowed().position;
        self.motion = Motion { position: motion.position.clamp(least, most), ..motion };
    }
}
