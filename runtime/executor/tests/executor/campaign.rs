//! Seeded runs with one fault each, at a random moment, while joints swing widely and some head for
//! a limit at full speed. `ORIGAMI_FAULT_RUNS` sets how many. A failure prints its seed.
//!
//! Deadlines are worked out here from what was staged, and braking is judged from the commands.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use origami_executor::{Delay, Mode, Options, Order};
use origami_robot::{Chunk, Description, Group, Limits, Plan, Request, Source, SourceError};
use origami_sim::Mishap;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::checker::{column, differences};
use crate::mocks::{JOINTS, STEP_RATE_HZ, STEPS, centre, seconds};
use crate::tap::{Episode, Tap, at, hardware, simulator};

/// Tick times are rounded to nanoseconds.
const ROUNDING: f64 = 2e-6;
const KINDS: u64 = 17;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    Robot(Mishap),
    Hang,
    Error,
    Crash,
    NonFinite,
    Stall,
    Signal,
}

#[test]
fn every_fault_is_named_and_braked_for_in_time_and_within_limits() {
    let runs = std::env::var("ORIGAMI_FAULT_RUNS").map_or(1000, |runs| runs.parse().unwrap());
    let mut worst = BTreeMap::new();
    for seed in 0..runs {
        let run = std::panic::catch_unwind(|| Case::new(seed).run());
        let (cause, ticks_late) = run.unwrap_or_else(|_| panic!("seed {seed}"));
        let late = worst.entry(cause).or_insert(f64::MIN);
        *late = late.max(ticks_late);
    }
    println!("{runs} runs; the most ticks from a deadline to the braking: {worst:#.2?}");
}

