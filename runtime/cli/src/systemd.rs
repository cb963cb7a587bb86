//! Tells systemd that the loop is up and still ticking. Outside a unit it does nothing.

use std::time::{Duration, Instant};

use origami_executor::Progress;
use origami_robot::Time;
use sd_notify::NotifyState;

/// Well inside any watchdog that a unit would set.
const INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Notifier {
    /// When it last spoke, and the loop's time then.
    last: Option<(Instant, Time)>,
}

impl Notifier {
    /// Only the control thread advances the loop's time, so a hung loop starves the watchdog.
    pub fn report(&mut self, progress: &Progress) {
        if self.last.is_some_and(|(at, time)| at.elapsed() < INTERVAL || time == progress.time) {
            return;
        }
        let status = match &progress.cause {
            Some(cause) => format!("{}: {}", progress.mode, cause.replace('\n', " ")),
            None => progress.mode.to_string(),
        };
        let states = [NotifyState::Status(&status), NotifyState::Watchdog, NotifyState::Ready];
        // A lost message is the watchdog's business, and no reason to disturb the robot.
        sd_notify::notify(&states[..if self.last.is_none() { 3 } else { 2 }]).ok();
        self.last = Some((Instant::now(), progress.time));
    }
}
