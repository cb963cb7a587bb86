//! Sharpa North (POC2, the Origami Challenge's robot) over Zenoh and protobuf.
//!
//! [`schema`] and [`wire`] are the protocol, without I/O, and [`North`] is the robot. The protocol is
//! known only from third parties' copies of the vendor's client, and this driver has never met a
//! real robot.

pub mod bus;
mod cameras;
mod driver;
pub mod jpeg;
pub mod schema;
mod settings;
#[cfg(test)]
mod tests;
mod tracker;
pub mod wire;

pub use cameras::{CAMERAS, PictureError};
pub use driver::North;
pub use settings::{Settings, describe};
