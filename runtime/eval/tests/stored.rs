//! The files in `stored/` are of format 1, as the program wrote them. They are never to be renewed:
//! people have such files, which must go on opening whole.

use std::fs;
use std::path::Path;

use origami_dataset::Collection;
use origami_eval::blind::merge_grades;
use origami_eval::trials::Ledger;
use serde_json::{Value, json};

fn stored() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored"))
}

/// Opening a campaign locks it, and may write to it.
fn campaign() -> (Ledger, tempfile::TempDir) {
    let copy = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(stored().join("campaign")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    (Ledger::open(copy.path()).unwrap(), copy)
}

#[test]
fn a_stored_campaign_gives_every_field_of_every_trial_and_the_same_table() {
    let (ledger, _folder) = campaign();
    let journal = fs::read_to_string(stored().join("campaign/campaign.jsonl")).unwrap();
    assert_eq!(ledger.trials.len(), 4);
    for (trial, line) in ledger.trials.iter().zip(journal.lines().skip(1)) {
        let (read, written) = (json!(trial), serde_json::from_str::<Value>(line).unwrap());
        for (field, value) in written.as_object().unwrap() {
            assert_eq!(read[field], *value, "`{field}` of {line}");
        }
    }
    let table = fs::read(ledger.export("again", &ledger.trials).unwrap()).unwrap();
    assert_eq!(table, fs::read(stored().join("campaign/trials.csv")).unwrap());
}

#[test]
fn a_stored_key_takes_each_grade_to_its_trial() {
    let (ledger, _folder) = campaign();
    let regraded = merge_grades(&ledger, &stored().join("grades.csv"), "blind").unwrap();
    assert_eq!(fs::read(regraded.table).unwrap(), fs::read(stored().join("regraded.csv")).unwrap());
}

#[test]
fn a_stored_season_has_its_folds_and_takeovers() {
    let collection = Collection::open(&stored().join("season"), &[]).unwrap();
    let marks = &collection.seasons[0].episodes[0].marks;
    assert_eq!((&marks.folds[..], &marks.takeovers[..]), (&[3, 9][..], &[[6, 12]][..]));
}
