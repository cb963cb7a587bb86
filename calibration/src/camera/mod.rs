//! Compares each camera's view at a reference pose with a reference picture.

mod plane;
mod registration;
mod views;

use std::collections::BTreeMap;

use origami_robot::calibration::View;
use origami_robot::{Calibration, Description, Group, Groups, Image};

pub(crate) use plane::Plane;
use plane::{difference, fitted};
use registration::{MAX_WIDTH, Match, Pyramid};
pub use views::Views;

use crate::findings::Finding;
use crate::fit::least;
use crate::script::ease;
use crate::{Error, Findings, Script, Subject};

/// How far a view may be off: its shift as a share of the width, its rotation in degrees, and its
/// exposure as a share.
const TOLERANCES: [f64; 3] = [0.01, 1.0, 0.15];
/// What is within this share of a tolerance is not worth resampling a picture for.
const NEGLIGIBLE: f64 = 0.2;
const MIN_CORRELATION: f64 = 0.8;
/// The least deviation of a picture's grey levels, and its least side in pixels.
const MIN_CONTRAST: f64 = 2.0;
const MIN_SIDE: usize = 16;
/// Every way to assign the cameras is tried, and there are this many factorial.
const MAX_CAMERAS: usize = 8;
/// A joint is moved if it is this far from the reference pose, and must then be within this, rad.
const AT_POSE: f64 = 0.005;
const NEAR_POSE: f64 = 0.02;
/// How long the robot gets to settle at the pose, s.
const SETTLING: f64 = 2.0;
const PAGE_WIDTH: usize = 320;

/// The grids of fingertip pictures are listed among the cameras, but cannot be aimed.
pub(crate) fn is_camera(name: &str) -> bool {
    !name.starts_with("tactile_")
}

/// A robot's cameras proper, by their index.
pub(crate) fn lenses(robot: &Description) -> Vec<usize> {
    (0..robot.cameras.len()).filter(|&camera| is_camera(&robot.cameras[camera])).collect()
}

/// The slow move of `groups` to the reference's pose, unless they stand there.
pub fn approach(
    subject: &mut Subject,
    reference: &Views,
    groups: Groups,
) -> Result<Option<Script>, Error> {
    let (robot, state) = subject.ready(&[])?;
    let ends = robot.joints.iter().zip(state.joints).map(|(joint, angle)| {
        let goal = reference.pose.get(&joint.name).filter(|_| groups.contains(joint.group));
        let within = |angle: f64| angle.clamp(joint.limits.lower, joint.limits.upper);
        [angle, goal.copied().unwrap_or(angle)].map(within)
    });
    let ends: Vec<_> = ends.collect();
    let distance = |joint: usize| (ends[joint][1] - ends[joint][0]).abs();
    let furthest = least(0..ends.len(), |&joint| -distance(joint));
    let (name, distance) = (&robot.joints[furthest].name, distance(furthest));
    let seconds = (1.5 * distance / robot.thresholds.approach_speed).max(1.0);
    let words = format!(
        "The robot will move to the reference pose in {seconds:.0} s. `{name}` goes furthest, by \
         {distance:.2} rad."
    );
    let path =
        move |time: f64| ends.iter().map(|[a, b]| a + ease(time / seconds) * (b - a)).collect();
    Ok((distance > AT_POSE).then(|| Script::new(words, seconds + SETTLING, Vec::new(), path)))
}

/// Refuses views from another pose, whose difference would be blamed on the cameras. Fingers carry
/// no camera.
pub fn check_pose(reference: &Views, seen: &Views, robot: &Description) -> Result<(), Error> {
    let carriers =
        robot.joints.iter().filter(|it| !matches!(it.group, Group::LeftHand | Group::RightHand));
    for joint in carriers {
        let (name, group) = (&joint.name, joint.group);
        let gap = reference.pose.get(name).zip(seen.pose.get(name)).map(|(a, b)| (a - b).abs());
        if let Some(gap) = gap.filter(|&gap| gap > NEAR_POSE) {
            return Err(Error::Failed(format!(
                "`{name}` is {gap:.3} rad from the reference pose; move `{group}` there, or see \
                 --only and --any-pose"
            )));
        }
    }
    Ok(())
}

