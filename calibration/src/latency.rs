//! Each joint group's lag behind its commands, and each sensor's delay behind the joints.
//!
//! Every group swings at frequencies of its own. A group is fitted as a dead time and a first-order
//! lag. A sensor is fitted as some smooth function of where the groups were a moment earlier.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use nalgebra::{DMatrix, DVector};
use origami_robot::calibration::Lag;
use origami_robot::{Calibration, Description, Group, Groups};

use crate::camera::{is_camera, lenses};
use crate::findings::{Finding, Plot};
use crate::fit::{self, centred, least, least_squares, principal_axes, regress, rms};
use crate::script::ease;
use crate::take::{Senses, Series};
use crate::{Error, Findings, Script, Subject, Take};

/// The robot stands still for this long first, while its motors are enabled, s.
const LEAD_IN: f64 = 1.0;
/// Two waves for each group, Hz. No two are alike, so that a sensor shows which group it follows.
const WAVES: [[f64; 2]; Group::ALL.len()] =
    [[0.31, 1.07], [0.53, 1.61], [0.41, 1.19], [0.67, 1.79], [0.23, 0.79], [0.47, 0.97]];
const MIN_SAMPLES: usize = 60;
/// A group whose joints deviate less than this has not moved, rad.
const MIN_MOTION: f64 = 0.002;
/// The most residual, as a share of the signal's deviation.
const MAX_GROUP_RESIDUAL: f64 = 0.15;
const MAX_SENSOR_RESIDUAL: f64 = 0.6;
/// How far a group's motion may differ in size from its commands'.
const MAX_GAIN_ERROR: f64 = 0.2;
const MAX_ERROR_MS: f64 = 4.0;
/// A sensor is a polynomial of this degree in each group's position.
const DEGREE: usize = 5;

/// The lags that the demonstrations had.
#[derive(Clone, Debug, Default)]
pub struct Demonstrated {
    /// They were recorded on this very robot, so nothing is to be compensated.
    pub is_same: bool,
    /// By group, fingertip or camera, ms. Another keeps its earlier value, or gets the default.
    pub lags_ms: BTreeMap<String, f64>,
}

/// In the Origami Challenge's 30 Hz recordings the hands trail by 2 frames, the arms by 5 to 6.
fn challenge_lag_ms(group: Group) -> f64 {
    let frames = if matches!(group, Group::LeftHand | Group::RightHand) { 2.0 } else { 5.5 };
    frames * 1e3 / 30.0
}

/// The motion for `seconds`, about the pose in which the robot is found. The recording of its run
/// is the take. Call [`finish`] afterwards.
pub fn prepare(subject: &mut Subject, groups: Groups, seconds: f64) -> Result<Script, Error> {
    let cameras = lenses(subject.robot().description());
    if !subject.robot().description().fingertips.is_empty() {
        let words = "To time the fingertips, close each hand lightly on a soft sponge, so \
                     that all of them touch it.";
        subject.ask(words, "pad on")?;
        subject.watch_until_done(&mut Take::default(), Senses::Angles, 0.0)?;
    }
    let (robot, state) = subject.ready(&cameras)?;
    let reaches = groups.iter().map(|group| format!("{group} by {} rad", group.test_reach()));
    let words = format!(
        "For {seconds} s, each joint will swing towards the middle of its range: {}.",
        reaches.collect::<Vec<_>>().join(", ")
    );
    Ok(Script::new(words, LEAD_IN + seconds, cameras, move |time| {
        let time = (time - LEAD_IN).max(0.0);
        let swing = |hertz: f64| (1.0 - (TAU * hertz * time).cos()) / 4.0;
        let share = |group: Group| WAVES[group as usize].map(swing).iter().sum::<f64>();
        let joints = robot.joints.iter().zip(&state.joints);
        joints
            .map(|(it, &angle)| it.nudged(angle, ease(seconds - time) * share(it.group)))
            .collect()
    }))
}

/// Has taken away what [`prepare`] asked for.
pub fn finish(subject: &mut Subject) -> Result<(), Error> {
    subject.ask("The motion is over.", "pad off")
}

