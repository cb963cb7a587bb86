use std::time::Duration;

use origami_robot::{Time, Timeline};

/// The recent readings of one signal, sampled at a fixed rate however fast they arrive.
#[derive(Clone, Debug)]
pub struct History {
    frames: usize,
    rate_hz: f64,
    readings: Timeline<Vec<f64>>,
}

impl History {
    /// Keeps enough for `frames` samples, and at least one.
    pub fn new(frames: usize, rate_hz: f64) -> Self {
        let (frames, mut readings) = (frames.max(1), Timeline::default());
        ages(frames, rate_hz).for_each(|age| readings.reach(age));
        Self { frames, rate_hz, readings }
    }

    /// Adds the newest reading. One that is no newer than the last replaces it.
    pub fn push(&mut self, time: Time, values: &[f64]) {
        self.readings.push(time, values.to_vec());
    }

    /// For each sample up to the newest reading, oldest first, the reading nearest to it in time.
    pub fn sample(&self) -> Vec<f64> {
        let readings =
            ages(self.frames, self.rate_hz).filter_map(|age| self.readings.before_newest(age));
        readings.flatten().copied().collect()
    }
}

/// How far back each of a history's frames lies, oldest first.
pub(crate) fn ages(frames: usize, rate_hz: f64) -> impl Iterator<Item = Duration> {
    (0..frames).rev().map(move |back| Duration::from_secs_f64(back as f64 / rate_hz))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A signal that counts policy steps, read at `rate_hz`.
    fn history(rate_hz: u32, ticks: u32) -> History {
        let mut history = History::new(4, 30.0);
        for tick in 0..=ticks {
            let seconds = f64::from(tick) / f64::from(rate_hz);
            history.push(Time::from_seconds(seconds), &[f64::from(tick * 30) / f64::from(rate_hz)]);
        }
        history
    }

    #[test]
    fn samples_are_a_policy_step_apart_at_any_control_rate() {
        for rate_hz in [30, 60, 900] {
            let history = history(rate_hz, 2 * rate_hz);
            assert_eq!(history.sample(), [57.0, 58.0, 59.0, 60.0]);
        }
    }

    #[test]
    fn the_first_reading_stands_in_for_the_time_before_it() {
        assert_eq!(history(60, 2).sample(), [0.0, 0.0, 0.0, 1.0]);
    }
}
