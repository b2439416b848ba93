//! A lock that costs nothing to a program with one thread.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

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
pub struct ModeLock<T> {
    is_concurrent: AtomicBool,
    held: AtomicBool,
    waiting: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: one guard exists at a time, by the lock or by the promise of `Threading::serialized`.
unsafe impl<T: Send> Sync for ModeLock<T> {}

impl<T> ModeLock<T> {
    pub fn new(threading: Threading, value: T) -> Self {
        Self {
            is_concurrent: AtomicBool::new(threading.concurrent),
            held: AtomicBool::new(false),
            waiting: AtomicU32::new(0),
            value: UnsafeCell::new(value),
        }
    }

    /// Turns locking on. Without it nobody else is in a call, and a thread that starts later sees
    /// the change.
    pub fn make_concurrent(&self) {
        self.is_concurrent.store(true, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn is_concurrent(&self) -> bool {
        self.is_concurrent.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        if !self.acquire() {
            self.wait_and_acquire();
        }
        Guard(self, PhantomData)
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.acquire().then(|| Guard(self, PhantomData))
    }

    /// Takes the lock only if nobody holds it or waits for it.
    #[inline(always)]
    pub fn lock_if_idle(&self) -> Option<Guard<'_, T>> {
        if self.is_concurrent.load(Ordering::Relaxed) {
            let is_wanted =
                self.held.load(Ordering::Relaxed) || self.waiting.load(Ordering::Relaxed) > 0;
            if is_wanted || !self.acquire() {
                return None;
            }
        }
        Some(Guard(self, PhantomData))
    }

    #[inline(always)]
    fn acquire(&self) -> bool {
        // Pairs with the Release store in `Guard::drop`.
        !self.is_concurrent.load(Ordering::Relaxed) || !self.held.swap(true, Ordering::Acquire)
    }

    #[cold]
    fn wait_and_acquire(&self) {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let mut spins = 0;
        while self.held.load(Ordering::Relaxed) || !self.acquire() {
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
pub struct Guard<'a, T>(&'a ModeLock<T>, PhantomData<&'a mut T>);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed mutably.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Pairs with the Acquire swap in `ModeLock::acquire`.
        self.0.held.store(false, Ordering::Release);
    }
}
