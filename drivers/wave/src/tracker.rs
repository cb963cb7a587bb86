//! What is known of one hand, from its packets. It is told the time and does no I/O.

use std::time::{Duration, Instant};

use origami_link::{Feed, Inbox, Pulse, Reading};
use origami_robot::{BadFrames, Description, DeviceFault, FINGERTIP_AXES};

use crate::wire::{FINGERS, FaultCode, JointPacket, Serial, Side, Touch, WireError};

/// Enabling takes about 70 ms, and packets from before it may still be on their way.
const ENABLING: Duration = Duration::from_millis(400);
/// How long a hand that has stopped gets to say why, before the fault is reported without a reason.
const DIAGNOSIS: Duration = Duration::from_millis(100);

pub struct Tracker {
    serial: Serial,
    side: Side,
    reading: Reading,
    feed: Feed,
    joints: Pulse,
    fingertips: [Pulse; FINGERS],
    bad_joints: BadFrames,
    bad_touch: BadFrames,
    /// When we started the hand, if it should be running.
    pub started: Option<Instant>,
    /// When it was first seen to have stopped by itself.
    pub stopped: Option<Instant>,
    /// The hand's own fault.
    pub code: FaultCode,
    /// A fault that we found. It stands until a reset.
    pub trouble: Option<&'static str>,
    pub temperature: f32,
    /// Datagrams that were pieces of pictures.
    pub skipped: u64,
}

impl Tracker {
    pub fn new(hand: &Description, serial: Serial, side: Side) -> (Self, Inbox) {
        let reading = Reading::silent(hand);
        let (feed, inbox) = reading.channel();
        let tracker = Self {
            serial,
            side,
            reading,
            feed,
            joints: Pulse::default(),
            fingertips: Default::default(),
            bad_joints: BadFrames::default(),
            bad_touch: BadFrames::default(),
            started: None,
            stopped: None,
            code: FaultCode::default(),
            trouble: None,
            temperature: f32::NAN,
            skipped: 0,
        };
        (tracker, inbox)
    }

    pub fn take_joints(&mut self, bytes: &[u8], now: Instant) {
        let packet = JointPacket::decode(bytes).ok().filter(|JointPacket { header, .. }| {
            header.is_from_hand && (header.serial, header.side) == (self.serial, self.side)
        });
        self.bad_joints.count(packet.is_some());
        if let Some(JointPacket { header, angles, torques }) = packet
            && self.joints.accept(Duration::from_micros(header.stamp), now)
        {
            self.reading.state.joints.copy_from_slice(&angles.map(f64::from));
            self.reading.state.torques.copy_from_slice(&torques.map(f64::from));
            self.reading.groups[self.side.group() as usize] = self.joints.advanced();
            if !header.is_running && self.started.is_some_and(|started| now - started > ENABLING) {
                self.stopped.get_or_insert(now);
            }
            if self.stopped.is_some_and(|stopped| now - stopped > DIAGNOSIS) {
                self.trouble.get_or_insert("the hand has stopped or restarted by itself");
            }
        }
        self.publish();
    }

    pub fn take_touch(&mut self, bytes: &[u8], now: Instant) {
        let touch = match Touch::decode(bytes) {
            Err(WireError::Pictures) => return self.skipped += 1,
            touch => touch.ok(),
        };
        let on_finger = touch.and_then(|touch| {
            Some((touch, (0..FINGERS).find(|&finger| self.side.channel(finger) == touch.channel)?))
        });
        self.bad_touch.count(on_finger.is_some());
        if let Some((touch, finger)) = on_finger
            && self.fingertips[finger].accept(touch.stamp, now)
        {
            self.reading.state.tactile.as_chunks_mut::<FINGERTIP_AXES>().0[finger] =
                touch.wrench.map(f64::from);
            self.reading.fingertips[finger] = self.fingertips[finger].advanced();
        }
        self.publish();
    }

    /// Shows the control thread what has changed.
    pub fn publish(&mut self) {
        let own = self.code.is_serious().then(|| (self.code.0.into(), self.code.meaning()));
        let fault = own.or(self.trouble.map(|meaning| (0, meaning)));
        let (health, group) = (&mut self.reading.state.health, Some(self.side.group()));
        health.fault = fault.map(|(code, meaning)| DeviceFault { group, code, meaning });
        health.bad_frames = self.bad_joints.join(self.bad_touch);
        self.feed.publish(&self.reading);
    }
}
