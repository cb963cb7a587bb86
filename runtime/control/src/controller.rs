use std::time::Duration;

use origami_robot::{Continuity, Description, Groups, Plan, SharedChunk, State, Time};
use serde::{Deserialize, Serialize};

use crate::monitor::Monitor;
use crate::player::{Milestone, Player};
use crate::{Config, ConfigError, Ending, Event, Fault, Mode, Order, Supervision};

/// Chunks that are timed before a go. The first warms caches up and is not judged.
const TRIAL_CHUNKS: usize = 4;
/// Tick times are rounded, so durations that differ by less than this are the same.
const ROUNDING: Duration = Duration::from_micros(1);

/// A source's plan, or why there is none.
pub type Answer = Result<Plan<SharedChunk>, Fault>;

/// What a tick is told.
#[derive(Debug)]
pub struct Inputs<'a> {
    /// The newest reading.
    pub state: &'a State,
    /// The answer to the last [`Event::Requested`], on the tick that it arrives. A chunk is swapped
    /// for the one that it replaces, so that the caller can free that elsewhere.
    pub answer: Option<&'a mut Answer>,
    /// What the operator asks for.
    pub order: Option<Order>,
    /// A reason to end the run.
    pub stop: Option<Ending>,
}

/// What a tick decided.
#[derive(Debug)]
pub struct Tick<'a> {
    /// Every joint's position target, from a go until the robot is released.
    pub command: Option<&'a [f64]>,
    /// What the source asked for at this instant, while a chunk plays.
    pub target: Option<&'a [f64]>,
    /// The mode after the tick.
    pub mode: Mode,
    /// What happened, in order.
    pub events: &'a [Event],
}

/// The control loop's logic. It can be stored between two ticks, and a replay can go on from there.
#[derive(Debug, Serialize, Deserialize)]
pub struct Controller {
    rules: Rules,
    mode: Mode,
    monitor: Monitor,
    player: Player,
    arming: Arming,
    /// From a go until the robot is released.
    episode: Option<Episode>,
    /// Whether an episode has begun that has no mark yet.
    is_unmarked: bool,
    has_played: bool,
    /// What has happened since the last request.
    continuity: Continuity,
    fault: Option<Fault>,
    ending: Option<Ending>,
    has_stopped: bool,
    command: Vec<f64>,
    target: Vec<f64>,
    #[serde(skip)]
    events: Vec<Event>,
}

/// What is fixed for a run.
#[derive(Debug, Serialize, Deserialize)]
struct Rules {
    is_hardware: bool,
    is_attended: bool,
    groups: Groups,
    trial_chunks: usize,
    latency_budget: Duration,
    chunk_length: Duration,
    /// How long a run without an operator may take to get ready.
    patience: Duration,
}

/// How far starting has come.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Arming {
    obstacle: Option<Fault>,
    chunks_timed: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Episode {
    has_reached_start: bool,
    has_eased: bool,
}

impl Controller {
    /// No tick has more events than this.
    pub const MAX_EVENTS: usize = 16;

    /// Allocates and factorises all that any tick will need.
    pub fn new(
        robot: &Description,
        config: Config,
        supervision: &Supervision,
    ) -> Result<Self, ConfigError> {
        config.check(robot)?;
        supervision.check(robot)?;
        let step_rate_hz = config.step_rate_hz * supervision.speed;
        let chunk_length = Duration::try_from_secs_f64(config.chunk_steps as f64 / step_rate_hz);
        let covered = Config::latency_budget(config.chunk_steps, step_rate_hz);
        let trained = supervision.max_delay_steps.map(|steps| steps as f64 / step_rate_hz);
        let trained = trained.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(Self {
            rules: Rules {
                is_hardware: robot.hardware,
                is_attended: supervision.is_attended(robot),
                groups: supervision.groups(robot),
                trial_chunks: if supervision.times_source { TRIAL_CHUNKS } else { 0 },
                latency_budget: covered.min(trained.unwrap_or(covered)),
                chunk_length: chunk_length.unwrap_or(Duration::MAX),
                patience: config.answer_timeout,
            },
            mode: Mode::Starting,
            monitor: Monitor::new(robot, supervision, 1.0 / config.control_rate_hz),
            player: Player::new(robot, config, supervision),
            arming: Arming::default(),
            episode: None,
            is_unmarked: false,
            has_played: false,
            continuity: Continuity::default(),
            fault: None,
            ending: None,
            has_stopped: false,
            command: vec![0.0; robot.joints.len()],
            target: vec![0.0; robot.joints.len()],
            events: Vec::with_capacity(Self::MAX_EVENTS),
        })
    }

