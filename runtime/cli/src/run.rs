use std::path::{Path, PathBuf};

use clap::Args;
use origami_executor::Options;
use origami_policy::{Bundle, PolicySource, ReplanRule};
use origami_robot::Robot;
use origami_sim::{CREASES, Simulator};

use crate::drive::{DriveOptions, RobotChoice};
use crate::model::ModelOptions;
use crate::report::{Failure, Report};

/// A policy that never finishes the simulator's task would otherwise run for ever.
const EPISODE_SECONDS: f64 = 60.0;

#[derive(Args)]
pub struct Run {
    /// A folder written by scripts/export-engine
    bundle: PathBuf,
    /// The robot to drive
    #[arg(long, ignore_case = true)]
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
}

impl Run {
    pub fn execute(self) -> Result<Report, Failure> {
        let _in_use = origami_setup::Slots::hold(&self.bundle)?;
        match self.robot {
            RobotChoice::Sim => self.episode.simulate(&self.bundle),
        }
    }
}

impl Demo {
    pub fn execute(self) -> Result<Report, Failure> {
        if let Some(path) = origami_setup::missing_runtime() {
            eprintln!(
                "ONNX Runtime is missing; installing it from its wheel as {}",
                path.display()
            );
            origami_setup::install_runtime(&path).map_err(Failure::failed)?;
        }
        let unpacked =
            |error| Failure::failed(format!("cannot unpack the built-in policy: {error}"));
        let folder = tempfile::tempdir().map_err(unpacked)?;
        origami_demo::unpack(folder.path()).map_err(unpacked)?;
        self.episode.simulate(folder.path())
    }
}

impl Episode {
    fn simulate(&self, bundle: &Path) -> Result<Report, Failure> {
        let bundle = Bundle::open(bundle)?;
        let mut robot = Simulator::with_bench(self.model.seed);
        let policy = self.model.open_tested(&bundle)?;
        let engine = policy.engine_name();
        let source = PolicySource::new(policy, robot.description()).map_err(Failure::refused)?;

        let progress = robot.progress();
        let task = || format!("{} of {CREASES} creases", progress.creases_done());
        let defaults = Options { seconds: Some(EPISODE_SECONDS), ..Options::default() };
        let (mut report, summary) =
            self.drive.drive(&mut robot, Box::new(source), defaults, task)?;
        report.json["engine"] = engine.into();
        report.json["creases"] = progress.creases_done().into();
        if let Some(latency) = summary.latency {
            let delay = (latency.p50.as_secs_f64() * bundle.spec().rate_hz - 1e-6).ceil();
            let rule = ReplanRule::new(bundle.spec(), delay as usize);
            let adaptive = matches!(rule, ReplanRule::Adaptive { .. });
            report.json["replanning"] = if adaptive { "adaptive" } else { "fixed" }.into();
            report.line("replanning", format!("{rule}, at the median latency"));
        }
        report.line("pressed", task());
        Ok(report)
    }
}
