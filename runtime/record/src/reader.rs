use std::error::Error;
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::mem;
use std::path::Path;

use origami_robot::{SharedChunk, Time};
use serde::Deserialize;

use crate::messages::{Message, Messages};
use crate::{Header, Moment, Planned, Tick};

/// Streams a recording's moments. It stops, without an error, where the file was cut or damaged.
pub struct Reader {
    messages: Messages,
    header: Option<Header>,
    extent: Extent,
    next_index: Option<u64>,
    has_ended: bool,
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
    #[error("its format is version {0}, and this program reads up to {known}", known = Header::FORMAT)]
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
        let mut magic = Vec::new();
        input.by_ref().take(mcap::MAGIC.len() as u64).read_to_end(&mut magic)?;
        if magic != mcap::MAGIC {
            return Err(ReadError::Foreign);
        }
        let mut messages = Messages::new(Box::new(input));
        let header = read_header(&mut messages)?;
        Ok(Self { messages, header, extent: Extent::default(), next_index: None, has_ended: false })
    }

    /// How the run was set up, unless the file was cut before that.
    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    /// What has been read so far.
    pub fn extent(&self) -> &Extent {
        &self.extent
    }

    /// From here on, long chunks come without their targets.
    pub(crate) fn skip_long_targets(&mut self) {
        self.messages.skips_targets = true;
    }

    fn read_moment(&mut self) -> Result<Moment, End> {
        let robot = &self.header.as_ref().ok_or(End::Cut)?.robot;
        let (mut plan, mut notes) = (None::<Planned>, Vec::new());
        let (mut pictures, mut targets) = (Vec::new(), Vec::new());
        let tick = loop {
            match self.messages.next()? {
                Message::Tick(tick) => break *tick,
                Message::Plan(planned) => {
                    let Planned { frames, chunk, .. } = plan.insert(*planned);
                    frames.iter_mut().zip(pictures.drain(..)).for_each(|(to, it)| to.picture = it);
                    restore(chunk, mem::take(&mut targets));
                }
                Message::Targets(piece) => targets.extend(piece),
                Message::Camera(picture) => pictures.push(picture),
                Message::Event(note) => notes.push(note),
                Message::Run(_) | Message::Other => {}
            }
        };
        let mut frames = plan.iter().flat_map(|plan| &plan.frames);
        if !tick.fits(robot) || frames.any(|frame| frame.camera >= robot.cameras.len()) {
            return Err(End::Damaged("a tick does not fit the robot".into()));
        }
        Ok(Moment { tick, plan, notes })
    }
}

impl Iterator for Reader {
    type Item = Moment;

    fn next(&mut self) -> Option<Moment> {
        if self.has_ended {
            return None;
        }
        let moment = self.read_moment();
        let ended = |end| (self.extent.end, self.has_ended) = (end, true);
        let moment = moment.map_err(ended).ok()?;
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

/// Reads the first message, which is `None` if the file was cut before it.
fn read_header(messages: &mut Messages) -> Result<Option<Header>, ReadError> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let mut targets = Vec::new();
    let json = loop {
        match messages.next() {
            _ if !messages.is_ours => return Err(ReadError::Foreign),
            Ok(Message::Targets(piece)) => targets.extend(piece),
            Ok(Message::Run(json)) => break json,
            Err(End::Cut) => return Ok(None),
            Err(End::Damaged(reason)) => return Err(ReadError::Header(reason)),
            Ok(_) | Err(End::Complete) => return Err(ReadError::Foreign),
        }
    };
    let damaged = |error: serde_json::Error| ReadError::Header(error.to_string());
    let mut header: Header = match serde_json::from_slice(&json).map_err(damaged)? {
        Versioned { format: 1..=Header::FORMAT } => {
            serde_json::from_slice(&json).map_err(damaged)?
        }
        Versioned { format } => return Err(ReadError::Format(format)),
    };
    restore(&mut header.chunk, targets);
    Ok(Some(header))
}

/// Gives a chunk the targets that came in pieces, if any did.
fn restore(chunk: &mut Option<SharedChunk>, targets: Vec<f64>) {
    if let Some(chunk) = chunk.as_mut().filter(|_| !targets.is_empty()) {
        *chunk = chunk.with_targets(targets).into();
    }
}
