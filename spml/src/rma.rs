//! Puts, gets and atomics that `direct` cannot serve: by frames, to memory that has yet to be mapped,
//! in a further range of static data, or wrong.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use rucx::raw::{
    Atomic, AtomicOp, Block, BlockMut, MappedRange, Scope, Started, Status, Token, Width,
};
use rucx_ompi::process;

use crate::counters;
use crate::memory::segments::Place;
use crate::neighbor::Need;
use crate::pes::{Pe, Pes};
use crate::progress::Progress;
use crate::stall::ANY_ROUTINE;

/// Nonblocking accesses that may wait in the engine before a quiet makes room.
const MAX_DETACHED: u32 = 16 << 10;

/// When a call returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completion {
    /// Once its local buffer is done with.
    Local,
    /// At once; a quiet completes it.
    Deferred,
}

#[inline(always)]
pub fn width(len: usize) -> Width {
    match len {
        4 => Width::Bits32,
        _ => Width::Bits64,
    }
}

/// An operation on a word of `len` bytes.
#[inline(always)]
pub fn atomic(op: AtomicOp, len: usize, operand: u64, expected: u64) -> Atomic {
    Atomic {
        op,
        width: width(len),
        operand,
        expected,
    }
}

/// Whether accesses have gone through the engine that no quiet has completed. It has two bits for those
/// since the last quiet began, two for those before it, and above them that quiet's number.
#[derive(Default)]
struct Unflushed(AtomicU64);

impl Unflushed {
    const ANY: u64 = 0b01;
    /// A later store could overtake such an access.
    const TO_NEIGHBOR: u64 = 0b10;
    const EARLIER_SHIFT: u32 = 2;
    const EARLIER: u64 = 0b11 << Self::EARLIER_SHIFT;
    const QUIET: u64 = 1 << 4;

    #[inline(always)]
    fn has(&self, kind: u64) -> bool {
        self.0.load(Acquire) & (kind | kind << Self::EARLIER_SHIFT) != 0
    }

    /// For an access that the engine has. A quiet whose beginning this does not see will find it there.
    #[inline(always)]
    fn note(&self, pe: &Pe) {
        let kinds = Self::ANY | (u64::from(pe.neighbor().is_some()) * Self::TO_NEIGHBOR);
        if self.0.load(Relaxed) & kinds != kinds {
            self.0.fetch_or(kinds, Relaxed);
        }
    }

    fn clear_by(&self, flush: impl FnOnce()) {
        let number = |state: u64| state / Self::QUIET;
        let begin = |state: u64| {
            let earlier = (state | state << Self::EARLIER_SHIFT) & Self::EARLIER;
            Some((number(state) + 1) * Self::QUIET + earlier)
        };
        let (Ok(before) | Err(before)) = self.0.fetch_update(SeqCst, Relaxed, begin);
        flush();
        // A quiet that has begun since answers for all of them.
        let end = |state| (number(state) == number(before) + 1).then_some(state & !Self::EARLIER);
        let _ = self.0.fetch_update(Release, Relaxed, end);
    }
}

pub struct Rma {
    pes: Pes,
    /// A quiet on one context covers all, so they share it.
    scope: Arc<Scope>,
    progress: Progress,
    unflushed: Unflushed,
    /// Nonblocking accesses that were left with the engine since the last quiet.
    detached: AtomicU32,
}

impl Rma {
    pub fn new(pes: Pes, scope: Arc<Scope>, progress: Progress) -> Self {
        Self {
            pes,
            scope,
            progress,
            unflushed: Unflushed::default(),
            detached: AtomicU32::new(0),
        }
    }

    pub fn pes(&self) -> &Pes {
        &self.pes
    }

    #[inline(always)]
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Where this process has mapped a PE's `len` bytes at `place`, mapping them if need be.
    #[inline]
    pub fn reach(&self, pe: &Pe, place: Place, len: usize, need: Need) -> Option<*mut u8> {
        // A store would overtake the frames that took its way before. The standard allows that without
        // a fence, but either path alone keeps the order of one thread's accesses to one word.
        pe.reach(self.pes.segments(), (place, len), need, || {
            if self.unflushed.has(Unflushed::TO_NEIGHBOR) {
                self.quiet();
            }
        })
    }

