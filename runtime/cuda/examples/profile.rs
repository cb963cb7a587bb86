//! Shows where a bundle's time goes on this GPU.
//!
//! `cargo run --release -p origami-cuda --example profile BUNDLE`

use std::env;
use std::path::PathBuf;

use origami_cuda::{CudaEngine, Gpu, StepTime};
use origami_policy::{Bundle, Engine, EngineError, Inputs, Preprocessor};

fn main() -> Result<(), EngineError> {
    let bundle = Bundle::open(&PathBuf::from(env::args_os().nth(1).ok_or("name a bundle")?))?;
    let mut engine = CudaEngine::load(Gpu::open()?, &bundle)?;
    let mut inputs = Inputs::default();
    Preprocessor::new(bundle.spec().clone())
        .prepare(&bundle.reference()?.observation, &mut inputs)?;
    engine.encode(&inputs.pixels)?;
    engine.prefill(0, &inputs)?;

    println!("{:<8}{:<12}{:>6}{:>10}{:>10}", "pass", "step", "count", "us each", "us in all");
    for StepTime { pass, label, count, time } in engine.profile(20)? {
        let total = time.as_secs_f64() * 1e6;
        println!("{pass:<8}{label:<12}{count:>6}{:>10.1}{total:>10.0}", total / count as f64);
    }
    Ok(())
}
