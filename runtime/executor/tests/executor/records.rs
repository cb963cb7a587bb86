//! Recordings, and what can be had from them.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{Cursor, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use origami_executor::Order::{Go, MarkSuccess, Pause, Reset, Resume, Stop};
use origami_executor::{Delay, Destination, Options, Replay, replay, run_real_time, run_virtual};
use origami_record::{End, Level, Reader, Tick, Writer};
use origami_robot::{Outcome, Source};
use origami_sim::Mishap;
use tempfile::{TempDir, tempdir};

use crate::clockwork;
use crate::mocks::{MockRobot, scripted, seconds, sway, swaying};
use crate::tap::{Swayer, Tap, at, hardware_with, simulator};

fn recorded(options: Options) -> (TempDir, PathBuf, Options) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("run.mcap");
    let record = Some(Destination { path: path.clone(), overwrite: false });
    (folder, path, Options { record, ..options })
}

fn replayed(bytes: &[u8], other: Option<&mut dyn Source>) -> (Replay, Vec<f64>) {
    let (mut reader, mut commands) =
        (Reader::new(Cursor::new(bytes.to_vec())).unwrap(), Vec::new());
    let replay = replay(&mut reader, other, |command| commands.extend(command)).unwrap();
    (replay, commands)
}

fn short_recording() -> Vec<u8> {
    let (_folder, path, options) =
        recorded(Options { control_rate_hz: Some(30.0), ..seconds(2.5) });
    Tap::new(simulator()).run(&mut Swayer::default(), &options, &[]);
    fs::read(path).unwrap()
}

#[test]
fn an_eventful_run_replays_bit_for_bit_and_so_do_the_ten_seconds_before_each_fault() {
    let (folder, path, mut options) = recorded(Options { keep_commands: true, ..seconds(40.0) });
    options.fault_folder = Some(folder.path().join("faults"));
    options.virtual_delays = vec![Delay::Loop { at: at(3.0), length: Duration::from_millis(70) }];
    let robot = hardware_with(Mishap::NonFiniteJoint(9), 14.0, 14.1);
    let mut tap = Tap::new(robot.with(Mishap::DeviceFault, at(30.0)..at(30.1)));
    let orders = [
        (1.0, Go),
        (5.0, Pause),
        (6.0, Resume),
        (16.0, Reset),
        (17.0, Go),
        (25.0, MarkSuccess),
        (27.0, Go),
    ];
    let summary = tap.run(&mut Swayer::default(), &options, &orders);

    let (whole, commands) = replayed(&fs::read(path).unwrap(), None);
    assert_eq!((whole.identical_ticks, whole.extent.end), (summary.ticks, End::Complete));
    assert!(commands == summary.commands && summary.missed_ticks == 4);
    assert_eq!(summary.fault_recordings.len(), 2);
    for (saved, fault) in summary.fault_recordings.iter().zip([14.0, 30.0]) {
        let (part, commands) = replayed(&fs::read(&saved.path).unwrap(), None);
        let (first, last) = part.extent.span.unwrap();
        assert!((fault - 10.1..=fault - 10.0).contains(&first.seconds()) && last.seconds() > fault);
        assert!(part.identical_ticks == part.extent.ticks && commands.len() > 65 * 400, "{part:?}");
    }
}

#[test]
fn faults_in_quick_succession_save_no_tick_twice() {
    let folder = tempdir().unwrap();
    let options = Options { fault_folder: Some(folder.path().into()), ..seconds(4.0) };
    let robot = hardware_with(Mishap::DeviceFault, 1.0, 1.1);
    let mut tap = Tap::new(robot.with(Mishap::DeviceFault, at(3.0)..at(3.1)));
    let summary = tap.run(&mut Swayer::default(), &options, &[(1.5, Reset), (2.5, Go)]);
    let [first, second] =
        [0, 1].map(|it| replayed(&fs::read(&summary.fault_recordings[it].path).unwrap(), None).0);
    assert!(first.extent.span.unwrap().1 < second.extent.span.unwrap().0);
    assert!(second.identical_ticks == second.extent.ticks && second.extent.ticks > 120);
}

/// A short recording with sound checksums, in which tick 45 has been changed.
fn forged(change: impl Fn(&mut Tick)) -> Vec<u8> {
    let mut reader = Reader::new(Cursor::new(short_recording())).unwrap();
    let mut forged = Vec::new();
    let mut writer = Writer::new(&mut forged, reader.header().unwrap()).unwrap();
    for mut moment in reader.by_ref() {
        if moment.tick.index == 45 {
            change(&mut moment.tick);
        }
        writer.write(&moment).unwrap();
    }
    drop(writer);
    forged
}

