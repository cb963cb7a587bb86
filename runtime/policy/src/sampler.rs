//! The flow sampler: Euler steps along the velocity that the horizons' gate fuses and guidance bends.

use crate::chunking::Overlap;
use crate::{Engine, EngineError, Pass, Row, Spec};

/// What one chunk is denoised from, on an engine that has been prefilled.
pub(crate) struct Job {
    pub noise: Vec<f32>,
    /// The length of the prefix in each slot that is in use.
    pub prefix_tokens: Vec<usize>,
    pub overlap: Overlap,
    /// The chunk's index in its episode.
    pub chunk: usize,
    /// Whether the engine should keep the memory that this chunk would leave.
    pub stages_memory: bool,
}

/// A denoised chunk.
pub(crate) struct Sample {
    /// `[steps, action width]`, normalised.
    pub chunk: Vec<f32>,
    /// For each step, how far the horizons' velocities lay from their fusion.
    pub disagreement: Vec<f32>,
    /// `[steps, horizons]`: each horizon's mean weight in the fusion.
    pub gates: Vec<f32>,
    /// `[mixtures, experts]`: each expert's mean share of the clean rows.
    pub expert_usage: Vec<f32>,
}

pub(crate) fn sample(
    engine: &mut dyn Engine,
    spec: &Spec,
    job: Job,
) -> Result<Sample, EngineError> {
    let Job { noise, overlap, chunk, .. } = &job;
    let (tuning, width, stride) = (&spec.tuning, spec.action_width, spec.row_outputs());
    let mut table = Table::new(spec, &job.prefix_tokens);
    let mut sample = Sample {
        chunk: noise.clone(),
        disagreement: vec![0.0; spec.chunk_steps()],
        gates: vec![0.0; spec.chunk_steps() * spec.horizons.len()],
        expert_usage: vec![0.0; stride - width - 1],
    };
    let mut output = vec![0.0; table.rows.len() * stride];
    let [mut clean, mut other, mut velocity] = [(); 3].map(|()| vec![0.0; width]);
    let (mut gates, mut other_gates) = (Vec::new(), Vec::new());
    let commit_step = tuning.memory.commit_step.unwrap_or(spec.flow_steps - 1);
    let (dt, mut time) = (1.0 / spec.flow_steps as f32, 1.0);

    overlap.clamp(&mut sample.chunk);
    for flow_step in 0..spec.flow_steps {
        let writes = job.stages_memory && flow_step == commit_step;
        for row in &mut table.rows {
            row.time = if row.step < overlap.given_steps() { spec.flow_steps } else { flow_step };
            row.writes_memory = writes && row.group == spec.horizons.len() - 1;
        }
        let (perturbed_layers, mode) = (&tuning.coherence.layers[..], tuning.coherence.mode);
        let pass = Pass { rows: &table.rows, perturbed_layers, mode, chunk: *chunk };
        engine.expert(&pass, &sample.chunk, &mut output)?;

        for (step, x) in
            sample.chunk.chunks_exact_mut(width).enumerate().skip(overlap.given_steps())
        {
            let branches = |first: usize| {
                let outputs = &output;
                table.rows_of_step[step]
                    .iter()
                    .map(move |row| &outputs[(first + row) * stride..][..=width])
            };
            softmax(branches(0), &mut gates);
            fuse(branches(0), &gates, &mut clean);
            sample.disagreement[step] += dt * spread(branches(0), &gates, &clean);
            // The horizons that reach a step are the longest ones.
            let up_to_step = sample.gates[..(step + 1) * spec.horizons.len()].iter_mut();
            up_to_step.rev().zip(gates.iter().rev()).for_each(|(mean, gate)| *mean += dt * gate);
            velocity.copy_from_slice(&clean);
            if let Some(first) = table.unconditional {
                softmax(branches(first), &mut other_gates);
                fuse(branches(first), &other_gates, &mut other);
                steer(&mut velocity, &clean, &other, tuning.advantage.scale);
            }
            if let Some(first) = table.incoherent {
                fuse(branches(first), &gates, &mut other);
                steer(&mut velocity, &clean, &other, tuning.coherence.scale);
            }
            overlap.guide(step, time, x, &mut velocity);
            x.iter_mut().zip(&velocity).for_each(|(x, velocity)| *x -= dt * velocity);
        }
        for row in output.chunks_exact(stride).take(table.clean_rows) {
            for (usage, share) in sample.expert_usage.iter_mut().zip(&row[width + 1..]) {
                *usage += dt * share / table.clean_rows as f32;
            }
        }
        time -= dt;
    }
    Ok(sample)
}

