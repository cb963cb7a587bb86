use origami_robot::Time;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::checker::differences;
use super::rig::{CONFIG, Rig};
use crate::{Config, Ending, Event};

#[test]
fn varying_delay_and_disagreeing_chunks_never_halt_or_jolt_the_robot() {
    for (seed, control_rate_hz) in [30.0, 60.0, 137.0, 1000.0].into_iter().enumerate() {
        let mut random = ChaCha8Rng::seed_from_u64(seed as u64);
        let mut rig = Rig::new(Config { control_rate_hz, ..CONFIG });
        let offsets: Vec<f64> = (0..997).map(|_| random.random_range(-0.01..0.01)).collect();
        rig.latency = Box::new(move |_| random.random_range(0.05..0.4));
        rig.target =
            Box::new(move |chunk, time, joint| 0.5 * time + offsets[(chunk * 65 + joint) % 997]);
        rig.run_until(20.0);
        let speeds = differences(&rig.joint(0), control_rate_hz);
        let slowest = speeds[2 * control_rate_hz as usize..].iter().copied().fold(1.0, f64::min);
        assert!(slowest > 0.2, "{control_rate_hz} Hz: slowed to {slowest} rad/s");
        assert_eq!((rig.pauses(), rig.finish()), (0, Ending::TimeLimit));
    }
}

#[test]
fn a_slow_first_call_skips_no_step_and_does_not_inflate_the_delay() {
    let mut rig = Rig::new(CONFIG);
    rig.state.joints.fill(0.7);
    rig.latency = Box::new(|request| if request == 0 { 1.0 } else { 0.1 });
    let mut pose = 0.7;
    rig.edit = Box::new(move |chunk| {
        (0..30).for_each(|step| chunk.step_mut(step).fill(pose + 0.002 * step as f64));
        pose += 0.01;
    });
    rig.run_until(3.0);
    let commands = rig.joint(0);
    assert_eq!(commands[..60], [0.7; 60]);
    assert_eq!(rig.entries()[0], 0.0);
    assert!((0.7..0.702).contains(&commands[62]), "{}", commands[62]);
    assert!(rig.requests()[2..].iter().all(|&(_, delay)| delay == 3), "{:?}", rig.requests());
    assert_eq!((rig.pauses(), rig.finish()), (0, Ending::TimeLimit));
}

#[test]
fn the_delay_estimate_follows_one_slow_call_and_then_forgets_it() {
    let mut rig = Rig::new(CONFIG);
    rig.latency = Box::new(|request| if request == 3 { 0.4 } else { 0.1 });
    rig.run_until(6.0);
    let delays: Vec<_> = rig.requests().iter().map(|&(_, delay)| delay).collect();
    assert_eq!(delays[..14], [0, 3, 3, 3, 12, 12, 12, 12, 12, 12, 12, 12, 3, 3]);
}

#[test]
fn a_still_robot_gets_each_new_plan_before_the_old_one_ends() {
    for (chunk_steps, step_rate_hz) in [(30, 30.0), (50, 50.0), (300, 30.0), (4, 5.0), (10, 30.0)] {
        let mut rig = Rig::new(Config { chunk_steps, step_rate_hz, ..CONFIG });
        rig.target = Box::new(|_, _, _| 0.0);
        rig.edit = Box::new(|chunk| chunk.replan_steps = chunk.steps());
        rig.run_until(5.0 * chunk_steps as f64 / step_rate_hz);
        assert!(rig.entries().len() >= 5, "{chunk_steps} steps");
        assert_eq!(rig.pauses(), 0, "{chunk_steps} steps");
    }
}

#[test]
fn the_next_request_comes_the_delay_before_the_replan_step_but_not_before_the_delay() {
    for (replan_steps, expected) in [(15, 12.0), (10, 7.0), (5, 3.0), (0, 3.0)] {
        let mut rig = Rig::new(CONFIG);
        rig.edit = Box::new(move |chunk| chunk.replan_steps = replan_steps);
        rig.run_until(3.0);
        for pair in rig.requests()[1..].windows(2) {
            let steps = (pair[1].0 - pair[0].0) * 30.0;
            assert!((steps - expected).abs() < 1e-6, "n = {replan_steps}: {steps}");
        }
    }
}

#[test]
fn a_late_chunk_is_entered_at_the_true_time() {
    let mut rig = Rig::new(CONFIG);
    rig.latency = Box::new(|request| if request == 6 { 0.5 } else { 0.1 });
    rig.run_until(4.0);
    // The hand-over is at the last command before the arrival.
    assert!((rig.entries()[6] - 14.5).abs() < 1e-6, "{:?}", rig.entries());
    for (tick, command) in rig.joint(0).iter().enumerate().skip(80) {
        assert!((command - 0.2 * (2.0 * tick as f64 / 60.0).sin()).abs() < 1e-4, "tick {tick}");
    }
}

#[test]
fn a_chunk_that_ends_a_pause_resumes_where_the_old_one_ran_out() {
    let mut rig = Rig::new(CONFIG);
    rig.latency = Box::new(|request| if request == 2 { 2.0 } else { 0.1 });
    rig.run_until(4.0);
    // Asked for at step 7 of a chunk whose last step is 29.
    assert!((rig.entries()[2] - 22.0).abs() < 1e-6, "{:?}", rig.entries());
    let waiting = &rig.joint(0)[100..150];
    assert!(waiting.iter().all(|&command| command == waiting[0]));
    assert_eq!((rig.pauses(), rig.finish()), (1, Ending::TimeLimit));
}

#[test]
fn a_source_slower_than_its_chunks_has_each_played_whole() {
    let mut rig = Rig::new(CONFIG);
    rig.latency = Box::new(|_| 1.5);
    rig.run_until(20.0);
    assert!(rig.entries()[2..].iter().all(|&entry| entry == 0.0), "{:?}", rig.entries());
    assert!(rig.entries().len() >= 8 && rig.pauses() >= 7);
    rig.finish();
}

#[test]
fn a_chunk_whose_steps_are_all_past_is_dropped() {
    let mut rig = Rig::new(CONFIG);
    rig.run_until(2.0);
    rig.edit = Box::new(|chunk| {
        chunk.start = Time::ZERO;
        chunk.targets.fill(50.0);
    });
    rig.run_until(2.6);
    assert!(rig.events.iter().any(|(_, event)| matches!(event, Event::Expired { .. })));
    assert!(rig.joint(0).iter().all(|command| command.abs() < 0.21));
}

#[test]
fn skipped_ticks_cause_no_jump_and_no_lasting_lag() {
    let mut rig = Rig::new(CONFIG);
    for (time, skipped) in [(1.0, 1), (2.0, 5), (3.0, 20), (4.0, 200)] {
        rig.run_until(time);
        rig.slot += skipped;
    }
    rig.run_until(10.0);
    let target = 0.2 * (2.0 * (10.0 - 1.0 / 60.0_f64)).sin();
    assert!(rig.state.joints.iter().all(|command| (command - target).abs() < 1e-4));
    rig.finish();
}
