//! Plays one episode on the simulator, and keeps what training needs of it.

use std::time::Duration;

use origami_dataset::{Look, Reading, Take};
use origami_executor::{Options, run_virtual};
use origami_record::Picture;
use origami_robot::{Chunk, Plan, Request, Robot, Source, State};
use origami_sim::{Simulator, Teacher};

use crate::Result;

const EPISODE_SECONDS: f64 = 20.0;

/// With a `teacher`, its chunks are the labels, whoever drives.
pub fn play(
    mut simulator: Simulator,
    driver: &mut dyn Source,
    teacher: Option<Teacher>,
    latency: Duration,
) -> Result<Take> {
    let options =
        Options { seconds: Some(EPISODE_SECONDS), virtual_latency: latency, ..Options::default() };
    let mut witness = Witness {
        driver,
        teacher,
        cameras: simulator.description().cameras.len(),
        followed: None,
        readings: Vec::new(),
        looks: Vec::new(),
    };
    let summary = run_virtual(&mut simulator, &mut witness, &options, |_| {})?;
    let Witness { readings, looks, .. } = witness;
    match summary.fault {
        Some(fault) => Err(fault.into()),
        None => Ok(Take { readings, looks, outcome: summary.outcome }),
    }
}

struct Witness<'a> {
    driver: &'a mut dyn Source,
    teacher: Option<Teacher>,
    cameras: usize,
    followed: Option<Chunk>,
    readings: Vec<Reading>,
    looks: Vec<Look>,
}

impl Source for Witness<'_> {
    fn step_rate_hz(&self) -> f64 {
        self.driver.step_rate_hz()
    }

    fn chunk_steps(&self) -> usize {
        self.driver.chunk_steps()
    }

    fn observe(&mut self, state: &State) {
        let action = self.followed.as_ref().map_or(&state.joints[..], |chunk| {
            let step = state.time.seconds_since(chunk.start) * self.step_rate_hz();
            chunk.step((step.round() as usize).min(chunk.steps() - 1))
        });
        let reading = Reading { state: state.clone(), action: action.into(), intervention: false };
        self.readings.push(reading);
        self.driver.observe(state);
    }

    fn plan(&mut self, request: Request<'_>) -> Result<Plan> {
        let picture = |camera| Ok((camera, Picture::Pixels(request.cameras.frame(camera)?.image)));
        let pictures = (0..self.cameras).map(picture).collect::<Result<_>>()?;
        let label = self.teacher.as_ref().map(|teacher| teacher.label(request.state).targets);
        let time = request.state.time;
        self.looks.push(Look { time, pictures, label: label.unwrap_or_default() });

        let plan = self.driver.plan(request)?;
        if let Plan::Chunk(chunk) = &plan {
            self.followed = Some(chunk.clone());
        }
        Ok(plan)
    }
}
