//! Choosing a robot, and printing and checking descriptions.

use std::convert::Infallible;
use std::env;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::Args;
use origami_emulator::Layout;
use origami_link::Access;
use origami_robot::{Description, Group, Groups, Robot};
use origami_setup::{CalibrationFile, DeviceError, Identity, RobotFile, built_in_robot};
use origami_sim::Simulator;
use serde_json::json;

use crate::drive::DriveOptions;
use crate::report::{Failure, Report};

const UNCALIBRATED: &str = "it has no calibration, so a policy may not move it; make one with \
    `origami calibrate`, starting with `joints`, or add --no-calibration if it needs none";

#[derive(Clone)]
pub enum RobotChoice {
    Sim,
    File(PathBuf),
}

impl FromStr for RobotChoice {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(if text.eq_ignore_ascii_case("sim") { Self::Sim } else { Self::File(text.into()) })
    }
}

/// A robot that is open.
pub struct Opened {
    pub robot: Box<dyn Robot>,
    /// Follows the creases pressed, where there is a simulated bench.
    pub creases: Option<Box<dyn Fn() -> usize>>,
}

impl RobotChoice {
    /// Contacts nothing.
    pub fn description(&self) -> Result<Description, Failure> {
        match self {
            Self::Sim => Ok(Description::north()),
            Self::File(path) => Ok(load(path)?.description),
        }
    }

    /// Refuses real hardware that a policy would move with no calibration. Contacts nothing.
    pub fn check_calibrated(&self, drive: &DriveOptions) -> Result<(), Failure> {
        let Self::File(path) = self else { return Ok(()) };
        match lacks_calibration(&load(path)?, drive) {
            true => Err(Failure::refused_file(path, UNCALIBRATED)),
            false => Ok(()),
        }
    }

    /// Opens it for a policy.
    pub fn open(
        &self,
        drive: &DriveOptions,
        simulator: impl FnOnce() -> Simulator,
    ) -> Result<Opened, Failure> {
        match self {
            // A freshly flashed module's service has to come up, so it says why it cannot arm.
            Self::File(path) if is_service() && lacks_calibration(&load(path)?, drive) => {
                open_devices(path, drive, Some(UNCALIBRATED))
            }
            _ => {
                self.check_calibrated(drive)?;
                self.open_for_playback(drive, simulator)
            }
        }
    }

    /// Opens it for motion that does not depend on its senses, and so needs no calibration.
    pub fn open_for_playback(
        &self,
        drive: &DriveOptions,
        simulator: impl FnOnce() -> Simulator,
    ) -> Result<Opened, Failure> {
        match self {
            Self::Sim => open_simulator(simulator(), drive),
            Self::File(path) => open_devices(path, drive, None),
        }
    }
}

fn is_service() -> bool {
    env::var_os("NOTIFY_SOCKET").is_some()
}

/// As with real-time priority, an emulator is excused even where it poses as hardware.
fn lacks_calibration(file: &RobotFile, drive: &DriveOptions) -> bool {
    let is_excused = file.emulator.is_some() || drive.shadow || drive.no_calibration;
    file.calibration.is_none() && drive.calibration.is_none() && !is_excused
}

fn open_simulator(simulator: Simulator, drive: &DriveOptions) -> Result<Opened, Failure> {
    let progress = simulator.progress();
    let load = |path| {
        drive.check_outputs(path)?;
        let file = CalibrationFile::load(path, &Identity::simulator(), &Description::north());
        file.map(|file| file.calibration).map_err(Failure::refused)
    };
    let calibration = drive.calibration.as_deref().map(load).transpose()?;
    let robot = drive.rehearsal.stage(simulator, calibration)?;
    Ok(Opened { robot, creases: Some(Box::new(move || progress.creases_done())) })
}

fn open_devices(
    path: &Path,
    drive: &DriveOptions,
    objection: Option<&'static str>,
) -> Result<Opened, Failure> {
    let mut file = load(path)?;
    drive.check_outputs(path)?;
    if drive.virtual_time {
        return Err(Failure::refused("--virtual-time needs `--robot sim`"));
    }
    drive.rehearsal.apply(&mut file.description)?;
    let found = file.calibration.take().filter(|_| !drive.no_calibration);
    file.calibration = drive.calibration.clone().or(found);
    match &file.calibration {
        Some(path) => {
            drive.check_outputs(path)?;
            eprintln!("calibration: {}", path.display());
        }
        None => eprintln!("calibration: none"),
    }
    let may_send = !drive.shadow && objection.is_none();
    let mut robot = file.open(&Access { may_send, ..Access::default() })?;
    robot.objection = objection;
    let creases = robot.creases().map(|creases| Box::new(creases) as _);
    Ok(Opened { robot: Box::new(robot), creases })
}

pub fn load(path: &Path) -> Result<RobotFile, Failure> {
    if !path.exists() {
        let cause = "no such robot; give a description such as `origami describe north` prints";
        return Err(Failure::refused_file(path, cause));
    }
    RobotFile::load(path).map_err(|error| Failure::refused_file(path, error))
}

/// Those that `--only` names. The body can swing the whole robot, so it moves only when it is named.
pub fn groups_to_move(robot: &Description, only: &[Group]) -> Result<Groups, Failure> {
    match only.iter().find(|&&group| !robot.groups().contains(group)) {
        Some(group) => Err(Failure::refused(format!("the robot has no group `{group}`"))),
        None if only.is_empty() => {
            Ok(robot.groups().iter().filter(|&group| group != Group::Body).collect())
        }
        None => Ok(only.iter().copied().collect()),
    }
}

impl From<DeviceError> for Failure {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::Calibration(_) | DeviceError::Tare => Self::refused(error),
            _ => Self::failed(error),
        }
    }
}

#[derive(Args)]
pub struct Describe {
    /// north, north-hands or hand prints a description to edit; a file is checked and summed up
    #[arg(value_name = "NAME|FILE.toml")]
    robot: String,
}

impl Describe {
    pub fn execute(self) -> Result<Report, Failure> {
        let path = Path::new(&self.robot);
        match self.robot.parse::<Layout>() {
            Ok(layout) => {
                let text = built_in_robot(layout);
                let lines = text.lines().map(String::from).collect();
                Ok(Report { lines, ..Report::new(json!({ "toml": text })) })
            }
            Err(names) if !path.exists() => {
                Err(Failure::refused_file(path, format!("there is no such file, and {names}")))
            }
            Err(_) => summarise(&load(path)?),
        }
    }
}

fn summarise(file: &RobotFile) -> Result<Report, Failure> {
    let robot = &file.description;
    let mut report = Report::new(json!(robot));
    let kind = if robot.hardware { "hardware" } else { "emulated" };
    report.line("robot", format!("{}, {kind}, at {} Hz", robot.name, robot.control_rate_hz));
    let groups: Vec<_> = robot.groups().iter().map(Group::name).collect();
    report.line("joints", format!("{}: {}", robot.joints.len(), groups.join(", ")));
    report.line("fingertips", robot.fingertips.len());
    report.line("cameras", robot.cameras.join(", "));
    let calibrated = file.load_calibration()?.map(|it| {
        let counts = [it.joints.len(), it.fingertips.len(), it.cameras.len(), it.lags.len()];
        let [joints, fingertips, cameras, lags] = counts;
        format!("{joints} joints, {fingertips} fingertips, {cameras} cameras, {lags} lags")
    });
    report.line("calibration", calibrated.as_deref().unwrap_or("none"));
    Ok(report)
}
