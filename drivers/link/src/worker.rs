use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// The longest that a worker's step should wait, so that it ends promptly.
pub const POLL: Duration = Duration::from_millis(50);

/// A thread that repeats one step until it is dropped.
pub struct Worker {
    is_over: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    /// Starts the thread. A last step begins after the drop, so nothing handed over is left undone.
    pub fn spawn(name: &str, mut step: impl FnMut() + Send + 'static) -> io::Result<Self> {
        let is_over = Arc::new(AtomicBool::new(false));
        let seen_over = Arc::clone(&is_over);
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            while !seen_over.load(Ordering::Acquire) {
                step();
            }
            thread::current().unpark();
            step();
        })?;
        Ok(Self { is_over, thread: Some(thread) })
    }

    /// Cuts short a step's `park_timeout`. It does not wait.
    pub fn wake(&self) {
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Release);
        self.wake();
        // A worker that panicked has said so, and its parts have gone stale since.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Locks a driver's state even if another of its threads panicked, so that the rest keep working.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
