//! The file in which one robot's calibration is kept.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use origami_record::PendingFile;
use origami_robot::calibration::Misfit;
use origami_robot::{Calibration, Description};
use serde::{Deserialize, Serialize};

/// Room for the reference pictures of a dozen cameras.
const MAX_BYTES: u64 = 32 << 20;

/// A calibration, the robot that it belongs to, and what its cameras are compared with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibrationFile {
    format: u32,
    /// Whose it is.
    pub robot: Identity,
    /// What the runtime applies.
    #[serde(default)]
    pub calibration: Calibration,
    /// What the cameras saw when they were last right.
    #[serde(default)]
    pub reference: Reference,
}

/// What tells one robot from another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    /// The description's name. North reports no serial number, so two of them need two names.
    pub name: String,
    /// Whether it is the simulator or an emulator.
    pub simulated: bool,
    /// The serial number of each device that reports one.
    pub serials: BTreeMap<String, String>,
}

/// The cameras' views at one pose.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reference {
    /// True angles, by joint.
    pub pose: BTreeMap<String, f64>,
    /// PNG files in Base64, by camera.
    pub pictures: BTreeMap<String, String>,
}

/// Why a calibration file cannot be used, or written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct CalibrationError {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than {MAX_BYTES} bytes, so it is no calibration")]
    Oversized,
    #[error("it is no calibration file: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("its format is version {0}, and this program reads version {known}", known = CalibrationFile::FORMAT)]
    Format(u32),
    #[error("it is another robot's: {0}; move it away, and calibrate this one")]
    Foreign(String),
    #[error(transparent)]
    Misfit(#[from] Misfit),
}

impl Identity {
    /// That of `--robot sim`, which an emulated North shares.
    pub fn simulator() -> Self {
        Self { name: Description::north().name, simulated: true, serials: BTreeMap::new() }
    }

    /// How the robot for which something was made differs from `this` one, if it does.
    pub fn difference(&self, this: &Self) -> Option<String> {
        let kind = |it: &Self| if it.simulated { "a simulated robot" } else { "hardware" };
        let serial = |it: &Self, device| it.serials.get(device).map_or("none", |it| it).to_owned();
        let mut devices = self.serials.keys().chain(this.serials.keys());
        if self.simulated != this.simulated {
            Some(format!("it was made on {}, and this is {}", kind(self), kind(this)))
        } else if self.name != this.name {
            Some(format!("it was made on `{}`, and this is `{}`", self.name, this.name))
        } else {
            let device = devices.find(|&it| serial(self, it) != serial(this, it))?;
            let (then, now) = (serial(self, device), serial(this, device));
            Some(format!("the serial number of `{device}` was `{then}`, and is `{now}`"))
        }
    }
}

impl CalibrationFile {
    /// The layout that this version writes and reads.
    pub const FORMAT: u32 = 1;

    /// One in which nothing has been measured.
    pub fn blank(robot: Identity) -> Self {
        let (calibration, reference) = Default::default();
        Self { format: Self::FORMAT, robot, calibration, reference }
    }

    /// Where the calibration of the robot that is described at `description` belongs.
    pub fn beside(description: &Path) -> PathBuf {
        description.with_extension("calibration.json")
    }

    /// Where the file that `path` replaced is kept.
    pub fn previous(path: &Path) -> PathBuf {
        path.with_added_extension("previous")
    }

    /// Reads a file, and refuses one that is not this robot's or does not fit it.
    pub fn load(
        path: &Path,
        identity: &Identity,
        robot: &Description,
    ) -> Result<Self, CalibrationError> {
        let checked = Self::read(path).and_then(|file| {
            file.robot.difference(identity).map_or(Ok(()), |it| Err(Cause::Foreign(it)))?;
            file.calibration.check(robot)?;
            Ok(file)
        });
        checked.map_err(|cause| CalibrationError { path: path.into(), cause })
    }

    /// Replaces the file at `path` whole or not at all, and keeps that as [`previous`](Self::previous).
    pub fn save(&self, path: &Path, robot: &Description) -> Result<(), CalibrationError> {
        let save = || -> Result<(), Cause> {
            self.calibration.check(robot)?;
            let new = PendingFile::create(path)?;
            new.file().write_all((serde_json::to_string_pretty(self)? + "\n").as_bytes())?;
            if path.exists() {
                let kept = PendingFile::create(&Self::previous(path))?;
                io::copy(&mut File::open(path)?, &mut kept.file())?;
                kept.commit()?;
            }
            Ok(new.commit()?)
        };
        save().map_err(|cause| CalibrationError { path: path.into(), cause })
    }

    fn read(path: &Path) -> Result<Self, Cause> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        let mut text = String::new();
        if File::open(path)?.take(MAX_BYTES + 1).read_to_string(&mut text)? as u64 > MAX_BYTES {
            return Err(Cause::Oversized);
        }
        let text = text.trim_start_matches('\u{FEFF}');
        match serde_json::from_str::<Versioned>(text)?.format {
            Self::FORMAT => Ok(serde_json::from_str(text)?),
            other => Err(Cause::Format(other)),
        }
    }
}
