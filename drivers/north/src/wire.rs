//! Where North's 65 joints and ten fingertips lie in its messages.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use origami_robot::{EmergencyStop, Group, Groups};
use prost::Message;

use crate::schema::{self, Action, Arm, Hand, Header, Joints, MotorAction, Observation, Parts};

/// Where the robot publishes.
pub const OBSERVATION_KEY: &str = "north_observation";
/// Where it listens.
pub const ACTION_KEY: &str = "inference/action";
/// The longest message that is decoded, about four times what the cameras need.
pub const MAX_MESSAGE: usize = 8 << 20;
/// Fingertips on both hands.
pub const FINGERTIPS: usize = 10;
/// The joints whose motors have the ids 1 to 7.
pub const TRUNK: Range<usize> = 58..65;

/// The most fingertips, or motors, in a message that is decoded.
const MAX_ENTRIES: usize = 64;
const FINGER_NAMES: [&str; 5] = ["THUMB", "INDEX", "MIDDLE", "RING", "LITTLE"];

/// A group's place among the joints of [`describe`](crate::describe).
pub fn span(group: Group) -> Range<usize> {
    [0..7, 7..29, 29..36, 36..58, 58..63, 63..65][group as usize].clone()
}

/// The joint that a motor moves.
pub fn motor_joint(id: u32) -> Option<usize> {
    TRUNK.clone().nth((id as usize).checked_sub(1)?)
}

/// The place of the fingertip with this key, counted from the left thumb. Keys are either names, or
/// channels that count the other way.
pub fn fingertip(key: &str) -> Option<usize> {
    let Some((side, finger)) = key.split_once('_') else {
        return (FINGERTIPS - 1).checked_sub(key.parse().ok()?);
    };
    let side = ["L", "R"].iter().position(|name| *name == side)?;
    Some(side * FINGER_NAMES.len() + FINGER_NAMES.iter().position(|name| *name == finger)?)
}

/// The arms and hands that a message has.
pub fn limbs(parts: &Parts) -> impl Iterator<Item = (Group, &Header, &Joints)> {
    let arms = [(Group::LeftArm, &parts.left_arm), (Group::RightArm, &parts.right_arm)];
    let hands = [(Group::LeftHand, &parts.left_hand), (Group::RightHand, &parts.right_hand)];
    let arms = arms.map(|(group, arm)| arm.as_ref().map(|it| (group, &it.header, &it.joints)));
    let hands = hands.map(|(group, hand)| hand.as_ref().map(|it| (group, &it.header, &it.joints)));
    arms.into_iter().chain(hands).flatten()
}

/// The pictures that a message has.
pub fn pictures(observation: &Observation) -> impl Iterator<Item = &schema::Picture> {
    let schema::Vision { head_left, head_right, wrist_left, wrist_right, .. } = &observation.vision;
    let cells = observation.parts.fingertips.iter().flat_map(|it| [&it.deform, &it.raw]);
    let pictures = [head_left, head_right, wrist_left, wrist_right].into_iter().chain(cells);
    pictures.flatten().filter(|picture| !picture.jpeg.is_empty())
}

/// Decodes an observation whose parts all have their right sizes and known, distinct identities.
/// Its pictures share `bytes` and are not looked at.
pub fn decode_observation(bytes: Bytes) -> Result<Observation, WireError> {
    if bytes.len() > MAX_MESSAGE {
        return Err(WireError::Oversized(bytes.len()));
    }
    let census = Census::decode(bytes.clone())?.parts;
    if census.fingertips.len().max(census.trunk.motors.len()) > MAX_ENTRIES {
        return Err(WireError::Crowded);
    }
    let observation = Observation::decode(bytes)?;
    let parts = &observation.parts;
    for (group, _, Joints { angles, torques }) in limbs(parts) {
        // A part that the robot has not heard from is empty, and will go stale.
        let mut counts = [angles.len(), torques.len()].into_iter();
        if let Some(count) = counts.find(|count| ![0, span(group).len()].contains(count)) {
            return Err(WireError::Joints { group, count });
        }
    }
    let mut is_seen = [false; FINGERTIPS];
    for key in parts.fingertips.iter().map(|fingertip| &fingertip.header.key) {
        match fingertip(key) {
            Some(place) if !is_seen[place] => is_seen[place] = true,
            _ => return Err(WireError::Fingertip(key.chars().take(32).collect())),
        }
    }
    for (index, motor) in parts.trunk.motors.iter().enumerate() {
        if parts.trunk.motors[..index].iter().any(|other| other.id == motor.id) {
            return Err(WireError::Motor(motor.id));
        }
    }
    Ok(observation)
}

/// Decodes the emergency stop. A state that is not known counts as pressed.
pub fn decode_emergency_stop(bytes: &[u8]) -> Result<EmergencyStop, WireError> {
    let is_released = matches!(schema::EmergencyStop::decode(bytes)?.state, 0 | 2);
    Ok(if is_released { EmergencyStop::Released } else { EmergencyStop::Pressed })
}

/// Encodes the targets of `groups`, given one for every joint and the time since 1970.
pub fn encode_action(groups: Groups, targets: &[f64], time: Duration) -> Vec<u8> {
    let hand = |group| {
        let angles = targets[span(group)].iter().map(|&target| target as f32).collect();
        let joints = Joints { angles, torques: Vec::new() };
        groups.contains(group).then(|| Hand { header: Header::at(time), joints })
    };
    let arm =
        |group| hand(group).map(|Hand { header, joints }| Arm { header, joints, error_code: 0 });
    let motors: Vec<_> = (1..)
        .zip(TRUNK)
        .filter(|(_, joint)| groups.iter().any(|group| span(group).contains(joint)))
        .map(|(id, joint)| MotorAction { id, command: "position".into(), value: targets[joint] })
        .collect();
    let stamp_ms = time.as_millis() as i64;
    let action = Action {
        left_hand: hand(Group::LeftHand),
        right_hand: hand(Group::RightHand),
        left_arm: arm(Group::LeftArm),
        right_arm: arm(Group::RightArm),
        trunk: (!motors.is_empty()).then_some(schema::TrunkAction { motors, stamp_ms }),
    };
    action.encode_to_vec()
}

/// Why a message cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum WireError {
    #[error("the message has {0} bytes; the limit is {MAX_MESSAGE}")]
    Oversized(usize),
    #[error("the message lists more than {MAX_ENTRIES} fingertips or motors")]
    Crowded,
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error("{group} has {count} values for its {} joints", span(*group).len())]
    Joints { group: Group, count: usize },
    #[error("the fingertip key {0:?} is unknown or comes twice")]
    Fingertip(String),
    #[error("motor {0} comes twice")]
    Motor(u32),
}

/// Counts an observation's lists in no memory at all. An entry can be two bytes on the wire and
/// hundreds once decoded, so the size of a message alone does not bound what it costs.
#[derive(Message)]
struct Census {
    #[prost(message, required, tag = "5")]
    parts: PartsCensus,
}

#[derive(Message)]
struct PartsCensus {
    #[prost(message, repeated, tag = "3")]
    fingertips: Vec<()>,
    #[prost(message, required, tag = "7")]
    trunk: TrunkCensus,
}

#[derive(Message)]
struct TrunkCensus {
    #[prost(message, repeated, tag = "1")]
    motors: Vec<()>,
}
