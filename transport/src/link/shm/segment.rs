//! The anonymous shared memory that holds one ring. It has no name, so nothing outlives its users.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{self, FallocateFlags, SealFlags};

use super::bulk::Report;
use super::gate::Gate;
use super::ring::{HEAD, LINE, Memory};
use crate::link::ClaimTable;
use crate::sys::{descriptors, sealed_file};

pub(super) const SIZES: std::ops::RangeInclusive<usize> = 16 << 10..=16 << 20;

/// Two lines, since processors fetch lines in pairs.
#[repr(C, align(128))]
struct Apart<T>(T);

/// Asks the other side for a byte on the socket.
///
/// Neither side fences around it, since a fence would stall every send. A wake-up can therefore
/// be missed, which costs one short sleep and nothing else.
#[repr(transparent)]
pub(super) struct WakeupFlag(AtomicBool);

impl WakeupFlag {
    pub fn set(&self, wanted: bool) {
        self.0.store(wanted, Relaxed);
    }

    #[inline(always)]
    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn take(&self) -> bool {
        self.is_set() && self.0.swap(false, Relaxed)
    }
}

/// What no short message touches.
#[repr(C)]
struct Seldom {
    writer_asleep: WakeupFlag,
    gate: Gate,
    report: Report,
}

#[repr(C)]
struct Header {
    consumed: Apart<AtomicU64>,
    reader_asleep: Apart<WakeupFlag>,
    seldom: Apart<Seldom>,
    claims: Apart<ClaimTable>,
}

const HEADER: usize = size_of::<Header>();
const _: () = assert!(HEADER == 896);

pub(super) fn lines_in(size: usize) -> usize {
    (size - HEADER) / LINE
}

pub(super) struct Segment {
    map: MmapRaw,
    lines: usize,
}

impl Segment {
    /// Reserves every page now, so that a shortage is an error and never a SIGBUS.
    pub fn create(size: usize) -> io::Result<(Self, OwnedFd)> {
        let file = descriptors::open_briefly(|| sealed_file("rucx-ring", size))?;
        rustix::io::retry_on_intr(|| {
            fs::fallocate(&file, FallocateFlags::empty(), 0, size as u64)
        })?;
        Ok((Self::attach(&file)?, file))
    }

    pub fn attach(file: &OwnedFd) -> io::Result<Self> {
        let size = fs::fstat(file)?.st_size as usize;
        if !SIZES.contains(&size) || !fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK) {
            return Err(io::Error::other("it is not a sealed ring of a valid size"));
        }
        let map = MmapOptions::new()
            .len(size)
            .populate()
            .map_raw(file.as_raw_fd())?;
        // A forked child has no business in its parent's channels.
        map.advise(Advice::DontFork)?;
        let lines = lines_in(size);
        Ok(Self { map, lines })
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned and longer than the header, which holds only atomics.
        unsafe { &*self.map.as_ptr().cast() }
    }

    #[inline(always)]
    fn line(&self, line: usize) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(HEADER + line * LINE)
    }

    #[inline(always)]
    pub fn reader_asleep(&self) -> &WakeupFlag {
        &self.header().reader_asleep.0
    }

    pub fn writer_asleep(&self) -> &WakeupFlag {
        &self.header().seldom.0.writer_asleep
    }

    pub fn gate(&self) -> &Gate {
        &self.header().seldom.0.gate
    }

    #[inline(always)]
    pub fn report(&self) -> &Report {
        &self.header().seldom.0.report
    }

    pub fn claims(&self) -> &ClaimTable {
        &self.header().claims.0
    }
}

impl Memory for Segment {
    type Word = AtomicU64;

    #[inline(always)]
    fn lines(&self) -> usize {
        self.lines
    }

    #[inline(always)]
    unsafe fn head(&self, line: usize) -> &AtomicU64 {
        // SAFETY: the caller keeps `line` within the mapping, and lines are aligned.
        unsafe { AtomicU64::from_ptr(self.line(line).cast()) }
    }

    #[inline(always)]
    fn consumed(&self) -> &AtomicU64 {
        &self.header().consumed.0
    }

    #[inline(always)]
    unsafe fn write<R>(&self, line: usize, len: usize, fill: impl FnOnce(&mut [u8]) -> R) -> R {
        // SAFETY: the caller has these bytes of the mapping to itself.
        fill(unsafe { std::slice::from_raw_parts_mut(self.line(line).add(HEAD), len) })
    }

    #[inline(always)]
    unsafe fn read<R>(&self, line: usize, len: usize, take: impl FnOnce(&[u8]) -> R) -> R {
        // SAFETY: the caller has these bytes of the mapping to itself.
        take(unsafe { std::slice::from_raw_parts(self.line(line).add(HEAD), len) })
    }

    #[inline(always)]
    fn prepare_read(&self, line: usize) {
        let address = self.line(line);
        // SAFETY: a prefetch changes no visible state and never faults.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
    }

    #[inline(always)]
    fn prepare_write(&self, line: usize) {
        let address = self.line(line);
        // SAFETY: a prefetch changes no visible state and never faults.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
    }
}
