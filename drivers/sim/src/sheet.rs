//! The sheet: where it lies, where its creases are, and how high it stands.

use std::array;

use nalgebra::{Isometry2, Point2, Vector2};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::hand::outward;

/// Creases on a sheet.
pub const CREASES: usize = 6;
/// Half the side of the square sheet.
pub const HALF_SIDE: f64 = 0.12;
/// Half the distance between a crease's two ends.
pub const HALF_CREASE: f64 = 0.09;
/// The sheet does not lie flat: each crease end stands between zero and this.
pub const MAX_HEIGHT: f64 = 0.04;

const CREASE_SPACING: f64 = 0.036;
const MAX_SHIFT: f64 = 0.04;
const MAX_TURN_RAD: f64 = 0.25;

/// One sheet on the bench.
#[derive(Clone, Copy, Debug)]
pub struct Sheet {
    /// From the sheet's own frame to the bench's.
    pub pose: Isometry2<f64>,
    /// The height of each crease's left and right end.
    pub heights: [[f64; 2]; CREASES],
}

impl Sheet {
    pub fn from_seed(seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let shift = Vector2::from_fn(|_, _| random.random_range(-MAX_SHIFT..MAX_SHIFT));
        let turn = random.random_range(-MAX_TURN_RAD..MAX_TURN_RAD);
        Self {
            pose: Isometry2::new(shift, turn),
            heights: array::from_fn(|_| array::from_fn(|_| random.random_range(0.0..MAX_HEIGHT))),
        }
    }

    /// Where a hand must press a crease, in the sheet's own frame.
    pub fn local_end(crease: usize, side: usize) -> Point2<f64> {
        let row = crease as f64 - (CREASES - 1) as f64 / 2.0;
        Point2::new(HALF_CREASE * outward(side), CREASE_SPACING * row)
    }

    /// Where a hand must press a crease, on the bench.
    pub fn end(&self, crease: usize, side: usize) -> Point2<f64> {
        self.pose * Self::local_end(crease, side)
    }

    /// The surface's height: level around each crease end, and blended between them.
    pub fn height_at(&self, point: Point2<f64>) -> f64 {
        let local = self.pose.inverse_transform_point(&point);
        let (mut sum, mut weights) = (0.0, 0.0);
        for (crease, heights) in self.heights.iter().enumerate() {
            for (side, height) in heights.iter().enumerate() {
                let squared = (local - Self::local_end(crease, side)).norm_squared();
                let weight = (squared * squared + f64::EPSILON).recip();
                sum += weight * height;
                weights += weight;
            }
        }
        sum / weights
    }
}
