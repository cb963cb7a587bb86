//! The channels of a recording, and the JSON Schemas that describe their messages.

use serde::{Deserialize, Serialize};

/// What the MCAP header's library field starts with.
pub const LIBRARY: &str = "origami";

pub struct Topic {
    pub name: &'static str,
    pub schema_name: &'static str,
    pub schema: &'static str,
}

pub const RUN: Topic =
    Topic { name: "/run", schema_name: "origami.Run", schema: include_str!("schemas/run.json") };
pub const TICK: Topic =
    Topic { name: "/tick", schema_name: "origami.Tick", schema: include_str!("schemas/tick.json") };
pub const PLAN: Topic =
    Topic { name: "/plan", schema_name: "origami.Plan", schema: include_str!("schemas/plan.json") };
/// The pieces of a long chunk come just before the [`PLAN`] or [`RUN`] that lacks its targets.
pub const TARGETS: Topic = Topic {
    name: "/targets",
    schema_name: "origami.Targets",
    schema: include_str!("schemas/targets.json"),
};
pub const EVENT: Topic = Topic {
    name: "/event",
    schema_name: "origami.Event",
    schema: include_str!("schemas/event.json"),
};
/// Each camera's name follows this one. Foxglove knows the schema's name, and shows the pictures.
pub const CAMERA: Topic = Topic {
    name: "/camera/",
    schema_name: "foxglove.CompressedImage",
    schema: include_str!("schemas/image.json"),
};

/// A message of [`TARGETS`].
#[derive(Serialize, Deserialize)]
pub struct Piece {
    #[serde(deserialize_with = "origami_robot::stored::floats")]
    pub targets: Vec<f64>,
}

/// A message of [`CAMERA`].
#[derive(Serialize, Deserialize)]
pub struct CompressedImage {
    pub timestamp: Stamp,
    pub frame_id: String,
    /// In base64.
    pub data: String,
    pub format: String,
}

#[derive(Serialize, Deserialize)]
pub struct Stamp {
    pub sec: u64,
    pub nsec: u64,
}
