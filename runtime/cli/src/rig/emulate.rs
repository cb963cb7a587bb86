use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use clap::Args;
use origami_emulator::{Emulator, INJECTIONS, Layout, Remote, RemoteError, Settings, Status};
use origami_force_torque::Maker;
use origami_record::PendingFile;
use origami_setup::{EMULATED, emulated_robot};
use serde_json::json;

use super::{Target, stop_flag};
use crate::rehearsal::load_flaws;
use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Emulate {
    /// north, north-hands (North with both hands driven directly) or hand
    #[arg(default_value = "north")]
    layout: Layout,
    /// Where to write its description, once it is listening
    #[arg(short, long, value_name = "FILE.toml", default_value = "emulator.toml")]
    output: PathBuf,
    /// This machine's address, for the devices. Whoever can reach it can control the emulator
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST)]
    address: Ipv4Addr,
    /// The address of the machine that runs the drivers [default: the same]
    #[arg(long, value_name = "IP")]
    host: Option<Ipv4Addr>,
    /// Add a load cell on a pseudo-terminal: bota or robotous
    #[arg(long, value_name = "MAKER")]
    load_cell: Option<Maker>,
    /// Picks the sheet's pose, and which messages are lost
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// Plant errors in its senses, for `origami calibrate` to find
    #[arg(long, value_name = "FILE.json")]
    flaws: Option<PathBuf>,
}

impl Emulate {
    pub fn execute(self) -> Result<Report, Failure> {
        let Self { layout, output, address, host, load_cell, seed, flaws } = self;
        let flaws = load_flaws(flaws.as_deref())?;
        let settings = Settings { layout, address, host: host.unwrap_or(address), load_cell, seed };
        if address.is_unspecified() || settings.host.is_unspecified() {
            return Err(Failure::refused("0.0.0.0 is no address that a driver could be given"));
        }
        if output.is_file()
            && !fs::read(&output).is_ok_and(|it| it.starts_with(EMULATED.as_bytes()))
        {
            return Err(Failure::refused_file(&output, "it exists, and is not an emulator's"));
        }
        let refused = |error| Failure::refused_file(&output, error);
        let (file, stop) = (PendingFile::create(&output).map_err(refused)?, stop_flag()?);
        let emulator = Emulator::open(settings, flaws).map_err(Failure::failed)?;
        let text = emulated_robot(&settings, emulator.load_cell_port().as_deref());
        file.commit_with(text).map_err(refused)?;
        eprintln!("emulating at {address} until Ctrl-C; use it with --robot {}", output.display());
        Ok(summarise(emulator.run(&stop).map_err(Failure::failed)?))
    }
}

#[derive(Args)]
#[command(after_help = INJECTIONS)]
pub struct Inject {
    #[command(flatten)]
    target: Target,
    /// One of the lines below
    #[arg(required = true, allow_negative_numbers = true)]
    injection: Vec<String>,
}

impl Inject {
    pub fn execute(self) -> Result<Report, Failure> {
        let no_emulator = Failure::refused_file(&self.target.robot, "it describes no emulator");
        let address = self.target.load()?.emulator.ok_or(no_emulator)?;
        match Remote::connect(address).and_then(|mut it| it.inject(&self.injection.join(" "))) {
            Ok(status) => Ok(summarise(status)),
            Err(error @ RemoteError::Refused(_)) => Err(Failure::refused(error)),
            Err(error) => Err(Failure::failed(error)),
        }
    }
}

fn summarise(status: Status) -> Report {
    let mut report = Report::new(json!(status));
    let outcome = status.outcome.map_or("under way", |outcome| outcome.name());
    report.line("bench", format!("{outcome}, {} creases", status.creases));
    report.line("commands", status.commands);
    report.line("resumed", format!("at most {:.4} rad from the pose", status.resume_gap));
    report
}
