//! The smoothing spline: a cubic B-spline with a knot at every sample, and time counted in steps.
//!
//! It minimises `Σ (s(k) − y_k)² + λ₂ ∫ s″² + λ₃ ∫ s‴²`. The matrix of that problem depends only on
//! the number of samples, so it is inverted once for each length. Every constraint then costs one
//! rank-one correction.

use nalgebra::{DMatrix, Matrix4, Vector4};
use serde::{Deserialize, Serialize};

use crate::Config;
use crate::motion::Motion;

/// The most samples in one fit.
pub const MAX_SAMPLES: usize = 50;
const MAX_COEFFICIENTS: usize = MAX_SAMPLES + 2;

/// The weights of roughness against distance from the samples.
#[derive(Clone, Copy, Debug)]
pub struct Smoothing {
    /// λ₂.
    pub acceleration: f64,
    /// λ₃.
    pub jerk: f64,
}

/// A fitted curve.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(into = "Vec<f64>", try_from = "Vec<f64>")]
pub struct Spline([f64; MAX_COEFFICIENTS]);

impl Spline {
    pub const ZERO: Self = Self([0.0; MAX_COEFFICIENTS]);

    /// The curve and its derivatives at the instant that `probes` stand for.
    pub fn motion(&self, probes: &[Probe; 3]) -> Motion {
        let [position, velocity, acceleration] = probes.map(|probe| probe.read(self));
        Motion { position, velocity, acceleration }
    }

    /// Bounds on the size of velocity, acceleration and jerk, for a spline through `samples` samples.
    pub fn derivative_bounds(mut self, samples: usize) -> [f64; 3] {
        // Each derivative is a weighted mean of the coefficients' differences.
        [1, 2, 3].map(|order| {
            (0..samples + 2 - order).fold(0.0, |bound, index| {
                self.0[index] = self.0[index + 1] - self.0[index];
                self.0[index].abs().max(bound)
            })
        })
    }

    fn add(&mut self, scale: f64, values: &[f64]) {
        for (coefficient, value) in self.0.iter_mut().zip(values) {
            *coefficient += scale * value;
        }
    }
}

impl From<Spline> for Vec<f64> {
    fn from(spline: Spline) -> Self {
        spline.0.into()
    }
}

impl TryFrom<Vec<f64>> for Spline {
    type Error = &'static str;

    fn try_from(coefficients: Vec<f64>) -> Result<Self, Self::Error> {
        coefficients.try_into().map(Self).map_err(|_| "a spline has the wrong length")
    }
}

/// Reads a spline's value, or a derivative, at one instant.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    first: usize,
    weights: [f64; 4],
}

impl Probe {
    /// Position, velocity and acceleration at `step`, for a spline through `samples` samples.
    pub fn motion(step: f64, samples: usize) -> [Self; 3] {
        let first = (step as usize).min(samples - 2);
        let u = step - first as f64;
        let w = 1.0 - u;
        let inner = |u: f64| 2.0 / 3.0 + u * u * (0.5 * u - 1.0);
        let inner_slope = |u: f64| u * (1.5 * u - 2.0);
        [
            [w * w * w / 6.0, inner(u), inner(w), u * u * u / 6.0],
            [-0.5 * w * w, inner_slope(u), -inner_slope(w), 0.5 * u * u],
            [w, 3.0 * u - 2.0, 3.0 * w - 2.0, u],
        ]
        .map(|weights| Self { first, weights })
    }

    /// The position at a sample.
    pub fn sample(sample: usize, samples: usize) -> Self {
        Self::motion(sample as f64, samples)[0]
    }

    fn read(self, spline: &Spline) -> f64 {
        self.weights.iter().zip(&spline.0[self.first..]).map(|(weight, value)| weight * value).sum()
    }
}

/// Fits splines without allocating. Constraints form a stack, so joints can share the first few.
#[derive(Debug)]
pub struct Fitter {
    /// By length, from the shortest.
    solutions: Vec<Solution>,
    samples: usize,
    constraints: Vec<Constraint>,
}

