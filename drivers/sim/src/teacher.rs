//! A scripted expert for the bench.

use nalgebra::{Point2, Point3};
use origami_robot::{Chunk, Description, Plan, Request, Source, SourceError, State};

use crate::bench::{Bench, CREASING_FORCE, Progress, TEARING_FORCE};
use crate::hand::{self, FINGERS, HOME_CURL, HOME_HEIGHT, Hand, Limb};
use crate::servos::{ARM_LAG_SECONDS, lag_gain};
use crate::sheet::{CREASES, MAX_HEIGHT, Sheet};
use crate::touch::{self, HAND_STIFFNESS};

const STEP_RATE_HZ: f64 = 30.0;
const CHUNK_STEPS: usize = 30;
const REPLAN_STEPS: usize = 10;

/// The middle of the force window, N.
const PRESS_FORCE: f64 = (CREASING_FORCE + TEARING_FORCE) / 2.0;
/// The fingers' flexion in a press, rad.
const PRESS_CURL: f64 = 0.7;
/// A hand begins to come down at the first distance from its mark, and presses at the second.
const APPROACH: (f64, f64) = (0.024, 0.008);
/// A rising hand begins to travel at the first height, and travels freely at the second.
const CLEARANCE: (f64, f64) = (0.012, 0.032);

/// Lifts each hand, carries it to the next crease, and presses by feel.
///
/// It is told where the next crease is, as the cameras would show, but never a height. Its plan is
/// a continuous function of the reading and keeps no memory, so it can label any state that a
/// student reaches, and the student can observe all that the label depends on.
#[derive(Clone, Debug)]
pub struct Teacher {
    limbs: [Limb; 2],
    home: Vec<f64>,
    sheet: Sheet,
    progress: Progress,
}

impl Teacher {
    pub(crate) fn new(north: &Description, bench: &Bench) -> Self {
        Self {
            limbs: Limb::pair(north),
            home: hand::home_pose(north),
            sheet: bench.sheet,
            progress: bench.progress.clone(),
        }
    }

    /// What it would do from `state`, about the crease that is next on its bench now.
    pub fn label(&self, state: &State) -> Chunk {
        let mut chunk = Chunk {
            start: state.time,
            joints: self.home.len(),
            targets: self.home.repeat(CHUNK_STEPS),
            replan_steps: REPLAN_STEPS,
            keyframes: Vec::new(),
        };
        let crease = self.progress.creases_done().min(CREASES - 1);
        for (side, limb) in self.limbs.iter().enumerate() {
            let hand = limb.hand(&state.joints);
            let force = touch::sensed_force(&state.tactile, side);
            for (step, target) in path(&hand, force, self.sheet.end(crease, side)).enumerate() {
                limb.place(&target, chunk.step_mut(step));
            }
        }
        chunk
    }
}

impl Source for Teacher {
    fn step_rate_hz(&self) -> f64 {
        STEP_RATE_HZ
    }

    fn chunk_steps(&self) -> usize {
        CHUNK_STEPS
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError> {
        Ok(Plan::Chunk(self.label(request.state)))
    }
}

/// One hand's targets, step by step.
///
/// A plan may take over late, so none counts on its own first steps having been played: a hand
/// travels only once it is seen to be clear, and trusts touch only once it is seen at its mark.
fn path(hand: &Hand, force: f64, mark: Point2<f64>) -> impl Iterator<Item = Hand> {
    let arrival = move |place: Point2<f64>| ramp((mark - place).norm(), APPROACH);
    let mut place = hand.position.xy();
    let goal = place.lerp(&mark, ramp(hand.position.z, CLEARANCE).max(arrival(place)));

    // Until it touches, the sheet may lie just beneath the fingers.
    let felt = (fingertip_height(hand) + force / HAND_STIFFNESS).min(MAX_HEIGHT);
    let surface = blend(MAX_HEIGHT, felt, arrival(place));
    let curled = Hand { position: Point3::origin(), curls: [PRESS_CURL; FINGERS] };
    let press_height = surface - PRESS_FORCE / HAND_STIFFNESS - fingertip_height(&curled);

    let gain = lag_gain(STEP_RATE_HZ.recip(), ARM_LAG_SECONDS);
    (0..CHUNK_STEPS).map(move |_| {
        let arrived = arrival(place);
        place = place.lerp(&goal, gain);
        Hand {
            position: Point3::new(goal.x, goal.y, blend(HOME_HEIGHT, press_height, arrived)),
            curls: [blend(HOME_CURL, PRESS_CURL, arrived); FINGERS],
        }
    })
}

fn fingertip_height(hand: &Hand) -> f64 {
    (0..FINGERS).map(|finger| hand.fingertip_height(finger)).sum::<f64>() / FINGERS as f64
}

fn blend(from: f64, to: f64, share: f64) -> f64 {
    from + share * (to - from)
}

/// Rises smoothly from 0 to 1 as `value` goes from `from` to `to`.
fn ramp(value: f64, (from, to): (f64, f64)) -> f64 {
    let share = ((value - from) / (to - from)).clamp(0.0, 1.0);
    share * share * (3.0 - 2.0 * share)
}
