//! ALOHA's own joint values against those that π0.5 learned: openpi's `adapt_to_pi`.

const JOINTS_PER_ARM: usize = 7;
pub const JOINTS: usize = 2 * JOINTS_PER_ARM;

/// The gripper's linkage and its finger's travel, m.
const LINK: f64 = 0.036;
const HORN: f64 = 0.022;
const TRAVEL: [f64; 2] = [0.01844, 0.058];
/// The horn's angle when closed and open, rad: in the training data, and on ALOHA's own scale.
const LEARNED: [f64; 2] = [0.5476, 1.6296];
const COMMANDED: [f64; 2] = [-0.6213, 1.491];

pub fn state_for_policy(joints: &mut [f64]) {
    convert(joints, |opening| {
        let finger = TRAVEL[0] + opening * (TRAVEL[1] - TRAVEL[0]);
        let sine = (HORN * HORN + finger * finger - LINK * LINK) / (2.0 * HORN * finger);
        share(sine.clamp(-1.0, 1.0).asin(), LEARNED)
    });
}

pub fn actions_for_robot(actions: &mut [f64]) {
    convert(actions, |angle| share(angle + LEARNED[0], COMMANDED));
}

fn convert(values: &mut [f64], gripper: fn(f64) -> f64) {
    for [_, shoulder, elbow, .., grip] in values.as_chunks_mut::<JOINTS_PER_ARM>().0 {
        (*shoulder, *elbow, *grip) = (-*shoulder, -*elbow, gripper(*grip));
    }
}

fn share(value: f64, [closed, open]: [f64; 2]) -> f64 {
    (value - closed) / (open - closed)
}
