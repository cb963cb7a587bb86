//! What is known of the robot, from its messages. It is told the time and does no I/O.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use origami_link::{Feed, Inbox, Pulse, Reading, lock};
use origami_robot::{Description, DeviceFault, EmergencyStop, FINGERTIP_AXES, Group, Groups};

use crate::cameras::{Album, DEFORM, RAW};
use crate::schema::{Mode, Observation, Parts, Wrench};
use crate::wire::{self, FINGERTIPS, span};

/// After a silence this long the robot may have restarted, and stand anywhere.
const SILENCE: Duration = Duration::from_secs(1);

/// The faults that stop our publishing until a reset.
#[derive(Default)]
pub struct Latch {
    has_changed_mode: AtomicBool,
    was_silent: AtomicBool,
    /// Silence is harmless while we send nothing, since a go starts from the measured pose.
    pub is_engaged: AtomicBool,
}

impl Latch {
    pub fn fault(&self) -> Option<DeviceFault> {
        let causes = [
            (&self.has_changed_mode, "the robot's mode changed, so the pendant may be moving it"),
            (&self.was_silent, "the robot was silent and may have restarted"),
        ];
        let (_, meaning) = causes.into_iter().find(|(flag, _)| flag.load(Ordering::Acquire))?;
        Some(DeviceFault { group: None, code: 0, meaning })
    }

    pub fn clear(&self) {
        self.has_changed_mode.store(false, Ordering::Release);
        self.was_silent.store(false, Ordering::Release);
    }
}

pub struct Tracker {
    /// Each joint's.
    groups: Vec<Group>,
    /// The groups whose faults concern us.
    used: Groups,
    reading: Reading,
    feed: Feed,
    /// One for each joint, since the trunk's motors have a stamp each.
    joints: Vec<Pulse>,
    faults: Vec<Option<DeviceFault>>,
    fingertips: [Pulse; FINGERTIPS],
    mode: Option<(Mode, bool)>,
    heard: Option<Instant>,
    pub album: Arc<Mutex<Album>>,
    pub latch: Arc<Latch>,
    /// That of the hottest motor in the trunk, °C.
    pub temperature: f64,
}

impl Tracker {
    pub fn new(robot: &Description, used: Groups) -> (Self, Inbox) {
        let reading = Reading::silent(robot);
        let (feed, inbox) = reading.channel();
        let tracker = Self {
            groups: robot.joints.iter().map(|joint| joint.group).collect(),
            used,
            reading,
            feed,
            joints: vec![Pulse::default(); robot.joints.len()],
            faults: vec![None; robot.joints.len()],
            fingertips: Default::default(),
            mode: None,
            heard: None,
            album: Arc::new(Mutex::new(Album::new())),
            latch: Arc::default(),
            temperature: f64::NAN,
        };
        (tracker, inbox)
    }

    pub fn take_observation(&mut self, bytes: Bytes, now: Instant) {
        let observation = wire::decode_observation(bytes);
        self.reading.state.health.bad_frames.count(observation.is_ok());
        if let Ok(observation) = observation {
            self.watch_mode(&observation, now);
            self.take_limbs(&observation.parts, now);
            self.take_trunk(&observation.parts, now);
            self.take_touch(&observation.parts, now);
            self.take_pictures(&observation, now);
            for group in Group::ALL {
                self.reading.groups[group as usize] = Pulse::oldest(&self.joints[span(group)]);
            }
            let mut joints = self.used.iter().flat_map(span);
            self.reading.state.health.fault = joints.find_map(|joint| self.faults[joint]);
        }
        self.feed.publish(&self.reading);
    }

    /// A message on the emergency stop's key that cannot be read counts as pressed.
    pub fn take_emergency_stop(&mut self, bytes: &[u8]) {
        let stop = wire::decode_emergency_stop(bytes).unwrap_or(EmergencyStop::Pressed);
        self.reading.state.health.emergency_stop = stop;
        self.feed.publish(&self.reading);
    }

