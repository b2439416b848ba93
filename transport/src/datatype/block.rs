//! Bytes of host memory in one piece. Unlike a [`Buffer`](super::Buffer) they live in two
//! registers, which the paths for short messages rely on.

use std::marker::PhantomData;

use super::kernels::copy;

/// Bytes that are lent to an operation, which only reads them.
#[derive(Clone, Copy)]
pub struct Block {
    base: *const u8,
    len: usize,
}

// SAFETY: the constructor's caller lends the memory to the block, whichever thread holds it.
unsafe impl Send for Block {}

impl Block {
    /// # Safety
    /// Until the operation that gets the block ends, `len` bytes at `base` must be readable, and
    /// nobody may write them.
    #[inline(always)]
    pub unsafe fn new(base: *const u8, len: usize) -> Self {
        Self { base, len }
    }

    #[inline(always)]
    pub(crate) fn base(self) -> *const u8 {
        self.base
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    pub(crate) fn span(self) -> *const [u8] {
        std::ptr::slice_from_raw_parts(self.base, self.len)
    }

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
}

/// Bytes that the engine, the kernel or an adapter may write during `'a`. They have no Rust
/// reference, since a peer may be writing them too.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    base: *mut u8,
    len: usize,
    _bytes: PhantomData<&'a mut [u8]>,
}

/// Bytes that are lent to an operation, which writes them.
pub type BlockMut = Destination<'static>;

// SAFETY: as for `Block`.
unsafe impl Send for BlockMut {}

impl Destination<'_> {
    /// # Safety
    /// Until `'a` ends, or the operation that gets the block, `len` bytes at `base` must be
    /// writable, and no Rust reference may point into them.
    #[inline(always)]
    pub unsafe fn new(base: *mut u8, len: usize) -> Self {
        let _bytes = PhantomData;
        Self { base, len, _bytes }
    }

    #[inline(always)]
    pub(crate) fn base(self) -> *mut u8 {
        self.base
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// All but the first `skipped` bytes.
    pub(crate) fn after(self, skipped: usize) -> Self {
        assert!(skipped <= self.len);
        Self {
            base: self.base.wrapping_add(skipped),
            len: self.len - skipped,
            ..self
        }
    }

    /// Its first `len` bytes, if it has so many.
    #[inline(always)]
    pub(crate) fn first(self, len: usize) -> Option<Self> {
        (len <= self.len).then_some(Self { len, ..self })
    }

    pub(crate) fn span(self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.base, self.len)
    }

    /// Copies `from`, which must fit, to the start.
    #[inline(always)]
    pub(crate) fn write(self, from: &[u8]) {
        assert!(from.len() <= self.len);
        // SAFETY: the range lies within the bytes, as just asserted, and `from` outside them.
        unsafe { copy(from.as_ptr(), self.base, from.len()) }
    }
}

impl<'a> From<&'a mut [u8]> for Destination<'a> {
    #[inline(always)]
    fn from(bytes: &'a mut [u8]) -> Self {
        // SAFETY: the bytes stay borrowed for as long.
        unsafe { Self::new(bytes.as_mut_ptr(), bytes.len()) }
    }
}

impl Default for Destination<'_> {
    fn default() -> Self {
        Self::from(&mut [][..])
    }
}