    /// Decides the command for the tick that is due at `now`. The first one after each go is the
    /// measured pose.
    ///
    /// Commands always advance by one period. After skipped ticks they therefore do not jump, but
    /// catch up with the plan within the limits.
    pub fn tick(&mut self, now: Time, inputs: Inputs<'_>) -> Tick<'_> {
        self.events.clear();
        let was_engaged = self.episode.is_some();
        if !self.has_stopped {
            self.take_in(now, inputs);
            if was_engaged {
                self.advance(now);
            }
            self.request(now);
        }
        let is_engaged = self.episode.is_some();
        self.command.iter_mut().zip(self.player.positions()).for_each(|(to, from)| *to = from);
        let targets = self.player.targets(now);
        let has_target = targets.is_some();
        self.target.iter_mut().zip(targets.into_iter().flatten()).for_each(|(to, from)| *to = from);
        self.wind_down();
        self.monitor.follow(now, self.episode.as_ref().map(|_| &self.command[..]));
        Tick {
            command: is_engaged.then_some(&self.command),
            target: has_target.then_some(&self.target),
            mode: self.mode,
            events: &self.events,
        }
    }

    /// For each joint, how long it has been held at a position limit while its target lay beyond.
    pub fn time_at_limit(&self) -> impl Iterator<Item = Duration> {
        self.player.time_at_limit()
    }

    /// The last chunk that came, so that it can be stored apart from the rest and put back.
    pub fn chunk_mut(&mut self) -> &mut SharedChunk {
        &mut self.player.trajectory.chunk
    }

    fn take_in(&mut self, now: Time, Inputs { state, answer, order, stop }: Inputs<'_>) {
        self.watch(now, state);
        if let Some(ending) = stop {
            self.end(now, ending);
        }
        if let Err(fault) = answer.map_or(Ok(()), |answer| self.receive(now, answer)) {
            self.fail(now, fault);
        }
        self.arm(now, state);
        if let Some(order) = order {
            let mode = self.mode;
            let place = self.events.len();
            let is_obeyed = self.obey(now, order, state);
            let event = if is_obeyed { Event::Obeyed(order) } else { Event::Refused(order, mode) };
            self.events.insert(place, event);
        }
    }

    fn watch(&mut self, now: Time, state: &State) {
        let mut findings = self.monitor.check(now, state).into_iter().flatten();
        if self.mode == Mode::Starting {
            let before = std::mem::replace(&mut self.arming.obstacle, findings.next());
            let is_new = |fault: &Fault| !before.is_some_and(|before| before.is_like(*fault));
            self.events.extend(self.arming.obstacle.filter(is_new).map(Event::Waiting));
        } else {
            findings.for_each(|fault| self.fail(now, fault));
        }
        let scheduler = &self.player.scheduler;
        let waited = scheduler.latency(now);
        if self.is_strict() && scheduler.is_expecting() && waited > self.rules.chunk_length {
            self.fail(now, Fault::Late { waited });
        } else if let Err(fault) = scheduler.check(now) {
            self.fail(now, fault);
        }
    }

    /// Whether a chunk that comes late is a fault. A simulator just waits for it.
    fn is_strict(&self) -> bool {
        self.rules.is_hardware && self.mode == Mode::Running
    }

    fn receive(&mut self, now: Time, answer: &mut Answer) -> Result<(), Fault> {
        let scheduler = &mut self.player.scheduler;
        let is_trial = self.mode == Mode::Starting && scheduler.is_expecting();
        let latency = scheduler.latency(now);
        match answer {
            Err(fault) => {
                scheduler.close();
                return Err(*fault);
            }
            Ok(Plan::Finished) => {
                self.arming.chunks_timed = TRIAL_CHUNKS;
                self.player.exhaust(self.has_played);
            }
            Ok(Plan::Chunk(chunk)) if is_trial => {
                self.player.receive(now, chunk)?;
                self.events.push(Event::Timed { latency });
                self.arming.chunks_timed += 1;
                let budget = self.rules.latency_budget;
                if self.arming.chunks_timed > 1 && latency > budget + ROUNDING {
                    return Err(Fault::TooSlow { latency, budget });
                }
            }
            Ok(Plan::Chunk(chunk)) => {
                let event = self.player.receive(now, chunk)?;
                self.continuity.was_accepted = matches!(event, Event::Accepted { .. });
                self.events.push(event);
                self.has_played = true;
            }
        }
        Ok(())
    }

    fn arm(&mut self, now: Time, state: &State) {
        if self.mode != Mode::Starting || self.ending.is_some() {
            return;
        }
        let Rules { is_attended, patience, trial_chunks, .. } = self.rules;
        match self.arming.obstacle {
            Some(fault) if !is_attended && now.elapsed() > patience => self.fail(now, fault),
            None if self.arming.chunks_timed >= trial_chunks => {
                self.enter(Mode::Ready);
                if !is_attended {
                    self.go(state);
                }
            }
            _ => {}
        }
    }

    /// Carries an order out if it suits the mode.
    fn obey(&mut self, now: Time, order: Order, state: &State) -> bool {
        match (order, self.mode) {
            (Order::Stop, _) => self.end(now, Ending::Dismissed),
            _ if self.ending.is_some() => return false,
            (Order::Go, Mode::Ready) => self.go(state),
            (Order::Pause, Mode::Running | Mode::Holding) => self.hold(now),
            (Order::MarkFold, Mode::Running | Mode::Holding) if self.is_unmarked => {}
            (Order::MarkTakeover, Mode::Running | Mode::Holding) if self.is_unmarked => {
                self.hold(now);
            }
            (Order::Resume, Mode::Holding) if self.is_unmarked => {
                let has_started = self.episode.as_ref().is_some_and(|it| it.has_reached_start);
                self.player.approach(!has_started);
                self.enter(Mode::Running);
            }
            (Order::Reset, Mode::Starting | Mode::Faulted) if self.episode.is_none() => {
                (self.fault, self.arming) = (None, Arming::default());
                self.enter(Mode::Starting);
            }
            _ => {
                let Some(outcome) = order.mark().filter(|_| self.is_unmarked) else { return false };
                self.is_unmarked = false;
                self.hold(now);
                self.player.rewind();
                if !self.rules.is_attended {
                    self.end(now, Ending::Task(outcome));
                }
            }
        }
        true
    }

    fn go(&mut self, state: &State) {
        self.player.start_from(&state.joints);
        if self.rules.is_hardware {
            self.player.approach(true);
            self.player.let_motors_wake();
        }
        let has_reached_start = !self.rules.is_hardware;
        self.episode = Some(Episode { has_reached_start, has_eased: false });
        (self.is_unmarked, self.continuity.begins_episode) = (true, true);
        self.events.push(Event::Engaged(self.rules.groups));
        self.enter(Mode::Running);
    }

    fn hold(&mut self, now: Time) {
        if self.episode.is_some() || self.mode == Mode::Faulted {
            self.player.hold(now);
        }
        if self.mode == Mode::Running {
            self.enter(Mode::Holding);
        }
    }

    fn fail(&mut self, now: Time, fault: Fault) {
        let is_first = self.fault.is_none();
        let to_ease = self.episode.as_mut().filter(|it| !it.has_eased && fault.calls_for_easing());
        let eases = to_ease.map(|episode| episode.has_eased = true).is_some();
        if !is_first && !eases {
            return;
        }
        self.fault.get_or_insert(fault);
        self.events.push(Event::Faulted(fault));
        self.enter(Mode::Faulted);
        self.hold(now);
        if eases {
            self.player.ease(self.monitor.free_pose());
        }
        if !self.rules.is_attended {
            self.end(now, Ending::Fault(fault));
        }
    }

    fn end(&mut self, now: Time, ending: Ending) {
        if self.ending.is_none() {
            self.ending = Some(ending);
            self.events.push(Event::Stopping(ending));
        }
        match (ending, self.arming.obstacle) {
            (Ending::Fault(fault), _) => self.fail(now, fault),
            // The run never began, which must not pass for one that had no luck.
            (Ending::TimeLimit, Some(fault)) if self.mode == Mode::Starting => {
                self.fail(now, fault)
            }
            _ => self.hold(now),
        }
    }

    fn enter(&mut self, mode: Mode) {
        if self.mode != mode {
            self.mode = mode;
            self.events.push(Event::Entered(mode));
        }
    }

    fn advance(&mut self, now: Time) {
        match self.player.advance(now) {
            Some(Milestone::Approached) => {
                self.episode.iter_mut().for_each(|episode| episode.has_reached_start = true);
            }
            Some(Milestone::RanOut) => {
                self.events.push(Event::RanOut);
                if self.is_strict() {
                    self.fail(now, Fault::Late { waited: self.player.scheduler.latency(now) });
                }
            }
            Some(Milestone::Finished) => self.end(now, Ending::Finished),
            None => {}
        }
    }

    fn request(&mut self, now: Time) {
        let is_timing = self.mode == Mode::Starting
            && self.arming.obstacle.is_none()
            && self.arming.chunks_timed < self.rules.trial_chunks;
        if self.ending.is_none()
            && (is_timing || self.player.wants_chunks())
            && let Some(delay_steps) = self.player.scheduler.request(now)
        {
            let playing_step = self.player.scheduler.step(now);
            let continuity = Continuity { playing_step, ..std::mem::take(&mut self.continuity) };
            self.events.push(Event::Requested { delay_steps, continuity });
        }
    }

    /// Once the robot is at rest, lets go of it unless it was only paused, and ends a run that is
    /// to end.
    fn wind_down(&mut self) {
        let is_paused = self.mode == Mode::Holding && self.is_unmarked && self.ending.is_none();
        if self.has_stopped || is_paused || !self.player.is_at_rest() {
            return;
        }
        if self.episode.take().is_some() {
            self.events.push(Event::Released);
        }
        if let Some(ending) = self.ending {
            self.has_stopped = true;
            self.events.push(Event::Stopped(self.fault.map_or(ending, Ending::Fault)));
        } else if self.mode == Mode::Holding {
            self.enter(Mode::Ready);
        }
    }
}
