//! Seeded random cases. A failure prints its seed.

use origami_robot::{Description, Limits};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::checker::{differences, violation};
use super::rig::{CONFIG, Rig};
use crate::Config;
use crate::limiter::Limiter;
use crate::motion::Motion;
use crate::pursuit::{INSET, Target};

const CASES: u64 = 3000;

/// One joint with random limits, rate and start, and the commands sent to it.
struct Case {
    random: ChaCha8Rng,
    limits: Limits,
    rate_hz: f64,
    limiter: Limiter,
    commands: Vec<f64>,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let lower = random.random_range(-3.0..1.0);
        let is_locked = random.random_bool(0.05);
        let limits = Limits {
            lower,
            upper: lower + if is_locked { 0.0 } else { spread(&mut random, 0.01, 6.0) },
            velocity: spread(&mut random, 0.3, 40.0),
            acceleration: spread(&mut random, 1.0, 200.0),
            jerk: spread(&mut random, 10.0, 10_000.0),
        };
        let rate_hz = spread(&mut random, 5.0, 1500.0).min(1000.0);
        let start = random.random_range(limits.lower - 0.2..limits.upper + 0.2);
        let limiter = Limiter::new(limits, 1.0 / rate_hz, start);
        Self { random, limits, rate_hz, limiter, commands: vec![start] }
    }

    fn follow(&mut self, target: Target) {
        self.limiter.follow(target);
        self.commands.push(self.limiter.motion().position);
    }

    /// A time in which the joint can surely go `distance`, from rest to rest.
    fn travel_time(&self, distance: f64) -> f64 {
        let Limits { velocity, acceleration, jerk, .. } = self.limits;
        distance / velocity
            + 2.0 * (distance / acceleration).sqrt()
            + (32.0 * distance / jerk).cbrt()
    }

    #[track_caller]
    fn stop_and_check(mut self, seed: u64) {
        let Limits { velocity, acceleration, jerk, .. } = self.limits;
        let seconds = 1.01 * (velocity / acceleration + 3.0 * acceleration / jerk);
        let deadline = self.commands.len() + (seconds * self.rate_hz) as usize + 1;
        while !self.limiter.motion().is_at_rest() {
            assert!(self.commands.len() < deadline, "seed {seed}: it does not stop");
            self.limiter.brake();
            self.commands.push(self.limiter.motion().position);
        }
        self.commands.extend([self.limiter.motion().position; 3]);
        assert_eq!(violation(&self.commands, self.limits, self.rate_hz), None, "seed {seed}");
    }
}

/// A number whose order of magnitude is uniform.
fn spread(random: &mut ChaCha8Rng, least: f64, most: f64) -> f64 {
    random.random_range(least.ln()..most.ln()).exp()
}

#[test]
fn no_target_can_push_a_joint_past_a_limit() {
    for seed in 0..CASES {
        let mut case = Case::new(seed);
        let Limits { lower, upper, velocity, acceleration, .. } = case.limits;
        for _ in 0..8 {
            let random = &mut case.random;
            let mut target = Motion {
                position: random.random_range(lower - 0.5..upper + 0.5),
                velocity: velocity * random.random_range(-2.0..2.0),
                acceleration: acceleration * random.random_range(-2.0..2.0),
            };
            let is_consistent = random.random_bool(0.5);
            for _ in 0..spread(random, 1.0, 400.0) as usize {
                let from = target;
                if is_consistent {
                    target = target.after(1.0 / case.rate_hz, 0.0);
                }
                case.follow(Target { from, to: target, corridor: None });
            }
        }
        case.stop_and_check(seed);
    }
}

