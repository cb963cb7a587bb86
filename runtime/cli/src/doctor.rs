use std::path::PathBuf;

use clap::Args;
use origami_policy::Bundle;
use origami_setup::{Check, Grade};
use serde_json::json;

use crate::model::ModelOptions;
use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Doctor {
    /// Also check that this bundle runs here, and fast enough
    bundle: Option<PathBuf>,
    #[command(flatten)]
    model: ModelOptions,
}

impl Doctor {
    pub fn execute(self) -> Result<Report, Failure> {
        let bundle = self.bundle.as_deref().map(Bundle::open).transpose()?;
        let mut checks = origami_setup::examine_machine();
        if let Some(bundle) = &bundle {
            let opened = self.model.open(bundle).map_err(|failure| failure.message);
            checks.extend(origami_setup::examine_bundle(bundle, opened));
        }

        let (mut report, mut listed, mut failed) = (Report::new(json!({})), Vec::new(), Vec::new());
        for Check { name, grade, finding, fix } in checks {
            let status = match grade {
                Grade::Good => "ok",
                Grade::Warning => "warning",
                Grade::Failed => "failed",
            };
            report.line(name, format!("{status:<9}{finding}"));
            fix.iter().for_each(|fix| report.line("", format!("{:<9}{fix}", "")));
            listed.push(json!({ "name": name, "status": status, "finding": finding, "fix": fix }));
            failed.extend((grade == Grade::Failed).then_some(name));
        }
        report.json = json!({ "ok": failed.is_empty(), "checks": listed });
        if !failed.is_empty() {
            report.failure = Some(Failure::failed(format!("failed checks: {}", failed.join(", "))));
        }
        Ok(report)
    }
}
