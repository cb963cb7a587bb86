//! Which scenarios run, what they move, and in what order.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use origami_emulator::{Remote, RemoteError};
use origami_force_torque::Sensor;
use origami_link::{Access, Device};
use origami_robot::Groups;
use origami_setup::{Assembly, DeviceError, RobotFile};

use super::finding::Table;
use super::motion::Stage;
use super::{Finding, Helper, Soak, Verdict, links, stop, touch, tracking};

/// One check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Scenario {
    Links,
    Order,
    Step,
    Sweep,
    Latency,
    Touch,
    Stop,
    Soak,
}

impl Scenario {
    /// In the order in which they run.
    pub const ALL: [Self; 8] = {
        use Scenario::*;
        [Links, Order, Step, Sweep, Latency, Touch, Stop, Soak]
    };

    /// Its name in flags and reports.
    pub fn name(self) -> &'static str {
        ["links", "order", "step", "sweep", "latency", "touch", "stop", "soak"][self as usize]
    }

    /// What it does to the robot.
    pub fn action(self) -> &'static str {
        match self {
            Self::Links => "nothing moves; each part's rate and longest silence are measured",
            Self::Order => "seven rounds, in each of which about half of the joints step together",
            Self::Step => "all joints step together, and step back",
            Self::Sweep => "all joints swing together three times, at up to 1.25 Hz",
            Self::Latency => "all joints step out and back together, three times",
            Self::Touch => "nothing moves; someone presses each fingertip in turn",
            Self::Stop => "all joints swing slowly, for up to 30 s, until someone pulls a cable",
            Self::Soak => "a policy drives the joints anywhere within its demonstrated range",
        }
    }
}

impl FromStr for Scenario {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let scenario = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
        scenario
            .ok_or_else(|| format!("the scenarios are {}", Self::ALL.map(Self::name).join(", ")))
    }
}

/// A choice of scenarios for one robot.
pub struct Suite<'a> {
    /// The robot.
    pub file: &'a RobotFile,
    /// Those to run. Their order here does not matter.
    pub scenarios: Vec<Scenario>,
    /// The groups that may move.
    pub groups: Groups,
    /// Without this, the soak is skipped.
    pub soak: Option<Soak>,
}