#[test]
fn a_joint_settles_promptly_on_a_still_target_or_on_the_limit_before_it() {
    for seed in 0..CASES {
        let mut case = Case::new(seed);
        let Limits { lower, upper, .. } = case.limits;
        let target = case.random.random_range(lower - 0.3..upper + 0.3);
        let (start, goal) = (case.commands[0], target.clamp(lower, upper));
        let ticks = 1.5 * case.travel_time((goal - start).abs()) * case.rate_hz + 20.0;
        (0..ticks as usize).for_each(|_| case.follow(Target::still(target)));
        let miss = case.limiter.rest_position() - goal;
        assert!(miss.abs() < 1e-7, "seed {seed}: it is {miss} away");
        let beyond = |command: &f64| (command - goal) * (goal - start).signum();
        let overshoot = case.commands.iter().map(beyond).fold(0.0, f64::max);
        // A joint that comes in from outside its range does so by aiming a little past the limit.
        assert!(
            overshoot <= 0.05 * (goal - start).abs() + INSET,
            "seed {seed}: {overshoot} too far"
        );
        case.stop_and_check(seed);
    }
}

/// Ruckig's time-optimal move over this distance, with these limits, takes 1.7 s.
#[test]
fn a_long_move_is_nearly_time_optimal_and_cruises_smoothly() {
    let limits = Limits { lower: -2.0, upper: 2.0, velocity: 1.0, acceleration: 2.0, jerk: 10.0 };
    let (mut limiter, target) = (Limiter::new(limits, 0.01, 0.0), Target::still(1.0));
    let commands = [(); 185].map(|()| {
        limiter.follow(target);
        limiter.motion().position
    });
    assert!((commands[184] - 1.0).abs() < 1e-6, "{}", commands[184]);
    let cruise = differences(&commands[80..90], 100.0);
    assert!(cruise.iter().all(|speed| (speed - 0.9998).abs() < 1e-6), "{cruise:?}");
}

#[test]
fn no_chunk_can_push_a_robot_past_a_limit() {
    for seed in 0..60 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut robot = Description::north();
        robot.joints.retain(|joint| joint.name == "neck_joint_1" || random.random_bool(0.1));
        let step_rate_hz = spread(&mut random, 5.0, 200.0);
        let config = Config {
            step_rate_hz,
            control_rate_hz: spread(&mut random, step_rate_hz, 1000.0),
            chunk_steps: spread(&mut random, 4.0, 400.0) as usize,
            ..CONFIG
        };
        let mut rig = Rig::of(robot, config);
        rig.state.joints.fill_with(|| random.random_range(-1.0..1.0));
        let latency = spread(&mut random, 0.001, 1.0);
        rig.latency = Box::new(move |request| latency * (1 + request % 3) as f64);
        rig.edit = Box::new(move |chunk| {
            let (steps, scale) =
                (chunk.steps(), [0.01, 0.3, 3.0, 1e300][random.random_range(0..4)]);
            let (offset, slope) = (random.random_range(-1.0..1.0), random.random_range(-0.2..0.2));
            for (index, target) in chunk.targets.iter_mut().enumerate() {
                let ramp = offset + slope * (index / chunk.joints) as f64;
                *target = ramp + scale * random.random_range(-1.0..1.0);
            }
            chunk.replan_steps = random.random_range(0..2 * steps);
            let keyframes = random.random_range(0..2 * steps);
            chunk.keyframes = (0..keyframes).map(|_| random.random_range(0..steps)).collect();
        });
        println!("seed {seed}");
        rig.run_until(5.0);
        rig.finish();
    }
}

#[test]
fn the_checker_sees_each_kind_of_violation() {
    let limits = Limits { lower: 0.0, upper: 10.0, velocity: 2.5, acceleration: 1.5, jerk: 1.0 };
    let kind = |commands: &[f64]| Some(violation(commands, limits, 1.0)?.split(' ').next()?.into());
    assert_eq!(kind(&[0.0, 1.0, 2.0]), None::<String>);
    assert_eq!(kind(&[-0.1, 0.0, -0.1]).unwrap(), "position");
    assert_eq!(kind(&[0.0, 1.0, 3.0, 6.0]).unwrap(), "velocity");
    assert_eq!(kind(&[0.0, 2.0]).unwrap(), "acceleration");
    assert_eq!(kind(&[0.0, 1.0, 1.0]).unwrap(), "jerk");
}
