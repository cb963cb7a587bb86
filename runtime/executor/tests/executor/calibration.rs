//! What the executor does with a robot's calibration.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use origami_executor::{Mode, Options, Order, Playback, run_virtual};
use origami_robot::{Calibration, Chunk, Description, Outcome, Plan, State};
use serde_json::{Value, json};

use crate::allocations::allocator_calls;
use crate::mocks::{JOINTS, MockRobot, STEP_RATE_HZ, STEPS, centre, scripted, seconds, sway};

const ARM: usize = 0;
const HAND: usize = 7;
/// The normal force of the second and the third fingertip.
const INDEX: usize = 8;
const MIDDLE: usize = 14;

fn calibrated(mut robot: MockRobot, calibration: Value) -> MockRobot {
    robot.calibration = Some(serde_json::from_value::<Calibration>(calibration).unwrap());
    robot
}

fn lag(excess_ms: f64) -> Value {
    json!({ "measured_ms": 100.0 + excess_ms, "demonstrated_ms": 100.0 })
}

/// Every reading that the device gives, before any correction.
fn spy(robot: &mut MockRobot) -> Arc<Mutex<Vec<State>>> {
    let readings = Arc::<Mutex<Vec<State>>>::default();
    let shared = Arc::clone(&readings);
    robot.distort = Box::new(move |state| shared.lock().unwrap().push(state.clone()));
    readings
}

#[test]
fn what_is_sent_for_an_angle_stays_in_the_described_range() {
    let north = Description::north();
    let joints = json!({
        "left_arm_joint_1": { "offset": 0.2 },
        "left_arm_joint_3": { "offset": 0.2, "reversed": true },
        "left_arm_joint_5": { "travel": [-1.0, 1.0] },
    });
    let mut robot = calibrated(MockRobot::centred(), json!({ "joints": joints }));
    let readings = spy(&mut robot);
    let mut beyond = centre();
    (beyond[0], beyond[2], beyond[4]) = (9.0, -9.0, 9.0);
    let summary =
        robot.run(&mut Playback::new(&north, beyond.repeat(120)).unwrap(), Options::default());

    let (readings, last) = (readings.lock().unwrap(), summary.commands.rchunks(JOINTS).next());
    assert!((summary.commands[0] - (centre()[0] - 0.2)).abs() < 1e-12);
    assert!(readings[1].joints.iter().zip(centre()).all(|(sent, at)| (sent - at).abs() < 1e-12));
    for (joint, angle, sent) in [(0, 4.4775, 4.6775), (2, -2.9067, 3.1067), (4, 1.0, 1.0)] {
        let furthest = readings.iter().map(|it| it.joints[joint]).fold(f64::MIN, f64::max);
        assert!((sent - 1e-3..sent + 1e-9).contains(&furthest), "{joint}: {furthest}");
        assert!((last.unwrap()[joint] - angle).abs() < 1e-3);
    }
}

#[test]
fn a_calibration_that_could_hide_a_force_is_refused() {
    let correction = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 0.1]];
    let calibration = json!({ "fingertips": { "left_ring": { "correction": correction } } });
    let mut robot = calibrated(MockRobot::centred(), calibration);
    let source = &mut scripted(|_, request| sway(&request));
    let refusal = run_virtual(&mut robot, source, &seconds(1.0), |_| {}).unwrap_err().to_string();
    assert!(refusal.contains("`left_ring` has a correction of its gain of 0.100"), "{refusal}");
}