/// Fits every group that moved, and every sensor that follows one. The others keep their entries.
pub fn fit(
    take: &Take,
    robot: &Description,
    demonstrated: &Demonstrated,
    calibration: &mut Calibration,
) -> Result<Findings, Error> {
    for (name, lag) in &mut calibration.lags {
        lag.demonstrated_ms = *demonstrated.lags_ms.get(name).unwrap_or(&lag.demonstrated_ms);
    }
    let mut store = |name: &str, measured_ms: f64, default: f64, finding: &mut Finding| {
        let earlier = calibration.lags.get(name).map(|lag| lag.demonstrated_ms);
        let given = demonstrated.lags_ms.get(name).copied();
        let given = given.or(demonstrated.is_same.then_some(measured_ms));
        let demonstrated_ms = given.or(earlier).unwrap_or(default);
        finding.figure("demonstrated_ms", &[demonstrated_ms]);
        finding.figure("compensated_ms", &[measured_ms - demonstrated_ms]);
        calibration.lags.insert(name.into(), Lag { measured_ms, demonstrated_ms });
    };
    let (mut findings, mut positions) = (Findings::default(), Vec::new());
    for group in robot.groups().iter() {
        let Some(motion) = Motion::of(take, robot, group) else { continue };
        findings.examine(group.name(), |finding, plots| {
            let lag = motion.fit(finding, plots)?;
            store(group.name(), lag, challenge_lag_ms(group), finding);
            positions.push(motion.readings);
            Ok(())
        });
    }
    if findings.rows.is_empty() {
        return Err(Error::Refused("no joint group was commanded to move in it".into()));
    }
    let sensors = robot.fingertips.iter().chain(robot.cameras.iter().filter(|it| is_camera(it)));
    for name in sensors.filter(|_| !positions.is_empty()) {
        findings.examine(name, |finding, plots| {
            match sensor_delay(take.series(name), &positions, finding, plots) {
                Ok(delay) => store(name, delay, 0.0, finding),
                Err(cause) => finding.remark = Some(format!("not measured: {cause}")),
            }
            Ok(())
        });
    }
    Ok(findings)
}

/// A group's commands and readings along the one direction in which it was moved most, scaled to
/// the angle of an average joint.
struct Motion {
    commands: Series,
    readings: Series,
}

impl Motion {
    fn of(take: &Take, robot: &Description, group: Group) -> Option<Self> {
        let joints = robot.joints.iter().filter(|joint| joint.group == group);
        let pairs =
            joints.map(|it| [".command", ""].map(|end| take.series(&(it.name.clone() + end))));
        let pairs: Vec<_> = pairs.filter(|pair| pair.iter().all(|it| it.len() > 0)).collect();
        let times = pairs.first()?.map(|series| &series.times);
        let [commands, readings] = [0, 1].map(|side| {
            let column =
                |pair: &[&Series; 2]| pair[side].resampled(times[side], 0.0).column(0).into();
            DMatrix::from_columns(&pairs.iter().map(column).collect::<Vec<DVector<f64>>>())
        });
        let axis = principal_axes(&commands, 1) / (pairs.len() as f64).sqrt();
        let middle = (commands.row_mean() * &axis)[0];
        let [commands, readings] = [commands, readings].map(|it| (it * &axis).add_scalar(-middle));
        let sent = times[0][0]..times[0][times[0].len() - 1];
        (rms(commands.as_slice()) > MIN_MOTION).then(|| Self {
            commands: Series::new(times[0].clone(), &commands),
            readings: Series::new(times[1].clone(), &readings).within(&sent),
        })
    }

