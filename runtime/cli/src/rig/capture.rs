use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::thread;

use clap::Args;
use origami_eval::capture::{Recorder, Rejects, review};
use origami_force_torque::Sensor;
use origami_link::{Access, POLL, Tap};
use origami_setup::RobotFile;
use serde_json::json;

use super::{countdown, seconds, stop_flag};
use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Capture {
    /// The capture. Without --robot, one that exists is only replayed through the codecs
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Listen to this robot first. Nothing is sent to it; its load cell is told to stream
    #[arg(long, value_name = "FILE.toml")]
    robot: Option<PathBuf>,
    /// For how long. North's cameras take about 50 MB a second
    #[arg(long, value_name = "N", default_value_t = 10.0, value_parser = seconds, requires = "robot")]
    seconds: f64,
}

impl Capture {
    pub fn execute(self) -> Result<Report, Failure> {
        let Some(robot) = &self.robot else { return summarise(&self.file) };
        let robot = crate::robot::load(robot)?;
        let recorder = File::create_new(&self.file).and_then(Recorder::start);
        let recorder = recorder.map_err(|error| Failure::refused_file(&self.file, error))?;
        // What made a device fail to open is the traffic that is most worth keeping.
        let listened = self.listen(&robot, recorder.tap());
        let saved = recorder.finish();
        let mut report = summarise(&self.file)?;
        let dropped =
            saved.map_err(|error| Failure::failed(format!("cannot save it all: {error}")))?;
        report.json["dropped"] = dropped.into();
        report.line("dropped", format!("{dropped}, for a slow disk"));
        report.failure = listened.err().or(report.failure);
        Ok(report)
    }

    fn listen(&self, robot: &RobotFile, tap: Tap) -> Result<(), Failure> {
        let _robot = robot.open(&Access { may_send: false, tap: tap.clone() })?;
        let access = Access { may_send: true, tap };
        let cell = robot.load_cell.as_ref().map(|cell| Sensor::open(cell, &access));
        let _cell = cell.transpose().map_err(Failure::failed)?;
        let goes_on = countdown(stop_flag()?, Some(self.seconds));
        while goes_on() {
            thread::sleep(POLL);
        }
        Ok(())
    }
}

fn summarise(path: &Path) -> Result<Report, Failure> {
    let review = File::open(path).and_then(|file| review(BufReader::new(file)));
    let review = review.map_err(|error| Failure::refused_file(path, error))?;
    let mut report = Report::new(json!(review));
    let end = if review.is_cut_off { ", where it is cut off" } else { "" };
    report.line("length", format!("{:.1} s{end}", review.seconds));
    for (name, tally) in &review.streams {
        report.lines.push(format!(
            "{name}: {} messages, {} did not decode",
            tally.messages, tally.undecoded
        ));
        for (reason, Rejects { count, offset, length }) in &tally.reasons {
            report
                .lines
                .push(format!("  {count} × {reason}; the first is {length} bytes at {offset}"));
        }
    }
    let undecoded: u64 = review.streams.values().map(|tally| tally.undecoded).sum();
    if review.streams.is_empty() {
        report.failure = Some(Failure::failed("nothing was heard"));
    } else if undecoded > 0 {
        report.failure = Some(Failure::failed(format!("{undecoded} messages did not decode")));
    }
    Ok(report)
}
