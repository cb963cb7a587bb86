//! Marks folds and takeovers in episodes that exist already, from a spreadsheet of times.

use std::collections::BTreeMap;
use std::path::Path;

use origami_dataset::{Collection, Episode, Marks, Season};
use origami_table::{Error as Refusal, Row, Sheet, plain};

use crate::Error;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// Drops the episode's old marks.
    Clear,
    Fold,
    /// Before a takeover at the same frame.
    Resume,
    Takeover,
}

/// One episode's rows, each with its frame.
type Typed<'a> = Vec<(usize, Kind, Row<'a>)>;

/// Stores the marks in `table`, once all have been checked, and says how many episodes had any.
///
/// An episode's folds replace its old folds, and its takeovers its old takeovers.
pub fn mark_episodes(collection: &Collection, table: &Path) -> Result<usize, Error> {
    let sheet = Sheet::open(table, &["episode", "mark", "seconds"], &["season"])?;
    let decimals = sheet.decimals("seconds");
    let mut typed = BTreeMap::<(usize, usize), Typed<'_>>::new();
    for row in sheet.rows() {
        let row = row?;
        let season = find_season(collection, &row)?;
        let Season { name, fps, episodes, .. } = &collection.seasons[season];
        let index = row.need("episode", Row::count)?;
        let episode = episodes.binary_search_by_key(&index, |episode| episode.index);
        let episode = episode.map_err(|_| row.refuse(format!("{name} has no episode {index}")))?;
        let (kind, length) = (kind(&row)?, episodes[episode].length);
        let seconds = || row.need("seconds", |row, column| row.seconds(column, decimals));
        let frame = if kind == Kind::Clear { 0 } else { (seconds()? * fps).round() as usize };
        if frame > length {
            return Err(row
                .refuse(format!("the episode ends at {:.2} s", length as f64 / fps))
                .into());
        }
        typed.entry((season, episode)).or_default().push((frame, kind, row));
    }

    let count = typed.len();
    let mut seasons = BTreeMap::<usize, BTreeMap<u64, Marks>>::new();
    for ((season, episode), rows) in typed {
        let episode = &collection.seasons[season].episodes[episode];
        seasons.entry(season).or_default().insert(episode.index, revise(episode, rows)?);
    }
    for (season, marks) in seasons {
        collection.seasons[season].mark(marks)?;
    }
    Ok(count)
}

fn find_season(Collection { seasons, .. }: &Collection, row: &Row<'_>) -> Result<usize, Refusal> {
    let Some(name) = row.text("season")? else {
        let is_clear = seasons.len() == 1;
        return is_clear.then_some(0).ok_or_else(|| row.refuse("it must name its `season`"));
    };
    let exact = seasons.iter().position(|season| season.name == name);
    let found = exact.or_else(|| seasons.iter().position(|it| plain(&it.name) == plain(name)));
    found.ok_or_else(|| row.refuse(format!("there is no season `{name}`")))
}

fn kind(row: &Row<'_>) -> Result<Kind, Refusal> {
    match plain(row.text("mark")?.unwrap_or_default()).replace([' ', '-'], "").as_str() {
        "fold" => Ok(Kind::Fold),
        "takeover" => Ok(Kind::Takeover),
        "resume" => Ok(Kind::Resume),
        "clear" => Ok(Kind::Clear),
        other => {
            Err(row.refuse(format!("`mark` is `{other}`, not fold, takeover, resume or clear")))
        }
    }
}

/// A takeover that is not resumed lasts to the episode's end.
fn revise(episode: &Episode, mut rows: Typed<'_>) -> Result<Marks, Refusal> {
    rows.sort_by_key(|&(frame, kind, _)| (frame, kind));
    let (mut old, mut new, mut open) = (episode.marks.clone(), Marks::default(), None);
    for (frame, kind, row) in rows {
        match (kind, open) {
            (Kind::Clear, _) => old = Marks::default(),
            (Kind::Fold, _) if frame <= new.folds.last().copied().unwrap_or(0) => {
                return Err(row.refuse("the fold that ends here would have no frames"));
            }
            (Kind::Fold, _) => new.folds.push(frame),
            (Kind::Takeover, None) => open = Some(frame),
            (Kind::Takeover, Some(_)) => return Err(row.refuse("the last takeover has no resume")),
            (Kind::Resume, Some(start)) => {
                new.takeovers.push([start, frame]);
                open = None;
            }
            (Kind::Resume, None) => return Err(row.refuse("there is no takeover to resume from")),
        }
    }
    new.takeovers.extend(open.map(|start| [start, episode.length]));
    Ok(Marks {
        folds: if new.folds.is_empty() { old.folds } else { new.folds },
        takeovers: if new.takeovers.is_empty() { old.takeovers } else { new.takeovers },
    })
}
