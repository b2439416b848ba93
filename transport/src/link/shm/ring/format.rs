//! What both ends of a ring agree on: its heads, its positions and the memory that it lies in.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

pub(in crate::link::shm) const LINE: usize = 64;
pub(in crate::link::shm) const HEAD: usize = size_of::<u64>();
/// Set in a length that counts the lines to skip.
pub(super) const FILLER: u32 = 1 << 31;
/// Set in the length of a frame that has further parts to come.
pub(super) const UNFINISHED: u32 = 1 << 30;
pub(super) const LENGTH_BITS: u32 = (1 << 28) - 1;
/// A frame of so many lines takes long enough to copy that the start of the next is fetched meanwhile.
pub(super) const LONG_SPAN: usize = 8;
/// The lines of a frame that are asked for as soon as its head is seen.
pub(in crate::link::shm) const READ_AHEAD: usize = 20;

/// A cell, by the segment that it lies in, and the bit that says so in a frame's length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::link::shm) enum Cell {
    Own = 1 << 28,
    Opposite = 1 << 29,
}

impl Cell {
    #[inline(always)]
    pub(super) fn of(length: u32) -> Option<Self> {
        [Self::Own, Self::Opposite]
            .into_iter()
            .find(|&cell| length & cell as u32 != 0)
    }
}

/// An atomic word: the processor's, or the model checker's.
pub(in crate::link::shm) trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
}

impl Word for AtomicU64 {
    #[inline(always)]
    fn load(&self, order: Ordering) -> u64 {
        AtomicU64::load(self, order)
    }

    #[inline(always)]
    fn store(&self, value: u64, order: Ordering) {
        AtomicU64::store(self, value, order);
    }
}

/// What a ring lies in: shared memory, or the model checker's cells. It starts as zeros.
pub(in crate::link::shm) trait Memory {
    type Word: Word;

    fn lines(&self) -> usize;

    /// The lines that the writer keeps to at first: all, or at most half.
    fn first_lap(&self) -> usize;

    /// The first word of a line.
    ///
    /// # Safety
    /// `line` is less than `lines()`.
    unsafe fn head(&self, line: usize) -> &Self::Word;

    /// The reader's position, as last published.
    fn consumed(&self) -> &Self::Word;

    /// Lends a part of the bytes after the head of `line`, which starts there or on a line.
    ///
    /// # Safety
    /// They end within the ring, and the other side does not touch them meanwhile.
    unsafe fn write<R>(
        &self,
        line: usize,
        part: Range<usize>,
        fill: impl FnOnce(&mut [u8]) -> R,
    ) -> R;

    /// Lends the `len` bytes after the head of `line`.
    ///
    /// # Safety
    /// They end within the ring, and the other side does not write them meanwhile.
    unsafe fn read<R>(&self, line: usize, len: usize, take: impl FnOnce(&[u8]) -> R) -> R;

    /// As `write`.
    ///
    /// # Safety
    /// This side holds the cell, and the other does not touch these bytes meanwhile.
    unsafe fn write_cell(&self, cell: Cell, part: Range<usize>, fill: impl FnOnce(&mut [u8]));

    /// As `read`.
    ///
    /// # Safety
    /// The other side does not write these bytes meanwhile.
    unsafe fn read_cell<R>(&self, cell: Cell, len: usize, take: impl FnOnce(&[u8]) -> R) -> R;

    /// The reader holds the cell from now on, and has read `len` bytes of it.
    fn keep(&self, cell: Cell, len: usize);

    /// Hints that `line` will be written soon.
    fn prepare_write(&self, _line: usize) {}

    /// Hints that `line`, which may lie past the end, will be read soon.
    fn prepare_read(&self, _line: usize) {}
}

#[inline(always)]
pub(in crate::link::shm) const fn lines_for(len: usize) -> usize {
    (HEAD + len).div_ceil(LINE)
}

/// A place in the ring.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    /// Lines passed since the start, plus one so that zeroed memory holds no valid stamp.
    pub position: u64,
    pub line: usize,
}

impl Cursor {
    pub const START: Self = Self {
        position: 1,
        line: 0,
    };

    #[inline(always)]
    pub fn stamp(self) -> u32 {
        self.position as u32
    }

    #[inline(always)]
    pub fn advanced(self, by: usize, lines: usize) -> Self {
        Self {
            position: self.position + by as u64,
            line: if self.line + by == lines {
                0
            } else {
                self.line + by
            },
        }
    }
}
