//! One joint's kinematics under piecewise constant jerk.

use std::ops::Sub;

use serde::{Deserialize, Serialize};

/// A joint's position and its first two derivatives at one instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Motion {
    pub position: f64,
    pub velocity: f64,
    pub acceleration: f64,
}

impl Motion {
    pub fn at_rest(position: f64) -> Self {
        Self { position, ..Self::default() }
    }

    pub fn is_at_rest(self) -> bool {
        self.velocity == 0.0 && self.acceleration == 0.0
    }

    /// The motion after `time`, which may be negative, at constant `jerk`.
    pub fn after(self, time: f64, jerk: f64) -> Self {
        let Self { position, velocity, acceleration } = self;
        let mean_acceleration = acceleration * 0.5 + time * jerk * (1.0 / 6.0);
        Self {
            position: position + time * (velocity + time * mean_acceleration),
            velocity: velocity + time * (acceleration + time * jerk * 0.5),
            acceleration: acceleration + time * jerk,
        }
    }

    /// The same motion, with time counted in a unit that is `unit` of the present one.
    pub fn in_time_unit(self, unit: f64) -> Self {
        Self {
            position: self.position,
            velocity: self.velocity * unit,
            acceleration: self.acceleration * unit * unit,
        }
    }
}

impl Sub for Motion {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            position: self.position - other.position,
            velocity: self.velocity - other.velocity,
            acceleration: self.acceleration - other.acceleration,
        }
    }
}

/// A stretch of constant jerk.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub start: Motion,
    pub jerk: f64,
    pub duration: f64,
}

impl Segment {
    pub fn end(self) -> Motion {
        self.start.after(self.duration, self.jerk)
    }

    /// The extremes at every instant of the segment, not only at its ends.
    #[inline(always)]
    pub fn envelope(self) -> Envelope {
        let Self { start, jerk, duration } = self;
        let Motion { velocity, acceleration, .. } = start;
        let end = self.end();
        let mut envelope = Envelope::of(start).join(Envelope::of(end));
        let mut include = |time: f64| {
            if time > 0.0 && time < duration {
                envelope = envelope.join(Envelope::of(start.after(time, jerk)));
            }
        };
        let speed_peaks = acceleration * end.acceleration < 0.0;
        if speed_peaks {
            include(-acceleration / jerk);
        }
        if speed_peaks || velocity * end.velocity <= 0.0 {
            // Where the velocity is zero, in the form of the roots that survives a jerk of zero.
            let root = (acceleration * acceleration - 2.0 * jerk * velocity).sqrt();
            let sum = -(acceleration + root.copysign(acceleration));
            include(sum / jerk);
            include(2.0 * velocity / sum);
        }
        envelope
    }
}

/// The extremes of a piece of motion.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    pub position: Span,
    pub velocity: Span,
}

impl Envelope {
    fn of(motion: Motion) -> Self {
        Self { position: Span::point(motion.position), velocity: Span::point(motion.velocity) }
    }

    fn join(self, other: Self) -> Self {
        Self {
            position: self.position.join(other.position),
            velocity: self.velocity.join(other.velocity),
        }
    }

    pub fn contains(self, other: Self) -> bool {
        self.position.contains(other.position) && self.velocity.contains(other.velocity)
    }
}

/// The values from `least` to `most`.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub least: f64,
    pub most: f64,
}

impl Span {
    pub fn point(value: f64) -> Self {
        Self { least: value, most: value }
    }

    pub fn join(self, other: Self) -> Self {
        Self { least: lesser(other.least, self.least), most: greater(other.most, self.most) }
    }

    fn contains(self, other: Self) -> bool {
        self.least <= other.least && other.most <= self.most
    }
}

/// The quickest way to rest: ramp the braking up, hold it, and ramp it down.
///
/// The quickest stop from any point of a stop is the rest of that stop.
#[derive(Clone, Copy, Debug)]
pub struct Stop([Segment; 3]);

impl Stop {
    #[inline(always)]
    pub fn new(start: Motion, max_acceleration: f64, max_jerk: f64) -> Self {
        let per_jerk = 1.0 / max_jerk;
        let coasting =
            start.velocity + 0.5 * start.acceleration * start.acceleration.abs() * per_jerk;
        // Mirrored, so that the joint would go forwards if it only let go of its acceleration.
        let direction = 1.0_f64.copysign(coasting);
        let acceleration = direction * start.acceleration;
        let to_shed = direction * start.velocity + 0.5 * acceleration * acceleration * per_jerk;
        let braking = lesser(greater(to_shed * max_jerk, 0.0).sqrt(), max_acceleration);
        let segment = |start, jerk, duration: f64| Segment {
            start,
            jerk: direction * jerk,
            duration: greater(duration, 0.0),
        };
        let held = (to_shed - braking * braking * per_jerk) / max_acceleration;
        let ramp_up = segment(start, -max_jerk, (acceleration + braking) * per_jerk);
        let hold = segment(ramp_up.end(), 0.0, held);
        Self([ramp_up, hold, segment(hold.end(), max_jerk, braking * per_jerk)])
    }

    /// Where the joint comes to rest.
    pub fn position(&self) -> f64 {
        self.0[2].end().position
    }

    pub fn after(&self, mut time: f64) -> Motion {
        for segment in &self.0 {
            if time < segment.duration {
                return segment.start.after(time, segment.jerk);
            }
            time -= segment.duration;
        }
        Motion::at_rest(self.position())
    }

    #[inline(always)]
    pub fn envelope(&self) -> Envelope {
        // While the braking ramps down, speed only falls and the direction stays the same.
        let [ramp_up, hold, ramp_down] = self.0;
        ramp_up.envelope().join(hold.envelope()).join(Envelope::of(ramp_down.end()))
    }
}

/// Like `min`, which spends half of its time on NaN. This gives `bound` for a `value` of NaN too.
#[inline(always)]
pub fn lesser(value: f64, bound: f64) -> f64 {
    if value < bound { value } else { bound }
}

/// Like `max`, in the manner of [`lesser`].
#[inline(always)]
pub fn greater(value: f64, bound: f64) -> f64 {
    if value > bound { value } else { bound }
}
