//! Has a campaign graded again, from its last frames, by somebody who cannot tell whose they are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use origami_record::html::Page;
use origami_robot::Outcome;
use origami_table::{Row, Sheet, plain, to_csv};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::error::{At, Error};
use crate::trials::{Ledger, Trial, save};

const FORMAT: u32 = 1;
const PER_SHEET: usize = 24;
const GRADES: &str = "grades.csv";
/// A spreadsheet takes no word of these for a number or a date.
const BATCH_LETTERS: &[u8] = b"bcdghkmnpqrstvwxz";

/// Which trial is behind each number on one batch of sheets. It stays in the campaign's folder.
#[derive(Serialize, Deserialize)]
struct Key {
    format: u32,
    /// From number 1 on.
    trials: Vec<u64>,
}

/// What was made for a grader.
#[derive(Debug, Serialize)]
pub struct Batch {
    /// How many trials the sheets show.
    pub trials: usize,
    /// Those that have no picture to show.
    pub unseen: usize,
    /// The pages.
    pub sheets: Vec<PathBuf>,
    /// The table to fill in.
    pub grades: PathBuf,
    /// What the grader must not see.
    pub key: PathBuf,
}

/// What blind grades made of a campaign.
#[derive(Debug, Serialize)]
pub struct Regraded {
    /// The trials, with the new grades in place of the old.
    pub table: PathBuf,
    /// For each policy.
    pub policies: Vec<Changes>,
}

/// How one policy's trials fared.
#[derive(Debug, Default, Serialize)]
#[allow(missing_docs)]
pub struct Changes {
    pub name: String,
    pub agreed: usize,
    pub now_success: usize,
    pub now_failure: usize,
    /// Trials that were not on the sheets, and keep their first grade.
    pub ungraded: usize,
}

/// Writes contact sheets and an empty table of grades as the new folder `output`.
pub fn make_sheets(ledger: &Ledger, output: &Path, criterion: &str) -> Result<Batch, Error> {
    if output.exists() && fs::read_dir(output).at(output)?.next().is_some() {
        return Err(Error::file(output, "it exists already, and may hold somebody's grades"));
    }
    let (mut trials, cameras) = showable(ledger)?;
    // The order must not follow from anything that a grader could know.
    let mut random = ChaCha8Rng::seed_from_u64(RandomState::new().hash_one(()));
    trials.shuffle(&mut random);
    let letter = |_| char::from(BATCH_LETTERS[random.random_range(..BATCH_LETTERS.len())]);
    let batch: String = (0..8).map(letter).collect();

    let parent = std::path::absolute(output).at(output)?.parent().unwrap_or(output).to_owned();
    fs::create_dir_all(&parent).at(output)?;
    let staging = tempfile::tempdir_in(parent).at(output)?;
    let mut sheets = Vec::new();
    for (index, shown) in trials.chunks(PER_SHEET).enumerate() {
        let name = format!("sheet-{:03}.html", index + 1);
        let mut page = Page::new(&format!("Sheet {} of batch {batch}", index + 1), criterion);
        for (&trial, number) in shown.iter().zip(index * PER_SHEET + 1..) {
            let read = |&camera: &usize| {
                let path = ledger.frame(trial, camera);
                Ok((format!("camera {}", camera + 1), fs::read(&path).at(&path)?))
            };
            let pictures = cameras.iter().map(read).collect::<Result<Vec<_>, Error>>()?;
            page.large_pictures(&format!("Number {number}"), pictures);
        }
        page.save(&staging.path().join(&name)).at(output)?;
        sheets.push(output.join(name));
    }
    let row = |number: usize| vec![batch.clone(), number.to_string(), String::new()];
    let grades = to_csv(&["batch", "number", "success"], (1..=trials.len()).map(row));
    save(&staging.path().join(GRADES), &grades)?;

    let (key, count) = (key_path(ledger, &batch), trials.len());
    save(&key, &serde_json::to_vec(&Key { format: FORMAT, trials }).at(&key)?)?;
    fs::rename(staging.path(), output).at(output)?;
    let unseen = ledger.trials.len() - count;
    Ok(Batch { trials: count, unseen, sheets, grades: output.join(GRADES), key })
}

