//! Gives a new controller a recording's inputs, and checks that it decides the same.

use origami_control::{ConfigError, Controller, Event, Inputs, Tick};
use origami_record::{Extent, Header, Moment, Planned, Reader};
use origami_robot::calibration::Misfit;
use origami_robot::{Description, Source, SourceError, Time};

use crate::Comparison;
use crate::comparison::Rival;

/// What a replay found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replay {
    /// What the recording holds.
    pub extent: Extent,
    /// Ticks that gave the recorded command bit for bit. A replay ends at a mismatch, and at a gap
    /// in the recording, beyond which the controller's state is not known.
    pub identical_ticks: u64,
    /// The first tick that did not.
    pub mismatch: Option<Mismatch>,
    /// How the other source's chunks differ, if one was given.
    pub comparison: Option<Comparison>,
}

/// A command that a replay did not reproduce.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "at {:.3} s the command for joint `{joint}` was {}, but the replay gives {}",
    time.seconds(), angle(*recorded), angle(*replayed)
)]
#[allow(missing_docs)]
pub struct Mismatch {
    pub time: Time,
    pub joint: String,
    pub recorded: Option<f64>,
    pub replayed: Option<f64>,
}

/// Why a recording cannot be replayed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ReplayError {
    #[error("its set-up is not usable: {0}")]
    Config(#[from] ConfigError),
    #[error("its stored controller is not usable: {0}")]
    Controller(#[from] serde_json::Error),
    #[error("its calibration is not usable: {0}")]
    Calibration(#[from] Misfit),
    #[error("its chunks have {recorded} steps a second, and the other policy's {other}")]
    StepRate { recorded: f64, other: f64 },
    #[error("the other policy failed at {:.2} s: {cause}", time.seconds())]
    Rival { time: Time, cause: SourceError },
}

/// Replays a recording to its end. `on_command` gets each command that the replay gives.
///
/// `other` plans from the same readings and frames at each recorded request. The robot does not
/// follow it, so this shows how its first reaction would have differed, not where that would lead.
pub fn replay(
    reader: &mut Reader,
    other: Option<&mut dyn Source>,
    mut on_command: impl FnMut(&[f64]),
) -> Result<Replay, ReplayError> {
    let mut replay = Replay::default();
    if let Some(header) = reader.header().cloned() {
        let mut controller = controller(&header)?;
        let mut rival = other.map(|source| Rival::new(source, &header)).transpose()?;
        let mut expected = header.controller.is_none().then_some(0);
        for moment in reader.by_ref() {
            let index = moment.tick.index;
            if expected.replace(index.saturating_add(1)).is_some_and(|expected| expected != index) {
                break;
            }
            let tick = repeat(&mut controller, &moment);
            replay.mismatch = mismatch(&header.robot, &moment, tick.command.unwrap_or_default());
            if replay.mismatch.is_some() {
                break;
            }
            replay.identical_ticks += 1;
            tick.command.into_iter().for_each(&mut on_command);
            let request = tick.events.iter().find_map(|event| match event {
                Event::Requested { delay_steps, continuity } => Some((*delay_steps, *continuity)),
                _ => None,
            });
            rival.as_mut().map_or(Ok(()), |rival| rival.add(moment, request))?;
        }
        replay.comparison = rival.map(|rival| rival.finish(&header.robot));
    }
    reader.by_ref().for_each(drop);
    Ok(Replay { extent: reader.extent().clone(), ..replay })
}

/// Tells `controller` what a recorded tick was told.
pub(crate) fn repeat<'a>(controller: &'a mut Controller, moment: &Moment) -> Tick<'a> {
    let Moment { tick, plan, .. } = moment;
    let mut answer = plan.as_ref().map(Planned::answer);
    let (state, order, stop) = (&tick.state, tick.order, tick.stop);
    controller.tick(tick.time, Inputs { state, answer: answer.as_mut(), order, stop })
}

fn controller(header: &Header) -> Result<Controller, ReplayError> {
    let fresh = Controller::new(&header.robot, header.config, &header.supervision)?;
    let mut controller = header.controller.clone().map_or(Ok(fresh), serde_json::from_value)?;
    if let Some(chunk) = &header.chunk {
        *controller.chunk_mut() = chunk.clone();
    }
    Ok(controller)
}

fn mismatch(
    robot: &Description,
    Moment { tick, .. }: &Moment,
    command: &[f64],
) -> Option<Mismatch> {
    robot.joints.iter().enumerate().find_map(|(index, joint)| {
        let (recorded, replayed) = (tick.command.get(index).copied(), command.get(index).copied());
        let differs = recorded.map(f64::to_bits) != replayed.map(f64::to_bits);
        differs.then(|| Mismatch { time: tick.time, joint: joint.name.clone(), recorded, replayed })
    })
}

fn angle(command: Option<f64>) -> String {
    command.map_or("none".into(), |angle| angle.to_string())
}
