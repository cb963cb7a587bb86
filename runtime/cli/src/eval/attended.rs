//! Trials on a robot, each a run of its own, which an operator starts and judges.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{Args, Parser};
use origami_eval::trials::{Attended, Contender, Ledger, Loaded, Referee, Turn};
use origami_executor::Options;
use origami_policy::PolicySource;
use origami_sim::{CREASES, Simulator};
use serde_json::{Value, json};

use crate::drive::DriveOptions;
use crate::report::Failure;
use crate::robot::RobotChoice;

const SECONDS: f64 = 120.0;
/// Options of `run` that a trial sets by itself, or that would make it no trial.
const RESERVED: [&str; 7] =
    ["--seconds", "--rate", "--record", "--overwrite", "--commands", "--shadow", "--virtual-time"];

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "On a robot, with an operator")]
pub struct AttendedOptions {
    /// Who scores the trials [default: operator]
    #[arg(long, value_name = "NAME")]
    judge: Option<String>,
    /// How many folds the task has [default: 6]
    #[arg(long, value_name = "N", value_parser = super::folds())]
    folds: Option<usize>,
    /// Rehearse: treat the simulator or an emulator as hardware
    #[arg(long)]
    pub as_hardware: bool,
    /// Listen for `origami ctl` here
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Options of `origami run` for every trial, such as --speed 0.5
    #[arg(last = true, value_name = "RUN OPTIONS")]
    run: Vec<String>,
}

/// The trials of one sitting.
pub struct Session<'a> {
    options: &'a AttendedOptions,
    robot: &'a RobotChoice,
    seconds: f64,
    rate: Option<f64>,
    pub folds: usize,
    /// Set by a signal, during a trial or between two.
    stop: Arc<AtomicBool>,
}

#[derive(Parser)]
#[command(name = "origami eval --", no_binary_name = true)]
struct RunOptions {
    #[command(flatten)]
    drive: DriveOptions,
}

impl AttendedOptions {
    /// Whether any of these options was given.
    pub fn is_used(&self) -> bool {
        *self != Self::default()
    }

    pub fn session<'a>(
        &'a self,
        robot: &'a RobotChoice,
        seconds: Option<f64>,
        rate: Option<f64>,
    ) -> Result<Session<'a>, Failure> {
        let mut names = self.run.iter().filter_map(|option| option.split('=').next());
        if let Some(name) = names.find(|name| RESERVED.contains(name)) {
            return Err(Failure::refused(format!("{name} cannot follow `--` in a trial")));
        }
        let (seconds, folds) = (seconds.unwrap_or(SECONDS), self.folds.unwrap_or(CREASES));
        let session = Session { options: self, robot, seconds, rate, folds, stop: Arc::default() };
        robot.check_calibrated(&session.drive_options(Vec::new())?)?;
        Ok(session)
    }
}

impl Session<'_> {
    /// What its trials' results depend on.
    pub fn facts(&self) -> Value {
        let AttendedOptions { as_hardware, run, .. } = self.options;
        let run = run.join(" ");
        json!({ "seconds": self.seconds, "rate_hz": self.rate, "as_hardware": as_hardware, "run": run })
    }

    /// Runs `turns`, of `total` trials in all, until the operator or a signal stops it.
    pub fn run(
        &self,
        contenders: &[Contender],
        turns: &[Turn],
        total: u64,
        ledger: &mut Ledger,
    ) -> Result<(), Failure> {
        let players = contenders.iter().map(Contender::load).collect::<Result<Vec<_>, _>>()?;
        for &turn in turns {
            let (player, recording) =
                (&players[turn.policy], &ledger.recordings()?.of(turn.number));
            let (policy, seconds) = (&player.contender.name, self.seconds);
            let judge = self.options.judge.as_deref().unwrap_or("operator");
            let attended = Attended { turn, policy, judge, seconds, recording };
            if let Some(finished) = attended.conclude(None)? {
                eprintln!("trial {} was recovered from its recording", turn.number);
                ledger.add(finished)?;
                continue;
            }
            // The policy is not named, so that the operator judges blind.
            eprintln!("\ntrial {} of {total}: lay out start state {}", turn.number, turn.start);
            let (referee, fault) = self.play(player, &attended)?;
            let Some(finished) = attended.conclude(Some(referee.tally()))? else {
                return fault.map_or(Ok(()), |fault| Err(Failure::failed(fault)));
            };
            let (outcome, seconds) = (finished.trial.outcome.name(), finished.trial.seconds);
            ledger.add(finished)?;
            eprintln!("trial {}: {outcome} after {seconds:.1} s", turn.number);
            if referee.was_dismissed() || self.stop.load(Ordering::Relaxed) {
                break;
            }
        }
        Ok(())
    }

    /// Gives the referee of the run, and the cause if it ended in a fault.
    fn play(
        &self,
        player: &Loaded<'_>,
        trial: &Attended<'_>,
    ) -> Result<(Referee, Option<String>), Failure> {
        // A recording that is there already has no go in it.
        let record = ["--overwrite".into(), "--record".into(), trial.recording.into()];
        let drive = self.drive_options(record.into())?;
        let start = trial.turn.start;
        let policy = player.policy(start).expect("the teacher is only for virtual time");
        let mut robot = self.robot.open(&drive, || Simulator::with_bench(start))?.robot;
        let source = PolicySource::new(policy, robot.description()).map_err(Failure::refused)?;
        let mut facts = player.contender.facts();
        facts["seed"] = start.into();
        let options = Options { source: facts, stop: Arc::clone(&self.stop), ..Options::default() };
        let referee = Referee::new(options.console.clone(), self.seconds);
        let task = || format!("{} of {} folds", referee.watch(), self.folds);
        let (_, summary) = drive.drive(&mut *robot, Box::new(source), options, task)?;
        if let Some(error) = summary.recording.and_then(|saved| saved.error) {
            eprintln!("warning: the trial counts, but its recording is incomplete: {error}");
        }
        Ok((referee, summary.fault))
    }

    fn drive_options(&self, mut words: Vec<OsString>) -> Result<DriveOptions, Failure> {
        let AttendedOptions { as_hardware, socket, run, .. } = self.options;
        words.extend(as_hardware.then(|| "--as-hardware".into()));
        words.extend(self.rate.map(|rate| format!("--rate={rate}").into()));
        words.extend(socket.iter().flat_map(|path| ["--socket".into(), path.into()]));
        words.extend(run.iter().map(OsString::from));
        let parsed = RunOptions::try_parse_from(words).map_err(|error| error.to_string());
        Ok(parsed.map_err(|text| Failure::refused(text.trim_start_matches("error: ")))?.drive)
    }
}
