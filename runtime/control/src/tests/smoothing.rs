use super::checker::differences;
use super::rig::{CONFIG, Rig};
use crate::Config;
use crate::keyframes::add_turning_points;
use crate::spline::{Fitter, Probe, Smoothing};

const SAMPLES: [f64; 8] = [0.0, 0.12, 0.18, 0.35, 0.38, 0.55, 0.50, 0.52];
const BENDING: Smoothing = Smoothing { acceleration: 1.0, jerk: 0.0 };
const JERK: Smoothing = Smoothing { acceleration: 0.0, jerk: 1.0 };
/// A hand joint, whose limits are too wide to shape these paths.
const FINGER: usize = 12;

#[track_caller]
fn assert_fit(smoothing: Smoothing, constraints: &[(Probe, f64)], expected: [f64; 8]) {
    let mut fitter = Fitter::new(30, smoothing);
    fitter.begin(8);
    constraints.iter().for_each(|&(probe, _)| fitter.constrain(probe));
    let spline = fitter.fit(&SAMPLES, constraints.iter().map(|&(_, value)| value));
    for (step, expected) in expected.into_iter().enumerate() {
        let actual = spline.motion(&Probe::motion(step as f64, 8)).position;
        assert!((actual - expected).abs() < 5.1e-7, "step {step}: {actual}, not {expected}");
    }
}

/// The values are those of `scipy.interpolate.make_smoothing_spline(lam=1)`, to six places.
#[test]
fn the_fit_matches_scipy() {
    let free = [0.002291, 0.108695, 0.214692, 0.321628, 0.414336, 0.485056, 0.518693, 0.534607];
    assert_fit(BENDING, &[], free);
    let pinned = [-0.001593, 0.105926, 0.217382, 0.339868, 0.459586, 0.55, 0.562545, 0.542333];
    assert_fit(BENDING, &[(Probe::sample(5, 8), 0.55)], pinned);
}

/// The values come from solving the whole constrained system on scipy's clamped basis.
#[test]
fn corrections_for_a_hand_over_and_a_keyframe_match_a_direct_solve() {
    let [position, velocity, acceleration] = Probe::motion(0.0, 8);
    let constraints =
        [(position, 0.0), (velocity, 0.1), (acceleration, 0.0), (Probe::sample(5, 8), 0.55)];
    let expected = [0.0, 0.101809, 0.213603, 0.338421, 0.461300, 0.55, 0.570963, 0.514219];
    assert_fit(JERK, &constraints, expected);
}

#[test]
fn only_prominent_and_well_spaced_turning_points_become_keyframes() {
    let found = |samples: &[f64], given: &[usize]| {
        let mut keyframes = given.to_vec();
        add_turning_points(samples, 3, &mut keyframes);
        keyframes
    };
    let wave = [0.0, 0.1, 0.2, 0.19, 0.21, 0.1, 0.0, -0.1, -0.09, 0.0];
    assert_eq!(found(&wave, &[]), [4, 7]);
    assert_eq!(found(&wave, &[9]), [9, 4]);
    assert_eq!(found(&wave[2..], &[]), [5], "the peak is too near the hand-over");
    assert_eq!(found(&wave.map(|sample| sample * 0.05), &[]), [], "noise");
    assert_eq!(found(&[0.0, 0.0, 0.0, -0.001, 0.1, 0.2], &[]), [], "a start is not a turn");
    assert_eq!(found(&[0.0, 0.1, 0.0, 0.1, 0.0, 0.1, 0.0, 0.1], &[]), [3, 6]);
}

