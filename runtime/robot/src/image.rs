/// A picture with 8-bit channels, row after row from the top, with no padding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    width: usize,
    height: usize,
    format: PixelFormat,
    bytes: Vec<u8>,
}

impl Image {
    /// The longest side accepted, four times that of North's cameras.
    pub const MAX_SIDE: usize = 8192;

    /// Checks that `bytes` is a picture of this size and format.
    pub fn new(
        width: usize,
        height: usize,
        format: PixelFormat,
        bytes: Vec<u8>,
    ) -> Result<Self, ImageError> {
        if ![width, height].iter().all(|side| (1..=Self::MAX_SIDE).contains(side)) {
            return Err(ImageError::Size { width, height });
        }
        let expected = width * height * format.channels();
        if bytes.len() != expected {
            return Err(ImageError::Length { expected, actual: bytes.len() });
        }
        Ok(Self { width, height, format, bytes })
    }

    /// Pixels in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Rows.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The layout of a pixel.
    pub fn format(&self) -> PixelFormat {
        self.format
    }

    /// The pixels.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The channels at a column and row that may lie between pixels, or beyond the edge, which is
    /// then repeated. A grey picture gives its one channel three times.
    #[inline]
    pub fn sample(&self, [x, y]: [f64; 2]) -> [f32; 3] {
        let between = |place: f64, side: usize| {
            let place = (place as f32).max(0.0).min((side - 1) as f32);
            let first = place as u16;
            (usize::from(first), (usize::from(first) + 1).min(side - 1), place - f32::from(first))
        };
        let ((left, right, across), (top, bottom, down)) =
            (between(x, self.width), between(y, self.height));
        let at = |x: usize, y: usize| match self.format {
            PixelFormat::Grey => [f32::from(self.bytes[y * self.width + x]); 3],
            _ => self.bytes.as_chunks::<3>().0[y * self.width + x].map(f32::from),
        };
        let mix = |from: [f32; 3], to: [f32; 3], share: f32| {
            [0, 1, 2].map(|channel| from[channel] + share * (to[channel] - from[channel]))
        };
        let row = |y| mix(at(left, y), at(right, y), across);
        mix(row(top), row(bottom), down)
    }
}

/// The order of a pixel's channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PixelFormat {
    /// Red, green, blue.
    Rgb,
    /// Blue, green, red, as OpenCV delivers.
    Bgr,
    /// Brightness alone.
    Grey,
}

impl PixelFormat {
    /// Bytes in a pixel.
    pub fn channels(self) -> usize {
        match self {
            Self::Rgb | Self::Bgr => 3,
            Self::Grey => 1,
        }
    }
}

/// Why some bytes are not a picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum ImageError {
    #[error("the picture is {width}x{height}; each side must be 1 to {}", Image::MAX_SIDE)]
    Size { width: usize, height: usize },
    #[error("the picture has {actual} bytes where its size needs {expected}")]
    Length { expected: usize, actual: usize },
}
