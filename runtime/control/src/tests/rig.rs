//! A controller, perfect servos and a source with a settable delay, in virtual time.

use std::time::Duration;

use origami_robot::{Chunk, Description, Plan, State, Time};

use super::allocations::allocator_calls;
use super::checker::{assert_safe_and_stopped, column};
use crate::{Answer, Config, Controller, Ending, Event, Inputs, Supervision};

pub const CONFIG: Config = Config {
    control_rate_hz: 60.0,
    step_rate_hz: 30.0,
    chunk_steps: 30,
    answer_timeout: Duration::from_secs(5),
};

pub struct Rig {
    pub robot: Description,
    pub config: Config,
    pub state: State,
    /// The latency of each request, by its number, in seconds.
    pub latency: Box<dyn FnMut(usize) -> f64>,
    /// A target from the request's number, the step's time and the joint.
    pub target: Box<dyn FnMut(usize, f64, usize) -> f64>,
    /// The last word on each chunk.
    pub edit: Box<dyn FnMut(&mut Chunk)>,
    pub events: Vec<(f64, Event)>,
    pub commands: Vec<f64>,
    pub slot: u64,
    controller: Controller,
    requests: usize,
    on_its_way: Option<(f64, Answer)>,
}

impl Rig {
    /// North without its position limits, so that any path fits. It starts at zero and sways.
    pub fn new(config: Config) -> Self {
        let mut robot = Description::north();
        for joint in &mut robot.joints {
            (joint.limits.lower, joint.limits.upper) = (-100.0, 100.0);
        }
        Self::of(robot, config)
    }

    pub fn of(robot: Description, config: Config) -> Self {
        let mut robot = robot.simulated();
        robot.thresholds.stall = 5.0;
        let mut state = State::zeroed(&robot);
        state.health.refresh();
        Self {
            controller: Controller::new(&robot, config, &Supervision::default()).unwrap(),
            state,
            latency: Box::new(|_| 0.1),
            target: Box::new(|_, time, _| 0.2 * (2.0 * time).sin()),
            edit: Box::new(|_| {}),
            events: Vec::new(),
            commands: Vec::new(),
            slot: 0,
            requests: 0,
            on_its_way: None,
            robot,
            config,
        }
    }

    pub fn now(&self) -> f64 {
        self.slot as f64 / self.config.control_rate_hz
    }

    pub fn run_until(&mut self, seconds: f64) {
        while self.now() < seconds {
            self.tick(None);
        }
    }

    /// Stops the run, checks every command, and says why it ended.
    #[track_caller]
    pub fn finish(&mut self) -> Ending {
        let deadline = self.now() + 3.0;
        while self.now() < deadline {
            if let Some(&(_, Event::Stopped(ending))) = self.events.last() {
                assert_safe_and_stopped(&self.robot, &self.commands, self.config.control_rate_hz);
                return ending;
            }
            self.tick(Some(Ending::TimeLimit));
        }
        panic!("the robot did not stop");
    }

    /// One tick, which must give a command and must not touch the allocator.
    pub fn tick(&mut self, stop: Option<Ending>) {
        let seconds = self.now();
        let now = Time::from_seconds(seconds);
        let mut arrived = self.on_its_way.take_if(|(due, _)| *due <= seconds + 1e-9);
        let answer = arrived.as_mut().map(|(_, plan)| plan);

        let calls = allocator_calls();
        let tick =
            self.controller.tick(now, Inputs { state: &self.state, answer, order: None, stop });
        assert_eq!(allocator_calls(), calls, "a tick used the allocator: {:?}", tick.events);

        self.state.joints.copy_from_slice(tick.command.unwrap());
        self.commands.extend(&self.state.joints);
        self.events.extend(tick.events.iter().map(|&event| (seconds, event)));
        if tick.events.iter().any(|event| matches!(event, Event::Requested { .. })) {
            self.plan(now);
        }
        self.slot += 1;
    }

    pub fn joint(&self, joint: usize) -> Vec<f64> {
        column(&self.commands, self.robot.joints.len(), joint)
    }

    /// The time and the delay of each request.
    pub fn requests(&self) -> Vec<(f64, usize)> {
        let request = |&(time, event)| match event {
            Event::Requested { delay_steps, .. } => Some((time, delay_steps)),
            _ => None,
        };
        self.events.iter().filter_map(request).collect()
    }

    /// The step at which each chunk was entered.
    pub fn entries(&self) -> Vec<f64> {
        let entry = |&(_, event)| match event {
            Event::Accepted { entry_step, .. } => Some(entry_step),
            _ => None,
        };
        self.events.iter().filter_map(entry).collect()
    }

    pub fn pauses(&self) -> usize {
        self.events.iter().filter(|(_, event)| *event == Event::RanOut).count()
    }

    fn plan(&mut self, start: Time) {
        assert!(self.on_its_way.is_none(), "two requests are open");
        let mut chunk = Chunk::zeroed(self.config.chunk_steps, self.robot.joints.len());
        (chunk.start, chunk.replan_steps) = (start, 10);
        for step in 0..chunk.steps() {
            let time = start.seconds() + step as f64 / self.config.step_rate_hz;
            for (joint, target) in chunk.step_mut(step).iter_mut().enumerate() {
                *target = (self.target)(self.requests, time, joint);
            }
        }
        (self.edit)(&mut chunk);
        let due = start.seconds() + (self.latency)(self.requests);
        self.on_its_way = Some((due, Ok(Plan::Chunk(chunk.into()))));
        self.requests += 1;
    }
}
