use std::time::Duration;

use origami_control::{Answer, Ending, Fault, Mode, Order};
use origami_robot::stored::nanos;
use origami_robot::{Description, Insight, Plan, SharedChunk, State, Time};
use serde::{Deserialize, Serialize};

use crate::Picture;

/// One tick, and all that came with it. It is recorded whole or not at all.
#[derive(Clone, Debug)]
pub struct Moment {
    /// What the controller was told, and what it decided.
    pub tick: Tick,
    /// The source's answer, if the tick took one in.
    pub plan: Option<Planned>,
    /// What happened, in words.
    pub notes: Vec<Note>,
}

/// What a tick was told, and what it decided.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tick {
    /// Counts the run's ticks from 0. A jump shows that some were dropped from the recording.
    pub index: u64,
    /// When it was due.
    #[serde(rename = "time_ns")]
    pub time: Time,
    /// Ticks that were skipped just before it.
    pub missed_before: u64,
    /// How long after its deadline the loop woke.
    #[serde(rename = "late_ns", with = "nanos")]
    pub late: Duration,
    /// How long it took to read, decide and write.
    #[serde(rename = "busy_ns", with = "nanos")]
    pub busy: Duration,
    /// The robot's reading.
    pub state: State,
    /// The operator's order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    /// A reason to end the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<Ending>,
    /// The mode after it.
    pub mode: Mode,
    /// What the source asked for. Empty unless a chunk plays.
    pub target: Vec<f64>,
    /// What was sent, or in a shadow run would have been. Empty if nothing was.
    pub command: Vec<f64>,
    /// A score that came in about this time. The controller never sees it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Score>,
}

/// How the task had advanced, by a progress monitor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The time of the observation that was scored.
    #[serde(rename = "observed_ns")]
    pub observed: Time,
    /// About 1 at an expert's pace, 0 in a stall, and less when work is undone.
    pub score: f64,
}

impl Tick {
    /// One with room for any tick of `robot`.
    pub fn blank(robot: &Description) -> Self {
        Self {
            index: 0,
            time: Time::ZERO,
            missed_before: 0,
            late: Duration::ZERO,
            busy: Duration::ZERO,
            state: State::zeroed(robot),
            order: None,
            stop: None,
            mode: Mode::Starting,
            target: vec![0.0; robot.joints.len()],
            command: vec![0.0; robot.joints.len()],
            progress: None,
        }
    }

    pub(crate) fn fits(&self, robot: &Description) -> bool {
        let fits = |row: &[f64]| row.is_empty() || row.len() == robot.joints.len();
        self.state.fits(robot) && fits(&self.target) && fits(&self.command)
    }
}

/// A source's answer, and what it was made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Planned {
    /// When the tick that asked for it was due.
    #[serde(rename = "requested_ns")]
    pub requested: Time,
    /// The chunk. With neither this nor a fault, the source has finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chunk: Option<SharedChunk>,
    /// Why there is no chunk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    /// How the chunk came about.
    pub insight: Insight,
    /// The frames that the source looked at.
    pub frames: Vec<Capture>,
}

impl Planned {
    /// `answer`, with no insight or frames.
    pub fn new(requested: Time, answer: &Answer) -> Self {
        let chunk = match answer {
            Ok(Plan::Chunk(chunk)) => Some(chunk.clone()),
            _ => None,
        };
        let fault = answer.as_ref().err().copied();
        Self { requested, chunk, fault, insight: Insight::default(), frames: Vec::new() }
    }

    /// The answer as the controller got it.
    pub fn answer(&self) -> Answer {
        self.fault.map_or_else(|| Ok(self.chunk.clone().map_or(Plan::Finished, Plan::Chunk)), Err)
    }
}

/// A frame that a source looked at.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capture {
    /// The camera's index in the description.
    pub camera: usize,
    /// When it was captured, on the run's clock. That may be before the start.
    pub captured_ns: i64,
    /// What it shows. It is stored in a message of its own.
    #[serde(skip)]
    pub picture: Picture,
}

/// A line of the run's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// When the tick that it belongs to was due.
    #[serde(rename = "time_ns")]
    pub time: Time,
    /// How much it matters.
    pub level: Level,
    /// What happened.
    pub text: String,
}

/// How much a [`Note`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Level {
    Info,
    Warning,
    Fault,
}
