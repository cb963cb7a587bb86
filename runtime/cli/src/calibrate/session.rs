//! What every procedure shares: its robot or its input, its page, and the calibration file.

use std::path::{Path, PathBuf};

use clap::Args;
use origami_calibration::{Findings, Recording, Script, Subject, Take, is_recording};
use origami_emulator::Imperfect;
use origami_executor::Options;
use origami_record::PendingFile;
use origami_record::html::Page;
use origami_robot::{Calibration, Description, Groups};
use origami_setup::{CalibrationFile, Identity, RobotFile};
use origami_sim::Simulator;
use serde_json::json;

use crate::drive::{DriveOptions, is_same_file};
use crate::rehearsal::load_flaws;
use crate::report::{Failure, Report};
use crate::robot::{self, RobotChoice};

/// An error lists this many problems. The result has them all.
const NAMED_PROBLEMS: usize = 8;

#[derive(Args)]
pub struct Target {
    /// The robot. Without one, what is read --from a file is reported and not kept
    #[arg(long, value_name = "sim|FILE.toml", required_unless_present = "from")]
    robot: Option<RobotChoice>,
    /// Work from a recording or from saved measurements, and contact nothing
    #[arg(long, value_name = "PATH")]
    pub from: Option<PathBuf>,
    /// The robot's calibration [default: NAME.calibration.json beside NAME.toml; none for sim]
    #[arg(long, value_name = "FILE.json", requires = "robot")]
    calibration: Option<PathBuf>,
    /// Measure and report, and leave the calibration as it is
    #[arg(long)]
    pub dry_run: bool,
    /// The page with the results and their plots [default: calibration-PROCEDURE.html]
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// Plant errors in the simulator's senses, as `origami rig emulate` does
    #[arg(long, value_name = "FILE.json", conflicts_with = "from")]
    flaws: Option<PathBuf>,
}

#[derive(Args)]
pub struct Keep {
    /// Save the measurements, for --from or for another program
    #[arg(long, value_name = "FILE.csv")]
    save: Option<PathBuf>,
}

/// A procedure under way. Whatever could refuse its result has been tried before it starts.
pub struct Session {
    pub robot: Description,
    /// What the procedure changes. It starts as the robot's file, or blank.
    pub file: CalibrationFile,
    pub from: Option<PathBuf>,
    target: Target,
    procedure: &'static str,
    described: Option<RobotFile>,
    /// Where the calibration belongs, and what was there at the start.
    path: Option<PathBuf>,
    found: Option<CalibrationFile>,
    page: PathBuf,
    table: Option<PathBuf>,
}

impl Target {
    pub fn begin(self, procedure: &'static str, keep: Option<&Keep>) -> Result<Session, Failure> {
        let (described, beside) = match &self.robot {
            Some(RobotChoice::File(path)) => {
                (Some(robot::load(path)?), Some(CalibrationFile::beside(path)))
            }
            _ => (None, None),
        };
        if self.flaws.is_some() && described.is_some() {
            return Err(Failure::refused("--flaws needs `--robot sim`; see `origami rig emulate`"));
        }
        let recorded = self.from.as_deref().filter(|it| self.robot.is_none() && is_recording(it));
        let robot = match (&described, recorded) {
            (Some(file), _) => file.description.clone(),
            (None, Some(path)) => Recording::open(path)?.robot().clone(),
            (None, None) => Description::north(),
        };
        let identity = described.as_ref().map_or_else(Identity::simulator, RobotFile::identity);
        let path = self.calibration.clone().or(beside);
        let found = load(path.as_deref(), &identity, &robot)?;

        let page = self.output.clone().unwrap_or(format!("calibration-{procedure}.html").into());
        Page::check_destination(&page).map_err(|error| Failure::refused_file(&page, error))?;
        let table = keep.and_then(|keep| keep.save.clone());
        let files = [Some(&page), table.as_ref(), path.as_ref(), self.from.as_ref()];
        let files: Vec<_> = files.into_iter().flatten().collect();
        for (place, file) in files.iter().enumerate() {
            if files[..place].iter().any(|other| is_same_file(file, other)) {
                return Err(Failure::refused_file(file, "it is named for two purposes"));
            }
        }
        for path in table.iter().chain(path.iter().filter(|_| !self.dry_run)) {
            PendingFile::create(path).map_err(|error| Failure::refused_file(path, error))?;
        }
        if let Some(path) = table.as_deref().filter(|path| Take::would_destroy(path)) {
            return Err(Failure::refused_file(path, "it exists and holds no measurements"));
        }
        Ok(Session {
            file: found.clone().unwrap_or_else(|| CalibrationFile::blank(identity)),
            from: self.from.clone(),
            table,
            target: self,
            robot,
            procedure,
            described,
            path,
            found,
            page,
        })
    }
}

impl Session {
    /// Opens the robot, with no calibration.
    pub fn open(&self, may_move: bool, with_load_cell: bool) -> Result<Subject, Failure> {
        let say = |words: &str| eprintln!("{words}");
        let Some(file) = &self.described else {
            let flaws = load_flaws(self.target.flaws.as_deref())?;
            let simulator = Imperfect::new(Box::new(Simulator::with_bench(0)), flaws);
            return Ok(Subject::simulator(simulator, say));
        };
        Ok(Subject::open(file, may_move, with_load_cell, say)?)
    }

    /// Refuses a robot whose fingertips cannot keep a calibration.
    pub fn check_tare(&self) -> Result<(), Failure> {
        Ok(self.described.iter().try_for_each(RobotFile::check_tare)?)
    }

