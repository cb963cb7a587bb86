//! North's protobuf messages, with only the fields that we use. Others are skipped unread.

#![allow(missing_docs)]

use std::time::Duration;

use bytes::Bytes;
use prost::Message;

/// Published by the robot on [`OBSERVATION_KEY`](crate::wire::OBSERVATION_KEY).
#[derive(Clone, PartialEq, Message)]
pub struct Observation {
    #[prost(bool, tag = "4")]
    pub is_asleep: bool,
    #[prost(message, required, tag = "5")]
    pub parts: Parts,
    #[prost(message, required, tag = "6")]
    pub vision: Vision,
    #[prost(message, optional, tag = "7")]
    pub mode: Option<Mode>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Parts {
    #[prost(message, optional, tag = "1")]
    pub left_hand: Option<Hand>,
    #[prost(message, optional, tag = "2")]
    pub right_hand: Option<Hand>,
    #[prost(message, repeated, tag = "3")]
    pub fingertips: Vec<Fingertip>,
    #[prost(message, optional, tag = "4")]
    pub left_arm: Option<Arm>,
    #[prost(message, optional, tag = "5")]
    pub right_arm: Option<Arm>,
    #[prost(message, required, tag = "7")]
    pub trunk: Trunk,
}

#[derive(Clone, PartialEq, Message)]
pub struct Header {
    #[prost(message, required, tag = "1")]
    pub stamp: Stamp,
    #[prost(string, tag = "2")]
    pub key: String,
}

impl Header {
    /// A header with no key.
    pub fn at(time: Duration) -> Self {
        let stamp = Stamp { seconds: time.as_secs() as i32, nanos: time.subsec_nanos() as i32 };
        Self { stamp, key: String::new() }
    }

    /// The stamp, which is zero if it was left out. Seconds keep counting past the year 2038.
    pub fn time(&self) -> Duration {
        Duration::new(self.stamp.seconds.cast_unsigned().into(), self.stamp.nanos.cast_unsigned())
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Stamp {
    #[prost(int32, tag = "1")]
    pub seconds: i32,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Arm {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, required, tag = "3")]
    pub joints: Joints,
    #[prost(uint32, tag = "5")]
    pub error_code: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Hand {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, required, tag = "2")]
    pub joints: Joints,
}

#[derive(Clone, PartialEq, Message)]
pub struct Joints {
    #[prost(float, repeated, tag = "2")]
    pub angles: Vec<f32>,
    #[prost(float, repeated, tag = "4")]
    pub torques: Vec<f32>,
}

/// The body's and the neck's motors.
#[derive(Clone, PartialEq, Message)]
pub struct Trunk {
    #[prost(message, repeated, tag = "1")]
    pub motors: Vec<Motor>,
    #[prost(int64, tag = "2")]
    pub stamp_ms: i64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Motor {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(double, tag = "3")]
    pub angle: f64,
    #[prost(double, tag = "6")]
    pub temperature: f64,
    #[prost(double, tag = "7")]
    pub torque: f64,
    #[prost(uint32, tag = "8")]
    pub faults: u32,
    #[prost(bool, tag = "11")]
    pub is_error: bool,
    #[prost(int64, tag = "12")]
    pub stamp_ms: i64,
}

/// Its header's key says which one it is.
#[derive(Clone, PartialEq, Message)]
pub struct Fingertip {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, optional, tag = "3")]
    pub wrench: Option<Wrench>,
    #[prost(message, optional, tag = "4")]
    pub raw: Option<Picture>,
    #[prost(message, optional, tag = "5")]
    pub deform: Option<Picture>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Wrench {
    #[prost(message, required, tag = "1")]
    pub force: Vector,
    #[prost(message, required, tag = "2")]
    pub torque: Vector,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Vector {
    #[prost(float, tag = "1")]
    pub x: f32,
    #[prost(float, tag = "2")]
    pub y: f32,
    #[prost(float, tag = "3")]
    pub z: f32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Vision {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, optional, tag = "2")]
    pub head_right: Option<Picture>,
    #[prost(message, optional, tag = "3")]
    pub head_left: Option<Picture>,
    #[prost(message, optional, tag = "4")]
    pub wrist_right: Option<Picture>,
    #[prost(message, optional, tag = "5")]
    pub wrist_left: Option<Picture>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Picture {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(bytes = "bytes", tag = "3")]
    pub jpeg: Bytes,
}

/// What the pendant has selected. The meaning of the numbers is not known.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Mode {
    #[prost(int32, tag = "2")]
    pub operation: i32,
    #[prost(int32, tag = "3")]
    pub state: i32,
    #[prost(int32, tag = "4")]
    pub sub_state: i32,
}

/// Published by us on [`ACTION_KEY`](crate::wire::ACTION_KEY). A part that is left out stays put.
#[derive(Clone, PartialEq, Message)]
pub struct Action {
    #[prost(message, optional, tag = "1")]
    pub left_hand: Option<Hand>,
    #[prost(message, optional, tag = "2")]
    pub right_hand: Option<Hand>,
    #[prost(message, optional, tag = "3")]
    pub left_arm: Option<Arm>,
    #[prost(message, optional, tag = "4")]
    pub right_arm: Option<Arm>,
    #[prost(message, optional, tag = "6")]
    pub trunk: Option<TrunkAction>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TrunkAction {
    #[prost(message, repeated, tag = "1")]
    pub motors: Vec<MotorAction>,
    #[prost(int64, tag = "2")]
    pub stamp_ms: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct MotorAction {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(string, tag = "2")]
    pub command: String,
    #[prost(double, tag = "3")]
    pub value: f64,
}

/// Published by the robot on a key that is not known.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct EmergencyStop {
    /// 0 idle, 1 active, 2 released.
    #[prost(uint32, tag = "1")]
    pub state: u32,
}
