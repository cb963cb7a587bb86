use std::time::Duration;

use origami_robot::{Chunk, Description, FINGERTIP_AXES, Limits, Plan, State, Time};

use crate::limiter::Limiter;
use crate::pursuit::Target;
use crate::scheduler::Scheduler;
use crate::trajectory::Trajectory;
use crate::{Config, ConfigError, Ending, Event, Fault};

/// A joint this close to the limit that its target lies beyond counts as held there, rad.
const AT_LIMIT: f64 = 0.01;
/// A joint this close to its last target has reached it, rad.
const ARRIVED: f64 = 1e-6;
/// Three equal commands show zero velocity and acceleration.
const REST_TICKS: usize = 3;

/// What a tick is told.
#[derive(Debug)]
pub struct Inputs<'a> {
    /// The newest reading.
    pub state: &'a State,
    /// The answer to the last [`Event::Requested`], on the tick that it arrives. An accepted chunk
    /// is swapped for the one that it replaces, so that the caller can free that elsewhere.
    pub answer: Option<&'a mut Plan>,
    /// A reason to end the run.
    pub stop: Option<Ending>,
}

/// What a tick decided.
#[derive(Debug)]
pub struct Tick<'a> {
    /// Every joint's position target. There is none only if the first reading gave no pose to hold.
    pub command: Option<&'a [f64]>,
    /// What happened, in order.
    pub events: &'a [Event],
}

/// The control loop's logic.
#[derive(Debug)]
pub struct Controller {
    limits: Vec<Limits>,
    period: f64,
    phase: Phase,
    scheduler: Scheduler,
    trajectory: Trajectory,
    /// Empty until there is a pose to start from.
    limiters: Vec<Limiter>,
    command: Vec<f64>,
    events: Vec<Event>,
    ticks_at_limit: Vec<u64>,
}

/// ```text
/// Waiting ⇄ Playing
///    └─────────┴─▶ Finishing ─▶ Stopping ─▶ Stopped
/// ```
/// A stop or a fault leads to `Stopping` from every phase before it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// There is nothing to play: brake, hold, and ask for a chunk.
    Waiting,
    /// Follow the current chunk, and ask for the next in good time.
    Playing,
    /// The source has finished: play the chunk out and settle on its last target.
    Finishing,
    Stopping {
        ending: Ending,
        ticks_at_rest: usize,
    },
    Stopped,
}

impl Controller {
    /// No tick has more events than this.
    pub const MAX_EVENTS: usize = 8;

    /// Allocates and factorises all that any tick will need.
    pub fn new(robot: &Description, config: Config) -> Result<Self, ConfigError> {
        config.check(robot)?;
        let limits: Vec<_> = robot.joints.iter().map(|joint| joint.limits).collect();
        Ok(Self {
            period: 1.0 / config.control_rate_hz,
            phase: Phase::Waiting,
            scheduler: Scheduler::new(config),
            trajectory: Trajectory::new(config, limits.clone()),
            limiters: Vec::with_capacity(limits.len()),
            command: vec![0.0; limits.len()],
            events: Vec::with_capacity(Self::MAX_EVENTS),
            ticks_at_limit: vec![0; limits.len()],
            limits,
        })
    }

