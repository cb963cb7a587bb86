//! Carries messages off the control thread without waiting or allocating. A fixed set of them
//! circles between the two ends.

use rtrb::{Consumer, Producer, RingBuffer};

/// A queue for `capacity` messages, each of which `blank` makes ahead of time.
pub fn queue<T>(capacity: usize, blank: impl Fn() -> T) -> (Sender<T>, Receiver<T>) {
    let (filled, to_read) = RingBuffer::new(capacity);
    let (mut emptied, to_fill) = RingBuffer::new(capacity);
    while !emptied.is_full() {
        let _ = emptied.push(Box::new(blank()));
    }
    (Sender(End { from: to_fill, to: filled }), Receiver(End { from: to_read, to: emptied }))
}

/// The queue had no room, and the message was dropped.
#[derive(Debug)]
pub struct Full;

pub struct Sender<T>(End<T>);

impl<T> Sender<T> {
    /// Has `fill` overwrite an old message, and sends that.
    pub fn send(&mut self, fill: impl FnOnce(&mut T)) -> Result<(), Full> {
        self.0.pass(fill).ok_or(Full)
    }
}

pub struct Receiver<T>(End<T>);

impl<T> Receiver<T> {
    /// Shows `read` the oldest message, if there is one.
    pub fn receive<R>(&mut self, read: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.0.pass(read)
    }
}

struct End<T> {
    from: Consumer<Box<T>>,
    to: Producer<Box<T>>,
}

impl<T> End<T> {
    fn pass<R>(&mut self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let mut message = self.from.pop().ok()?;
        let result = work(&mut message);
        // Each ring has room for every message.
        let _ = self.to.push(message);
        Some(result)
    }
}
