//! Finds the shift, rotation and exposure that turn one picture into another.
//!
//! A search on small copies finds the neighbourhood. Least squares then refines it on ever larger
//! ones, and gives little weight to what differs between the two, such as an arm that has moved.

use nalgebra::DVector;
use origami_robot::Image;
use origami_robot::calibration::View;

use super::plane::{Plane, fitted, resized};
use crate::fit::{correlation, least, least_squares, median, rms};

/// Pictures are compared at up to this width, and searched at under twice this one.
pub const MAX_WIDTH: usize = 640;
const SEARCH_WIDTH: usize = 20;
/// How far the search reaches: a share of the width each way, and degrees about upright.
const SEARCH_SHIFT: f64 = 0.25;
const SEARCH_TURNS: [f64; 7] = [0.0, -5.0, 5.0, -10.0, 10.0, -15.0, 15.0];
/// What a shift of the whole width costs, in correlation. Of two equal matches the nearer wins.
const DISTANCE_COST: f64 = 0.3;
const UPSIDE_DOWN_COST: f64 = 0.01;
/// Least squares looks at about this many pixels.
const MAX_POINTS: usize = 20_000;
/// With one pass, sharp edges made the rotation of a 56-pixel picture three times as uncertain.
const BLURS: usize = 3;
/// Blurring makes up what lies beyond the edge, so this many pixels there are left out.
const BORDER: f64 = 2.0;
const REWEIGHTINGS: usize = 3;
/// A pixel has half its weight at this many median residuals, but at no fewer grey levels.
const OUTLIER_MEDIANS: f64 = 3.5;
const OUTLIER_LEVELS: f64 = 4.0;

/// A picture at each size, the smallest first.
pub struct Pyramid {
    levels: Vec<Plane>,
    warmth: Plane,
}

/// How a picture lies against its reference.
#[derive(Clone, Debug)]
pub struct Match {
    pub view: View,
    /// Standard errors: of the shift, as a share of the width, and of the rotation, in degrees.
    pub errors: [f64; 2],
    /// Of the grey levels where the two overlap.
    pub correlation: f64,
    /// In grey levels.
    pub residual: f64,
    /// The line that takes the reference's grey levels to the picture's.
    tone: [f64; 2],
}

impl Pyramid {
    /// Pictures that are to be compared must be given the same `size`.
    pub fn new(image: &Image, size: [usize; 2]) -> Self {
        let mut sizes = vec![resized(image, size)];
        while let Some(last) = sizes.last().filter(|it| it.width() >= 2 * SEARCH_WIDTH) {
            sizes.push(resized(last, fitted(last, last.width() / 2)));
        }
        let plane =
            |it: &Image, of: fn(&Image, [usize; 2]) -> Plane| of(it, fitted(it, usize::MAX));
        let blurred = |plane| (0..BLURS).fold(plane, |plane, _| Plane::blurred(plane));
        Self {
            levels: sizes.iter().rev().map(|it| blurred(plane(it, Plane::grey))).collect(),
            warmth: plane(&sizes[sizes.len().saturating_sub(2)], Plane::warmth),
        }
    }

    /// The deviation of its grey levels.
    pub fn contrast(&self) -> f64 {
        let values = &self.levels[0].values;
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        rms(&values.iter().map(|value| value - mean).collect::<Vec<_>>())
    }

    /// A first match of `seen` against this reference, upright or upside down.
    pub fn search(&self, seen: &Self) -> Match {
        let (reference, picture) = (&self.levels[0], &seen.levels[0]);
        let width = reference.size[0] as f64;
        let steps = -(SEARCH_SHIFT * width) as i32..=(SEARCH_SHIFT * width) as i32;
        let shifts = || steps.clone().map(|step| f64::from(step) / width);
        let candidate = |upright: f64| {
            let views = SEARCH_TURNS.into_iter().flat_map(|turn| {
                let shifts = shifts().flat_map(move |x| shifts().map(move |y| [x, y]));
                let rotation_degrees = upright + turn;
                shifts.map(move |shift| View { shift, rotation_degrees, ..View::default() })
            });
            let view = least(views, |view| cost(view, likeness(reference, picture, view)));
            let (errors, tone) = ([f64::INFINITY; 2], [1.0, 0.0]);
            let found = Match { view, errors, correlation: 0.0, residual: 0.0, tone };
            self.levels.iter().zip(&seen.levels).take(2).fold(found, refine)
        };
        least([0.0, 180.0].map(candidate), Match::cost)
    }

