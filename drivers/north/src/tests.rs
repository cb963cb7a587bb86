//! The tracker and the pictures, on messages made here. Python tests check the schema itself.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::Bytes;
use jpeg_encoder::{ColorType, Encoder};
use origami_robot::{Cameras, Group, Groups, State, Time};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;

use crate::cameras::{DEFORM, Viewer};
use crate::jpeg::{self, JpegError};
use crate::schema::*;
use crate::tracker::Tracker;
use crate::wire::{self, WireError};

fn flat(width: u16, height: u16, grey: u8) -> Vec<u8> {
    let (mut jpeg, pixels) = (Vec::new(), vec![grey; usize::from(width) * usize::from(height)]);
    Encoder::new(&mut jpeg, 100).encode(&pixels, width, height, ColorType::Luma).unwrap();
    jpeg
}

/// A left arm, and fingertips whose pictures are ten times as bright as their channel's number.
fn observation(second: u64) -> Observation {
    let header = Header::at(Duration::from_secs(second));
    let fingertip = |channel: u8| Fingertip {
        header: Header { key: channel.to_string(), ..header.clone() },
        deform: Some(Picture { jpeg: flat(8, 8, 10 * channel).into(), ..Picture::default() }),
        ..Fingertip::default()
    };
    let fingertips = (0..10).map(fingertip).collect();
    let joints = Joints { angles: vec![second as f32; 7], torques: Vec::new() };
    let left_arm = Some(Arm { header, joints, error_code: 0 });
    Observation { parts: Parts { left_arm, fingertips, ..Parts::default() }, ..Default::default() }
}

fn bytes(observation: &Observation) -> Bytes {
    observation.encode_to_vec().into()
}

#[test]
fn a_grid_has_the_left_hand_on_top_and_the_thumbs_first() {
    let (mut tracker, _) = Tracker::new(&crate::describe(), Groups::ALL);
    let mut viewer = Viewer(Arc::clone(&tracker.album));
    assert!(viewer.frame(DEFORM).unwrap_err().to_string().contains("no picture"));
    tracker.take_observation(bytes(&observation(1)), Instant::now());
    let grid = viewer.frame(DEFORM).unwrap().image;
    assert_eq!((grid.width(), grid.height()), (40, 16));
    let rows = [7, 8].map(|row| grid.bytes()[row * 40..][..40].iter().step_by(8).copied());
    assert_eq!(rows.map(Vec::from_iter), [[90, 80, 70, 60, 50], [40, 30, 20, 10, 0]]);
}

#[test]
fn a_late_message_changes_no_angle_and_a_bad_one_is_counted() {
    let (robot, now) = (crate::describe(), Instant::now());
    let ((mut tracker, mut inbox), mut state) =
        (Tracker::new(&robot, Groups::ALL), State::zeroed(&robot));
    for message in [1, 3, 2].map(|second| bytes(&observation(second))) {
        tracker.take_observation(message, now);
    }
    tracker.take_observation(bytes(&observation(4)).slice(..20), now);
    inbox.read(Time::ZERO, &mut state);
    assert_eq!((state.joints[0], state.health.bad_frames.in_a_row), (3.0, 1));
    assert_eq!(state.health.group_ages[Group::RightArm as usize], Duration::MAX);
}

#[test]
fn a_new_mode_or_a_silence_while_engaged_latches_until_it_is_cleared() {
    let (mut tracker, _) = Tracker::new(&crate::describe(), Groups::ALL);
    let (latch, start) = (Arc::clone(&tracker.latch), Instant::now());
    let mut is_latched_after = |second, sub_state| {
        let mode = Some(Mode { sub_state, ..Mode::default() });
        let message = bytes(&Observation { mode, ..observation(second) });
        tracker.take_observation(message, start + Duration::from_secs(second));
        latch.fault().is_some()
    };
    assert!(!is_latched_after(1, 5) && !is_latched_after(9, 5));
    assert!(is_latched_after(10, 6) && is_latched_after(11, 5));
    latch.clear();
    latch.is_engaged.store(true, Ordering::Release);
    assert!(!is_latched_after(12, 5) && is_latched_after(14, 5));
}

#[test]
fn a_hand_with_the_wrong_number_of_joints_or_an_endless_list_is_refused() {
    let mut message = observation(1);
    let joints = Joints { angles: vec![0.0; 21], torques: Vec::new() };
    message.parts.left_hand = Some(Hand { joints, ..Hand::default() });
    let error = wire::decode_observation(bytes(&message)).unwrap_err();
    assert_eq!(error.to_string(), "left_hand has 21 values for its 22 joints");
    // Two million empty fingertips, which would take half a gigabyte once decoded.
    let crowd = [0x2A, 2, 0x1A, 0].repeat(wire::MAX_MESSAGE / 4);
    assert!(matches!(wire::decode_observation(crowd.into()), Err(WireError::Crowded)));
}

#[test]
fn a_picture_is_scaled_only_as_far_as_its_use_allows() {
    let size = |(width, height), side| {
        let image = jpeg::decode(&flat(width, height, 9), side).unwrap();
        (image.width(), image.height())
    };
    assert_eq!(size((1920, 1536), Some(224)), (480, 384));
    assert_eq!(size((1920, 1536), None), (1920, 1536));
    assert_eq!(size((1918, 1536), Some(56)), (959, 768));
    assert_eq!(size((56, 56), Some(56)), (56, 56));
}

#[test]
fn an_oversized_picture_is_refused_from_its_header() {
    let mut file = flat(8, 8, 0);
    let frame = file.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    file[frame + 5..][..4].fill(0xF0);
    assert!(matches!(jpeg::decode(&file, None), Err(JpegError::Oversized { .. })));
}

#[test]
fn a_picture_that_ends_early_or_never_ends_is_refused() {
    let file = flat(256, 256, 200);
    let cut = &file[..file.len() - 100];
    for bytes in [cut, &[cut, &[0xFF, 0xD9]].concat(), b"no picture"] {
        assert!(matches!(jpeg::decode(bytes, None), Err(JpegError::Damaged(_))), "{bytes:?}");
    }
    assert!(matches!(jpeg::decode(b"", None), Err(JpegError::Read(_))));
    assert!(matches!(jpeg::decode(&file.repeat(17), None), Err(JpegError::Scans)));
}

fn damaged(mut bytes: Vec<u8>, flips: Vec<(usize, u8)>) -> Vec<u8> {
    let length = bytes.len();
    flips.into_iter().for_each(|(place, byte)| bytes[place % length] = byte);
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_observation_is_counted_exactly_if_it_is_refused(flips in vec(any::<(usize, u8)>(), 1..60)) {
        let message = Bytes::from(damaged(observation(1).encode_to_vec(), flips));
        let (robot, is_refused) = (crate::describe(), wire::decode_observation(message.clone()).is_err());
        let ((mut tracker, mut inbox), mut state) = (Tracker::new(&robot, Groups::ALL), State::zeroed(&robot));
        tracker.take_emergency_stop(&message);
        tracker.take_observation(message, Instant::now());
        inbox.read(Time::ZERO, &mut state);
        prop_assert_eq!(state.health.bad_frames.total, u64::from(is_refused));
    }

    #[test]
    fn a_damaged_picture_stays_within_the_limit(flips in vec(any::<(usize, u8)>(), 1..6), side in any::<bool>()) {
        if let Ok(image) = jpeg::decode(&damaged(flat(32, 16, 77), flips), side.then_some(2)) {
            prop_assert!(image.width() * image.height() <= jpeg::MAX_PIXELS);
        }
    }
}
