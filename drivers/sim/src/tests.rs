//! Whole episodes. Chunks go to the servos unsmoothed, so these need nothing but the simulator.

use origami_robot::{Description, Image, Outcome, Robot, State, Time};

use crate::sheet::Sheet;
use crate::{CREASES, Simulator};

const TIME_LIMIT_SECONDS: f64 = 40.0;

/// Ticks until there is an outcome, and returns it with the time taken.
fn drive(
    simulator: &mut Simulator,
    rate_hz: f64,
    mut command: impl FnMut(&State) -> Vec<f64>,
) -> (Outcome, f64) {
    let mut state = State::zeroed(simulator.description());
    for tick in 0..(TIME_LIMIT_SECONDS * rate_hz) as usize {
        let now = Time::from_seconds(tick as f64 / rate_hz);
        simulator.read(now, &mut state);
        if let Some(outcome) = simulator.outcome() {
            return (outcome, now.seconds());
        }
        simulator.write(now, &command(&state));
    }
    (Outcome::Timeout, TIME_LIMIT_SECONDS)
}

/// The teacher's commands, replanned as often as it asks.
fn taught(simulator: &Simulator) -> impl FnMut(&State) -> Vec<f64> + use<> {
    let teacher = simulator.teacher().unwrap();
    let mut plan = None;
    move |state| {
        let chunk = plan.get_or_insert_with(|| teacher.label(state));
        let step = (state.time.seconds_since(chunk.start) * 30.0 + 1e-6) as usize;
        if step < chunk.replan_steps {
            return chunk.step(step).to_vec();
        }
        plan.insert(teacher.label(state)).step(0).to_vec()
    }
}

/// Records a success on one sheet and plays it back on another.
fn replay(recorded_on: Sheet, played_on: Sheet) -> Outcome {
    let mut simulator = Simulator::with_sheet(recorded_on, 0);
    let (mut teacher, mut commands) = (taught(&simulator), Vec::new());
    let (outcome, _) = drive(&mut simulator, 30.0, |state| {
        commands.push(teacher(state));
        commands[commands.len() - 1].clone()
    });
    assert_eq!(outcome, Outcome::Success);
    let mut commands = commands.into_iter();
    drive(&mut Simulator::with_sheet(played_on, 0), 30.0, |state| {
        commands.next().unwrap_or_else(|| state.joints.clone())
    })
    .0
}

/// How many of 200 replays succeed when `vary` mixes the recorded sheet with another.
fn replay_successes(vary: impl Fn(Sheet, Sheet) -> Sheet) -> usize {
    let outcomes = (0..200).map(|seed| {
        let recorded = Sheet::from_seed(seed);
        replay(recorded, vary(recorded, Sheet::from_seed(seed + 200)))
    });
    let successes = outcomes.filter(|&outcome| outcome == Outcome::Success).count();
    println!("{successes} of 200 replays succeed");
    successes
}

fn frames(simulator: &mut Simulator) -> Vec<Image> {
    let mut cameras = simulator.cameras();
    (0..4).map(|camera| cameras.frame(camera).unwrap().image).collect()
}

fn reading(simulator: &mut Simulator, seconds: f64) -> State {
    let mut state = State::zeroed(simulator.description());
    simulator.read(Time::from_seconds(seconds), &mut state);
    state
}

#[test]
fn the_teacher_takes_as_long_at_any_control_rate() {
    for seed in 0..10 {
        let seconds = [30.0, 60.0, 500.0, 1000.0].map(|rate_hz| {
            let mut simulator = Simulator::with_bench(seed);
            let (progress, teacher) = (simulator.progress(), taught(&simulator));
            let (outcome, seconds) = drive(&mut simulator, rate_hz, teacher);
            assert_eq!((outcome, progress.creases_done()), (Outcome::Success, CREASES));
            seconds
        });
        assert!(seconds.iter().all(|it| (it / seconds[0] - 1.0).abs() < 0.1), "{seconds:?}");
    }
}

#[test]
fn a_replay_succeeds_on_the_same_sheet() {
    assert_eq!(replay_successes(|recorded, _| recorded), 200);
}

#[test]
fn a_blind_replay_fails_even_at_the_right_heights() {
    assert!(replay_successes(|recorded, other| Sheet { pose: other.pose, ..recorded }) <= 4);
}

#[test]
fn a_touchless_replay_fails_even_at_the_right_pose() {
    assert!(replay_successes(|recorded, other| Sheet { pose: recorded.pose, ..other }) <= 4);
}

#[test]
fn every_camera_shows_the_pose_and_none_the_heights() {
    let (first, second) = (Sheet::from_seed(1), Sheet::from_seed(2));
    let view = |sheet| frames(&mut Simulator::with_sheet(sheet, 0));
    assert!(view(first) == view(Sheet { pose: first.pose, ..second }));
    assert!(view(first).iter().zip(view(second)).all(|(one, other)| *one != other));
}

#[test]
fn frames_follow_the_newest_reading() {
    let mut simulator = Simulator::with_bench(0);
    let mut cameras = simulator.cameras();
    let before = cameras.frame(0).unwrap();
    let teacher = taught(&simulator);
    drive(&mut simulator, 30.0, teacher);
    let after = cameras.frame(0).unwrap();
    assert!(after.age.is_zero());
    assert!(after.image != before.image);
    assert!(cameras.frame(4).is_err());
}

#[test]
fn readings_depend_on_the_seed_and_not_on_earlier_reads() {
    let mut often = Simulator::with_bench(3);
    let earlier = reading(&mut often, 0.5);
    let expected = reading(&mut Simulator::with_bench(3), 1.0);
    assert_eq!(reading(&mut often, 1.0), expected);
    assert_ne!(earlier.tactile, expected.tactile);
    assert_ne!(reading(&mut Simulator::with_bench(4), 1.0).tactile, expected.tactile);
}

#[test]
fn arms_and_hands_trail_a_ramp_as_in_the_recordings() {
    let north = Description::north();
    let mut simulator = Simulator::without_bench(&[0.0; 65]);
    let (outcome, _) = drive(&mut simulator, 1000.0, |state| vec![state.time.seconds(); 65]);
    assert_eq!(outcome, Outcome::Timeout);
    let state = reading(&mut simulator, TIME_LIMIT_SECONDS);
    let frames = |name| (TIME_LIMIT_SECONDS - state.joints[north.joint(name).unwrap()]) * 30.0;
    assert!((5.0..6.0).contains(&frames("right_arm_joint_3")));
    assert!((1.9..2.1).contains(&frames("left_index_PIP")));
}

#[test]
fn the_teacher_stays_inside_the_joint_limits() {
    let north = Description::north();
    for seed in 0..50 {
        let mut simulator = Simulator::with_bench(seed);
        let mut teacher = taught(&simulator);
        drive(&mut simulator, 30.0, |state| {
            let command = teacher(state);
            for (joint, angle) in north.joints.iter().zip(&command) {
                assert!((joint.limits.lower..joint.limits.upper).contains(angle), "{}", joint.name);
            }
            command
        });
    }
}
