//! Puts, gets and atomics that the table of `direct` cannot serve: by frames, in a further range
//! of static data, or wrong.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

use rucx::raw::{Atomic, AtomicOp, Block, RemoteRegion, Started};
use rucx_host::process;

use crate::job::{Job, Pe};
use crate::tally;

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

    /// Ends the job unless the range is symmetric.
    pub fn locate(
        &self,
        what: &str,
        address: *mut u8,
        len: usize,
        pe: i32,
    ) -> (&RemoteRegion, usize) {
        let regions = &self.pe(pe).regions;
        let found = self
            .segment_of(address.addr(), len)
            .and_then(|(index, offset)| Some((regions.get(index)?, offset)));
        found.filter(|(region, offset)| offset + len <= region.len()).unwrap_or_else(|| {
            process::abort_job(format_args!(
                "{what} of {len} bytes at {address:p} on PE {pe}: that range is not symmetric; it must lie within the \
                 symmetric heap or the program's static data"
            ))
        })
    }

    fn complete(&self, started: Started, completion: Completion) {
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

    /// # Safety
    /// `len` bytes at `from` must stay as they are until the put completes.
    pub unsafe fn put(
        &self,
        address: *mut u8,
        len: usize,
        from: *mut u8,
        pe: i32,
        completion: Completion,
    ) {
        if len == 0 {
            return;
        }
        let (region, offset) = self.locate("a put", address, len, pe);
        if region.is_mapped() {
            tally::count_write(len);
        }
        // SAFETY: as the caller promises.
        let from = unsafe { Block::new(from, len) };
        self.complete(self.worker.put(region, offset, from, None), completion);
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
        let (region, offset) = self.locate("a get", address, len, pe);
        // SAFETY: as the caller promises.
        let into = unsafe { Block::new(into, len) };
        self.complete(self.worker.get(region, offset, into, None), completion);
        if region.is_mapped() {
            crate::blocking::count_read(len);
        }
    }

    /// Ends the job unless the word is symmetric and aligned.
    fn locate_word(
        &self,
        what: &str,
        address: *mut u8,
        len: usize,
        pe: i32,
    ) -> (&RemoteRegion, usize) {
        let found = self.locate(what, address, len, pe);
        if !address.addr().is_multiple_of(len) {
            process::abort_job(format_args!(
                "{what} of {len} bytes at {address:p} on PE {pe}: that address is not aligned"
            ));
        }
        found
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
        let (region, offset) = self.locate_word("an atomic", address, len, pe);
        // The host's release of a lock calls neither quiet nor fence. Whichever way it hands over,
        // it makes a blocking compare-swap before the next holder can tell.
        if atomic.op == AtomicOp::CompareSwap && completion == Completion::Local {
            self.quiet();
        }
        // SAFETY: as the caller promises.
        let block = previous.map(|previous| unsafe { Block::new(previous, len) });
        self.complete(
            self.worker.atomic(region, offset, atomic, block, None),
            completion,
        );
        match previous {
            _ if !region.is_mapped() => {}
            Some(_) => _ = crate::blocking::count_read(len),
            None => tally::count_write(len),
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
        unsafe { self.put(address, len, from, pe, completion) };
        // Stores are done by now, and need not wait for the frames of other accesses.
        match len == 0 || self.locate("a put", address, len, pe).0.is_mapped() {
            true => fence(Release),
            false => self.fence(),
        }
        // SAFETY: nothing is fetched.
        unsafe { self.atomic(signal, atomic, None, pe, completion) };
    }

    /// Where this process has mapped a PE's copy of `address`, or null.
    pub fn pointer(&self, address: *mut u8, pe: i32) -> *mut u8 {
        let mapped = self
            .segment_of(address.addr(), 1)
            .and_then(|(index, offset)| {
                // SAFETY: the job keeps the region; only an address is taken from the window.
                unsafe { self.pe(pe).regions.get(index)?.window() }?.locate(offset, 1)
            });
        mapped.unwrap_or(std::ptr::null_mut())
    }

    /// All contexts share the engine, so this orders the accesses of each.
    #[inline(always)]
    pub fn fence(&self) {
        match self.uses_frames {
            true => self.finish_for("shmem_fence", self.worker.fence(None)),
            false => fence(Release),
        }
    }

    /// Likewise it completes those of each.
    #[inline(always)]
    pub fn quiet(&self) {
        match self.uses_frames {
            true => self.quiet_frames(),
            false => fence(SeqCst),
        }
    }

    #[inline(never)]
    fn quiet_frames(&self) {
        self.detached.store(0, Relaxed);
        self.finish_for("shmem_quiet", self.worker.flush(None));
    }
}
