//! Memory that a caller lends to one operation.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::block::{Block, BlockMut};
use super::kernels::copy;
use super::plan::Plan;
use crate::sys::valgrind;

/// A layout made of callbacks, for memory that a [`Plan`] cannot describe or the CPU cannot touch.
pub trait CustomLayout: Send {
    /// Packs the bytes from `offset` on, and returns how many. It may stop short to keep an
    /// element whole, and is asked only for offsets where it has stopped. `into` holds at least
    /// 1 KiB, or the rest of the message, which must then be packed whole.
    fn pack(&mut self, offset: usize, into: &mut [u8]) -> usize;

    /// Unpacks the bytes at `offset`. Fragments come in any order and may split elements, but no
    /// byte comes twice.
    fn unpack(&mut self, offset: usize, from: &[u8]);

    /// Whether the progress thread may use and drop it while the program does anything else.
    fn suits_progress_thread(&self) -> bool {
        false
    }
}

/// Where memory lies, which decides how it can be copied and registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// The CPU can load and store it.
    Host,
}

enum Layout {
    /// Contiguous, from a [`BlockMut`].
    Writable,
    /// Contiguous, from a [`Block`].
    ReadOnly,
    /// Contiguous and read-only, in these bytes.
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

/// The bytes of one message, addressed by their offset in packed form. One that is made of a
/// [`Block`] is never written: an operation that tries to panics.
pub struct Buffer {
    base: *mut u8,
    len: usize,
    layout: Layout,
    kind: MemoryKind,
}

// SAFETY: the constructors' callers lend the memory to the buffer, whichever thread holds it.
unsafe impl Send for Buffer {}

impl From<Block> for Buffer {
    #[inline(always)]
    fn from(block: Block) -> Self {
        Self::on_host(block.base().cast_mut(), block.len(), Layout::ReadOnly)
    }
}

impl From<BlockMut> for Buffer {
    #[inline(always)]
    fn from(block: BlockMut) -> Self {
        Self::on_host(block.base(), block.len(), Layout::Writable)
    }
}

impl Buffer {
    #[inline(always)]
    fn on_host(base: *mut u8, len: usize, layout: Layout) -> Self {
        Self {
            base,
            len,
            layout,
            kind: MemoryKind::Host,
        }
    }

    pub fn empty() -> Self {
        Self::on_host(std::ptr::null_mut(), 0, Layout::Writable)
    }

    /// A read-only copy of the packed bytes, which borrows nothing.
    pub(crate) fn packed(mut self) -> Self {
        let mut bytes = vec![0; self.len].into_boxed_slice();
        self.pack_all(&mut bytes);
        Self::owning(bytes)
    }

    /// `count` elements of `plan`, the first at `base`.
    ///
    /// # Safety
    /// For every byte that those elements cover, as for [`Block::new`] if the buffer's operation
    /// only reads it, and otherwise as for [`BlockMut::new`].
    #[inline]
    pub unsafe fn planned(base: *mut u8, count: usize, plan: Arc<Plan>) -> Self {
        Self::on_host(base, count * plan.size(), Layout::Planned(plan))
    }

    /// `len` packed bytes that `layout` reads or writes.
    pub fn custom(len: usize, layout: Box<dyn CustomLayout>) -> Self {
        CUSTOM_LAYOUTS.fetch_add(1, Relaxed);
        let admitted = BTreeMap::new();
        let custom = Box::new(Custom { layout, admitted });
        Self::on_host(std::ptr::null_mut(), len, Layout::Custom(custom))
    }

    /// Bytes that the operation keeps for itself, and only reads.
    pub(crate) fn owning(bytes: Box<[u8]>) -> Self {
        let mut bytes = Box::new(bytes);
        let (base, len) = (bytes.as_mut_ptr(), bytes.len());
        Self::on_host(base, len, Layout::Owned { _bytes: bytes })
    }

    /// The memory that was lent to it, and its plan unless it is contiguous.
    pub(super) fn into_loan(self) -> (*mut u8, Option<Arc<Plan>>) {
        match self.layout {
            Layout::Writable | Layout::ReadOnly => (self.base, None),
            Layout::Planned(plan) => (self.base, Some(plan)),
            Layout::Owned { .. } | Layout::Custom(_) => panic!("the buffer has no loan to give"),
        }
    }

    /// A second buffer for the same memory.
    ///
    /// # Safety
    /// Its operation is done with the memory before this one's begins with it.
    ///
    /// # Panics
    /// Unless the memory is lent to it for writing.
    pub unsafe fn lend_again(&self) -> Self {
        let layout = match &self.layout {
            Layout::Writable => Layout::Writable,
            Layout::Planned(plan) => Layout::Planned(plan.clone()),
            _ => panic!("the buffer has no loan to share"),
        };
        Self { layout, ..*self }
    }

