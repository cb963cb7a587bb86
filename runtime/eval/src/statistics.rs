//! What counts of successes do and do not show.

use std::fmt;

use serde::Serialize;
use statrs::distribution::{ChiSquared, ContinuousCDF, Discrete, Hypergeometric, Normal};
use statrs::statistics::{Max, Min};

/// The level of every test, and one less the coverage of every interval.
pub const LEVEL: f64 = 0.05;
/// The chance with which [`Count::trials_needed`] finds a difference.
const POWER: f64 = 0.8;
/// Tables whose log-probabilities differ by less than this are equally likely, as in R.
const TIE: f64 = 1e-7;

/// Successes among trials. There is at least one trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Count {
    pub successes: u64,
    pub trials: u64,
}

impl Count {
    /// Counts the `true` ones.
    pub fn of(results: impl Iterator<Item = bool>) -> Self {
        results.fold(Self { successes: 0, trials: 0 }, |count, is_success| Self {
            successes: count.successes + u64::from(is_success),
            trials: count.trials + 1,
        })
    }

    /// The share that succeeded.
    pub fn rate(self) -> f64 {
        self.successes as f64 / self.trials as f64
    }

    /// The 95% Wilson score interval of the rate.
    pub fn wilson(self) -> [f64; 2] {
        let (z, trials) = (normal_quantile(1.0 - LEVEL / 2.0), self.trials as f64);
        let lower = |count: f64| {
            let spread = z * (count * (trials - count) / trials + z * z / 4.0).sqrt();
            // This is (count + z²/2 − spread) / (trials + z²), but exact at a count of zero.
            count * count / trials / (count + z * z / 2.0 + spread)
        };
        [lower(self.successes as f64), 1.0 - lower(trials - self.successes as f64)]
    }

    /// The p-value of Fisher's exact test, two-sided, that both have one rate.
    pub fn fisher(self, other: Self) -> f64 {
        let (trials, successes) = (self.trials + other.trials, self.successes + other.successes);
        let tables = Hypergeometric::new(trials, successes, self.trials).expect("parts of a whole");
        let seen = tables.ln_pmf(self.successes);
        let (mut as_rare, mut all) = (0.0, 0.0);
        for likelihood in (tables.min()..=tables.max()).map(|count| tables.ln_pmf(count)) {
            all += likelihood.exp();
            as_rare += if likelihood <= seen + TIE { likelihood.exp() } else { 0.0 };
        }
        as_rare / all
    }

    /// The trials of each that would show a true gap between these two rates four times in five,
    /// by the normal approximation. `None` if there is no gap.
    pub fn trials_needed(self, other: Self) -> Option<u64> {
        let (a, b) = (self.rate(), other.rate());
        let variance = |rate: f64| rate * (1.0 - rate);
        let margin = normal_quantile(1.0 - LEVEL / 2.0) * (2.0 * variance((a + b) / 2.0)).sqrt()
            + normal_quantile(POWER) * (variance(a) + variance(b)).sqrt();
        (a != b).then(|| (margin / (a - b)).powi(2).ceil() as u64)
    }
}

/// The test of one policy against another.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pair {
    /// Their names.
    pub policies: [String; 2],
    /// Of Fisher's exact test, two-sided.
    pub p_value: f64,
    /// The same after Holm's correction for the number of pairs.
    pub adjusted_p_value: f64,
    /// See [`Count::trials_needed`].
    pub trials_needed: Option<u64>,
}

impl fmt::Display for Count {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([low, high], rate) = (self.wilson().map(|share| 100.0 * share), 100.0 * self.rate());
        let Self { successes, trials } = self;
        write!(
            formatter,
            "{successes} of {trials}, {rate:.1}% (95% interval {low:.1}% to {high:.1}%)"
        )
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { policies: [a, b], adjusted_p_value: p, trials_needed, .. } = self;
        if *p < 0.001 {
            return write!(formatter, "{a} and {b} differ, p < 0.001");
        } else if *p < LEVEL {
            return write!(formatter, "{a} and {b} differ, p = {p:.3}");
        }
        write!(formatter, "{a} and {b} are not told apart, p = {p:.2}")?;
        trials_needed
            .map_or(Ok(()), |it| write!(formatter, "; this gap needs about {it} trials of each"))
    }
}

