//! The codecs, on known bytes and on seeded arbitrary ones.

use std::time::Duration;

use origami_wave::wire::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn hex(text: &str) -> Vec<u8> {
    text.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
}

#[test]
fn control_frames_match_the_vendors_vector_and_the_start_up_orders() {
    for (order, payload, bytes) in [
        // Only this first one is the vendor's own.
        (Order::GET_MODE, vec![], "BB EE 00 00 80 04 00 00 00 00 00 04 AB F3 D6 F4"),
        (Order::SET_MODE, vec![13], "BB EE 00 00 80 05 00 00 00 00 00 05 0D C3 79 67 3C"),
        (Order::SET_SOURCE, vec![4], "BB EE 00 00 80 2B 00 00 00 00 00 05 04 56 59 AF FC"),
        (Order::SET_RUNNING, vec![1], "BB EE 00 00 80 03 00 00 00 00 00 05 01 0C A0 22 90"),
    ] {
        let frame = Frame { order, result: 0, payload };
        assert_eq!(frame.encode(), hex(bytes));
        assert_eq!(Frame::read(&hex(bytes)[..]).unwrap(), frame);
    }
}

#[test]
fn an_oversized_message_is_refused_from_its_header_alone() {
    let header = hex("BB EE 00 00 80 04 00 00 7F 00 00 7F");
    assert!(matches!(Frame::read(&header[..]), Err(WireError::Announced(_))));
    assert!(matches!(read_message::<TouchReply>(&header[..]), Err(WireError::Announced(_))));
}

#[test]
fn warnings_do_not_stop_the_hand_but_errors_and_old_codes_do() {
    let serious = [0, 0x0501, 0x0602, 0x0603, 0x0240, 0x0343, 0x0180, 0x0005].map(FaultCode);
    let expected = [false, false, false, true, true, true, true, true];
    assert_eq!(serious.map(FaultCode::is_serious), expected);
}

prop_compose! {
    fn packets()(
        angles in any::<[i16; JOINTS]>(), torques in any::<[i16; JOINTS]>(),
        [is_from_hand, is_running, is_left] in any::<[bool; 3]>(), serial in "[A-Z0-9]{1,16}",
        source in 0..8_u8, mode in 0..16_u8, sequence in any::<u16>(), stamp in any::<u64>(),
    ) -> JointPacket {
        let side = if is_left { Side::Left } else { Side::Right };
        let serial = Serial::new(&serial).unwrap();
        let header = Header { is_from_hand, serial, side, source, mode, is_running, sequence, stamp };
        JointPacket { header, angles: angles.map(f32::from), torques: torques.map(f32::from) }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_joint_packet_comes_back_whole_or_not_at_all(
        packet in packets(), place in 0..JointPacket::SIZE, flip in 1..=255_u8,
    ) {
        let mut bytes = packet.encode();
        prop_assert_eq!(JointPacket::decode(&bytes).unwrap(), packet);
        prop_assert!(JointPacket::decode(&bytes[..place]).is_err());
        bytes[place] ^= flip;
        prop_assert!(JointPacket::decode(&bytes).is_err());
    }

    #[test]
    fn a_damaged_force_is_never_delivered(
        wrench in any::<[i16; 6]>(), place in 16..Touch::SIZE - 4, flip in 1..=255_u8,
    ) {
        let stamp = Duration::from_secs(1_800_000_000);
        let touch = Touch { channel: 3, frame: 7, stamp, wrench: wrench.map(f32::from) };
        let mut bytes = touch.encode();
        prop_assert_eq!(Touch::decode(&bytes).unwrap(), touch);
        bytes[place] ^= flip;
        prop_assert!(Touch::decode(&bytes).is_err());
    }

    #[test]
    fn noise_behind_a_valid_start_is_refused(noise in vec(any::<u8>(), Touch::SIZE), length in 0..200_u8) {
        let mut bytes = noise;
        bytes[..2].copy_from_slice(&[0xBB, 0xEE]);
        prop_assert!(Heartbeat::decode(&bytes[..Heartbeat::SIZE]).is_err());
        prop_assert!(Touch::decode(&bytes).is_err());
        bytes[8..12].copy_from_slice(&[0, 0, 0, length]);
        prop_assert!(Frame::read(&bytes[..]).is_err());
        bytes[8..12].reverse();
        bytes[12 + usize::from(length)..][..4].fill(0xFF);
        prop_assert!(read_message::<TouchRequest>(&bytes[..]).is_err());
    }
}
