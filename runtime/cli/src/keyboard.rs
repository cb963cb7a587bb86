//! Single keys as the operator's orders.

use std::io::{self, Read};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::{mem, thread};

use libc::{STDIN_FILENO, termios};
use origami_executor::{Console, Order};

/// The keys that start motion need Shift, so that a slip of the hand can only stop it.
pub const HELP: &str = "keys: G go, space pause, R resume, x reset, q stop; \
                        mark: s success, f failure, n next fold, t takeover";

/// The run that gets the keys. A read cannot be called off, so one thread serves every run.
static LISTENER: Mutex<Option<Console>> = Mutex::new(None);
static READER: Once = Once::new();

/// Keeps the terminal from waiting for Enter, until it is dropped.
pub struct Keyboard(termios);

impl Keyboard {
    /// Does nothing unless this process is in the foreground of a terminal.
    pub fn listen(console: Console) -> Option<Self> {
        // SAFETY: zeros are a valid `termios`, and it outlives the call that fills it.
        let saved = unsafe {
            let mut saved = mem::zeroed();
            let is_ours = libc::tcgetpgrp(STDIN_FILENO) == libc::getpgrp();
            (is_ours && libc::tcgetattr(STDIN_FILENO, &mut saved) == 0).then_some(saved)?
        };
        let mut keyed = saved;
        keyed.c_lflag &= !(libc::ICANON | libc::ECHO);
        // Ctrl-S would block the display, and Ctrl-Z would freeze the loop without braking.
        keyed.c_iflag &= !libc::IXON;
        (keyed.c_cc[libc::VSUSP], keyed.c_cc[libc::VMIN]) = (libc::_POSIX_VDISABLE, 1);
        apply(&keyed);
        *listener() = Some(console);
        READER.call_once(|| drop(thread::spawn(read_keys)));
        Some(Self(saved))
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        *listener() = None;
        apply(&self.0);
    }
}

fn listener() -> MutexGuard<'static, Option<Console>> {
    LISTENER.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read_keys() {
    for order in io::stdin().lock().bytes().map_while(Result::ok).filter_map(order) {
        listener().iter().for_each(|console| console.send(order));
    }
}

/// Also throws away what was typed ahead.
fn apply(settings: &termios) {
    // SAFETY: the settings outlive the call.
    unsafe { libc::tcsetattr(STDIN_FILENO, libc::TCSAFLUSH, settings) };
}

fn order(key: u8) -> Option<Order> {
    Some(match (key, key.to_ascii_lowercase()) {
        (b'G', _) => Order::Go,
        (b'R', _) => Order::Resume,
        (_, b' ') => Order::Pause,
        (_, b'x') => Order::Reset,
        (_, b's') => Order::MarkSuccess,
        (_, b'f') => Order::MarkFailure,
        (_, b'n') => Order::MarkFold,
        (_, b't') => Order::MarkTakeover,
        (_, b'q') => Order::Stop,
        _ => return None,
    })
}
