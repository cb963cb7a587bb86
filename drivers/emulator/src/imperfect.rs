//! A simulator that has flaws, and that somebody can lay hands on.

use std::time::Duration;

use origami_robot::{Calibration, Cameras, Description, Groups, Outcome, Robot, State, Time};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::askew::Askew;
use crate::flaws::{FingertipFlaw, Flaws, JointFlaw, MAX_DELAY_MS};
use crate::stand_in::StandIn;
use crate::world::NORMAL_AXIS;

/// A simulated North with [`Flaws`] between it and whoever drives it.
///
/// It advances a millisecond at a time, so that a delay is exact at any control rate.
pub struct Imperfect {
    /// What it gives as its [`calibration`](Robot::calibration).
    pub calibration: Option<Calibration>,
    inner: Box<dyn Robot>,
    flaws: Flaws,
    /// Each part's flaw, and its delay in milliseconds.
    joints: Vec<(JointFlaw, usize)>,
    fingertips: Vec<(FingertipFlaw, usize)>,
    stand_in: StandIn,
    truth: State,
    milliseconds: usize,
    /// The true targets and wrenches of each of the last milliseconds.
    commanded: Past,
    felt: Past,
    targets: Vec<f64>,
    random: Xoshiro256PlusPlus,
}

struct Past(Vec<Vec<f64>>);

impl Past {
    fn new(first: &[f64]) -> Self {
        Self(vec![first.into(); MAX_DELAY_MS + 2])
    }

    fn at(&mut self, millisecond: usize) -> &mut [f64] {
        &mut self.0[millisecond % (MAX_DELAY_MS + 2)]
    }
}

impl Imperfect {
    /// `inner` is a simulator of North that has not run yet.
    pub fn new(mut inner: Box<dyn Robot>, flaws: Flaws) -> Self {
        let robot = inner.description().clone();
        let mut truth = State::zeroed(&robot);
        inner.read(Time::ZERO, &mut truth);
        // Between runs it goes on repeating the last command, as a drive does.
        inner.engage(Groups::ALL);
        let joints = robot.joints.iter().map(|joint| {
            let flaw = flaws.joints.get(&joint.name).copied().unwrap_or_default();
            (flaw, flaws.delay_ms(joint.group.name()))
        });
        let fingertips = robot.fingertips.iter().map(|name| {
            (flaws.fingertips.get(name).copied().unwrap_or_default(), flaws.delay_ms(name))
        });
        Self {
            calibration: None,
            joints: joints.collect(),
            fingertips: fingertips.collect(),
            stand_in: StandIn::new(&robot),
            milliseconds: 0,
            commanded: Past::new(&truth.joints),
            felt: Past::new(&truth.tactile),
            targets: truth.joints.clone(),
            random: Xoshiro256PlusPlus::seed_from_u64(0),
            truth,
            inner,
            flaws,
        }
    }

    /// Has `press`, `knead`, `pad`, `pose` or `sweep` of the [`INJECTIONS`](crate::INJECTIONS)
    /// done, and says whether `line` is one of these.
    pub fn handle(&mut self, line: &str) -> Result<bool, String> {
        let (words, now): (Vec<_>, _) = (line.split_whitespace().collect(), self.now());
        let slip = || noise(&mut self.random, self.flaws.noise.pose);
        self.stand_in.obey(&words, now, &self.truth.joints, slip)
    }

    /// Ends all that [`handle`](Self::handle) began.
    pub fn let_go(&mut self) {
        self.stand_in.let_go();
    }

    /// The forces that a load cell reads, which presses on the fingertips.
    pub fn load(&mut self) -> [f64; 3] {
        let mut load = [(); 3].map(|()| noise(&mut self.random, self.flaws.noise.load_cell));
        for fingertip in 0..self.fingertips.len() {
            let forces = self.stand_in.load(fingertip, self.now());
            load.iter_mut().zip(forces).for_each(|(sum, force)| *sum += force);
        }
        load
    }

    /// The commands that keep it where it is.
    pub(crate) fn pose(&self) -> Vec<f64> {
        self.joints.iter().zip(&self.truth.joints).map(|(it, &angle)| it.0.reading(angle)).collect()
    }

    /// How far it has been advanced.
    pub fn now(&self) -> Duration {
        Duration::from_millis(self.milliseconds as u64)
    }

    fn advance(&mut self, until: Time) {
        while self.milliseconds < until.elapsed().as_millis() as usize {
            let (last, now) = (self.milliseconds, self.now());
            for (joint, &(flaw, delay)) in self.joints.iter().enumerate() {
                self.commanded.at(last + 1)[joint] = self.commanded.at(last)[joint];
                let commanded = self.commanded.at(last.saturating_sub(delay))[joint];
                let target = self.stand_in.target(joint, now).unwrap_or(commanded);
                self.targets[joint] = flaw.travel.map_or(target, |[a, b]| target.clamp(a, b));
            }
            self.inner.write(Time::ZERO + now, &self.targets);
            self.milliseconds += 1;
            self.feel();
        }
    }

    fn feel(&mut self) {
        let now = self.now();
        self.inner.read(Time::ZERO + now, &mut self.truth);
        let felt = self.felt.at(self.milliseconds);
        felt.copy_from_slice(&self.truth.tactile);
        for (fingertip, wrench) in felt.as_chunks_mut::<6>().0.iter_mut().enumerate() {
            let load = self.stand_in.load(fingertip, now);
            wrench.iter_mut().zip(load).for_each(|(sum, force)| *sum += force);
            wrench[NORMAL_AXIS] += self.stand_in.pad_force(fingertip, &self.truth.joints);
        }
    }
}

fn noise(random: &mut Xoshiro256PlusPlus, deviation: f64) -> f64 {
    deviation * random.sample::<f64, _>(StandardNormal)
}

impl Robot for Imperfect {
    fn description(&self) -> &Description {
        self.inner.description()
    }

    fn calibration(&self) -> Option<&Calibration> {
        self.calibration.as_ref()
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        Box::new(Askew::new(self.inner.cameras(), self.inner.description(), &self.flaws))
    }

    fn read(&mut self, now: Time, state: &mut State) {
        self.advance(now);
        state.copy_from(&self.truth);
        state.time = now;
        for (angle, (flaw, _)) in state.joints.iter_mut().zip(&self.joints) {
            *angle = flaw.reading(*angle + noise(&mut self.random, self.flaws.noise.joint));
        }
        let readings = state.tactile.as_chunks_mut().0.iter_mut().zip(&self.fingertips);
        for (fingertip, (reading, (flaw, delay))) in readings.enumerate() {
            let felt = self.felt.at(self.milliseconds.saturating_sub(*delay));
            *reading = flaw.reading(felt.as_chunks().0[fingertip], now.seconds());
        }
    }

    fn write(&mut self, now: Time, command: &[f64]) {
        self.advance(now);
        let targets = self.commanded.at(self.milliseconds).iter_mut().zip(&self.joints);
        targets.zip(command).for_each(|((target, it), &sent)| *target = it.0.target(sent));
    }

    fn is_simulated(&self) -> bool {
        true
    }

    fn outcome(&self) -> Option<Outcome> {
        self.inner.outcome()
    }
}
