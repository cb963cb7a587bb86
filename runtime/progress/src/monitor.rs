//! Takes a policy's looks to the ensemble without ever keeping the policy waiting.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};

use origami_policy::{EngineError, Observation, PolicySource, Spec};
use origami_robot::{Description, Image, State, Time};

use crate::stall::Window;
use crate::trail::{Pair, Trail};
use crate::{Ensemble, Error, StallRule};

/// The lowest priority of an ordinary thread.
const NICENESS: i32 = 19;

/// Watches one policy until it is finished or dropped.
pub struct Monitor {
    scorer: Arc<Mutex<Scorer>>,
    thread: Option<JoinHandle<()>>,
    is_over: Arc<AtomicBool>,
}

/// When the ensemble gets to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// When a processor is free, on the newest look. Those that it has no time for get no score.
    Background,
    /// Within each plan, so that a run in virtual time repeats exactly.
    Lockstep,
}

/// What a monitor reports.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// How the task has advanced.
    Score {
        /// The time of the later of the two looks.
        observed: Time,
        /// The lowest member's: about 1 at an expert's pace, 0 in a stall, and less going back.
        score: f64,
        /// The recent scores' mean, if they now amount to a stall.
        stall: Option<f64>,
    },
    /// It has stopped scoring, for this reason.
    Failure(String),
}

/// A monitor's findings in all.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Totals {
    pub scores: u64,
    pub mean_score: Option<f64>,
    pub stalls: u64,
    pub failure: Option<String>,
}

type HandOver = Box<dyn FnMut(Pair<Arc<Look>>) + Send>;

struct Look {
    time: Time,
    observation: Observation,
    features: OnceLock<Vec<f32>>,
}

impl Monitor {
    /// Refuses an ensemble that does not fit the robot or the policy.
    pub fn watch(
        source: &mut PolicySource,
        robot: &Description,
        mut ensemble: Ensemble,
        (rule, pace): (StallRule, Pace),
        report: impl FnMut(Finding) + Send + 'static,
    ) -> Result<Self, Error> {
        ensemble.set_task(source.policy().prompt())?;
        let look = looker(ensemble.spec(), source.policy().spec(), robot)?;
        let mut trail = Trail::new(ensemble.max_offset());
        let (window, totals) = (Window::new(rule), Totals::default());
        let scorer = Scorer { ensemble, window, totals, report: Box::new(report) };
        let mut monitor =
            Self { scorer: Arc::new(Mutex::new(scorer)), thread: None, is_over: Arc::default() };

        let mut hand_over = monitor.start(pace)?;
        source.show_to(Box::new(move |state, images, continuity| {
            trail.add(look(state, images), continuity).into_iter().for_each(&mut hand_over);
        }));
        Ok(monitor)
    }

    /// Waits for a score that is under way.
    pub fn finish(mut self) -> Totals {
        self.stop();
        self.scorer.lock().unwrap_or_else(PoisonError::into_inner).totals.clone()
    }

    fn start(&mut self, pace: Pace) -> Result<HandOver, Error> {
        let (scorer, is_over) = (Arc::clone(&self.scorer), Arc::clone(&self.is_over));
        let score = move |pair: &Pair<_>| {
            scorer.lock().unwrap_or_else(PoisonError::into_inner).add(pair);
        };
        if pace == Pace::Lockstep {
            return Ok(Box::new(move |pair| score(&pair)));
        }
        // No lock is shared with the planner, which would then wait at the monitor's priority.
        let (mut offered, mut newest) = triple_buffer::triple_buffer(&None);
        let handle = thread::Builder::new().name("progress".into()).spawn(move || {
            // SAFETY: no pointer is passed. On Linux this affects only the calling thread, and any
            // thread may lower its own priority.
            unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, NICENESS) };
            while !is_over.load(Ordering::Acquire) {
                match newest.updated() {
                    true => newest.read().iter().for_each(&score),
                    false => thread::park(),
                }
            }
        })?;
        let worker = self.thread.insert(handle).thread().clone();
        Ok(Box::new(move |pair| {
            offered.write(Some(pair));
            worker.unpark();
        }))
    }

    fn stop(&mut self) {
        self.is_over.store(true, Ordering::Release);
        if let Some(handle) = self.thread.take() {
            handle.thread().unpark();
            let _ = handle.join();
        }
    }
}

/// A process must not unload ONNX Runtime under a thread that is still in it.
impl Drop for Monitor {
    fn drop(&mut self) {
        self.stop();
    }
}

/// What turns a reading and the policy's pictures into the monitor's own observation.
fn looker(
    own: &Spec,
    policy: &Spec,
    robot: &Description,
) -> Result<impl Fn(&State, Vec<Image>) -> Arc<Look> + use<>, Error> {
    if own.rate_hz != policy.rate_hz {
        return Err(Error::Rate { monitor: own.rate_hz, policy: policy.rate_hz });
    }
    if own.image_size > policy.image_size {
        return Err(Error::Pixels { monitor: own.image_size, policy: policy.image_size });
    }
    let place = |name: &String| {
        policy.cameras.iter().position(|it| it == name).ok_or_else(|| Error::Camera(name.clone()))
    };
    let places = own.cameras.iter().map(place).collect::<Result<Vec<_>, _>>()?;
    let joints = own.fit(robot)?.joints;
    Ok(move |state: &State, images: Vec<Image>| {
        let mut images: Vec<_> = images.into_iter().map(Some).collect();
        let observation = Observation {
            images: places.iter().filter_map(|&place| images[place].take()).collect(),
            joints: joints.gather(&state.joints),
            tactile: state.tactile.clone(),
            ..Observation::default()
        };
        Arc::new(Look { time: state.time, observation, features: OnceLock::new() })
    })
}

struct Scorer {
    ensemble: Ensemble,
    window: Window,
    totals: Totals,
    report: Box<dyn FnMut(Finding) + Send>,
}

impl Scorer {
    fn add(&mut self, pair: &Pair<Arc<Look>>) {
        if self.totals.failure.is_some() {
            return;
        }
        let finding = match self.score(pair) {
            Ok(score) => {
                let seconds = pair.step / self.ensemble.spec().rate_hz;
                let stall = self.window.add(pair.stretch, seconds, score);
                let totals = &mut self.totals;
                totals.scores += 1;
                totals.stalls += u64::from(stall.is_some());
                let mean = totals.mean_score.get_or_insert(0.0);
                *mean += (score - *mean) / totals.scores as f64;
                Finding::Score { observed: pair.later.time, score, stall }
            }
            Err(error) => Finding::Failure(self.totals.failure.insert(error.to_string()).clone()),
        };
        (self.report)(finding);
    }

    fn score(&mut self, pair: &Pair<Arc<Look>>) -> Result<f64, EngineError> {
        let [earlier, later] = [&pair.earlier, &pair.later].map(|look| match look.features.get() {
            Some(features) => Ok(features),
            None => {
                self.ensemble.encode(&look.observation).map(|it| look.features.get_or_init(|| it))
            }
        });
        let worst = self.ensemble.compare(earlier?, later?)?.into_iter().fold(f32::MAX, f32::min);
        Ok(f64::from(worst) * self.ensemble.max_offset() / pair.steps_apart)
    }
}
