use std::sync::atomic::Ordering;
use std::time::Duration;

use origami_executor::{Options, run_virtual};
use origami_robot::{Description, Outcome, Plan, Time};

use crate::mocks::{MockRobot, scripted, seconds, sway, swaying};

fn with_latency(milliseconds: u64) -> Options {
    Options { virtual_latency: Duration::from_millis(milliseconds), ..seconds(10.0) }
}

#[test]
fn a_run_repeats_bit_for_bit_and_is_charged_its_latency() {
    let run = || MockRobot::centred().run(&mut swaying(), seconds(5.0));
    let summary = run();
    assert_eq!(summary, run());
    assert_eq!((summary.outcome, summary.missed_ticks, summary.pauses), (Outcome::Timeout, 0, 0));
    let latency = summary.latency.unwrap();
    assert_eq!([latency.p50, latency.max], [Duration::from_millis(100); 2]);
    // Three steps of delay put a request at step seven of every chunk.
    assert_eq!(summary.replans, 21);
    assert!((300..320).contains(&summary.ticks), "{}", summary.ticks);
}

#[test]
fn latency_that_a_chunk_cannot_cover_shows_as_pauses() {
    let run = |latency| MockRobot::centred().run(&mut swaying(), with_latency(latency));
    assert_eq!(run(400).pauses, 0);
    for latency in [600, 2000] {
        let summary = run(latency);
        assert!(summary.pauses >= 2 && summary.replans >= 3, "{latency} ms: {}", summary.pauses);
        assert!(summary.paused > Duration::from_millis(500), "{latency} ms: {:?}", summary.paused);
    }
}

#[test]
fn the_robots_outcome_ends_the_run() {
    for outcome in [Outcome::Success, Outcome::Failure] {
        let mut robot = MockRobot::centred();
        robot.ends = Some((Time::from_seconds(1.0), outcome));
        let summary = robot.run(&mut swaying(), Options::default());
        assert_eq!((summary.outcome, summary.fault), (outcome, None));
        assert!((1.0..1.3).contains(&summary.time.seconds()));
    }
}

#[test]
fn the_stop_flag_brakes_and_ends_the_run() {
    let (mut robot, options) = (MockRobot::centred(), Options::default());
    let stop = options.stop.clone();
    robot.on_read = Box::new(move |tick| stop.store(tick == 60, Ordering::Relaxed));
    let summary = robot.run(&mut swaying(), options);
    assert_eq!(summary.fault.unwrap(), "the operator interrupted the run");
    assert!(summary.ticks < 80);
}

#[test]
fn a_source_with_nothing_to_play_succeeds_without_moving() {
    let summary = MockRobot::centred().run(&mut scripted(|_, _| Ok(Plan::Finished)), seconds(5.0));
    assert_eq!((summary.outcome, summary.replans), (Outcome::Success, 0));
    assert_eq!(summary.commands[..65], summary.commands[summary.commands.len() - 65..]);
}

#[test]
fn a_source_error_is_a_fault_with_its_cause() {
    let mut source = scripted(|plans, request| {
        if plans == 3 {
            request.cameras.frame(0)?;
        }
        sway(&request)
    });
    let summary = MockRobot::centred().run(&mut source, seconds(5.0));
    assert_eq!((summary.outcome, summary.replans), (Outcome::Fault, 3));
    assert_eq!(summary.fault.unwrap(), "the source failed: the camera is unplugged");
}

#[test]
fn a_first_reading_that_is_not_finite_sends_nothing() {
    let mut robot = MockRobot::at(&[f64::NAN; 65]);
    let summary = run_virtual(&mut robot, &mut swaying(), &seconds(1.0), |_| {}).unwrap();
    assert_eq!(summary.commands_sent, 0);
    assert_eq!(summary.fault.unwrap(), "the reading of joint `left_arm_joint_1` is not finite");
}

#[test]
fn the_summary_names_joints_held_at_a_limit() {
    let joint = Description::north().joint("right_index_DIP").unwrap();
    let mut source = scripted(|_, request| {
        let mut plan = sway(&request)?;
        if let Plan::Chunk(chunk) = &mut plan {
            (0..chunk.steps()).for_each(|step| chunk.step_mut(step)[joint] = -0.2);
        }
        Ok(plan)
    });
    let summary = MockRobot::centred().run(&mut source, seconds(3.0));
    let [held] = &summary.held_at_limit[..] else { panic!("{:?}", summary.held_at_limit) };
    assert_eq!(held.name, "right_index_DIP");
    assert!((2.5..2.9).contains(&held.time.as_secs_f64()), "{held:?}");
    assert_eq!(summary.outcome, Outcome::Timeout);
}

#[test]
fn progress_is_reported_and_commands_are_kept_only_on_request() {
    let mut ticks = Vec::new();
    let on_progress = |progress: &origami_executor::Progress| ticks.push(progress.ticks);
    let summary =
        run_virtual(&mut MockRobot::centred(), &mut swaying(), &seconds(2.0), on_progress);
    assert!(summary.unwrap().commands.is_empty());
    assert!(ticks.len() >= 30 && ticks.is_sorted_by(|a, b| a < b), "{ticks:?}");
}

#[test]
fn unusable_options_are_refused_with_their_values() {
    let refusal = |options| {
        let result = run_virtual(&mut MockRobot::centred(), &mut swaying(), &options, |_| {});
        result.unwrap_err().to_string()
    };
    for rate in [29.5, 1001.0, -1.0, f64::NAN] {
        assert_eq!(
            refusal(Options { control_rate_hz: Some(rate), ..Options::default() }),
            format!(
                "the control rate is {rate} Hz; it must be from the step rate, 30 Hz, to 1000 Hz"
            )
        );
    }
    for limit in [0.0, f64::NAN] {
        assert!(refusal(seconds(limit)).starts_with(&format!("the time limit is {limit} s")));
    }
}
