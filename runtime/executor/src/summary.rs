use std::time::Duration;

use origami_control::Mode;
use origami_record::{Latency, Note};
use origami_robot::{Outcome, Time};

use crate::Saved;

/// How a run went.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// How it ended. One that was merely cut short has the outcome of its last episode's mark.
    pub outcome: Outcome,
    /// The cause in words, if it ended in a fault.
    pub fault: Option<String>,
    /// Faults in all, those that were reset included.
    pub faults: u64,
    /// The operator's marks, in order.
    pub marks: Vec<Outcome>,
    /// The time of the last tick.
    pub time: Time,
    /// Ticks in a second.
    pub control_rate_hz: f64,
    /// Ticks of the loop.
    pub ticks: u64,
    /// Ticks that sent a command: all of them, unless the robot waited for a go or was shadowed.
    pub commands_sent: u64,
    /// Ticks skipped because the loop woke too late for them.
    pub missed_ticks: u64,
    /// Messages from the robot that could not be decoded.
    pub bad_frames: u64,
    /// Chunks that took over, the first included.
    pub replans: u64,
    /// How often a chunk ran out before the next one came, so that the robot had to brake.
    pub pauses: u64,
    /// The length of those pauses together.
    pub paused: Duration,
    /// From a request to the tick that took its chunk in. `None` if no chunk came.
    pub latency: Option<Latency>,
    /// How long after its deadlines the loop woke.
    pub lateness: Option<Latency>,
    /// Whether the loop had real-time priority.
    pub had_priority: bool,
    /// The joints that were held at a position limit, the longest first.
    pub held_at_limit: Vec<HeldJoint>,
    /// What became of the recording, if one was asked for.
    pub recording: Option<Saved>,
    /// What became of the seconds before each fault.
    pub fault_recordings: Vec<Saved>,
    /// What was sent, `[commands_sent, joints]`, if [`Options::keep_commands`](crate::Options) was
    /// set.
    pub commands: Vec<f64>,
}

/// A joint whose targets lay beyond its range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldJoint {
    /// The joint's name.
    pub name: String,
    /// How long it was held at the limit in all.
    pub time: Duration,
}

/// A run so far, for a live display. The counts are those of [`Summary`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Progress {
    pub time: Time,
    pub mode: Mode,
    /// The latched fault, or what a starting robot waits for.
    pub cause: Option<String>,
    /// Whether commands are going out. A fault can be reset once they have stopped.
    pub is_sending: bool,
    pub ticks: u64,
    pub missed_ticks: u64,
    pub bad_frames: u64,
    pub replans: u64,
    pub pauses: u64,
    /// That of the newest chunk.
    pub latency: Option<Duration>,
    /// What has happened since the last report.
    pub news: Vec<Note>,
}