/// A sharp dip to `-depth` at an even `tick`, which the chunks from `called_off` on leave out.
fn dip(tick: usize, depth: f64, called_off: usize) -> Rig {
    // At these rates, every time is a whole number of nanoseconds.
    let mut rig = Rig::new(Config { control_rate_hz: 50.0, step_rate_hz: 25.0, ..CONFIG });
    // The first chunk starts at the tick before it arrives. This puts its steps on even ticks.
    rig.latency = Box::new(|request| if request == 0 { 0.0 } else { 0.12 });
    rig.target = Box::new(move |chunk, time, _| {
        let shape = ((time * 50.0 - tick as f64).abs() / 6.0 - 1.0).min(0.0);
        if chunk < called_off { depth * shape } else { 0.0 }
    });
    rig
}

/// The command at the bottom of a dip.
fn bottom_of_dip(tick: usize, depth: f64, is_keyframe: bool) -> f64 {
    let mut rig = dip(tick, depth, usize::MAX);
    rig.edit = Box::new(move |chunk| {
        let is_bottom = |&step: &usize| is_keyframe && chunk.step(step)[0] < -0.999 * depth;
        chunk.keyframes = (0..30).filter(is_bottom).collect();
    });
    rig.run_until(3.0);
    rig.joint(FINGER)[tick]
}

#[test]
fn a_crease_keeps_its_full_depth() {
    // A chunk takes over every 14 ticks, so the bottom falls at every distance from a hand-over.
    for tick in (120..134).step_by(2) {
        let turning_point = bottom_of_dip(tick, 0.05, false);
        assert!((turning_point + 0.05).abs() < 1e-9, "tick {tick}: {turning_point}");
        let given = bottom_of_dip(tick, 0.01, true);
        assert!((given + 0.01).abs() < 1e-9, "tick {tick}: {given}");
        assert!(bottom_of_dip(tick, 0.01, false) > -0.008, "any other dip is smoothed");
    }
}

#[test]
fn a_crease_that_the_new_chunk_calls_off_is_not_kept() {
    // Chunk 8 takes over five ticks before the bottom, and chunk 9 after it.
    let [called_off, kept] = [8, 9].map(|chunk| {
        let mut rig = dip(128, 0.05, chunk);
        rig.run_until(3.0);
        rig.joint(FINGER)[128]
    });
    assert!(called_off > -0.01 && (kept + 0.05).abs() < 1e-9, "{called_off}, {kept}");
}

#[test]
fn hand_overs_between_steps_keep_acceleration_continuous() {
    let mut rig = Rig::new(Config { control_rate_hz: 1000.0, ..CONFIG });
    rig.latency = Box::new(|request| 0.05 + 0.0073 * request as f64);
    rig.target = Box::new(|chunk, time, _| 0.1 * time.sin().powi(2) + 0.005 * (chunk % 2) as f64);
    rig.run_until(4.0);
    assert!(rig.entries().iter().filter(|entry| entry.fract() > 0.1).count() > 10);
    // The finger may use 4000 rad/s³, as it would to bridge a gap of even a microradian.
    let jerks = (0..3).fold(rig.joint(FINGER), |values, _| differences(&values, 1000.0));
    let largest = jerks[500..].iter().fold(0.0, |largest, jerk| jerk.abs().max(largest));
    assert!(largest < 300.0, "{largest}");
}

#[test]
fn a_jump_in_the_targets_is_not_overshot_by_joints_too_slow_for_it() {
    for (size, time) in [(0.1, -1.0), (0.5, -1.0), (1.5, -1.0), (0.5, 0.77), (1.5, 0.77)] {
        let mut rig = Rig::new(CONFIG);
        rig.target = Box::new(move |_, now, _| if now > time { size } else { 0.0 });
        rig.run_until(3.0);
        for name in ["left_arm_joint_1", "lower_body_joint_3"] {
            let commands = rig.joint(rig.robot.joint(name).unwrap());
            let furthest = commands.iter().copied().fold(0.0, f64::max);
            assert!(furthest < size + 0.01, "{name}: {furthest} for {size}");
            assert!((commands[179] - size).abs() < 1e-4, "{name}: ends at {}", commands[179]);
        }
    }
}
