//! Exact statistics in one pass. The 1st and 99th percentiles depend only on the outer hundredth at
//! each end, so when the number of rows is known, nothing else need be kept.

use std::sync::Mutex;

use serde::Serialize;

const QUANTILES: [f64; 2] = [0.01, 0.99];
/// Rows that stay in the processor's cache while their channels are searched one by one.
const BLOCK_ROWS: usize = 128;

/// Each channel's statistics.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Summary {
    pub mean: Vec<f64>,
    pub std: Vec<f64>,
    pub q01: Vec<f64>,
    pub q99: Vec<f64>,
    pub min: Vec<f64>,
    pub max: Vec<f64>,
}

impl Summary {
    pub(crate) fn append(&mut self, other: Self) {
        self.mean.extend(other.mean);
        self.std.extend(other.std);
        self.q01.extend(other.q01);
        self.q99.extend(other.q99);
        self.min.extend(other.min);
        self.max.extend(other.max);
    }
}

/// The extreme values of each channel. Any number of threads add to it.
pub struct Pool {
    rows: usize,
    /// The lowest values, and the highest ones negated.
    tails: Vec<Mutex<[Tail; 2]>>,
}

impl Pool {
    /// For exactly `rows` rows, and at least one.
    pub fn new(width: usize, rows: usize) -> Self {
        let kept = (rows as f64 * QUANTILES[0]) as usize + 3;
        let tails = (0..width).map(|_| Mutex::new([Tail::new(kept), Tail::new(kept)])).collect();
        Self { rows, tails }
    }

    pub fn width(&self) -> usize {
        self.tails.len()
    }

    /// Sums go to `moments`, so that the caller can merge them in an order that no thread decides.
    pub fn add(&self, rows: &[f32], moments: &mut Moments) {
        let width = self.width();
        let (mut least, mut most) = (vec![0.0; width], vec![0.0; width]);
        for block in rows.chunks(BLOCK_ROWS * width) {
            moments.add(block, width);
            least.fill(f32::INFINITY);
            most.fill(f32::NEG_INFINITY);
            for row in block.chunks_exact(width) {
                for ((least, most), &value) in least.iter_mut().zip(&mut most).zip(row) {
                    *least = if value < *least { value } else { *least };
                    *most = if value > *most { value } else { *most };
                }
            }
            for (channel, tails) in self.tails.iter().enumerate() {
                let [low, high] = &mut *tails.lock().expect("no holder panics");
                let values = || block[channel..].iter().step_by(width);
                if least[channel] < low.bound {
                    values().for_each(|&value| low.offer(value));
                }
                if -most[channel] < high.bound {
                    values().for_each(|&value| high.offer(-value));
                }
            }
        }
    }

    /// Quantiles are interpolated linearly, and deviations are the population's, as in NumPy.
    pub fn finish<'a>(self, parts: impl Iterator<Item = &'a Moments> + Clone) -> Summary {
        let (rows, last) = (self.rows as f64, self.rows - 1);
        let parts = parts.filter(|part| part.rows > 0.0);
        let mut summary = Summary::default();
        for (channel, tails) in self.tails.into_iter().enumerate() {
            let total: f64 = parts.clone().map(|part| part.rows * part.mean(channel)).sum();
            let mean = total / rows;
            let scatter: f64 = parts.clone().map(|part| part.scatter(channel, mean)).sum();
            let [low, high] = tails.into_inner().expect("no holder panics").map(Tail::sorted);
            let quantile = |share: f64, ranked: &dyn Fn(usize) -> f32| {
                let place = share * last as f64;
                let [below, above] =
                    [place.floor(), place.ceil()].map(|rank| f64::from(ranked(rank as usize)));
                below + (above - below) * place.fract()
            };
            summary.mean.push(mean);
            summary.std.push((scatter / rows).max(0.0).sqrt());
            summary.q01.push(quantile(QUANTILES[0], &|rank| low[rank]));
            summary.q99.push(quantile(QUANTILES[1], &|rank| -high[last - rank]));
            summary.min.push(low[0].into());
            summary.max.push((-high[0]).into());
        }
        summary
    }
}

