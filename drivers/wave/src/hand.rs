//! One hand as a [`Robot`].

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};
use std::{array, thread};

use origami_link::{Access, Device, Inbox, Outbox, POLL, Stream, Worker, lock};
use origami_robot::{Cameras, Description, DeviceFault, Frame, Groups};
use origami_robot::{Robot, SourceError, State, Time};

use crate::client::{self, Client};
use crate::discovery::{Port, bind, control_address};
use crate::keeper::{Keeper, Requests};
use crate::tracker::Tracker;
use crate::wire::{FINGERS, Header, Heartbeat, JOINTS, JointPacket, Side, parameter};
use crate::wire::{POSITION_MODE, SDK_SOURCE};
use crate::{Error, Wanted};

/// The rate at which the vendor's samples command a hand.
const CONTROL_RATE_HZ: f64 = 100.0;
/// After a silence this long the hand may have missed so many commands that the next is a jump.
const SILENCE: Duration = Duration::from_millis(250);

/// One of North's hands by itself, with the limits of its URDF.
pub fn describe(side: Side) -> Description {
    let mut north = Description::north();
    north.joints.retain(|joint| joint.group == side.group());
    Description {
        name: side.group().name().into(),
        control_rate_hz: CONTROL_RATE_HZ,
        fingertips: north.fingertips[side as usize * FINGERS..][..FINGERS].into(),
        cameras: Vec::new(),
        ..north
    }
}

/// A hand that has been found. It is started when it is first engaged, and is left holding its last
/// target, since stopping it would drop whatever it grips.
pub struct Hand {
    description: Description,
    side: Side,
    inbox: Inbox,
    tracker: Arc<Mutex<Tracker>>,
    /// Absent if we only listen.
    sending: Option<Sending>,
    listeners: Vec<Arc<Worker>>,
}

struct Sending {
    outbox: Outbox,
    requests: Arc<Requests>,
    keeper: Worker,
    is_engaged: bool,
    /// Whether the hand fell silent while it was engaged. Nothing is sent until a reset and a go.
    was_silent: bool,
}

impl Hand {
    pub(crate) fn open(
        wanted: &Wanted,
        beat: &Heartbeat,
        host: Ipv4Addr,
        access: &Access,
    ) -> Result<Self, Error> {
        let mut description = describe(wanted.side);
        let (mut tracker, inbox) = Tracker::new(&description, wanted.serial, wanted.side);
        (tracker.temperature, tracker.code) = (beat.temperature, beat.fault);
        tracker.publish();
        let tracker = Arc::new(Mutex::new(tracker));

        let listen = |port, stream: Stream, take: fn(&mut Tracker, &[u8], Instant)| {
            let port = Port::bind(SocketAddrV4::new(host, port), stream, &access.tap)?;
            let (tracker, hand) = (Arc::clone(&tracker), beat.address);
            Ok::<_, Error>(Arc::new(Worker::spawn(stream.name(), move || {
                port.receive(|bytes, sender| {
                    (sender.ip() == hand).then(|| take(&mut lock(&tracker), bytes, Instant::now()))
                });
            })?))
        };
        let listeners = vec![
            listen(beat.joint_port, Stream::WaveJoints, Tracker::take_joints)?,
            listen(beat.touch_port, Stream::WaveTouch, Tracker::take_touch)?,
        ];
        let mut sending = None;
        if access.may_send {
            prepare(wanted, beat, &mut description)?;
            sending = Some(Sending::start(wanted, beat, host, &tracker)?);
        }
        Ok(Self { description, side: wanted.side, inbox, tracker, sending, listeners })
    }

    pub(crate) fn tracker(&self) -> Arc<Mutex<Tracker>> {
        Arc::clone(&self.tracker)
    }

    /// Keeps a listener that the hands share alive for as long as this one.
    pub(crate) fn keep(&mut self, listener: Arc<Worker>) {
        self.listeners.push(listener);
    }
}

