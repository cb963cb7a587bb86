//! What `demo`, `run` and `play` share: the loop's options and the operator's controls.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use clap::Args;
use origami_executor::{Destination, Options, Progress, Summary};
use origami_robot::{Group, Groups, Robot, Source};
use origami_setup::Remote;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::flag;
use signal_hook::low_level::signal_name;

use crate::display::Display;
use crate::keyboard::{self, Keyboard};
use crate::npy::PendingTable;
use crate::rehearsal::Rehearsal;
use crate::report::{Failure, Report};
use crate::summary::summarise;
use crate::systemd::Notifier;

#[derive(Args, Default)]
pub struct DriveOptions {
    /// Brake and stop after this long; a torn sheet then no longer ends the run early
    #[arg(long, value_name = "N")]
    seconds: Option<f64>,
    /// Commands in a second, from the source's step rate to 1000 [default: the robot's]
    #[arg(long, value_name = "HZ")]
    rate: Option<f64>,
    /// Record the run, for `replay`, `report` and Foxglove
    #[arg(long, value_name = "FILE.mcap")]
    record: Option<PathBuf>,
    /// Let --record replace a file that exists
    #[arg(long, requires = "record")]
    overwrite: bool,
    /// Where each fault saves its last 10 s [default: ~/.local/state/origami/faults]
    #[arg(long, value_name = "FOLDER")]
    faults: Option<PathBuf>,
    /// Save what was sent, as f64 [ticks, joints]
    #[arg(long, value_name = "FILE.npy")]
    commands: Option<PathBuf>,
    /// Run the sensors and the policy, and send nothing
    #[arg(long)]
    pub shadow: bool,
    /// Slow the motion to this share of its speed, from 0.01 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 1.0)]
    speed: f64,
    /// Move only these: left_arm, left_hand, right_arm, right_hand, body, neck
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    only: Vec<Group>,
    /// The robot's calibration [default: NAME.calibration.json beside NAME.toml, if it exists]
    #[arg(long, value_name = "FILE.json")]
    pub calibration: Option<PathBuf>,
    /// Take the robot's senses as they read. A policy needs this to move uncalibrated hardware
    #[arg(long, conflicts_with = "calibration")]
    pub no_calibration: bool,
    /// Listen for `origami ctl` here [default: $ORIGAMI_SOCKET, or in this user's runtime folder]
    #[arg(long, value_name = "PATH", conflicts_with = "virtual_time")]
    socket: Option<PathBuf>,
    /// Pin the control loop to this processor [default: the last, for hardware]
    #[arg(long, value_name = "N", conflicts_with = "virtual_time")]
    cpu: Option<usize>,
    /// Do not wait for the clock, and charge each plan a set latency, so that a run repeats exactly
    #[arg(long)]
    pub virtual_time: bool,
    /// What each plan is charged in virtual time
    #[arg(long, value_name = "MS", default_value_t = 100, requires = "virtual_time")]
    latency: u16,
    #[command(flatten)]
    pub rehearsal: Rehearsal,
}

impl DriveOptions {
    /// For a calibration's own motion. The simulator does not wait, and plans at every step.
    pub fn for_calibration(is_simulated: bool, only: Groups, record: Option<PathBuf>) -> Self {
        let only = only.iter().collect();
        Self { speed: 1.0, virtual_time: is_simulated, only, record, ..Self::default() }
    }

    /// Refuses outputs that would destroy something, before any time is spent on loading.
    pub fn check_outputs(&self, input: &Path) -> Result<(), Failure> {
        let [record, commands] = [&self.record, &self.commands].map(Option::as_deref);
        for (flag, output) in [("--record", record), ("--commands", commands)] {
            if output.is_some_and(|output| is_same_file(output, input)) {
                return Err(Failure::refused_file(input, format!("{flag} would overwrite it")));
            }
        }
        match record {
            Some(path) if commands.is_some_and(|commands| is_same_file(path, commands)) => {
                Err(Failure::refused_file(path, "--commands would overwrite the recording"))
            }
            Some(path) if path.exists() && !self.overwrite => {
                Err(Failure::refused_file(path, "it exists; add --overwrite to replace it"))
            }
            _ => Ok(()),
        }
    }

