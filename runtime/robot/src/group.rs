use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A part of a robot that moves as a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Group {
    LeftArm,
    LeftHand,
    RightArm,
    RightHand,
    Body,
    Neck,
}

impl Group {
    /// Every group, each at the index `group as usize`.
    pub const ALL: [Self; 6] =
        [Self::LeftArm, Self::LeftHand, Self::RightArm, Self::RightHand, Self::Body, Self::Neck];

    /// Its name in descriptions, flags and messages.
    pub fn name(self) -> &'static str {
        ["left_arm", "left_hand", "right_arm", "right_hand", "body", "neck"][self as usize]
    }

    /// How far a test or a calibration moves its joints, rad.
    pub fn test_reach(self) -> f64 {
        match self {
            Self::LeftHand | Self::RightHand => 0.1,
            Self::LeftArm | Self::RightArm | Self::Neck => 0.05,
            Self::Body => 0.02,
        }
    }
}

impl fmt::Display for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Group {
    type Err = UnknownGroup;

    fn from_str(name: &str) -> Result<Self, UnknownGroup> {
        let spelled = name.to_lowercase().replace('-', "_");
        let group = Self::ALL.into_iter().find(|group| group.name() == spelled);
        group.ok_or_else(|| UnknownGroup(name.into()))
    }
}

/// A name that is no [`Group`]'s.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no group `{0}`; the groups are {all}", all = Group::ALL.map(Group::name).join(", "))]
pub struct UnknownGroup(pub String);

/// A set of [`Group`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Group>", into = "Vec<Group>")]
pub struct Groups(u8);

impl Groups {
    /// No group.
    pub const NONE: Self = Self(0);
    /// Every group.
    pub const ALL: Self = Self((1 << Group::ALL.len()) - 1);

    /// Whether `group` is in the set.
    pub fn contains(self, group: Group) -> bool {
        self.0 & 1 << group as u8 != 0
    }

    /// The members, in the order of [`Group::ALL`].
    pub fn iter(self) -> impl Iterator<Item = Group> {
        Group::ALL.into_iter().filter(move |&group| self.contains(group))
    }
}

impl FromIterator<Group> for Groups {
    fn from_iter<I: IntoIterator<Item = Group>>(groups: I) -> Self {
        Self(groups.into_iter().fold(0, |bits, group| bits | 1 << group as u8))
    }
}

impl From<Vec<Group>> for Groups {
    fn from(groups: Vec<Group>) -> Self {
        groups.into_iter().collect()
    }
}

impl From<Groups> for Vec<Group> {
    fn from(groups: Groups) -> Self {
        groups.iter().collect()
    }
}
