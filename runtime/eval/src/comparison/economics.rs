//! What a policy earns in an hour, if a person finishes every item that it fails at.

use serde::Serialize;

const HOUR: f64 = 3600.0;

/// What things cost, in any one currency.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Prices {
    /// What a finished item is worth, whoever finished it.
    pub item: f64,
    /// What calling a person costs.
    pub intervention: f64,
    /// How long the robot tries before it has failed.
    pub limit_seconds: f64,
    /// How long the person then takes.
    pub help_seconds: f64,
}

/// An hour of work.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Economics {
    /// The mean time of an item, failures included.
    pub seconds_per_item: f64,
    /// Items finished.
    pub throughput_per_hour: f64,
    /// Calls for help.
    pub interventions_per_hour: f64,
    /// The items' worth less the cost of help.
    pub profit_per_hour: f64,
    /// What a percentage point more success adds to that. `None` if no success has been timed.
    pub profit_per_point: Option<f64>,
    /// What a success that is a second faster adds. Below break-even, it is a loss.
    pub profit_per_second_saved: f64,
}

impl Default for Prices {
    fn default() -> Self {
        Self { item: 10.0, intervention: 30.0, limit_seconds: 120.0, help_seconds: 60.0 }
    }
}

impl Prices {
    /// The success rate at which the profit is zero, or 0 if even failures pay.
    pub fn break_even_rate(self) -> f64 {
        if self.intervention > self.item { 1.0 - self.item / self.intervention } else { 0.0 }
    }

    /// `success_seconds` is the mean time of a success, and may be `None` only at a rate of 0.
    pub fn economics(self, rate: f64, success_seconds: Option<f64>) -> Economics {
        let failure_seconds = self.limit_seconds + self.help_seconds;
        let cycle = rate * success_seconds.unwrap_or_default() + (1.0 - rate) * failure_seconds;
        let throughput = HOUR / cycle;
        let profit = throughput * (self.item - self.intervention * (1.0 - rate));
        let by_rate = |seconds: f64| {
            throughput * self.intervention + profit * (failure_seconds - seconds) / cycle
        };
        Economics {
            seconds_per_item: cycle,
            throughput_per_hour: throughput,
            interventions_per_hour: (1.0 - rate) * throughput,
            profit_per_hour: profit,
            profit_per_point: success_seconds.map(|seconds| by_rate(seconds) / 100.0),
            profit_per_second_saved: profit * rate / cycle,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_comes_to_the_worked_values() {
        let table = [
            (0.56, Some(76.6), [122.096, 29.484995, 12.973398, -94.351985]),
            (0.52, Some(72.5), [124.1, 29.008864, 13.924255, -127.639001]),
            (0.0, None, [180.0, 20.0, 20.0, -400.0]),
            (2.0 / 3.0, Some(76.6), [111.066667, 32.412965, 10.804322, 0.0]),
            (1.0, Some(76.6), [76.6, 46.997389, 0.0, 469.973890]),
        ];
        for (rate, seconds, expected) in table {
            let it = Prices::default().economics(rate, seconds);
            let found = [
                it.seconds_per_item,
                it.throughput_per_hour,
                it.interventions_per_hour,
                it.profit_per_hour,
            ];
            assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
        }
        assert!((Prices::default().break_even_rate() - 2.0 / 3.0).abs() < 1e-15);
    }

    #[test]
    fn below_break_even_a_point_of_success_gains_and_a_second_saved_loses() {
        let it = Prices::default().economics(0.61, Some(70.0));
        assert!((it.profit_per_hour + 54.207263).abs() < 1e-6);
        assert!((it.profit_per_point.unwrap() - 9.04).abs() < 5e-3);
        assert!((it.profit_per_second_saved + 0.293).abs() < 5e-4);
    }
}
