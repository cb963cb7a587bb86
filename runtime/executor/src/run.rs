//! Starts and ends a run's threads.

use std::cmp::Reverse;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use origami_control::{Controller, Ending, Fault};
use origami_record::{Header, Level};
use origami_robot::{Robot, Source, State};

use crate::calibrated::{Aligner, Calibrated};
use crate::clock::{Epoch, PROGRESS_INTERVAL, RealTime, Virtual, wait_for};
use crate::control_loop::ControlLoop;
use crate::discipline::Discipline;
use crate::log::{Entry, Log};
use crate::planner::{Planner, link};
use crate::queue::queue;
use crate::{HeldJoint, Options, Progress, SetupError, Summary};

/// How often the source is shown new states when no request wakes it.
const OBSERVE_INTERVAL: Duration = Duration::from_millis(20);
/// The least time that the source gets to return after the robot has stopped.
const GRACE: Duration = Duration::from_secs(1);
/// The queues outlast a request's timeout by this, so that a slow source misses no state.
const SPARE_BACKLOG: Duration = Duration::from_secs(2);
/// Bounds the queues' memory when the timeout is long.
const MAX_BACKLOG: Duration = Duration::from_secs(30);

/// Runs without waiting, on the calling thread. Each plan is charged [`Options::virtual_latency`]
/// however long it takes, so a run repeats bit for bit.
///
/// `on_progress` is called for every 50 ms of the run.
pub fn run_virtual(
    robot: &mut dyn Robot,
    source: &mut dyn Source,
    options: &Options,
    mut on_progress: impl FnMut(&Progress),
) -> Result<Summary, SetupError> {
    if robot.description().hardware && !robot.is_simulated() {
        return Err(SetupError::VirtualHardware);
    }
    let (mut robot, header) = calibrate(robot, source, options)?;
    let tares = robot.tare_news();
    let (mut control, planner, mut log) = assemble(&mut robot, &header, options, Duration::ZERO)?;
    let ending = control.run(&mut Virtual {
        now: Duration::ZERO,
        options,
        planner,
        source,
        log: &mut log,
        tares,
        on_progress: &mut on_progress,
        next_report: Duration::ZERO,
    });
    if !log.journal.progress.news.is_empty() {
        log.report(&mut on_progress);
    }
    Ok(conclude(control, ending, log))
}

/// Runs on the machine's clock, with one thread for the loop and one for the source. A source that
/// hangs is left behind on its thread, which is why it is owned.
///
/// `on_progress` is called on the calling thread every 50 ms, and cannot delay a tick.
pub fn run_real_time(
    robot: &mut dyn Robot,
    source: Box<dyn Source>,
    options: &Options,
    mut on_progress: impl FnMut(&Progress),
) -> Result<Summary, SetupError> {
    let (mut robot, mut header) = calibrate(robot, &*source, options)?;
    let mut tares = robot.tare_news();
    let discipline = Discipline::settle(&header, options)?;
    header.started_ns =
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_nanos() as u64).max(1);
    let backlog = options.answer_timeout.min(MAX_BACKLOG) + SPARE_BACKLOG;
    let (mut control, mut planner, mut log) = assemble(&mut robot, &header, options, backlog)?;
    let epoch = Epoch::default();
    planner.follow(epoch.clone());
    let source = SourceThread::spawn(planner, source)?;

    let mut clock = RealTime { epoch, planner: source.handle.thread().clone() };
    let (shortfall, shortfalls) = mpsc::channel();
    let mut ending = thread::scope(|scope| {
        let ticking = thread::Builder::new().name("control".into()).spawn_scoped(scope, || {
            discipline.adopt(shortfall);
            clock.epoch.restart();
            control.run(&mut clock)
        })?;
        let _brake_on_panic = StopOnPanic(&options.stop);
        shortfalls.into_iter().for_each(|text| log.journal.note(Level::Warning, text));
        let mut is_over = false;
        while !is_over {
            is_over = wait_for(PROGRESS_INTERVAL, || ticking.is_finished());
            log.update();
            tares.tell(&mut log.journal);
            log.report(&mut on_progress);
        }
        Ok::<_, SetupError>(ticking.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })?;

    // A source that hangs just before the run ends for another reason is still a fault.
    let is_fault = matches!(ending, Ending::Fault(_));
    let waited = log.journal.progress.time.since(control.link.asked());
    let patience = if is_fault { GRACE } else { options.answer_timeout.saturating_sub(waited) };
    if !source.finish(patience.max(GRACE), &options.stop) && !is_fault {
        ending = Ending::Fault(Fault::NoAnswer { timeout: options.answer_timeout });
    }
    Ok(Summary { had_priority: discipline.has_priority, ..conclude(control, ending, log) })
}

