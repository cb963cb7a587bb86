//! Six-axis force and torque sensors on a serial line: Bota's and Robotous's.
//!
//! [`bota`] and [`robotous`] are the protocols, without I/O, [`Framer`] finds their frames in a
//! noisy stream, and [`Sensor`] is the transport. Neither has met a real sensor.

pub mod bota;
mod framer;
pub mod robotous;
mod sensor;

pub use framer::Framer;
pub use sensor::{Error, Load, Sensor, Settings};

/// Whose protocol a sensor speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Maker {
    Bota,
    Robotous,
}

impl std::str::FromStr for Maker {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(
            &name.to_lowercase(),
        ))
    }
}

/// One measurement.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    /// Force in N, then torque in N·m.
    pub wrench: [f64; 6],
    /// False if the sensor is overloaded, or says that the values are not calibrated or not valid.
    pub is_valid: bool,
    /// Microseconds on the sensor's clock, if it has one.
    pub stamp: Option<u32>,
}
