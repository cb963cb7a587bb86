//! The keys of a description, as they are written.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::ops::Range;

use origami_force_torque::Maker;
use origami_robot::Thresholds;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

pub type Name = Spanned<String>;
pub type Number = Option<Spanned<f64>>;

/// What is wrong, and at which bytes of the file.
pub struct Flaw(pub Range<usize>, pub String);

pub fn flaw<T, U>(place: &Spanned<T>, problem: impl Into<String>) -> Result<U, Flaw> {
    Err(Flaw(place.span(), problem.into()))
}

fn any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    text: D,
) -> Result<Spanned<T>, D::Error> {
    let name = Name::deserialize(text)?;
    let value = T::deserialize(name.get_ref().to_lowercase().into_deserializer());
    value.map(|value| Spanned::new(name.span(), value))
}

impl From<toml::de::Error> for Flaw {
    fn from(error: toml::de::Error) -> Self {
        Self(error.span().unwrap_or_default(), error.message().into())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Document {
    #[serde(deserialize_with = "any_case")]
    pub model: Spanned<Model>,
    pub name: Option<String>,
    pub control_rate_hz: Number,
    #[serde(default)]
    pub waive_real_time: bool,
    pub emulator: Option<SocketAddr>,
    pub north: Option<North>,
    pub wave: Option<Wave>,
    pub load_cell: Option<LoadCell>,
    #[serde(default)]
    pub joint: BTreeMap<Name, Joint>,
    #[serde(default)]
    pub thresholds: Thresholds,
}

/// The thresholds once more, with their places in the file.
#[derive(Deserialize)]
pub struct PlacedThresholds {
    #[serde(default)]
    pub thresholds: BTreeMap<String, Spanned<f64>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Model {
    North,
    LeftHand,
    RightHand,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct North {
    pub endpoint: Name,
    pub emergency_stop: Option<Name>,
    #[serde(default)]
    pub joints: Vec<Name>,
    #[serde(default)]
    pub fingertips: Vec<Name>,
    #[serde(default)]
    pub cameras: Vec<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wave {
    pub listen: SocketAddrV4,
    pub left: Option<Hand>,
    pub right: Option<Hand>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hand {
    pub serial: Name,
    pub address: Option<Ipv4Addr>,
    pub speed: Number,
    pub current: Number,
    #[serde(default)]
    pub tare: bool,
    pub tare_port: Option<u16>,
    #[serde(default)]
    pub joints: Vec<Name>,
    #[serde(default)]
    pub fingertips: Vec<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoadCell {
    #[serde(deserialize_with = "any_case")]
    pub maker: Spanned<Maker>,
    pub port: Name,
    pub force_divisor: Number,
    pub torque_divisor: Number,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Joint {
    pub lower: Number,
    pub upper: Number,
    pub velocity: Number,
    pub acceleration: Number,
    pub jerk: Number,
    pub max_tracking_error: Number,
    pub max_torque: Number,
    pub start: Number,
}
