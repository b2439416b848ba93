//! Memory that a caller lends to one operation.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::kernels::copy;
use super::plan::Plan;

/// A layout made of callbacks, for memory that a [`Plan`] cannot describe or the CPU cannot touch.
pub trait CustomLayout: Send {
    /// Packs the bytes from `offset` on, and returns how many. It may stop short to keep an
    /// element whole, and is asked only for offsets where it has stopped. `into` holds at least
    /// 1 KiB, or the rest of the message, which must then be packed whole.
    fn pack(&mut self, offset: usize, into: &mut [u8]) -> usize;

    /// Unpacks the bytes at `offset`. Fragments come in any order and may split elements, but no
    /// byte comes twice.
    fn unpack(&mut self, offset: usize, from: &[u8]);

    /// Whether the helper thread may use and drop it while the program does anything else.
    fn suits_helper(&self) -> bool {
        false
    }
}

/// Bytes in one piece. Unlike a [`Buffer`] it lives in two registers, which the paths for short
/// messages rely on.
#[derive(Clone, Copy)]
pub struct Block {
    base: *mut u8,
    len: usize,
}

// SAFETY: the constructor's caller lends the memory to the block, whichever thread holds it.
unsafe impl Send for Block {}

/// A block that its operation writes.
pub type BlockMut = Block;

impl Block {
    /// # Safety
    /// Until the operation that gets the block ends, `len` bytes at `base` must be valid and
    /// written by nobody else. For a receive they must be writable, and unread as well.
    #[inline(always)]
    pub unsafe fn new(base: *const u8, len: usize) -> Self {
        let base = base.cast_mut();
        Self { base, len }
    }

    #[inline(always)]
    pub(crate) fn base(self) -> *mut u8 {
        self.base
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// The bytes of a block that is being sent.
    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: those are the lent bytes, which nobody writes meanwhile.
        unsafe { std::slice::from_raw_parts(self.base, self.len) }
    }

    /// All but the first `skipped` bytes.
    pub(crate) fn after(self, skipped: usize) -> Self {
        assert!(skipped <= self.len);
        Self {
            base: self.base.wrapping_add(skipped),
            len: self.len - skipped,
        }
    }

    /// Copies all the bytes to `into`, which has exactly their length.
    #[inline(always)]
    pub(crate) fn read(self, into: &mut [u8]) {
        assert!(into.len() == self.len);
        // SAFETY: those are the lent bytes.
        unsafe { copy(self.base, into.as_mut_ptr(), self.len) }
    }

    /// Copies `from`, which must fit, to the start.
    #[inline(always)]
    pub(crate) fn write(self, from: &[u8]) {
        assert!(from.len() <= self.len);
        // SAFETY: the range lies within the lent bytes, as just asserted.
        unsafe { copy(from.as_ptr(), self.base, from.len()) }
    }
}

impl From<Block> for Buffer {
    #[inline(always)]
    fn from(Block { base, len }: Block) -> Self {
        let layout = Layout::Contiguous;
        Self { base, len, layout }
    }
}

enum Layout {
    Contiguous,
    /// Contiguous, in these bytes.
    Owned {
        _bytes: Box<Box<[u8]>>,
    },
    Planned(Arc<Plan>),
    Custom(Box<Custom>),
}

struct Custom {
    layout: Box<dyn CustomLayout>,
    /// The start and end of each run of bytes that [`Buffer::admit`] has let in.
    admitted: BTreeMap<usize, usize>,
}

/// How many the process has.
static CUSTOM_LAYOUTS: AtomicUsize = AtomicUsize::new(0);

impl Drop for Custom {
    fn drop(&mut self) {
        CUSTOM_LAYOUTS.fetch_sub(1, Relaxed);
    }
}

/// The bytes of one message, addressed by their offset in packed form.
pub struct Buffer {
    base: *mut u8,
    len: usize,
    layout: Layout,
}

// SAFETY: the constructors' callers lend the memory to the buffer, whichever thread holds it.
unsafe impl Send for Buffer {}

impl Buffer {
    pub fn empty() -> Self {
        let (base, len) = (std::ptr::null_mut(), 0);
        Block { base, len }.into()
    }

    pub(crate) fn copy_of(block: Block) -> Self {
        let mut bytes = Box::new(Box::<[u8]>::from(block.bytes()));
        Self {
            base: bytes.as_mut_ptr(),
            len: block.len,
            layout: Layout::Owned { _bytes: bytes },
        }
    }

    /// `count` elements of `plan`, the first at `base`.
    ///
    /// # Safety
    /// As for [`Block::new`], for every byte that those elements cover.
    #[inline]
    pub unsafe fn planned(base: *mut u8, count: usize, plan: Arc<Plan>) -> Self {
        Self {
            base,
            len: count * plan.size(),
            layout: Layout::Planned(plan),
        }
    }

