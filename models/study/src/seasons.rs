//! Writes scripted episodes as LeRobot seasons.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;
use origami_dataset::{Layout, Take, Writer};
use origami_robot::Robot;
use origami_sim::Simulator;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::demonstrator::Demonstrator;
use crate::{Result, witness};

/// Seeds below this are never trained on.
pub const FIRST_SEED: u64 = 1 << 32;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    /// The robot follows a disturbed teacher and the label is the undisturbed one, which teaches
    /// recovery
    Taught,
    /// The same, on the look-alike bench
    LookAlike,
    /// A steady teacher, with what it did as the label
    Expert,
    /// A teacher who stalls and strays, with what it did as the label
    Rollout,
}

/// Writes the numbered seasons that `root` does not hold yet. Each number has its own sheets.
pub fn demonstrate(root: &Path, kind: Kind, seasons: Range<u64>, episodes: u64) -> Result<()> {
    for season in seasons {
        let folder = root.join(format!("season-{season:02}"));
        if folder.exists() {
            continue;
        }
        let mut writer = writer(&folder)?;
        for seed in (FIRST_SEED + season * episodes..).take(episodes as usize) {
            writer.add(&episode(kind, seed).map_err(|error| format!("seed {seed}: {error}"))?)?;
        }
        writer.finish()?;
        eprintln!("wrote {}", folder.display());
    }
    Ok(())
}

pub fn writer(folder: &Path) -> Result<Writer> {
    let robot = Simulator::with_bench(FIRST_SEED).description().clone();
    let layout = Layout { robot, task: "press the creases".into(), fps: 30, lossless: true };
    Ok(Writer::create(folder, layout)?)
}

fn episode(kind: Kind, seed: u64) -> Result<Take> {
    let simulator = match kind {
        Kind::LookAlike => Simulator::with_look_alike_bench(seed),
        _ => Simulator::with_bench(seed),
    };
    let teacher = simulator.teacher().expect("there is a bench");
    let is_taught = matches!(kind, Kind::Taught | Kind::LookAlike);
    let labels = is_taught.then(|| teacher.clone());

    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let latency = Duration::from_millis(random.random_range(5..=200));
    // In radians: 10 mm at the hands, or 3 mm where the disturbance is imitated too.
    let disturbance = random.random_range(0.0..if is_taught { 0.025 } else { 0.0075 });
    let mut driver = Demonstrator::new(teacher, random, disturbance, kind == Kind::Rollout);
    witness::play(simulator, &mut driver, labels, latency)
}

#[cfg(test)]
mod tests {
    use origami_robot::Outcome;

    use super::*;

    #[test]
    fn rollouts_are_slower_and_fail_more_often_than_experts_and_neither_has_labels() {
        let [expert, rollout] = [Kind::Expert, Kind::Rollout].map(|kind| {
            let takes: Vec<_> = (0..20).map(|seed| episode(kind, seed).unwrap()).collect();
            assert!(takes.iter().flat_map(|take| &take.looks).all(|look| look.label.is_empty()));
            let successes = takes.iter().filter(|take| take.outcome == Outcome::Success);
            successes.map(|take| take.readings.len()).collect::<Vec<_>>()
        });
        let mean = |ticks: &[usize]| ticks.iter().sum::<usize>() / ticks.len();
        assert!(expert.len() == 20 && (4..18).contains(&rollout.len()), "{rollout:?}");
        assert!(mean(&rollout) > mean(&expert) + 60);
    }
}