    /// Decides the command for the tick that is due at `now`. The first one is the measured pose.
    ///
    /// Commands always advance by one period. After skipped ticks they therefore do not jump, but
    /// catch up with the plan within the limits.
    pub fn tick(&mut self, now: Time, inputs: Inputs<'_>) -> Tick<'_> {
        self.events.clear();
        if let Some(ending) = inputs.stop {
            self.stop(ending);
        }
        if let Err(fault) = self.take_in(now, inputs) {
            self.stop(Ending::Fault(fault));
        }
        self.advance(now);
        if self.wants_chunks()
            && let Some(delay_steps) = self.scheduler.request(now)
        {
            self.events.push(Event::Requested { delay_steps });
        }
        for (command, limiter) in self.command.iter_mut().zip(&self.limiters) {
            *command = limiter.motion().position;
        }
        let command = (!self.limiters.is_empty()).then_some(&self.command[..]);
        Tick { command, events: &self.events }
    }

    /// For each joint, how long it has been held at a position limit while its target lay beyond.
    pub fn time_at_limit(&self) -> impl Iterator<Item = Duration> {
        self.ticks_at_limit.iter().map(|&ticks| Duration::from_secs_f64(ticks as f64 * self.period))
    }

    fn wants_chunks(&self) -> bool {
        matches!(self.phase, Phase::Waiting | Phase::Playing)
    }

    fn stop(&mut self, ending: Ending) {
        let is_fault = |ending| matches!(ending, Ending::Fault(_));
        match self.phase {
            Phase::Stopped => return,
            Phase::Stopping { ending: first, .. } if is_fault(first) || !is_fault(ending) => return,
            _ => self.phase = Phase::Stopping { ending, ticks_at_rest: 0 },
        }
        self.events.push(Event::Stopping(ending));
    }

    fn take_in(&mut self, now: Time, inputs: Inputs<'_>) -> Result<(), Fault> {
        let State { joints, tactile, .. } = inputs.state;
        let first_non_finite = |values: &[f64]| values.iter().position(|value| !value.is_finite());
        if let Some(joint) = first_non_finite(joints) {
            return Err(Fault::JointReading { joint });
        }
        if self.limiters.is_empty() {
            let start = |(&limits, &position)| Limiter::new(limits, self.period, position);
            self.limiters.extend(self.limits.iter().zip(joints).map(start));
        }
        if let Some(index) = first_non_finite(tactile) {
            return Err(Fault::TouchReading { fingertip: index / FINGERTIP_AXES });
        }
        if !self.wants_chunks() {
            return Ok(());
        }
        self.scheduler.check(now)?;
        match inputs.answer {
            Some(Plan::Chunk(chunk)) => self.receive(now, chunk)?,
            Some(Plan::Finished) if self.trajectory.is_empty() => self.stop(Ending::Finished),
            Some(Plan::Finished) => self.phase = Phase::Finishing,
            None => {}
        }
        Ok(())
    }

    fn receive(&mut self, now: Time, chunk: &mut Chunk) -> Result<(), Fault> {
        self.trajectory.check(chunk)?;
        let latency = self.scheduler.latency(now);
        let event = match self.scheduler.receive(now, chunk) {
            Some(entry_step) => {
                self.trajectory.swap(chunk);
                self.phase = Phase::Playing;
                Event::Accepted { latency, entry_step }
            }
            None => Event::Expired { latency },
        };
        self.events.push(event);
        Ok(())
    }

    fn advance(&mut self, now: Time) {
        match (self.phase, self.scheduler.step(now)) {
            (Phase::Playing | Phase::Finishing, Some(step)) => self.play(step),
            (Phase::Playing, None) => {
                self.phase = Phase::Waiting;
                self.events.push(Event::RanOut);
                self.brake();
            }
            (Phase::Finishing, None) => self.settle(),
            (Phase::Waiting | Phase::Stopping { .. } | Phase::Stopped, _) => self.brake(),
        }
    }

    fn play(&mut self, step: f64) {
        let Self { trajectory, limiters, .. } = self;
        let previous = (step - self.scheduler.tick_steps()).max(0.0);
        // The limiter's state is the old spline's, unless the limiter had to intervene.
        trajectory.prepare(previous, step, limiters.iter().map(Limiter::motion));
        let ends = trajectory.motions(previous).zip(trajectory.motions(step));
        for (joint, (limiter, (from, to))) in limiters.iter_mut().zip(ends).enumerate() {
            let corridor = trajectory.corridor(joint, previous, limiter.braking_time());
            limiter.follow(Target { from, to, corridor });
        }
        let joints = self.ticks_at_limit.iter_mut().zip(limiters);
        for ((ticks, limiter), (given, allowed)) in joints.zip(trajectory.targets(step)) {
            let is_held = (limiter.motion().position - allowed).abs() < AT_LIMIT;
            *ticks += u64::from(given != allowed && is_held);
        }
    }

    fn settle(&mut self) {
        let mut arrived = true;
        let last_targets = self.trajectory.targets(f64::INFINITY);
        for (limiter, (_, target)) in self.limiters.iter_mut().zip(last_targets) {
            limiter.follow(Target::still(target));
            arrived &= (limiter.rest_position() - target).abs() < ARRIVED;
        }
        if arrived {
            self.stop(Ending::Finished);
        }
    }

    fn brake(&mut self) {
        self.limiters.iter_mut().for_each(Limiter::brake);
        if let Phase::Stopping { ending, ticks_at_rest } = &mut self.phase
            && self.limiters.iter().all(|limiter| limiter.motion().is_at_rest())
        {
            *ticks_at_rest += 1;
            if *ticks_at_rest == REST_TICKS {
                self.events.push(Event::Stopped(*ending));
                self.phase = Phase::Stopped;
            }
        }
    }
}
