//! `origami calibrate joints`, `tactile` and `latency`.

use std::path::PathBuf;

use clap::Args;
use origami_calibration::latency::Demonstrated;
use origami_calibration::tactile::{Axes, Lengths};
use origami_calibration::{Poses, Recording, Take, joints, latency, tactile};
use origami_robot::{Description, Group};

use super::session::{Keep, Session, Target};
use crate::report::{Failure, Report};
use crate::robot::groups_to_move;

#[derive(Args)]
pub struct Joints {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    keep: Keep,
    /// The true angles in radians: a row for each joint, and a column for each pose
    #[arg(long, value_name = "FILE.csv", required_unless_present = "from")]
    poses: Option<PathBuf>,
    /// Leave out the check of each joint's travel
    #[arg(long, conflicts_with = "from")]
    skip_travel: bool,
}

impl Joints {
    pub fn execute(self) -> Result<Report, Failure> {
        let mut session = self.target.begin("joints", Some(&self.keep))?;
        let poses = self.poses.map(|path| Poses::load(&path, &session.robot)).transpose()?;
        let mut take = match (&session.from, poses) {
            (Some(path), poses) => {
                let mut take = session.read(path, |it| it.require_raw(|it| &it.joints))?;
                poses.iter().try_for_each(|poses| poses.mark(&mut take))?;
                take
            }
            (None, poses) => {
                let poses = poses.expect("clap asks for them");
                joints::gather(&mut session.open(false, false)?, &poses, !self.skip_travel)?
            }
        };
        session.keep(&mut take)?;
        let findings = joints::fit(&take, &session.robot, &mut session.file.calibration)?;
        session.conclude(findings)
    }
}

#[derive(Args)]
pub struct Tactile {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    keep: Keep,
    /// Only these fingertips, such as left_index
    #[arg(long, value_name = "FINGERTIP", value_delimiter = ',')]
    only: Vec<String>,
    /// How long the fingertips are watched at rest
    #[arg(long, value_name = "SECONDS", default_value_t = 10.0, value_parser = length)]
    rest: f64,
    /// How long each is pressed with the load cell
    #[arg(long, value_name = "SECONDS", default_value_t = 6.0, value_parser = length)]
    press: f64,
    /// Measure the bias and noise alone, as without a load cell, and keep the gains
    #[arg(long, conflicts_with_all = ["press", "from"])]
    bias_only: bool,
    /// The load cell's axes that lie along the fingertip's x, y and z, such as -y,x,z
    #[arg(long, default_value = "x,y,z", allow_hyphen_values = true)]
    axes: Axes,
}

impl Tactile {
    pub fn execute(self) -> Result<Report, Failure> {
        let mut session = self.target.begin("tactile", Some(&self.keep))?;
        let (all, only) = (&session.robot.fingertips, self.only.iter().map(|it| it.to_lowercase()));
        if let Some(name) = only.clone().find(|name| !all.contains(name)) {
            return Err(Failure::refused(format!("`{name}` is none of the fingertips {all:?}")));
        }
        let is_chosen =
            |name: &&String| self.only.is_empty() || only.clone().any(|it| it == **name);
        let names: Vec<_> = all.iter().filter(is_chosen).cloned().collect();
        if names.is_empty() {
            return Err(Failure::refused("the robot has no fingertips"));
        }
        session.check_tare()?;
        let lengths = Lengths { rest: self.rest, press: (!self.bias_only).then_some(self.press) };
        let mut take = match &session.from {
            Some(path) => session.read(path, |it| it.require_raw(|it| &it.fingertips))?,
            None => tactile::gather(&mut session.open(false, !self.bias_only)?, &names, lengths)?,
        };
        session.keep(&mut take)?;
        let findings = tactile::fit(&take, &names, self.axes, &mut session.file.calibration);
        session.conclude(findings)
    }
}

#[derive(Args)]
pub struct Latency {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    keep: Keep,
    /// Move only these groups [default: all but the body]
    #[arg(long, value_name = "GROUP", value_delimiter = ',', conflicts_with = "from")]
    only: Vec<Group>,
    /// How long the joints swing
    #[arg(long, value_name = "N", default_value_t = 30.0, value_parser = length)]
    seconds: f64,
    /// The lag that a group or sensor had in the demonstrations, or `same` if they are this robot's
    /// [default: as before; at first the Origami Challenge's for joints, and 0 for sensors]
    #[arg(long, value_name = "NAME=MS|same", value_delimiter = ',')]
    demonstrated: Vec<String>,
}

impl Latency {
    pub fn execute(self) -> Result<Report, Failure> {
        let mut session = self.target.begin("latency", Some(&self.keep))?;
        let demonstrated = demonstrated(&self.demonstrated, &session.robot)?;
        let mut take = match &session.from {
            Some(path) => session.read(path, Ok)?,
            None => swing(&session, &self.only, self.seconds)?,
        };
        session.keep(&mut take)?;
        let findings =
            latency::fit(&take, &session.robot, &demonstrated, &mut session.file.calibration)?;
        session.conclude(findings)
    }
}

fn swing(session: &Session, only: &[Group], seconds: f64) -> Result<Take, Failure> {
    let groups = groups_to_move(&session.robot, only)?;
    let folder = tempfile::tempdir().map_err(Failure::failed)?;
    let (mut subject, path) = (session.open_corrected(true)?, folder.path().join("latency.mcap"));
    let script = latency::prepare(&mut subject, groups, seconds)?;
    let performed = session.perform(&mut subject, script, groups, Some(path.clone()));
    performed.and(latency::finish(&mut subject).map_err(Failure::from))?;
    Ok(Recording::open(&path)?.take()?)
}

fn demonstrated(entries: &[String], robot: &Description) -> Result<Demonstrated, Failure> {
    let mut demonstrated = Demonstrated::default();
    for entry in entries.iter().map(|entry| entry.to_lowercase()) {
        if entry == "same" {
            demonstrated.is_same = true;
            continue;
        }
        let (name, lag) = entry.split_once('=').unwrap_or_default();
        let lag = lag.parse().ok().filter(|lag: &f64| robot.has_part(name) && lag.abs() <= 1e3);
        let expected = "a group, fingertip or camera and up to 1000 ms, as in left_arm=183";
        let lag = lag.ok_or_else(|| Failure::refused(format!("`{entry}` is not {expected}")))?;
        demonstrated.lags_ms.insert(name.into(), lag);
    }
    Ok(demonstrated)
}

pub fn length(text: &str) -> Result<f64, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (1.0..=120.0).contains(seconds));
    seconds.ok_or("expected seconds, from 1 to 120")
}
