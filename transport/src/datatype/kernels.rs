//! The innermost copy loops.

use std::ptr::copy_nonoverlapping;

use super::methods::{copy_lines, copy_long};

/// Copies `len` bytes, where `N <= len <= 2 * N`, as two moves that may overlap each other.
///
/// # Safety
/// As for [`copy`].
#[inline(always)]
unsafe fn copy_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: both moves lie within the `len` bytes.
    unsafe {
        copy_nonoverlapping(from, to, N);
        copy_nonoverlapping(from.add(len - N), to.add(len - N), N);
    }
}

/// `memcpy`, without the call for short lengths.
///
/// # Safety
/// Unless `len` is 0, both ranges must be valid, and they must not overlap.
#[inline(always)]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm copies exactly `len` bytes.
    unsafe {
        if len > 32 {
            match len {
                ..=64 => copy_ends::<32>(from, to, len),
                _ => copy_long(from, to, len),
            }
        } else if len > 16 {
            copy_ends::<16>(from, to, len);
        } else if len >= 8 {
            copy_ends::<8>(from, to, len);
        } else if len >= 4 {
            copy_ends::<4>(from, to, len);
        } else if len > 0 {
            copy_nonoverlapping(from, to, 1);
            copy_nonoverlapping(from.add(len / 2), to.add(len / 2), 1);
            copy_nonoverlapping(from.add(len - 1), to.add(len - 1), 1);
        }
    }
}

/// As [`copy`], into lines that this core is unlikely to own. A string move takes whole lines over without fetching them.
///
/// # Safety
/// As for [`copy`].
#[inline(always)]
pub(crate) unsafe fn copy_over(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        match len {
            ..=64 => copy(from, to, len),
            _ => copy_lines(from, to, len),
        }
    }
}

/// `to.copy_from_slice(from)`, without the call for short lengths.
#[inline(always)]
pub(crate) fn copy_bytes(from: &[u8], to: &mut [u8]) {
    assert!(from.len() == to.len());
    // SAFETY: the slices are equally long, and a mutable one overlaps no other.
    unsafe { copy(from.as_ptr(), to.as_mut_ptr(), from.len()) }
}

/// Blocks that lie `stride` bytes apart.
#[derive(Clone, Copy)]
pub(super) struct Strided {
    pub first: *mut u8,
    pub stride: isize,
}

impl Strided {
    #[inline(always)]
    pub fn nth(self, index: usize) -> *mut u8 {
        (self.first).wrapping_offset(self.stride.wrapping_mul(index as isize))
    }

    #[inline(always)]
    fn skip(self, count: usize) -> Self {
        let first = self.nth(count);
        Self { first, ..self }
    }
}

#[inline(always)]
fn for_each_block(from: Strided, to: Strided, count: usize, step: impl Fn(*const u8, *mut u8)) {
    (0..count).for_each(|index| step(from.nth(index), to.nth(index)));
}

/// As [`for_each_block`] for blocks of `N` bytes, which take one move each. The loop's own work
/// would be most of the time, so it goes in groups, with constant offsets on a packed side.
#[inline(always)]
fn for_each_word<const N: usize>(
    from: Strided,
    to: Strided,
    count: usize,
    step: impl Fn(*const u8, *mut u8) + Copy,
) {
    const GROUP: usize = 8;
    let (stride, grouped) = (N as isize, count - count % GROUP);
    let groups = |from: Strided, to: Strided| {
        for start in (0..grouped).step_by(GROUP) {
            for_each_block(from.skip(start), to.skip(start), GROUP, step);
        }
    };
    if to.stride == stride {
        groups(from, Strided { stride, ..to });
    } else if from.stride == stride {
        groups(Strided { stride, ..from }, to);
    } else {
        return for_each_block(from, to, count, step);
    }
    for_each_block(from.skip(grouped), to.skip(grouped), count % GROUP, step);
}

/// Copies `count` blocks of `len` bytes, with a loop made for that length. Gaps are neither read
/// nor written: another thread may own them.
///
/// # Safety
/// Every block must be valid, and no source block may overlap a target block.
pub(super) unsafe fn copy_blocks(from: Strided, to: Strided, len: usize, count: usize) {
    macro_rules! each {
        ($copy:expr, $len:expr) => {
            // SAFETY: each step copies one of the caller's blocks, of `len` bytes.
            for_each_block(from, to, count, |from, to| unsafe { $copy(from, to, $len) })
        };
    }
    macro_rules! words {
        ($len:literal) => {
            // SAFETY: likewise.
            for_each_word::<$len>(from, to, count, |from, to| unsafe {
                copy_nonoverlapping(from, to, $len)
            })
        };
    }
    match len {
        1 => words!(1),
        2 => words!(2),
        4 => words!(4),
        8 => words!(8),
        16 => words!(16),
        3 => each!(copy_ends::<2>, len),
        5..=7 => each!(copy_ends::<4>, len),
        9..=15 => each!(copy_ends::<8>, len),
        17..=32 => each!(copy_ends::<16>, len),
        33..=64 => each!(copy_ends::<32>, len),
        65..=128 => each!(copy_ends::<64>, len),
        _ => each!(copy_nonoverlapping, len),
    }
}
