//! Fidelity and smoothness on 42 s of real, teleoperated paper folding. Run with `--nocapture` to
//! see the figures.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Write};

use origami_executor::{Options, Playback};
use origami_robot::{Chunk, Description, Plan, Time};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Distribution, Normal};

use crate::checker::{column, differences};
use crate::mocks::{JOINTS, MockRobot, STEP_RATE_HZ, STEPS, scripted};
use crate::playback::play;

const REPLAN_STEPS: usize = 10;
/// The default virtual latency, 100 ms.
const DELAY_STEPS: usize = 3;

#[test]
fn played_folding_stays_within_5_mrad_of_the_recording() {
    let Some(rows) = recording() else { return };
    let truth = clamped(&rows);
    let last_row = rows.len() / JOINTS - 1;
    for rate_hz in [30.0, 60.0, 500.0, 1000.0] {
        let summary = play(&rows, Options { control_rate_hz: Some(rate_hz), ..Options::default() });
        let steps = (0..).map(|tick| tick as f64 * STEP_RATE_HZ / rate_hz);
        let between_rows = steps.take_while(|&step| step < last_row as f64).flat_map(|step| {
            let pair = truth[step as usize * JOINTS..].split_at(JOINTS);
            pair.0.iter().zip(pair.1).map(move |(from, to)| from + (to - from) * step.fract())
        });
        let error = rms_error(&summary.commands, &between_rows.collect::<Vec<_>>());
        println!("{rate_hz} Hz: {:.2} mrad RMS in {} ticks", error * 1e3, summary.ticks);
        assert!(error < 0.005);
        assert_eq!(summary.held_at_limit[0].name, "right_pinky_DIP");
    }
}

#[test]
fn folding_trips_no_monitor_with_six_frames_of_delay_and_the_datasets_greatest_loads() {
    let Some((rows, stats)) = recording().zip(shared("origami-stats.json")) else { return };
    let stats: serde_json::Value = serde_json::from_slice(&stats).unwrap();
    let greatest = |feature: &str| -> Vec<f64> {
        let ends = ["min", "max"].map(|end| stats["stats"][feature][end].as_array().unwrap());
        let size = |value: &serde_json::Value| value.as_f64().unwrap().abs();
        ends[0].iter().zip(ends[1]).map(|(min, max)| size(min).max(size(max))).collect()
    };
    let loads = (greatest("observation.state.joint_torque"), greatest("observation.tactile"));
    let mut robot = MockRobot::at(&rows[..JOINTS]);
    let mut on_their_way = VecDeque::from(vec![rows[..JOINTS].to_vec(); 12]);
    robot.distort = Box::new(move |state| {
        on_their_way.push_back(state.joints.clone());
        state.joints = on_their_way.pop_front().unwrap();
        (state.torques, state.tactile) = loads.clone();
    });
    let mut playback = Playback::new(&Description::north(), rows).unwrap();
    assert_eq!(robot.run(&mut playback, Options::default()).fault, None);
}

#[test]
fn noisy_chunks_come_out_five_times_smoother_than_by_temporal_ensembling() {
    let Some(rows) = recording() else { return };
    let truth = clamped(&rows[..rows.len() - STEPS * JOINTS]);
    for seed in 0..3 {
        let chunk_at = |first| noisy_chunk(&rows, first, seed);
        let mut firsts = Vec::new();
        let mut source = scripted(|_, request| {
            let first = (request.state.time.seconds() * STEP_RATE_HZ).round() as usize;
            if first * JOINTS >= truth.len() {
                return Ok(Plan::Finished);
            }
            firsts.push(first);
            Ok(Plan::Chunk(chunk_at(first)))
        });
        let options = Options { prime: true, ..Options::default() };
        let commands = MockRobot::at(&rows[..JOINTS]).run(&mut source, options).commands;
        let at_30_hz = commands.chunks(JOINTS).step_by(2).flatten().copied();
        let ours: Vec<_> = at_30_hz.take(truth.len()).collect();
        assert!(firsts[1..].windows(2).all(|pair| pair[1] - pair[0] == REPLAN_STEPS), "{firsts:?}");

        let chunks: Vec<_> = firsts.iter().map(|&first| (first, chunk_at(first))).collect();
        let [raw, ensembled] = [1, 4].map(|depth| ensemble(&chunks, depth, truth.len() / JOINTS));
        let figures = |name, commands: &[f64]| {
            let (jerk, error) = (jerk_rms(commands), rms_error(commands, &truth));
            println!("seed {seed}, {name}: {jerk:.0} rad/s³, {:.2} mrad RMS", error * 1e3);
            (jerk, error)
        };
        let (jerk, error) = figures("spline", &ours);
        assert!(jerk <= figures("ensembled", &ensembled).0 / 5.0);
        // Clamping is free, so the raw chunks get the benefit of it.
        assert!(error <= figures("raw, clamped", &clamped(&raw)).1);
    }
}