/// Compares uncorrected views with their references.
///
/// If `corrects`, each camera's entry in `calibration` is replaced by what is found. Otherwise a
/// camera fails if it differs from its entry.
pub fn compare(
    reference: &Views,
    seen: &Views,
    calibration: &mut Calibration,
    corrects: bool,
) -> Result<Findings, Error> {
    let names =
        reference.pictures.keys().filter(|it| seen.pictures.contains_key(*it) && is_camera(it));
    let names: Vec<_> = names.collect();
    if !(1..=MAX_CAMERAS).contains(&names.len()) {
        let [there, here] = [reference, seen].map(|it| it.pictures.keys().collect::<Vec<_>>());
        return Err(Error::Refused(format!(
            "the reference has {there:?}, and the views are {here:?}; 1 to {MAX_CAMERAS} must be alike"
        )));
    }
    let [references, pictures] = [reference, seen]
        .map(|views| names.iter().map(|&it| &views.pictures[it]).collect::<Vec<_>>());
    if references.iter().chain(&pictures).any(|it| it.width().min(it.height()) < MIN_SIDE) {
        return Err(Error::Refused(format!("a picture has a side of under {MIN_SIDE} pixels")));
    }

    let mut findings = Findings::default();
    for (camera, (port, found)) in identify(&references, &pictures).into_iter().enumerate() {
        let (name, picture) = (names[camera], pictures[port]);
        let mut shown = vec![("reference", references[camera].clone()), ("seen", picture.clone())];
        findings.examine(name, |finding, _| {
            let mut found = found?;
            found.view.port = (port != camera).then(|| names[port].clone());
            measure(&found, picture.width() as f64, finding)?;
            let corrected = found.view.correct(picture.clone());
            let residual = difference(&corrected, references[camera], PAGE_WIDTH);
            shown.extend([("corrected", corrected), ("residual × 4", residual)]);
            let stored = calibration.cameras.get(name).cloned().unwrap_or_default();
            if !corrects {
                return differences(&found.view, &stored, picture.width() as f64)
                    .map_or(Ok(()), Err);
            }
            finding.remark = differences(&found.view, &View::default(), picture.width() as f64);
            calibration.cameras.insert(name.clone(), simplified(found.view));
            Ok(())
        });
        let strip = shown.iter().map(|(caption, image)| (*caption, views::png(image, PAGE_WIDTH)));
        findings.strips.push((name.clone(), strip.collect()));
    }
    calibration.cameras.retain(|_, view| *view != View::default());
    Ok(findings)
}

/// For each reference, the picture that shows it and how. All are assigned together, since the two
/// cameras of a stereo pair each resemble the other's reference.
fn identify(references: &[&Image], pictures: &[&Image]) -> Vec<(usize, Result<Match, String>)> {
    let count = references.len();
    let size = |camera: usize, port: usize| {
        fitted(pictures[port], references[camera].width().min(MAX_WIDTH))
    };
    // By image and size. Cameras mostly have one size, so that each picture is reduced only once.
    let mut pyramids = BTreeMap::new();
    let pairs = (0..count).flat_map(|camera| (0..count).map(move |port| (camera, port)));
    for (camera, port) in pairs.clone() {
        for (index, image) in [(camera, references[camera]), (count + port, pictures[port])] {
            let size = size(camera, port);
            pyramids.entry((index, size)).or_insert_with(|| Pyramid::new(image, size));
        }
    }
    let pair = |camera, port| [camera, count + port].map(|it| &pyramids[&(it, size(camera, port))]);
    let search = |(camera, port)| pair(camera, port)[0].search(pair(camera, port)[1]);
    let firsts: Vec<_> = pairs.map(search).collect();

    // A picture that matches nothing is equally bad everywhere, and so stays under its own name.
    let cost = |camera: usize, port: usize| {
        firsts[camera * count + port].cost().min(1.0 - MIN_CORRELATION)
    };
    let total =
        |ports: &Vec<usize>| ports.iter().enumerate().map(|(it, &port)| cost(it, port)).sum();
    let conclude = |(camera, port): (usize, usize)| {
        let [reference, picture] = pair(camera, port);
        if reference.contrast() < MIN_CONTRAST {
            return (port, Err("its reference shows too little to compare".into()));
        } else if picture.contrast() < MIN_CONTRAST {
            return (port, Err("it shows next to nothing; it may be covered or dark".into()));
        }
        (port, Ok(reference.finish(picture, firsts[camera * count + port].clone())))
    };
    least(orders(count), total).into_iter().enumerate().map(conclude).collect()
}

