//! Things that go wrong on real robots, staged around a simulator that is left as it is.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use origami_robot::{
    Cameras, Description, DeviceFault, EmergencyStop, FINGERTIP_AXES, Frame, Group, Groups,
    Outcome, Robot, SourceError, State, Time,
};

use crate::Simulator;

/// A blocked servo's torque for each radian by which it is held back, N·m.
const SERVO_STIFFNESS: f64 = 300.0;
/// From a blocked joint to the fingertip that touches the obstacle, m.
const LEVER: f64 = 0.4;

/// Something that goes wrong. Joints, fingertips and cameras are indices into the description.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Mishap {
    /// A group repeats its last reading.
    FrozenGroup(Group),
    /// A fingertip repeats its last reading.
    FrozenFingertip(usize),
    /// A camera repeats its last frame.
    FrozenCamera(usize),
    /// A joint reads NaN.
    NonFiniteJoint(usize),
    /// One message in each tick cannot be decoded.
    BadFrames,
    /// The drives stop where they are, and ignore commands.
    EmergencyStop,
    /// The left hand reports a fault.
    DeviceFault,
    /// A joint stops where it is, and no torque shows it.
    Stuck(usize),
    /// Rigid walls stand `gap` to either side of where a joint is. The servo pushes against them,
    /// through `fingertip` if there is one.
    Obstacle { joint: usize, gap: f64, fingertip: Option<usize> },
    /// Somebody moves a joint by hand.
    Pushed { joint: usize, by: f64 },
    /// The driver panics when it is read.
    Panic,
}

/// A simulator with mishaps.
pub struct Unlucky {
    simulator: Simulator,
    description: Description,
    staged: Vec<Staged>,
    /// The reading as it would be without the mishaps, and then with them.
    truth: State,
    shown: State,
    /// In nanoseconds, for the cameras' thread.
    camera_ages: Arc<[AtomicU64]>,
    engaged: Groups,
}

struct Staged {
    mishap: Mishap,
    during: Range<Time>,
    /// The angle of its joint when it began, once it has.
    onset: Option<f64>,
}

impl Unlucky {
    /// With no mishap yet.
    pub fn new(simulator: Simulator) -> Self {
        let description = simulator.description().clone();
        Self {
            simulator,
            staged: Vec::new(),
            truth: State::zeroed(&description),
            shown: State::zeroed(&description),
            camera_ages: description.cameras.iter().map(|_| AtomicU64::new(0)).collect(),
            engaged: Groups::NONE,
            description,
        }
    }

    /// Has the runtime treat it as hardware, to rehearse an operator's part. Nothing real moves, so
    /// it does without real-time priority.
    pub fn posing_as_hardware(mut self) -> Self {
        (self.description.hardware, self.description.waives_real_time) = (true, true);
        self
    }

    /// Its description, for other thresholds or a start pose.
    pub fn description_mut(&mut self) -> &mut Description {
        &mut self.description
    }

    /// Adds a mishap.
    pub fn with(mut self, mishap: Mishap, during: Range<Time>) -> Self {
        self.staged.push(Staged { mishap, during, onset: None });
        self
    }
}

