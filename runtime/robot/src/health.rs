use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Description, Group};

/// How far a [`State`](crate::State) can be trusted.
///
/// A part's age is the time since its own stamp last advanced, on our monotonic clock. A device
/// that repeats an old sample therefore ages like one that is silent, whatever its own clock says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// The age of each group's angles and torques, at `group as usize`. Groups that the robot does
    /// not have are ignored.
    #[serde(rename = "group_ages_ns", with = "crate::stored::ages")]
    pub group_ages: [Duration; Group::ALL.len()],
    /// The age of each fingertip's reading.
    #[serde(rename = "fingertip_ages_ns", with = "crate::stored::ages")]
    pub fingertip_ages: Vec<Duration>,
    /// The age of each camera's newest frame.
    #[serde(rename = "camera_ages_ns", with = "crate::stored::ages")]
    pub camera_ages: Vec<Duration>,
    /// Messages that could not be decoded.
    pub bad_frames: BadFrames,
    /// The emergency stop, which software only observes.
    pub emergency_stop: EmergencyStop,
    /// What a device reports. A driver repeats it for as long as it stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<DeviceFault>,
}

impl Health {
    /// The age of a part that has not been heard from.
    pub const NEVER: Duration = Duration::MAX;

    /// That of a robot that has not been heard from.
    pub fn silent(robot: &Description) -> Self {
        Self {
            group_ages: [Self::NEVER; Group::ALL.len()],
            fingertip_ages: vec![Self::NEVER; robot.fingertips.len()],
            camera_ages: vec![Self::NEVER; robot.cameras.len()],
            bad_frames: BadFrames::default(),
            emergency_stop: EmergencyStop::Unobserved,
            fault: None,
        }
    }

    /// The ages of the groups, the fingertips and the cameras, in that order.
    pub fn ages(&self) -> impl Iterator<Item = &Duration> {
        self.group_ages.iter().chain(&self.fingertip_ages).chain(&self.camera_ages)
    }

    /// The same as [`ages`](Self::ages), for writing.
    pub fn ages_mut(&mut self) -> impl Iterator<Item = &mut Duration> {
        self.group_ages.iter_mut().chain(&mut self.fingertip_ages).chain(&mut self.camera_ages)
    }

    /// Says that every part has just been measured.
    pub fn refresh(&mut self) {
        self.ages_mut().for_each(|age| *age = Duration::ZERO);
    }

    /// Copies the health of the same robot without allocating.
    pub fn copy_from(&mut self, other: &Self) {
        self.ages_mut().zip(other.ages()).for_each(|(age, other)| *age = *other);
        self.bad_frames = other.bad_frames;
        self.emergency_stop = other.emergency_stop;
        self.fault = other.fault;
    }
}

/// Counts of messages that could not be decoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadFrames {
    /// Since the robot was opened.
    pub total: u64,
    /// Since the last good one, on the link where that is most.
    pub in_a_row: u32,
}

impl BadFrames {
    /// Counts one message of one link.
    pub fn count(&mut self, is_good: bool) {
        self.total += u64::from(!is_good);
        self.in_a_row = if is_good { 0 } else { self.in_a_row.saturating_add(1) };
    }

    /// The counts of two links together.
    pub fn join(self, other: Self) -> Self {
        Self { total: self.total + other.total, in_a_row: self.in_a_row.max(other.in_a_row) }
    }
}

/// What is known of the emergency stop. Of several, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EmergencyStop {
    /// The driver cannot see it. Arming says so.
    Unobserved,
    /// The robot may move.
    Released,
    /// The robot must not move.
    Pressed,
}

/// A device's own reason why it cannot be driven. Warnings are not faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceFault {
    /// The part that it concerns, unless that is the whole robot.
    pub group: Option<Group>,
    /// The device's own code, or 0 if there is none.
    pub code: u32,
    /// What it means, such as "a motor is too hot". No decision depends on it.
    #[serde(skip_deserializing)]
    pub meaning: &'static str,
}
