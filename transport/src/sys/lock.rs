//! A lock that costs nothing to a program with one thread.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

/// Spins before a waiter yields, in case the holder was preempted on the waiter's own core.
const SPINS_BEFORE_YIELD: u32 = 100;

/// Whether calls may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threading {
    concurrent: bool,
}

impl Threading {
    /// Any thread may call at any time.
    pub const CONCURRENT: Self = Self { concurrent: true };

    /// No locking.
    ///
    /// # Safety
    /// Every call on whatever is built with this mode must happen before the next one, and a
    /// [`ModeLock`] must not be locked again while its guard lives.
    pub unsafe fn serialized() -> Self {
        Self { concurrent: false }
    }

    #[inline]
    pub fn is_concurrent(self) -> bool {
        self.concurrent
    }
}

/// Whether the kernel has the barrier that [`ModeLock::visit`] needs unless the lock is concurrent.
pub(crate) fn are_visits_possible() -> bool {
    membarrier_query().contains_command(MembarrierCommand::PrivateExpedited)
}

/// Comes before the first visit. It can take milliseconds.
pub(crate) fn prepare_visits() {
    // Without the barrier this fails, and is not needed.
    let _ = membarrier(MembarrierCommand::RegisterPrivateExpedited);
}

/// A spin lock for short sections, in which pollers give way to threads that have work.
///
/// With `IS_VISITED`, one further thread may take it even while it is not concurrent. The two sides
/// then each raise a flag and look at the other's, and the visitor pays for both sides' fences.
pub struct ModeLock<T, const IS_VISITED: bool = false> {
    is_concurrent: AtomicBool,
    held: AtomicBool,
    has_visitor: AtomicBool,
    waiting: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: one guard or visit exists at a time, by the lock or by the promise of `Threading::serialized`.
unsafe impl<T: Send, const IS_VISITED: bool> Sync for ModeLock<T, IS_VISITED> {}

impl<T> ModeLock<T, true> {
    /// As [`ModeLock::lock_if_idle`], for a thread that the promise of `Threading::serialized` does not
    /// cover.
    pub(crate) fn visit(&self) -> Option<Visit<'_, T>> {
        if self.is_wanted() {
            return None;
        }
        let is_concurrent = self.is_concurrent.load(Ordering::Acquire);
        let flag = match is_concurrent {
            true => &self.held,
            false => &self.has_visitor,
        };
        if flag.swap(true, Ordering::Acquire) {
            return None;
        }
        let visit = Visit(self, flag, PhantomData);
        // The barrier makes a full fence of the compiler's in `acquire`: either that sees the flag, or
        // this sees `held`. The Acquire pairs with the Release store in `Guard::drop`.
        let is_alone = is_concurrent
            || membarrier(MembarrierCommand::PrivateExpedited).is_ok()
                && !self.held.load(Ordering::Acquire)
                && !self.is_concurrent();
        is_alone.then_some(visit)
    }
}

impl<T, const IS_VISITED: bool> ModeLock<T, IS_VISITED> {
    pub fn new(threading: Threading, value: T) -> Self {
        Self {
            is_concurrent: AtomicBool::new(threading.concurrent),
            held: AtomicBool::new(false),
            has_visitor: AtomicBool::new(false),
            waiting: AtomicU32::new(0),
            value: UnsafeCell::new(value),
        }
    }

    /// Turns locking on. Without it nobody but a visitor is in a call, and a thread that starts
    /// later sees the change.
    pub fn make_concurrent(&self) {
        let _alone = self.lock();
        // Pairs with the Acquire load in `visit`, which then also sees `held`.
        self.is_concurrent.store(true, Ordering::Release);
    }

