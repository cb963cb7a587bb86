//! The controller's smoothing for a caller that has a chunk but no robot under its control.

use crate::Config;
use crate::keyframes::add_turning_points;
use crate::spline::{Fitter, MAX_SAMPLES, Probe};
use crate::trajectory::SMOOTHING;

/// Steps at a window's cut ends that are fitted but not used. A sample's pull fades within them.
const OVERLAP: usize = 12;

/// Fits the spline to one joint's targets, with free ends, and reads it back at every step.
#[derive(Debug)]
pub struct Smoother {
    fitter: Fitter,
    window: usize,
}

impl Smoother {
    /// Prepares for chunks of this length.
    pub fn new(steps: usize) -> Self {
        let window = steps.min(MAX_SAMPLES);
        Self { fitter: Fitter::new(window, SMOOTHING), window }
    }

    /// Turning points are kept exactly. A chunk too short for a cubic comes back as it is.
    pub fn smooth(&mut self, targets: &[f64]) -> Vec<f64> {
        let Self { ref mut fitter, window } = *self;
        if window < Config::MIN_CHUNK_STEPS {
            return targets.to_vec();
        }
        let mut smooth = Vec::with_capacity(targets.len());
        while smooth.len() < targets.len() {
            let first = smooth.len().saturating_sub(OVERLAP).min(targets.len() - window);
            let samples = &targets[first..first + window];
            let mut turns = Vec::new();
            add_turning_points(samples, 0, &mut turns);
            fitter.begin(window);
            turns.iter().for_each(|&turn| fitter.constrain(Probe::sample(turn, window)));
            let spline = fitter.fit(samples, turns.iter().map(|&turn| samples[turn]));

            let end = if first + window == targets.len() { window } else { window - OVERLAP };
            let at = |step: usize| spline.motion(&Probe::motion(step as f64, window)).position;
            smooth.extend((smooth.len() - first..end).map(at));
        }
        smooth
    }
}
