//! Sharpa's Wave hand, driven directly over UDP and TCP.
//!
//! [`wire`] is the protocol, in both directions and without I/O. [`open`] finds hands by their
//! heartbeats and gives a [`Hand`] for each. The layouts are those of the vendor's emulator of the
//! device; this driver has never met a real hand.

mod client;
mod discovery;
mod hand;
mod keeper;
mod tracker;
pub mod wire;

use std::io;
use std::net::SocketAddr;

pub use discovery::{Wanted, open};
pub use hand::{Hand, describe};

use crate::wire::{Order, Refusal, Side, WireError};

/// Why a hand cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("no heartbeat from hand `{serial}` came to {address}; those heard were {heard:?}")]
    Absent { serial: String, address: SocketAddr, heard: Vec<String> },
    #[error("two devices claim to be hand `{serial}`: {first} and {second}")]
    Ambiguous { serial: String, first: SocketAddr, second: SocketAddr },
    #[error("hand `{serial}` is listed as the {listed} hand, but it is not one")]
    Side { serial: String, listed: Side },
    #[error("hand `{serial}` is at {actual}, which is not the address in the description")]
    Address { serial: String, actual: SocketAddr },
    #[error("the hand at {address} answers to the serial `{actual}`, not `{serial}`")]
    Serial { serial: String, actual: String, address: SocketAddr },
    #[error("cannot talk to the hand at {address}: {cause}")]
    Link { address: SocketAddr, cause: WireError },
    #[error("the hand refused {order:?}: {refusal}")]
    Refused { order: Order, refusal: Refusal },
    #[error("the hand says that it is not ready")]
    NotReady,
    #[error("the hand gives {lower} to {upper} rad as the range of `{joint}`, which cannot be")]
    Limits { joint: String, lower: f32, upper: f32 },
    #[error("the hand refused to tare its fingertips: {0}")]
    Tare(String),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
}
