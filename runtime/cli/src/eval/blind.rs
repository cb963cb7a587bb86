use std::path::PathBuf;

use clap::Args;
use origami_eval::blind::{Changes, make_sheets, merge_grades};
use origami_eval::trials::Ledger;
use serde_json::json;

use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Blind {
    /// A folder from `origami eval -o`. The key stays there
    campaign: PathBuf,
    /// A new folder, for the grader
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
    /// The one question to grade by, printed on every sheet
    #[arg(long, value_name = "TEXT", default_value = "Is every fold finished?")]
    criterion: String,
}

#[derive(Args)]
pub struct Regrade {
    /// The folder that the sheets were made from
    campaign: PathBuf,
    /// The table that came with them, filled in
    #[arg(value_name = "GRADES.csv")]
    grades: PathBuf,
    /// Who graded
    #[arg(long, value_name = "NAME", default_value = "blind")]
    judge: String,
}

impl Blind {
    pub fn execute(self) -> Result<Report, Failure> {
        let batch = make_sheets(&Ledger::open(&self.campaign)?, &self.output, &self.criterion)?;
        let mut report = Report::new(serde_json::to_value(&batch).map_err(Failure::failed)?);
        let (pages, folder) = (batch.sheets.len(), self.output.display());
        report.line("sheets", format!("{pages} in {folder}, with {} trials", batch.trials));
        if batch.unseen > 0 {
            report.line("left out", format!("{} trials that have no picture", batch.unseen));
        }
        report.line("to fill in", batch.grades.display());
        report.line("key", format!("{}; keep the grader from that folder", batch.key.display()));
        Ok(report)
    }
}

impl Regrade {
    pub fn execute(self) -> Result<Report, Failure> {
        let regraded = merge_grades(&Ledger::open(&self.campaign)?, &self.grades, &self.judge)?;
        let table = regraded.table.display().to_string();
        let mut report = Report::new(json!({ "policies": regraded.policies, "table": table }));
        for Changes { name, agreed, now_success, now_failure, ungraded } in &regraded.policies {
            let changed = format!("{now_success} now successes, {now_failure} now failures");
            report
                .line("policy", format!("{name}: {agreed} agreed, {changed}, {ungraded} ungraded"));
        }
        report.line("trials", table);
        Ok(report)
    }
}
