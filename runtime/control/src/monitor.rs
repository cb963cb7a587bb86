//! Judges each reading. It only finds faults; what follows from them is the controller's affair.

use std::time::Duration;

use origami_robot::{
    Description, EmergencyStop, FINGERTIP_AXES, Group, Groups, Health, State, Thresholds, Time,
};
use serde::{Deserialize, Serialize};

use crate::{Fault, Part, Supervision};

/// How far outside its range a real joint may read, rad. North's fingers get 0.17 beyond theirs.
const IMPLAUSIBLE: f64 = 0.5;

#[derive(Debug, Serialize, Deserialize)]
pub struct Monitor {
    thresholds: Thresholds,
    is_hardware: bool,
    period: f64,
    groups: Groups,
    /// The groups that must follow their commands.
    tracked: Groups,
    cameras: Vec<usize>,
    joints: Vec<Watch>,
    /// The share of its distance to the command that a trail closes in a tick.
    gain: f64,
    /// When the last command was due, while there are commands.
    commanded: Option<Time>,
    free_pose: Vec<f64>,
}

/// What one joint is held to.
#[derive(Debug, Serialize, Deserialize)]
struct Watch {
    group: Group,
    plausible: [f64; 2],
    max_tracking_error: f64,
    max_torque: f64,
    /// The span in which a healthy servo is. Its ends are pushed out by each command at once, and
    /// follow it back with the allowed lag.
    trail: [f64; 2],
}

impl Monitor {
    pub fn new(robot: &Description, supervision: &Supervision, period: f64) -> Self {
        let joints = robot.joints.iter().map(|joint| Watch {
            group: joint.group,
            plausible: [joint.limits.lower - IMPLAUSIBLE, joint.limits.upper + IMPLAUSIBLE],
            max_tracking_error: joint.max_tracking_error,
            max_torque: joint.max_torque.unwrap_or(f64::MAX),
            trail: [0.0; 2],
        });
        Self {
            thresholds: robot.thresholds,
            is_hardware: robot.hardware,
            period,
            groups: robot.groups(),
            tracked: if supervision.shadow { Groups::NONE } else { supervision.groups(robot) },
            cameras: supervision.cameras.clone(),
            joints: joints.collect(),
            // Not `exp`, whose last bit may differ on the machine that replays a run.
            gain: period / (period + robot.thresholds.servo_lag),
            commanded: None,
            free_pose: vec![0.0; robot.joints.len()],
        }
    }

    /// What is wrong at this tick, the likeliest cause of the rest first.
    pub fn check(&mut self, now: Time, state: &State) -> [Option<Fault>; 4] {
        let reading = self.unreadable(state).or_else(|| self.contact(state));
        if reading.is_none() {
            self.free_pose.copy_from_slice(&state.joints);
        }
        [alarm(&state.health), self.stall(now), self.link(&state.health), reading]
    }

    /// The last measured pose in which nothing pressed too hard.
    pub fn free_pose(&self) -> &[f64] {
        &self.free_pose
    }

    /// Takes note of a tick's command, or that it has none.
    pub fn follow(&mut self, now: Time, command: Option<&[f64]>) {
        let gain = if self.commanded.is_some() { self.gain } else { 1.0 };
        self.commanded = command.map(|_| now);
        for (joint, &command) in self.joints.iter_mut().zip(command.unwrap_or_default()) {
            let [low, high] = joint.trail.map(|end| end + gain * (command - end));
            joint.trail = [low.min(command), high.max(command)];
        }
    }

    fn stall(&self, now: Time) -> Option<Fault> {
        let missed = now.seconds_since(self.commanded?) - self.period;
        // Tick times are rounded, and a stall of exactly the threshold is allowed.
        let is_stall = missed > self.thresholds.stall + 1e-6;
        is_stall.then(|| Fault::Stall { length: Duration::from_secs_f64(missed) })
    }

    fn link(&self, health: &Health) -> Option<Fault> {
        let Thresholds { joint_age, fingertip_age, camera_age, bad_frames, .. } = self.thresholds;
        let in_a_row = health.bad_frames.in_a_row;
        if in_a_row >= bad_frames {
            return Some(Fault::BadFrames { in_a_row });
        }
        let stale = |part, age: Duration, limit| {
            (age.as_secs_f64() > limit).then_some(Fault::Stale { part, age })
        };
        let group = |it| stale(Part::Group(it), health.group_ages[it as usize], joint_age);
        let fingertip = |(it, &age)| stale(Part::Fingertip(it), age, fingertip_age);
        let camera = |&it: &usize| stale(Part::Camera(it), health.camera_ages[it], camera_age);
        (self.groups.iter().find_map(group))
            .or_else(|| health.fingertip_ages.iter().enumerate().find_map(fingertip))
            .or_else(|| self.cameras.iter().find_map(camera))
    }

    fn unreadable(&self, state: &State) -> Option<Fault> {
        if let Some(joint) = first_non_finite(&state.joints).or(first_non_finite(&state.torques)) {
            return Some(Fault::JointReading { joint });
        }
        if let Some(index) = first_non_finite(&state.tactile) {
            return Some(Fault::TouchReading { fingertip: index / FINGERTIP_AXES });
        }
        let is_implausible = |(Watch { plausible: [low, high], .. }, angle): (&Watch, &f64)| {
            self.is_hardware && !(low..=high).contains(&angle)
        };
        let joint = self.joints.iter().zip(&state.joints).position(is_implausible)?;
        Some(Fault::OutOfRange { joint, angle: state.joints[joint] })
    }

    fn contact(&self, state: &State) -> Option<Fault> {
        let mut forces = state.forces().enumerate();
        if let Some((fingertip, force)) = forces.find(|it| it.1 > self.thresholds.fingertip_force) {
            return Some(Fault::Force { fingertip, force: force.min(f64::MAX) });
        }
        let mut torques = self.joints.iter().zip(&state.torques);
        if let Some(joint) = torques.position(|(watch, torque)| torque.abs() > watch.max_torque) {
            return Some(Fault::Torque { joint, torque: state.torques[joint] });
        }
        self.commanded.and_then(|_| self.tracking(state))
    }

    fn tracking(&self, state: &State) -> Option<Fault> {
        self.joints.iter().zip(&state.joints).enumerate().find_map(|(joint, (watch, angle))| {
            let error = (watch.trail[0] - angle).max(angle - watch.trail[1]);
            // A reading on its way to being stale says nothing about the servo.
            let age = || state.health.group_ages[watch.group as usize].as_secs_f64();
            let is_fault = error > watch.max_tracking_error
                && self.tracked.contains(watch.group)
                && age() <= self.thresholds.joint_age / 2.0;
            is_fault.then_some(Fault::Tracking { joint, error })
        })
    }
}

fn alarm(health: &Health) -> Option<Fault> {
    let is_pressed = health.emergency_stop == EmergencyStop::Pressed;
    is_pressed.then_some(Fault::EmergencyStop).or(health.fault.map(Fault::Device))
}

fn first_non_finite(values: &[f64]) -> Option<usize> {
    values.iter().position(|value| !value.is_finite())
}
