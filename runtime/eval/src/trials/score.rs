use std::collections::BTreeMap;

use origami_robot::Outcome;
use serde::Serialize;

use super::{Smoothness, Trial};
use crate::statistics::{Count, Stage, drop_off, mean};

/// How one policy did.
#[derive(Clone, Debug, Serialize)]
pub struct Score {
    /// The policy.
    pub name: String,
    /// Its successes and trials.
    #[serde(flatten)]
    pub count: Count,
    /// The share that succeeded.
    pub success_rate: f64,
    /// Its 95% Wilson interval.
    pub interval: [f64; 2],
    /// Trials that were judged to have failed.
    pub failures: usize,
    /// Trials that reached the time limit.
    pub timeouts: usize,
    /// Trials that the runtime stopped.
    pub faults: usize,
    /// The cause of the first of those.
    pub first_fault: Option<String>,
    /// Takeovers by the operator.
    pub interventions: u64,
    /// Where trials ended.
    pub folds: Vec<Stage>,
    /// The mean time of a success.
    pub cycle_seconds: Option<f64>,
    /// The replan lengths that its chunks asked for.
    pub replan_steps: Option<Replans>,
    /// How often a chunk ran out before the next one came.
    pub pauses: u64,
    /// The mean of its trials'.
    pub smoothness: Option<Smoothness>,
}

/// Replan lengths, in steps.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Replans {
    pub mean: f64,
    pub min: usize,
    pub max: usize,
    /// How many chunks asked for each.
    pub counts: BTreeMap<usize, u64>,
}

impl Score {
    /// Sums up one policy's trials at a task of so many `folds`. `None` if there are none.
    pub fn new(mut trials: Vec<&Trial>, folds: usize) -> Option<Self> {
        // Sums must not depend on which thread finished first.
        trials.sort_by_key(|trial| trial.number);
        let name = trials.first()?.policy.clone();
        let trials = || trials.iter().copied();
        let count = Count::of(trials().map(Trial::is_success));
        let ended_in = |outcome| trials().filter(|trial| trial.outcome == outcome).count();
        let measured = || trials().filter_map(|trial| trial.smoothness);
        let smoothness = mean(measured().map(|it| it.atv))
            .zip(mean(measured().map(|it| it.jerk_rms)))
            .map(|(atv, jerk_rms)| Smoothness { atv, jerk_rms });
        Some(Self {
            name,
            count,
            success_rate: count.rate(),
            interval: count.wilson(),
            failures: ended_in(Outcome::Failure),
            timeouts: ended_in(Outcome::Timeout),
            faults: ended_in(Outcome::Fault),
            first_fault: trials().find_map(|trial| trial.fault.clone()),
            interventions: trials().map(|trial| trial.takeovers).sum(),
            folds: drop_off(trials().map(|trial| trial.folds_done(folds)), folds),
            cycle_seconds: mean(trials().filter(|it| it.is_success()).map(|it| it.seconds)),
            replan_steps: Replans::pool(trials()),
            pauses: trials().map(|trial| trial.pauses).sum(),
            smoothness,
        })
    }
}

impl Replans {
    fn pool<'a>(trials: impl Iterator<Item = &'a Trial>) -> Option<Self> {
        let mut counts = BTreeMap::<usize, u64>::new();
        for (&steps, &count) in trials.flat_map(|trial| &trial.replan_steps) {
            *counts.entry(steps).or_default() += count;
        }
        let total: f64 = counts.iter().map(|(&steps, &count)| steps as f64 * count as f64).sum();
        let (&min, &max) = counts.keys().next().zip(counts.keys().next_back())?;
        Some(Self { mean: total / counts.values().sum::<u64>() as f64, min, max, counts })
    }
}
