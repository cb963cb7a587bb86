use std::collections::VecDeque;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use origami_control::{Mode, Order};
use origami_record::{Score, Tally};
use origami_robot::Time;

use crate::Progress;

/// How long an order waits for the loop before it is withdrawn.
const PATIENCE: Duration = Duration::from_secs(3);
/// Orders that come within one tick are taken one at a time: first those that brake, with the marks
/// before the stop that would refuse them, and last those that start motion.
const BY_URGENCY: [Order; Order::ALL.len()] = [
    Order::MarkTakeover,
    Order::Pause,
    Order::MarkFailure,
    Order::MarkSuccess,
    Order::Stop,
    Order::MarkFold,
    Order::Reset,
    Order::Resume,
    Order::Go,
];

/// The operator's end of a run, for any number of threads.
#[derive(Clone, Debug, Default)]
pub struct Console(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// A [`bit`] for each order that waits. This is all that the control thread touches.
    pending: AtomicU16,
    /// Held while an order is on its way, so that each verdict has one owner.
    turn: Mutex<()>,
    board: Mutex<Board>,
    posted: Condvar,
    remarks: Mutex<VecDeque<Remark>>,
}

/// What something that watches a run has to say.
#[derive(Debug)]
pub enum Remark {
    Score(Score),
    Call { text: String, hold: Option<Time> },
}

#[derive(Debug, Default)]
struct Board {
    progress: Progress,
    tally: Tally,
    /// The order that somebody waits to hear about, and what became of it.
    asked: Option<Order>,
    verdict: Option<Verdict>,
}

pub type Verdict = Result<(), OrderError>;

/// Why an order was not carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum OrderError {
    #[error("{}", order.refusal(*mode))]
    Refused { order: Order, mode: Mode },
    #[error("the control loop did not answer")]
    Unheard,
}

impl Console {
    /// Gives the loop an order. Any but a fold's mark calls off a go or a resume that it has yet to
    /// take, and nothing else is lost. This does not wait, so the progress callback may call it.
    pub fn send(&self, order: Order) {
        if order != Order::MarkFold {
            self.withdraw(Order::Go);
            self.withdraw(Order::Resume);
        }
        self.0.pending.fetch_or(bit(order), Ordering::Relaxed);
    }

    /// Gives an order and waits to hear whether it was carried out.
    pub fn ask(&self, order: Order) -> Result<(), OrderError> {
        let _turn = lock(&self.0.turn);
        let mut board = lock(&self.0.board);
        (board.asked, board.verdict) = (Some(order), None);
        self.send(order);
        let waited = self.0.posted.wait_timeout_while(board, PATIENCE, |it| it.verdict.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.verdict.unwrap_or_else(|| {
            // A go must not lie in wait for a loop that starts later.
            self.withdraw(order);
            Err(OrderError::Unheard)
        })
    }

    /// Adds a progress monitor's score to the recording.
    pub fn record(&self, score: Score) {
        lock(&self.0.remarks).push_back(Remark::Score(score));
    }

    /// Warns the operator. With `hold`, the time of what was seen, this also pauses the robot,
    /// unless it has been held since then or the operator is giving an order.
    pub fn call(&self, text: String, hold: Option<Time>) {
        lock(&self.0.remarks).push_back(Remark::Call { text, hold });
    }

    /// The run as of its last progress report.
    pub fn progress(&self) -> Progress {
        lock(&self.0.board).progress.clone()
    }

    /// The newest episode as of the last progress report.
    pub fn tally(&self) -> Tally {
        lock(&self.0.board).tally.clone()
    }

    pub(crate) fn take(&self) -> Option<Order> {
        let pending = self.0.pending.load(Ordering::Relaxed);
        BY_URGENCY.into_iter().find(|&order| pending & bit(order) != 0 && self.withdraw(order))
    }

    /// The lock is not waited for, since its holder may be a thread of the lowest priority.
    pub(crate) fn next_remark(&self) -> Option<Remark> {
        self.0.remarks.try_lock().ok()?.pop_front()
    }

    /// Gives the next tick an order if it has none, and says whether it did.
    pub(crate) fn offer(&self, order: Order) -> bool {
        let relaxed = Ordering::Relaxed;
        let add = |pending| (pending & !bit(Order::MarkFold) == 0).then_some(pending | bit(order));
        self.0.pending.fetch_update(relaxed, relaxed, add).is_ok()
    }

    pub(crate) fn post(&self, progress: &Progress, tally: &Tally, verdicts: &[(Order, Verdict)]) {
        let mut board = lock(&self.0.board);
        board.progress.clone_from(progress);
        board.tally.clone_from(tally);
        if let Some(&(_, verdict)) = verdicts.iter().rfind(|it| Some(it.0) == board.asked) {
            board.verdict = Some(verdict);
            self.0.posted.notify_all();
        }
    }

    /// Says whether the order was still waiting.
    fn withdraw(&self, order: Order) -> bool {
        self.0.pending.fetch_and(!bit(order), Ordering::Relaxed) & bit(order) != 0
    }
}

fn bit(order: Order) -> u16 {
    1 << order as u16
}

/// Nothing behind these locks can be left half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::Console;
    use super::Order::{self, Go, MarkFold, MarkSuccess, Pause, Reset, Resume, Stop};

    fn taken(orders: &[Order]) -> Vec<Order> {
        let console = Console::default();
        orders.iter().for_each(|&order| console.send(order));
        std::iter::from_fn(|| console.take()).collect()
    }

    #[test]
    fn a_fold_that_is_marked_in_the_same_tick_neither_displaces_a_pause_nor_is_lost() {
        assert_eq!(taken(&[Pause, MarkFold]), [Pause, MarkFold]);
        assert_eq!(taken(&[MarkFold, Pause]), [Pause, MarkFold]);
    }

    #[test]
    fn no_order_displaces_one_that_brakes() {
        for second in [Go, Resume, Reset] {
            assert_eq!(taken(&[Pause, second]), [Pause, second]);
            assert_eq!(taken(&[Stop, second]), [Stop, second]);
        }
        assert_eq!(taken(&[MarkSuccess, Stop]), [MarkSuccess, Stop]);
    }

    #[test]
    fn motion_never_starts_after_an_order_that_came_later() {
        assert_eq!(taken(&[Resume, Pause]), [Pause]);
        assert_eq!(taken(&[Go, Reset]), [Reset]);
    }

    #[test]
    fn every_order_gets_through() {
        Order::ALL.into_iter().for_each(|order| assert_eq!(taken(&[order]), [order]));
    }
}
