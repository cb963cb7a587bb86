//! Pairs each of a policy's looks with an earlier one.
//!
//! Distances are in steps that the robot has played, not in seconds, so that a slowed run or a hold
//! is not taken for a stall.

use std::collections::VecDeque;

use origami_robot::Continuity;

/// Tick times are rounded, and a look that is just within reach must not be lost to that.
const ROUNDING_STEPS: f64 = 1e-3;

/// The latest looks of a stretch of unbroken motion.
pub struct Trail<Look> {
    reach: f64,
    looks: VecDeque<(f64, Look)>,
    stretch: u64,
    /// The step of the look from which the chunk that is playing was planned.
    chunk_start: f64,
}

#[derive(Clone)]
pub struct Pair<Look> {
    pub earlier: Look,
    pub later: Look,
    pub steps_apart: f64,
    /// Changes whenever the motion was broken off.
    pub stretch: u64,
    /// Where in the stretch the later look lies.
    pub step: f64,
}

impl<Look: Clone> Trail<Look> {
    pub fn new(reach: f64) -> Self {
        Self { reach, looks: VecDeque::new(), stretch: 0, chunk_start: 0.0 }
    }

    /// Once the stretch is long enough, pairs `look` with the farthest one within reach.
    pub fn add(&mut self, look: Look, continuity: Continuity) -> Option<Pair<Look>> {
        let playing = continuity.playing_step.filter(|_| !continuity.begins_episode);
        let Some((playing, &(last, _))) = playing.zip(self.looks.back()) else {
            (self.looks, self.chunk_start) = ([(0.0, look)].into(), 0.0);
            self.stretch += 1;
            return None;
        };
        if continuity.was_accepted {
            self.chunk_start = last;
        }
        let step = self.chunk_start + playing;
        while self.looks.len() > 1 && step - self.looks[0].0 > self.reach + ROUNDING_STEPS {
            self.looks.pop_front();
        }
        self.looks.push_back((step, look.clone()));
        let (first, earlier) = self.looks[0].clone();
        let (steps_apart, stretch) = (step - first, self.stretch);
        let pair = Pair { earlier, later: look, steps_apart, stretch, step };
        (step >= self.reach && steps_apart >= 1.0).then_some(pair)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(trail: &mut Trail<u8>, look: u8, accepted: bool, step: f64) -> Option<(u8, f64, u64)> {
        let playing_step = Some(step).filter(|step| *step >= 0.0);
        let continuity = Continuity { begins_episode: false, was_accepted: accepted, playing_step };
        trail.add(look, continuity).map(|pair| (pair.earlier, pair.steps_apart, pair.stretch))
    }

    #[test]
    fn looks_are_as_far_apart_as_the_steps_that_were_played() {
        let trail = &mut Trail::new(20.0);
        assert_eq!(add(trail, 0, false, -1.0), None);
        assert_eq!(add(trail, 1, true, 10.0), None);
        assert_eq!(add(trail, 2, true, 10.0), Some((0, 20.0, 1)));
        // The chunk of look 2 expires, so that of look 1 plays on.
        assert_eq!(add(trail, 3, false, 17.0), Some((1, 17.0, 1)));
        assert_eq!(add(trail, 4, true, 25.0), Some((3, 25.0, 1)));
    }

    #[test]
    fn no_pair_spans_a_hold() {
        let trail = &mut Trail::new(8.0);
        add(trail, 0, false, -1.0);
        assert_eq!(add(trail, 1, true, 8.0), Some((0, 8.0, 1)));
        assert_eq!(add(trail, 2, true, -1.0), None);
        assert_eq!(add(trail, 3, true, 5.0), None);
        assert_eq!(add(trail, 4, true, 3.0), Some((2, 8.0, 2)));
    }
}
