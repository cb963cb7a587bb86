use std::collections::HashMap;
use std::error::Error;
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::mem;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use mcap::McapError;
use mcap::records::Record;
use mcap::sans_io::linear_reader::{LinearReadEvent, LinearReader, LinearReaderOptions};
use origami_robot::Time;
use serde::Deserialize;

use crate::topics::{self, CompressedImage};
use crate::{Header, Moment, Picture, Planned, Tick};

/// The most that is asked of the input at once, so that a damaged length claims no memory.
const READ_SIZE: usize = 1 << 20;
/// The longest MCAP record. Hours of played actions are one chunk, and so one record.
const MAX_RECORD: usize = 1 << 30;

/// Streams a recording's moments. It stops, without an error, where the file was cut or damaged.
pub struct Reader {
    messages: Messages,
    header: Option<Header>,
    extent: Extent,
    next_index: Option<u64>,
}

/// How much of a run a recording holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// Ticks read.
    pub ticks: u64,
    /// Ticks that are missing between those.
    pub dropped_ticks: u64,
    /// The times of the first and the last tick.
    pub span: Option<(Time, Time)>,
    /// How the file ends, once it has been read to there.
    pub end: End,
}

/// How a recording's file ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum End {
    /// Its writer closed it.
    Complete,
    /// It stops short, as after a crash or on a full disk.
    #[default]
    Cut,
    /// What follows cannot be read, for this reason.
    Damaged(String),
}

/// Why a file cannot be read at all.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a recording made by origami")]
    Foreign,
    #[error("its format is version {0}, and this program reads version {known}", known = Header::FORMAT)]
    Format(u32),
    #[error("its header is damaged: {0}")]
    Header(String),
}

impl Reader {
    /// Opens a file and reads its header.
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        Self::new(BufReader::new(File::open(path)?))
    }

    /// Reads the header from `input`.
    pub fn new(mut input: impl Read + 'static) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        let mut magic = Vec::new();
        input.by_ref().take(mcap::MAGIC.len() as u64).read_to_end(&mut magic)?;
        if magic != mcap::MAGIC {
            return Err(ReadError::Foreign);
        }
        let mut messages = Messages::new(Box::new(input));
        let damaged = |error: serde_json::Error| ReadError::Header(error.to_string());
        let header = match messages.next() {
            _ if !messages.is_ours => return Err(ReadError::Foreign),
            Ok((topic, json)) if topic == topics::RUN.name => {
                match serde_json::from_slice::<Versioned>(&json).map_err(damaged)?.format {
                    Header::FORMAT => Some(serde_json::from_slice(&json).map_err(damaged)?),
                    other => return Err(ReadError::Format(other)),
                }
            }
            Err(End::Cut) => None,
            Err(End::Damaged(reason)) => return Err(ReadError::Header(reason)),
            Ok(_) | Err(End::Complete) => return Err(ReadError::Foreign),
        };
        Ok(Self { messages, header, extent: Extent::default(), next_index: None })
    }

    /// How the run was set up, unless the file was cut before that.
    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    /// What has been read so far.
    pub fn extent(&self) -> &Extent {
        &self.extent
    }

    fn read_moment(&mut self) -> Result<Moment, End> {
        let robot = &self.header.as_ref().ok_or(End::Cut)?.robot;
        let (mut plan, mut notes, mut pictures) = (None::<Planned>, Vec::new(), Vec::new());
        loop {
            let (topic, json) = self.messages.next()?;
            if topic == topics::TICK.name {
                let tick: Tick = serde_json::from_slice(&json)?;
                let mut frames = plan.iter().flat_map(|plan| &plan.frames);
                if !tick.fits(robot) || frames.any(|frame| frame.camera >= robot.cameras.len()) {
                    return Err(End::Damaged("a tick does not fit the robot".into()));
                }
                return Ok(Moment { tick, plan, notes });
            } else if topic == topics::PLAN.name {
                let frames = plan.insert(serde_json::from_slice(&json)?).frames.iter_mut();
                frames.zip(mem::take(&mut pictures)).for_each(|(frame, it)| frame.picture = it);
            } else if topic == topics::EVENT.name {
                notes.push(serde_json::from_slice(&json)?);
            } else if topic.starts_with(topics::CAMERA.name) {
                let image: CompressedImage = serde_json::from_slice(&json)?;
                pictures.push(Picture::Png(BASE64_STANDARD.decode(image.data)?));
            }
        }
    }
}

impl Iterator for Reader {
    type Item = Moment;

    fn next(&mut self) -> Option<Moment> {
        let moment = self.read_moment().map_err(|end| self.extent.end = end).ok()?;
        let Tick { index, time, .. } = moment.tick;
        let expected = self.next_index.replace(index.saturating_add(1)).unwrap_or(index);
        self.extent.ticks += 1;
        self.extent.dropped_ticks += index.saturating_sub(expected);
        self.extent.span = Some((self.extent.span.map_or(time, |(first, _)| first), time));
        Some(moment)
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match self.span {
            Some((_, last)) => format!("at {:.2} s", last.seconds()),
            None => "before its first tick".into(),
        };
        match &self.end {
            End::Complete => write!(formatter, "complete, and ends {place}"),
            End::Cut => write!(formatter, "cut off {place}"),
            End::Damaged(reason) => write!(formatter, "damaged {place}: {reason}"),
        }?;
        match self.dropped_ticks {
            0 => Ok(()),
            dropped => write!(formatter, "; {dropped} ticks were dropped while recording"),
        }
    }
}

impl<E: Error> From<E> for End {
    fn from(error: E) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// The messages of an MCAP file whose magic has been read. Each chunk's checksum is tested first.
struct Messages {
    input: Box<dyn Read>,
    parser: LinearReader,
    topics: HashMap<u16, String>,
    is_ours: bool,
}

impl Messages {
    fn new(input: Box<dyn Read>) -> Self {
        let options = LinearReaderOptions::default()
            .with_skip_start_magic(true)
            .with_prevalidate_chunk_crcs(true)
            .with_record_length_limit(MAX_RECORD);
        let parser = LinearReader::new_with_options(options);
        Self { input, parser, topics: HashMap::new(), is_ours: false }
    }

    /// The next message's topic and body.
    fn next(&mut self) -> Result<(String, Vec<u8>), End> {
        loop {
            let record = match self.parser.next_event().ok_or(End::Complete)? {
                Ok(LinearReadEvent::Record { opcode, data }) => mcap::parse_record(opcode, data)?,
                Ok(LinearReadEvent::ReadRequest(wanted)) => {
                    match self.input.read(self.parser.insert(wanted.min(READ_SIZE)))? {
                        0 => return Err(End::Cut),
                        length => self.parser.notify_read(length),
                    }
                    continue;
                }
                Err(McapError::UnexpectedEof) => return Err(End::Cut),
                Err(error) => return Err(error.into()),
            };
            match record {
                Record::Header(header) => {
                    self.is_ours = header.library.starts_with(topics::LIBRARY)
                }
                Record::Channel(channel) => drop(self.topics.insert(channel.id, channel.topic)),
                Record::Message { header, data } => {
                    let topic = self.topics.get(&header.channel_id).cloned().unwrap_or_default();
                    return Ok((topic, data.into_owned()));
                }
                _ => {}
            }
        }
    }
}
