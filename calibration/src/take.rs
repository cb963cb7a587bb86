//! What a procedure measured: named channels, each with samples at times of their own.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use nalgebra::DMatrix;
use origami_record::PendingFile;
use origami_robot::{Description, FINGERTIP_AXES, State};
use origami_setup::Identity;
use origami_table::{Row, Sheet};

use crate::Error;
use crate::files;

const FORMAT: &str = "1";
/// A part whose stamp has moved by less than this has not been measured again, s.
const SAME_SAMPLE: f64 = 0.004;
/// A part that is older has stopped reporting.
const STALE: Duration = Duration::from_secs(1);

pub(crate) const LOAD_CELL: &str = "load_cell";
/// These two mark stretches of the take. Their value is the length, s.
pub(crate) const REST: &str = "rest";
pub(crate) const TRAVEL: &str = "travel";
/// Values in a sample of a camera.
pub(crate) const CAMERA_VALUES: usize = 6;

/// The measurements of one procedure. `docs/calibration.md` lists the channels.
#[derive(Clone, Debug, Default)]
pub struct Take {
    /// The robot that it was taken on, if that is known.
    pub robot: Option<Identity>,
    /// Where the reading of a long recording ended, s.
    pub cut_at: Option<f64>,
    channels: BTreeMap<String, Series>,
}

/// One channel's samples, in the order of their times.
#[derive(Clone, Debug, Default)]
pub(crate) struct Series {
    pub times: Vec<f64>,
    values: Vec<f64>,
}

/// Which parts of a reading are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Senses {
    Angles,
    Touch,
    All,
}

impl Take {
    /// Reads a table that [`save`](Self::save) or another program wrote.
    pub fn load(path: &Path, robot: &Description) -> Result<Self, Error> {
        let sheet = Sheet::open(path, &["time", "channel"], &[])?.ragged();
        if ["time", "channel"].map(|name| sheet.column(name)) != [Some(0), Some(1)] {
            return Err(Error::file(path, "its first columns must be `time` and `channel`"));
        }
        let mut take = Self::default();
        files::for_each_row(&sheet, |row| match row.at(1).to_lowercase().as_str() {
            "format" if row.number_at(2) == Ok(1.0) => Ok(()),
            "format" => Err(format!("this program reads version {FORMAT} alone")),
            "robot" => identity(row).map(|it| take.robot = Some(it)),
            name => take.add_row(robot, name, row),
        })?;
        Ok(take)
    }

    /// Writes it as a table, whole or not at all.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let file = PendingFile::create(path)?;
        let mut table = csv::WriterBuilder::new().flexible(true).from_writer(file.file());
        table.write_record(["time", "channel", "v1", "v2", "v3", "v4", "v5", "v6"])?;
        table.write_record(["0", "format", FORMAT])?;
        if let Some(Identity { name, simulated, serials }) = &self.robot {
            let start = ["0", "robot", name, if *simulated { "simulated" } else { "hardware" }];
            let serials = serials.iter().map(|(device, serial)| format!("{device}={serial}"));
            table.write_record(start.map(String::from).into_iter().chain(serials))?;
        }
        for (name, series) in &self.channels {
            for (time, values) in series.samples() {
                let start = [time.to_string(), name.clone()];
                table.write_record(start.into_iter().chain(values.iter().map(f64::to_string)))?;
            }
        }
        table.flush()?;
        drop(table);
        file.commit()
    }

    /// Whether a table at `path` would replace anything but an earlier one.
    pub fn would_destroy(path: &Path) -> bool {
        let mut start = [0; 13];
        let read = std::fs::File::open(path).and_then(|mut it| io::Read::read(&mut it, &mut start));
        read.is_ok_and(|length| length > 0 && start != *b"time,channel,")
    }

    /// A channel, which is empty if nothing came on it.
    pub(crate) fn series(&self, name: &str) -> &Series {
        const EMPTY: &Series = &Series { times: Vec::new(), values: Vec::new() };
        self.channels.get(name).unwrap_or(EMPTY)
    }

    /// The stretch that the last sample of a marker gives.
    pub(crate) fn span(&self, marker: &str) -> Option<Range<f64>> {
        self.series(marker).samples().last().map(|(start, length)| start..start + length[0])
    }

    /// Adds a sample, unless it is not finite or is no later than the last.
    pub(crate) fn add(&mut self, name: &str, time: f64, values: &[f64]) {
        let is_later = self.series(name).times.last().is_none_or(|&last| time > last);
        if is_later && values.iter().all(|value| value.is_finite()) {
            let series = self.channels.entry(name.into()).or_default();
            series.times.push(time);
            series.values.extend(values);
        }
    }

    /// Adds a sample that was `age` old at `now`, unless it has been added before.
    pub(crate) fn add_aged(&mut self, name: &str, now: f64, age: Duration, values: &[f64]) {
        let time = now - age.as_secs_f64();
        let is_new = self.series(name).times.last().is_none_or(|&last| time > last + SAME_SAMPLE);
        if is_new && age < STALE {
            self.add(name, time, values);
        }
    }

    /// Adds what is new in a reading that was made at `now`.
    pub(crate) fn note(&mut self, robot: &Description, state: &State, now: f64, senses: Senses) {
        for (index, joint) in robot.joints.iter().enumerate().filter(|_| senses != Senses::Touch) {
            let age = state.health.group_ages[joint.group as usize];
            self.add_aged(&joint.name, now, age, &[state.joints[index]]);
            if senses == Senses::All {
                self.add_aged(&format!("{}.torque", joint.name), now, age, &[state.torques[index]]);
            }
        }
        let readings = state.tactile.chunks(FINGERTIP_AXES).zip(&state.health.fingertip_ages);
        let fingertips = robot.fingertips.iter().zip(readings);
        for (name, (reading, &age)) in fingertips.filter(|_| senses != Senses::Angles) {
            self.add_aged(name, now, age, reading);
        }
    }

    fn add_row(&mut self, robot: &Description, name: &str, row: &Row<'_>) -> Result<(), String> {
        let (name, width) =
            channel(robot, name).ok_or_else(|| format!("the robot has no channel `{name}`"))?;
        let values = (2..row.width()).map(|it| row.number_at(it)).collect::<Result<Vec<_>, _>>()?;
        if values.len() != width {
            return Err(format!("`{name}` needs {width} values, and has {}", values.len()));
        }
        let time = row.number_at(0)?;
        if self.series(&name).times.last().is_some_and(|&last| time <= last) {
            return Err(format!("the times of `{name}` must rise"));
        }
        self.add(&name, time, &values);
        Ok(())
    }
}

