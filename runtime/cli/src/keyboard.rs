//! Single keys as the operator's orders.

use std::io::{self, Read};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::{mem, thread};

use libc::{STDIN_FILENO, termios};
use origami_executor::{Console, Order};

/// The keys that start motion need Shift, so that a slip of the hand can only stop it.
pub const HELP: &str = "keys: G go, space pause, R resume, x reset, q stop; \
                        mark: s success, f failure, n next fold, t takeover";

const ESCAPE: u8 = 0x1b;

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
    for order in orders(io::stdin().lock().bytes().map_while(Result::ok)) {
        listener().iter().for_each(|console| console.send(order));
    }
}

/// Passes over escape sequences, whose last letter is no key press: F3 sends `ESC O R`.
fn orders(bytes: impl Iterator<Item = u8>) -> impl Iterator<Item = Order> {
    let (mut previous, mut is_in_sequence) = (0, false);
    let is_key = move |&byte: &u8| {
        let opens = mem::replace(&mut previous, byte) == ESCAPE && matches!(byte, b'[' | b'O');
        let goes_on = is_in_sequence && matches!(byte, b'0'..=b'?');
        // A space brakes, whatever came before it.
        !mem::replace(&mut is_in_sequence, opens || goes_on) || byte == b' '
    };
    bytes.filter(is_key).filter_map(order)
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

#[test]
fn function_keys_give_no_order_and_hide_none() {
    let typed = |text: &str| orders(text.bytes()).collect::<Vec<_>>();
    // F2, F3, F4, Shift-F3, End, Delete, and the keypad's 5 on a Linux console.
    for key in ["OQ", "OR", "OS", "[1;2R", "[F", "[3~", "[G"] {
        assert_eq!(typed(&format!("\x1b{key}q")), [Order::Stop], "{key}");
    }
    assert_eq!(typed("\x1bq\x1b[ OR"), [Order::Stop, Order::Pause, Order::Resume]);
}
