//! Bounds the connections without letting idle ones shut out a new one.

use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

const CAPACITY: usize = 64;

/// Open connections, the one that has been idle for longest first.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Vec<Arc<TcpStream>>>>);

/// A connection's place, which it keeps until this is dropped or a newcomer needs it.
pub struct Place {
    pool: Pool,
    stream: Arc<TcpStream>,
}

impl Pool {
    pub fn admit(&self, stream: &TcpStream) -> io::Result<Place> {
        let stream = Arc::new(stream.try_clone()?);
        let mut streams = self.streams();
        if streams.len() == CAPACITY {
            // This ends its thread's read or write. It fails only if the peer has gone already.
            streams.remove(0).shutdown(Shutdown::Both).ok();
        }
        streams.push(stream.clone());
        Ok(Place { pool: self.clone(), stream })
    }

    fn streams(&self) -> MutexGuard<'_, Vec<Arc<TcpStream>>> {
        self.0.lock().expect("nothing panics while holding the list")
    }
}

impl Place {
    pub fn mark_active(&self) {
        let mut streams = self.pool.streams();
        if let Some(index) = streams.iter().position(|other| Arc::ptr_eq(other, &self.stream)) {
            streams[index..].rotate_left(1);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.pool.streams().retain(|other| !Arc::ptr_eq(other, &self.stream));
    }
}