/// The proper name of a channel that is given in lower case, and its number of values.
fn channel(robot: &Description, name: &str) -> Option<(String, usize)> {
    let (part, kind) = name.split_at(name.find('.').unwrap_or(name.len()));
    let joint = files::joint(robot, part).map(|joint| robot.joints[joint].name.as_str());
    let is_in = |names: &[String]| names.iter().any(|it| it == part);
    let width = match (part, kind) {
        (_, "" | ".command" | ".torque") if joint.is_some() => 1,
        (_, ".reference") if joint.is_some() => 2,
        (_, "") if is_in(&robot.fingertips) => FINGERTIP_AXES,
        (_, ".pressed") if is_in(&robot.fingertips) => 1,
        (_, "") if is_in(&robot.cameras) => CAMERA_VALUES,
        (LOAD_CELL, "") => 3,
        (REST | TRAVEL, "") => 1,
        _ => return None,
    };
    Some((format!("{}{kind}", joint.unwrap_or(part)), width))
}

fn identity(row: &Row<'_>) -> Result<Identity, String> {
    let serial = |column| {
        let (device, serial) = row.at(column).split_once('=').ok_or("expected DEVICE=SERIAL")?;
        Ok::<_, String>((device.into(), serial.into()))
    };
    let serials = (4..row.width()).map(serial).collect::<Result<_, _>>()?;
    let simulated = !row.at(3).eq_ignore_ascii_case("hardware");
    Ok(Identity { name: row.at(2).into(), simulated, serials })
}

impl Series {
    /// One sample for each row of `values`.
    pub fn new(times: Vec<f64>, values: &DMatrix<f64>) -> Self {
        Self { times, values: values.transpose().as_slice().into() }
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn samples(&self) -> impl Iterator<Item = (f64, &[f64])> + Clone {
        self.times.iter().copied().zip(self.values.chunks(self.width().max(1)))
    }

    /// One value of each sample, with its time.
    pub fn points(&self, column: usize) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.samples().map(move |(time, values)| (time, values[column]))
    }

    pub fn within(&self, span: &Range<f64>) -> Self {
        let [first, end] = [span.start, span.end].map(|it| self.times.partition_point(|&t| t < it));
        let (end, width) = (end.max(first), self.width());
        let values = self.values[first * width..end * width].into();
        Self { times: self.times[first..end].into(), values }
    }

    /// A row for each sample.
    pub fn matrix(&self) -> DMatrix<f64> {
        DMatrix::from_row_slice(self.len(), self.width(), &self.values)
    }

    /// A row for each of the rising `times`, `delay_ms` earlier. Between samples it is interpolated,
    /// and beyond them the nearest stands in. There must be one.
    pub fn resampled(&self, times: &[f64], delay_ms: f64) -> DMatrix<f64> {
        let (width, delay) = (self.width(), delay_ms / 1e3);
        let mut rows = DMatrix::zeros(times.len(), width);
        let start = times.first().map_or(0.0, |time| time - delay);
        let mut after = self.times.partition_point(|&it| it <= start);
        for (row, time) in times.iter().map(|time| time - delay).enumerate() {
            after += self.times[after..].iter().take_while(|&&it| it <= time).count();
            let (from, to) = (after.saturating_sub(1), after.min(self.len() - 1));
            let gap = self.times[to] - self.times[from];
            let share = if from == to { 0.0 } else { (time - self.times[from]) / gap };
            let pairs = self.values[from * width..][..width].iter().zip(&self.values[to * width..]);
            for (column, (from, to)) in pairs.enumerate() {
                rows[(row, column)] = from + share * (to - from);
            }
        }
        rows
    }

    fn width(&self) -> usize {
        self.values.len().checked_div(self.len()).unwrap_or_default()
    }
}
