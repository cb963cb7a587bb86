//! One LeRobot dataset, reduced to the episodes and videos that are really there.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::{At, Error};
use crate::index::{self, Episode};
use crate::info::{Feature, INFO, Info, LABEL, LABELS, Version};
use crate::marks::{self, Marks};
use crate::table::Table;

/// Far more values than any robot's reading has. Memory is reserved before a row is read.
const MAX_WIDTH: usize = 4096;

/// One collection session: a LeRobot dataset.
#[derive(Debug, Serialize)]
pub struct Season {
    /// Its path below the root, without any folder that only names its format.
    pub name: String,
    /// Where it lies.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The layout of its files.
    pub version: Version,
    /// Frames in a second.
    pub fps: f64,
    /// Its columns and videos.
    pub features: BTreeMap<String, Feature>,
    /// The tasks that its `task_index` column refers to.
    pub tasks: BTreeMap<u64, String>,
    /// The episodes whose rows are there, each with the videos that are.
    pub episodes: Vec<Episode>,
    /// The file of a teacher's chunks, if it has one.
    pub labels: Option<PathBuf>,
    /// What its metadata promises and its files do not hold.
    #[serde(skip)]
    pub(crate) gaps: Vec<String>,
}

impl Season {
    pub(crate) fn open(folder: &Path, name: &str) -> Result<Self, Error> {
        let (version, info) = Info::read(folder)?;
        let (listed, tasks) = index::read(folder, version, &info)?;
        let mut gaps = Vec::new();
        if listed.len() < info.total_episodes {
            let (listed, total) = (listed.len(), info.total_episodes);
            gaps.push(format!("its metadata lists only {listed} of its {total} episodes"));
        }
        let mut episodes = keep_whole_tables(listed, &mut gaps);
        keep_whole_videos(&mut episodes, &mut gaps);
        let labels = Some(folder.join(LABELS)).filter(|path| path.exists());
        let Info { fps, features, .. } = info;
        let (name, folder) = (name.into(), folder.into());
        Ok(Self { name, folder, version, fps, features, tasks, episodes, labels, gaps })
    }

    /// The frames of all its episodes.
    pub fn frames(&self) -> usize {
        self.episodes.iter().map(|episode| episode.length).sum()
    }

    /// Stores these episodes' marks in place of their old ones. No other file of the season changes.
    pub fn mark(&self, episodes: BTreeMap<u64, Marks>) -> Result<(), Error> {
        let mut all = marks::read(&self.folder)?;
        all.extend(episodes);
        marks::write(&self.folder, all)
    }

    /// A numeric feature that it must have.
    pub fn feature(&self, name: &str) -> Result<&Feature, Error> {
        let missing = || Error::Feature { season: self.name.clone(), feature: name.into() };
        let feature = self.features.get(name).ok_or_else(missing)?;
        if !(1..=MAX_WIDTH).contains(&feature.width()) {
            let shape = &feature.shape;
            return Err(format!("`{name}` has shape {shape:?}, not 1 to {MAX_WIDTH} values"))
                .at(&self.folder.join(INFO));
        }
        Ok(feature)
    }

    /// A numeric feature of every frame, episode after episode.
    pub fn read(&self, feature: &str) -> Result<Vec<f32>, Error> {
        let mut values = Vec::with_capacity(self.frames() * self.feature(feature)?.width());
        self.scan(&[feature], |episode| values.extend(&episode[0]))?;
        Ok(values)
    }

    /// A teacher's chunk of `width` values for each fresh step.
    pub fn read_labels(&self, width: usize) -> Result<Vec<f32>, Error> {
        let mut values = Vec::new();
        if let Some(path) = &self.labels {
            let table = Table::open(path)?;
            table.column(LABEL)?.read(table.rows(), width, &mut values)?;
        }
        Ok(values)
    }