/// Narrows the description to the hand's own limits, and gets its streams ready. Nothing moves.
fn prepare(wanted: &Wanted, beat: &Heartbeat, description: &mut Description) -> Result<(), Error> {
    let client = Client::connect(control_address(beat), wanted.serial)?;
    let (lowers, uppers) =
        (client.per_joint(parameter::LOWER)?, client.per_joint(parameter::UPPER)?);
    for ((joint, lower), upper) in description.joints.iter_mut().zip(lowers).zip(uppers) {
        let limits = &mut joint.limits;
        limits.lower = limits.lower.max(lower.into());
        limits.upper = limits.upper.min(upper.into());
        let are_radians = [lower, upper].iter().all(|end| end.abs() < std::f32::consts::TAU);
        if !are_radians || limits.lower >= limits.upper {
            return Err(Error::Limits { joint: joint.name.clone(), lower, upper });
        }
    }
    // A faulted hand refuses settings. It gets this one with the reset.
    if !beat.fault.is_serious() {
        client.stream_joints()?;
    }
    wanted.tare_port.map_or(Ok(()), |port| client::tare((beat.address, port).into()))
}

impl Sending {
    fn start(
        wanted: &Wanted,
        beat: &Heartbeat,
        host: Ipv4Addr,
        tracker: &Arc<Mutex<Tracker>>,
    ) -> Result<Self, Error> {
        let socket = bind(SocketAddrV4::new(host, 0))?;
        let address = (beat.address, beat.command_port);
        let (source, mode) = (SDK_SOURCE, POSITION_MODE);
        let mut header =
            Header { is_from_hand: false, source, mode, is_running: true, ..beat.header };
        let outbox = Outbox::spawn("wave commands", JOINTS, move |command| {
            header.sequence = header.sequence.wrapping_add(1);
            header.stamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
            let angles = array::from_fn(|joint| command.targets[joint] as f32);
            let packet = JointPacket { header, angles, torques: [0.0; JOINTS] };
            // A command that cannot be sent is like one that is lost: it shows as tracking error.
            let _ = socket.send_to(&packet.encode(), address);
        })?;

        let requests = Arc::<Requests>::default();
        let mut keeper = Keeper {
            wanted: *wanted,
            address: control_address(beat),
            tracker: Arc::clone(tracker),
            requests: Arc::clone(&requests),
            is_configured: false,
        };
        let keeper = Worker::spawn("wave control", move || {
            thread::park_timeout(POLL / 2);
            keeper.step();
        })?;
        Ok(Self { outbox, requests, keeper, is_engaged: false, was_silent: false })
    }
}

impl Robot for Hand {
    fn description(&self) -> &Description {
        &self.description
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        Box::new(NoCameras)
    }

    fn read(&mut self, now: Time, state: &mut State) {
        self.inbox.read(now, state);
        let Some(sending) = &mut self.sending else { return };
        let group = self.side.group();
        if state.health.group_ages[group as usize] > SILENCE {
            if sending.is_engaged {
                sending.was_silent = true;
                sending.outbox.engage(Groups::NONE);
            }
        } else if sending.was_silent {
            let meaning = "the hand was silent and may have missed commands";
            state.health.fault.get_or_insert(DeviceFault { group: Some(group), code: 0, meaning });
        }
    }

    fn engage(&mut self, groups: Groups) {
        let Some(sending) = &mut self.sending else { return };
        sending.is_engaged = groups.contains(self.side.group()) && !sending.was_silent;
        sending.outbox.engage(if sending.is_engaged { groups } else { Groups::NONE });
        sending.requests.start.store(sending.is_engaged, Ordering::Release);
        sending.keeper.wake();
    }

    fn write(&mut self, _: Time, command: &[f64]) {
        if let Some(sending) = &mut self.sending {
            sending.outbox.write(command);
        }
    }

    fn reset(&mut self) {
        if let Some(Sending { requests, keeper, was_silent, .. }) = &mut self.sending {
            *was_silent = false;
            requests.reset.store(true, Ordering::Release);
            keeper.wake();
        }
    }
}

impl Device for Hand {
    fn gauges(&self) -> Vec<(String, f64)> {
        let (tracker, name) = (lock(&self.tracker), self.side.group());
        vec![
            (format!("{name} temperature, °C"), tracker.temperature.into()),
            (format!("{name} picture datagrams skipped"), tracker.skipped as f64),
        ]
    }
}

struct NoCameras;

impl Cameras for NoCameras {
    fn frame(&mut self, _: usize) -> Result<Frame, SourceError> {
        Err("a hand has no cameras".into())
    }
}
