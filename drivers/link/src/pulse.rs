use std::time::{Duration, Instant};

/// Stamps that have run behind the newest for this long come from a clock that was set back.
const PATIENCE: Duration = Duration::from_millis(60);

/// Tells when a part's own stamp last advanced, on our clock.
///
/// Stamps are only compared with each other, so the device's clock may be wrong or step either way.
/// One stamp proves nothing, since the part may have frozen before we came.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pulse {
    newest: Option<Duration>,
    advanced: Option<Instant>,
    /// When stamps began to run behind the newest, and the least of them.
    behind: Option<(Instant, Duration)>,
}

impl Pulse {
    /// Takes a sample's stamp. False if the sample is a repeat or was overtaken.
    pub fn accept(&mut self, stamp: Duration, now: Instant) -> bool {
        let Some(newest) = self.newest else {
            self.newest = Some(stamp);
            return true;
        };
        if stamp == newest {
            return false;
        }
        if stamp < newest {
            let (since, least) = self.behind.get_or_insert((now, stamp));
            *least = stamp.min(*least);
            if now - *since < PATIENCE || stamp - *least < PATIENCE / 2 {
                return false;
            }
        }
        *self = Self { newest: Some(stamp), advanced: Some(now), behind: None };
        true
    }

    /// When the stamp last advanced, if it ever has.
    pub fn advanced(&self) -> Option<Instant> {
        self.advanced
    }

    /// The same for a part that is as old as the oldest of its members.
    pub fn oldest<'a>(members: impl IntoIterator<Item = &'a Self>) -> Option<Instant> {
        members.into_iter().map(Self::advanced).min().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: u64 = 3_600_000;

    /// The arrival of the last advance, for stamps that come 33 ms apart. All in ms.
    fn last_advance(stamps: &[u64]) -> Option<u128> {
        let (start, mut pulse) = (Instant::now(), Pulse::default());
        for (index, &stamp) in (0..).zip(stamps) {
            pulse.accept(Duration::from_millis(stamp), start + Duration::from_millis(33 * index));
        }
        pulse.advanced().map(|time| (time - start).as_millis())
    }

    #[test]
    fn a_part_that_was_frozen_from_the_start_is_never_fresh() {
        assert_eq!(last_advance(&[HOUR; 20]), None);
    }

    #[test]
    fn repeated_and_overtaken_samples_do_not_refresh_a_part() {
        assert_eq!(last_advance(&[0, 66, 66, 33, 66, 33, 33, 66, 33]), Some(33));
    }

    #[test]
    fn a_clock_that_steps_an_hour_either_way_is_followed() {
        assert_eq!(last_advance(&[0, 33, HOUR]), Some(66));
        assert_eq!(last_advance(&[HOUR, HOUR + 33, 0, 33]), Some(33));
        assert_eq!(last_advance(&[HOUR, HOUR + 33, 0, 33, 66]), Some(132));
        assert_eq!(last_advance(&[HOUR, HOUR + 33, 0, 33, 66, 99]), Some(165));
    }
}
