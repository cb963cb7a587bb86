mod progress;

use std::path::{Path, PathBuf};

use clap::Args;
use origami_executor::Options;
use origami_policy::{Bundle, PolicySource, ReplanRule};
use origami_sim::{CREASES, Simulator};
use serde_json::json;

use self::progress::ProgressOptions;
use crate::drive::DriveOptions;
use crate::model::{ModelOptions, built_in};
use crate::report::{Failure, Report};
use crate::robot::{Opened, RobotChoice};

/// A policy that never finishes the simulator's task would otherwise run for ever.
const EPISODE_SECONDS: f64 = 60.0;

#[derive(Args)]
pub struct Run {
    /// A folder written by scripts/export-engine
    bundle: PathBuf,
    /// The robot to drive: the simulated North, or a description from `origami describe`
    #[arg(long, value_name = "sim|FILE.toml")]
    robot: RobotChoice,
    #[command(flatten)]
    episode: Episode,
}

#[derive(Args)]
pub struct Demo {
    #[command(flatten)]
    episode: Episode,
}

#[derive(Args)]
struct Episode {
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    drive: DriveOptions,
    #[command(flatten)]
    progress: ProgressOptions,
}

impl Run {
    pub fn execute(self) -> Result<Report, Failure> {
        let _in_use = origami_setup::Slots::hold(&self.bundle)?;
        self.episode.play(&self.bundle, &self.robot)
    }
}

impl Demo {
    pub fn execute(self) -> Result<Report, Failure> {
        self.episode.play(built_in()?.path(), &RobotChoice::Sim)
    }
}

impl Episode {
    fn play(&self, folder: &Path, robot: &RobotChoice) -> Result<Report, Failure> {
        self.drive.check_outputs(folder)?;
        let bundle = Bundle::open(folder)?;
        let simulator = || Simulator::with_bench(self.model.seed);
        let Opened { mut robot, creases } = robot.open(&self.drive, simulator)?;
        let is_hardware = robot.description().hardware;
        if is_hardware && bundle.manifest().timing_only {
            return Err(Failure::refused_file(folder, "it is for timing only, not for hardware"));
        }
        let policy = self.model.open_tested(&bundle)?;
        let (engine, spec) = (policy.engine_name(), policy.spec().clone());
        let facts = json!({
            "bundle": folder.display().to_string(),
            "checkpoint": bundle.manifest().source,
            "precision": bundle.manifest().precision,
            "sha256": bundle.manifest().files,
            "engine": engine,
            "prompt": policy.prompt(),
            "seed": self.model.seed,
        });
        let mut source =
            PolicySource::new(policy, robot.description()).map_err(Failure::refused)?;

        let pressed = || creases.as_ref().map(|creases| creases());
        let task = || pressed().map_or(String::new(), |it| format!("{it} of {CREASES} creases"));
        let seconds = (!is_hardware).then_some(EPISODE_SECONDS);
        let mut defaults = Options { seconds, source: facts, ..Options::default() };
        let is_virtual = self.drive.virtual_time;
        let monitor =
            self.progress.watch(&mut source, robot.description(), is_virtual, &mut defaults)?;
        let (mut report, summary) =
            self.drive.drive(&mut *robot, Box::new(source), defaults, task)?;
        report.json["engine"] = engine.into();
        report.json["creases"] = pressed().into();
        if let Some(latency) = summary.latency {
            let delay = (latency.p50.as_secs_f64() * spec.rate_hz - 1e-6).ceil();
            let rule = ReplanRule::new(&spec, delay as usize);
            let adaptive = matches!(rule, ReplanRule::Adaptive { .. });
            report.json["replanning"] = if adaptive { "adaptive" } else { "fixed" }.into();
            report.line("replanning", format!("{rule}, at the median latency"));
        }
        if creases.is_some() {
            report.line("pressed", task());
        }
        if let Some(monitor) = monitor {
            progress::summarise(monitor.finish(), &mut report);
        }
        Ok(report)
    }
}
