//! `scripts/study`: experiments on the simulator. See docs/study.md.

mod contenders;
mod demonstrator;
mod distil;
mod files;
mod sampling;
mod seasons;
mod table;
mod trainer;
mod witness;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, origami_robot::SourceError>;

/// Experiments on the simulator. Each resumes when it is run again.
#[derive(Parser)]
#[command(bin_name = "scripts/study")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write scripted episodes as LeRobot seasons
    Demonstrate {
        /// The folder for the seasons. Those that it already holds are kept
        root: PathBuf,
        #[arg(long, default_value = "taught")]
        kind: seasons::Kind,
        #[arg(long, default_value_t = 21)]
        seasons: u16,
        /// Episodes in each season
        #[arg(long, default_value_t = 100)]
        episodes: u16,
    },
    /// Improve a policy on its own rollouts, which the teacher labels
    Distil(distil::Distillation),
    /// Train and try every method at equal budgets, and print one table
    Table(table::Table),
}

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    match execute(command) {
        Ok((_, value)) if json => println!("{value}"),
        Ok((text, _)) => println!("{text}"),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn execute(command: Command) -> Result<(String, Value)> {
    match command {
        Command::Demonstrate { root, kind, seasons, episodes } => {
            seasons::demonstrate(&root, kind, 0..seasons.into(), episodes.into())?;
            Ok((format!("{seasons} seasons are in {}", root.display()), json!({ "root": root })))
        }
        Command::Distil(distillation) => {
            let (survey, bundle) = (distillation.run()?, distillation.bundle());
            let text = format!("{} succeeds in {survey}", bundle.display());
            Ok((text, json!({ "bundle": bundle, "survey": survey })))
        }
        Command::Table(table) => table.run(),
    }
}
