use std::collections::VecDeque;

use origami_robot::Time;

/// The recent readings of one signal, sampled at the policy's step rate however fast they arrive.
#[derive(Clone, Debug)]
pub struct History {
    frames: usize,
    rate_hz: f64,
    readings: VecDeque<(Time, Vec<f64>)>,
}

impl History {
    /// Keeps enough for `frames` samples, and at least one.
    pub fn new(frames: usize, rate_hz: f64) -> Self {
        Self { frames: frames.max(1), rate_hz, readings: VecDeque::new() }
    }

    /// Adds the newest reading. One that is no newer than the last replaces it.
    pub fn push(&mut self, time: Time, values: &[f64]) {
        while self.readings.back().is_some_and(|(last, _)| *last >= time) {
            self.readings.pop_back();
        }
        self.readings.push_back((time, values.to_vec()));
        let span = (self.frames - 1) as f64 / self.rate_hz;
        while self.readings.get(1).is_some_and(|(second, _)| time.seconds_since(*second) >= span) {
            self.readings.pop_front();
        }
    }

    /// For each step up to the newest reading, oldest first, the reading nearest to it in time.
    pub fn sample(&self) -> Vec<f64> {
        let Some(&(newest, _)) = self.readings.back() else { return Vec::new() };
        let mut samples = Vec::new();
        let mut index = 0;
        for back in (0..self.frames).rev() {
            let distance = |index: usize| {
                (newest.seconds_since(self.readings[index].0) - back as f64 / self.rate_hz).abs()
            };
            while index + 1 < self.readings.len() && distance(index + 1) <= distance(index) {
                index += 1;
            }
            samples.extend(&self.readings[index].1);
        }
        samples
    }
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
    fn samples_are_a_policy_step_apart_at_any_control_rate_in_bounded_memory() {
        for rate_hz in [30, 60, 900] {
            let history = history(rate_hz, 2 * rate_hz);
            assert_eq!(history.sample(), [57.0, 58.0, 59.0, 60.0]);
            assert!(history.readings.len() <= rate_hz as usize / 10 + 2);
        }
    }

    #[test]
    fn the_first_reading_stands_in_for_the_time_before_it() {
        assert_eq!(history(60, 2).sample(), [0.0, 0.0, 0.0, 1.0]);
    }
}
