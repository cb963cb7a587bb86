use std::fmt;

use crate::{Replanning, Spec};

/// With this few horizons left, agreement says nothing.
const TOO_FEW_HORIZONS: usize = 3;

/// Where a chunk should give way to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum ReplanRule {
    /// Always at this step.
    Fixed { steps: usize },
    /// At the first step in `earliest..=latest` at which the horizons disagree `ratio` times as much as
    /// over the `trusted` steps before `earliest`.
    Adaptive { earliest: usize, latest: usize, trusted: usize, ratio: f64 },
}

impl ReplanRule {
    /// The rule for chunks that arrive `delay` steps late.
    pub fn new(spec: &Spec, delay: usize) -> Self {
        let Replanning { min_steps, ratio, too_few_horizons, fixed_steps } = spec.tuning.replanning;
        if let Some(steps) = fixed_steps {
            return Self::Fixed { steps };
        }
        // The next chunk is requested a delay ahead, and never before this one has arrived. Where
        // that leaves no room, settle for fewer horizons.
        let earliest = delay + min_steps;
        let latest = too_few_horizons
            .map_or(1..=TOO_FEW_HORIZONS, |stated| stated..=stated)
            .rev()
            .filter_map(|too_few| spec.horizons.iter().rev().nth(too_few))
            .find(|&&latest| latest >= earliest + delay && latest > earliest);
        match latest {
            Some(&latest) => Self::Adaptive { earliest, latest, trusted: min_steps, ratio },
            None => Self::Fixed { steps: earliest.min(spec.chunk_steps()) },
        }
    }

    /// The replan length for a chunk with this disagreement at each step.
    pub fn steps(self, disagreement: &[f32]) -> usize {
        match self {
            Self::Fixed { steps } => steps,
            Self::Adaptive { earliest, latest, trusted, ratio } => {
                let total: f32 = disagreement[earliest - trusted..earliest].iter().sum();
                let threshold = ratio as f32 * total / trusted as f32;
                (earliest..latest).find(|&step| disagreement[step] >= threshold).unwrap_or(latest)
            }
        }
    }
}

impl fmt::Display for ReplanRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed { steps } => write!(formatter, "fixed, after {steps} steps"),
            Self::Adaptive { earliest, latest, .. } => {
                write!(formatter, "adaptive, after {earliest} to {latest} steps")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn the_prefix_ends_at_the_first_disagreement_or_where_few_horizons_remain() {
        let rule = ReplanRule::new(&testing::spec(), 0);
        let mut disagreement = [0.1; 30];
        assert_eq!(rule.steps(&disagreement), 15);
        disagreement[..8].copy_from_slice(&[1.0, 1.0, 1.0, 1.0, 1.0, 0.9, 1.05, 1.2]);
        assert_eq!(rule.steps(&disagreement), 7);
        assert_eq!(rule.steps(&[0.0; 30]), 5);
    }

    #[test]
    fn delay_widens_the_range_until_replanning_must_be_fixed() {
        let adaptive =
            |earliest, latest| ReplanRule::Adaptive { earliest, latest, trusted: 5, ratio: 1.1 };
        let rule = |delay| ReplanRule::new(&testing::spec(), delay);
        assert_eq!(rule(5), adaptive(10, 15));
        assert_eq!(rule(6), adaptive(11, 20));
        assert_eq!(rule(10), adaptive(15, 25));
        assert_eq!(rule(11), ReplanRule::Fixed { steps: 16 });
        assert_eq!(rule(400), ReplanRule::Fixed { steps: 30 });
    }

    #[test]
    fn one_horizon_cannot_disagree() {
        let spec = testing::spec_with(serde_json::json!({ "horizons": [50] }));
        assert_eq!(ReplanRule::new(&spec, 0), ReplanRule::Fixed { steps: 5 });
    }
}