/// Sums about the first row, so that a still channel far from zero loses no digits.
#[derive(Clone, Default)]
pub struct Moments {
    rows: f64,
    origin: Vec<f64>,
    sums: Vec<f64>,
    squares: Vec<f64>,
}

impl Moments {
    fn add(&mut self, block: &[f32], width: usize) {
        if self.origin.is_empty() {
            self.origin = block[..width].iter().map(|&value| value.into()).collect();
            (self.sums, self.squares) = (vec![0.0; width], vec![0.0; width]);
        }
        self.rows += (block.len() / width) as f64;
        for row in block.chunks_exact(width) {
            let totals = self.sums.iter_mut().zip(&mut self.squares);
            for ((sum, square), (&value, origin)) in totals.zip(row.iter().zip(&self.origin)) {
                let offset = f64::from(value) - origin;
                *sum += offset;
                *square += offset * offset;
            }
        }
    }

    fn mean(&self, channel: usize) -> f64 {
        self.origin[channel] + self.sums[channel] / self.rows
    }

    /// The sum of squared distances from `centre`.
    fn scatter(&self, channel: usize, centre: f64) -> f64 {
        let own = self.squares[channel] - self.sums[channel].powi(2) / self.rows;
        own + self.rows * (self.mean(channel) - centre).powi(2)
    }
}

/// At least the `kept` lowest of the values offered.
struct Tail {
    kept: usize,
    values: Vec<f32>,
    /// No value from here up is needed.
    bound: f32,
}

impl Tail {
    fn new(kept: usize) -> Self {
        Self { kept, values: Vec::with_capacity(kept + kept / 4 + 1), bound: f32::INFINITY }
    }

    fn offer(&mut self, value: f32) {
        if value < self.bound {
            self.values.push(value);
            if self.values.len() == self.values.capacity() {
                self.bound = *self.values.select_nth_unstable_by(self.kept - 1, f32::total_cmp).1;
                self.values.truncate(self.kept);
            }
        }
    }

    fn sorted(mut self) -> Vec<f32> {
        self.values.sort_unstable_by(f32::total_cmp);
        self.values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_equal_those_of_a_full_sort_for_any_length_and_trend() {
        for rows in (1..400).chain([1000, 10_001]) {
            // Rising, falling, and scattered with many ties.
            let row = |row: usize| [row as f32, -(row as f32), (row * 7919 % 101) as f32];
            let values: Vec<f32> = (0..rows).flat_map(row).collect();
            let (pool, mut parts) = (Pool::new(3, rows), Vec::new());
            for part in values.chunks(3 * 150) {
                parts.push(Moments::default());
                pool.add(part, parts.last_mut().unwrap());
            }
            let summary = pool.finish(parts.iter());
            for channel in 0..3 {
                let mut all: Vec<f64> = (0..rows).map(|at| row(at)[channel].into()).collect();
                all.sort_by(f64::total_cmp);
                let quantile = |share: f64| {
                    let place = share * (rows - 1) as f64;
                    let (below, weight) = (place as usize, place.fract());
                    all[below] * (1.0 - weight) + all[(below + 1).min(rows - 1)] * weight
                };
                let mean = all.iter().sum::<f64>() / rows as f64;
                let variance = all.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / rows as f64;
                for (actual, expected) in [
                    (&summary.q01, quantile(0.01)),
                    (&summary.q99, quantile(0.99)),
                    (&summary.min, all[0]),
                    (&summary.max, all[rows - 1]),
                    (&summary.mean, mean),
                    (&summary.std, variance.sqrt()),
                ] {
                    assert!((actual[channel] - expected).abs() < 1e-9, "{rows} rows: {summary:?}");
                }
            }
        }
    }
}
