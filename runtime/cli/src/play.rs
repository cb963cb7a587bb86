use std::path::PathBuf;

use clap::Args;
use origami_executor::{Options, Playback};
use origami_sim::Simulator;
use serde_json::json;

use crate::drive::DriveOptions;
use crate::npy;
use crate::report::{Failure, Report};
use crate::robot::RobotChoice;

#[derive(Args)]
pub struct Play {
    /// f32 or f64 [steps, joints]: absolute radians, in the robot's joint order
    #[arg(value_name = "ACTIONS.npy")]
    actions: PathBuf,
    /// The robot to drive. The simulator starts at the first row, with no bench
    #[arg(long, value_name = "sim|FILE.toml")]
    robot: RobotChoice,
    #[command(flatten)]
    drive: DriveOptions,
}

impl Play {
    pub fn execute(self) -> Result<Report, Failure> {
        let described = self.robot.description()?;
        let path = &self.actions;
        let rows =
            npy::read(path, described.joints.len()).map_err(|e| Failure::refused_file(path, e))?;
        self.drive.check_outputs(path)?;

        // A real robot cannot stand outside its range, wherever the recording's targets lie.
        let start = described.joints.iter().zip(&rows);
        let start: Vec<_> =
            start.map(|(j, angle)| angle.clamp(j.limits.lower, j.limits.upper)).collect();
        let seconds = (rows.len() / described.joints.len()) as f64 / Playback::RATE_HZ;
        let recording =
            Playback::new(&described, rows).map_err(|e| Failure::refused_file(path, e))?;
        let mut robot =
            self.robot.open_for_playback(&self.drive, || Simulator::without_bench(&start))?.robot;
        let source = json!({ "actions": path.display().to_string() });
        let defaults = Options { prime: true, source, ..Options::default() };
        let task = || format!("of {seconds:.1} s");
        Ok(self.drive.drive(&mut *robot, Box::new(recording), defaults, task)?.0)
    }
}
