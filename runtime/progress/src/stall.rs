//! Tells a stall from a slow moment.

use std::collections::VecDeque;
use std::time::Duration;

/// A monitor that is too slow to score often must still not act on one or two scores.
const FEWEST_SCORES: usize = 3;

/// What counts as a stall.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StallRule {
    /// A mean score under this,
    pub below: f64,
    /// over this much of the policy's motion.
    pub patience: Duration,
}

impl Default for StallRule {
    fn default() -> Self {
        Self { below: 0.25, patience: Duration::from_secs(5) }
    }
}

pub struct Window {
    rule: StallRule,
    stretch: u64,
    /// When each was given, in seconds of motion.
    scores: VecDeque<(f64, f64)>,
}

impl Window {
    pub fn new(rule: StallRule) -> Self {
        Self { rule, stretch: 0, scores: VecDeque::new() }
    }

    /// The mean score, if this one completes a stall. The next stall then takes as long again.
    pub fn add(&mut self, stretch: u64, seconds: f64, score: f64) -> Option<f64> {
        if std::mem::replace(&mut self.stretch, stretch) != stretch {
            self.scores.clear();
        }
        self.scores.push_back((seconds, score));
        let is_old = |score: (f64, f64)| seconds - score.0 >= self.rule.patience.as_secs_f64();
        while self.scores.len() > FEWEST_SCORES && is_old(self.scores[1]) {
            self.scores.pop_front();
        }
        let mean = self.scores.iter().map(|it| it.1).sum::<f64>() / self.scores.len() as f64;
        let is_full = self.scores.len() >= FEWEST_SCORES && is_old(self.scores[0]);
        (is_full && mean < self.rule.below).then(|| {
            self.scores.clear();
            mean
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which there is a stall, for a score every `period` seconds.
    fn stalls(period: usize, score: impl Fn(u32) -> (u64, f64)) -> Vec<u32> {
        let mut window = Window::new(StallRule::default());
        let is_stall = |&second: &u32| {
            let (stretch, score) = score(second);
            window.add(stretch, second.into(), score).is_some()
        };
        (0..24).step_by(period).filter(is_stall).collect()
    }

    #[test]
    fn a_short_stop_is_borne_and_a_long_one_is_reported_again_and_again() {
        assert!(
            stalls(1, |second| (0, if (8..12).contains(&second) { 0.0 } else { 1.0 })).is_empty()
        );
        assert_eq!(stalls(1, |second| (0, if second < 8 { 1.0 } else { 0.0 })), [12, 18]);
    }

    #[test]
    fn going_to_and_fro_is_a_stall() {
        assert_eq!(stalls(1, |second| (0, if second % 2 == 0 { 1.0 } else { -1.0 }))[0], 5);
    }

    #[test]
    fn a_hold_starts_the_count_again_and_rare_scores_must_be_several() {
        assert!(stalls(1, |second| ((second / 5).into(), 0.0)).is_empty());
        assert_eq!(stalls(10, |_| (0, 0.0)), [20]);
    }
}
