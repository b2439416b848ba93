//! Buffers that a collective reads and writes at any offset, and more than once.

use std::ops::Range;
use std::sync::Arc;

use super::block::{Block, BlockMut};
use super::buffer::Buffer;
use super::kernels::copy;
use super::plan::Plan;

/// The packed bytes of some buffers, one after another.
pub struct Array {
    /// Where they lie, unless there are parts.
    base: *mut u8,
    len: usize,
    parts: Option<Box<[Part]>>,
}

struct Part {
    /// Its place among the packed bytes, which is not empty.
    bytes: Range<usize>,
    base: *mut u8,
    plan: Option<Arc<Plan>>,
}

// SAFETY: the constructors' callers lend the memory to the array, whichever thread holds it.
unsafe impl Send for Array {}

impl Array {
    pub const EMPTY: Self = Self::new(std::ptr::null_mut(), 0);

    /// Whoever uses the array vouches for the memory.
    #[inline(always)]
    pub const fn new(base: *mut u8, len: usize) -> Self {
        let parts = None;
        Self { base, len, parts }
    }

    /// # Panics
    /// If a buffer has a custom layout, or owns its bytes.
    pub fn joining(buffers: impl Iterator<Item = Buffer>) -> Self {
        let (mut earlier, mut last, mut len) = (Vec::new(), None::<Part>, 0);
        for buffer in buffers.filter(|buffer| !buffer.is_empty()) {
            let bytes = len..len + buffer.len();
            len = bytes.end;
            let (base, plan) = buffer.into_loan();
            let adjoins = |last: &Part| last.base.wrapping_add(last.bytes.len()) == base;
            match &mut last {
                Some(last) if plan.is_none() && last.plan.is_none() && adjoins(last) => {
                    last.bytes.end = len;
                }
                _ => earlier.extend(last.replace(Part { bytes, base, plan })),
            }
        }
        match last {
            None => Self::EMPTY,
            Some(only) if earlier.is_empty() && only.plan.is_none() => Self::new(only.base, len),
            Some(last) => {
                earlier.push(last);
                let (base, parts) = (std::ptr::null_mut(), Some(earlier.into()));
                Self { base, len, parts }
            }
        }
    }

    #[inline(always)]
    #[expect(clippy::len_without_is_empty, reason = "no caller asks")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Where a range begins, if it lies in one block.
    #[inline(always)]
    pub(crate) fn address(&self, start: usize, len: usize) -> Option<*mut u8> {
        match &self.parts {
            None => Some(self.base.wrapping_add(start)),
            Some(_) => self.address_in_part(start..start + len),
        }
    }

    #[inline(never)]
    fn address_in_part(&self, bytes: Range<usize>) -> Option<*mut u8> {
        let Some((part, _)) = self.parts_of(bytes.clone()).next() else {
            return Some(std::ptr::null_mut());
        };
        (part.plan.is_none() && bytes.end <= part.bytes.end)
            .then(|| part.base.wrapping_add(bytes.start - part.bytes.start))
    }

    /// Each part that a range touches, with the bytes that it has of the range.
    fn parts_of(&self, bytes: Range<usize>) -> impl Iterator<Item = (&Part, Range<usize>)> {
        let parts = self.parts.as_deref().unwrap_or_default();
        let first = parts.partition_point(|part| part.bytes.end <= bytes.start);
        let shared =
            move |part: &Part| part.bytes.start.max(bytes.start)..part.bytes.end.min(bytes.end);
        (parts[first..].iter().map(move |part| (part, shared(part))))
            .take_while(|(_, shared)| !shared.is_empty())
    }

    /// A range as the buffer of one message, if it lies in one block or is a whole part.
    ///
    /// # Safety
    /// As for [`Buffer::planned`]. With `is_written` the message is received.
    pub(crate) unsafe fn buffer(&self, bytes: Range<usize>, is_written: bool) -> Option<Buffer> {
        let len = bytes.len();
        // SAFETY: as the caller promises.
        unsafe {
            match self.address(bytes.start, len) {
                Some(base) if is_written => Some(BlockMut::new(base, len).into()),
                Some(base) => Some(Block::new(base, len).into()),
                None => {
                    let (part, _) = self.parts_of(bytes.clone()).next()?;
                    let plan = part.plan.clone().filter(|_| part.bytes == bytes)?;
                    Some(Buffer::planned(part.base, len / plan.size(), plan))
                }
            }
        }
    }

    /// # Safety
    /// The bytes from `start` on must lie in the array and be readable.
    pub unsafe fn pack(&self, start: usize, into: &mut [u8]) {
        if self.parts.is_none() {
            // SAFETY: as the caller promises.
            return unsafe { copy(self.base.wrapping_add(start), into.as_mut_ptr(), into.len()) };
        }
        for (part, bytes) in self.parts_of(start..start + into.len()) {
            let offset = bytes.start - part.bytes.start;
            let into = &mut into[bytes.start - start..bytes.end - start];
            // SAFETY: as the caller promises.
            unsafe {
                match &part.plan {
                    Some(plan) => plan.pack(part.base, offset, into),
                    None => copy(part.base.add(offset), into.as_mut_ptr(), into.len()),
                }
            }
        }
    }

    /// # Safety
    /// The bytes from `start` on must lie in the array and be writable.
    pub unsafe fn unpack(&self, start: usize, from: &[u8]) {
        if self.parts.is_none() {
            // SAFETY: as the caller promises.
            return unsafe { copy(from.as_ptr(), self.base.wrapping_add(start), from.len()) };
        }
        for (part, bytes) in self.parts_of(start..start + from.len()) {
            let offset = bytes.start - part.bytes.start;
            let from = &from[bytes.start - start..bytes.end - start];
            // SAFETY: as the caller promises.
            unsafe {
                match &part.plan {
                    Some(plan) => plan.unpack(part.base, offset, from),
                    None => copy(from.as_ptr(), part.base.add(offset), from.len()),
                }
            }
        }
    }
}
