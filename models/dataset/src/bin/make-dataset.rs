//! `scripts/make-dataset`: arguments and output.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use origami_dataset::{Layout, Writer, takes};
use origami_record::Reader;

/// Turns recordings of one robot and task into a LeRobot v3.0 dataset.
#[derive(Parser)]
#[command(bin_name = "make-dataset")]
struct Arguments {
    /// Files made with --record
    #[arg(required = true, value_name = "RUN.mcap")]
    recordings: Vec<PathBuf>,
    /// The folder to write
    #[arg(short, long)]
    output: PathBuf,
    /// What the robot was told to do
    #[arg(long)]
    task: String,
    /// Keep every bit of the pictures, in larger files
    #[arg(long)]
    lossless: bool,
}

fn main() -> ExitCode {
    let Err(error) = convert(Arguments::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    let has_failed = matches!(error.downcast_ref(), Some(origami_dataset::Error::Encoder(_)));
    ExitCode::from(if has_failed { 1 } else { 2 })
}

fn convert(arguments: Arguments) -> Result<(), Box<dyn Error>> {
    let Arguments { recordings, output, task, lossless } = arguments;
    let mut dataset = None;
    for path in &recordings {
        let refused = |cause: &str| format!("{}: {cause}", path.display());
        let mut reader = Reader::open(path).map_err(|cause| refused(&cause.to_string()))?;
        let header = reader.header().ok_or_else(|| refused("it is cut off in its header"))?;
        if header.supervision.shadow {
            return Err(refused("it is a shadow run, whose commands moved nothing").into());
        }
        let (robot, fps) = (header.robot.clone(), header.config.step_rate_hz.round() as u32);
        let joints: Vec<_> = robot.joints.iter().map(|joint| joint.name.clone()).collect();
        let kind = (joints, robot.fingertips.clone(), robot.cameras.clone(), fps);
        let (writer, first) = match &mut dataset {
            Some(dataset) => dataset,
            none => {
                let layout = Layout { robot, task: task.clone(), fps, lossless };
                none.insert((Writer::create(&output, layout)?, kind.clone()))
            }
        };
        if kind != *first {
            return Err(refused("its robot or step rate is not the first recording's").into());
        }
        let mut episodes = Vec::new();
        for (take, folds) in takes(reader.by_ref()) {
            let frames = writer.add_marked(&take, &folds)?;
            episodes.push(format!("{} in {frames} frames", take.outcome.name()));
        }
        if episodes.is_empty() {
            episodes.push("no episode in which a policy looked through the cameras".into());
        }
        println!("{} ({}): {}", path.display(), reader.extent(), episodes.join(", "));
    }
    dataset.map_or(Ok(()), |(writer, _)| writer.finish())?;
    println!("wrote {}", output.display());
    Ok(())
}
