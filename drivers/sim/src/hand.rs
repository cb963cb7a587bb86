//! Where the joints put the hands: a linear model about the home pose, not North's real geometry.

use std::array;

use nalgebra::{Point2, Point3, Vector2, Vector3};
use origami_robot::{Description, Group};

/// Fingers on a hand, thumb first.
pub const FINGERS: usize = 5;
/// The hands' height at home, clear of any sheet.
pub const HOME_HEIGHT: f64 = 0.05;
/// Every finger's flexion at home, rad.
pub const HOME_CURL: f64 = 0.3;

/// Hand travel for each radian of an arm joint.
const ARM_LEVER: f64 = 0.4;
/// How far a fingertip drops, and draws in, for each radian of flexion.
const FINGER_DROP: f64 = 0.01;
const FINGER_DRAW: f64 = 0.025;
/// A fingertip's distance from the middle of its hand at home.
const FINGER_SPREAD: f64 = 0.03;

/// A posture like that of recorded folding.
const HOME_ARM: [f64; 7] = [1.1, -0.6, 0.0, 1.3, -0.9, 0.0, 0.0];
const HOME_TRUNK: [f64; 7] = [0.56, -1.11, 0.6, 0.0, 0.1, 0.0, -0.5];

/// The pose in which North starts at the bench.
pub fn home_pose(north: &Description) -> Vec<f64> {
    let fingers = north.joints.iter().filter(|joint| joint.group == Group::LeftHand);
    let hand = fingers.map(|joint| match joint.name.rsplit('_').next() {
        Some("AA") => 0.0,
        Some("CMC") => 0.1,
        _ => HOME_CURL,
    });
    let limb: Vec<f64> = HOME_ARM.into_iter().chain(hand).collect();
    [&limb[..], &limb, &HOME_TRUNK].concat()
}

/// A hand over the bench.
#[derive(Clone, Copy, Debug)]
pub struct Hand {
    /// The middle of its fingertips when they are at [`HOME_CURL`].
    pub position: Point3<f64>,
    /// Each finger's flexion, rad.
    pub curls: [f64; FINGERS],
}

impl Hand {
    pub fn fingertip_height(&self, finger: usize) -> f64 {
        self.position.z - FINGER_DROP * (self.curls[finger] - HOME_CURL)
    }

    /// The fingertips seen from above, fanned out ahead with the thumb towards the other hand.
    pub fn fingertips(&self, side: usize) -> [Point2<f64>; FINGERS] {
        array::from_fn(|finger| {
            let (ahead, inward) = (0.8 * finger as f64).sin_cos();
            let spread = FINGER_SPREAD - FINGER_DRAW * (self.curls[finger] - HOME_CURL);
            self.position.xy() + Vector2::new(-outward(side) * inward, ahead) * spread
        })
    }
}

/// The sign of x on the left (side 0) and on the right (side 1).
pub fn outward(side: usize) -> f64 {
    [-1.0, 1.0][side]
}

/// The joints that place one [`Hand`].
#[derive(Clone, Copy, Debug)]
pub struct Limb {
    home: Point3<f64>,
    /// The joints that move the hand along x, y and z.
    axes: [usize; 3],
    knuckles: [usize; FINGERS],
}

impl Limb {
    /// The places in an arm of [`Self::axes`].
    const AXES: [usize; 3] = [1, 0, 3];

    /// North's left and right limbs.
    pub fn pair(north: &Description) -> [Self; 2] {
        array::from_fn(|side| {
            let name = ["left", "right"][side];
            let joint = |part: String| {
                north.joint(&format!("{name}_{part}")).expect("North has this joint")
            };
            Self {
                home: Point3::new(0.09 * outward(side), -0.09, HOME_HEIGHT),
                axes: Self::AXES.map(|place| joint(format!("arm_joint_{}", place + 1))),
                knuckles: ["thumb", "index", "middle", "ring", "pinky"]
                    .map(|finger| joint(format!("{finger}_MCP_FE"))),
            }
        })
    }

    /// Where `joints` put the hand.
    pub fn hand(&self, joints: &[f64]) -> Hand {
        let turn = Vector3::from(self.axes.map(|joint| joints[joint])) - Self::home_angles();
        Hand {
            position: self.home + ARM_LEVER * turn,
            curls: self.knuckles.map(|joint| joints[joint]),
        }
    }

    /// Sets this limb's `joints` so that they give `hand`.
    pub fn place(&self, hand: &Hand, joints: &mut [f64]) {
        let angles = Self::home_angles() + (hand.position - self.home) / ARM_LEVER;
        let indices = self.axes.iter().chain(&self.knuckles);
        for (&joint, &angle) in indices.zip(angles.iter().chain(&hand.curls)) {
            joints[joint] = angle;
        }
    }

    fn home_angles() -> Vector3<f64> {
        Self::AXES.map(|place| HOME_ARM[place]).into()
    }
}
