//! Small motions about the pose in which the robot is found, and a log of how it followed them.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use origami_executor::{Mode, Options, Order, Playback, Progress, run_real_time};
use origami_robot::{Calibration, SourceError, State, Time};
use origami_robot::{Cameras, Description, Groups, Joint, Plan, Request, Robot, Source};

use super::Verdict;

/// Every motion begins by standing still, while a hand's motors are enabled, s.
const LEAD_IN: f64 = 0.8;
/// How long the robot may take to get ready, s.
const PATIENCE: f64 = 5.0;

/// A motion, as each joint's share of its amplitude at each time from zero on.
#[derive(Clone, Copy)]
pub struct Shape {
    pub seconds: f64,
    pub share: fn(joint: usize, time: f64) -> f64,
}

impl Shape {
    /// With its edges spread over a few steps, since the spline would overshoot a sharp one.
    fn rounded(self, joint: usize, time: f64) -> f64 {
        let weighted = (-2..).zip([1.0, 4.0, 6.0, 4.0, 1.0]).map(|(step, weight)| {
            let time = time + f64::from(step) / Playback::RATE_HZ;
            if time < 0.0 { 0.0 } else { weight / 16.0 * (self.share)(joint, time) }
        });
        weighted.sum()
    }
}

/// The robot, and which of it may move.
pub struct Stage<'a> {
    pub robot: &'a mut dyn Robot,
    pub groups: Groups,
    pub stop: Arc<AtomicBool>,
}

/// Each tick that sent a command. Time zero is that of the [`Shape`].
pub struct Log {
    joints: usize,
    /// For each tick its time, the commands and the measured angles.
    values: Vec<f64>,
    pub fault: Option<String>,
}

/// One joint at one tick.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub time: f64,
    pub command: f64,
    pub measured: f64,
}

impl Log {
    pub fn series(&self, joint: usize) -> Vec<Point> {
        let rows = self.values.chunks_exact(1 + 2 * self.joints);
        let point = |row: &[f64]| Point {
            time: row[0],
            command: row[1 + joint],
            measured: row[1 + self.joints + joint],
        };
        rows.map(point).collect()
    }
}

impl Stage<'_> {
    /// Plays a shape to its end.
    pub fn perform(&mut self, shape: Shape) -> Result<Log, Verdict> {
        let log = self.attempt(shape, |_| {})?;
        log.fault.clone().map_or(Ok(log), |fault| Err(Verdict::Failed(fault)))
    }

    /// Plays a shape until it ends, or until the robot has come to rest after a fault.
    pub fn attempt(
        &mut self,
        shape: Shape,
        mut watch: impl FnMut(&Progress),
    ) -> Result<Log, Verdict> {
        // The emulator gets the same guards as hardware. A start pose is no listed motion.
        let mut robot = self.robot.description().clone();
        robot.waives_real_time |= !robot.hardware;
        robot.hardware = true;
        robot.joints.iter_mut().for_each(|joint| joint.start = None);

        let (joints, seconds) = (robot.joints.len(), 2.0 * PATIENCE + LEAD_IN + shape.seconds);
        let room = (seconds * robot.control_rate_hz) as usize * (1 + 2 * joints);
        let began = Arc::new(OnceLock::new());
        let script = Script { robot: robot.clone(), shape, began: Arc::clone(&began) };
        let (measured, values) = (vec![0.0; joints], Vec::with_capacity(room));
        // The limits need true angles, but the scenarios measure the lags as they are.
        let without_lags = |it: Calibration| Calibration { lags: Default::default(), ..it };
        let calibration = self.robot.calibration().cloned().map(without_lags);
        let mut probe =
            Probe { inner: self.robot, description: robot, calibration, measured, values };
        let (only, stop) = (Some(self.groups), Arc::clone(&self.stop));
        let options = Options { seconds: Some(seconds), only, stop, ..Options::default() };

        let mut obstacle = None;
        let summary = run_real_time(&mut probe, Box::new(script), &options, |progress| {
            match progress.mode {
                // The operator gave the go for all of these motions by approving their list.
                Mode::Ready => options.console.send(Order::Go),
                Mode::Faulted if !progress.is_sending => options.console.send(Order::Stop),
                Mode::Starting if progress.time.seconds() > PATIENCE => {
                    obstacle.clone_from(&progress.cause);
                    options.console.send(Order::Stop);
                }
                _ => {}
            }
            watch(progress);
        });
        let fault = summary.map_err(|error| Verdict::Failed(error.to_string()))?.fault;
        let Some(began) = began.get().filter(|_| !probe.values.is_empty()) else {
            let cause = fault.or(obstacle).unwrap_or_default();
            return Err(Verdict::Failed(format!("the robot did not get ready: {cause}")));
        };
        let mut values = probe.values;
        values.iter_mut().step_by(1 + 2 * joints).for_each(|it| *it -= began.seconds() + LEAD_IN);
        Ok(Log { joints, values, fault })
    }
}

/// A [`Shape`] as a source. Each joint moves towards the middle of its range.
struct Script {
    robot: Description,
    shape: Shape,
    began: Arc<OnceLock<Time>>,
}

impl Source for Script {
    fn step_rate_hz(&self) -> f64 {
        Playback::RATE_HZ
    }

    fn chunk_steps(&self) -> usize {
        ((LEAD_IN + self.shape.seconds) * Playback::RATE_HZ) as usize + 1
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError> {
        if self.began.set(request.state.time).is_err() {
            return Ok(Plan::Finished);
        }
        let target = |time: f64, (index, (joint, angle)): (usize, (&Joint, &f64))| {
            joint.nudged(*angle, self.shape.rounded(index, time))
        };
        let joints = self.robot.joints.iter().zip(&request.state.joints).enumerate();
        let times = (0..self.chunk_steps()).map(|step| step as f64 / Playback::RATE_HZ - LEAD_IN);
        let targets = times.flat_map(|time| joints.clone().map(move |joint| target(time, joint)));
        Playback::new(&self.robot, targets.collect())?.plan(request)
    }
}

/// Notes what passes between the loop and the robot, in memory that was set aside.
struct Probe<'a> {
    inner: &'a mut dyn Robot,
    description: Description,
    calibration: Option<Calibration>,
    measured: Vec<f64>,
    values: Vec<f64>,
}

impl Robot for Probe<'_> {
    fn description(&self) -> &Description {
        &self.description
    }

    fn calibration(&self) -> Option<&Calibration> {
        self.calibration.as_ref()
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        self.inner.cameras()
    }

    fn read(&mut self, now: Time, state: &mut State) {
        self.inner.read(now, state);
        self.measured.copy_from_slice(&state.joints);
    }

    fn engage(&mut self, groups: Groups) {
        self.inner.engage(groups);
    }

    fn write(&mut self, now: Time, command: &[f64]) {
        self.inner.write(now, command);
        if self.values.capacity() - self.values.len() > 2 * command.len() {
            self.values.extend([now.seconds()].iter().chain(command).chain(&self.measured));
        }
    }
}
