//! Judges commands by their finite differences alone, as a robot would. It shares no code with the
//! limiter and allows no tolerance.

use origami_robot::{Description, Limits};

/// The change from each value to the next, per second.
pub fn differences(values: &[f64], rate_hz: f64) -> Vec<f64> {
    values.windows(2).map(|pair| (pair[1] - pair[0]) * rate_hz).collect()
}

/// One joint's values out of `[rows, joints]`.
pub fn column(rows: &[f64], joints: usize, joint: usize) -> Vec<f64> {
    rows.iter().skip(joint).step_by(joints).copied().collect()
}

/// The first limit that one joint's commands exceed, given that it stood still before them.
///
/// A joint that starts outside its range may only move towards it, and must then stay in.
pub fn violation(commands: &[f64], limits: Limits, rate_hz: f64) -> Option<String> {
    let (mut lower, mut upper) = (limits.lower.min(commands[0]), limits.upper.max(commands[0]));
    for (tick, command) in commands.iter().enumerate() {
        if !(lower..=upper).contains(command) {
            return Some(format!("position {command} at tick {tick} is outside {lower}..{upper}"));
        }
        (lower, upper) = (limits.lower.min(*command), limits.upper.max(*command));
    }
    let mut values = [&[commands[0]; 3], commands].concat();
    let bounds = [
        ("velocity", limits.velocity),
        ("acceleration", limits.acceleration),
        ("jerk", limits.jerk),
    ];
    bounds.into_iter().find_map(|(name, limit)| {
        values = differences(&values, rate_hz);
        let index = values.iter().position(|value| value.abs() > limit)?;
        Some(format!("{name} {} near tick {index} exceeds {limit}", values[index]))
    })
}

/// Checks `[ticks, joints]` commands that must end at rest.
#[track_caller]
pub fn assert_safe_and_stopped(robot: &Description, commands: &[f64], rate_hz: f64) {
    for (index, joint) in robot.joints.iter().enumerate() {
        let mut commands = column(commands, robot.joints.len(), index);
        let last = commands[commands.len() - 1];
        assert!(commands.ends_with(&[last; 3]), "{} still moves at the end", joint.name);
        commands.push(last);
        assert_eq!(violation(&commands, joint.limits, rate_hz), None, "{}", joint.name);
    }
}
