//! The control thread's side of the simulator never calls the allocator.

#[path = "../../../runtime/control/tests/support/allocations.rs"]
mod allocations;

use origami_robot::{Outcome, Robot, State, Time};
use origami_sim::Simulator;

use crate::allocations::allocator_calls;

#[test]
fn no_tick_of_a_whole_episode_allocates() {
    let mut simulator = Simulator::with_bench(0);
    let teacher = simulator.teacher().unwrap();
    let _cameras = simulator.cameras();
    let mut state = State::zeroed(simulator.description());
    simulator.read(Time::ZERO, &mut state);
    for tick in 1..1200 {
        let now = Time::from_seconds(f64::from(tick) / 60.0);
        let chunk = teacher.label(&state);
        let before = allocator_calls();
        simulator.write(now, chunk.step(0));
        simulator.read(now, &mut state);
        assert_eq!(allocator_calls(), before);
    }
    assert_eq!(simulator.outcome(), Some(Outcome::Success));
}
