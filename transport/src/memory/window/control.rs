//! The words that guard one process's part of a window: its lock, and the mutex of its accumulates.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

/// Origins wait for the lock in the target's engine, and nobody may take it past them.
const QUEUED: u64 = 1 << 63;
/// The bits below it are then the holder's seat. Otherwise they count the shared holders.
const EXCLUSIVE: u64 = 1 << 62;
const SEATS: usize = 376;
/// A holder of the mutex soon lets go, unless it has lost its core.
const TRIES_BEFORE_SLEEP: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// The number under which one origin takes the lock by loads and stores, so that the target can tell
/// who holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat(u16);

impl Seat {
    /// `None` if there are not so many.
    pub(crate) fn numbered(number: u64) -> Option<Self> {
        (number < SEATS as u64).then_some(Self(number as u16))
    }

    pub(crate) fn number(seat: Option<Self>) -> u64 {
        seat.map_or(SEATS as u64, |seat| seat.0.into())
    }
}

#[repr(C, align(64))]
struct Line<T>(T);

#[repr(C)]
struct Block {
    lock: AtomicU64,
    /// By seat, 1 from before a shared lock is taken until after its release.
    readers: [AtomicU8; SEATS],
    /// How many regions have been detached, and how many of those attached can be mapped.
    regions: Line<[AtomicU64; 2]>,
    /// It is robust, so the kernel releases it when its holder dies.
    updates: Line<UnsafeCell<libc::pthread_mutex_t>>,
}

/// A control block, in the target's memory or in a mapping of that.
#[derive(Clone, Copy)]
pub struct Control(NonNull<Block>);

// SAFETY: the block consists of atomics and a mutex, and its maker keeps it in place.
unsafe impl Send for Control {}
// SAFETY: as above.
unsafe impl Sync for Control {}

/// One look at who holds the lock by loads and stores.
pub(crate) struct Holders(Control, u64);

impl Holders {
    pub fn mode_of(&self, seat: Seat) -> Option<LockMode> {
        if self.1 & !QUEUED == EXCLUSIVE | u64::from(seat.0) {
            return Some(LockMode::Exclusive);
        }
        (self.1 & EXCLUSIVE == 0 && self.0.reader(seat).load(Relaxed) == 1)
            .then_some(LockMode::Shared)
    }
}

fn weight(mode: LockMode, seat: Option<Seat>) -> u64 {
    match mode {
        LockMode::Shared => 1,
        LockMode::Exclusive => EXCLUSIVE | Seat::number(seat),
    }
}

impl Control {
    pub const LEN: usize = size_of::<Block>();
    pub const ALIGN: usize = align_of::<Block>();

    /// # Safety
    /// As for [`Control::at`], but that the bytes are zeros which nobody else uses yet.
    pub unsafe fn create(place: NonNull<u8>) -> Self {
        let mut kind = MaybeUninit::uninit();
        // SAFETY: as the caller promises, and the attributes are initialised before they are used.
        unsafe {
            let control = Self::at(place);
            let codes = [
                libc::pthread_mutexattr_init(kind.as_mut_ptr()),
                libc::pthread_mutexattr_setpshared(kind.as_mut_ptr(), libc::PTHREAD_PROCESS_SHARED),
                libc::pthread_mutexattr_setrobust(kind.as_mut_ptr(), libc::PTHREAD_MUTEX_ROBUST),
                libc::pthread_mutex_init(control.block().updates.0.get(), kind.as_ptr()),
            ];
            assert!(codes == [0; 4], "the C library has no robust mutexes");
            control
        }
    }

    /// # Safety
    /// [`Control::create`] has made a block of the aligned bytes, perhaps in another process, and they
    /// stay mapped while this or a copy of it is used.
    pub unsafe fn at(place: NonNull<u8>) -> Self {
        Self(place.cast())
    }

    #[inline(always)]
    fn block(&self) -> &Block {
        // SAFETY: as the constructor's caller has promised.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    fn reader(&self, seat: Seat) -> &AtomicU8 {
        &self.block().readers[usize::from(seat.0)]
    }

    /// Takes the lock unless it is held in a conflicting mode, or has one of the `barring` bits.
    #[inline(always)]
    fn acquire(self, mode: LockMode, seat: Option<Seat>, barring: u64) -> bool {
        let conflicts = match mode {
            LockMode::Shared => EXCLUSIVE,
            LockMode::Exclusive => !QUEUED,
        };
        let taken =
            |word: u64| (word & (conflicts | barring) == 0).then(|| word + weight(mode, seat));
        // Pairs with the Release in `release`, so that the holder sees the last one's writes.
        self.block()
            .lock
            .fetch_update(Acquire, Relaxed, taken)
            .is_ok()
    }

