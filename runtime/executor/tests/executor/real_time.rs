//! These hold however slow the machine is: none of them sets a bound on a measured time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use origami_executor::{Options, Playback, run_real_time};
use origami_robot::{Description, Outcome, Plan, Source};

use crate::allocations::allocator_calls;
use crate::mocks::{MockRobot, centre, scripted, seconds, sway, swaying};

/// Gives `plans` chunks and then finishes.
fn finishing_after(plans: usize) -> impl Source {
    scripted(move |made, request| if made < plans { sway(&request) } else { Ok(Plan::Finished) })
}

/// Gives `plans` chunks and then hangs until the sender is dropped.
fn hanging_after(plans: usize) -> (impl Source, mpsc::Sender<()>) {
    let (release, released) = mpsc::channel();
    let source = scripted(move |made, request| {
        if made == plans {
            released.recv()?;
        }
        sway(&request)
    });
    (source, release)
}

#[test]
fn the_control_thread_neither_allocates_nor_frees() {
    let mut robot = MockRobot::centred();
    let calls = Arc::new([AtomicU64::new(0), AtomicU64::new(u64::MAX)]);
    let seen = Arc::clone(&calls);
    robot.on_read = Box::new(move |tick| {
        seen[usize::from(tick > 0)].store(allocator_calls(), Ordering::Relaxed);
    });
    let before = allocator_calls();
    let options = Options { control_rate_hz: Some(500.0), ..Options::default() };
    let summary = robot.run_live(finishing_after(4), options);
    assert!(allocator_calls() > before, "the counter must see this thread's own calls");
    assert_eq!(summary.outcome, Outcome::Success);
    assert_eq!(calls[0].load(Ordering::Relaxed), calls[1].load(Ordering::Relaxed));
}

#[test]
fn a_slow_source_sees_every_state_in_order() {
    let source = scripted(|_, request| {
        thread::sleep(Duration::from_millis(120));
        sway(&request)
    });
    let observed = Arc::clone(&source.observed);
    let options = Options { control_rate_hz: Some(1000.0), ..seconds(0.7) };
    let summary = MockRobot::centred().run_live(source, options);
    assert_eq!(summary.outcome, Outcome::Timeout);
    let expected: Vec<_> = (0..summary.ticks).map(|tick| tick as f64).collect();
    assert_eq!(*observed.lock().unwrap(), expected);
}

#[test]
fn a_stalled_loop_skips_its_missed_ticks() {
    let mut robot = MockRobot::centred();
    robot.on_read = Box::new(|tick| {
        if tick == 5 {
            thread::sleep(Duration::from_millis(200));
        }
    });
    let summary = robot.run_live(finishing_after(1), Options::default());
    assert!(summary.missed_ticks >= 12, "{}", summary.missed_ticks);
    let slots = (summary.time.seconds() * 60.0).round() as u64 + 1;
    assert_eq!(summary.ticks + summary.missed_ticks, slots);
}

#[test]
fn a_source_that_panics_is_a_fault_with_its_message() {
    let source = scripted(|plans, request| {
        assert!(plans < 2, "out of memory on plan {plans}");
        sway(&request)
    });
    let summary = MockRobot::centred().run_live(source, Options::default());
    assert_eq!(summary.fault.unwrap(), "the source failed: it panicked: out of memory on plan 2");
}

#[test]
fn a_source_that_never_answers_is_a_fault() {
    let impatient = Options { answer_timeout: Duration::from_millis(400), ..Options::default() };
    let cases = [
        (1, impatient.clone()),
        (0, Options { prime: true, ..impatient.clone() }),
        (0, Options { seconds: Some(0.1), ..impatient }),
    ];
    for (plans, options) in cases {
        let (source, _release) = hanging_after(plans);
        let summary = MockRobot::centred().run_live(source, options);
        assert_eq!(summary.outcome, Outcome::Fault);
        assert_eq!(summary.fault.unwrap(), "the source gave no answer in 400ms");
    }
}

#[test]
fn the_progress_callback_runs_on_the_callers_thread_and_can_stop_the_run() {
    let (options, caller) = (Options::default(), thread::current().id());
    let summary =
        run_real_time(&mut MockRobot::centred(), Box::new(swaying()), &options, |progress| {
            assert_eq!(thread::current().id(), caller);
            options.stop.fetch_or(progress.replans >= 2, Ordering::Relaxed);
        });
    assert_eq!(summary.unwrap().fault.unwrap(), "the operator interrupted the run");
}

#[test]
fn a_primed_recording_gives_the_commands_of_virtual_time() {
    let rows = (0..10).flat_map(|row| centre().into_iter().map(move |at| at + 0.002 * row as f64));
    let mut recording = Playback::new(&Description::north(), rows.collect()).unwrap();
    let options = Options { prime: true, control_rate_hz: Some(30.0), ..Options::default() };
    let live = MockRobot::centred().run_live(recording.clone(), options.clone());
    let simulated = MockRobot::centred().run(&mut recording, options);
    assert_eq!(live.outcome, Outcome::Success);
    if live.missed_ticks == 0 {
        assert_eq!(live.commands[..65 * 10], simulated.commands[..65 * 10]);
    }
}

#[test]
fn hardware_is_refused_without_real_time_priority_unless_that_is_waived() {
    let run = |waives_real_time| {
        let mut robot = MockRobot::centred();
        robot.description = Description { waives_real_time, ..Description::north() };
        run_real_time(&mut robot, Box::new(swaying()), &seconds(0.1), |_| {})
    };
    let unprivileged = thread::spawn(move || {
        // SAFETY: the limit outlives its call. The raw call changes the user of this thread alone.
        unsafe {
            libc::setrlimit(libc::RLIMIT_RTPRIO, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::syscall(libc::SYS_setresuid, -1, 65534, -1);
        }
        (run(false), run(true))
    });
    let (refused, waived) = unprivileged.join().unwrap();
    assert!(refused.unwrap_err().to_string().contains("needs real-time priority"));
    assert!(!waived.unwrap().had_priority);
}
