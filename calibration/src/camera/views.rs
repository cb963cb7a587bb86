//! What the cameras see at one pose: from a robot, a folder, or a calibration file.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use origami_north::jpeg;
use origami_record::Picture;
use origami_robot::{Calibration, Description, Image, PixelFormat};
use origami_setup::Reference;

use super::lenses;
use super::plane::{fitted, resized};
use super::registration::MAX_WIDTH;
use crate::files::read_at_most;
use crate::{Error, Poses, Subject};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// In a folder of pictures, the pose in which they were taken.
const POSE_FILE: &str = "pose.csv";

/// One picture from each camera.
#[derive(Clone, Debug, Default)]
pub struct Views {
    /// True angles by joint, as far as they are known.
    pub pose: BTreeMap<String, f64>,
    /// By camera.
    pub pictures: BTreeMap<String, Image>,
}

impl Views {
    /// What a robot sees now, uncorrected.
    pub fn capture(subject: &mut Subject) -> Result<Self, Error> {
        let cameras = lenses(subject.robot().description());
        let (robot, state) = subject.ready(&cameras)?;
        let frames = subject.robot().cameras().frames(&cameras, None).map_err(Error::failed)?;
        let pictures =
            cameras.iter().zip(frames).map(|(&it, frame)| (robot.cameras[it].clone(), frame.image));
        Ok(Self { pose: Self::pose(&robot, &state.joints), pictures: pictures.collect() })
    }

    /// Reads a folder with `CAMERA.png` or `CAMERA.jpg` files, and perhaps a `pose.csv`.
    pub fn load(folder: &Path, robot: &Description) -> Result<Self, Error> {
        let mut views = Self::default();
        for entry in folder.read_dir().map_err(|error| Error::file(folder, error))? {
            let path = entry.map_err(|error| Error::file(folder, error))?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            match name.rsplit_once('.') {
                _ if name == POSE_FILE => {
                    views.pose.extend(Poses::load(&path, robot)?.0.swap_remove(0).angles);
                }
                Some((camera, "png" | "jpg" | "jpeg")) if !camera.starts_with('.') => {
                    let image = decode(&read_at_most(&path, MAX_FILE_BYTES)?);
                    let image = image.map_err(|cause| Error::file(&path, cause))?;
                    if views.pictures.insert(camera.into(), image).is_some() {
                        return Err(Error::file(folder, format!("it has `{camera}` twice")));
                    }
                }
                _ => {}
            }
        }
        match views.pictures.is_empty() {
            true => Err(Error::file(folder, "it has no CAMERA.png or CAMERA.jpg")),
            false => Ok(views),
        }
    }

    /// Unpacks what a calibration file keeps.
    pub fn from_stored(Reference { pose, pictures }: &Reference) -> Result<Self, Error> {
        let unpack = |(camera, text): (&String, &String)| {
            let bytes = BASE64_STANDARD.decode(text).map_err(|error| error.to_string());
            let damaged =
                |it| Error::Refused(format!("the reference of `{camera}` is damaged: {it}"));
            Ok((camera.clone(), bytes.and_then(|bytes| decode(&bytes)).map_err(damaged)?))
        };
        let pictures = pictures.iter().map(unpack).collect::<Result<_, Error>>()?;
        Ok(Self { pose: pose.clone(), pictures })
    }

    /// Packs it for a calibration file, at the size at which pictures are compared.
    pub fn to_stored(&self) -> Reference {
        let pack = |image| BASE64_STANDARD.encode(png(image, MAX_WIDTH));
        let pictures = self.pictures.iter().map(|(camera, image)| (camera.clone(), pack(image)));
        Reference { pose: self.pose.clone(), pictures: pictures.collect() }
    }

    /// As a policy gets them.
    pub fn corrected(&self, calibration: &Calibration) -> Self {
        let correct = |name: &String| {
            let view = calibration.cameras.get(name).cloned().unwrap_or_default();
            Some((name.clone(), view.correct(self.pictures.get(calibration.port(name))?.clone())))
        };
        Self {
            pose: self.pose.clone(),
            pictures: self.pictures.keys().filter_map(correct).collect(),
        }
    }

    pub(crate) fn pose(robot: &Description, angles: &[f64]) -> BTreeMap<String, f64> {
        let pose = robot.joints.iter().map(|joint| joint.name.clone()).zip(angles.iter().copied());
        pose.filter(|(_, angle)| angle.is_finite()).collect()
    }
}

/// A picture as a PNG file, at most `width` wide.
pub(super) fn png(image: &Image, width: usize) -> Vec<u8> {
    let picture = Picture::Pixels(resized(image, fitted(image, width)));
    picture.png().expect("memory takes any picture").into()
}

fn decode(bytes: &[u8]) -> Result<Image, String> {
    match bytes.starts_with(b"\x89PNG") {
        true => decode_png(bytes).map_err(|error| error.to_string()),
        false => jpeg::decode(bytes, None).map_err(|error| error.to_string()),
    }
}

fn decode_png(bytes: &[u8]) -> Result<Image, Box<dyn std::error::Error>> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info()?;
    let [width, height] = [reader.info().width, reader.info().height].map(|side| side as usize);
    if width.saturating_mul(height) > jpeg::MAX_PIXELS {
        return Err(jpeg::JpegError::Oversized { width, height }.into());
    }
    let samples = reader.output_color_type().0.samples();
    let mut pixels = vec![0; width * height * samples];
    reader.next_frame(&mut pixels)?;
    let format = if samples < 3 { PixelFormat::Grey } else { PixelFormat::Rgb };
    let opaque = pixels.chunks(samples).flat_map(|pixel| &pixel[..format.channels()]);
    Ok(Image::new(width, height, format, opaque.copied().collect())?)
}
