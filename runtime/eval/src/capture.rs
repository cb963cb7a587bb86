//! Saves what devices send, byte for byte, and replays it through the codecs.
//!
//! A capture is [`MAGIC`] and then records, each a little-endian header (u8 stream, u64 microseconds
//! since the start, u32 length) and the message. One that is cut off reads up to the cut.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use origami_force_torque::robotous::DIVISORS;
use origami_force_torque::{Framer, Maker};
use origami_link::{Stream, Tap};
use origami_north::{jpeg, wire};
use origami_wave::wire::{Heartbeat, JointPacket, Touch};
use serde::Serialize;

/// The first bytes of a capture.
pub const MAGIC: &[u8; 18] = b"origami traffic 1\n";
/// Nothing longer comes through a driver's transport.
const MAX_RECORD: usize = 2 * wire::MAX_MESSAGE;
/// Messages that may wait for the disk.
const BACKLOG: usize = 256;
/// Distinct reasons that are listed for a stream. Lengths in them could make any number.
const MAX_REASONS: usize = 20;

/// Writes a capture on a thread of its own, so that a slow disk delays no driver.
pub struct Recorder {
    /// An empty record ends the file.
    records: SyncSender<Vec<u8>>,
    dropped: Arc<AtomicU64>,
    writer: JoinHandle<io::Result<()>>,
    start: Instant,
}

impl Recorder {
    /// Starts on an empty file.
    pub fn start(mut file: File) -> io::Result<Self> {
        file.write_all(MAGIC)?;
        let (records, pending) = mpsc::sync_channel::<Vec<u8>>(BACKLOG);
        let writer = thread::Builder::new().name("capture".into()).spawn(move || {
            pending
                .iter()
                .take_while(|it| !it.is_empty())
                .try_for_each(|it| file.write_all(&it))?;
            file.sync_all()
        })?;
        Ok(Self { records, dropped: Arc::default(), writer, start: Instant::now() })
    }

    /// What to open the drivers with.
    pub fn tap(&self) -> Tap {
        let (records, dropped, start) = (self.records.clone(), self.dropped.clone(), self.start);
        Tap::new(move |stream, bytes| {
            let record = record(stream, start.elapsed().as_micros() as u64, bytes);
            dropped.fetch_add(records.try_send(record).is_err().into(), Ordering::Relaxed);
        })
    }

    /// Closes the file, and says how many messages the disk was too slow for.
    pub fn finish(self) -> io::Result<u64> {
        // If the writer has gone, its result says why.
        let _ = self.records.send(Vec::new());
        self.writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(self.dropped.load(Ordering::Relaxed))
    }
}

fn record(stream: Stream, micros: u64, bytes: &[u8]) -> Vec<u8> {
    [&[stream as u8][..], &micros.to_le_bytes(), &(bytes.len() as u32).to_le_bytes(), bytes]
        .concat()
}

/// What the codecs made of a capture.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Review {
    /// By the name of the stream.
    pub streams: BTreeMap<&'static str, Tally>,
    /// The time of the last whole record, s.
    pub seconds: f64,
    /// Whether the file ends within a record.
    pub is_cut_off: bool,
}

/// One stream's messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Tally {
    pub messages: u64,
    pub undecoded: u64,
    pub reasons: BTreeMap<String, Rejects>,
}

/// The messages that failed for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Rejects {
    pub count: u64,
    /// Where the first one's bytes lie in the file, so that it can be cut out as a test case.
    pub offset: u64,
    pub length: usize,
}