    /// `len` packed bytes that `layout` reads or writes.
    pub fn custom(len: usize, layout: Box<dyn CustomLayout>) -> Self {
        CUSTOM_LAYOUTS.fetch_add(1, Relaxed);
        Self {
            base: std::ptr::null_mut(),
            len,
            layout: Layout::Custom(Box::new(Custom {
                layout,
                admitted: BTreeMap::new(),
            })),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Packs the bytes from `offset` on and returns how many: `into.len()`, except that a custom
    /// layout may stop short.
    #[inline(always)]
    pub(crate) fn pack(&mut self, offset: usize, into: &mut [u8]) -> usize {
        assert!(offset <= self.len && into.len() <= self.len - offset);
        match &mut self.layout {
            // SAFETY: the range lies within the lent bytes, as just asserted.
            Layout::Contiguous | Layout::Owned { .. } => unsafe {
                copy(
                    self.base.wrapping_add(offset),
                    into.as_mut_ptr(),
                    into.len(),
                );
            },
            // SAFETY: likewise, so the plan touches only the lent elements.
            Layout::Planned(plan) => unsafe { plan.pack(self.base, offset, into) },
            Layout::Custom(_) if into.is_empty() => {}
            Layout::Custom(custom) => {
                let packed = custom.layout.pack(offset, into);
                assert!(
                    0 < packed && packed <= into.len(),
                    "a layout failed to pack"
                );
                return packed;
            }
        }
        into.len()
    }

    /// Packs the whole message into `into`, which has exactly its length.
    #[inline(always)]
    pub fn pack_all(&mut self, into: &mut [u8]) {
        assert!(
            self.pack(0, into) == self.len,
            "a layout stopped short of its end"
        );
    }

    /// Unpacks the part of `from` that falls within the buffer, and drops the rest.
    #[inline(always)]
    pub(crate) fn unpack(&mut self, offset: usize, from: &[u8]) {
        let from = &from[..from.len().min(self.len.saturating_sub(offset))];
        match &mut self.layout {
            // SAFETY: `from` was just cut to end within the lent bytes.
            Layout::Contiguous | Layout::Owned { .. } => unsafe {
                copy(from.as_ptr(), self.base.wrapping_add(offset), from.len());
            },
            _ if from.is_empty() => {}
            // SAFETY: likewise, so the plan touches only the lent elements.
            Layout::Planned(plan) => unsafe { plan.unpack(self.base, offset, from) },
            Layout::Custom(custom) => custom.layout.unpack(offset, from),
        }
    }

    /// Whether a range that a peer has named may be unpacked: it must lie within the buffer, and a
    /// custom layout takes no byte twice.
    pub(crate) fn admit(&mut self, Range { start, end }: Range<usize>) -> bool {
        if end > self.len {
            return false;
        }
        if let Layout::Custom(custom) = &mut self.layout
            && start < end
        {
            match custom.admitted.range_mut(..end).next_back() {
                Some((_, last)) if *last > start => return false,
                Some((_, last)) if *last == start => *last = end,
                _ => _ = custom.admitted.insert(start, end),
            }
        }
        true
    }

    /// Such a layout runs its maker's code, and may keep fragments that come out of order.
    pub(crate) fn is_custom(&self) -> bool {
        matches!(self.layout, Layout::Custom(_))
    }

    pub(crate) fn suits_helper(&self) -> bool {
        !matches!(&self.layout, Layout::Custom(custom) if !custom.layout.suits_helper())
    }

    /// If not, no buffer that the caller can reach is custom.
    pub(crate) fn any_is_custom() -> bool {
        CUSTOM_LAYOUTS.load(Relaxed) > 0
    }

    /// The address that a peer may copy from or to, if the bytes lie in one block.
    pub(crate) fn address(&self) -> Option<u64> {
        let contiguous =
            matches!(self.layout, Layout::Contiguous | Layout::Owned { .. }) && self.len > 0;
        contiguous.then(|| self.base.expose_provenance() as u64)
    }

    /// A range of a contiguous send buffer.
    pub(crate) fn range(&self, range: Range<usize>) -> Option<&[u8]> {
        assert!(range.start <= range.end && range.end <= self.len);
        self.address()?;
        // SAFETY: the range lies within the lent bytes, which nobody writes meanwhile.
        Some(unsafe { std::slice::from_raw_parts(self.base.add(range.start), range.len()) })
    }

    /// The same as a block, which the engine must be done with before it ends the operation.
    #[inline]
    pub(crate) fn block(&self, range: Range<usize>) -> Option<Block> {
        assert!(range.start <= range.end && range.end <= self.len);
        matches!(self.layout, Layout::Contiguous | Layout::Owned { .. }).then(|| Block {
            base: self.base.wrapping_add(range.start),
            len: range.len(),
        })
    }

    /// As [`Buffer::range_mut`], for a range that a peer has named.
    pub(crate) fn room(&mut self, offset: usize, len: usize) -> Option<&mut [u8]> {
        let end = offset.checked_add(len).filter(|&end| end <= self.len)?;
        self.range_mut(offset..end)
    }

    /// A range of a contiguous receive buffer. The peer must not be writing that range.
    pub(crate) fn range_mut(&mut self, range: Range<usize>) -> Option<&mut [u8]> {
        assert!(range.start <= range.end && range.end <= self.len);
        self.address()?;
        // SAFETY: the range lies within the lent bytes, which nobody else uses meanwhile.
        Some(unsafe { std::slice::from_raw_parts_mut(self.base.add(range.start), range.len()) })
    }
}
