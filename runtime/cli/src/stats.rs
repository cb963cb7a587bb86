//! `origami calibrate stats`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{RangedU64ValueParser, TypedValueParser};
use indicatif::ProgressBar;
use origami_dataset::{Collection, Floors, Recipe, Relative, Signal, Statistics};
use origami_record::PendingFile;
use serde_json::json;

use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Stats {
    /// A LeRobot dataset, or a folder with many
    root: PathBuf,
    /// The norm_stats.json to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Seasons to hold out [default: 8, or a quarter of fewer than 16]
    #[arg(long, value_name = "N")]
    hold_out: Option<usize>,
    /// Seasons to leave out altogether
    #[arg(long, value_name = "SEASON", value_delimiter = ',')]
    exclude: Vec<String>,
    /// The parts of the state: joints, tactile, torque [default: joints, and tactile if recorded]
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    state: Vec<Signal>,
    /// Take actions as offsets from the observed joints, in chunks of this many steps
    #[arg(long, value_name = "STEPS", value_parser = chunk_steps())]
    relative: Option<NonZeroUsize>,
    /// Joints that stay absolute, by name, index or group
    #[arg(long, value_name = "JOINTS", value_delimiter = ',', requires = "relative")]
    absolute_joints: Vec<String>,
    /// The least range of a measured joint
    #[arg(long, value_name = "RAD", default_value_t = Floors::default().joints)]
    joint_floor: f64,
    /// The least range of a fingertip channel
    #[arg(long, value_name = "RANGE", default_value_t = Floors::default().tactile)]
    tactile_floor: f64,
    /// The least range of a torque
    #[arg(long, value_name = "RANGE", default_value_t = Floors::default().torque)]
    torque_floor: f64,
    /// The least range of an action
    #[arg(long, value_name = "RAD", default_value_t = Floors::default().actions)]
    action_floor: f64,
}

impl Stats {
    pub fn execute(self) -> Result<Report, Failure> {
        let unwritable = |cause| Failure::refused_file(&self.output, cause);
        let output = PendingFile::create(&self.output).map_err(unwritable)?;
        let collection = Collection::open(&self.root, &self.exclude).map_err(Failure::refused)?;
        let [training, _] = collection.split(self.hold_out).map_err(Failure::refused)?;
        let progress = ProgressBar::new(training.len() as u64);
        let statistics =
            Statistics::compute(&collection, self.recipe(&collection), || progress.inc(1));
        progress.finish_and_clear();
        let statistics = statistics.map_err(Failure::refused)?;
        output.commit_with(format!("{:#}\n", statistics.to_json())).map_err(unwritable)?;

        let mut report = Report::new(json!(statistics));
        report.json["problems"] = json!(collection.problems);
        let Statistics { frames, held_out, floored, recipe, .. } = statistics;
        let listed =
            |names: Vec<String>| if names.is_empty() { "none".into() } else { names.join(", ") };
        report.line("training", format!("{frames} frames of {} seasons", training.len()));
        report.line("held out", listed(held_out));
        report.line("state", listed(recipe.state.iter().map(|it| it.name().into()).collect()));
        report.line("floored", listed(floored));
        collection.problems.iter().for_each(|problem| report.line("problem", problem));
        report.line("wrote", self.output.display());
        Ok(report)
    }

    fn recipe(&self, collection: &Collection) -> Recipe {
        let mut state = self.state.clone();
        if state.is_empty() {
            let tactile = Signal::Tactile.feature();
            let has_touch = collection.seasons.iter().any(|season| season.feature(tactile).is_ok());
            state = Signal::ALL[..1 + usize::from(has_touch)].into();
        }
        let absolute_joints = self.absolute_joints.clone();
        Recipe {
            state,
            relative: self.relative.map(|steps| Relative { steps, absolute_joints }),
            hold_out: self.hold_out,
            floors: Floors {
                joints: self.joint_floor,
                tactile: self.tactile_floor,
                torque: self.torque_floor,
                actions: self.action_floor,
            },
        }
    }
}

/// Up to the longest horizon that a policy can have.
fn chunk_steps() -> impl TypedValueParser<Value = NonZeroUsize> {
    RangedU64ValueParser::<usize>::new().range(1..=1024).try_map(NonZeroUsize::try_from)
}
