//! The direct buffer from which `Board.java` reads what does not fit a method's result.

use std::collections::VecDeque;
use std::ptr::NonNull;

/// The kind of an event, and its arguments.
pub type Record = [i64; 8];

const RECORDS: usize = 64;

#[repr(C)]
pub struct Layout {
    /// The tag and the length of the message that the last call found.
    found: Record,
    records: [Record; RECORDS],
}

pub struct Board {
    memory: NonNull<Layout>,
    /// Java has yet to be told of so many records in the memory. The overflow comes after them.
    filled: usize,
    overflow: VecDeque<Record>,
}

impl Board {
    /// # Safety
    /// `memory` is aligned and outlives the board, and Java reads it only between calls.
    pub unsafe fn new(memory: NonNull<Layout>) -> Self {
        Self {
            memory,
            filled: 0,
            overflow: VecDeque::new(),
        }
    }

    #[inline(always)]
    fn layout(&mut self) -> &mut Layout {
        // SAFETY: as `new` was promised.
        unsafe { self.memory.as_mut() }
    }

    #[inline(always)]
    pub fn set_found(&mut self, tag: u64, len: usize) {
        let found = &mut self.layout().found;
        (found[0], found[1]) = (tag as i64, len as i64);
    }

    #[inline(always)]
    pub fn push(&mut self, record: Record) {
        let filled = self.filled;
        if filled < RECORDS && self.overflow.is_empty() {
            self.layout().records[filled] = record;
            self.filled += 1;
        } else {
            self.overflow.push_back(record);
        }
    }

    pub fn unread(&self) -> usize {
        self.filled + self.overflow.len()
    }

    /// Returns how many records Java is to read, which it does before any more are pushed.
    #[inline(always)]
    pub fn post(&mut self) -> usize {
        while self.filled < RECORDS
            && let Some(record) = self.overflow.pop_front()
        {
            let filled = self.filled;
            self.layout().records[filled] = record;
            self.filled += 1;
        }
        std::mem::take(&mut self.filled)
    }
}