    #[inline(always)]
    pub fn is_concurrent(&self) -> bool {
        self.is_concurrent.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T, IS_VISITED> {
        if !self.acquire(self.is_concurrent()) {
            self.wait_and_acquire();
        }
        Guard(self, PhantomData)
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T, IS_VISITED>> {
        self.acquire(self.is_concurrent())
            .then(|| Guard(self, PhantomData))
    }

    /// Takes the lock only if nobody holds it or waits for it.
    #[inline(always)]
    pub fn lock_if_idle(&self) -> Option<Guard<'_, T, IS_VISITED>> {
        let is_concurrent = self.is_concurrent();
        let is_taken = !(is_concurrent && self.is_wanted()) && self.acquire(is_concurrent);
        is_taken.then(|| Guard(self, PhantomData))
    }

    #[inline(always)]
    fn is_wanted(&self) -> bool {
        self.held.load(Ordering::Relaxed) || self.waiting.load(Ordering::Relaxed) > 0
    }

    #[inline(always)]
    fn acquire(&self, is_concurrent: bool) -> bool {
        if is_concurrent {
            // Pairs with the Release stores in `Guard::drop` and `Visit::drop`.
            return !self.held.swap(true, Ordering::Acquire);
        }
        if IS_VISITED {
            self.held.store(true, Ordering::Relaxed);
            compiler_fence(Ordering::SeqCst);
            // Pairs with the Release store in `Visit::drop`.
            if self.has_visitor.load(Ordering::Acquire) {
                self.held.store(false, Ordering::Release);
                return false;
            }
        }
        true
    }

    #[cold]
    fn wait_and_acquire(&self) {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let mut spins = 0;
        while self.held.load(Ordering::Relaxed) || !self.acquire(self.is_concurrent()) {
            if spins < SPINS_BEFORE_YIELD {
                spins += 1;
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        }
        self.waiting.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The marker lets threads share a guard only if they may share a `T`.
pub struct Guard<'a, T, const IS_VISITED: bool>(
    &'a ModeLock<T, IS_VISITED>,
    PhantomData<&'a mut T>,
);

impl<T, const IS_VISITED: bool> Deref for Guard<'_, T, IS_VISITED> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T, const IS_VISITED: bool> DerefMut for Guard<'_, T, IS_VISITED> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed mutably.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T, const IS_VISITED: bool> Drop for Guard<'_, T, IS_VISITED> {
    #[inline(always)]
    fn drop(&mut self) {
        // Pairs with the Acquire swap in `ModeLock::acquire`.
        self.0.held.store(false, Ordering::Release);
    }
}

/// A visitor's guard, with the flag that it has raised.
pub(crate) struct Visit<'a, T>(
    &'a ModeLock<T, true>,
    &'a AtomicBool,
    PhantomData<&'a mut T>,
);

impl<T> Deref for Visit<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: `visit` hands this out only if no guard exists, and none is made until it is dropped.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Visit<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and it is borrowed mutably.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Visit<'_, T> {
    fn drop(&mut self) {
        // Pairs with the Acquire swap and load in `ModeLock::acquire`.
        self.1.store(false, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn a_visitor_and_the_owner_lose_none_of_each_others_updates() {
        const VISITS: u64 = 2000;
        if !are_visits_possible() {
            return eprintln!("SKIPPED: this kernel has no membarrier");
        }
        // SAFETY: only this thread locks it.
        let lock = ModeLock::<u64, true>::new(unsafe { Threading::serialized() }, 0);
        let bump = |count: &mut u64| *count = black_box(*count) + 1;
        let turns = std::thread::scope(|scope| {
            let visitor = scope.spawn(|| {
                prepare_visits();
                for _ in 0..VISITS {
                    let mut attempts = std::iter::repeat_with(|| lock.visit());
                    bump(&mut attempts.find_map(|visit| visit).unwrap());
                }
            });
            let mut turns = 0;
            while !visitor.is_finished() {
                let mut count = lock.lock();
                bump(&mut count);
                turns += 1;
                let is_half_done = *count - turns > VISITS / 2;
                drop(count);
                if is_half_done {
                    lock.make_concurrent();
                }
                (0..turns % 16).for_each(|_| std::hint::spin_loop());
            }
            turns
        });
        assert_eq!(*lock.lock(), turns + VISITS);
    }
}
