//! Takes out, before each episode, what the calibrated fingertips have drifted by.

use std::time::Duration;

use origami_record::Level;
use origami_robot::calibration::Pad;
use origami_robot::{FINGERTIP_AXES, State, Time};

use crate::journal::Journal;
use crate::queue::{Receiver, Sender, queue};

/// A fingertip is in contact this far from its calibrated zero, plus [`NOISE_MARGIN`] deviations of
/// its noise, N. Earlier tares do not count, so that they cannot add up and hide a load.
const CONTACT: f64 = 0.3;
const NOISE_MARGIN: f64 = 5.0;
/// A zero is the mean of the last one or two stretches of this length.
const STRETCH: Duration = Duration::from_millis(500);
/// A reading that is older says nothing about the present.
const FRESH: Duration = Duration::from_millis(250);
/// The operator cannot start episodes faster than the log takes these in.
const VERDICTS: usize = 8;

type Wrench = [f64; FINGERTIP_AXES];

pub struct Tare {
    /// Absent for the fingertips that were never calibrated, whose zero is not known.
    fingertips: Vec<Option<Fingertip>>,
    verdicts: Option<Sender<Verdict>>,
}

#[derive(Clone, Copy, Default)]
struct Fingertip {
    contact: f64,
    force: f64,
    zero: Wrench,
    /// The sums and counts of the last whole stretch without contact, and of the one under way.
    stretches: [(Wrench, u32); 2],
    began: Time,
}

#[derive(Clone, Copy)]
enum Verdict {
    Taken { largest: f64 },
    Touched { fingertip: usize, force: f64 },
    Unsettled { fingertip: usize },
}

impl Tare {
    pub fn new(pads: &[Option<Pad>]) -> Self {
        let fingertip = |pad: Pad| {
            let noise = pad.noise[..3].iter().copied().fold(0.0, f64::max);
            Fingertip { contact: CONTACT + NOISE_MARGIN * noise, ..Fingertip::default() }
        };
        Self { fingertips: pads.iter().map(|pad| pad.map(fingertip)).collect(), verdicts: None }
    }

    pub fn news(&mut self) -> TareNews {
        let (sender, receiver) = queue(VERDICTS, || Verdict::Taken { largest: 0.0 });
        self.verdicts = self.fingertips.iter().any(Option::is_some).then_some(sender);
        TareNews(Some(receiver))
    }

    /// Takes note of a corrected reading, and takes the last tare off it.
    pub fn apply(&mut self, state: &mut State) {
        let readings = state.tactile.as_chunks_mut().0.iter_mut().zip(&state.health.fingertip_ages);
        for (fingertip, (reading, &age)) in self.fingertips.iter_mut().zip(readings) {
            let Some(fingertip) = fingertip else { continue };
            fingertip.note(state.time, reading, age);
            reading.iter_mut().zip(fingertip.zero).for_each(|(value, zero)| *value -= zero);
        }
    }

    /// Zeroes every fingertip or none. After a refusal the old zeros stay.
    pub fn take(&mut self) {
        let objection = |(fingertip, it): (usize, &Option<Fingertip>)| match it.as_ref()? {
            &Fingertip { force, contact, .. } if force > contact => {
                Some(Verdict::Touched { fingertip, force })
            }
            it => (it.stretches[0].1 == 0).then_some(Verdict::Unsettled { fingertip }),
        };
        let objections = self.fingertips.iter().enumerate().filter_map(objection);
        let gravest = objections.min_by_key(|it| matches!(it, Verdict::Unsettled { .. }));
        let verdict = gravest.unwrap_or_else(|| {
            let zeros = self.fingertips.iter_mut().flatten().map(Fingertip::settle);
            Verdict::Taken { largest: zeros.fold(0.0, f64::max) }
        });
        if let Some(verdicts) = &mut self.verdicts {
            let _ = verdicts.send(|slot| *slot = verdict);
        }
    }
}

impl Fingertip {
    fn note(&mut self, now: Time, reading: &Wrench, age: Duration) {
        self.force = force(reading);
        let is_free = self.force <= self.contact && reading.iter().all(|it| it.is_finite());
        if !is_free || age > FRESH {
            (self.stretches, self.began) = (Default::default(), now);
            return;
        }
        if now.since(self.began) >= STRETCH {
            (self.stretches, self.began) = ([self.stretches[1], Default::default()], now);
        }
        let (sum, count) = &mut self.stretches[1];
        sum.iter_mut().zip(reading).for_each(|(sum, value)| *sum += value);
        *count += 1;
    }

    /// Adopts the mean as its zero, and gives the force of that.
    fn settle(&mut self) -> f64 {
        let [(older, before), (newer, since)] = self.stretches;
        self.zero = std::array::from_fn(|it| (older[it] + newer[it]) / f64::from(before + since));
        force(&self.zero)
    }
}

fn force(wrench: &Wrench) -> f64 {
    wrench[..3].iter().map(|axis| axis * axis).sum::<f64>().sqrt()
}

/// What became of each tare, away from the control thread.
#[derive(Default)]
pub struct TareNews(Option<Receiver<Verdict>>);

impl TareNews {
    pub fn tell(&mut self, journal: &mut Journal) {
        while let Some(verdict) = self.0.as_mut().and_then(|it| it.receive(|verdict| *verdict)) {
            let refusal = |fingertip: usize, cause: &str| {
                let name = &journal.robot.fingertips[fingertip];
                (Level::Warning, format!("the tare was refused: `{name}` {cause}"))
            };
            let (level, text) = match verdict {
                Verdict::Taken { largest } => {
                    (Level::Info, format!("tared the fingertips, by {largest:.3} N at most"))
                }
                Verdict::Touched { fingertip, force } => {
                    refusal(fingertip, &format!("is in contact, with {force:.2} N"))
                }
                Verdict::Unsettled { fingertip } => {
                    refusal(fingertip, "has not been seen free of contact for half a second")
                }
            };
            journal.note(level, text);
        }
    }
}
