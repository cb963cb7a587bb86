//! The device side of every wire protocol, on the simulator, with faults that can be injected.
//!
//! An [`Emulator`] is meant to be a process of its own. A [`Remote`] reaches its control port, which
//! is ours and no part of any robot. It shares its codecs with the drivers, so it shows that the
//! runtime copes with links and faults, and cannot show that the codecs match real devices.

mod askew;
mod emulator;
mod firmware;
mod flaws;
mod imperfect;
mod injection;
mod layout;
mod load_cell;
mod network;
mod north;
mod pictures;
mod remote;
mod stand_in;
mod wave;
mod world;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

pub use emulator::Emulator;
pub use flaws::Flaws;
pub use imperfect::Imperfect;
pub use injection::INJECTIONS;
pub use layout::{Layout, SERIALS};
pub use remote::{Remote, RemoteError, Status};

use origami_force_torque::Maker;

/// The port of North's router.
pub const NORTH_PORT: u16 = 7449;
/// The emulator's own port, for a [`Remote`].
pub const CONTROL_PORT: u16 = 7450;
/// The hands' ports for a tare. Real hands have an address each, and both use the first.
pub const TARE_PORTS: [u16; 2] = [59998, 59988];
/// Where North's emergency stop is published. A real robot's key is not known.
pub const EMERGENCY_STOP_KEY: &str = "emulator/emergency_stop";

/// What to emulate, and where.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The devices.
    pub layout: Layout,
    /// Their address.
    pub address: Ipv4Addr,
    /// The address of the machine that runs the drivers. Hands send their packets there.
    pub host: Ipv4Addr,
    /// The protocol of a load cell on a pseudo-terminal, if one is wanted.
    pub load_cell: Option<Maker>,
    /// Picks the sheet, and which messages are lost.
    pub seed: u64,
}

/// Why the emulator cannot run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Bus(#[from] origami_north::bus::BusError),
    #[error("cannot open a pseudo-terminal: {0}")]
    Terminal(#[from] serialport::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}
