//! Sockets whose hang-up tells a peer that this process has ended.
//!
//! A forked child would hold them open and hide that, so it closes its copies.

use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::{descriptors, reserve};

/// A bit for each descriptor, up to the kernel's usual ceiling. Only the words in use take memory.
static OWNED: [AtomicU64; (1 << 20) / 64] = [const { AtomicU64::new(0) }; (1 << 20) / 64];
static WORDS_IN_USE: AtomicUsize = AtomicUsize::new(0);

/// Forks, and sockets that are being made or closed. Each kind waits for the other, since `OWNED` is
/// untrue in the middle of a change.
static FORKS: AtomicUsize = AtomicUsize::new(0);
static CHANGES: AtomicUsize = AtomicUsize::new(0);
/// Bounds those waits: a signal handler may fork in the middle of a change, and another fork handler
/// may need a lock that the changing thread holds.
const PATIENCE: Duration = Duration::from_secs(1);

/// Returns false if the count is not zero by the deadline.
fn await_none(count: &AtomicUsize, deadline: Instant) -> bool {
    while count.load(SeqCst) > 0 {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

fn between_forks<T>(change: impl FnOnce() -> T) -> T {
    let deadline = Instant::now() + PATIENCE;
    let mut is_patient = true;
    CHANGES.fetch_add(1, SeqCst);
    while is_patient && FORKS.load(SeqCst) > 0 {
        CHANGES.fetch_sub(1, SeqCst);
        is_patient = await_none(&FORKS, deadline);
        CHANGES.fetch_add(1, SeqCst);
    }
    let outcome = change();
    CHANGES.fetch_sub(1, SeqCst);
    outcome
}

extern "C" fn begin_fork() {
    FORKS.fetch_add(1, SeqCst);
    await_none(&CHANGES, Instant::now() + PATIENCE);
}

extern "C" fn end_fork() {
    FORKS.fetch_sub(1, SeqCst);
}

extern "C" fn close_in_child() {
    FORKS.store(0, SeqCst);
    CHANGES.store(0, SeqCst);
    for (index, word) in OWNED.iter().enumerate().take(WORDS_IN_USE.load(SeqCst)) {
        let bits = word.swap(0, SeqCst);
        for bit in (0..64).filter(|bit| bits >> bit & 1 != 0) {
            // SAFETY: a forked child may not use the engine, so nothing uses the descriptor again.
            unsafe { libc::close((index * 64 + bit) as i32) };
        }
    }
}

#[derive(Debug)]
pub(crate) struct Socket(ManuallyDrop<OwnedFd>);

impl Socket {
    /// See [`descriptors::open`].
    pub fn open(make: impl FnMut() -> rustix::io::Result<OwnedFd>) -> rustix::io::Result<Self> {
        Self::adopt(|| descriptors::open(make))
    }

    /// For one that is kept only to be given up, and so must free a number that any other can get.
    pub fn open_in_place(
        mut make: impl FnMut() -> rustix::io::Result<OwnedFd>,
    ) -> rustix::io::Result<Self> {
        Self::adopt(|| make().or_else(|_| descriptors::with_hard_limit(|_| make())))
    }

    fn adopt(open: impl FnOnce() -> rustix::io::Result<OwnedFd>) -> rustix::io::Result<Self> {
        static HANDLERS: Once = Once::new();
        HANDLERS.call_once(|| {
            // SAFETY: the handlers are async-signal-safe.
            unsafe { libc::pthread_atfork(Some(begin_fork), Some(end_fork), Some(close_in_child)) };
        });
        between_forks(|| {
            let socket = open()?;
            let number = socket.as_raw_fd() as usize;
            if let Some(word) = OWNED.get(number / 64) {
                WORDS_IN_USE.fetch_max(number / 64 + 1, SeqCst);
                word.fetch_or(1 << (number % 64), SeqCst);
            }
            Ok(Self(ManuallyDrop::new(socket)))
        })
    }

    pub fn number(&self) -> i32 {
        self.0.as_raw_fd()
    }
}

impl AsFd for Socket {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let number = self.number() as usize;
        between_forks(|| {
            if let Some(word) = OWNED.get(number / 64) {
                word.fetch_and(!(1 << (number % 64)), SeqCst);
            }
            // SAFETY: nothing uses the field after this.
            reserve::close(unsafe { ManuallyDrop::take(&mut self.0) })
        })
    }
}
