use std::fmt;

use origami_robot::Outcome;
use serde::{Deserialize, Serialize};

/// The supervisor's state.
///
/// ```text
///           checks pass        go            pause, mark
/// Starting ───────────▶ Ready ────▶ Running ────────────▶ Holding
///    ▲                    ▲            ▲───────resume───────┤
///    │ reset              └───────at rest after a mark──────┘
/// Faulted ◀── any fault
/// ```
///
/// A run without an operator gives its own go, and ends at a fault or a mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Waits for fresh sensors and times the source. Sends nothing.
    #[default]
    Starting,
    /// Waits for a go. Sends nothing.
    Ready,
    /// Moves to the start pose, and then follows the source.
    Running,
    /// Brakes, and repeats the last command.
    Holding,
    /// Brakes, eases off if the fault calls for it, and then sends nothing until a reset and a go.
    Faulted,
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(["starting", "ready", "running", "holding", "faulted"][*self as usize])
    }
}

/// What an operator can ask for. An order that does not suit the mode is refused, never kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Starts an episode from the measured pose.
    Go,
    /// Brakes to a hold.
    Pause,
    /// Goes on from a hold, with a new chunk.
    Resume,
    /// Clears a fault once the robot is at rest.
    Reset,
    /// Ends the episode as a success.
    MarkSuccess,
    /// Ends the episode as a failure.
    MarkFailure,
    /// Brakes and ends the run.
    Stop,
    /// Notes that a fold has just been finished. The motion goes on.
    MarkFold,
    /// Brakes to a hold, and notes that the policy needed help.
    MarkTakeover,
}

impl Order {
    /// Every order, each at the index `order as usize`.
    pub const ALL: [Self; 9] = [
        Self::Go,
        Self::Pause,
        Self::Resume,
        Self::Reset,
        Self::MarkSuccess,
        Self::MarkFailure,
        Self::Stop,
        Self::MarkFold,
        Self::MarkTakeover,
    ];

    /// What an operator types.
    pub fn name(self) -> &'static str {
        match self {
            Self::Go => "go",
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Reset => "reset",
            Self::MarkSuccess => "mark success",
            Self::MarkFailure => "mark failure",
            Self::Stop => "stop",
            Self::MarkFold => "mark fold",
            Self::MarkTakeover => "mark takeover",
        }
    }

    /// The outcome that it marks, if it ends the episode.
    pub fn mark(self) -> Option<Outcome> {
        match self {
            Self::MarkSuccess => Some(Outcome::Success),
            Self::MarkFailure => Some(Outcome::Failure),
            _ => None,
        }
    }

    /// Says why it was refused in `mode`.
    pub fn refusal(self, mode: Mode) -> String {
        let need = match self {
            Self::Go => "a robot that is ready",
            Self::Pause => "a robot that is running",
            Self::Resume => "a robot that was paused",
            Self::Reset => "a robot that has come to rest after a fault",
            Self::MarkSuccess | Self::MarkFailure => "an episode that has begun and has no mark",
            Self::MarkFold | Self::MarkTakeover => "an episode that is under way",
            Self::Stop => "a run that is under way",
        };
        format!("`{}` needs {need}; the robot is {mode}", self.name())
    }
}
