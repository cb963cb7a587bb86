//! Reads a description and checks all of it, before any device is contacted.

use std::fs::File;
use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use origami_force_torque::robotous::DIVISORS;
use origami_robot::{Description, Group, Joint};
use origami_wave::Wanted;
use origami_wave::wire::{Serial, Side, TouchRequest};

use super::roster::{Roster, Share};
use super::schema::{self, Document, Flaw, Name, Number, PlacedThresholds, flaw};
use crate::{CalibrationFile, Identity};

const MAX_BYTES: u64 = 1 << 20;
const POSITIVE: RangeInclusive<f64> = 1e-6..=1e6;

/// A description that has been checked.
#[derive(Clone, Debug)]
pub struct RobotFile {
    /// The robot. Opening it may narrow its ranges to what the devices report.
    pub description: Description,
    /// The control port of the emulator that stands in for the hardware, if one does.
    pub emulator: Option<SocketAddr>,
    /// The calibration that it is opened with: the one beside the description, if there is one.
    pub calibration: Option<PathBuf>,
    /// The reference sensor of the rig and of calibration. It is no part of the robot.
    pub load_cell: Option<origami_force_torque::Settings>,
    pub(super) north: Option<origami_north::Settings>,
    pub(super) wave: Option<(SocketAddrV4, Vec<Wanted>)>,
    /// What each device provides: North first, then the hands.
    pub(super) shares: Vec<Share>,
}

/// Why a description is refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum DescriptionError {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("the file is larger than {MAX_BYTES} bytes, so it is no description")]
    Oversized,
    #[error("line {line}: {problem}")]
    Invalid { line: usize, problem: String },
}

impl RobotFile {
    /// Reads and checks a file.
    pub fn load(path: &Path) -> Result<Self, DescriptionError> {
        let mut text = String::new();
        if File::open(path)?.take(MAX_BYTES + 1).read_to_string(&mut text)? as u64 > MAX_BYTES {
            return Err(DescriptionError::Oversized);
        }
        // A link that leads nowhere is a calibration that is missing, not a robot without one.
        let calibration = Some(CalibrationFile::beside(path));
        let calibration = calibration.filter(|path| path.symlink_metadata().is_ok());
        Ok(Self { calibration, ..Self::parse(&text)? })
    }

    /// What a calibration is tied to. A hand is opened only if it reports the serial number here.
    pub fn identity(&self) -> Identity {
        let hands = self.wave.iter().flat_map(|(_, hands)| hands);
        let serials = hands.map(|hand| (hand.side.group().to_string(), hand.serial.to_string()));
        let name = self.description.name.clone();
        Identity { name, simulated: self.emulator.is_some(), serials: serials.collect() }
    }

    /// Checks a file's text.
    pub fn parse(text: &str) -> Result<Self, DescriptionError> {
        Self::check(text).map_err(|Flaw(place, problem)| {
            let line = 1 + text.bytes().take(place.start).filter(|&byte| byte == b'\n').count();
            DescriptionError::Invalid { line, problem }
        })
    }

    /// The device that provides a group, by its name in [`INJECTIONS`](origami_emulator::INJECTIONS).
    pub fn device_of(&self, group: Group) -> &'static str {
        let is_on_bus = self.north.as_ref().is_some_and(|north| north.groups.contains(group));
        if is_on_bus { "north" } else { group.name() }
    }

    fn check(text: &str) -> Result<Self, Flaw> {
        let document: Document = toml::from_str(text)?;
        for (key, value) in toml::from_str::<PlacedThresholds>(text)?.thresholds {
            let least = if key == "range_margin" { 0.0 } else { *POSITIVE.start() };
            number(&Some(value), &key, least..=*POSITIVE.end())?;
        }
        let emulator = document.emulator.map(|address| address.ip());
        let mut roster = Roster::new(*document.model.get_ref());
        let north = document.north.as_ref().map(|it| check_north(it, emulator, &mut roster));
        let north = north.transpose()?;
        let wave = document.wave.as_ref().map(|it| check_wave(it, emulator, &mut roster));
        let wave = wave.transpose()?;
        let (mut robot, shares) = roster.close(&document.model)?;

        robot.name = document.name.unwrap_or(robot.name);
        robot.waives_real_time = document.waive_real_time;
        let rate = number(&document.control_rate_hz, "control_rate_hz", 1.0..=1000.0)?;
        robot.control_rate_hz = rate.unwrap_or(robot.control_rate_hz);
        robot.thresholds = document.thresholds;
        if emulator.is_some() {
            robot = robot.simulated();
            robot.thresholds.stall = robot.thresholds.stall.max(document.thresholds.stall);
        }
        let mut changed = Vec::new();
        for (name, changes) in &document.joint {
            match robot.joint(name.get_ref()) {
                None => return flaw(name, format!("the robot has no joint `{}`", name.get_ref())),
                Some(index) if changed.contains(&index) => {
                    return flaw(name, format!("`{}` is listed twice", robot.joints[index].name));
                }
                Some(index) => {
                    changed.push(index);
                    change_joint(&mut robot.joints[index], changes)?;
                }
            }
        }
        let load_cell = document.load_cell.as_ref().map(check_load_cell).transpose()?;
        let (emulator, calibration) = (document.emulator, None);
        Ok(Self { description: robot, emulator, calibration, load_cell, north, wave, shares })
    }
}

