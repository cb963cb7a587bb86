//! The one loop: read, decide, write, report.

use std::cmp::Reverse;
use std::sync::atomic::Ordering;
use std::time::Duration;

use origami_control::{Config, Controller, Ending, Event, Fault, Inputs};
use origami_robot::{Outcome, Robot, Source, State, Time};

use crate::clock::Clock;
use crate::log::{Entry, Log};
use crate::planner::{Link, Planner, link};
use crate::queue::{Sender, queue};
use crate::{HeldJoint, Options, Progress, SetupError, Summary};

/// The queues outlast a request's timeout by this, so that a hung source is reported as such.
const SPARE_BACKLOG: Duration = Duration::from_secs(2);
/// Bounds the queues' memory when the timeout is long.
const MAX_BACKLOG: Duration = Duration::from_secs(120);

/// All that the control thread owns. It is built before that thread starts and dropped after it ends.
pub struct ControlLoop<'a> {
    robot: &'a mut dyn Robot,
    options: &'a Options,
    rate_hz: f64,
    controller: Controller,
    state: State,
    link: Link,
    log: Sender<Entry>,
    /// A fault found outside the controller, for its next tick.
    fault: Option<Fault>,
    /// What the source said when it failed.
    failure: Option<String>,
}

impl<'a> ControlLoop<'a> {
    /// The loop, and the far ends of its queues.
    pub fn new(
        robot: &'a mut dyn Robot,
        source: &dyn Source,
        options: &'a Options,
    ) -> Result<(Self, Planner, Log), SetupError> {
        if let Some(seconds) = options.seconds.filter(|seconds| seconds.is_nan() || *seconds <= 0.0)
        {
            return Err(SetupError::Seconds(seconds));
        }
        let rate_hz = options.control_rate_hz.unwrap_or(robot.description().control_rate_hz);
        let config = Config {
            control_rate_hz: rate_hz,
            step_rate_hz: source.step_rate_hz(),
            chunk_steps: source.chunk_steps(),
            answer_timeout: options.answer_timeout,
        };
        let controller = Controller::new(robot.description(), config)?;
        let state = State::zeroed(robot.description());

        let backlog = options.answer_timeout.min(MAX_BACKLOG) + SPARE_BACKLOG;
        let ticks = (backlog.as_secs_f64() * rate_hz).ceil() as usize;
        let (link, planner) = link(robot, ticks);
        let kept = if options.keep_commands { state.joints.len() } else { 0 };
        let (log, entries) = queue(ticks + Controller::MAX_EVENTS, kept);
        let (fault, failure) = (None, None);
        let this = Self { robot, options, rate_hz, controller, state, link, log, fault, failure };
        Ok((this, planner, Log::new(entries)))
    }

    /// Ticks until the robot has come to rest for good.
    pub fn run(&mut self, clock: &mut impl Clock) -> Ending {
        let (mut slot, mut missed) = (0, 0);
        loop {
            let is_primed = self.options.prime && slot == 1;
            let charged = if is_primed { Duration::ZERO } else { clock.charged_latency() };
            let (has_asked, ending) = self.tick(self.time_of(slot), missed, charged);
            clock.end_tick(has_asked);
            if let Some(ending) = ending {
                return ending;
            }
            if self.options.prime && slot == 0 && has_asked {
                self.prime(clock);
            }
            let next = self.wait_for_next(clock, slot);
            (slot, missed) = (next, next - slot - 1);
        }
    }

    /// How much longer the last request may take, at the time of the last tick.
    pub fn patience(&self, now: Time) -> Duration {
        let waited = now.elapsed().saturating_sub(self.link.asked().elapsed());
        self.options.answer_timeout.saturating_sub(waited)
    }

