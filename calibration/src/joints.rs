//! Each joint's zero and sign from reference poses, and its real travel.
//!
//! Nothing is commanded: a joint whose sign is not known yet must not be. The operator sets the
//! poses with the pendant or by hand.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use nalgebra::DMatrix;
use origami_robot::calibration::Encoder;
use origami_robot::{Calibration, Description, Joint};

use crate::findings::{Finding, Plot};
use crate::fit::{centred, least, regress, rms};
use crate::poses::HOLD;
use crate::take::{Senses, Series, TRAVEL};
use crate::{Error, Findings, Poses, Subject, Take};

/// Two poses fit any line, and so leave nothing to judge the fit by.
const MIN_POSES: usize = 3;
/// The least angle between a joint's outermost poses, rad.
const MIN_SPREAD: f64 = 0.1;
/// The deviation of a joint's readings in one pose, and its residual over all, rad.
const MAX_UNREST: f64 = 0.005;
const MAX_RESIDUAL: f64 = 0.005;
/// A slope that is further from ±1 is no matter of zero and sign.
const MAX_SLOPE_ERROR: f64 = 0.1;
/// No joint turns this far between two readings.
const WRAP_JUMP: f64 = 1.5 * PI;
/// A joint reaches an end if it comes this close, and passes it if it goes this far beyond, rad.
const END_SHORTFALL: f64 = 0.05;
const END_EXCESS: f64 = 0.2;
/// What a stand-in needs to set a pose, and to sweep the travel, s.
const SETTLING: f64 = 2.5;
const SWEEPING: f64 = 4.0;

/// Has the operator set each pose and then, if `with_travel`, take each joint to both its ends.
pub fn gather(subject: &mut Subject, poses: &Poses, with_travel: bool) -> Result<Take, Error> {
    let mut take = Take::default();
    let mut planned = Take::default();
    poses.0.iter().zip(0..).for_each(|(pose, place)| pose.mark(&mut planned, f64::from(place)));
    for (name, _) in poses.0.iter().flat_map(|pose| &pose.angles) {
        check_poses(name, planned.series(&format!("{name}.reference")))?;
    }
    subject.ready(&[])?;
    for pose in &poses.0 {
        let angles = pose.angles.iter().map(|(joint, angle)| format!(" {joint}={angle:.6}"));
        let words = format!("Put the robot in the pose `{}`, and keep it still.", pose.name);
        subject.ask(&words, &format!("pose{}", angles.collect::<String>()))?;
        subject.watch_until_done(&mut take, Senses::Angles, SETTLING)?;
        let held = subject.watch_for(&mut take, Senses::Angles, HOLD)?;
        pose.mark(&mut take, held.start);
    }
    if with_travel {
        subject.ask("Take each of these joints to both ends of its travel.", "sweep")?;
        let swept = subject.watch_until_done(&mut take, Senses::Angles, SWEEPING)?;
        take.add(TRAVEL, swept.start, &[swept.end - swept.start]);
    }
    subject.ask("That is all.", "sheet again")?;
    Ok(take)
}

/// Fits every joint that has reference angles in `take`. The others keep their entries.
pub fn fit(
    take: &Take,
    robot: &Description,
    calibration: &mut Calibration,
) -> Result<Findings, Error> {
    let mut findings = Findings::default();
    for joint in &robot.joints {
        let (readings, name) = (take.series(&joint.name), &joint.name);
        let references = take.series(&format!("{name}.reference"));
        if references.len() == 0 {
            continue;
        }
        check_poses(name, references)?;
        findings.examine(name, |finding, plots| {
            let mut encoder = fit_zero(readings, references, finding, plots)?;
            // A travel is in true angles, so one that was measured earlier still holds.
            let earlier = calibration.encoder(name).travel;
            let swept = take.span(TRAVEL).and_then(|it| reached(readings, &it, encoder));
            encoder.travel = swept.map_or(earlier, |it| judge_travel(joint, it, earlier, finding));
            calibration.joints.insert(name.clone(), encoder);
            Ok(())
        });
    }
    match findings.rows.is_empty() {
        true => Err(Error::Refused("no joint has reference angles; see --poses".into())),
        false => Ok(findings),
    }
}

fn check_poses(joint: &str, references: &Series) -> Result<(), Error> {
    let (count, angles) = (references.len(), references.matrix());
    let spread = angles.column(0).max() - angles.column(0).min();
    let problem = if count < MIN_POSES {
        format!("has too few poses: {count}, where {MIN_POSES} are needed")
    } else if spread < MIN_SPREAD {
        format!("has poses too alike to tell its sign: they span {spread:.3} rad of {MIN_SPREAD}")
    } else {
        return Ok(());
    };
    Err(Error::Refused(format!("`{joint}` {problem}")))
}

