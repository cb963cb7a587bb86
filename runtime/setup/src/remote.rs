//! The local socket through which `origami ctl` operates a run.
//!
//! A client sends one line, `status` or an order's name, and gets one line of JSON back: the run's
//! status, with `error` set if the order was not carried out.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use origami_executor::{Console, Order, Progress};
use serde_json::{Value, json};

/// Read and write for the owner and the group, and nothing for others.
const MODE: u32 = 0o660;
const MAX_REQUEST: u64 = 64;
const MAX_REPLY: u64 = 1 << 16;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after a client that could not be taken, as when descriptors have run out.
const BACK_OFF: Duration = Duration::from_millis(20);
const STATUS: &str = "status";
const SERVICE_PATH: &str = "/run/origami/origami.sock";

/// A run's end of the socket. Dropping it closes and removes the socket.
pub struct Remote {
    path: PathBuf,
    /// The listening socket, as a type that can shut it down.
    handle: UnixStream,
}

impl Remote {
    /// The environment variable that moves the socket.
    pub const PATH_VARIABLE: &str = "ORIGAMI_SOCKET";

    /// Where `ctl` looks: at this user's own run if there is one, or else at the packaged service.
    pub fn find() -> PathBuf {
        let (own, service) = (Self::default_path(), Path::new(SERVICE_PATH));
        let is_meant = own.exists() || env::var_os(Self::PATH_VARIABLE).is_some();
        if !is_meant && service.parent().is_some_and(Path::exists) { service.into() } else { own }
    }

    /// Where a run listens unless it is told otherwise.
    pub fn default_path() -> PathBuf {
        let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        // SAFETY: the call takes nothing and cannot fail.
        let user = unsafe { libc::geteuid() };
        (variable(Self::PATH_VARIABLE))
            .or_else(|| Some(variable("XDG_RUNTIME_DIR")?.join("origami.sock")))
            .unwrap_or_else(|| env::temp_dir().join(format!("origami-{user}.sock")))
    }

    /// Listens at `path`. A socket that a dead run left there is replaced, and nothing else is.
    pub fn listen(path: &Path, console: Console) -> io::Result<Self> {
        clear(path)?;
        // It is born in a private folder, so that it is never open to others for an instant.
        let folder = std::path::absolute(path)?.parent().unwrap_or(path).to_owned();
        let private = Permissions::from_mode(0o700);
        let nursery = tempfile::Builder::new().permissions(private).tempdir_in(folder)?;
        let born = nursery.path().join("s");
        let listener = UnixListener::bind(&born)?;
        fs::set_permissions(&born, Permissions::from_mode(MODE))?;
        let handle = OwnedFd::from(listener.try_clone()?).into();
        fs::hard_link(&born, path)?;
        let remote = Self { path: path.into(), handle };
        thread::Builder::new().name("remote".into()).spawn(move || attend(&listener, &console))?;
        Ok(remote)
    }

    /// Gives the run at `path` an order, or with none just asks, and returns its reply.
    pub fn call(path: &Path, order: Option<Order>) -> io::Result<Value> {
        let mut stream = UnixStream::connect(path)?;
        writeln!(stream, "{}", order.map_or(STATUS, Order::name))?;
        let reply: Value = serde_json::from_str(&read_line(&stream, MAX_REPLY)?)?;
        if reply["mode"].is_string() { Ok(reply) } else { Err(io::Error::other("it is no run")) }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        let _ = self.handle.shutdown(Shutdown::Read);
    }
}

fn clear(path: &Path) -> io::Result<()> {
    let Ok(existing) = path.symlink_metadata() else { return Ok(()) };
    if !existing.file_type().is_socket() {
        return Err(io::Error::other("it exists and is not a socket"));
    }
    match UnixStream::connect(path) {
        Ok(_) => Err(io::Error::other("another run is listening there")),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) => Err(error),
    }
}

fn attend(listener: &UnixListener, console: &Console) {
    for client in listener.incoming() {
        match client {
            // A client that says nothing must not hold up the next one's pause.
            Ok(client) => {
                let console = console.clone();
                let _ = thread::Builder::new().spawn(move || answer(&client, &console));
            }
            // The socket has been shut down.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
            Err(_) => thread::sleep(BACK_OFF),
        }
    }
}

fn answer(mut client: &UnixStream, console: &Console) -> io::Result<()> {
    let request = read_line(client, MAX_REQUEST)?;
    let error = match Order::ALL.into_iter().find(|order| order.name() == request) {
        Some(order) => console.ask(order).err().map(|error| error.to_string()),
        None => (request != STATUS).then(|| format!("there is no order `{request}`")),
    };
    let Progress {
        time, mode, cause, is_sending, ticks, missed_ticks, bad_frames, replans, ..
    } = console.progress();
    let tally = console.tally();
    let reply = json!({
        "error": error,
        "mode": mode,
        "cause": cause,
        "sending": is_sending,
        "seconds": time.seconds(),
        "ticks": ticks,
        "missed_ticks": missed_ticks,
        "bad_frames": bad_frames,
        "replans": replans,
        "folds": tally.folds.len(),
        "takeovers": tally.takeovers.len(),
    });
    client.write_all(format!("{reply}\n").as_bytes())
}

fn read_line(stream: &UnixStream, limit: u64) -> io::Result<String> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    let mut line = String::new();
    BufReader::new(stream.take(limit)).read_line(&mut line)?;
    Ok(line.trim().into())
}
