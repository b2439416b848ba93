//! A few words of a sequence's own, on which its members agree ahead of a call.

use super::call::{Call, Reduction, Routine, Shape};
use crate::datatype::{Array, Kernel};

pub const WORDS: usize = 5;

/// Its call reduces the first two words in place.
pub struct Vote {
    words: *mut [u64; WORDS],
    pub call: Call,
}

impl Vote {
    pub const SHAPE: Shape = Shape {
        width: size_of::<u64>(),
        is_in_place: true,
        ..Shape::new(Routine::Allreduce, 0, 2 * size_of::<u64>())
    };

    pub fn new([first, second]: [u64; 2], kernel: Kernel) -> Self {
        let words = Box::into_raw(Box::new([first, second, 0, 0, 0]));
        let mut call = Call::new(
            Self::SHAPE,
            Array::EMPTY,
            Array::new(words.cast(), size_of::<[u64; WORDS]>()),
        );
        call.reduction = Reduction::Kernel(kernel);
        Self { words, call }
    }

    /// For the least width that is a whole number of every member's elements.
    pub fn on_width(width: usize) -> Self {
        Self::new([width as u64, 1], least_common_multiples)
    }

    /// # Safety
    /// No schedule is running on its call.
    pub unsafe fn words(&mut self) -> &mut [u64; WORDS] {
        // SAFETY: as the caller promises, and they live as long as this does.
        unsafe { &mut *self.words }
    }
}

impl Drop for Vote {
    fn drop(&mut self) {
        // SAFETY: `new` made the box, and the call goes with it.
        drop(unsafe { Box::from_raw(self.words) });
    }
}

/// # Safety
/// As for a [`Kernel`], on words that are not 0.
unsafe extern "C" fn least_common_multiples(
    left: *const u8,
    right: *const u8,
    into: *mut u8,
    len: usize,
) {
    for at in (0..len).step_by(size_of::<u64>()) {
        // SAFETY: as the caller promises.
        let [a, b] =
            [left, right].map(|words| unsafe { words.add(at).cast::<u64>().read_unaligned() });
        let (mut divisor, mut rest) = (a, b);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        // SAFETY: as the caller promises.
        unsafe { into.add(at).cast::<u64>().write_unaligned(a / divisor * b) };
    }
}
