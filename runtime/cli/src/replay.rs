//! The two commands that read a recording.

use std::path::{Path, PathBuf};

use clap::Args;
use origami_executor::Comparison;
use origami_policy::{Bundle, PolicySource};
use origami_record::html::Page;
use origami_record::{End, Extent, Reader};
use origami_robot::Source;
use serde_json::{Value, json};

use crate::drive::is_same_file;
use crate::model::ModelOptions;
use crate::npy::PendingTable;
use crate::report::{Failure, Report};

/// The joints that a comparison prints. Its JSON has all.
const SHOWN_JOINTS: usize = 5;

#[derive(Args)]
pub struct Replay {
    /// A file written by --record or by a fault
    #[arg(value_name = "RUN.mcap")]
    recording: PathBuf,
    /// Show how this policy's chunks would have differed. The run's own, with its --seed, gives none
    #[arg(long)]
    bundle: Option<PathBuf>,
    /// Save the replayed commands, as f64 [ticks, joints]
    #[arg(long, value_name = "FILE.npy")]
    commands: Option<PathBuf>,
    #[command(flatten)]
    model: ModelOptions,
}

#[derive(Args)]
pub struct Draw {
    /// A file written by --record or by a fault
    #[arg(value_name = "RUN.mcap")]
    recording: PathBuf,
    /// The page. It replaces only an earlier report [default: RUN.html]
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
}

impl Replay {
    pub fn execute(self) -> Result<Report, Failure> {
        let path = &self.recording;
        let mut reader = open(path)?;
        if self.commands.as_deref().is_some_and(|commands| is_same_file(commands, path)) {
            return Err(Failure::refused_file(path, "--commands would overwrite it"));
        }
        let table = self.commands.as_deref().map(PendingTable::create).transpose()?;
        let robot = reader.header().map(|header| header.robot.clone());
        let mut other = None;
        if let Some((bundle, robot)) = self.bundle.as_ref().zip(robot.as_ref()) {
            let policy = self.model.open_tested(&Bundle::open(bundle)?)?;
            other = Some(PolicySource::new(policy, robot).map_err(Failure::refused)?);
        }

        let mut commands = Vec::new();
        let keep = |command: &[f64]| commands.extend(command.iter().filter(|_| table.is_some()));
        let other = other.as_mut().map(|source| source as &mut dyn Source);
        let replay = origami_executor::replay(&mut reader, other, keep)
            .map_err(|error| Failure::refused_file(path, error))?;
        if let Some((table, robot)) = table.zip(robot) {
            table.write(&commands, robot.joints.len())?;
        }

        let mut report = describe(path, &replay.extent);
        let (same, all) = (replay.identical_ticks, replay.extent.ticks);
        report.json["identical"] = replay.mismatch.is_none().into();
        report.json["replayed_ticks"] = same.into();
        let rest =
            if same < all && replay.mismatch.is_none() { "; the rest follow a gap" } else { "" };
        report.line("identical", format!("{same} of {all} ticks, bit for bit{rest}"));
        replay.comparison.iter().for_each(|comparison| compare(comparison, &mut report));
        report.failure = replay.mismatch.map(Failure::failed).or(report.failure);
        Ok(report)
    }
}

impl Draw {
    pub fn execute(self) -> Result<Report, Failure> {
        let mut reader = open(&self.recording)?;
        let output = self.output.unwrap_or_else(|| self.recording.with_extension("html"));
        Page::check_destination(&output).map_err(|error| Failure::refused_file(&output, error))?;
        let title = self.recording.file_name().unwrap_or_default().to_string_lossy();
        let saved = origami_record::report(&title, &mut reader).save(&output);
        saved.map_err(|error| Failure::failed(format!("{}: {error}", output.display())))?;

        let mut report = describe(&self.recording, reader.extent());
        report.json["page"] = output.display().to_string().into();
        report.line("page", output.display());
        Ok(report)
    }
}

fn open(path: &Path) -> Result<Reader, Failure> {
    Reader::open(path).map_err(|error| Failure::refused_file(path, error))
}

/// A cut file is as good as its length. A damaged one fails, though what was readable is shown.
fn describe(path: &Path, extent: &Extent) -> Report {
    let mut report = Report::new(json!({
        "ticks": extent.ticks,
        "dropped_ticks": extent.dropped_ticks,
        "starts_s": extent.span.map(|(first, _)| first.seconds()),
        "ends_s": extent.span.map(|(_, last)| last.seconds()),
        "complete": extent.end == End::Complete,
    }));
    report.line("recording", extent);
    if matches!(extent.end, End::Damaged(_)) {
        report.failure = Some(Failure::failed(format!("{} is {extent}", path.display())));
    }
    report
}

fn compare(comparison: &Comparison, report: &mut Report) {
    let Comparison { chunks, rms, joints, replan_steps: [recorded, other] } = comparison;
    let listed = joints.iter().map(|joint| {
        let at = joint.max_at.seconds();
        json!({ "joint": joint.name, "rms_rad": joint.rms, "max_rad": joint.max, "max_at_s": at })
    });
    report.json["difference"] = json!({
        "chunks": chunks,
        "rms_rad": rms,
        "replan_steps": { "recorded": recorded, "other": other },
        "joints": listed.collect::<Value>(),
    });
    report.line("other policy", format!("{:.1} mrad RMS from {chunks} recorded chunks", rms * 1e3));
    for joint in joints.iter().take(SHOWN_JOINTS).filter(|joint| joint.max > 0.0) {
        let (rms, max, at) = (joint.rms * 1e3, joint.max * 1e3, joint.max_at.seconds());
        report
            .line("", format!("{}: {rms:.1} mrad RMS, at most {max:.1} at {at:.1} s", joint.name));
    }
    report.line("replans after", format!("{other:.1} steps on average, against {recorded:.1}"));
}
