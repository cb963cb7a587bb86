//! The simulated robot, what its sensors show, and what has been done to it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use origami_north::wire::{FINGERTIPS, span};
use origami_robot::{Cameras, Description, FINGERTIP_AXES, Group, Robot, State, Time};
use origami_sim::{Progress, Simulator};

use crate::firmware::Firmware;
use crate::network::Impairment;
use crate::{Flaws, Imperfect, Status};

/// A group that has had no command for this long is resumed by the next.
const PAUSE: Duration = Duration::from_millis(300);
/// How long a device takes to restart.
const RESTART: Duration = Duration::from_millis(1500);
/// The axis along which a fingertip is pressed.
pub const NORMAL_AXIS: usize = 2;

/// A device with a link of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    North,
    LeftHand,
    RightHand,
}

/// What has been done to one device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Condition {
    pub is_cut: bool,
    pub is_broken: bool,
    /// When it last came up, or will.
    pub booted: Duration,
}

pub struct World {
    pub robot: Description,
    pub simulator: Imperfect,
    flaws: Flaws,
    /// The seed of the sheet, if there is one.
    pub sheet: Option<u64>,
    progress: Progress,
    pub cameras: Box<dyn Cameras>,
    start: Instant,
    /// When the present simulator began.
    origin: Duration,
    /// These three are in the devices' terms, flaws and all.
    home: Vec<f64>,
    targets: Vec<f64>,
    reading: State,
    commanded: [Duration; Group::ALL.len()],
    status: Status,

    /// The time of the last step.
    pub now: Duration,
    /// What the sensors show. A frozen part keeps its values and its stamp.
    pub shown: State,
    pub group_stamps: [Duration; Group::ALL.len()],
    pub fingertip_stamps: [Duration; FINGERTIPS],

    pub impairment: Impairment,
    pub frozen: BTreeSet<String>,
    pub conditions: [Condition; 3],
    pub firmware: [Firmware; 2],
    pub mode: i32,
    /// How far North's clock has been stepped, s.
    pub clock_step: f64,
    pub is_stopped: bool,
}

impl World {
    pub fn new(seed: u64, flaws: Flaws) -> Self {
        let (mut simulator, progress) = simulate(Some(seed), &flaws);
        let mut reading = State::zeroed(simulator.description());
        simulator.read(Time::ZERO, &mut reading);
        Self {
            robot: origami_north::describe(),
            cameras: simulator.cameras(),
            home: simulator.pose(),
            targets: simulator.pose(),
            simulator,
            flaws,
            sheet: Some(seed),
            progress,
            start: Instant::now(),
            origin: Duration::ZERO,
            shown: reading.clone(),
            reading,
            commanded: Default::default(),
            status: Status::default(),
            now: Duration::ZERO,
            group_stamps: Default::default(),
            fingertip_stamps: Default::default(),
            impairment: Impairment::default(),
            frozen: BTreeSet::new(),
            conditions: Default::default(),
            firmware: Default::default(),
            mode: 0,
            clock_step: 0.0,
            is_stopped: false,
        }
    }

    /// Starts again from the home pose, before the sheet that `seed` picks or before none.
    pub fn lay_sheet(&mut self, seed: Option<u64>) {
        (self.simulator, self.progress) = simulate(seed, &self.flaws);
        (self.cameras, self.sheet) = (self.simulator.cameras(), seed);
        self.origin = self.now;
        self.targets.clone_from(&self.home);
    }

    /// Catches up with the clock.
    pub fn step(&mut self) {
        self.now = self.start.elapsed();
        let time = Time::ZERO + (self.now - self.origin);
        self.simulator.write(time, &self.targets);
        self.simulator.read(time, &mut self.reading);
        for group in Group::ALL.into_iter().filter(|group| !self.frozen.contains(group.name())) {
            self.shown.joints[span(group)].copy_from_slice(&self.reading.joints[span(group)]);
            self.group_stamps[group as usize] = self.now;
        }
        for (place, name) in self.robot.fingertips.iter().enumerate() {
            if !self.frozen.contains(name) {
                let axes = place * FINGERTIP_AXES..(place + 1) * FINGERTIP_AXES;
                self.shown.tactile[axes.clone()].copy_from_slice(&self.reading.tactile[axes]);
                self.fingertip_stamps[place] = self.now;
            }
        }
    }

    /// What a fingertip shows.
    pub fn wrench(&self, place: usize) -> [f64; FINGERTIP_AXES] {
        self.shown.tactile.as_chunks().0[place]
    }

    /// Takes a group's targets as they come, as North does, unless they cannot be simulated.
    pub fn command(&mut self, group: Group, targets: &[f64]) {
        let is_usable =
            targets.len() == span(group).len() && targets.iter().all(|it| it.is_finite());
        if !is_usable || self.is_stopped {
            return;
        }
        if self.now - self.commanded[group as usize] > PAUSE {
            let gaps =
                targets.iter().zip(&self.reading.joints[span(group)]).map(|(a, b)| (a - b).abs());
            self.status.resume_gap = gaps.fold(self.status.resume_gap, f64::max);
        }
        self.commanded[group as usize] = self.now;
        self.status.commands += 1;
        self.targets[span(group)].copy_from_slice(targets);
    }

    /// Sends a device's joints home, as the pendant's standby does.
    pub fn go_home(&mut self, device: Device) {
        let groups: &[Group] = match device {
            Device::North => &[Group::LeftArm, Group::RightArm],
            Device::LeftHand => &[Group::LeftHand],
            Device::RightHand => &[Group::RightHand],
        };
        for &group in groups {
            self.targets[span(group)].copy_from_slice(&self.home[span(group)]);
        }
    }

    /// The device goes silent, and comes back at home with a new clock and its first settings.
    pub fn restart(&mut self, device: Device) {
        self.conditions[device as usize].booted = self.now + RESTART;
        self.go_home(device);
        if let Some(side) = (device as usize).checked_sub(1) {
            self.firmware[side] = Firmware::default();
        }
    }

    pub fn is_up(&self, device: Device) -> bool {
        self.now >= self.conditions[device as usize].booted
    }

    pub fn is_reachable(&self, device: Device) -> bool {
        self.is_up(device) && !self.conditions[device as usize].is_cut
    }

    /// How long the device had been up at `time`.
    pub fn uptime(&self, device: Device, time: Duration) -> Duration {
        time.saturating_sub(self.conditions[device as usize].booted)
    }

    pub fn status(&self) -> Status {
        let creases = self.progress.creases_done();
        Status { outcome: self.simulator.outcome(), sheet: self.sheet, creases, ..self.status }
    }
}

/// North at its home pose, before the sheet that `seed` picks or before none.
fn simulate(seed: Option<u64>, flaws: &Flaws) -> (Imperfect, Progress) {
    let mut simulator = Simulator::with_bench(seed.unwrap_or_default());
    if seed.is_none() {
        let mut home = State::zeroed(simulator.description());
        simulator.read(Time::ZERO, &mut home);
        simulator = Simulator::without_bench(&home.joints);
    }
    let progress = simulator.progress();
    (Imperfect::new(Box::new(simulator), flaws.clone()), progress)
}
