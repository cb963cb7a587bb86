//! `origami calibrate camera`.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use origami_calibration::camera::{self, Views};
use origami_calibration::{Recording, Subject, is_recording};
use origami_robot::{Calibration, Group};

use super::session::{Session, Target};
use crate::report::{Failure, Report};
use crate::rig::{countdown, seconds, stop_flag};
use crate::robot::groups_to_move;

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Camera {
    #[command(flatten)]
    target: Target,
    /// A recording, or a folder of CAMERA.png or .jpg files [default: the calibration's own]
    #[arg(long, value_name = "PATH")]
    reference: Option<PathBuf>,
    /// Keep what the cameras see now, and the pose, as the reference
    #[arg(long, conflicts_with_all = ["reference", "correct", "watch"])]
    set_reference: bool,
    /// Have the runtime undo what is found. The scene must be the reference's
    #[arg(long)]
    correct: bool,
    /// Compare again and again while you aim the cameras, until Ctrl-C
    #[arg(long, conflicts_with = "from")]
    watch: bool,
    /// End --watch after this long
    #[arg(long, value_name = "N", requires = "watch", value_parser = seconds)]
    seconds: Option<f64>,
    /// Move only these groups to the reference pose [default: all but the body]
    #[arg(long, value_name = "GROUP", value_delimiter = ',', conflicts_with = "from")]
    only: Vec<Group>,
    /// Move nothing, and compare whatever the pose is
    #[arg(long, conflicts_with = "only")]
    any_pose: bool,
}

impl Camera {
    pub fn execute(self) -> Result<Report, Failure> {
        let Self { mut target, reference, set_reference, correct, watch, seconds, only, any_pose } =
            self;
        target.dry_run |= !(correct || set_reference);
        let mut session = target.begin("camera", None)?;
        if set_reference {
            return keep_as_reference(session);
        }
        let wanted = match &reference {
            Some(path) if is_recording(path) => Recording::open(path)?.views()?,
            Some(folder) => Views::load(folder, &session.robot)?,
            None => Views::from_stored(&session.file.reference)?,
        };
        if wanted.pictures.is_empty() {
            return Err(Failure::refused(
                "there is no reference; see --reference and --set-reference",
            ));
        }
        let at_pose = |seen: Views| match any_pose {
            true => Ok(seen),
            false => camera::check_pose(&wanted, &seen, &session.robot).map(|()| seen),
        };
        let seen = match &session.from {
            Some(path) => at_pose(saved_views(&session, path)?)?,
            None => {
                let groups = groups_to_move(&session.robot, &only)?;
                let mut subject = session.open_corrected(!any_pose)?;
                let script = camera::approach(&mut subject, &wanted, groups)?;
                if let Some(script) = script.filter(|_| !any_pose) {
                    session.perform(&mut subject, script, groups, None)?;
                }
                if watch {
                    at_pose(Views::capture(&mut subject)?)?;
                    follow(&mut subject, &wanted, &session.file.calibration, seconds)?;
                }
                at_pose(Views::capture(&mut subject)?)?
            }
        };
        let findings = camera::compare(&wanted, &seen, &mut session.file.calibration, correct)?;
        if correct && reference.is_some() {
            session.file.reference = wanted.to_stored();
        }
        session.conclude(findings)
    }
}

/// The reference is what the policy gets, so the cameras' corrections are applied to it.
fn keep_as_reference(mut session: Session) -> Result<Report, Failure> {
    let seen = match &session.from {
        Some(path) => saved_views(&session, path)?,
        None => Views::capture(&mut session.open_corrected(false)?)?,
    };
    let reference = seen.corrected(&session.file.calibration);
    // Against itself, a view shows whether it has enough in it to aim by.
    let findings = camera::compare(&reference, &reference, &mut Calibration::default(), false)?;
    session.file.reference = reference.to_stored();
    session.conclude(findings)
}

fn saved_views(session: &Session, path: &Path) -> Result<Views, Failure> {
    Ok(match is_recording(path) {
        true => session.recording(path)?.require_raw(|it| &it.cameras)?.views()?,
        false => Views::load(path, &session.robot)?,
    })
}

/// A few live lines on a terminal. Elsewhere, they are printed whenever they change.
fn follow(
    subject: &mut Subject,
    reference: &Views,
    calibration: &Calibration,
    seconds: Option<f64>,
) -> Result<(), Failure> {
    eprintln!("Aim the cameras, and then press Ctrl-C.");
    let style = ProgressStyle::with_template("{msg}").expect("a fixed template");
    let (display, goes_on) =
        (ProgressBar::new_spinner().with_style(style), countdown(stop_flag()?, seconds));
    while goes_on() {
        let seen = Views::capture(subject)?;
        let text =
            camera::compare(reference, &seen, &mut calibration.clone(), false)?.lines().join("\n");
        if display.is_hidden() && display.message() != text {
            eprintln!("{text}\n");
        }
        display.set_message(text);
        thread::sleep(BETWEEN_LOOKS);
    }
    display.finish_and_clear();
    Ok(())
}