impl Staged {
    /// Changes `state`, which was `before` at the last tick.
    fn spoil(&mut self, robot: &Description, before: &State, state: &mut State) {
        let elapsed = state.time.since(before.time);
        let older = |age: Duration| age.saturating_add(elapsed);
        let health = &mut state.health;
        match self.mishap {
            Mishap::FrozenGroup(group) => {
                health.group_ages[group as usize] = older(before.health.group_ages[group as usize]);
                for (joint, _) in robot.joints.iter().enumerate().filter(|it| it.1.group == group) {
                    state.joints[joint] = before.joints[joint];
                }
            }
            Mishap::FrozenFingertip(index) => {
                health.fingertip_ages[index] = older(before.health.fingertip_ages[index]);
                let axes = index * FINGERTIP_AXES..(index + 1) * FINGERTIP_AXES;
                state.tactile[axes.clone()].copy_from_slice(&before.tactile[axes]);
            }
            Mishap::FrozenCamera(index) => {
                health.camera_ages[index] = older(before.health.camera_ages[index]);
            }
            Mishap::NonFiniteJoint(joint) => state.joints[joint] = f64::NAN,
            Mishap::BadFrames => {
                health.bad_frames = before.health.bad_frames;
                health.bad_frames.count(false);
            }
            Mishap::EmergencyStop => health.emergency_stop = EmergencyStop::Pressed,
            Mishap::DeviceFault => {
                let (group, meaning) = (Some(Group::LeftHand), "a motor is too hot");
                health.fault = Some(DeviceFault { group, code: 0x0343, meaning });
            }
            Mishap::Stuck(joint) => {
                state.joints[joint] = *self.onset.get_or_insert(state.joints[joint])
            }
            Mishap::Obstacle { joint, gap, fingertip } => {
                let free = state.joints[joint];
                let middle = *self.onset.get_or_insert(free);
                state.joints[joint] = free.clamp(middle - gap, middle + gap);
                state.torques[joint] = SERVO_STIFFNESS * (free - state.joints[joint]);
                if let Some(fingertip) = fingertip {
                    state.tactile[fingertip * FINGERTIP_AXES + 2] +=
                        state.torques[joint].abs() / LEVER;
                }
            }
            Mishap::Pushed { .. } => {}
            Mishap::Panic => panic!("a staged mishap"),
        }
    }
}

impl Robot for Unlucky {
    fn description(&self) -> &Description {
        &self.description
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        let (cameras, ages) = (self.simulator.cameras(), Arc::clone(&self.camera_ages));
        Box::new(Freezable { cameras, last: vec![None; ages.len()], ages })
    }

    fn read(&mut self, now: Time, state: &mut State) {
        self.simulator.read(now, &mut self.truth);
        state.copy_from(&self.truth);
        state.health.bad_frames.total = self.shown.health.bad_frames.total;
        for staged in self.staged.iter_mut().filter(|staged| staged.during.contains(&now)) {
            staged.spoil(&self.description, &self.shown, state);
            if let Mishap::Pushed { joint, by } = staged.mishap {
                self.truth.joints[joint] = *staged.onset.get_or_insert(state.joints[joint]) + by;
            }
            if matches!(staged.mishap, Mishap::EmergencyStop | Mishap::Pushed { .. }) {
                self.simulator.write(now, &self.truth.joints);
            }
        }
        for (shared, age) in self.camera_ages.iter().zip(&state.health.camera_ages) {
            shared.store(age.as_nanos() as u64, Ordering::Relaxed);
        }
        self.shown.copy_from(state);
    }

    fn engage(&mut self, groups: Groups) {
        self.engaged = groups;
    }

    fn write(&mut self, now: Time, command: &[f64]) {
        assert_ne!(self.engaged, Groups::NONE, "a command came for a robot that is not engaged");
        if self.shown.health.emergency_stop != EmergencyStop::Pressed {
            self.simulator.write(now, command);
        }
    }

    fn is_simulated(&self) -> bool {
        true
    }

    fn outcome(&self) -> Option<Outcome> {
        self.simulator.outcome()
    }
}

struct Freezable {
    cameras: Box<dyn Cameras>,
    ages: Arc<[AtomicU64]>,
    last: Vec<Option<Frame>>,
}

impl Cameras for Freezable {
    fn frame(&mut self, camera: usize) -> Result<Frame, SourceError> {
        let fresh = self.cameras.frame(camera)?;
        let age = Duration::from_nanos(self.ages[camera].load(Ordering::Relaxed));
        let last = &mut self.last[camera];
        let frame = if age.is_zero() { last.insert(fresh) } else { last.get_or_insert(fresh) };
        Ok(Frame { age, image: frame.image.clone() })
    }

    fn earlier(
        &mut self,
        cameras: &[usize],
        back: Duration,
        side: Option<usize>,
    ) -> Result<Vec<origami_robot::Image>, SourceError> {
        self.cameras.earlier(cameras, back, side)
    }
}
