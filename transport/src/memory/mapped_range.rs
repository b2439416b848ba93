//! Loads, stores and atomics on a region. Its owner serves frames with the same code by which a
//! peer works on a mapping, so all paths to one word agree.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use crate::datatype::{Block, BlockMut, Buffer, Destination};

/// The piece in which a buffer with gaps is copied. No layout may get a reference to mapped bytes.
const BOUNCE_LEN: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Bits32 = 4,
    Bits64 = 8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicOp {
    Add,
    And,
    Or,
    Xor,
    Swap,
    CompareSwap,
}

impl AtomicOp {
    /// In the order of their declaration, so that `op as usize` finds `op`.
    pub const ALL: [Self; 6] = [
        Self::Add,
        Self::And,
        Self::Or,
        Self::Xor,
        Self::Swap,
        Self::CompareSwap,
    ];
}

/// A read-modify-write of one word. On 32 bits the operands' upper halves are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    pub op: AtomicOp,
    pub width: Width,
    pub operand: u64,
    /// What [`AtomicOp::CompareSwap`] expects to find.
    pub expected: u64,
}

impl Atomic {
    /// Adding 0 only reads.
    #[inline(always)]
    pub fn may_write(self) -> bool {
        self.op != AtomicOp::Add || self.operand != 0
    }
}

/// Bytes that other threads and processes may read and write at any time. Every access is checked
/// against its bounds, and a failed one touches nothing.
#[derive(Clone, Copy)]
pub struct MappedRange {
    base: *mut u8,
    len: usize,
}

// SAFETY: the constructor's caller lends the memory to whichever thread holds the range.
unsafe impl Send for MappedRange {}
// SAFETY: the memory is shared by design; racing accesses give some mix of the bytes written.
unsafe impl Sync for MappedRange {}

/// Copies one word by a single load and store if both ends are aligned for it. A waiter then never
/// sees half a flag, nor a second store after it has reset the flag.
macro_rules! copy_word {
    ($atomic:ty, $from:ident, $to:ident) => {{
        let value = match $from.cast::<$atomic>().is_aligned() {
            true => <$atomic>::from_ptr($from.cast_mut().cast()).load(Relaxed),
            false => std::ptr::read_unaligned($from.cast()),
        };
        match $to.cast::<$atomic>().is_aligned() {
            true => <$atomic>::from_ptr($to.cast()).store(value, Relaxed),
            false => std::ptr::write_unaligned($to.cast(), value),
        }
    }};
}

/// # Safety
/// Unless `len` is 0, both ranges must be valid. They may overlap.
#[inline(always)]
pub(super) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm touches exactly `len` bytes at both ends.
    unsafe {
        if len == 8 {
            return copy_word!(AtomicU64, from, to);
        }
        match len {
            4 => copy_word!(AtomicU32, from, to),
            2 => copy_word!(AtomicU16, from, to),
            1 => copy_word!(AtomicU8, from, to),
            _ => std::ptr::copy(from, to, len),
        }
    }
}

macro_rules! apply {
    ($atomic:ident, $word:expr, $type:ty) => {{
        let (word, operand) = ($word, $atomic.operand as $type);
        match $atomic.op {
            // A poller that only loads leaves the line to its writer. Unlike the other atomics, a load
            // could pass an earlier put.
            AtomicOp::Add if operand == 0 => {
                fence(SeqCst);
                word.load(SeqCst)
            }
            AtomicOp::Add => word.fetch_add(operand, SeqCst),
            AtomicOp::And => word.fetch_and(operand, SeqCst),
            AtomicOp::Or => word.fetch_or(operand, SeqCst),
            AtomicOp::Xor => word.fetch_xor(operand, SeqCst),
            AtomicOp::Swap => word.swap(operand, SeqCst),
            AtomicOp::CompareSwap => word
                .compare_exchange($atomic.expected as $type, operand, SeqCst, SeqCst)
                .unwrap_or_else(|found| found),
        }
    }};
}

impl MappedRange {
    pub const EMPTY: Self = Self {
        base: std::ptr::null_mut(),
        len: 0,
    };