/// The robot as the loop is to see it, and how `source` is to drive that.
fn calibrate<'a>(
    robot: &'a mut dyn Robot,
    source: &dyn Source,
    options: &Options,
) -> Result<(Calibrated<'a>, Header), SetupError> {
    let calibration = robot.calibration().cloned();
    let robot = Calibrated::new(robot, source.cameras())?;
    let header = options.header(robot.description(), calibration, source)?;
    Ok((robot, header))
}

/// The loop, and the far ends of its queues, which hold `backlog` of ticks.
fn assemble<'a>(
    robot: &'a mut dyn Robot,
    header: &Header,
    options: &'a Options,
    backlog: Duration,
) -> Result<(ControlLoop<'a>, Planner, Log), SetupError> {
    let controller = Controller::new(&header.robot, header.config, &header.supervision)?;
    let rate_hz = header.config.control_rate_hz;
    let capacity = (backlog.as_secs_f64() * rate_hz) as usize + 1;
    let is_recorded = options.record.is_some() || options.fault_folder.is_some();
    let (link, planner, receipts) = link(robot, Aligner::new(header)?, capacity, is_recorded);
    let (log, entries) = queue(capacity, || Entry::blank(&header.robot));
    let (state, fault, panic) = (State::zeroed(&header.robot), None, None);
    let control =
        ControlLoop { robot, options, rate_hz, controller, state, link, log, fault, panic };
    Ok((control, planner, Log::new(header, options, entries, receipts)?))
}

/// Sums the run up, once the source is idle or has been given up on.
fn conclude(control: ControlLoop<'_>, mut ending: Ending, mut log: Log) -> Summary {
    if !matches!(ending, Ending::Fault(_)) {
        if let Some(failure) = log.unseen_failure() {
            (ending, log.journal.failure) = (Ending::Fault(Fault::Source), Some(failure));
        } else if control.panic.is_some() {
            ending = Ending::Fault(Fault::Panic);
        }
    }
    let journal = &log.journal;
    let fault = match (ending, control.panic) {
        (Ending::Fault(fault @ Fault::Panic), Some(message)) => {
            Some(format!("{}: {message}", journal.explain(fault)))
        }
        (Ending::Fault(_), _) if journal.is_faulted => journal.progress.cause.clone(),
        (Ending::Fault(fault), _) => Some(journal.explain(fault)),
        _ => None,
    };
    let mut held: Vec<_> = (journal.robot.joints.iter().zip(control.controller.time_at_limit()))
        .filter(|(_, time)| !time.is_zero())
        .map(|(joint, time)| HeldJoint { name: joint.name.clone(), time })
        .collect();
    held.sort_by_key(|joint| Reverse(joint.time));
    log.summary(ending, fault, held)
}

/// The thread on which the source works. It ends once this is dropped and the source has returned.
struct SourceThread {
    handle: JoinHandle<()>,
    is_over: Arc<AtomicBool>,
}

impl SourceThread {
    fn spawn(mut planner: Planner, mut source: Box<dyn Source>) -> Result<Self, SetupError> {
        let is_over = Arc::new(AtomicBool::new(false));
        let seen_over = Arc::clone(&is_over);
        let handle = thread::Builder::new().name("source".into()).spawn(move || {
            while !seen_over.load(Ordering::Acquire) {
                planner.serve(&mut *source);
                thread::park_timeout(OBSERVE_INTERVAL);
            }
            planner.serve(&mut *source);
        })?;
        Ok(Self { handle, is_over })
    }

    /// Lets the source see the last states. False if it is still busy after `timeout`, unless the
    /// operator cut the wait short.
    fn finish(self, timeout: Duration, stop: &AtomicBool) -> bool {
        self.release();
        let is_finished = || self.handle.is_finished();
        wait_for(GRACE, is_finished)
            || wait_for(timeout - GRACE, || is_finished() || stop.load(Ordering::Relaxed))
    }

    fn release(&self) {
        self.is_over.store(true, Ordering::Release);
        self.handle.thread().unpark();
    }
}

impl Drop for SourceThread {
    fn drop(&mut self) {
        self.release();
    }
}

/// Brakes the robot if the progress callback panics, since unwinding waits for the control thread.
struct StopOnPanic<'a>(&'a AtomicBool);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.store(true, Ordering::Relaxed);
        }
    }
}