fn fit_zero(
    readings: &Series,
    references: &Series,
    finding: &mut Finding,
    plots: &mut Vec<Plot>,
) -> Result<Encoder, String> {
    let (count, angles) = (references.len(), references.matrix().columns(0, 1).into_owned());
    let mut steps = readings.points(0).zip(readings.points(0).skip(1));
    if let Some((before, after)) = steps.find(|(a, b)| (b.1 - a.1).abs() > WRAP_JUMP) {
        plots.push(Plot::new(finding.part.clone(), "rad").line("", readings.points(0)));
        return Err(wraps(&format!("it jumped from {:.2} to {:.2} rad", before.1, after.1)));
    }
    let means = references.samples().map(|(time, it)| mean_at_rest(readings, time..time + it[1]));
    let means = DMatrix::from_vec(count, 1, means.collect::<Result<_, _>>()?);

    // Whole turns are set aside to choose the sign, so that a wrap is not taken for a reversal.
    let offsets = |sign: f64| &means - &angles * sign;
    let beyond_turns = |offset: f64| offset - TAU * (offset / TAU).round();
    let sign = least([1.0, -1.0], |&sign| {
        let offsets = offsets(sign);
        offsets.map(|offset| beyond_turns(offset - offsets[0])).norm()
    });
    let (offsets, slope) = (offsets(sign), regress(&angles, &means).weights[0]);
    let (offset, residuals) = (offsets.mean(), centred(&offsets));
    let residual = residuals.norm() / ((count - 1) as f64).sqrt();
    finding.figure("sign", &[sign]);
    finding.estimate("offset_mrad", &[1e3 * offset], 1e3 * residual / (count as f64).sqrt());
    finding.figure("residual_mrad", &[1e3 * residual]);
    let title = format!("{}: residual in each pose", finding.part);
    plots.push(Plot::new(title, "mrad").over("", &references.times, (residuals * 1e3).as_slice()));

    if (offsets.max() - offsets.min() - TAU).abs() < MIN_SPREAD {
        Err(wraps("its poses read a whole turn apart"))
    } else if residual > MAX_RESIDUAL && (slope.abs() - 1.0).abs() > MAX_SLOPE_ERROR {
        Err(format!("the fit is poor: its reading changes by {slope:.3} for each radian"))
    } else if residual > MAX_RESIDUAL {
        let [residual, most] = [residual, MAX_RESIDUAL].map(|it| it * 1e3);
        Err(format!("the fit is poor: its poses disagree by {residual:.1} mrad, and {most} may"))
    } else if offset.abs() > Encoder::MAX_OFFSET {
        Err(format!("it is {offset:.2} rad from its zero, so its encoder may wrap; {REZERO}"))
    } else {
        Ok(Encoder { reversed: sign < 0.0, offset, travel: None })
    }
}

const REZERO: &str = "set its zero with the vendor's tool first";

/// How a drive takes a command across the wrap is not known, so no calibration is made for one.
fn wraps(evidence: &str) -> String {
    format!("its encoder wraps inside its travel: {evidence}; {REZERO}")
}

fn mean_at_rest(readings: &Series, span: Range<f64>) -> Result<f64, String> {
    let (held, time) = (readings.within(&span).matrix(), span.start);
    if held.is_empty() {
        return Err(format!("it has no reading in the pose at {time:.1} s"));
    }
    match rms(centred(&held).as_slice()) > MAX_UNREST {
        true => Err(format!("it moved during the pose at {time:.1} s")),
        false => Ok(held.mean()),
    }
}

/// The lowest and the highest true angle in a stretch.
fn reached(readings: &Series, span: &Range<f64>, encoder: Encoder) -> Option<[f64; 2]> {
    let angles = readings.within(span).matrix().map(|reading| encoder.angle(reading));
    (!angles.is_empty()).then(|| [angles.min(), angles.max()])
}

/// The travel to keep to, if that is less than the description's.
fn judge_travel(
    joint: &Joint,
    [low, high]: [f64; 2],
    earlier: Option<[f64; 2]>,
    finding: &mut Finding,
) -> Option<[f64; 2]> {
    let (lower, upper) = (joint.limits.lower, joint.limits.upper);
    if high - low < (upper - lower) / 2.0 {
        finding.remark = Some("it went through under half of its range: travel not checked".into());
        return earlier;
    }
    finding.figure("travel_rad", &[low, high]);
    let [is_short_below, is_short_above] = [low - lower, upper - high].map(|it| it > END_SHORTFALL);
    if is_short_below || is_short_above {
        let words = format!("it does not reach the described {lower} to {upper}");
        finding.remark = Some(format!("{words}, and will be kept to its travel"));
        return Some([
            if is_short_below { low } else { lower },
            if is_short_above { high } else { upper },
        ]);
    }
    if (lower - low).max(high - upper) > END_EXCESS {
        finding.remark = Some(format!("it goes beyond the described {lower} to {upper}"));
    }
    None
}
