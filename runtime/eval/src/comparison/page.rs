use origami_record::html::{Bar, Bars, Page, Tone};

use super::{Comparison, Prices, Standing};
use crate::statistics::{LEVEL, Stage};

impl Comparison {
    /// Draws it. `source` says where the trials are from.
    pub fn page(&self, source: &str) -> Page {
        let mut page = Page::new("Comparison of policies", source);
        self.warnings.iter().for_each(|warning| page.banner(Tone::Warning, warning));
        self.pairs.iter().take(1).for_each(|pair| page.banner(Tone::Plain, &pair.to_string()));

        page.heading("Success and profit", "Whiskers span the success rate's 95% Wilson interval.");
        let chart = |title: String, span, bar: fn(&Standing) -> Bar| Bars {
            title,
            span,
            bars: self.policies.iter().map(bar).collect(),
        };
        let title = format!("Success; break-even is at {:.1}%", 100.0 * self.break_even_rate);
        page.bars([
            chart(title, [0.0, 1.0], success),
            chart("Profit per hour".into(), [0.0; 2], profit),
        ]);
        self.draw_economics(&mut page);
        self.draw_folds(&mut page);
        self.draw_pairs(&mut page);
        page
    }

    fn draw_economics(&self, page: &mut Page) {
        let Prices { item, intervention, limit_seconds, help_seconds } = self.prices;
        let assumed = format!(
            "An item is worth {item}. A failure takes {limit_seconds} s and then {help_seconds} s \
             of help, which costs {intervention}."
        );
        page.heading("An hour of work", &assumed);
        let row = |Standing { name, cycle_seconds, economics: it, .. }: &Standing| {
            let figures = [
                *cycle_seconds,
                Some(it.throughput_per_hour),
                Some(it.interventions_per_hour),
                Some(it.profit_per_hour),
                it.profit_per_point,
                Some(it.profit_per_second_saved),
            ];
            let figures = figures.map(|it| it.map_or("–".into(), |it| format!("{it:.2}")));
            (Tone::Plain, [name.clone()].into_iter().chain(figures).collect())
        };
        let head = [
            "Policy",
            "A success, s",
            "Items",
            "Interventions",
            "Profit",
            "Gain from a point of success",
            "Gain from a second saved",
        ];
        page.table(&head, self.policies.iter().map(row));
    }

    fn draw_folds(&self, page: &mut Page) {
        let chart = |it: &Standing| {
            let bar = |stage: &Stage| Bar {
                label: format!("Fold {}", stage.fold),
                value: stage.completed as f64 / it.count.trials as f64,
                interval: None,
                text: format!("{} of the {} that reached it", stage.completed, stage.reached),
            };
            Bars {
                title: it.name.clone(),
                span: [0.0, 1.0],
                bars: it.folds.iter().map(bar).collect(),
            }
        };
        let charts: Vec<_> =
            self.policies.iter().filter(|it| !it.folds.is_empty()).map(chart).collect();
        if !charts.is_empty() {
            page.heading("Drop-off", "The share of all trials that finished each fold.");
            page.bars(charts);
        }
    }

    fn draw_pairs(&self, page: &mut Page) {
        if self.pairs.len() > 1 {
            page.heading("Every pair", "Fisher's exact test, two-sided, with Holm's correction.");
            let tone = |p| if p < LEVEL { Tone::Good } else { Tone::Plain };
            let rows =
                self.pairs.iter().map(|it| (tone(it.adjusted_p_value), vec![it.to_string()]));
            page.table(&["The clearest difference first"], rows);
        }
    }
}

fn success(Standing { name, count, success_rate, interval, .. }: &Standing) -> Bar {
    let text = count.to_string();
    Bar { label: name.clone(), value: *success_rate, interval: Some(*interval), text }
}

fn profit(standing: &Standing) -> Bar {
    let (label, value) = (standing.name.clone(), standing.economics.profit_per_hour);
    Bar { label, value, interval: standing.profit_interval, text: format!("{value:.2}") }
}
