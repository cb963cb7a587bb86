use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

/// Every policy from each start state in turn, so that whatever drifts affects them all alike.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// How many policies there are.
    pub policies: usize,
    /// The first start state. The others follow it.
    pub first_start: u64,
    /// How many start states there are.
    pub starts: u64,
}

/// A trial that is to be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    /// Its place in the schedule, from 1. More start states do not change it.
    pub number: u64,
    /// The policy's index.
    pub policy: usize,
    /// The start state.
    pub start: u64,
}

impl Schedule {
    /// The most trials of one campaign.
    pub const MAX_TRIALS: u64 = 1_000_000;

    /// How many trials it has.
    pub fn trials(self) -> u64 {
        self.starts.saturating_mul(self.policies as u64)
    }

    /// The order is drawn anew for each start state, so an operator cannot tell who is next.
    pub fn turns(self) -> impl Iterator<Item = Turn> {
        let round = move |index: u64| {
            let start = self.first_start.wrapping_add(index);
            let mut order: Vec<_> = (0..self.policies).collect();
            order.shuffle(&mut ChaCha8Rng::seed_from_u64(start));
            order.into_iter().map(move |policy| (policy, start))
        };
        let turns = (0..self.starts).flat_map(round).zip(1..);
        turns.map(|((policy, start), number)| Turn { number, policy, start })
    }
}

#[test]
fn each_policy_meets_each_start_once_and_none_always_goes_first() {
    let turns: Vec<_> = Schedule { policies: 3, first_start: 5, starts: 300 }.turns().collect();
    let mut firsts = [0; 3];
    for (round, start) in turns.chunks(3).zip(5..) {
        let mut met: Vec<_> = round.iter().map(|turn| (turn.start, turn.policy)).collect();
        met.sort_unstable();
        assert_eq!(met, [(start, 0), (start, 1), (start, 2)]);
        firsts[round[0].policy] += 1;
    }
    assert!(firsts.iter().all(|count| (70..130).contains(count)), "{firsts:?}");
}
