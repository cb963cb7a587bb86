//! Errors to plant in a simulated robot, for a calibration to find.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use origami_robot::{Description, FINGERTIP_AXES};
use serde::Deserialize;

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;
/// The longest delay that can be planted.
pub const MAX_DELAY_MS: usize = 400;

/// What is wrong with a simulated North. Parts are listed by name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Flaws {
    format: Option<u32>,
    pub(crate) joints: BTreeMap<String, JointFlaw>,
    pub(crate) fingertips: BTreeMap<String, FingertipFlaw>,
    pub(crate) cameras: BTreeMap<String, CameraFlaw>,
    /// Of a joint group's commands, or of a fingertip's or a camera's readings.
    delays_ms: BTreeMap<String, usize>,
    pub(crate) noise: Noise,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct JointFlaw {
    offset: f64,
    reversed: bool,
    /// The reading above which the encoder falls back by a turn.
    wrap: Option<f64>,
    /// Its end stops.
    pub travel: Option<[f64; 2]>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FingertipFlaw {
    bias: [f64; FINGERTIP_AXES],
    /// Row by row, from the true forces to those that it reads.
    gain: Option<[[f64; 3]; 3]>,
    /// Of fz, N/s.
    drift: f64,
    dead: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CameraFlaw {
    /// The camera whose view it delivers.
    pub shows: Option<String>,
    /// To the right and down, in pixels.
    pub shift: [f64; 2],
    pub rotation_degrees: f64,
    pub exposure: Option<f64>,
    pub red_blue: bool,
}

/// Standard deviations. The fingertips have the simulator's own noise.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Noise {
    /// Of each reading of a joint, rad.
    pub joint: f64,
    /// Of where a joint is put when a pose is set by hand, rad.
    pub pose: f64,
    /// N.
    pub load_cell: f64,
    /// Grey levels.
    pub pixel: f64,
}

impl Flaws {
    /// Reads a JSON file, or says what is wrong with it.
    pub fn load(path: &Path) -> Result<Self, String> {
        let mut text = String::new();
        let read = File::open(path).and_then(|it| it.take(MAX_BYTES + 1).read_to_string(&mut text));
        if read.map_err(|error| error.to_string())? as u64 > MAX_BYTES {
            return Err(format!("the file is larger than {MAX_BYTES} bytes"));
        }
        let flaws: Self = serde_json::from_str(text.trim_start_matches('\u{FEFF}'))
            .map_err(|error| error.to_string())?;
        flaws.check(&Description::north()).map(|()| flaws)
    }

    pub(crate) fn delay_ms(&self, part: &str) -> usize {
        self.delays_ms.get(part).copied().unwrap_or_default()
    }

    fn check(&self, north: &Description) -> Result<(), String> {
        if let Some(other) = self.format.filter(|&format| format != FORMAT) {
            return Err(format!("its format is version {other}, and this program reads {FORMAT}"));
        }
        let is_joint = |name: &String| north.joints.iter().any(|joint| joint.name == *name);
        let shown = self.cameras.values().flat_map(|camera| &camera.shows);
        let unknown = (self.joints.keys().find(|name| !is_joint(name)))
            .or(self.fingertips.keys().find(|name| !north.fingertips.contains(name)))
            .or(self.cameras.keys().chain(shown).find(|name| !north.cameras.contains(name)))
            .or(self.delays_ms.keys().find(|name| !north.has_part(name)));
        if let Some(name) = unknown {
            return Err(format!("the simulator has no `{name}` of that kind"));
        }
        let is_reversed = |flaw: &JointFlaw| flaw.travel.is_some_and(|[low, high]| low > high);
        if let Some((name, _)) = self.joints.iter().find(|(_, flaw)| is_reversed(flaw)) {
            return Err(format!("the travel of `{name}` must give its lower end first"));
        }
        match self.delays_ms.iter().find(|(_, delay)| **delay > MAX_DELAY_MS) {
            Some((name, _)) => Err(format!("the delay of `{name}` is over {MAX_DELAY_MS} ms")),
            None => Ok(()),
        }
    }
}

impl JointFlaw {
    pub fn reading(self, angle: f64) -> f64 {
        let reading = self.offset + if self.reversed { -angle } else { angle };
        if self.wrap.is_some_and(|wrap| reading > wrap) { reading - TAU } else { reading }
    }

    /// Where a command takes the joint.
    pub fn target(self, command: f64) -> f64 {
        let is_wrapped = self.wrap.is_some_and(|wrap| command < wrap - TAU / 2.0);
        let turned = command - self.offset + if is_wrapped { TAU } else { 0.0 };
        if self.reversed { -turned } else { turned }
    }
}

impl FingertipFlaw {
    pub fn reading(&self, wrench: [f64; FINGERTIP_AXES], seconds: f64) -> [f64; FINGERTIP_AXES] {
        if self.dead {
            return self.bias;
        }
        let mut reading = wrench;
        for (force, row) in reading.iter_mut().zip(self.gain.iter().flatten()) {
            *force = row.iter().zip(wrench).map(|(gain, force)| gain * force).sum();
        }
        reading[2] += self.drift * seconds;
        std::array::from_fn(|axis| reading[axis] + self.bias[axis])
    }
}
