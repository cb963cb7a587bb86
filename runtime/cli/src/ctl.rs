use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use origami_executor::Order;
use origami_setup::Remote;

use crate::report::{Failure, Report};

#[derive(Args)]
pub struct Ctl {
    #[command(subcommand)]
    request: Request,
    /// The run's socket [default: $ORIGAMI_SOCKET, this user's own, or the service's]
    #[arg(long, value_name = "PATH", global = true)]
    socket: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Request {
    /// Show the mode, and the cause of a fault or of a wait
    Status,
    /// Start an episode: move slowly to the start pose, then follow the policy
    Go,
    /// Brake to a hold
    Pause,
    /// Go on after a pause
    Resume,
    /// Clear a fault. The robot then waits for another go
    Reset,
    /// Record how the episode goes
    Mark {
        #[arg(ignore_case = true)]
        mark: Mark,
    },
    /// Brake and end the run
    Stop,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mark {
    /// The task is done. This ends the episode
    Success,
    /// It cannot be done any more. This ends the episode
    Failure,
    /// A fold has just been finished
    Fold,
    /// The policy needs help. This brakes to a hold, until `resume`
    Takeover,
}

impl Ctl {
    pub fn execute(self) -> Result<Report, Failure> {
        let order = match self.request {
            Request::Status => None,
            Request::Go => Some(Order::Go),
            Request::Pause => Some(Order::Pause),
            Request::Resume => Some(Order::Resume),
            Request::Reset => Some(Order::Reset),
            Request::Mark { mark: Mark::Success } => Some(Order::MarkSuccess),
            Request::Mark { mark: Mark::Failure } => Some(Order::MarkFailure),
            Request::Mark { mark: Mark::Fold } => Some(Order::MarkFold),
            Request::Mark { mark: Mark::Takeover } => Some(Order::MarkTakeover),
            Request::Stop => Some(Order::Stop),
        };
        let path = self.socket.unwrap_or_else(Remote::find);
        let reply = Remote::call(&path, order).map_err(|error| {
            Failure::failed(format!("no run answers at {}: {error}", path.display()))
        })?;
        let mut report = Report::new(reply.clone());
        for key in ["mode", "cause"] {
            reply[key].as_str().into_iter().for_each(|text| report.line(key, text));
        }
        report.line("time", format!("{:.1} s", reply["seconds"].as_f64().unwrap_or_default()));
        report.line("ticks", format!("{}, {} missed", reply["ticks"], reply["missed_ticks"]));
        report.line("plans", &reply["replans"]);
        report
            .line("marked", format!("{} folds, {} takeovers", reply["folds"], reply["takeovers"]));
        report.failure = reply["error"].as_str().map(Failure::failed);
        Ok(report)
    }
}
