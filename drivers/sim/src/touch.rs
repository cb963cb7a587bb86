//! The fingertips: soft pads, and the noisy sensors behind them.

use std::array;

use origami_robot::FINGERTIP_AXES;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::hand::{FINGERS, Hand};

/// A whole hand's stiffness against the sheet, N/m.
pub const HAND_STIFFNESS: f64 = 500.0;

/// Each finger's part of that.
const SHARES: [f64; FINGERS] = [0.3, 0.25, 0.2, 0.15, 0.1];
/// The standard deviation of each axis's noise, N and N·m.
const NOISE: [f64; FINGERTIP_AXES] = [0.03, 0.03, 0.03, 5e-4, 5e-4, 5e-4];
/// The bench has no friction, so only fz is ever loaded.
const NORMAL_AXIS: usize = 2;

/// The force on each fingertip of one hand, N.
pub type Loads = [f64; FINGERS];

/// What a surface at `height` does to a hand.
pub fn loads(hand: &Hand, height: f64) -> Loads {
    array::from_fn(|finger| {
        HAND_STIFFNESS * SHARES[finger] * (height - hand.fingertip_height(finger)).max(0.0)
    })
}

/// Fills in the sensors' readings. The noise depends on `seed` and `step` alone, so that it is the
/// same however often the robot is read.
pub fn sense(loads: &[Loads; 2], seed: u64, step: u64, tactile: &mut [f64]) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed.rotate_left(32) ^ !step);
    for (reading, load) in tactile.chunks_exact_mut(FINGERTIP_AXES).zip(loads.as_flattened()) {
        for (value, deviation) in reading.iter_mut().zip(NOISE) {
            *value = deviation * random.sample::<f64, _>(StandardNormal);
        }
        reading[NORMAL_AXIS] += load;
    }
}

/// The force with which one hand presses, according to its sensors.
pub fn sensed_force(tactile: &[f64], side: usize) -> f64 {
    let fingertips = tactile.chunks_exact(FINGERTIP_AXES).skip(side * FINGERS).take(FINGERS);
    fingertips.map(|reading| reading[NORMAL_AXIS]).sum()
}
