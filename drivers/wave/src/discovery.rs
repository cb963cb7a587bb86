//! Finds hands by their serial numbers, and follows their heartbeats afterwards.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::sync::Arc;
use std::time::{Duration, Instant};

use origami_link::{Access, POLL, Stream, Tap, Worker, lock};

use crate::wire::{Heartbeat, Serial, Side};
use crate::{Error, Hand};

/// Every hand beats once in this time, so an impostor has been heard by then too.
const ROLL_CALL: Duration = Duration::from_millis(1100);
const PATIENCE: Duration = Duration::from_secs(5);
/// How many other hands an error message lists.
const MAX_LISTED: usize = 8;

/// A hand to look for, and its settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wanted {
    /// What identifies it, wherever it is plugged in.
    pub serial: Serial,
    /// Which hand it must be.
    pub side: Side,
    /// The address that it must have, if that matters.
    pub address: Option<Ipv4Addr>,
    /// The share of its top speed that it may use, 0.01 to 1.
    pub speed: f32,
    /// The share of its top current that it may use, 0.2 to 1.
    pub current: f32,
    /// The port on which to ask for a tare as it is opened, if one is wanted.
    pub tare_port: Option<u16>,
}

/// Listens for heartbeats on `listen`, and opens the `wanted` hands, in that order. No other device
/// is contacted. This takes at least a second.
pub fn open(listen: SocketAddrV4, wanted: &[Wanted], access: &Access) -> Result<Vec<Hand>, Error> {
    let port = Port::bind(listen, Stream::WaveHeartbeat, &access.tap)?;
    let beats = roll_call(&port, listen.into(), wanted)?;
    let open = |(wanted, beat)| Hand::open(wanted, beat, *listen.ip(), access);
    let mut hands = wanted.iter().zip(&beats).map(open).collect::<Result<Vec<_>, _>>()?;

    let known: Vec<_> = beats.into_iter().zip(hands.iter().map(Hand::tracker)).collect();
    let listener = Arc::new(Worker::spawn("wave heartbeat", move || {
        let Some(beat) = port.heartbeat() else { return };
        for (first, tracker) in known.iter().filter(|it| it.0.header.serial == beat.header.serial) {
            let mut tracker = lock(tracker);
            if control_address(first) == control_address(&beat) {
                (tracker.temperature, tracker.code) = (beat.temperature, beat.fault);
            } else {
                tracker.trouble = Some("its serial number is announced from another address");
            }
            tracker.publish();
        }
    })?);
    hands.iter_mut().for_each(|hand| hand.keep(Arc::clone(&listener)));
    Ok(hands)
}

pub fn control_address(beat: &Heartbeat) -> SocketAddr {
    (beat.address, beat.control_port).into()
}

fn roll_call(port: &Port, address: SocketAddr, wanted: &[Wanted]) -> Result<Vec<Heartbeat>, Error> {
    let (start, mut heard) = (Instant::now(), BTreeSet::new());
    let mut found = vec![None; wanted.len()];
    while start.elapsed() < if found.contains(&None) { PATIENCE } else { ROLL_CALL } {
        let Some(beat) = port.heartbeat() else { continue };
        if heard.len() < MAX_LISTED {
            heard.insert(beat.header.serial.to_string());
        }
        let Some(index) = wanted.iter().position(|it| it.serial == beat.header.serial) else {
            continue;
        };
        let (serial, actual) = (beat.header.serial.to_string(), control_address(&beat));
        let first = control_address(found[index].get_or_insert(beat));
        if first != actual {
            return Err(Error::Ambiguous { serial, first, second: actual });
        }
        if beat.header.side != wanted[index].side {
            return Err(Error::Side { serial, listed: wanted[index].side });
        }
        if wanted[index].address.is_some_and(|named| named != beat.address) {
            return Err(Error::Address { serial, actual });
        }
    }
    let absent = |hand: &Wanted| {
        let heard = heard.iter().cloned().collect();
        Error::Absent { serial: hand.serial.to_string(), address, heard }
    };
    found.into_iter().zip(wanted).map(|(beat, hand)| beat.ok_or_else(|| absent(hand))).collect()
}

/// One of the host's UDP ports.
pub struct Port {
    socket: UdpSocket,
    stream: Stream,
    tap: Tap,
}

impl Port {
    pub fn bind(address: SocketAddrV4, stream: Stream, tap: &Tap) -> Result<Self, Error> {
        let socket = bind(address)?;
        socket.set_read_timeout(Some(POLL))?;
        Ok(Self { socket, stream, tap: tap.clone() })
    }

    /// Waits a moment for a datagram, and gives it to `take` with its sender.
    pub fn receive<T>(&self, take: impl FnOnce(&[u8], SocketAddr) -> Option<T>) -> Option<T> {
        // Longer than any message, so that one that is cut off here still has a wrong length.
        let mut buffer = [0; 2048];
        let (length, sender) = self.socket.recv_from(&mut buffer).ok()?;
        self.tap.show(self.stream, &buffer[..length]);
        take(&buffer[..length], sender)
    }

    /// A heartbeat cannot send us to any address but the one that it came from.
    fn heartbeat(&self) -> Option<Heartbeat> {
        self.receive(|bytes, sender| {
            Heartbeat::decode(bytes).ok().filter(|beat| beat.address == sender.ip())
        })
    }
}

pub fn bind(address: SocketAddrV4) -> Result<UdpSocket, Error> {
    UdpSocket::bind(address).map_err(|cause| Error::Listen { address: address.into(), cause })
}
