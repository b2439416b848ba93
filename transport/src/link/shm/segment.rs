//! The anonymous shared memory that holds one ring and its cell. It has no name, so nothing outlives its users.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{self, FallocateFlags, SealFlags};

use super::bulk::Report;
use super::cell::{Area, Cells, Direction};
use super::gate::Gate;
use super::ring::{Cell, HEAD, LINE, Memory, READ_AHEAD, lines_for};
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

/// A shorter segment needs all its lines for the ring.
const LEAST_WITH_CELL: usize = 64 << 10;
const LEAST_POPULATED: usize = 128 << 10;
/// What a shorter one uses until its traffic needs more.
const FIRST_LAP: usize = *SIZES.start() / 2;

/// The lines of the longest frame. The reader keeps back under an eighth of the ring, so once it has caught
/// up there is room for this frame, its filler and a reserve of a sixteenth, even beside a cell of that size.
fn quarter(size: usize) -> usize {
    (size - HEADER) / LINE / 4
}

pub(super) fn max_frame(size: usize) -> usize {
    quarter(size) * LINE - HEAD
}

/// Whether a segment gets its pages as they are written. Short ones are those of a host with many ranks,
/// most pairs of which trade only a few messages. Only strict accounting can deny a page and leave the
/// process running.
fn is_lazy(size: usize) -> bool {
    static MAY_OVERCOMMIT: LazyLock<bool> = LazyLock::new(|| {
        let mode =
            descriptors::open_briefly(|| std::fs::read_to_string("/proc/sys/vm/overcommit_memory"));
        mode.is_ok_and(|mode| mode.trim() != "2")
    });
    size < LEAST_POPULATED && *MAY_OVERCOMMIT
}

pub(super) struct Segment {
    /// The start of `map`, without the load that reaches it there.
    base: *mut u8,
    lines: usize,
    map: Arc<MmapRaw>,
    direction: Direction,
    cells: Arc<Cells>,
}

// SAFETY: the pointer is that of the mapping, which any thread may use.
unsafe impl Send for Segment {}

impl Segment {
    /// Unless it is lazy, every page is reserved now, so that a shortage is an error and never a SIGBUS.
    pub fn create(size: usize) -> io::Result<(Self, OwnedFd)> {
        let file = descriptors::open_briefly(|| sealed_file("rucx-ring", size))?;
        if !is_lazy(size) {
            rustix::io::retry_on_intr(|| {
                fs::fallocate(&file, FallocateFlags::empty(), 0, size as u64)
            })?;
        }
        Ok((Self::attach(&file)?, file))
    }

    pub fn attach(file: &OwnedFd) -> io::Result<Self> {
        let size = fs::fstat(file)?.st_size as usize;
        if !SIZES.contains(&size) || !fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK) {
            return Err(io::Error::other("it is not a sealed ring of a valid size"));
        }
        let mut options = MmapOptions::new();
        if !is_lazy(size) {
            options.populate();
        }
        let map = options.len(size).map_raw(file.as_raw_fd())?;
        // A forked child has no business in its parent's channels.
        map.advise(Advice::DontFork)?;
        Ok(Self {
            base: map.as_mut_ptr(),
            lines: (size - HEADER) / LINE - usize::from(size >= LEAST_WITH_CELL) * quarter(size),
            map: Arc::new(map),
            direction: Direction::Outgoing,
            cells: Arc::default(),
        })
    }

    /// Makes it one of the two segments that have these cells.
    pub fn paired(self, direction: Direction, cells: Arc<Cells>) -> Self {
        let (map, start) = (self.map.clone(), HEADER + self.lines * LINE);
        cells.add(direction, Area { map, start });
        Self {
            direction,
            cells,
            ..self
        }
    }

    /// A frame this long fills most of a cell.
    #[inline(always)]
    pub fn long_frame(&self) -> usize {
        (self.lines * LINE / 4).max(LEAST_WITH_CELL / 2)
    }

    #[inline(always)]
    pub fn cells(&self) -> &Cells {
        &self.cells
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned and longer than the header, which holds only atomics.
        unsafe { &*self.base.cast() }
    }

    #[inline(always)]
    fn line(&self, line: usize) -> *mut u8 {
        self.base.wrapping_add(HEADER + line * LINE)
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
    fn first_lap(&self) -> usize {
        match self.map.len() < LEAST_POPULATED {
            true => (FIRST_LAP - HEADER) / LINE,
            false => self.lines,
        }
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
    unsafe fn write<R>(
        &self,
        line: usize,
        part: Range<usize>,
        fill: impl FnOnce(&mut [u8]) -> R,
    ) -> R {
        // SAFETY: the caller has these bytes of the mapping to itself.
        fill(unsafe {
            std::slice::from_raw_parts_mut(
                self.line(line).add(HEAD + part.start),
                part.end - part.start,
            )
        })
    }

    #[inline(always)]
    unsafe fn read<R>(&self, line: usize, len: usize, take: impl FnOnce(&[u8]) -> R) -> R {
        // SAFETY: nobody writes these bytes of the mapping meanwhile.
        take(unsafe { std::slice::from_raw_parts(self.line(line).add(HEAD), len) })
    }

    #[inline(always)]
    unsafe fn write_cell(&self, cell: Cell, part: Range<usize>, fill: impl FnOnce(&mut [u8])) {
        let frame = self.cells.locate(self.direction, cell, part.end);
        // SAFETY: `locate` has found these bytes in a mapping, and the caller has them to itself.
        fill(unsafe { std::slice::from_raw_parts_mut(frame.add(part.start), part.len()) });
    }

    #[inline(always)]
    unsafe fn read_cell<R>(&self, cell: Cell, len: usize, take: impl FnOnce(&[u8]) -> R) -> R {
        let frame = self.cells.locate(self.direction, cell, len);
        (0..lines_for(len).min(READ_AHEAD))
            .for_each(|line| prefetch(frame.wrapping_add(line * LINE)));
        // SAFETY: `locate` has found these bytes in a mapping, and nobody writes them meanwhile.
        take(unsafe { std::slice::from_raw_parts(frame, len) })
    }

    #[inline(always)]
    fn keep(&self, cell: Cell, len: usize) {
        self.cells.keep(cell, len);
    }

    #[inline(always)]
    fn prepare_read(&self, line: usize) {
        prefetch(self.line(line));
    }

    #[inline(always)]
    fn prepare_write(&self, line: usize) {
        crate::datatype::prefetch_to_write(self.line(line));
    }
}

#[inline(always)]
fn prefetch(address: *const u8) {
    // SAFETY: a prefetch changes no visible state and never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
