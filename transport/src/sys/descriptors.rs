//! Keeps the engine's descriptors out of the program's way.
//!
//! `select` takes only numbers below 1024, so ours lie above, except for those of the
//! `reserve`. The soft limit is the program's own allowance, which its children inherit. Where it leaves
//! too little room up there, it is raised for the instant in which a descriptor is made, which stays
//! valid beyond it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::{Errno, Result, fcntl_dupfd_cloexec};
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use super::reserve::{self, Reserve};

const BEYOND_SELECT: u64 = libc::FD_SETSIZE as u64;
/// Going above a higher soft limit would inflate the kernel's table, which every fork copies.
const HIGHEST_FLOOR: u64 = 8192;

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

/// Whether descriptors can lie beyond `select`'s range.
fn has_room_above() -> bool {
    ceiling() > BEYOND_SELECT + 1
}

/// Sets low numbers aside for as long as the result lives, unless all descriptors must be low.
pub(crate) fn reserve() -> Reserve {
    Reserve::hold(has_room_above())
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

fn copy_above(descriptor: &OwnedFd, floor: u64) -> Option<OwnedFd> {
    fcntl_dupfd_cloexec(descriptor, floor as i32).ok()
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
    let (number, (soft, hard)) = (descriptor.as_raw_fd() as u64, limits());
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

/// Has the kernel enlarge its table now, if so many peers may outgrow the reserve. That takes about 10 ms, which
/// a job's processes spend together at the start. Later each would stop all the others in its own turn.
pub fn prepare_for_peers(peers: usize) {
    // A failure only leaves it for later.
    if peers > reserve::PEERS
        && has_room_above()
        && let Ok(any) = eventfd(0, EventfdFlags::CLOEXEC)
    {
        drop(lift(any));
    }
}

/// Makes a descriptor that is to last. `make` must not block, and runs again if the program has used
/// up its soft limit. So `MFILE` means the hard one.
pub(crate) fn open(mut make: impl FnMut() -> Result<OwnedFd>) -> Result<OwnedFd> {
    match make() {
        Ok(made) if !has_room_above() => Ok(made),
        Ok(made) => Ok(reserve::place(made).unwrap_or_else(lift)),
        Err(Errno::MFILE) => with_hard_limit(|soft| Ok(lift_beyond_limit(make()?, soft))),
        Err(cause) => Err(cause),
    }
}

/// Moves a descriptor that is to last out of the program's way.
pub fn open_lasting(file: impl AsFd) -> io::Result<OwnedFd> {
    Ok(open(|| fcntl_dupfd_cloexec(&file, 0))?)
}

/// Makes a descriptor that is closed again at once, and so may lie anywhere. `make` runs again if the
/// program has used up its soft limit.
pub fn open_briefly<T>(mut make: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match make() {
        Err(cause) if cause.raw_os_error() == Some(libc::EMFILE) => with_hard_limit(|_| make()),
        other => other,
    }
}
