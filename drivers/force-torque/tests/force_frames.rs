//! Both protocols, on known bytes and in seeded noise.

use origami_force_torque::robotous::DIVISORS;
use origami_force_torque::{Framer, Maker, Sample, bota, robotous};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn a_bota_frame_made_by_another_encoder_is_read() {
    let frame = *b"\xAA\x00\x00\x00\x00\x80\x3F\x00\x00\x00\xC0\x00\x00\x60\x40\x00\x00\x80\x3E\
        \x00\x00\x00\xBF\x00\x00\x00\x3E\x88\x13\x00\x00\x00\x00\xC8\x41\xE9\x31";
    let wrench = [1.0, -2.0, 3.5, 0.25, -0.5, 0.125];
    assert_eq!(bota::decode(&frame), Some(Sample { wrench, is_valid: true, stamp: Some(5000) }));
}

#[test]
fn a_robotous_sample_is_big_endian_and_scaled() {
    let mut frame =
        *b"\x55\x0B\x00\x32\xFF\x9C\x01\xF4\x07\xD0\xFC\x18\x00\x00\x00\x00\x00\xB8\xAA";
    let sample = robotous::decode(&frame, DIVISORS).unwrap();
    assert_eq!((sample.wrench, sample.is_valid), ([1.0, -2.0, 10.0, 1.0, -0.5, 0.0], true));
    (frame[14], frame[17]) = (0x20, 0xD8);
    assert!(!robotous::decode(&frame, DIVISORS).unwrap().is_valid, "fx is overloaded");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_whole_frame_is_found_between_noise_and_torn_frames(
        is_bota in any::<bool>(),
        pieces in vec((vec(any::<u8>(), 0..50), 0..12_usize, any::<[i8; 3]>()), 1..12),
        read_size in 1..100_usize,
    ) {
        let maker = if is_bota { Maker::Bota } else { Maker::Robotous };
        let (mut stream, mut sent, mut noise_bytes) = (Vec::new(), Vec::new(), 0);
        for (noise, torn, [x, y, z]) in pieces {
            let wrench = [x, y, z, 1, -2, 3].map(f64::from);
            let sample = Sample { wrench, is_valid: x > 0, stamp: is_bota.then_some(7) };
            let frame = match maker {
                Maker::Bota => bota::encode(&sample).to_vec(),
                Maker::Robotous => robotous::encode(&sample, DIVISORS).to_vec(),
            };
            stream.extend([&noise, &frame[..torn], &frame].concat());
            noise_bytes += (noise.len() + torn) as u64;
            sent.push(sample);
        }
        let (mut framer, mut found) = (Framer::new(maker, DIVISORS), Vec::new());
        stream.chunks(read_size).for_each(|bytes| framer.push(bytes, |sample| found.push(sample)));
        prop_assert_eq!(found, sent);
        prop_assert_eq!(framer.skipped(), noise_bytes);
    }
}