/// The rows of a pass: a block of clean ones, and one more like it for each kind of guidance.
struct Table {
    rows: Vec<Row>,
    clean_rows: usize,
    /// For each step, its row in every horizon that reaches it, counted from a block's start.
    rows_of_step: Vec<Vec<usize>>,
    /// Where the other blocks start.
    incoherent: Option<usize>,
    unconditional: Option<usize>,
}

impl Table {
    fn new(spec: &Spec, prefix_tokens: &[usize]) -> Self {
        let mut rows = Vec::new();
        // Each horizon is at its own length, so that six up to 30 are 105 rows and not 180.
        let mut add_block = |slot: usize, is_incoherent: bool| {
            let start = rows.len();
            let first_group = rows.last().map_or(0, |row: &Row| row.group + 1);
            let first_position = spec.action_position.unwrap_or(prefix_tokens[slot]);
            for (group, &length) in (first_group..).zip(&spec.horizons) {
                for step in 0..length {
                    let twin = is_incoherent.then_some(rows.len() - start);
                    let position = first_position + step;
                    rows.push(Row {
                        step,
                        position,
                        group,
                        slot,
                        time: 0,
                        twin,
                        writes_memory: false,
                    });
                }
            }
            start
        };
        add_block(0, false);
        let incoherent = spec.tuning.guides_coherence().then(|| add_block(0, true));
        let unconditional = spec.tuning.guides_advantage().then(|| add_block(1, false));
        let clean_rows = spec.horizons.iter().sum();
        let mut rows_of_step = vec![Vec::new(); spec.chunk_steps()];
        for (index, row) in rows[..clean_rows].iter().enumerate() {
            rows_of_step[row.step].push(index);
        }
        Self { rows, clean_rows, rows_of_step, incoherent, unconditional }
    }
}

/// Each branch is a velocity followed by its gate logit.
fn softmax<'a>(branches: impl Iterator<Item = &'a [f32]>, gates: &mut Vec<f32>) {
    gates.clear();
    gates.extend(branches.filter_map(<[f32]>::last));
    let peak = gates.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    gates.iter_mut().for_each(|gate| *gate = (*gate - peak).exp());
    let total: f32 = gates.iter().sum();
    gates.iter_mut().for_each(|gate| *gate /= total);
}

fn fuse<'a>(branches: impl Iterator<Item = &'a [f32]>, gates: &[f32], fused: &mut [f32]) {
    fused.fill(0.0);
    for (velocity, gate) in branches.zip(gates) {
        fused.iter_mut().zip(velocity).for_each(|(sum, value)| *sum += gate * value);
    }
}

/// The branches' gated L1 distance from their fusion.
fn spread<'a>(branches: impl Iterator<Item = &'a [f32]>, gates: &[f32], fused: &[f32]) -> f32 {
    let distance =
        |velocity: &[f32]| velocity.iter().zip(fused).map(|(a, b)| (a - b).abs()).sum::<f32>();
    branches.zip(gates).map(|(velocity, gate)| gate * distance(velocity)).sum()
}

/// Adds `scale - 1` times the way from `other` to `clean`.
fn steer(velocity: &mut [f32], clean: &[f32], other: &[f32], scale: f64) {
    for ((velocity, clean), other) in velocity.iter_mut().zip(clean).zip(other) {
        *velocity += (scale - 1.0) as f32 * (clean - other);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn fusion_weighs_by_softmax_even_for_huge_logits() {
        let branches = [[0.0, 4.0, 500.0], [4.0, 4.0, 500.0 + 3.0_f32.ln()]];
        let branches = || branches.iter().map(|branch| &branch[..]);
        let (mut gates, mut fused) = (Vec::new(), [0.0; 2]);
        softmax(branches(), &mut gates);
        fuse(branches(), &gates, &mut fused);
        let disagreement = spread(branches(), &gates, &fused);
        for (actual, expected) in [(fused[0], 3.0), (fused[1], 4.0), (disagreement, 1.5)] {
            assert!((actual - expected).abs() < 1e-4, "{actual} is not {expected}");
        }
    }

    #[test]
    fn guidance_at_scale_one_adds_no_rows() {
        let mut spec = testing::spec();
        spec.tuning.coherence.layers = vec![1];
        assert_eq!(Table::new(&spec, &[10]).rows.len(), 105);
        spec.tuning.coherence.scale = 3.0;
        assert_eq!(Table::new(&spec, &[10]).rows.len(), 210);
        spec.tuning.advantage.scale = 2.0;
        assert_eq!(Table::new(&spec, &[10, 8]).rows.len(), 315);
    }
}
