//! `origami rig`: the emulator, the scenarios, and looking at a robot without moving it.

mod capture;
mod emulate;
mod suite;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use clap::{Args, Subcommand};
use origami_setup::RobotFile;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::report::{Failure, Report};

#[derive(Subcommand)]
pub enum Rig {
    /// Be the devices' side of the wire protocols, on the simulator
    Emulate(emulate::Emulate),
    /// Break, delay or press something in a running emulator
    Inject(emulate::Inject),
    /// Run the scenarios on the emulator or on hardware, and write JUnit XML and a page
    Run(suite::Run),
    /// Show a robot's live state, and send nothing
    Watch(watch::Watch),
    /// Save what the devices send, and list what does not decode
    Capture(capture::Capture),
}

impl Rig {
    pub fn execute(self) -> Result<Report, Failure> {
        match self {
            Self::Emulate(emulate) => emulate.execute(),
            Self::Inject(inject) => inject.execute(),
            Self::Run(run) => run.execute(),
            Self::Watch(watch) => watch.execute(),
            Self::Capture(capture) => capture.execute(),
        }
    }
}

#[derive(Args)]
struct Target {
    /// The robot's description
    #[arg(long, value_name = "FILE.toml")]
    robot: PathBuf,
}

impl Target {
    fn load(&self) -> Result<RobotFile, Failure> {
        crate::robot::load(&self.robot)
    }
}

/// A flag that Ctrl-C and its kin set, in place of ending the process.
pub fn stop_flag() -> Result<Arc<AtomicBool>, Failure> {
    let stop = Arc::default();
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        signal_hook::flag::register(signal, Arc::clone(&stop)).map_err(Failure::failed)?;
    }
    Ok(stop)
}

/// Says whether to go on: until a signal, or for `seconds` from now.
pub fn countdown(stop: Arc<AtomicBool>, seconds: Option<f64>) -> impl Fn() -> bool {
    let (start, seconds) = (Instant::now(), seconds.unwrap_or(f64::INFINITY));
    move || !stop.load(Ordering::Relaxed) && start.elapsed().as_secs_f64() < seconds
}

pub fn seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text.parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0);
    seconds.ok_or("expected seconds, above zero")
}