    /// Its address, its plan unless it is contiguous, and whether it may be written. `None` for a custom layout.
    #[inline(always)]
    pub(crate) fn parts(&self) -> Option<(*mut u8, Option<&Plan>, bool)> {
        match &self.layout {
            Layout::Writable => Some((self.base, None, true)),
            Layout::ReadOnly | Layout::Owned { .. } => Some((self.base, None, false)),
            Layout::Planned(plan) => Some((self.base, Some(plan), true)),
            Layout::Custom(_) => None,
        }
    }

    #[inline]
    pub(crate) fn kind(&self) -> MemoryKind {
        self.kind
    }

    #[inline]
    pub(crate) fn is_contiguous(&self) -> bool {
        !matches!(self.layout, Layout::Planned(_) | Layout::Custom(_))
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
            Layout::Writable | Layout::ReadOnly | Layout::Owned { .. } => unsafe {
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
    pub fn unpack(&mut self, offset: usize, from: &[u8]) {
        let from = &from[..from.len().min(self.len.saturating_sub(offset))];
        match &mut self.layout {
            // SAFETY: `from` was just cut to end within the lent bytes.
            Layout::Writable => unsafe {
                copy(from.as_ptr(), self.base.wrapping_add(offset), from.len());
            },
            _ if from.is_empty() => {}
            Layout::ReadOnly | Layout::Owned { .. } => panic!("a read-only buffer is written"),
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
    pub fn is_custom(&self) -> bool {
        matches!(self.layout, Layout::Custom(_))
    }

    pub(crate) fn suits_progress_thread(&self) -> bool {
        !matches!(&self.layout, Layout::Custom(custom) if !custom.layout.suits_progress_thread())
    }

    /// If not, no buffer that the caller can reach is custom.
    pub(crate) fn any_is_custom() -> bool {
        CUSTOM_LAYOUTS.load(Relaxed) > 0
    }

    /// The address that a peer may copy from, if the bytes lie in one block.
    pub(crate) fn address(&self) -> Option<u64> {
        (self.is_contiguous() && self.len > 0).then(|| self.base.expose_provenance() as u64)
    }

    /// The address that a peer may copy to, if the bytes lie in one writable block.
    pub(crate) fn writable_address(&self) -> Option<u64> {
        self.address()
            .filter(|_| matches!(self.layout, Layout::Writable))
    }

    /// Tells valgrind that another process has written the first `len` bytes.
    pub(crate) fn mark_written(&self, len: usize) {
        if let Some(address) = self.address() {
            valgrind::mark_written(address, len.min(self.len));
        }
    }

    /// Brings a range of a contiguous buffer into this core's cache, and waits for it.
    pub(crate) fn fetch(&self, range: Range<usize>) {
        const LINE: usize = 64;
        if let Some(block) = self.block(range) {
            for offset in (0..block.len()).step_by(LINE) {
                // SAFETY: the byte lies within the lent ones. Its value is not used, so it does not
                // matter if another process is writing it.
                unsafe { block.base().add(offset).read_volatile() };
            }
        }
    }

    /// A range of a contiguous buffer, as a part of the same loan.
    #[inline]
    pub(crate) fn block(&self, range: Range<usize>) -> Option<Block> {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range lies within the lent bytes, and goes to the same operation.
        let block = || unsafe { Block::new(self.base.wrapping_add(range.start), range.len()) };
        self.is_contiguous().then(block)
    }

    /// The first `len` bytes of a contiguous, writable buffer, as a part of the same loan.
    #[inline]
    pub(crate) fn block_mut(&self, len: usize) -> Option<BlockMut> {
        assert!(len <= self.len);
        // SAFETY: those are lent bytes, and go to the same operation.
        let block = || unsafe { BlockMut::new(self.base, len) };
        matches!(self.layout, Layout::Writable).then(block)
    }

    /// `len` bytes at `offset`, if the buffer is contiguous and writable, and holds them.
    pub(crate) fn room(&mut self, offset: usize, len: usize) -> Option<&mut [u8]> {
        let fits = len > 0 && offset.checked_add(len)? <= self.len;
        let block = self.block_mut(self.len).filter(|_| fits)?;
        // SAFETY: the range lies within the bytes, which are lent to this buffer alone. A sender
        // copies directly only to ranges that it has claimed, and sends no frame for those.
        Some(unsafe { std::slice::from_raw_parts_mut(block.base().add(offset), len) })
    }
}
