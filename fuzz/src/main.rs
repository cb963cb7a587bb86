//! Feeds an input to the parser that its first byte picks.
//!
//! Parsers in crates that need Zenoh are compiled from their source files, since instrumenting Zenoh
//! would take longer than the fuzzing.

#![no_main]
#![allow(dead_code)]

extern crate self as origami_north;

#[path = "../../drivers/north/src/cameras.rs"]
mod cameras;
#[path = "../../runtime/eval/src/capture.rs"]
mod capture;
#[path = "../../drivers/north/src/jpeg.rs"]
mod jpeg;
#[path = "../../runtime/setup/src/robot"]
mod robot {
    pub mod file;
    mod roster;
    mod schema;
}
#[path = "../../drivers/north/src/schema.rs"]
mod schema;
#[path = "../../drivers/north/src/settings.rs"]
mod settings;
#[path = "../../drivers/north/src/tracker.rs"]
mod tracker;
#[path = "../../drivers/north/src/wire.rs"]
mod wire;

use std::io::Read;
use std::time::Instant;

use origami_force_torque::{Framer, Maker, robotous};
use origami_robot::Groups;
use origami_wave::wire::{Frame, Heartbeat, JointPacket, Touch, TouchReply, read_message};
use settings::{Settings, describe};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&parser, bytes)) = input.split_first() else { return };
    match parser {
        b'n' => north(bytes),
        b'j' => drop(jpeg::decode(bytes, (bytes.len() % 2 == 0).then_some(1))),
        b'w' => wave(bytes),
        b's' => serial(bytes),
        b'c' => drop(capture::review(capture::MAGIC.chain(bytes))),
        b'd' => drop(str::from_utf8(bytes).map(robot::file::RobotFile::parse)),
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
