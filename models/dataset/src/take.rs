//! An episode as the control loop saw it, and its ticks' places on a dataset's even steps.

use origami_record::Picture;
use origami_robot::{Outcome, State, Time};

/// One episode that is to be written.
pub struct Take {
    /// Every tick, in order.
    pub readings: Vec<Reading>,
    /// Every time that the planner used the cameras, in order.
    pub looks: Vec<Look>,
    /// How it ended.
    pub outcome: Outcome,
}

/// One tick.
pub struct Reading {
    /// What was measured.
    pub state: State,
    /// What was commanded.
    pub action: Vec<f64>,
    /// Whether the operator had taken over.
    pub intervention: bool,
}

/// The pictures that one plan was made from.
pub struct Look {
    /// The time of the reading that went with them.
    pub time: Time,
    /// Each camera's index in the robot's description, and its picture.
    pub pictures: Vec<(usize, Picture)>,
    /// The chunk that a teacher would plan here. Empty if there is no teacher.
    pub label: Vec<f64>,
}

/// One row of a dataset.
pub(crate) struct Step<'a> {
    pub reading: &'a Reading,
    pub look: Option<&'a Look>,
}

impl Take {
    /// Each look falls on the step nearest to it, with its own reading. The steps before it are
    /// counted back from it, as the robot counts its history, so training sees what the robot saw.
    pub(crate) fn steps(&self, rate_hz: f64) -> Vec<Step<'_>> {
        let (Some(first), Some(last)) = (self.readings.first(), self.readings.last()) else {
            return Vec::new();
        };
        let place = |time: Time| time.seconds_since(first.state.time) * rate_hz;
        let mut steps = Vec::new();
        let anchors = self.looks.iter().map(|look| (look.time, Some(look)));
        for (time, look) in anchors.chain([(last.state.time, None)]) {
            // Half a step goes down whatever the rounding, so that looks on odd ticks keep in step.
            let row = (place(time) + 0.49) as usize;
            for back in (0..(row + 1).saturating_sub(steps.len())).rev() {
                let reading = self.nearest(time.seconds() - back as f64 / rate_hz);
                steps.push(Step { reading, look: look.filter(|_| back == 0) });
            }
        }
        steps
    }

    fn nearest(&self, seconds: f64) -> &Reading {
        let after = self.readings.partition_point(|it| it.state.time.seconds() < seconds);
        let distance = |reading: &Reading| (reading.state.time.seconds() - seconds).abs();
        let neighbours = self.readings[after.saturating_sub(1)..].iter().take(2).rev();
        neighbours.min_by(|a, b| distance(a).total_cmp(&distance(b))).expect("there is a reading")
    }
}

#[cfg(test)]
mod tests {
    use origami_robot::Description;

    use super::*;

    #[test]
    fn over_an_hour_of_off_beat_looks_each_keeps_its_own_reading_and_no_step_is_lost() {
        let nobody = Description { joints: vec![], fingertips: vec![], ..Description::north() };
        let time = |tick: u32| Time::from_seconds(f64::from(tick) / 60.0);
        let reading = |tick| Reading {
            state: State { time: time(tick), ..State::zeroed(&nobody) },
            action: Vec::new(),
            intervention: false,
        };
        let look = |tick| Look { time: time(tick), pictures: Vec::new(), label: Vec::new() };
        let take = Take {
            readings: (0..=216_000).map(reading).collect(),
            looks: (0..216_000).step_by(21).map(look).collect(),
            outcome: Outcome::Success,
        };
        let steps = take.steps(30.0);
        assert_eq!(steps.len(), 108_001);
        assert_eq!(steps.iter().filter(|step| step.look.is_some()).count(), take.looks.len());
        for (row, step) in steps.iter().enumerate() {
            let measured = step.reading.state.time;
            assert!((measured.seconds() - row as f64 / 30.0).abs() < 0.017, "row {row}");
            if let Some(look) = step.look.filter(|_| row > 0) {
                assert_eq!(measured, look.time);
                let gap = measured.seconds_since(steps[row - 1].reading.state.time);
                assert!((gap - 1.0 / 30.0).abs() < 1e-6, "row {row}");
            }
        }
    }
}
