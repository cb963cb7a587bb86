//! The chunk being played, and the splines through the part of it that comes next.

use std::mem;
use std::num::NonZero;

use origami_robot::{Chunk, Limits, SharedChunk};
use serde::{Deserialize, Serialize};

use crate::keyframes::{PROMINENCE, SPACING, add_turning_points};
use crate::motion::{Motion, Span};
use crate::spline::{Fitter, MAX_SAMPLES, Probe, Smoothing, Spline};
use crate::{Config, Fault};

pub const SMOOTHING: Smoothing = Smoothing { acceleration: 0.0, jerk: 1.0 };
/// A constraint fewer steps than this after the hand-over would amplify rounding errors.
const LEAST_LEAD: f64 = 0.1;
/// How far a corridor reaches past its targets, to leave room for smoothing their noise, rad.
const CORRIDOR_SLACK: f64 = 0.005;
/// How many steps before a change in the targets the spline visibly starts to move.
const ANTICIPATION: usize = 3;

/// Every joint's smoothed targets, by step of the current chunk.
///
/// A chunk longer than [`MAX_SAMPLES`] is fitted a window at a time, so that the cost of a fit does
/// not grow with it. A sample's pull fades within a few steps, and only half of a window is played.
#[derive(Debug, Serialize, Deserialize)]
pub struct Trajectory {
    config: Config,
    limits: Vec<Limits>,
    #[serde(skip, default = "any_length")]
    fitter: Fitter,
    pub chunk: SharedChunk,
    /// Whether the curves are still those of the chunk before.
    is_stale: bool,
    window: Window,
    curves: Vec<Curve>,
    /// Scratch for one joint's fit.
    keyframes: Vec<usize>,
}

impl Trajectory {
    pub fn new(config: Config, limits: Vec<Limits>) -> Self {
        let samples = config.chunk_steps.min(MAX_SAMPLES);
        Self {
            config,
            fitter: Fitter::new(samples, SMOOTHING),
            chunk: Chunk::zeroed(0, limits.len()).into(),
            is_stale: true,
            window: Window { first: 0, samples, played: 0.0 },
            curves: vec![
                Curve { spline: Spline::ZERO, keyframes: 0, is_too_fast: false };
                limits.len()
            ],
            keyframes: Vec::with_capacity(samples),
            limits,
        }
    }

    /// Has the next tick fit new curves to the same chunk.
    pub fn refit(&mut self) {
        self.is_stale = true;
    }

    /// Whether `chunk` can be played.
    pub fn check(&self, chunk: &Chunk) -> Result<(), Fault> {
        let (values, joints, steps) = (chunk.targets.len(), chunk.joints, self.config.chunk_steps);
        if joints != self.limits.len() || values != steps * joints {
            return Err(Fault::ChunkSize { values, joints, expected_steps: steps });
        }
        if let Some(&step) = chunk.keyframes.iter().find(|&&step| step >= steps) {
            return Err(Fault::Keyframe { step, steps });
        }
        match chunk.targets.iter().position(|target| !target.is_finite()) {
            Some(index) => Err(Fault::Target { joint: index % joints, step: index / joints }),
            None => Ok(()),
        }
    }

    /// Takes a checked chunk and leaves the old one in its place.
    pub fn swap(&mut self, chunk: &mut SharedChunk) {
        mem::swap(&mut self.chunk, chunk);
        self.is_stale = true;
    }

    /// Gets ready to play from step `from` to step `to`. New curves take over from `motions`.
    pub fn prepare(&mut self, from: f64, to: f64, motions: impl Iterator<Item = Motion>) {
        let Window { first, samples, .. } = self.window;
        let has_more = first + samples < self.config.chunk_steps;
        if self.is_stale || (has_more && from >= (first + samples / 2) as f64) {
            self.fit(from, motions);
        }
        self.window.played = to - self.window.first as f64;
    }

    /// Every joint's smoothed target at `step`.
    pub fn motions(&self, step: f64) -> impl Iterator<Item = Motion> {
        let probes = Probe::motion(step - self.window.first as f64, self.window.samples);
        let rate = self.config.step_rate_hz;
        self.curves.iter().map(move |curve| curve.spline.motion(&probes).in_time_unit(rate))
    }

    /// Every joint's target at the step nearest to `step`: as given, and within its range.
    pub fn targets(&self, step: f64) -> impl Iterator<Item = (f64, f64)> {
        let nearest = (step.round() as usize).min(self.config.chunk_steps - 1);
        let targets = self.chunk.step(nearest).iter().zip(&self.limits);
        targets.map(|(&target, limits)| (target, target.clamp(limits.lower, limits.upper)))
    }

