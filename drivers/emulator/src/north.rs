//! North's side of its bus.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use origami_north::CAMERAS;
use origami_north::bus::{Bus, Subscription, Topic};
use origami_north::schema::*;
use origami_north::wire::{self, ACTION_KEY, FINGERTIPS, OBSERVATION_KEY, TRUNK, span};
use origami_robot::Group;
use prost::Message;

use crate::emulator::Metronome;
use crate::network::{Network, Route};
use crate::pictures::{self, DEFORM_WIDTH, RAW_WIDTH, Spots};
use crate::world::{Device, NORMAL_AXIS, World};
use crate::{EMERGENCY_STOP_KEY, Error, Layout, NORTH_PORT, Settings};

/// The robot's clock starts here at every boot, which is years off, s since 1970.
const EPOCH: f64 = 1.7e9;
const ARM_ERROR: u32 = 0x21;
const TEMPERATURE: f64 = 40.0;

pub struct North {
    endpoint: String,
    has_hands: bool,
    /// Absent while the robot restarts.
    router: Option<Router>,
    observations: Metronome,
    frames: Metronome,
    /// The newest of each camera, and of each fingertip in the two grids.
    pictures: [Vec<Picture>; CAMERAS.len()],
    spots: Spots,
}

struct Router {
    observations: Topic,
    emergency_stop: Topic,
    actions: Receiver<Vec<u8>>,
    _subscription: Subscription,
    _bus: Bus,
}

impl Router {
    fn open(endpoint: &str) -> Result<Self, Error> {
        let (bus, (sender, actions)) = (Bus::listen(endpoint)?, mpsc::channel());
        Ok(Self {
            observations: bus.topic(OBSERVATION_KEY)?,
            emergency_stop: bus.topic(EMERGENCY_STOP_KEY)?,
            actions,
            _subscription: bus.subscribe(ACTION_KEY, move |bytes| drop(sender.send(bytes)))?,
            _bus: bus,
        })
    }
}

impl North {
    pub fn open(settings: Settings) -> Result<Self, Error> {
        let endpoint = format!("tcp/{}:{NORTH_PORT}", settings.address);
        Ok(Self {
            router: Some(Router::open(&endpoint)?),
            endpoint,
            has_hands: settings.layout == Layout::North,
            observations: Metronome::new(60),
            frames: Metronome::new(30),
            pictures: Default::default(),
            spots: Spots::default(),
        })
    }

    /// Puts on the network the actions that have come, and the messages that are due.
    pub fn step(&mut self, world: &mut World, network: &mut Network) -> Result<(), Error> {
        if !world.is_up(Device::North) {
            self.router = None;
            return Ok(());
        }
        let router = self.router.take().map_or_else(|| Router::open(&self.endpoint), Ok)?;
        for bytes in self.router.insert(router).actions.try_iter() {
            network.send(world, Route::Action, bytes);
        }
        if self.observations.is_due(world.now) {
            if self.frames.is_due(world.now) {
                self.photograph(world);
            }
            network.send(world, Route::Observation, self.observe(world).encode_to_vec());
            let stop = EmergencyStop { state: world.is_stopped.into() };
            network.send(world, Route::EmergencyStop, stop.encode_to_vec());
        }
        Ok(())
    }

    /// Completes a message's trip through the network.
    pub fn deliver(&self, world: &mut World, route: Route, bytes: Vec<u8>) {
        match (route, &self.router) {
            (Route::Observation, Some(router)) => router.observations.put(bytes),
            (Route::EmergencyStop, Some(router)) => router.emergency_stop.put(bytes),
            (Route::Action, Some(_)) => {
                Action::decode(&bytes[..]).into_iter().for_each(|action| self.obey(world, action));
            }
            _ => {}
        }
    }

    fn obey(&self, world: &mut World, action: Action) {
        let hand = |hand: Option<Hand>| hand.filter(|_| self.has_hands).map(|it| it.joints);
        let limbs = [
            (Group::LeftArm, action.left_arm.map(|arm| arm.joints)),
            (Group::RightArm, action.right_arm.map(|arm| arm.joints)),
            (Group::LeftHand, hand(action.left_hand)),
            (Group::RightHand, hand(action.right_hand)),
        ];
        for (group, joints) in limbs {
            let angles = joints.unwrap_or_default().angles;
            world.command(group, &angles.into_iter().map(f64::from).collect::<Vec<_>>());
        }
        let motors = action.trunk.unwrap_or_default().motors;
        let target = |joint| {
            let mut positions = motors.iter().filter(|motor| motor.command == "position");
            positions.find(|motor| wire::motor_joint(motor.id) == Some(joint)).map(|it| it.value)
        };
        for group in [Group::Body, Group::Neck] {
            world.command(group, &span(group).filter_map(target).collect::<Vec<_>>());
        }
    }

