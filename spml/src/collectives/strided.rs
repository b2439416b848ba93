//! The arrays of an all-to-all.

use std::sync::Arc;

use rucx::raw::{Array, Buffer, Plan, Shape};

/// An array with a block for each member, in pieces that may lie apart.
#[derive(Clone, Copy)]
pub struct Strided {
    /// In a block. Neither this nor their length is 0.
    pub pieces: usize,
    pub piece_len: usize,
    /// Bytes from one piece to the next.
    pub step: usize,
}

impl Strided {
    /// The bytes from the first to the last, in a group of that size.
    pub fn extent(self, size: usize) -> usize {
        let last = self.pieces.saturating_mul(size) - 1;
        (last.saturating_mul(self.step)).saturating_add(self.piece_len)
    }

    pub fn starts_of(self, rank: usize) -> impl Iterator<Item = usize> {
        (rank * self.pieces..(rank + 1) * self.pieces).map(move |piece| piece * self.step)
    }

    /// # Safety
    /// The pieces of `size` blocks at `base` are lent to whichever call gets the result.
    pub unsafe fn array(self, base: *mut u8, size: usize) -> Array {
        if self.step == self.piece_len {
            return Array::new(base, self.extent(size));
        }
        let (offset, len, count, stride) = (0, self.piece_len, 1, 0);
        let plan = Arc::new(Plan::new(
            &[Shape::Blocks {
                offset,
                len,
                count,
                stride,
            }],
            self.step as isize,
        ));
        // SAFETY: as the caller promises.
        Array::joining([unsafe { Buffer::planned(base, self.pieces * size, plan) }].into_iter())
    }
}
