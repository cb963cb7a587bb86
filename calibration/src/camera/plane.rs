//! One channel of a picture, as numbers.

use origami_robot::{Image, PixelFormat};

/// Row after row, from the top.
#[derive(Clone, Debug)]
pub struct Plane {
    pub size: [usize; 2],
    pub values: Vec<f64>,
}

impl Plane {
    /// Red and blue count alike, so that exchanging them changes nothing here.
    pub fn grey(image: &Image, size: [usize; 2]) -> Self {
        Self::of(image, size, |[red, green, blue]| (red + green + blue) / 3.0)
    }

    /// Red less blue.
    pub fn warmth(image: &Image, size: [usize; 2]) -> Self {
        Self::of(image, size, |[red, _, blue]| red - blue)
    }

    fn of(image: &Image, size: [usize; 2], mix: fn([f64; 3]) -> f64) -> Self {
        Self { size, values: averaged(image, size).map(mix).collect() }
    }

    /// Smoothed a little, so that its slopes reach past a pixel and interpolation changes it less.
    pub fn blurred(self) -> Self {
        let [width, height] = self.size;
        let pass = |values: Vec<f64>, stride: usize, length: usize| {
            let smooth = |index: usize| {
                let place = index / stride % length;
                let before = if place > 0 { index - stride } else { index };
                let after = if place + 1 < length { index + stride } else { index };
                (values[before] + 2.0 * values[index] + values[after]) / 4.0
            };
            (0..values.len()).map(smooth).collect()
        };
        Self { size: self.size, values: pass(pass(self.values, 1, width), width, height) }
    }

    /// Whether a place lies at least `margin` pixels inside.
    pub fn holds(&self, place: [f64; 2], margin: f64) -> bool {
        (0..2).all(|axis| (margin..=self.size[axis] as f64 - 1.0 - margin).contains(&place[axis]))
    }

    /// The value at a place between pixels. Beyond the edge, that is repeated.
    pub fn at(&self, place: [f64; 2]) -> f64 {
        let [(left, across), (top, down)] = [0, 1].map(|axis| {
            let place = place[axis].clamp(0.0, (self.size[axis] - 1) as f64);
            let first = (place as usize).min(self.size[axis] - 2);
            (first, place - first as f64)
        });
        let row = |y: usize| {
            let pair = &self.values[y * self.size[0] + left..][..2];
            pair[0] + across * (pair[1] - pair[0])
        };
        row(top) + down * (row(top + 1) - row(top))
    }

    /// The place and value of every `stride`th pixel of every `stride`th row.
    pub fn pixels(&self, stride: usize) -> impl Iterator<Item = ([f64; 2], f64)> {
        let [width, height] = self.size;
        (0..height).step_by(stride).flat_map(move |y| {
            (0..width)
                .step_by(stride)
                .map(move |x| ([x as f64, y as f64], self.values[y * width + x]))
        })
    }
}

/// `image` at another size, in RGB.
pub fn resized(image: &Image, size: [usize; 2]) -> Image {
    let bytes = averaged(image, size).flatten().map(|level| (level + 0.5) as u8);
    Image::new(size[0], size[1], PixelFormat::Rgb, bytes.collect()).expect("a pixel for each place")
}

/// Four times what two pictures differ by, at most `width` wide.
pub fn difference(one: &Image, other: &Image, width: usize) -> Image {
    let size = fitted(one, width);
    let pairs = averaged(one, size).flatten().zip(averaged(other, size).flatten());
    let bytes = pairs.map(|(one, other)| (4.0 * (one - other).abs()) as u8);
    Image::new(size[0], size[1], PixelFormat::Rgb, bytes.collect()).expect("a pixel for each place")
}

/// The size of `image` once it is at most `width` wide.
pub fn fitted(image: &Image, width: usize) -> [usize; 2] {
    let width = width.min(image.width());
    [width, (image.height() * width + image.width() / 2) / image.width()].map(|side| side.max(2))
}

/// Red, green and blue of each new pixel, as the mean of samples spread over what it covers.
fn averaged(image: &Image, size: [usize; 2]) -> impl Iterator<Item = [f64; 3]> {
    let ratios = [image.width() as f64 / size[0] as f64, image.height() as f64 / size[1] as f64];
    let counts = ratios.map(|ratio| ratio.ceil() as usize);
    let places = move |axis: usize, pixel: usize| {
        let share = move |sample: usize| (sample as f64 + 0.5) / counts[axis] as f64;
        (0..counts[axis]).map(move |it| (pixel as f64 + share(it)) * ratios[axis] - 0.5)
    };
    (0..size[0] * size[1]).map(move |index| {
        let mut sum = [0.0; 3];
        for y in places(1, index / size[0]) {
            for sample in places(0, index % size[0]).map(|x| image.sample([x, y])) {
                sum.iter_mut().zip(sample).for_each(|(sum, level)| *sum += f64::from(level));
            }
        }
        if image.format() == PixelFormat::Bgr {
            sum.reverse();
        }
        sum.map(|sum| sum / (counts[0] * counts[1]) as f64)
    })
}
