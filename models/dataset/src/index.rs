//! What a dataset's metadata says that it holds. Only here do v2.1 and v3.0 differ.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{At, Error};
use crate::info::{self, CAMERA_PREFIX, Info, Version};
use crate::marks::{self, Marks};
use crate::table::Table;

const DEFAULT_CHUNK_EPISODES: u64 = 1000;

/// One attempt at a task.
#[derive(Clone, Debug, Serialize)]
pub struct Episode {
    /// Its number in its season.
    pub index: u64,
    /// Its frames.
    pub length: usize,
    /// The file that holds its rows, after those of any earlier episode in that file.
    pub table: PathBuf,
    /// Its video, by camera.
    pub clips: BTreeMap<String, Clip>,
    /// How it ended, if that was recorded.
    pub outcome: Option<String>,
    /// What an operator has marked in it.
    #[serde(flatten)]
    pub marks: Marks,
}

/// Where an episode's pictures are.
#[derive(Clone, Debug, Serialize)]
pub struct Clip {
    /// The video.
    pub path: PathBuf,
    /// The time in it of the episode's first frame, s.
    pub start: f64,
}

/// The episodes in order, and the tasks by their index.
pub fn read(
    folder: &Path,
    version: Version,
    info: &Info,
) -> Result<(Vec<Episode>, BTreeMap<u64, String>), Error> {
    let (mut episodes, tasks) = match version {
        Version::V21 => (episodes_v21(folder, info)?, tasks_v21(folder)?),
        Version::V30 => (episodes_v30(folder, info)?, tasks_v30(folder)?),
    };
    episodes.sort_by_key(|episode| episode.index);
    let mut marked = marks::read(folder)?;
    episodes.iter_mut().for_each(|it| it.marks = marked.remove(&it.index).unwrap_or_default());
    Ok((episodes, tasks))
}

fn episodes_v21(folder: &Path, info: &Info) -> Result<Vec<Episode>, Error> {
    #[derive(Deserialize)]
    struct Line {
        episode_index: u64,
        length: usize,
    }

    let per_chunk = info.chunks_size.unwrap_or(DEFAULT_CHUNK_EPISODES).max(1);
    let episode = |Line { episode_index: index, length }| {
        let numbers = [("episode_chunk", index / per_chunk), ("episode_index", index)];
        let clips = info.videos().map(|key| clip(folder, info, key, &numbers, 0.0)).collect();
        let table = folder.join(info::fill(&info.data_path, "", &numbers));
        Episode { index, length, table, clips, outcome: None, marks: Marks::default() }
    };
    Ok(lines(&folder.join("meta/episodes.jsonl"))?.into_iter().map(episode).collect())
}

fn tasks_v21(folder: &Path) -> Result<BTreeMap<u64, String>, Error> {
    #[derive(Deserialize)]
    struct Line {
        task_index: u64,
        task: String,
    }

    let lines = lines::<Line>(&folder.join("meta/tasks.jsonl"))?;
    Ok(lines.into_iter().map(|line| (line.task_index, line.task)).collect())
}

fn episodes_v30(folder: &Path, info: &Info) -> Result<Vec<Episode>, Error> {
    let mut episodes = Vec::new();
    for chunk in children(&folder.join("meta/episodes"))?.iter().filter(|path| path.is_dir()) {
        for file in children(chunk)? {
            if file.extension().is_some_and(|extension| extension == "parquet") {
                episodes.extend(episodes_in(&Table::open(&file)?, folder, info)?);
            }
        }
    }
    Ok(episodes)
}

fn episodes_in(table: &Table, folder: &Path, info: &Info) -> Result<Vec<Episode>, Error> {
    let places = |prefix: &str| -> Result<Vec<_>, Error> {
        let chunks = table.numbers(&format!("{prefix}/chunk_index"))?;
        let files = table.numbers(&format!("{prefix}/file_index"))?;
        let place = |(chunk, file)| [("chunk_index", chunk as u64), ("file_index", file as u64)];
        Ok(chunks.into_iter().zip(files).map(place).collect())
    };
    let (indices, lengths) = (table.numbers("episode_index")?, table.numbers("length")?);
    let outcomes = if table.has("outcome") { table.texts("outcome")? } else { Vec::new() };
    let episode = |(row, place): (usize, [_; 2])| Episode {
        index: indices[row] as u64,
        length: lengths[row] as usize,
        table: folder.join(info::fill(&info.data_path, "", &place)),
        clips: BTreeMap::new(),
        outcome: outcomes.get(row).cloned(),
        marks: Marks::default(),
    };
    let mut episodes: Vec<_> = places("data")?.into_iter().enumerate().map(episode).collect();
    for key in info.videos() {
        let starts = table.numbers(&format!("videos/{key}/from_timestamp"))?;
        let clips = places(&format!("videos/{key}"))?.into_iter().zip(starts);
        for (episode, (place, start)) in episodes.iter_mut().zip(clips) {
            episode.clips.extend([clip(folder, info, key, &place, start)]);
        }
    }
    Ok(episodes)
}

fn tasks_v30(folder: &Path) -> Result<BTreeMap<u64, String>, Error> {
    let table = Table::open(&folder.join(info::TASKS))?;
    // The texts are a pandas index, whose name changed between LeRobot's releases.
    let texts = table.texts(table.first_texts().unwrap_or("task"))?;
    Ok(table.numbers("task_index")?.into_iter().map(|index| index as u64).zip(texts).collect())
}

fn clip(
    folder: &Path,
    info: &Info,
    key: &str,
    numbers: &[(&str, u64)],
    start: f64,
) -> (String, Clip) {
    let path = info::fill(info.video_path.as_deref().unwrap_or_default(), key, numbers);
    let camera = key.trim_start_matches(CAMERA_PREFIX).trim_start_matches("observation.");
    (camera.into(), Clip { path: folder.join(path), start })
}

fn lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, Error> {
    let text = fs::read_to_string(path).at(path)?;
    let values = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    values.into_iter().collect::<Result<_, _>>().at(path)
}

/// What a folder holds, in order, without hidden entries such as a download's cache.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).at(folder)? {
        let entry = entry.at(folder)?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}