/// Why the suite cannot start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum RigError {
    #[error(transparent)]
    Device(#[from] DeviceError),
    #[error(transparent)]
    Emulator(#[from] RemoteError),
    #[error(transparent)]
    LoadCell(#[from] origami_force_torque::Error),
}

impl Suite<'_> {
    /// All that will move, in words for an operator to approve.
    pub fn motions(&self) -> Vec<String> {
        let robot = format!("robot: {}", self.file.description.name);
        let groups = self.groups.iter().map(|group| {
            let reach = group.test_reach();
            format!("{group}: each joint moves about {reach} rad towards the middle of its range")
        });
        let scenarios = self.chosen().filter_map(|scenario| {
            let (name, action) = (scenario.name(), scenario.action());
            match (scenario, &self.soak) {
                (Scenario::Soak, None) => None,
                (Scenario::Soak, Some(Soak { bundle, seconds, .. })) => {
                    Some(format!("{name}: {action}, for {seconds} s: {}", bundle.display()))
                }
                _ => Some(format!("{name}: {action}")),
            }
        });
        [robot].into_iter().chain(groups).chain(scenarios).collect()
    }

    /// Moves the robot, so [`motions`](Self::motions) must have been approved. Once a scenario has
    /// failed, or `stop` is set, the rest are skipped: a robot that is wired wrongly must not go on.
    /// An emulator takes the `helper`'s place.
    pub fn run(
        &self,
        mut helper: Helper,
        stop: &Arc<AtomicBool>,
        on_finding: impl FnMut(&Finding),
    ) -> Result<Vec<Finding>, RigError> {
        let Some(address) = self.file.emulator else {
            return self.run_with(&mut helper, stop, on_finding);
        };
        let mut remote = Remote::connect(address)?;
        // The sheet would be in the way, and would end the soak with its task.
        let sheet = remote.inject("status")?.sheet;
        remote.inject("sheet none")?;
        let findings =
            self.run_with(&mut Helper::Emulator(Remote::connect(address)?), stop, on_finding);
        if let Some(seed) = sheet {
            // An emulator that has gone meanwhile has failed a scenario, which is the news.
            let _ = remote.inject(&format!("sheet {seed}"));
        }
        findings
    }

    fn run_with(
        &self,
        helper: &mut Helper,
        stop: &Arc<AtomicBool>,
        mut on_finding: impl FnMut(&Finding),
    ) -> Result<Vec<Finding>, RigError> {
        let cell = self.file.load_cell.as_ref().map(|it| Sensor::open(it, &Access::drive()));
        let (cell, mut robot) = (cell.transpose()?, Some(self.file.open(&Access::drive())?));
        let mut findings: Vec<Finding> = Vec::new();
        for scenario in self.chosen() {
            let start = Instant::now();
            let failure = findings.iter().find(|it| matches!(it.verdict, Verdict::Failed(_)));
            let result = match (failure, &mut robot) {
                (Some(it), _) => Err(Verdict::Skipped(format!("`{}` failed", it.scenario.name()))),
                _ if stop.load(Ordering::Relaxed) => Err(Verdict::Failed("interrupted".into())),
                (None, Some(robot)) if scenario != Scenario::Soak => {
                    self.perform(scenario, robot, helper, cell.as_ref(), stop)
                }
                (None, robot) => {
                    // The service needs the devices' ports.
                    *robot = None;
                    self.soak(stop)
                }
            };
            let (verdict, table) =
                result.map_or_else(|it| (it, Table::default()), |it| (it.verdict(), it));
            let finding =
                Finding { scenario, verdict, seconds: start.elapsed().as_secs_f64(), table };
            on_finding(&finding);
            findings.push(finding);
        }
        Ok(findings)
    }

    /// The findings of a run that could not start: its first scenario fails with the `cause`.
    pub fn unstarted(&self, cause: &RigError) -> Vec<Finding> {
        let mut failure = Some(Verdict::Failed(cause.to_string()));
        let finding = |scenario| Finding {
            scenario,
            verdict: failure.take().unwrap_or(Verdict::Skipped("the rig did not start".into())),
            seconds: 0.0,
            table: Table::default(),
        };
        self.chosen().map(finding).collect()
    }

    fn chosen(&self) -> impl Iterator<Item = Scenario> {
        Scenario::ALL.into_iter().filter(|scenario| self.scenarios.contains(scenario))
    }

    fn perform(
        &self,
        scenario: Scenario,
        robot: &mut Assembly,
        helper: &mut Helper,
        cell: Option<&Sensor>,
        stop: &Arc<AtomicBool>,
    ) -> Result<Table, Verdict> {
        if scenario == Scenario::Links {
            return Ok(links::scenario(robot));
        }
        let stage = &mut Stage { robot, groups: self.groups, stop: Arc::clone(stop) };
        match scenario {
            Scenario::Order => tracking::order(stage),
            Scenario::Step => tracking::step(stage),
            Scenario::Sweep => tracking::sweep(stage),
            Scenario::Latency => tracking::latency(stage),
            Scenario::Touch => touch::scenario(stage, helper, cell),
            _ => {
                let moved = self.groups.iter().next().map(|group| self.file.device_of(group));
                stop::scenario(stage, helper, moved.unwrap_or_default())
            }
        }
    }

    fn soak(&self, stop: &AtomicBool) -> Result<Table, Verdict> {
        let soak = self.soak.as_ref().ok_or(Verdict::Skipped("it needs a bundle".into()))?;
        let mut table = soak.run(self.groups, self.file.calibration.is_some(), stop)?;
        if let Ok(robot) = self.file.open(&Access::default()) {
            thread::sleep(Duration::from_millis(300));
            for (name, value) in robot.gauges() {
                table.add(&format!("afterwards, {name}"), &[format!("{value:.0}")], None);
            }
        }
        Ok(table)
    }
}
