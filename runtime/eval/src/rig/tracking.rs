//! How the joints follow their commands: their order and sign, a step, a sweep, and latency.

use std::f64::consts::TAU;

use origami_record::html::Trace;
use origami_robot::Description;

use super::Verdict;
use super::finding::{Plot, Table, milliseconds};
use super::motion::{Point, Shape, Stage};

/// Long enough for North's arms to settle, s.
const HOLD: f64 = 1.0;
/// The spline starts on an edge before it is due, so a plateau is read this long before its end, s.
const EDGE: f64 = 0.25;
/// Binary digits in the number of the last of 65 joints.
const ROUNDS: usize = 7;
const PULSES: usize = 3;
/// Each as a share of the amplitude.
const MAX_OVERSHOOT: f64 = 0.25;
const MAX_ERROR: f64 = 0.25;

/// Each joint spells its own number in binary, so seven rounds tell all of them apart.
pub const ORDER: Shape = Shape {
    seconds: (ROUNDS + 1) as f64 * HOLD,
    share: |joint, time| ((joint + 1) >> (time / HOLD) as usize & 1) as f64,
};
pub const STEP: Shape =
    Shape { seconds: 3.0 * HOLD, share: |_, time| f64::from(time < 2.0 * HOLD) };
/// Three waves that quicken from 0.25 to 1.25 Hz.
pub const SWEEP: Shape = Shape {
    seconds: 4.0 + HOLD,
    share: |_, time| (1.0 - (TAU * (0.25 + 0.125 * time.min(4.0)) * time.min(4.0)).cos()) / 2.0,
};
pub const LATENCY: Shape = Shape {
    seconds: PULSES as f64 * 2.0 * HOLD,
    share: |_, time| {
        f64::from(time % (2.0 * HOLD) < HOLD / 2.0 && time < PULSES as f64 * 2.0 * HOLD)
    },
};

/// One joint's motion from where it stood, as a share of its largest command.
pub struct Response(Vec<Point>);

impl Response {
    /// A joint that was told to stay is measured against its `amplitude`.
    pub fn new(mut points: Vec<Point>, amplitude: f64) -> Self {
        let rest = Self(points.clone()).at(-EDGE);
        points.retain(|point| point.time >= rest.time);
        let commands = points.iter().map(|point| point.command - rest.command);
        let peak = commands.max_by(|a, b| a.abs().total_cmp(&b.abs())).filter(|it| it.abs() > 1e-4);
        for point in &mut points {
            point.command = (point.command - rest.command) / peak.unwrap_or(amplitude);
            point.measured = (point.measured - rest.measured) / peak.unwrap_or(amplitude);
        }
        Self(points)
    }

    fn at(&self, time: f64) -> Point {
        self.0[self.0.partition_point(|point| point.time < time).min(self.0.len() - 1)]
    }

    /// When a value first rises by `level`, from `start` on.
    fn crossing(&self, start: f64, level: f64, value: fn(&Point) -> f64) -> f64 {
        let level = level + value(&self.at(start));
        let point = self.0.iter().find(|point| point.time >= start && value(point) >= level);
        point.map_or(f64::INFINITY, |point| point.time)
    }

    /// The number that the joint spelled in [`ORDER`], and whether it moved the wrong way.
    fn spelling(&self) -> (usize, bool) {
        let ends = (0..ROUNDS).map(|round| self.at((round + 1) as f64 * HOLD - EDGE).measured);
        let number = ends.clone().rev().fold(0, |sum, end| 2 * sum + usize::from(end.abs() > 0.5));
        (number, ends.into_iter().any(|end| end < -0.5))
    }

    /// The delay of the commands that fits the motion best, and the RMS error that remains.
    fn fit(&self) -> (f64, f64) {
        let error = |lag: f64| {
            let squares =
                self.0.iter().map(|it| (it.measured - self.at(it.time - lag).command).powi(2));
            (lag, (squares.sum::<f64>() / self.0.len() as f64).sqrt())
        };
        let fits = (0..100).map(|hundredths| error(f64::from(hundredths) / 100.0));
        fits.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are candidates")
    }
}

/// One joint's cells in a table, and what is wrong with it.
type Judgement = (Vec<String>, Option<String>);