fn check_north(
    north: &schema::North,
    emulator: Option<IpAddr>,
    roster: &mut Roster,
) -> Result<origami_north::Settings, Flaw> {
    let endpoint = filled(&north.endpoint)?;
    let address = endpoint.strip_prefix("tcp/").and_then(|address| address.rsplit_once(':'));
    let is_whole = |(host, port): &(&str, &str)| {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || ".-_:[]".contains(it);
        !host.is_empty() && host.chars().all(is_plain) && port.parse().is_ok_and(|it: u16| it > 0)
    };
    let Some((host, _)) = address.filter(is_whole) else {
        return flaw(&north.endpoint, "an endpoint is written as `tcp/HOST:PORT`");
    };
    // An emulator runs without the guards that hardware gets, so hardware must not pass for one.
    if emulator.is_some_and(|emulator| host.parse() != Ok(emulator)) {
        return flaw(&north.endpoint, "this is not the emulator; for hardware, remove `emulator`");
    }
    let emergency_stop = north.emergency_stop.as_ref().map(filled).transpose()?;
    let lists = [&north.joints[..], &north.fingertips, &north.cameras];
    let groups = roster.claim(&origami_north::describe(), lists)?;
    Ok(origami_north::Settings { endpoint, emergency_stop, groups })
}

fn check_wave(
    wave: &schema::Wave,
    emulator: Option<IpAddr>,
    roster: &mut Roster,
) -> Result<(SocketAddrV4, Vec<Wanted>), Flaw> {
    let mut wanted: Vec<Wanted> = Vec::new();
    for (side, hand) in [(Side::Left, &wave.left), (Side::Right, &wave.right)] {
        let Some(hand) = hand else { continue };
        let Some(serial) = Serial::new(&filled(&hand.serial)?) else {
            return flaw(&hand.serial, "a serial number has 1 to 16 characters");
        };
        if wanted.iter().any(|other| other.serial == serial) {
            return flaw(&hand.serial, format!("the serial number `{serial}` is listed twice"));
        }
        let address = match emulator {
            None => hand.address,
            Some(IpAddr::V4(emulator)) if hand.address.is_none_or(|it| it == emulator) => {
                Some(emulator)
            }
            Some(_) => return flaw(&hand.serial, "this hand's address is not the emulator's"),
        };
        roster.claim(&origami_wave::describe(side), [&hand.joints, &hand.fingertips, &[]])?;
        wanted.push(Wanted {
            serial,
            side,
            address,
            // The vendor's defaults.
            speed: number(&hand.speed, "speed", 0.01..=1.0)?.unwrap_or(0.5) as f32,
            current: number(&hand.current, "current", 0.2..=1.0)?.unwrap_or(0.6) as f32,
            tare_port: hand.tare.then_some(hand.tare_port.unwrap_or(TouchRequest::PORT)),
        });
    }
    Ok((wave.listen, wanted))
}

fn check_load_cell(cell: &schema::LoadCell) -> Result<origami_force_torque::Settings, Flaw> {
    let force = number(&cell.force_divisor, "force_divisor", POSITIVE)?.unwrap_or(DIVISORS[0]);
    let torque = number(&cell.torque_divisor, "torque_divisor", POSITIVE)?.unwrap_or(DIVISORS[1]);
    let port = filled(&cell.port)?;
    Ok(origami_force_torque::Settings {
        maker: *cell.maker.get_ref(),
        port,
        divisors: [force, torque],
    })
}

/// The URDF's range and speed can only be narrowed. The other limits are ours, and can be raised.
fn change_joint(joint: &mut Joint, changes: &schema::Joint) -> Result<(), Flaw> {
    let set = |value: &mut f64, change, key, range| {
        *value = number(change, key, range)?.unwrap_or(*value);
        Ok::<_, Flaw>(())
    };
    let (rated, limits, least) = (joint_range(joint.limits), &mut joint.limits, *POSITIVE.start());
    set(&mut limits.lower, &changes.lower, "lower", rated)?;
    let (range, speeds) = (joint_range(*limits), least..=limits.velocity);
    set(&mut limits.upper, &changes.upper, "upper", range)?;
    set(&mut limits.velocity, &changes.velocity, "velocity", speeds)?;
    set(&mut limits.acceleration, &changes.acceleration, "acceleration", POSITIVE)?;
    set(&mut limits.jerk, &changes.jerk, "jerk", POSITIVE)?;
    set(
        &mut joint.max_tracking_error,
        &changes.max_tracking_error,
        "max_tracking_error",
        POSITIVE,
    )?;
    joint.max_torque = number(&changes.max_torque, "max_torque", POSITIVE)?.or(joint.max_torque);
    joint.start = number(&changes.start, "start", joint_range(joint.limits))?;
    Ok(())
}

fn joint_range(limits: origami_robot::Limits) -> RangeInclusive<f64> {
    limits.lower..=limits.upper
}

fn number(value: &Number, key: &str, range: RangeInclusive<f64>) -> Result<Option<f64>, Flaw> {
    match value {
        Some(value) if !range.contains(value.get_ref()) => {
            let (value_text, least, most) = (value.get_ref(), range.start(), range.end());
            flaw(value, format!("`{key}` is {value_text}; it must be from {least} to {most}"))
        }
        _ => Ok(value.as_ref().map(|value| *value.get_ref())),
    }
}

/// Refuses what a built-in description left for its user to fill in.
fn filled(text: &Name) -> Result<String, Flaw> {
    match text.get_ref() {
        gap if gap.contains('<') => flaw(text, format!("fill in `{gap}`; there is no default")),
        text => Ok(text.clone()),
    }
}
