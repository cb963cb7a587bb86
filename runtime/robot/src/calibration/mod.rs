//! How one robot's senses differ from those that policies were trained on.
//!
//! These are values alone: `origami-calibration` fits them, and the executor applies them. Parts
//! are listed by name, and one that is not listed is taken as it reads.

mod senses;
mod view;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

pub use senses::{Encoder, Pad};
pub use view::View;

use crate::Description;

/// All that has been measured of one robot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Calibration {
    /// By joint.
    pub joints: BTreeMap<String, Encoder>,
    /// By fingertip.
    pub fingertips: BTreeMap<String, Pad>,
    /// By camera.
    pub cameras: BTreeMap<String, View>,
    /// By joint group, from command to motion. By fingertip or camera, behind the joints.
    pub lags: BTreeMap<String, Lag>,
}

/// How late something is on this robot, and how late it was in the demonstrations.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Lag {
    pub measured_ms: f64,
    pub demonstrated_ms: f64,
}

impl Lag {
    /// The most that is compensated, either way. A chunk has only a second to give.
    const MAX_EXCESS_MS: f64 = 200.0;
}

/// Why a calibration cannot be used on a robot.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{part}` {problem}")]
pub struct Misfit {
    /// The joint, group, fingertip or camera.
    pub part: String,
    /// What is wrong with its entry.
    pub problem: String,
}

impl Calibration {
    /// Refuses parts that `robot` lacks, and values that no procedure would have accepted.
    pub fn check(&self, robot: &Description) -> Result<(), Misfit> {
        check_each(&self.joints, |name, encoder| {
            let joint = robot.joints.iter().find(|joint| joint.name == *name);
            joint.map_or_else(unknown, |joint| encoder.check(joint))
        })?;
        check_each(&self.fingertips, |name, pad| {
            if robot.fingertips.contains(name) { pad.check() } else { unknown() }
        })?;
        check_each(&self.cameras, |name, view| {
            let port = self.port(name);
            if !robot.cameras.contains(name) {
                unknown()
            } else if !robot.cameras.iter().any(|it| it == port) {
                Err(format!("is taken from `{port}`, which this robot lacks"))
            } else if robot.cameras.iter().filter(|it| self.port(it) == port).count() > 1 {
                Err(format!("is taken from `{port}`, and so is another camera"))
            } else {
                view.check()
            }
        })?;
        self.check_lags(robot)
    }

    /// The part of [`check`](Self::check) that concerns the lags.
    pub fn check_lags(&self, robot: &Description) -> Result<(), Misfit> {
        check_each(&self.lags, |name, lag| {
            if !robot.has_part(name) {
                return unknown();
            }
            let excess = lag.measured_ms - lag.demonstrated_ms;
            let most = Lag::MAX_EXCESS_MS;
            within("a lag beyond the demonstrations', in ms,", excess, -most..=most)
        })
    }

    /// `robot` with the ranges that hold once its joints are corrected.
    pub fn narrow(&self, robot: &Description) -> Description {
        let mut robot = robot.clone();
        for joint in &mut robot.joints {
            let range = self.encoder(&joint.name).range(joint.limits);
            [joint.limits.lower, joint.limits.upper] = range;
        }
        robot
    }

    /// A joint's entry, or one that changes nothing.
    pub fn encoder(&self, joint: &str) -> Encoder {
        self.joints.get(joint).copied().unwrap_or_default()
    }

    /// The driver's name for the device that shows what `camera` should.
    pub fn port<'a>(&'a self, camera: &'a str) -> &'a str {
        self.cameras.get(camera).and_then(|view| view.port.as_deref()).unwrap_or(camera)
    }

    /// How much later a part is than it was in the demonstrations, s. It may be negative. A
    /// camera's lag is listed under its port, since it stays with the device.
    pub fn excess(&self, part: &str) -> f64 {
        let lag = self.lags.get(self.port(part));
        lag.map_or(0.0, |lag| (lag.measured_ms - lag.demonstrated_ms) / 1e3)
    }
}

fn check_each<T>(
    parts: &BTreeMap<String, T>,
    check: impl Fn(&String, &T) -> Result<(), String>,
) -> Result<(), Misfit> {
    parts.iter().try_for_each(|(part, entry)| {
        check(part, entry).map_err(|problem| Misfit { part: part.clone(), problem })
    })
}

fn unknown() -> Result<(), String> {
    Err("is no part of this robot".into())
}

fn within(what: &str, value: f64, range: RangeInclusive<f64>) -> Result<(), String> {
    let (least, most) = (range.start(), range.end());
    match range.contains(&value) {
        true => Ok(()),
        false => Err(format!("has {what} of {value:.3}; it must be from {least} to {most}")),
    }
}
