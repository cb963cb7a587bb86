use std::time::{Duration, Instant};

use origami_robot::{Description, Group, Health, State, Time};

/// What a driver knows of its device: the values, and when each part last advanced.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Reading {
    /// Its time and ages are filled in when it is read.
    pub state: State,
    /// At `group as usize`.
    pub groups: [Option<Instant>; Group::ALL.len()],
    pub fingertips: Vec<Option<Instant>>,
    pub cameras: Vec<Option<Instant>>,
}

impl Reading {
    /// That of a device that has not been heard from.
    pub fn silent(device: &Description) -> Self {
        Self {
            state: State::zeroed(device),
            groups: Default::default(),
            fingertips: vec![None; device.fingertips.len()],
            cameras: vec![None; device.cameras.len()],
        }
    }

    /// Opens the path from a driver's threads to the control thread.
    pub fn channel(&self) -> (Feed, Inbox) {
        let (input, output) = triple_buffer::triple_buffer(self);
        (Feed(input), Inbox(output))
    }
}

/// How long ago a part advanced.
pub fn age(advanced: Option<Instant>, now: Instant) -> Duration {
    advanced.map_or(Health::NEVER, |advanced| now - advanced)
}

/// The driver's end of [`Reading::channel`].
pub struct Feed(triple_buffer::Input<Reading>);

impl Feed {
    /// Replaces what the control thread sees.
    pub fn publish(&mut self, reading: &Reading) {
        let next = self.0.input_buffer_mut();
        next.state.copy_from(&reading.state);
        next.groups = reading.groups;
        next.fingertips.copy_from_slice(&reading.fingertips);
        next.cameras.copy_from_slice(&reading.cameras);
        self.0.publish();
    }
}

/// The control thread's end of [`Reading::channel`].
pub struct Inbox(triple_buffer::Output<Reading>);

impl Inbox {
    /// Does the work of [`Robot::read`](origami_robot::Robot::read).
    pub fn read(&mut self, now: Time, state: &mut State) {
        let (reading, clock) = (self.0.read(), Instant::now());
        state.copy_from(&reading.state);
        state.time = now;
        let parts = reading.groups.iter().chain(&reading.fingertips).chain(&reading.cameras);
        for (slot, &advanced) in state.health.ages_mut().zip(parts) {
            *slot = age(advanced, clock);
        }
    }
}
