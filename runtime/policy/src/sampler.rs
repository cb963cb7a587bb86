//! The flow sampler: Euler steps along the velocity that the horizons' gate fuses.

use crate::{Engine, EngineError, Row, Spec};

/// A denoised chunk.
pub(crate) struct Sample {
    /// `[steps, action width]`, normalised.
    pub chunk: Vec<f32>,
    /// For each step, how far the horizons' velocities lay from their fusion.
    pub disagreement: Vec<f32>,
}

/// Denoises `noise` on an engine that has been prefilled with `prefix_tokens` tokens.
pub(crate) fn sample(
    engine: &mut dyn Engine,
    spec: &Spec,
    prefix_tokens: usize,
    noise: Vec<f32>,
) -> Result<Sample, EngineError> {
    let width = spec.action_width;
    let rows = pack(&spec.horizons, spec.action_position.unwrap_or(prefix_tokens));
    let rows_of_step: Vec<Vec<usize>> = (0..spec.chunk_steps())
        .map(|step| (0..rows.len()).filter(|&row| rows[row].step == step).collect())
        .collect();

    let dt = 1.0 / spec.flow_steps as f32;
    let mut sample = Sample { chunk: noise, disagreement: vec![0.0; spec.chunk_steps()] };
    let mut output = vec![0.0; rows.len() * (width + 1)];
    let mut fused = vec![0.0; width];
    for flow_step in 0..spec.flow_steps {
        engine.expert(&rows, flow_step, &sample.chunk, &mut output)?;
        for (step, x) in sample.chunk.chunks_exact_mut(width).enumerate() {
            let branches = rows_of_step[step].iter().map(|row| {
                let row = &output[row * (width + 1)..][..width + 1];
                (&row[..width], row[width])
            });
            sample.disagreement[step] += dt * fuse(branches, &mut fused);
            x.iter_mut().zip(&fused).for_each(|(x, velocity)| *x -= dt * velocity);
        }
    }
    Ok(sample)
}

/// Each horizon at its own length, so that six horizons up to 30 are 105 rows and not 180.
fn pack(horizons: &[usize], first_position: usize) -> Vec<Row> {
    let branch = |(group, &length): (usize, &usize)| {
        (0..length).map(move |step| Row { step, position: first_position + step, group })
    };
    horizons.iter().enumerate().flat_map(branch).collect()
}

/// Mixes velocities by the softmax of their logits, and returns their weighted L1 distance from it.
fn fuse<'a>(branches: impl Iterator<Item = (&'a [f32], f32)> + Clone, fused: &mut [f32]) -> f32 {
    let peak = branches.clone().map(|(_, logit)| logit).fold(f32::NEG_INFINITY, f32::max);
    let total: f32 = branches.clone().map(|(_, logit)| (logit - peak).exp()).sum();
    let gated = branches.map(move |(velocity, logit)| (velocity, (logit - peak).exp() / total));
    fused.fill(0.0);
    for (velocity, gate) in gated.clone() {
        fused.iter_mut().zip(velocity).for_each(|(sum, value)| *sum += gate * value);
    }
    let distance =
        |velocity: &[f32]| velocity.iter().zip(&*fused).map(|(a, b)| (a - b).abs()).sum::<f32>();
    gated.map(|(velocity, gate)| gate * distance(velocity)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fusion_weighs_by_softmax_even_for_huge_logits() {
        let branches = [(&[0.0, 4.0][..], 500.0), (&[4.0, 4.0][..], 500.0 + 3.0_f32.ln())];
        let mut fused = [0.0; 2];
        let disagreement = fuse(branches.into_iter(), &mut fused);
        for (actual, expected) in [(fused[0], 3.0), (fused[1], 4.0), (disagreement, 1.5)] {
            assert!((actual - expected).abs() < 1e-4, "{actual} is not {expected}");
        }
    }
}
