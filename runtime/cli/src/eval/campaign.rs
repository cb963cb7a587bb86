//! A campaign's options, and what simulated and attended ones share.

use std::collections::HashSet;
use std::path::PathBuf;

use clap::{Args, value_parser};
use origami_eval::trials::{Contender, Ledger, Schedule, Trial, Turn};
use origami_sim::CREASES;
use serde_json::{Value, json};

use super::attended::AttendedOptions;
use super::field::Field;
use super::scores::summarise;
use super::simulated::Simulated;
use crate::model::ModelOptions;
use crate::report::{Failure, Report};
use crate::robot::RobotChoice;

#[derive(Args)]
#[command(mut_arg("seed", |seed| seed.help("The first start state; the others follow it")))]
pub struct Campaign {
    /// Folders written by scripts/export-engine [default: the built-in policy]
    #[arg(value_name = "BUNDLE")]
    bundles: Vec<PathBuf>,
    /// The simulated North, or a description from `origami describe`, which an operator judges
    #[arg(long, value_name = "sim|FILE.toml", default_value = "sim")]
    robot: RobotChoice,
    /// Start states. Every policy has one trial from each
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = value_parser!(u64).range(1..))]
    episodes: u64,
    /// Keep the trials in this folder. The same command then resumes, and can add episodes
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// A trial's time limit [default: 30 in virtual time, 120 with an operator]
    #[arg(long, value_name = "N", value_parser = super::positive)]
    seconds: Option<f64>,
    /// Commands in a second [default: the robot's]
    #[arg(long, value_name = "HZ", value_parser = super::positive)]
    rate: Option<f64>,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    simulated: Simulated,
    #[command(flatten)]
    attended: AttendedOptions,
}

/// A campaign's trials so far, and why there are no more if that is a failure.
struct Played {
    conditions: Value,
    folds: usize,
    ledger: Option<Ledger>,
    /// The trials, where there is no ledger.
    unkept: Vec<Trial>,
    ran: Result<(), Failure>,
}

impl Campaign {
    pub fn execute(self) -> Result<Report, Failure> {
        let (robot, schedule) = (self.robot.description()?, self.schedule()?);
        let is_attended = self.attended.as_hardware || !matches!(self.robot, RobotChoice::Sim);
        self.check_options(is_attended, robot.hardware)?;
        let robot = if is_attended { robot } else { robot.simulated() };
        let field = Field::open(&self.bundles, self.simulated.teacher, &self.model, &robot)?;
        let contenders = &field.contenders[..];
        let Played { conditions, folds, ledger, unkept, ran } = match is_attended {
            true => self.attend(contenders, schedule, &robot.name)?,
            false => self.simulate(contenders, schedule)?,
        };

        let trials = ledger.as_ref().map_or(&unkept, |ledger| &ledger.trials);
        let ran = if trials.is_empty() { Ok(ran?) } else { ran };
        let mut report = summarise(trials, contenders, schedule, folds);
        report.json["conditions"] = conditions;
        if let Some(ledger) = &ledger {
            let table = ledger.export("trials", trials)?.display().to_string();
            report.line("trials", &table);
            report.json["table"] = table.into();
        }
        report.failure = ran.err().or(report.failure);
        Ok(report)
    }

    fn schedule(&self) -> Result<Schedule, Failure> {
        let policies = (self.bundles.len() + usize::from(self.simulated.teacher)).max(1);
        let schedule = Schedule { policies, first_start: self.model.seed, starts: self.episodes };
        match schedule.trials() {
            ..=Schedule::MAX_TRIALS => Ok(schedule),
            _ => Err(Failure::refused(format!(
                "a campaign has at most {} trials",
                Schedule::MAX_TRIALS
            ))),
        }
    }

    fn check_options(&self, is_attended: bool, is_hardware: bool) -> Result<(), Failure> {
        let cause = match is_attended {
            true if self.simulated.is_used() => {
                "options for virtual time, such as --latency and --jobs, do not apply to a robot"
            }
            true if !is_hardware && !self.attended.as_hardware => {
                "an emulator has no operator to judge its trials; add --as-hardware"
            }
            true if self.output.is_none() => "a robot's trials must be kept: give -o FOLDER",
            false if self.attended.is_used() => {
                "--judge, --folds and options after `--` need a robot's description, or --as-hardware"
            }
            _ => return Ok(()),
        };
        Err(Failure::refused(cause))
    }

    fn simulate(&self, contenders: &[Contender], schedule: Schedule) -> Result<Played, Failure> {
        let bench = self.simulated.bench(self.seconds, self.rate);
        let conditions = self.conditions(contenders, json!(bench));
        let resume = |folder| Ledger::resume(folder, "sim", CREASES, conditions.clone());
        let mut ledger = self.output.as_deref().map(resume).transpose()?;
        let turns = remaining(schedule, ledger.as_ref());
        let mut unkept = Vec::new();
        let recorded = ledger.as_ref().filter(|_| self.simulated.record);
        let recordings = recorded.map(Ledger::recordings).transpose()?;
        let ran = self.simulated.run(&bench, contenders, &turns, recordings.as_ref(), |finished| {
            match &mut ledger {
                Some(ledger) => ledger.add(finished)?,
                None => unkept.push(finished.trial),
            }
            Ok(())
        });
        Ok(Played { conditions, folds: CREASES, ledger, unkept, ran })
    }

    fn attend(
        &self,
        contenders: &[Contender],
        schedule: Schedule,
        name: &str,
    ) -> Result<Played, Failure> {
        let session = self.attended.session(&self.robot, self.seconds, self.rate)?;
        let (conditions, folds) = (self.conditions(contenders, session.facts()), session.folds);
        let folder = self.output.as_deref().expect("the options were checked");
        let mut ledger = Ledger::resume(folder, name, folds, conditions.clone())?;
        let turns = remaining(schedule, Some(&ledger));
        let ran = session.run(contenders, &turns, schedule.trials(), &mut ledger);
        Ok(Played { conditions, folds, ledger: Some(ledger), unkept: Vec::new(), ran })
    }

    /// All that a trial's result depends on.
    fn conditions(&self, contenders: &[Contender], trials: Value) -> Value {
        json!({
            "runtime": env!("CARGO_PKG_VERSION"),
            "policies": contenders.iter().map(Contender::facts).collect::<Value>(),
            "model": self.model.facts(),
            "trials": trials,
        })
    }
}

fn remaining(schedule: Schedule, ledger: Option<&Ledger>) -> Vec<Turn> {
    let done: HashSet<_> = ledger.iter().flat_map(|it| &it.trials).map(|it| it.number).collect();
    if !done.is_empty() {
        eprintln!("resuming: {} trials are done", done.len());
    }
    schedule.turns().filter(|turn| !done.contains(&turn.number)).collect()
}
