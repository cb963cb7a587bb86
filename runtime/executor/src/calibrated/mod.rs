//! The one place where a calibration is applied.
//!
//! Values are corrected between the driver and the loop, in both directions, so the supervisor, the
//! source and the recording all work in true angles and forces. Lags are compensated around the
//! source, by [`Aligner`]. The controller knows of neither, which keeps a replay exact.

mod alignment;
mod cameras;
mod tare;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use origami_robot::calibration::{Encoder, Misfit, Pad};
use origami_robot::{Calibration, Cameras, Description, Groups, Outcome, Robot, State, Time};

pub(crate) use alignment::Aligner;
use alignment::Timing;
use cameras::{Corrected, Lens};
use tare::Tare;
pub(crate) use tare::TareNews;

/// A robot as its [`calibration`](Robot::calibration) corrects it. Every run makes one by itself,
/// so this is only for reading a robot outside a run.
pub struct Calibrated<'a> {
    robot: &'a mut dyn Robot,
    description: Description,
    /// Absent for a robot that has no calibration, which is then passed through bit for bit.
    corrections: Option<Corrections>,
}

struct Corrections {
    encoders: Vec<Encoder>,
    pads: Vec<Option<Pad>>,
    lenses: Arc<[Lens]>,
    tare: Tare,
    /// Room for a command in the device's terms, and for the ages of its cameras.
    command: Vec<f64>,
    ages: Vec<Duration>,
}

impl<'a> Calibrated<'a> {
    /// For a source that looks through the cameras `used`, the slowest of which sets the pace.
    pub fn new(robot: &'a mut dyn Robot, used: &[usize]) -> Result<Self, Misfit> {
        let (mut description, mut corrections) = (robot.description().clone(), None);
        if let Some(calibration) = robot.calibration() {
            calibration.check(&description)?;
            description = calibration.narrow(&description);
            corrections = Some(Corrections::new(calibration, &description, used));
        }
        Ok(Self { robot, description, corrections })
    }

    /// Opens the way on which each tare is reported.
    pub(crate) fn tare_news(&mut self) -> TareNews {
        self.corrections.as_mut().map(|it| it.tare.news()).unwrap_or_default()
    }
}

impl Corrections {
    fn new(calibration: &Calibration, robot: &Description, used: &[usize]) -> Self {
        let timing = Timing::new(calibration, robot, used);
        let pads = robot.fingertips.iter().map(|name| calibration.fingertips.get(name).copied());
        let pads: Vec<_> = pads.collect();
        let lens = |name: &String| Lens::new(calibration, robot, name, timing.hold_back(name));
        Self {
            encoders: robot.joints.iter().map(|joint| calibration.encoder(&joint.name)).collect(),
            lenses: robot.cameras.iter().map(lens).collect(),
            tare: Tare::new(&pads),
            pads,
            command: vec![0.0; robot.joints.len()],
            ages: vec![Duration::ZERO; robot.cameras.len()],
        }
    }

    fn correct(&mut self, state: &mut State) {
        let joints = state.joints.iter_mut().zip(&mut state.torques);
        for (encoder, (angle, torque)) in self.encoders.iter().zip(joints) {
            (*angle, *torque) = (encoder.angle(*angle), encoder.sign() * *torque);
        }
        for (pad, reading) in self.pads.iter().zip(state.tactile.as_chunks_mut().0) {
            *reading = pad.as_ref().map_or(*reading, |pad| pad.wrench(*reading));
        }
        self.tare.apply(state);
        self.ages.copy_from_slice(&state.health.camera_ages);
        for (lens, age) in self.lenses.iter().zip(&mut state.health.camera_ages) {
            *age = self.ages[lens.port];
            lens.age_ns.store(age.as_nanos().try_into().unwrap_or(u64::MAX), Ordering::Relaxed);
        }
    }
}

impl Robot for Calibrated<'_> {
    fn description(&self) -> &Description {
        &self.description
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        let cameras = self.robot.cameras();
        match &self.corrections {
            Some(it) => Box::new(Corrected::new(cameras, Arc::clone(&it.lenses))),
            None => cameras,
        }
    }

    fn read(&mut self, now: Time, state: &mut State) {
        let Some(corrections) = &mut self.corrections else { return self.robot.read(now, state) };
        // A driver that has no torques leaves them as they are, which must not be reversed twice.
        state.torques.fill(0.0);
        self.robot.read(now, state);
        corrections.correct(state);
    }

    fn engage(&mut self, groups: Groups) {
        if let Some(corrections) = self.corrections.as_mut().filter(|_| groups != Groups::NONE) {
            corrections.tare.take();
        }
        self.robot.engage(groups);
    }

    fn write(&mut self, now: Time, angles: &[f64]) {
        let Some(Corrections { encoders, command, .. }) = &mut self.corrections else {
            return self.robot.write(now, angles);
        };
        for ((sent, encoder), &angle) in command.iter_mut().zip(&*encoders).zip(angles) {
            *sent = encoder.reading(angle);
        }
        self.robot.write(now, command);
    }

    fn reset(&mut self) {
        self.robot.reset();
    }

    fn is_simulated(&self) -> bool {
        self.robot.is_simulated()
    }

    fn outcome(&self) -> Option<Outcome> {
        self.robot.outcome()
    }
}
