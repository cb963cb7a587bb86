//! The simulator's cameras, with their flaws.

use std::time::Duration;

use origami_robot::calibration::View;
use origami_robot::{Cameras, Description, Frame, Image, SourceError};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::flaws::{CameraFlaw, Flaws};

/// How much of the past is kept for late cameras: their delay, and what a run looks back on top.
const PAST: Duration = Duration::from_secs(1);

pub struct Askew {
    cameras: Box<dyn Cameras>,
    /// For each camera: the one that it shows, its flaw and its delay.
    flaws: Vec<(usize, Option<CameraFlaw>, Duration)>,
    noise: f64,
    random: Xoshiro256PlusPlus,
}

impl Askew {
    pub fn new(mut cameras: Box<dyn Cameras>, robot: &Description, planted: &Flaws) -> Self {
        let flaw = |(camera, name): (usize, &String)| {
            let flaw = planted.cameras.get(name).cloned();
            let shown = flaw.as_ref().and_then(|flaw| flaw.shows.as_ref());
            let shown = robot.cameras.iter().position(|it| Some(it) == shown).unwrap_or(camera);
            (shown, flaw, Duration::from_millis(planted.delay_ms(name) as u64))
        };
        let flaws: Vec<_> = robot.cameras.iter().enumerate().map(flaw).collect();
        let _ = cameras.earlier(&[], PAST, None);
        let random = Xoshiro256PlusPlus::seed_from_u64(0);
        Self { cameras, flaws, noise: planted.noise.pixel, random }
    }

    fn look(&mut self, camera: usize, back: Duration) -> Result<Frame, SourceError> {
        let (shown, flaw, delay) = self.flaws.get(camera).ok_or("there is no such camera")?;
        let Frame { age, mut image } = self.cameras.frame(*shown)?;
        if !(back + *delay).is_zero() {
            image = self.cameras.earlier(&[*shown], back + *delay, None)?.remove(0);
        }
        if let Some(flaw) = flaw {
            let view = View {
                port: None,
                shift: flaw.shift.map(|pixels| pixels / image.width() as f64),
                rotation_degrees: flaw.rotation_degrees,
                exposure: flaw.exposure.unwrap_or(1.0),
                red_blue: flaw.red_blue,
            };
            image = view.inverse().correct(image);
        }
        if self.noise != 0.0 {
            let mut grain = || self.noise * self.random.sample::<f64, _>(StandardNormal);
            let bytes = image.bytes().iter().map(|&it| (f64::from(it) + grain() + 0.5) as u8);
            image = Image::new(image.width(), image.height(), image.format(), bytes.collect())?;
        }
        Ok(Frame { age, image })
    }
}

impl Cameras for Askew {
    fn frame(&mut self, camera: usize) -> Result<Frame, SourceError> {
        self.look(camera, Duration::ZERO)
    }

    fn earlier(
        &mut self,
        cameras: &[usize],
        back: Duration,
        _: Option<usize>,
    ) -> Result<Vec<Image>, SourceError> {
        cameras.iter().map(|&camera| Ok(self.look(camera, back)?.image)).collect()
    }
}
