//! A campaign's folder, which keeps each trial from the moment that it ends.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use origami_record::PendingFile;
use origami_table::to_csv;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Finished, Trial};
use crate::error::{At, Error};

/// A [`Head`] and then one [`Trial`] on each line.
const JOURNAL: &str = "campaign.jsonl";
const FRAMES: &str = "frames";
const FORMAT: u32 = 1;
const MAX_LINE: u64 = 1 << 20;

/// The trials of a campaign that are done. Only one process at a time can have it open.
pub struct Ledger {
    folder: PathBuf,
    file: File,
    head: Head,
    /// In the order in which they ended.
    pub trials: Vec<Trial>,
}

#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    robot: String,
    folds: usize,
    conditions: Value,
}

impl Ledger {
    /// Starts a campaign in `folder`, or resumes the one there if it had the same `conditions`.
    pub fn resume(
        folder: &Path,
        robot: &str,
        folds: usize,
        conditions: Value,
    ) -> Result<Self, Error> {
        let head = Head { format: FORMAT, robot: robot.into(), folds, conditions };
        let path = folder.join(JOURNAL);
        if !path.exists() {
            fs::create_dir_all(folder).at(folder)?;
            if fs::read_dir(folder).at(folder)?.next().is_some() {
                return Err(Error::file(folder, "it holds other files, and no campaign"));
            }
        }
        let mut file = lock(&path, true)?;
        if file.metadata().at(&path)?.len() == 0 {
            append(&mut file, &head).at(&path)?;
            File::open(folder).and_then(|folder| folder.sync_all()).at(folder)?;
        }
        drop(file);
        let ledger = Self::open(folder)?;
        let [was, is] = [&ledger.head, &head].map(|head| serde_json::json!(head));
        match difference("campaign", &was, &is) {
            Some(change) => Err(Error::file(folder, format!("{change}; use another folder"))),
            None => Ok(ledger),
        }
    }

    /// Opens the campaign in `folder`. A line that a crash left unfinished is removed.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(JOURNAL);
        if !path.exists() {
            return Err(Error::file(folder, "it is not a folder that `origami eval -o` made"));
        }
        let file = lock(&path, false)?;
        let (mut reader, mut line, mut length) = (BufReader::new(&file), Vec::new(), 0);
        let (mut head, mut trials) = (None, Vec::new());
        for number in 1.. {
            line.clear();
            let read = reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).at(&path)?;
            if !line.ends_with(b"\n") && (read as u64) < MAX_LINE {
                break;
            }
            let damaged = |error| Error::file(&path, format!("line {number} is damaged: {error}"));
            match head {
                None => head = Some(read_head(&line).at(&path)?),
                Some(_) => trials.push(serde_json::from_slice(&line).map_err(damaged)?),
            }
            length += read as u64;
        }
        let head = head.ok_or("its first line is cut off, so it holds no trial").at(&path)?;
        file.set_len(length).at(&path)?;
        Ok(Self { folder: folder.into(), file, head, trials })
    }

    /// Keeps a trial, on the disk by the time that this returns.
    pub fn add(&mut self, Finished { trial, frames }: Finished) -> Result<(), Error> {
        for (camera, picture) in frames {
            let path = self.frame(trial.number, camera);
            fs::create_dir_all(self.folder.join(FRAMES)).at(&path)?;
            save(&path, &picture.png().at(&path)?)?;
        }
        append(&mut self.file, &trial).at(&self.folder.join(JOURNAL))?;
        self.trials.push(trial);
        Ok(())
    }

    /// Where a trial's last picture from a camera is kept.
    pub fn frame(&self, trial: u64, camera: usize) -> PathBuf {
        self.folder.join(FRAMES).join(format!("{trial}-{camera}.png"))
    }

    /// For each trial that has last pictures, the cameras that they are from.
    pub fn cameras(&self) -> Result<HashMap<u64, BTreeSet<usize>>, Error> {
        let (folder, mut cameras) = (self.folder.join(FRAMES), HashMap::<_, BTreeSet<_>>::new());
        let parse = |name: &str| {
            let (trial, camera) = name.strip_suffix(".png")?.split_once('-')?;
            trial.parse().ok().zip(camera.parse().ok())
        };
        for entry in fs::read_dir(&folder).at(&folder)? {
            if let Some((trial, camera)) = entry.at(&folder)?.file_name().to_str().and_then(parse) {
                cameras.entry(trial).or_default().insert(camera);
            }
        }
        Ok(cameras)
    }

    /// Makes the folder in which trials are recorded.
    pub fn recordings(&self) -> Result<Recordings, Error> {
        let folder = self.folder.join("recordings");
        fs::create_dir_all(&folder).at(&folder)?;
        Ok(Recordings(folder))
    }

    /// The campaign's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// How many folds the task has.
    pub fn folds(&self) -> usize {
        self.head.folds
    }

    /// Writes `trials` as the table `name`.csv for `eval compare`, and says where. A table that
    /// holds anything else is kept, and the new one gets the next free name.
    pub fn export(&self, name: &str, trials: &[Trial]) -> Result<PathBuf, Error> {
        let head = [
            "trial", "policy", "start", "success", "seconds", "folds", "judge", "robot", "outcome",
        ];
        let row = |trial: &Trial| {
            vec![
                trial.number.to_string(),
                trial.policy.clone(),
                trial.start.to_string(),
                u8::from(trial.is_success()).to_string(),
                format!("{:.2}", trial.seconds),
                trial.folds_done(self.head.folds).to_string(),
                trial.judge.clone(),
                self.head.robot.clone(),
                trial.outcome.name().into(),
            ]
        };
        let table = to_csv(&head, trials.iter().map(row));
        let names =
            [format!("{name}.csv")].into_iter().chain((2..).map(|n| format!("{name}-{n}.csv")));
        let is_ours =
            |path: &PathBuf| fs::read(path).ok().is_none_or(|old| table.starts_with(&old));
        let path = names.map(|name| self.folder.join(name)).find(is_ours).expect("there is no end");
        save(&path, &table)?;
        Ok(path)
    }
}

