//! The numerical methods that the procedures share.

use nalgebra::{DMatrix, DVector};

/// Parameters are in units, such as milliseconds and pixels, in which this is a small change.
const STEP: f64 = 1e-3;
const MAX_ITERATIONS: usize = 30;
const HALVINGS: i32 = 8;
/// Keeps a regression solvable where two inputs say the same.
const RIDGE: f64 = 1e-12;
const POWER_ITERATIONS: usize = 12;
/// This many samples are enough to find the neighbourhood of a delay.
const COARSE_ROWS: usize = 2000;

/// The parameters with the least sum of squares.
pub struct Solution {
    pub parameters: DVector<f64>,
    /// Each one's standard error. It is not finite where the data do not determine it.
    pub errors: DVector<f64>,
    pub residuals: DVector<f64>,
}

/// Gauss-Newton from `start`, with numerical derivatives.
pub fn least_squares(start: &[f64], residuals: impl Fn(&[f64]) -> DVector<f64>) -> Solution {
    let mut parameters = DVector::from_column_slice(start);
    let mut now = residuals(start);
    let mut inverse = None;
    for _ in 0..MAX_ITERATIONS {
        let slope = |index: usize| {
            let mut moved = parameters.clone();
            moved[index] += STEP;
            (residuals(moved.as_slice()) - &now) / STEP
        };
        let jacobian = DMatrix::from_columns(&(0..start.len()).map(slope).collect::<Vec<_>>());
        inverse = jacobian.tr_mul(&jacobian).cholesky().map(|it| it.inverse());
        let Some(step) = inverse.as_ref().map(|it| it * jacobian.tr_mul(&now)) else { break };
        let tries = (0..HALVINGS).map(|halvings| &parameters - &step / 2_f64.powi(halvings));
        let mut tries = tries.map(|it| (residuals(it.as_slice()), it));
        let Some(better) = tries.find(|(it, _)| it.norm_squared() < now.norm_squared()) else {
            break;
        };
        let moved = (&better.1 - &parameters).amax();
        (now, parameters) = better;
        if moved < STEP {
            break;
        }
    }
    let variance = now.norm_squared() / now.len().saturating_sub(start.len()) as f64;
    let variance = variance * redundancy(now.as_slice());
    let errors = inverse.map_or(DVector::repeat(start.len(), f64::INFINITY), |inverse| {
        inverse.diagonal().map(|it| (it * variance).sqrt())
    });
    Solution { parameters, errors, residuals: now }
}

/// How many neighbouring residuals count as one, since a misfit of the model runs through several.
fn redundancy(residuals: &[f64]) -> f64 {
    let likeness = correlation(residuals.iter().copied().zip(residuals.iter().copied().skip(1)));
    let likeness = likeness.clamp(0.0, 0.99);
    (1.0 + likeness) / (1.0 - likeness)
}

/// Each column of some outputs as a weighted sum of the columns of some inputs, plus a constant.
pub struct Regression {
    /// `[inputs, outputs]`.
    pub weights: DMatrix<f64>,
    pub residuals: DMatrix<f64>,
    /// The greatest standard error among the weights.
    pub error: f64,
}

pub fn regress(inputs: &DMatrix<f64>, outputs: &DMatrix<f64>) -> Regression {
    let (inputs, outputs) = (centred(inputs), centred(outputs));
    // `tr_mul` would pass over the long columns once for each pair of them.
    let (transposed, size) = (inputs.transpose(), inputs.ncols());
    let gram = &transposed * &inputs;
    let ridge = DMatrix::identity(size, size) * (RIDGE * gram.trace() + f64::MIN_POSITIVE);
    let inverse = (gram + ridge).cholesky().map_or(DMatrix::zeros(size, size), |it| it.inverse());
    let weights = &inverse * (transposed * &outputs);
    let residuals = outputs - &inputs * &weights;
    let freedom = inputs.nrows().saturating_sub(size + 1) as f64;
    let squares = residuals.column_iter().map(|it| it.norm_squared()).fold(0.0, f64::max);
    Regression { weights, residuals, error: (inverse.diagonal().max() * squares / freedom).sqrt() }
}

/// How long `outputs`, which have a row for each of `times`, trail what `inputs` gives for some
/// times and a delay in milliseconds, and what they are then.
pub fn delay(
    times: &[f64],
    outputs: &DMatrix<f64>,
    inputs: impl Fn(&[f64], f64) -> DMatrix<f64>,
) -> (Solution, Regression) {
    let rows: Vec<_> = (0..times.len()).step_by(times.len().div_ceil(COARSE_ROWS)).collect();
    let few_times: Vec<_> = rows.iter().map(|&row| times[row]).collect();
    let few_outputs = outputs.select_rows(&rows);
    let coarse = (-10..=20).map(|step| f64::from(step) * 20.0);
    let start =
        least(coarse, |&it| regress(&inputs(&few_times, it), &few_outputs).residuals.norm());

    let response = |delay: &[f64]| regress(&inputs(times, delay[0]), outputs);
    let solution =
        least_squares(&[start], |it| DVector::from_column_slice(response(it).residuals.as_slice()));
    let regression = response(solution.parameters.as_slice());
    (solution, regression)
}

/// The first of some candidates that costs least.
pub fn least<T>(candidates: impl IntoIterator<Item = T>, cost: impl Fn(&T) -> f64) -> T {
    let costed = candidates.into_iter().map(|it| (cost(&it), it));
    costed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are candidates").1
}

/// Up to `count` unit columns that span the directions in which the rows of `data` vary most.
pub fn principal_axes(data: &DMatrix<f64>, count: usize) -> DMatrix<f64> {
    let (data, count) = (centred(data), count.min(data.ncols()));
    // Any start will do that is not square to the answer, so it has no pattern.
    let start = |row: usize, column: usize| (((row + 1) * (column + 1)) as f64).powi(2).sin();
    let mut axes = DMatrix::from_fn(data.ncols(), count, start);
    for _ in 0..POWER_ITERATIONS {
        axes = data.tr_mul(&(&data * &axes)).qr().q();
    }
    axes
}

/// Each column without its mean.
pub fn centred(data: &DMatrix<f64>) -> DMatrix<f64> {
    let mut data = data.clone();
    data.column_iter_mut().for_each(|mut column| column.add_scalar_mut(-column.mean()));
    data
}

/// There must be a value.
pub fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// The root of the mean square.
pub fn rms(values: &[f64]) -> f64 {
    (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt()
}

/// Pearson's, or 0 where either side is constant.
pub fn correlation(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let [count, a, b, aa, bb, ab] = pairs.fold([0.0; 6], |sums, (a, b)| {
        let terms = [1.0, a, b, a * a, b * b, a * b];
        std::array::from_fn(|index| sums[index] + terms[index])
    });
    let spread = ((aa - a * a / count) * (bb - b * b / count)).sqrt();
    if spread > 1e-9 * (aa * bb).sqrt() { (ab - a * b / count) / spread } else { 0.0 }
}
