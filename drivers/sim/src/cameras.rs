//! Four small cameras, drawn on the thread that asks for a frame.
//!
//! All look straight down without perspective, which is why no picture gives away a height.

use std::iter::once_with;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_queue::ArrayQueue;
use nalgebra::{Isometry2, Point2, Vector2, Vector3};
use origami_robot::{Cameras, Frame, Image, PixelFormat, SourceError, Time, Timeline};

use crate::hand::{Hand, outward};
use crate::sheet::{CREASES, HALF_CREASE, HALF_SIDE, Sheet};

/// Pixels along each side of a frame.
const SIDE: usize = 56;
/// Metres of bench in a pixel.
const HEAD_PIXEL: f64 = 0.008;
const WRIST_PIXEL: f64 = 0.004;

type Colour = Vector3<f64>;

const TABLE: Colour = Colour::new(84.0, 80.0, 76.0);
const PAPER: Colour = Colour::new(176.0, 176.0, 168.0);
const UNPRESSED: Colour = Colour::new(150.0, 150.0, 144.0);
const PRESSED: Colour = Colour::new(70.0, 130.0, 80.0);
const FINGERTIP: Colour = Colour::new(110.0, 110.0, 116.0);
/// The lights that mark the next crease's left and right ends.
const GUIDES: [Colour; 2] = [Colour::new(255.0, 20.0, 20.0), Colour::new(20.0, 40.0, 255.0)];

/// All that the cameras can see at one instant.
#[derive(Clone, Copy, Debug)]
pub struct Scene {
    pub hands: [Hand; 2],
    /// The sheet's pose and its creases done, if there is a bench.
    pub sheet: Option<(Isometry2<f64>, usize)>,
}

/// Opens the way from the control thread, which shows scenes, to the thread that draws them.
pub fn studio(first: Scene) -> (Stage, Renderer) {
    let (newest, shown) = triple_buffer::triple_buffer(&(Time::ZERO, first));
    let reel = Arc::<Reel>::default();
    (Stage { newest, reel: Arc::clone(&reel) }, Renderer { shown, reel, past: Timeline::default() })
}

/// Every tick's scene, from when earlier frames are first asked for.
type Reel = OnceLock<ArrayQueue<(Time, Scene)>>;

pub struct Stage {
    newest: triple_buffer::Input<(Time, Scene)>,
    reel: Arc<Reel>,
}

impl Stage {
    pub fn show(&mut self, now: Time, scene: Scene) {
        self.newest.write((now, scene));
        self.reel.get().map(|reel| reel.force_push((now, scene)));
    }
}

pub struct Renderer {
    shown: triple_buffer::Output<(Time, Scene)>,
    reel: Arc<Reel>,
    past: Timeline<Scene>,
}

impl Cameras for Renderer {
    fn frame(&mut self, camera: usize) -> Result<Frame, SourceError> {
        Ok(Frame { age: Duration::ZERO, image: self.shown.read().1.draw(camera)? })
    }

    fn earlier(
        &mut self,
        cameras: &[usize],
        back: Duration,
        _: Option<usize>,
    ) -> Result<Vec<Image>, SourceError> {
        // A scene for each millisecond covers the highest control rate.
        let reel = self.reel.get_or_init(|| ArrayQueue::new(back.as_millis() as usize + 2));
        self.past.reach(back);
        for (time, scene) in
            std::iter::from_fn(|| reel.pop()).chain(once_with(|| *self.shown.read()))
        {
            self.past.push(time, scene);
        }
        let scene = self.past.before_newest(back).expect("a scene was just added");
        cameras.iter().map(|&camera| scene.draw(camera)).collect()
    }
}

impl Scene {
    fn draw(&self, camera: usize) -> Result<Image, SourceError> {
        let mut canvas = match camera {
            0 | 1 => Canvas::new(Point2::new(0.03 * outward(camera), 0.0), HEAD_PIXEL),
            2 | 3 => Canvas::new(self.hands[camera - 2].position.xy(), WRIST_PIXEL),
            _ => return Err(format!("the simulator has no camera {camera}").into()),
        };
        if let Some((pose, creases_done)) = self.sheet {
            canvas.sheet(&pose, creases_done);
        }
        for (side, hand) in self.hands.iter().enumerate() {
            for fingertip in hand.fingertips(side) {
                canvas.disc(fingertip, 0.005, 0.0, FINGERTIP);
            }
        }
        let bytes = canvas.pixels.iter().flatten().map(|&channel| (channel + 0.5) as u8).collect();
        Ok(Image::new(SIDE, SIDE, PixelFormat::Rgb, bytes)?)
    }
}

/// A square of the bench. Edges are blended, so a picture shows motion of less than a pixel.
struct Canvas {
    centre: Point2<f64>,
    pixel: f64,
    pixels: Vec<Colour>,
}

impl Canvas {
    fn new(centre: Point2<f64>, pixel: f64) -> Self {
        Self { centre, pixel, pixels: vec![TABLE; SIDE * SIDE] }
    }

    fn sheet(&mut self, pose: &Isometry2<f64>, creases_done: usize) {
        self.rectangle(pose, Vector2::repeat(HALF_SIDE), PAPER);
        for crease in 0..CREASES {
            let line = pose * Isometry2::translation(0.0, Sheet::local_end(crease, 0).y);
            let colour = if crease < creases_done { PRESSED } else { UNPRESSED };
            self.rectangle(&line, Vector2::new(HALF_CREASE, 0.004), colour);
        }
        if creases_done < CREASES {
            for (side, colour) in GUIDES.into_iter().enumerate() {
                self.disc(pose * Sheet::local_end(creases_done, side), 0.02, 0.024, colour);
            }
        }
    }

    fn rectangle(&mut self, pose: &Isometry2<f64>, half: Vector2<f64>, colour: Colour) {
        let reach = pose.rotation.to_rotation_matrix().matrix().abs() * half;
        self.paint(pose * Point2::origin(), reach, 0.0, colour, |offset| {
            (pose.inverse_transform_vector(&offset).abs() - half).max()
        });
    }

    fn disc(&mut self, centre: Point2<f64>, radius: f64, blur: f64, colour: Colour) {
        self.paint(centre, Vector2::repeat(radius), blur, colour, |offset| offset.norm() - radius);
    }

    /// Fills a shape within `reach` of `centre`. `distance` says how far outside its edge an offset
    /// from the centre lies.
    fn paint(
        &mut self,
        centre: Point2<f64>,
        reach: Vector2<f64>,
        blur: f64,
        colour: Colour,
        distance: impl Fn(Vector2<f64>) -> f64,
    ) {
        let (pixel, edge) = (self.pixel, blur.max(self.pixel));
        let span = |middle: f64, reach: f64| {
            (0..SIDE)
                .map(move |index| {
                    (index, (index as f64 + 0.5 - SIDE as f64 / 2.0) * pixel - middle)
                })
                .skip_while(move |(_, offset)| *offset < -reach - edge)
                .take_while(move |(_, offset)| *offset <= reach + edge)
        };
        let middle = centre - self.centre;
        for (row, down) in span(-middle.y, reach.y) {
            for (column, right) in span(middle.x, reach.x) {
                let cover = (0.5 - distance(Vector2::new(right, -down)) / edge).clamp(0.0, 1.0);
                let painted = &mut self.pixels[row * SIDE + column];
                *painted = painted.lerp(&colour, cover);
            }
        }
    }
}
