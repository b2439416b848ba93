//! Copies and accumulates between bytes of any two layouts, which others may be accessing too.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::slice_from_raw_parts_mut;

use super::control::{Control, UpdateGuard};
use crate::datatype::{self, Block, Buffer, Destination, Kernel, Plan};
use crate::memory::mapped_range::{self, MappedRange};

/// The piece in which bytes pass through the stack, where both sides have gaps.
const TILE: usize = 8 << 10;
/// A long accumulate lets others in after so many bytes.
const LONGEST_UPDATE: usize = 64 << 10;

const WORD: usize = size_of::<u64>();
const BLOCK: usize = 128 << 10;
const LEAST_IN_BLOCKS: usize = BLOCK + 1;
/// From here on the C library may know better, and write past the cache.
const LEAST_WHOLE: usize = 16 << 20;

/// On some processors the C library gives up its string move for a copy that outgrows the second-level cache,
/// although that is still the faster way.
///
/// # Safety
/// Both ranges must be valid. They may overlap.
#[inline(never)]
unsafe fn copy_in_blocks(from: *const u8, to: *mut u8, len: usize) {
    let step = if len >= LEAST_WHOLE || from.addr().abs_diff(to.addr()) < len {
        len
    } else {
        BLOCK
    };
    for at in (0..len).step_by(step) {
        // SAFETY: the block lies within both ranges, and is the whole if they overlap.
        unsafe { std::ptr::copy(from.add(at), to.add(at), step.min(len - at)) };
    }
}

/// What an accumulate does to each element.
#[derive(Clone, Copy)]
pub struct Update {
    /// How the target's [`Kernels`](super::Kernels) know it.
    pub code: u8,
    /// The packed bytes of an element. An accumulate is cut only between those.
    pub width: u8,
    /// `None` replaces the element.
    pub kernel: Option<Kernel>,
}

impl Update {
    /// The code of one that has no kernel.
    pub const REPLACE: u8 = u8::MAX;

    /// The most of `len` bytes that are whole elements.
    #[inline]
    pub(crate) fn whole(self, len: usize) -> usize {
        len - len % usize::from(self.width)
    }
}

/// The packed bytes `skip..skip + len` of elements at `base`, which may be read during `'a`.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    base: *mut u8,
    skip: usize,
    len: usize,
    /// `None` if they have no gaps.
    plan: Option<&'a Plan>,
    _bytes: PhantomData<&'a [u8]>,
}

/// As a [`Source`], and they may be written too.
#[derive(Clone, Copy)]
pub struct Extent<'a>(Source<'a>);

impl<'a> Source<'a> {
    #[inline(always)]
    fn new(base: *mut u8, len: usize, plan: Option<&'a Plan>) -> Self {
        let (skip, _bytes) = (0, PhantomData);
        Self {
            base,
            skip,
            len,
            plan,
            _bytes,
        }
    }

    #[inline(always)]
    pub(crate) fn part(self, Range { start, end }: Range<usize>) -> Self {
        assert!(start <= end && end <= self.len);
        Self {
            skip: self.skip + start,
            len: end - start,
            ..self
        }
    }

    /// Of one that has no gaps.
    #[inline(always)]
    fn span(self) -> *mut [u8] {
        slice_from_raw_parts_mut(self.base.wrapping_add(self.skip), self.len)
    }

    /// For a link that copies the bytes before `'a` ends.
    pub(crate) fn block(self) -> Option<Block> {
        // SAFETY: the bytes are readable. A program that lets a write race with the read gets some mix.
        (self.plan.is_none()).then(|| unsafe { Block::new(self.span().cast(), self.len) })
    }

    /// Calls `work` on each piece of up to `most` bytes, with its range and a pointer to it without gaps.
    #[inline(always)]
    fn for_each_piece(
        self,
        most: impl Fn(usize) -> usize,
        mut work: impl FnMut(Range<usize>, *mut u8),
    ) {
        let mut tile = MaybeUninit::<[u8; TILE]>::uninit();
        let longest = if self.plan.is_some() {
            TILE
        } else {
            LONGEST_UPDATE
        };
        let mut start = 0;
        while start < self.len {
            let end = if self.len - start <= longest {
                self.len
            } else {
                start + most(longest)
            };
            let mut piece = self.part(start..end);
            if piece.plan.is_some() {
                let copy = Self::new(tile.as_mut_ptr().cast(), piece.len, None);
                Extent(copy).fill(piece);
                piece = copy;
            }
            work(start..end, piece.span().cast());
            start = end;
        }
    }
}

impl<'a> From<&'a [u8]> for Source<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self::new(bytes.as_ptr().cast_mut(), bytes.len(), None)
    }
}

