//! Opens engines and robots, installs bundles and libraries, and checks the machine.

mod calibration;
mod doctor;
mod engine;
mod install;
mod power;
mod remote;
mod robot;
mod slots;
mod tensorrt;

pub use calibration::{CalibrationError, CalibrationFile, Identity, Reference};
pub use doctor::{Check, Grade, examine_bundle, examine_machine};
pub use engine::{EngineChoice, OpenError, open_engine, open_policy, self_test};
pub use install::{InstallError, install_runtime, missing_runtime};
pub use power::power_mode;
pub use remote::Remote;
pub use robot::{Assembly, DescriptionError, DeviceError, EMULATED, RobotFile};
pub use robot::{built_in_robot, emulated_robot};
pub use slots::{Candidate, InUse, SlotError, Slots};
