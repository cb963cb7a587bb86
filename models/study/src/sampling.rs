//! Success Guided Sampling: collect most where the policy succeeds about half the time.

use std::collections::VecDeque;

use rand::Rng;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;

/// The outcomes that each start state remembers.
const WINDOW: usize = 20;

/// How a start state's success rate becomes its chance of being drawn.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// The success rate that is drawn most.
    target: f64,
    sharpness: f64,
    temperature: f64,
    floor: f64,
}

impl Kernel {
    /// The settings that the method's authors give for manipulation.
    pub const GUIDED: Self = Self { target: 0.5, sharpness: 1.0, temperature: 2.0, floor: 1e-4 };
    pub const UNIFORM: Self = Self { sharpness: 0.0, ..Self::GUIDED };

    fn weight(self, rate: f64) -> f64 {
        let Self { target, sharpness, temperature, floor } = self;
        let peak = (rate + floor).powf(sharpness * target)
            * (1.0 - rate + floor).powf(sharpness * (1.0 - target));
        (peak.max(floor) + floor).powf(temperature.recip())
    }
}

/// Chooses among numbered start states. Its draws are biased, so they measure no success rate.
pub struct Sampler {
    kernel: Kernel,
    outcomes: Vec<VecDeque<bool>>,
}

impl Sampler {
    pub fn new(kernel: Kernel, starts: usize) -> Self {
        Self { kernel, outcomes: vec![VecDeque::new(); starts] }
    }

    /// Each start state is tried once first, since an untried one would count as hopeless.
    pub fn draw(&self, random: &mut impl Rng) -> usize {
        self.outcomes.iter().position(VecDeque::is_empty).unwrap_or_else(|| {
            let weights = self.outcomes.iter().map(|window| {
                let successes = window.iter().filter(|&&success| success).count();
                self.kernel.weight(successes as f64 / window.len() as f64)
            });
            WeightedIndex::new(weights).expect("every weight is above zero").sample(random)
        })
    }

    pub fn record(&mut self, start: usize, success: bool) {
        let window = &mut self.outcomes[start];
        window.push_front(success);
        window.truncate(WINDOW);
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;

    use super::*;

    #[test]
    fn the_published_settings_give_their_worked_probabilities() {
        let defaults = Kernel { floor: 1e-8, ..Kernel::GUIDED };
        let locomotion = Kernel { target: 0.66, sharpness: 5.0, ..defaults };
        for (kernel, expected) in [
            (Kernel::GUIDED, [0.050146, 0.273411, 0.352886, 0.273411, 0.050146]),
            (defaults, [0.005487, 0.300525, 0.387976, 0.300525, 0.005487]),
            (locomotion, [0.000447, 0.064728, 0.558990, 0.375387, 0.000447]),
            (Kernel::UNIFORM, [0.2; 5]),
        ] {
            let weights = [0.0, 0.1, 0.5, 0.9, 1.0].map(|rate| kernel.weight(rate));
            for (weight, expected) in weights.iter().zip(expected) {
                assert!((weight / weights.iter().sum::<f64>() - expected).abs() < 1e-6);
            }
        }
    }

    #[test]
    fn each_start_is_tried_once_and_then_drawn_by_its_last_twenty_outcomes() {
        let random = &mut ChaCha8Rng::seed_from_u64(1);
        let mut sampler = Sampler::new(Kernel::GUIDED, 3);
        for start in 0..3 {
            assert_eq!(sampler.draw(random), start);
            sampler.record(start, false);
        }
        (0..40).for_each(|trial| sampler.record(1, trial % 2 == 0));
        (0..40).for_each(|trial| sampler.record(2, trial >= 20));
        let mut draws = [0_u32; 3];
        (0..10_000).for_each(|_| draws[sampler.draw(random)] += 1);
        for (draws, expected) in draws.into_iter().zip([1107, 7787, 1107]) {
            assert!(draws.abs_diff(expected) < 150, "{draws}, not {expected}");
        }
    }
}
