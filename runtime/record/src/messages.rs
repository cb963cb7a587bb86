//! Takes an MCAP file apart into its messages.

use std::collections::HashMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use mcap::McapError;
use mcap::records::Record;
use mcap::sans_io::linear_reader::{LinearReadEvent, LinearReader, LinearReaderOptions};

use crate::topics::{self, CompressedImage, Piece};
use crate::{End, Note, Picture, Planned, Tick};

/// The most that is asked of the input at once, so that a damaged length claims no memory.
const READ_SIZE: usize = 1 << 20;
/// The longest MCAP record. A file without [`topics::TARGETS`] may have hours of actions in one.
const MAX_RECORD: usize = 1 << 30;

/// The messages of a file whose magic has been read. Each MCAP chunk's checksum is tested first.
pub struct Messages {
    input: Box<dyn Read>,
    parser: LinearReader,
    topics: HashMap<u16, String>,
    /// Whether the file says that origami wrote it.
    pub is_ours: bool,
    /// Whether to pass over the pieces of long chunks.
    pub skips_targets: bool,
}

pub enum Message {
    /// Its JSON, whose layout depends on the version that it states.
    Run(Vec<u8>),
    Tick(Box<Tick>),
    Plan(Box<Planned>),
    Targets(Vec<f64>),
    Event(Note),
    Camera(Picture),
    Other,
}

impl Messages {
    pub fn new(input: Box<dyn Read>) -> Self {
        let options = LinearReaderOptions::default()
            .with_skip_start_magic(true)
            .with_prevalidate_chunk_crcs(true)
            .with_record_length_limit(MAX_RECORD);
        let parser = LinearReader::new_with_options(options);
        Self { input, parser, topics: HashMap::new(), is_ours: false, skips_targets: false }
    }

    pub fn next(&mut self) -> Result<Message, End> {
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
                    let topic = self.topics.get(&header.channel_id).map_or("", String::as_str);
                    if !(self.skips_targets && topic == topics::TARGETS.name) {
                        return Message::parse(topic, &data);
                    }
                }
                _ => {}
            }
        }
    }
}

impl Message {
    fn parse(topic: &str, json: &[u8]) -> Result<Self, End> {
        Ok(if topic == topics::TICK.name {
            Self::Tick(serde_json::from_slice(json)?)
        } else if topic == topics::PLAN.name {
            Self::Plan(serde_json::from_slice(json)?)
        } else if topic == topics::TARGETS.name {
            Self::Targets(serde_json::from_slice::<Piece>(json)?.targets)
        } else if topic == topics::EVENT.name {
            Self::Event(serde_json::from_slice(json)?)
        } else if topic.starts_with(topics::CAMERA.name) {
            let image: CompressedImage = serde_json::from_slice(json)?;
            Self::Camera(Picture::Png(BASE64_STANDARD.decode(image.data)?))
        } else if topic == topics::RUN.name {
            Self::Run(json.into())
        } else {
            Self::Other
        })
    }
}
