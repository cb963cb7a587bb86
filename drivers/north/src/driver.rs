//! North as a [`Robot`].

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use origami_link::{Access, Device, Inbox, Outbox, Stream, lock};
use origami_robot::{Cameras, Description, Groups, Robot, State, Time};

use crate::bus::{Bus, BusError, Subscription};
use crate::cameras::Viewer;
use crate::tracker::{Latch, Tracker};
use crate::wire::{self, ACTION_KEY, OBSERVATION_KEY};
use crate::{Settings, describe};

/// A connection to the robot.
pub struct North {
    description: Description,
    inbox: Inbox,
    /// Absent if we only listen.
    outbox: Option<Outbox>,
    latch: Arc<Latch>,
    tracker: Arc<Mutex<Tracker>>,
    _subscriptions: Vec<Subscription>,
    _bus: Bus,
}

impl North {
    /// Connects and subscribes. Nothing is published before the first write.
    pub fn open(settings: &Settings, access: &Access) -> Result<Self, BusError> {
        let description = describe();
        let (tracker, inbox) = Tracker::new(&description, settings.groups);
        let latch = Arc::clone(&tracker.latch);
        let tracker = Arc::new(Mutex::new(tracker));
        let bus = Bus::connect(&settings.endpoint)?;

        let subscribe = |key, stream, take: fn(&mut Tracker, Vec<u8>)| {
            let (tracker, tap) = (Arc::clone(&tracker), access.tap.clone());
            bus.subscribe(key, move |bytes| {
                tap.show(stream, &bytes);
                take(&mut lock(&tracker), bytes);
            })
        };
        let mut subscriptions =
            vec![subscribe(OBSERVATION_KEY, Stream::NorthObservation, |tracker, bytes| {
                tracker.take_observation(bytes.into(), Instant::now());
            })?];
        if let Some(key) = &settings.emergency_stop {
            subscriptions.push(subscribe(key, Stream::NorthEmergencyStop, |tracker, bytes| {
                tracker.take_emergency_stop(&bytes);
            })?);
        }

        let mut outbox = None;
        if access.may_send {
            let (topic, latch) = (bus.topic(ACTION_KEY)?, Arc::clone(&latch));
            outbox = Some(Outbox::spawn("north actions", description.joints.len(), move |it| {
                if latch.fault().is_none() {
                    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                    topic.put(wire::encode_action(it.groups, &it.targets, time));
                }
            })?);
        }
        let (_subscriptions, _bus) = (subscriptions, bus);
        Ok(Self { description, inbox, outbox, latch, tracker, _subscriptions, _bus })
    }
}

impl Robot for North {
    fn description(&self) -> &Description {
        &self.description
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        Box::new(Viewer(Arc::clone(&lock(&self.tracker).album)))
    }

    fn read(&mut self, now: Time, state: &mut State) {
        self.inbox.read(now, state);
        state.health.fault = self.latch.fault().or(state.health.fault);
    }

    fn engage(&mut self, groups: Groups) {
        self.latch.is_engaged.store(groups != Groups::NONE, Ordering::Release);
        self.outbox.iter_mut().for_each(|outbox| outbox.engage(groups));
    }

    fn write(&mut self, _: Time, command: &[f64]) {
        // The sender checks too, but a reset could clear the fault before it looks.
        if self.latch.fault().is_none() {
            self.outbox.iter_mut().for_each(|outbox| outbox.write(command));
        }
    }

    fn reset(&mut self) {
        // Only a new go may publish again: the targets from before the fault are out of date.
        if self.latch.fault().is_some() {
            self.engage(Groups::NONE);
        }
        self.latch.clear();
    }
}

impl Device for North {
    fn gauges(&self) -> Vec<(String, f64)> {
        vec![("hottest trunk motor, °C".into(), lock(&self.tracker).temperature)]
    }
}
