//! A robot's cameras, each taken from its right port, held back and corrected.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use origami_robot::calibration::View;
use origami_robot::{Calibration, Cameras, Description, Frame, Image, SourceError};

/// Half of a frame at 60 Hz: any less, and the newest frame is the nearest.
const LEAST_HOLD_BACK: Duration = Duration::from_millis(8);

/// What is done for one camera.
pub struct Lens {
    /// The driver's index for it.
    pub port: usize,
    view: View,
    hold_back: Duration,
    /// The age of its newest frame at the last tick. An earlier frame comes without one.
    pub age_ns: AtomicU64,
}

impl Lens {
    pub fn new(
        calibration: &Calibration,
        robot: &Description,
        name: &str,
        hold_back: Duration,
    ) -> Self {
        let port = robot.cameras.iter().position(|it| it == calibration.port(name));
        Self {
            port: port.expect("the calibration was checked against the robot"),
            view: calibration.cameras.get(name).cloned().unwrap_or_default(),
            hold_back: if hold_back < LEAST_HOLD_BACK { Duration::ZERO } else { hold_back },
            age_ns: AtomicU64::new(u64::MAX),
        }
    }
}

pub struct Corrected {
    cameras: Box<dyn Cameras>,
    lenses: Arc<[Lens]>,
}

impl Corrected {
    pub fn new(mut cameras: Box<dyn Cameras>, lenses: Arc<[Lens]>) -> Self {
        // A port keeps only as much of its past as it has been asked for. It may have no frame yet.
        for lens in lenses.iter().filter(|lens| !lens.hold_back.is_zero()) {
            let _ = cameras.earlier(&[lens.port], lens.hold_back, Some(1));
        }
        Self { cameras, lenses }
    }

    /// Cameras that are held back alike are asked for together, so that they decode side by side.
    fn look(
        &mut self,
        cameras: &[usize],
        back: Duration,
        side: Option<usize>,
    ) -> Result<Vec<Frame>, SourceError> {
        let lens = |&it: &usize| self.lenses.get(it).ok_or(format!("there is no camera {it}"));
        let mut lenses: Vec<_> = cameras
            .iter()
            .map(lens)
            .zip(0..)
            .map(|(it, at)| Ok((at, it?)))
            .collect::<Result<_, String>>()?;
        lenses.sort_by_key(|(_, lens)| lens.hold_back);
        let mut frames = Vec::new();
        for alike in lenses.chunk_by(|a, b| a.1.hold_back == b.1.hold_back) {
            let ports: Vec<_> = alike.iter().map(|(_, lens)| lens.port).collect();
            let back = back + alike[0].1.hold_back;
            let taken = if back.is_zero() {
                self.cameras.frames(&ports, side)?
            } else {
                let age = |lens: &Lens| Duration::from_nanos(lens.age_ns.load(Ordering::Relaxed));
                let images = self.cameras.earlier(&ports, back, side)?.into_iter().zip(alike);
                images.map(|(image, (_, lens))| Frame { age: age(lens) + back, image }).collect()
            };
            frames.extend(alike.iter().zip(taken));
        }
        frames.sort_by_key(|((place, _), _)| *place);
        // Resampling takes about as long as decoding, so it is done side by side too.
        thread::scope(|scope| {
            for ((_, lens), frame) in frames.iter_mut().filter(|it| !it.0.1.view.is_plain()) {
                scope.spawn(|| frame.image = lens.view.correct(frame.image.clone()));
            }
        });
        Ok(frames.into_iter().map(|(_, frame)| frame).collect())
    }
}

impl Cameras for Corrected {
    fn frame(&mut self, camera: usize) -> Result<Frame, SourceError> {
        Ok(self.frames(&[camera], None)?.remove(0))
    }

    fn frames(
        &mut self,
        cameras: &[usize],
        side: Option<usize>,
    ) -> Result<Vec<Frame>, SourceError> {
        self.look(cameras, Duration::ZERO, side)
    }

    fn earlier(
        &mut self,
        cameras: &[usize],
        back: Duration,
        side: Option<usize>,
    ) -> Result<Vec<Image>, SourceError> {
        Ok(self.look(cameras, back, side)?.into_iter().map(|frame| frame.image).collect())
    }
}
