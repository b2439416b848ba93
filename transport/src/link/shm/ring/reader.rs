//! The end of a ring that reads.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::format::{
    Cell, Cursor, FILLER, HEAD, LENGTH_BITS, LINE, LONG_SPAN, Memory, READ_AHEAD, UNFINISHED, Word,
    lines_for,
};

pub(in crate::link::shm) struct Reader<M> {
    memory: M,
    at: Cursor,
    /// The position at which the writer is next told.
    report_at: u64,
    /// The head of the unfinished frame that was last looked at.
    seen: u64,
}

/// A frame that was read.
pub(in crate::link::shm) struct Popped<R> {
    pub result: R,
    /// The writer has been told of more room.
    pub made_room: bool,
}

impl<M: Memory> Reader<M> {
    pub fn new(memory: M) -> Self {
        Self {
            at: Cursor::START,
            report_at: Cursor::START.position + (memory.first_lap() / 8) as u64,
            seen: 0,
            memory,
        }
    }

    pub fn memory(&self) -> &M {
        &self.memory
    }

    /// Changes whenever a frame is read.
    pub fn position(&self) -> u64 {
        self.at.position
    }

    #[inline(always)]
    fn peek(&self) -> Option<u32> {
        // SAFETY: a cursor's line is always within the ring.
        let head = unsafe { self.memory.head(self.at.line) };
        // Pairs with the Release store in `Writer::store_head`.
        let head = head.load(Acquire);
        ((head >> 32) as u32 == self.at.stamp()).then_some(head as u32)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.peek().is_none()
    }

    /// Whether it holds more than [`Reader::look_at_parts`] has lent. A writer may be stopped between two parts.
    pub fn has_news(&self) -> bool {
        self.peek()
            .is_some_and(|length| self.head_with(length) != self.seen)
    }

    fn head_with(&self, length: u32) -> u64 {
        u64::from(self.at.stamp()) << 32 | u64::from(length)
    }

    /// Whether the next frame is unfinished, and has a part that [`Reader::look_at_parts`] has not lent.
    #[inline(always)]
    pub fn has_new_part(&self) -> bool {
        self.peek()
            .is_some_and(|length| length & UNFINISHED != 0 && self.head_with(length) != self.seen)
    }

    /// Lends all that has come of the next frame, whole or not. It stays in the ring.
    #[inline(always)]
    pub fn look_at_parts<R>(&mut self, take: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let length = self.peek().filter(|&length| length & FILLER == 0)?;
        self.seen = self.head_with(length | UNFINISHED);
        Some(self.lend(length, take))
    }

    /// Passes the frame that [`Reader::look_at_parts`] has lent whole.
    #[inline(always)]
    pub fn pass<R>(&mut self, result: R) -> Popped<R> {
        let made_room = self.release(self.seen as u32);
        Popped { result, made_room }
    }

    /// `length` is from the next frame's head.
    #[inline(always)]
    fn lend<R>(&self, length: u32, take: impl FnOnce(&[u8]) -> R) -> R {
        let len = (length & LENGTH_BITS) as usize;
        // SAFETY: the writer is done with these bytes, and leaves them until `release`.
        unsafe {
            if let Some(cell) = Cell::of(length) {
                return self.memory.read_cell(cell, len, take);
            }
            let fits = lines_for(len) <= self.memory.lines() - self.at.line;
            assert!(fits, "a shared-memory ring is corrupt");
            self.memory.read(self.at.line, len, take)
        }
    }

    /// Moves past the frame with that `length` in its head.
    #[inline(always)]
    fn release(&mut self, length: u32) -> bool {
        let len = (length & LENGTH_BITS) as usize;
        match Cell::of(length) {
            Some(cell) => {
                self.memory.keep(cell, len);
                self.advance(1)
            }
            None => self.advance(lines_for(len)),
        }
    }

    /// As [`Reader::pop`], but only for a frame of one line.
    #[inline(always)]
    pub fn pop_line<R>(&mut self, take: impl FnOnce(&[u8]) -> R) -> Option<Popped<R>> {
        let length = self
            .peek()
            .filter(|&length| length as usize <= LINE - HEAD)?;
        // SAFETY: the frame ends within its line, and the writer leaves it until `advance`.
        let result = unsafe { self.memory.read(self.at.line, length as usize, take) };
        let made_room = self.advance(1);
        Some(Popped { result, made_room })
    }

    /// Lends the next frame to `take`, once it is whole.
    #[inline(always)]
    pub fn pop<R>(&mut self, take: impl FnOnce(&[u8], &M) -> R) -> Option<Popped<R>> {
        let mut length = self.peek()?;
        while length & FILLER != 0 {
            let (skipped, lines) = ((length & LENGTH_BITS) as usize, self.memory.lines());
            assert!(
                skipped <= lines - self.at.line,
                "a shared-memory ring is corrupt"
            );
            self.at = self.at.advanced(skipped, lines);
            length = self.peek()?;
        }
        if length & UNFINISHED != 0 {
            return None;
        } else if Cell::of(length).is_none() {
            let span = lines_for(length as usize);
            (1..span.min(READ_AHEAD))
                .for_each(|ahead| self.memory.prepare_read(self.at.line + ahead));
            if span >= LONG_SPAN {
                (0..2).for_each(|ahead| self.memory.prepare_read(self.at.line + span + ahead));
            }
        }
        let result = self.lend(
            length,
            #[inline(always)]
            |frame| take(frame, &self.memory),
        );
        let made_room = self.release(length);
        Some(Popped { result, made_room })
    }

    /// Lends the frames of under `limit` bytes that start in the next `most` lines to `take`, until it refuses
    /// one. The result is how many it took. It stops at the ring's end.
    #[inline(always)]
    pub fn pop_short(
        &mut self,
        most: usize,
        limit: usize,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Popped<usize> {
        let (start, lines) = (self.at.line, self.memory.lines());
        let end = lines.min(start + most);
        let (mut line, mut stamp, mut further) = (start, self.at.stamp(), 0);
        while line < end {
            // SAFETY: the line is within the ring. The Acquire pairs with the Release store in
            // `Writer::store_head`.
            let head = unsafe { self.memory.head(line) }.load(Acquire);
            // With any other stamp this is far more than the limit.
            let length = (head ^ u64::from(stamp) << 32) as usize;
            // Guessing this branch lets the processor fetch the next head before it has this one.
            let more = match length <= LINE - HEAD {
                true => 0,
                false if length < limit && lines_for(length) <= lines - line => {
                    lines_for(length) - 1
                }
                false => break,
            };
            // SAFETY: the frame ends within the ring, and the writer leaves it until `advance`.
            let is_taken = unsafe {
                self.memory.read(
                    line,
                    length,
                    #[inline(always)]
                    |frame| take(frame),
                )
            };
            if !is_taken {
                break;
            }
            (line, stamp, further) = (
                line + 1 + more,
                stamp.wrapping_add(1 + more as u32),
                further + more,
            );
        }
        let (result, made_room) = (line - start - further, self.advance(line - start));
        Popped { result, made_room }
    }

    /// The position travels back rarely, since each trip costs both sides a cache miss.
    #[inline(always)]
    fn advance(&mut self, by: usize) -> bool {
        self.at = self.at.advanced(by, self.memory.lines());
        let due = self.at.position >= self.report_at;
        if due {
            self.report_at = self.at.position + (self.memory.first_lap() / 8) as u64;
            // Pairs with the Acquire load in `Writer::look_for_room`.
            self.memory.consumed().store(self.at.position, Release);
        }
        due
    }
}