impl From<Block> for Source<'_> {
    #[inline(always)]
    fn from(block: Block) -> Self {
        Self::new(block.base().cast_mut(), block.len(), None)
    }
}

impl<'a> From<Destination<'a>> for Extent<'a> {
    #[inline(always)]
    fn from(block: Destination<'a>) -> Self {
        Self(Source::new(block.base(), block.len(), None))
    }
}

impl<'a> From<&'a Buffer> for Source<'a> {
    /// # Panics
    /// If it has a custom layout.
    #[inline(always)]
    fn from(buffer: &'a Buffer) -> Self {
        let (base, plan, _) = buffer.parts().expect("it has no custom layout");
        Self::new(base, buffer.len(), plan)
    }
}

impl<'a> From<&'a mut [u8]> for Extent<'a> {
    #[inline(always)]
    fn from(bytes: &'a mut [u8]) -> Self {
        Self(Source::new(bytes.as_mut_ptr(), bytes.len(), None))
    }
}

impl<'a> From<&'a mut Buffer> for Extent<'a> {
    /// # Panics
    /// If it has a custom layout, or is read-only.
    #[inline(always)]
    fn from(buffer: &'a mut Buffer) -> Self {
        let Some((base, plan, true)) = buffer.parts() else {
            panic!("the buffer cannot be written in place");
        };
        Self(Source::new(base, buffer.len(), plan))
    }
}

impl<'a> Extent<'a> {
    /// `len` packed bytes of the elements at `offset`, if all of those lie within the range. The offset
    /// of elements with gaps may have wrapped round.
    #[inline(always)]
    pub fn within(
        range: MappedRange,
        offset: usize,
        len: usize,
        plan: Option<&'a Plan>,
    ) -> Option<Self> {
        let (first, span) = match plan {
            None => (0, len),
            Some(plan) => plan.span(len).map(|span| (span.start, span.len()))?,
        };
        let start = range.locate(offset.wrapping_add_signed(first), span)?;
        Some(Self(Source::new(
            start.wrapping_offset(first.wrapping_neg()),
            len,
            plan,
        )))
    }

    /// # Safety
    /// For each run of those packed bytes, as for [`MappedRange::new`] during `'a`.
    pub(super) unsafe fn unchecked(
        base: *mut u8,
        packed: Range<usize>,
        plan: Option<&'a Plan>,
    ) -> Self {
        Self(Source::new(base, packed.end, plan).part(packed))
    }

