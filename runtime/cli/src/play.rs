use std::fs;
use std::path::PathBuf;

use clap::Args;
use origami_executor::{Options, Playback};
use origami_robot::Description;
use origami_sim::Simulator;

use crate::drive::{DriveOptions, RobotChoice};
use crate::npy;
use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Play {
    /// f32 or f64 [steps, joints]: absolute radians, in the robot's joint order
    #[arg(value_name = "ACTIONS.npy")]
    actions: PathBuf,
    /// The robot to drive. The simulator starts at the first row, with no bench
    #[arg(long, ignore_case = true)]
    robot: RobotChoice,
    #[command(flatten)]
    drive: DriveOptions,
}

impl Play {
    pub fn execute(self) -> Result<Report, Failure> {
        let RobotChoice::Sim = self.robot;
        let north = Description::north();
        let path = &self.actions;
        let rows =
            npy::read(path, north.joints.len()).map_err(|e| Failure::refused_file(path, e))?;
        let saved_as = self.drive.commands.as_ref().and_then(|path| fs::canonicalize(path).ok());
        if saved_as.is_some() && saved_as == fs::canonicalize(path).ok() {
            return Err(Failure::refused_file(path, "--commands would overwrite the recording"));
        }

        // A real robot cannot stand outside its range, wherever the recording's targets lie.
        let start = north.joints.iter().zip(&rows);
        let start: Vec<_> =
            start.map(|(j, angle)| angle.clamp(j.limits.lower, j.limits.upper)).collect();
        let seconds = (rows.len() / north.joints.len()) as f64 / Playback::RATE_HZ;
        let recording = Playback::new(&north, rows).map_err(|e| Failure::refused_file(path, e))?;
        let mut robot = Simulator::without_bench(&start);
        let defaults = Options { prime: true, ..Options::default() };
        let task = || format!("of {seconds:.1} s");
        Ok(self.drive.drive(&mut robot, Box::new(recording), defaults, task)?.0)
    }
}
