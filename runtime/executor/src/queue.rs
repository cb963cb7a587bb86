//! Carries rows of numbers off the control thread without waiting or allocating.

use rtrb::{Consumer, Producer, RingBuffer};

/// A queue for `capacity` messages, each a header and up to `width` numbers.
pub fn queue<H>(capacity: usize, width: usize) -> (Sender<H>, Receiver<H>) {
    let (headers, header_reader) = RingBuffer::new(capacity);
    let (values, value_reader) = RingBuffer::new(capacity * width);
    let row = Vec::with_capacity(width);
    (Sender { headers, values }, Receiver { headers: header_reader, values: value_reader, row })
}

/// The queue had no room, and the message was dropped.
#[derive(Debug)]
pub struct Full;

pub struct Sender<H> {
    headers: Producer<(H, usize)>,
    values: Producer<f64>,
}

impl<H> Sender<H> {
    /// Sends a header and a row made of `parts`, either whole or not at all.
    pub fn send(&mut self, header: H, parts: &[&[f64]]) -> Result<(), Full> {
        if self.headers.is_full() {
            return Err(Full);
        }
        let length = parts.iter().map(|part| part.len()).sum();
        let row = self.values.write_chunk_uninit(length).map_err(|_| Full)?;
        row.fill_from_iter(parts.iter().copied().flatten().copied());
        self.headers.push((header, length)).map_err(|_| Full)
    }
}

pub struct Receiver<H> {
    headers: Consumer<(H, usize)>,
    values: Consumer<f64>,
    row: Vec<f64>,
}

impl<H> Receiver<H> {
    pub fn receive(&mut self) -> Option<(H, &[f64])> {
        let (header, length) = self.headers.pop().ok()?;
        self.row.clear();
        self.row.extend(self.values.read_chunk(length).expect("a row is sent before its header"));
        Some((header, &self.row))
    }
}
