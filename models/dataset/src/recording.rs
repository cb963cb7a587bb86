//! Cuts a run's recording into episodes.

use std::collections::BTreeMap;
use std::iter;

use origami_control::Mode;
use origami_record::{Moment, Planned, Tally, Tick};
use origami_robot::{Outcome, Time};

use crate::take::{Look, Reading, Take};

/// The episodes in which a planner looked through the cameras, each from its go to its end, with
/// the times at which the operator marked a fold.
///
/// A pause that was resumed is an intervention. An episode that has no verdict, or that lost
/// ticks, ends there as a timeout.
pub fn takes(moments: impl Iterator<Item = Moment>) -> impl Iterator<Item = (Take, Vec<Time>)> {
    let mut moments = moments.peekable();
    let next = move || {
        while moments.next_if(|moment| moment.tick.mode != Mode::Running).is_some() {}
        let first = moments.peek()?.tick.index;
        let mut take = Take { readings: Vec::new(), looks: Vec::new(), outcome: Outcome::Timeout };
        let mut tally = Tally::default();
        for index in first.. {
            let Some(Moment { tick, plan, .. }) = moments.next_if(|it| it.tick.index == index)
            else {
                break;
            };
            tally.add(&tick);
            if let Some((outcome, _)) = tally.verdict {
                take.outcome = outcome;
                break;
            }
            let Tick { state, command, mode, .. } = tick;
            let action = if command.is_empty() { state.joints.clone() } else { command };
            take.readings.push(Reading { state, action, intervention: mode != Mode::Running });
            let start = take.readings[0].state.time;
            take.looks.extend(plan.filter(|plan| plan.requested >= start).and_then(look));
        }
        while take.readings.pop_if(|reading| reading.intervention).is_some() {}
        Some((take, tally.folds))
    };
    iter::from_fn(next).filter(|(take, _)| !take.looks.is_empty())
}

fn look(Planned { requested, mut frames, .. }: Planned) -> Option<Look> {
    // A policy with a history of images takes several of a camera, and the newest is this look's.
    frames.sort_by_key(|frame| frame.captured_ns);
    let newest: BTreeMap<_, _> = frames.into_iter().map(|it| (it.camera, it.picture)).collect();
    let look = Look { time: requested, pictures: newest.into_iter().collect(), label: Vec::new() };
    Some(look).filter(|look| !look.pictures.is_empty())
}

#[cfg(test)]
mod tests {
    use origami_control::Order;
    use origami_record::{Capture, Picture};
    use origami_robot::{Description, Plan};

    use super::*;

    /// One tick for each letter: ready, running, planned, held, success, failure, fault, dropped.
    fn cut(script: &str) -> Vec<(String, Outcome)> {
        let moment = |(index, letter): (usize, char)| {
            let mut tick = Tick::blank(&Description::north());
            (tick.index, tick.state.time) = (index as u64, Time::from_seconds(index as f64));
            (tick.mode, tick.order) = match letter {
                '.' => (Mode::Ready, None),
                'h' => (Mode::Holding, None),
                'S' => (Mode::Holding, Some(Order::MarkSuccess)),
                'F' => (Mode::Holding, Some(Order::MarkFailure)),
                '!' => (Mode::Faulted, None),
                _ => (Mode::Running, None),
            };
            let plan = (letter == 'p').then(|| Planned {
                frames: vec![Capture { camera: 0, captured_ns: 0, picture: Picture::default() }],
                ..Planned::new(tick.state.time, &Ok(Plan::Finished))
            });
            Moment { tick, plan, notes: Vec::new() }
        };
        let moments = script.chars().enumerate().filter(|it| it.1 != '_').map(moment);
        let letter = |reading: &Reading| if reading.intervention { 'h' } else { 'r' };
        takes(moments)
            .map(|(it, _)| (it.readings.iter().map(letter).collect(), it.outcome))
            .collect()
    }

    #[test]
    fn episodes_end_at_marks_faults_and_gaps_and_keep_only_resumed_pauses() {
        let expected = [
            ("rrhhrr", Outcome::Success),
            ("rr", Outcome::Failure),
            ("rrr", Outcome::Fault),
            ("rr", Outcome::Timeout),
            ("rrr", Outcome::Timeout),
        ];
        let expected = expected.map(|(readings, outcome)| (readings.to_string(), outcome));
        assert_eq!(cut("..rphhrphSh..rpFh.rrS.rpr!!..rp__rpr"), expected);
    }
}
