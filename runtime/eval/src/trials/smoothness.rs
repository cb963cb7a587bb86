//! The two measures of motion in the paper on Action Coherence Guidance.

use serde::{Deserialize, Serialize};

/// How calm a run of commands is. A robot that stands still scores best on both.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Smoothness {
    /// Action total variation: the mean speed of a joint, rad/s.
    pub atv: f64,
    /// The root mean square of the jerk's length over all joints, rad/s³.
    pub jerk_rms: f64,
}

/// Measures evenly spaced commands as they come, and allocates nothing for them.
pub(crate) struct Meter {
    rate_hz: f64,
    /// Each joint's last three commands, the newest first.
    last: Vec<[f64; 3]>,
    /// Commands since the last gap.
    run: usize,
    travel: Mean,
    squared_jerk: Mean,
}

#[derive(Default)]
struct Mean {
    sum: f64,
    count: f64,
}

impl Mean {
    fn add(&mut self, value: f64) {
        (self.sum, self.count) = (self.sum + value, self.count + 1.0);
    }
}

impl Meter {
    pub fn new(joints: usize, rate_hz: f64) -> Self {
        let (travel, squared_jerk) = Default::default();
        Self { rate_hz, last: vec![[0.0; 3]; joints], run: 0, travel, squared_jerk }
    }

    pub fn add(&mut self, command: &[f64]) {
        let (mut travel, mut squared_jerk) = (0.0, 0.0);
        for (last, &new) in self.last.iter_mut().zip(command) {
            travel += (new - last[0]).abs();
            squared_jerk += (new - last[2] - 3.0 * (last[0] - last[1])).powi(2);
            *last = [new, last[0], last[1]];
        }
        if self.run >= 1 {
            self.travel.add(travel / command.len() as f64);
        }
        if self.run >= 3 {
            self.squared_jerk.add(squared_jerk);
        }
        self.run += 1;
    }

    /// The next command does not follow the last.
    pub fn skip(&mut self) {
        self.run = 0;
    }

    /// `None` before four commands in a row.
    pub fn finish(&self) -> Option<Smoothness> {
        let Self { rate_hz, travel, squared_jerk, .. } = self;
        (squared_jerk.count > 0.0).then(|| Smoothness {
            atv: travel.sum / travel.count * rate_hz,
            jerk_rms: (squared_jerk.sum / squared_jerk.count).sqrt() * rate_hz.powi(3),
        })
    }
}

#[test]
fn two_cubics_give_the_worked_values() {
    let mut meter = Meter::new(2, 30.0);
    (0..6).map(|t| f64::from(t * t * t)).for_each(|cube| meter.add(&[0.001 * cube, 0.002 * cube]));
    let Smoothness { atv, jerk_rms } = meter.finish().unwrap();
    assert!((atv - 1.125).abs() < 1e-9 && (jerk_rms - 362.243012).abs() < 1e-6, "{atv} {jerk_rms}");
}
