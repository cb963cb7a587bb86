use clap::{Args, Command};
use clap_complete::Shell;
use serde_json::json;

use crate::report::Report;

#[derive(Args)]
pub struct Completions {
    /// The shell to write them for
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn execute(self, mut command: Command) -> Report {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, env!("CARGO_BIN_NAME"), &mut script);
        let script = String::from_utf8_lossy(&script).into_owned();
        let mut report = Report::new(json!({ "script": script }));
        report.lines.push(script);
        report
    }
}
