//! How much faster than real time the simulator runs on one core, with no model and no pictures.

use std::time::Instant;

use origami_robot::{Robot, State, Time};
use origami_sim::Simulator;

const EPISODES: u64 = 200;

fn main() {
    for rate_hz in [60.0, 1000.0] {
        let began = Instant::now();
        let simulated: f64 = (0..EPISODES).map(|seed| episode(seed, rate_hz)).sum();
        let ratio = simulated / began.elapsed().as_secs_f64();
        println!("{rate_hz} Hz: {ratio:.0} times real time, over {simulated:.0} s");
    }
}

/// Its length in seconds. The teacher plans anew at every tick, and that is timed too.
fn episode(seed: u64, rate_hz: f64) -> f64 {
    let mut simulator = Simulator::with_bench(seed);
    let teacher = simulator.teacher().expect("there is a bench");
    let mut state = State::zeroed(simulator.description());
    while simulator.outcome().is_none() && state.time.seconds() < 60.0 {
        let now = Time::from_seconds(state.time.seconds() + rate_hz.recip());
        simulator.read(now, &mut state);
        simulator.write(now, teacher.label(&state).step(0));
    }
    state.time.seconds()
}
