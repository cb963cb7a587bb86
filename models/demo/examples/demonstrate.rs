//! Writes the teacher's demonstrations as LeRobot seasons.
//!
//! The robot follows a disturbed copy of each of the teacher's chunks, and the chunk itself is the
//! label, so the demonstrations also show how to recover from a student's mistakes.

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use origami_dataset::{Layout, Look, Reading, Take, Writer};
use origami_executor::{Options, run_virtual};
use origami_record::Picture;
use origami_robot::{Chunk, Plan, Request, Robot, Source, SourceError, State};
use origami_sim::{Simulator, Teacher};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// Seeds below this are never trained on.
const FIRST_SEED: u64 = 1 << 32;
const EPISODE_SECONDS: f64 = 20.0;
/// The largest standard deviation of an episode's disturbances, rad: 10 mm at the hands.
const MAX_DISTURBANCE: f64 = 0.025;

#[derive(Parser)]
struct Arguments {
    /// The folder for the seasons. Those that it already holds are kept.
    root: PathBuf,
    #[arg(long, default_value_t = 21)]
    seasons: u64,
    /// Episodes in each season.
    #[arg(long, default_value_t = 100)]
    episodes: u64,
}

fn main() -> Result<(), SourceError> {
    let Arguments { root, seasons, episodes } = Arguments::parse();
    for season in 0..seasons {
        let folder = root.join(format!("season-{season:02}"));
        if folder.exists() {
            continue;
        }
        let robot = Simulator::with_bench(FIRST_SEED).description().clone();
        let layout = Layout { robot, task: "press the creases".into(), fps: 30, lossless: true };
        let mut writer = Writer::create(&folder, layout)?;
        for episode in 0..episodes {
            writer.add(&demonstrate(FIRST_SEED + season * episodes + episode)?)?;
        }
        writer.finish()?;
        eprintln!("wrote {}", folder.display());
    }
    Ok(())
}

fn demonstrate(seed: u64) -> Result<Take, SourceError> {
    let mut simulator = Simulator::with_bench(seed);
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let options = Options {
        seconds: Some(EPISODE_SECONDS),
        virtual_latency: Duration::from_millis(random.random_range(5..=200)),
        ..Options::default()
    };
    let mut demonstrator = Demonstrator {
        teacher: simulator.teacher().expect("there is a bench"),
        cameras: simulator.description().cameras.len(),
        disturbance: random.random_range(0.0..MAX_DISTURBANCE),
        random,
        followed: None,
        readings: Vec::new(),
        looks: Vec::new(),
    };
    let summary = run_virtual(&mut simulator, &mut demonstrator, &options, |_| {})?;
    let Demonstrator { readings, looks, .. } = demonstrator;
    match summary.fault {
        Some(fault) => Err(format!("seed {seed}: {fault}").into()),
        None => Ok(Take { readings, looks, outcome: summary.outcome }),
    }
}

/// The teacher, disturbed and recorded.
struct Demonstrator {
    teacher: Teacher,
    cameras: usize,
    disturbance: f64,
    random: ChaCha8Rng,
    followed: Option<Chunk>,
    readings: Vec<Reading>,
    looks: Vec<Look>,
}

impl Source for Demonstrator {
    fn step_rate_hz(&self) -> f64 {
        self.teacher.step_rate_hz()
    }

    fn chunk_steps(&self) -> usize {
        self.teacher.chunk_steps()
    }

    fn observe(&mut self, state: &State) {
        let action = self.followed.as_ref().map_or(&state.joints[..], |chunk| {
            let step = state.time.seconds_since(chunk.start) * self.step_rate_hz();
            chunk.step((step.round() as usize).min(chunk.steps() - 1))
        });
        let reading = Reading { state: state.clone(), action: action.into(), intervention: false };
        self.readings.push(reading);
    }

    fn plan(&mut self, Request { state, cameras, .. }: Request<'_>) -> Result<Plan, SourceError> {
        let mut chunk = self.teacher.label(state);
        let picture = |camera| Ok((camera, Picture::Pixels(cameras.frame(camera)?.image)));
        let pictures = (0..self.cameras).map(picture).collect::<Result<_, SourceError>>()?;
        self.looks.push(Look { time: state.time, pictures, label: chunk.targets.clone() });

        for joint in 0..chunk.joints {
            let offset = self.disturbance * self.random.sample::<f64, _>(StandardNormal);
            chunk.targets[joint..].iter_mut().step_by(chunk.joints).for_each(|it| *it += offset);
        }
        chunk.replan_steps = self.random.random_range(5..=15);
        self.followed = Some(chunk.clone());
        Ok(Plan::Chunk(chunk))
    }
}
