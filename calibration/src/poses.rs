//! Reference poses: a table with a row for each joint and a column for each pose.

use std::path::Path;

use origami_robot::Description;
use origami_table::{Row, Sheet};

use crate::{Error, Take, files};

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
    /// Reads a table with a column `joint`. An empty cell leaves a joint out of a pose.
    pub fn load(path: &Path, robot: &Description) -> Result<Self, Error> {
        let sheet = Sheet::open(path, &["joint"], &[])?;
        let names = sheet.column("joint").expect("it is required");
        let pose = |name| Pose { name, angles: Vec::new(), time: None };
        let mut poses: Vec<_> = sheet.titles().into_iter().map(pose).collect();
        if poses.len() > MAX_POSES + 1 {
            return Err(Error::file(path, format!("there are over {MAX_POSES} poses")));
        }
        let mut seen = Vec::new();
        files::for_each_row(&sheet, |row| add_row(&mut poses, &mut seen, robot, row, names))?;
        let poses = poses.into_iter().filter(|pose| !pose.angles.is_empty());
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

/// `poses` has one for each column, and that of the column `names` stays empty.
/// `seen` has the joints of the rows so far, and `None` for the row of times.
fn add_row(
    poses: &mut [Pose],
    seen: &mut Vec<Option<usize>>,
    robot: &Description,
    row: &Row<'_>,
    names: usize,
) -> Result<(), String> {
    let (name, index) = (row.at(names), files::joint(robot, row.at(names)));
    if index.is_none() && !name.eq_ignore_ascii_case("time") {
        return Err(format!("the robot has no joint `{name}`"));
    } else if seen.contains(&index) {
        return Err(format!("`{name}` is listed twice"));
    } else if row.width() > poses.len() {
        return Err(format!("`{name}` has more values than the header has poses"));
    }
    seen.push(index);
    let has_value = |&(column, _): &(usize, _)| column != names && !row.at(column).is_empty();
    for (column, pose) in poses.iter_mut().enumerate().filter(has_value) {
        let value = row.number_at(column)?;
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
