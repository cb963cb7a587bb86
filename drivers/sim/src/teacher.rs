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
const CLEARANCE: (f64, f64) = (0.005, 0.035);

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
        let gain = lag_gain(STEP_RATE_HZ.recip(), ARM_LAG_SECONDS);
        for (side, limb) in self.limbs.iter().enumerate() {
            let mark = self.sheet.end(crease, side);
            let hand = limb.hand(&state.joints);
            let press_height = press_height(&hand, touch::sensed_force(&state.tactile, side));
            let mut expected = hand.position;
            for step in 0..CHUNK_STEPS {
                let target = target(expected, mark, press_height);
                limb.place(&target, chunk.step_mut(step));
                expected += gain * (target.position - expected);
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

/// The height at which a hand would press with [`PRESS_FORCE`].
///
/// Until it touches, the sheet is taken to lie just beneath the fingers. No plan can then press too
/// hard, however late the next one comes.
fn press_height(hand: &Hand, force: f64) -> f64 {
    let fingertips = |hand: &Hand| {
        (0..FINGERS).map(|finger| hand.fingertip_height(finger)).sum::<f64>() / FINGERS as f64
    };
    let surface = (fingertips(hand) + force / HAND_STIFFNESS).min(MAX_HEIGHT);
    let curled = Hand { position: Point3::origin(), curls: [PRESS_CURL; FINGERS] };
    surface - PRESS_FORCE / HAND_STIFFNESS - fingertips(&curled)
}

/// Where to send a hand that is at `position`.
fn target(position: Point3<f64>, mark: Point2<f64>, press_height: f64) -> Hand {
    let arrived = ramp((mark - position.xy()).norm(), APPROACH);
    let free = ramp(position.z, CLEARANCE).max(arrived);
    let over = position.xy().lerp(&mark, free);
    Hand {
        position: Point3::new(over.x, over.y, HOME_HEIGHT + arrived * (press_height - HOME_HEIGHT)),
        curls: [HOME_CURL + arrived * (PRESS_CURL - HOME_CURL); FINGERS],
    }
}

/// Rises smoothly from 0 to 1 as `value` goes from `from` to `to`.
fn ramp(value: f64, (from, to): (f64, f64)) -> f64 {
    let share = ((value - from) / (to - from)).clamp(0.0, 1.0);
    share * share * (3.0 - 2.0 * share)
}
