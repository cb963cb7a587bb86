//! Starts and ends a run's threads.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use origami_control::{Ending, Fault};
use origami_robot::{Robot, Source};

use crate::clock::{PROGRESS_INTERVAL, RealTime, Virtual, wait_for};
use crate::control_loop::ControlLoop;
use crate::planner::Planner;
use crate::{Options, Progress, SetupError, Summary};

/// How often the source is shown new states when no request wakes it.
const OBSERVE_INTERVAL: Duration = Duration::from_millis(20);
/// The least time that the source gets to return after the robot has stopped.
const GRACE: Duration = Duration::from_secs(1);

/// Runs without waiting, on the calling thread. Each plan is charged [`Options::virtual_latency`]
/// however long it takes, so a run repeats bit for bit.
///
/// `on_progress` is called for every 50 ms of the run.
pub fn run_virtual(
    robot: &mut dyn Robot,
    source: &mut dyn Source,
    options: &Options,
    on_progress: impl FnMut(&Progress),
) -> Result<Summary, SetupError> {
    let (mut control, planner, mut log) = ControlLoop::new(robot, source, options)?;
    let ending = control.run(&mut Virtual {
        now: Duration::ZERO,
        latency: options.virtual_latency,
        planner,
        source,
        log: &mut log,
        on_progress,
        next_report: Duration::ZERO,
    });
    Ok(control.summary(ending, log))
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
    let (mut control, planner, mut log) = ControlLoop::new(robot, &*source, options)?;
    let source = SourceThread::spawn(planner, source)?;
    let mut ending = thread::scope(|scope| {
        let ticking = thread::Builder::new().name("control".into()).spawn_scoped(scope, || {
            let planner = source.handle.thread().clone();
            control.run(&mut RealTime { start: Instant::now(), planner })
        })?;
        let _brake_on_panic = StopOnPanic(&options.stop);
        while !wait_for(PROGRESS_INTERVAL, || ticking.is_finished()) {
            on_progress(log.update());
        }
        Ok::<_, SetupError>(ticking.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })?;

    // A source that hangs just before the run ends for another reason is still a fault.
    let is_fault = matches!(ending, Ending::Fault(_));
    let patience = if is_fault { Duration::ZERO } else { control.patience(log.update().time) };
    if !source.finish(patience.max(GRACE), &options.stop) && !is_fault {
        ending = Ending::Fault(Fault::NoAnswer { timeout: options.answer_timeout });
    }
    Ok(control.summary(ending, log))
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
