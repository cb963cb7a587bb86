//! Each fingertip's bias and noise at rest, and its gain and cross-talk against the load cell.
//!
//! Only the three forces are compared. A torque depends on where the two sensors touch.

use std::ops::Range;
use std::str::FromStr;

use nalgebra::{DMatrix, Matrix3};
use origami_robot::Calibration;
use origami_robot::calibration::Pad;

use crate::findings::{Finding, Plot};
use crate::fit::{self, Regression, Solution, centred, regress, rms};
use crate::take::{LOAD_CELL, REST, Senses, Series};
use crate::{Error, Findings, Subject, Take};

/// One second's worth at rest, and two in a press.
const MIN_REST_SAMPLES: usize = 30;
const MIN_PRESS_SAMPLES: usize = 60;
/// A force that changes faster at rest drifts, N/s, if that is this many standard errors too.
const MAX_DRIFT: f64 = 0.002;
const SIGNIFICANT: f64 = 5.0;
/// A press has begun when the load cell feels this, N.
const PRESS: f64 = 2.0;
/// How long the operator may take to begin one, s.
const PATIENCE: f64 = 60.0;
/// The start of a press is left out, since a late fingertip shows what came before it, s.
const ONSET: f64 = 0.4;
/// The load is averaged over these instants. Interpolation alone lessens its noise more between two
/// samples than on one, which would draw the delay there.
const SMOOTHING_MS: [f64; 5] = [-4.0, -2.0, 0.0, 2.0, 4.0];
/// Up to this share of a press is left out, if it misses by so many times the median.
const MAX_OUTLIERS: f64 = 0.1;
const OUTLIER_MEDIANS: f64 = 4.0;
/// The least deviation of the load in any direction, N.
const MIN_VARIETY: f64 = 0.5;
/// The most residual, beyond three times the noise, as a share of the load's deviation.
const MAX_RESIDUAL: f64 = 0.05;
const MAX_GAIN_ERROR: f64 = 0.005;
/// A fingertip with no gain above this does not answer at all.
const DEAD_GAIN: f64 = 0.1;

/// How long each step of the procedure lasts, s.
#[derive(Clone, Copy, Debug)]
pub struct Lengths {
    /// Of the rest, in which nothing touches any fingertip.
    pub rest: f64,
    /// Of each fingertip's press, unless there are to be none.
    pub press: Option<f64>,
}

/// Which of the load cell's forces lies along each axis of the fingertip that it presses.
#[derive(Clone, Copy, Debug)]
pub struct Axes(Matrix3<f64>);

impl FromStr for Axes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut matrix, names) = (Matrix3::<f64>::zeros(), text.split(',').map(str::trim));
        for (axis, name) in names.clone().take(3).enumerate() {
            let (sign, name) = name.strip_prefix('-').map_or((1.0, name), |name| (-1.0, name));
            if let Some(own) = ["x", "y", "z"].iter().position(|it| it.eq_ignore_ascii_case(name)) {
                matrix[(own, axis)] = sign;
            }
        }
        let is_whole = names.count() == 3 && matrix.determinant() != 0.0;
        if is_whole {
            Ok(Self(matrix))
        } else {
            Err("expected x, y and z in some order, as -y,x,z")
        }
    }
}

/// Watches the fingertips at rest, and then has the operator press each with the load cell.
pub fn gather(subject: &mut Subject, names: &[String], lengths: Lengths) -> Result<Take, Error> {
    let mut take = Take::default();
    subject.ready(&[])?;
    subject.ask("Let nothing touch any fingertip, and put the load cell down.", "knead none")?;
    subject.watch_until_done(&mut take, Senses::Touch, ONSET)?;
    let rest = subject.watch_for(&mut take, Senses::Touch, lengths.rest)?;
    take.add(REST, rest.start, &[rest.end - rest.start]);
    let Some(seconds) = lengths.press.filter(|_| subject.has_load_cell()) else { return Ok(take) };

    let unloaded = take.series(LOAD_CELL).within(&rest).matrix();
    if unloaded.is_empty() {
        return Err(Error::failed("the load cell is silent or overloaded"));
    }
    let zero = unloaded.row_mean();
    let is_loaded = |take: &Take| {
        let newest = take.series(LOAD_CELL).resampled(&[f64::MAX], 0.0);
        (newest.row(0) - &zero).norm() > PRESS
    };
    let wait = |subject: &mut Subject, take: &mut Take, for_load: bool| {
        subject.watch(take, Senses::Touch, |take, so_far| match so_far > PATIENCE {
            true => Err(Error::Failed(format!("the load cell felt no change in {PATIENCE} s"))),
            false => Ok(is_loaded(take) == for_load),
        })
    };
    for name in names {
        let words = format!(
            "Press `{name}` with the load cell, between 3 and 15 N, and push it about sideways too."
        );
        subject.ask(&words, &format!("knead {name}"))?;
        wait(subject, &mut take, true)?;
        let pressed = subject.watch_for(&mut take, Senses::Touch, seconds)?;
        take.add(&format!("{name}.pressed"), pressed.start, &[pressed.end - pressed.start]);
        subject.ask("Let go.", "knead none")?;
        wait(subject, &mut take, false)?;
    }
    Ok(take)
}

