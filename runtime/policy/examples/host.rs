//! Times the host's share of a chunk, on an engine that does nothing. `tests/host_benchmark.py`
//! runs it on a bundle that takes any prompt.

use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;
use std::{env, fs};

use origami_policy::{
    Bundle, Engine, EngineError, History, Inputs, Observation, Pass, Policy, Resize, Spec,
};
use origami_robot::{Image, PixelFormat, Time};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

const CALLS: usize = 101;
const SENTENCE: &str = "Fold the left wing down onto the crease, then press it flat. ";

fn main() -> Result<(), EngineError> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("name a bundle")?);
    let mut usual = Bundle::open(&folder)?.spec().clone();
    (usual.image_size, usual.resize, usual.tokens.truncate) = (224, Resize::Stretch, true);
    let json = fs::read(folder.join("policy.json"))?;
    report("reading the spec and its tokenizer", 5, || Spec::from_json(&json).unwrap());

    for size in [[224, 224], [480, 384], [1920, 1536], [6072, 4857]] {
        chunk(&format!("pictures of {size:?}"), usual.clone(), size, PixelFormat::Rgb);
    }
    chunk("1920x1536 in BGR", usual.clone(), [1920, 1536], PixelFormat::Bgr);
    let lerobot = Spec { resize: Resize::Lerobot, ..usual.clone() };
    chunk("1920x1536, LeRobot's resize", lerobot, [1920, 1536], PixelFormat::Rgb);

    let mut past = usual.clone();
    past.history.image_frames = 10;
    chunk("ten frames of each camera", past, [224, 224], PixelFormat::Rgb);
    for scale in [10, 100] {
        let horizons = usual.horizons.iter().map(|steps| scale * steps).collect();
        let long = Spec { horizons, ..usual.clone() };
        chunk(&format!("{scale} times the horizons"), long, [224, 224], PixelFormat::Rgb);
    }
    [4, 40].into_iter().for_each(history);

    let mut policy = Policy::new(usual, Box::new(Idle), 0);
    for sentences in [1, 6, 60] {
        let tasks = ["", "Now "].map(|start| format!("{start}{}", SENTENCE.repeat(sentences)));
        let mut turns = tasks.iter().cycle();
        let name = format!("a new prompt of {} bytes", tasks[0].len());
        report(&name, CALLS, || policy.set_prompt(turns.next().unwrap()).unwrap());
    }
    Ok(())
}

fn chunk(name: &str, spec: Spec, [width, height]: [usize; 2], format: PixelFormat) {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let picture = |_| {
        let mut bytes = vec![0; width * height * format.channels()];
        random.fill(&mut bytes[..]);
        Image::new(width, height, format, bytes).unwrap()
    };
    let observation = Observation {
        images: (0..spec.pictures()).map(picture).collect(),
        joints: vec![0.1; spec.joints],
        tactile: vec![0.1; spec.tactile_values()],
        ..Observation::default()
    };
    let mut policy = Policy::new(spec, Box::new(Idle), 0);
    report(&format!("a chunk: {name}"), CALLS, || policy.infer(&observation, None, 0).unwrap());
}

/// Ten ticks at 60 Hz, and the sample that a plan then takes.
fn history(frames: usize) {
    let (mut history, mut ticks) = (History::new(frames, 30.0), 0..);
    report(&format!("a history of {frames} readings"), CALLS, || {
        for tick in ticks.by_ref().take(10) {
            history.push(Time::from_seconds(f64::from(tick) / 60.0), &[0.0; 60]);
        }
        history.sample()
    });
}

fn report<T>(name: &str, calls: usize, mut call: impl FnMut() -> T) {
    let timed = |_| {
        let start = Instant::now();
        black_box(call());
        start.elapsed()
    };
    let mut times: Vec<_> = (0..calls).map(timed).collect();
    times.sort();
    println!("{name:<44}{:>10.4} ms", times[calls / 2].as_secs_f64() * 1e3);
}

struct Idle;

impl Engine for Idle {
    fn name(&self) -> &'static str {
        "idle"
    }

    fn encode(&mut self, _: &[f32]) -> Result<(), EngineError> {
        Ok(())
    }

    fn prefill(&mut self, _: usize, _: &Inputs) -> Result<(), EngineError> {
        Ok(())
    }

    fn expert(&mut self, _: &Pass<'_>, _: &[f32], _: &mut [f32]) -> Result<(), EngineError> {
        Ok(())
    }

    fn commit(&mut self) -> Result<bool, EngineError> {
        Ok(true)
    }
}