    /// # Safety
    /// `len` bytes at `base` must stay readable and writable for as long as the range or a copy of
    /// it is used, and no Rust reference may point into them meanwhile.
    #[inline(always)]
    pub unsafe fn new(base: *mut u8, len: usize) -> Self {
        Self { base, len }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// For an adapter, which does nothing with it that the range does not allow.
    pub(crate) fn block(self) -> BlockMut {
        // SAFETY: the block is a copy of the range.
        unsafe { BlockMut::new(self.base, self.len) }
    }

    /// The address of `len` bytes at `offset`, if they lie within the range.
    #[inline(always)]
    pub fn locate(self, offset: usize, len: usize) -> Option<*mut u8> {
        (offset <= self.len && len <= self.len - offset).then(|| self.base.wrapping_add(offset))
    }

    #[inline(always)]
    #[must_use]
    pub fn put(self, offset: usize, from: Block) -> bool {
        let to = self.locate(offset, from.len());
        // SAFETY: those bytes lie within the range, and the block is lent.
        to.map(|to| unsafe { copy(from.base(), to, from.len()) })
            .is_some()
    }

    #[inline(always)]
    #[must_use]
    pub fn get(self, offset: usize, into: Destination) -> bool {
        let Some(from) = self.locate(offset, into.len()) else {
            return false;
        };
        // SAFETY: those bytes lie within the range, and the block is lent.
        unsafe { copy(from, into.base(), into.len()) };
        // A get that finds a flag or a free lock comes before the reads that follow it. This pairs
        // with the writer's fence, quiet or atomic.
        fence(Acquire);
        true
    }

    #[inline(always)]
    #[must_use]
    pub(crate) fn write(self, offset: usize, from: &[u8]) -> bool {
        // A fence at the origin sends no frame, so every put by frames is ordered as after one. This
        // pairs with the Acquire of whoever sees the bytes.
        fence(Release);
        // SAFETY: the block lives only for this call, which only reads it.
        self.put(offset, unsafe { Block::new(from.as_ptr(), from.len()) })
    }

    /// As [`MappedRange::put`], from any layout.
    #[inline(always)]
    #[must_use]
    pub(crate) fn put_buffer(self, offset: usize, from: &mut Buffer) -> bool {
        match from.block(0..from.len()) {
            Some(block) => self.put(offset, block),
            None => self.bounce(offset, from.len(), |done, piece| {
                let len = from.pack(done, piece);
                assert!(self.write(offset + done, &piece[..len]));
                len
            }),
        }
    }

    /// As [`MappedRange::get`], into any layout.
    #[inline(always)]
    #[must_use]
    pub(crate) fn get_buffer(self, offset: usize, into: &mut Buffer) -> bool {
        match into.block_mut(into.len()) {
            Some(block) => self.get(offset, block),
            None => self.bounce(offset, into.len(), |done, piece| {
                assert!(self.get(offset + done, (&mut *piece).into()));
                into.unpack(done, piece);
                piece.len()
            }),
        }
    }

    /// If `len` bytes at `offset` lie within the range, calls `copy` until it has moved them all. It
    /// gets how many are done and room for the next, and returns how many it has moved.
    #[inline(never)]
    fn bounce(
        self,
        offset: usize,
        len: usize,
        mut copy: impl FnMut(usize, &mut [u8]) -> usize,
    ) -> bool {
        let (fits, mut room, mut done) = (self.locate(offset, len).is_some(), [0; BOUNCE_LEN], 0);
        while fits && done < len {
            done += copy(done, &mut room[..BOUNCE_LEN.min(len - done)]);
        }
        fits
    }

    /// Where a put may be received in place.
    pub(crate) fn room(&self, offset: usize, len: usize) -> Option<Destination<'_>> {
        let start = self.locate(offset, len).filter(|_| len > 0)?;
        // As in `write`.
        fence(Release);
        // SAFETY: those bytes lie within the range, which stays borrowed.
        Some(unsafe { Destination::new(start, len) })
    }

    /// Returns what the word held; `None` if it is out of bounds or not aligned.
    #[inline(always)]
    #[must_use]
    pub fn atomic(self, offset: usize, atomic: Atomic) -> Option<u64> {
        let bytes = atomic.width as usize;
        let word = self
            .locate(offset, bytes)
            .filter(|word| word.addr() & (bytes - 1) == 0)?;
        // SAFETY: the word is aligned and lies within the range.
        Some(unsafe {
            match atomic.width {
                Width::Bits64 => apply!(atomic, AtomicU64::from_ptr(word.cast()), u64),
                Width::Bits32 => apply!(atomic, AtomicU32::from_ptr(word.cast()), u32).into(),
            }
        })
    }
}
