//! A calibration's own motion, as a source for the executor.

use origami_robot::{Chunk, Plan, Request, Source, SourceError, Time};

const STEP_RATE_HZ: f64 = 30.0;
const CHUNK_STEPS: usize = 30;
/// Frames are asked for at about this size, which spares decoding them whole.
const FRAME_SIDE: usize = 56;

/// Every joint's angle at each time from zero on. It is planned anew at every step, and each plan
/// looks through the cameras, so the run's recording holds a film of the motion.
pub struct Script {
    /// What it does, for the operator to read before the go.
    pub words: String,
    path: Box<dyn Fn(f64) -> Vec<f64> + Send>,
    seconds: f64,
    cameras: Vec<usize>,
    start: Vec<f64>,
    /// How far it has come, and when that was.
    progress: f64,
    planned: Time,
}

impl Script {
    /// `path` must stand still from `seconds` on.
    pub(crate) fn new(
        words: String,
        seconds: f64,
        cameras: Vec<usize>,
        path: impl Fn(f64) -> Vec<f64> + Send + 'static,
    ) -> Self {
        let (start, path) = (path(0.0), Box::new(path));
        Self { words, path, seconds, cameras, start, progress: 0.0, planned: Time::ZERO }
    }
}

impl Source for Script {
    fn step_rate_hz(&self) -> f64 {
        STEP_RATE_HZ
    }

    fn chunk_steps(&self) -> usize {
        CHUNK_STEPS
    }

    fn cameras(&self) -> &[usize] {
        &self.cameras
    }

    /// In place of the description's, which is no part of what the operator was told.
    fn start_pose(&self) -> Option<&[f64]> {
        Some(&self.start)
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError> {
        let Request { state, cameras, continuity, .. } = request;
        // Only what has played counts, so that it goes on from where a pause left it.
        if continuity.begins_episode {
            self.progress = 0.0;
        } else if continuity.playing_step.is_some() {
            self.progress += state.time.seconds_since(self.planned);
        }
        self.planned = state.time;
        if self.progress >= self.seconds {
            return Ok(Plan::Finished);
        }
        cameras.frames(&self.cameras, Some(FRAME_SIDE))?;
        let times = (0..CHUNK_STEPS).map(|step| self.progress + step as f64 / STEP_RATE_HZ);
        let (targets, blank) =
            (times.flat_map(&self.path).collect(), Chunk::zeroed(0, self.start.len()));
        Ok(Plan::Chunk(Chunk { start: state.time, targets, replan_steps: 1, ..blank }))
    }
}

/// Rises from 0 to 1 as `share` does, with no speed at either end and at most 1.5 in between.
pub(crate) fn ease(share: f64) -> f64 {
    let share = share.clamp(0.0, 1.0);
    share * share * (3.0 - 2.0 * share)
}