/// Writes the campaign's trials as a new table, with `judge`'s grades. The campaign keeps its own.
pub fn merge_grades(ledger: &Ledger, grades: &Path, judge: &str) -> Result<Regraded, Error> {
    let grades = read_grades(ledger, grades)?;
    let mut policies = BTreeMap::<&str, Changes>::new();
    let mut trials = ledger.trials.clone();
    for (trial, first) in trials.iter_mut().zip(&ledger.trials) {
        let name = &first.policy;
        let changes =
            policies.entry(name).or_insert(Changes { name: name.clone(), ..Changes::default() });
        let Some(&looks_done) = grades.get(&trial.number) else {
            changes.ungraded += 1;
            continue;
        };
        regrade(trial, looks_done, judge);
        match (first.is_success(), trial.is_success()) {
            (false, true) => changes.now_success += 1,
            (true, false) => changes.now_failure += 1,
            _ => changes.agreed += 1,
        }
    }
    let table = ledger.export("regraded", &trials)?;
    Ok(Regraded { table, policies: policies.into_values().collect() })
}

/// A picture does not show who made the folds, so a trial with a takeover stays a failure.
fn regrade(trial: &mut Trial, looks_done: bool, judge: &str) {
    trial.judge = judge.into();
    if looks_done && trial.takeovers == 0 {
        trial.outcome = Outcome::Success;
    } else if trial.is_success() {
        trial.outcome = Outcome::Failure;
    }
}

/// The trials that have pictures, and the cameras that all of them have. Any other camera would
/// give its policy away.
fn showable(ledger: &Ledger) -> Result<(Vec<u64>, BTreeSet<usize>), Error> {
    let cameras = ledger.cameras()?;
    let numbers = ledger.trials.iter().map(|trial| trial.number);
    let trials: Vec<_> = numbers.filter(|number| cameras.contains_key(number)).collect();
    let common = trials.iter().map(|trial| cameras[trial].clone()).reduce(|a, b| &a & &b);
    let common = common.filter(|common| !common.is_empty());
    Ok((trials, common.ok_or("its trials have no camera in common").at(ledger.folder())?))
}

fn key_path(ledger: &Ledger, batch: &str) -> PathBuf {
    ledger.folder().join(format!("key-{batch}.json"))
}

fn read_key(ledger: &Ledger, batch: &str, row: &Row<'_>) -> Result<Key, Error> {
    let path = key_path(ledger, batch);
    if !batch.bytes().all(|letter| BATCH_LETTERS.contains(&letter)) || !path.exists() {
        let campaign = ledger.folder().display();
        return Err(row.refuse(format!("{campaign} has no key for the batch `{batch}`")).into());
    }
    let key: Key = serde_json::from_slice(&fs::read(&path).at(&path)?).at(&path)?;
    match key.format {
        FORMAT => Ok(key),
        other => Err(format!("its format is {other}, and only {FORMAT} can be read")).at(&path),
    }
}

/// By trial. Every number must have a grade: leaving out the doubtful ones would bias the rest.
fn read_grades(ledger: &Ledger, path: &Path) -> Result<HashMap<u64, bool>, Error> {
    let sheet = Sheet::open(path, &["batch", "number", "success"], &[])?;
    let batch_of = |row: &Row<'_>| row.need("batch", |row, it| Ok(row.text(it)?.map(plain)));
    let first = sheet.rows().next().ok_or("it has no grades").at(path)??;
    let batch = batch_of(&first)?;
    let key = read_key(ledger, &batch, &first)?;
    let mut grades = HashMap::new();
    for row in sheet.rows() {
        let row = row?;
        let number = row.need("number", Row::count)?;
        let trial = key.trials.get((number as usize).wrapping_sub(1));
        let Some(&trial) = trial.filter(|_| batch_of(&row).is_ok_and(|it| it == batch)) else {
            return Err(row
                .refuse(format!("this number {number} is not of the batch `{batch}`"))
                .into());
        };
        if grades.insert(trial, row.need("success", Row::flag)?).is_some() {
            return Err(row.refuse(format!("number {number} is graded twice")).into());
        }
    }
    match key.trials.iter().position(|trial| !grades.contains_key(trial)) {
        Some(index) => Err(format!("number {} has no grade", index + 1)).at(path),
        None => Ok(grades),
    }
}
