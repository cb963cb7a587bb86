//! Brings a camera's picture to the square of values in [-1, 1] that the network was trained on.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::thread;

use multiversion::multiversion;
use origami_robot::{Image, PixelFormat};
use serde::{Deserialize, Serialize};

use crate::antialias;

/// Resizing this much takes several times as long as starting a thread.
const BYTES_FOR_A_THREAD: usize = 2 << 20;
/// Asking reads files, so it is done once.
static PROCESSORS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// How a picture is brought to the square. The differences are small, and networks notice them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resize {
    /// openpi's: antialiased bilinear on bytes, centred on black.
    Pad,
    /// The Origami Challenge's: antialiased bilinear on bytes, straight to the square.
    Stretch,
    /// LeRobot's: bilinear on floats with no antialiasing, centred on black.
    Lerobot,
}

impl Resize {
    /// Fills `squares`, which is `[images, side, side, 3]` in RGB order. Large pictures are shared
    /// out among the processors.
    pub(crate) fn apply_to_all(self, images: &[Image], side: usize, squares: &mut [f32]) {
        let bytes: usize = images.iter().map(|image| image.bytes().len()).sum();
        let threads = (bytes / BYTES_FOR_A_THREAD).clamp(1, *PROCESSORS);
        let (each, square) = (images.len().div_ceil(threads).max(1), side * side * 3);
        let work = |(images, squares): (&[Image], &mut [f32])| {
            for (image, square) in images.iter().zip(squares.chunks_mut(square)) {
                self.apply(image, side, square);
            }
        };
        let mut shares = images.chunks(each).zip(squares.chunks_mut(each * square));
        let own = shares.next();
        thread::scope(|scope| {
            shares.for_each(|share| drop(scope.spawn(move || work(share))));
            own.into_iter().for_each(work);
        });
    }

