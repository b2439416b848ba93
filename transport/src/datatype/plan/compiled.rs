//! A plan, and what can be asked of it.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::node::{Node, Shape};
use super::runs::{self, Outline};
use super::walk::Walk;
use super::wire;

/// How to pack and unpack any number of elements of one datatype.
#[derive(Debug)]
pub struct Plan {
    size: usize,
    /// An endless array of elements, or `None` for a type without bytes.
    array: Option<Node>,
    extent: isize,
    /// Of one element. `None` if it has no bytes, or reaches beyond any address.
    outline: Option<Outline>,
    id: u64,
    encoded: OnceLock<Box<[u8]>>,
}

impl Plan {
    /// The loops that may lie within each other, since a walk recurses.
    pub const MAX_DEPTH: usize = wire::MAX_DEPTH;

    /// Compiles a type whose elements consist of `shapes` and lie `extent` bytes apart.
    pub fn new(shapes: &[Shape], extent: isize) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let element = Node::compile(shapes);
        let size = element.as_ref().map_or(0, Node::size);
        Self {
            size,
            outline: element.as_ref().and_then(Outline::of),
            array: element.map(|node| node.repeated(isize::MAX as usize / size, extent)),
            extent,
            id: NEXT_ID.fetch_add(1, Relaxed),
            encoded: OnceLock::new(),
        }
    }

    /// The packed bytes of one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// No other plan of this process has had it, and it is not 0.
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// The least range of offsets that holds the elements with the first `len` packed bytes. `None` if
    /// there are none, or no memory could hold them.
    #[inline]
    pub fn span(&self, len: usize) -> Option<Range<isize>> {
        let outline = self.outline.as_ref().filter(|_| len > 0)?;
        let count = if len == self.size {
            1
        } else {
            len.div_ceil(self.size)
        };
        // The array ends there.
        isize::try_from(count.checked_mul(self.size)?).ok()?;
        runs::repeated(&outline.bounds, count, self.extent)
    }

    /// Whether its runs are mostly worth a call each, and none ends inside an element of `width` bytes.
    pub(crate) fn has_long_runs(&self, width: usize) -> bool {
        const LEAST_LONG: usize = 128;
        (self.outline.as_ref()).is_some_and(|outline| {
            self.size / LEAST_LONG >= outline.runs && outline.grain.is_multiple_of(width)
        })
    }

    /// Gives `visit` the offset and length of each run of bytes that `packed` stands for, in their order.
    #[inline]
    pub(crate) fn for_each_run(&self, packed: Range<usize>, mut visit: impl FnMut(isize, usize)) {
        if let Some(array) = &self.array {
            runs::visit(array, 0, packed, &mut visit);
        }
    }

    /// What [`Plan::decode`] makes the same plan of.
    pub(crate) fn encoded(&self) -> &[u8] {
        (self.encoded).get_or_init(|| wire::encode(self.array.as_ref(), self.size, self.extent))
    }

    /// `None` if the bytes are malformed.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        wire::decode(bytes).map(|(shapes, extent)| Self::new(&shapes, extent))
    }

    /// # Safety
    /// The bytes that `offset..offset + into.len()` stand for, counted from the element at
    /// `base`, must be readable, and `into` writable.
    pub(crate) unsafe fn pack(&self, base: *mut u8, offset: usize, into: *mut [u8]) {
        if let Some(array) = &self.array {
            // SAFETY: the caller vouches for both sides.
            unsafe { Walk::<true>(into.cast()).node(array, base, offset, into.len()) }
        }
    }

    /// # Safety
    /// The bytes that `offset..offset + from.len()` stand for, counted from the element at
    /// `base`, must be writable, and `from` readable.
    pub(crate) unsafe fn unpack(&self, base: *mut u8, offset: usize, from: *const [u8]) {
        if let Some(array) = &self.array {
            // SAFETY: the caller vouches for both sides, and an unpacking walk only reads `from`.
            unsafe { Walk::<false>(from.cast_mut().cast()).node(array, base, offset, from.len()) }
        }
    }
}
