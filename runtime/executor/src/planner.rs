//! The two ends of the link between the control loop and the source.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use origami_robot::{Cameras, Plan, Request, Robot, Source, SourceError, State, Time};
use rtrb::{Consumer, Producer, RingBuffer};

use crate::queue::{Full, Receiver, Sender, queue};

/// With one request open at a time, only a plan and a failure can be on their way together.
const ANSWERS: usize = 2;
/// Tick times are rounded, and an answer that is due at a tick must not miss it for that.
const ROUNDING: Duration = Duration::from_micros(1);

/// Links a loop to a source, with room for `capacity` states that the source has yet to see.
pub fn link(robot: &mut dyn Robot, capacity: usize) -> (Link, Planner) {
    let state = State::zeroed(robot.description());
    let (readings, reading_receiver) = queue(capacity, state.joints.len() + state.tactile.len());
    let (answer_sender, answers) = RingBuffer::new(ANSWERS);
    let (spent, spent_receiver) = RingBuffer::new(ANSWERS);
    let planner = Planner {
        readings: reading_receiver,
        answers: answer_sender,
        spent: spent_receiver,
        cameras: robot.cameras(),
        state,
        has_failed: false,
    };
    (Link { readings, answers, spent, asked: Time::ZERO }, planner)
}

/// A plan, or why there will be none.
pub type Answer = Result<Plan, String>;

/// The header of a tick's state.
struct Reading {
    time: Time,
    /// The delay to plan for, if the tick asks for a plan.
    request: Option<usize>,
}

/// The control loop's end.
pub struct Link {
    readings: Sender<Reading>,
    answers: Consumer<Answer>,
    spent: Producer<Plan>,
    asked: Time,
}

impl Link {
    /// Passes on a tick's state, and its request if it made one.
    pub fn send(&mut self, now: Time, state: &State, request: Option<usize>) -> Result<(), Full> {
        if request.is_some() {
            self.asked = now;
        }
        self.readings.send(Reading { time: state.time, request }, &[&state.joints, &state.tactile])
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
        let waited = now.elapsed().saturating_sub(self.asked.elapsed());
        if waited + ROUNDING >= charged { self.answers.pop().ok() } else { None }
    }

    /// The reason for a failure that the loop ended too early to see.
    pub fn unseen_failure(&mut self) -> Option<String> {
        std::iter::from_fn(|| self.answers.pop().ok()).find_map(Result::err)
    }

    /// Has a plan freed on the source's thread.
    pub fn dispose(&mut self, plan: Plan) {
        // There is room: the planner empties the queue before it makes another plan.
        let _ = self.spent.push(plan);
    }
}

/// The source's end.
pub struct Planner {
    readings: Receiver<Reading>,
    answers: Producer<Answer>,
    spent: Consumer<Plan>,
    cameras: Box<dyn Cameras>,
    state: State,
    has_failed: bool,
}

impl Planner {
    /// Shows `source` every state that is waiting, and answers the requests among them.
    pub fn serve(&mut self, source: &mut dyn Source) {
        while let Some((Reading { time, request }, row)) = self.readings.receive() {
            if self.has_failed {
                continue;
            }
            let (joints, tactile) = row.split_at(self.state.joints.len());
            self.state.time = time;
            self.state.joints.copy_from_slice(joints);
            self.state.tactile.copy_from_slice(tactile);
            while self.spent.pop().is_ok() {}

            let (state, cameras) = (&self.state, &mut *self.cameras);
            let answer = guarded(|| {
                source.observe(state);
                let plan = |delay_steps| source.plan(Request { state, cameras, delay_steps });
                request.map(plan).transpose()
            });
            if let Some(answer) = answer.transpose() {
                self.has_failed = answer.is_err();
                self.answers.push(answer).expect("one request is open at a time");
            }
        }
    }
}

/// Turns an error with its causes, or a panic, into words.
fn guarded<T>(call: impl FnOnce() -> Result<T, SourceError>) -> Result<T, String> {
    // A source that has panicked is never called again, so its broken state is not seen.
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => result.map_err(|error| {
            let mut text = error.to_string();
            for cause in std::iter::successors(error.source(), |cause| cause.source()) {
                let cause = cause.to_string();
                if !text.contains(&cause) {
                    text = format!("{text}: {cause}");
                }
            }
            text
        }),
        Err(panic) => Err(format!("it panicked: {}", panic_message(&*panic))),
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(formatted).unwrap_or("no message")
}
