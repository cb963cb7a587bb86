//! Finds policies that did not meet the same judges, or the same robots.

use super::table::{Entry, FACTORS, Table};
use crate::statistics::{LEVEL, homogeneity};

/// The share of one policy's trials that would have to move for it to have the other's mix.
const LOPSIDED: f64 = 0.2;

/// For each factor, names the pair of policies whose mixes differ most, if that is too much.
pub fn warnings(table: &Table) -> Vec<String> {
    (0..FACTORS.len()).filter_map(|factor| warning(table, factor)).collect()
}

fn warning(table: &Table, factor: usize) -> Option<String> {
    let (policies, levels) = (&table.policies.names, &table.levels[factor].names);
    let mix = |entries: &Vec<Entry>| {
        let mut counts = vec![0.0; levels.len()];
        entries.iter().for_each(|entry| counts[entry.levels[factor]] += 1.0);
        counts
    };
    let mixes: Vec<_> = table.entries.iter().map(mix).collect();
    let pairs = (0..mixes.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
    let lopsided = pairs.filter_map(|(a, b)| Some((imbalance(&mixes[a], &mixes[b])?, a, b)));
    let (_, a, b) = lopsided.max_by(|x, y| x.0.total_cmp(&y.0))?;

    let trials = |policy: usize| table.entries[policy].len() as f64;
    let gap = |level: &usize| mixes[a][*level] / trials(a) - mixes[b][*level] / trials(b);
    let level = (0..levels.len()).max_by(|x, y| gap(x).total_cmp(&gap(y)))?;
    let part =
        |it: usize| format!("{} of {}'s {} trials", mixes[it][level], policies[it], trials(it));
    let (name, level) = (FACTORS[factor], &levels[level]);
    Some(format!(
        "{name} is confounded with policy: {level} has {} and {}, so a difference may be the {name}'s",
        part(a),
        part(b)
    ))
}

/// How far apart two mixes are, if they share nothing, or are lopsided beyond chance.
fn imbalance(a: &[f64], b: &[f64]) -> Option<f64> {
    let classes: Vec<_> =
        a.iter().zip(b).map(|(&a, &b)| [a, b]).filter(|it| *it != [0.0; 2]).collect();
    let [a, b] = [a, b].map(|counts| counts.iter().sum::<f64>());
    let shared: f64 = classes.iter().map(|[x, y]| (x / a).min(y / b)).sum();
    let is_lopsided = shared <= 1.0 - LOPSIDED + 1e-9 && homogeneity(&classes) < LEVEL;
    (shared == 0.0 || is_lopsided).then_some(1.0 - shared)
}
