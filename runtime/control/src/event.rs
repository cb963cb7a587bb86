use std::time::Duration;

use origami_robot::{Continuity, Description, Groups, Outcome};
use serde::{Deserialize, Serialize};

use crate::{Fault, Mode, Order};

/// Something that happened in a tick.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// The source must now be asked for a chunk, planned from this tick's state.
    Requested {
        /// Steps that are expected to pass before the answer can be used.
        delay_steps: usize,
        /// What became of the earlier chunks.
        continuity: Continuity,
    },
    /// A chunk took over.
    Accepted {
        /// From the request to this tick.
        latency: Duration,
        /// Where in the chunk the hand-over lies.
        entry_step: f64,
    },
    /// A chunk came too late to have anything left to play.
    Expired {
        /// From the request to this tick.
        latency: Duration,
    },
    /// A chunk came that was only asked for to time the source.
    Timed {
        /// From the request to this tick.
        latency: Duration,
    },
    /// A chunk came that was asked for before a pause or a fault.
    Discarded,
    /// The chunk ended before the next one came, so the robot brakes.
    RanOut,
    /// The mode changed.
    Entered(Mode),
    /// This keeps the robot from being ready.
    Waiting(Fault),
    /// A fault latched. A second is reported only if it makes the robot ease off.
    Faulted(Fault),
    /// The operator's order was carried out.
    Obeyed(Order),
    /// The operator's order does not suit this mode.
    Refused(Order, Mode),
    /// Commands for these groups begin with this tick's.
    Engaged(Groups),
    /// This tick's command is the last until the next go.
    Released,
    /// The robot brakes for good. A fault may still replace an ending that is not one.
    Stopping(Ending),
    /// The robot has come to rest for good.
    Stopped(Ending),
}

impl Event {
    /// The event in words, unless it is routine.
    pub fn describe(self, robot: &Description) -> Option<String> {
        Some(match self {
            Self::Expired { latency } => format!("a chunk expired on its way, in {latency:.0?}"),
            Self::Timed { latency } => format!("a trial chunk took {latency:.0?}"),
            Self::Discarded => "a chunk from before the hold was discarded".into(),
            Self::RanOut => "the chunk ran out before the next one came".into(),
            Self::Entered(mode) => mode.to_string(),
            Self::Waiting(fault) => format!("not ready: {}", fault.describe(robot)),
            Self::Faulted(fault) => fault.describe(robot),
            Self::Obeyed(order) => format!("operator: {}", order.name()),
            Self::Refused(order, mode) => order.refusal(mode),
            Self::Stopped(ending) => format!("stopped: {}", ending.reason()),
            Self::Requested { .. }
            | Self::Accepted { .. }
            | Self::Engaged(_)
            | Self::Released
            | Self::Stopping(_) => return None,
        })
    }
}

/// Why a run ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The source had no more chunks, and the last target was reached.
    Finished,
    /// The time allowed is over.
    TimeLimit,
    /// The operator has ordered a stop.
    Dismissed,
    /// The robot or the operator says that the task is over.
    Task(Outcome),
    /// It is not safe or not wanted to go on.
    Fault(Fault),
}

impl Ending {
    /// What this means for the task.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Finished => Outcome::Success,
            Self::TimeLimit | Self::Dismissed => Outcome::Timeout,
            Self::Task(outcome) => outcome,
            Self::Fault(_) => Outcome::Fault,
        }
    }

    fn reason(self) -> &'static str {
        match self {
            Self::Finished => "the source has finished",
            Self::TimeLimit => "the time is up",
            Self::Dismissed => "the operator ended the run",
            Self::Task(_) | Self::Fault(_) => self.outcome().name(),
        }
    }
}
