//! Streams the teacher's demonstrations to stdout until its reader closes the pipe.
//!
//! Each is a little-endian u64 length and then a safetensors file: a raw observation, with the
//! teacher's chunk as `actions`. The robot follows a disturbed copy of that chunk, so the
//! demonstrations also show how to recover from a student's mistakes.

use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use clap::Parser;
use origami_executor::{Options, run_virtual};
use origami_policy::History;
use origami_robot::{Chunk, Description, Plan, Request, Robot, Source, SourceError, State};
use origami_sim::{Simulator, Teacher};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

/// Seeds below this are never trained on.
const FIRST_SEED: u64 = 1 << 32;
const EPISODE_SECONDS: f64 = 20.0;
/// The largest standard deviation of an episode's disturbances, rad: 10 mm at the hands.
const MAX_DISTURBANCE: f64 = 0.025;

#[derive(Parser)]
struct Arguments {
    /// Fingertip readings in each observation.
    #[arg(long)]
    touch_frames: usize,
}

fn main() -> Result<(), SourceError> {
    let Arguments { touch_frames } = Arguments::parse();
    for seed in FIRST_SEED.. {
        match io::stdout().write_all(&episode(seed, touch_frames)?) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
            written => written?,
        }
    }
    Ok(())
}

fn episode(seed: u64, touch_frames: usize) -> Result<Vec<u8>, SourceError> {
    let mut simulator = Simulator::with_bench(seed);
    let teacher = simulator.teacher().expect("there is a bench");
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let options = Options {
        seconds: Some(EPISODE_SECONDS),
        virtual_latency: Duration::from_millis(random.random_range(5..=200)),
        ..Options::default()
    };
    let mut demonstrator = Demonstrator {
        robot: simulator.description().clone(),
        touch: History::new(touch_frames, teacher.step_rate_hz()),
        disturbance: random.random_range(0.0..MAX_DISTURBANCE),
        teacher,
        random,
        records: Vec::new(),
    };
    match run_virtual(&mut simulator, &mut demonstrator, &options, |_| {})?.fault {
        Some(fault) => Err(format!("seed {seed}: {fault}").into()),
        None => Ok(demonstrator.records),
    }
}

/// The teacher, disturbed and recorded.
struct Demonstrator {
    robot: Description,
    teacher: Teacher,
    touch: History,
    disturbance: f64,
    random: ChaCha8Rng,
    records: Vec<u8>,
}

impl Demonstrator {
    fn record(&mut self, request: Request<'_>, label: &Chunk) -> Result<(), SourceError> {
        let Request { state, cameras, .. } = request;
        let frames = (0..self.robot.cameras.len()).map(|camera| cameras.frame(camera));
        let frames = frames.collect::<Result<Vec<_>, _>>()?;
        let touch = self.touch.sample();
        let mut tensors = vec![
            floats("joints", &[label.joints], &state.joints)?,
            floats("tactile", &[touch.len() / state.tactile.len(), state.tactile.len()], &touch)?,
            floats("actions", &[label.steps(), label.joints], &label.targets)?,
        ];
        for (camera, frame) in self.robot.cameras.iter().zip(&frames) {
            let image = &frame.image;
            let shape = vec![image.height(), image.width(), image.format().channels()];
            let view = TensorView::new(Dtype::U8, shape, image.bytes())?;
            tensors.push((format!("image.{camera}"), view));
        }
        let record = safetensors::serialize(tensors, None)?;
        self.records.extend((record.len() as u64).to_le_bytes());
        self.records.extend(record);
        Ok(())
    }
}

impl Source for Demonstrator {
    fn step_rate_hz(&self) -> f64 {
        self.teacher.step_rate_hz()
    }

    fn chunk_steps(&self) -> usize {
        self.teacher.chunk_steps()
    }

    fn observe(&mut self, state: &State) {
        self.touch.push(state.time, &state.tactile);
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError> {
        let mut chunk = self.teacher.label(request.state);
        self.record(request, &chunk)?;
        for joint in 0..chunk.joints {
            let offset = self.disturbance * self.random.sample::<f64, _>(StandardNormal);
            chunk.targets[joint..].iter_mut().step_by(chunk.joints).for_each(|it| *it += offset);
        }
        chunk.replan_steps = self.random.random_range(5..=15);
        Ok(Plan::Chunk(chunk))
    }
}

fn floats<'a>(
    name: &str,
    shape: &[usize],
    values: &'a [f64],
) -> Result<(String, TensorView<'a>), SourceError> {
    Ok((name.into(), TensorView::new(Dtype::F64, shape.into(), bytemuck::cast_slice(values))?))
}