struct Case {
    trouble: Trouble,
    onset: f64,
    period: f64,
    latency: f64,
    is_hardware: bool,
    is_approaching: bool,
    swing: Swing,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        // An arm joint with room to run into something.
        let joint = random.random_range(0..5) + [0, 29][random.random_range(0..2)];
        let (fingertip, gap) = (random.random_range(0..10), random.random_range(0.0..0.05));
        let trouble = match seed % KINDS {
            0 => Trouble::Robot(Mishap::FrozenGroup(Group::ALL[random.random_range(0..6)])),
            1 => Trouble::Robot(Mishap::FrozenFingertip(fingertip)),
            2 => Trouble::Robot(Mishap::FrozenCamera(random.random_range(0..4))),
            3 => Trouble::Robot(Mishap::NonFiniteJoint(random.random_range(0..JOINTS))),
            4 => Trouble::Robot(Mishap::BadFrames),
            5 => Trouble::Robot(Mishap::EmergencyStop),
            6 => Trouble::Robot(Mishap::DeviceFault),
            7 => Trouble::Robot(Mishap::Panic),
            8 => Trouble::Robot(Mishap::Stuck(joint)),
            9 => Trouble::Robot(Mishap::Obstacle { joint, gap, fingertip: Some(fingertip) }),
            10 => Trouble::Robot(Mishap::Obstacle { joint, gap, fingertip: None }),
            11 => Trouble::Hang,
            12 => Trouble::Error,
            13 => Trouble::Crash,
            14 => Trouble::NonFinite,
            15 => Trouble::Stall,
            _ => Trouble::Signal,
        };
        let is_pressing = (8..=10).contains(&(seed % KINDS));
        let needs_chunks = (8..=14).contains(&(seed % KINDS));
        // A hang is timed from the end of a chunk, so one must have been asked for before it.
        let onset =
            random.random_range(if trouble == Trouble::Hang { 0.6..1.0 } else { 0.05..0.6 });
        let mut motion = |index| match random.random_bool(0.15) || (is_pressing && index == joint) {
            true => (100.0, [-0.05, 0.05][random.random_range(0..2)]),
            false => (random.random_range(0.0..1.0), random.random_range(-6.0..6.0)),
        };
        let motions = (0..JOINTS).map(&mut motion).collect();
        let replan_steps = random.random_range(3..=10);
        Self {
            swing: Swing { trouble, onset, motions, replan_steps, requests: Vec::new() },
            period: 1.0
                / [30.0, 60.0, 60.0, random.random_range(30.0..200.0)][random.random_range(0..4)],
            latency: f64::from(random.random_range(1..=150)) / 1e3,
            is_hardware: trouble == Trouble::Hang || random.random_bool(0.5),
            is_approaching: !needs_chunks && random.random_bool(0.2),
            trouble,
            onset,
        }
    }

    /// The words that name the cause, and the ticks from the deadline to the start of braking.
    fn run(mut self) -> (&'static str, f64) {
        let mut robot = if self.is_hardware { hardware() } else { simulator() };
        let description = robot.description_mut();
        description.thresholds = Description::north().thresholds;
        description.joints[0].start = self.is_approaching.then_some(0.0);
        let mut options = Options {
            control_rate_hz: Some(1.0 / self.period),
            virtual_latency: Duration::from_secs_f64(self.latency),
            ..seconds(10.0)
        };
        let (at, length) = (at(self.onset), Duration::from_secs_f64);
        match self.trouble {
            Trouble::Robot(mishap) => robot = robot.with(mishap, at..at + length(100.0)),
            Trouble::Hang => {
                options.virtual_delays = vec![Delay::Source { at, length: length(100.0) }]
            }
            Trouble::Stall => {
                options.virtual_delays = vec![Delay::Loop { at, length: length(0.15) }]
            }
            _ => {}
        }
        options.console.send(Order::Go);
        let (mut tap, mut signalled) = (Tap::new(robot), f64::NAN);
        let (is_signal, onset) = (self.trouble == Trouble::Signal, self.onset);
        let summary = tap.operate(&mut self.swing, &options, |progress| {
            let now = progress.time.seconds();
            if is_signal && now >= onset && !options.stop.swap(true, Ordering::Relaxed) {
                signalled = now;
            }
            (progress.mode == Mode::Faulted).then_some(Order::Stop)
        });

        let (cause, deadline) = self.expectation(&tap, signalled);
        assert!(summary.fault.as_ref().is_some_and(|it| it.contains(cause)), "{:?}", summary.fault);
        let ticks_late = (tap.fault().0 - deadline) / self.period;
        assert!(
            (-1.01..=1.0 + ROUNDING / self.period).contains(&ticks_late),
            "{ticks_late} ticks late"
        );
        assert_eq!(tap.episodes.len(), 1);
        self.assert_braking(&tap.episodes[0], deadline.min(tap.fault().0));
        (cause, ticks_late)
    }

    fn expectation(&self, tap: &Tap, signalled: f64) -> (&'static str, f64) {
        let Self { onset, period, latency, .. } = *self;
        let north = Description::north();
        let requests = &self.swing.requests;
        let spoiled = || requests.iter().position(|&time| time >= onset).unwrap();
        let answered = || requests[spoiled()] + latency;
        let pressed = |is_over: &dyn Fn(&origami_robot::State) -> bool| {
            tap.readings.iter().find(|&state| is_over(state)).unwrap().time.seconds()
        };
        match self.trouble {
            Trouble::Robot(Mishap::FrozenGroup(_)) => ("joint group", onset + 0.25),
            Trouble::Robot(Mishap::FrozenFingertip(_)) => ("is stale", onset + 0.25),
            Trouble::Robot(Mishap::FrozenCamera(_)) => ("camera", onset + 0.5),
            Trouble::Robot(Mishap::NonFiniteJoint(_)) => ("the reading of joint", onset),
            Trouble::Robot(Mishap::BadFrames) => ("10 bad frames", onset + 9.0 * period),
            Trouble::Robot(Mishap::EmergencyStop) => ("emergency stop", onset),
            Trouble::Robot(Mishap::DeviceFault) => ("too hot (code 0x0343)", onset),
            Trouble::Robot(Mishap::Panic) => ("the runtime panicked: a staged mishap", onset),
            Trouble::Robot(Mishap::Stuck(joint)) => ("tracking error", self.lost_track(tap, joint)),
            Trouble::Robot(Mishap::Obstacle { joint, fingertip, .. }) => {
                let is_twisted = |state: &origami_robot::State| {
                    state.torques[joint].abs() > north.joints[joint].max_torque.unwrap()
                };
                let is_crushed = |state: &origami_robot::State| {
                    let force = |tip: usize| {
                        state.tactile[6 * tip..][..3].iter().fold(0.0, |a, &b| b.hypot(a))
                    };
                    fingertip.is_some_and(|fingertip| force(fingertip) > 65.0)
                };
                let time = pressed(&|state| is_crushed(state) || is_twisted(state));
                (if is_crushed(tap.reading(time)) { "the force" } else { "the torque" }, time)
            }
            Trouble::Robot(Mishap::Pushed { .. }) => unreachable!("it is no fault"),
            Trouble::Hang => {
                // The first chunk starts from rest, so it plays from the tick at which it arrives.
                let wait = if spoiled() == 1 { (latency / period).ceil() * period } else { 0.0 };
                ("hangs", requests[spoiled() - 1] + wait + (STEPS - 1) as f64 / STEP_RATE_HZ)
            }
            Trouble::Error => ("the source failed: out of memory", answered()),
            Trouble::Crash => ("it panicked", answered()),
            Trouble::NonFinite => ("at step 7 is not finite", answered()),
            // No loop can brake before it wakes.
            Trouble::Stall => ("missed its ticks", (onset / period).ceil() * period + 0.15),
            Trouble::Signal => ("interrupted", signalled),
        }
    }

    /// When a stuck joint first is 0.35 rad from a servo that trails by the allowed 0.3 s.
    fn lost_track(&self, tap: &Tap, joint: usize) -> f64 {
        let Episode { times, commands, .. } = &tap.episodes[0];
        let mut servo = commands[joint];
        let mut ticks = times[1..].iter().zip(column(commands, JOINTS, joint));
        let lost = ticks.find(|&(&time, command)| {
            servo += (command - servo) * self.period / (self.period + 0.3);
            let measured = tap.reading(time).joints[joint];
            (servo - measured).abs() > 0.35 && (command - measured).abs() > 0.35
        });
        *lost.unwrap().0
    }

    /// Each joint must lose its speed as soon as a stop that begins a tick after `deadline` can.
    fn assert_braking(&self, episode: &Episode, deadline: f64) {
        let start = episode.times.partition_point(|&time| time <= deadline + ROUNDING);
        let last_before = start.saturating_sub(2);
        for (index, joint) in Description::north().joints.iter().enumerate() {
            // The limiter leaves 0.01% of each limit for rounding.
            let Limits { acceleration, jerk, .. } = joint.limits;
            let [acceleration, jerk] = [acceleration, jerk].map(|limit| 0.9999 * limit);
            let speeds = differences(&column(&episode.commands, JOINTS, index), 1.0 / self.period);
            let speed = speeds[last_before];
            // It may be speeding up at its limit, which takes 2.5 ramps longer to undo. A
            // difference lags by half a tick, and shows the rest up to two ticks after it begins.
            let allowed =
                speed.abs() / acceleration + 2.5 * acceleration / jerk + 2.5 * self.period;
            let ticks =
                speeds[last_before..].iter().position(|later| later * speed <= 0.0).unwrap();
            assert!(
                ticks as f64 * self.period <= allowed + ROUNDING,
                "{} took {ticks} ticks from {speed} rad/s, where {allowed} s are allowed",
                joint.name
            );
        }
    }
}

