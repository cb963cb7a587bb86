use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use origami_link::{Access, POLL, Pulse, Stream, Worker, age, lock};
use serialport::TTYPort;

use crate::{Framer, Maker, Sample, bota, robotous};

/// How long a Bota sensor may take to acknowledge a command.
const PATIENCE: Duration = Duration::from_secs(2);

/// How to reach a sensor.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Its protocol.
    pub maker: Maker,
    /// Its serial port. A name under `/dev/serial/by-id` survives replugging.
    pub port: String,
    /// See [`robotous::DIVISORS`].
    pub divisors: [f64; 2],
}

/// What is known of a sensor's load.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    /// The newest sample.
    pub sample: Sample,
    /// How long ago it came.
    pub age: Duration,
    /// Bytes so far that were part of no frame.
    pub skipped: u64,
}

/// A sensor that is streaming.
pub struct Sensor {
    latest: Arc<Mutex<(Sample, Pulse, u64)>>,
    _reader: Worker,
}

impl Sensor {
    /// Opens the port and, if `access` allows, has the sensor start streaming.
    pub fn open(settings: &Settings, access: &Access) -> Result<Self, Error> {
        let (baud, stream) = match settings.maker {
            Maker::Bota => (bota::BAUD, Stream::Bota),
            Maker::Robotous => (robotous::BAUD, Stream::Robotous),
        };
        let failed = |cause| Error { port: settings.port.clone(), cause };
        let builder = serialport::new(&settings.port, baud).timeout(POLL);
        let mut port = builder.open_native().map_err(|cause| failed(cause.into()))?;
        if access.may_send {
            start(&mut port, settings.maker).map_err(failed)?;
        }

        let latest = Arc::new(Mutex::new((Sample::default(), Pulse::default(), 0)));
        let (shared, tap, opened) = (Arc::clone(&latest), access.tap.clone(), Instant::now());
        let mut framer = Framer::new(settings.maker, settings.divisors);
        let reader = Worker::spawn("load cell", move || {
            let mut buffer = [0; 1024];
            // An unplugged port fails at once, and its load goes stale.
            let Ok(length @ 1..) = port.read(&mut buffer) else {
                return thread::park_timeout(POLL);
            };
            tap.show(stream, &buffer[..length]);
            let (newest, pulse, skipped) = &mut *lock(&shared);
            framer.push(&buffer[..length], |sample| {
                let now = Instant::now();
                let stamp =
                    sample.stamp.map_or(now - opened, |it| Duration::from_micros(it.into()));
                if pulse.accept(stamp, now) {
                    *newest = sample;
                }
            });
            *skipped = framer.skipped();
        });
        Ok(Self { latest, _reader: reader.map_err(failed)? })
    }

    /// The load now. This takes a lock, so it is not for the control thread.
    pub fn load(&self) -> Load {
        let (sample, pulse, skipped) = *lock(&self.latest);
        Load { sample, age: age(pulse.advanced(), Instant::now()), skipped }
    }
}

fn start(port: &mut TTYPort, maker: Maker) -> io::Result<()> {
    if maker == Maker::Robotous {
        return port.write_all(&robotous::command(robotous::STREAM));
    }
    for command in bota::SET_UP {
        port.write_all(command.as_bytes())?;
        // The answer may come amid frames, if the sensor was streaming.
        let (wanted, asked) = (bota::acknowledgement(command), Instant::now());
        let mut window = vec![0; wanted.len()];
        while window != wanted.as_bytes() {
            if asked.elapsed() > PATIENCE {
                return Err(io::Error::other(format!("no Bota sensor acknowledged `{command}`")));
            }
            let mut byte = [0];
            match port.read_exact(&mut byte) {
                Ok(()) => window = [&window[1..], &byte].concat(),
                Err(error) if error.kind() == ErrorKind::TimedOut => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

/// Why a sensor cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the load cell at {port}: {cause}")]
pub struct Error {
    port: String,
    cause: io::Error,
}
