use std::path::PathBuf;

use clap::Args;
use origami_eval::comparison::{Comparison, Prices, Standing};
use origami_sim::CREASES;
use serde_json::json;

use super::scores::losses;
use super::{not_negative, positive};
use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Compare {
    /// Tables with the columns policy, success and seconds, and optionally folds, judge and robot
    #[arg(required = true, value_name = "TRIALS.csv")]
    tables: Vec<PathBuf>,
    /// Also draw the comparison as a page
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// What a finished item is worth
    #[arg(long, value_name = "PRICE", default_value_t = Prices::default().item, value_parser = not_negative)]
    item_price: f64,
    /// What a call for help costs
    #[arg(long, value_name = "PRICE", default_value_t = Prices::default().intervention, value_parser = not_negative)]
    intervention_cost: f64,
    /// How long the robot tries before it has failed
    #[arg(long, value_name = "SECONDS", default_value_t = Prices::default().limit_seconds, value_parser = positive)]
    time_limit: f64,
    /// How long a person then takes to finish the item
    #[arg(long, value_name = "SECONDS", default_value_t = Prices::default().help_seconds, value_parser = not_negative)]
    help_time: f64,
    /// How many folds the task has
    #[arg(long, value_name = "N", default_value_t = CREASES, value_parser = super::folds())]
    folds: usize,
}

impl Compare {
    pub fn execute(self) -> Result<Report, Failure> {
        let prices = Prices {
            item: self.item_price,
            intervention: self.intervention_cost,
            limit_seconds: self.time_limit,
            help_seconds: self.help_time,
        };
        let comparison = Comparison::read(&self.tables, self.folds, prices)?;
        let mut report = Report::new(json!(comparison));
        comparison.policies.iter().for_each(|standing| describe(standing, &mut report));
        report.line("break-even", format!("{:.1}% success", 100.0 * comparison.break_even_rate));
        comparison.pairs.iter().for_each(|pair| report.line("difference", pair));
        if let Some(path) = &self.output {
            let names: Vec<_> = self.tables.iter().map(|it| it.display().to_string()).collect();
            let saved = comparison.page(&names.join(", ")).save(path);
            saved.map_err(|error| Failure::refused_file(path, error))?;
            report.line("page", path.display());
        }
        comparison.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        Ok(report)
    }
}

fn describe(standing: &Standing, report: &mut Report) {
    let Standing { name, count, cycle_seconds, economics: hour, profit_interval, .. } = standing;
    report.line("policy", name);
    report.line("success", count);
    if !standing.folds.is_empty() {
        report.line("lost at fold", losses(&standing.folds));
    }
    cycle_seconds.iter().for_each(|seconds| report.line("a success", format!("{seconds:.1} s")));
    let (items, calls) = (hour.throughput_per_hour, hour.interventions_per_hour);
    report.line("in an hour", format!("{items:.1} items, {calls:.1} interventions"));
    let range = profit_interval.map(|[low, high]| format!(" ({low:.2} to {high:.2})"));
    report.line(
        "profit",
        format!("{:.2} an hour{}", hour.profit_per_hour, range.unwrap_or_default()),
    );
    if let Some(point) = hour.profit_per_point {
        let second = hour.profit_per_second_saved;
        report.line(
            "",
            format!("{point:+.2} for a point of success, {second:+.2} for a second saved"),
        );
    }
    report.lines.push(String::new());
}
