use origami_emulator::Remote;

use super::Verdict;

/// Whoever presses fingertips and pulls cables.
pub enum Helper {
    /// The emulator does it itself.
    Emulator(Remote),
    /// Someone at the robot, who is shown each request.
    Person(fn(&str)),
    /// Scenarios that need help are skipped.
    Nobody,
}

impl Helper {
    /// Asks for one thing, as an injection or in words. It does not wait for it to be done.
    pub(super) fn ask(&mut self, injection: &str, words: &str) -> Result<(), Verdict> {
        match self {
            Self::Emulator(remote) => {
                remote.inject(injection).map_err(|error| Verdict::Failed(error.to_string()))?;
            }
            Self::Person(show) => show(words),
            Self::Nobody => {}
        }
        Ok(())
    }

    pub(super) fn require(&self) -> Result<(), Verdict> {
        let is_absent = matches!(self, Self::Nobody);
        if is_absent {
            Err(Verdict::Skipped("it needs a person at a terminal".into()))
        } else {
            Ok(())
        }
    }
}
