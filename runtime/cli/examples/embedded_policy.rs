//! A policy inside your own program: one observation in, one chunk out. No limits apply to it.
//!
//! `cargo run --release --example embedded_policy -- models/demo/bundle`

use std::env;
use std::path::PathBuf;

use origami_policy::{Bundle, Observation};
use origami_robot::{Image, PixelFormat, SourceError};
use origami_setup::{EngineChoice, open_policy, self_test};

fn main() -> Result<(), SourceError> {
    let folder: PathBuf = env::args_os().nth(1).ok_or("name a bundle's folder")?.into();
    let bundle = Bundle::open(&folder)?;
    let mut policy = open_policy(&bundle, EngineChoice::Auto, 0, |note| eprintln!("{note}"))?;
    self_test(&mut policy, &bundle)?;

    // Your cameras and sensors go here, in the order that the bundle lists them.
    let spec = bundle.spec();
    let grey = Image::new(640, 480, PixelFormat::Rgb, vec![128; 640 * 480 * 3])?;
    let observation = Observation {
        images: vec![grey; spec.pictures()],
        joints: vec![0.0; spec.joints],
        tactile: vec![0.0; spec.tactile_values()],
        torque: vec![0.0; spec.torque_values()],
        ..Observation::default()
    };
    let chunk = policy.infer(&observation, None, 0)?;
    let first_step = &chunk.actions[..spec.actions.channels()];
    println!("replan after {} steps; the first is {first_step:.3?}", chunk.replan_steps);
    Ok(())
}
