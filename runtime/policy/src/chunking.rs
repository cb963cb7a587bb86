//! Real-time chunking: ties a new chunk to what is left of the one that is playing.

use crate::{Chunking, ChunkingMode};

/// The old chunk from the new one's step 0 on, normalised for the new observation.
///
/// Only steps that the old chunk really has are used. A zero in their place would be the dataset's
/// mean pose, and the robot would lunge for it.
pub(crate) struct Overlap {
    settings: Chunking,
    /// `[steps left, width]`.
    old: Vec<f32>,
    width: usize,
    /// The steps of it that will have been played when the new chunk arrives.
    played: usize,
}

impl Overlap {
    pub fn new(settings: Chunking, old: Vec<f32>, width: usize, delay: usize) -> Self {
        Self { settings, played: delay.min(old.len() / width), old, width }
    }

    /// The leading steps that are given to the network, not predicted.
    pub fn given_steps(&self) -> usize {
        if self.settings.mode == ChunkingMode::Trained { self.played } else { 0 }
    }

    /// Writes the given steps into the chunk `x`.
    pub fn clamp(&self, x: &mut [f32]) {
        let length = self.given_steps() * self.width;
        x[..length].copy_from_slice(&self.old[..length]);
    }

    /// Bends one step's velocity, so that the clean chunk it points at lies nearer the old one.
    pub fn guide(&self, step: usize, time: f32, x: &[f32], velocity: &mut [f32]) {
        let old = self.old.chunks_exact(self.width).nth(step);
        let (ChunkingMode::Guided, Some(old)) = (self.settings.mode, old) else { return };
        let pull = pull(time, self.settings.weight as f32) * self.weight(step);
        for ((velocity, x), old) in velocity.iter_mut().zip(x).zip(old) {
            *velocity -= pull * (old - (x - time * *velocity));
        }
    }

    /// 1 for the played steps, then falling off towards the old chunk's end.
    fn weight(&self, step: usize) -> f32 {
        let left = self.old.len() / self.width;
        let linear = (left.saturating_sub(step) as f32 / (left - self.played + 1) as f32).min(1.0);
        linear * linear.exp_m1() / 1.0_f32.exp_m1()
    }
}

fn pull(time: f32, most: f32) -> f32 {
    ((time * time + (1.0 - time) * (1.0 - time)) / (time * (1.0 - time))).min(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schedules_have_the_published_methods_values() {
        let overlap = Overlap::new(Chunking::default(), vec![0.0; 6], 1, 2);
        let weights = [1.0, 1.0, 0.570589, 0.287072, 0.114492, 0.025770, 0.0, 0.0];
        let pulls = [5.0, 5.0, 4.25, 2.761905, 2.166667, 2.0, 2.166667, 2.761905];
        for (step, (weight, expected_pull)) in weights.into_iter().zip(pulls).enumerate() {
            assert!((overlap.weight(step) - weight).abs() < 1e-5, "weight {step}");
            assert!(
                (pull(1.0 - step as f32 / 10.0, 5.0) - expected_pull).abs() < 1e-5,
                "pull {step}"
            );
        }
    }
}
