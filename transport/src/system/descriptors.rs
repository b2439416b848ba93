//! Keeps the engine's descriptors out of the program's way.
//!
//! `select` takes only numbers below 1024, so ours lie above, except for a few that are made at the
//! start. The soft limit is the program's own allowance, which its children inherit. Where it leaves
//! too little room up there, it is raised for the instant in which a descriptor is made, which stays
//! valid beyond it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Once, mpsc};
use std::time::Duration;

use rustix::io::{Errno, Result, fcntl_dupfd_cloexec};
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

const BEYOND_SELECT: u64 = libc::FD_SETSIZE as u64;
/// Going above a higher soft limit would inflate the kernel's table, which every fork copies.
const HIGHEST_FLOOR: u64 = 8192;
/// The size of the kernel's table at first. Lower numbers cost the program little.
const FIRST_TABLE: u64 = 64;
/// Lets a thread that is about to make a system call get past the kernel's check of the limit.
const HEAD_START: Duration = Duration::from_micros(50);

/// While the table grows, until the first peer needs a descriptor.
static MAY_STAY_LOW: AtomicBool = AtomicBool::new(false);

/// The program's soft limit while a thread has raised it, and otherwise `NOT_RAISED`. It is a lock too.
static RAISED_FROM: AtomicU64 = AtomicU64::new(NOT_RAISED);
const NOT_RAISED: u64 = u64::MAX;
/// The lock is taken, and the limit is still the program's.
const ABOUT_TO_RAISE: u64 = u64::MAX - 1;

/// Linux has no unlimited number of descriptors.
fn limits() -> (u64, u64) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    (current.unwrap_or(0), maximum.unwrap_or(0))
}

/// No descriptor of this process can have this number or a higher one.
pub(crate) fn ceiling() -> u64 {
    limits().1
}

/// Returns the limits that it has replaced.
fn set_limits(soft: u64, hard: u64) -> Result<Rlimit> {
    let (current, maximum) = (Some(soft), Some(hard));
    prlimit(None, Resource::Nofile, Rlimit { current, maximum })
}

extern "C" fn restore_in_child() {
    let soft = RAISED_FROM.swap(NOT_RAISED, SeqCst);
    if soft < ABOUT_TO_RAISE {
        let _ = set_limits(soft, ceiling());
    }
}

/// Runs `work`, which must not block, with the hard limit in force. It gets the program's soft limit.
pub(super) fn with_hard_limit<T>(work: impl FnOnce(u64) -> T) -> T {
    static HANDLER: Once = Once::new();
    // SAFETY: the handler is async-signal-safe.
    HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(restore_in_child)) });
    while (RAISED_FROM.compare_exchange(NOT_RAISED, ABOUT_TO_RAISE, SeqCst, SeqCst)).is_err() {
        std::thread::yield_now();
    }
    let (soft, hard) = limits();
    // No program asks for one less, so a change that another thread makes meanwhile shows, and stays.
    let raised = hard.saturating_sub(1);
    RAISED_FROM.store(soft, SeqCst);
    let before = (soft < raised).then(|| set_limits(raised, hard));
    let outcome = work(soft);
    if let Some(Ok(before)) = before
        && let Ok(meanwhile) = prlimit(None, Resource::Nofile, before)
        && meanwhile.current != Some(raised)
    {
        let _ = prlimit(None, Resource::Nofile, meanwhile);
    }
    RAISED_FROM.store(NOT_RAISED, SeqCst);
    outcome
}

fn copy_above(descriptor: impl AsFd, floor: u64) -> Option<OwnedFd> {
    fcntl_dupfd_cloexec(descriptor, floor as i32).ok()
}

/// In a process with threads the kernel takes many milliseconds to enlarge the table, so a thread of
/// its own waits for that. If this fails, the first descriptor that is lifted does.
fn grow_table(soft: u64) {
    let (announce, started) = mpsc::channel();
    let grow = move || {
        MAY_STAY_LOW.store(true, SeqCst);
        let _ = announce.send(());
        drop(copy_above(io::stderr(), BEYOND_SELECT));
        MAY_STAY_LOW.store(false, SeqCst);
    };
    let start = || super::spawn("rucx-table", grow).is_ok() && started.recv().is_ok();
    match soft > BEYOND_SELECT {
        true => _ = start(),
        false => _ = with_hard_limit(|_| start().then(|| std::thread::sleep(HEAD_START))),
    }
}

/// From here on every descriptor is lifted, so that peers take none of the program's numbers.
pub(crate) fn end_start_up() {
    MAY_STAY_LOW.store(false, SeqCst);
}

/// For a caller that has the hard limit in force. Without room above, the descriptor stays where it is.
fn lift_beyond_limit(descriptor: OwnedFd, soft: u64) -> OwnedFd {
    let above_limit = (BEYOND_SELECT + 1..=HIGHEST_FLOOR).contains(&soft);
    let floors = above_limit.then_some(soft).into_iter();
    (floors.chain([BEYOND_SELECT]))
        .filter(|&floor| (descriptor.as_raw_fd() as u64) < floor)
        .find_map(|floor| copy_above(&descriptor, floor))
        .unwrap_or(descriptor)
}

fn lift(descriptor: OwnedFd) -> OwnedFd {
    static GROWTH: Once = Once::new();
    let (number, (soft, hard)) = (descriptor.as_raw_fd() as u64, limits());
    if hard <= BEYOND_SELECT + 1 {
        return descriptor;
    }
    GROWTH.call_once(|| grow_table(soft));
    if number < FIRST_TABLE && MAY_STAY_LOW.load(SeqCst) {
        return descriptor;
    }
    let descriptor = match number < BEYOND_SELECT {
        true => copy_above(&descriptor, BEYOND_SELECT).unwrap_or(descriptor),
        false => descriptor,
    };
    // Half of what the soft limit allows above `select`'s range stays the program's.
    let ours = BEYOND_SELECT..BEYOND_SELECT.midpoint(soft);
    match soft == hard || ours.contains(&(descriptor.as_raw_fd() as u64)) {
        true => descriptor,
        false => with_hard_limit(|soft| lift_beyond_limit(descriptor, soft)),
    }
}

/// Makes a descriptor that is to last. `make` must not block, and runs again if the program has used
/// up its soft limit. So `MFILE` means the hard one.
pub(crate) fn open(mut make: impl FnMut() -> Result<OwnedFd>) -> Result<OwnedFd> {
    match make() {
        Ok(made) => Ok(lift(made)),
        Err(Errno::MFILE) => with_hard_limit(|soft| Ok(lift_beyond_limit(make()?, soft))),
        Err(cause) => Err(cause),
    }
}

/// The same for one that is closed again at once, and so may lie anywhere.
pub fn open_briefly<T>(mut make: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match make() {
        Err(cause) if cause.raw_os_error() == Some(libc::EMFILE) => with_hard_limit(|_| make()),
        other => other,
    }
}
