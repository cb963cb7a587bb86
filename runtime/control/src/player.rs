//! Moves the joints as the supervisor says: follow the source, glide somewhere, or hold.

use std::time::Duration;

use origami_robot::{Description, SharedChunk, Time};
use serde::{Deserialize, Serialize};

use crate::axis::{ARRIVED, Axis};
use crate::pursuit::Target;
use crate::scheduler::Scheduler;
use crate::trajectory::Trajectory;
use crate::{Config, Event, Fault, Supervision};

/// A joint this close to the limit that its target lies beyond counts as held there, rad.
const AT_LIMIT: f64 = 0.01;
/// Three equal commands show zero velocity and acceleration.
const REST_TICKS: usize = 3;
/// Joints approach a pose together, but none at less than this share of the approach speed.
const SLOWEST_SHARE: f64 = 0.1;
/// A Wave hand takes about 70 ms.
const WAKING_SECONDS: f64 = 0.25;

#[derive(Debug, Serialize, Deserialize)]
pub struct Player {
    pub scheduler: Scheduler,
    pub trajectory: Trajectory,
    axes: Vec<Axis>,
    phase: Phase,
    /// How many ticks hardware gets to enable its motors, and how many of them are left.
    waking_ticks: u32,
    ticks_until_awake: u32,
    period: f64,
    approach_speed: f64,
    /// Where the chunk was left, for a source that turns out to have no other.
    left_at: Option<f64>,
    /// Whether the source has said that it has no more chunks.
    is_spent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Phase {
    /// Brake and stay.
    Holding { ticks_at_rest: usize },
    /// Glide back to the measured pose, and then hold.
    Easing,
    /// Glide to where the source takes over.
    Approaching,
    /// There is nothing to play: brake, hold, and ask for a chunk.
    Waiting,
    /// Follow the current chunk. Once the source is spent, settle on its last target.
    Playing,
}

/// What a tick of motion has led to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Milestone {
    /// The source takes over from here.
    Approached,
    RanOut,
    Finished,
}

impl Player {
    pub fn new(robot: &Description, config: Config, supervision: &Supervision) -> Self {
        let config = Config { step_rate_hz: config.step_rate_hz * supervision.speed, ..config };
        let period = 1.0 / config.control_rate_hz;
        let limits: Vec<_> =
            (0..robot.joints.len()).map(|it| supervision.limits(robot, it)).collect();
        let axes = robot.joints.iter().enumerate().map(|(index, joint)| {
            let mut axis = Axis::new(joint.limits, limits[index], period);
            axis.is_locked =
                supervision.is_locked(index) || !supervision.groups(robot).contains(joint.group);
            axis.start = supervision.start(robot, index);
            axis
        });
        Self {
            scheduler: Scheduler::new(config),
            axes: axes.collect(),
            trajectory: Trajectory::new(config, limits),
            phase: Phase::Holding { ticks_at_rest: REST_TICKS },
            waking_ticks: (WAKING_SECONDS / period).ceil() as u32,
            ticks_until_awake: 0,
            period,
            approach_speed: robot.thresholds.approach_speed,
            left_at: None,
            is_spent: false,
        }
    }

    /// Every joint's command.
    pub fn positions(&self) -> impl Iterator<Item = f64> {
        self.axes.iter().map(Axis::position)
    }

    /// Every joint's target as the source gave it, while a chunk plays.
    pub fn targets(&self, now: Time) -> Option<impl Iterator<Item = f64>> {
        Some(self.trajectory.targets(self.scheduler.step(now)?).map(|(given, _)| given))
    }

    pub fn time_at_limit(&self) -> impl Iterator<Item = Duration> {
        let time = |axis: &Axis| Duration::from_secs_f64(axis.ticks_at_limit as f64 * self.period);
        self.axes.iter().map(time)
    }

    pub fn is_at_rest(&self) -> bool {
        matches!(self.phase, Phase::Holding { ticks_at_rest: REST_TICKS })
    }

    pub fn wants_chunks(&self) -> bool {
        matches!(self.phase, Phase::Waiting | Phase::Playing) && !self.is_spent
    }

    /// Forgets all earlier commands, and waits at `pose` for a chunk.
    pub fn start_from(&mut self, pose: &[f64]) {
        self.axes.iter_mut().zip(pose).for_each(|(axis, &angle)| axis.rest_at(angle));
        self.phase = Phase::Waiting;
    }

    /// Delays an approach from rest, since a device drops commands while it enables its motors.
    pub fn let_motors_wake(&mut self) {
        self.ticks_until_awake = self.waking_ticks;
    }

    /// Glides into the range in which the source may work, and to the start pose if `to_start`. If
    /// the source is spent, it glides to where its last chunk was left.
    pub fn approach(&mut self, to_start: bool) {
        let Self { axes, trajectory, .. } = self;
        let left_at = self.left_at.filter(|_| self.is_spent);
        let goal = |joint: usize, axis: &Axis| {
            let left = left_at.and_then(|step| trajectory.targets(step).nth(joint));
            axis.nearest_start(left.map(|(_, target)| target).or(axis.start.filter(|_| to_start)))
        };
        let distance = |joint, axis: &Axis| (goal(joint, axis) - axis.position()).abs();
        let distances = axes.iter().enumerate().map(|(joint, axis)| distance(joint, axis));
        let longest = distances.fold(ARRIVED, f64::max);
        for (joint, axis) in axes.iter_mut().enumerate() {
            let share = (distance(joint, axis) / longest).max(SLOWEST_SHARE);
            axis.aim(goal(joint, axis), share * self.approach_speed);
        }
        self.phase = Phase::Approaching;
    }

