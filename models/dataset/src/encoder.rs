//! Hands pictures to `origami_models.data.encode`, the Python process that codes video.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, Stdio};

use origami_robot::{Image, PixelFormat};

use crate::error::Error;

pub struct Encoder {
    process: Child,
    input: Option<BufWriter<ChildStdin>>,
}

impl Encoder {
    pub fn spawn(videos: &[PathBuf], fps: u32, lossless: bool) -> Result<Self, Error> {
        let mut process = Command::new("python")
            .args(["-P", "-m", "origami_models.data.encode", &format!("--fps={fps}")])
            .args(lossless.then_some("--lossless"))
            .args(videos)
            .stdin(Stdio::piped())
            .spawn()
            .map_err(|cause| Error::Encoder(format!("python: {cause}")))?;
        Ok(Self { input: process.stdin.take().map(BufWriter::new), process })
    }

    /// Adds a picture to one of the videos, where it stays for `frames` frames.
    pub fn show(&mut self, video: usize, image: &Image, frames: usize) -> Result<(), Error> {
        let format = match image.format() {
            PixelFormat::Rgb => 0,
            PixelFormat::Bgr => 1,
            PixelFormat::Grey => 2,
        };
        let header = [video, image.width(), image.height(), format, frames];
        let input = self.input.as_mut().expect("only finishing closes it");
        input
            .write_all(header.map(|value| (value as u32).to_le_bytes()).as_flattened())
            .and_then(|()| input.write_all(image.bytes()))
            .map_err(failed)
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.input.take().map_or(Ok(()), |mut input| input.flush()).map_err(failed)?;
        let status = self.process.wait().map_err(failed)?;
        if status.success() { Ok(()) } else { Err(failed(status)) }
    }
}

impl Drop for Encoder {
    /// An abandoned encoder must stop writing before its folder is removed.
    fn drop(&mut self) {
        drop(self.input.take());
        let _ = self.process.wait();
    }
}

fn failed(cause: impl ToString) -> Error {
    Error::Encoder(cause.to_string())
}
