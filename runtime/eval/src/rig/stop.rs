//! Cuts a link while the robot moves. It must stop and say why, and start again without a jump.

use std::f64::consts::TAU;

use origami_executor::Mode;

use super::finding::{Table, milliseconds};
use super::motion::{Log, Shape, Stage};
use super::{Helper, Verdict, touch, tracking};

/// Slow, and long enough for someone to reach the cable.
pub const SWAY: Shape =
    Shape { seconds: 30.0, share: |_, time| (1.0 - (TAU * time / 3.0).cos()) / 2.0 };
const STILL: Shape = Shape { seconds: 0.5, share: |_, _| 0.0 };
/// How long the robot moves before the cut is asked for, s.
const RUN_UP: f64 = 1.5;
/// The most that the last two commands may differ by, and the first from the pose, rad.
const AT_REST: f64 = 1e-4;
const NO_JUMP: f64 = 0.01;

pub fn scenario(
    stage: &mut Stage<'_>,
    helper: &mut Helper,
    device: &str,
) -> Result<Table, Verdict> {
    helper.require()?;
    let (mut running, mut asked, mut faulted, mut last) = (None, None, None, 0.0);
    let log = stage.attempt(SWAY, |progress| {
        let now = progress.time.seconds();
        if progress.mode == Mode::Running && now - *running.get_or_insert(now) > RUN_UP {
            let words = format!("Unplug the network cable of `{device}`.");
            asked.get_or_insert_with(|| helper.ask(&format!("cut {device}"), &words));
        }
        if progress.mode == Mode::Faulted {
            faulted.get_or_insert(now);
        }
        last = if progress.is_sending { now } else { last };
    });
    helper.ask("mend", "Plug it in again.")?;
    let log = log?;
    let (Some(asked), Some(cause), Some(faulted)) = (asked, log.fault.clone(), faulted) else {
        return Err(Verdict::Failed(log.fault.unwrap_or("the robot was not stopped".into())));
    };
    asked?;

    let robot = stage.robot.description().clone();
    let is_back = touch::wait(stage, |state| {
        let mut ages = robot.groups().iter().map(|group| state.health.group_ages[group as usize]);
        ages.all(|age| age.as_secs_f64() < robot.thresholds.joint_age / 2.0)
    });
    if !is_back {
        return Err(Verdict::Failed(format!("`{device}` did not come back")));
    }
    stage.robot.reset();
    let resumed = stage.perform(STILL)?;

    let worst = |log: &Log, gap: fn(&[_]) -> f64| {
        (0..robot.joints.len()).map(|joint| gap(&log.series(joint))).fold(0.0, f64::max)
    };
    let last_move = worst(&log, |points| match points {
        [.., before, last] => (last.command - before.command).abs(),
        _ => 0.0,
    });
    let jump = worst(&resumed, |points| (points[0].command - points[0].measured).abs());

    let mut table = Table::new(&["what", "value"]);
    let unless = |is_good: bool, problem: &str| (!is_good).then(|| problem.into());
    let is_stale = cause.contains("stale");
    table.add("cause", &[cause], unless(is_stale, "the robot stopped for another reason"));
    table.add("braking, ms, to the nearest 50", &[milliseconds((last - faulted).max(0.0))], None);
    let problem = unless(last_move < AT_REST, "the commands ended in motion");
    table.add("last change of a command, rad", &[format!("{last_move:.5}")], problem);
    let problem = unless(jump < NO_JUMP, "the first command was not the measured pose");
    table.add("jump after the reset, rad", &[format!("{jump:.5}")], problem);
    let moved = robot.joints.iter().position(|joint| stage.groups.contains(joint.group));
    table.plots.extend(moved.map(|it| tracking::plot(&robot.joints[it].name, &log.series(it))));
    Ok(table)
}
