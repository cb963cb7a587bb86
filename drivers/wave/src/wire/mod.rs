//! The hand's protocol, without I/O. Everything can be both encoded and decoded, so the emulator
//! uses it too.

mod codes;
mod control;
mod packets;
mod touch;

use std::{fmt, io};

pub use codes::{FaultCode, Refusal};
pub use control::{Frame, Order, TouchReply, TouchRequest, parameter, read_message, write_message};
pub use packets::{Header, Heartbeat, JointPacket, Serial};
pub use touch::Touch;

use origami_robot::Group;

/// Joints in a hand.
pub const JOINTS: usize = 22;
/// Fingertips on a hand.
pub const FINGERS: usize = 5;
/// The control mode that follows position targets.
pub const POSITION_MODE: u8 = 13;
/// The source of commands that stands for a program such as ours.
pub const SDK_SOURCE: u8 = 4;

const MAGIC: [u8; 2] = [0xBB, 0xEE];

/// Which hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Side {
    Left,
    Right,
}

impl Side {
    /// Its joints' group.
    pub fn group(self) -> Group {
        [Group::LeftHand, Group::RightHand][self as usize]
    }

    /// A finger's tactile channel. Fingers count from the thumb, and channels the other way, from
    /// the right little finger.
    pub fn channel(self, finger: usize) -> u16 {
        (2 * FINGERS - 1 - self as usize * FINGERS - finger) as u16
    }
}

impl fmt::Display for Side {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(["left", "right"][*self as usize])
    }
}

/// Why some bytes are not a message.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum WireError {
    #[error("the message has {actual} bytes where {expected} are expected")]
    Length { expected: usize, actual: usize },
    #[error("the message announces {0} bytes, which is out of range")]
    Announced(u32),
    #[error("the message has an unexpected {0}")]
    Unexpected(&'static str),
    #[error("the message's checksum is wrong")]
    Checksum,
    #[error("the fingertip message has picture blocks, whose layout is not known")]
    Pictures,
    #[error("the message's body is not the expected MessagePack: {0}")]
    Body(#[from] rmp_serde::decode::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Fails with the name of the field unless it `holds` what it should.
pub(crate) fn expect(holds: bool, field: &'static str) -> Result<(), WireError> {
    if holds { Ok(()) } else { Err(WireError::Unexpected(field)) }
}

pub(crate) fn exactly<const N: usize>(bytes: &[u8]) -> Result<&[u8; N], WireError> {
    bytes.try_into().map_err(|_| WireError::Length { expected: N, actual: bytes.len() })
}

/// The `N` bytes at a fixed offset in a message whose length has been checked.
fn at<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    *bytes[offset..].first_chunk().expect("the field lies within the message")
}

fn put(bytes: &mut [u8], offset: usize, field: &[u8]) {
    bytes[offset..][..field.len()].copy_from_slice(field);
}
