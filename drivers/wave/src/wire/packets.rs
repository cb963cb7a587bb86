//! The UDP packets that carry joints and heartbeats. They are little-endian and end in a CRC-32.

use std::net::Ipv4Addr;
use std::{array, fmt};

use super::{FaultCode, JOINTS, MAGIC, Side, WireError, at, exactly, expect, put};

/// A packet's type and the version of its payload.
const JOINT_KIND: [u8; 2] = [0, 0];
const HEARTBEAT_KIND: [u8; 2] = [3, 2];

/// A hand's serial number: up to 16 bytes, padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Serial([u8; 16]);

impl Serial {
    /// `None` if the text is empty or too long.
    pub fn new(text: &str) -> Option<Self> {
        let mut bytes = [0; 16];
        bytes.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
        (!text.is_empty()).then_some(Self(bytes))
    }
}

impl fmt::Display for Serial {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = self.0.iter().position(|&byte| byte == 0).unwrap_or(self.0.len());
        self.0[..length].escape_ascii().fmt(formatter)
    }
}

/// The first 44 bytes of both packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Header {
    /// False in a command.
    pub is_from_hand: bool,
    pub serial: Serial,
    pub side: Side,
    pub source: u8,
    pub mode: u8,
    pub is_running: bool,
    pub sequence: u16,
    /// Microseconds on the sender's clock.
    pub stamp: u64,
}

impl Header {
    /// Writes the header and the checksum around a payload that is in place.
    fn seal(&self, kind: [u8; 2], bytes: &mut [u8]) {
        let flags = u16::from(self.source & 7)
            | u16::from(self.mode & 15) << 3
            | u16::from(self.is_running) << 13
            | (self.side as u16) << 15;
        put(bytes, 0, &MAGIC);
        bytes[2] = self.is_from_hand.into();
        put(bytes, 5, &kind);
        bytes[7] = JOINTS as u8;
        put(bytes, 8, &self.serial.0);
        put(bytes, 24, &flags.to_le_bytes());
        put(bytes, 26, &self.sequence.to_le_bytes());
        put(bytes, 28, &self.stamp.to_le_bytes());
        let end = bytes.len() - 4;
        put(bytes, end, &crc32fast::hash(&bytes[..end]).to_le_bytes());
    }

    fn unseal(kind: [u8; 2], bytes: &[u8]) -> Result<Self, WireError> {
        let (body, checksum) = bytes.split_at(bytes.len() - 4);
        expect(bytes.starts_with(&MAGIC), "start")?;
        if crc32fast::hash(body).to_le_bytes() != checksum {
            return Err(WireError::Checksum);
        }
        expect(bytes[2] <= 1, "version")?;
        expect(bytes[4] == 0 && usize::from(bytes[7]) == JOINTS, "device type")?;
        expect(at(bytes, 5) == kind, "packet type")?;
        let flags = u16::from_le_bytes(at(bytes, 24));
        Ok(Self {
            is_from_hand: bytes[2] == 1,
            serial: Serial(at(bytes, 8)),
            side: if flags >> 15 == 1 { Side::Right } else { Side::Left },
            source: (flags & 7) as u8,
            mode: (flags >> 3 & 15) as u8,
            is_running: flags >> 13 & 1 == 1,
            sequence: u16::from_le_bytes(at(bytes, 26)),
            stamp: u64::from_le_bytes(at(bytes, 28)),
        })
    }
}

/// The hand's state, or a command to it. Velocities are sent as zero and not read.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct JointPacket {
    pub header: Header,
    pub angles: [f32; JOINTS],
    pub torques: [f32; JOINTS],
}

impl JointPacket {
    /// Bytes on the wire.
    pub const SIZE: usize = 348;
    /// The real part of the hand's orientation, which is 1 in a command.
    const QUATERNION_W: usize = 68;

    /// Its bytes.
    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        put(&mut bytes, Self::QUATERNION_W, &1_f32.to_le_bytes());
        for joint in 0..JOINTS {
            put(&mut bytes, Self::angle(joint), &self.angles[joint].to_le_bytes());
            put(&mut bytes, Self::angle(joint) + 8, &self.torques[joint].to_le_bytes());
        }
        self.header.seal(JOINT_KIND, &mut bytes);
        bytes
    }

    /// Checks and reads one datagram.
    pub fn decode(bytes: &[u8]) -> Result<Self, WireError> {
        let bytes = exactly::<{ Self::SIZE }>(bytes)?;
        let column = |offset| {
            array::from_fn(|joint| f32::from_le_bytes(at(bytes, Self::angle(joint) + offset)))
        };
        let header = Header::unseal(JOINT_KIND, bytes)?;
        Ok(Self { header, angles: column(0), torques: column(8) })
    }

    /// Where a joint's angle, velocity and torque begin.
    fn angle(joint: usize) -> usize {
        72 + 12 * joint
    }
}

/// What a hand announces once a second.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Heartbeat {
    pub header: Header,
    /// The hand's own address.
    pub address: Ipv4Addr,
    /// Where it sends its joints.
    pub host: Ipv4Addr,
    /// The host's ports.
    pub joint_port: u16,
    pub touch_port: u16,
    /// The hand's ports.
    pub command_port: u16,
    pub control_port: u16,
    /// °C.
    pub temperature: f32,
    pub fault: FaultCode,
    pub has_touch: bool,
}

impl Heartbeat {
    /// Bytes on the wire.
    pub const SIZE: usize = 167;
    /// The host's port for heartbeats.
    pub const PORT: u16 = 54321;

    /// Its bytes.
    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        put(&mut bytes, 80, &self.address.octets());
        put(&mut bytes, 84, [self.host.octets(); 4].as_flattened());
        put(&mut bytes, 100, &self.joint_port.to_le_bytes());
        put(&mut bytes, 102, &self.touch_port.to_le_bytes());
        put(&mut bytes, 106, &Self::PORT.to_le_bytes());
        put(&mut bytes, 108, &self.command_port.to_le_bytes());
        put(&mut bytes, 110, &self.control_port.to_le_bytes());
        put(&mut bytes, 128, &self.temperature.to_le_bytes());
        put(&mut bytes, 133, &self.fault.0.to_le_bytes());
        bytes[155] = self.has_touch.into();
        self.header.seal(HEARTBEAT_KIND, &mut bytes);
        bytes
    }

    /// Checks and reads one datagram.
    pub fn decode(bytes: &[u8]) -> Result<Self, WireError> {
        let bytes = exactly::<{ Self::SIZE }>(bytes)?;
        let word = |offset| u16::from_le_bytes(at(bytes, offset));
        Ok(Self {
            header: Header::unseal(HEARTBEAT_KIND, bytes)?,
            address: at::<4>(bytes, 80).into(),
            host: at::<4>(bytes, 84).into(),
            joint_port: word(100),
            touch_port: word(102),
            command_port: word(108),
            control_port: word(110),
            temperature: f32::from_le_bytes(at(bytes, 128)),
            fault: FaultCode(word(133)),
            has_touch: bytes[155] & 1 == 1,
        })
    }
}
