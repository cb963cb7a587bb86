//! The simulated robot, as the control thread sees it.

use origami_robot::{Cameras, Description, Outcome, Robot, State, Time};

use crate::bench::{Bench, Progress};
use crate::cameras::{Scene, Stage, studio};
use crate::hand::{self, Hand, Limb};
use crate::servos::{STEP, Servos};
use crate::sheet::Sheet;
use crate::teacher::Teacher;
use crate::touch;

/// North's 65 joints, ten fingertips and four cameras.
///
/// It has no clock of its own: each call first advances it to the time given. The same seed and the
/// same commands give the same readings.
pub struct Simulator {
    description: Description,
    limbs: [Limb; 2],
    servos: Servos,
    bench: Option<Bench>,
    seed: u64,
    steps: u64,
    scenes: Option<Stage>,
}

impl Simulator {
    /// North at its home pose, before the sheet that `seed` picks.
    pub fn with_bench(seed: u64) -> Self {
        Self::with_sheet(Sheet::from_seed(seed), seed)
    }

    /// The same bench, but nothing shows when the third crease is done: it keeps its colour and its
    /// lights until the fourth is done too. Only the past tells these two stages apart.
    pub fn with_look_alike_bench(seed: u64) -> Self {
        let mut simulator = Self::with_bench(seed);
        simulator.bench.iter_mut().for_each(|bench| bench.has_look_alike = true);
        simulator
    }

    /// North at rest at `pose`, with nothing to touch and no task to finish.
    ///
    /// # Panics
    /// If `pose` does not hold one angle for each of North's joints.
    pub fn without_bench(pose: &[f64]) -> Self {
        let description = Description::north().simulated();
        Self {
            limbs: Limb::pair(&description),
            servos: Servos::new(&description, pose),
            description,
            bench: None,
            seed: 0,
            steps: 0,
            scenes: None,
        }
    }

    /// A handle that follows the number of creases done. It stays at 0 without a bench.
    pub fn progress(&self) -> Progress {
        self.bench.as_ref().map(|bench| bench.progress.clone()).unwrap_or_default()
    }

    /// The scripted teacher of this bench, if there is one.
    pub fn teacher(&self) -> Option<Teacher> {
        self.bench.as_ref().map(|bench| Teacher::new(&self.description, bench))
    }

    pub(crate) fn with_sheet(sheet: Sheet, seed: u64) -> Self {
        let home = hand::home_pose(&Description::north());
        Self { bench: Some(Bench::new(sheet)), seed, ..Self::without_bench(&home) }
    }

    fn advance(&mut self, now: Time) {
        let due = (now.elapsed().as_nanos() / STEP.as_nanos()) as u64;
        while self.steps < due {
            self.steps += 1;
            self.servos.step();
            let hands = self.hands();
            if let Some(bench) = &mut self.bench {
                bench.step(&hands);
            }
        }
    }

    fn hands(&self) -> [Hand; 2] {
        self.limbs.each_ref().map(|limb| limb.hand(self.servos.angles()))
    }

    fn scene(&self) -> Scene {
        let sheet = self.bench.as_ref().map(|it| (it.sheet.pose, it.creases_shown()));
        Scene { hands: self.hands(), sheet }
    }
}

impl Robot for Simulator {
    fn description(&self) -> &Description {
        &self.description
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        let (stage, renderer) = studio(self.scene());
        self.scenes = Some(stage);
        Box::new(renderer)
    }

    fn read(&mut self, now: Time, state: &mut State) {
        self.advance(now);
        let scene = self.scene();
        let loads = self.bench.as_ref().map(|bench| bench.loads(&scene.hands)).unwrap_or_default();
        state.time = now;
        state.health.refresh();
        state.joints.copy_from_slice(self.servos.angles());
        touch::sense(&loads, self.seed, self.steps, &mut state.tactile);
        if let Some(scenes) = &mut self.scenes {
            scenes.show(now, scene);
        }
    }

    fn write(&mut self, now: Time, command: &[f64]) {
        self.advance(now);
        self.servos.command(command);
    }

    fn outcome(&self) -> Option<Outcome> {
        self.bench.as_ref()?.outcome()
    }
}
