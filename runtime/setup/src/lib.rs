//! Opens engines by name, and installs what they need.

mod engine;
mod install;
mod slots;

pub use engine::{EngineChoice, OpenError, open_policy, self_test};
pub use install::{InstallError, install_runtime, missing_runtime};
pub use slots::{Candidate, InUse, SlotError, Slots};
