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
use origami_setup::{RobotFile, emulated_robot};

use crate::allocations::allocator_calls;

const NECK: usize = 63;

/// Ticks until `is_done`, with the neck's target at `neck`. No tick may call the allocator.
fn tick_until(robot: &mut dyn Robot, neck: f64, mut is_done: impl FnMut(&State) -> bool) {
    let (mut state, start) = (State::zeroed(robot.description()), Instant::now());
    let mut command = state.joints.clone();
    command[NECK] = neck;
    loop {
        let before = allocator_calls();
        robot.read(Time::ZERO, &mut state);
        robot.write(Time::ZERO, &command);
        assert_eq!((robot.outcome(), allocator_calls()), (None, before));
        if is_done(&state) {
            return;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "timed out: {state:?}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn ticks_never_allocate_and_a_new_mode_ends_publishing_until_a_reset_and_a_go() {
    let [.., high, low] = process::id().to_be_bytes();
    let address = Ipv4Addr::new(127, 251, high, low);
    let settings =
        Settings { layout: Layout::NorthHands, address, host: address, load_cell: None, seed: 0 };
    let emulator = Emulator::open(settings, Default::default()).unwrap();
    thread::spawn(|| emulator.run(&AtomicBool::new(false)));
    let file = RobotFile::parse(&emulated_robot(&settings, None)).unwrap();
    let robot = &mut file.open(&Access::drive()).unwrap();
    let mut remote = Remote::connect(file.emulator.unwrap()).unwrap();
    let groups = Groups::from_iter([Group::Neck, Group::LeftHand]);
    let is_at = |neck: f64| move |state: &State| (state.joints[NECK] - neck).abs() < 0.01;
    let stays_at = |neck, mut ticks| {
        move |state: &State| {
            assert!(is_at(neck)(state), "the neck moved");
            ticks -= 1;
            ticks == 0
        }
    };

    robot.engage(groups);
    tick_until(robot, 0.2, is_at(0.2));
    remote.inject("mode").unwrap();
    tick_until(robot, 0.2, |state| state.health.fault.is_some());
    tick_until(robot, -0.2, stays_at(0.2, 30));
    robot.reset();
    tick_until(robot, -0.2, stays_at(0.2, 30));
    robot.engage(groups);
    tick_until(robot, -0.2, is_at(-0.2));
}
