//! openpi's WebSocket protocol. Each connection has a thread and an episode of its own.

mod connection;
mod handshake;
mod pool;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Mutex;
use std::time::Duration;
use std::{io, thread};

use origami_policy::{Policy, Spec};

use self::connection::Connection;
use self::pool::{Place, Pool};
use crate::{Options, Service, SetupError};

/// The variable that holds the key that clients must send. On a command line, any user could read it.
pub const KEY_VARIABLE: &str = "ORIGAMI_API_KEY";

/// How long a peer may stall its handshake, or leave a reply unread.
const PATIENCE: Duration = Duration::from_secs(10);
/// The pause after a connection that could not be taken, as when descriptors have run out.
const BACK_OFF: Duration = Duration::from_millis(100);

/// Requests have the keys that the bundle states, or else the challenge's.
pub fn service(spec: &Spec, options: Options) -> Result<Service, SetupError> {
    Service::new(spec, spec.keys.as_ref(), options)
}

/// An address that may be listened on: loopback, or any other with a key.
pub struct Access {
    address: SocketAddr,
    api_key: Option<String>,
}

impl Access {
    /// An empty key counts as none.
    pub fn new(address: SocketAddr, api_key: Option<String>) -> Result<Self, Unprotected> {
        let api_key = api_key.filter(|key| !key.is_empty());
        match api_key.is_some() || address.ip().to_canonical().is_loopback() {
            true => Ok(Self { address, api_key }),
            false => Err(Unprotected(address)),
        }
    }
}

/// Other machines could reach the address, and there is no key.
#[derive(Debug, thiserror::Error)]
#[error("{0} is not a loopback address, so it needs an API key: set {KEY_VARIABLE}")]
pub struct Unprotected(SocketAddr);

/// A listening server.
pub struct Server {
    listener: TcpListener,
    api_key: Option<String>,
    service: Service,
    policy: Mutex<Policy>,
    /// Peers that have not shown their key wait apart, so that they cannot displace a client.
    arrivals: Pool,
    clients: Pool,
}

impl Server {
    /// Takes a loaded policy: clients wait out a refused connection, but not a silent one.
    pub fn bind(access: Access, service: Service, policy: Policy) -> io::Result<Self> {
        Ok(Self {
            listener: TcpListener::bind(access.address)?,
            api_key: access.api_key,
            service,
            policy: Mutex::new(policy),
            arrivals: Pool::default(),
            clients: Pool::default(),
        })
    }

    /// Where it listens, with the port filled in if that was 0.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves for as long as the process lives.
    pub fn serve(&self) -> ! {
        thread::scope(|scope| {
            loop {
                let taken = self.listener.accept().and_then(|(stream, _)| {
                    let place = self.arrivals.admit(&stream)?;
                    // A connection's errors are its peer's doing, and end only that connection.
                    let attend = move || drop(self.attend(&stream, place));
                    thread::Builder::new().spawn_scoped(scope, attend)
                });
                if let Err(error) = taken {
                    eprintln!("cannot take a connection: {error}");
                    thread::sleep(BACK_OFF);
                }
            }
        })
    }

    fn attend(&self, stream: &TcpStream, arrival: Place) -> tungstenite::Result<()> {
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        if !handshake::answer(stream, self.api_key.as_deref())? {
            return Ok(());
        }
        drop(arrival);
        // A robot may pause between requests for as long as it likes.
        stream.set_read_timeout(None)?;
        let place = self.clients.admit(stream)?;
        Connection::new(stream, &self.service, &self.policy).converse(&place)
    }
}
