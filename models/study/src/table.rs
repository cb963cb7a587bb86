//! The comparison of methods: which policies are tried under which conditions, and their table.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;

use clap::{Args, value_parser};
use serde_json::{Value, json};

use crate::contenders::Contender::{
    self, Conditioned, Distilled, Filtered, Imitation, LookAlike, Student, Taught,
};
use crate::contenders::{Trained, Workshop};
use crate::distil::Sampling::{Guided, Uniform};
use crate::{Result, files};

/// A question, an answer to it, the policy, and the options of `origami eval`.
type Row = (&'static str, &'static str, Contender, &'static [&'static str]);

const P1: Contender = Taught("p1");
const UNLABELLED: &[&str] = &["--set", "advantage.scale=0"];
const ROWS: &[Row] = &[
    ("Touch", "None", Taught("no-touch"), &[]),
    ("Touch", "P0: in the prompt", Taught("p0"), &[]),
    ("Touch", "P1: fingertip tokens", P1, &[]),
    ("Touch", "P2: and a mixture of experts", Taught("p2"), &[]),
    ("Replanning", "Adaptive", P1, &[]),
    ("Replanning", "Fixed at 8 steps", P1, &["--set", "replanning.fixed_steps=8"]),
    ("Replanning", "Fixed at 15 steps", P1, &["--set", "replanning.fixed_steps=15"]),
    ("Replanning", "Fixed at 25 steps", P1, &["--set", "replanning.fixed_steps=25"]),
    ("Smoothing", "Spline", P1, &[]),
    ("Smoothing", "Spline and guidance", P1, &["--set", "coherence.scale=3"]),
    ("Smoothing", "Guidance", P1, &["--set", "coherence.scale=3", "--no-spline"]),
    ("Smoothing", "Neither", P1, &["--no-spline"]),
    ("Look-alike stages", "No history", LookAlike("no-history"), &["--look-alike"]),
    ("Look-alike stages", "Stacked history", LookAlike("stacked"), &["--look-alike"]),
    ("Look-alike stages", "Memory", LookAlike("memory"), &["--look-alike"]),
    ("Distillation", "Before, at half the budget", Student, &[]),
    ("Distillation", "Uniform starts", Distilled(Uniform), &[]),
    ("Distillation", "Guided starts", Distilled(Guided), &[]),
    ("Mixed data", "Plain imitation", Imitation, &[]),
    ("Mixed data", "RECAP", Conditioned("recap"), &[]),
    ("Mixed data", "RECAP, unlabelled prompt", Conditioned("recap"), UNLABELLED),
    ("Mixed data", "RECAP's positive frames alone", Filtered("recap"), &[]),
    ("Mixed data", "STEAM", Conditioned("steam"), &[]),
    ("Mixed data", "STEAM, unlabelled prompt", Conditioned("steam"), UNLABELLED),
    ("Mixed data", "STEAM's positive frames alone", Filtered("steam"), &[]),
];

#[derive(Args)]
pub struct Table {
    /// The folder for the data, the runs and the trials
    folder: PathBuf,
    /// Training steps of the base, and of each policy after it
    #[arg(long, default_value_t = 2250, value_parser = value_parser!(u32).range(6..))]
    steps: u32,
    /// Episodes in each season of data, and in each round of distillation
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(2..=10_000))]
    episodes: u32,
    /// Start states for each row
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..))]
    trials: u32,
    /// Policies to train at a time [default: one for each processor]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    jobs: Option<u16>,
}

impl Table {
    /// The table in Markdown, and as JSON.
    pub fn run(&self) -> Result<(String, Value)> {
        let Self { steps, episodes, .. } = *self;
        files::bind(&self.folder, json!({ "steps": steps, "episodes": episodes }))?;
        let workshop = Workshop { folder: std::path::absolute(&self.folder)?, steps, episodes };
        workshop.prepare()?;
        self.train_all(&workshop)?;

        let mut lines = vec![
            "| Question | Policy | Success | 95% interval | Seconds | Replan steps | Jerk | Minutes |"
                .into(),
            "|---|---|---|---|---|---|---|---|".into(),
        ];
        let (mut remarks, mut rows) = (Vec::new(), Vec::new());
        for &(question, name, contender, options) in ROWS {
            let trained = workshop.train(contender)?;
            let score = self.score(contender, &trained, options)?;
            let minutes = trained.seconds / 60.0;
            lines.push(format!("| {question} | {name} | {} | {minutes:.1} |", cells(&score)));
            remarks.extend(trained.survey.iter().map(|survey| format!("\n{name}: {survey}.")));
            rows.push(json!({
                "question": question, "name": name, "score": score,
                "training_seconds": trained.seconds, "survey": trained.survey,
            }));
        }
        lines.extend(remarks);
        Ok((lines.join("\n"), json!({ "rows": rows })))
    }

    fn train_all(&self, workshop: &Workshop) -> Result<()> {
        let mut waiting: Vec<Contender> = Vec::new();
        for &(_, _, contender, _) in ROWS {
            if !waiting.contains(&contender) {
                waiting.push(contender);
            }
        }
        let waiting = Mutex::new(waiting.into_iter());
        let next = || waiting.lock().expect("taking one cannot panic").next();
        let work = || std::iter::from_fn(next).try_for_each(|it| workshop.train(it).map(drop));
        let cores = thread::available_parallelism().map_or(1, usize::from);
        thread::scope(|scope| {
            let jobs = 0..self.jobs.map_or(cores, usize::from);
            let workers: Vec<_> = jobs.map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("it does not panic"))
        })
    }

    /// Rows with the same policy and options share their trials.
    fn score(&self, contender: Contender, trained: &Trained, options: &[&str]) -> Result<Value> {
        let name = contender.name() + &options.concat();
        let mut command = Command::new(env::current_exe()?.with_file_name("origami"));
        command.arg("eval").arg(&trained.bundle).args(options).args(["--engine", "cpu", "--json"]);
        command.args(["--episodes", &self.trials.to_string()]);
        command.arg("--output").arg(self.folder.join("trials").join(&name));
        let output = command.stderr(Stdio::inherit()).output()?;
        if !output.status.success() {
            return Err(format!("the trials of {name} are unfinished").into());
        }
        Ok(serde_json::from_slice::<Value>(&output.stdout)?["policies"][0].take())
    }
}

fn cells(score: &Value) -> String {
    let shown = |pointer: &str, factor: f64, decimals: usize| {
        let number = score.pointer(pointer).and_then(Value::as_f64);
        number.map_or(String::new(), |number| format!("{:.decimals$}", number * factor))
    };
    [
        format!("{} of {}", score["successes"], score["trials"]),
        format!("{}–{}%", shown("/interval/0", 100.0, 0), shown("/interval/1", 100.0, 0)),
        shown("/cycle_seconds", 1.0, 1),
        shown("/replan_steps/mean", 1.0, 1),
        shown("/smoothness/jerk_rms", 1.0, 0),
    ]
    .join(" | ")
}