/// Decodes every message of a capture, pictures included, in bounded memory.
pub fn review(mut capture: impl Read) -> io::Result<Review> {
    let invalid = |problem: String| io::Error::new(ErrorKind::InvalidData, problem);
    let mut take = |length: usize| {
        let mut bytes = Vec::new();
        capture.by_ref().take(length as u64).read_to_end(&mut bytes).map(|_| bytes)
    };
    if take(MAGIC.len())? != MAGIC {
        return Err(invalid("it is not a capture from `origami rig capture`".into()));
    }
    let (mut review, mut offset) = (Review::default(), MAGIC.len() as u64);
    let mut framers = [Maker::Bota, Maker::Robotous].map(|maker| Framer::new(maker, DIVISORS));
    loop {
        let header = take(13)?;
        let Ok([stream, micros @ .., a, b, c, d]) = <[u8; 13]>::try_from(&header[..]) else {
            return Ok(Review { is_cut_off: !header.is_empty(), ..review });
        };
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        let Some(&stream) = Stream::ALL.get(usize::from(stream)).filter(|_| length <= MAX_RECORD)
        else {
            return Err(invalid(format!("the record at byte {offset} is damaged")));
        };
        let bytes = take(length)?;
        if bytes.len() < length {
            return Ok(Review { is_cut_off: true, ..review });
        }
        offset += header.len() as u64;
        review.seconds = u64::from_le_bytes(micros) as f64 / 1e6;
        let tally = review.streams.entry(stream.name()).or_default();
        tally.messages += 1;
        if let Err(reason) = decode(stream, bytes, &mut framers) {
            tally.undecoded += 1;
            let reason = reason.to_string();
            if tally.reasons.len() < MAX_REASONS || tally.reasons.contains_key(&reason) {
                tally
                    .reasons
                    .entry(reason)
                    .or_insert(Rejects { count: 0, offset, length })
                    .count += 1;
            }
        }
        offset += length as u64;
    }
}

fn decode(stream: Stream, bytes: Vec<u8>, framers: &mut [Framer; 2]) -> Result<(), Box<dyn Error>> {
    match stream {
        Stream::NorthObservation => {
            for picture in wire::pictures(&wire::decode_observation(bytes.into())?) {
                jpeg::decode(&picture.jpeg, Some(1))?;
            }
        }
        Stream::NorthEmergencyStop => _ = wire::decode_emergency_stop(&bytes)?,
        Stream::WaveHeartbeat => _ = Heartbeat::decode(&bytes)?,
        Stream::WaveJoints => _ = JointPacket::decode(&bytes)?,
        Stream::WaveTouch => _ = Touch::decode(&bytes)?,
        Stream::Bota | Stream::Robotous => {
            let framer = &mut framers[usize::from(stream == Stream::Robotous)];
            let skipped = framer.skipped();
            framer.push(&bytes, drop);
            if framer.skipped() > skipped {
                return Err("bytes lie between frames".into());
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capture_cut_at_any_byte_reads_up_to_the_cut_and_locates_what_did_not_decode() {
        let good = record(Stream::NorthEmergencyStop, 1, &[8, 1]);
        let file = [&MAGIC[..], &good, &record(Stream::WaveJoints, 2, b"junk")].concat();
        for cut in MAGIC.len()..file.len() {
            let review = review(&file[..cut]).unwrap();
            let is_past_first = cut >= MAGIC.len() + good.len();
            assert_eq!(review.streams.len(), usize::from(is_past_first));
            assert_eq!(review.is_cut_off, ![0, good.len()].contains(&(cut - MAGIC.len())));
        }
        let streams = review(&file[..]).unwrap().streams;
        assert_eq!(streams["north emergency stop"].undecoded, 0);
        let (reason, rejects) = streams["wave joints"].reasons.first_key_value().unwrap();
        assert!(reason.contains("4 bytes where 348"), "{reason}");
        assert_eq!(&file[rejects.offset as usize..][..rejects.length], b"junk");
    }

    #[test]
    fn an_oversized_record_is_refused_from_its_header() {
        let file = [&MAGIC[..], &[0; 9], &[0xFF; 4]].concat();
        assert!(review(&file[..]).unwrap_err().to_string().contains("byte 18 is damaged"));
    }
}
