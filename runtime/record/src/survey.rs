//! Boils a recording of any length down to what one page shows.

use std::collections::VecDeque;
use std::time::Duration;

use origami_robot::{Description, Time};

use crate::html::Trace;
use crate::{Capture, Histogram, Level, Moment, Note, Planned, Tick};

/// The first this many notes are kept, and as many of the last, and as many faults.
const MAX_NOTES: usize = 200;
/// Sets of frames kept from across the run, beside the last.
const MAX_SNAPSHOTS: usize = 9;

#[derive(Default)]
pub struct Survey {
    pub joints: Vec<JointTraces>,
    pub forces: Vec<Trace>,
    pub progress: Trace,
    pub disagreement: Trace,
    pub replan_steps: Trace,
    pub latency: Timings,
    pub lateness: Timings,
    pub busy: Timings,
    pub missed_ticks: u64,
    pub chunks: u64,
    pub first_notes: Vec<Note>,
    pub skipped_notes: u64,
    pub last_notes: VecDeque<Note>,
    pub faults: Vec<Note>,
    snapshots: Vec<Vec<Capture>>,
    last_snapshot: Vec<Capture>,
    plans_with_frames: u64,
    /// One plan in two to the power of this has its frames kept.
    thinning: u32,
    next_index: u64,
}

#[derive(Clone, Default)]
pub struct JointTraces {
    pub target: Trace,
    pub command: Trace,
    pub measured: Trace,
    pub torque: Trace,
}

#[derive(Default)]
pub struct Timings {
    /// In milliseconds.
    pub trace: Trace,
    pub histogram: Histogram,
}

impl Survey {
    pub fn new(robot: &Description) -> Self {
        let joints = vec![JointTraces::default(); robot.joints.len()];
        Self { joints, forces: vec![Trace::default(); robot.fingertips.len()], ..Self::default() }
    }

    pub fn add(&mut self, Moment { tick, plan, notes }: Moment) {
        self.add_tick(&tick);
        plan.into_iter().for_each(|plan| self.add_plan(tick.time, plan));
        notes.into_iter().for_each(|note| self.add_note(note));
    }

    /// Frames of one camera, spread evenly over the run and ending with its last.
    pub fn frames(&self, camera: usize) -> impl Iterator<Item = &Capture> {
        let all = self.snapshots.iter().flatten().chain(&self.last_snapshot);
        all.filter(move |frame| frame.camera == camera)
    }

    fn add_tick(&mut self, tick: &Tick) {
        let time = tick.time.seconds();
        let follows_gap = tick.index != self.next_index;
        let add = |trace: &mut Trace, value: Option<&f64>| {
            if follows_gap {
                trace.add(time, f64::NAN);
            }
            trace.add(time, value.copied().unwrap_or(f64::NAN));
        };
        for (index, joint) in self.joints.iter_mut().enumerate() {
            add(&mut joint.target, tick.target.get(index));
            add(&mut joint.command, tick.command.get(index));
            add(&mut joint.measured, tick.state.joints.get(index));
            add(&mut joint.torque, tick.state.torques.get(index));
        }
        self.forces
            .iter_mut()
            .zip(tick.state.forces())
            .for_each(|(it, force)| add(it, Some(&force)));
        tick.progress.iter().for_each(|it| self.progress.add(it.observed.seconds(), it.score));
        self.lateness.add(time, tick.late);
        self.busy.add(time, tick.busy);
        self.missed_ticks += tick.missed_before;
        self.next_index = tick.index.saturating_add(1);
    }

    fn add_plan(&mut self, time: Time, plan: Planned) {
        let Some(chunk) = plan.chunk else { return };
        self.chunks += 1;
        self.latency.add(time.seconds(), time.since(plan.requested));
        self.replan_steps.add(time.seconds(), chunk.replan_steps as f64);
        let disagreement = &plan.insight.disagreement;
        let mean = disagreement.iter().sum::<f64>() / disagreement.len() as f64;
        self.disagreement.add(time.seconds(), mean);
        if !plan.frames.is_empty() {
            self.add_frames(plan.frames);
        }
    }

    fn add_frames(&mut self, frames: Vec<Capture>) {
        let before = std::mem::replace(&mut self.last_snapshot, frames);
        if !before.is_empty() && (self.plans_with_frames - 1).is_multiple_of(1 << self.thinning) {
            self.snapshots.push(before);
        }
        if self.snapshots.len() > MAX_SNAPSHOTS {
            self.snapshots = self.snapshots.drain(..).step_by(2).collect();
            self.thinning += 1;
        }
        self.plans_with_frames += 1;
    }

    fn add_note(&mut self, note: Note) {
        if note.level == Level::Fault && self.faults.len() < MAX_NOTES {
            self.faults.push(note.clone());
        }
        if self.first_notes.len() < MAX_NOTES {
            return self.first_notes.push(note);
        }
        self.last_notes.push_back(note);
        if self.last_notes.len() > MAX_NOTES {
            self.last_notes.pop_front();
            self.skipped_notes += 1;
        }
    }
}

impl Timings {
    fn add(&mut self, time: f64, duration: Duration) {
        self.trace.add(time, duration.as_secs_f64() * 1e3);
        self.histogram.add(duration);
    }
}
