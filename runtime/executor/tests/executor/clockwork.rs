//! A robot of one joint, whose camera shows the time of each capture.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use origami_robot::{
    Cameras, Description, Frame, Image, PixelFormat, Robot, SourceError, State, Time,
};

use crate::mocks::centre;

/// The camera runs at 25 Hz, slower than the loop, and loses every seventh frame.
pub fn last_capture(now: Time) -> Duration {
    let frame = now.elapsed().as_millis() as u64 / 40;
    Duration::from_millis(40 * (frame - u64::from(frame % 7 == 6)))
}

pub fn picture(captured: Duration) -> Image {
    let bytes = (captured.as_millis() as u32).to_le_bytes();
    Image::new(1, 1, PixelFormat::Rgb, bytes[..3].into()).unwrap()
}

#[derive(Clone)]
pub struct Clockwork {
    description: Description,
    angle: f64,
    now: Arc<Mutex<Time>>,
}

impl Clockwork {
    pub fn new() -> Self {
        let mut description = Description::north().simulated();
        description.joints.truncate(1);
        description.fingertips.truncate(1);
        Self { description, angle: centre()[0], now: Arc::default() }
    }
}

impl Robot for Clockwork {
    fn description(&self) -> &Description {
        &self.description
    }

    fn cameras(&mut self) -> Box<dyn Cameras> {
        Box::new(self.clone())
    }

    fn read(&mut self, now: Time, state: &mut State) {
        (*self.now.lock().unwrap(), state.time, state.joints[0]) = (now, now, self.angle);
        state.health.refresh();
    }

    fn write(&mut self, _now: Time, command: &[f64]) {
        self.angle = command[0];
    }
}

impl Cameras for Clockwork {
    fn frame(&mut self, _camera: usize) -> Result<Frame, SourceError> {
        let now = *self.now.lock().unwrap();
        Ok(Frame { age: now.elapsed() - last_capture(now), image: picture(last_capture(now)) })
    }
}
