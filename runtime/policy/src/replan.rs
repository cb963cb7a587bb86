use std::fmt;

use crate::Spec;

/// Steps that are always executed, and whose disagreement sets the threshold (the method's n_min).
const TRUSTED_STEPS: usize = 5;
/// How far above theirs the disagreement may rise (r).
const THRESHOLD_RATIO: f32 = 1.1;
/// With this few horizons left, agreement says nothing (m).
const TOO_FEW_HORIZONS: usize = 3;

/// Where a chunk should give way to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ReplanRule {
    /// Always at this step.
    Fixed { steps: usize },
    /// At the first step in `earliest..=latest` at which the horizons start to disagree.
    Adaptive { earliest: usize, latest: usize },
}

impl ReplanRule {
    /// The rule for chunks that arrive `delay` steps late.
    pub fn new(spec: &Spec, delay: usize) -> Self {
        if let Some(steps) = spec.replan_steps {
            return Self::Fixed { steps };
        }
        // The next chunk is requested a delay ahead, and never before this one has arrived. Where
        // that leaves no room, settle for fewer horizons.
        let earliest = delay + TRUSTED_STEPS;
        let latest = (1..=TOO_FEW_HORIZONS)
            .rev()
            .filter_map(|too_few| spec.horizons.iter().rev().nth(too_few))
            .find(|&&latest| latest >= earliest + delay && latest > earliest);
        match latest {
            Some(&latest) => Self::Adaptive { earliest, latest },
            None => Self::Fixed { steps: earliest.min(spec.chunk_steps()) },
        }
    }

    /// The replan length for a chunk with this disagreement at each step.
    pub fn steps(self, disagreement: &[f32]) -> usize {
        match self {
            Self::Fixed { steps } => steps,
            Self::Adaptive { earliest, latest } => {
                let trusted = &disagreement[earliest - TRUSTED_STEPS..earliest];
                let threshold =
                    THRESHOLD_RATIO * trusted.iter().sum::<f32>() / TRUSTED_STEPS as f32;
                (earliest..latest).find(|&step| disagreement[step] >= threshold).unwrap_or(latest)
            }
        }
    }
}

impl fmt::Display for ReplanRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed { steps } => write!(formatter, "fixed, after {steps} steps"),
            Self::Adaptive { earliest, latest } => {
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
        let rule = |delay| ReplanRule::new(&testing::spec(), delay);
        assert_eq!(rule(5), ReplanRule::Adaptive { earliest: 10, latest: 15 });
        assert_eq!(rule(6), ReplanRule::Adaptive { earliest: 11, latest: 20 });
        assert_eq!(rule(10), ReplanRule::Adaptive { earliest: 15, latest: 25 });
        assert_eq!(rule(11), ReplanRule::Fixed { steps: 16 });
        assert_eq!(rule(400), ReplanRule::Fixed { steps: 30 });
    }

    #[test]
    fn one_horizon_cannot_disagree() {
        let spec = testing::spec_with(serde_json::json!({ "horizons": [50] }));
        assert_eq!(ReplanRule::new(&spec, 0), ReplanRule::Fixed { steps: 5 });
    }
}
