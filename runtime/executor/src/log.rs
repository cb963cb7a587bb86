//! Takes in what the control loop reports, away from the control thread, and hands it on to the
//! operator and to the recordings.

use std::sync::{Arc, mpsc};

use origami_control::{Controller, Ending, Event};
use origami_record::{Header, Level, Moment, Tick};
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
    recorder: Option<Recorder>,
    black_box: Option<BlackBox>,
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
            black_box: black_box.transpose()?,
            recorder: options.record.as_ref().map(|it| Recorder::start(it, header)).transpose()?,
        })
    }

    /// Takes in every entry that is waiting.
    pub fn update(&mut self) {
        let Self { journal, receipts, console, commands, recorder, black_box, .. } = self;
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
            if recorder.is_none() && black_box.is_none() {
                return;
            }
            let moment = Arc::new(Moment { tick: tick.clone(), plan, notes });
            if let Some(trouble) = recorder.as_mut().and_then(|it| it.add(Arc::clone(&moment))) {
                journal.note(Level::Warning, trouble);
            }
            if let Some(path) = black_box.as_mut().and_then(|black_box| black_box.add(moment)) {
                journal.note(Level::Info, format!("saving the last seconds as {}", path.display()));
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
        let journal = self.journal;
        let Progress { time, ticks, missed_ticks, bad_frames, replans, pauses, .. } =
            journal.progress;
        let is_unlogged = fault.is_some() && !journal.is_faulted;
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
            fault_recordings: self.black_box.map_or_else(Vec::new, |it| it.finish(is_unlogged)),
            recording: self.recorder.map(|recorder| recorder.finish(ticks)),
            commands: self.commands.unwrap_or_default(),
        }
    }
}
