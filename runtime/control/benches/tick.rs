//! Times single ticks of North's 65 joints: `cargo bench -p origami-control`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use origami_control::{Config, Controller, Event, Inputs, Supervision};
use origami_robot::{Chunk, Description, Plan, State, Time};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

const CHUNKS: usize = 3000;
const STEP_RATE_HZ: f64 = 30.0;
const LATENCY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
enum Targets {
    /// Every joint sways with 5 mrad of noise, and turns about three times in a second.
    Swaying,
    /// Every target is drawn anew from beyond the whole range, so that the limiter always has to
    /// intervene and every joint has as many keyframes as it can.
    Random,
}

fn main() {
    println!("{:32}{:>28}{:>28}", "µs", "tick: p50, p99", "with a chunk: p50, p99");
    for (targets, chunk_steps, control_rate_hz) in [
        (Targets::Swaying, 30, 60.0),
        (Targets::Swaying, 30, 1000.0),
        (Targets::Swaying, 50, 60.0),
        (Targets::Swaying, 300, 60.0),
        (Targets::Random, 30, 60.0),
        (Targets::Random, 30, 1000.0),
    ] {
        let answer_timeout = Duration::MAX;
        let config =
            Config { control_rate_hz, step_rate_hz: STEP_RATE_HZ, chunk_steps, answer_timeout };
        let [plain, with_chunk] = time_ticks(targets, config).map(percentiles);
        let name = format!("{targets:?}, {chunk_steps} steps, {control_rate_hz} Hz");
        println!("{name:32}{plain:>28}{with_chunk:>28}");
    }
}

/// The times of ticks without a new chunk, and of those with one.
fn time_ticks(targets: Targets, config: Config) -> [Vec<Duration>; 2] {
    let robot = Description::north().simulated();
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut controller =
        Controller::new(&robot, config, &Supervision::default()).expect("the settings are valid");
    let mut state = State::zeroed(&robot);
    state.health.refresh();
    let mut on_its_way = None;
    let mut times = [Vec::new(), Vec::new()];
    for slot in 0.. {
        let now = Time::from_seconds(f64::from(slot) / config.control_rate_hz);
        let mut arrived = on_its_way.take_if(|(due, _)| *due <= now).map(|(_, plan)| plan);
        let inputs = Inputs { state: &state, answer: arrived.as_mut(), order: None, stop: None };
        let start = Instant::now();
        let tick = black_box(controller.tick(now, inputs));
        times[usize::from(arrived.is_some())].push(start.elapsed());
        state.joints.copy_from_slice(tick.command.expect("no monitor trips"));
        if times[1].len() == CHUNKS {
            break;
        }
        if tick.events.iter().any(|event| matches!(event, Event::Requested { .. })) {
            let chunk = plan(&robot, targets, now, config.chunk_steps, &mut random);
            on_its_way = Some((now + LATENCY, Ok(Plan::Chunk(chunk.into()))));
        }
    }
    times
}

fn plan(
    robot: &Description,
    targets: Targets,
    start: Time,
    steps: usize,
    random: &mut ChaCha8Rng,
) -> Chunk {
    let mut chunk = Chunk::zeroed(steps, robot.joints.len());
    (chunk.start, chunk.replan_steps, chunk.keyframes) = (start, 10, vec![15]);
    for step in 0..steps {
        let time = start.seconds() + step as f64 / STEP_RATE_HZ;
        for (index, (target, joint)) in
            chunk.step_mut(step).iter_mut().zip(&robot.joints).enumerate()
        {
            let (lower, upper) = (joint.limits.lower, joint.limits.upper);
            *target = match targets {
                Targets::Swaying => {
                    let noise = 0.005 * 3.0_f64.sqrt() * random.random_range(-1.0..1.0);
                    lower.midpoint(upper) + 0.1 * (9.0 * time + index as f64).sin() + noise
                }
                Targets::Random => random.random_range(lower - 0.5..upper + 0.5),
            };
        }
    }
    chunk
}

fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort();
    let [p50, p99] = [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1e6);
    format!("{p50:.1}, {p99:.1}")
}
