//! A lock that costs nothing to a program with one thread.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, compiler_fence};

use super::bias::{self, Bias};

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

/// A spin lock for short sections, in which pollers give way to threads that have work.
///
/// With `IS_VISITED`, one further thread may take it even while it is not concurrent. The two sides
/// then each raise a flag and look at the other's, and the visitor pays for both sides' fences. It
/// leaves its flag raised until the owner comes back, and so pays once for any number of visits meanwhile.
///
/// It has its cache lines to itself, so that other threads can read its neighbours at no cost to its holder.
#[repr(align(128))]
pub struct ModeLock<T, const IS_VISITED: bool = false> {
    is_concurrent: AtomicBool,
    held: AtomicBool,
    has_visitor: AtomicBool,
    /// An ordinary lock, which a visit holds, as does whoever changes `has_visitor`.
    door: AtomicBool,
    waiting: AtomicU32,
    bias: Bias,
    value: UnsafeCell<T>,
}

// SAFETY: one guard exists at a time, by the lock or by the promise of `Threading::serialized`.
unsafe impl<T: Send, const IS_VISITED: bool> Sync for ModeLock<T, IS_VISITED> {}

impl<T> ModeLock<T, true> {
    /// As [`ModeLock::lock_if_idle`], for a thread that the promise of `Threading::serialized` does not
    /// cover. Unless the lock is concurrent it needs [`bias::prepare_barrier`].
    pub(crate) fn visit(&self) -> Option<Guard<'_, T>> {
        if self.is_wanted() {
            return None;
        } else if self.is_concurrent.load(Ordering::Acquire) {
            return self.acquire_shared(true).map(|flag| self.guard(flag));
        } else if self.door.swap(true, Ordering::Acquire) {
            return None;
        }
        let visit = self.guard(&self.door);
        // The owner has then stayed out since the last visit.
        if self.has_visitor.load(Ordering::Relaxed) {
            return Some(visit);
        }
        self.has_visitor.store(true, Ordering::Relaxed);
        // The barrier makes a full fence of the compiler's in `acquire`: either that sees the flag, or
        // this sees `held`. The Acquire pairs with the Release store in `Guard::drop`.
        let is_alone =
            bias::barrier() && !self.held.load(Ordering::Acquire) && !self.is_concurrent();
        self.has_visitor.store(is_alone, Ordering::Release);
        is_alone.then_some(visit)
    }
}

impl<T, const IS_VISITED: bool> ModeLock<T, IS_VISITED> {
    pub fn new(threading: Threading, value: T) -> Self {
        Self {
            is_concurrent: AtomicBool::new(threading.concurrent),
            held: AtomicBool::new(false),
            has_visitor: AtomicBool::new(false),
            door: AtomicBool::new(false),
            waiting: AtomicU32::new(0),
            bias: Bias::default(),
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

    /// How often it has gone from one thread to another while it was concurrent, wrapping around.
    pub(crate) fn handovers(&self) -> u32 {
        self.bias.handovers()
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        self.guard(
            (self.acquire(self.is_concurrent(), false)).unwrap_or_else(|| self.wait_and_acquire()),
        )
    }

    /// Takes the lock only if plain stores suffice, so that its caller needs no stack frame.
    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        let flag = match self.is_concurrent() {
            true => self.bias.enter(&self.held),
            false => self.acquire(false, false),
        };
        flag.map(|flag| self.guard(flag))
    }

    /// Takes the lock only if nobody holds it or waits for it.
    #[inline(always)]
    pub fn lock_if_idle(&self) -> Option<Guard<'_, T>> {
        let flag = self.acquire(self.is_concurrent(), true);
        (flag.or_else(|| self.acquire_after_visit())).map(|flag| self.guard(flag))
    }