/// Every order of the numbers below `count`, the rising one first.
fn orders(count: usize) -> Vec<Vec<usize>> {
    let with = |orders: Vec<Vec<usize>>, next: usize| {
        let put = |order: &Vec<usize>, at: usize| [&order[..at], &[next], &order[at..]].concat();
        orders.iter().flat_map(|order| (0..=next).rev().map(move |at| put(order, at))).collect()
    };
    (0..count).fold(vec![Vec::new()], with)
}

fn measure(found: &Match, width: f64, finding: &mut Finding) -> Result<(), String> {
    let Match { view, errors: [shift_error, turn_error], correlation, residual, .. } = found;
    finding.figure("correlation", &[*correlation]);
    if *correlation < MIN_CORRELATION {
        return Err("the fit is poor: it does not show what its reference does".into());
    }
    finding.estimate("shift_px", &view.shift.map(|share| share * width), shift_error * width);
    finding.estimate("rotation_degrees", &[view.rotation_degrees], *turn_error);
    finding.figure("exposure", &[view.exposure]);
    finding.figure("residual_levels", &[*residual]);
    match *shift_error <= TOLERANCES[0] / 2.0 && *turn_error <= TOLERANCES[1] / 2.0 {
        true => Ok(()),
        false => Err("the fit is poor: the scene has too little to aim by".into()),
    }
}

/// How `view` differs from what is `expected`, in words, if it does by more than is tolerated.
fn differences(view: &View, expected: &View, width: f64) -> Option<String> {
    let [right, down] = [0, 1].map(|axis| view.shift[axis] - expected.shift[axis]);
    let turn = view.rotation_degrees - expected.rotation_degrees;
    let half_turns = (turn / 180.0).round();
    let (turn, exposure) = (turn - 180.0 * half_turns, view.exposure / expected.exposure);
    let way = |value: f64, words: [&'static str; 2]| words[usize::from(value < 0.0)];
    let words = [
        (
            view.port != expected.port,
            match &view.port {
                Some(port) => format!("swapped: its view comes from `{port}`"),
                None => "no longer swapped".into(),
            },
        ),
        (half_turns % 2.0 != 0.0, "upside down".into()),
        (view.red_blue != expected.red_blue, "red and blue exchanged".into()),
        (
            right.hypot(down) > TOLERANCES[0],
            format!(
                "the picture lies {:.1} px too far {} and {:.1} px too {}",
                right.abs() * width,
                way(right, ["right", "left"]),
                down.abs() * width,
                way(down, ["low", "high"]),
            ),
        ),
        (
            turn.abs() > TOLERANCES[1],
            format!("turned {:.1}° {}", turn.abs(), way(turn, ["clockwise", "anticlockwise"])),
        ),
        ((exposure - 1.0).abs() > TOLERANCES[2], format!("{:.0}% as bright", 100.0 * exposure)),
    ];
    let words: Vec<_> = words.into_iter().filter(|it| it.0).map(|it| it.1).collect();
    (!words.is_empty()).then(|| words.join(", "))
}

/// Without what is negligible, so that a camera that is right costs nothing and is not blurred.
fn simplified(mut view: View) -> View {
    let [shift, turn, exposure] = TOLERANCES.map(|tolerance| NEGLIGIBLE * tolerance);
    let upright = 180.0 * (view.rotation_degrees / 180.0).round();
    if view.shift[0].hypot(view.shift[1]) < shift && (view.rotation_degrees - upright).abs() < turn
    {
        (view.shift, view.rotation_degrees) = ([0.0; 2], upright + 0.0);
    }
    if (view.exposure - 1.0).abs() < exposure {
        view.exposure = 1.0;
    }
    view
}
