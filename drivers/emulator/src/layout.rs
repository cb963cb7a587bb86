//! Which devices are emulated.

use std::str::FromStr;

use origami_wave::wire::Side;

/// The hands' serial numbers, the left first.
pub const SERIALS: [&str; 2] = ["EMULATED-LEFT", "EMULATED-RIGHT"];

/// A way to put a robot together. Each has a built-in description.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Everything through North's bus.
    North,
    /// North's arms, trunk and cameras through its bus, and both hands directly.
    NorthHands,
    /// A right hand on a bench.
    Hand,
}

impl Layout {
    pub(crate) fn direct_hands(self) -> &'static [Side] {
        match self {
            Self::North => &[],
            Self::NorthHands => &[Side::Left, Side::Right],
            Self::Hand => &[Side::Right],
        }
    }
}

impl FromStr for Layout {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_lowercase().replace('_', "-").as_str() {
            "north" => Ok(Self::North),
            "north-hands" => Ok(Self::NorthHands),
            "hand" => Ok(Self::Hand),
            _ => Err("the built-in robots are north, north-hands and hand"),
        }
    }
}
