//! One joint's limiter, and the slow moves that it makes on its own.
//!
//! A limiter is exchanged for one with other limits only at rest, so that the commands stay samples
//! of one smooth curve.

use origami_robot::Limits;
use serde::{Deserialize, Serialize};

use crate::limiter::Limiter;
use crate::pursuit::Target;

/// A joint this close to where it is going has arrived, rad.
pub const ARRIVED: f64 = 1e-6;
/// The share of a joint's top speed with which it eases off.
const EASING_SPEED: f64 = 0.5;

#[derive(Debug, Serialize, Deserialize)]
pub struct Axis {
    pub limiter: Limiter,
    /// Whether it stays where it was found.
    pub is_locked: bool,
    /// Where hardware starts an episode.
    pub start: Option<f64>,
    pub ticks_at_limit: u64,
    /// The robot's own limits.
    own: Limits,
    /// The limits while it follows a source, which may be narrower.
    playing: Limits,
    period: f64,
    glide: Glide,
}

/// A move from rest to rest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Glide {
    Braking { goal: f64, speed: f64 },
    Moving { goal: f64 },
    Over,
}

impl Axis {
    pub fn new(own: Limits, playing: Limits, period: f64) -> Self {
        let limiter = Limiter::new(playing, period, playing.lower);
        let glide = Glide::Over;
        Self {
            limiter,
            is_locked: false,
            start: None,
            ticks_at_limit: 0,
            own,
            playing,
            period,
            glide,
        }
    }

    /// The last command.
    pub fn position(&self) -> f64 {
        self.limiter.motion().position
    }

    /// Gets ready to follow a source from rest at `position`.
    pub fn rest_at(&mut self, position: f64) {
        self.limiter = Limiter::new(self.playing, self.period, position);
    }

    /// The place nearest to `wish`, or to where it stops, from which it can follow a source.
    pub fn nearest_start(&self, wish: Option<f64>) -> f64 {
        let (rest, Limits { lower, upper, .. }) = (self.limiter.rest_position(), self.playing);
        if self.is_locked { rest } else { wish.unwrap_or(rest).clamp(lower, upper) }
    }

    /// Plans a glide that begins once the joint is at rest.
    pub fn aim(&mut self, goal: f64, speed: f64) {
        self.glide = Glide::Braking { goal, speed: speed.min(self.playing.velocity) };
    }

    /// Plans a glide back to `measured`. A joint outside its range may not move outwards, so it
    /// only brakes.
    pub fn ease(&mut self, measured: f64) {
        let Limits { lower, upper, .. } = self.own;
        if self.is_locked || !(lower..=upper).contains(&self.limiter.rest_position()) {
            self.glide = Glide::Over;
        } else {
            self.aim(measured.clamp(lower, upper), EASING_SPEED * self.own.velocity);
        }
    }

    /// Moves on by one tick of the glide, and says whether that has ended at rest.
    pub fn glide(&mut self) -> bool {
        match self.glide {
            // It stands for this tick, so that the commands show a full stop before it moves again.
            Glide::Braking { goal, speed } if self.limiter.motion().is_at_rest() => {
                let limits = Limits { velocity: speed, ..self.own };
                self.limiter = Limiter::new(limits, self.period, self.position());
                self.glide = Glide::Moving { goal };
                false
            }
            Glide::Moving { goal } if (self.limiter.rest_position() - goal).abs() >= ARRIVED => {
                self.limiter.follow(Target::still(goal));
                false
            }
            Glide::Braking { .. } => {
                self.limiter.brake();
                false
            }
            Glide::Moving { .. } | Glide::Over => {
                self.glide = Glide::Over;
                self.limiter.brake();
                self.limiter.motion().is_at_rest()
            }
        }
    }
}
