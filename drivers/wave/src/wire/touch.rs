use std::array;
use std::time::Duration;

use origami_robot::FINGERTIP_AXES;

use super::{WireError, at, exactly, expect, put};

const START: [u8; 6] = [0xBB, 0xEE, 0x40, 0, 0, 2];
/// The content flags of a frame that has forces and nothing else.
const FORCES_ONLY: u32 = 2;
/// One row of six f32.
const BLOCK: [u8; 8] = [1, 0, 6, 0, 1, 0, 0, 5];
/// Stands in for the checksum in current firmware.
const UNCHECKED: u32 = 0xFFFF;
const CHECKED: std::ops::Range<usize> = 16..1468;

/// One fingertip's force and torque, as a UDP datagram.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Touch {
    /// See [`Side::channel`](super::Side::channel).
    pub channel: u16,
    /// Counts this channel's frames.
    pub frame: u16,
    /// Since 1970, on the hand's clock.
    pub stamp: Duration,
    /// Force, then torque.
    pub wrench: [f32; FINGERTIP_AXES],
}

impl Touch {
    /// Bytes on the wire.
    pub const SIZE: usize = 1472;

    /// Its bytes, with a checksum.
    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        put(&mut bytes, 0, &START);
        put(&mut bytes, 6, [self.channel, self.frame, 1].map(u16::to_le_bytes).as_flattened());
        put(&mut bytes, 16, [0x40, self.frame].map(u16::to_le_bytes).as_flattened());
        put(&mut bytes, 20, &FORCES_ONLY.to_le_bytes());
        put(&mut bytes, 24, &self.stamp.as_secs_f64().to_le_bytes());
        put(&mut bytes, 40, &BLOCK);
        put(&mut bytes, 48, self.wrench.map(f32::to_le_bytes).as_flattened());
        let checksum = crc32fast::hash(&bytes[CHECKED]);
        put(&mut bytes, CHECKED.end, &checksum.to_le_bytes());
        bytes
    }

    /// Checks and reads one datagram. A piece of a frame with pictures is [`WireError::Pictures`].
    pub fn decode(bytes: &[u8]) -> Result<Self, WireError> {
        let bytes = exactly::<{ Self::SIZE }>(bytes)?;
        let word = |offset| u16::from_le_bytes(at(bytes, offset));
        expect(bytes.starts_with(&START), "start")?;
        if (word(10), word(12)) != (1, 0) {
            return Err(WireError::Pictures);
        }
        let checksum = u32::from_le_bytes(at(bytes, CHECKED.end));
        if checksum != UNCHECKED && checksum != crc32fast::hash(&bytes[CHECKED]) {
            return Err(WireError::Checksum);
        }
        if u32::from_le_bytes(at(bytes, 20)) != FORCES_ONLY {
            return Err(WireError::Pictures);
        }
        expect(at(bytes, 40) == BLOCK, "block header")?;
        let stamp = Duration::try_from_secs_f64(f64::from_le_bytes(at(bytes, 24)));
        Ok(Self {
            channel: word(6),
            frame: word(8),
            stamp: stamp.map_err(|_| WireError::Unexpected("time"))?,
            wrench: array::from_fn(|axis| f32::from_le_bytes(at(bytes, 48 + 4 * axis))),
        })
    }
}
