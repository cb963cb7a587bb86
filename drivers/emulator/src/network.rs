//! A bad network: it delays, loses, reorders and damages messages, in both directions.

use std::time::Duration;

use origami_wave::wire::Side;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::world::{Device, World};

/// How long a reordered message is held back: longer than North's period.
const DETOUR: Duration = Duration::from_millis(25);
/// Damage spares a datagram's first bytes, since a fingertip's checksum does not cover them.
const UNCHECKED_BYTES: usize = 16;

/// Delays, and the share of messages that meets each mishap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Impairment {
    pub delay: Duration,
    /// The most that is added to the delay, at random.
    pub jitter: Duration,
    pub loss: f64,
    pub reordering: f64,
    pub corruption: f64,
}

/// Where a message is going.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    Observation,
    EmergencyStop,
    Action,
    /// To this port of the host.
    FromHand(Side, u16),
    ToHand(Side),
}

impl Route {
    fn device(self) -> Device {
        match self {
            Self::FromHand(side, _) | Self::ToHand(side) => side.into(),
            _ => Device::North,
        }
    }
}

impl From<Side> for Device {
    fn from(side: Side) -> Self {
        [Self::LeftHand, Self::RightHand][side as usize]
    }
}

pub struct Network {
    random: ChaCha8Rng,
    in_flight: Vec<(Duration, Route, Vec<u8>)>,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        Self { random: ChaCha8Rng::seed_from_u64(seed), in_flight: Vec::new() }
    }

    pub fn send(&mut self, world: &World, route: Route, mut bytes: Vec<u8>) {
        let Impairment { delay, jitter, loss, reordering, corruption } = world.impairment;
        if !world.is_reachable(route.device()) || self.random.random_bool(loss) {
            return;
        }
        if bytes.len() > UNCHECKED_BYTES && self.random.random_bool(corruption) {
            let place = self.random.random_range(UNCHECKED_BYTES..bytes.len());
            match route.device() {
                // TCP flips no bits, and protobuf could not tell. A failing sender cuts messages off.
                Device::North => bytes.truncate(place),
                _ => bytes[place] ^= 0x10,
            }
        }
        let detour = if self.random.random_bool(reordering) { DETOUR } else { Duration::ZERO };
        let due = world.now + delay + jitter.mul_f64(self.random.random()) + detour;
        let place = self.in_flight.partition_point(|(other, ..)| *other <= due);
        self.in_flight.insert(place, (due, route, bytes));
    }

    /// Whether the next piece of a serial stream is preceded by noise.
    pub fn is_noisy(&mut self, world: &World) -> bool {
        self.random.random_bool(world.impairment.corruption)
    }

    /// The messages that have arrived, in order.
    pub fn arrivals(&mut self, now: Duration) -> impl Iterator<Item = (Route, Vec<u8>)> {
        let count = self.in_flight.partition_point(|(due, ..)| *due <= now);
        self.in_flight.drain(..count).map(|(_, route, bytes)| (route, bytes))
    }
}
