use std::time::Duration;

use origami_executor::{Options, Playback, Summary};
use origami_robot::{Description, Outcome};

use crate::checker::column;
use crate::mocks::{JOINTS, MockRobot, centre};

/// Plays `rows` on a robot that starts at the first of them.
pub fn play(rows: &[f64], options: Options) -> Summary {
    let mut recording = Playback::new(&Description::north(), rows.into()).unwrap();
    let summary =
        MockRobot::at(&rows[..JOINTS]).run(&mut recording, Options { prime: true, ..options });
    assert_eq!((summary.outcome, summary.pauses), (Outcome::Success, 0));
    summary
}

/// Every joint starts gently from its centre, and is at up to 0.18 rad/s later on.
fn wave(time: f64) -> f64 {
    0.06 * (1.0 - (3.0 * time).cos())
}

fn waving(rows: usize) -> Vec<f64> {
    let row = |row| centre().into_iter().map(move |centre| centre + wave(row as f64 / 30.0));
    (0..rows).flat_map(row).collect()
}

#[test]
fn a_recording_of_any_length_ends_on_its_last_row() {
    for length in [1, 2, 3, 4, 5, 29, 50, 51, 75, 76, 400] {
        let rows = waving(length);
        let commands = play(&rows, Options::default()).commands;
        let ends = commands.iter().rev().zip(rows.iter().rev()).take(JOINTS);
        ends.for_each(|(sent, last)| assert!((sent - last).abs() < 2e-6, "{length} rows"));
    }
}

#[test]
fn commands_line_up_with_the_recording_whatever_the_rate_and_latency() {
    for (rate_hz, latency) in [(30.0, 0), (47.0, 100), (60.0, 3000), (1000.0, 100)] {
        let options = Options {
            control_rate_hz: Some(rate_hz),
            virtual_latency: Duration::from_millis(latency),
            ..Options::default()
        };
        let commands = column(&play(&waving(200), options).commands, JOINTS, 0);
        // A shift of one millisecond would show as 0.18 mrad.
        for tick in rate_hz as usize..(6.0 * rate_hz) as usize {
            let error = commands[tick] - commands[0] - wave(tick as f64 / rate_hz);
            assert!(error.abs() < 1e-5, "{rate_hz} Hz, tick {tick}: {error}");
        }
    }
}

#[test]
fn a_recording_that_starts_outside_the_range_comes_inside() {
    let robot = Description::north();
    let row: Vec<_> = robot.joints.iter().map(|joint| joint.limits.upper + 0.3).collect();
    let commands = play(&row, Options::default()).commands;
    assert_eq!(commands[..JOINTS], row);
    for (sent, joint) in commands[commands.len() - JOINTS..].iter().zip(&robot.joints) {
        assert!((0.0..2e-6).contains(&(joint.limits.upper - sent)), "{}: {sent}", joint.name);
    }
}

#[test]
fn unplayable_recordings_are_refused() {
    let refusal = |rows| Playback::new(&Description::north(), rows).unwrap_err().to_string();
    assert_eq!(refusal(vec![]), "the recording has no rows");
    assert_eq!(refusal(vec![0.0; 64]), "the recording's 64 values are not whole rows of 65 joints");
    let mut rows = waving(5);
    rows[3 * JOINTS + 64] = f64::INFINITY;
    assert_eq!(refusal(rows), "the target for joint `neck_joint_2` in row 3 is not finite");
}
