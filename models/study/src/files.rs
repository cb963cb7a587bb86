//! The small JSON files by which a study resumes.

use std::fs;
use std::path::Path;

use origami_record::PendingFile;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Stored<T> {
    format: u32,
    value: T,
}

/// What `path` holds, if it exists.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || -> Result<_> {
        let Stored { format, value } = serde_json::from_slice(&fs::read(path)?)?;
        match format {
            FORMAT => Ok(serde_json::from_value(value)?),
            _ => Err(format!("it has format {format}, not {FORMAT}").into()),
        }
    };
    let named = |error| format!("{}: {error}", path.display()).into();
    path.exists().then(read).transpose().map_err(named)
}

pub fn write(path: &Path, value: impl Serialize) -> Result<()> {
    let folder = path.parent().expect("it is a file in a study's folder");
    fs::create_dir_all(folder)?;
    let pending = PendingFile::create(path)?;
    serde_json::to_writer(pending.file(), &Stored { format: FORMAT, value })?;
    Ok(pending.commit()?)
}

/// Notes a folder's settings, or refuses other ones than it was begun with.
pub fn bind(folder: &Path, settings: serde_json::Value) -> Result<()> {
    let path = folder.join("settings.json");
    match read::<serde_json::Value>(&path)? {
        None => write(&path, settings),
        Some(first) => {
            let mut entries = settings.as_object().into_iter().flatten();
            entries.find(|&(key, value)| first[key] != *value).map_or(Ok(()), |(key, _)| {
                Err(format!("{} was begun with another `{key}`", folder.display()).into())
            })
        }
    }
}
