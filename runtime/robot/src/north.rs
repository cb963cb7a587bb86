//! Sharpa North, the Origami Challenge's robot, in the order of the challenge's protocol.
//!
//! Ranges and speeds are the URDF's. It has no acceleration or jerk limits: ours are sized to follow
//! recorded folding and are not vendor ratings. Nor are the thresholds.

// The URDF rounds its angles, and the robot enforces the rounded values.
#![allow(clippy::approx_constant)]

use crate::{Description, Group, Joint, Limits, Thresholds};

impl Description {
    /// Sharpa North: two arms, two 22-joint hands, five body joints and two in the neck.
    pub fn north() -> Self {
        let sides = ["left", "right"];
        let fingers = ["thumb", "index", "middle", "ring", "little"];
        let joints = chain("left_arm", Group::LeftArm, &LEFT_ARM, "left_arm", 0)
            .chain(hand("left", Group::LeftHand))
            .chain(chain("right_arm", Group::RightArm, &RIGHT_ARM, "right_arm", 0))
            .chain(hand("right", Group::RightHand))
            .chain(chain("lower_body", Group::Body, &BODY, "motor", 0))
            .chain(chain("neck", Group::Neck, &NECK, "motor", BODY.len()));
        Self {
            name: "north".into(),
            control_rate_hz: 60.0,
            joints: joints.collect(),
            fingertips: sides.map(|side| fingers.map(|finger| format!("{side}_{finger}"))).concat(),
            cameras: ["head_left", "head_right", "wrist_left", "wrist_right"]
                .map(String::from)
                .into(),
            hardware: true,
            waives_real_time: false,
            thresholds: Thresholds::default(),
        }
    }
}

/// Lowest and highest angle.
type Range = (f64, f64);

/// The speed limit of every joint outside the hands, rad/s.
const DRIVE_VELOCITY: f64 = 2.6179;

const LEFT_ARM: [Range; 7] = arm(-3.6652, 0.6981317);
const RIGHT_ARM: [Range; 7] = arm(-1.7453, 1.5708);
const BODY: [Range; 5] =
    [(0.0, 1.5708), (-2.4435, 0.0), (-0.3491, 1.9199), (-0.5235, 0.5235), (-0.5235, 0.5235)];
const NECK: [Range; 2] = [(-1.5708, 1.5708), (-1.0472, 0.5236)];

/// About twice the most that either arm showed in recorded folding, and under the URDF's effort.
const ARM_TORQUES: [f64; 7] = [85.0, 75.0, 50.0, 50.0, 20.0, 25.0, 25.0];
/// The URDF's effort. The recordings have no torques for the body or the neck.
const BODY_TORQUES: [f64; 5] = [560.0, 560.0, 560.0, 480.0, 480.0];
/// Folding drives the hands' motors to their current limits, at up to 1.8 times the URDF's effort.
const HAND_OVERLOAD: f64 = 2.0;

/// The two arms differ only in their second and last joints.
const fn arm(second_lower: f64, last_travel: f64) -> [Range; 7] {
    [
        (-1.5359, 4.6775),
        (second_lower, 0.5236),
        (-3.1067, 3.1067),
        (-1.0472, 2.5307),
        (-3.1067, 3.1067),
        (-0.9599, 0.9599),
        (-last_travel, last_travel),
    ]
}

/// A hand joint's name, range, speed limit and effort.
type Knuckle = (&'static str, Range, f64, f64);

const THUMB: [Knuckle; 5] = [
    ("CMC_FE", (-0.1745, 1.9199), 11.84076833, 3.3),
    ("CMC_AA", (-0.3491, 0.3491), 11.84076833, 3.3),
    ("MCP_FE", (-0.5236, 1.3963), 16.07692878, 1.864),
    ("MCP_AA", (-0.3491, 0.3491), 16.07692878, 1.864),
    ("IP", (0.0, 1.7453), 11.61831603, 0.638),
];
const FINGER: [Knuckle; 4] = [
    ("MCP_FE", (-0.17453293, 1.5708), 16.07692878, 1.864),
    ("MCP_AA", (-0.3491, 0.3491), 16.07692878, 1.864),
    ("PIP", (0.0, 1.7453), 11.61831603, 0.638),
    ("DIP", (0.0, 1.3963), 14.66594768, 0.189369),
];
const PINKY_BASE: [Knuckle; 1] = [("CMC", (0.0, 0.2618), 35.07416159, 0.5285)];

fn chain(
    part: &str,
    group: Group,
    ranges: &[Range],
    dataset_part: &str,
    dataset_first: usize,
) -> impl Iterator<Item = Joint> {
    ranges.iter().enumerate().map(move |(index, &range)| Joint {
        name: format!("{part}_joint_{}", index + 1),
        dataset_name: Some(format!("{dataset_part}_j{}", dataset_first + index)),
        group,
        limits: limits(group, range, DRIVE_VELOCITY),
        max_tracking_error: max_tracking_error(group),
        max_torque: match group {
            Group::LeftArm | Group::RightArm => Some(ARM_TORQUES[index]),
            Group::Body => Some(BODY_TORQUES[index]),
            _ => None,
        },
        start: None,
    })
}

fn hand(side: &str, group: Group) -> impl Iterator<Item = Joint> {
    let fingers: [(&str, &[Knuckle]); 6] = [
        ("thumb", &THUMB),
        ("index", &FINGER),
        ("middle", &FINGER),
        ("ring", &FINGER),
        ("pinky", &PINKY_BASE),
        ("pinky", &FINGER),
    ];
    fingers
        .into_iter()
        .flat_map(|(finger, knuckles)| knuckles.iter().map(move |knuckle| (finger, knuckle)))
        .enumerate()
        .map(move |(index, (finger, &(knuckle, range, velocity, effort)))| Joint {
            name: format!("{side}_{finger}_{knuckle}"),
            dataset_name: Some(format!("{side}_hand_j{index}")),
            group,
            limits: limits(group, range, velocity),
            max_tracking_error: max_tracking_error(group),
            max_torque: Some(HAND_OVERLOAD * effort),
            start: None,
        })
}

fn limits(group: Group, (lower, upper): Range, velocity: f64) -> Limits {
    let (acceleration, jerk) = match group {
        Group::LeftArm | Group::RightArm => (15.0, 500.0),
        Group::LeftHand | Group::RightHand => (120.0, 4000.0),
        Group::Body => (3.0, 100.0),
        Group::Neck => (10.0, 300.0),
    };
    Limits { lower, upper, velocity, acceleration, jerk }
}

/// The arms' and hands' are those at which the vendor's current robot stops its large and small
/// joints. The body's is tighter, since it is slow and strong.
fn max_tracking_error(group: Group) -> f64 {
    match group {
        Group::LeftHand | Group::RightHand => 0.7,
        Group::LeftArm | Group::RightArm | Group::Neck => 0.35,
        Group::Body => 0.2,
    }
}
