//! The two TCP protocols: big-endian control frames, and MessagePack for the fingertips' settings.

use std::io::{Read, Write};

use bytes::BufMut;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{MAGIC, WireError, at, expect};

/// Both protocols have a header of this size, whose last four bytes give the length of the rest.
const HEADER: usize = 12;
/// Far more than any known message needs.
const MAX_BODY: u32 = 4096;
const MESSAGE_END: [u8; 4] = [0xFF; 4];

/// What a control frame asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Order(pub u16);

#[allow(missing_docs)]
impl Order {
    pub const READY: Self = Self(0x0003);
    pub const GET_RUNNING: Self = Self(0x8002);
    pub const SET_RUNNING: Self = Self(0x8003);
    pub const GET_MODE: Self = Self(0x8004);
    pub const SET_MODE: Self = Self(0x8005);
    pub const SET_CURRENT: Self = Self(0x800D);
    pub const GET_STREAM: Self = Self(0x8014);
    pub const SET_STREAM: Self = Self(0x8015);
    pub const FAULTS: Self = Self(0x8026);
    pub const SERIAL: Self = Self(0x8028);
    pub const SET_SOURCE: Self = Self(0x802B);
    pub const CLEAR_FAULTS: Self = Self(0x804F);
    pub const SET_PARAMETER: Self = Self(0x8054);
    pub const GET_PARAMETER: Self = Self(0x8055);
}

impl std::fmt::Debug for Order {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "command {:#06X}", self.0)
    }
}

/// The group and id of each parameter that we use.
pub mod parameter {
    /// One f32, from 0.01 to 1.
    pub const SPEED: [u8; 2] = [1, 1];
    /// An f32 for each joint, rad.
    pub const LOWER: [u8; 2] = [1, 36];
    /// An f32 for each joint, rad.
    pub const UPPER: [u8; 2] = [1, 37];
}

/// A request to the hand, or its reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Frame {
    pub order: Order,
    /// Zero, or a [`Refusal`](super::Refusal).
    pub result: u8,
    pub payload: Vec<u8>,
}

impl Frame {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, [0, 0], self.order.0.to_be_bytes(), [self.result, 0]].concat();
        bytes.put_u32(self.payload.len() as u32 + 4);
        bytes.put_slice(&self.payload);
        bytes.put_u32(crc32fast::hash(&bytes));
        bytes
    }

    /// Takes one frame from a stream.
    pub fn read(stream: impl Read) -> Result<Self, WireError> {
        let bytes = read_announced(stream, |length| u32::from_be_bytes(length).checked_sub(4))?;
        let (body, checksum) = bytes.split_at(bytes.len() - 4);
        if crc32fast::hash(body).to_be_bytes() != checksum {
            return Err(WireError::Checksum);
        }
        let order = Order(u16::from_be_bytes(at(body, 4)));
        Ok(Self { order, result: body[6], payload: body[HEADER..].into() })
    }
}

/// A request to the fingertips' port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TouchRequest {
    #[serde(rename = "type")]
    kind: String,
    key: String,
    channel: i32,
    value: (),
}

impl TouchRequest {
    /// The port on which a real hand listens for these.
    pub const PORT: u16 = 59998;

    /// Takes every fingertip's present load as its zero.
    pub fn tare() -> Self {
        Self { kind: "action".into(), key: "refresh".into(), channel: -1, value: () }
    }
}

/// The answer to a [`TouchRequest`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TouchReply {
    /// Zero on success.
    pub ret_code: i64,
    /// The reason for a failure.
    #[serde(default)]
    pub msg: String,
}

/// Sends a [`TouchRequest`] or a [`TouchReply`].
pub fn write_message(mut stream: impl Write, message: &impl Serialize) -> Result<(), WireError> {
    let body = rmp_serde::to_vec_named(message).map_err(std::io::Error::other)?;
    let length = (body.len() as u32).to_le_bytes();
    Ok(stream.write_all(&[&MAGIC[..], &[0; 6], &length, &body, &MESSAGE_END].concat())?)
}

/// Receives a [`TouchRequest`] or a [`TouchReply`].
pub fn read_message<T: DeserializeOwned>(stream: impl Read) -> Result<T, WireError> {
    let bytes = read_announced(stream, |length| Some(u32::from_le_bytes(length)))?;
    let (body, end) = bytes[HEADER..].split_at(bytes.len() - HEADER - 4);
    expect(end == MESSAGE_END, "end")?;
    let mut decoder = rmp_serde::Deserializer::from_read_ref(body);
    decoder.set_max_depth(16);
    Ok(T::deserialize(&mut decoder)?)
}

/// Reads a header, the body that it announces, and the four bytes that close both protocols.
fn read_announced(
    mut stream: impl Read,
    body_length: impl Fn([u8; 4]) -> Option<u32>,
) -> Result<Vec<u8>, WireError> {
    let mut bytes = vec![0; HEADER];
    stream.read_exact(&mut bytes)?;
    expect(bytes.starts_with(&MAGIC), "start")?;
    let length = body_length(at(&bytes, 8)).ok_or(WireError::Unexpected("length"))?;
    if length > MAX_BODY {
        return Err(WireError::Announced(length));
    }
    bytes.resize(HEADER + length as usize + 4, 0);
    stream.read_exact(&mut bytes[HEADER..])?;
    Ok(bytes)
}