    /// Takes a first match to the full size, and sees whether red and blue are exchanged.
    pub fn finish(&self, seen: &Self, first: Match) -> Match {
        let mut found = self.levels.iter().zip(&seen.levels).skip(2).fold(first, refine);
        found.view.red_blue = likeness(&self.warmth, &seen.warmth, &found.view) < -0.3;
        found
    }
}

impl Match {
    /// Lower for a likelier explanation of the picture.
    pub fn cost(&self) -> f64 {
        cost(&self.view, self.correlation)
    }
}

fn cost(view: &View, correlation: f64) -> f64 {
    let upside_down = if view.rotation_degrees.abs() > 90.0 { UPSIDE_DOWN_COST } else { 0.0 };
    1.0 - correlation + DISTANCE_COST * view.shift[0].hypot(view.shift[1]) + upside_down
}

fn likeness(reference: &Plane, seen: &Plane, view: &View) -> f64 {
    let place = view.placement(reference.size);
    let placed = reference.pixels(stride(reference)).map(|(pixel, value)| (place(pixel), value));
    correlation(placed.filter(|it| seen.holds(it.0, 0.0)).map(|(at, value)| (value, seen.at(at))))
}

fn stride(plane: &Plane) -> usize {
    (plane.values.len() as f64 / MAX_POINTS as f64).sqrt().ceil() as usize
}

fn refine(first: Match, (reference, seen): (&Plane, &Plane)) -> Match {
    let (width, place) = (reference.size[0] as f64, first.view.placement(reference.size));
    let is_shared = |pixel| reference.holds(pixel, BORDER) && seen.holds(place(pixel), BORDER);
    let points: Vec<_> = reference.pixels(stride(reference)).filter(|it| is_shared(it.0)).collect();
    if points.len() < SEARCH_WIDTH {
        return Match { correlation: 0.0, ..first };
    }
    // The parameters: the shift in pixels, the rotation, and the tone's slope and intercept.
    let view = |it: &[f64]| View {
        shift: [it[0] / width, it[1] / width],
        rotation_degrees: it[2],
        ..View::default()
    };
    let residuals = |it: &[f64]| {
        let place = view(it).placement(reference.size);
        let misses = points.iter().map(|&(at, value)| seen.at(place(at)) - it[3] * value - it[4]);
        DVector::from_iterator(points.len(), misses)
    };
    let View { shift: [right, down], rotation_degrees, .. } = first.view;
    let mut found =
        vec![right * width, down * width, rotation_degrees, first.tone[0], first.tone[1]];
    let mut errors = first.errors;
    for round in 0..REWEIGHTINGS {
        // Before any fit, a residual says nothing about what is an outlier.
        let is_first = round == 0 && first.errors[0].is_infinite();
        let weights = weights(residuals(&found) * f64::from(!is_first));
        let solution = least_squares(&found, |it| residuals(it).component_mul(&weights));
        errors = [solution.errors[0].max(solution.errors[1]) / width, solution.errors[2]];
        found = solution.parameters.as_slice().into();
    }
    let mean = points.iter().map(|(_, value)| value).sum::<f64>() / points.len() as f64;
    let view = View { exposure: found[3] + found[4] / mean, ..view(&found) };
    let (correlation, residual) =
        (likeness(reference, seen, &view), rms(residuals(&found).as_slice()));
    Match { view, errors, correlation, residual, tone: [found[3], found[4]] }
}

/// The roots of Cauchy's weights.
fn weights(residuals: DVector<f64>) -> DVector<f64> {
    let median = median(residuals.iter().map(|residual| residual.abs()).collect());
    let scale = (OUTLIER_MEDIANS * median).max(OUTLIER_LEVELS);
    residuals.map(|residual| (1.0 + (residual / scale).powi(2)).sqrt().recip())
}
