//! The corrections of one joint and of one fingertip. None of them allocates.

use std::array;

use serde::{Deserialize, Serialize};

use super::within;
use crate::{FINGERTIP_AXES, Joint, Limits};

/// How a joint reads: `sign × angle + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Encoder {
    /// Whether the sign is −1.
    pub reversed: bool,
    /// What it reads at an angle of zero, rad.
    pub offset: f64,
    /// The lowest and highest angle that it reaches, if that is less than the description says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub travel: Option<[f64; 2]>,
}

impl Encoder {
    /// A joint that is further off has not been zeroed at all, rad.
    pub const MAX_OFFSET: f64 = 0.5;

    /// 1 or −1.
    pub fn sign(self) -> f64 {
        if self.reversed { -1.0 } else { 1.0 }
    }

    /// The angle at which the device reads `reading`.
    pub fn angle(self, reading: f64) -> f64 {
        self.sign() * (reading - self.offset)
    }

    /// What the device reads at `angle`, and so what it must be sent to go there.
    pub fn reading(self, angle: f64) -> f64 {
        self.sign() * angle + self.offset
    }

    /// The angles that may be commanded. Both the angle and what is sent for it stay within
    /// `limits`, so an offset never takes a command past a drive's own limit or an encoder's wrap.
    /// A reversed drive is taken to have those limits reversed too.
    pub fn range(self, limits: Limits) -> [f64; 2] {
        let (shift, [low, high]) =
            (self.sign() * self.offset, self.travel.unwrap_or([limits.lower, limits.upper]));
        [
            limits.lower.max(limits.lower - shift).max(low),
            limits.upper.min(limits.upper - shift).min(high),
        ]
    }

    pub(super) fn check(self, joint: &Joint) -> Result<(), String> {
        within("an offset", self.offset, -Self::MAX_OFFSET..=Self::MAX_OFFSET)?;
        let [lower, upper] = self.range(joint.limits);
        if lower > upper {
            return Err("has no range left within the description's".into());
        }
        joint.start.map_or(Ok(()), |start| within("a start angle", start, lower..=upper))
    }
}

/// How a fingertip is corrected: its bias is taken off, and then its forces are mixed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pad {
    /// What it reads when nothing touches it, N and N·m.
    pub bias: [f64; FINGERTIP_AXES],
    /// The standard deviation of one such reading.
    pub noise: [f64; FINGERTIP_AXES],
    /// Row by row, from the three forces that it reads to the true ones.
    pub correction: [[f64; 3]; 3],
}

impl Default for Pad {
    fn default() -> Self {
        let correction = array::from_fn(|row| array::from_fn(|column| f64::from(row == column)));
        Self { bias: Default::default(), noise: Default::default(), correction }
    }
}

impl Pad {
    /// A fingertip that reads more at rest is being touched, or is broken, N.
    pub const MAX_BIAS: f64 = 3.0;
    /// The same for its noise, N.
    pub const MAX_NOISE: f64 = 0.2;

    /// The wrench at which the device reads `reading`.
    pub fn wrench(&self, reading: [f64; FINGERTIP_AXES]) -> [f64; FINGERTIP_AXES] {
        let centred: [f64; FINGERTIP_AXES] = array::from_fn(|it| reading[it] - self.bias[it]);
        let mixed = |row: &[f64; 3]| row.iter().zip(centred).map(|(a, b)| a * b).sum();
        array::from_fn(|axis| self.correction.get(axis).map_or(centred[axis], mixed))
    }

    /// The supervisor judges corrected forces, so a correction must not be able to hide one.
    pub(super) fn check(&self) -> Result<(), String> {
        for (bias, noise) in self.bias.into_iter().zip(self.noise) {
            within("a bias", bias, -Self::MAX_BIAS..=Self::MAX_BIAS)?;
            within("a noise", noise, 0.0..=Self::MAX_NOISE)?;
        }
        for (axis, row) in self.correction.iter().enumerate() {
            within("a correction of its gain", row[axis], 0.5..=2.0)?;
            let others = row[(axis + 1) % 3].abs() + row[(axis + 2) % 3].abs();
            within("a share of cross-talk", others / row[axis], 0.0..=0.5)?;
        }
        Ok(())
    }
}