    /// Sums the run up, once the source is idle or has been given up on.
    pub fn summary(mut self, mut ending: Ending, mut log: Log) -> Summary {
        let failure = self.failure.take().or_else(|| self.link.unseen_failure());
        if failure.is_some() && !matches!(ending, Ending::Fault(_)) {
            ending = Ending::Fault(Fault::Source);
        }
        let robot = self.robot.description();
        let fault = match (ending, failure) {
            (Ending::Fault(fault @ Fault::Source), Some(reason)) => {
                Some(format!("{}: {reason}", fault.describe(robot)))
            }
            (Ending::Fault(fault), _) => Some(fault.describe(robot)),
            _ => None,
        };
        let mut held_at_limit: Vec<_> = (robot.joints.iter().zip(self.controller.time_at_limit()))
            .filter(|(_, time)| !time.is_zero())
            .map(|(joint, time)| HeldJoint { name: joint.name.clone(), time })
            .collect();
        held_at_limit.sort_by_key(|joint| Reverse(joint.time));
        let Progress { time, ticks, missed_ticks, replans, pauses, .. } = *log.update();
        Summary {
            outcome: ending.outcome(),
            fault,
            time,
            control_rate_hz: self.rate_hz,
            ticks,
            missed_ticks,
            replans,
            pauses,
            paused: log.paused,
            latency: log.latency(),
            held_at_limit,
            commands: log.commands,
        }
    }

    /// Says whether the tick asked for a plan, and how the run ended if it has.
    fn tick(&mut self, now: Time, missed_before: u64, charged: Duration) -> (bool, Option<Ending>) {
        self.robot.read(now, &mut self.state);
        let mut plan = match self.link.receive(now, charged) {
            Some(Ok(plan)) => Some(plan),
            Some(Err(failure)) => {
                self.failure = Some(failure);
                self.fault = Some(Fault::Source);
                None
            }
            None => None,
        };
        let inputs = Inputs { state: &self.state, answer: plan.as_mut(), stop: self.ending(now) };
        let tick = self.controller.tick(now, inputs);

        let mut is_logged = true;
        if let Some(command) = tick.command {
            self.robot.write(now, command);
            let kept = if self.options.keep_commands { command } else { &[] };
            is_logged = self.log.send(Entry::Command { time: now, missed_before }, &[kept]).is_ok();
        }
        let (mut request, mut ending) = (None, None);
        for &event in tick.events {
            is_logged &= self.log.send(Entry::Event { time: now, event }, &[]).is_ok();
            match event {
                Event::Requested { delay_steps } => request = Some(delay_steps),
                Event::Stopped(reason) => ending = Some(reason),
                _ => {}
            }
        }
        if !is_logged {
            self.fault.get_or_insert(Fault::LogBacklog);
        }
        if let Some(plan) = plan {
            self.link.dispose(plan);
        }
        if self.link.send(now, &self.state, request).is_err() {
            self.fault.get_or_insert(Fault::SourceBacklog);
        }
        (request.is_some(), ending)
    }

    /// The gravest reason to stop that the controller cannot see for itself.
    fn ending(&self, now: Time) -> Option<Ending> {
        let interrupted = self.options.stop.load(Ordering::Relaxed).then_some(Fault::Interrupted);
        let is_over = self.options.seconds.is_some_and(|seconds| now.seconds() >= seconds);
        let goes_on = self.options.outlast_failure && !is_over;
        let task = self.robot.outcome().filter(|&task| !(goes_on && task == Outcome::Failure));
        (self.fault.or(interrupted).map(Ending::Fault))
            .or(task.map(Ending::Task))
            .or(is_over.then_some(Ending::TimeLimit))
    }

    fn prime(&mut self, clock: &mut impl Clock) {
        let timeout = self.options.answer_timeout;
        let is_ready = || self.link.has_answer() || self.options.stop.load(Ordering::Relaxed);
        if !clock.delay_start(timeout, is_ready) {
            self.fault = Some(Fault::NoAnswer { timeout });
        }
    }

    /// Waits for the next slot on the grid, and gives the one that has come by then. After a late
    /// tick, a slot less than half a period away is skipped too, so that ticks never come in a burst.
    fn wait_for_next(&self, clock: &mut impl Clock, slot: u64) -> u64 {
        let periods = |time: Duration| time.as_secs_f64() * self.rate_hz;
        let next = slot.max(periods(clock.now()).round() as u64) + 1;
        clock.wait_until(self.time_of(next).elapsed());
        next.max(periods(clock.now()) as u64)
    }

    fn time_of(&self, slot: u64) -> Time {
        Time::from_seconds(slot as f64 / self.rate_hz)
    }
}