/// Swings each joint about the middle of its range, with its own amplitude and frequency.
struct Swing {
    trouble: Trouble,
    onset: f64,
    motions: Vec<(f64, f64)>,
    replan_steps: usize,
    requests: Vec<f64>,
}

impl Source for Swing {
    fn step_rate_hz(&self) -> f64 {
        STEP_RATE_HZ
    }

    fn chunk_steps(&self) -> usize {
        STEPS
    }

    fn cameras(&self) -> &[usize] {
        &[0, 1, 2, 3]
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError> {
        let (start, centre) = (request.state.time, centre());
        self.requests.push(start.seconds());
        let mut chunk =
            Chunk { start, replan_steps: self.replan_steps, ..Chunk::zeroed(STEPS, JOINTS) };
        for (index, target) in chunk.targets.iter_mut().enumerate() {
            let (amplitude, frequency) = self.motions[index % JOINTS];
            let time = start.seconds() + (index / JOINTS) as f64 / STEP_RATE_HZ;
            *target = centre[index % JOINTS] + amplitude * (frequency * time).sin();
        }
        match self.trouble {
            _ if start.seconds() < self.onset => {}
            Trouble::Error => return Err("out of memory".into()),
            Trouble::Crash => panic!("a staged crash"),
            Trouble::NonFinite => chunk.step_mut(7)[self.replan_steps] = f64::NAN,
            _ => {}
        }
        Ok(Plan::Chunk(chunk))
    }
}
