//! `origami calibrate`.

mod camera;
mod check;
mod senses;
mod session;

use clap::Subcommand;

use crate::report::{Failure, Report};
use crate::stats::Stats;

#[derive(Subcommand)]
pub enum Calibrate {
    /// Fit each joint's zero and sign from reference poses, and check its travel
    Joints(senses::Joints),
    /// Fit each fingertip's bias and noise, and its gain and cross-talk against the load cell
    Tactile(senses::Tactile),
    /// Swing the joints a little, and time them, the fingertips and the cameras
    Latency(senses::Latency),
    /// Compare each camera's view with a reference, and aim or correct it
    Camera(camera::Camera),
    /// Compare what the robot senses with a bundle's training statistics
    Check(check::Check),
    /// Pool the training seasons' statistics into a norm_stats.json
    Stats(Stats),
}

impl Calibrate {
    pub fn execute(self) -> Result<Report, Failure> {
        match self {
            Self::Joints(joints) => joints.execute(),
            Self::Tactile(tactile) => tactile.execute(),
            Self::Latency(latency) => latency.execute(),
            Self::Camera(camera) => camera.execute(),
            Self::Check(check) => check.execute(),
            Self::Stats(stats) => stats.execute(),
        }
    }
}

impl From<origami_calibration::Error> for Failure {
    fn from(error: origami_calibration::Error) -> Self {
        match error {
            origami_calibration::Error::Refused(_) => Self::refused(error),
            origami_calibration::Error::Failed(_) => Self::failed(error),
        }
    }
}
