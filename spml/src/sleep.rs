//! Waking a PE whose wait a direct store has ended. The engine sees nothing of such a store.
//!
//! A sleeper says in its [`Control`](crate::memory::control::Control) what it waits for, and then looks
//! once more. A writer looks there after its store. Neither pays for a full fence against the other, so
//! once in a long while both miss, and the sleeper takes its short sleep to the end.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, compiler_fence, fence};
use std::sync::{Mutex, PoisonError};

use crate::direct::Mapped;
use crate::job::Job;
use crate::stall::Awaited;

/// Writes elsewhere are slower while a PE sleeps, so a stream of them wakes it too.
const TOLERATED_WRITES: u32 = 64;

/// The symmetric memory on which a PE's threads sleep.
#[derive(Default)]
#[repr(C)]
pub struct Watchpoint {
    /// 0 if none does, or it has been woken. Otherwise one more than the writes elsewhere that it can take.
    patience: AtomicU32,
    /// By [`Job::place_of`].
    start: AtomicU64,
    end: AtomicU64,
}

impl Watchpoint {
    /// For the moment after a store.
    #[inline(always)]
    pub fn is_armed(&self) -> bool {
        compiler_fence(SeqCst);
        self.patience.load(Relaxed) != 0
    }

    /// Returns true to the one writer that has to wake the sleepers.
    fn is_hit_by(&self, written: Range<u64>) -> bool {
        let next = |patience: u32| {
            let is_watched =
                written.start < self.end.load(Relaxed) && self.start.load(Relaxed) < written.end;
            (patience.checked_sub(1)).map(|left| if is_watched { 0 } else { left })
        };
        let mut left = None;
        // The Acquire pairs with the store in `Job::announce_sleep`.
        let counted = self.patience.fetch_update(Relaxed, Acquire, |patience| {
            left = next(patience);
            left
        });
        counted.is_ok() && left == Some(0)
    }
}

/// How many of this PE's threads have armed its watchpoint.
#[derive(Default)]
pub struct Sleepers(Mutex<u32>);

/// While it lives, peers know that this thread may be asleep.
pub enum Announcement<'a> {
    Words(&'a Watchpoint, &'a Sleepers),
    Barrier(&'a AtomicU32),
}

impl Drop for Announcement<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        match self {
            Self::Words(watchpoint, Sleepers(count)) => {
                let mut count = count.lock().unwrap_or_else(PoisonError::into_inner);
                *count -= 1;
                if *count == 0 {
                    watchpoint.patience.store(0, Relaxed);
                }
            }
            Self::Barrier(sleeping_round) => sleeping_round.store(0, Relaxed),
        }
    }
}

impl Job {
    /// Names symmetric bytes in a way that all PEs agree on.
    fn place_of(&self, address: usize, len: usize) -> Option<Range<u64>> {
        let (index, offset) = self.segment_of(address, 0)?;
        let start = (index as u64) << 56 | offset as u64;
        Some(start..start + len as u64)
    }

    /// Whether the wait may be ended by something that wakes nobody: a store through a pointer, RDMA, or
    /// another thread's store to private memory.
    pub fn can_end_unnoticed(&self, awaited: Awaited) -> bool {
        let Awaited::Words(words) = awaited else {
            return false;
        };
        self.has_rdma
            || self.control.has_pointers.load(Relaxed)
            || self.segment_of(words.span().start, 0).is_none()
    }

    /// The caller has to look once more before it sleeps.
    #[cold]
    pub fn announce_sleep(&self, awaited: Awaited) -> Option<Announcement<'_>> {
        let announcement = match awaited {
            Awaited::Words(words) => {
                let mut watched = self.place_of(words.span().start, words.span().len())?;
                let watchpoint = &self.control.watchpoint.0;
                let mut count = (self.sleepers.0.lock()).unwrap_or_else(PoisonError::into_inner);
                if *count > 0 {
                    watched.start = watched.start.min(watchpoint.start.load(Relaxed));
                    watched.end = watched.end.max(watchpoint.end.load(Relaxed));
                }
                *count += 1;
                watchpoint.start.store(watched.start, Relaxed);
                watchpoint.end.store(watched.end, Relaxed);
                watchpoint.patience.store(TOLERATED_WRITES + 1, SeqCst);
                Announcement::Words(watchpoint, &self.sleepers)
            }
            Awaited::Barrier(_, round) => {
                let sleeping_round = &self.control.sleeping_round.0;
                sleeping_round.store(round + 1, Relaxed);
                Announcement::Barrier(sleeping_round)
            }
            Awaited::Operation(_) => return None,
        };
        fence(SeqCst);
        Some(announcement)
    }

    /// For the writer of `len` bytes at `address` on a PE whose watchpoint is armed.
    #[cold]
    pub fn wake_watcher(&self, pe: &Mapped, address: usize, len: usize) {
        if (self.place_of(address, len))
            .is_some_and(|written| pe.control.watchpoint.0.is_hit_by(written))
        {
            self.wake_socket.wake(pe.socket);
        }
    }
}
