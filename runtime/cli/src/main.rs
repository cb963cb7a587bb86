//! The `origami` command: arguments and output. The work is done by the library crates.

mod bench;
mod calibrate;
mod completions;
mod ctl;
mod display;
mod doctor;
mod drive;
mod eval;
mod infer;
mod inspect;
mod install;
mod keyboard;
mod model;
mod npy;
mod play;
mod rehearsal;
mod replay;
mod report;
mod rig;
mod robot;
mod run;
mod serve;
mod stats;
mod summary;
mod systemd;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::report::{Failure, Report};

/// Runs a π0.5 policy on a robot.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 success, 1 a failed run or check, 2 refused input."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the built-in policy press six creases on the simulator
    Demo(run::Demo),
    /// Drive a robot with a policy
    Run(run::Run),
    /// Send recorded 30 Hz actions through the spline and the limiter
    Play(play::Play),
    /// Measure how often policies succeed, and compare them
    Eval(eval::Eval),
    /// Operate a run: status, go, pause, resume, reset, mark, stop
    Ctl(ctl::Ctl),
    /// Reproduce a recording's commands bit for bit, or try another policy on it
    Replay(replay::Replay),
    /// Draw a recording as one HTML page
    Report(replay::Draw),
    /// Check this machine, and a bundle on it, and say what to fix
    Doctor(doctor::Doctor),
    /// Print a built-in robot description, or check one of yours
    Describe(robot::Describe),
    /// Test drivers and robots: emulate, inject, run, watch, capture
    #[command(subcommand)]
    Rig(rig::Rig),
    /// Calibrate a robot's senses, or compute a dataset's statistics
    #[command(subcommand)]
    Calibrate(calibrate::Calibrate),
    /// Predict one chunk from an observation in a file
    Infer(infer::Infer),
    /// Time a policy, from observation to chunk
    Bench(bench::Bench),
    /// Check a bundle's files and show what it holds
    Inspect(inspect::Inspect),
    /// Answer a remote robot, in the challenge's protocol or openpi's
    Serve(serve::Serve),
    /// Check a bundle and make it this module's active one
    Install(install::Install),
    /// Go back to the bundle that was active before
    Rollback(install::Rollback),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    let result = match command {
        Command::Demo(demo) => demo.execute(),
        Command::Run(run) => run.execute(),
        Command::Play(play) => play.execute(),
        Command::Eval(eval) => eval.execute(),
        Command::Ctl(ctl) => ctl.execute(),
        Command::Replay(replay) => replay.execute(),
        Command::Report(draw) => draw.execute(),
        Command::Doctor(doctor) => doctor.execute(),
        Command::Describe(describe) => describe.execute(),
        Command::Rig(rig) => rig.execute(),
        Command::Calibrate(calibrate) => calibrate.execute(),
        Command::Infer(infer) => infer.execute(),
        Command::Bench(bench) => bench.execute(),
        Command::Inspect(inspect) => inspect.execute(),
        Command::Serve(serve) => serve.execute(|ready| drop(print(ready, json))),
        Command::Install(install) => install.execute(),
        Command::Rollback(rollback) => rollback.execute(),
        Command::Completions(completions) => Ok(completions.execute(Arguments::command())),
    };
    let Some(failure) = result.map_or_else(Some, |report| print(report, json)) else {
        return ExitCode::SUCCESS;
    };
    // After a hang-up there is no terminal left to write to.
    let _ = writeln!(io::stderr(), "error: {}", failure.message);
    ExitCode::from(failure.status)
}

fn print(report: Report, json: bool) -> Option<Failure> {
    let text = if json { report.json.to_string() } else { report.lines.join("\n") };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Some(Failure::failed(error)),
        _ => report.failure,
    }
}
