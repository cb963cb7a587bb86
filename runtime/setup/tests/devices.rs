//! The control thread's side of the drivers, against an emulator on another thread.

#[path = "../../control/tests/support/allocations.rs"]
mod allocations;

use std::net::Ipv4Addr;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use std::{process, thread};

use origami_emulator::{Emulator, Layout, Remote, Settings};
use origami_link::Access;
use origami_robot::{Group, Groups, Robot, State, Time};
use origami_setup::{Assembly, RobotFile, emulated_robot};

use crate::allocations::allocator_calls;

/// A robot on an emulator of its own, and the one joint of it that a test moves.
struct Bench {
    robot: Assembly,
    remote: Remote,
    joint: usize,
}

impl Bench {
    fn new(layout: Layout, joint: &str) -> Self {
        let [.., high, low] = process::id().to_be_bytes();
        let address = Ipv4Addr::new(127, 251 + layout as u8, high, low);
        let settings = Settings { layout, address, host: address, load_cell: None, seed: 0 };
        let emulator = Emulator::open(settings, Default::default()).unwrap();
        thread::spawn(|| emulator.run(&AtomicBool::new(false)));
        let file = RobotFile::parse(&emulated_robot(&settings, None)).unwrap();
        Self {
            robot: file.open(&Access::drive()).unwrap(),
            remote: Remote::connect(file.emulator.unwrap()).unwrap(),
            joint: file.description.joint(joint).unwrap(),
        }
    }

    /// Sends `target` until `is_done`, which is also told the joint's angle. No tick may allocate.
    fn tick_until(&mut self, target: f64, mut is_done: impl FnMut(&State, f64) -> bool) -> State {
        let (mut state, start) = (State::zeroed(self.robot.description()), Instant::now());
        let mut command = state.joints.clone();
        command[self.joint] = target;
        loop {
            let before = allocator_calls();
            self.robot.read(Time::ZERO, &mut state);
            self.robot.write(Time::ZERO, &command);
            assert_eq!((self.robot.outcome(), allocator_calls()), (None, before));
            if is_done(&state, state.joints[self.joint]) {
                return state;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "timed out: {state:?}");
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Gives a go. A busy machine can silence a device, which then needs a reset and another.
    fn go_to(&mut self, groups: Groups, target: f64) {
        for _ in 0..5 {
            self.robot.engage(groups);
            let is_over = |state: &State, angle| is_at(target, angle) || has_fault(state, angle);
            if self.tick_until(target, is_over).health.fault.is_none() {
                return;
            }
            self.robot.reset();
        }
        panic!("every go ended in a fault");
    }

    fn assert_ignores(&mut self, target: f64, held: f64) {
        let mut ticks = 0..30;
        self.tick_until(target, |_, angle| {
            assert!(is_at(held, angle), "the joint moved to {angle}");
            ticks.next().is_none()
        });
    }
}

fn is_at(target: f64, angle: f64) -> bool {
    (angle - target).abs() < 0.01
}

fn has_fault(state: &State, _: f64) -> bool {
    state.health.fault.is_some()
}

#[test]
fn ticks_never_allocate_and_a_new_mode_ends_publishing_until_a_reset_and_a_go() {
    let mut bench = Bench::new(Layout::NorthHands, "neck_joint_1");
    let groups = Groups::from_iter([Group::Neck, Group::LeftHand]);
    bench.go_to(groups, 0.2);
    bench.remote.inject("mode").unwrap();
    bench.tick_until(0.2, |state, _| state.health.fault.is_some_and(|it| it.group.is_none()));
    bench.assert_ignores(-0.2, 0.2);
    bench.robot.reset();
    bench.assert_ignores(-0.2, 0.2);
    bench.go_to(groups, -0.2);
}

#[test]
fn a_hand_that_fell_silent_is_sent_nothing_until_a_reset_and_a_go() {
    let (mut bench, group) = (Bench::new(Layout::Hand, "right_index_PIP"), Group::RightHand);
    let age = |state: &State| state.health.group_ages[group as usize].as_secs_f64();
    bench.go_to(Groups::ALL, 0.6);
    bench.remote.inject("cut right_hand").unwrap();
    bench.tick_until(0.6, |state, _| age(state) > 0.3);
    bench.remote.inject("mend").unwrap();
    let fault = bench.tick_until(1.0, has_fault).health.fault.unwrap();
    assert!(fault.group == Some(group) && fault.meaning.contains("silent"), "{fault:?}");
    bench.assert_ignores(1.0, 0.6);

    bench.robot.engage(Groups::ALL);
    bench.assert_ignores(1.0, 0.6);
    bench.robot.reset();
    bench.assert_ignores(1.0, 0.6);
    bench.go_to(Groups::ALL, 1.0);
}
