//! Several devices as one robot.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, thread};

use origami_emulator::{Remote, RemoteError};
use origami_link::{Access, Device, POLL, Worker};
use origami_north::North;
use origami_north::bus::BusError;
use origami_robot::{BadFrames, Calibration, DeviceFault, EmergencyStop, SourceError, State, Time};
use origami_robot::{Cameras, Description, FINGERTIP_AXES, Frame, Groups, Health, Outcome, Robot};

use super::RobotFile;
use super::roster::Share;
use crate::{CalibrationError, CalibrationFile};

/// The robot of a [`RobotFile`], with its devices open.
pub struct Assembly {
    /// What it gives as its [`calibration`](Robot::calibration).
    pub calibration: Option<Calibration>,
    /// Why it must not be driven. It reports this as a fault that no reset clears.
    pub objection: Option<&'static str>,
    description: Description,
    members: Vec<Member>,
    referee: Option<Referee>,
}

/// Pairs of places: a part's in the device, and in the robot.
type Wiring = Vec<(usize, usize)>;

struct Member {
    device: Box<dyn Device>,
    groups: Groups,
    joints: Wiring,
    fingertips: Wiring,
    cameras: Wiring,
    /// Both in the device's order.
    state: State,
    command: Vec<f64>,
}

/// Why a described robot cannot be opened.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum DeviceError {
    #[error(transparent)]
    Calibration(#[from] CalibrationError),
    #[error(transparent)]
    North(#[from] BusError),
    #[error(transparent)]
    Wave(#[from] origami_wave::Error),
    #[error(transparent)]
    Emulator(#[from] RemoteError),
    #[error(
        "the range or start that the description gives `{0}` is outside the device's own range"
    )]
    Range(String),
    #[error(
        "a hand's own tare would undo its fingertips' calibration, which tares by itself; remove \
         `tare` from the description"
    )]
    Tare,
    #[error("cannot start a thread: {0}")]
    Thread(#[from] io::Error),
}

impl RobotFile {
    /// Refuses a description whose fingertips cannot keep a calibration.
    pub fn check_tare(&self) -> Result<(), DeviceError> {
        let mut hands = self.wave.iter().flat_map(|(_, hands)| hands);
        if hands.any(|hand| hand.tare_port.is_some()) { Err(DeviceError::Tare) } else { Ok(()) }
    }

    /// Reads its calibration, if it has one, and refuses one that it cannot use.
    pub fn load_calibration(&self) -> Result<Option<Calibration>, DeviceError> {
        let Some(path) = &self.calibration else { return Ok(None) };
        let file = CalibrationFile::load(path, &self.identity(), &self.description)?;
        if !file.calibration.fingertips.is_empty() {
            self.check_tare()?;
        }
        Ok(Some(file.calibration))
    }

    /// Connects to the devices that the description names, and to nothing else. Nothing moves.
    pub fn open(&self, access: &Access) -> Result<Assembly, DeviceError> {
        let calibration = self.load_calibration()?;
        let remote = self.emulator.map(Remote::connect).transpose()?;
        let mut devices: Vec<Box<dyn Device>> = Vec::new();
        if let Some(settings) = &self.north {
            devices.push(Box::new(North::open(settings, access)?));
        }
        if let Some((listen, wanted)) = &self.wave {
            for hand in origami_wave::open(*listen, wanted, access)? {
                devices.push(Box::new(hand));
            }
        }
        let mut description = self.description.clone();
        let members = devices.into_iter().zip(&self.shares);
        let members = members.map(|(device, share)| Member::new(device, share, &mut description));
        let members = members.collect::<Result<_, _>>()?;
        let referee = remote.map(Referee::spawn).transpose()?;
        Ok(Assembly { description, calibration, objection: None, members, referee })
    }
}

impl Assembly {
    /// Follows the creases pressed on an emulator's bench. Hardware cannot tell.
    pub fn creases(&self) -> Option<impl Fn() -> usize + use<>> {
        let verdict = Arc::clone(&self.referee.as_ref()?.verdict);
        Some(move || verdict.creases.load(Ordering::Relaxed))
    }
}

impl Member {
    /// Narrows `robot`'s ranges to the device's.
    fn new(
        device: Box<dyn Device>,
        share: &Share,
        robot: &mut Description,
    ) -> Result<Self, DeviceError> {
        let own = device.description();
        let provided = own.joints.iter().enumerate().filter(|it| share.groups.contains(it.1.group));
        let joints: Wiring =
            provided.filter_map(|(at, it)| Some((at, robot.joint(&it.name)?))).collect();
        for &(from, to) in &joints {
            let (rated, joint) = (own.joints[from].limits, &mut robot.joints[to]);
            joint.limits.lower = joint.limits.lower.max(rated.lower);
            joint.limits.upper = joint.limits.upper.min(rated.upper);
            let range = joint.limits.lower..=joint.limits.upper;
            if range.is_empty() || joint.start.is_some_and(|start| !range.contains(&start)) {
                return Err(DeviceError::Range(joint.name.clone()));
            }
        }
        let wire = |from: &[String], to: &[String]| {
            let place = |names: &[String], name| names.iter().position(|it| it == name);
            share.sensors.iter().filter_map(|it| place(from, it).zip(place(to, it))).collect()
        };
        Ok(Self {
            groups: share.groups,
            joints,
            fingertips: wire(&own.fingertips, &robot.fingertips),
            cameras: wire(&own.cameras, &robot.cameras),
            state: State::zeroed(own),
            command: vec![0.0; own.joints.len()],
            device,
        })
    }

