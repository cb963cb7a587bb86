//! The emulator's control port: a line of text in, a line of JSON out.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;
use std::time::Duration;

use origami_link::lock;
use origami_robot::Outcome;
use serde::{Deserialize, Serialize};

use crate::world::World;
use crate::{Layout, injection};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LINE: u64 = 4096;

/// What only the emulator can know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// How the bench's task ended, if it has.
    pub outcome: Option<Outcome>,
    /// The seed of the sheet, if there is one.
    pub sheet: Option<u64>,
    /// Creases pressed.
    pub creases: usize,
    /// Commands that were followed, counted once for each group.
    pub commands: u64,
    /// The furthest that a command which came after a pause lay from its joint, rad.
    pub resume_gap: f64,
}

/// A connection to an emulator's control port.
pub struct Remote {
    address: SocketAddr,
    stream: BufReader<TcpStream>,
}

impl Remote {
    /// Connects, and makes sure that an emulator answers.
    pub fn connect(address: SocketAddr) -> Result<Self, RemoteError> {
        let dial = || {
            let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
            stream.set_read_timeout(Some(TIMEOUT)).map(|()| BufReader::new(stream))
        };
        let stream = dial().map_err(|cause| RemoteError::Link { address, cause })?;
        let mut remote = Self { address, stream };
        remote.inject("status").map(|_| remote)
    }

    /// Has one of [`INJECTIONS`](crate::INJECTIONS) carried out.
    pub fn inject(&mut self, injection: &str) -> Result<Status, RemoteError> {
        let mut exchange = || -> io::Result<Result<Status, String>> {
            let line = injection.replace('\n', " ") + "\n";
            self.stream.get_mut().write_all(line.as_bytes())?;
            Ok(serde_json::from_str(&read_line(&mut self.stream)?)?)
        };
        let answer =
            exchange().map_err(|cause| RemoteError::Link { address: self.address, cause })?;
        answer.map_err(RemoteError::Refused)
    }
}

/// Why an injection was not carried out.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum RemoteError {
    #[error("no emulator answers at {address}: {cause}")]
    Link { address: SocketAddr, cause: io::Error },
    #[error("{0}")]
    Refused(String),
}

/// Answers one client until it leaves.
pub fn serve(stream: TcpStream, world: &Mutex<World>, layout: Layout) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let line = read_line(&mut stream)?;
        let mut world = lock(world);
        let answer = injection::inject(&mut world, layout, &line).map(|()| world.status());
        drop(world);
        stream.get_mut().write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
    }
}

fn read_line(stream: &mut BufReader<TcpStream>) -> io::Result<String> {
    let mut line = String::new();
    stream.take(MAX_LINE).read_line(&mut line)?;
    if line.ends_with('\n') { Ok(line) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
