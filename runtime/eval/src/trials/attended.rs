//! One trial on a robot, which an operator judges. It counts from its go, however it ends.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use origami_executor::{Console, Mode, Order};
use origami_record::{Header, Level, Moment, Picture, Planned, ReadError, Reader, Tally};
use origami_robot::{Outcome, Time};

use super::smoothness::Meter;
use super::{Finished, Trial, Turn};
use crate::error::{At, Error};

/// A trial that is to be run, or that was.
pub struct Attended<'a> {
    /// Which it is.
    pub turn: Turn,
    /// The policy's name.
    pub policy: &'a str,
    /// The operator's.
    pub judge: &'a str,
    /// The time limit, from the first chunk.
    pub seconds: f64,
    /// Where its run is recorded.
    pub recording: &'a Path,
}

/// Ends a run when its one trial is over.
pub struct Referee {
    console: Console,
    seconds: f64,
    /// The episode as it was when it ended, unless the run ended first.
    called: OnceLock<Tally>,
}

impl Referee {
    /// Watches the run that has this console, with a time limit.
    pub fn new(console: Console, seconds: f64) -> Self {
        Self { console, seconds, called: OnceLock::new() }
    }

    /// Call this at each progress report. It says how many folds have been marked.
    pub fn watch(&self) -> usize {
        let (mut tally, progress) = (self.console.tally(), self.console.progress());
        let folds = tally.folds.len();
        if tally.start.is_some_and(|start| progress.time.seconds_since(start) >= self.seconds) {
            tally.verdict.get_or_insert((Outcome::Timeout, progress.time));
        }
        if tally.verdict.is_some() {
            self.called.get_or_init(|| tally);
        }
        if self.called.get().is_some() {
            self.console.send(Order::Stop);
        }
        folds
    }

    /// The episode, once the run is over.
    pub fn tally(&self) -> Tally {
        self.called.get().cloned().unwrap_or_else(|| self.console.tally())
    }

    /// Whether the operator ended the run, rather than the trial.
    pub fn was_dismissed(&self) -> bool {
        let tally = self.tally();
        tally.verdict.is_none_or(|verdict| is_cut_short(&tally, verdict, self.seconds))
    }
}

impl Attended<'_> {
    /// The trial, or `None` if it never had a go.
    ///
    /// `live` is what the run itself counted, which no slow disk can lose. Without it, as after a
    /// crash, the recording has to tell.
    pub fn conclude(&self, live: Option<Tally>) -> Result<Option<Finished>, Error> {
        let seen = Seen::read(self.recording)?;
        let tally = live.unwrap_or(seen.tally);
        let Some(start) = tally.start.or(tally.go) else { return Ok(None) };
        let verdict @ (outcome, end) = tally.verdict.unwrap_or((Outcome::Fault, seen.end));
        let needed_help = outcome == Outcome::Success && !tally.takeovers.is_empty();
        let has_failed = needed_help || is_cut_short(&tally, verdict, self.seconds);
        let since_start = |time: &Time| time.since(start).as_secs_f64();
        let is_unaided = |time: &&Time| tally.takeovers.first().is_none_or(|first| *time < first);
        let fault = seen.fault.unwrap_or_else(|| "the program ended during the trial".into());
        let trial = Trial {
            number: self.turn.number,
            policy: self.policy.into(),
            start: self.turn.start,
            judge: self.judge.into(),
            outcome: if has_failed { Outcome::Failure } else { outcome },
            fault: (outcome == Outcome::Fault).then_some(fault),
            seconds: since_start(&end).min(self.seconds),
            fold_seconds: tally.folds.iter().filter(is_unaided).map(since_start).collect(),
            takeovers: tally.takeovers.len() as u64,
            replan_steps: seen.replan_steps,
            pauses: seen.pauses,
            smoothness: seen.meter.and_then(|meter| meter.finish()),
        };
        Ok(Some(Finished { trial, frames: seen.frames }))
    }
}

/// Whether an order to stop came before the time limit.
fn is_cut_short(tally: &Tally, (outcome, end): (Outcome, Time), seconds: f64) -> bool {
    outcome == Outcome::Timeout && tally.start.is_none_or(|it| end.seconds_since(it) < seconds)
}

/// What a recording shows of its first episode.
#[derive(Default)]
struct Seen {
    tally: Tally,
    end: Time,
    fault: Option<String>,
    meter: Option<Meter>,
    replan_steps: BTreeMap<usize, u64>,
    pauses: u64,
    frames: BTreeMap<usize, Picture>,
}

impl Seen {
    fn read(path: &Path) -> Result<Self, Error> {
        let mut seen = Self::default();
        let reader = match path.exists().then(|| Reader::open(path)) {
            // A crash can leave less than the first bytes of a recording.
            None | Some(Err(ReadError::Foreign)) => return Ok(seen),
            Some(opened) => opened.at(path)?,
        };
        let Some(Header { robot, config, .. }) = reader.header() else { return Ok(seen) };
        let mut meter = Meter::new(robot.joints.len(), config.control_rate_hz);
        let (mut next_index, mut was_playing) = (0, false);
        for Moment { tick, plan, notes } in reader {
            seen.tally.add(&tick);
            seen.end = tick.time;
            if seen.tally.verdict.is_some() {
                let fault = notes.into_iter().find(|it| it.level == Level::Fault);
                seen.fault = fault.map(|note| note.text);
                break;
            }
            let is_on = tick.mode == Mode::Running && seen.tally.start.is_some();
            if !is_on || tick.index != next_index {
                meter.skip();
            }
            if is_on {
                meter.add(&tick.command);
                seen.pauses += u64::from(was_playing && tick.target.is_empty());
                plan.into_iter().for_each(|plan| seen.add_plan(plan));
            }
            (next_index, was_playing) = (tick.index + 1, !tick.target.is_empty());
        }
        Ok(Self { meter: Some(meter), ..seen })
    }

    fn add_plan(&mut self, plan: Planned) {
        if let Some(chunk) = plan.chunk {
            *self.replan_steps.entry(chunk.replan_steps).or_default() += 1;
        }
        self.frames.extend(plan.frames.into_iter().map(|frame| (frame.camera, frame.picture)));
    }
}