    fn read(&mut self, now: Time, whole: &mut State) {
        self.device.read(now, &mut self.state);
        let (part, health) = (&self.state, &mut whole.health);
        for &(from, to) in &self.joints {
            (whole.joints[to], whole.torques[to]) = (part.joints[from], part.torques[from]);
        }
        for group in self.groups.iter() {
            health.group_ages[group as usize] = part.health.group_ages[group as usize];
        }
        for &(from, to) in &self.fingertips {
            whole.tactile.as_chunks_mut::<FINGERTIP_AXES>().0[to] =
                part.tactile.as_chunks().0[from];
            health.fingertip_ages[to] = part.health.fingertip_ages[from];
        }
        for &(from, to) in &self.cameras {
            health.camera_ages[to] = part.health.camera_ages[from];
        }
        health.bad_frames = health.bad_frames.join(part.health.bad_frames);
        health.emergency_stop = health.emergency_stop.max(part.health.emergency_stop);
        health.fault = health.fault.or(part.health.fault);
    }
}

impl Robot for Assembly {
    fn description(&self) -> &Description {
        &self.description
    }

    fn calibration(&self) -> Option<&Calibration> {
        self.calibration.as_ref()
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        // Only North has cameras, so they all come from one member.
        let member = self.members.iter_mut().find(|member| !member.cameras.is_empty());
        Box::new(Rewired(member.map(|member| (member.device.cameras(), member.cameras.clone()))))
    }

    fn read(&mut self, now: Time, state: &mut State) {
        state.time = now;
        let Health { group_ages, bad_frames, emergency_stop, fault, .. } = &mut state.health;
        group_ages.fill(Health::NEVER);
        (*bad_frames, *emergency_stop) = (BadFrames::default(), EmergencyStop::Unobserved);
        *fault = self.objection.map(|meaning| DeviceFault { group: None, code: 0, meaning });
        self.members.iter_mut().for_each(|member| member.read(now, state));
    }

    fn engage(&mut self, groups: Groups) {
        for member in &mut self.members {
            member.device.engage(member.groups.iter().filter(|&it| groups.contains(it)).collect());
        }
    }

    fn write(&mut self, now: Time, command: &[f64]) {
        for member in &mut self.members {
            member.joints.iter().for_each(|&(to, from)| member.command[to] = command[from]);
            member.device.write(now, &member.command);
        }
    }

    fn reset(&mut self) {
        self.members.iter_mut().for_each(|member| member.device.reset());
    }

    fn outcome(&self) -> Option<Outcome> {
        let place = self.referee.as_ref()?.verdict.outcome.load(Ordering::Acquire);
        OUTCOMES[usize::from(place)]
    }
}

impl Device for Assembly {
    fn gauges(&self) -> Vec<(String, f64)> {
        self.members.iter().flat_map(|member| member.device.gauges()).collect()
    }
}

/// A device's cameras, by their places in the robot.
struct Rewired(Option<(Box<dyn Cameras>, Wiring)>);

impl Rewired {
    fn own(&self, cameras: &[usize]) -> Result<Vec<usize>, String> {
        let wiring = self.0.as_ref().map_or(&[][..], |(_, wiring)| wiring);
        let own = |&camera: &usize| {
            let pair = wiring.iter().find(|pair| pair.1 == camera);
            pair.map(|pair| pair.0).ok_or_else(|| format!("the robot has no camera {camera}"))
        };
        cameras.iter().map(own).collect()
    }
}

impl Cameras for Rewired {
    fn frame(&mut self, camera: usize) -> Result<Frame, SourceError> {
        Ok(self.frames(&[camera], None)?.remove(0))
    }

    fn frames(
        &mut self,
        cameras: &[usize],
        side: Option<usize>,
    ) -> Result<Vec<Frame>, SourceError> {
        let own = self.own(cameras)?;
        self.0.as_mut().map_or(Ok(Vec::new()), |(port, _)| port.frames(&own, side))
    }

    fn earlier(
        &mut self,
        cameras: &[usize],
        back: Duration,
        side: Option<usize>,
    ) -> Result<Vec<origami_robot::Image>, SourceError> {
        let own = self.own(cameras)?;
        self.0.as_mut().map_or(Ok(Vec::new()), |(port, _)| port.earlier(&own, back, side))
    }
}

const OUTCOMES: [Option<Outcome>; 3] = [None, Some(Outcome::Success), Some(Outcome::Failure)];

/// Asks an emulator how its task is going, which no wire protocol can say.
struct Referee {
    verdict: Arc<Verdict>,
    _poller: Worker,
}

#[derive(Default)]
struct Verdict {
    creases: AtomicUsize,
    /// A place in [`OUTCOMES`].
    outcome: AtomicU8,
}

impl Referee {
    fn spawn(mut remote: Remote) -> io::Result<Self> {
        let verdict = Arc::<Verdict>::default();
        let shared = Arc::clone(&verdict);
        let poller = Worker::spawn("referee", move || {
            if let Ok(status) = remote.inject("status") {
                let place = OUTCOMES.iter().position(|&it| it == status.outcome).unwrap_or(0);
                shared.creases.store(status.creases, Ordering::Relaxed);
                shared.outcome.store(place as u8, Ordering::Release);
            }
            thread::park_timeout(POLL);
        })?;
        Ok(Self { verdict, _poller: poller })
    }
}
