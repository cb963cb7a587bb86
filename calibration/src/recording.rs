//! A run's recording, as the input of a procedure.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use nalgebra::DMatrix;
use origami_record::{Capture, End, Header, Moment, Reader};
use origami_robot::{Calibration, Description};
use origami_setup::Identity;

use crate::camera::{Plane, Views};
use crate::fit::{centred, principal_axes};
use crate::take::{CAMERA_VALUES, Senses};
use crate::{Error, Take};

/// Ten minutes at 60 Hz, and about 150 MB of memory. The rest of a recording is not read.
const MAX_TICKS: usize = 36_000;
/// The width and height to which frames are averaged, to follow a camera's motion.
const THUMBNAIL: [usize; 2] = [28, 28];
const MAX_FRAMES: usize = 2000;
/// Captures that are closer in time are of one frame, s.
const SAME_FRAME: f64 = 0.008;

/// Whether a file is a recording, by its name.
pub fn is_recording(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mcap"))
}

/// A recording that is open.
pub struct Recording {
    /// What had been applied to all that it holds.
    pub calibration: Calibration,
    path: PathBuf,
    header: Header,
    reader: Reader,
}

impl Recording {
    /// Reads its header.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let reader = Reader::open(path).map_err(|error| Error::file(path, error))?;
        let header = reader.header().cloned().ok_or_else(|| Error::file(path, "it is empty"))?;
        let calibration: Option<Calibration> = serde_json::from_value(header.calibration.clone())
            .map_err(|error| {
            Error::file(path, format!("its calibration is damaged: {error}"))
        })?;
        Ok(Self { calibration: calibration.unwrap_or_default(), path: path.into(), header, reader })
    }

    /// The robot that it was made on.
    pub fn robot(&self) -> &Description {
        &self.header.robot
    }

    /// Refuses one that was not made on `robot`. A recording holds no serial numbers.
    pub fn check(&self, robot: &Identity) -> Result<(), Error> {
        let name = self.robot().name.clone();
        let simulated = robot.simulated || !self.robot().hardware;
        let difference = Identity { name, simulated, ..robot.clone() }.difference(robot);
        difference.map_or(Ok(()), |it| Err(self.refusal(format!("it is another robot's: {it}"))))
    }

    /// Refuses one in which the part that is to be measured had already been corrected.
    pub fn require_raw<T>(
        self,
        part: fn(&Calibration) -> &BTreeMap<String, T>,
    ) -> Result<Self, Error> {
        match part(&self.calibration).keys().next() {
            Some(name) => {
                Err(self
                    .refusal(format!("`{name}` was corrected in it; record with --no-calibration")))
            }
            None => Ok(self),
        }
    }

    /// Its readings and commands, and how each camera's picture changed, on the run's clock.
    pub fn take(mut self) -> Result<Take, Error> {
        let (robot, mut take) = (self.header.robot.clone(), Take::default());
        let mut films = vec![Film::default(); robot.cameras.len()];
        let commands: Vec<_> = robot.joints.iter().map(|it| it.name.clone() + ".command").collect();
        let is_sent = |group| {
            let supervision = &self.header.supervision;
            !supervision.shadow && supervision.groups(&robot).contains(group)
        };
        let sent: Vec<_> = robot.joints.iter().map(|joint| is_sent(joint.group)).collect();
        for Moment { tick, plan, .. } in self.reader.by_ref().take(MAX_TICKS) {
            // A tick reads and writes when it wakes, not when it was due.
            let now = tick.time.seconds() + tick.late.as_secs_f64();
            take.note(&robot, &tick.state, now, Senses::All);
            for (joint, &command) in tick.command.iter().enumerate().filter(|it| sent[it.0]) {
                take.add(&commands[joint], now, &[command]);
            }
            // A frame that was held back has no exact time.
            let frames = plan.into_iter().flat_map(|plan| plan.frames);
            for capture in frames.filter(|_| self.calibration.lags.is_empty()) {
                films[capture.camera].add(&capture).map_err(|it| Error::file(&self.path, it))?;
            }
        }
        take.cut_at = self.reader.next().map(|moment| moment.tick.time.seconds());
        if let End::Damaged(reason) = &self.reader.extent().end {
            return Err(self.refusal(format!("it is damaged: {reason}")));
        }
        for (name, film) in robot.cameras.iter().zip(films) {
            film.summarise(self.calibration.port(name), &mut take);
        }
        Ok(take)
    }

    /// The frames of its first plan that has any, and the pose in which they were asked for.
    pub fn views(mut self) -> Result<Views, Error> {
        let (mut angles, robot) = (BTreeMap::new(), self.header.robot.clone());
        for Moment { tick, plan, .. } in self.reader.by_ref().take(MAX_TICKS) {
            angles.insert(tick.time, tick.state.joints);
            let Some(plan) = plan.filter(|plan| !plan.frames.is_empty()) else { continue };
            let Some(angles) = angles.get(&plan.requested) else { continue };
            let picture =
                |it: &Capture| Ok((robot.cameras[it.camera].clone(), it.picture.image()?));
            let pictures: std::io::Result<_> = plan.frames.iter().map(picture).collect();
            let pictures = pictures.map_err(|error| Error::file(&self.path, error))?;
            return Ok(Views { pose: Views::pose(&robot, angles), pictures });
        }
        Err(self.refusal("it holds no camera frames".into()))
    }

    fn refusal(&self, cause: String) -> Error {
        Error::file(&self.path, cause)
    }
}

/// One camera's frames, small and grey.
#[derive(Clone, Default)]
struct Film {
    times: Vec<f64>,
    pixels: Vec<f64>,
}

impl Film {
    fn add(&mut self, capture: &Capture) -> std::io::Result<()> {
        let time = capture.captured_ns as f64 / 1e9;
        let is_new = self.times.last().is_none_or(|last| time > last + SAME_FRAME);
        if is_new && self.times.len() < MAX_FRAMES {
            self.pixels.extend(Plane::grey(&capture.picture.image()?, THUMBNAIL).values);
            self.times.push(time);
        }
        Ok(())
    }

    /// Keeps of each frame only the few patterns in which the frames differ most.
    fn summarise(self, name: &str, take: &mut Take) {
        if self.times.len() > CAMERA_VALUES {
            let size = THUMBNAIL.iter().product();
            let frames = centred(&DMatrix::from_row_slice(self.times.len(), size, &self.pixels));
            let amounts = (&frames * principal_axes(&frames, CAMERA_VALUES)).transpose();
            let samples = self.times.iter().zip(amounts.as_slice().chunks(CAMERA_VALUES));
            samples.for_each(|(&time, values)| take.add(name, time, values));
        }
    }
}
