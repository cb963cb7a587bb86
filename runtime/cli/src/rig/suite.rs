use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::Args;
use origami_eval::rig::{self, Finding, Helper, Scenario, Soak, Suite, Verdict};
use origami_policy::Bundle;
use origami_record::PendingFile;
use origami_record::html::Page;
use origami_robot::Group;
use origami_setup::Slots;
use serde_json::json;
use tempfile::TempDir;

use super::{Target, seconds, stop_flag};
use crate::model::built_in;
use crate::report::{Failure, Report};
use crate::robot::groups_to_move;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    target: Target,
    /// Run only these: links, order, step, sweep, latency, touch, stop, soak
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    scenario: Vec<Scenario>,
    /// Move only these groups [default: all but the body]
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    only: Vec<Group>,
    /// The policy for the soak; `built-in` is the demo's, for an emulator [default: the installed one]
    #[arg(long, value_name = "BUNDLE|built-in")]
    bundle: Option<PathBuf>,
    /// The length of the soak
    #[arg(long, value_name = "SECONDS", default_value_t = 600.0, value_parser = seconds)]
    soak: f64,
    /// Print the motions and do nothing else; save this to approve them
    #[arg(long)]
    list: bool,
    /// Move hardware without asking, if this file holds every line that --list prints
    #[arg(long, value_name = "FILE")]
    approved: Option<PathBuf>,
    /// The folder for junit.xml and report.html
    #[arg(short, long, value_name = "FOLDER", default_value = "rig-report")]
    output: PathBuf,
}

impl Run {
    pub fn execute(self) -> Result<Report, Failure> {
        let file = self.target.load()?;
        let robot = &file.description;
        let scenarios = if self.scenario.is_empty() { &Scenario::ALL[..] } else { &self.scenario };
        let unpacked = self.unpack_built_in(robot.hardware)?;
        let bundle = unpacked.as_ref().map(|it| it.path().into()).or(self.bundle.clone());
        let (groups, soak) = (groups_to_move(robot, &self.only)?, self.soak(bundle)?);
        let suite = Suite { file: &file, scenarios: scenarios.into(), groups, soak };
        let motions = suite.motions();
        if self.list {
            return Ok(Report {
                json: json!({ "motions": motions }),
                lines: motions,
                failure: None,
            });
        }
        if self.approved.is_some() || robot.hardware {
            self.approve(&motions)?;
        }

        let (xml, html) = (self.output.join("junit.xml"), self.output.join("report.html"));
        let prepared =
            fs::create_dir_all(&self.output).and_then(|()| Page::check_destination(&html));
        let junit = prepared.and_then(|()| PendingFile::create(&xml));
        let junit = junit.map_err(|error| Failure::refused_file(&self.output, error))?;
        let helper = match io::stdin().is_terminal() {
            true => Helper::Person(|request| eprintln!("{request}")),
            false => Helper::Nobody,
        };
        let show = |Finding { scenario, verdict, .. }: &Finding| {
            if !matches!(verdict, Verdict::Skipped(_)) {
                eprintln!("finished: {}", scenario.name());
            }
        };
        // Reports are written even if a device is absent, or an earlier pass would stand.
        let (findings, failure) = match suite.run(helper, &stop_flag()?, show) {
            Ok(findings) => (findings, None),
            Err(cause) => (suite.unstarted(&cause), Some(Failure::failed(cause))),
        };

        let mut report = summarise(&findings);
        report.failure = failure.or(report.failure);
        report.line("reports", format!("{}, {}", xml.display(), html.display()));
        let saved = (junit.commit_with(rig::junit(robot, &findings)))
            .and_then(|()| rig::html(robot, &findings).save(&html));
        if let Err(error) = saved {
            report.failure = Some(Failure::failed(format!("cannot save the reports: {error}")));
        }
        Ok(report)
    }

    fn unpack_built_in(&self, is_hardware: bool) -> Result<Option<TempDir>, Failure> {
        match self.bundle.as_deref() {
            Some(name) if name == "built-in" && !name.exists() => match is_hardware {
                true => Err(Failure::refused("the built-in policy is not for hardware")),
                false => built_in().map(Some),
            },
            _ => Ok(None),
        }
    }

    fn soak(&self, bundle: Option<PathBuf>) -> Result<Option<Soak>, Failure> {
        let installed =
            Some(Path::new(Slots::DEFAULT_FOLDER).join("active")).filter(|it| it.exists());
        let Some(bundle) = bundle.or(installed) else { return Ok(None) };
        Bundle::open(&bundle)?;
        let program = env::current_exe().map_err(Failure::failed)?;
        Ok(Some(Soak { program, bundle, robot: self.target.robot.clone(), seconds: self.soak }))
    }

    fn approve(&self, motions: &[String]) -> Result<(), Failure> {
        if let Some(path) = &self.approved {
            let text =
                fs::read_to_string(path).map_err(|error| Failure::refused_file(path, error))?;
            let approved: Vec<_> =
                text.trim_start_matches('\u{FEFF}').lines().map(str::trim).collect();
            return match motions.iter().find(|motion| !approved.contains(&motion.trim())) {
                Some(it) => Err(Failure::refused_file(path, format!("it does not approve `{it}`"))),
                None => Ok(()),
            };
        }
        eprintln!(
            "{}\n\nNothing checks for collisions. Clear the space around the robot.",
            motions.join("\n")
        );
        if !io::stdin().is_terminal() {
            return Err(Failure::refused(
                "nobody is at a terminal to approve this; see --approved",
            ));
        }
        eprint!("Type `yes` to move it: ");
        let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
        let is_yes = answer.trim().eq_ignore_ascii_case("yes");
        if is_yes { Ok(()) } else { Err(Failure::refused("the motions were not approved")) }
    }
}

fn summarise(findings: &[Finding]) -> Report {
    let mut report = Report::new(json!({ "scenarios": findings }));
    for Finding { scenario, verdict, seconds, .. } in findings {
        let result = match verdict {
            Verdict::Passed => format!("passed in {seconds:.1} s"),
            Verdict::Skipped(reason) => format!("skipped: {reason}"),
            Verdict::Failed(reason) => {
                report.failure = Some(Failure::failed(format!("`{}` failed", scenario.name())));
                format!("FAILED: {reason}")
            }
        };
        report.line(scenario.name(), result);
    }
    report
}
