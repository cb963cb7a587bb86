//! Proposes the jerk that best follows a target. The limiter checks every proposal, so safety does
//! not depend on anything here.

use origami_robot::Limits;
use serde::{Deserialize, Serialize};

use crate::motion::{Motion, Span, Stop, greater, lesser};

/// The share of a joint's acceleration and jerk with which it plans to close a gap. The rest covers
/// the target's own motion, and that jerk can only change at a tick.
const EFFORT: f64 = 0.8;
/// Keeps a cruise clear of the limiter's own test of speed.
const CRUISE: f64 = 0.9999;
/// How far inside its range a joint aims while it is outside, so that it does get in, rad.
pub const INSET: f64 = 1e-5;
/// Halvings in the search for the jerk that closes a gap.
const SEARCH_STEPS: usize = 4;

/// What a joint is asked to do in one tick.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub from: Motion,
    pub to: Motion,
    /// Where the joint should stay able to stop, if the target may brake harder than it can.
    pub corridor: Option<Span>,
}

impl Target {
    pub fn still(position: f64) -> Self {
        Self { from: Motion::at_rest(position), to: Motion::at_rest(position), corridor: None }
    }
}

/// Follows a target exactly while that is within the limits, and catches up quickly when not.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pursuit {
    limits: Limits,
    period: f64,
    rate_hz: f64,
    /// The jerk that plans count on.
    planned_jerk: f64,
}

impl Pursuit {
    pub fn new(limits: Limits, period: f64) -> Self {
        // In a long tick, the acceleration limit is reached before the jerk limit is.
        let planned_jerk = EFFORT * limits.jerk.min(limits.acceleration / period);
        Self { limits, period, rate_hz: period.recip(), planned_jerk }
    }

    /// The jerk for a tick that starts at `motion`.
    pub fn jerk(&self, motion: Motion, target: Target) -> f64 {
        let least = self.jerk_between(motion.acceleration, -self.most_acceleration(motion, -1.0));
        let most = self.jerk_between(motion.acceleration, self.most_acceleration(motion, 1.0));
        let towards = |Target { from, to, .. }| {
            let [from, to] = [from, to].map(|end| self.within_limits(end, motion.position));
            let own = self.jerk_between(from.acceleration, to.acceleration);
            let gap = motion - to.after(-self.period, own);
            let correction = self
                .close_in_three_ticks(gap)
                .unwrap_or_else(|| self.close_quickly(gap, least - own, most - own));
            lesser(greater(own + correction, least), most)
        };
        let jerk = towards(target);
        let Some(corridor) = target.corridor else { return jerk };
        let rest = self.planned_rest(motion, jerk);
        match rest.clamp(corridor.least, corridor.most) {
            edge if edge == rest => jerk,
            edge => towards(Target::still(edge)),
        }
    }

    #[inline(always)]
    fn within_limits(&self, target: Motion, position: f64) -> Motion {
        let Limits { mut lower, mut upper, velocity, acceleration, .. } = self.limits;
        if position < lower {
            lower = upper.min(lower + INSET);
        } else if position > upper {
            upper = lower.max(upper - INSET);
        }
        if !(lower..=upper).contains(&target.position) {
            return Motion::at_rest(target.position.clamp(lower, upper));
        }
        Motion {
            position: target.position,
            velocity: target.velocity.clamp(-velocity, velocity),
            acceleration: target.acceleration.clamp(-acceleration, acceleration),
        }
    }

    /// The allowed jerk that comes closest to changing the acceleration so in one tick.
    #[inline(always)]
    fn jerk_between(&self, from: f64, to: f64) -> f64 {
        ((to - from) * self.rate_hz).clamp(-self.limits.jerk, self.limits.jerk)
    }

    /// The most acceleration in `direction` at the tick's end that can still level off at top speed.
    #[inline(always)]
    fn most_acceleration(&self, motion: Motion, direction: f64) -> f64 {
        let Self { limits, period, planned_jerk, .. } = *self;
        let speed = direction * (motion.velocity + 0.5 * period * motion.acceleration);
        let room = CRUISE * limits.velocity - speed;
        // Solves a·period + a²/(2·jerk) = room.
        let root = (period * period + 2.0 * greater(room, 0.0) / planned_jerk).sqrt();
        (2.0 * room / (period + root)).clamp(-limits.acceleration, limits.acceleration)
    }

    /// The first of the three jerks that cancel `gap` exactly, if all are gentle enough.
    #[inline(always)]
    fn close_in_three_ticks(&self, gap: Motion) -> Option<f64> {
        let Motion { position, velocity, acceleration } = gap.in_time_unit(self.period);
        let first = -(position + 2.0 * velocity + 11.0 / 6.0 * acceleration);
        let second = 2.0 * position + 3.0 * velocity + 7.0 / 6.0 * acceleration;
        let third = -(acceleration + first + second);
        let per_cube = self.rate_hz.powi(3);
        let largest = greater(greater(first.abs(), second.abs()), third.abs());
        (EFFORT * largest * per_cube <= self.planned_jerk).then_some(first * per_cube)
    }

    /// The jerk after which the quickest stop of `gap` would end at zero.
    fn close_quickly(&self, gap: Motion, least: f64, most: f64) -> f64 {
        let trial = |jerk| (jerk, self.planned_rest(gap, jerk));
        let (mut short, mut long) = (trial(least), trial(most));
        if long.1 <= 0.0 {
            return most;
        }
        if short.1 >= 0.0 {
            return least;
        }
        for _ in 0..SEARCH_STEPS {
            let middle = trial(0.5 * (short.0 + long.0));
            *if middle.1 > 0.0 { &mut long } else { &mut short } = middle;
        }
        // Over so short a stretch, the overshoot is nearly linear in the jerk.
        short.0 + (long.0 - short.0) * short.1 / (short.1 - long.1)
    }

    /// Where `motion` comes to rest if it brakes as planned after one tick of `jerk`.
    #[inline(always)]
    fn planned_rest(&self, motion: Motion, jerk: f64) -> f64 {
        let braking = EFFORT * self.limits.acceleration;
        Stop::new(motion.after(self.period, jerk), braking, self.planned_jerk).position()
    }
}