    fn photograph(&mut self, world: &mut World) {
        let header = header(world, world.now);
        for (camera, name) in CAMERAS.into_iter().enumerate() {
            if world.frozen.contains(name) {
                continue;
            }
            let mut grid = |width| {
                let force = |place| world.wrench(place)[NORMAL_AXIS];
                (0..FINGERTIPS).map(|place| self.spots.picture(width, force(place))).collect()
            };
            let jpegs: Vec<_> = match name {
                "tactile_deform" => grid(DEFORM_WIDTH),
                "tactile_raw" => grid(RAW_WIDTH),
                _ => world
                    .cameras
                    .frame(camera)
                    .iter()
                    .map(|it| pictures::compress(&it.image))
                    .collect(),
            };
            let picture = |jpeg| Picture { header: header.clone(), jpeg };
            self.pictures[camera] = jpegs.into_iter().map(picture).collect();
        }
    }

    fn observe(&self, world: &World) -> Observation {
        let limb = |group: Group| {
            let column = |values: &[f64]| values[span(group)].iter().map(|&it| it as f32).collect();
            let (angles, torques) = (column(&world.shown.joints), column(&world.shown.torques));
            let header = header(world, world.group_stamps[group as usize]);
            Hand { header, joints: Joints { angles, torques } }
        };
        let is_broken = world.conditions[Device::North as usize].is_broken;
        let arm = |group| {
            let Hand { header, joints } = limb(group);
            let error_code = if is_broken && group == Group::LeftArm { ARM_ERROR } else { 0 };
            Some(Arm { header, joints, error_code })
        };
        let motors = (1..).zip(TRUNK).map(|(id, joint)| {
            let stamp = header(world, world.group_stamps[world.robot.joints[joint].group as usize]);
            let (angle, stamp_ms) = (world.shown.joints[joint], stamp.time().as_millis() as i64);
            Motor { id, angle, stamp_ms, temperature: TEMPERATURE, ..Motor::default() }
        });
        let picture = |camera: usize, cell: usize| self.pictures[camera].get(cell).cloned();
        // In the order of the channels, which is the reverse of ours.
        let fingertips = (0..FINGERTIPS).rev().enumerate().map(|(channel, place)| {
            let [force, torque] = [0, 3].map(|first| {
                let [x, y, z] = [0, 1, 2].map(|axis| world.wrench(place)[first + axis] as f32);
                Vector { x, y, z }
            });
            let stamp = header(world, world.fingertip_stamps[place]);
            let (deform, raw) = (picture(4, place), picture(5, place));
            let header = Header { key: channel.to_string(), ..stamp };
            Fingertip { header, wrench: Some(Wrench { force, torque }), deform, raw }
        });
        let parts = Parts {
            left_arm: arm(Group::LeftArm),
            right_arm: arm(Group::RightArm),
            left_hand: self.has_hands.then(|| limb(Group::LeftHand)),
            right_hand: self.has_hands.then(|| limb(Group::RightHand)),
            fingertips: fingertips.filter(|_| self.has_hands).collect(),
            trunk: Trunk { motors: motors.collect(), stamp_ms: 0 },
        };
        let [head_left, head_right, wrist_left, wrist_right] =
            [0, 1, 2, 3].map(|it| picture(it, 0));
        let header = header(world, world.now);
        let vision = Vision { header, head_left, head_right, wrist_left, wrist_right };
        let mode = Some(Mode { operation: world.mode, ..Mode::default() });
        Observation { is_asleep: false, parts, vision, mode }
    }
}

/// The emulator's `time` on the robot's clock.
fn header(world: &World, time: Duration) -> Header {
    Header::at(
        Duration::from_secs_f64(EPOCH + world.clock_step) + world.uptime(Device::North, time),
    )
}
