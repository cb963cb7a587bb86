//! Compensates the lags that the demonstrations did not have.
//!
//! A late sensor cannot be hurried, so the others are held back until all show the same instant.
//! The source plans from that instant, and its chunk is then read ahead: by the time that the
//! observation was held back, and by what each joint group trails more than it did in training.

use std::borrow::Cow;
use std::time::Duration;

use origami_record::Header;
use origami_robot::calibration::Misfit;
use origami_robot::{Calibration, Chunk, Description, FINGERTIP_AXES, Plan, Request, Source};
use origami_robot::{SourceError, State, Timeline};

/// How far each sense is held back.
pub struct Timing<'a> {
    calibration: &'a Calibration,
    /// What the slowest sensor is later than in the demonstrations, s. The joints wait this long.
    slowest: f64,
}

impl<'a> Timing<'a> {
    pub fn new(calibration: &'a Calibration, robot: &Description, cameras: &[usize]) -> Self {
        let cameras = cameras.iter().filter_map(|&camera| robot.cameras.get(camera));
        let excesses = robot.fingertips.iter().chain(cameras).map(|it| calibration.excess(it));
        Self { calibration, slowest: excesses.fold(0.0, f64::max) }
    }

    pub fn hold_back(&self, sensor: &str) -> Duration {
        Duration::from_secs_f64((self.slowest - self.calibration.excess(sensor)).max(0.0))
    }
}

/// Stands between a run and its source, on the source's thread.
#[derive(Default)]
pub struct Aligner {
    past: Timeline<State>,
    joints_back: Duration,
    fingertips_back: Vec<Duration>,
    /// For each joint, the steps by which chunks are read ahead. Empty if no lag was measured.
    leads: Vec<f64>,
    /// The steps by which the observation is older than the request.
    observation_age: f64,
}

impl Aligner {
    /// It is made from the header alone, so that a replay aligns as the run did.
    pub fn new(
        Header { robot, config, supervision, calibration, .. }: &Header,
    ) -> Result<Self, Misfit> {
        let unreadable =
            |error| Misfit { part: "calibration".into(), problem: format!("is damaged: {error}") };
        let calibration: Option<Calibration> =
            serde_json::from_value(calibration.clone()).map_err(unreadable)?;
        let Some(calibration) = calibration.as_ref().filter(|it| !it.lags.is_empty()) else {
            return Ok(Self::default());
        };
        calibration.check_lags(robot)?;
        let timing = Timing::new(calibration, robot, &supervision.cameras);
        let joints_back = Duration::from_secs_f64(timing.slowest);
        let fingertips_back: Vec<_> =
            robot.fingertips.iter().map(|it| timing.hold_back(it)).collect();
        let mut past = Timeline::default();
        fingertips_back.iter().chain([&joints_back]).for_each(|&back| past.reach(back));
        let step_rate_hz = config.step_rate_hz * supervision.speed;
        let lead = |group: &str| (timing.slowest + calibration.excess(group)) * step_rate_hz;
        Ok(Self {
            past,
            joints_back,
            fingertips_back,
            leads: robot.joints.iter().map(|joint| lead(joint.group.name())).collect(),
            observation_age: timing.slowest * step_rate_hz,
        })
    }

    /// Shows `source` the next tick's reading.
    pub fn observe(&mut self, source: &mut dyn Source, state: &State) {
        if !self.leads.is_empty() {
            self.past.push(state.time, state.clone());
        }
        source.observe(&self.aligned(state));
    }

    /// Has `source` answer a request that was made at the reading which it saw last.
    pub fn plan(&self, source: &mut dyn Source, request: Request<'_>) -> Result<Plan, SourceError> {
        let Request { state, cameras, delay_steps, continuity } = request;
        // A chunk that starts from rest is played from its first step, whatever the delay.
        let extra = if delay_steps > 0 { self.observation_age.round() as usize } else { 0 };
        let (state, delay_steps) = (&*self.aligned(state), delay_steps + extra);
        let mut plan = source.plan(Request { state, cameras, delay_steps, continuity })?;
        if let Plan::Chunk(chunk) = &mut plan {
            self.read_ahead(chunk);
        }
        Ok(plan)
    }

    fn aligned<'a>(&self, newest: &'a State) -> Cow<'a, State> {
        let Some(then) = self.past.before_newest(self.joints_back) else {
            return Cow::Borrowed(newest);
        };
        let mut state = State { time: newest.time, ..then.clone() };
        for (fingertip, &back) in self.fingertips_back.iter().enumerate() {
            let axes = fingertip * FINGERTIP_AXES..(fingertip + 1) * FINGERTIP_AXES;
            let then = self.past.before_newest(back).unwrap_or(newest);
            state.tactile[axes.clone()].copy_from_slice(&then.tactile[axes]);
        }
        Cow::Owned(state)
    }

    /// The first and the last target stand in for the steps beyond them. A chunk that is misshapen
    /// or not finite is left as it is, for the controller to refuse.
    fn read_ahead(&self, chunk: &mut Chunk) {
        let is_sound = chunk.joints == self.leads.len()
            && chunk.joints > 0
            && chunk.targets.len().is_multiple_of(chunk.joints)
            && chunk.targets.iter().all(|target| target.is_finite());
        let Some(last) = is_sound.then(|| chunk.steps().checked_sub(1)).flatten() else { return };
        // A joint at a time, since the chunk may be too long to copy.
        for (joint, lead) in self.leads.iter().enumerate() {
            let given: Vec<_> = (0..=last).map(|step| chunk.step(step)[joint]).collect();
            for step in 0..=last {
                let place = (step as f64 + lead).clamp(0.0, last as f64);
                let [from, to] = [place.floor(), place.ceil()].map(|it| given[it as usize]);
                chunk.step_mut(step)[joint] = from + place.fract() * (to - from);
            }
        }
        let longest = self.leads.iter().copied().fold(0.0, f64::max).round() as usize;
        chunk.replan_steps = chunk.replan_steps.min((last + 1).saturating_sub(longest));
        // A keyframe is one step for all joints, so it follows the lead that most of them have.
        let mut leads = self.leads.clone();
        leads.sort_by(f64::total_cmp);
        let usual = leads[leads.len() / 2].round() as isize;
        let moved = chunk.keyframes.iter().filter_map(|step| step.checked_add_signed(-usual));
        chunk.keyframes = moved.filter(|&step| step <= last).collect();
    }
}