    /// Shows `visit` these features of each episode in turn. Every value is finite.
    pub(crate) fn scan(
        &self,
        features: &[&str],
        mut visit: impl FnMut(&[Vec<f32>]),
    ) -> Result<(), Error> {
        let mut values = vec![Vec::new(); features.len()];
        for episodes in self.episodes.chunk_by(|a, b| a.table == b.table) {
            let table = Table::open(&episodes[0].table)?;
            let columns = features.iter().map(|feature| table.column(feature));
            let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
            for episode in episodes {
                for ((feature, column), values) in
                    features.iter().zip(&mut columns).zip(&mut values)
                {
                    let width = self.feature(feature)?.width();
                    values.clear();
                    column.read(episode.length, width, values)?;
                    if let Some(place) = first_non_finite(values) {
                        return Err(Error::NotFinite {
                            season: self.name.clone(),
                            episode: episode.index,
                            frame: place / width,
                            feature: feature.to_string(),
                        });
                    }
                }
                visit(&values);
            }
        }
        Ok(())
    }

    pub(crate) fn cameras(&self) -> BTreeSet<&str> {
        self.episodes.iter().flat_map(|episode| episode.clips.keys()).map(String::as_str).collect()
    }

    /// How much it holds, to choose between two copies of a season.
    pub(crate) fn completeness(&self) -> (usize, usize, Version) {
        let pictures = self.episodes.iter().map(|episode| episode.length * episode.clips.len());
        (pictures.sum(), self.frames(), self.version)
    }
}

fn first_non_finite(values: &[f32]) -> Option<usize> {
    // A search that cannot stop early is vectorised.
    let is_clean = values.iter().fold(true, |all, value| all & value.is_finite());
    if is_clean { None } else { values.iter().position(|value| !value.is_finite()) }
}

fn keep_whole_tables(listed: Vec<Episode>, gaps: &mut Vec<String>) -> Vec<Episode> {
    let (mut whole, mut lacking) = (Vec::new(), Vec::new());
    for episodes in listed.chunk_by(|a, b| a.table == b.table) {
        let rows: usize = episodes.iter().map(|episode| episode.length).sum();
        if Table::open(&episodes[0].table).is_ok_and(|table| table.rows() == rows) {
            whole.extend(episodes.iter().filter(|episode| episode.length > 0).cloned());
        } else {
            lacking.extend(episodes.iter().map(|episode| episode.index));
        }
    }
    if !lacking.is_empty() {
        gaps.push(format!("the data of {} is missing or incomplete", spans(&lacking)));
    }
    whole
}

fn keep_whole_videos(episodes: &mut [Episode], gaps: &mut Vec<String>) {
    let mut checked = HashMap::new();
    let mut lacking = BTreeMap::<String, Vec<u64>>::new();
    for Episode { index, clips, .. } in episodes {
        clips.retain(|camera, clip| {
            let is_whole = *checked.entry(clip.path.clone()).or_insert_with(|| is_mp4(&clip.path));
            if !is_whole {
                lacking.entry(camera.clone()).or_default().push(*index);
            }
            is_whole
        });
    }
    for (camera, indices) in lacking {
        gaps.push(format!("the `{camera}` video of {} is missing or cut off", spans(&indices)));
    }
}

/// Whether a file's top-level boxes include an index, and end where the file does.
fn is_mp4(path: &Path) -> bool {
    let walk = || {
        let mut file = File::open(path).ok()?;
        let (length, mut place, mut is_indexed) = (file.metadata().ok()?.len(), 0, false);
        while place < length {
            let mut header = [[0; 4]; 2];
            file.seek(SeekFrom::Start(place)).ok()?;
            file.read_exact(header.as_flattened_mut()).ok()?;
            is_indexed |= &header[1] == b"moov";
            let size = match u32::from_be_bytes(header[0]) {
                0 => length - place,
                1 => {
                    let mut size = [0; 8];
                    file.read_exact(&mut size).ok()?;
                    u64::from_be_bytes(size)
                }
                size => size.into(),
            };
            place = place.checked_add(size).filter(|_| size > 0)?;
        }
        Some(is_indexed && place == length)
    };
    walk() == Some(true)
}

/// Such as `episodes 0-1, 3-99`.
fn spans(indices: &[u64]) -> String {
    let span = |run: &[u64]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs: Vec<_> = indices.chunk_by(|a, b| a + 1 == *b).map(span).collect();
    format!("episode{} {}", if indices.len() == 1 { "" } else { "s" }, runs.join(", "))
}
