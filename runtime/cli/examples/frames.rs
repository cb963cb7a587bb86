//! Times North's cameras, from JPEG to model input. `tests/frames_benchmark.py` runs it.
//!
//! It takes a robot's description, a policy.json and a file for the pixels. For each line that it
//! reads, it prepares the newest frames once and prints the milliseconds that took.

use std::time::Instant;
use std::{env, fs, io};

use origami_link::Access;
use origami_policy::{Inputs, Observation, Preprocessor, Spec};
use origami_robot::{Robot, SourceError};
use origami_setup::RobotFile;

fn main() -> Result<(), SourceError> {
    let [robot, spec, output] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: frames ROBOT.toml POLICY.json PIXELS".into());
    };
    let mut robot = RobotFile::load(robot.as_ref())?.open(&Access::default())?;
    let preprocessor = Preprocessor::new(Spec::from_json(&fs::read(spec)?)?);
    let (spec, mut cameras) = (preprocessor.spec(), robot.cameras());
    let mut inputs = Inputs::default();
    println!("connected");
    for _ in io::stdin().lines() {
        let start = Instant::now();
        let frames = cameras.frames(&[0, 1, 2, 3], Some(spec.image_size))?;
        let images = frames.into_iter().map(|frame| frame.image).collect();
        let (joints, tactile) = (vec![0.0; spec.joints], vec![0.0; spec.tactile_values()]);
        let observation = Observation { images, joints, tactile, ..Observation::default() };
        preprocessor.prepare(&observation, &mut inputs)?;
        let elapsed = start.elapsed();
        fs::write(output, Vec::from_iter(inputs.pixels.iter().flat_map(|it| it.to_le_bytes())))?;
        println!("{}", elapsed.as_secs_f64() * 1e3);
    }
    Ok(())
}
