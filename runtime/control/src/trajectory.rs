//! The chunk being played, and the splines through the part of it that comes next.

use std::mem;

use origami_robot::{Chunk, Limits};

use crate::keyframes::{SPACING, add_turning_points};
use crate::motion::Motion;
use crate::spline::{Fitter, MAX_SAMPLES, Probe, Smoothing, Spline};
use crate::{Config, Fault};

const SMOOTHING: Smoothing = Smoothing { acceleration: 0.0, jerk: 1.0 };

/// Every joint's smoothed targets, by step of the current chunk.
///
/// A chunk longer than [`MAX_SAMPLES`] is fitted a window at a time, so that the cost of a tick does
/// not grow with it. A sample's pull fades within a few steps, and only half of a window is played.
#[derive(Debug)]
pub struct Trajectory {
    config: Config,
    limits: Vec<Limits>,
    fitter: Fitter,
    chunk: Chunk,
    splines: Vec<Spline>,
    /// The step at which the splines start.
    first: usize,
    /// The steps that they cover.
    samples: usize,
    keyframes: Vec<usize>,
}

impl Trajectory {
    pub fn new(config: Config, limits: Vec<Limits>) -> Self {
        Self {
            config,
            fitter: Fitter::new(config.chunk_steps.min(MAX_SAMPLES), SMOOTHING),
            chunk: Chunk::zeroed(0, limits.len()),
            splines: vec![Spline::ZERO; limits.len()],
            first: 0,
            samples: 0,
            keyframes: Vec::with_capacity(MAX_SAMPLES),
            limits,
        }
    }

    /// Whether there has been no chunk yet.
    pub fn is_empty(&self) -> bool {
        self.chunk.targets.is_empty()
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
    pub fn swap(&mut self, chunk: &mut Chunk) {
        mem::swap(&mut self.chunk, chunk);
        (self.first, self.samples) = (0, 0);
    }

    /// Whether the splines must be fitted before they are played from `step`.
    pub fn needs_fit(&self, step: f64) -> bool {
        self.first + self.samples < self.config.chunk_steps
            && step >= (self.first + self.samples / 2) as f64
    }

    /// Fits splines that take over from `motions` at `step`.
    pub fn fit(&mut self, step: f64, motions: impl Iterator<Item = Motion>) {
        let Self { config, limits, fitter, chunk, splines, keyframes, .. } = self;
        let first = (step as usize).min(config.chunk_steps - Config::MIN_CHUNK_STEPS);
        let count = (config.chunk_steps - first).min(MAX_SAMPLES);
        let hand_over = step - first as f64;
        let earliest = hand_over.round() as usize + SPACING;

        fitter.begin(count);
        let hand_over_probes = Probe::motion(hand_over, count);
        hand_over_probes.into_iter().for_each(|probe| fitter.constrain(probe));
        keyframes.clear();
        keyframes.extend((earliest..count).filter(|key| chunk.keyframes.contains(&(first + key))));
        keyframes.iter().for_each(|&key| fitter.constrain(Probe::sample(key, count)));
        let shared = keyframes.len();

        let samples = &mut [0.0; MAX_SAMPLES][..count];
        for (joint, motion) in motions.enumerate() {
            let Limits { lower, upper, .. } = limits[joint];
            for (index, sample) in samples.iter_mut().enumerate() {
                *sample = chunk.step(first + index)[joint].clamp(lower, upper);
            }
            keyframes.truncate(shared);
            fitter.keep_constraints(hand_over_probes.len() + shared);
            add_turning_points(samples, earliest, keyframes);
            keyframes[shared..].iter().for_each(|&key| fitter.constrain(Probe::sample(key, count)));

            // Targets that are already past must not pull on the curve.
            let motion = motion.in_time_unit(1.0 / config.step_rate_hz);
            for (index, sample) in samples[..hand_over.ceil() as usize].iter_mut().enumerate() {
                *sample = motion.after(index as f64 - hand_over, 0.0).position;
            }
            let values = [motion.position, motion.velocity, motion.acceleration]
                .into_iter()
                .chain(keyframes.iter().map(|&key| samples[key]));
            splines[joint] = fitter.fit(samples, values);
        }
        (self.first, self.samples) = (first, count);
    }

    /// Every joint's smoothed target at `step`.
    pub fn motions(&self, step: f64) -> impl Iterator<Item = Motion> {
        let probes = Probe::motion(step - self.first as f64, self.samples);
        let rate = self.config.step_rate_hz;
        self.splines.iter().map(move |spline| spline.motion(&probes).in_time_unit(rate))
    }

    /// Every joint's target at the step nearest to `step`: as given, and within its range.
    pub fn targets(&self, step: f64) -> impl Iterator<Item = (f64, f64)> {
        let nearest = (step.round() as usize).min(self.config.chunk_steps - 1);
        let targets = self.chunk.step(nearest).iter().zip(&self.limits);
        targets.map(|(&target, limits)| (target, target.clamp(limits.lower, limits.upper)))
    }
}
