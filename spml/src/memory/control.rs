//! The start of a PE's backing file: all of it that peers map at start-up.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, compiler_fence};

/// Static data is accounted for in pieces of this size, the smallest that a page has.
pub const GRANULE: usize = 4096;

/// The granules that hold some bytes at these positions in the static data.
pub fn granules(positions: &Range<usize>) -> Range<usize> {
    positions.start / GRANULE..positions.end.div_ceil(GRANULE)
}

/// Two lines, since processors fetch lines in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Padded<T>(pub T);

/// All zeros is its first state.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    /// One more than the round of that barrier in which the owner sleeps, or 0.
    pub sleeping_round: Padded<AtomicU32>,
    pub watchpoint: Padded<Watchpoint>,
    pub epoch: Padded<Epoch>,
    /// Some granule may be wanted.
    pub has_requests: AtomicBool,
    /// Some PE has a pointer to the owner's memory.
    pub has_pointers: AtomicBool,
    /// For each round of the barrier of all PEs, the number of the last barrier to reach it.
    /// They come last, since a load of a word 4 KiB from a flag would wait for the store to that.
    pub barrier_flags: [Padded<AtomicU64>; u32::BITS as usize],
}

/// Writes elsewhere are slower while a PE sleeps, so a stream of them wakes it too.
const TOLERATED_WRITES: u32 = 64;

/// The symmetric memory on which a PE's threads sleep.
#[derive(Default)]
#[repr(C)]
pub struct Watchpoint {
    /// 0 if none does, or it has been woken. Otherwise one more than the writes elsewhere that it can take.
    allowance: AtomicU32,
    /// As the bits of a `Place`.
    start: AtomicU64,
    end: AtomicU64,
}

impl Watchpoint {
    /// With `widens` it goes on watching what it did before.
    pub fn arm(&self, mut places: Range<u64>, widens: bool) {
        if widens {
            places.start = places.start.min(self.start.load(Relaxed));
            places.end = places.end.max(self.end.load(Relaxed));
        }
        self.start.store(places.start, Relaxed);
        self.end.store(places.end, Relaxed);
        self.allowance.store(TOLERATED_WRITES + 1, SeqCst);
    }

    pub fn disarm(&self) {
        self.allowance.store(0, Relaxed);
    }

    /// For the moment after a store.
    #[inline(always)]
    pub fn is_armed(&self) -> bool {
        compiler_fence(SeqCst);
        self.allowance.load(Relaxed) != 0
    }

    /// Returns true to the one writer that has to wake the sleepers.
    pub fn is_hit_by(&self, written: Range<u64>) -> bool {
        let mut left = None;
        // The Acquire pairs with the last store in `arm`.
        let counted = self.allowance.fetch_update(Relaxed, Acquire, |allowance| {
            let is_watched =
                written.start < self.end.load(Relaxed) && self.start.load(Relaxed) < written.end;
            left = (allowance.checked_sub(1)).map(|left| if is_watched { 0 } else { left });
            left
        });
        counted.is_ok() && left == Some(0)
    }
}

/// Changes whenever a granule stops being shared. Peers stamp the granules that they have found shared
/// with it.
#[derive(Default)]
#[repr(transparent)]
pub struct Epoch(AtomicU8);

impl Epoch {
    #[inline(always)]
    pub fn current(&self) -> u8 {
        // Pairs with the Release in `advance`.
        self.0.load(Acquire)
    }

    /// `None` once the epochs have run out, after which peers look at each granule that they access.
    pub fn stamp(&self) -> Option<u8> {
        Some(self.current()).filter(|&epoch| epoch != u8::MAX)
    }

    /// The first call ends the epoch 0, which stands for no stamp.
    pub(super) fn advance(&self) {
        let _ = (self.0).fetch_update(Release, Relaxed, |epoch| epoch.checked_add(1));
    }
}

const UNTOUCHED: u8 = 0;
/// One access does not repay a move.
const TOUCHED: u8 = 1;
const WANTED: u8 = 2;
const SHARED: u8 = 3;
const REFUSED: u8 = 4;

/// Where a granule of the owner's static data lies. One that is shared stays so, unless the program
/// maps something else there.
#[repr(transparent)]
pub struct Sharing(AtomicU8);

impl Sharing {
    pub fn is_shared(&self) -> bool {
        // Pairs with the Release in `set_shared`.
        self.0.load(Acquire) == SHARED
    }

    pub fn is_wanted(&self) -> bool {
        self.0.load(Relaxed) == WANTED
    }

    pub fn is_refused(&self) -> bool {
        self.0.load(Relaxed) == REFUSED
    }

    fn change(&self, next: impl FnMut(u8) -> Option<u8>) -> Result<u8, u8> {
        self.0.fetch_update(Relaxed, Relaxed, next)
    }

    /// Counts an access by frames, and returns whether that has made it wanted.
    pub fn touch(&self) -> bool {
        let next = |state| match state {
            UNTOUCHED => Some(TOUCHED),
            TOUCHED => Some(WANTED),
            _ => None,
        };
        self.change(next) == Ok(TOUCHED)
    }

    pub fn want(&self) {
        let _ = self.change(|state| (state != SHARED).then_some(WANTED));
    }

    pub fn want_if_refused(&self) {
        let _ = self.change(|state| (state == REFUSED).then_some(WANTED));
    }

    pub(super) fn refuse_if_wanted(&self) {
        let _ = self.change(|state| (state == WANTED).then_some(REFUSED));
    }

    /// Returns whether it was shared.
    pub(super) fn withdraw(&self) -> bool {
        self.change(|state| (state == SHARED).then_some(UNTOUCHED))
            .is_ok()
    }

    pub(super) fn set_shared(&self) {
        self.0.store(SHARED, Release);
    }
}
