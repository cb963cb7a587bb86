use std::path::PathBuf;

use clap::Args;
use origami_dataset::{Collection, Season};
use origami_eval::marking::mark_episodes;
use serde_json::json;

use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Mark {
    /// A LeRobot dataset, or a folder with many
    root: PathBuf,
    /// A table with the columns season, episode, mark (fold, takeover, resume or clear) and seconds.
    /// Without it, the marks are only listed
    #[arg(value_name = "MARKS.csv")]
    table: Option<PathBuf>,
    /// Seasons to leave out
    #[arg(long, value_name = "SEASON", value_delimiter = ',')]
    exclude: Vec<String>,
}

impl Mark {
    pub fn execute(self) -> Result<Report, Failure> {
        let open = || Collection::open(&self.root, &self.exclude).map_err(Failure::refused);
        let (mut collection, mut changed) = (open()?, 0);
        collection.problems.iter().for_each(|problem| eprintln!("warning: {problem}"));
        if let Some(table) = &self.table {
            changed = mark_episodes(&collection, table)?;
            collection = open()?;
        }
        let (mut report, mut listed) = (Report::new(json!({ "changed": changed })), Vec::new());
        for Season { name, fps, episodes, .. } in &collection.seasons {
            for episode in episodes.iter().filter(|it| it.marks != Default::default()) {
                let seconds = |frame: usize| frame as f64 / fps;
                let folds: Vec<_> = episode.marks.folds.iter().copied().map(seconds).collect();
                let spans = episode.marks.takeovers.iter().map(|span| span.map(seconds));
                let (index, takeovers) = (episode.index, spans.collect::<Vec<_>>());
                let marks = format!("folds at {folds:.1?} s, takeovers {takeovers:.1?} s");
                report.lines.push(format!("{name}, episode {index}: {marks}"));
                listed.push(
                    json!({ "season": name, "episode": index, "folds": folds, "takeovers": takeovers }),
                );
            }
        }
        report.line("marked", format!("{} episodes, {changed} of them just now", listed.len()));
        report.json["episodes"] = listed.into();
        Ok(report)
    }
}