    /// For a joint that cannot follow its spline, the span of its targets from `step` until
    /// `seconds` later. Chasing the spline alone would carry it far past them.
    pub fn corridor(&self, joint: usize, step: f64, seconds: f64) -> Option<Span> {
        if !self.curves[joint].is_too_fast {
            return None;
        }
        let steps = ((seconds * self.config.step_rate_hz) as usize).min(MAX_SAMPLES);
        let ahead = (step as usize..self.config.chunk_steps).take(1 + ANTICIPATION + steps);
        let span =
            ahead.map(|step| Span::point(self.chunk.step(step)[joint])).reduce(Span::join)?;
        Some(Span { least: span.least - CORRIDOR_SLACK, most: span.most + CORRIDOR_SLACK })
    }

    fn fit(&mut self, step: f64, motions: impl Iterator<Item = Motion>) {
        let Self { config, limits, fitter, chunk, curves, keyframes, .. } = self;
        let first = (step as usize).min(config.chunk_steps - Config::MIN_CHUNK_STEPS);
        let count = (config.chunk_steps - first).min(MAX_SAMPLES);
        let window = Window { first, samples: count, played: step - first as f64 };
        let earliest = window.played.round() as usize + SPACING;

        fitter.begin(count);
        let hand_over = Probe::motion(window.played, count);
        hand_over.into_iter().for_each(|probe| fitter.constrain(probe));
        keyframes.clear();
        keyframes.extend((earliest..count).filter(|key| chunk.keyframes.contains(&(first + key))));
        keyframes.iter().for_each(|&key| fitter.constrain(Probe::sample(key, count)));
        let shared = keyframes.len();

        let samples = &mut [0.0; MAX_SAMPLES][..count];
        for (joint, (curve, motion)) in curves.iter_mut().zip(motions).enumerate() {
            let Limits { lower, upper, velocity, acceleration, jerk } = limits[joint];
            let motion = motion.in_time_unit(1.0 / config.step_rate_hz);
            for (index, sample) in samples.iter_mut().enumerate() {
                *sample = chunk.step(first + index)[joint].clamp(lower, upper);
            }
            keyframes.truncate(shared);
            if let Some((key, target)) = curve.imminent_keyframe(self.window, window, motion)
                && key < earliest.min(count)
                && (samples[key] - target).abs() < PROMINENCE / 2.0
                && keyframes.first().is_none_or(|&next| next >= key + SPACING)
            {
                samples[key] = target;
                keyframes.push(key);
            }
            add_turning_points(samples, earliest, keyframes);
            fitter.keep_constraints(hand_over.len() + shared);
            keyframes[shared..].iter().for_each(|&key| fitter.constrain(Probe::sample(key, count)));

            // Targets that are already past must not pull on the curve.
            for (index, sample) in samples[..window.played.ceil() as usize].iter_mut().enumerate() {
                *sample = motion.after(index as f64 - window.played, 0.0).position;
            }
            let values = [motion.position, motion.velocity, motion.acceleration]
                .into_iter()
                .chain(keyframes.iter().map(|&key| samples[key]));
            curve.spline = fitter.fit(samples, values);
            curve.keyframes = keyframes.iter().map(|key| 1 << key).sum();
            let (bounds, rate) = (curve.spline.derivative_bounds(count), config.step_rate_hz);
            curve.is_too_fast = bounds[0] * rate > velocity
                || bounds[1] * rate.powi(2) > acceleration
                || bounds[2] * rate.powi(3) > jerk;
        }
        (self.window, self.is_stale) = (window, false);
    }
}

/// A fitter keeps nothing between fits, so a stored trajectory gets a new one.
fn any_length() -> Fitter {
    Fitter::new(MAX_SAMPLES, SMOOTHING)
}

/// The steps of a chunk that the curves cover.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Window {
    first: usize,
    samples: usize,
    /// Where the last command lies, in steps after `first`.
    played: f64,
}

/// One joint's fit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Curve {
    spline: Spline,
    /// A bit for each sample that the spline passes through.
    keyframes: u64,
    /// Whether the spline may exceed a limit on velocity, acceleration or jerk.
    is_too_fast: bool,
}

impl Curve {
    /// The sample of the `new` window nearest to this curve's next keyframe, and where the joint
    /// gets to by then if it carries on from `motion` as this curve would.
    ///
    /// A new chunk cannot have a keyframe just after the hand-over, so a replan there would round
    /// off a crease. This one is safe to keep, as the joint is already on its way to it.
    fn imminent_keyframe(&self, old: Window, new: Window, motion: Motion) -> Option<(usize, f64)> {
        let passed = old.played.ceil() as u32;
        let next = passed + NonZero::new(self.keyframes.unbounded_shr(passed))?.trailing_zeros();
        let key = (f64::from(next) - old.played + new.played).round();
        let lead = key - new.played;
        (LEAST_LEAD..=SPACING as f64).contains(&lead).then(|| {
            let at = |step| self.spline.motion(&Probe::motion(step, old.samples));
            let drift = (motion - at(old.played)).after(lead, 0.0).position;
            (key as usize, at(old.played + lead).position + drift)
        })
    }
}
