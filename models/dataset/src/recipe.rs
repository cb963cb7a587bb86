//! What statistics are taken of.

use std::num::NonZeroUsize;
use std::str::FromStr;

use origami_robot::{Description, Group};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::info::{self, Feature};

/// The state, actions and split that a policy will be trained with.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// The parts of the state.
    pub state: Vec<Signal>,
    /// `None` for absolute actions.
    pub relative: Option<Relative>,
    /// Seasons that are held out. See [`Collection::split`](crate::Collection::split).
    pub hold_out: Option<usize>,
    /// The least ranges.
    pub floors: Floors,
}

/// A part of the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Signal {
    Joints,
    Tactile,
    Torque,
}

impl Signal {
    /// Every signal, in the order of a state.
    pub const ALL: [Self; 3] = [Self::Joints, Self::Tactile, Self::Torque];

    /// Its name in `policy.toml`.
    pub fn name(self) -> &'static str {
        ["joints", "tactile", "torque"][self as usize]
    }

    /// Its column.
    pub fn feature(self) -> &'static str {
        [info::JOINTS, info::TACTILE, info::TORQUE][self as usize]
    }
}

impl FromStr for Signal {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let signal = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name.trim()));
        signal.ok_or("the parts of a state are joints, tactile and torque")
    }
}

/// Actions as offsets from the joints at the start of their chunk.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Relative {
    /// Steps in a chunk. Past its end, an episode's last action is repeated.
    pub steps: NonZeroUsize,
    /// The names, indices or groups of the joints that stay absolute.
    pub absolute_joints: Vec<String>,
}

impl Relative {
    /// For each action, whether it is an offset.
    pub(crate) fn mask(&self, actions: &Feature) -> Result<Vec<bool>, Error> {
        let (names, north) = (actions.names().unwrap_or_default(), north_joints(actions));
        let mut mask = vec![true; actions.width()];
        for wanted in &self.absolute_joints {
            let is_meant = |&index: &usize| {
                let joint = north.as_ref().map(|joints| &joints[index]);
                wanted.parse() == Ok(index)
                    || names.get(index) == Some(wanted)
                    || joint.is_some_and(|(name, group)| name == wanted || group.name() == wanted)
            };
            let meant: Vec<_> = (0..mask.len()).filter(is_meant).collect();
            if meant.is_empty() {
                return Err(Error::UnknownJoint(wanted.clone()));
            }
            meant.into_iter().for_each(|index| mask[index] = false);
        }
        Ok(mask)
    }
}

/// Each channel's joint and group, if the channels are North's joints or are unnamed and as many.
pub fn north_joints(feature: &Feature) -> Option<Vec<(String, Group)>> {
    let north = Description::north();
    let indices: Vec<_> = match feature.names() {
        Some(names) => names.iter().map(|name| north.joint(name)).collect::<Option<_>>()?,
        None if feature.width() == north.joints.len() => (0..feature.width()).collect(),
        None => return None,
    };
    let joints = indices.into_iter().map(|index| &north.joints[index]);
    Some(joints.map(|joint| (joint.name.clone(), joint.group)).collect())
}

/// The least distance between a channel's quantiles, in its own units. Without one, an idle
/// channel's noise would fill the network's whole scale.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Floors {
    pub joints: f64,
    pub tactile: f64,
    pub torque: f64,
    pub actions: f64,
}

impl Default for Floors {
    fn default() -> Self {
        Self { joints: 0.02, tactile: 0.01, torque: 0.01, actions: 0.02 }
    }
}

impl Floors {
    pub(crate) fn of(&self, signal: Signal) -> f64 {
        [self.joints, self.tactile, self.torque][signal as usize]
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let floors = [self.joints, self.tactile, self.torque, self.actions];
        let bad = floors.into_iter().find(|floor| !floor.is_finite() || *floor <= 0.0);
        bad.map_or(Ok(()), |floor| Err(Error::Floor(floor)))
    }
}
