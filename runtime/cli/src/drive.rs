//! What `demo`, `run` and `play` share: the loop's options, its live display and its summary.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use origami_executor::{Options, Progress, Summary};
use origami_robot::{Outcome, Robot, Source};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::npy::PendingTable;
use crate::report::{Failure, Report, milliseconds};

#[derive(Clone, Copy, ValueEnum)]
pub enum RobotChoice {
    /// The simulated North
    Sim,
}

#[derive(Args)]
pub struct DriveOptions {
    /// Brake and stop after this long; a torn sheet then no longer ends the run early
    #[arg(long, value_name = "N")]
    seconds: Option<f64>,
    /// Commands in a second, from the source's step rate to 1000 [default: the robot's]
    #[arg(long, value_name = "HZ")]
    rate: Option<f64>,
    /// Save what was sent, as f64 [ticks, joints]
    #[arg(long, value_name = "FILE.npy")]
    pub commands: Option<PathBuf>,
    /// Do not wait for the clock, and charge each plan a set latency, so that a run repeats exactly
    #[arg(long)]
    virtual_time: bool,
    /// What each plan is charged in virtual time
    #[arg(long, value_name = "MS", default_value_t = 100, requires = "virtual_time")]
    latency: u16,
}

impl DriveOptions {
    /// Runs to the end. `task` says how far the task has come, and `defaults` fills in the options.
    pub fn drive(
        &self,
        robot: &mut dyn Robot,
        mut source: Box<dyn Source>,
        defaults: Options,
        task: impl Fn() -> String,
    ) -> Result<(Report, Summary), Failure> {
        let create = |path| PendingTable::create(path).map_err(|e| Failure::refused_file(path, e));
        let table = self.commands.as_deref().map(create).transpose()?;
        let options = Options {
            seconds: self.seconds.or(defaults.seconds),
            outlast_failure: self.seconds.is_some(),
            control_rate_hz: self.rate,
            virtual_latency: Duration::from_millis(self.latency.into()),
            keep_commands: table.is_some(),
            ..defaults
        };
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, options.stop.clone()).map_err(Failure::failed)?;
        }

        let mut display = Display::new();
        let show = |progress: &Progress| display.show(progress, task());
        let summary = match self.virtual_time {
            true => origami_executor::run_virtual(robot, &mut *source, &options, show),
            false => origami_executor::run_real_time(robot, source, &options, show),
        }?;
        display.bar.finish_and_clear();

        let mut report = summarise(&summary);
        if let Some(Err(error)) =
            table.map(|table| table.write(&summary.commands, robot.description().joints.len()))
        {
            report
                .failure
                .get_or_insert(Failure::failed(format!("cannot save the commands: {error}")));
        }
        Ok((report, summary))
    }
}

/// One live line on a terminal. Elsewhere, a line whenever the task advances.
struct Display {
    bar: ProgressBar,
    task: String,
}

impl Display {
    fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("a fixed template");
        Self { bar: ProgressBar::new_spinner().with_style(style), task: String::new() }
    }

    fn show(&mut self, progress: &Progress, task: String) {
        let Progress { time, replans, missed_ticks, latency, .. } = *progress;
        let latency = latency.map_or(0.0, milliseconds);
        let line = format!(
            "{:5.1} s  {task}  {replans} plans, the last in {latency:.0} ms  {missed_ticks} missed ticks",
            time.seconds()
        );
        if self.bar.is_hidden() && task != self.task {
            eprintln!("{line}");
        }
        self.task = task;
        self.bar.set_message(line);
    }
}

fn summarise(summary: &Summary) -> Report {
    let outcome = match summary.outcome {
        Outcome::Success => "success",
        Outcome::Failure => "failure",
        Outcome::Timeout => "timeout",
        Outcome::Fault => "fault",
    };
    let held = summary.held_at_limit.iter().map(|joint| (&joint.name, joint.time.as_secs_f64()));
    let held_json: Vec<_> =
        held.clone().map(|(joint, s)| json!({ "joint": joint, "seconds": s })).collect();
    let Summary { ticks, missed_ticks, replans, pauses, control_rate_hz, .. } = *summary;
    let mut report = Report::new(json!({
        "outcome": outcome,
        "fault": summary.fault,
        "seconds": summary.time.seconds(),
        "rate_hz": control_rate_hz,
        "ticks": ticks,
        "missed_ticks": missed_ticks,
        "replans": replans,
        "pauses": pauses,
        "held_at_limit": held_json,
    }));
    report.line("outcome", format!("{outcome} after {:.1} s", summary.time.seconds()));
    report.line("ticks", format!("{ticks} at {control_rate_hz} Hz, {missed_ticks} missed"));
    report.line("plans", replans);
    if let Some(latency) = summary.latency {
        report.latency(latency);
    }
    if pauses > 0 {
        let seconds = summary.paused.as_secs_f64();
        report.line("pauses", format!("{pauses}, {seconds:.1} s in all: plans came too late"));
    }
    for (index, (joint, seconds)) in held.enumerate() {
        report.line(if index == 0 { "at a limit" } else { "" }, format!("{joint}, {seconds:.2} s"));
    }
    report.failure = summary.fault.as_ref().map(Failure::failed);
    report
}