impl Fitter {
    /// Prepares for every length up to `max_samples`.
    pub fn new(max_samples: usize, smoothing: Smoothing) -> Self {
        let lengths = Config::MIN_CHUNK_STEPS..=max_samples;
        Self {
            solutions: lengths.map(|samples| Solution::new(samples, smoothing)).collect(),
            samples: max_samples,
            constraints: Vec::with_capacity(MAX_COEFFICIENTS),
        }
    }

    /// Starts on fits of this length, with no constraints.
    pub fn begin(&mut self, samples: usize) {
        self.samples = samples;
        self.constraints.clear();
    }

    /// Adds a constraint, which must be independent of the others.
    pub fn constrain(&mut self, probe: Probe) {
        let size = self.samples + 2;
        let mut correction = Spline::ZERO;
        let columns = self.solution().inverse.as_slice().chunks_exact(size).skip(probe.first);
        for (weight, column) in probe.weights.into_iter().zip(columns) {
            correction.add(weight, column);
        }
        for earlier in &self.constraints {
            earlier.enforce(&mut correction, 0.0, size);
        }
        let compliance = probe.read(&correction);
        self.constraints.push(Constraint { probe, correction, stiffness: 1.0 / compliance });
    }

    /// Drops all but the first `count` constraints.
    pub fn keep_constraints(&mut self, count: usize) {
        self.constraints.truncate(count);
    }

    /// The best curve for `samples` that gives each constraint's probe its one of `values`.
    pub fn fit(&self, samples: &[f64], values: impl Iterator<Item = f64>) -> Spline {
        let size = self.samples + 2;
        let mut spline = Spline::ZERO;
        let responses = self.solution().responses.as_slice().chunks_exact(size);
        for (&sample, response) in samples.iter().zip(responses) {
            spline.add(sample, response);
        }
        for (constraint, value) in self.constraints.iter().zip(values) {
            constraint.enforce(&mut spline, value, size);
        }
        spline
    }

    fn solution(&self) -> &Solution {
        &self.solutions[self.samples - Config::MIN_CHUNK_STEPS]
    }
}

#[derive(Debug)]
struct Constraint {
    probe: Probe,
    /// The cheapest change that moves this probe and leaves the earlier ones as they are.
    correction: Spline,
    /// How much of that change moves the probe by one.
    stiffness: f64,
}

impl Constraint {
    fn enforce(&self, spline: &mut Spline, value: f64, size: usize) {
        let scale = (value - self.probe.read(spline)) * self.stiffness;
        spline.add(scale, &self.correction.0[..size]);
    }
}

/// The unconstrained problem of one length, solved.
#[derive(Debug)]
struct Solution {
    /// The inverse of its normal matrix.
    inverse: DMatrix<f64>,
    /// Column `k` is the fit to a one at sample `k` among zeros.
    responses: DMatrix<f64>,
}

impl Solution {
    fn new(samples: usize, smoothing: Smoothing) -> Self {
        let mut basis = DMatrix::zeros(samples + 2, samples);
        for sample in 0..samples {
            let Probe { first, weights } = Probe::sample(sample, samples);
            basis.fixed_view_mut::<4, 1>(first, sample).copy_from_slice(&weights);
        }
        let mut normal = &basis * basis.transpose();
        for interval in 0..samples - 1 {
            let mut block = normal.fixed_view_mut::<4, 4>(interval, interval);
            block += roughness(smoothing);
        }
        let inverse = normal.cholesky().expect("only a zero curve has zero cost").inverse();
        Self { responses: &inverse * basis, inverse }
    }
}

/// One interval's roughness as a quadratic form in its four coefficients.
fn roughness(smoothing: Smoothing) -> Matrix4<f64> {
    // Acceleration is linear over the interval: its mean, plus the jerk about the middle.
    let mean = Vector4::new(0.5, -0.5, -0.5, 0.5);
    let jerk = Vector4::new(-1.0, 3.0, -3.0, 1.0);
    mean * mean.transpose() * smoothing.acceleration
        + jerk * jerk.transpose() * (smoothing.acceleration / 12.0 + smoothing.jerk)
}