/// Fits the fingertips `names`. One that was not pressed keeps its earlier gain. A take that marks
/// no rest is taken to be all rest.
pub fn fit(take: &Take, names: &[String], axes: Axes, calibration: &mut Calibration) -> Findings {
    let mut findings = Findings::default();
    let rest = take.span(REST).unwrap_or(f64::MIN..f64::MAX);
    for name in names {
        findings.examine(name, |finding, plots| {
            let (readings, earlier) = (take.series(name), calibration.fingertips.get(name));
            let mut pad = earlier.copied().unwrap_or_default();
            let mut values = readings.samples().map(|(_, values)| values);
            match values.next() {
                None => return Err("it is dead: it does not report".into()),
                Some(first) if readings.len() > 1 && values.all(|it| it == first) => {
                    return Err("it is dead: its reading never changes".into());
                }
                Some(_) => fit_rest(&readings.within(&rest), &mut pad, finding, plots)?,
            }
            match take.span(&format!("{name}.pressed")) {
                Some(span) => {
                    let press = Press::new(readings, take.series(LOAD_CELL), span, axes)?;
                    pad.correction = press.fit(&pad, finding, plots)?;
                }
                None => finding.remark = Some("it was not pressed: gain not measured".into()),
            }
            calibration.fingertips.insert(name.clone(), pad);
            Ok(())
        });
    }
    findings
}

fn fit_rest(
    rest: &Series,
    pad: &mut Pad,
    finding: &mut Finding,
    plots: &mut Vec<Plot>,
) -> Result<(), String> {
    let (readings, count) = (rest.matrix(), rest.len());
    if count < MIN_REST_SAMPLES {
        return Err(format!("it has too few readings at rest: {count} of {MIN_REST_SAMPLES}"));
    }
    let deviations = centred(&readings);
    pad.bias = std::array::from_fn(|axis| readings.column(axis).mean());
    pad.noise =
        std::array::from_fn(|axis| deviations.column(axis).norm() / ((count - 1) as f64).sqrt());
    let largest = |values: &[f64]| values.iter().fold(0.0, |most: f64, it| most.max(it.abs()));
    let (noise, root) = (largest(&pad.noise[..3]), (count as f64).sqrt());
    finding.estimate("bias_n", &pad.bias[..3], noise / root);
    finding.estimate("bias_nm", &pad.bias[3..], largest(&pad.noise[3..]) / root);
    finding.figure("noise_n", &pad.noise[..3]);
    let times = DMatrix::from_column_slice(count, 1, &rest.times);
    let trend = regress(&times, &readings.columns(0, 3).into_owned());
    let drift = fit::least(trend.weights.iter().copied(), |slope| -slope.abs());
    finding.estimate("drift_n_per_s", &[drift], trend.error);
    plots.push(forces(format!("{}: at rest", finding.part), &rest.times, &readings));

    let bias = largest(&pad.bias[..3]);
    if rms(trend.residuals.as_slice()) > Pad::MAX_NOISE || bias > Pad::MAX_BIAS {
        Err(format!("it was in contact, or is broken: at rest it read {bias:.2} ± {noise:.2} N"))
    } else if drift.abs() > MAX_DRIFT.max(SIGNIFICANT * trend.error) {
        Err(format!("it is drifting, by {:.2} N a minute; let it warm up", 60.0 * drift))
    } else {
        Ok(())
    }
}

/// One fingertip's readings while the load cell pressed it.
struct Press<'a> {
    readings: Series,
    cell: &'a Series,
    axes: DMatrix<f64>,
}

