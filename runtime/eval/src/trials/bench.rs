//! One trial on the simulator, in virtual time, which the bench judges.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::Sender;
use std::time::Duration;

use origami_executor::{Destination, Options, Saved, run_virtual};
use origami_policy::PolicySource;
use origami_record::Picture;
use origami_robot::{
    Cameras, Chunk, Description, Outcome, Plan, Request, Robot, Source, SourceError, State, Time,
};
use origami_sim::{CREASES, Progress, Simulator};
use serde::Serialize;

use super::smoothness::Meter;
use super::unsmoothed::Unsmoothed;
use super::{Finished, Loaded, Trial, Turn};
use crate::Error;

/// The conditions of simulated trials. A campaign resumes only if every one of them is the same.
#[derive(Clone, Debug, Serialize)]
pub struct Bench {
    /// A trial's time limit.
    pub seconds: f64,
    /// What each plan is charged.
    pub latency_ms: u16,
    /// The control rate, if not the robot's.
    pub rate_hz: Option<f64>,
    /// A sense that is taken away.
    pub without: Option<Sense>,
    /// Whether two stages of the task look alike.
    pub look_alike: bool,
    /// Whether chunks go straight to the servos, past the spline and the limiter.
    pub no_spline: bool,
}

/// What a policy can be made to do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sense {
    /// The cameras keep showing their first frames.
    Sight,
    /// The fingertips read zero.
    Touch,
}

impl Bench {
    /// The simulator at a start state. Trials build theirs nowhere else.
    pub fn simulator(&self, start: u64) -> Simulator {
        match self.look_alike {
            true => Simulator::with_look_alike_bench(start),
            false => Simulator::with_bench(start),
        }
    }

    /// Runs one trial. Setting `stop` ends it as a fault.
    pub fn run(
        &self,
        player: &Loaded<'_>,
        turn: Turn,
        recording: Option<PathBuf>,
        stop: &Arc<AtomicBool>,
    ) -> Result<Finished, Error> {
        let simulator = self.simulator(turn.start);
        let source: Box<dyn Source> = match player.policy(turn.start) {
            Some(policy) => Box::new(PolicySource::new(policy, simulator.description())?),
            None => Box::new(simulator.teacher().expect("there is a bench")),
        };
        let options = Options {
            // A trial that was cut short left one.
            record: recording.map(|path| Destination { path, overwrite: true }),
            source: player.contender.facts(),
            ..self.options(stop)
        };
        let bypass = || Unsmoothed::new(options.virtual_latency, source.step_rate_hz());
        let (planned, unsmoothed) = self.no_spline.then(bypass).unzip();
        let mut source = Counted { source, replan_steps: BTreeMap::new(), planned };
        let mut robot = self.watch(simulator, turn.start, unsmoothed);
        let summary = run_virtual(&mut robot, &mut source, &options, |_| {})?;
        if let Some(Saved { path, error: Some(cause), .. }) = &summary.recording {
            return Err(Error::file(path, cause));
        }

        // What the bench sees while the robot brakes comes too late to count.
        let seconds = robot.ended.unwrap_or(summary.time.seconds()).min(self.seconds);
        robot.fold_seconds.retain(|&time| time <= seconds || summary.outcome == Outcome::Success);
        let mut cameras = robot.simulator.cameras();
        let frame = |camera| Some((camera, Picture::Pixels(cameras.frame(camera).ok()?.image)));
        let frames = (0..robot.description().cameras.len()).filter_map(frame).collect();
        let trial = Trial {
            number: turn.number,
            policy: player.contender.name.clone(),
            start: turn.start,
            judge: "simulator".into(),
            outcome: summary.outcome,
            fault: summary.fault,
            seconds,
            smoothness: robot.meter.finish(),
            fold_seconds: robot.fold_seconds,
            takeovers: 0,
            replan_steps: source.replan_steps,
            pauses: summary.pauses,
        };
        Ok(Finished { trial, frames })
    }

    fn options(&self, stop: &Arc<AtomicBool>) -> Options {
        Options {
            seconds: Some(self.seconds),
            control_rate_hz: self.rate_hz,
            virtual_latency: Duration::from_millis(self.latency_ms.into()),
            stop: Arc::clone(stop),
            ..Options::default()
        }
    }

    fn watch(&self, simulator: Simulator, start: u64, unsmoothed: Option<Unsmoothed>) -> Watched {
        let robot = simulator.description();
        Watched {
            meter: Meter::new(robot.joints.len(), self.rate_hz.unwrap_or(robot.control_rate_hz)),
            progress: simulator.progress(),
            twin: (self.without == Some(Sense::Sight)).then(|| self.simulator(start)),
            is_numb: self.without == Some(Sense::Touch),
            fold_seconds: Vec::with_capacity(CREASES),
            ended: None,
            unsmoothed,
            simulator,
        }
    }
}

/// The simulator, with a record of what it does and less any sense that was taken away.
struct Watched {
    simulator: Simulator,
    progress: Progress,
    /// A simulator that never runs, whose cameras keep showing the start.
    twin: Option<Simulator>,
    is_numb: bool,
    unsmoothed: Option<Unsmoothed>,
    meter: Meter,
    fold_seconds: Vec<f64>,
    ended: Option<f64>,
}

impl Robot for Watched {
    fn description(&self) -> &Description {
        self.simulator.description()
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        self.twin.as_mut().unwrap_or(&mut self.simulator).cameras()
    }

    fn read(&mut self, now: Time, state: &mut State) {
        self.simulator.read(now, state);
        if self.is_numb {
            state.tactile.fill(0.0);
        }
        self.fold_seconds.resize(self.progress.creases_done(), now.seconds());
        self.ended = self.ended.or(self.outcome().map(|_| now.seconds()));
    }

    fn write(&mut self, now: Time, command: &[f64]) {
        let command = self.unsmoothed.as_mut().and_then(|it| it.target(now)).unwrap_or(command);
        self.meter.add(command);
        self.simulator.write(now, command);
    }

    fn outcome(&self) -> Option<Outcome> {
        self.simulator.outcome()
    }
}

/// A source whose replan lengths are counted.
struct Counted {
    source: Box<dyn Source>,
    replan_steps: BTreeMap<usize, u64>,
    planned: Option<Sender<Chunk>>,
}

impl Source for Counted {
    fn step_rate_hz(&self) -> f64 {
        self.source.step_rate_hz()
    }

    fn chunk_steps(&self) -> usize {
        self.source.chunk_steps()
    }

    fn max_delay_steps(&self) -> Option<usize> {
        self.source.max_delay_steps()
    }

    fn cameras(&self) -> &[usize] {
        self.source.cameras()
    }

    fn observe(&mut self, state: &State) {
        self.source.observe(state);
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError> {
        let plan = self.source.plan(request)?;
        if let Plan::Chunk(chunk) = &plan {
            *self.replan_steps.entry(chunk.replan_steps).or_default() += 1;
            self.planned.iter().try_for_each(|planned| planned.send(chunk.clone()))?;
        }
        Ok(plan)
    }
}
