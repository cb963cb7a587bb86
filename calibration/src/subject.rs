//! The robot under calibration, and whoever lends a hand: a person, or a simulator's stand-in.

use std::io::{self, IsTerminal};
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use origami_emulator::{Imperfect, Remote};
use origami_executor::Calibrated;
use origami_force_torque::Sensor;
use origami_link::Access;
use origami_robot::{Calibration, Description, Robot, State, Time};
use origami_setup::{Assembly, RobotFile};

use crate::take::{LOAD_CELL, Senses};
use crate::{Error, Take};

/// How often the devices are looked at. Samples keep their own times.
const POLL: Duration = Duration::from_millis(5);
/// The simulator has a new reading whenever it is asked, so it is asked at a fingertip's rate.
const SIMULATED_PERIOD: f64 = 1.0 / 30.0;
/// How long the devices may take to report, s.
const PATIENCE: f64 = 5.0;
/// A line that comes sooner after a request was typed before it.
const TYPED_AHEAD: Duration = Duration::from_millis(300);

/// A robot that is open. Everything here only reads it.
pub struct Subject {
    body: Body,
    /// Shows the operator a line.
    say: fn(&str),
    opened: Instant,
}

enum Body {
    Simulator(Box<Imperfect>),
    Devices { robot: Box<Assembly>, cell: Option<Sensor>, emulator: Option<Remote> },
}

impl Subject {
    /// The simulator, whose time passes only as it is read.
    pub fn simulator(simulator: Imperfect, say: fn(&str)) -> Self {
        Self::new(Body::Simulator(Box::new(simulator)), say)
    }

    /// Opens a described robot with no calibration, and its load cell if `with_load_cell`. Unless
    /// it `may_move`, nothing is sent to the robot.
    pub fn open(
        file: &RobotFile,
        may_move: bool,
        with_load_cell: bool,
        say: fn(&str),
    ) -> Result<Self, Error> {
        let mut file = file.clone();
        file.calibration = None;
        let cell = file.load_cell.as_ref().filter(|_| with_load_cell);
        let cell = cell.map(|it| Sensor::open(it, &Access::drive())).transpose();
        let emulator = file.emulator.map(Remote::connect).transpose().map_err(Error::failed)?;
        let robot = file.open(&Access { may_send: may_move, ..Access::default() });
        let (cell, robot) = (cell.map_err(Error::failed)?, robot.map_err(Error::failed)?);
        Ok(Self::new(Body::Devices { robot: Box::new(robot), cell, emulator }, say))
    }

    fn new(body: Body, say: fn(&str)) -> Self {
        Self { body, say, opened: Instant::now() }
    }

    /// For the executor to drive.
    pub fn robot(&mut self) -> &mut dyn Robot {
        match &mut self.body {
            Body::Simulator(robot) => &mut **robot,
            Body::Devices { robot, .. } => &mut **robot,
        }
    }

    /// Has all that is read or run from now on corrected by `calibration`, or by nothing.
    pub fn calibrate(&mut self, calibration: Option<Calibration>) {
        match &mut self.body {
            Body::Simulator(robot) => robot.calibration = calibration,
            Body::Devices { robot, .. } => robot.calibration = calibration,
        }
    }

