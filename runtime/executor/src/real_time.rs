//! What keeps a thread on time on Linux: priority, a processor of its own, memory that stays in
//! RAM, and sleeps that end at an absolute deadline.

use std::time::Duration;
use std::{io, mem, ptr, thread};

/// The control thread's `SCHED_FIFO` priority. It is just under that of threaded interrupts, which
/// bring the robot's packets.
const PRIORITY: i32 = 49;
/// How to get that priority.
pub const PRIORITY_FIX: &str = "allow it with `LimitRTPRIO=49` in a systemd unit or \
     `USER - rtprio 49` in /etc/security/limits.conf";
/// How to get locked memory.
pub const MEMORY_FIX: &str = "allow it with `LimitMEMLOCK=infinity` in a systemd unit or \
     `USER - memlock unlimited` in /etc/security/limits.conf";

/// Runs the calling thread before all ordinary ones.
pub fn take_priority() -> io::Result<()> {
    let parameters = libc::sched_param { sched_priority: PRIORITY };
    // SAFETY: the parameters outlive the call, and thread 0 is the caller.
    checked(unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &parameters) })
}

/// Whether [`take_priority`] would work, without changing the calling thread.
pub fn probe_priority() -> io::Result<()> {
    thread::Builder::new().spawn(take_priority)?.join().expect("a system call does not panic")
}

/// The processors that the calling thread may run on, in order.
pub fn allowed_cpus() -> Vec<usize> {
    // SAFETY: zeros are the empty set, its true size is passed, and every index is within it.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

/// Keeps the calling thread on one processor.
pub fn pin(cpu: usize) -> io::Result<()> {
    if cpu >= libc::CPU_SETSIZE as usize {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // SAFETY: zeros are the empty set, its true size is passed, and `cpu` is within it.
    checked(unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    })
}

/// Keeps all that the process has mapped so far in RAM. Later mappings are left out: locking those
/// too would turn the limit on locked memory into failed allocations in the middle of a run.
pub fn lock_memory() -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::mlockall(libc::MCL_CURRENT) })
}

/// The time on the clock that [`sleep_until`] uses.
pub fn monotonic() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` outlives the call, which cannot fail for this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Sleeps until an instant, so that being preempted just before the call adds no delay.
pub fn sleep_until(deadline: Duration) {
    let until =
        libc::timespec { tv_sec: deadline.as_secs() as _, tv_nsec: deadline.subsec_nanos() as _ };
    let (clock, absolute) = (libc::CLOCK_MONOTONIC, libc::TIMER_ABSTIME);
    // SAFETY: `until` outlives the call, and an absolute sleep reports no remainder.
    while unsafe { libc::clock_nanosleep(clock, absolute, &until, ptr::null_mut()) } == libc::EINTR
    {
    }
}

fn checked(status: libc::c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
