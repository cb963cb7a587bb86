//! The pictures that North sends, as JPEG.

use std::collections::BTreeMap;

use bytes::Bytes;
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use origami_robot::{Image, PixelFormat};

/// The simulator's frames have few pixels, so each has to come through nearly as it is.
const QUALITY: u8 = 95;
const CELL_HEIGHT: usize = 240;
/// The widths of a fingertip's two pictures.
pub const DEFORM_WIDTH: usize = 240;
pub const RAW_WIDTH: usize = 320;

pub fn compress(image: &Image) -> Bytes {
    let colours = match image.format() {
        PixelFormat::Rgb => ColorType::Rgb,
        PixelFormat::Bgr => ColorType::Bgr,
        PixelFormat::Grey => ColorType::Luma,
    };
    let mut jpeg = Vec::new();
    let mut encoder = Encoder::new(&mut jpeg, QUALITY);
    encoder.set_sampling_factor(SamplingFactor::R_4_4_4);
    let (width, height) = (image.width() as u16, image.height() as u16);
    encoder.encode(image.bytes(), width, height, colours).expect("an image is whole and small");
    jpeg.into()
}

/// Stand-ins for the fingertips' pictures: a spot that grows with each whole newton.
#[derive(Default)]
pub struct Spots(BTreeMap<(usize, u8), Bytes>);

impl Spots {
    pub fn picture(&mut self, width: usize, newtons: f64) -> Bytes {
        let level = newtons.round().clamp(0.0, 20.0) as u8;
        let draw = || {
            let pixels = (0..width * CELL_HEIGHT).map(|index| {
                let across = (index % width) as f64 - width as f64 / 2.0;
                let down = (index / width) as f64 - CELL_HEIGHT as f64 / 2.0;
                (12.0 * f64::from(level) - 2.0 * across.hypot(down)) as u8
            });
            let image = Image::new(width, CELL_HEIGHT, PixelFormat::Grey, pixels.collect());
            compress(&image.expect("a pixel for each place"))
        };
        self.0.entry((width, level)).or_insert_with(draw).clone()
    }
}
