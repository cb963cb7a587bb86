use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::ProgressBar;
use origami_executor::Latency;
use origami_policy::{Bundle, Observation, Spec, Stages};
use origami_robot::{Image, PixelFormat};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::model::ModelOptions;
use crate::report::{Failure, Report, milliseconds};

const DEFAULT_CALLS: u32 = 200;
const DEFAULT_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Bench {
    /// A folder written by scripts/export-engine
    bundle: PathBuf,
    /// Timed calls [default: 200, or as many as start within 20 s]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    calls: Option<u32>,
    /// The cameras' own size, to time the resizing too [default: the network's]
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = parse_size)]
    camera_size: Option<(usize, usize)>,
    #[command(flatten)]
    model: ModelOptions,
}

impl Bench {
    pub fn execute(self) -> Result<Report, Failure> {
        let opening = Instant::now();
        let bundle = Bundle::open(&self.bundle)?;
        let mut policy = self.model.open_tested(&bundle)?;
        let ready = opening.elapsed();

        let spec = bundle.spec();
        let size = self.camera_size.unwrap_or((spec.image_size, spec.image_size));
        let mut random = ChaCha8Rng::seed_from_u64(self.model.seed);
        let (mut totals, mut stages, mut tokens) = (Vec::new(), Vec::new(), 0);
        let mut previous = Vec::new();
        let bar = ProgressBar::new(self.calls.unwrap_or(DEFAULT_CALLS).into());
        for _ in bar.wrap_iter(0..self.calls.unwrap_or(DEFAULT_CALLS)) {
            if self.calls.is_none() && opening.elapsed() > ready + DEFAULT_PATIENCE {
                break;
            }
            let observation =
                Observation { previous, ..random_observation(spec, size, &mut random) };
            let call = Instant::now();
            let prediction = policy.infer(&observation, None, spec.max_delay)?;
            policy.commit()?;
            totals.push(call.elapsed());
            previous = prediction.actions;
            stages.push(prediction.stages);
            tokens += prediction.tokens.len();
        }
        bar.finish_and_clear();

        let (calls, peak_mb) = (totals.len(), peak_memory_mb());
        let mut report = Report::new(json!({
            "engine": policy.engine_name(),
            "precision": bundle.manifest().precision,
            "calls": calls,
            "prompt_tokens": tokens / calls,
            "ready_s": ready.as_secs_f64(),
            "memory_mb": { "host_peak": peak_mb },
        }));
        report.line("engine", format!("{}, {}", policy.engine_name(), bundle.manifest().precision));
        report.json["power_mode"] = origami_setup::power_mode().into();
        origami_setup::power_mode().into_iter().for_each(|mode| report.line("power mode", mode));
        report.line("calls", format!("{calls}, with {} prompt tokens on average", tokens / calls));
        report.latency(percentiles(totals));
        for (index, name) in Stages::NAMES.into_iter().enumerate() {
            let times = stages.iter().map(|stages| stages.times()[index]).collect();
            let median = milliseconds(percentiles(times).p50);
            report.json["stages_ms"][name] = median.into();
            report.line(&format!("  {name}"), format!("{median:.2} ms"));
        }
        report.line(
            "ready in",
            format!("{:.1} s, hashes and self-test included", ready.as_secs_f64()),
        );
        if let Some(device_mb) = policy.device_bytes().map(|bytes| bytes as f64 / 1e6) {
            report.json["memory_mb"]["device"] = device_mb.into();
            report.line("GPU memory", format!("{device_mb:.0} MB, without CUDA's own"));
        }
        if let Some(peak_mb) = peak_mb {
            report.line("peak memory", format!("{peak_mb:.0} MB"));
        }
        Ok(report)
    }
}

/// New pictures, and a state from all over the range of the training data.
fn random_observation(spec: &Spec, size: (usize, usize), random: &mut ChaCha8Rng) -> Observation {
    let mut picture = |_| {
        let mut bytes = vec![0; size.0 * size.1 * 3];
        random.fill(&mut bytes[..]);
        Image::new(size.0, size.1, PixelFormat::Rgb, bytes).expect("the size has been checked")
    };
    let images = (0..spec.pictures()).map(&mut picture).collect();
    let mut joints: Vec<_> = (0..spec.state.channels())
        .map(|channel| spec.state.restore(channel, random.random_range(-0.8..1.0)))
        .collect();
    let torque = joints.split_off(spec.joints + spec.tactile_values());
    let tactile = joints.split_off(spec.joints);
    Observation { images, joints, tactile, torque, previous: Vec::new() }
}

fn percentiles(times: Vec<Duration>) -> Latency {
    let mut counts = BTreeMap::new();
    times.into_iter().for_each(|time| *counts.entry(time).or_default() += 1);
    Latency::of(&counts).expect("at least one call is made")
}

fn parse_size(text: &str) -> Result<(usize, usize), String> {
    let side = |text: &str| text.parse().ok().filter(|side| (1..=Image::MAX_SIDE).contains(side));
    let size = text.split_once(['x', 'X']).and_then(|(w, h)| side(w).zip(side(h)));
    size.ok_or(format!("expected a size such as 640x480, of at most {} a side", Image::MAX_SIDE))
}

fn peak_memory_mb() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<f64>().ok()? * 1024.0 / 1e6)
}