    fn watch_mode(&mut self, observation: &Observation, now: Instant) {
        let was_silent = self.heard.replace(now).is_some_and(|heard| now - heard > SILENCE);
        if was_silent && self.latch.is_engaged.load(Ordering::Acquire) {
            self.latch.was_silent.store(true, Ordering::Release);
        }
        let last = self.mode.map(|(mode, _)| mode);
        let mode = (observation.mode.or(last).unwrap_or_default(), observation.is_asleep);
        if self.mode.replace(mode).is_some_and(|before| before != mode) {
            self.latch.has_changed_mode.store(true, Ordering::Release);
        }
    }

    fn take_limbs(&mut self, parts: &Parts, now: Instant) {
        for (group, header, joints) in wire::limbs(parts) {
            let code = match group {
                Group::LeftArm => parts.left_arm.as_ref().map(|arm| arm.error_code),
                Group::RightArm => parts.right_arm.as_ref().map(|arm| arm.error_code),
                _ => None,
            };
            let error =
                code.filter(|&code| code != 0).map(|code| (code, "the arm reports an error"));
            for (index, (joint, &angle)) in span(group).zip(&joints.angles).enumerate() {
                let torque = joints.torques.get(index).copied().unwrap_or_default();
                self.take_joint(joint, [angle, torque].map(f64::from), error, header.time(), now);
            }
        }
    }

    fn take_trunk(&mut self, parts: &Parts, now: Instant) {
        self.temperature = f64::NAN;
        for motor in &parts.trunk.motors {
            let Some(joint) = wire::motor_joint(motor.id) else { continue };
            let stamp_ms = if motor.stamp_ms == 0 { parts.trunk.stamp_ms } else { motor.stamp_ms };
            let stamp = Duration::from_millis(stamp_ms.cast_unsigned());
            let has_error = motor.is_error || motor.faults != 0;
            let error = has_error.then_some((motor.faults, "a motor reports an error"));
            self.take_joint(joint, [motor.angle, motor.torque], error, stamp, now);
            self.temperature = self.temperature.max(motor.temperature);
        }
    }

    fn take_joint(
        &mut self,
        joint: usize,
        [angle, torque]: [f64; 2],
        error: Option<(u32, &'static str)>,
        stamp: Duration,
        now: Instant,
    ) {
        let is_new = self.joints[joint].accept(stamp, now);
        if is_new {
            (self.reading.state.joints[joint], self.reading.state.torques[joint]) = (angle, torque);
        }
        // An error counts even from a part that has frozen, but only a new sample lifts it.
        if is_new || error.is_some() {
            let group = Some(self.groups[joint]);
            let fault = |(code, meaning)| DeviceFault { group, code, meaning };
            self.faults[joint] = error.map(fault);
        }
    }

    fn take_touch(&mut self, parts: &Parts, now: Instant) {
        for fingertip in &parts.fingertips {
            if let Some(place) = wire::fingertip(&fingertip.header.key)
                && let Some(Wrench { force, torque }) = fingertip.wrench
                && self.fingertips[place].accept(fingertip.header.time(), now)
            {
                self.reading.state.tactile.as_chunks_mut::<FINGERTIP_AXES>().0[place] =
                    [force.x, force.y, force.z, torque.x, torque.y, torque.z].map(f64::from);
                self.reading.fingertips[place] = self.fingertips[place].advanced();
            }
        }
    }

    fn take_pictures(&mut self, Observation { vision, parts, .. }: &Observation, now: Instant) {
        let mut album = lock(&self.album);
        let eyes = [&vision.head_left, &vision.head_right, &vision.wrist_left, &vision.wrist_right];
        for (camera, picture) in eyes.into_iter().enumerate() {
            picture.iter().for_each(|it| album.file((camera, 0), it, &vision.header, now));
        }
        for fingertip in &parts.fingertips {
            let Some(place) = wire::fingertip(&fingertip.header.key) else { continue };
            for (grid, picture) in [(DEFORM, &fingertip.deform), (RAW, &fingertip.raw)] {
                picture.iter().for_each(|it| album.file((grid, place), it, &fingertip.header, now));
            }
        }
        for (camera, advanced) in self.reading.cameras.iter_mut().enumerate() {
            *advanced = album.advanced(camera);
        }
    }
}