    /// Runs to the end. `task` says how far the task has come, and `defaults` fills in the options.
    pub fn drive(
        &self,
        robot: &mut dyn Robot,
        mut source: Box<dyn Source>,
        defaults: Options,
        task: impl Fn() -> String,
    ) -> Result<(Report, Summary), Failure> {
        let table = self.commands.as_deref().map(PendingTable::create).transpose()?;
        let options = self.options(defaults);
        let signal = catch_signals(&options).map_err(Failure::failed)?;

        let is_hardware = robot.description().hardware;
        let mut display = Display::new(is_hardware);
        let mut summary = if self.virtual_time {
            let show = |progress: &Progress| display.show(progress, task());
            origami_executor::run_virtual(robot, &mut *source, &options, show)
        } else {
            let _controls = self.open_controls(&options, is_hardware && !self.shadow, &display)?;
            let mut systemd = Notifier::default();
            let show = |progress: &Progress| {
                systemd.report(progress);
                display.show(progress, task());
            };
            origami_executor::run_real_time(robot, source, &options, show)
        }?;
        drop(display);

        let signal = signal_name(signal.load(Ordering::Relaxed) as i32);
        if let Some((fault, signal)) = summary.fault.as_mut().zip(signal) {
            *fault += &format!(" (ended by {signal})");
        }
        let mut report = summarise(&summary);
        let joints = robot.description().joints.len();
        if let Some(Err(failure)) = table.map(|table| table.write(&summary.commands, joints)) {
            report.failure.get_or_insert(failure);
        }
        Ok((report, summary))
    }

    fn options(&self, defaults: Options) -> Options {
        let overwrite = self.overwrite;
        Options {
            seconds: self.seconds.or(defaults.seconds.map(|it| it / self.speed.abs().max(1e-3))),
            outlast_failure: self.seconds.is_some(),
            control_rate_hz: self.rate,
            virtual_latency: Duration::from_millis(self.latency.into()),
            keep_commands: self.commands.is_some(),
            shadow: self.shadow,
            speed: self.speed,
            only: (!self.only.is_empty()).then(|| self.only.iter().copied().collect()),
            cpu: self.cpu,
            record: self.record.clone().map(|path| Destination { path, overwrite }),
            fault_folder: Some(self.faults.clone().unwrap_or_else(default_fault_folder)),
            ..defaults
        }
    }

    /// A run that needs no operator does without a socket that it was not given and cannot have.
    fn open_controls(
        &self,
        options: &Options,
        is_attended: bool,
        display: &Display,
    ) -> Result<(Option<Remote>, Option<Keyboard>), Failure> {
        let path = self.socket.clone().unwrap_or_else(Remote::default_path);
        let remote = match Remote::listen(&path, options.console.clone()) {
            Err(error) if is_attended || self.socket.is_some() => {
                let cause = format!("cannot listen for `origami ctl`: {error}; see --socket");
                return Err(Failure::refused_file(&path, cause));
            }
            listening => listening.ok(),
        };
        let keyboard = Keyboard::listen(options.console.clone());
        if is_attended {
            display.print(&format!("nothing moves before `origami ctl go` at {}", path.display()));
            keyboard.iter().for_each(|_| display.print(keyboard::HELP));
        }
        Ok((remote, keyboard))
    }
}

/// Has every signal that asks for an end brake the robot first, and keeps the last one's number.
fn catch_signals(options: &Options) -> std::io::Result<Arc<AtomicUsize>> {
    let last = Arc::default();
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        flag::register_usize(signal, Arc::clone(&last), signal as usize)?;
        flag::register(signal, options.stop.clone())?;
    }
    // A recording that outgrows its limit must fail as on a full disk, not kill the process.
    flag::register(SIGXFSZ, Arc::default())?;
    Ok(last)
}

fn default_fault_folder() -> PathBuf {
    let folder = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = || Some(env::home_dir()?.join(".local/state"));
    let shared = || folder("XDG_STATE_HOME").or_else(home).unwrap_or_else(env::temp_dir);
    // systemd sets the first for a service.
    folder("STATE_DIRECTORY").unwrap_or_else(|| shared().join("origami")).join("faults")
}

/// Whether two paths name one file, which need not exist yet.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    resolved(a).is_some_and(|a| Some(a) == resolved(b))
}

fn resolved(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().or_else(|| {
        let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
        Some(folder.join(path.file_name()?))
    })
}