#[test]
fn a_tick_that_cannot_be_read_ends_a_replay_as_damaged() {
    let (replay, _) = replayed(&forged(|tick| tick.command.truncate(64)), None);
    let damaged = End::Damaged("a tick does not fit the robot".into());
    assert_eq!((replay.extent.ticks, replay.extent.end), (45, damaged));
}

#[test]
fn a_replay_finds_one_changed_bit() {
    let (replay, _) = replayed(&forged(|tick| tick.command[64] = tick.command[64].next_up()), None);
    assert_eq!((replay.identical_ticks, &*replay.mismatch.unwrap().joint), (45, "neck_joint_2"));
}

#[test]
fn another_policy_is_compared_chunk_by_chunk() {
    let bytes = short_recording();
    let compare = |offset| replayed(&bytes, Some(&mut Swayer { offset, ..Swayer::default() })).0;
    let [same, other] = [0.0, 0.02].map(|offset| compare(offset).comparison.unwrap());
    assert!(same.chunks >= 8 && same.rms == 0.0 && (other.rms - 0.02).abs() < 1e-12, "{other:?}");

    let mut reader = Reader::new(Cursor::new(bytes)).unwrap();
    let error =
        replay(&mut reader, Some(&mut Swayer { cameras: vec![3], ..Swayer::default() }), |_| {});
    assert!(error.unwrap_err().to_string().ends_with("no frames of camera `wrist_right`"));

    let mut remembering = scripted(|_, request| {
        request.cameras.earlier(&[0], Duration::from_secs(1), None)?;
        sway(&request)
    });
    let mut reader = Reader::new(Cursor::new(short_recording())).unwrap();
    let error = replay(&mut reader, Some(&mut remembering), |_| {}).unwrap_err().to_string();
    assert!(error.ends_with("a recording holds only each plan's newest"), "{error}");
}

