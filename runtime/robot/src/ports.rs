use std::error::Error;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Calibration, Chunk, Description, Groups, Image, SharedChunk, State, Time};

/// A robot's joints and touch, as the control thread sees them.
///
/// Every method but [`cameras`](Self::cameras) is called from a tick, so it must not wait for
/// anything or allocate. Time never goes back. A driver sends nothing that moves the robot until
/// [`write`](Self::write) is called, and does not repeat a target once the calls stop.
pub trait Robot: Send {
    /// What the robot consists of. Every vector follows this order.
    fn description(&self) -> &Description;

    /// What has been measured of this robot's errors. The robot itself stays as it is: the
    /// executor asks once, before a run, and corrects all that passes.
    fn calibration(&self) -> Option<&Calibration> {
        None
    }

    /// Opens the port through which the inference thread gets frames. Called once, before a run.
    fn cameras(&mut self) -> Box<dyn Cameras>;

    /// Fills all of `state` with the newest reading, including the age of each part.
    fn read(&mut self, now: Time, state: &mut State);

    /// Names the groups that the following writes are for. It comes just before the first write
    /// after each go, and with [`Groups::NONE`] after the last.
    ///
    /// A driver should send nothing to other groups. One that must send to all can: their targets
    /// are the pose in which they were found.
    fn engage(&mut self, _groups: Groups) {}

    /// Sends a position target to the engaged joints. `command` has a value for every joint.
    fn write(&mut self, now: Time, command: &[f64]);

    /// The operator has reset a fault: forget any that is latched, and ask the devices to clear
    /// theirs. One that still stands is reported again, and keeps the robot from being ready.
    fn reset(&mut self) {}

    /// Whether it has no clock of its own, so that it can run in virtual time even if its
    /// description says that it is hardware.
    fn is_simulated(&self) -> bool {
        false
    }

    /// How the task ended, if it has and the robot can tell.
    fn outcome(&self) -> Option<Outcome> {
        None
    }
}

/// A robot's cameras, as the inference thread sees them.
pub trait Cameras: Send {
    /// The newest frame of a camera, by its index in the description.
    fn frame(&mut self, camera: usize) -> Result<Frame, SourceError>;

    /// The newest frames of several cameras, which a driver may decode side by side.
    ///
    /// A caller that will average them down to at most `_side` pixels each way says so, and may
    /// then get pictures that are smaller than the camera's, in the same proportions.
    fn frames(
        &mut self,
        cameras: &[usize],
        _side: Option<usize>,
    ) -> Result<Vec<Frame>, SourceError> {
        cameras.iter().map(|&camera| self.frame(camera)).collect()
    }

    /// The pictures that some cameras took `_back` before their newest, as [`frames`](Self::frames)
    /// gives them. A port need keep no more of its past than it has been asked for so far.
    fn earlier(
        &mut self,
        _cameras: &[usize],
        _back: Duration,
        _side: Option<usize>,
    ) -> Result<Vec<Image>, SourceError> {
        Err("the policy reads earlier frames, but these cameras keep only their newest".into())
    }
}

/// A picture and its age.
#[derive(Clone, Debug)]
pub struct Frame {
    /// How long ago it was captured, in the sense of [`Health`](crate::Health).
    pub age: Duration,
    /// What it shows.
    pub image: Image,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The task was done, or the source played to its end.
    Success,
    /// The task can no longer be done.
    Failure,
    /// The time limit came first.
    Timeout,
    /// The runtime stopped the robot.
    Fault,
}

impl Outcome {
    /// Its name in messages and in JSON.
    pub fn name(self) -> &'static str {
        ["success", "failure", "timeout", "fault"][self as usize]
    }
}

/// Anything that plans motion: a policy, a file of actions, the simulator's teacher.
///
/// It runs beside the control loop, so it may block and allocate.
pub trait Source: Send {
    /// Steps of a chunk in one second.
    fn step_rate_hz(&self) -> f64;

    /// Steps in every chunk.
    fn chunk_steps(&self) -> usize;

    /// Whether it is a learned policy. Before a policy moves hardware, a few of its chunks are
    /// timed and thrown away, and it is then kept to what was [`demonstrated`](Self::demonstrated).
    fn is_policy(&self) -> bool {
        false
    }

    /// For each joint, the lowest and highest angle in a policy's demonstrations, if known.
    fn demonstrated(&self) -> Option<Vec<[f64; 2]>> {
        None
    }

    /// The longest delay, in steps, that it can plan for, if it has a limit of its own.
    fn max_delay_steps(&self) -> Option<usize> {
        None
    }

    /// The cameras that it looks through, by their index in the description. These must be fresh.
    fn cameras(&self) -> &[usize] {
        &[]
    }

    /// Where the robot must stand before the first chunk, if the source knows.
    fn start_pose(&self) -> Option<&[f64]> {
        None
    }

    /// Takes each tick's reading, oldest first, up to and including that of the next request.
    fn observe(&mut self, _state: &State) {}

    /// Plans the next chunk.
    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError>;

    /// How the last chunk came about, for the recording.
    fn insight(&self) -> Insight {
        Insight::default()
    }
}

/// How a policy arrived at a chunk. Lists that do not apply are empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Insight {
    /// For each step, how far the horizons lay apart, in normalised units.
    #[serde(deserialize_with = "crate::stored::floats")]
    pub disagreement: Vec<f64>,
    /// `[steps, horizons]`: each horizon's weight in the fusion.
    #[serde(deserialize_with = "crate::stored::floats")]
    pub gates: Vec<f64>,
    /// `[mixtures, experts]`: each expert's share of the work.
    #[serde(deserialize_with = "crate::stored::floats")]
    pub expert_usage: Vec<f64>,
}

/// What a [`Source`] plans from.
pub struct Request<'a> {
    /// The reading at the tick that asked.
    pub state: &'a State,
    /// Frames, taken only if the source asks.
    pub cameras: &'a mut dyn Cameras,
    /// Steps that are expected to pass before the answer can be used.
    pub delay_steps: usize,
    /// What became of the source's earlier chunks.
    pub continuity: Continuity,
}

/// How a request follows on from the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Continuity {
    /// Whether the operator has begun a new episode since then.
    pub begins_episode: bool,
    /// Whether the last answer took over. It may instead have been a trial, or come too late.
    pub was_accepted: bool,
    /// How far the robot is into the last chunk that took over, if that is still playing.
    pub playing_step: Option<f64>,
}

/// A [`Source`]'s answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Plan<C = Chunk> {
    /// Motion to follow.
    Chunk(C),
    /// There is nothing more: the current chunk plays out and the run ends.
    Finished,
}

impl Plan {
    /// The plan as a controller takes it.
    pub fn shared(self) -> Plan<SharedChunk> {
        match self {
            Self::Chunk(chunk) => Plan::Chunk(chunk.into()),
            Self::Finished => Plan::Finished,
        }
    }
}

/// Why a source or a camera could not deliver.
pub type SourceError = Box<dyn Error + Send + Sync>;