#[test]
fn senses_are_held_back_to_the_slowest_and_chunks_are_read_ahead() {
    let lags = json!({ "left_index": lag(100.0), "left_hand": lag(50.0), "left_arm": lag(-50.0) });
    let mut robot = calibrated(MockRobot::centred(), json!({ "lags": lags }));
    // Each of these shows when it was read.
    robot.distort = Box::new(|state| {
        let time = state.time.seconds();
        (state.torques[ARM], state.tactile[INDEX], state.tactile[MIDDLE]) = (time, time, time);
    });
    let speed = 0.1;
    let mut source = scripted(|_, request| {
        let (state, centre) = (request.state, centre());
        let (now, shown) = (state.time.seconds(), state.torques[ARM]);
        let ages = [shown, state.tactile[INDEX], state.tactile[MIDDLE]].map(|it| now - it);
        let is_aligned = ages.iter().zip([0.1, 0.0, 0.1]).all(|(a, b)| (a - b).abs() < 1e-6);
        assert!(is_aligned || now < 0.1, "{ages:?}");
        // A ramp that starts at the instant which the observation shows.
        let step = |step| {
            let time = now - 0.1 + step as f64 / STEP_RATE_HZ;
            centre.iter().map(move |centre| centre + speed * time)
        };
        let targets = (0..STEPS).flat_map(step).collect();
        Ok(Plan::Chunk(Chunk {
            start: state.time,
            targets,
            replan_steps: 10,
            ..Chunk::zeroed(0, JOINTS)
        }))
    });
    let summary = robot.run(&mut source, seconds(3.0));
    assert_eq!(summary.outcome, Outcome::Timeout, "{:?}", summary.fault);
    let at_two_seconds = &summary.commands[120 * JOINTS..][..JOINTS];
    for (joint, ahead) in [(ARM, -0.05), (HAND, 0.05), (JOINTS - 1, 0.0)] {
        let time = (at_two_seconds[joint] - centre()[joint]) / speed;
        assert!((time - 2.0 - ahead).abs() < 0.003, "{joint}: {time}");
    }
}

/// What the source is shown of the index finger after a go at 2 s, and the run's notes.
fn tared(index: fn(f64) -> f64, middle: fn(f64) -> f64) -> (f64, String) {
    let pad = json!({ "bias": [0, 0, 1, 0, 0, 0] });
    let calibration = json!({ "fingertips": { "left_index": pad, "left_middle": pad } });
    let mut robot = calibrated(MockRobot::centred(), calibration);
    (robot.description.hardware, robot.is_simulated) = (true, true);
    robot.distort = Box::new(move |state| {
        let time = state.time.seconds();
        (state.tactile[INDEX], state.tactile[MIDDLE]) = (1.0 + index(time), 1.0 + middle(time));
    });
    let (mut shown, mut notes, options) = (f64::NAN, String::new(), seconds(3.0));
    let mut source = scripted(|_, request| {
        shown = request.state.tactile[INDEX];
        sway(&request)
    });
    let operate = |progress: &origami_executor::Progress| {
        notes.extend(progress.news.iter().map(|note| note.text.as_str()));
        if progress.mode == Mode::Ready && progress.time.seconds() >= 2.0 {
            options.console.send(Order::Go);
        }
    };
    run_virtual(&mut robot, &mut source, &options, operate).unwrap();
    (shown, notes)
}

#[test]
fn a_go_tares_what_has_drifted() {
    let (shown, notes) = tared(|_| 0.2, |time| if time < 0.5 { 4.0 } else { 0.0 });
    assert!(shown.abs() < 1e-9 && notes.contains("tared the fingertips, by 0.200 N"), "{notes}");
}

#[test]
fn no_fingertip_is_tared_while_one_is_in_contact_or_just_was() {
    let (shown, notes) = tared(|_| 0.2, |_| 0.8);
    assert!((shown - 0.2).abs() < 1e-9, "{shown}");
    assert!(notes.contains("refused: `left_middle` is in contact, with 0.80 N"), "{notes}");
    let (shown, notes) = tared(|_| 0.2, |time| if time < 1.9 { 0.8 } else { 0.0 });
    assert!((shown - 0.2).abs() < 1e-9 && notes.contains("`left_middle` has not been"), "{notes}");
}

#[test]
fn a_calibrated_control_thread_neither_allocates_nor_frees() {
    let calibration = json!({
        "joints": { "neck_joint_1": { "offset": 0.1, "reversed": true } },
        "fingertips": { "right_thumb": {} },
        "cameras": { "head_left": { "port": "head_right" }, "head_right": { "port": "head_left" } },
        "lags": { "right_thumb": lag(40.0), "neck": lag(30.0) },
    });
    let mut robot = calibrated(MockRobot::centred(), calibration);
    let (calls, first) = (Arc::new(AtomicU64::new(u64::MAX)), AtomicU64::new(0));
    let seen = Arc::clone(&calls);
    robot.on_read = Box::new(move |tick| match tick {
        0 => first.store(allocator_calls(), Ordering::Relaxed),
        _ => seen.store(allocator_calls() - first.load(Ordering::Relaxed), Ordering::Relaxed),
    });
    let source = Playback::new(&robot.description, centre().repeat(10)).unwrap();
    assert_eq!(robot.run_live(source, Options::default()).outcome, Outcome::Success);
    assert_eq!(calls.load(Ordering::Relaxed), 0);
}
