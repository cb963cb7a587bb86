use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use origami_control::{Mode, Order};
use origami_record::{Score, Tally};
use origami_robot::Time;

use crate::Progress;

/// How long an order waits for the loop before it is withdrawn.
const PATIENCE: Duration = Duration::from_secs(3);
const NO_ORDER: u8 = 0;

/// The operator's end of a run, for any number of threads.
#[derive(Clone, Debug, Default)]
pub struct Console(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// These two are all that the control thread touches.
    pending: AtomicU8,
    /// A fold's mark waits apart, so that it can never displace an order to brake.
    has_fold: AtomicBool,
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
    /// Gives the next tick an order, in place of one that it has yet to take. This does not wait,
    /// so the progress callback may call it.
    pub fn send(&self, order: Order) {
        match order {
            Order::MarkFold => self.0.has_fold.store(true, Ordering::Relaxed),
            _ => self.0.pending.store(order as u8 + 1, Ordering::Relaxed),
        }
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
            self.take();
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
        match self.0.pending.swap(NO_ORDER, Ordering::Relaxed).checked_sub(1) {
            Some(index) => Some(Order::ALL[usize::from(index)]),
            None => self.0.has_fold.swap(false, Ordering::Relaxed).then_some(Order::MarkFold),
        }
    }

    /// The lock is not waited for, since its holder may be a thread of the lowest priority.
    pub(crate) fn next_remark(&self) -> Option<Remark> {
        self.0.remarks.try_lock().ok()?.pop_front()
    }

    /// Gives the next tick an order if it has none, and says whether it did.
    pub(crate) fn offer(&self, order: Order) -> bool {
        let relaxed = Ordering::Relaxed;
        self.0.pending.compare_exchange(NO_ORDER, order as u8 + 1, relaxed, relaxed).is_ok()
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
}

/// Nothing behind these locks can be left half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[test]
fn a_fold_that_is_marked_in_the_same_tick_neither_displaces_a_pause_nor_is_lost() {
    for orders in [[Order::Pause, Order::MarkFold], [Order::MarkFold, Order::Pause]] {
        let console = Console::default();
        orders.into_iter().for_each(|order| console.send(order));
        let taken = [(); 3].map(|()| console.take());
        assert_eq!(taken, [Some(Order::Pause), Some(Order::MarkFold), None]);
    }
}