/// Tests every pair of policies, and gives the clearest difference first.
pub fn pairs(policies: &[(&str, Count)]) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for (index, &(first, a)) in policies.iter().enumerate() {
        pairs.extend(policies[index + 1..].iter().map(|&(second, b)| Pair {
            policies: [first.into(), second.into()],
            p_value: a.fisher(b),
            adjusted_p_value: 1.0,
            trials_needed: a.trials_needed(b),
        }));
    }
    pairs.sort_by(|a, b| a.p_value.total_cmp(&b.p_value));
    let (count, mut highest) = (pairs.len(), 0.0_f64);
    for (rank, pair) in pairs.iter_mut().enumerate() {
        highest = highest.max((count - rank) as f64 * pair.p_value);
        pair.adjusted_p_value = highest.min(1.0);
    }
    pairs
}

/// How many trials got through one fold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Stage {
    /// From 1.
    pub fold: usize,
    /// Trials that finished every fold before it.
    pub reached: u64,
    /// Those that finished it too.
    pub completed: u64,
    /// The share of those that reached it that ended there, if any reached it.
    pub drop_off: Option<f64>,
}

/// Where trials ended, from how many of the task's `folds` each finished.
pub fn drop_off(finished: impl Iterator<Item = usize>, folds: usize) -> Vec<Stage> {
    let mut ended = vec![0; folds + 1];
    finished.for_each(|count| ended[count.min(folds)] += 1);
    let mut left: u64 = ended.iter().sum();
    let stage = |(index, &lost): (usize, &u64)| {
        let reached = left;
        left -= lost;
        let drop_off = (reached > 0).then(|| lost as f64 / reached as f64);
        Stage { fold: index + 1, reached, completed: left, drop_off }
    };
    ended[..folds].iter().enumerate().map(stage).collect()
}

/// The p-value of Pearson's χ² test that two groups are spread alike over some classes, from each
/// class's two counts. No class and no group may be empty.
pub fn homogeneity(classes: &[[f64; 2]]) -> f64 {
    let [a, b] = [0, 1].map(|group| classes.iter().map(|class| class[group]).sum::<f64>());
    let statistic = classes.iter().map(|[x, y]| (x * b - y * a).powi(2) / (a * b * (x + y))).sum();
    ChiSquared::new(classes.len() as f64 - 1.0).map_or(1.0, |chance| chance.sf(statistic))
}

/// `None` of no values.
pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

fn normal_quantile(share: f64) -> f64 {
    Normal::standard().inverse_cdf(share)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(successes: u64, trials: u64) -> Count {
        Count { successes, trials }
    }

    #[test]
    fn fifty_seven_of_a_hundred_are_no_evidence_against_fifty_three() {
        let (a, b) = (count(57, 100), count(53, 100));
        let found = [a.wilson(), b.wilson(), [a.fisher(b), b.fisher(a)]].concat();
        let expected = [0.472154, 0.662667, 0.432889, 0.624892, 0.669931, 0.669931];
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
        assert!(a.trials_needed(b).unwrap().abs_diff(2430) < 5);
        assert_eq!(a.trials_needed(a), None);
    }

    #[test]
    fn none_and_all_reach_the_ends_exactly() {
        assert_eq!([count(0, 7).wilson()[0], count(7, 7).wilson()[1]], [0.0, 1.0]);
        assert_eq!([count(0, 7).fisher(count(0, 3)), count(7, 7).fisher(count(3, 3))], [1.0; 2]);
    }

    #[test]
    fn the_uncorrected_chi_square_of_the_same_counts_is_the_worked_value() {
        assert!((homogeneity(&[[57.0, 53.0], [43.0, 47.0]]) - 0.569672).abs() < 1e-6);
    }

    #[test]
    fn a_drop_off_is_a_share_of_those_that_got_that_far() {
        let stages = drop_off([0, 2, 2, 1].into_iter(), 4);
        let shares: Vec<_> = stages.iter().map(|stage| stage.drop_off).collect();
        assert_eq!(shares, [Some(0.25), Some(1.0 / 3.0), Some(1.0), None]);
        assert_eq!((stages[1].reached, stages[1].completed), (3, 2));
    }
}
