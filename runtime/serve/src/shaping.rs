//! Smooths a chunk, and keeps it within what the challenge's gateway lets through.
//!
//! The client decides which steps are played, so the motion under way is unknown here. Each chunk
//! is therefore smoothed by itself, and acceleration and jerk are left to the client.

use origami_control::Smoother;
use origami_robot::{Group, Joint};

/// The gateway plays this many steps in a second.
pub const GATEWAY_RATE_HZ: f64 = 30.0;
/// Keeps a value on a limit inside it once it is rounded to f32, rad.
const ROUNDING: f64 = 2e-6;

pub struct Shaper {
    smoother: Smoother,
    bounds: Vec<Bounds>,
}

struct Bounds {
    lower: f64,
    upper: f64,
    step: f64,
}

impl Shaper {
    pub fn new(joints: &[Joint], steps: usize, rate_hz: f64) -> Self {
        let bounds = |Joint { limits, group, .. }: &Joint| Bounds {
            lower: limits.lower + ROUNDING,
            upper: limits.upper - ROUNDING,
            step: largest_jump(*group).min(limits.velocity / rate_hz) - ROUNDING,
        };
        Self { smoother: Smoother::new(steps), bounds: joints.iter().map(bounds).collect() }
    }

    /// `actions` is `[steps, joints]`. A joint measured outside its range is led back, not jumped.
    pub fn shape(&mut self, actions: &mut [f64], measured: &[f64]) {
        let joints = self.bounds.len();
        for (joint, &Bounds { lower, upper, step }) in self.bounds.iter().enumerate() {
            let targets = actions[joint..].iter().step_by(joints);
            let targets: Vec<_> = targets.map(|target| target.clamp(lower, upper)).collect();
            let smooth = self.smoother.smooth(&targets);
            let mut last = measured[joint];
            for (action, target) in actions[joint..].iter_mut().step_by(joints).zip(smooth) {
                last += (target.clamp(lower, upper) - last).clamp(-step, step);
                *action = last;
            }
        }
    }
}

/// The most that the organiser's check allows between two steps, rad.
fn largest_jump(group: Group) -> f64 {
    match group {
        Group::LeftArm | Group::RightArm => 0.1,
        Group::LeftHand | Group::RightHand => 60_f64.to_radians(),
        Group::Body | Group::Neck => 0.06,
    }
}

#[cfg(test)]
mod tests {
    use origami_robot::Description;
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn shaped(mut actions: Vec<f64>, measured: &[f64]) -> Vec<f64> {
        let mut shaper = Shaper::new(&Description::north().joints, actions.len() / 65, 30.0);
        shaper.shape(&mut actions, measured);
        actions
    }

    #[test]
    fn wild_chunks_of_any_length_stay_within_every_limit_as_f32() {
        let joints = Description::north().joints;
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let rounded = |value: f64| f64::from(value as f32);
        for steps in [1, 3, 4, 30, 50, 51, 137] {
            let anywhere = |j: &Joint| rounded(random.random_range(j.limits.lower..j.limits.upper));
            let mut last: Vec<_> = joints.iter().map(anywhere).collect();
            let wild = (0..steps * 65).map(|_| random.random_range(-6.0..6.0)).collect();
            for (index, action) in shaped(wild, &last).into_iter().map(rounded).enumerate() {
                let Joint { limits, group, name, .. } = &joints[index % 65];
                let jump = (action - std::mem::replace(&mut last[index % 65], action)).abs();
                assert!((limits.lower..=limits.upper).contains(&action), "{name}: {action}");
                assert!(jump <= largest_jump(*group) && jump * 30.0 <= limits.velocity, "{name}");
            }
        }
    }

    #[test]
    fn a_gentle_reach_keeps_its_course_and_loses_its_jitter() {
        let joints = Description::north().joints;
        let middle: Vec<_> =
            joints.iter().map(|j| j.limits.lower.midpoint(j.limits.upper)).collect();
        for steps in [30, 120] {
            let path =
                |index: usize| middle[index % 65] + 0.1 * (0.05 * (index / 65) as f64).tanh();
            let jitter = |index: usize| if (index / 65).is_multiple_of(2) { 3e-3 } else { -3e-3 };
            let actions = shaped((0..steps * 65).map(|i| path(i) + jitter(i)).collect(), &middle);
            for (index, action) in actions.iter().enumerate().take((steps - 3) * 65).skip(3 * 65) {
                assert!((action - path(index)).abs() < 5e-4, "step {}", index / 65);
            }
        }
    }

    #[test]
    fn the_bottom_of_a_crease_is_not_rounded_off() {
        let press = |step: usize| 0.1 + 0.02 * step.abs_diff(14) as f64;
        let actions = (0..30 * 65).map(|index| press(index / 65)).collect();
        assert!((shaped(actions, &[press(0); 65])[14 * 65] - 0.1).abs() < 1e-9);
    }
}
