//! The simulator with a tap on its wire, and a policy to drive it with.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use origami_executor::{Level, Mode, Note, Options, Order, Progress, Summary, run_virtual};
use origami_robot::{
    Cameras, Description, Groups, Plan, Request, Robot, Source, SourceError, State, Time,
};
use origami_sim::{Mishap, Simulator, Unlucky};

use crate::checker::assert_safe_and_stopped;
use crate::mocks::{JOINTS, STEP_RATE_HZ, STEPS, centre, sway};

pub fn at(seconds: f64) -> Time {
    Time::from_seconds(seconds)
}

/// North in the middle of its ranges.
pub fn simulator() -> Unlucky {
    Unlucky::new(Simulator::without_bench(&centre()))
}

pub fn hardware() -> Unlucky {
    simulator().posing_as_hardware()
}

pub fn hardware_with(mishap: Mishap, from: f64, until: f64) -> Unlucky {
    hardware().with(mishap, at(from)..at(until))
}

/// What passed between the runtime and the robot.
pub struct Tap {
    pub robot: Unlucky,
    pub readings: Vec<State>,
    pub episodes: Vec<Episode>,
    pub resets: usize,
    pub notes: Vec<Note>,
}

/// The commands from a go until the robot was released.
pub struct Episode {
    pub groups: Groups,
    pub times: Vec<f64>,
    pub commands: Vec<f64>,
}

impl Tap {
    pub fn new(robot: Unlucky) -> Self {
        Self { robot, readings: Vec::new(), episodes: Vec::new(), resets: 0, notes: Vec::new() }
    }

    /// Runs in virtual time and gives `orders` at their times, rounded up to a progress report.
    #[track_caller]
    pub fn run(
        &mut self,
        source: &mut dyn Source,
        options: &Options,
        orders: &[(f64, Order)],
    ) -> Summary {
        let mut orders = orders.iter().peekable();
        self.operate(source, options, |progress| {
            orders.next_if(|(time, _)| *time <= progress.time.seconds()).map(|&(_, order)| order)
        })
    }

    /// Runs in virtual time. Each episode must start at the measured pose, keep to the limits, and
    /// end at rest.
    #[track_caller]
    pub fn operate(
        &mut self,
        source: &mut dyn Source,
        options: &Options,
        mut operator: impl FnMut(&Progress) -> Option<Order>,
    ) -> Summary {
        let mut notes = Vec::new();
        let summary = run_virtual(self, source, options, |progress| {
            notes.extend(progress.news.iter().cloned());
            operator(progress).into_iter().for_each(|order| options.console.send(order));
        });
        let summary = summary.unwrap();
        self.notes = notes;
        for Episode { times, commands, .. } in &self.episodes {
            assert_eq!(commands[..JOINTS], self.reading(times[0]).joints);
            assert_safe_and_stopped(self.description(), commands, summary.control_rate_hz);
        }
        summary
    }

    pub fn reading(&self, seconds: f64) -> &State {
        self.readings.iter().find(|state| state.time.seconds() >= seconds).unwrap()
    }

    /// The time and the words of the first fault.
    #[track_caller]
    pub fn fault(&self) -> (f64, &str) {
        let note = self.notes.iter().find(|note| note.level == Level::Fault).expect("a fault");
        (note.time.seconds(), &note.text)
    }

    pub fn noted(&self, words: &str) -> usize {
        self.notes.iter().filter(|note| note.text.contains(words)).count()
    }

    /// The modes that were entered, in order.
    pub fn modes(&self) -> Vec<&str> {
        let modes = [Mode::Starting, Mode::Ready, Mode::Running, Mode::Holding, Mode::Faulted];
        let texts = self.notes.iter().map(|note| note.text.as_str());
        texts.filter(|text| modes.iter().any(|mode| mode.to_string() == *text)).collect()
    }
}

impl Robot for Tap {
    fn description(&self) -> &Description {
        self.robot.description()
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        self.robot.cameras()
    }

    fn read(&mut self, now: Time, state: &mut State) {
        self.robot.read(now, state);
        self.readings.push(state.clone());
    }

    fn engage(&mut self, groups: Groups) {
        self.robot.engage(groups);
        if groups != Groups::NONE {
            self.episodes.push(Episode { groups, times: Vec::new(), commands: Vec::new() });
        }
    }

    fn write(&mut self, now: Time, command: &[f64]) {
        self.robot.write(now, command);
        let episode = self.episodes.last_mut().unwrap();
        episode.times.push(now.seconds());
        episode.commands.extend(command);
    }

    fn reset(&mut self) {
        self.resets += 1;
    }

    fn is_simulated(&self) -> bool {
        true
    }
}

/// A policy that looks through its cameras, sways, and adds `offset` to every target.
pub struct Swayer {
    pub offset: f64,
    pub cameras: Vec<usize>,
    pub demonstrated: Option<Vec<[f64; 2]>>,
    /// The age of the oldest frame that it has planned from.
    pub oldest_frame: Arc<Mutex<Duration>>,
}

impl Default for Swayer {
    fn default() -> Self {
        let demonstrated =
            Some(centre().iter().map(|centre| [centre - 0.1, centre + 0.1]).collect());
        Self { offset: 0.0, cameras: vec![0], demonstrated, oldest_frame: Arc::default() }
    }
}

impl Source for Swayer {
    fn step_rate_hz(&self) -> f64 {
        STEP_RATE_HZ
    }

    fn chunk_steps(&self) -> usize {
        STEPS
    }

    fn is_policy(&self) -> bool {
        true
    }

    fn demonstrated(&self) -> Option<Vec<[f64; 2]>> {
        self.demonstrated.clone()
    }

    fn cameras(&self) -> &[usize] {
        &self.cameras
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan, SourceError> {
        let frames = request.cameras.frames(&self.cameras, None)?;
        let mut oldest = self.oldest_frame.lock().unwrap();
        *oldest = frames.iter().map(|frame| frame.age).fold(*oldest, Duration::max);
        let mut plan = sway(&request)?;
        if let Plan::Chunk(chunk) = &mut plan {
            chunk.targets.iter_mut().for_each(|target| *target += self.offset);
        }
        Ok(plan)
    }
}