#[test]
fn jerk_rms_matches_a_worked_example() {
    let mut rows = vec![0.0; 6 * JOINTS];
    for (time, row) in rows.chunks_mut(JOINTS).enumerate() {
        row[..2].copy_from_slice(&[0.001, 0.002].map(|scale| scale * (time as f64).powi(3)));
    }
    assert!((jerk_rms(&rows) - 362.243012).abs() < 1e-6);
}

/// The recording, `[rows, joints]`, if it lies beside the repository.
fn shared(name: &str) -> Option<Vec<u8>> {
    let path = format!("{}/../../../shared/data/{name}", env!("CARGO_MANIFEST_DIR"));
    // The test harness would hide `eprintln!`.
    let skip = |_| writeln!(io::stderr(), "skipped: {path} is absent").expect("stderr is open");
    fs::read(&path).map_err(skip).ok()
}

fn recording() -> Option<Vec<f64>> {
    let bytes = shared("origami-actions.npy")?;
    let (header, values) = bytes.split_at(128);
    let layout = "'<f4', 'fortran_order': False, 'shape': (1250, 65)";
    assert!(String::from_utf8_lossy(header).contains(layout));
    Some(values.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value).into()).collect())
}

fn clamped(rows: &[f64]) -> Vec<f64> {
    let joints = Description::north().joints;
    let values = rows.iter().zip(joints.iter().cycle());
    values.map(|(value, joint)| value.clamp(joint.limits.lower, joint.limits.upper)).collect()
}

/// The rows from `first` on, with 10 mrad of bias on each joint and 5 mrad of noise on each value.
fn noisy_chunk(rows: &[f64], first: usize, seed: u64) -> Chunk {
    let mut random = ChaCha8Rng::seed_from_u64(seed << 32 | first as u64);
    let mut normal = |deviation| Normal::new(0.0, deviation).unwrap().sample(&mut random);
    let bias: Vec<f64> = (0..JOINTS).map(|_| normal(0.010)).collect();
    let values = rows[first * JOINTS..][..STEPS * JOINTS].iter().zip(bias.iter().cycle());
    Chunk {
        start: Time::from_seconds(first as f64 / STEP_RATE_HZ),
        targets: values.map(|(value, bias)| value + bias + normal(0.005)).collect(),
        replan_steps: REPLAN_STEPS + DELAY_STEPS,
        ..Chunk::zeroed(0, JOINTS)
    }
}

/// The Origami Challenge's temporal ensembling: a weighted mean of the newest `depth` chunks that
/// have arrived and cover the step.
fn ensemble(chunks: &[(usize, Chunk)], depth: usize, steps: usize) -> Vec<f64> {
    let mut rows = vec![0.0; steps * JOINTS];
    for (step, row) in rows.chunks_mut(JOINTS).enumerate() {
        let covers = |first| (first == 0 || first + DELAY_STEPS <= step) && step < first + STEPS;
        let newest = chunks.iter().rev().filter(|(first, _)| covers(*first)).take(depth);
        let mut total = 0.0;
        for (rank, (first, chunk)) in newest.enumerate() {
            let weight = (-0.01 * rank as f64).exp();
            total += weight;
            row.iter_mut().zip(chunk.step(step - first)).for_each(|(sum, at)| *sum += weight * at);
        }
        row.iter_mut().for_each(|sum| *sum /= total);
    }
    rows
}

/// The root of the mean over time of the squared jerk, summed over joints.
fn jerk_rms(rows: &[f64]) -> f64 {
    let jerks = (0..JOINTS).flat_map(|joint| {
        (0..3).fold(column(rows, JOINTS, joint), |values, _| differences(&values, STEP_RATE_HZ))
    });
    (jerks.map(|jerk| jerk * jerk).sum::<f64>() / (rows.len() / JOINTS - 3) as f64).sqrt()
}

fn rms_error(commands: &[f64], truth: &[f64]) -> f64 {
    let errors = commands[..truth.len()].iter().zip(truth).map(|(sent, truth)| sent - truth);
    (errors.map(|error| error * error).sum::<f64>() / truth.len() as f64).sqrt()
}
