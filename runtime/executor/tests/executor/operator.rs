//! The state machine, as an operator of hardware meets it.

use std::time::Duration;

use origami_executor::Order::{Go, MarkFailure, MarkSuccess, Pause, Reset, Resume, Stop};
use origami_executor::{Options, Order, Playback, run_virtual};
use origami_robot::{Description, Group, Groups, Outcome, Robot};
use origami_sim::Mishap;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::checker::{column, differences};
use crate::mocks::{JOINTS, MockRobot, centre, seconds};
use crate::tap::{Swayer, Tap, at, hardware, hardware_with};

fn top_speed(commands: &[f64]) -> f64 {
    differences(commands, 60.0).into_iter().fold(0.0, |top, speed| speed.abs().max(top))
}

#[test]
fn hardware_gets_nothing_without_a_go_and_an_early_go_is_not_kept() {
    let mut tap = Tap::new(hardware());
    let summary = tap.run(&mut Swayer::default(), &seconds(3.0), &[(0.1, Go), (1.0, Resume)]);
    assert!(tap.episodes.is_empty());
    assert_eq!(
        (summary.outcome, summary.commands_sent, tap.modes()),
        (Outcome::Timeout, 0, vec!["ready"])
    );
    assert_eq!(tap.noted("`go` needs a robot that is ready; the robot is starting"), 1);
    assert_eq!(tap.noted("the emergency stop is not observed"), 1);
}

#[test]
fn an_operator_pauses_resumes_and_marks_episodes() {
    let orders = [
        (1.0, Go),
        (2.0, Pause),
        (3.0, Resume),
        (4.0, MarkFailure),
        (5.0, Go),
        (6.0, MarkSuccess),
        (7.0, Stop),
    ];
    let mut tap = Tap::new(hardware());
    let summary = tap.run(&mut Swayer::default(), &Options::default(), &orders);
    let episode = ["running", "holding", "ready"];
    assert_eq!(tap.modes(), [&["ready", "running", "holding"][..], &episode, &episode].concat());
    assert_eq!(
        (summary.outcome, summary.marks),
        (Outcome::Success, vec![Outcome::Failure, Outcome::Success])
    );
    let first = column(&tap.episodes[0].commands, JOINTS, 0);
    assert_eq!(top_speed(&first[80..120]), 0.0, "it holds from 2.3 s to 3 s");
    assert!(top_speed(&first[130..]) > 0.1 && tap.episodes.len() == 2);
}

#[test]
fn a_fault_latches_and_after_a_reset_the_first_command_is_where_the_robot_was_moved_to() {
    let robot = hardware_with(Mishap::EmergencyStop, 2.0, 4.0);
    let mut tap = Tap::new(robot.with(Mishap::Pushed { joint: 0, by: 0.5 }, at(3.0)..at(3.9)));
    let orders = [(1.0, Go), (2.05, Reset), (5.0, Go), (5.2, Resume), (6.0, Reset), (7.0, Go)];
    let summary = tap.run(&mut Swayer::default(), &seconds(10.0), &orders);
    assert_eq!(
        tap.modes(),
        ["ready", "running", "faulted", "starting", "ready", "running", "holding"]
    );
    assert_eq!((summary.outcome, summary.faults, tap.resets), (Outcome::Timeout, 1, 1));
    let [before, after] = [0, 1].map(|episode| column(&tap.episodes[episode].commands, JOINTS, 0));
    assert!(after[0] - before[before.len() - 1] > 0.45, "the old target is forgotten");
    assert!(top_speed(&after[..60]) <= 0.25, "it comes back into range slowly");
}

#[test]
fn a_robot_that_never_gets_ready_says_why() {
    let mut tap = Tap::new(hardware_with(Mishap::FrozenCamera(0), 0.0, 9.0));
    let summary = tap.run(&mut Swayer::default(), &seconds(3.0), &[(2.0, Go)]);
    assert_eq!(
        (summary.fault.unwrap(), summary.commands_sent),
        ("camera `head_left` has sent nothing".into(), 0)
    );

    let mut tap = Tap::new(hardware_with(Mishap::FrozenCamera(1), 0.0, 9.0));
    let summary = tap.run(&mut Swayer::default(), &seconds(3.0), &[(2.0, Go)]);
    assert!(summary.fault.is_none() && summary.replans > 0, "the policy does not use that camera");
}

#[test]
fn arming_fails_if_a_chunk_cannot_cover_the_latency() {
    let run = |milliseconds, speed| {
        let virtual_latency = Duration::from_millis(milliseconds);
        let options = Options { virtual_latency, speed, ..seconds(12.0) };
        Tap::new(hardware()).run(&mut Swayer::default(), &options, &[(3.0, Go)])
    };
    for covered in [run(400, 1.0), run(600, 0.5)] {
        assert!(
            covered.fault.is_none() && covered.pauses == 0 && covered.replans > 5,
            "{covered:?}"
        );
    }
    let slow = run(600, 1.0);
    let cause = slow.fault.unwrap();
    assert!(cause.contains("latency is 600 ms, but its chunks cover only 400 ms"), "{cause}");
    assert_eq!(slow.commands_sent, 0);
}

