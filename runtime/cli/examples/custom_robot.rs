//! A robot of your own behind Origami's spline, limiter and supervisor: a neck that nods.
//!
//! `cargo run --release --example custom_robot`

use origami_executor::{Options, Playback, run_real_time};
use origami_robot::{Cameras, Description, Frame, Group, Robot, SourceError, State, Time};

/// Its motors reach each target by the next tick. A real driver would talk to a thread of its own,
/// since `read` and `write` must not wait.
struct Neck {
    description: Description,
    angles: Vec<f64>,
}

impl Robot for Neck {
    fn description(&self) -> &Description {
        &self.description
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        Box::new(Blind)
    }

    fn read(&mut self, now: Time, state: &mut State) {
        state.time = now;
        state.joints.copy_from_slice(&self.angles);
        // A real driver gives each part's true age here, so that a silent device stops the run.
        state.health.refresh();
    }

    fn write(&mut self, _now: Time, command: &[f64]) {
        self.angles.copy_from_slice(command);
    }
}

struct Blind;

impl Cameras for Blind {
    fn frame(&mut self, _camera: usize) -> Result<Frame, SourceError> {
        Err("this robot has no camera".into())
    }
}

fn main() -> Result<(), SourceError> {
    // Leave out `simulated()` for real motors: they then wait for a go on `Options::console`.
    let mut description = Description::north().simulated();
    description.joints.retain(|joint| joint.group == Group::Neck);
    description.fingertips.clear();
    description.cameras.clear();

    let nod = (0..=30).flat_map(|step| [0.0, -0.1 * f64::from(step.min(20)) / 20.0]);
    let source = Playback::new(&description, nod.collect())?;
    let mut neck = Neck { description, angles: vec![0.0; 2] };
    let summary = run_real_time(&mut neck, Box::new(source), &Options::default(), |_| {})?;
    println!("{} after {} ticks, at {:.3?}", summary.outcome.name(), summary.ticks, neck.angles);
    Ok(())
}
