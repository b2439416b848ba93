//! `shmem_wait_until` and `shmem_test`.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI16, AtomicI32, AtomicI64, Ordering::Acquire};

use rucx_host::process;

/// What a program asks of one of its own words.
#[derive(Clone, Copy)]
pub struct Condition {
    word: *mut u8,
    width: usize,
    /// A bit for each of less, equal and greater that meets the condition.
    accepted: u8,
    value: i64,
}

impl Condition {
    /// # Safety
    /// `word` must be a readable integer of `width` bytes for as long as the condition is used.
    #[inline(always)]
    pub unsafe fn new(word: *mut u8, width: usize, comparison: c_int, value: i64) -> Self {
        /// In the host's order, which the shim asserts: EQ, NE, GT, LE, LT, GE.
        const ACCEPTED: [u8; 6] = [0b010, 0b101, 0b100, 0b011, 0b001, 0b110];
        let Some(&accepted) = ACCEPTED.get(comparison as usize) else {
            process::abort_job(format_args!(
                "{comparison} is not one of the SHMEM_CMP_ constants"
            ));
        };
        if word.addr() & (width - 1) != 0 {
            process::abort_job(format_args!(
                "a wait or test of {width} bytes at {word:p}: that address is not aligned"
            ));
        }
        Self {
            word,
            width,
            accepted,
            value,
        }
    }

    #[inline(always)]
    pub fn holds(self) -> bool {
        // SAFETY: `new` has the promise, and has checked the alignment. The Acquire pairs with the
        // writer's fence or quiet, or with the fence before each put by frames.
        let found: i64 = unsafe {
            match self.width {
                2 => AtomicI16::from_ptr(self.word.cast()).load(Acquire).into(),
                4 => AtomicI32::from_ptr(self.word.cast()).load(Acquire).into(),
                _ => AtomicI64::from_ptr(self.word.cast()).load(Acquire),
            }
        };
        self.accepted >> (found.cmp(&self.value) as i8 + 1) & 1 != 0
    }
}
