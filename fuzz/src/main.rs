//! Feeds an input to the parser that its first byte picks.
//!
//! Parsers in crates that need Zenoh are compiled from their source files, since instrumenting Zenoh
//! would take longer than the fuzzing.

#![no_main]
#![allow(dead_code)]

extern crate self as origami_north;

#[path = "../../drivers/north/src"]
mod north {
    pub mod cameras;
    pub mod jpeg;
    pub mod schema;
    pub mod settings;
    pub mod tracker;
    pub mod wire;
}
#[path = "../../drivers/emulator/src"]
mod emulator {
    pub mod askew;
    pub mod firmware;
    pub mod flaws;
    pub mod imperfect;
    pub mod injection;
    pub mod layout;
    pub mod network;
    pub mod remote;
    pub mod stand_in;
    pub mod world;
}
#[path = "../../runtime/setup/src/calibration.rs"]
mod calibration;
#[path = "../../runtime/eval/src/capture.rs"]
mod capture;
#[path = "../../runtime/setup/src/robot"]
mod robot {
    pub mod file;
    mod roster;
    mod schema;
}

use std::io::Read;
use std::time::{Duration, Instant};

use origami_force_torque::{Framer, Maker, robotous};
use origami_robot::{Groups, Robot, State, Time};
use origami_wave::wire::{Frame, Heartbeat, JointPacket, Touch, TouchReply, read_message};

// Those files look for each other at their own crate's root.
use self::calibration::{CalibrationFile, Identity};
use self::emulator::{flaws::Flaws, imperfect::Imperfect, layout::*, remote::Status, *};
use self::north::{settings::*, *};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&parser, bytes)) = input.split_first() else { return };
    match parser {
        b'n' => north(bytes),
        b'j' => drop(jpeg::decode(bytes, (bytes.len() % 2 == 0).then_some(1))),
        b'w' => wave(bytes),
        b's' => serial(bytes),
        b'c' => drop(capture::review(capture::MAGIC.chain(bytes))),
        b'd' => drop(str::from_utf8(bytes).map(robot::file::RobotFile::parse)),
        b'i' => drop(str::from_utf8(bytes).map(injections)),
        _ => {}
    }
});

fn north(bytes: &[u8]) {
    let (mut tracker, _) = tracker::Tracker::new(&describe(), Groups::ALL);
    tracker.take_observation(bytes.to_vec().into(), Instant::now());
    tracker.take_emergency_stop(bytes);
}

fn wave(bytes: &[u8]) {
    let _ = (JointPacket::decode(bytes), Frame::read(bytes), read_message::<TouchReply>(bytes));
    // With the right length and checksum, so that the fields behind those checks are reached.
    let sealed = |size: usize, first_checked: usize| {
        let mut packet = bytes.to_vec();
        packet.resize(size - 4, 0);
        packet.extend(crc32fast::hash(&packet[first_checked..]).to_le_bytes());
        packet
    };
    if let Ok(packet) = JointPacket::decode(&sealed(JointPacket::SIZE, 0)) {
        assert_eq!(JointPacket::decode(&packet.encode()).unwrap().header, packet.header);
    }
    let _ = Heartbeat::decode(&sealed(Heartbeat::SIZE, 0)).map(|it| it.header.serial.to_string());
    let _ = Touch::decode(&sealed(Touch::SIZE, 16));
}

/// How a stream is cut into reads must not matter.
fn serial(bytes: &[u8]) {
    for maker in [Maker::Bota, Maker::Robotous] {
        let [whole, pieces] = [usize::MAX, 7].map(|size| {
            let (mut framer, mut samples) = (Framer::new(maker, robotous::DIVISORS), 0);
            bytes.chunks(size).for_each(|piece| framer.push(piece, |_| samples += 1));
            (samples, framer.skipped())
        });
        assert_eq!(whole, pieces);
    }
}

/// Whatever the lines say, the emulator goes on and its sensors show numbers.
fn injections(lines: &str) {
    let (mut world, mut network) =
        (world::World::new(0, Flaws::default()), network::Network::new(0));
    let mut state = State::zeroed(world.simulator.description());
    for line in lines.lines().take(16) {
        if injection::inject(&mut world, Layout::NorthHands, line).is_ok() {
            network.send(&world, network::Route::Action, vec![0; 20]);
        }
        // The world's own step follows the clock, and an input must do the same every time.
        let later = Time::ZERO + world.simulator.now() + Duration::from_millis(2);
        world.simulator.read(later, &mut state);
        assert!(state.joints.iter().chain(&state.tactile).all(|value| value.is_finite()));
    }
}
