//! Takes in what the control loop reports, away from the control thread, and hands it on to the
//! operator and to the recordings.

use std::sync::{Arc, mpsc};

use origami_control::{Controller, Ending, Event};
use origami_record::{Header, Level, Moment, Note, Tick};
use origami_robot::{Description, Outcome, Time};

use crate::black_box::BlackBox;
use crate::journal::Journal;
use crate::planner::Receipt;
use crate::queue::Receiver;
use crate::recorder::Recorder;
use crate::{Console, HeldJoint, Options, Progress, SetupError, Summary};

/// What the control loop reports of a tick.
pub struct Entry {
    pub tick: Tick,
    pub events: Vec<Event>,
    /// When the answer that the tick took in was asked for.
    pub answered: Option<Time>,
}

impl Entry {
    pub fn blank(robot: &Description) -> Self {
        let events = Vec::with_capacity(Controller::MAX_EVENTS);
        Self { tick: Tick::blank(robot), events, answered: None }
    }
}

pub struct Log {
    pub journal: Journal,
    entries: Receiver<Entry>,
    receipts: mpsc::Receiver<Receipt>,
    console: Console,
    control_rate_hz: f64,
    commands: Option<Vec<f64>>,
    recordings: Recordings,
    /// Held back, since a fault may yet come to light, and notes are recorded with a tick.
    last_moment: Option<Moment>,
}

struct Recordings {
    recorder: Option<Recorder>,
    black_box: Option<BlackBox>,
}

impl Recordings {
    fn add(&mut self, moment: Moment, journal: &mut Journal) {
        let moment = Arc::new(moment);
        if let Some(trouble) = self.recorder.as_mut().and_then(|it| it.add(Arc::clone(&moment))) {
            journal.note(Level::Warning, trouble);
        }
        if let Some(path) = self.black_box.as_mut().and_then(|black_box| black_box.add(moment)) {
            journal.note(Level::Info, format!("saving the last seconds as {}", path.display()));
        }
    }
}

impl Log {
    /// Creates the recording's file, so nothing may refuse the run after this.
    pub fn new(
        header: &Header,
        options: &Options,
        entries: Receiver<Entry>,
        receipts: mpsc::Receiver<Receipt>,
    ) -> Result<Self, SetupError> {
        let black_box = options.fault_folder.as_ref().map(|folder| BlackBox::new(folder, header));
        Ok(Self {
            journal: Journal::new(header),
            entries,
            receipts,
            console: options.console.clone(),
            control_rate_hz: header.config.control_rate_hz,
            commands: options.keep_commands.then(Vec::new),
            recordings: Recordings {
                black_box: black_box.transpose()?,
                recorder: options
                    .record
                    .as_ref()
                    .map(|it| Recorder::start(it, header))
                    .transpose()?,
            },
            last_moment: None,
        })
    }

    /// Takes in every entry that is waiting.
    pub fn update(&mut self) {
        let Self { journal, receipts, console, commands, recordings, last_moment, .. } = self;
        let mut take = |Entry { tick, events, answered }: &mut Entry| {
            let receipt = answered.and_then(|at| receipts.try_iter().find(|it| it.requested == at));
            let plan = receipt.and_then(|receipt| {
                journal.failure = receipt.failure;
                receipt.planned
            });
            journal.add(tick, events);
            tick.progress = journal.hear(console);
            if let Some(commands) = commands.as_mut().filter(|_| journal.progress.is_sending) {
                commands.extend(&tick.command);
            }
            let notes = std::mem::take(&mut journal.notes);
            if recordings.recorder.is_none() && recordings.black_box.is_none() {
                return;
            }
            let moment = Moment { tick: tick.clone(), plan, notes };
            if !journal.is_faulted && events.iter().any(|it| matches!(it, Event::Stopped(_))) {
                *last_moment = Some(moment);
            } else {
                recordings.add(moment, journal);
            }
        };
        while self.entries.receive(&mut take).is_some() {}
    }

    /// Tells the console and `on_progress` how things stand.
    pub fn report(&mut self, on_progress: &mut impl FnMut(&Progress)) {
        let Journal { progress, tally, verdicts, .. } = &mut self.journal;
        self.console.post(progress, tally, &std::mem::take(verdicts));
        on_progress(&self.journal.progress);
        self.journal.progress.news.clear();
    }

    /// What the source said in a failure that the loop ended too early to see.
    pub fn unseen_failure(&mut self) -> Option<String> {
        self.receipts.try_iter().find_map(|receipt| receipt.failure)
    }

    /// Closes the recordings and sums the run up. `fault` is the cause, if `ending` is one.
    pub fn summary(self, ending: Ending, fault: Option<String>, held: Vec<HeldJoint>) -> Summary {
        let Self { mut journal, mut recordings, .. } = self;
        let Progress { time, ticks, missed_ticks, bad_frames, replans, pauses, .. } =
            journal.progress;
        let is_unlogged = fault.is_some() && !journal.is_faulted;
        if let Some(mut moment) = self.last_moment {
            moment.notes.extend(fault.clone().map(|text| Note { time, level: Level::Fault, text }));
            recordings.add(moment, &mut journal);
        }
        let Recordings { recorder, black_box } = recordings;
        Summary {
            outcome: match ending.outcome() {
                Outcome::Timeout => journal.last_mark.unwrap_or(Outcome::Timeout),
                outcome => outcome,
            },
            fault,
            faults: journal.faults + u64::from(is_unlogged),
            marks: journal.marks,
            time,
            control_rate_hz: self.control_rate_hz,
            ticks,
            commands_sent: journal.commands_sent,
            missed_ticks,
            bad_frames,
            replans,
            pauses,
            paused: journal.paused,
            latency: journal.latencies.percentiles(),
            lateness: journal.lateness.percentiles(),
            had_priority: false,
            held_at_limit: held,
            fault_recordings: black_box.map_or_else(Vec::new, |it| it.finish(is_unlogged)),
            recording: recorder.map(|recorder| recorder.finish(ticks)),
            commands: self.commands.unwrap_or_default(),
        }
    }
}