pub fn order(stage: &mut Stage<'_>) -> Result<Table, Verdict> {
    let (groups, columns) = (stage.groups, &["joint", "follows"]);
    // Joints that get no commands are judged too, since they might follow another's.
    measure(stage, ORDER, columns, true, |robot, joint, response| {
        let (number, is_reversed) = response.spelling();
        let leader = number.checked_sub(1).and_then(|leader| robot.joints.get(leader));
        let leader =
            leader.map_or(if number == 0 { "nothing" } else { "a mixture" }, |it| &it.name);
        let expected = if groups.contains(robot.joints[joint].group) { joint + 1 } else { 0 };
        let problem = match (number == expected, is_reversed) {
            (false, _) => Some(format!("it follows {leader}")),
            (true, true) => Some("it moves the wrong way".into()),
            (true, false) => None,
        };
        (vec![leader.into()], problem)
    })
}

pub fn step(stage: &mut Stage<'_>) -> Result<Table, Verdict> {
    let columns = &["joint", "rise, ms", "overshoot, %", "final error, %"];
    measure(stage, STEP, columns, false, |_, _, response| {
        let [low, high] = [0.1, 0.9].map(|level| response.crossing(-EDGE, level, |it| it.measured));
        let end = response.at(2.0 * HOLD - EDGE);
        let overshoot = response.0.iter().map(|it| it.measured - 1.0).fold(0.0, f64::max);
        let error = (end.measured - end.command).abs();
        let problem = (error > MAX_ERROR).then_some("it does not reach its target");
        let problem = problem.or((overshoot > MAX_OVERSHOOT).then_some("it overshoots"));
        (
            vec![milliseconds(high - low), percent(overshoot), percent(error)],
            problem.map(Into::into),
        )
    })
}

pub fn sweep(stage: &mut Stage<'_>) -> Result<Table, Verdict> {
    let columns = &["joint", "lag, ms", "RMS error after the lag, %"];
    measure(stage, SWEEP, columns, false, |robot, _, response| {
        let (lag, error) = response.fit();
        let problem = (error > MAX_ERROR).then(|| "it does not follow".into());
        (vec![milliseconds(lag), percent(error)], problem.or(too_slow(robot, lag)))
    })
}

/// From the tick whose command has covered a tenth of a step to the one whose reading has.
pub fn latency(stage: &mut Stage<'_>) -> Result<Table, Verdict> {
    measure(stage, LATENCY, &["joint", "median, ms", "worst, ms"], false, |robot, _, response| {
        let mut delays: [f64; PULSES] = std::array::from_fn(|pulse| {
            let start = pulse as f64 * 2.0 * HOLD - EDGE;
            let commanded = response.crossing(start, 0.1, |point| point.command);
            response.crossing(start, 0.1, |point| point.measured) - commanded.min(f64::MAX)
        });
        delays.sort_by(f64::total_cmp);
        let [_, median, worst] = delays;
        (vec![milliseconds(median), milliseconds(worst)], too_slow(robot, median))
    })
}

/// Plays a shape and judges each joint. Each group's first joint is drawn, and each that failed.
fn measure(
    stage: &mut Stage<'_>,
    shape: Shape,
    columns: &'static [&'static str],
    judges_all: bool,
    judge: impl Fn(&Description, usize, &Response) -> Judgement,
) -> Result<Table, Verdict> {
    let log = stage.perform(shape)?;
    let (robot, mut table, mut drawn) = (stage.robot.description(), Table::new(columns), None);
    for (index, joint) in robot.joints.iter().enumerate() {
        if !judges_all && !stage.groups.contains(joint.group) {
            continue;
        }
        let points = log.series(index);
        let (cells, problem) =
            judge(robot, index, &Response::new(points.clone(), joint.group.test_reach()));
        if drawn.replace(joint.group) != Some(joint.group) || problem.is_some() {
            table.plots.push(plot(&joint.name, &points));
        }
        table.add(&joint.name, &cells, problem);
    }
    Ok(table)
}

pub fn plot(joint: &str, points: &[Point]) -> Plot {
    let (mut command, mut measured) = (Trace::default(), Trace::default());
    for point in points {
        command.add(point.time, point.command);
        measured.add(point.time, point.measured);
    }
    Plot { joint: joint.into(), command, measured }
}

fn too_slow(robot: &Description, delay: f64) -> Option<String> {
    let limit = robot.thresholds.servo_lag;
    (delay > limit).then(|| format!("it trails its commands by more than {limit} s"))
}

fn percent(share: f64) -> String {
    format!("{:.0}", share * 100.0)
}