    fn apply(self, image: &Image, side: usize, square: &mut [f32]) {
        let from = Size { width: image.width(), height: image.height() };
        let to =
            if self == Self::Stretch { Size { width: side, height: side } } else { from.fit(side) };
        if to.width != side || to.height != side {
            square.fill(-1.0);
        }
        let (top, left) = ((side - to.height) / 2, (side - to.width) / 2);
        let rows = square.chunks_exact_mut(side * 3).skip(top).take(to.height);
        let rows = rows.map(|row| &mut row[left * 3..][..to.width * 3]);
        if self == Self::Lerobot && from != to {
            return interpolate(image, to, rows);
        }
        // Across first, as in the Pillow that openpi pins. The order shows, since each pass rounds.
        let (mut resized, channels) = (Cow::from(image.bytes()), image.format().channels());
        if to.width != from.width {
            resized = antialias::resize_width(&resized, channels, from.width, to.width).into();
        }
        if to.height != from.height {
            resized = antialias::resize_height(&resized, from.height, to.height).into();
        }
        for (row, bytes) in rows.zip(rgb(&resized, image.format()).chunks_exact(to.width * 3)) {
            centre_all(bytes, row);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Size {
    width: usize,
    height: usize,
}

impl Size {
    /// The trainers' own arithmetic, whose truncation can leave the longer side a pixel short.
    fn fit(self, side: usize) -> Self {
        let ratio = self.width.max(self.height) as f64 / side as f64;
        let shrink = |length: usize| ((length as f64 / ratio) as usize).max(1);
        Self { width: shrink(self.width), height: shrink(self.height) }
    }
}

fn centre(brightness: f32) -> f32 {
    brightness / 255.0 * 2.0 - 1.0
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn centre_all(bytes: &[u8], values: &mut [f32]) {
    for (value, &byte) in values.iter_mut().zip(bytes) {
        *value = centre(byte.into());
    }
}

fn rgb(bytes: &[u8], format: PixelFormat) -> Cow<'_, [u8]> {
    match format {
        PixelFormat::Rgb => bytes.into(),
        PixelFormat::Bgr => bytes.as_chunks().0.iter().flat_map(|&[b, g, r]| [r, g, b]).collect(),
        PixelFormat::Grey => bytes.iter().flat_map(|&grey| [grey; 3]).collect(),
    }
}

/// PyTorch's bilinear interpolation, which reads only the four nearest pixels.
fn interpolate<'a>(image: &Image, to: Size, rows: impl Iterator<Item = &'a mut [f32]>) {
    // Most pixels are never read, so only the results are turned round.
    let is_bgr = image.format() == PixelFormat::Bgr;
    let bytes = if is_bgr { image.bytes().into() } else { rgb(image.bytes(), image.format()) };
    let columns: Vec<_> = neighbours(image.width(), to.width).collect();
    let line = |index: usize| &bytes.as_chunks::<3>().0[index * image.width()..];
    let mix =
        |a: [f32; 3], b: [f32; 3], weight: f32| [0, 1, 2].map(|i| a[i] + (b[i] - a[i]) * weight);
    for (row, (above, below, down)) in rows.zip(neighbours(image.height(), to.height)) {
        let (above, below) = (line(above), line(below));
        for (pixel, &(left, right, across)) in row.as_chunks_mut().0.iter_mut().zip(&columns) {
            let along = |line: &[[u8; 3]]| {
                mix(line[left].map(f32::from), line[right].map(f32::from), across)
            };
            *pixel = mix(along(above), along(below), down).map(centre);
            if is_bgr {
                pixel.reverse();
            }
        }
    }
}

/// For each output position: the two inputs around its centre, and the weight of the second.
fn neighbours(from: usize, to: usize) -> impl Iterator<Item = (usize, usize, f32)> {
    let scale = from as f32 / to as f32;
    (0..to).map(move |index| {
        let centre = scale.mul_add(index as f32 + 0.5, -0.5).max(0.0);
        let first = (centre as usize).min(from - 1);
        (first, (first + 1).min(from - 1), centre - first as f32)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIDE: usize = 8;

    fn square(resize: Resize, format: PixelFormat, left: &[u8], right: &[u8]) -> Vec<[f32; 3]> {
        let row = [left.repeat(32), right.repeat(32)].concat();
        let image = Image::new(64, 24, format, row.repeat(24)).unwrap();
        let mut square = vec![f32::NAN; SIDE * SIDE * 3];
        resize.apply(&image, SIDE, &mut square);
        square.as_chunks().0.to_vec()
    }

    #[test]
    fn a_wide_colour_chart_keeps_its_colours_in_every_format_and_is_padded_with_black() {
        for resize in [Resize::Pad, Resize::Lerobot] {
            let chart = square(resize, PixelFormat::Rgb, &[255, 0, 0], &[0, 255, 255]);
            assert_eq!(chart, square(resize, PixelFormat::Bgr, &[0, 0, 255], &[255, 255, 0]));
            for (index, row) in chart.chunks(SIDE).enumerate() {
                // Three rows of picture; the odd row of padding goes below.
                let ends = if (2..5).contains(&index) {
                    [[1.0, -1.0, -1.0], [-1.0, 1.0, 1.0]]
                } else {
                    [[-1.0; 3]; 2]
                };
                assert_eq!([row[0], row[SIDE - 1]], ends, "{resize:?}, row {index}");
            }
            assert_eq!(
                square(resize, PixelFormat::Grey, &[40], &[200]),
                square(resize, PixelFormat::Rgb, &[40; 3], &[200; 3]),
            );
        }
    }

    #[test]
    fn large_pictures_keep_their_order_when_threads_share_them() {
        let levels = [0, 51, 102, 204, 255];
        let image =
            |level| Image::new(2048, 1024, PixelFormat::Grey, vec![level; 1 << 21]).unwrap();
        let mut squares = vec![f32::NAN; levels.len() * SIDE * SIDE * 3];
        Resize::Stretch.apply_to_all(&levels.map(image), SIDE, &mut squares);
        assert_eq!(squares, levels.map(|level| [centre(level.into()); SIDE * SIDE * 3]).concat());
    }

    #[test]
    fn stretching_leaves_no_padding() {
        let chart = square(Resize::Stretch, PixelFormat::Rgb, &[255; 3], &[255; 3]);
        assert!(chart.iter().all(|&pixel| pixel == [1.0; 3]));
    }
}