    /// Brakes, and gives up the chunk and the open request.
    pub fn hold(&mut self, now: Time) {
        if self.phase == Phase::Playing {
            self.left_at = self.scheduler.step(now).or(Some(self.scheduler.last_step()));
        }
        self.scheduler.abandon();
        self.ticks_until_awake = 0;
        if !matches!(self.phase, Phase::Holding { .. } | Phase::Easing) {
            self.phase = Phase::Holding { ticks_at_rest: 0 };
        }
    }

    /// After a [`hold`](Self::hold), goes back to `pose`.
    pub fn ease(&mut self, pose: &[f64]) {
        self.axes.iter_mut().zip(pose).for_each(|(axis, &angle)| axis.ease(angle));
        self.phase = Phase::Easing;
    }

    /// After a [`hold`](Self::hold), makes a spent source's last chunk start over.
    pub fn rewind(&mut self) {
        self.left_at = self.left_at.map(|_| 0.0);
    }

    /// Takes in the answer to the open request, and leaves the chunk that it replaces in its place.
    pub fn receive(&mut self, now: Time, chunk: &mut SharedChunk) -> Result<Event, Fault> {
        self.trajectory.check(chunk).inspect_err(|_| self.scheduler.close())?;
        let latency = self.scheduler.latency(now);
        if !(self.scheduler.is_expecting() && self.wants_chunks()) {
            self.scheduler.close();
            self.trajectory.swap(chunk);
            self.left_at = Some(0.0);
            return Ok(Event::Discarded);
        }
        let Some(entry_step) = self.scheduler.receive(now, chunk) else {
            return Ok(Event::Expired { latency });
        };
        self.trajectory.swap(chunk);
        (self.phase, self.left_at) = (Phase::Playing, None);
        Ok(Event::Accepted { latency, entry_step })
    }

    /// Takes in that the source has no more chunks.
    pub fn exhaust(&mut self, has_played: bool) {
        self.scheduler.close();
        self.is_spent = true;
        match self.phase {
            Phase::Waiting | Phase::Approaching if self.left_at.is_some() => self.approach(false),
            Phase::Waiting if has_played => self.phase = Phase::Playing,
            _ => {}
        }
    }

    /// Moves every joint on by one tick.
    pub fn advance(&mut self, now: Time) -> Option<Milestone> {
        match (self.phase, self.scheduler.step(now)) {
            (Phase::Playing, Some(step)) => self.play(step),
            (Phase::Playing, None) if self.is_spent => return self.settle(),
            (Phase::Playing, None) => {
                self.phase = Phase::Waiting;
                self.brake();
                return Some(Milestone::RanOut);
            }
            (Phase::Waiting, _) if self.is_spent => {
                self.brake();
                return Some(Milestone::Finished);
            }
            (Phase::Waiting | Phase::Holding { .. }, _) => self.brake(),
            (Phase::Approaching, _) if self.ticks_until_awake > 0 => self.ticks_until_awake -= 1,
            (Phase::Easing | Phase::Approaching, _) => return self.glide(now),
        }
        None
    }

    fn play(&mut self, step: f64) {
        let Self { trajectory, axes, .. } = self;
        let previous = (step - self.scheduler.tick_steps()).max(0.0);
        // The limiter's state is the old spline's, unless the limiter had to intervene.
        trajectory.prepare(previous, step, axes.iter().map(|axis| axis.limiter.motion()));
        let ends = trajectory.motions(previous).zip(trajectory.motions(step));
        let joints = axes.iter_mut().zip(ends).zip(trajectory.targets(step)).enumerate();
        for (joint, ((axis, (from, to)), (given, allowed))) in joints {
            if axis.is_locked {
                continue;
            }
            let corridor = trajectory.corridor(joint, previous, axis.limiter.braking_time());
            axis.limiter.follow(Target { from, to, corridor });
            let is_held = (axis.position() - allowed).abs() < AT_LIMIT;
            axis.ticks_at_limit += u64::from(given != allowed && is_held);
        }
    }

    fn settle(&mut self) -> Option<Milestone> {
        let mut arrived = true;
        let joints = self.axes.iter_mut().zip(self.trajectory.targets(f64::INFINITY));
        for (axis, (_, target)) in joints.filter(|(axis, _)| !axis.is_locked) {
            axis.limiter.follow(Target::still(target));
            arrived &= (axis.limiter.rest_position() - target).abs() < ARRIVED;
        }
        arrived.then_some(Milestone::Finished)
    }

    fn glide(&mut self, now: Time) -> Option<Milestone> {
        if self.axes.iter_mut().map(Axis::glide).filter(|&is_over| !is_over).count() > 0 {
            return None;
        }
        if self.phase == Phase::Easing {
            self.phase = Phase::Holding { ticks_at_rest: 0 };
            return None;
        }
        self.axes.iter_mut().for_each(|axis| axis.rest_at(axis.position()));
        self.phase = Phase::Waiting;
        if let Some(step) = self.left_at.take_if(|_| self.is_spent) {
            self.scheduler.resume(now, step);
            self.trajectory.refit();
            self.phase = Phase::Playing;
        }
        Some(Milestone::Approached)
    }

    fn brake(&mut self) {
        self.axes.iter_mut().for_each(|axis| axis.limiter.brake());
        if let Phase::Holding { ticks_at_rest } = &mut self.phase
            && self.axes.iter().all(|axis| axis.limiter.motion().is_at_rest())
        {
            *ticks_at_rest = REST_TICKS.min(*ticks_at_rest + 1);
        }
    }
}
