//! The task's rules: when a crease counts as pressed, and when the sheet tears.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use origami_robot::Outcome;

use crate::hand::Hand;
use crate::servos::STEP;
use crate::sheet::{CREASES, Sheet};
use crate::touch::{self, Loads};

/// The least force from each hand that creases the sheet, N.
pub const CREASING_FORCE: f64 = 6.0;
/// More than this from either hand, anywhere, tears it.
pub const TEARING_FORCE: f64 = 14.0;
/// How far a hand may be from its end of the crease.
const TOLERANCE: f64 = 0.012;
/// How long both hands must press without a break.
const DWELL: Duration = Duration::from_millis(250);

/// On the look-alike bench, the stage that shows the same picture as the one before it.
const HIDDEN_STAGE: usize = 3;

/// The number of creases done, for any thread to read.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<AtomicUsize>);

impl Progress {
    /// From 0 to [`CREASES`].
    pub fn creases_done(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

/// A sheet and what has been done to it.
pub struct Bench {
    pub sheet: Sheet,
    pub progress: Progress,
    pub has_look_alike: bool,
    held: Duration,
    outcome: Option<Outcome>,
}

impl Bench {
    pub fn new(sheet: Sheet) -> Self {
        let progress = Progress::default();
        Self { sheet, progress, has_look_alike: false, held: Duration::ZERO, outcome: None }
    }

    /// The creases that the cameras show as done.
    pub fn creases_shown(&self) -> usize {
        let done = self.progress.creases_done();
        done - usize::from(self.has_look_alike && done == HIDDEN_STAGE)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.outcome
    }

    pub fn loads(&self, hands: &[Hand; 2]) -> [Loads; 2] {
        hands.map(|hand| touch::loads(&hand, self.sheet.height_at(hand.position.xy())))
    }

    /// Judges one [`STEP`]. The first outcome stands.
    pub fn step(&mut self, hands: &[Hand; 2]) {
        if self.outcome.is_some() {
            return;
        }
        let forces = self.loads(hands).map(|loads| loads.iter().sum::<f64>());
        if forces.iter().any(|&force| force > TEARING_FORCE) {
            self.outcome = Some(Outcome::Failure);
            return;
        }
        let crease = self.progress.creases_done();
        let pressing = (0..2).all(|side| {
            let miss = hands[side].position.xy() - self.sheet.end(crease, side);
            miss.norm() <= TOLERANCE && forces[side] >= CREASING_FORCE
        });
        self.held = if pressing { self.held + STEP } else { Duration::ZERO };
        if self.held >= DWELL {
            self.held = Duration::ZERO;
            self.progress.0.store(crease + 1, Ordering::Relaxed);
            self.outcome = (crease + 1 == CREASES).then_some(Outcome::Success);
        }
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::{Point3, Vector2};

    use super::*;
    use crate::hand::{FINGERS, HOME_CURL};
    use crate::touch::HAND_STIFFNESS;

    /// Holds the hands `miss` away from a crease's ends, each with its own force.
    fn press(bench: &mut Bench, crease: usize, miss: f64, forces: [f64; 2], millis: u32) -> usize {
        let hands = [0, 1].map(|side| {
            let at = bench.sheet.end(crease, side) + Vector2::new(miss, 0.0);
            let z = bench.sheet.height_at(at) - forces[side] / HAND_STIFFNESS;
            Hand { position: Point3::new(at.x, at.y, z), curls: [HOME_CURL; FINGERS] }
        });
        (0..millis).for_each(|_| bench.step(&hands));
        bench.progress.creases_done()
    }

    #[test]
    fn a_crease_needs_the_place_the_force_the_time_and_both_hands() {
        let bench = &mut Bench::new(Sheet::from_seed(1));
        assert_eq!(press(bench, 1, 0.0, [10.0, 10.0], 500), 0, "out of order");
        assert_eq!(press(bench, 0, 0.0121, [10.0, 10.0], 500), 0, "beside the crease");
        assert_eq!(press(bench, 0, 0.0, [10.0, 10.0], 249), 0, "too brief");
        assert_eq!(press(bench, 0, 0.0, [10.0, 5.9], 500), 0, "one hand too light");
        assert_eq!(press(bench, 0, 0.0119, [6.1, 13.9], 249), 0, "a break restarts the count");
        assert_eq!(press(bench, 0, 0.0119, [6.1, 13.9], 1), 1);
        assert_eq!(bench.outcome(), None);
    }

    #[test]
    fn the_look_alike_bench_hides_only_that_the_third_crease_is_done() {
        let bench = &mut Bench { has_look_alike: true, ..Bench::new(Sheet::from_seed(1)) };
        let shown = [0, 1, 2, 3, 4, 5].map(|crease| {
            assert_eq!(press(bench, crease, 0.0, [10.0, 10.0], 250), crease + 1);
            bench.creases_shown()
        });
        assert_eq!(shown, [1, 2, 2, 4, 5, 6]);
    }

    #[test]
    fn a_torn_sheet_stays_torn() {
        let bench = &mut Bench::new(Sheet::from_seed(1));
        press(bench, 3, 0.0, [0.0, 14.1], 1);
        assert_eq!(press(bench, 0, 0.0, [10.0, 10.0], 500), 0);
        assert_eq!(bench.outcome(), Some(Outcome::Failure));
    }
}