/// A campaign's folder of recordings.
pub struct Recordings(PathBuf);

impl Recordings {
    /// A trial's file.
    pub fn of(&self, trial: u64) -> PathBuf {
        self.0.join(format!("{trial}.mcap"))
    }
}

/// Writes a file, whole or not at all.
pub(crate) fn save(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    PendingFile::create(path).and_then(|file| file.commit_with(bytes)).at(path)
}

fn lock(path: &Path, create: bool) -> Result<File, Error> {
    let file = File::options().read(true).append(true).create(create).open(path).at(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(Error::file(path, "another `origami eval` has it open"))
        }
        locked => locked.at(path).map(|()| file),
    }
}

fn append(file: &mut File, entry: &impl Serialize) -> io::Result<()> {
    file.write_all(format!("{}\n", serde_json::to_string(entry)?).as_bytes())?;
    file.sync_data()
}

fn read_head(line: &[u8]) -> Result<Head, String> {
    let foreign = |error| format!("it is not a campaign: {error}");
    let head: Value = serde_json::from_slice(line).map_err(foreign)?;
    match &head["format"] {
        format if *format == FORMAT => serde_json::from_value(head).map_err(foreign),
        format => Err(format!("its format is version {format}, and this program reads {FORMAT}")),
    }
}

/// The first thing that has changed, by the innermost name that it has.
fn difference(name: &str, was: &Value, is: &Value) -> Option<String> {
    let inner = match (was, is) {
        _ if was == is => return None,
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().find_map(|(name, value)| difference(name, &was[name], value))
        }
        (Value::Array(old), Value::Array(new)) if old.len() != new.len() => {
            Some(format!("its campaign has {} of `{name}`, not {}", old.len(), new.len()))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.iter().zip(new).find_map(|(was, is)| difference(name, was, is))
        }
        _ => None,
    };
    inner.or_else(|| Some(format!("in its campaign `{name}` is {was}, not {is}")))
}
