use origami_control::{Mode, Order};
use origami_robot::{Outcome, Time};

use crate::Tick;

/// What has become of a run's newest episode. It needs only the ticks, so a live run and its
/// recording give the same.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The time of the go, once there has been one.
    pub go: Option<Time>,
    /// When the first chunk began to play, which is after any move to the start pose.
    pub start: Option<Time>,
    /// When the operator marked each fold as finished.
    pub folds: Vec<Time>,
    /// When the operator took over. Each lasts until the robot is running again.
    pub takeovers: Vec<Time>,
    /// How and when it ended. An order to stop is a timeout.
    pub verdict: Option<(Outcome, Time)>,
    is_taken_over: bool,
}

impl Tally {
    /// Takes in the next tick. A go after a verdict starts afresh.
    pub fn add(&mut self, tick: &Tick) {
        let is_running = tick.mode == Mode::Running;
        if self.go.is_none() || self.verdict.is_some() {
            if !is_running {
                return;
            }
            *self = Self { go: Some(tick.time), ..Self::default() };
        }
        self.verdict = verdict(tick).map(|outcome| (outcome, tick.time));
        self.start = self.start.or((!tick.target.is_empty()).then_some(tick.time));
        self.is_taken_over &= !is_running;
        match tick.order.filter(|_| self.verdict.is_none()) {
            Some(Order::MarkFold) => self.folds.push(tick.time),
            Some(Order::MarkTakeover) if !self.is_taken_over => {
                self.is_taken_over = true;
                self.takeovers.push(tick.time);
            }
            _ => {}
        }
    }
}

fn verdict(tick: &Tick) -> Option<Outcome> {
    match (tick.mode, tick.stop, tick.order) {
        (Mode::Faulted, ..) => Some(Outcome::Fault),
        // The controller refuses a mark once the run is ending.
        (_, Some(ending), _) => Some(ending.outcome()),
        (_, _, Some(Order::Stop)) => Some(Outcome::Timeout),
        (_, _, order) => order.and_then(Order::mark),
    }
}

#[test]
fn marks_count_only_within_an_episode_and_a_takeover_only_once() {
    let mut tick = Tick::blank(&origami_robot::Description::north());
    let mut tally = Tally::default();
    let mut play = |script: &[(Mode, Order)]| {
        for &(mode, order) in script {
            let time = Time::from_seconds(tick.time.seconds() + 1.0);
            (tick.time, tick.mode, tick.order) = (time, mode, Some(order));
            tally.add(&tick);
        }
        let seconds = |times: &[Time]| times.iter().map(|it| it.seconds()).collect::<Vec<_>>();
        (seconds(&tally.folds), seconds(&tally.takeovers), tally.verdict.map(|it| it.0))
    };
    let episode = [
        (Mode::Ready, Order::MarkFold),
        (Mode::Running, Order::Go),
        (Mode::Running, Order::MarkFold),
        (Mode::Holding, Order::MarkTakeover),
        (Mode::Holding, Order::MarkTakeover),
        (Mode::Holding, Order::MarkFold),
        (Mode::Running, Order::Resume),
        (Mode::Holding, Order::MarkTakeover),
        (Mode::Holding, Order::MarkFailure),
        (Mode::Holding, Order::MarkFold),
    ];
    assert_eq!(play(&episode), (vec![3.0, 6.0], vec![4.0, 8.0], Some(Outcome::Failure)));
    assert_eq!(play(&[(Mode::Running, Order::Go)]), (vec![], vec![], None));
}