impl<'a> Press<'a> {
    fn new(all: &Series, cell: &'a Series, span: Range<f64>, axes: Axes) -> Result<Self, String> {
        let span = span.start + ONSET..span.end;
        let readings = all.within(&span);
        let count = readings.len().min(cell.within(&span).len());
        if count < MIN_PRESS_SAMPLES {
            return Err(format!("its press has too few readings: {count} of {MIN_PRESS_SAMPLES}"));
        }
        let axes = DMatrix::from_column_slice(3, 3, axes.0.as_slice());
        Ok(Self { readings, cell, axes }.without_outliers())
    }

    /// A link that stalls stamps a few samples too late. Many outliers are a poor fit, and stay.
    fn without_outliers(self) -> Self {
        let misses: Vec<_> = self.response().1.residuals.row_iter().map(|it| it.norm()).collect();
        let most = OUTLIER_MEDIANS * fit::median(misses.clone());
        let kept: Vec<_> = (0..misses.len()).filter(|&sample| misses[sample] <= most).collect();
        if (kept.len() as f64) < (1.0 - MAX_OUTLIERS) * misses.len() as f64 {
            return self;
        }
        let times = kept.iter().map(|&sample| self.readings.times[sample]).collect();
        Self { readings: Series::new(times, &self.readings.matrix().select_rows(&kept)), ..self }
    }

    /// The load along the fingertip's axes, `delay_ms` before each of `times`.
    fn loads(&self, times: &[f64], delay_ms: f64) -> DMatrix<f64> {
        let taps = SMOOTHING_MS.map(|tap| self.cell.resampled(times, delay_ms + tap));
        taps.iter().sum::<DMatrix<f64>>() * &self.axes / SMOOTHING_MS.len() as f64
    }

    /// The two sensors are never read at one instant, so their delay is fitted too.
    fn response(&self) -> (Solution, Regression) {
        let forces = self.readings.matrix().columns(0, 3).into_owned();
        fit::delay(&self.readings.times, &forces, |times, delay_ms| self.loads(times, delay_ms))
    }

    /// The correction.
    fn fit(
        &self,
        pad: &Pad,
        finding: &mut Finding,
        plots: &mut Vec<Plot>,
    ) -> Result<[[f64; 3]; 3], String> {
        let times = &self.readings.times;
        let spread = centred(&self.loads(times, 0.0));
        let covariance = Matrix3::from_column_slice(spread.tr_mul(&spread).as_slice());
        let variety =
            (covariance.symmetric_eigenvalues().min().max(0.0) / times.len() as f64).sqrt();
        if variety < MIN_VARIETY {
            return Err(format!(
                "its press was too uniform: in one direction the load varied by {variety:.2} N, \
                 and {MIN_VARIETY} is needed; push it sideways too"
            ));
        }
        let (delay, response) = self.response();
        let gain = Matrix3::from_column_slice(response.weights.as_slice()).transpose();
        let residual = rms(response.residuals.as_slice());
        finding.estimate("gain", gain.diagonal().as_slice(), response.error);
        let off_diagonal = [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)].map(|it| gain[it]);
        finding.estimate("cross_talk", &off_diagonal, response.error);
        finding.figure("residual_n", &[residual]);
        finding.estimate("behind_cell_ms", &[delay.parameters[0]], delay.errors[0]);
        plots.push(forces(format!("{}: pressed", finding.part), times, &self.readings.matrix()));
        plots.push(forces(format!("{}: residual", finding.part), times, &response.residuals));

        let allowed = 3.0 * rms(&pad.noise[..3]) + MAX_RESIDUAL * rms(spread.as_slice());
        if gain.amax() < DEAD_GAIN {
            return Err("it is dead, or another was pressed: it did not answer the load".into());
        } else if residual > allowed || response.error > MAX_GAIN_ERROR {
            let error = 100.0 * response.error;
            return Err(format!(
                "the fit is poor: {residual:.2} N remain, and ±{error:.1}% in gain"
            ));
        }
        let is_aligned = (0..3).all(|axis| gain[(axis, axis)] == gain.row(axis).amax());
        let inverse = gain.try_inverse().filter(|_| is_aligned);
        let inverse = inverse.ok_or("its axes are not the load cell's; see --axes")?;
        Ok(inverse.transpose().into())
    }
}

fn forces(title: String, times: &[f64], values: &DMatrix<f64>) -> Plot {
    let columns = ["fx", "fy", "fz"].into_iter().zip(values.as_slice().chunks(times.len()));
    columns.fold(Plot::new(title, "N"), |plot, (name, column)| plot.over(name, times, column))
}
