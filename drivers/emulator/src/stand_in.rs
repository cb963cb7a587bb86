//! Does to a simulated robot what a person does to a real one during a calibration.

use std::f64::consts::TAU;
use std::time::Duration;

use origami_robot::Description;

use crate::injection::number;

/// A soft pad's force when it is laid, N, and what each radian of a knuckle adds to that.
const PAD_PRELOAD: f64 = 5.0;
const PAD_STIFFNESS: f64 = 40.0;
/// How long a sweep takes from the middle of a joint's travel, to each end and back, s.
const SWEEP: f64 = 4.0;

pub struct StandIn {
    robot: Description,
    /// Each finger's knuckle.
    knuckles: Vec<usize>,
    presses: Vec<f64>,
    kneaded: Option<usize>,
    /// The knuckles' angles when a pad was laid under the fingertips.
    pad: Option<Vec<f64>>,
    /// Where joints are held by hand, whatever they are commanded.
    held: Vec<Option<f64>>,
    sweep_began: Option<Duration>,
}

impl StandIn {
    pub fn new(robot: &Description) -> Self {
        let knuckle = |fingertip: &String| {
            let name = format!("{}_MCP_FE", fingertip.replace("little", "pinky"));
            robot.joint(&name).expect("each of North's fingers has this joint")
        };
        Self {
            knuckles: robot.fingertips.iter().map(knuckle).collect(),
            presses: vec![0.0; robot.fingertips.len()],
            kneaded: None,
            pad: None,
            held: vec![None; robot.joints.len()],
            sweep_began: None,
            robot: robot.clone(),
        }
    }

    /// Carries out a request, and says whether it knows such a one. `slip` gives the error with
    /// which the next joint is placed.
    pub fn obey(
        &mut self,
        words: &[&str],
        now: Duration,
        angles: &[f64],
        mut slip: impl FnMut() -> f64,
    ) -> Result<bool, String> {
        let fingertip = |name| {
            let place = self.robot.fingertips.iter().position(|it| it == name);
            place.ok_or_else(|| format!("there is no fingertip `{name}`"))
        };
        match *words {
            ["press", name, newtons] => {
                self.presses[fingertip(name)?] = number(newtons, 0.0, 200.0)?
            }
            ["knead", "none"] => self.kneaded = None,
            ["knead", name] => self.kneaded = Some(fingertip(name)?),
            ["pad", "on"] => self.pad = Some(self.knuckles.iter().map(|&it| angles[it]).collect()),
            ["pad", "off"] => self.pad = None,
            ["pose", ref settings @ ..] => {
                for setting in settings {
                    let (name, angle) = setting.split_once('=').unwrap_or((setting, ""));
                    let joint =
                        self.robot.joint(name).ok_or(format!("there is no joint `{name}`"))?;
                    self.held[joint] = Some(number(angle, -TAU, TAU)? + slip());
                }
                self.sweep_began = None;
            }
            ["sweep"] => self.sweep_began = Some(now),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Takes its hands off.
    pub fn let_go(&mut self) {
        *self = Self::new(&self.robot);
    }

    /// Where a joint is being taken by hand, if it is.
    pub fn target(&self, joint: usize, now: Duration) -> Option<f64> {
        let Some(began) = self.sweep_began else { return self.held[joint] };
        let limits = self.robot.joints[joint].limits;
        let swing = (TAU * (now - began).as_secs_f64().min(SWEEP) / SWEEP).sin();
        // It leans on each end stop for a while.
        let angle = limits.lower.midpoint(limits.upper) + swing * (limits.upper - limits.lower);
        Some(angle.clamp(limits.lower, limits.upper))
    }

    /// What the load cell presses on a fingertip with, N.
    pub fn load(&self, fingertip: usize, now: Duration) -> [f64; 3] {
        let wave = |hertz: f64| (TAU * hertz * now.as_secs_f64()).sin();
        match self.kneaded == Some(fingertip) {
            true => [3.0 * wave(0.7), 3.0 * wave(1.1), 8.0 + 5.0 * wave(0.45)],
            false => [0.0, 0.0, self.presses[fingertip]],
        }
    }

    /// What the pad presses on a fingertip with, N.
    pub fn pad_force(&self, fingertip: usize, angles: &[f64]) -> f64 {
        let bend = |laid: &Vec<f64>| angles[self.knuckles[fingertip]] - laid[fingertip];
        self.pad.as_ref().map_or(0.0, |laid| (PAD_PRELOAD + PAD_STIFFNESS * bend(laid)).max(0.0))
    }
}
