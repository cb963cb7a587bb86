use std::io::{self, IsTerminal};
use std::thread;
use std::time::Duration;

use clap::Args;
use origami_eval::rig::{Link, SETTLING, listen};
use origami_link::{Access, Device};
use origami_robot::{Robot, State};
use origami_setup::Assembly;
use serde_json::json;

use super::{Target, countdown, seconds, stop_flag};
use crate::report::{Failure, Report};

const REFRESH: Duration = Duration::from_millis(500);
const CLEAR_SCREEN: &str = "\x1B[H\x1B[J";

#[derive(Args)]
pub struct Watch {
    #[command(flatten)]
    target: Target,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "N", value_parser = seconds)]
    seconds: Option<f64>,
}

impl Watch {
    pub fn execute(self) -> Result<Report, Failure> {
        let mut robot = self.target.load()?.open(&Access::default())?;
        let mut state = State::zeroed(robot.description());
        thread::sleep(SETTLING);
        let goes_on = countdown(stop_flag()?, self.seconds);
        loop {
            let links = listen(&mut robot, &mut state, REFRESH);
            let report = summarise(&robot, &state, &links);
            let clear = if io::stderr().is_terminal() { CLEAR_SCREEN } else { "" };
            if !goes_on() {
                eprint!("{clear}");
                return Ok(report);
            }
            eprintln!("{clear}{}\n", report.lines.join("\n"));
        }
    }
}

fn summarise(robot: &Assembly, state: &State, links: &[Link]) -> Report {
    let (description, health, gauges) = (robot.description(), &state.health, robot.gauges());
    let names: Vec<_> = description.joints.iter().map(|joint| &joint.name).collect();
    let mut report = Report::new(json!({
        "joint_names": names,
        "joints": state.joints,
        "torques": state.torques,
        "tactile": state.tactile,
        "links": links,
        "bad_frames": health.bad_frames.total,
        "emergency_stop": health.emergency_stop,
        "fault": health.fault,
        "gauges": gauges.iter().map(|(name, it)| (name, *it)).collect::<serde_json::Value>(),
    }));
    for Link { part, rate_hz, longest_gap, limit } in links {
        let joints = description.joints.iter().zip(&state.joints);
        let angles =
            joints.filter(|it| it.0.group.name() == part).map(|it| format!(" {:5.2}", it.1));
        let forces = description.fingertips.iter().zip(state.forces());
        let force = forces.filter(|it| it.0 == part).map(|it| format!(" {:5.2} N", it.1));
        let pace = if longest_gap > limit { " stale".into() } else { format!("{rate_hz:3.0} Hz") };
        report.line(part, format!(" {pace} {}", angles.chain(force).collect::<String>()));
    }
    report.line("bad frames", health.bad_frames.total);
    report.line("e-stop", format!("{:?}", health.emergency_stop).to_lowercase());
    report.line("fault", health.fault.map_or("none", |fault| fault.meaning));
    gauges.iter().for_each(|(name, value)| report.line("", format!("{name}: {value:.0}")));
    report
}
