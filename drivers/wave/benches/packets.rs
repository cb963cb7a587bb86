//! Times the packets that pass 500 times a second: `cargo bench -p origami-wave`.

use std::hint::black_box;
use std::time::Instant;

use origami_wave::wire::{Header, JOINTS, JointPacket, Serial, Side, Touch};

const CALLS: u32 = 10_000;
const BATCHES: usize = 101;

fn time<T>(name: &str, mut call: impl FnMut() -> T) {
    let mut batches = [(); BATCHES].map(|()| {
        let start = Instant::now();
        (0..CALLS).for_each(|_| drop(black_box(call())));
        start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
    });
    batches.sort_by(f64::total_cmp);
    println!("{name:<16}{:4.0} ns, the median of {BATCHES} batches", batches[BATCHES / 2]);
}

fn main() {
    let header = Header {
        is_from_hand: true,
        serial: Serial::new("BENCH").unwrap(),
        side: Side::Left,
        source: 4,
        mode: 13,
        is_running: true,
        sequence: 1,
        stamp: 2,
    };
    let packet = JointPacket { header, angles: [0.5; JOINTS], torques: [0.1; JOINTS] };
    let touch = Touch { channel: 9, frame: 1, stamp: Default::default(), wrench: [1.0; 6] };
    let (joint_bytes, touch_bytes) = (packet.encode(), touch.encode());
    time("encode joints", || black_box(&packet).encode());
    time("decode joints", || JointPacket::decode(black_box(&joint_bytes)).unwrap());
    time("decode touch", || Touch::decode(black_box(&touch_bytes)).unwrap());
}
