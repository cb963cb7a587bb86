//! Times the loop and its recordings at the usual size, and with ten times the joints, the steps of
//! a chunk and the duration: `cargo bench -p origami-executor --bench scaling`.

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use origami_control::{Controller, Inputs};
use origami_executor::{Destination, Options, replay, run_virtual};
use origami_record::{Moment, Planned, Reader, report};
use origami_robot::{
    Cameras, Chunk, Description, Frame, Plan, Request, Robot, Source, SourceError, State, Time,
};

const STEP_RATE_HZ: f64 = 30.0;
/// The fastest of this many runs counts.
const REPEATS: usize = 3;

fn main() -> Result<(), SourceError> {
    println!("Joints, steps and seconds; then µs for each tick of:");
    println!("Controller::tick, run_virtual, the same recorded, Reader, replay, report");
    let folder = tempfile::tempdir()?;
    let path = &folder.path().join("run.mcap");
    for (joints, steps, seconds) in [(65, 30, 60), (650, 30, 60), (65, 300, 60), (65, 30, 600)] {
        let run = |record| {
            let options = Options { seconds: Some(seconds.into()), record, ..Options::default() };
            Ok(run_virtual(&mut Puppet::new(joints), &mut Swaying { steps }, &options, |_| {})?)
        };
        let bare = fastest(|| timed(|| run(None)))?;
        let destination = Destination { path: path.clone(), overwrite: true };
        let recorded = fastest(|| timed(|| run(Some(destination.clone()))))?;
        let times = [
            fastest(|| controller_time(path))?,
            bare,
            recorded,
            fastest(|| timed(|| Ok(Reader::open(path)?.count())))?,
            fastest(|| timed(|| Ok(replay(&mut Reader::open(path)?, None, |_| {})?)))?,
            fastest(|| timed(|| Ok(report("", &mut Reader::open(path)?).finish())))?,
        ];
        let ticks = Reader::open(path)?.count() as f64;
        let cells = times.map(|time| format!("{:.1}", time.as_secs_f64() * 1e6 / ticks));
        println!("| {joints} | {steps} | {seconds} | {} |", cells.join(" | "));
    }
    Ok(())
}

fn fastest(measure: impl Fn() -> Result<Duration, SourceError>) -> Result<Duration, SourceError> {
    (0..REPEATS).try_fold(Duration::MAX, |least, _| Ok(least.min(measure()?)))
}

fn timed<T>(work: impl FnOnce() -> Result<T, SourceError>) -> Result<Duration, SourceError> {
    let start = Instant::now();
    black_box(work()?);
    Ok(start.elapsed())
}

/// What a controller alone spends on a recording's ticks.
fn controller_time(path: &Path) -> Result<Duration, SourceError> {
    let reader = Reader::open(path)?;
    let header = reader.header().ok_or("the recording is empty")?;
    let mut controller = Controller::new(&header.robot, header.config, &header.supervision)?;
    let time = |Moment { tick, plan, .. }| {
        let mut answer = plan.as_ref().map(Planned::answer);
        let (state, order, stop) = (&tick.state, tick.order, tick.stop);
        let inputs = Inputs { state, answer: answer.as_mut(), order, stop };
        timed(|| Ok(controller.tick(tick.time, inputs)))
    };
    reader.map(time).sum()
}

/// Any number of North's first joint, with perfect servos.
struct Puppet {
    description: Description,
    pose: Vec<f64>,
}

impl Puppet {
    fn new(joints: usize) -> Self {
        let mut description = Description::north().simulated();
        description.joints = vec![description.joints[0].clone(); joints];
        Self { description, pose: vec![0.0; joints] }
    }
}

impl Robot for Puppet {
    fn description(&self) -> &Description {
        &self.description
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        Box::new(Blind)
    }

    fn read(&mut self, now: Time, state: &mut State) {
        state.time = now;
        state.joints.copy_from_slice(&self.pose);
        state.health.refresh();
    }

    fn write(&mut self, _now: Time, command: &[f64]) {
        self.pose.copy_from_slice(command);
    }
}

struct Blind;

impl Cameras for Blind {
    fn frame(&mut self, _camera: usize) -> Result<Frame, SourceError> {
        Err("a puppet has no cameras".into())
    }
}

/// Replans after a third of each chunk.
struct Swaying {
    steps: usize,
}

impl Source for Swaying {
    fn step_rate_hz(&self) -> f64 {
        STEP_RATE_HZ
    }

    fn chunk_steps(&self) -> usize {
        self.steps
    }

    fn plan(&mut self, Request { state, .. }: Request<'_>) -> Result<Plan, SourceError> {
        let mut chunk = Chunk::zeroed(self.steps, state.joints.len());
        (chunk.start, chunk.replan_steps) = (state.time, self.steps / 3);
        for step in 0..self.steps {
            let time = state.time.seconds() + step as f64 / STEP_RATE_HZ;
            chunk.step_mut(step).fill(0.1 * (3.0 * time).sin());
        }
        Ok(Plan::Chunk(chunk))
    }
}
