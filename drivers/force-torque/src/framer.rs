use crate::{Maker, Sample, bota, robotous};

/// Finds frames in a stream that may start anywhere and lose or gain bytes. It slides on by one byte
/// after a miss, so noise costs no frame but those that it touched.
#[derive(Clone, Debug)]
pub struct Framer {
    maker: Maker,
    divisors: [f64; 2],
    pending: Vec<u8>,
    skipped: u64,
}

impl Framer {
    /// `divisors` matter only to Robotous: see [`robotous::DIVISORS`].
    pub fn new(maker: Maker, divisors: [f64; 2]) -> Self {
        Self { maker, divisors, pending: Vec::new(), skipped: 0 }
    }

    /// Takes the next piece of the stream, and gives each sample that it completes to `take`.
    pub fn push(&mut self, bytes: &[u8], mut take: impl FnMut(Sample)) {
        self.pending.extend_from_slice(bytes);
        let mut rest = &self.pending[..];
        while let Some((size, sample)) = self.decode(rest) {
            self.skipped += u64::from(sample.is_none());
            rest = &rest[if sample.is_some() { size } else { 1 }..];
            sample.into_iter().for_each(&mut take);
        }
        self.pending.drain(..self.pending.len() - rest.len());
    }

    /// Bytes so far that were part of no frame.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// The size of a frame and the one that starts here, once there are enough bytes to tell.
    fn decode(&self, bytes: &[u8]) -> Option<(usize, Option<Sample>)> {
        Some(match self.maker {
            Maker::Bota => (bota::SIZE, bota::decode(bytes.first_chunk()?)),
            Maker::Robotous => {
                (robotous::SIZE, robotous::decode(bytes.first_chunk()?, self.divisors))
            }
        })
    }
}
