//! Teacher–student distillation: the student drives, the teacher labels, and the student learns.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use origami_dataset::Take;
use origami_onnx::{OnnxEngine, Runtime};
use origami_policy::{Bundle, Policy, PolicySource};
use origami_robot::{Outcome, Robot};
use origami_sim::Simulator;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::sampling::{Kernel, Sampler};
use crate::seasons::{self, FIRST_SEED};
use crate::trainer::{self, Training};
use crate::{Result, files, witness};

/// One environment in this many, 6.67%, is kept out of the gradient.
const HELD_OUT_EVERY: usize = 15;
/// Held-out environments are few, so the final survey plays each this often.
const HELD_OUT_PLAYS: usize = 5;
/// The environments' sheets come after those of any demonstration.
const FIRST_SHEET: u64 = 2 * FIRST_SEED;
const LATENCY: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Distillation {
    /// The student's fine-tuning configuration, which must take a base
    pub recipe: PathBuf,
    /// The output folder of the fine-tuning run to start from
    pub student: PathBuf,
    /// The folder for the rollouts and each round's run
    #[arg(short, long, value_name = "FOLDER")]
    pub output: PathBuf,
    /// How the start of each rollout is chosen
    #[arg(long, default_value = "guided")]
    pub sampling: Sampling,
    /// Sheets to play on, of which one in 15 is held out
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u16).range(15..))]
    pub environments: u16,
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// Rollouts in each round
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    pub episodes: u32,
    /// Training steps in each round
    #[arg(long, default_value_t = 375)]
    pub steps: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Sampling {
    Guided,
    Uniform,
}

/// The last student's successes and trials, with every environment played equally often.
#[derive(Deserialize, Serialize)]
pub struct Survey {
    pub training: [usize; 2],
    pub held_out: [usize; 2],
}

impl fmt::Display for Survey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { training: [won, played], held_out: [held_won, held_played] } = self;
        write!(
            formatter,
            "{won} of {played} on the sheets that it learned from, \
             and {held_won} of {held_played} on the held-out ones"
        )
    }
}

impl Distillation {
    /// Resumes where an earlier call stopped.
    pub fn run(&self) -> Result<Survey> {
        let Self { student, sampling, environments, episodes, steps, .. } = self;
        let settings = json!({
            "student": Student::open(student)?.0.manifest().files,
            "sampling": sampling, "environments": environments, "episodes": episodes, "steps": steps,
        });
        files::bind(&self.output, settings)?;
        let kernel = match sampling {
            Sampling::Guided => Kernel::GUIDED,
            Sampling::Uniform => Kernel::UNIFORM,
        };
        let mut sampler = Sampler::new(kernel, self.trained_environments());
        for round in 1..=self.rounds {
            self.collect(round, &mut sampler)?;
            let training = Training {
                recipe: self.recipe.clone(),
                data: self.output.join("rollouts"),
                base: Some(self.after(round - 1)),
                steps: self.steps,
                settings: vec!["data.hold_out=0".into()],
            };
            training.run(&self.after(round))?;
        }
        self.survey()
    }

    pub fn bundle(&self) -> PathBuf {
        self.after(self.rounds).join("bundle")
    }

    /// The run that holds the student after this many rounds.
    fn after(&self, rounds: u32) -> PathBuf {
        match rounds {
            0 => self.student.clone(),
            _ => self.output.join(format!("round-{rounds}")),
        }
    }

    /// Seconds of training, the first student's included.
    pub fn spent(&self) -> Result<f64> {
        (0..=self.rounds).map(|round| trainer::spent(&self.after(round))).sum()
    }

    /// They come first. The rest are held out.
    fn trained_environments(&self) -> usize {
        let all = usize::from(self.environments);
        all - all / HELD_OUT_EVERY
    }

    /// Plays a round's rollouts, or tells the sampler how they went if they have been played.
    fn collect(&self, round: u32, sampler: &mut Sampler) -> Result<()> {
        let season = self.output.join(format!("rollouts/round-{round}"));
        let log = self.output.join(format!("outcomes-{round}.json"));
        if season.exists() {
            let outcomes: Vec<(usize, bool)> =
                files::read(&log)?.ok_or_else(|| format!("{} is missing", log.display()))?;
            outcomes.into_iter().for_each(|(start, success)| sampler.record(start, success));
            return Ok(());
        }
        let student = Student::open(&self.after(round - 1))?;
        let random = &mut ChaCha8Rng::seed_from_u64(round.into());
        let (mut writer, mut outcomes) = (seasons::writer(&season)?, Vec::new());
        for _ in 0..self.episodes {
            let start = sampler.draw(random);
            let take = student.play(start, random.random())?;
            let success = take.outcome == Outcome::Success;
            sampler.record(start, success);
            outcomes.push((start, success));
            writer.add(&take)?;
        }
        files::write(&log, outcomes)?;
        writer.finish()?;
        Ok(())
    }

    fn survey(&self) -> Result<Survey> {
        let path = self.output.join(format!("survey-{}.json", self.rounds));
        if let Some(survey) = files::read(&path)? {
            return Ok(survey);
        }
        let student = Student::open(&self.after(self.rounds))?;
        let tally = |starts: Vec<usize>| -> Result<_> {
            let mut successes = 0;
            for (noise, &start) in (0..).zip(&starts) {
                successes += usize::from(student.play(start, noise)?.outcome == Outcome::Success);
            }
            Ok([successes, starts.len()])
        };
        let trained = self.trained_environments();
        let held_out: Vec<_> = (trained..self.environments.into()).collect();
        let survey = Survey {
            training: tally((0..trained).collect())?,
            held_out: tally(held_out.repeat(HELD_OUT_PLAYS))?,
        };
        files::write(&path, &survey)?;
        Ok(survey)
    }
}

struct Student(Bundle);

impl Student {
    fn open(run: &Path) -> Result<Self> {
        Ok(Self(Bundle::open(&run.join("bundle"))?))
    }

    fn play(&self, environment: usize, noise: u64) -> Result<Take> {
        let simulator = Simulator::with_bench(FIRST_SHEET + environment as u64);
        let engine = OnnxEngine::load(&Runtime::load()?, &self.0)?;
        let policy = Policy::new(self.0.spec().clone(), Box::new(engine), noise);
        let mut driver = PolicySource::new(policy, simulator.description())?;
        let teacher = simulator.teacher();
        witness::play(simulator, &mut driver, teacher, LATENCY)
    }
}
