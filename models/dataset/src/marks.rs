//! An operator's marks, which lie beside a season's own files and change none of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use origami_record::PendingFile;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{At, Error};
use crate::info::MARKS;

const FORMAT: u32 = 1;

/// What was marked in one episode, in frames from its start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// The first frame after each fold, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folds: Vec<usize>,
    /// The first frame of each takeover, and the first after it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub takeovers: Vec<[usize; 2]>,
}

/// By the episode's index.
pub fn read(season: &Path) -> Result<BTreeMap<u64, Marks>, Error> {
    let path = season.join(MARKS);
    if !path.exists() {
        return Ok(BTreeMap::new());
    }
    let mut stored: Value = serde_json::from_slice(&fs::read(&path).at(&path)?).at(&path)?;
    if stored["format"] != FORMAT {
        let format = &stored["format"];
        return Err(format!("its format is {format}, and only {FORMAT} can be read")).at(&path);
    }
    serde_json::from_value(stored["episodes"].take()).at(&path)
}

/// A season that never had a mark gets no file.
pub fn write(season: &Path, mut episodes: BTreeMap<u64, Marks>) -> Result<(), Error> {
    let path = season.join(MARKS);
    episodes.retain(|_, marks| *marks != Marks::default());
    if episodes.is_empty() && !path.exists() {
        return Ok(());
    }
    let text = format!("{}\n", json!({ "format": FORMAT, "episodes": episodes }));
    PendingFile::create(&path).and_then(|file| file.commit_with(text)).at(&path)
}
