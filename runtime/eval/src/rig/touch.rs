//! Whether each fingertip answers to its own name, and agrees with the load cell.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use origami_force_torque::Sensor;
use origami_robot::{State, Time};

use super::finding::Table;
use super::motion::Stage;
use super::{Helper, Verdict};

/// What is asked for, and what counts as a press, N.
const PRESS: f64 = 5.0;
const THRESHOLD: f64 = 1.5;
/// How far a fingertip may be from the load cell: this share, and half a newton.
const TOLERANCE: f64 = 0.2;
const PATIENCE: Duration = Duration::from_secs(30);
/// A press is read after it has lasted this long.
const STEADYING: Duration = Duration::from_millis(300);

pub fn scenario(
    stage: &mut Stage<'_>,
    helper: &mut Helper,
    cell: Option<&Sensor>,
) -> Result<Table, Verdict> {
    let names = stage.robot.description().fingertips.clone();
    if names.is_empty() {
        return Err(Verdict::Skipped("the robot has no fingertips".into()));
    }
    helper.require()?;
    let mut table = Table::new(&["pressed", "answered", "force, N", "load cell, N"]);
    for name in &names {
        let (rest, cell_rest) = (read(stage), cell.map(Sensor::load));
        let against = if cell.is_some() { " with the load cell" } else { "" };
        let words =
            format!("Press the fingertip `{name}`{against}, with about {PRESS} N, and hold.");
        helper.ask(&format!("press {name} {PRESS}"), &words)?;
        let is_pressed = wait(stage, |state| strongest(state, &rest).1 > THRESHOLD);
        thread::sleep(STEADYING);
        let ((place, force), load) = (strongest(&read(stage), &rest), cell.map(Sensor::load));
        helper.ask(&format!("press {name} 0"), "Let go.")?;
        if !is_pressed {
            return Err(Verdict::Failed(format!(
                "no fingertip answered when `{name}` was pressed"
            )));
        }
        let is_released = wait(stage, |state| strongest(state, &rest).1 < THRESHOLD / 3.0);

        let reference = load.zip(cell_rest).map(|(now, rest)| {
            let is_good = now.sample.is_valid && now.age < STEADYING;
            if is_good { distance(&now.sample.wrench, &rest.sample.wrench) } else { f64::NAN }
        });
        let problem = match reference {
            _ if names[place] != *name => Some(format!("`{}` answered instead", names[place])),
            _ if !is_released => Some("its force stayed after the press".into()),
            Some(it) if it.is_nan() => Some("the load cell is silent or overloaded".into()),
            Some(it) if (force - it).abs() > TOLERANCE * it + 0.5 => {
                Some("it disagrees with the load cell".into())
            }
            _ => None,
        };
        let reference = reference.map_or(String::new(), |force| format!("{force:.1}"));
        table.add(name, &[names[place].clone(), format!("{force:.1}"), reference], problem);
    }
    Ok(table)
}

fn read(stage: &mut Stage<'_>) -> State {
    let mut state = State::zeroed(stage.robot.description());
    stage.robot.read(Time::ZERO, &mut state);
    state
}

/// Gives someone time to do as they were asked. False if they did not.
pub fn wait(stage: &mut Stage<'_>, is_done: impl Fn(&State) -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < PATIENCE && !stage.stop.load(Ordering::Relaxed) {
        if is_done(&read(stage)) {
            return true;
        }
        thread::sleep(Duration::from_millis(10));
    }
    false
}

/// The fingertip whose force has changed most, and by how much.
fn strongest(state: &State, rest: &State) -> (usize, f64) {
    let pairs = state.tactile.as_chunks().0.iter().zip(rest.tactile.as_chunks().0);
    let changes = pairs.map(|(now, rest)| distance(now, rest)).enumerate();
    changes.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
}

/// Between the forces of two wrenches.
fn distance(one: &[f64; 6], other: &[f64; 6]) -> f64 {
    (0..3).map(|axis| (one[axis] - other[axis]).powi(2)).sum::<f64>().sqrt()
}
