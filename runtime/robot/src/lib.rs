//! The vocabulary that drivers, policies and the control loop share. Nothing here does I/O.
//!
//! The two traits are the ends of the loop: a [`Source`] plans [`Chunk`]s and a [`Robot`] follows
//! them. Angles are radians, forces newtons, and torques newton-metres.

mod chunk;
mod description;
mod image;
mod north;
mod ports;
mod state;
mod time;

pub use chunk::Chunk;
pub use description::{Description, Group, Joint, JointOrder, Limits, NameError};
pub use image::{Image, ImageError, PixelFormat};
pub use ports::{Cameras, Frame, Outcome, Plan, Request, Robot, Source, SourceError};
pub use state::{FINGERTIP_AXES, State};
pub use time::Time;