    /// Without a result the access is the engine's.
    #[inline(always)]
    fn direct(&self, pe: &Pe, place: Place, len: usize) -> Option<MappedRange> {
        let start = self.reach(pe, place, len, Need::Speed)?;
        // SAFETY: the PE keeps what it has mapped.
        Some(unsafe { MappedRange::new(start, len) })
    }

    /// Hands an access to the engine.
    ///
    /// # Safety
    /// `start` starts one access, with the token that it is given.
    #[inline(always)]
    unsafe fn issue(
        &self,
        target: &Pe,
        completion: Completion,
        start: impl FnOnce(Option<Token>) -> Started,
    ) {
        let access = |token| {
            let started = start(token);
            self.unflushed.note(target);
            started
        };
        match completion {
            // SAFETY: as the caller promises.
            Completion::Local => unsafe { self.progress.complete(ANY_ROUTINE, access) },
            Completion::Deferred => self.leave_to_quiet(access(None)),
        }
    }

    fn leave_to_quiet(&self, started: Started) {
        match started {
            Started::Finished(Status::Failed(error)) => process::abort_job(error),
            Started::Finished(_) => {}
            Started::Pending(request) => {
                self.progress.worker().detach(request);
                if self.detached.fetch_add(1, Relaxed) >= MAX_DETACHED {
                    self.quiet();
                }
            }
        }
    }

    fn announce_store(&self, pe: &Pe, address: *mut u8, len: usize) {
        if pe.mapped().has_sleeper() {
            (self.progress.sleepers()).wake_watcher(pe, address.addr(), len);
        }
    }

    /// Returns whether the bytes are known to be in place.
    ///
    /// # Safety
    /// `len` bytes at `from` must stay as they are until the put completes.
    pub unsafe fn put(
        &self,
        address: *mut u8,
        len: usize,
        from: *mut u8,
        pe: i32,
        completion: Completion,
    ) -> bool {
        if len == 0 {
            return true;
        }
        // SAFETY: as the caller promises.
        let from = unsafe { Block::new(from, len) };
        let (target, place) = (self.pes.get(pe), self.pes.locate("a put", address, len, pe));
        if let Some(range) = self.direct(target, place, len) {
            assert!(range.put(0, from));
            counters::count_write(len);
            self.announce_store(target, address, len);
            return true;
        }
        let region = target.region(place);
        if region.try_put(place.offset, from) {
            self.unflushed.note(target);
            return false;
        }
        let put = |token| region.put(place.offset, from.into(), token);
        // SAFETY: that is one access.
        unsafe { self.issue(target, completion, put) };
        false
    }

    /// # Safety
    /// `len` bytes at `into` must be writable, and left alone until the get completes.
    pub unsafe fn get(
        &self,
        address: *mut u8,
        len: usize,
        into: *mut u8,
        pe: i32,
        completion: Completion,
    ) {
        if len == 0 {
            return;
        }
        // SAFETY: as the caller promises.
        let into = unsafe { BlockMut::new(into, len) };
        let (target, place) = (self.pes.get(pe), self.pes.locate("a get", address, len, pe));
        if let Some(range) = self.direct(target, place, len) {
            assert!(range.get(0, into));
            return self.progress.count_read(len);
        }
        let get = |token| target.region(place).get(place.offset, into.into(), token);
        // SAFETY: that is one access.
        unsafe { self.issue(target, completion, get) };
    }

    /// One that fetches nothing is locally complete once it has left.
    ///
    /// # Safety
    /// `previous`, if given, must be writable for the word's width until the atomic completes.
    pub unsafe fn atomic(
        &self,
        address: *mut u8,
        atomic: Atomic,
        previous: Option<*mut u8>,
        pe: i32,
        completion: Completion,
    ) {
        let len = atomic.width as usize;
        let target = self.pes.get(pe);
        let locate = || {
            let place = self.pes.locate_word("an atomic", address, len, pe);
            self.direct(target, place, len).ok_or(place)
        };
        let word = target.mapped().word(address, atomic.width);
        let found = match word.map_or_else(locate, Ok) {
            Ok(word) => word.atomic(0, atomic).expect("the word is aligned"),
            Err(place) => {
                // SAFETY: as the caller promises.
                let block = previous.map(|previous| unsafe { BlockMut::new(previous, len) });
                let region = target.region(place);
                let update = |token| region.atomic(place.offset, atomic, block, token);
                // SAFETY: that is one access.
                return unsafe { self.issue(target, completion, update) };
            }
        };
        if atomic.may_write() {
            self.announce_store(target, address, len);
        }
        let Some(previous) = previous else {
            return counters::count_write(len);
        };
        // SAFETY: as the caller promises.
        unsafe { previous.copy_from(found.to_le_bytes().as_ptr(), len) };
        self.progress.count_read(len);
    }

