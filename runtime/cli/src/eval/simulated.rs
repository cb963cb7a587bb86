//! Trials on the simulator, in parallel in virtual time.

use std::sync::Arc;
use std::thread;

use clap::{Args, ValueEnum, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use origami_eval::trials::{Bench, Contender, Finished, Recordings, Sense, Turn, run_parallel};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::report::Failure;

const SECONDS: f64 = 30.0;
const LATENCY_MS: u16 = 100;
/// Each job holds every network, and one beyond this size keeps all processors busy by itself.
const SMALL_NETWORKS: u64 = 50_000_000;

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "On the simulator, in virtual time")]
pub struct Simulated {
    /// What each plan is charged [default: 100]
    #[arg(long, value_name = "MS")]
    latency: Option<u16>,
    /// Trials at a time [default: one for each processor, or 1 for large networks]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Try the scripted teacher too
    #[arg(long)]
    pub teacher: bool,
    /// Take a sense away, to see whether a policy depends on it
    #[arg(long, value_name = "SENSE", ignore_case = true)]
    without: Option<Lost>,
    /// Use the bench on which the third and fourth creases look alike
    #[arg(long)]
    look_alike: bool,
    /// Send each chunk's steps straight to the servos, past the spline and the limiter
    #[arg(long)]
    no_spline: bool,
    /// Keep each trial's recording, for `report` or scripts/make-dataset
    #[arg(long, requires = "output", conflicts_with = "no_spline")]
    pub record: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Lost {
    /// The cameras keep showing their first frames
    Sight,
    /// The fingertips read zero
    Touch,
}

impl Simulated {
    /// Whether any of these options was given.
    pub fn is_used(&self) -> bool {
        *self != Self::default()
    }

    pub fn bench(&self, seconds: Option<f64>, rate_hz: Option<f64>) -> Bench {
        let without = self.without.map(|lost| match lost {
            Lost::Sight => Sense::Sight,
            Lost::Touch => Sense::Touch,
        });
        let latency_ms = self.latency.unwrap_or(LATENCY_MS);
        let Self { look_alike, no_spline, .. } = *self;
        Bench {
            seconds: seconds.unwrap_or(SECONDS),
            latency_ms,
            rate_hz,
            without,
            look_alike,
            no_spline,
        }
    }

    /// Runs `turns`, or as many as end before a signal.
    pub fn run(
        &self,
        bench: &Bench,
        contenders: &[Contender],
        turns: &[Turn],
        recordings: Option<&Recordings>,
        mut keep: impl FnMut(Finished) -> Result<(), origami_eval::Error>,
    ) -> Result<(), Failure> {
        let stop = Arc::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&stop)).map_err(Failure::failed)?;
        }
        let style = ProgressStyle::with_template("{wide_bar} {pos} of {len} trials, {eta} left");
        let bar = ProgressBar::new(turns.len() as u64).with_style(style.expect("a fixed template"));
        let jobs = self.jobs.map_or_else(|| default_jobs(contenders), usize::from);
        let ran = run_parallel(bench, contenders, turns, recordings, jobs, &stop, |finished| {
            bar.inc(1);
            keep(finished)
        });
        bar.finish_and_clear();
        Ok(ran?)
    }
}

fn default_jobs(contenders: &[Contender]) -> usize {
    let bundles = contenders.iter().filter_map(Contender::bundle);
    match bundles.map(|bundle| bundle.manifest().network.parameters).sum() {
        0..SMALL_NETWORKS => thread::available_parallelism().map_or(1, usize::from),
        _ => 1,
    }
}
