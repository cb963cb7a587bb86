//! The things that can be done to a running emulator, each as one line of text.

use std::time::Duration;

use crate::Layout;
use crate::network::Impairment;
use crate::world::{Device, World};

/// Every injection, for people.
pub const INJECTIONS: &str = "\
delay MS, jitter MS     delay every message, or each by up to this much
loss PERCENT            lose messages; also `reorder PERCENT` and `corrupt PERCENT`
cut DEVICE              silence north, left_hand or right_hand in both directions
restart DEVICE          it is back after 1.5 s, at its home pose and with a new clock
fault DEVICE            an error in North's left arm, or an overheated motor in a hand
freeze PART             a joint group, fingertip or camera repeats its last sample
mode                    the pendant changes North's mode, and the arms go home
clock SECONDS           step North's clock, by up to a day either way
estop                   press the emergency stop
press FINGERTIP NEWTONS press a fingertip against the load cell
knead FINGERTIP|none    the same, with forces that change along all three axes
pad on, pad off         lay a soft pad under the fingertips
pose JOINT=RAD…, sweep  put joints somewhere by hand, or take each through its travel
mend                    undo all of the above
sheet SEED|none|again   start again at the home pose, with another sheet, none or the same
status                  change nothing";

/// Carries out one line, or says what is wrong with it.
pub fn inject(world: &mut World, layout: Layout, line: &str) -> Result<(), String> {
    let milliseconds = |text| number(text, 0.0, 5000.0).map(|ms| Duration::from_secs_f64(ms / 1e3));
    let share = |text: &str| number(text.trim_end_matches('%'), 0.0, 100.0).map(|it| it / 100.0);
    let device = |name| device(layout, name);
    if world.simulator.handle(line)? {
        return Ok(());
    }
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["delay", time] => world.impairment.delay = milliseconds(time)?,
        ["jitter", time] => world.impairment.jitter = milliseconds(time)?,
        ["loss", percent] => world.impairment.loss = share(percent)?,
        ["reorder", percent] => world.impairment.reordering = share(percent)?,
        ["corrupt", percent] => world.impairment.corruption = share(percent)?,
        ["cut", name] => world.conditions[device(name)? as usize].is_cut = true,
        ["fault", name] => world.conditions[device(name)? as usize].is_broken = true,
        ["restart", name] => world.restart(device(name)?),
        ["freeze", name] => {
            if !world.robot.has_part(name) {
                return Err(format!("`{name}` is no joint group, fingertip or camera"));
            }
            world.frozen.insert(name.into());
        }
        ["mode"] => {
            world.mode += 1;
            world.go_home(Device::North);
        }
        ["clock", seconds] => world.clock_step = number(seconds, -86_400.0, 86_400.0)?,
        ["estop"] => world.is_stopped = true,
        ["mend"] => {
            (world.impairment, world.is_stopped) = (Impairment::default(), false);
            world.frozen.clear();
            world.simulator.let_go();
            world.conditions.iter_mut().for_each(|it| (it.is_cut, it.is_broken) = (false, false));
        }
        ["sheet", "none"] => world.lay_sheet(None),
        ["sheet", "again"] => world.lay_sheet(world.sheet),
        ["sheet", seed] => {
            world.lay_sheet(Some(seed.parse().map_err(|_| format!("`{seed}` is no seed"))?));
        }
        ["status"] => {}
        _ => return Err(format!("`{}` is not one of:\n{INJECTIONS}", line.trim())),
    }
    Ok(())
}

pub fn number(text: &str, least: f64, most: f64) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| format!("`{text}` is not a number from {least} to {most}"))
}

fn device(layout: Layout, name: &str) -> Result<Device, String> {
    let north = (layout != Layout::Hand).then_some(("north", Device::North));
    let hands = layout.direct_hands().iter().map(|&side| (side.group().name(), side.into()));
    let (names, devices): (Vec<_>, Vec<_>) = north.into_iter().chain(hands).unzip();
    let place = names.iter().position(|known| *known == name);
    place.map(|it| devices[it]).ok_or(format!("`{name}` is not among the devices {names:?}"))
}

#[test]
fn no_line_of_known_words_and_awkward_numbers_breaks_the_world() {
    let awkward =
        ["", "-1", "0", "1e300", "NaN", "100%", "north", "left_hand", "left_ring", "none"];
    let (mut world, mut network) =
        (World::new(0, Default::default()), crate::network::Network::new(0));
    let mut accepted = 0;
    for verb in INJECTIONS.split([' ', '\n', ',', '`', '|']).filter(|word| !word.is_empty()) {
        for [first, second] in awkward.iter().flat_map(|first| awkward.map(|it| [*first, it])) {
            let line = format!("{verb} {first} {second}");
            if inject(&mut world, Layout::NorthHands, &line).is_ok() {
                accepted += 1;
                world.step();
                network.send(&world, crate::network::Route::Action, vec![0; 20]);
                assert!(world.shown.tactile.iter().all(|value| value.is_finite()), "{line}");
            }
        }
    }
    assert!(accepted > 30, "{accepted}");
}
