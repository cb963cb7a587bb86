//! The vocabulary that drivers, policies and the control loop share. Nothing here does I/O.
//!
//! The two traits are the ends of the loop: a [`Source`] plans [`Chunk`]s and a [`Robot`] follows
//! them. Angles are radians, forces newtons, and torques newton-metres.

pub mod calibration;
mod chunk;
mod description;
mod group;
mod health;
mod image;
mod north;
mod ports;
mod state;
pub mod stored;
mod thresholds;
mod time;
mod timeline;

pub use calibration::Calibration;
pub use chunk::{Chunk, SharedChunk};
pub use description::{Description, Joint, JointOrder, Limits, NameError};
pub use group::{Group, Groups, UnknownGroup};
pub use health::{BadFrames, DeviceFault, EmergencyStop, Health};
pub use image::{Image, ImageError, PixelFormat};
pub use ports::{
    Cameras, Continuity, Frame, Insight, Outcome, Plan, Request, Robot, Source, SourceError,
};
pub use state::{FINGERTIP_AXES, State};
pub use thresholds::Thresholds;
pub use time::Time;
pub use timeline::Timeline;
