//! How often each part of the robot has something new.

use std::thread;
use std::time::{Duration, Instant};

use origami_link::Device;
use origami_robot::{Description, Health, Robot, State, Time};

use super::finding::{Table, milliseconds};

/// A quarter of the fastest stream's period.
const POLL: Duration = Duration::from_micros(500);
/// Drivers need two stamps from a part before it counts as heard.
pub const SETTLING: Duration = Duration::from_millis(500);
const LENGTH: Duration = Duration::from_secs(2);

/// What was heard of one joint group, fingertip or camera.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[allow(missing_docs)]
pub struct Link {
    pub part: String,
    /// New samples in a second. A busy machine can make this too low, never too high.
    pub rate_hz: f64,
    /// The greatest age that it reached, s. Infinite if it was never heard.
    pub longest_gap: f64,
    /// The age at which the supervisor stops the robot, s.
    pub limit: f64,
}

/// Watches every part for a while, and sends nothing. `state` is left with the last reading.
pub fn listen(robot: &mut dyn Robot, state: &mut State, length: Duration) -> Vec<Link> {
    let (start, mut links) = (Instant::now(), silent_links(robot.description()));
    let mut before = vec![Duration::ZERO; links.len()];
    while start.elapsed() < length {
        robot.read(Time::ZERO, state);
        for ((link, &age), before) in links.iter_mut().zip(state.health.ages()).zip(&mut before) {
            if let Some(link) = link {
                link.rate_hz += f64::from(age < *before) / length.as_secs_f64();
                let gap = if age == Health::NEVER { f64::INFINITY } else { age.as_secs_f64() };
                link.longest_gap = link.longest_gap.max(gap);
            }
            *before = age;
        }
        thread::sleep(POLL);
    }
    links.into_iter().flatten().collect()
}

/// In the order of [`Health::ages`], with `None` for a group that the robot lacks.
fn silent_links(robot: &Description) -> Vec<Option<Link>> {
    let link =
        |part: &str, limit| Link { part: part.into(), rate_hz: 0.0, longest_gap: 0.0, limit };
    let limits = robot.thresholds;
    let groups = origami_robot::Group::ALL
        .map(|it| robot.groups().contains(it).then(|| link(it.name(), limits.joint_age)));
    let fingertips = robot.fingertips.iter().map(|name| Some(link(name, limits.fingertip_age)));
    let cameras = robot.cameras.iter().map(|name| Some(link(name, limits.camera_age)));
    groups.into_iter().chain(fingertips).chain(cameras).collect()
}

/// Every part must stay fresher than the supervisor demands, and every camera must decode.
pub fn scenario(robot: &mut dyn Device) -> Table {
    let (mut state, mut port) = (State::zeroed(robot.description()), robot.cameras());
    thread::sleep(SETTLING);
    let mut table = Table::new(&["part", "rate, Hz", "longest gap, ms", "note"]);
    for Link { part, rate_hz, longest_gap, limit } in listen(robot, &mut state, LENGTH) {
        let camera = robot.description().cameras.iter().position(|name| *name == part);
        let (note, problem) = match camera.map(|camera| port.frame(camera)) {
            Some(Ok(it)) => (format!("{}x{}", it.image.width(), it.image.height()), None),
            Some(Err(error)) => (String::new(), Some(error.to_string())),
            None => (String::new(), None),
        };
        let stale = (longest_gap > limit).then(|| format!("nothing new for over {limit} s"));
        let values = [format!("{rate_hz:.0}"), milliseconds(longest_gap), note];
        table.add(&part, &values, stale.or(problem));
    }
    let mut note = |name: &str, value: String, problem| {
        table.add(name, &[String::new(), String::new(), value], problem);
    };
    let health = &state.health;
    note("messages that did not decode", health.bad_frames.total.to_string(), None);
    note("emergency stop", format!("{:?}", health.emergency_stop).to_lowercase(), None);
    if let Some(fault) = health.fault {
        note("device fault", format!("code {:#06x}", fault.code), Some(fault.meaning.into()));
    }
    robot.gauges().into_iter().for_each(|(name, value)| note(&name, format!("{value:.0}"), None));
    table
}
