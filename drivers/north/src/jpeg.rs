//! Decodes JPEG pictures with libjpeg-turbo's decoder, at a fraction of their size where that is
//! enough. Scaling skips nearly all the work but the Huffman codes.

use std::ffi::c_int;
use std::panic::{catch_unwind, resume_unwind};
use std::{io, mem};

use mozjpeg::{ColorSpace, Decompress};
use mozjpeg_sys::{jpeg_common_struct, jpeg_error_mgr};
use origami_robot::{Image, ImageError, PixelFormat};

/// The largest picture that is decoded: 4K video fits.
pub const MAX_PIXELS: usize = 4096 * 2304;
/// Each scan is a pass over the whole picture, and can be asked for in a few bytes.
const MAX_SCANS: usize = 16;
const START_OF_SCAN: (&u8, &u8) = (&0xFF, &0xDA);

/// Decodes `bytes`. If the caller will shrink the picture to `side`, it may come out at a half, a
/// quarter or an eighth of its size, though always large enough to leave the last filtering to them.
pub fn decode(bytes: &[u8], side: Option<usize>) -> Result<Image, JpegError> {
    let pairs = bytes.iter().zip(bytes.get(1..).unwrap_or_default());
    if pairs.filter(|&pair| pair == START_OF_SCAN).count() > MAX_SCANS {
        return Err(JpegError::Scans);
    }
    // The library's only way out of a bad file is to unwind. That is no panic, and prints nothing.
    catch_unwind(|| decompress(bytes, side)).unwrap_or_else(|cause| match cause.downcast() {
        Ok(code) => Err(JpegError::Damaged(*code)),
        Err(panic) => resume_unwind(panic),
    })
}

fn decompress(bytes: &[u8], side: Option<usize>) -> Result<Image, JpegError> {
    let mut decoder = Decompress::with_err(strict_errors()).from_mem(bytes)?;
    let (width, height) = decoder.size();
    if width * height > MAX_PIXELS || width.max(height) > Image::MAX_SIDE {
        return Err(JpegError::Oversized { width, height });
    }
    // A factor that left a remainder would shift the picture by part of a pixel.
    let fits = |&factor: &usize| {
        let suits =
            |length: usize, side| length.is_multiple_of(factor) && 2 * length >= 3 * side * factor;
        side.is_some_and(|side| suits(width, side) && suits(height, side))
    };
    decoder.scale(8 / [8, 4, 2].into_iter().find(fits).unwrap_or(1) as u8);
    let (format, mut decoder) = match decoder.color_space() {
        ColorSpace::JCS_GRAYSCALE => (PixelFormat::Grey, decoder.grayscale()?),
        _ => (PixelFormat::Rgb, decoder.rgb()?),
    };
    Ok(Image::new(decoder.width(), decoder.height(), format, decoder.read_scanlines()?)?)
}

/// By default the library fills a picture that ends early with grey, which no policy should see.
fn strict_errors() -> jpeg_error_mgr {
    extern "C-unwind" fn fail(state: &mut jpeg_common_struct) {
        resume_unwind(Box::new(code(state)));
    }
    extern "C-unwind" fn warn(state: &mut jpeg_common_struct, level: c_int) {
        // Cameras pad their frames, which is harmless.
        if level < 0 && code(state) != mozjpeg_sys::JWRN_EXTRANEOUS_DATA {
            fail(state);
        }
    }
    fn code(state: &jpeg_common_struct) -> c_int {
        // SAFETY: the library calls a handler through `err`, so that pointer is valid.
        unsafe { (*state.err).msg_code }
    }
    // SAFETY: the fields are numbers, raw pointers and optional functions, so zero suits them all.
    let mut errors: jpeg_error_mgr = unsafe { mem::zeroed() };
    // SAFETY: this only fills in the struct.
    unsafe { mozjpeg_sys::jpeg_std_error(&mut errors) };
    jpeg_error_mgr { error_exit: Some(fail), emit_message: Some(warn), ..errors }
}

/// Why some bytes are not a picture that we can use.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum JpegError {
    #[error("the picture is damaged, or is no JPEG in grey or colour (libjpeg's message {0})")]
    Damaged(c_int),
    #[error("the picture cannot be read: {0}")]
    Read(#[from] io::Error),
    #[error("the picture is {width}x{height}; the limit is {MAX_PIXELS} pixels")]
    Oversized { width: usize, height: usize },
    #[error("the picture has more than {MAX_SCANS} scans")]
    Scans,
    #[error(transparent)]
    Image(#[from] ImageError),
}
