use std::collections::VecDeque;
use std::time::Duration;

use crate::Time;

/// The recent values of a signal or a camera. Every look into the past goes through one of these,
/// so that all of them are sampled alike.
#[derive(Clone, Debug)]
pub struct Timeline<T> {
    span: Duration,
    entries: VecDeque<(Time, T)>,
}

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self { span: Duration::ZERO, entries: VecDeque::new() }
    }
}

impl<T> Timeline<T> {
    /// From now on, keeps enough to look back this far.
    pub fn reach(&mut self, back: Duration) {
        self.span = self.span.max(back);
    }

    /// Adds the newest value. One that is no newer than the last replaces it.
    pub fn push(&mut self, time: Time, value: T) {
        while self.entries.back().is_some_and(|(last, _)| *last >= time) {
            self.entries.pop_back();
        }
        self.entries.push_back((time, value));
        while self.entries.get(1).is_some_and(|(second, _)| *second + self.span <= time) {
            self.entries.pop_front();
        }
    }

    /// The value nearest to `back` before the newest. The first stands in for the time before it.
    pub fn before_newest(&self, back: Duration) -> Option<&T> {
        let newest = self.entries.back()?.0;
        let after = self.entries.partition_point(|(time, _)| *time + back < newest);
        let candidates = self.entries.range(after.saturating_sub(1)..=after).rev();
        let miss = |(time, _): &&(Time, T)| (*time + back).elapsed().abs_diff(newest.elapsed());
        candidates.min_by_key(miss).map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_only_what_it_was_asked_to_reach() {
        let mut timeline = Timeline::default();
        timeline.reach(Duration::from_millis(100));
        for tick in 0..1000 {
            timeline.push(Time::ZERO + Duration::from_millis(10 * tick), tick);
        }
        assert_eq!(timeline.entries.len(), 11);
        let back = |ms| timeline.before_newest(Duration::from_millis(ms)).copied();
        assert_eq!([0, 34, 36, 100].map(back), [999, 996, 995, 989].map(Some));
    }
}