    #[inline(always)]
    pub fn source(self) -> Source<'a> {
        self.0
    }

    #[inline(always)]
    pub(crate) fn part(self, range: Range<usize>) -> Self {
        Self(self.0.part(range))
    }

    /// Its first `len` bytes, which it must have.
    #[inline(always)]
    pub fn first(self, len: usize) -> Self {
        self.part(0..len)
    }

    /// Where a link may receive the bytes in place.
    pub(crate) fn room(self) -> Option<Destination<'a>> {
        // SAFETY: the bytes are writable during `'a`.
        (self.0.plan.is_none())
            .then(|| unsafe { Destination::new(self.0.span().cast(), self.0.len) })
    }

    /// Lends the bytes of a put to the system call that writes them, if they have no gaps.
    pub(crate) fn lend_to<R>(self, write: impl FnOnce(&mut [u8]) -> R) -> Option<R> {
        // SAFETY: the bytes are writable, and until the put is complete MPI lets nobody else use them.
        self.room().map(|room| write(unsafe { &mut *room.span() }))
    }

    /// Copies the start of `from`, which must have enough bytes.
    #[inline(always)]
    pub fn fill(self, from: Source) {
        self.copy(from, false);
    }

    /// As [`Extent::fill`] where either side is in a frame, so that the link chooses the instructions.
    #[inline(always)]
    pub(crate) fn transfer(self, from: Source) {
        self.copy(from, true);
    }

    #[inline(always)]
    fn copy(self, from: Source, is_in_frame: bool) {
        let (to, from) = (self.0, from.part(0..self.0.len));
        // SAFETY: both sides are valid for `len` packed bytes.
        unsafe {
            match (from.plan, to.plan) {
                (None, None) => {
                    let (from, len, to) =
                        (from.span().cast::<u8>(), to.len, to.span().cast::<u8>());
                    match len {
                        WORD => mapped_range::copy(from, to, WORD),
                        WORD.. if is_in_frame => datatype::copy(from, to, len),
                        LEAST_IN_BLOCKS.. => copy_in_blocks(from, to, len),
                        _ => mapped_range::copy(from, to, len),
                    }
                }
                (Some(plan), None) => plan.pack(from.base, from.skip, to.span()),
                (None, Some(plan)) => plan.unpack(to.base, to.skip, from.span()),
                (Some(_), Some(plan)) => self.fill_between_gaps(plan, from),
            }
        }
    }

    #[inline(never)]
    fn fill_between_gaps(self, plan: &Plan, from: Source) {
        if plan.has_long_runs(1) {
            return self.for_each_run(plan, |range, run| {
                Self(Source::new(run, range.len(), None)).fill(from.part(range))
            });
        }
        from.for_each_piece(
            |len| len,
            |range, piece| {
                let piece = Source::new(piece, range.len(), None);
                self.part(range).fill(piece);
            },
        );
    }

    /// Gives `work` the packed range and the address of each run. `plan` is its own.
    #[inline(always)]
    fn for_each_run(self, plan: &Plan, mut work: impl FnMut(Range<usize>, *mut u8)) {
        let (
            Source {
                base, skip, len, ..
            },
            mut done,
        ) = (self.0, 0);
        plan.for_each_run(skip..skip + len, |offset, len| {
            work(done..done + len, base.wrapping_offset(offset));
            done += len;
        });
    }

    /// Combines whole elements with those of `operand`, which has as many bytes and no gaps.
    #[inline(always)]
    pub(crate) fn apply(self, _: &UpdateGuard, update: Update, operand: Source) {
        assert!(operand.plan.is_none() && operand.len == self.0.len);
        let Some(kernel) = update.kernel else {
            return self.fill(operand);
        };
        let operand = operand.span().cast::<u8>();
        // SAFETY: each call is given some bytes of this extent, or a copy of them, and their operands.
        let combine = |range: Range<usize>, to: *mut u8| unsafe {
            kernel(to, operand.add(range.start), to, range.len());
        };
        match self.0.plan {
            None => combine(0..self.0.len, self.0.span().cast()),
            Some(plan) => self.combine_between_gaps(plan, update, combine),
        }
    }

    #[inline(never)]
    fn combine_between_gaps(
        self,
        plan: &Plan,
        update: Update,
        combine: impl Fn(Range<usize>, *mut u8),
    ) {
        if plan.has_long_runs(update.width.into()) {
            return self.for_each_run(plan, combine);
        }
        self.0.for_each_piece(
            |len| update.whole(len),
            |range, piece| {
                combine(range.clone(), piece);
                self.part(range.clone())
                    .fill(Source::new(piece, range.len(), None));
            },
        );
    }

    /// Copies the elements to `result` and then updates those that have an operand, each atomically
    /// among all who use `control`.
    #[inline(always)]
    pub fn accumulate(
        self,
        control: Control,
        update: Update,
        operand: Source,
        result: Option<Extent>,
    ) {
        if operand.plan.is_some() || self.0.len > LONGEST_UPDATE {
            return self.accumulate_in_pieces(control, update, operand, result);
        }
        let guard = control.lock_updates();
        if let Some(result) = result {
            result.part(0..self.0.len).fill(self.0);
        }
        self.part(0..operand.len).apply(&guard, update, operand);
    }

    #[inline(never)]
    fn accumulate_in_pieces(
        self,
        control: Control,
        update: Update,
        operand: Source,
        result: Option<Extent>,
    ) {
        let fetch = |range: Range<usize>| {
            if let Some(result) = result {
                result.part(range.clone()).fill(self.0.part(range));
            }
        };
        operand.for_each_piece(
            |len| update.whole(len),
            |range, piece| {
                let (guard, piece) = (
                    control.lock_updates(),
                    Source::new(piece, range.len(), None),
                );
                fetch(range.clone());
                self.part(range).apply(&guard, update, piece);
            },
        );
        let step = update.whole(LONGEST_UPDATE);
        for start in (operand.len..self.0.len).step_by(step) {
            let _guard = control.lock_updates();
            fetch(start..self.0.len.min(start + step));
        }
    }

    /// Puts what the element holds into `found`, and replaces it if that is what is expected. `operand` has
    /// the new element and then the expected one, with no gaps.
    pub fn compare_and_swap(self, control: Control, operand: Source, found: Extent) {
        let (mut room, operand) = (
            [0; u8::MAX as usize],
            operand.block().expect("it has no gaps"),
        );
        let (room, (new, expected)) = (
            &mut room[..self.0.len],
            operand.bytes().split_at(self.0.len),
        );
        self.swap_if_equal(&control.lock_updates(), [new, expected], room);
        found.fill(Source::from(&*room));
    }

    #[inline]
    pub(crate) fn swap_if_equal(
        self,
        _: &UpdateGuard,
        [new, expected]: [&[u8]; 2],
        found: &mut [u8],
    ) {
        Extent::from(&mut *found).fill(self.0);
        if found == expected {
            self.fill(new.into());
        }
    }
}