    fn calibrated(&mut self) -> Result<Calibrated<'_>, Error> {
        Calibrated::new(self.robot(), &[]).map_err(Error::failed)
    }

    pub(crate) fn has_load_cell(&self) -> bool {
        !matches!(self.body, Body::Devices { cell: None, .. })
    }

    pub(crate) fn tell(&self, words: &str) {
        (self.say)(words);
    }

    /// Asks for one thing, in words and as an injection. It does not wait for it to be done.
    pub(crate) fn ask(&mut self, words: &str, injection: &str) -> Result<(), Error> {
        self.tell(words);
        match &mut self.body {
            Body::Simulator(robot) => robot.handle(injection).map(drop).map_err(Error::Failed),
            Body::Devices { emulator: Some(remote), .. } => {
                remote.inject(injection).map(drop).map_err(Error::failed)
            }
            Body::Devices { .. } => Ok(()),
        }
    }

    /// Waits until every joint group and each of `cameras` has reported, and gives that reading.
    pub(crate) fn ready(&mut self, cameras: &[usize]) -> Result<(Description, State), Error> {
        let robot = self.calibrated()?.description().clone();
        let (mut state, start) = (State::zeroed(&robot), self.now());
        loop {
            self.read(&mut state)?;
            let (health, limits) = (&state.health, robot.thresholds);
            let group = (robot.groups().iter())
                .find(|&it| health.group_ages[it as usize].as_secs_f64() > limits.joint_age);
            let camera = (cameras.iter().copied())
                .find(|&it| health.camera_ages[it].as_secs_f64() > limits.camera_age);
            match group.map(|it| it.name()).or(camera.map(|it| robot.cameras[it].as_str())) {
                None => return Ok((robot, state)),
                Some(name) if self.now() > start + PATIENCE => {
                    return Err(Error::Failed(format!("`{name}` does not report")));
                }
                Some(_) => self.pause(),
            }
        }
    }

    /// Adds to `take` until `is_over`, which is told the seconds so far. Gives that stretch.
    pub(crate) fn watch(
        &mut self,
        take: &mut Take,
        senses: Senses,
        mut is_over: impl FnMut(&Take, f64) -> Result<bool, Error>,
    ) -> Result<Range<f64>, Error> {
        let robot = self.robot().description().clone();
        let (mut state, start) = (State::zeroed(&robot), self.now());
        let (is_simulated, mut due) = (self.robot().is_simulated(), start);
        while !is_over(take, self.now() - start)? {
            self.pause();
            let now = self.read(&mut state)?;
            if now >= due {
                take.note(&robot, &state, now, senses);
                due += if is_simulated { SIMULATED_PERIOD } else { 0.0 };
            }
            if let Some((forces, age)) = self.load().filter(|_| senses == Senses::Touch) {
                take.add_aged(LOAD_CELL, self.now(), age, &forces);
            }
        }
        Ok(start..self.now())
    }

    pub(crate) fn watch_for(
        &mut self,
        take: &mut Take,
        senses: Senses,
        seconds: f64,
    ) -> Result<Range<f64>, Error> {
        self.watch(take, senses, |_, so_far| Ok(so_far >= seconds))
    }

    /// Watches until a person has pressed Enter. A stand-in is given `seconds`.
    pub(crate) fn watch_until_done(
        &mut self,
        take: &mut Take,
        senses: Senses,
        seconds: f64,
    ) -> Result<Range<f64>, Error> {
        if !matches!(self.body, Body::Devices { emulator: None, .. }) {
            return self.watch_for(take, senses, seconds);
        }
        self.tell("Press Enter when that is done.");
        let entered = await_enter();
        self.watch(take, senses, |_, _| match entered.try_recv() {
            Err(TryRecvError::Disconnected) => Err(Error::failed("nobody is there to do it")),
            answer => Ok(answer.is_ok()),
        })
    }

    /// Reads the robot, and says when that was.
    fn read(&mut self, state: &mut State) -> Result<f64, Error> {
        let time = Time::ZERO + self.elapsed();
        self.calibrated()?.read(time, state);
        Ok(self.now())
    }

    fn load(&mut self) -> Option<([f64; 3], Duration)> {
        match &mut self.body {
            Body::Simulator(robot) => Some((robot.load(), Duration::ZERO)),
            Body::Devices { cell, .. } => {
                let load = cell.as_ref().map(Sensor::load).filter(|it| it.sample.is_valid)?;
                Some((*load.sample.wrench.first_chunk()?, load.age))
            }
        }
    }

    fn pause(&mut self) {
        match &mut self.body {
            Body::Simulator(robot) => {
                let mut state = State::zeroed(robot.description());
                robot.read(Time::ZERO + robot.now() + POLL, &mut state);
            }
            Body::Devices { .. } => thread::sleep(POLL),
        }
    }

    fn elapsed(&self) -> Duration {
        match &self.body {
            Body::Simulator(robot) => robot.now(),
            Body::Devices { .. } => self.opened.elapsed(),
        }
    }

    fn now(&self) -> f64 {
        self.elapsed().as_secs_f64()
    }
}

/// Reads no further than one confirmation, since a run's keys come the same way.
fn await_enter() -> Receiver<()> {
    let ((sender, receiver), asked) = (mpsc::channel(), Instant::now());
    thread::spawn(move || {
        // A key that was pressed twice must not confirm what has not been done yet.
        let is_meant = |_: &String| !io::stdin().is_terminal() || asked.elapsed() > TYPED_AHEAD;
        io::stdin().lines().map_while(Result::ok).find(is_meant).map(|_| sender.send(()))
    });
    receiver
}
