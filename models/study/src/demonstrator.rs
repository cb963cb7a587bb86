//! The teacher with an unsteady hand, and for data of mixed quality, with lapses.

use origami_robot::{Plan, Request, Source, Time};
use origami_sim::Teacher;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::Result;

/// The share of plans at which a demonstrator who has lapses begins one.
const LAPSE_SHARE: f64 = 0.08;
/// The standard deviation of each joint's offset while straying, rad: 20 mm at the hands.
const STRAYING: f64 = 0.05;

pub struct Demonstrator {
    teacher: Teacher,
    random: ChaCha8Rng,
    /// The standard deviation of each chunk's offset on each joint, rad.
    disturbance: f64,
    has_lapses: bool,
    lapse: Option<Lapse>,
}

struct Lapse {
    until: Time,
    kind: LapseKind,
}

enum LapseKind {
    /// Keeps to this pose.
    Stall(Vec<f64>),
    /// Misses by these offsets, which may tear the sheet.
    Stray(Vec<f64>),
}

impl Demonstrator {
    pub fn new(teacher: Teacher, random: ChaCha8Rng, disturbance: f64, has_lapses: bool) -> Self {
        Self { teacher, random, disturbance, has_lapses, lapse: None }
    }

    fn offsets(&mut self, joints: usize, deviation: f64) -> Vec<f64> {
        (0..joints).map(|_| deviation * self.random.sample::<f64, _>(StandardNormal)).collect()
    }

    fn begin_lapse(&mut self, now: Time, pose: &[f64]) -> Lapse {
        let until = Time::from_seconds(now.seconds() + self.random.random_range(1.0..2.0));
        let kind = match self.random.random() {
            true => LapseKind::Stall(pose.into()),
            false => LapseKind::Stray(self.offsets(pose.len(), STRAYING)),
        };
        Lapse { until, kind }
    }
}

impl Source for Demonstrator {
    fn step_rate_hz(&self) -> f64 {
        self.teacher.step_rate_hz()
    }

    fn chunk_steps(&self) -> usize {
        self.teacher.chunk_steps()
    }

    fn plan(&mut self, Request { state, .. }: Request<'_>) -> Result<Plan> {
        self.lapse.take_if(|lapse| lapse.until <= state.time);
        if self.has_lapses && self.lapse.is_none() && self.random.random_bool(LAPSE_SHARE) {
            self.lapse = Some(self.begin_lapse(state.time, &state.joints));
        }
        let mut chunk = self.teacher.label(state);
        let tremor = self.offsets(chunk.joints, self.disturbance);
        for (joint, target) in (0..chunk.joints).cycle().zip(&mut chunk.targets) {
            match self.lapse.as_ref().map(|lapse| &lapse.kind) {
                Some(LapseKind::Stall(pose)) => *target = pose[joint],
                Some(LapseKind::Stray(offsets)) => *target += offsets[joint],
                None => *target += tremor[joint],
            }
        }
        chunk.replan_steps = self.random.random_range(5..=15);
        Ok(Plan::Chunk(chunk))
    }
}