#[test]
fn hardware_keeps_to_the_demonstrated_range_and_joints_that_never_moved_stay_locked() {
    let mut policy = Swayer { offset: 1.0, ..Swayer::default() };
    policy.demonstrated.as_mut().unwrap()[58] = [0.5623, 0.5629];
    let mut tap = Tap::new(hardware());
    tap.run(&mut policy, &seconds(4.0), &[(1.0, Go)]);
    let commands = &tap.episodes[0].commands;
    let highest = column(commands, JOINTS, 0).into_iter().fold(0.0, f64::max);
    assert!((centre()[0] + 0.199..=centre()[0] + 0.1 + 0.1).contains(&highest), "{highest}");
    assert!(column(commands, JOINTS, 58).iter().all(|&command| command == centre()[58]));
    assert_eq!(tap.noted("never moved them: lower_body_joint_1"), 1);
}

#[test]
fn hardware_is_refused_for_a_policy_of_unknown_range_and_in_virtual_time() {
    let refusal = |robot: &mut dyn Robot, mut policy: Swayer| {
        run_virtual(robot, &mut policy, &seconds(1.0), |_| {}).unwrap_err().to_string()
    };
    let unknown = Swayer { demonstrated: None, ..Swayer::default() };
    assert!(refusal(&mut hardware(), unknown).contains("what range its demonstrations covered"));
    let mut real = MockRobot::centred();
    real.description = Description::north();
    assert_eq!(refusal(&mut real, Swayer::default()), "hardware cannot run in virtual time");
}

#[test]
fn a_shadow_run_plans_without_a_go_and_sends_nothing() {
    let mut tap = Tap::new(hardware());
    let options = Options { shadow: true, keep_commands: true, ..seconds(4.0) };
    let summary = tap.run(&mut Swayer { offset: 1.0, ..Swayer::default() }, &options, &[]);
    assert!(tap.episodes.is_empty() && summary.commands.is_empty());
    assert!(summary.replans > 10 && summary.fault.is_none(), "{summary:?}");
}

#[test]
fn only_the_named_group_moves() {
    let only: Groups = [Group::RightHand].into_iter().collect();
    let mut tap = Tap::new(hardware());
    tap.run(&mut Swayer::default(), &Options { only: Some(only), ..seconds(3.0) }, &[(1.0, Go)]);
    assert_eq!(tap.episodes[0].groups, only);
    for (index, joint) in Description::north().joints.iter().enumerate() {
        let moved = top_speed(&column(&tap.episodes[0].commands, JOINTS, index)) > 0.0;
        assert_eq!(moved, joint.group == Group::RightHand, "{}", joint.name);
    }
}

/// The first joint starts 0.5 rad from the robot, and then rises by 0.6 rad in a second.
fn ramp() -> Playback {
    let row =
        |row| [vec![centre()[0] + 0.5 + 0.02 * f64::from(row)], centre()[1..].into()].concat();
    Playback::new(&Description::north(), (0..=30).flat_map(row).collect()).unwrap()
}

#[test]
fn a_playback_is_approached_slowly_and_can_be_slowed() {
    let mut tap = Tap::new(hardware());
    let summary =
        tap.run(&mut ramp(), &Options { speed: 0.25, ..Options::default() }, &[(0.0, Go)]);
    let commands = column(&tap.episodes[0].commands, JOINTS, 0);
    assert!((0.24..=0.25).contains(&top_speed(&commands[..120])));
    assert!((0.149..0.151).contains(&top_speed(&commands[260..340])));
    assert_eq!(top_speed(&commands[..15]), 0.0, "it moved before the motors were enabled");
    assert!(summary.outcome == Outcome::Success && (6.25..6.75).contains(&summary.time.seconds()));
}

#[test]
fn a_paused_playback_goes_on_where_it_was_left() {
    for pause in (0..34).map(|tenth| 0.05 + f64::from(tenth) / 10.0).filter(|&time| time < 3.0) {
        let mut tap = Tap::new(hardware());
        let summary =
            tap.run(&mut ramp(), &seconds(20.0), &[(0.0, Go), (pause, Pause), (4.0, Resume)]);
        let commands = column(&tap.episodes[0].commands, JOINTS, 0);
        assert_eq!(summary.outcome, Outcome::Success, "paused at {pause}");
        assert!(
            (commands[commands.len() - 1] - centre()[0] - 1.1).abs() < 1e-5,
            "paused at {pause}"
        );
        // A jump to another row would be made at the joint's full 2.6 rad/s.
        assert!(top_speed(&commands) < 1.3, "paused at {pause}: {}", top_speed(&commands));
    }
}

#[test]
fn no_sequence_of_orders_and_mishaps_breaks_a_limit_or_moves_without_a_go() {
    let mut episodes = 0;
    for seed in 0..100 {
        println!("seed {seed}");
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mishaps = [
            Mishap::EmergencyStop,
            Mishap::FrozenGroup(Group::Body),
            Mishap::Stuck(0),
            Mishap::DeviceFault,
        ];
        let robot = mishaps.into_iter().fold(hardware(), |robot, mishap| {
            let from = random.random_range(0.0..12.0);
            robot.with(mishap, at(from)..at(from + 0.5))
        });
        let wide =
            centre().iter().map(|centre| [centre + random.random_range(-9.0..0.1), 9.0]).collect();
        let mut policy = Swayer {
            offset: random.random_range(-3.0..3.0),
            demonstrated: Some(wide),
            ..Swayer::default()
        };
        let mut tap = Tap::new(robot);
        tap.operate(&mut policy, &seconds(8.0), |_| {
            Order::ALL[..6].get(random.random_range(0..20)).copied()
        });
        assert_eq!(tap.episodes.len(), tap.noted("operator: go"));
        episodes += tap.episodes.len();
    }
    assert!(episodes > 100, "{episodes}");
}
