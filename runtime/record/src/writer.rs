use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use mcap::records::MessageHeader;
use mcap::write::NoSeek;
use mcap::{McapError, WriteOptions};
use origami_robot::{SharedChunk, Time};
use serde::Serialize;

use crate::topics::{self, CompressedImage, Piece, Stamp, Topic};
use crate::{Capture, Header, Moment, Planned};

/// How much of a run goes into one MCAP chunk, and so the most that a crash loses.
const CHUNK_LENGTH: Duration = Duration::from_millis(500);
/// The most targets in one message. Writing or reading it takes five times their memory.
const MAX_TARGETS: usize = 1 << 15;
const NANOS_IN_A_SECOND: u64 = 1_000_000_000;

/// Writes a recording. What it has written can be read even if it never finishes.
pub struct Writer<W: Write> {
    mcap: mcap::Writer<NoSeek<BufWriter<W>>>,
    started_ns: u64,
    tick: u16,
    plan: u16,
    targets: u16,
    event: u16,
    cameras: Vec<(u16, String)>,
    chunk_start: Option<Time>,
    ticks: u64,
    saved_ticks: u64,
    json: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Writes the header through to `output`.
    pub fn new(output: W, header: &Header) -> io::Result<Self> {
        let options = WriteOptions::new()
            .library(format!("{} {}", topics::LIBRARY, header.runtime))
            .chunk_size(None)
            .disable_seeking(true);
        let mut mcap = options.create(NoSeek::new(BufWriter::new(output))).map_err(plain)?;
        let mut channel = |topic: &Topic, suffix: &str| {
            let schema = mcap.add_schema(topic.schema_name, "jsonschema", topic.schema.as_bytes());
            let name = format!("{}{suffix}", topic.name);
            mcap.add_channel(schema.map_err(plain)?, &name, "json", &BTreeMap::new()).map_err(plain)
        };
        let run = channel(&topics::RUN, "")?;
        let (tick, plan) = (channel(&topics::TICK, "")?, channel(&topics::PLAN, "")?);
        let (targets, event) = (channel(&topics::TARGETS, "")?, channel(&topics::EVENT, "")?);
        let cameras = header.robot.cameras.iter();
        let cameras = cameras.map(|name| Ok((channel(&topics::CAMERA, name)?, name.clone())));
        let mut writer = Self {
            cameras: cameras.collect::<io::Result<_>>()?,
            mcap,
            started_ns: header.started_ns,
            tick,
            plan,
            targets,
            event,
            chunk_start: None,
            ticks: 0,
            saved_ticks: 0,
            json: Vec::new(),
        };
        let chunk = writer.shorten(Time::ZERO, &header.chunk)?;
        writer.message(run, Time::ZERO, &Header { chunk, ..header.clone() })?;
        writer.flush()?;
        Ok(writer)
    }

    /// Adds a moment. Its tick comes last, so a reader that has the tick has all of it.
    pub fn write(&mut self, Moment { tick, plan, notes }: &Moment) -> io::Result<()> {
        if let Some(plan) = plan {
            self.plan(tick.time, plan)?;
        }
        notes.iter().try_for_each(|note| self.message(self.event, tick.time, note))?;
        self.message(self.tick, tick.time, tick)?;
        self.ticks += 1;
        if tick.time.since(*self.chunk_start.get_or_insert(tick.time)) >= CHUNK_LENGTH {
            self.flush()?;
        }
        Ok(())
    }

    /// The ticks that have reached the output.
    pub fn saved_ticks(&self) -> u64 {
        self.saved_ticks
    }

    /// Writes the rest, and the index.
    pub fn finish(&mut self) -> io::Result<()> {
        self.flush()?;
        self.mcap.finish().map_err(plain)?;
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.mcap.flush().map_err(plain)?;
        (self.chunk_start, self.saved_ticks) = (None, self.ticks);
        Ok(())
    }

    fn plan(&mut self, time: Time, plan: &Planned) -> io::Result<()> {
        plan.frames.iter().try_for_each(|frame| self.frame(time, frame))?;
        let frames = plan.frames.iter().map(|it| Capture { picture: Default::default(), ..*it });
        let (chunk, insight) = (self.shorten(time, &plan.chunk)?, plan.insight.clone());
        self.message(
            self.plan,
            time,
            &Planned { chunk, insight, frames: frames.collect(), ..*plan },
        )
    }

    /// Writes the targets of a long chunk in pieces, and gives what is left to write of it.
    fn shorten(
        &mut self,
        time: Time,
        chunk: &Option<SharedChunk>,
    ) -> io::Result<Option<SharedChunk>> {
        let Some(long) = chunk.as_ref().filter(|it| it.targets.len() > MAX_TARGETS) else {
            return Ok(chunk.clone());
        };
        for targets in long.targets.chunks(MAX_TARGETS) {
            self.message(self.targets, time, &Piece { targets: targets.into() })?;
            self.flush()?;
        }
        Ok(Some(long.with_targets(Vec::new()).into()))
    }

    fn frame(&mut self, time: Time, frame: &Capture) -> io::Result<()> {
        let (channel, name) = self.cameras[frame.camera].clone();
        let captured = self.started_ns.saturating_add_signed(frame.captured_ns);
        let image = CompressedImage {
            timestamp: Stamp {
                sec: captured / NANOS_IN_A_SECOND,
                nsec: captured % NANOS_IN_A_SECOND,
            },
            frame_id: name,
            data: BASE64_STANDARD.encode(frame.picture.png()?),
            format: "png".into(),
        };
        self.message(channel, time, &image)
    }

    fn message(&mut self, channel_id: u16, time: Time, body: &impl Serialize) -> io::Result<()> {
        self.json.clear();
        serde_json::to_writer(&mut self.json, body)?;
        let log_time = self.started_ns + time.elapsed().as_nanos() as u64;
        let header = MessageHeader { channel_id, sequence: 0, log_time, publish_time: log_time };
        self.mcap.write_to_known_channel(&header, &self.json).map_err(plain)
    }
}

/// The operating system's own error, where there is one.
fn plain(error: McapError) -> io::Error {
    match error {
        McapError::Io(error) => error,
        McapError::Parse(error) => io::Error::other(error.root_cause().to_string()),
        other => io::Error::other(other),
    }
}
