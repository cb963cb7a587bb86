//! How a camera's picture differs from its reference, and the way back.

use serde::{Deserialize, Serialize};

use super::within;
use crate::{Image, PixelFormat};

/// What has become of a reference picture: it is turned about its centre, and then shifted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct View {
    /// The camera under whose name the driver delivers this view, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<String>,
    /// To the right and down, as shares of the picture's width, so that any size can be corrected.
    pub shift: [f64; 2],
    /// Clockwise. A camera that is upside down has about 180.
    pub rotation_degrees: f64,
    /// Its brightness, as a share of the reference's.
    pub exposure: f64,
    /// Whether red and blue are exchanged.
    pub red_blue: bool,
}

impl Default for View {
    fn default() -> Self {
        Self { port: None, shift: [0.0; 2], rotation_degrees: 0.0, exposure: 1.0, red_blue: false }
    }
}

impl View {
    /// The greatest shift that is corrected. What lies outside the picture cannot be made up.
    pub const MAX_SHIFT: f64 = 0.15;

    /// Whether its pixels are right as they are.
    pub fn is_plain(&self) -> bool {
        *self == Self { port: self.port.clone(), ..Self::default() }
    }

    /// The picture that the reference camera would have taken. Where that saw beyond this one's
    /// edge, the edge is repeated.
    pub fn correct(&self, image: Image) -> Image {
        if self.is_plain() {
            return image;
        }
        let (width, height, format) = (image.width(), image.height(), image.format());
        let (channels, gain) = (format.channels(), self.exposure.recip() as f32);
        let is_exchanged = self.red_blue && format != PixelFormat::Grey;
        let place = self.placement([width, height]);
        let mut bytes = vec![0; image.bytes().len()];
        for (y, row) in (0..).zip(bytes.chunks_exact_mut(width * channels)) {
            for (x, pixel) in (0..).zip(row.chunks_exact_mut(channels)) {
                let mut levels = image.sample(place([f64::from(x), f64::from(y)]));
                if is_exchanged {
                    levels.swap(0, 2);
                }
                pixel.iter_mut().zip(levels).for_each(|(to, it)| *to = (it * gain + 0.5) as u8);
            }
        }
        Image::new(width, height, format, bytes).expect("its size is that of an image")
    }

    /// Where each pixel of the reference lies in this view, for pictures of this width and height.
    pub fn placement(&self, size: [usize; 2]) -> impl Fn([f64; 2]) -> [f64; 2] + use<> {
        let [middle_x, middle_y] = size.map(|side| (side - 1) as f64 / 2.0);
        let [right, down] = self.shift.map(|share| share * size[0] as f64);
        let (sin, cos) = self.rotation_degrees.to_radians().sin_cos();
        move |[x, y]| {
            let (x, y) = (x - middle_x, y - middle_y);
            [middle_x + right + cos * x - sin * y, middle_y + down + sin * x + cos * y]
        }
    }

    /// The view that undoes this one.
    pub fn inverse(&self) -> Self {
        let (sin, cos) = self.rotation_degrees.to_radians().sin_cos();
        let [right, down] = self.shift;
        Self {
            port: None,
            shift: [-cos * right - sin * down, sin * right - cos * down],
            rotation_degrees: -self.rotation_degrees,
            exposure: self.exposure.recip(),
            red_blue: self.red_blue,
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let [right, down] = self.shift;
        within("a shift, as a share of its width,", right.hypot(down), 0.0..=Self::MAX_SHIFT)?;
        within("a rotation", self.rotation_degrees, -360.0..=360.0)?;
        within("an exposure", self.exposure, 0.5..=2.0)
    }
}
