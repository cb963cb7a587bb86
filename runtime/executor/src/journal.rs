//! Adds a run's ticks up, and puts its events into words.

use std::time::Duration;

use origami_control::{Ending, Event, Fault, Mode, Order};
use origami_record::{Header, Histogram, Level, Note, Score, Tally, Tick};
use origami_robot::{Description, EmergencyStop, Outcome, Time};

use crate::console::{Remark, Verdict};
use crate::{Console, OrderError, Progress};

/// The totals of a run so far.
pub struct Journal {
    pub robot: Description,
    pub progress: Progress,
    pub commands_sent: u64,
    pub paused: Duration,
    pub latencies: Histogram,
    pub lateness: Histogram,
    pub faults: u64,
    pub marks: Vec<Outcome>,
    /// The mark of the newest episode, if it has one.
    pub last_mark: Option<Outcome>,
    /// What the operator has made of the newest episode.
    pub tally: Tally,
    /// What the source said when it last failed.
    pub failure: Option<String>,
    /// What became of the newest orders, until the operator is told.
    pub verdicts: Vec<(Order, Verdict)>,
    /// Notes that no moment holds yet.
    pub notes: Vec<Note>,
    pub is_faulted: bool,
    is_shadow: bool,
    paused_since: Option<Time>,
    running_since: Time,
    /// Why a pause is on its way that is not the operator's.
    hold_reason: Option<String>,
}

impl Journal {
    pub fn new(Header { robot, supervision, .. }: &Header) -> Self {
        let mut journal = Self {
            robot: robot.clone(),
            progress: Progress::default(),
            commands_sent: 0,
            paused: Duration::ZERO,
            latencies: Histogram::default(),
            lateness: Histogram::default(),
            faults: 0,
            marks: Vec::new(),
            last_mark: None,
            tally: Tally::default(),
            failure: None,
            verdicts: Vec::new(),
            notes: Vec::new(),
            is_faulted: false,
            is_shadow: supervision.shadow,
            paused_since: None,
            running_since: Time::ZERO,
            hold_reason: None,
        };
        let locked = robot.joints.iter().enumerate().filter(|it| supervision.is_locked(it.0));
        let locked: Vec<_> = locked.map(|(_, joint)| joint.name.as_str()).collect();
        if !locked.is_empty() {
            let text =
                format!("locked, as the demonstrations never moved them: {}", locked.join(", "));
            journal.note(Level::Info, text);
        }
        journal
    }

    pub fn note(&mut self, level: Level, text: String) {
        let note = Note { time: self.progress.time, level, text };
        self.progress.news.push(note.clone());
        self.notes.push(note);
    }

    /// A fault in words, with what the source said if it is the source's.
    pub fn explain(&self, fault: Fault) -> String {
        match (fault, &self.failure) {
            (Fault::Source, Some(failure)) => format!("{}: {failure}", fault.describe(&self.robot)),
            _ => fault.describe(&self.robot),
        }
    }

    pub fn add(&mut self, tick: &Tick, events: &[Event]) {
        let progress = &mut self.progress;
        (progress.time, progress.mode, progress.ticks) = (tick.time, tick.mode, tick.index + 1);
        progress.missed_ticks += tick.missed_before;
        progress.bad_frames = tick.state.health.bad_frames.total;
        progress.is_sending = !tick.command.is_empty() && !self.is_shadow;
        self.commands_sent += u64::from(progress.is_sending);
        self.lateness.add(tick.late);
        self.tally.add(tick);
        for &event in events {
            self.count(tick.time, event);
            self.tell(event, tick.state.health.emergency_stop);
        }
    }

    /// Takes in one of the console's remarks. A score is handed back, for the recording.
    pub fn hear(&mut self, console: &Console) -> Option<Score> {
        let (text, hold) = match console.next_remark()? {
            Remark::Score(score) => return Some(score),
            Remark::Call { text, hold } => (text, hold),
        };
        let is_current = |seen| self.progress.mode == Mode::Running && seen >= self.running_since;
        if hold.is_some_and(is_current) && console.offer(Order::Pause) {
            self.hold_reason = Some(text.clone());
        }
        self.note(Level::Warning, text);
        None
    }

