//! The two ends of the link between the control loop and the source.

use std::sync::mpsc;
use std::time::Duration;

use origami_control::{Answer, Fault, Part};
use origami_record::{Capture, Picture, Planned};
use origami_robot::{
    Cameras, Continuity, Frame, Image, Plan, Request, Robot, Source, SourceError, State, Time,
};
use rtrb::{Consumer, Producer, RingBuffer};

use crate::calibrated::Aligner;
use crate::clock::Epoch;
use crate::panics::caught;
use crate::queue::{Receiver, Sender, queue};

/// One request is open at a time, but the answer before it may still wait to be freed.
const ANSWERS: usize = 2;
/// Tick times are rounded, and an answer that is due at a tick must not miss it for that.
const ROUNDING: Duration = Duration::from_micros(1);

/// Links a loop to a source, with room for `capacity` states that the source has yet to see. The
/// log gets a receipt for each answer, with the chunk and its frames if `is_recorded`.
pub fn link(
    robot: &mut dyn Robot,
    aligner: Aligner,
    capacity: usize,
    is_recorded: bool,
) -> (Link, Planner, mpsc::Receiver<Receipt>) {
    let blank = || Reading { state: State::zeroed(robot.description()), request: None };
    let (readings, reading_receiver) = queue(capacity, blank);
    let (answer_sender, answers) = RingBuffer::new(ANSWERS);
    let (spent, spent_receiver) = RingBuffer::new(ANSWERS);
    let (receipts, receipt_receiver) = mpsc::channel();
    let viewer = Viewer {
        max_age: robot.description().thresholds.camera_age,
        cameras: robot.cameras(),
        is_recorded,
        epoch: None,
        asked: Time::ZERO,
        stale: None,
        frames: Vec::new(),
    };
    let planner = Planner {
        readings: reading_receiver,
        answers: answer_sender,
        spent: spent_receiver,
        receipts,
        viewer,
        aligner,
        panic: None,
    };
    (Link { readings, answers, spent, asked: Time::ZERO }, planner, receipt_receiver)
}

/// What the log is told about an answer, before the loop gets it.
pub struct Receipt {
    pub requested: Time,
    pub planned: Option<Planned>,
    /// What the source said when it failed.
    pub failure: Option<String>,
}

/// The delay that a request is to plan for, and how it follows on from the last.
pub type Cue = (usize, Continuity);

struct Reading {
    state: State,
    /// The tick's time and its cue, if the tick asks for a plan.
    request: Option<(Time, Cue)>,
}

/// The control loop's end.
pub struct Link {
    readings: Sender<Reading>,
    answers: Consumer<Answer>,
    spent: Producer<Answer>,
    asked: Time,
}

impl Link {
    /// Passes on a tick's state, and its request if it made one. A source that hangs misses states
    /// once the queue is full, but a lost request is a fault.
    pub fn send(&mut self, now: Time, state: &State, request: Option<Cue>) -> Result<(), Fault> {
        if request.is_some() {
            self.asked = now;
        }
        let sent = self.readings.send(|reading| {
            reading.state.copy_from(state);
            reading.request = request.map(|cue| (now, cue));
        });
        if sent.is_err() && request.is_some() { Err(Fault::SourceBacklog) } else { Ok(()) }
    }

    /// When the last request was made.
    pub fn asked(&self) -> Time {
        self.asked
    }

    pub fn has_answer(&self) -> bool {
        !self.answers.is_empty()
    }

    /// The answer, if there is one and `charged` has passed since its request.
    pub fn receive(&mut self, now: Time, charged: Duration) -> Option<Answer> {
        if now.since(self.asked) + ROUNDING >= charged { self.answers.pop().ok() } else { None }
    }

    /// Has an answer freed on the source's thread.
    pub fn dispose(&mut self, answer: Answer) {
        // There is room: the planner empties the queue before it makes another plan.
        let _ = self.spent.push(answer);
    }
}

/// The source's end.
pub struct Planner {
    readings: Receiver<Reading>,
    answers: Producer<Answer>,
    spent: Consumer<Answer>,
    receipts: mpsc::Sender<Receipt>,
    viewer: Viewer,
    aligner: Aligner,
    /// A source that has panicked is never called again, so its broken state is not seen.
    panic: Option<String>,
}

