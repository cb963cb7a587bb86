//! Tests and prices the differences in a table of trials.

mod confounding;
mod economics;
mod page;
mod table;

use std::path::PathBuf;

pub use economics::{Economics, Prices};
use serde::Serialize;

use self::table::{Entry, Table};
use crate::Error;
use crate::statistics::{Count, Pair, Stage, drop_off, mean, pairs};

/// What some tables of trials show.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// In the order in which they first appear.
    pub policies: Vec<Standing>,
    /// That of the clearest difference, adjusted for the number of pairs. `None` for one policy.
    pub p_value: Option<f64>,
    /// The clearest difference first.
    pub pairs: Vec<Pair>,
    /// What the economics assume.
    pub prices: Prices,
    /// The success rate at which nothing is gained or lost.
    pub break_even_rate: f64,
    /// Reasons to doubt the result.
    pub warnings: Vec<String>,
}

/// How one policy did, and what that is worth.
#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    /// The policy.
    pub name: String,
    /// Its successes and trials.
    #[serde(flatten)]
    pub count: Count,
    /// The share that succeeded.
    pub success_rate: f64,
    /// Its 95% Wilson interval.
    pub interval: [f64; 2],
    /// The mean time of a success.
    pub cycle_seconds: Option<f64>,
    /// What that comes to in an hour.
    #[serde(flatten)]
    pub economics: Economics,
    /// The profit at each end of the rate's interval, for the same cycle time.
    pub profit_interval: Option<[f64; 2]>,
    /// Where trials ended. Empty unless every failure says how many folds it finished.
    pub folds: Vec<Stage>,
}

impl Comparison {
    /// Pools the trials in `files`, of a task with so many `folds`.
    pub fn read(files: &[PathBuf], folds: usize, prices: Prices) -> Result<Self, Error> {
        let table = Table::read(files, folds)?;
        let standing = |(name, entries): (&String, &Vec<Entry>)| {
            Standing::new(name, entries, table.has_folds.then_some(folds), prices)
        };
        let policies: Vec<_> =
            table.policies.names.iter().zip(&table.entries).map(standing).collect();
        let pairs = pairs(&policies.iter().map(|it| (&it.name[..], it.count)).collect::<Vec<_>>());
        let mut warnings = confounding::warnings(&table);
        warnings.extend(doubts(&table, &policies, folds, prices));
        let p_value = pairs.first().map(|pair| pair.adjusted_p_value);
        let break_even_rate = prices.break_even_rate();
        Ok(Self { policies, p_value, pairs, prices, break_even_rate, warnings })
    }
}

impl Standing {
    fn new(name: &str, entries: &[Entry], folds: Option<usize>, prices: Prices) -> Self {
        let count = Count::of(entries.iter().map(|entry| entry.success_seconds.is_some()));
        let cycle_seconds = mean(entries.iter().filter_map(|entry| entry.success_seconds));
        let profits = |seconds| {
            let [a, b] = count.wilson().map(|rate| prices.economics(rate, Some(seconds)));
            [f64::min, f64::max].map(|pick| pick(a.profit_per_hour, b.profit_per_hour))
        };
        let finished: Option<Vec<_>> = entries.iter().map(|entry| entry.folds).collect();
        let stages = finished.zip(folds).map(|(done, folds)| drop_off(done.into_iter(), folds));
        Self {
            name: name.into(),
            count,
            success_rate: count.rate(),
            interval: count.wilson(),
            cycle_seconds,
            economics: prices.economics(count.rate(), cycle_seconds),
            profit_interval: cycle_seconds.map(profits),
            folds: stages.unwrap_or_default(),
        }
    }
}

fn doubts(table: &Table, policies: &[Standing], folds: usize, prices: Prices) -> Vec<String> {
    let times = table.entries.iter().flatten().filter_map(|entry| entry.success_seconds);
    let late = times.filter(|&seconds| seconds > prices.limit_seconds).count();
    let late = (late > 0).then(|| {
        format!("{late} successes took longer than the time limit of {} s", prices.limit_seconds)
    });
    let is_short = |it: &&Entry| it.success_seconds.is_some() && it.folds != Some(folds);
    let short = table.entries.iter().flatten().filter(is_short).count();
    let short = (short > 0).then(|| format!("{short} successes have fewer than {folds} `folds`"));
    let unknown = policies.iter().filter(|it| table.has_folds && it.folds.is_empty()).map(|it| {
        format!("some failures of {} have no `folds`, so its drop-off is left out", it.name)
    });
    late.into_iter().chain(short).chain(unknown).collect()
}
