//! A Wave hand's side of its ports.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::sync::Mutex;
use std::time::Duration;
use std::{array, thread};

use origami_link::lock;
use origami_north::wire::span;
use origami_wave::wire::{self, FINGERS, FaultCode, Frame, Header, Heartbeat, JOINTS, JointPacket};
use origami_wave::wire::{Order, Serial, Side, Touch, TouchReply, TouchRequest, WireError};

use crate::emulator::Metronome;
use crate::network::{Network, Route};
use crate::world::{Device, World};
use crate::{Error, SERIALS, Settings};

/// Each is the left hand's, then the right's. Real hands both use the first control port.
pub const CONTROL_PORTS: [u16; 2] = [59999, 59989];
const COMMAND_PORTS: [u16; 2] = [50020, 50030];
const JOINT_PORTS: [u16; 2] = [50000, 50010];
const TOUCH_PORTS: [u16; 2] = [50011, 50001];

const ENABLING: Duration = Duration::from_millis(70);
const OVERHEATED_MOTOR: FaultCode = FaultCode(0x0343);
const TEMPERATURE: f32 = 35.0;

pub struct Hand {
    pub side: Side,
    address: Ipv4Addr,
    host: Ipv4Addr,
    socket: UdpSocket,
    sequence: u16,
    touch: Metronome,
    heartbeat: Metronome,
}

impl Hand {
    pub fn open(side: Side, Settings { address, host, .. }: Settings) -> Result<Self, Error> {
        let port = (address, COMMAND_PORTS[side as usize]).into();
        let socket =
            UdpSocket::bind(port).map_err(|cause| Error::Listen { address: port, cause })?;
        socket.set_nonblocking(true)?;
        let (touch, heartbeat) = (Metronome::new(30), Metronome::new(1));
        Ok(Self { side, address, host, socket, sequence: 0, touch, heartbeat })
    }

    /// Puts on the network the commands that have come, and the packets that are due.
    pub fn step(&mut self, world: &mut World, network: &mut Network) {
        let (side, index, device) = (self.side, self.side as usize, Device::from(self.side));
        let mut buffer = [0; 2048];
        while let Ok((length, sender)) = self.socket.recv_from(&mut buffer) {
            if sender.ip() == self.host {
                network.send(world, Route::ToHand(side), buffer[..length].into());
            }
        }
        let firmware = &mut world.firmware[index];
        if world.conditions[device as usize].is_broken {
            (firmware.is_running, firmware.fault) = (false, OVERHEATED_MOTOR);
        }

        let (firmware, header) = (&world.firmware[index], self.header(world));
        let mut send =
            |port, bytes: &[u8]| network.send(world, Route::FromHand(side, port), bytes.into());
        if firmware.is_streaming {
            let angles = array::from_fn(|it| world.shown.joints[span(side.group())][it] as f32);
            send(
                JOINT_PORTS[index],
                &JointPacket { header, angles, torques: [0.0; JOINTS] }.encode(),
            );
        }
        if self.touch.is_due(world.now) {
            for (finger, zero) in firmware.zeros.iter().enumerate() {
                let place = index * FINGERS + finger;
                let touch = Touch {
                    channel: side.channel(finger),
                    frame: self.touch.count as u16,
                    stamp: world.uptime(device, world.fingertip_stamps[place]),
                    wrench: array::from_fn(|axis| (world.wrench(place)[axis] - zero[axis]) as f32),
                };
                send(TOUCH_PORTS[index], &touch.encode());
            }
        }
        if self.heartbeat.is_due(world.now) {
            let beat = Heartbeat {
                header,
                address: self.address,
                host: self.host,
                joint_port: JOINT_PORTS[index],
                touch_port: TOUCH_PORTS[index],
                command_port: COMMAND_PORTS[index],
                control_port: CONTROL_PORTS[index],
                temperature: TEMPERATURE,
                fault: firmware.fault,
                has_touch: true,
            };
            send(Heartbeat::PORT, &beat.encode());
        }
    }

    pub fn emit(&self, port: u16, bytes: &[u8]) {
        // Nobody may be listening yet.
        let _ = self.socket.send_to(bytes, (self.host, port));
    }

    /// Follows a command, or drops it without a word as a real hand does.
    pub fn obey(&self, world: &mut World, bytes: &[u8]) {
        let Ok(JointPacket { header, angles, .. }) = JointPacket::decode(bytes) else { return };
        let (firmware, group) = (&world.firmware[self.side as usize], self.side.group());
        let is_following = firmware.is_running && firmware.mode == wire::POSITION_MODE;
        let is_ours =
            !header.is_from_hand && (header.side, header.source) == (self.side, firmware.source);
        if is_following && is_ours && angles.iter().all(|angle| angle.is_finite()) {
            let limits = world.robot.joints[span(group)].iter().map(|joint| joint.limits);
            let targets =
                limits.zip(angles).map(|(it, angle)| f64::from(angle).clamp(it.lower, it.upper));
            world.command(group, &targets.collect::<Vec<_>>());
        }
    }

    fn header(&mut self, world: &World) -> Header {
        let firmware = &world.firmware[self.side as usize];
        let stamp = world.uptime(self.side.into(), world.group_stamps[self.side.group() as usize]);
        self.sequence = self.sequence.wrapping_add(1);
        Header {
            is_from_hand: true,
            serial: Serial::new(SERIALS[self.side as usize]).expect("the serials are short"),
            side: self.side,
            source: firmware.source,
            mode: firmware.mode,
            is_running: firmware.is_running,
            sequence: self.sequence,
            stamp: stamp.as_micros() as u64,
        }
    }
}

/// Answers control frames until the client leaves or the hand cannot be reached.
pub fn serve_control(
    mut stream: TcpStream,
    world: &Mutex<World>,
    side: Side,
) -> Result<(), WireError> {
    loop {
        let request = Frame::read(&stream)?;
        if request.order == Order::SET_RUNNING && request.payload == [1] {
            thread::sleep(ENABLING);
        }
        let mut world = lock(world);
        if !world.is_reachable(side.into()) {
            return Ok(());
        }
        let reply = world.firmware[side as usize].answer(side, request);
        drop(world);
        stream.write_all(&reply.encode())?;
    }
}

/// Answers one request on the fingertips' port.
pub fn serve_touch(stream: TcpStream, world: &Mutex<World>, side: Side) -> Result<(), WireError> {
    let mut reply = TouchReply { ret_code: 1, msg: "only a tare is emulated".into() };
    if wire::read_message::<TouchRequest>(&stream)? == TouchRequest::tare() {
        let mut world = lock(world);
        let zeros = array::from_fn(|finger| world.wrench(side as usize * FINGERS + finger));
        world.firmware[side as usize].zeros = zeros;
        reply = TouchReply { ret_code: 0, msg: String::new() };
    }
    wire::write_message(&stream, &reply)
}
