//! What follows from single faults. The campaign has their deadlines.

use std::time::Duration;

use origami_executor::Order::{Go, Reset};
use origami_executor::{Delay, Options, Playback};
use origami_robot::{Description, Outcome, State};
use origami_sim::Mishap;

use crate::checker::column;
use crate::mocks::{JOINTS, centre, seconds};
use crate::tap::{Swayer, Tap, at, hardware, hardware_with, simulator};

#[test]
fn a_hung_engine_is_braked_for_at_full_rate_and_its_late_answer_is_discarded() {
    let hang = Delay::Source { at: at(2.0), length: Duration::from_secs(4) };
    let options = Options { virtual_delays: vec![hang], ..seconds(9.0) };
    let mut tap = Tap::new(hardware());
    let summary = tap.run(&mut Swayer::default(), &options, &[(1.0, Go), (7.0, Reset), (8.0, Go)]);
    let (time, cause) = tap.fault();
    assert!(time < 3.0 && cause.contains("the source is too slow or hangs"), "{time}: {cause}");
    assert_eq!(summary.ticks, (summary.time.seconds() * 60.0).round() as u64 + 1);
    let discarded = tap.notes.iter().find(|note| note.text.contains("discarded")).unwrap();
    assert!((6.0..6.02).contains(&discarded.time.seconds()));
    assert!(*tap.episodes[0].times.last().unwrap() < 3.3 && tap.episodes[1].times[0] > 8.0);
    assert_eq!((summary.outcome, summary.faults), (Outcome::Timeout, 1));
}

#[test]
fn one_bad_frame_is_counted_and_survived_and_ten_in_a_row_stop_the_robot() {
    let run = |frames: f64| {
        let mut tap = Tap::new(hardware_with(Mishap::BadFrames, 1.999, 1.999 + frames / 60.0));
        let summary = tap.run(&mut Swayer::default(), &seconds(3.0), &[(1.0, Go)]);
        (summary.bad_frames, summary.fault)
    };
    assert_eq!([run(1.0), run(9.0)], [(1, None), (9, None)]);
    assert_eq!(run(10.0), (10, Some("10 bad frames came in a row".into())));
}

#[test]
fn each_frozen_camera_is_named_within_its_age_limit_and_no_plan_uses_a_stale_frame() {
    for (camera, name) in Description::north().cameras.iter().enumerate() {
        let mut policy = Swayer { cameras: vec![0, 1, 2, 3], ..Swayer::default() };
        let mut tap = Tap::new(hardware_with(Mishap::FrozenCamera(camera), 2.0, 9.0));
        tap.run(&mut policy, &seconds(5.0), &[(1.0, Go), (4.0, Reset)]);
        let (time, cause) = tap.fault();
        assert!(
            time <= 2.501 && cause.starts_with(&format!("camera `{name}` is stale")),
            "{cause}"
        );
        assert!(*policy.oldest_frame.lock().unwrap() <= Duration::from_millis(500));
    }
}

#[test]
fn a_reading_far_outside_the_range_keeps_hardware_from_being_ready() {
    let mut robot = hardware();
    robot.description_mut().joints[64].limits.upper = centre()[64] - 0.6;
    let summary = Tap::new(robot).run(&mut Swayer::default(), &seconds(2.0), &[(1.0, Go)]);
    assert!(summary.fault.unwrap().contains("`neck_joint_2` reads -0.262 rad, far outside"));
    assert_eq!(summary.commands_sent, 0);
}

/// Run with `--nocapture` to see the figures.
#[test]
fn the_force_against_a_rigid_obstacle_falls_below_its_threshold_in_time() {
    for (speed, allowed) in [(0.1, 0.2), (0.5, 0.4), (2.6, 1.2)] {
        let row = |row| {
            [vec![centre()[0] + speed * f64::from(row) / 30.0], centre()[1..].into()].concat()
        };
        let mut ramp =
            Playback::new(&Description::north(), (0..300).flat_map(row).collect()).unwrap();
        let wall = Mishap::Obstacle { joint: 0, gap: 0.3 * speed + 0.3, fingertip: Some(1) };
        let mut tap = Tap::new(hardware_with(wall, 0.0, 99.0));
        tap.run(&mut ramp, &seconds(9.0), &[(0.0, Go)]);

        let (time, cause) = tap.fault();
        assert!(cause.starts_with("the force on fingertip `left_index`"), "{cause}");
        let force = |state: &State| state.forces().nth(1).unwrap();
        let last_over = tap.readings.iter().rfind(|&state| force(state) > 65.0).unwrap();
        let relief = last_over.time.seconds() + 1.0 / 60.0 - time;
        let peak = tap.readings.iter().map(force).fold(0.0, f64::max);
        println!("{speed} rad/s: peak {peak:.0} N, under 65 N after {relief:.2} s");
        assert!(relief <= allowed && force(tap.readings.last().unwrap()) < 0.5);
    }
}

#[test]
fn after_a_tracking_fault_the_target_returns_to_the_stuck_joint() {
    let mut tap = Tap::new(simulator().with(Mishap::Stuck(0), at(0.0)..at(99.0)));
    let summary = tap.run(&mut Swayer { offset: 1.0, ..Swayer::default() }, &seconds(5.0), &[]);
    assert!(summary.fault.unwrap().starts_with("the tracking error of joint `left_arm_joint_1`"));
    let commands = column(&tap.episodes[0].commands, JOINTS, 0);
    assert!((commands[commands.len() - 1] - centre()[0]).abs() < 1e-5);
}
