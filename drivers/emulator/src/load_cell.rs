//! A load cell on a pseudo-terminal. It feels whatever is injected with `press` or `knead`.

use std::io::{Read, Write};
use std::time::Duration;

use origami_force_torque::{Maker, Sample, bota, robotous};
use serialport::{SerialPort, TTYPort};

use crate::Error;
use crate::emulator::Metronome;
use crate::network::Network;
use crate::world::World;

/// Both makers' first bytes, so that noise looks like the start of a frame.
const NOISE: [u8; 3] = [0xAA, 0x55, 0x0B];

pub struct LoadCell {
    maker: Maker,
    port: TTYPort,
    /// Held open, since the terminal would end with its last user.
    far_end: TTYPort,
    is_streaming: bool,
    samples: Metronome,
}

impl LoadCell {
    pub fn open(maker: Maker) -> Result<Self, Error> {
        let (mut port, far_end) = TTYPort::pair()?;
        port.set_timeout(Duration::ZERO)?;
        Ok(Self { maker, port, far_end, is_streaming: false, samples: Metronome::new(200) })
    }

    /// The path that a driver opens.
    pub fn path(&self) -> Option<String> {
        self.far_end.name()
    }

    pub fn step(&mut self, world: &mut World, network: &mut Network) {
        if !self.samples.is_due(world.now) {
            return;
        }
        let mut output = self.answer().into_bytes();
        // A wire forgets what nobody reads, where a terminal would keep it.
        if self.is_streaming && self.far_end.bytes_to_read().is_ok_and(|unread| unread < 256) {
            let stamp = Some(world.now.as_micros() as u32);
            let mut sample = Sample { wrench: [0.0; 6], is_valid: true, stamp };
            sample.wrench[..3].copy_from_slice(&world.simulator.load());
            output.extend(network.is_noisy(world).then_some(NOISE).into_iter().flatten());
            match self.maker {
                Maker::Bota => output.extend(bota::encode(&sample)),
                Maker::Robotous => output.extend(robotous::encode(&sample, robotous::DIVISORS)),
            }
        }
        // What does not fit is lost, as on a wire.
        let _ = self.port.write_all(&output);
    }

    /// Takes a command, if one has come. The driver writes each whole.
    fn answer(&mut self) -> String {
        let mut buffer = [0; 64];
        let length = self.port.read(&mut buffer).unwrap_or(0);
        let heard = &buffer[..length];
        let known = bota::SET_UP.into_iter().find(|command| heard == command.as_bytes());
        match (self.maker, known) {
            (Maker::Bota, Some(command)) => {
                self.is_streaming = command == "R";
                return bota::acknowledgement(command);
            }
            (Maker::Robotous, _) if heard == robotous::command(robotous::STREAM) => {
                self.is_streaming = true;
            }
            _ => {}
        }
        String::new()
    }
}
