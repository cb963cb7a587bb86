//! North's pictures. They stay compressed until a plan asks for them.

use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{array, thread};

use bytes::Bytes;
use origami_link::{Pulse, age, lock};
use origami_robot::{Cameras, Frame, Image, SourceError, Time, Timeline};

use crate::jpeg::{self, JpegError};
use crate::schema::{Header, Picture};
use crate::wire::FINGERTIPS;

/// The four cameras, then the two grids of fingertip pictures: the left hand above the right, each
/// from the thumb to the little finger.
pub const CAMERAS: [&str; 6] =
    ["head_left", "head_right", "wrist_left", "wrist_right", "tactile_deform", "tactile_raw"];
/// The places of the grids in [`CAMERAS`].
pub const DEFORM: usize = 4;
pub const RAW: usize = 5;

const GRID_COLUMNS: usize = FINGERTIPS / 2;

/// The pictures of one sensor: the newest, and as many more as a policy has asked for.
#[derive(Clone, Default)]
struct Cell {
    pulse: Pulse,
    jpegs: Timeline<Bytes>,
}

/// The cells of each of [`CAMERAS`].
pub struct Album {
    cameras: [Vec<Cell>; CAMERAS.len()],
    opened: Instant,
}

impl Album {
    pub fn new() -> Self {
        let cells = |camera| if camera < DEFORM { 1 } else { FINGERTIPS };
        Self {
            cameras: array::from_fn(|camera| vec![Cell::default(); cells(camera)]),
            opened: Instant::now(),
        }
    }

    /// Keeps a picture if it is new. One without a stamp takes that of the message around it.
    pub fn file(
        &mut self,
        place: (usize, usize),
        picture: &Picture,
        around: &Header,
        now: Instant,
    ) {
        let cell = &mut self.cameras[place.0][place.1];
        let header = if picture.header.time().is_zero() { around } else { &picture.header };
        if !picture.jpeg.is_empty() && cell.pulse.accept(header.time(), now) {
            let arrival = now.saturating_duration_since(self.opened);
            cell.jpegs.push(Time::ZERO + arrival, picture.jpeg.clone());
        }
    }

    pub fn advanced(&self, camera: usize) -> Option<Instant> {
        Pulse::oldest(self.cameras[camera].iter().map(|cell| &cell.pulse))
    }
}

/// The inference thread's view of the album.
pub struct Viewer(pub Arc<Mutex<Album>>);

impl Cameras for Viewer {
    fn frame(&mut self, camera: usize) -> Result<Frame, SourceError> {
        Ok(self.frames(&[camera], None)?.remove(0))
    }

    fn frames(
        &mut self,
        cameras: &[usize],
        side: Option<usize>,
    ) -> Result<Vec<Frame>, SourceError> {
        self.look(cameras, Duration::ZERO, side)
    }

    fn earlier(
        &mut self,
        cameras: &[usize],
        back: Duration,
        side: Option<usize>,
    ) -> Result<Vec<Image>, SourceError> {
        Ok(self.look(cameras, back, side)?.into_iter().map(|frame| frame.image).collect())
    }
}

impl Viewer {
    fn look(
        &self,
        cameras: &[usize],
        back: Duration,
        side: Option<usize>,
    ) -> Result<Vec<Frame>, SourceError> {
        let (mut album, now) = (lock(&self.0), Instant::now());
        let take = |&camera: &usize| {
            let cells = album.cameras.get_mut(camera).ok_or(PictureError::Unknown(camera))?;
            let jpeg = |cell: &mut Cell| {
                cell.jpegs.reach(back);
                cell.jpegs.before_newest(back).cloned().unwrap_or_default()
            };
            let jpegs: Vec<_> = cells.iter_mut().map(jpeg).collect();
            Ok((CAMERAS[camera], age(album.advanced(camera), now), jpegs))
        };
        let taken = cameras.iter().map(take).collect::<Result<Vec<_>, PictureError>>()?;
        drop(album);

        thread::scope(|scope| {
            let jobs: Vec<_> = (taken.iter())
                .map(|(name, age, cells)| {
                    scope.spawn(move || Ok(Frame { age: *age, image: develop(name, cells, side)? }))
                })
                .collect();
            jobs.into_iter().map(|job| job.join().unwrap_or_else(|it| resume_unwind(it))).collect()
        })
    }
}

fn develop(
    camera: &'static str,
    cells: &[Bytes],
    side: Option<usize>,
) -> Result<Image, PictureError> {
    let broken = |cause| PictureError::Broken { camera, cause };
    let decode = |cell: &Bytes, side| match cell.is_empty() {
        true => Err(PictureError::Absent(camera)),
        false => jpeg::decode(cell, side).map_err(broken),
    };
    if let [cell] = cells {
        return decode(cell, side);
    }
    let first = decode(&cells[0], None)?;
    let (width, height, format) = (first.width(), first.height(), first.format());
    let whole = (GRID_COLUMNS * width, 2 * height);
    if whole.0 * whole.1 > jpeg::MAX_PIXELS {
        return Err(broken(JpegError::Oversized { width: whole.0, height: whole.1 }));
    }
    let mut images = vec![first];
    for cell in &cells[1..] {
        let image = decode(cell, None)?;
        if (image.width(), image.height(), image.format()) != (width, height, format) {
            return Err(PictureError::Uneven(camera));
        }
        images.push(image);
    }
    let line = width * format.channels();
    let mut bytes = Vec::with_capacity(line * height * FINGERTIPS);
    for hand in images.chunks(GRID_COLUMNS) {
        for row in 0..height {
            hand.iter().for_each(|image| bytes.extend(&image.bytes()[row * line..][..line]));
        }
    }
    Image::new(whole.0, whole.1, format, bytes).map_err(|cause| broken(cause.into()))
}

/// Why a camera has no frame to give.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum PictureError {
    #[error("North has no camera {0}")]
    Unknown(usize),
    #[error("no picture has come for `{0}`")]
    Absent(&'static str),
    #[error("cannot decode `{camera}`: {cause}")]
    Broken { camera: &'static str, cause: JpegError },
    #[error("the fingertips' pictures in `{0}` differ in size or colour")]
    Uneven(&'static str),
}