#[test]
fn a_recording_cut_at_any_byte_replays_and_reports_up_to_its_last_second() {
    let bytes = short_recording();
    let find = |text: &[u8]| -> Vec<usize> {
        (0..bytes.len()).filter(|&offset| bytes[offset..].starts_with(text)).collect()
    };
    let (ticks, header_end) = (find(br#"{"index":"#), find(b"origami ")[0] + "origami 0.1.0".len());
    let spread = (header_end..bytes.len()).step_by(4999);
    // Each byte of the first records, of a seam between two chunks, and of the footer.
    let seam = ticks[16] - 150..ticks[16];
    for cut in
        spread.chain(header_end..header_end + 100).chain(seam).chain(bytes.len() - 40..bytes.len())
    {
        let (replay, _) = replayed(&bytes[..cut], None);
        let begun = ticks.partition_point(|&offset| offset < cut) as u64;
        assert_eq!(
            (&replay.extent.end, replay.identical_ticks),
            (&End::Cut, replay.extent.ticks),
            "{cut}"
        );
        assert!(begun - replay.extent.ticks <= 16, "cut at {cut}: {begun} begun, {replay:?}");
        if cut % 8 == 0 {
            let mut reader = Reader::new(Cursor::new(bytes[..cut].to_vec())).unwrap();
            assert!(origami_record::report("", &mut reader).finish().contains("cut off"));
        }
    }
}

#[test]
fn a_flipped_bit_is_damage_and_what_precedes_it_is_kept() {
    let mut bytes = short_recording();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    let (replay, _) = replayed(&bytes, None);
    assert!(
        matches!(replay.extent.end, End::Damaged(_)) && replay.identical_ticks >= 16,
        "{replay:?}"
    );
}

#[test]
fn an_existing_file_is_kept_unless_overwriting_is_asked_for() {
    let (_folder, path, mut options) = recorded(seconds(0.2));
    fs::write(&path, "precious").unwrap();
    assert!(run_virtual(&mut simulator(), &mut swaying(), &options, |_| {}).is_err());
    assert_eq!(fs::read(&path).unwrap(), b"precious");
    options.record.as_mut().unwrap().overwrite = true;
    run_virtual(&mut simulator(), &mut swaying(), &options, |_| {}).unwrap();
    assert!(Reader::open(&path).is_ok());
}

#[test]
fn a_disk_that_stands_still_costs_ticks_of_the_recording_and_none_of_the_run() {
    let (_folder, path, mut options) = recorded(Options::default());
    options.record.as_mut().unwrap().overwrite = true;
    make_pipe(&path);
    // The pipe takes the header. It is not read before the loop has gone on to drop ticks.
    let (release, released) = mpsc::channel();
    let disk = thread::spawn(move || {
        let (mut pipe, mut bytes) = (File::open(path).unwrap(), Vec::new());
        released.recv().unwrap();
        pipe.read_to_end(&mut bytes).unwrap();
        bytes
    });
    let mut dropping_since = None;
    let summary =
        run_real_time(&mut MockRobot::centred(), Box::new(swaying()), &options, |progress| {
            if progress.news.iter().any(|note| note.text.contains("the disk is too slow")) {
                dropping_since = Some(progress.ticks);
            }
            if dropping_since.take_if(|since| progress.ticks > *since + 20).is_some() {
                release.send(()).unwrap();
                options.console.send(Stop);
            }
        });
    drop(release);
    let summary = summary.unwrap();
    let (saved, (replay, _)) = (summary.recording.unwrap(), replayed(&disk.join().unwrap(), None));
    assert_eq!((summary.outcome, saved.error), (Outcome::Timeout, None));
    assert!(
        saved.dropped_ticks >= 20 && replay.identical_ticks >= 300 && replay.mismatch.is_none()
    );
    assert_eq!(replay.extent.dropped_ticks, saved.dropped_ticks);
    assert_eq!(replay.extent.ticks + saved.dropped_ticks, summary.ticks);
}

fn make_pipe(path: &Path) {
    let path = CString::new(path.as_os_str().as_bytes()).unwrap();
    // SAFETY: the path is a C string that outlives the call.
    assert_eq!(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }, 0);
}

#[test]
fn over_an_hour_frames_stay_paired_with_their_states_and_gaps_are_kept() {
    let (_folder, path, mut options) =
        recorded(Options { control_rate_hz: Some(31.0), ..seconds(3600.0) });
    let stall = |minute| Delay::Loop {
        at: at(f64::from(minute) * 60.0),
        length: Duration::from_millis(110),
    };
    options.virtual_delays = (1..60).map(stall).collect();
    let mut source = scripted(|_, request| {
        request.cameras.frame(0)?;
        let mut plan = sway(&request)?;
        if let origami_robot::Plan::Chunk(chunk) = &mut plan {
            chunk.targets = chunk.targets.iter().step_by(65).copied().collect();
            (chunk.joints, chunk.replan_steps) = (1, 20);
        }
        Ok(plan)
    });
    let summary =
        run_virtual(&mut clockwork::Clockwork::new(), &mut source, &options, |_| {}).unwrap();
    assert_eq!((summary.outcome, summary.missed_ticks), (Outcome::Timeout, 59 * 3));

    let (mut times, mut missed, mut frames) = (Vec::new(), 0, 0);
    for moment in Reader::open(&path).unwrap() {
        missed += moment.tick.missed_before;
        assert_eq!(moment.tick.time, at((moment.tick.index + missed) as f64 / 31.0));
        times.push(moment.tick.state.time);
        let Some(plan) = moment.plan else { continue };
        let captured = clockwork::last_capture(plan.requested);
        assert!(
            plan.chunk.unwrap().start == plan.requested
                && times.binary_search(&plan.requested).is_ok()
        );
        assert_eq!(plan.frames[0].captured_ns, captured.as_nanos() as i64);
        assert_eq!(plan.frames[0].picture.image().unwrap(), clockwork::picture(captured));
        frames += 1;
    }
    assert!(missed == summary.missed_ticks && frames > 6000, "{missed}, {frames}");
}

#[test]
fn a_fault_that_comes_to_light_after_the_last_tick_is_in_both_recordings() {
    let (folder, path, mut options) = recorded(seconds(0.1));
    options.fault_folder = Some(folder.path().join("faults"));
    options.answer_timeout = Duration::from_secs(60);
    let (stopped, has_stopped) = mpsc::channel();
    let source = scripted(move |_, _| {
        has_stopped.recv()?;
        Err("the GPU fell off the bus".into())
    });
    let summary =
        run_real_time(&mut MockRobot::centred(), Box::new(source), &options, |progress| {
            if progress.news.iter().any(|note| note.text.starts_with("stopped")) {
                stopped.send(()).unwrap();
            }
        });
    let summary = summary.unwrap();
    let [saved] = &summary.fault_recordings[..] else { panic!("{summary:?}") };
    for path in [&path, &saved.path] {
        let notes = Reader::open(path).unwrap().flat_map(|moment| moment.notes);
        let faults: Vec<_> =
            notes.filter(|it| it.level == Level::Fault).map(|it| it.text).collect();
        assert_eq!(faults, ["the source failed: the GPU fell off the bus"]);
    }
}