    /// Lowers the flag of a visitor that has gone, and tries again.
    #[cold]
    fn acquire_after_visit(&self) -> Option<&AtomicBool> {
        // Pairs with the Release store in the visitor's `Guard::drop`.
        if !self.has_visitor.load(Ordering::Relaxed) || self.door.swap(true, Ordering::Acquire) {
            return None;
        }
        self.has_visitor.store(false, Ordering::Release);
        self.door.store(false, Ordering::Release);
        self.acquire(self.is_concurrent(), false)
    }

    #[inline(always)]
    fn guard<'a>(&'a self, flag: &'a AtomicBool) -> Guard<'a, T> {
        Guard(&self.value, flag)
    }

    #[inline(always)]
    fn is_wanted(&self) -> bool {
        self.held.load(Ordering::Relaxed) || self.waiting.load(Ordering::Relaxed) > 0
    }

    /// Returns the flag that it has raised.
    #[inline(always)]
    fn acquire(&self, is_concurrent: bool, gives_way: bool) -> Option<&AtomicBool> {
        if is_concurrent {
            return match self.bias.enter(&self.held) {
                None if !(gives_way && self.is_wanted()) => self.acquire_shared(false),
                flag => flag,
            };
        }
        if IS_VISITED {
            self.held.store(true, Ordering::Relaxed);
            compiler_fence(Ordering::SeqCst);
            // Pairs with the Release stores that lower the flag.
            if self.has_visitor.load(Ordering::Acquire) {
                self.held.store(false, Ordering::Release);
                return None;
            }
        }
        Some(&self.held)
    }

    #[inline(never)]
    fn acquire_shared(&self, is_visitor: bool) -> Option<&AtomicBool> {
        // Pairs with the Release store in `Guard::drop`.
        if self.held.swap(true, Ordering::Acquire) {
            return None;
        } else if self.bias.admits(is_visitor) {
            return Some(&self.held);
        }
        self.held.store(false, Ordering::Release);
        None
    }

    #[cold]
    fn wait_and_acquire(&self) -> &AtomicBool {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let mut spins = 0;
        let flag = loop {
            if !self.held.load(Ordering::Relaxed)
                && let Some(flag) = self
                    .acquire(self.is_concurrent(), false)
                    .or_else(|| self.acquire_after_visit())
            {
                break flag;
            } else if spins < SPINS_BEFORE_YIELD {
                spins += 1;
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        };
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        flag
    }
}

/// The value, and the flag that its holder has raised.
pub struct Guard<'a, T>(&'a UnsafeCell<T>, &'a AtomicBool);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.0.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed mutably.
        unsafe { &mut *self.0.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Pairs with the Acquire of whoever next finds this flag lowered.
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
        if !bias::is_barrier_possible() {
            return eprintln!("SKIPPED: this kernel has no membarrier");
        }
        // SAFETY: only this thread locks it.
        let lock = ModeLock::<u64, true>::new(unsafe { Threading::serialized() }, 0);
        let bump = |count: &mut u64| *count = black_box(*count) + 1;
        let turns = std::thread::scope(|scope| {
            let visitor = scope.spawn(|| {
                bias::prepare_barrier();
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

    #[test]
    fn threads_that_take_the_bias_from_each_other_lose_no_updates() {
        bias::prepare_barrier();
        for _ in 0..100 {
            let lock = ModeLock::<u64>::new(Threading::CONCURRENT, 0);
            let bump = || {
                let mut count = lock.lock();
                *count = black_box(*count) + 1;
            };
            let work = || {
                for _ in 0..4 {
                    (0..10_000).for_each(|_| bump());
                    std::thread::sleep(std::time::Duration::from_micros(100));
                }
            };
            std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)));
            assert_eq!(*lock.lock(), 3 * 4 * 10_000);
        }
    }

    #[test]
    fn a_favoured_thread_cannot_take_the_lock_twice() {
        bias::prepare_barrier();
        let lock = ModeLock::<()>::new(Threading::CONCURRENT, ());
        for _ in 0..20_000 {
            let _guard = lock.lock();
            assert!(lock.try_lock().is_none());
        }
    }
}
