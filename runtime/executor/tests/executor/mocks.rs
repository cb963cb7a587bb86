use std::sync::{Arc, Mutex};

use origami_executor::{Options, Summary, run_real_time, run_virtual};
use origami_robot::{
    Calibration, Cameras, Chunk, Description, Frame, Outcome, Plan, Request, Robot, Source,
    SourceError, State, Time,
};

use crate::checker::assert_safe_and_stopped;

pub const JOINTS: usize = 65;
pub const STEPS: usize = 30;
pub const STEP_RATE_HZ: f64 = 30.0;

/// North with perfect servos, whose first fingertip reads the number of the tick as its tx.
pub struct MockRobot {
    pub description: Description,
    pub calibration: Option<Calibration>,
    pub is_simulated: bool,
    pose: Vec<f64>,
    ticks: u32,
    pub ends: Option<(Time, Outcome)>,
    now: Time,
    /// Called on the control thread, with the number of the tick.
    pub on_read: Box<dyn FnMut(u32) + Send>,
    /// The last word on each reading.
    pub distort: Box<dyn FnMut(&mut State) + Send>,
}

impl MockRobot {
    pub fn at(pose: &[f64]) -> Self {
        Self {
            description: Description::north().simulated(),
            calibration: None,
            is_simulated: false,
            pose: pose.into(),
            ticks: 0,
            ends: None,
            now: Time::ZERO,
            on_read: Box::new(|_| {}),
            distort: Box::new(|_| {}),
        }
    }

    /// In the middle of every joint's range.
    pub fn centred() -> Self {
        Self::at(&centre())
    }

    /// Runs in virtual time, and checks every command.
    pub fn run(&mut self, source: &mut dyn Source, options: Options) -> Summary {
        let options = Options { keep_commands: true, ..options };
        checked(run_virtual(self, source, &options, |_| {}).unwrap())
    }

    /// Runs in real time, and checks every command.
    pub fn run_live(&mut self, source: impl Source + 'static, options: Options) -> Summary {
        let options = Options { keep_commands: true, ..options };
        checked(run_real_time(self, Box::new(source), &options, |_| {}).unwrap())
    }
}

pub fn centre() -> Vec<f64> {
    let joints = Description::north().joints;
    joints.iter().map(|joint| joint.limits.lower.midpoint(joint.limits.upper)).collect()
}

pub fn seconds(seconds: f64) -> Options {
    Options { seconds: Some(seconds), ..Options::default() }
}

fn checked(summary: Summary) -> Summary {
    assert_eq!(summary.commands.len(), summary.ticks as usize * JOINTS);
    assert_safe_and_stopped(&Description::north(), &summary.commands, summary.control_rate_hz);
    summary
}

impl Robot for MockRobot {
    fn description(&self) -> &Description {
        &self.description
    }

    fn calibration(&self) -> Option<&Calibration> {
        self.calibration.as_ref()
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        Box::new(Unplugged)
    }

    fn read(&mut self, now: Time, state: &mut State) {
        (self.now, state.time) = (now, now);
        state.joints.copy_from_slice(&self.pose);
        state.health.refresh();
        state.tactile[3] = self.ticks.into();
        (self.distort)(state);
        (self.on_read)(self.ticks);
        self.ticks += 1;
    }

    fn write(&mut self, _now: Time, command: &[f64]) {
        self.pose.copy_from_slice(command);
    }

    fn is_simulated(&self) -> bool {
        self.is_simulated
    }

    fn outcome(&self) -> Option<Outcome> {
        self.ends.filter(|&(time, _)| self.now >= time).map(|(_, outcome)| outcome)
    }
}

struct Unplugged;

impl Cameras for Unplugged {
    fn frame(&mut self, _camera: usize) -> Result<Frame, SourceError> {
        Err("the camera is unplugged".into())
    }
}

/// A source whose plans come from a closure, which is told how many came before.
pub struct Scripted<F> {
    plan: F,
    plans: usize,
    /// The numbers of the ticks that it has been shown.
    pub observed: Arc<Mutex<Vec<f64>>>,
}

pub fn scripted<F>(plan: F) -> Scripted<F>
where
    F: FnMut(usize, Request<'_>) -> Result<Plan, SourceError> + Send,
{
    Scripted { plan, plans: 0, observed: Arc::default() }
}

impl<F> Source for Scripted<F>
where
    F: FnMut(usize, Request<'_>) -> Result<Plan, SourceError> + Send,
{
    fn step_rate_hz(&self) -> f64 {
        STEP_RATE_HZ
    }

    fn chunk_steps(&self) -> usize {
        STEPS
    }

    fn observe(&mut self, state: &State) {
        self.observed.lock().unwrap().push(state.tactile[3]);
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError> {
        assert_eq!(self.observed.lock().unwrap().last(), Some(&request.state.tactile[3]));
        self.plans += 1;
        (self.plan)(self.plans - 1, request)
    }
}

/// A plan that sways every joint about the middle of its range.
pub fn sway(request: &Request<'_>) -> Result<Plan, SourceError> {
    let (start, centre) = (request.state.time, centre());
    let targets = (0..STEPS).flat_map(|step| {
        let time = start.seconds() + step as f64 / STEP_RATE_HZ;
        centre.iter().map(move |centre| centre + 0.1 * (3.0 * time).sin())
    });
    let targets = targets.collect();
    Ok(Plan::Chunk(Chunk { start, targets, replan_steps: 10, ..Chunk::zeroed(0, JOINTS) }))
}

pub fn swaying() -> impl Source {
    scripted(|_, request| sway(&request))
}
