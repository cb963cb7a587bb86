//! The one loop: read, decide, write, report.

use std::sync::atomic::Ordering;
use std::time::Duration;

use origami_control::{Controller, Ending, Event, Fault, Inputs, Order, Tick};
use origami_robot::{Groups, Outcome, Robot, State, Time};

use crate::Options;
use crate::clock::Clock;
use crate::log::Entry;
use crate::panics::caught;
use crate::planner::Link;
use crate::queue::Sender;

/// All that the control thread owns. It is built before that thread starts and dropped after it ends.
pub struct ControlLoop<'a> {
    pub robot: &'a mut dyn Robot,
    pub options: &'a Options,
    pub rate_hz: f64,
    pub controller: Controller,
    pub state: State,
    pub link: Link,
    pub log: Sender<Entry>,
    /// A fault found outside the controller, for its next tick.
    pub fault: Option<Fault>,
    /// What the first panic on this thread said.
    pub panic: Option<String>,
}

/// A tick's place on the grid of deadlines.
#[derive(Clone, Copy, Default)]
struct Slot {
    /// Periods since the start.
    number: u64,
    /// Ticks since the start.
    index: u64,
    missed_before: u64,
    late: Duration,
}

impl ControlLoop<'_> {
    /// Ticks until the robot has come to rest for good.
    pub fn run(&mut self, clock: &mut impl Clock) -> Ending {
        // After a panic in the controller itself no command can be trusted, so none is sent.
        caught(|| self.tick_on(clock)).unwrap_or_else(|message| {
            let _ = caught(|| self.robot.engage(Groups::NONE));
            self.panic.get_or_insert(message);
            Ending::Fault(Fault::Panic)
        })
    }

    fn tick_on(&mut self, clock: &mut impl Clock) -> Ending {
        let primes = self.options.prime && !self.robot.description().hardware;
        let mut slot = Slot::default();
        loop {
            let is_primed = primes && slot.number == 1;
            let charged = clock.charged_latency(self.link.asked());
            let (has_asked, ending) =
                self.tick(slot, if is_primed { Duration::ZERO } else { charged }, clock);
            clock.end_tick(has_asked);
            if let Some(ending) = ending {
                return ending;
            }
            if primes && slot.number == 0 && has_asked {
                self.prime(clock);
            }
            slot = self.wait_for_next(clock, slot);
        }
    }

    /// Says whether the tick asked for a plan, and how the run ended if it has.
    fn tick(
        &mut self,
        slot: Slot,
        charged: Duration,
        clock: &impl Clock,
    ) -> (bool, Option<Ending>) {
        let (now, woke) = (self.time_of(slot.number), clock.now());
        let task = self.sense(now);
        let (stop, order) = (self.ending(now, task), self.options.console.take());
        let mut answer = self.link.receive(now, charged);
        let inputs = Inputs { state: &self.state, answer: answer.as_mut(), order, stop };
        let tick = self.controller.tick(now, inputs);
        if !self.options.shadow
            && let Err(message) = caught(|| act(self.robot, now, &tick))
        {
            self.panic.get_or_insert(message);
        }

        let answered = answer.as_ref().map(|_| self.link.asked());
        let logged = self.log.send(|entry| {
            let record = &mut entry.tick;
            (record.index, record.time, record.missed_before) =
                (slot.index, now, slot.missed_before);
            (record.order, record.stop, record.mode) = (order, stop, tick.mode);
            (record.late, record.busy) = (slot.late, clock.now() - woke);
            record.state.copy_from(&self.state);
            refill(&mut record.target, tick.target.unwrap_or_default());
            refill(&mut record.command, tick.command.unwrap_or_default());
            refill(&mut entry.events, tick.events);
            entry.answered = answered;
        });
        if logged.is_err() {
            self.fault.get_or_insert(Fault::LogBacklog);
        }

        let (mut request, mut ending) = (None, None);
        for &event in tick.events {
            match event {
                Event::Requested { delay_steps, continuity } => {
                    request = Some((delay_steps, continuity))
                }
                Event::Stopped(reason) => ending = Some(reason),
                _ => {}
            }
        }
        if let Some(answer) = answer {
            self.link.dispose(answer);
        }
        if let Err(fault) = self.link.send(now, &self.state, request) {
            self.fault.get_or_insert(fault);
        }
        (request.is_some(), ending)
    }

    /// Reads the robot, and says how its task has ended. A driver that has panicked is not read
    /// again, but still gets the commands that brake it.
    fn sense(&mut self, now: Time) -> Option<Outcome> {
        if self.panic.is_some() {
            return None;
        }
        let read = caught(|| {
            self.robot.read(now, &mut self.state);
            self.robot.outcome()
        });
        read.map_err(|message| self.panic = Some(message)).ok().flatten()
    }

    /// The gravest reason to stop that the controller cannot see for itself.
    fn ending(&self, now: Time, task: Option<Outcome>) -> Option<Ending> {
        let panicked = self.panic.is_some().then_some(Fault::Panic);
        let interrupted = self.options.stop.load(Ordering::Relaxed).then_some(Fault::Interrupted);
        let is_over = self.options.seconds.is_some_and(|seconds| now.seconds() >= seconds);
        let goes_on = self.options.outlast_failure && !is_over;
        let task = task.filter(|&task| !(goes_on && task == Outcome::Failure));
        (panicked.or(self.fault).or(interrupted).map(Ending::Fault))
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
    fn wait_for_next(&self, clock: &mut impl Clock, last: Slot) -> Slot {
        let periods = |time: Duration| time.as_secs_f64() * self.rate_hz;
        let next = last.number.max(periods(clock.now()).round() as u64) + 1;
        let deadline = self.time_of(next).elapsed();
        clock.wait_until(deadline);
        let woke = clock.now();
        let number = next.max(periods(woke) as u64);
        let (missed_before, late) = (number - last.number - 1, woke.saturating_sub(deadline));
        Slot { number, index: last.index + 1, missed_before, late }
    }

    fn time_of(&self, slot: u64) -> Time {
        Time::from_seconds(slot as f64 / self.rate_hz)
    }
}

/// Tells the robot what a tick has decided.
fn act(robot: &mut dyn Robot, now: Time, tick: &Tick<'_>) {
    for event in tick.events {
        match *event {
            Event::Engaged(groups) => robot.engage(groups),
            Event::Obeyed(Order::Reset) => robot.reset(),
            _ => {}
        }
    }
    if let Some(command) = tick.command {
        robot.write(now, command);
    }
    if tick.events.contains(&Event::Released) {
        robot.engage(Groups::NONE);
    }
}

/// Each list was made with room for the most that it is ever given.
fn refill<T: Copy>(list: &mut Vec<T>, values: &[T]) {
    list.clear();
    list.extend_from_slice(values);
}
