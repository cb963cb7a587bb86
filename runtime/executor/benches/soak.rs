//! Runs the demo policy at 500 Hz with recording on, beside a loop that only sleeps:
//! `cargo bench -p origami-executor --bench soak [-- SECONDS]`.
//!
//! It fails if the control loop wakes more than 1.5 times as late at p99, or if memory grows.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, mem, thread};

use origami_executor::{Destination, Latency, Options, Progress, real_time};
use origami_onnx::{OnnxEngine, Runtime};
use origami_policy::{Bundle, Policy, PolicySource};
use origami_record::Histogram;
use origami_robot::{Robot, SourceError, State, Time};
use origami_sim::{Simulator, Unlucky};

const DEMO_BUNDLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../models/demo/bundle");
const RATE_HZ: f64 = 500.0;
/// The recording's index grows by about a kilobyte a second, and the allocator's heaps settle.
const MAX_GROWTH_MB: f64 = 5.0;

fn main() -> Result<(), SourceError> {
    let seconds = env::args().find_map(|argument| argument.parse().ok()).unwrap_or(600.0);
    let folder = tempfile::tempdir()?;
    let bundle = Bundle::open(DEMO_BUNDLE.as_ref())?;
    let engine = OnnxEngine::load(&Runtime::load()?, &bundle)?;
    let policy = Policy::new(bundle.spec().clone(), Box::new(engine), 0);
    // Hardware would be stopped if a busy machine held the loop or the policy up. Here that is what
    // is measured, so the simulator goes on, but is pinned and locked as hardware would be.
    let mut robot = Unlucky::new(endless_simulator());
    robot.description_mut().thresholds.stall = seconds;
    let source = Box::new(PolicySource::new(policy, robot.description())?);
    let options = Options {
        seconds: Some(seconds),
        control_rate_hz: Some(RATE_HZ),
        record: Some(Destination { path: folder.path().join("soak.mcap"), overwrite: false }),
        cpu: real_time::allowed_cpus().pop(),
        fault_folder: Some(folder.path().into()),
        ..Options::default()
    };

    let (mut memory, mut has_started) = (Vec::new(), false);
    let watch = |progress: &Progress| {
        if !mem::replace(&mut has_started, true) {
            println!("memory lock   {:?}", real_time::lock_memory());
        }
        if progress.time.seconds() >= seconds / 10.0 * (memory.len() + 1) as f64 {
            memory.push(resident_mb());
        }
    };
    let is_over = AtomicBool::new(false);
    let (summary, bare) = thread::scope(|scope| {
        let bare = scope.spawn(|| only_sleep(&is_over));
        let summary = origami_executor::run_real_time(&mut robot, source, &options, watch);
        is_over.store(true, Ordering::Relaxed);
        (summary, bare.join().expect("sleeping does not panic"))
    });

    let summary = summary?;
    if let Some(fault) = summary.fault {
        return Err(fault.into());
    }
    let (ours, saved) = (summary.lateness.ok_or("no tick")?, summary.recording.ok_or("no file")?);
    let ratio = ours.p99.as_secs_f64() / bare.p99.as_secs_f64();
    println!("control loop  {ours}; real-time priority: {}", summary.had_priority);
    println!("bare loop     {bare}; ratio at p99 {ratio:.2}");
    println!("ticks         {}, {} missed", summary.ticks, summary.missed_ticks);
    println!("plans         {}, {} of them late", summary.replans, summary.pauses);
    let megabytes = fs::metadata(&saved.path)?.len() / 1_000_000;
    println!("recording     {megabytes} MB, {} ticks dropped", saved.dropped_ticks);
    println!("memory, MB    {memory:.1?}");
    assert!(ratio <= 1.5, "the control loop wakes too late");
    assert!(memory[memory.len() - 1] - memory[0] < MAX_GROWTH_MB, "memory grows");
    Ok(())
}

/// North at the bench's home pose, but with no sheet, whose last crease would end the run.
fn endless_simulator() -> Simulator {
    let mut at_bench = Simulator::with_bench(0);
    let mut home = State::zeroed(at_bench.description());
    at_bench.read(Time::ZERO, &mut home);
    Simulator::without_bench(&home.joints)
}

/// With the control thread's priority and processor. Its period is a little longer, so that the
/// two loops meet in every phase rather than always or never colliding.
fn only_sleep(is_over: &AtomicBool) -> Latency {
    if real_time::take_priority().is_ok() {
        real_time::allowed_cpus().last().map(|&cpu| real_time::pin(cpu));
    }
    let period = Duration::from_secs_f64(1.001 / RATE_HZ);
    let mut lateness = Histogram::default();
    let mut deadline = real_time::monotonic();
    while !is_over.load(Ordering::Relaxed) {
        while deadline <= real_time::monotonic() {
            deadline += period;
        }
        real_time::sleep_until(deadline);
        lateness.add(real_time::monotonic() - deadline);
    }
    lateness.percentiles().expect("it woke")
}

fn resident_mb() -> f64 {
    let status = fs::read_to_string("/proc/self/status").expect("this is Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    line.and_then(|it| it.trim().strip_suffix(" kB")?.parse::<f64>().ok()).expect("it is listed")
        / 1e3
}
