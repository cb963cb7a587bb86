//! Runs the installed program with a bundle for a long time, as the service does.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use origami_robot::{Group, Groups};
use serde_json::Value;

use super::Verdict;
use super::finding::Table;

/// The share of ticks that may be missed.
const MAX_MISSED: f64 = 0.01;

/// What to soak.
#[derive(Clone, Debug)]
pub struct Soak {
    /// The `origami` program.
    pub program: PathBuf,
    /// The policy that it runs.
    pub bundle: PathBuf,
    /// The robot's description.
    pub robot: PathBuf,
    /// For how long.
    pub seconds: f64,
}

impl Soak {
    pub(super) fn run(
        &self,
        groups: Groups,
        is_calibrated: bool,
        stop: &AtomicBool,
    ) -> Result<Table, Verdict> {
        let failed = |error| Verdict::Failed(format!("cannot run {:?}: {error}", self.program));
        let mut command = Command::new(&self.program);
        command.arg("run").arg(&self.bundle).arg("--robot").arg(&self.robot);
        command.args(["--json", "--seconds", &self.seconds.to_string()]);
        command.args(groups.iter().map(Group::name).flat_map(|group| ["--only", group]));
        // The rig comes before the calibration on a robot's first day.
        command.args((!is_calibrated).then_some("--no-calibration"));
        let child = command.stdout(Stdio::piped()).spawn().map_err(failed)?;

        let (mut temperatures, process) = (Vec::new(), child.id().cast_signed());
        let output = thread::scope(|scope| {
            let run = scope.spawn(|| child.wait_with_output());
            while !run.is_finished() {
                if stop.load(Ordering::Relaxed) {
                    // SAFETY: `kill` touches no memory. The run brakes the robot on this signal.
                    unsafe { libc::kill(process, libc::SIGTERM) };
                }
                temperatures.extend(hottest_zone());
                thread::sleep(Duration::from_millis(200));
            }
            run.join().expect("waiting does not panic")
        });
        let output = output.map_err(failed)?;
        let Ok(summary) = serde_json::from_slice::<Value>(&output.stdout) else {
            return Err(Verdict::Failed(format!("the run did not start ({})", output.status)));
        };
        Ok(self.judge(&summary, &temperatures))
    }

    pub(super) fn judge(&self, summary: &Value, temperatures: &[f64]) -> Table {
        let number = |pointer| summary.pointer(pointer).and_then(Value::as_f64).unwrap_or(0.0);
        let (seconds, ticks, missed) =
            (number("/seconds"), number("/ticks"), number("/missed_ticks"));
        let mut table = Table::new(&["what", "value"]);
        let early = (seconds < self.seconds).then_some("the run ended early");
        let problem = summary["fault"].as_str().or(early).map(Into::into);
        table.add("seconds", &[format!("{seconds:.1}")], problem);
        let problem = (number("/replans") == 0.0).then(|| "the policy never got a go".into());
        table.add("plans", &[number("/replans").to_string()], problem);
        let latency = ["/latency_ms/p50", "/latency_ms/p99", "/latency_ms/max"].map(number);
        table.add("latency p50, p99 and max, ms", &[format!("{latency:.0?}")], None);
        let problem = (missed > MAX_MISSED * ticks).then(|| "more than 1% were missed".into());
        table.add("missed ticks", &[format!("{missed} of {}", ticks + missed)], problem);
        let temperature = match temperatures.first().zip(temperatures.last()) {
            Some((first, last)) => {
                let most = temperatures.iter().copied().fold(f64::MIN, f64::max);
                format!("{first:.0} at first, {most:.0} at most, {last:.0} at the end")
            }
            None => "this machine has no thermal zones".into(),
        };
        table.add("this machine's temperature, °C", &[temperature], None);
        table
    }
}

/// °C.
fn hottest_zone() -> Option<f64> {
    let zones = fs::read_dir("/sys/class/thermal").ok()?.flatten();
    let readings = zones.filter_map(|zone| fs::read_to_string(zone.path().join("temp")).ok());
    readings.filter_map(|text| text.trim().parse::<f64>().ok()).map(|it| it / 1e3).reduce(f64::max)
}
