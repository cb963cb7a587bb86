use std::borrow::Cow;
use std::io::{self, Cursor};

use origami_robot::{Image, PixelFormat};
use png::{BitDepth, ColorType, Compression};

/// A frame on its way into or out of a recording. It is stored without loss, so that a policy that
/// is run again sees what it saw, and is coded only when the other form is asked for.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Picture {
    Pixels(Image),
    Png(Vec<u8>),
}

impl Default for Picture {
    fn default() -> Self {
        Self::Png(Vec::new())
    }
}

impl Picture {
    /// Frames are recorded whole up to this many pixels a side.
    pub const MAX_SIDE: usize = 640;

    /// A copy of `image` with no side above `max_side`, made by skipping rows and columns.
    pub fn thinned(image: &Image, max_side: usize) -> Self {
        let stride = image.width().max(image.height()).div_ceil(max_side);
        if stride == 1 {
            return Self::Pixels(image.clone());
        }
        let channels = image.format().channels();
        let rows = image.bytes().chunks_exact(image.width() * channels).step_by(stride);
        let pixels = rows.flat_map(|row| row.chunks_exact(channels).step_by(stride));
        let [width, height] = [image.width(), image.height()].map(|side| side.div_ceil(stride));
        let thinned =
            Image::new(width, height, image.format(), pixels.flatten().copied().collect());
        Self::Pixels(thinned.expect("the size follows from the stride"))
    }

    /// It as a PNG file.
    pub fn png(&self) -> io::Result<Cow<'_, [u8]>> {
        match self {
            Self::Png(bytes) => Ok(bytes.into()),
            Self::Pixels(image) => Ok(encode(image)?.into()),
        }
    }

    /// Its pixels.
    pub fn image(&self) -> io::Result<Image> {
        match self {
            Self::Pixels(image) => Ok(image.clone()),
            Self::Png(bytes) => decode(bytes),
        }
    }
}

fn encode(image: &Image) -> io::Result<Vec<u8>> {
    let mut pixels = Cow::from(image.bytes());
    if image.format() == PixelFormat::Bgr {
        pixels.to_mut().chunks_exact_mut(3).for_each(<[u8]>::reverse);
    }
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, image.width() as u32, image.height() as u32);
    let is_grey = image.format() == PixelFormat::Grey;
    encoder.set_color(if is_grey { ColorType::Grayscale } else { ColorType::Rgb });
    encoder.set_compression(Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(file)
}

fn decode(file: &[u8]) -> io::Result<Image> {
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info()?;
    let [width, height] = [reader.info().width, reader.info().height].map(|side| side as usize);
    let is_small = width.max(height) <= Picture::MAX_SIDE;
    let format = match reader.output_color_type() {
        (ColorType::Rgb, BitDepth::Eight) if is_small => PixelFormat::Rgb,
        (ColorType::Grayscale, BitDepth::Eight) if is_small => PixelFormat::Grey,
        _ => return Err(io::Error::other("a frame is not of a kind that the runtime records")),
    };
    let mut bytes = vec![0; width * height * format.channels()];
    reader.next_frame(&mut bytes)?;
    Image::new(width, height, format, bytes).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(image: &Image, max_side: usize) -> Image {
        Picture::Png(Picture::thinned(image, max_side).png().unwrap().into()).image().unwrap()
    }

    #[test]
    fn colours_survive_in_every_format() {
        let image = |format, bytes: &[u8]| Image::new(2, 1, format, bytes.into()).unwrap();
        let rgb = image(PixelFormat::Rgb, &[1, 2, 3, 4, 5, 6]);
        let grey = image(PixelFormat::Grey, &[7, 8]);
        assert_eq!(stored(&rgb, 2), rgb);
        assert_eq!(stored(&image(PixelFormat::Bgr, &[3, 2, 1, 6, 5, 4]), 2), rgb);
        assert_eq!(stored(&grey, 2), grey);
    }

    #[test]
    fn a_large_frame_keeps_every_nth_row_and_column() {
        let image = Image::new(5, 3, PixelFormat::Grey, (0..15).collect()).unwrap();
        assert_eq!(stored(&image, 3).bytes(), [0, 2, 4, 10, 12, 14]);
    }
}
