//! Reference poses: a table with a row for each joint and a column for each pose.

use std::path::Path;

use origami_robot::Description;

use crate::table::{self, Row};
use crate::{Error, Take};

/// How long each pose is held and averaged, s.
pub(crate) const HOLD: f64 = 0.5;
/// Real joints go a little beyond their range, rad. A pose that is further out is in other units.
const MARGIN: f64 = 0.2;
const MAX_POSES: usize = 100;

/// Poses whose true angles are known, from a jig or a gauge.
#[derive(Clone, Debug)]
pub struct Poses(pub(crate) Vec<Pose>);

#[derive(Clone, Debug)]
pub(crate) struct Pose {
    pub name: String,
    /// By the joint's proper name. It need not have every joint.
    pub angles: Vec<(String, f64)>,
    /// From when it is held in a recording, s.
    time: Option<f64>,
}

impl Poses {
    /// Reads a table whose first column is `joint`. An empty cell leaves a joint out of a pose.
    pub fn load(path: &Path, robot: &Description) -> Result<Self, Error> {
        let (mut poses, mut seen) = (None::<Vec<Pose>>, Vec::new());
        table::read(path, "joint", |row| match &mut poses {
            None if row.len() > MAX_POSES + 1 => Err(format!("there are over {MAX_POSES} poses")),
            None => {
                let pose = |it| Pose { name: row.text(it).into(), angles: Vec::new(), time: None };
                poses = Some((1..row.len()).map(pose).collect());
                Ok(())
            }
            Some(poses) => add_row(poses, &mut seen, robot, row),
        })?;
        let poses = poses.unwrap_or_default().into_iter().filter(|pose| !pose.angles.is_empty());
        let poses: Vec<_> = poses.collect();
        if poses.is_empty() { Err(Error::file(path, "it holds no pose")) } else { Ok(Self(poses)) }
    }

    /// Marks in a recording's take where each pose is held.
    pub fn mark(&self, take: &mut Take) -> Result<(), Error> {
        let untimed = |pose: &Pose| {
            let name = &pose.name;
            Error::Refused(format!("the poses need a row `time` that says when `{name}` is held"))
        };
        let timed = self.0.iter().map(|pose| Ok((pose.time.ok_or_else(|| untimed(pose))?, pose)));
        let mut timed = timed.collect::<Result<Vec<_>, Error>>()?;
        timed.sort_by(|a, b| a.0.total_cmp(&b.0));
        if timed.windows(2).any(|pair| pair[1].0 - pair[0].0 < HOLD) {
            return Err(Error::Refused(format!("each pose must be held for {HOLD} s of its own")));
        }
        timed.into_iter().for_each(|(time, pose)| pose.mark(take, time));
        Ok(())
    }
}

impl Pose {
    pub fn mark(&self, take: &mut Take, time: f64) {
        for (joint, angle) in &self.angles {
            take.add(&format!("{joint}.reference"), time, &[*angle, HOLD]);
        }
    }
}

/// `seen` has the joints of the rows so far, and `None` for the row of times.
fn add_row(
    poses: &mut [Pose],
    seen: &mut Vec<Option<usize>>,
    robot: &Description,
    row: &Row,
) -> Result<(), String> {
    let (name, index) = (row.text(0), table::joint(robot, row.text(0)));
    if index.is_none() && !name.eq_ignore_ascii_case("time") {
        return Err(format!("the robot has no joint `{name}`"));
    } else if seen.contains(&index) {
        return Err(format!("`{name}` is listed twice"));
    } else if row.len() > poses.len() + 1 {
        return Err(format!("`{name}` has more values than the header has poses"));
    }
    seen.push(index);
    for (column, pose) in (1..).zip(poses).filter(|(column, _)| !row.text(*column).is_empty()) {
        let value = row.number(column)?;
        let Some(joint) = index.map(|index| &robot.joints[index]) else {
            pose.time = Some(value);
            continue;
        };
        let (lower, upper) = (joint.limits.lower, joint.limits.upper);
        if !(lower - MARGIN..=upper + MARGIN).contains(&value) {
            let range = format!("its range of {lower} to {upper} rad");
            return Err(format!("{value} for `{name}` in `{}` is outside {range}", pose.name));
        }
        pose.angles.push((joint.name.clone(), value));
    }
    Ok(())
}
