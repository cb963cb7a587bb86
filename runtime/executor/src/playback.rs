use std::mem;

use origami_control::Config;
use origami_robot::{Chunk, Description, Plan, Request, Source, SourceError};

/// Recorded actions as a [`Source`]. Run it with [`Options::prime`](crate::Options::prime) to have
/// row `k` commanded at exactly `k / 30` seconds.
///
/// The whole recording is one chunk, so no latency can interrupt it or skip a row.
#[derive(Clone, Debug)]
pub struct Playback {
    steps: usize,
    first_row: Vec<f64>,
    next: Plan,
}

impl Playback {
    /// Rows in a second.
    pub const RATE_HZ: f64 = 30.0;

    /// Takes `[rows, joints]` absolute targets, in the order of `robot`'s joints.
    pub fn new(robot: &Description, mut targets: Vec<f64>) -> Result<Self, PlaybackError> {
        let (values, joints) = (targets.len(), robot.joints.len());
        if values == 0 {
            return Err(PlaybackError::Empty);
        }
        if !values.is_multiple_of(joints) {
            return Err(PlaybackError::Shape { values, joints });
        }
        if let Some(index) = targets.iter().position(|target| !target.is_finite()) {
            let joint = robot.joints[index % joints].name.clone();
            return Err(PlaybackError::NonFinite { row: index / joints, joint });
        }
        while targets.len() < Config::MIN_CHUNK_STEPS * joints {
            targets.extend_from_within(values - joints..values);
        }
        // With `replan_steps` at zero, the end is announced long before it comes.
        let chunk = Chunk { targets, ..Chunk::zeroed(0, joints) };
        Ok(Self { steps: chunk.steps(), first_row: chunk.step(0).into(), next: Plan::Chunk(chunk) })
    }
}

impl Source for Playback {
    fn step_rate_hz(&self) -> f64 {
        Self::RATE_HZ
    }

    fn chunk_steps(&self) -> usize {
        self.steps
    }

    fn start_pose(&self) -> Option<&[f64]> {
        Some(&self.first_row)
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError> {
        if let Plan::Chunk(chunk) = &mut self.next {
            chunk.start = request.state.time;
        }
        Ok(mem::replace(&mut self.next, Plan::Finished))
    }
}

/// Why some numbers cannot be played.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum PlaybackError {
    #[error("the recording has no rows")]
    Empty,
    #[error("the recording's {values} values are not whole rows of {joints} joints")]
    Shape { values: usize, joints: usize },
    #[error("the target for joint `{joint}` in row {row} is not finite")]
    NonFinite { row: usize, joint: String },
}
