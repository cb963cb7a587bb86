use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use super::{Bench, Contender, Finished, Recordings, Turn};
use crate::Error;

/// Runs `turns` on up to `jobs` threads, each with engines of its own, and hands every trial to
/// `keep` as it ends. Results do not depend on `jobs`.
///
/// Setting `stop` ends it early, as the first error does. Trials that this cuts short are dropped.
pub fn run_parallel(
    bench: &Bench,
    contenders: &[Contender],
    turns: &[Turn],
    recordings: Option<&Recordings>,
    jobs: usize,
    stop: &Arc<AtomicBool>,
    mut keep: impl FnMut(Finished) -> Result<(), Error>,
) -> Result<(), Error> {
    let next = AtomicUsize::new(0);
    let work = |results: &mpsc::SyncSender<_>| -> Result<(), Error> {
        let players = contenders.iter().map(Contender::load).collect::<Result<Vec<_>, _>>()?;
        while let Some(&turn) = turns.get(next.fetch_add(1, Ordering::Relaxed)) {
            let recording = recordings.map(|recordings| recordings.of(turn.number));
            let finished = bench.run(&players[turn.policy], turn, recording, stop)?;
            if stop.load(Ordering::Relaxed) || results.send(Ok(finished)).is_err() {
                break;
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let (results, received) = mpsc::sync_channel(0);
        for results in std::iter::repeat_n(results, jobs.min(turns.len())) {
            scope.spawn(move || work(&results).map_err(|error| drop(results.send(Err(error)))));
        }
        let kept = received.into_iter().try_for_each(|finished| keep(finished?));
        kept.inspect_err(|_| stop.store(true, Ordering::Relaxed))
    })
}