    /// The lag in milliseconds: the dead time and the time constant together.
    fn fit(&self, finding: &mut Finding, plots: &mut Vec<Plot>) -> Result<f64, String> {
        let (times, measured) = (&self.readings.times, self.readings.matrix());
        if times.len() < MIN_SAMPLES {
            return Err(format!("it has too few readings: {} of {MIN_SAMPLES}", times.len()));
        }
        let response = |it: &[f64]| regress(&self.follow(it[0] - it[1], it[1]), &measured);
        let residuals = |it: &[f64]| response(it).residuals.column(0).into_owned();
        let starts = (1..=25).map(|step| [20.0, 10.0].map(|ms| ms * f64::from(step)));
        let solution = least_squares(&least(starts, |it| residuals(it).norm()), residuals);
        let (lag, error) = (solution.parameters[0], solution.errors[0]);
        let gain = response(solution.parameters.as_slice()).weights[0];
        let residual = rms(solution.residuals.as_slice());
        finding.estimate("lag_ms", &[lag], error);
        finding.figure("dead_time_ms", &[lag - solution.parameters[1]]);
        finding.figure("residual_mrad", &[1e3 * residual]);
        let plot = Plot::new(finding.part.clone(), "rad").line("command", self.commands.points(0));
        let plot = plot.line("measured", self.readings.points(0));
        plots.push(plot.over("residual", times, solution.residuals.as_slice()));

        let share = residual / rms(centred(&measured).as_slice());
        if (gain - 1.0).abs() > MAX_GAIN_ERROR {
            Err(format!("it does not follow: it moves by {gain:.2} of its commands"))
        } else if share > MAX_GROUP_RESIDUAL || error > MAX_ERROR_MS {
            let share = 100.0 * share;
            Err(format!("the fit is poor: {share:.0}% of its motion remains, and ±{error:.1} ms"))
        } else {
            Ok(lag)
        }
    }

    /// Where such a servo would be at each reading. Each command holds until the next.
    fn follow(&self, dead_time_ms: f64, time_constant_ms: f64) -> DMatrix<f64> {
        let approach = |from: f64, to: f64, seconds: f64| {
            to + (from - to) * (-1e3 * seconds / time_constant_ms.abs().max(0.1)).exp()
        };
        let mut commands = self.commands.points(0).peekable();
        let (mut since, mut target) = *commands.peek().expect("the group was commanded");
        let mut angle = target;
        let at = |time: &f64| {
            let time = time - dead_time_ms / 1e3;
            while let Some((sent, next)) = commands.next_if(|(sent, _)| *sent <= time) {
                (angle, since, target) = (approach(angle, target, sent - since), sent, next);
            }
            approach(angle, target, (time - since).max(0.0))
        };
        DMatrix::from_iterator(self.readings.len(), 1, self.readings.times.iter().map(at))
    }
}

/// How long a sensor trails the groups' `positions`, ms.
fn sensor_delay(
    sensor: &Series,
    positions: &[Series],
    finding: &mut Finding,
    plots: &mut Vec<Plot>,
) -> Result<f64, String> {
    let ends = |series: &Series| [series.times[0], series.times[series.len() - 1]];
    let [first, last] = ends(&positions[0]);
    // At its start, a late sensor shows what came before the take.
    let sensor = sensor.within(&(first + LEAD_IN / 2.0..last));
    let (times, values) = (&sensor.times, sensor.matrix());
    if times.len() < MIN_SAMPLES {
        return Err(format!("it has too few readings: {} of {MIN_SAMPLES}", times.len()));
    }
    let scales: Vec<_> = positions.iter().map(|it| rms(it.matrix().as_slice())).collect();
    let (solution, response) = fit::delay(times, &values, |times, delay_ms| {
        let mut powers = Vec::with_capacity(times.len() * DEGREE * positions.len());
        for (position, scale) in positions.iter().zip(&scales) {
            let scaled = position.resampled(times, delay_ms) / *scale;
            let mut power = scaled.clone();
            for _ in 0..DEGREE {
                powers.extend_from_slice(power.as_slice());
                power.component_mul_assign(&scaled);
            }
        }
        DMatrix::from_vec(times.len(), DEGREE * positions.len(), powers)
    });
    let (delay, error, values) = (solution.parameters[0], solution.errors[0], centred(&values));
    let share = response.residuals.norm() / values.norm();
    let strongest = least(0..values.ncols(), |&column| -values.column(column).norm());
    let [shown, residual] =
        [&values, &response.residuals].map(|it| it.column(strongest).into_owned());
    let plot =
        Plot::new(finding.part.clone(), "").over("strongest signal", times, shown.as_slice());
    plots.push(plot.over("residual", times, residual.as_slice()));
    if share.is_nan() || share > MAX_SENSOR_RESIDUAL {
        return Err("it does not follow the motion".into());
    } else if error > MAX_ERROR_MS {
        return Err(format!("it follows the motion too faintly, for ±{error:.1} ms"));
    }
    finding.estimate("lag_ms", &[delay], error);
    finding.figure("residual_share", &[share]);
    Ok(delay)
}