impl Planner {
    /// Has frames stamped by a clock that runs on while the source works.
    pub fn follow(&mut self, epoch: Epoch) {
        self.viewer.epoch = Some(epoch);
    }

    /// Shows `source` every state that is waiting, and answers the requests among them.
    pub fn serve(&mut self, source: &mut dyn Source) {
        let Self { readings, answers, spent, receipts, viewer, aligner, panic } = self;
        let mut serve = |Reading { state, request }: &mut Reading| {
            while spent.pop().is_ok() {}
            let _ = guarded(panic, || aligner.observe(source, state));
            let Some((requested, (delay_steps, continuity))) = *request else { return };

            viewer.asked = requested;
            let request = Request { state, cameras: viewer, delay_steps, continuity };
            let plan = guarded(panic, || aligner.plan(source, request))
                .and_then(|it| it.map(Plan::shared).map_err(in_words));
            let (answer, failure) = match (viewer.stale.take(), plan) {
                (Some(stale), _) => (Err(stale), None),
                (None, Ok(plan)) => (Ok(plan), None),
                (None, Err(failure)) => (Err(Fault::Source), Some(failure)),
            };
            let planned = viewer.is_recorded.then(|| Planned {
                insight: guarded(panic, || source.insight()).unwrap_or_default(),
                frames: std::mem::take(&mut viewer.frames),
                ..Planned::new(requested, &answer)
            });
            // Nobody listens to a source that was given up on.
            let _ = receipts.send(Receipt { requested, planned, failure });
            answers.push(answer).expect("one request is open at a time");
        };
        while readings.receive(&mut serve).is_some() {}
    }
}

/// The robot's cameras as a source gets them: no stale frame passes, and the rest are noted.
struct Viewer {
    cameras: Box<dyn Cameras>,
    max_age: f64,
    is_recorded: bool,
    epoch: Option<Epoch>,
    asked: Time,
    stale: Option<Fault>,
    frames: Vec<Capture>,
}

impl Viewer {
    /// A frame's age counts from when it was asked for, however long it then took to decode.
    fn now(&self) -> Duration {
        self.epoch.as_ref().map_or(self.asked.elapsed(), Epoch::elapsed)
    }

    fn admit(&mut self, camera: usize, frame: &Frame, now: Duration) -> Result<(), SourceError> {
        if frame.age.as_secs_f64() > self.max_age {
            self.stale = Some(Fault::Stale { part: Part::Camera(camera), age: frame.age });
            return Err("the frame is stale".into());
        }
        if self.is_recorded {
            let captured_ns = now.as_nanos() as i64 - frame.age.as_nanos() as i64;
            let picture = Picture::thinned(&frame.image, Picture::MAX_SIDE);
            self.frames.push(Capture { camera, captured_ns, picture });
        }
        Ok(())
    }
}

impl Cameras for Viewer {
    fn frame(&mut self, camera: usize) -> Result<Frame, SourceError> {
        let (now, frame) = (self.now(), self.cameras.frame(camera)?);
        self.admit(camera, &frame, now)?;
        Ok(frame)
    }

    fn frames(
        &mut self,
        cameras: &[usize],
        side: Option<usize>,
    ) -> Result<Vec<Frame>, SourceError> {
        let (now, frames) = (self.now(), self.cameras.frames(cameras, side)?);
        cameras
            .iter()
            .zip(&frames)
            .try_for_each(|(&camera, frame)| self.admit(camera, frame, now))?;
        Ok(frames)
    }

    fn earlier(
        &mut self,
        cameras: &[usize],
        back: Duration,
        side: Option<usize>,
    ) -> Result<Vec<Image>, SourceError> {
        self.cameras.earlier(cameras, back, side)
    }
}

fn guarded<T>(panic: &mut Option<String>, call: impl FnOnce() -> T) -> Result<T, String> {
    match panic {
        Some(message) => Err(message.clone()),
        None => caught(call).map_err(|it| panic.insert(format!("it panicked: {it}")).clone()),
    }
}

/// An error with its causes.
fn in_words(error: SourceError) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
