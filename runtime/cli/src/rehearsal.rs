//! Lets an operator practise on the simulator.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};
use origami_emulator::{Flaws, Imperfect};
use origami_robot::{Calibration, Description, Group, Robot, Time};
use origami_sim::{Mishap, Simulator, Unlucky};

use crate::report::Failure;

/// Long enough for every threshold, and short enough to be over before anybody resets.
const MISHAP_LENGTH: Duration = Duration::from_secs(1);

#[derive(Args, Default)]
#[command(next_help_heading = "Rehearsal on the simulator")]
pub struct Rehearsal {
    /// Treat the simulator or an emulator as hardware: it waits for a go, and faults wait for a reset
    #[arg(long, conflicts_with = "virtual_time")]
    as_hardware: bool,
    /// Stage a mishap for a second: frozen-arm, frozen-fingertip, frozen-camera, bad-frames,
    /// emergency-stop, device-fault or obstacle
    #[arg(long, value_name = "KIND@SECONDS", value_parser = parse)]
    mishap: Vec<(Mishap, Time)>,
    /// Plant errors in the simulator's senses, as `origami rig emulate` does
    #[arg(long, value_name = "FILE.json")]
    flaws: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    FrozenArm,
    FrozenFingertip,
    FrozenCamera,
    BadFrames,
    EmergencyStop,
    DeviceFault,
    Obstacle,
}

impl Rehearsal {
    pub fn stage(
        &self,
        simulator: Simulator,
        calibration: Option<Calibration>,
    ) -> Result<Box<dyn Robot>, Failure> {
        let add = |robot: Unlucky, &(mishap, at)| robot.with(mishap, at..at + MISHAP_LENGTH);
        let robot = self.mishap.iter().fold(Unlucky::new(simulator), add);
        let robot = Box::new(if self.as_hardware { robot.posing_as_hardware() } else { robot });
        if self.flaws.is_none() && calibration.is_none() {
            return Ok(robot);
        }
        let mut robot = Imperfect::new(robot, load_flaws(self.flaws.as_deref())?);
        robot.calibration = calibration;
        Ok(Box::new(robot))
    }

    /// The same for a robot that comes from a description.
    pub fn apply(&self, robot: &mut Description) -> Result<(), Failure> {
        if !self.mishap.is_empty() {
            return Err(Failure::refused("--mishap needs `--robot sim`; see `origami rig inject`"));
        }
        if self.flaws.is_some() {
            return Err(Failure::refused("--flaws needs `--robot sim`; see `origami rig emulate`"));
        }
        if self.as_hardware && !robot.hardware {
            (robot.hardware, robot.waives_real_time) = (true, true);
        }
        Ok(())
    }
}

pub fn load_flaws(path: Option<&Path>) -> Result<Flaws, Failure> {
    let load = |path| Flaws::load(path).map_err(|cause| Failure::refused_file(path, cause));
    path.map_or(Ok(Flaws::default()), load)
}

fn parse(text: &str) -> Result<(Mishap, Time), String> {
    let (kind, seconds) = text.split_once('@').ok_or("expected such as emergency-stop@3")?;
    let mishap = match Kind::from_str(kind, true)? {
        Kind::FrozenArm => Mishap::FrozenGroup(Group::LeftArm),
        Kind::FrozenFingertip => Mishap::FrozenFingertip(0),
        Kind::FrozenCamera => Mishap::FrozenCamera(0),
        Kind::BadFrames => Mishap::BadFrames,
        Kind::EmergencyStop => Mishap::EmergencyStop,
        Kind::DeviceFault => Mishap::DeviceFault,
        // It blocks the left elbow, through the thumb.
        Kind::Obstacle => Mishap::Obstacle { joint: 3, gap: 0.0, fingertip: Some(0) },
    };
    let seconds = seconds.parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds));
    Ok((mishap, Time::from_seconds(seconds.ok_or("the time must be seconds from 0 up")?)))
}