    /// Opens the robot with true angles and forces, which its limits and the supervisor need, and
    /// with its cameras and lags as they are.
    pub fn open_corrected(&self, may_move: bool) -> Result<Subject, Failure> {
        let Calibration { joints, fingertips, .. } = self.file.calibration.clone();
        if !fingertips.is_empty() {
            self.check_tare()?;
        }
        let mut subject = self.open(may_move, false)?;
        subject.calibrate(Some(Calibration { joints, fingertips, ..Calibration::default() }));
        Ok(subject)
    }

    /// Opens a recording of this robot.
    pub fn recording(&self, path: &Path) -> Result<Recording, Failure> {
        let recording = Recording::open(path)?;
        self.target.robot.iter().try_for_each(|_| recording.check(&self.file.robot))?;
        Ok(recording)
    }

    /// Reads measurements of this robot. `admit` may refuse a recording.
    pub fn read(
        &self,
        path: &Path,
        admit: impl FnOnce(Recording) -> Result<Recording, origami_calibration::Error>,
    ) -> Result<Take, Failure> {
        if is_recording(path) {
            let take = admit(self.recording(path)?)?.take()?;
            if let Some(seconds) = take.cut_at {
                eprintln!("warning: only the first {seconds:.0} s of {} are read", path.display());
            }
            return Ok(take);
        }
        let take = Take::load(path, &self.robot)?;
        let made_on = take.robot.as_ref().filter(|_| self.target.robot.is_some());
        match made_on.and_then(|robot| robot.difference(&self.file.robot)) {
            Some(it) => Err(Failure::refused_file(path, format!("it is another robot's: {it}"))),
            None => Ok(take),
        }
    }

    /// Saves the measurements if that was asked for, before a fit can refuse them.
    pub fn keep(&self, take: &mut Take) -> Result<(), Failure> {
        if self.target.robot.is_some() {
            take.robot = Some(self.file.robot.clone());
        }
        let Some(path) = &self.table else { return Ok(()) };
        take.save(path).map_err(|error| Failure::failed(format!("{}: {error}", path.display())))
    }

    /// Runs a script as any policy is run. Hardware waits for the operator's go.
    pub fn perform(
        &self,
        subject: &mut Subject,
        script: Script,
        groups: Groups,
        record: Option<PathBuf>,
    ) -> Result<(), Failure> {
        eprintln!("{} Nothing checks for collisions.", script.words);
        let drive = DriveOptions::for_calibration(self.described.is_none(), groups, record);
        let (_, summary) =
            drive.drive(subject.robot(), Box::new(script), Options::default(), String::new)?;
        let lost = summary.recording.filter(|saved| saved.dropped_ticks > 0);
        let cause = summary.fault.or((summary.faults > 0).then(|| "there was a fault".into()));
        match cause.or(lost.map(|saved| saved.error.unwrap_or("the disk is too slow".into()))) {
            Some(cause) => Err(Failure::failed(format!("the motion failed: {cause}"))),
            None => Ok(()),
        }
    }

    /// Saves the calibration if nothing failed, and says what was found either way.
    pub fn conclude(self, mut findings: Findings) -> Result<Report, Failure> {
        findings.vet(&self.file.calibration, &self.robot);
        let problems = findings.problems();
        let blank = CalibrationFile::blank(self.file.robot.clone());
        let has_changed = self.file != *self.found.as_ref().unwrap_or(&blank);
        let is_kept = has_changed && problems.is_empty() && !self.target.dry_run;
        let saved = self.path.as_deref().filter(|_| is_kept);
        if let Some(path) = saved {
            if load(Some(path), &self.file.robot, &self.robot)? != self.found {
                let path = path.display();
                return Err(Failure::failed(format!(
                    "{path} has changed meanwhile, so it is kept"
                )));
            }
            self.file.save(path, &self.robot).map_err(Failure::failed)?;
        }
        let verdict = match (saved, problems.len()) {
            (Some(path), _) => format!("passed, and saved as {}", path.display()),
            (None, 0) => "passed; no calibration was changed".into(),
            (None, count) => format!("{count} failed; no calibration was changed"),
        };

        let mut report = Report::new(json!({
            "passed": problems.is_empty(),
            "saved": saved.map(|path| path.display().to_string()),
            "page": self.page.display().to_string(),
            "parts": findings.json(),
        }));
        report.lines = findings.lines();
        report.line(self.procedure, &verdict);
        report.line("page", self.page.display());
        let title = format!("Calibration: {}", self.procedure);
        let drawn = findings.page(&title, &self.origin(), &verdict).save(&self.page);
        report.failure = match (&problems[..], drawn) {
            ([], drawn) => {
                drawn.err().map(|it| Failure::failed(format!("cannot save the page: {it}")))
            }
            (all, _) if all.len() <= NAMED_PROBLEMS => Some(Failure::failed(all.join("\n"))),
            (all, _) => {
                let (first, more) = (all[..NAMED_PROBLEMS].join("\n"), all.len() - NAMED_PROBLEMS);
                Some(Failure::failed(format!("{first}\nand {more} more")))
            }
        };
        Ok(report)
    }

    fn origin(&self) -> String {
        match (&self.from, &self.file.robot) {
            (Some(path), _) => format!("from {}", path.display()),
            (None, Identity { name, simulated: true, .. }) => format!("on {name}, simulated"),
            (None, Identity { name, .. }) => format!("on {name}"),
        }
    }
}

fn load(
    path: Option<&Path>,
    identity: &Identity,
    robot: &Description,
) -> Result<Option<CalibrationFile>, Failure> {
    let path = path.filter(|path| path.symlink_metadata().is_ok());
    path.map(|it| CalibrationFile::load(it, identity, robot)).transpose().map_err(Failure::refused)
}
