//! Finds out whether this machine can run a robot and a bundle, and says what to fix.

use std::fmt::Display;
use std::time::{Duration, Instant};
use std::{fs, thread};

use origami_cuda::Gpu;
use origami_executor::{Config, real_time};
use origami_onnx::Runtime;
use origami_policy::{Bundle, Policy};
use origami_record::Histogram;

use crate::{OpenError, power_mode, self_test};

/// The loop that is timed: one second at 500 Hz.
const PERIOD: Duration = Duration::from_millis(2);
const WAKES: u32 = 500;
/// A policy is timed this often, or for this long.
const CALLS: usize = 20;
const PATIENCE: Duration = Duration::from_secs(10);

/// One thing that was looked at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    /// What it is.
    pub name: &'static str,
    /// How it stands.
    pub grade: Grade,
    /// What was found.
    pub finding: String,
    /// What to do about it, where the finding does not say.
    pub fix: Option<String>,
}

/// How a [`Check`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grade {
    /// Nothing to do.
    Good,
    /// The simulator runs, but hardware would be refused or served worse.
    Warning,
    /// A policy cannot run, or cannot keep up.
    Failed,
}

impl Check {
    fn good(name: &'static str, finding: impl Display) -> Self {
        Self { name, grade: Grade::Good, finding: finding.to_string(), fix: None }
    }

    fn failed(name: &'static str, finding: impl Display) -> Self {
        Self { grade: Grade::Failed, ..Self::good(name, finding) }
    }

    /// Lowers the grade, with a remedy, unless all is well.
    fn unless(self, is_well: bool, grade: Grade, fix: &str) -> Self {
        if is_well { self } else { Self { grade, fix: Some(fix.into()), ..self } }
    }

    fn granted(name: &'static str, result: std::io::Result<()>, fix: &str) -> Self {
        let finding =
            result.as_ref().map_or_else(|error| format!("denied: {error}"), |()| "allowed".into());
        Self::good(name, finding).unless(result.is_ok(), Grade::Warning, fix)
    }
}

/// Checks the machine. This takes about a second.
pub fn examine_machine() -> Vec<Check> {
    let priority_fix = format!("hardware is refused without it; {}", real_time::PRIORITY_FIX);
    let gpu = Gpu::open().map(drop);
    let library = match Runtime::load().and_then(|_| Runtime::locate()) {
        Ok(path) => Check::good("library", format!("ONNX Runtime at {}", path.display())),
        Err(error) if gpu.is_ok() => {
            Check { grade: Grade::Warning, ..Check::good("library", error) }
        }
        Err(error) => Check::failed("library", error),
    };
    let mut checks = vec![
        Check::granted("priority", real_time::probe_priority(), &priority_fix),
        Check::granted("memory lock", real_time::lock_memory(), real_time::MEMORY_FIX),
        kernel(),
        wakes(),
    ];
    checks.extend(power_mode().map(|mode| {
        let is_fastest = mode.contains("MAXN") || mode.ends_with(" performance");
        let fix = "choose the fastest: MAXN with `nvpmodel` on a Jetson, `performance` elsewhere";
        Check::good("power mode", mode).unless(is_fastest, Grade::Warning, fix)
    }));
    checks.push(library);
    checks.push(Check::good(
        "gpu",
        gpu.map_or_else(|it| format!("none: {it}"), |()| "usable".into()),
    ));
    checks
}

/// Checks that the policy that was opened from `bundle` is right and fast enough.
pub fn examine_bundle(bundle: &Bundle, opened: Result<Policy, String>) -> Vec<Check> {
    let mut policy = match opened {
        Ok(policy) => policy,
        Err(error) => return vec![Check::failed("engine", error)],
    };
    let mut checks = vec![Check::good("engine", policy.engine_name())];
    match self_test(&mut policy, bundle) {
        Ok(agreement) => {
            let finding = format!("within {:.1e} of the reference", agreement.error);
            checks.push(Check::good("self-test", finding));
            checks.push(
                latency(&mut policy, bundle).unwrap_or_else(|it| Check::failed("latency", it)),
            );
        }
        Err(error) => checks.push(Check::failed("self-test", error)),
    }
    let is_known = bundle.spec().demonstrated.is_some();
    let fix = "hardware is refused; export from statistics of absolute joint angles";
    let range = if is_known { "the demonstrations' range is known" } else { "unknown" };
    checks.push(Check::good("range", range).unless(is_known, Grade::Warning, fix));
    checks
}

fn kernel() -> Check {
    let version = fs::read_to_string("/proc/sys/kernel/version").unwrap_or_default();
    let kind = version.split_whitespace().find(|word| word.starts_with("PREEMPT"));
    let fix = "a PREEMPT_RT kernel bounds the worst wake-up; it matters above a few hundred Hz";
    Check::good("kernel", kind.unwrap_or("not preemptible")).unless(
        kind == Some("PREEMPT_RT"),
        Grade::Warning,
        fix,
    )
}

fn wakes() -> Check {
    let timed = thread::spawn(|| {
        let _ = real_time::take_priority();
        let (start, mut lateness) = (real_time::monotonic(), Histogram::default());
        for deadline in (1..=WAKES).map(|wake| start + wake * PERIOD) {
            real_time::sleep_until(deadline);
            lateness.add(real_time::monotonic() - deadline);
        }
        lateness.percentiles().expect("it woke")
    });
    let lateness = timed.join().expect("sleeping does not panic");
    let fix = "stop other work, or give the loop a processor of its own: `isolcpus` and `--cpu`";
    Check::good("wake-ups", format!("late at 500 Hz by {lateness}")).unless(
        lateness.p99 < PERIOD / 4,
        Grade::Warning,
        fix,
    )
}

fn latency(policy: &mut Policy, bundle: &Bundle) -> Result<Check, OpenError> {
    let (observation, start) = (bundle.reference()?.observation, Instant::now());
    let mut worst = Duration::ZERO;
    for _ in (0..CALLS).take_while(|_| start.elapsed() < PATIENCE) {
        let call = Instant::now();
        policy.infer(&observation, None, 0)?;
        worst = worst.max(call.elapsed());
    }
    let budget = Config::latency_budget(bundle.spec().chunk_steps(), bundle.spec().rate_hz);
    let finding = format!("at worst {worst:.0?}, where a chunk covers {budget:.0?}");
    let fix = "hardware will not arm; use a faster engine, precision or power mode, or `--speed`";
    Ok(Check::good("latency", finding).unless(worst <= budget, Grade::Failed, fix))
}
