//! Puts, gets and atomics that the table of `direct` cannot serve: by frames, to memory that has yet
//! to be mapped, in a further range of static data, or wrong.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use rucx::raw::{Atomic, Block, MappedRange, RemoteRegion, Started};
use rucx_ompi::process;

use crate::job::{Job, Pe};
use crate::{counters, progress};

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

/// Whether accesses have gone through the engine that no quiet has completed. It has two bits for those
/// since the last quiet began, two for those before it, and above them that quiet's number.
#[derive(Default)]
pub struct Unflushed(AtomicU64);

impl Unflushed {
    const ANY: u64 = 0b01;
    const TO_NEIGHBOR: u64 = 0b10;
    const EARLIER_SHIFT: u32 = 2;
    const EARLIER: u64 = 0b11 << Self::EARLIER_SHIFT;
    const QUIET: u64 = 1 << 4;

    #[inline(always)]
    fn has(&self, kind: u64) -> bool {
        self.0.load(Acquire) & (kind | kind << Self::EARLIER_SHIFT) != 0
    }

    #[inline(always)]
    fn has_any(&self) -> bool {
        self.has(Self::ANY)
    }

    /// Whether a later store could overtake one.
    #[inline(always)]
    pub fn reaches_neighbors(&self) -> bool {
        self.has(Self::TO_NEIGHBOR)
    }

    /// For an access that the engine has. A quiet whose beginning this does not see will find it there.
    #[inline(always)]
    fn note(&self, pe: &Pe) {
        let kinds = Self::ANY | (u64::from(pe.neighbor.is_some()) * Self::TO_NEIGHBOR);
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

/// The way to some symmetric bytes.
enum Path<'a> {
    Direct(MappedRange),
    /// The PE, its region and the offset in that.
    Engine(&'a Pe, &'a RemoteRegion, usize),
}

impl Job {
    pub fn pe(&self, pe: i32) -> &Pe {
        self.pes.get(pe as usize).unwrap_or_else(|| {
            process::abort_job(format_args!(
                "PE {pe} is out of range: the job has {} PEs",
                self.pes.len()
            ))
        })
    }

    /// The segment that holds `len` bytes at `address`, and their offset in it.
    pub fn segment_of(&self, address: usize, len: usize) -> Option<(usize, usize)> {
        let index = self
            .segments
            .iter()
            .position(|segment| segment.contains(&address))?;
        let segment = &self.segments[index];
        (len <= segment.end - address).then_some((index, address - segment.start))
    }

    /// The segment and the offset in it. Ends the job unless the range is symmetric.
    pub fn locate(&self, what: &str, address: *mut u8, len: usize, pe: i32) -> (usize, usize) {
        let regions = &self.pe(pe).regions;
        let fits = |&(index, offset): &(usize, usize)| {
            (regions.get(index)).is_some_and(|region| offset + len <= region.len())
        };
        self.segment_of(address.addr(), len).filter(fits).unwrap_or_else(|| {
            process::abort_job(format_args!(
                "{what} of {len} bytes at {address:p} on PE {pe}: that range is not symmetric; it must lie within the \
                 symmetric heap or the program's static data"
            ))
        })
    }

    /// Ends the job unless the word is symmetric and aligned.
    fn locate_word(&self, what: &str, address: *mut u8, len: usize, pe: i32) -> (usize, usize) {
        let found = self.locate(what, address, len, pe);
        if !address.addr().is_multiple_of(len) {
            process::abort_job(format_args!(
                "{what} of {len} bytes at {address:p} on PE {pe}: that address is not aligned"
            ));
        }
        found
    }

    #[inline(always)]
    fn path(&self, pe: i32, (index, offset): (usize, usize), len: usize) -> Path<'_> {
        let target = &self.pes[pe as usize];
        match self.reach(pe as usize, (index, offset), len) {
            // SAFETY: the job keeps what it has mapped.
            Some(start) => Path::Direct(unsafe { MappedRange::new(start, len) }),
            None => Path::Engine(target, &target.regions[index], offset),
        }
    }

