//! Robot descriptions: TOML files that put a robot together from devices, by name.

mod assembly;
mod built_in;
mod file;
mod roster;
mod schema;
#[cfg(test)]
mod tests;

pub use assembly::{Assembly, DeviceError};
pub use built_in::{EMULATED, built_in_robot, emulated_robot};
pub use file::{DescriptionError, RobotFile};
