//! Compares observations with the statistics that a policy was trained on, and explains misfits.

use std::ops::Range;

use origami_policy::{NO_TORQUE, Spec};
use origami_robot::{Description, FINGERTIP_AXES, Group};

use crate::findings::Plot;
use crate::fit::least;
use crate::take::Senses;
use crate::{Error, Findings, Subject, Take};

const AXES: [&str; FINGERTIP_AXES] = ["fx", "fy", "fz", "tx", "ty", "tz"];
/// A value is unusual beyond the training range by this share of its width, and its kind's slack,
/// unless a demonstration went that far.
const MARGIN: f64 = 0.25;
/// A channel is out of range if more of its values are unusual than this share.
const MAX_UNUSUAL: f64 = 0.1;
/// An explanation must bring this share of the channels that it concerns into range.
const MIN_EXPLAINED: f64 = 0.9;
/// This many of a channel's values are judged, spread over its time.
const MAX_VALUES: usize = 500;
/// The 1st and 99th percentiles of a normal distribution, in deviations.
const NORMAL_RANGE: f64 = 2.33;

/// A kind of channel: its unit, its slack in that unit, and the units that it may be in instead.
struct Kind(&'static str, f64, &'static [(&'static str, f64)]);

const REVERSED: (&str, f64) = ("of the opposite sign", -1.0);
const DEGREES: f64 = 180.0 / std::f64::consts::PI;
const ANGLE: &Kind = &Kind("rad", 0.05, &[("in degrees", DEGREES), ("in mrad", 1e3), REVERSED]);
const FORCE: &Kind = &Kind("N", 0.3, &[("in grams", 101.97), ("in mN", 1e3), REVERSED]);
const TORQUE: &Kind = &Kind("N·m", 0.01, &[("in N·cm", 100.0), ("in N·mm", 1e3), REVERSED]);

struct Channel {
    name: String,
    kind: &'static Kind,
    /// From the 1st to the 99th percentile of the training data.
    usual: [f64; 2],
    /// The extremes of the demonstrations, which only joints have.
    extremes: Option<[f64; 2]>,
    points: Vec<(f64, f64)>,
}

/// Another reading of some channels: each is said to hold another's values, times a factor.
struct Explanation {
    words: String,
    /// Pairs of a channel, and the one whose values it holds.
    holds: Vec<(usize, usize)>,
    factor: f64,
}

/// What the policy would be given for `seconds`.
pub fn gather(subject: &mut Subject, seconds: f64) -> Result<Take, Error> {
    let mut take = Take::default();
    subject.ready(&[])?;
    subject.watch_for(&mut take, Senses::All, seconds)?;
    Ok(take)
}

/// Judges every channel of the policy's state.
pub fn judge(take: &Take, robot: &Description, spec: &Spec) -> Result<Findings, Error> {
    let reach = if spec.state.is_standard() { NORMAL_RANGE } else { 1.0 };
    let channels = channels(take, robot, spec, reach)?;
    let is_out = |channel: &Channel| !channel.admits(channel, 1.0);
    let mut causes: Vec<_> = vec![None; channels.len()];
    let mut open: Vec<_> = channels.iter().map(is_out).collect();
    let mut accept = |it: Explanation, open: &mut Vec<bool>| {
        for &(channel, _) in it.holds.iter().filter(|it| std::mem::take(&mut open[it.0])) {
            causes[channel] = Some(it.words.clone());
        }
    };
    // What explains the most goes first, so that one cause is not reported as many.
    let mut explanations = wholesale(robot, spec, &channels);
    loop {
        explanations.retain(|it| it.merit(&channels, &open) > 1);
        if explanations.is_empty() {
            break;
        }
        let best = least(0..explanations.len(), |&it| {
            explanations[it].distance(&channels)
                - 1e3 * explanations[it].merit(&channels, &open) as f64
        });
        accept(explanations.swap_remove(best), &mut open);
    }
    for channel in 0..channels.len() {
        let candidates = singly(channel, &channels, &open).into_iter();
        let candidates: Vec<_> = candidates.filter(|it| it.merit(&channels, &open) > 0).collect();
        if open[channel] && !candidates.is_empty() {
            accept(least(candidates, |it| it.distance(&channels)), &mut open);
        }
    }

    let mut findings = Findings::default();
    for (channel, cause) in channels.iter().zip(causes) {
        findings.examine(&channel.name, |finding, plots| {
            if channel.points.is_empty() {
                return Err("it has no readings".into());
            }
            let values = || channel.points.iter().map(|point| point.1);
            finding.figure("seen", &[least(values(), |it| *it), least(values(), |it| -it)]);
            finding.figure("trained", &channel.usual);
            if !is_out(channel) {
                return Ok(());
            }
            let plot = Plot::new(channel.name.clone(), channel.kind.0);
            let ends = [channel.points[0].0, channel.points[channel.points.len() - 1].0];
            let plot = plot.line("seen", channel.points.iter().copied());
            let plot = plot.over("1st percentile", &ends, &[channel.usual[0]; 2]);
            plots.push(plot.over("99th", &ends, &[channel.usual[1]; 2]));
            Err(cause.unwrap_or("out of range".into()))
        });
    }
    Ok(findings)
}

/// The angles, the fingertips' axes and the torques that the policy reads, in the robot's order.
fn channels(
    take: &Take,
    robot: &Description,
    spec: &Spec,
    reach: f64,
) -> Result<Vec<Channel>, Error> {
    let order = spec.fit(robot).map_err(|error| Error::Refused(error.to_string()))?.joints;
    if spec.joints != robot.joints.len() {
        return Err(Error::Refused("the bundle has no statistics of this robot's joints".into()));
    }
    let usual = |channel| [-reach, reach].map(|end| spec.state.restore(channel, end));
    let channel = |name: String, series: &str, column, kind, usual| {
        let series = take.series(series);
        let points = series.points(column).step_by(series.len().div_ceil(MAX_VALUES).max(1));
        Channel { name, kind, usual, extremes: None, points: points.collect() }
    };
    let per_joint = |first: usize, suffix: &'static str, kind| {
        let listed: Vec<_> = (first..first + spec.joints).map(usual).collect();
        let mut ranges = listed.clone();
        order.scatter(&listed, &mut ranges);
        robot.joints.iter().zip(ranges).map(move |(joint, usual)| {
            let name = format!("{}{suffix}", joint.name);
            channel(name.clone(), &name, 0, kind, usual)
        })
    };
    let touch = (0..spec.tactile_values()).map(|index| {
        let (fingertip, axis) = (&robot.fingertips[index / FINGERTIP_AXES], index % FINGERTIP_AXES);
        let (name, kind) = (format!("{fingertip}.{}", AXES[axis]), [FORCE, TORQUE][axis / 3]);
        channel(name, fingertip, axis, kind, usual(spec.joints + index))
    });
    let mut channels: Vec<_> = per_joint(0, "", ANGLE).chain(touch).collect();
    if let Some(listed) = &spec.demonstrated {
        let mut extremes = listed.clone();
        order.scatter(listed, &mut extremes);
        channels.iter_mut().zip(extremes).for_each(|(it, ends)| it.extremes = Some(ends));
    }
    if spec.torque {
        let torques = per_joint(channels.len(), ".torque", TORQUE);
        channels.extend(torques.filter(|it| it.usual.iter().any(|end| end.abs() > NO_TORQUE)));
    }
    Ok(channels)
}

/// Mistakes that concern a whole list: its unit, or its order.
fn wholesale(robot: &Description, spec: &Spec, all: &[Channel]) -> Vec<Explanation> {
    let group =
        |it: Group| (0..spec.joints).filter(|&joint| robot.joints[joint].group == it).collect();
    let touch: Range<usize> = spec.joints..spec.joints + spec.tactile_values();
    let axes = |half| touch.clone().filter(|it| (it - touch.start) / 3 % 2 == half).collect();
    let mut lists: Vec<(String, Vec<usize>)> =
        Group::ALL.map(|it| (format!("`{it}`"), group(it))).into();
    lists.extend([
        ("all angles".into(), (0..spec.joints).collect()),
        ("the fingertips' forces".into(), axes(0)),
        ("the fingertips' torques".into(), axes(1)),
        ("the joints' torques".into(), (touch.end..all.len()).collect()),
    ]);
    let order = |words: String, from: &[usize], to: Vec<usize>| Explanation {
        words: format!("in another order: {words}"),
        holds: from.iter().copied().zip(to).filter(|(from, to)| from != to).collect(),
        factor: 1.0,
    };
    let turned = |list: &[usize], by: usize| [&list[by..], &list[..by]].concat();

    let mut found = Vec::new();
    for (name, list) in lists.iter().filter(|(_, list)| !list.is_empty()) {
        found.extend(all[list[0]].kind.2.iter().map(|&(unit, factor)| Explanation {
            words: format!("in other units: {unit}, like the rest of {name}"),
            holds: list.iter().map(|&it| (it, it)).collect(),
            factor,
        }));
        found.push(order(
            format!("{name} is reversed"),
            list,
            list.iter().rev().copied().collect(),
        ));
        let shift = |by| order(format!("{name} starts {by} places on"), list, turned(list, by));
        found.extend((1..list.len()).map(shift));
    }
    for [one, other] in [[0, 2], [1, 3], [7, 8]].map(|pair| pair.map(|it| &lists[it])) {
        if one.1.len() == other.1.len() {
            let (both, words) =
                ([&one.1[..], &other.1].concat(), format!("{} and {}", one.0, other.0));
            found.push(order(words + " are exchanged", &both, turned(&both, one.1.len())));
        }
    }
    let touch: Vec<_> = touch.collect();
    let backwards = touch.chunks(FINGERTIP_AXES).rev().flatten().copied().collect();
    found.push(order("the fingertips are reversed".into(), &touch, backwards));
    found.push(order(
        "the hands' fingertips are exchanged".into(),
        &touch,
        turned(&touch, touch.len() / 2),
    ));
    found
}

/// Mistakes that concern one channel, or two that are both out of range.
fn singly(channel: usize, all: &[Channel], open: &[bool]) -> Vec<Explanation> {
    let own = &all[channel];
    // Any value is near zero in a large enough unit, so a range that holds zero proves nothing.
    let is_telling = |factor: f64| factor < 0.0 || !own.bounds().contains(&0.0);
    let units =
        own.kind.2.iter().filter(|it| is_telling(it.1)).map(|&(unit, factor)| Explanation {
            words: format!("in other units: {unit}"),
            holds: vec![(channel, channel)],
            factor,
        });
    let others =
        (0..all.len()).filter(|&it| it != channel && open[it] && all[it].kind.0 == own.kind.0);
    let exchanges = others.map(|other| Explanation {
        words: format!("in another order: `{}` and `{}` are exchanged", own.name, all[other].name),
        holds: vec![(channel, other), (other, channel)],
        factor: 1.0,
    });
    exchanges.chain(units).collect()
}

impl Explanation {
    /// How many of the `open` misfits it explains, or 0 if it does not hold.
    fn merit(&self, channels: &[Channel], open: &[bool]) -> usize {
        let fits = |it: &&(usize, usize)| channels[it.1].admits(&channels[it.0], self.factor);
        let fitting: Vec<_> = self.holds.iter().filter(fits).collect();
        let explained = fitting.iter().filter(|it| open[it.0]).count();
        // A list in a far smaller unit would have most of its channels out of range, not a few.
        let is_rare = self.factor > 1.0 && 2 * explained < self.holds.len();
        let holds = fitting.len() as f64 >= MIN_EXPLAINED * self.holds.len() as f64;
        if holds && !is_rare { explained } else { 0 }
    }

    /// How far it leaves the values from the middles of their ranges, on average and in widths.
    fn distance(&self, channels: &[Channel]) -> f64 {
        let distances = self.holds.iter().flat_map(|&(from, to)| {
            let bounds = channels[to].bounds();
            let (middle, width) = (bounds.start.midpoint(bounds.end), bounds.end - bounds.start);
            let values = channels[from].points.iter().map(|point| point.1 / self.factor);
            values.map(move |value| ((value - middle) / width).abs().min(1.0))
        });
        let (sum, count) = distances.fold((0.0, 0.0), |(sum, count), it| (sum + it, count + 1.0));
        sum / f64::max(count, 1.0)
    }
}

impl Channel {
    fn bounds(&self) -> Range<f64> {
        let [low, high] = self.usual;
        let margin = MARGIN * (high - low) + self.kind.1;
        let [least, most] = self.extremes.unwrap_or(self.usual);
        least.min(low - margin)..most.max(high + margin)
    }

    /// Whether `other`'s values, divided by `factor`, would be in range here.
    fn admits(&self, other: &Self, factor: f64) -> bool {
        let bounds = self.bounds();
        let unusual = other.points.iter().filter(|point| !bounds.contains(&(point.1 / factor)));
        unusual.count() as f64 <= MAX_UNUSUAL * other.points.len() as f64
    }
}
