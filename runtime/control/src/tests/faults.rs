use origami_robot::{Chunk, Description};

use super::rig::{CONFIG, Rig};
use crate::{Config, ConfigError, Controller, Ending, Event, Supervision};

const NOT_FINITE: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

/// Spoils a run under way, and gives the cause of the fault that must follow.
#[track_caller]
fn fault_after(spoil: impl FnOnce(&mut Rig)) -> String {
    let mut rig = Rig::new(CONFIG);
    rig.run_until(0.3);
    spoil(&mut rig);
    while !rig.events.iter().any(|it| matches!(it.1, Event::Stopping(_))) && rig.now() < 10.0 {
        rig.tick(None);
    }
    match rig.finish() {
        Ending::Fault(fault) => fault.describe(&rig.robot),
        ending => panic!("{ending:?}"),
    }
}

fn fault_with_chunks(edit: impl FnMut(&mut Chunk) + 'static) -> String {
    fault_after(|rig| rig.edit = Box::new(edit))
}

#[test]
fn a_target_that_is_not_finite_is_never_sent_and_names_its_joint() {
    for (joint, named) in Description::north().joints.iter().enumerate() {
        // Steps that would be skipped or never reached count too.
        let (step, value) = (joint % 30, NOT_FINITE[joint % 3]);
        assert_eq!(
            fault_with_chunks(move |chunk| chunk.step_mut(step)[joint] = value),
            format!("the target for joint `{}` at step {step} is not finite", named.name)
        );
    }
}

#[test]
fn one_reading_that_is_not_finite_stops_the_run_and_names_its_sensor() {
    let robot = Description::north();
    for (joint, named) in robot.joints.iter().enumerate() {
        assert_eq!(
            fault_after(|rig| rig.state.joints[joint] = NOT_FINITE[joint % 3]),
            format!("the reading of joint `{}` is not finite", named.name)
        );
    }
    for index in 0..60 {
        assert_eq!(
            fault_after(|rig| rig.state.tactile[index] = NOT_FINITE[index % 3]),
            format!("the reading of fingertip `{}` is not finite", robot.fingertips[index / 6])
        );
    }
}

#[test]
fn a_misshapen_chunk_is_a_fault() {
    assert_eq!(
        fault_with_chunks(|chunk| chunk.targets.truncate(65)),
        "a chunk has 65 values for 65 joints, not 30 steps of 65"
    );
    assert_eq!(
        fault_with_chunks(|chunk| chunk.joints = 0),
        "a chunk has 1950 values for 0 joints, not 30 steps of 65"
    );
    assert_eq!(
        fault_with_chunks(|chunk| chunk.keyframes = vec![30]),
        "a chunk of 30 steps has a keyframe at step 30"
    );
}

#[test]
fn an_answer_that_does_not_come_is_a_fault() {
    let cause = fault_after(|rig| rig.latency = Box::new(|_| 5.1));
    assert_eq!(cause, "the source gave no answer in 5s");
}

#[test]
fn a_fault_while_braking_replaces_the_ending() {
    let cause = fault_after(|rig| {
        rig.tick(Some(Ending::TimeLimit));
        rig.state.joints[0] = f64::NAN;
    });
    assert_eq!(cause, "the reading of joint `left_arm_joint_1` is not finite");
}

#[test]
fn unusable_limits_and_sizes_are_refused() {
    let mut robot = Description::north();
    let refusal =
        |robot: &_, config| Controller::new(robot, config, &Supervision::default()).unwrap_err();
    assert_eq!(refusal(&robot, Config { chunk_steps: 3, ..CONFIG }), ConfigError::ChunkSteps(3));
    assert_eq!(refusal(&robot, Config { step_rate_hz: 0.0, ..CONFIG }), ConfigError::StepRate(0.0));
    robot.joints[64].limits.jerk = f64::NAN;
    assert!(refusal(&robot, CONFIG).to_string().starts_with("joint `neck_joint_2` needs"));
    robot = Description::north();
    robot.thresholds.joint_age = f64::NAN;
    assert!(refusal(&robot, CONFIG).to_string().starts_with("the threshold `joint_age` is NaN"));
    robot.joints.clear();
    assert_eq!(refusal(&robot, CONFIG), ConfigError::NoJoints("north".into()));
}
