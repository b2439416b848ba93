//! A spin lock in shared memory, which the kernel releases if its holder dies.
//!
//! It is a robust futex that nobody sleeps on, so a release is a plain store. The C library's robust mutex
//! would double the time of a short accumulate.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, compiler_fence};
use std::time::Duration;

/// The kernel puts this in place of a dead holder's id.
const OWNER_DIED: u32 = 1 << 30;
/// A holder soon lets go, unless it has lost its core or is stopped.
const SPINS: u32 = 100;
const YIELDS: u32 = 100;
const NAP: Duration = Duration::from_micros(50);

/// The kernel's `robust_list_head`, which the C library registers for each thread.
#[repr(C)]
struct ListHead {
    first: usize,
    word_offset: isize,
    /// The entry that the thread is just locking or unlocking. The kernel treats it as one of the list.
    pending: usize,
}

thread_local! {
    /// This thread's id, once it is known, and its list, if it has one.
    static THREAD: Cell<(u32, *mut ListHead)> = const { Cell::new((0, std::ptr::null_mut())) };
}

#[cold]
fn find_thread() -> (u32, *mut ListHead) {
    let (mut head, mut len) = (std::ptr::null_mut(), 0usize);
    // SAFETY: the call writes the two variables, or nothing.
    unsafe { libc::syscall(libc::SYS_get_robust_list, 0, &raw mut head, &raw mut len) };
    THREAD.set((rustix::thread::gettid().as_raw_nonzero().get() as u32, head));
    THREAD.get()
}

/// All zeros is a free one.
#[repr(transparent)]
pub(crate) struct RobustLock(AtomicU32);

impl RobustLock {
    /// Until the guard is dropped, the thread must take no other robust lock, or this one would outlast its death.
    #[inline(always)]
    pub fn lock(&self) -> RobustGuard<'_> {
        let (id, head) = match THREAD.get() {
            (0, _) => find_thread(),
            known => known,
        };
        let guard = RobustGuard(self, head);
        guard.set_pending(|offset| {
            self.0
                .as_ptr()
                .addr()
                .wrapping_add_signed(offset.wrapping_neg())
        });
        // Pairs with the Release store in `RobustGuard::drop`.
        if self.0.compare_exchange(0, id, Acquire, Relaxed).is_err() {
            self.contend(id);
        }
        guard
    }

    /// Whoever needs a holder that has died hears of its loss from the links.
    #[cold]
    fn contend(&self, id: u32) {
        let mut tries = 0u32;
        while (self.0.fetch_update(Acquire, Relaxed, |word| {
            [0, OWNER_DIED].contains(&word).then_some(id)
        }))
        .is_err()
        {
            tries = tries.saturating_add(1);
            match tries {
                // Each look takes the line from the holder.
                ..SPINS => (0..tries.min(16)).for_each(|_| std::hint::spin_loop()),
                _ if tries < SPINS + YIELDS => std::thread::yield_now(),
                _ => std::thread::sleep(NAP),
            }
        }
    }
}

pub(crate) struct RobustGuard<'a>(&'a RobustLock, *mut ListHead);

impl RobustGuard<'_> {
    #[inline(always)]
    fn set_pending(&self, entry: impl FnOnce(isize) -> usize) {
        // The kernel looks on this thread's behalf, as a signal handler would.
        compiler_fence(SeqCst);
        if !self.1.is_null() {
            // SAFETY: the head is this thread's, and the C library uses that field only within its own calls.
            unsafe { (&raw mut (*self.1).pending).write_volatile(entry((*self.1).word_offset)) };
        }
        compiler_fence(SeqCst);
    }
}

impl Drop for RobustGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.0.store(0, Release);
        self.set_pending(|_| 0);
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn a_lock_whose_holder_has_ended_can_be_taken() {
        let lock = RobustLock(AtomicU32::new(0));
        std::thread::scope(|scope| {
            scope
                .spawn(|| std::mem::forget(lock.lock()))
                .join()
                .unwrap()
        });
        assert_eq!(lock.0.load(Relaxed), OWNER_DIED);
        drop(lock.lock());
    }

    #[test]
    fn holders_exclude_each_other() {
        let (lock, count) = (RobustLock(AtomicU32::new(0)), AtomicU32::new(0));
        let bump = |_| {
            let _guard = lock.lock();
            count.store(black_box(count.load(Relaxed)) + 1, Relaxed);
        };
        std::thread::scope(|scope| {
            (0..3).for_each(|_| _ = scope.spawn(|| (0..100_000).for_each(bump)))
        });
        assert_eq!(count.load(Relaxed), 300_000);
    }
}
