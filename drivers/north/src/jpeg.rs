//! Decodes JPEG pictures, at a fraction of their size where that is enough.

use jpeg_decoder::{CodingProcess, Decoder};
use origami_robot::{Image, ImageError, PixelFormat};

/// The largest picture that is decoded: 4K video fits.
pub const MAX_PIXELS: usize = 4096 * 2304;

/// Decodes `bytes`. If the caller will shrink the picture to `side`, it may come out at a half, a
/// quarter or an eighth of its size, though always large enough to leave the last filtering to them.
pub fn decode(bytes: &[u8], side: Option<usize>) -> Result<Image, JpegError> {
    let mut decoder = Decoder::new(bytes);
    decoder.read_info()?;
    let info = decoder.info().ok_or(JpegError::Kind)?;
    let (width, height) = (usize::from(info.width), usize::from(info.height));
    if width * height > MAX_PIXELS || width.max(height) > Image::MAX_SIDE {
        return Err(JpegError::Oversized { width, height });
    }
    // Cameras send neither of the other processes, and a progressive file can ask for endless work.
    let format = match (info.coding_process, info.pixel_format) {
        (CodingProcess::DctSequential, jpeg_decoder::PixelFormat::RGB24) => PixelFormat::Rgb,
        (CodingProcess::DctSequential, jpeg_decoder::PixelFormat::L8) => PixelFormat::Grey,
        _ => return Err(JpegError::Kind),
    };
    // A factor that left a remainder would shift the picture by part of a pixel.
    let fits = |factor: &u16| {
        let lengths = [info.width, info.height].map(|it| (it % factor, usize::from(it / factor)));
        side.is_some_and(|side| lengths.iter().all(|&(rest, it)| rest == 0 && 2 * it >= 3 * side))
    };
    let factor = [8, 4, 2].into_iter().find(fits).unwrap_or(1);
    let (width, height) = match factor {
        1 => (info.width, info.height),
        _ => decoder.scale(info.width / factor, info.height / factor)?,
    };
    Ok(Image::new(width.into(), height.into(), format, decoder.decode()?)?)
}

/// Why some bytes are not a picture that we can use.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum JpegError {
    #[error(transparent)]
    Decode(#[from] jpeg_decoder::Error),
    #[error("the picture is {width}x{height}; the limit is {MAX_PIXELS} pixels")]
    Oversized { width: usize, height: usize },
    #[error("the picture is not a baseline JPEG in grey or colour")]
    Kind,
    #[error(transparent)]
    Image(#[from] ImageError),
}