    /// Returns whether origins wait in the target's engine.
    #[inline(always)]
    fn release(self, mode: LockMode, seat: Option<Seat>) -> bool {
        self.block().lock.fetch_sub(weight(mode, seat), AcqRel) & QUEUED != 0
    }

    #[inline]
    pub fn try_lock(self, mode: LockMode, seat: Seat) -> bool {
        if mode == LockMode::Exclusive {
            return self.acquire(mode, Some(seat), QUEUED);
        } else if self.block().lock.load(Relaxed) & (EXCLUSIVE | QUEUED) != 0 {
            return false;
        }
        self.reader(seat).store(1, Relaxed);
        let is_taken = self.acquire(mode, Some(seat), QUEUED);
        if !is_taken {
            self.reader(seat).store(0, Relaxed);
        }
        is_taken
    }

    /// Undoes [`Control::try_lock`]. If this returns true, the target must be told.
    #[inline]
    #[must_use]
    pub fn unlock(self, mode: LockMode, seat: Seat) -> bool {
        let is_awaited = self.release(mode, Some(seat));
        if mode == LockMode::Shared {
            self.reader(seat).store(0, Relaxed);
        }
        is_awaited
    }

    /// The target's engine takes the lock for an origin.
    pub(crate) fn grant(self, mode: LockMode) -> bool {
        self.acquire(mode, None, 0)
    }

    pub(crate) fn revoke(self, mode: LockMode) {
        self.release(mode, None);
    }

    /// The flag shares the lock's word: a release either sees it, or comes before the next grant.
    pub(crate) fn set_queued(self, is_queued: bool) {
        match is_queued {
            true => self.block().lock.fetch_or(QUEUED, Relaxed),
            false => self.block().lock.fetch_and(!QUEUED, Relaxed),
        };
    }

    pub(crate) fn holders(self) -> Holders {
        Holders(self, self.block().lock.load(Acquire))
    }

    /// What an origin has learnt of the regions holds until this changes.
    #[inline]
    pub fn detachments(self) -> u64 {
        self.block().regions.0[0].load(Acquire)
    }

    #[inline]
    pub fn has_mappable_regions(self) -> bool {
        self.block().regions.0[1].load(Acquire) > 0
    }

    /// Only the target writes these. The program's own synchronisation orders them before any access.
    pub(super) fn count_regions(self, detached: u64, mappable: i64) {
        let [detachments, all_mappable] = &self.block().regions.0;
        detachments.fetch_add(detached, Release);
        all_mappable.fetch_add(mappable as u64, Release);
    }

    /// Every accumulate holds it, whatever its length and path. A processor's atomic would be atomic
    /// only against others of its kind.
    #[inline]
    pub(crate) fn lock_updates(self) -> UpdateGuard {
        let mutex = self.block().updates.0.get();
        // SAFETY: the mutex is initialised, and no holder takes it again.
        unsafe {
            let mut code = libc::pthread_mutex_trylock(mutex);
            if code != 0 {
                code = contend(mutex, code);
            }
            assert!(code == 0, "a window's control block has been overwritten");
        }
        UpdateGuard(self, PhantomData)
    }
}

/// # Safety
/// The mutex is robust, and trying it has given `code`.
#[cold]
unsafe fn contend(mutex: *mut libc::pthread_mutex_t, mut code: i32) -> i32 {
    // SAFETY: as the caller promises.
    unsafe {
        for tries in 0..=TRIES_BEFORE_SLEEP {
            if code != libc::EBUSY {
                break;
            }
            // Each try takes the line from the holder.
            (0..tries.min(8) + 1).for_each(|_| std::hint::spin_loop());
            code = match tries {
                TRIES_BEFORE_SLEEP => libc::pthread_mutex_lock(mutex),
                _ => libc::pthread_mutex_trylock(mutex),
            };
        }
        match code {
            // Whoever needs that process hears of its loss from the links.
            libc::EOWNERDEAD => libc::pthread_mutex_consistent(mutex),
            _ => code,
        }
    }
}

/// It stays on the thread that has taken the mutex.
pub(crate) struct UpdateGuard(Control, PhantomData<*const ()>);

impl Drop for UpdateGuard {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this thread holds the mutex.
        unsafe { libc::pthread_mutex_unlock(self.0.block().updates.0.get()) };
    }
}
