//! Answers a robot that is driven by someone else's software.
//!
//! A [`Service`] turns one request into one chunk. [`challenge`] and [`openpi`] carry requests to
//! it, each in its own protocol. Neither sends anything to a robot unasked.

mod aloha;
mod array;
pub mod challenge;
pub mod openpi;
mod request;
mod service;
mod shaping;
mod value;

pub use service::{Options, Service, SetupError};

/// The largest request that is read, in bytes. The challenge's own validator has the same limit.
pub const MAX_REQUEST_BYTES: usize = 64 << 20;
