use serde::Deserialize;

/// Maps each channel between robot units and the network's.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scaling {
    method: Method,
    offset: Vec<f64>,
    scale: Vec<f64>,
    /// A last-bit difference can change a prompt token, so we round as the trainer did.
    single_precision: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Method {
    /// `offset..offset + scale` becomes `-1..1`.
    Range,
    /// `offset` becomes 0, and `scale` the unit.
    Standard,
}

impl Scaling {
    /// How many channels it scales.
    pub fn channels(&self) -> usize {
        self.offset.len()
    }

    /// Whether it goes by means and deviations, and not by a range.
    pub fn is_standard(&self) -> bool {
        matches!(self.method, Method::Standard)
    }

    /// From robot units. Nothing is clipped.
    pub fn normalize(&self, channel: usize, value: f64) -> f64 {
        let round = |x: f64| if self.single_precision { f64::from(x as f32) } else { x };
        let ratio = round(round(round(value) - self.offset[channel]) / self.scale[channel]);
        match self.method {
            Method::Range => round(ratio * 2.0 - 1.0),
            Method::Standard => ratio,
        }
    }

    /// To robot units.
    pub fn restore(&self, channel: usize, normalized: f64) -> f64 {
        let ratio = match self.method {
            Method::Range => (normalized + 1.0) / 2.0,
            Method::Standard => normalized,
        };
        ratio * self.scale[channel] + self.offset[channel]
    }

    /// Robot units in one normalised unit.
    pub fn unit(&self, channel: usize) -> f64 {
        self.restore(channel, 1.0) - self.restore(channel, 0.0)
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.scale.len() == self.offset.len() && self.scale.iter().all(|&scale| scale > 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_precision_lands_on_the_bin_edge_that_f32_arithmetic_gives() {
        let (offset, scale, value) = (0.1_f32, 0.4_f32, 0.3_f32);
        let mut scaling = Scaling {
            method: Method::Range,
            offset: vec![offset.into()],
            scale: vec![scale.into()],
            single_precision: true,
        };
        let in_f32 = f64::from(2.0 * (value - offset) / scale - 1.0);
        assert_eq!(scaling.normalize(0, value.into()), in_f32);
        scaling.single_precision = false;
        assert_ne!(scaling.normalize(0, value.into()), in_f32);
    }
}
