//! The words that guard one process's part of a window: its lock, and the mutex of its accumulates.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

use crate::sys::robust::{RobustGuard, RobustLock};

/// Origins wait for the lock in the target's engine, and nobody may take it past them.
const QUEUED: u64 = 1 << 63;
/// The bits below it are then the holder's seat. Otherwise they count the shared holders.
const EXCLUSIVE: u64 = 1 << 62;
const SEATS: usize = 376;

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
    updates: Line<RobustLock>,
}

/// A control block, in the target's memory or in a mapping of that.
#[derive(Clone, Copy)]
pub struct Control(NonNull<Block>);

// SAFETY: the block consists of atomics, and its maker keeps it in place.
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
    /// The bytes are aligned, have started as zeros, and are used only as a control block, perhaps by other
    /// processes too. They stay mapped while this or a copy of it is used.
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
    #[inline(always)]
    pub(crate) fn lock_updates(&self) -> UpdateGuard<'_> {
        self.block().updates.0.lock()
    }
}

pub(crate) type UpdateGuard<'a> = RobustGuard<'a>;