    fn tell(&mut self, event: Event, emergency_stop: EmergencyStop) {
        let Some(text) = event.describe(&self.robot) else { return };
        match event {
            Event::Faulted(fault) => self.note(Level::Fault, self.explain(fault)),
            Event::Obeyed(Order::Pause) if self.hold_reason.is_some() => {
                self.progress.cause = self.hold_reason.take();
                self.note(Level::Info, "paused until the operator resumes".into());
            }
            Event::Expired { .. } | Event::RanOut | Event::Refused(..) | Event::Waiting(_) => {
                self.note(Level::Warning, text);
            }
            _ => self.note(Level::Info, text),
        }
        let is_armed =
            event == Event::Entered(Mode::Ready) && self.robot.hardware && !self.is_shadow;
        if is_armed && emergency_stop == EmergencyStop::Unobserved {
            self.note(Level::Warning, "the emergency stop is not observed".into());
        }
    }

    fn count(&mut self, time: Time, event: Event) {
        match event {
            Event::Accepted { latency, .. } => {
                self.progress.replans += 1;
                self.progress.latency = Some(self.latencies.add(latency));
                self.end_pause(time);
            }
            Event::Expired { latency } => self.progress.latency = Some(self.latencies.add(latency)),
            Event::RanOut => {
                self.progress.pauses += 1;
                self.paused_since = Some(time);
            }
            // Waiting to hear that there is nothing more delayed no motion.
            Event::Stopping(Ending::Finished) => {
                self.progress.pauses -= u64::from(self.paused_since.take().is_some());
            }
            Event::Entered(Mode::Holding | Mode::Faulted) => self.end_pause(time),
            Event::Entered(Mode::Starting | Mode::Ready) => self.progress.cause = None,
            Event::Entered(Mode::Running) => {
                (self.running_since, self.progress.cause, self.hold_reason) = (time, None, None);
            }
            Event::Waiting(fault) => self.progress.cause = Some(self.explain(fault)),
            Event::Faulted(fault) if !self.is_faulted => {
                (self.faults, self.is_faulted) = (self.faults + 1, true);
                self.progress.cause = Some(self.explain(fault));
            }
            Event::Obeyed(order) => {
                self.is_faulted &= order != Order::Reset;
                self.marks.extend(order.mark());
                self.last_mark = order.mark().or(self.last_mark.filter(|_| order != Order::Go));
                self.verdicts.push((order, Ok(())));
            }
            Event::Refused(order, mode) => {
                self.verdicts.push((order, Err(OrderError::Refused { order, mode })));
            }
            _ => {}
        }
    }

    fn end_pause(&mut self, time: Time) {
        if let Some(start) = self.paused_since.take() {
            self.paused += time.since(start);
        }
    }
}

#[cfg(test)]
mod tests {
    use origami_robot::{Plan, Request, Source, SourceError};

    use super::*;
    use crate::Options;

    struct Idle;

    impl Source for Idle {
        fn step_rate_hz(&self) -> f64 {
            30.0
        }

        fn chunk_steps(&self) -> usize {
            30
        }

        fn plan(&mut self, _: Request<'_>) -> Result<Plan, SourceError> {
            Ok(Plan::Finished)
        }
    }

    #[test]
    fn a_call_holds_the_robot_only_if_it_is_current_and_displaces_no_order() {
        let (robot, console) = (Description::north(), Console::default());
        let mut journal = Journal::new(&Options::default().header(&robot, None, &Idle).unwrap());
        let mut order_after = |mode, seen, pending: Option<Order>| {
            let tick = Tick { mode, time: Time::from_seconds(10.0), ..Tick::blank(&robot) };
            journal.add(&tick, &[Event::Entered(mode)]);
            pending.into_iter().for_each(|order| console.send(order));
            console.call("stalled".into(), Some(Time::from_seconds(seen)));
            journal.hear(&console);
            console.take()
        };
        assert_eq!(order_after(Mode::Running, 11.0, None), Some(Order::Pause));
        assert_eq!(order_after(Mode::Running, 9.0, None), None);
        assert_eq!(order_after(Mode::Ready, 11.0, None), None);
        assert_eq!(order_after(Mode::Running, 11.0, Some(Order::Stop)), Some(Order::Stop));
    }
}
