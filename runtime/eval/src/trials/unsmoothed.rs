//! Chunks played as they come, to show what the spline and the limiter are worth.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use origami_robot::{Chunk, Time};

/// Tick times are rounded, so instants that differ by less than this are the same, s.
const ROUNDING: f64 = 1e-6;

/// Holds each step of the newest chunk that has arrived until its next step is due.
pub struct Unsmoothed {
    planned: Receiver<Chunk>,
    chunks: VecDeque<Chunk>,
    latency: Duration,
    step_rate_hz: f64,
}

impl Unsmoothed {
    /// Also returns the end that takes each chunk as it is planned.
    pub fn new(latency: Duration, step_rate_hz: f64) -> (Sender<Chunk>, Self) {
        let (sender, planned) = mpsc::channel();
        (sender, Self { planned, chunks: VecDeque::new(), latency, step_rate_hz })
    }

    /// `None` until the first chunk has arrived.
    pub fn target(&mut self, now: Time) -> Option<&[f64]> {
        self.chunks.extend(self.planned.try_iter());
        let age = |chunk: &Chunk| now.seconds_since(chunk.start) + ROUNDING;
        let newest = self.chunks.iter().rposition(|it| age(it) >= self.latency.as_secs_f64())?;
        self.chunks.drain(..newest);
        let chunk = &self.chunks[0];
        Some(chunk.step(((age(chunk) * self.step_rate_hz) as usize).min(chunk.steps() - 1)))
    }
}

#[test]
fn a_chunk_takes_over_after_its_latency_at_the_step_that_is_then_due() {
    let (planned, mut unsmoothed) = Unsmoothed::new(Duration::from_millis(200), 10.0);
    for (start, first) in [(0.0, 10.0), (0.3, 20.0)] {
        let targets = (0..5).map(|step| first + f64::from(step)).collect();
        let start = Time::from_seconds(start);
        planned.send(Chunk { start, targets, ..Chunk::zeroed(5, 1) }).unwrap();
    }
    let targets = [0.15, 0.2, 0.29, 0.45, 0.5, 2.0]
        .map(|now| unsmoothed.target(Time::from_seconds(now)).map(|target| target[0]));
    assert_eq!(targets, [None, Some(12.0), Some(12.0), Some(14.0), Some(22.0), Some(24.0)]);
}
