//! Measures a policy's success on the crease bench, through the executor in virtual time.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use origami_executor::{Options, run_virtual};
use origami_onnx::{OnnxEngine, Runtime};
use origami_policy::{Bundle, Policy, PolicySource};
use origami_robot::{Cameras, Description, Outcome, Robot, Source, SourceError, State, Time};
use origami_sim::Simulator;

#[derive(Parser)]
struct Arguments {
    /// The bundle to measure [default: the built-in one].
    bundle: Option<PathBuf>,
    /// Measures the scripted teacher instead.
    #[arg(long, conflicts_with = "bundle")]
    teacher: bool,
    /// Episodes, one for each seed from `--first-seed` up.
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    episodes: u64,
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// What each plan is charged.
    #[arg(long, default_value_t = 100)]
    latency_ms: u64,
    /// The control rate in Hz [default: North's].
    #[arg(long)]
    rate: Option<f64>,
    /// An episode's time limit.
    #[arg(long, default_value_t = 30.0)]
    seconds: f64,
    /// Takes a sense away, to show that the policy depends on it.
    #[arg(long)]
    without: Option<Sense>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Sense {
    /// The cameras keep showing their first frames.
    Sight,
    /// The fingertips read zero.
    Touch,
}

fn main() -> Result<(), SourceError> {
    let arguments = Arguments::parse();
    let built_in = tempfile::tempdir()?;
    origami_demo::unpack(built_in.path())?;
    let folder = arguments.bundle.as_deref().unwrap_or(built_in.path());
    let bundle = (!arguments.teacher).then(|| Bundle::open(folder)).transpose()?;
    let options = Options {
        seconds: Some(arguments.seconds),
        control_rate_hz: arguments.rate,
        virtual_latency: Duration::from_millis(arguments.latency_ms),
        ..Options::default()
    };

    let mut durations = Vec::new();
    for seed in (arguments.first_seed..).take(arguments.episodes as usize) {
        let simulator = Simulator::with_bench(seed);
        let progress = simulator.progress();
        let source: &mut dyn Source = match &bundle {
            Some(bundle) => {
                let engine = OnnxEngine::load(&Runtime::load()?, bundle)?;
                let policy = Policy::new(bundle.spec().clone(), Box::new(engine), seed);
                &mut PolicySource::new(policy, simulator.description())?
            }
            None => &mut simulator.teacher().expect("there is a bench"),
        };
        let mut robot = Impaired { simulator, seed, lost: arguments.without };
        let summary = run_virtual(&mut robot, source, &options, |_| {})?;
        match (summary.outcome, summary.fault) {
            (_, Some(fault)) => return Err(format!("seed {seed}: {fault}").into()),
            (Outcome::Success, _) => durations.push(summary.time.seconds()),
            (outcome, _) => {
                eprintln!("seed {seed}: {outcome:?} after {} creases", progress.creases_done());
            }
        }
    }

    let (successes, episodes) = (durations.len(), arguments.episodes);
    let [low, high] = wilson(successes as f64, episodes as f64).map(|share| 100.0 * share);
    println!("{successes} of {episodes} succeeded (95% Wilson interval {low:.1}% to {high:.1}%)");
    if successes > 0 {
        println!(
            "a success took {:.1} s on average",
            durations.iter().sum::<f64>() / successes as f64
        );
    }
    Ok(())
}

/// The 95% Wilson score interval of a proportion.
fn wilson(successes: f64, trials: f64) -> [f64; 2] {
    const Z: f64 = 1.959964;
    let spread = Z * (successes * (trials - successes) / trials + Z * Z / 4.0).sqrt();
    [-spread, spread].map(|spread| ((successes + Z * Z / 2.0 + spread) / (trials + Z * Z)).max(0.0))
}

/// The simulator, less one sense if any is lost.
struct Impaired {
    simulator: Simulator,
    seed: u64,
    lost: Option<Sense>,
}

impl Robot for Impaired {
    fn description(&self) -> &Description {
        self.simulator.description()
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        match self.lost {
            // A twin that never runs keeps showing the start.
            Some(Sense::Sight) => Simulator::with_bench(self.seed).cameras(),
            _ => self.simulator.cameras(),
        }
    }

    fn read(&mut self, now: Time, state: &mut State) {
        self.simulator.read(now, state);
        if self.lost == Some(Sense::Touch) {
            state.tactile.fill(0.0);
        }
    }

    fn write(&mut self, now: Time, command: &[f64]) {
        self.simulator.write(now, command);
    }

    fn outcome(&self) -> Option<Outcome> {
        self.simulator.outcome()
    }
}

#[test]
fn the_interval_agrees_with_scipy() {
    let [low, high] = wilson(57.0, 100.0);
    assert!((low - 0.472154).abs() < 1e-6 && (high - 0.662667).abs() < 1e-6);
}
