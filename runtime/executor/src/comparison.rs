//! Has another source answer a recording's requests.

use std::collections::VecDeque;
use std::time::Duration;

use origami_record::{Capture, Header, Moment, Planned};
use origami_robot::{
    Cameras, Chunk, Description, Frame, Image, Plan, Request, Source, SourceError, State, Time,
};

use crate::ReplayError;
use crate::calibrated::Aligner;
use crate::planner::Cue;

/// Readings that are kept while a request is open. Only a hung source leaves more.
const MAX_UNSEEN: usize = 20_000;

/// How another source's chunks differ from the recorded ones, over the steps that both have.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// Chunks compared.
    pub chunks: u64,
    /// Over all joints, rad.
    pub rms: f64,
    /// Every joint, the most different first.
    pub joints: Vec<JointDifference>,
    /// The mean replan length of the recorded chunks and of the other source's, in steps.
    pub replan_steps: [f64; 2],
}

/// How one joint's targets differ, in radians.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct JointDifference {
    pub name: String,
    pub rms: f64,
    pub max: f64,
    /// When the chunk with the greatest difference was asked for.
    pub max_at: Time,
}

pub struct Rival<'a> {
    source: &'a mut dyn Source,
    aligner: Aligner,
    camera_names: Vec<String>,
    /// A request's frames come with its answer, so the source waits there and catches up later.
    open: Option<(State, Cue)>,
    unseen: VecDeque<State>,
    chunks: u64,
    steps: u64,
    replan_steps: [f64; 2],
    /// For each joint: the sum of squares, and the greatest difference with its time.
    sums: Vec<(f64, f64, Time)>,
}

impl<'a> Rival<'a> {
    pub fn new(source: &'a mut dyn Source, header: &Header) -> Result<Self, ReplayError> {
        let (recorded, other) = (header.config.step_rate_hz, source.step_rate_hz());
        if recorded != other {
            return Err(ReplayError::StepRate { recorded, other });
        }
        Ok(Self {
            source,
            aligner: Aligner::new(header)?,
            camera_names: header.robot.cameras.clone(),
            open: None,
            unseen: VecDeque::new(),
            chunks: 0,
            steps: 0,
            replan_steps: [0.0; 2],
            sums: vec![(0.0, 0.0, Time::ZERO); header.robot.joints.len()],
        })
    }

    /// Takes a moment in, with its cue if it made a request.
    pub fn add(&mut self, moment: Moment, request: Option<Cue>) -> Result<(), ReplayError> {
        if let Some(planned) = &moment.plan
            && let Some((state, cue)) = self.open.take()
        {
            let failed = |cause| ReplayError::Rival { time: planned.requested, cause };
            self.answer(planned, &state, cue).map_err(failed)?;
        }
        if self.unseen.len() == MAX_UNSEEN {
            self.unseen.pop_front();
        }
        let asked = request.map(|cue| (moment.tick.state.clone(), cue));
        self.unseen.push_back(moment.tick.state);
        if self.open.is_none() {
            self.unseen.drain(..).for_each(|state| self.aligner.observe(self.source, &state));
            self.open = asked;
        }
        Ok(())
    }

    pub fn finish(self, robot: &Description) -> Comparison {
        let steps = self.steps.max(1) as f64;
        let joints = robot.joints.iter().zip(&self.sums).map(|(joint, &(squares, max, max_at))| {
            JointDifference { name: joint.name.clone(), rms: (squares / steps).sqrt(), max, max_at }
        });
        let mut joints: Vec<_> = joints.collect();
        joints.sort_by(|a, b| b.rms.total_cmp(&a.rms));
        let squares: f64 = joints.iter().map(|joint| joint.rms * joint.rms).sum();
        Comparison {
            chunks: self.chunks,
            rms: (squares / joints.len() as f64).sqrt(),
            joints,
            replan_steps: self.replan_steps.map(|sum| sum / self.chunks.max(1) as f64),
        }
    }

    fn answer(
        &mut self,
        planned: &Planned,
        state: &State,
        (delay_steps, continuity): Cue,
    ) -> Result<(), SourceError> {
        let Some(recorded) = &planned.chunk else { return Ok(()) };
        let cameras = &mut Recorded { frames: &planned.frames, names: &self.camera_names };
        if let Plan::Chunk(other) =
            self.aligner.plan(self.source, Request { state, cameras, delay_steps, continuity })?
        {
            self.compare(planned.requested, [recorded, &other]);
        }
        Ok(())
    }

    fn compare(&mut self, time: Time, chunks: [&Chunk; 2]) {
        let [recorded, other] = chunks.map(|chunk| chunk.targets.chunks_exact(self.sums.len()));
        for (recorded, other) in recorded.zip(other) {
            self.steps += 1;
            for ((squares, max, max_at), (a, b)) in
                self.sums.iter_mut().zip(recorded.iter().zip(other))
            {
                *squares += (a - b) * (a - b);
                if (a - b).abs() > *max {
                    (*max, *max_at) = ((a - b).abs(), time);
                }
            }
        }
        self.chunks += 1;
        self.replan_steps = [0, 1].map(|it| self.replan_steps[it] + chunks[it].replan_steps as f64);
    }
}

/// The frames of one recorded plan.
struct Recorded<'a> {
    frames: &'a [Capture],
    names: &'a [String],
}

impl Cameras for Recorded<'_> {
    fn frame(&mut self, camera: usize) -> Result<Frame, SourceError> {
        let missing = || format!("the recording has no frames of camera `{}`", self.names[camera]);
        let capture =
            self.frames.iter().find(|frame| frame.camera == camera).ok_or_else(missing)?;
        Ok(Frame { age: Duration::ZERO, image: capture.picture.image()? })
    }

    fn earlier(
        &mut self,
        _: &[usize],
        _: Duration,
        _: Option<usize>,
    ) -> Result<Vec<Image>, SourceError> {
        Err("it reads earlier frames, and a recording holds only each plan's newest".into())
    }
}