    fn complete(&self, target: &Pe, started: Started, completion: Completion) {
        self.unflushed.note(target);
        match (started, completion) {
            (Started::Pending(request), Completion::Deferred) => {
                self.worker.detach(request);
                if self.detached.fetch_add(1, Relaxed) >= MAX_DETACHED {
                    self.quiet();
                }
            }
            (started, _) => self.finish(started),
        }
    }

    fn announce_store(&self, address: *mut u8, len: usize, pe: i32) {
        let mapped = self.mappings[pe as usize];
        if mapped.has_sleeper() {
            self.wake_watcher(mapped, address.addr(), len);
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
        match self.path(pe, self.locate("a put", address, len, pe), len) {
            Path::Direct(window) => {
                assert!(window.put(0, from));
                counters::count_write(len);
                self.announce_store(address, len, pe);
                true
            }
            Path::Engine(target, region, offset) => {
                self.complete(
                    target,
                    self.worker.put(region, offset, from, None),
                    completion,
                );
                false
            }
        }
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
        let into = unsafe { Block::new(into, len) };
        match self.path(pe, self.locate("a get", address, len, pe), len) {
            Path::Direct(window) => {
                assert!(window.get(0, into));
                progress::count_read(len);
            }
            Path::Engine(target, region, offset) => {
                self.complete(
                    target,
                    self.worker.get(region, offset, into, None),
                    completion,
                );
            }
        }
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
        let place = self.locate_word("an atomic", address, len, pe);
        match self.path(pe, place, len) {
            Path::Direct(window) => {
                let found = window.atomic(0, atomic).expect("the word is aligned");
                if atomic.may_write() {
                    self.announce_store(address, len, pe);
                }
                let Some(previous) = previous else {
                    return counters::count_write(len);
                };
                // SAFETY: as the caller promises.
                unsafe { previous.copy_from(found.to_le_bytes().as_ptr(), len) };
                progress::count_read(len);
            }
            Path::Engine(target, region, offset) => {
                // SAFETY: as the caller promises.
                let block = previous.map(|previous| unsafe { Block::new(previous, len) });
                let started = self.worker.atomic(region, offset, atomic, block, None);
                self.complete(target, started, completion);
            }
        }
    }

    /// A put, and then an atomic on the word at `signal`, which nobody sees before the bytes.
    ///
    /// # Safety
    /// As for [`Job::put`].
    pub unsafe fn put_with_signal(
        &self,
        (address, len, from): (*mut u8, usize, *mut u8),
        (signal, atomic): (*mut u8, Atomic),
        pe: i32,
        completion: Completion,
    ) {
        self.locate_word("a signal", signal, atomic.width as usize, pe);
        // SAFETY: as the caller promises.
        let is_in_place = unsafe { self.put(address, len, from, pe, completion) };
        // Stores need not wait for the frames of other accesses.
        match is_in_place {
            true => fence(Release),
            false => self.fence(),
        }
        // SAFETY: nothing is fetched.
        unsafe { self.atomic(signal, atomic, None, pe, completion) };
    }

    /// All contexts share the engine, so this orders the accesses of each.
    #[inline(always)]
    pub fn fence(&self) {
        match self.unflushed.has_any() {
            true => self.fence_frames(),
            false => fence(Release),
        }
    }

    #[inline(never)]
    fn fence_frames(&self) {
        match self.unflushed.reaches_neighbors() {
            true => self.flush_for("shmem_fence"),
            false => self.finish_for("shmem_fence", self.worker.fence(None)),
        }
    }

    /// Likewise it completes those of each.
    #[inline(always)]
    pub fn quiet(&self) {
        match self.unflushed.has_any() {
            true => self.flush_for("shmem_quiet"),
            false => fence(SeqCst),
        }
    }

    #[inline(never)]
    fn flush_for(&self, routine: &'static str) {
        self.detached.store(0, Relaxed);
        (self.unflushed).clear_by(|| self.finish_for(routine, self.worker.flush(None)));
    }
}
