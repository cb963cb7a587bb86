//! Finds the seasons under a root, where they lie, and splits them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::{At, Error};
use crate::index::children;
use crate::info::{Feature, INFO};
use crate::season::Season;

const HELD_OUT: usize = 8;
/// Deep enough for any sensible layout, and an end to loops of links.
const MAX_DEPTH: usize = 6;

/// All the data under one root.
#[derive(Debug, Serialize)]
pub struct Collection {
    /// The seasons that hold any frames, by name.
    pub seasons: Vec<Season>,
    /// Everything that is empty, partial or unreadable, each with its season's name.
    pub problems: Vec<String>,
}

impl Collection {
    /// Opens one dataset, or all that lie below `root` but for the seasons named in `exclude`.
    pub fn open(root: &Path, exclude: &[String]) -> Result<Self, Error> {
        let root = &root.canonicalize().at(root)?;
        let mut search = Search { root, copies: BTreeMap::new(), problems: Vec::new() };
        search.below(root, MAX_DEPTH)?;
        let Search { mut copies, problems, .. } = search;
        for name in exclude {
            copies.remove(name).ok_or_else(|| Error::UnknownSeason(name.clone()))?;
        }
        let mut collection = Self { seasons: Vec::new(), problems };
        for (name, folders) in copies {
            collection.add(&name, &folders)?;
        }
        if collection.seasons.is_empty() {
            return Err(Error::Empty { root: root.into(), problems: collection.problems });
        }
        collection.note_missing_cameras();
        let first = &collection.seasons[0];
        match collection.seasons.iter().find(|season| season.fps != first.fps) {
            Some(other) => Err(unlike(first, other, "their frame rate".into())),
            None => Ok(collection),
        }
    }

    /// The seasons to train on, and evenly spaced ones to hold out: by default 8, or a quarter
    /// where there are fewer than 16.
    pub fn split(&self, hold_out: Option<usize>) -> Result<[Vec<&Season>; 2], Error> {
        let seasons = self.seasons.len();
        let default = if seasons >= 2 * HELD_OUT { HELD_OUT } else { seasons / 4 };
        let held_out = hold_out.unwrap_or(default);
        if held_out >= seasons {
            return Err(Error::HoldOut { held_out, seasons });
        }
        let middles: Vec<_> =
            (0..held_out).map(|part| (2 * part + 1) * seasons / (2 * held_out)).collect();
        let mut sides = [Vec::new(), Vec::new()];
        for (index, season) in self.seasons.iter().enumerate() {
            sides[usize::from(middles.contains(&index))].push(season);
        }
        Ok(sides)
    }

    /// A feature that every season must have, with the same channels in the same order.
    pub fn feature(&self, name: &str) -> Result<&Feature, Error> {
        let mut first = (&self.seasons[0], self.seasons[0].feature(name)?);
        for season in &self.seasons {
            let feature = season.feature(name)?;
            let names = (first.1.names(), feature.names());
            if feature.width() != first.1.width() || matches!(&names, (Some(a), Some(b)) if a != b)
            {
                return Err(unlike(first.0, season, format!("the channels of `{name}`")));
            }
            if names.0.is_none() {
                first = (season, feature);
            }
        }
        Ok(first.1)
    }

    /// Keeps the most complete copy of a season.
    fn add(&mut self, name: &str, folders: &[PathBuf]) -> Result<(), Error> {
        let mut copies = Vec::new();
        for folder in folders {
            match Season::open(folder, name) {
                Ok(season) => copies.push(season),
                Err(error @ Error::Version { .. }) => return Err(error),
                Err(error) => self.problems.push(format!("{name}: cannot be read: {error}")),
            }
        }
        match copies.into_iter().max_by_key(Season::completeness) {
            Some(season) if season.frames() > 0 => {
                self.problems.extend(season.gaps.iter().map(|gap| format!("{name}: {gap}")));
                self.seasons.push(season);
            }
            None if !folders.is_empty() => {}
            _ => self.problems.push(format!("{name}: empty, with no episode's data")),
        }
        Ok(())
    }

    fn note_missing_cameras(&mut self) {
        let all: BTreeSet<_> = self.seasons.iter().flat_map(Season::cameras).collect();
        for season in &self.seasons {
            for camera in all.difference(&season.cameras()) {
                self.problems.push(format!("{}: has no `{camera}` camera", season.name));
            }
        }
    }
}

struct Search<'a> {
    root: &'a Path,
    /// Of each season. An empty season has none.
    copies: BTreeMap<String, Vec<PathBuf>>,
    problems: Vec<String>,
}

impl Search<'_> {
    /// Returns whether there is any dataset at or below `folder`.
    fn below(&mut self, folder: &Path, depth: usize) -> Result<bool, Error> {
        if folder.join(INFO).exists() {
            self.copies.entry(season_name(self.root, folder)).or_default().push(folder.into());
            return Ok(true);
        }
        let (mut any, mut barren) = (false, Vec::new());
        for child in children(folder)?.into_iter().filter(|child| depth > 0 && child.is_dir()) {
            match self.below(&child, depth - 1) {
                Ok(true) => any = true,
                Ok(false) => barren.push(child),
                // A disk of its own has a lost+found, which only root may enter.
                Err(error) => self.problems.push(error.to_string()),
            }
        }
        // A folder among seasons was meant to be one.
        for child in barren.iter().filter(|_| any) {
            self.copies.entry(season_name(self.root, child)).or_default();
        }
        Ok(any)
    }
}

fn season_name(root: &Path, folder: &Path) -> String {
    let last = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let version = last.trim_start_matches("lerobot").trim_start_matches(['_', '-', 'v']);
    let names_a_format = ["2.1", "3.0", "21", "30", "3"].contains(&version) && version != last;
    let season = folder.parent().filter(|_| names_a_format).unwrap_or(folder);
    match season.strip_prefix(root) {
        Ok(below) if below != "" => below.to_string_lossy().into(),
        _ => season.file_name().unwrap_or_default().to_string_lossy().into(),
    }
}

fn unlike(first: &Season, second: &Season, what: String) -> Error {
    Error::Unlike { first: first.name.clone(), second: second.name.clone(), what }
}