    /// A blocking atomic. Returns what the word held.
    pub fn fetch(&self, address: *mut u8, atomic: Atomic, pe: i32) -> u64 {
        let mut found = 0u64;
        let into = Some((&raw mut found).cast());
        // SAFETY: no word is wider than `found`, and the call blocks.
        unsafe { self.atomic(address, atomic, into, pe, Completion::Local) };
        u64::from_le(found)
    }

    /// A put, and then an atomic on the word at `signal`, which nobody sees before the bytes.
    ///
    /// # Safety
    /// As for [`Rma::put`].
    pub unsafe fn put_with_signal(
        &self,
        (address, len, from): (*mut u8, usize, *mut u8),
        (signal, atomic): (*mut u8, Atomic),
        pe: i32,
        completion: Completion,
    ) {
        self.pes
            .locate_word("a signal", signal, atomic.width as usize, pe);
        // SAFETY: as the caller promises.
        let is_in_place = unsafe { self.put(address, len, from, pe, completion) };
        // Frames keep their order and so do stores, but a store or RDMA could overtake anything.
        let target = self.pes.get(pe);
        if !is_in_place && (target.neighbor().is_some() || self.scope.needs_flush_to_fence()) {
            let flush = |token| self.scope.flush(target.endpoint(), token);
            // SAFETY: that is one flush.
            unsafe { self.progress.complete("shmem_put_signal", flush) };
        }
        fence(Release);
        // SAFETY: nothing is fetched.
        unsafe { self.atomic(signal, atomic, None, pe, completion) };
    }

    /// Gives each PE its block of `source`, and then adds one to its `counter`.
    ///
    /// # Safety
    /// `source` must hold `len` bytes for each PE.
    pub unsafe fn put_to_all(
        &self,
        target: *mut u8,
        source: *mut u8,
        len: usize,
        counter: *mut u8,
    ) {
        let pes = || (0..self.pes.count()).map(|steps| (self.pes.me() + steps) % self.pes.count());
        let to = target.wrapping_add(self.pes.me() * len);
        // SAFETY: as the caller promises; each put is over when its call returns.
        pes().for_each(|pe| unsafe {
            self.put(to, len, source.add(pe * len), pe as i32, Completion::Local);
        });
        self.fence();
        let increment = atomic(AtomicOp::Add, size_of::<u64>(), 1, 0);
        // SAFETY: nothing is fetched.
        pes().for_each(|pe| unsafe {
            self.atomic(counter, increment, None, pe as i32, Completion::Local)
        });
    }

    /// All contexts share the engine, so this orders the accesses of each.
    #[inline(always)]
    pub fn fence(&self) {
        match self.unflushed.has(Unflushed::ANY) {
            true => self.fence_frames(),
            false => fence(Release),
        }
    }

    #[inline(never)]
    fn fence_frames(&self) {
        match self.unflushed.has(Unflushed::TO_NEIGHBOR) {
            true => self.flush_for("shmem_fence"),
            // SAFETY: that is one fence.
            false => unsafe {
                (self.progress).complete("shmem_fence", |token| self.scope.fence(token))
            },
        }
    }

    /// Completes the accesses of all contexts.
    #[inline(always)]
    pub fn quiet(&self) {
        match self.unflushed.has(Unflushed::ANY) {
            true => self.flush_for("shmem_quiet"),
            false => fence(SeqCst),
        }
    }

    #[inline(never)]
    fn flush_for(&self, routine: &'static str) {
        self.detached.store(0, Relaxed);
        let flush = |token| self.scope.flush_all(token);
        // SAFETY: that is one flush.
        (self.unflushed).clear_by(|| unsafe { self.progress.complete(routine, flush) });
    }
}
