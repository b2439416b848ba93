//! The end of a ring that writes.
//!
//! It turns back after a short lap while the reader keeps up, so that the further pages are never touched. If it
//! then runs into the reader, it skips over what is unread, and the laps double.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::format::{
    Cell, Cursor, FILLER, HEAD, LINE, LONG_SPAN, Memory, UNFINISHED, Word, lines_for,
};

pub(in crate::link::shm) struct Writer<M> {
    memory: M,
    at: Cursor,
    /// The reader's position, as last seen.
    consumed: u64,
    /// The position up to which frames and their reserves may go with no second thought.
    free_until: u64,
    /// The line at which to turn back.
    lap: usize,
    /// The positions of the lines that were left out when it last did. They are free wherever the reader is.
    unused: Range<u64>,
    /// From this position on, every line starts with an old head and not with old payload.
    clean_from: u64,
}

impl<M: Memory> Writer<M> {
    pub fn new(memory: M) -> Self {
        Self {
            at: Cursor::START,
            consumed: Cursor::START.position,
            free_until: Cursor::START.position + memory.first_lap() as u64 - 1,
            lap: memory.first_lap(),
            unused: 0..0,
            clean_from: 0,
            memory,
        }
    }

    pub fn memory(&self) -> &M {
        &self.memory
    }

    /// The lines written so far, plus one.
    pub fn position(&self) -> u64 {
        self.at.position
    }

    /// Whether a frame of `len` bytes fits with `reserve` lines to spare.
    #[inline(always)]
    pub fn has_room(&mut self, len: usize, reserve: usize) -> bool {
        self.end_of(lines_for(len), reserve) <= self.free_until
            || self.find_room(lines_for(len), reserve)
    }

    /// The position after a frame of so many lines, any filler before it, and `reserve` more.
    #[inline(always)]
    fn end_of(&self, needed: usize, reserve: usize) -> u64 {
        let to_end = self.memory.lines() - self.at.line;
        let filler = if needed > to_end { to_end } else { 0 };
        self.at.position + (filler + needed + reserve) as u64
    }

    #[inline(never)]
    fn find_room(&mut self, needed: usize, reserve: usize) -> bool {
        self.look_for_room();
        let lines = self.memory.lines();
        while self.lap < lines && self.at.line + needed >= self.lap {
            if self.consumed > self.lap_start() + needed as u64 && 2 * needed <= self.at.line {
                let after_filler = self.at.position + 1;
                self.skip(lines - self.at.line);
                self.unused = after_filler + lines as u64..self.at.position + lines as u64;
            } else {
                self.double_lap();
            }
        }
        let mut free_until = self.consumed + lines as u64;
        if free_until < self.unused.end && self.at.position < self.unused.start {
            // One line is kept for the filler that skips over the reader, and the reserve lies beyond.
            if self.at.position + (needed as u64) < free_until {
                self.free_until = free_until - 1;
                return true;
            }
            self.skip((self.unused.start - self.at.position) as usize);
            self.double_lap();
            return self.find_room(needed, reserve);
        }
        free_until = free_until.max(self.unused.end);
        self.free_until = match self.lap < lines {
            true => free_until.min(self.lap_start() + (self.lap + reserve) as u64 - 1),
            false => free_until,
        };
        self.end_of(needed, reserve) <= free_until
    }

    /// The position of line 0.
    fn lap_start(&self) -> u64 {
        self.at.position - self.at.line as u64
    }

    /// A short lap is at most half the ring, so the longest frame and its reserve fit beyond it.
    fn double_lap(&mut self) {
        let lines = self.memory.lines();
        self.lap = if 4 * self.lap <= lines {
            2 * self.lap
        } else {
            lines
        };
    }

    /// Whether the reader has freed lines since this was last asked.
    #[inline]
    pub fn look_for_room(&mut self) -> bool {
        // Pairs with the Release store in `Reader::advance`: the reader is done with those lines.
        let consumed = self.memory.consumed().load(Acquire);
        let consumed = consumed.clamp(self.consumed, self.at.position);
        std::mem::replace(&mut self.consumed, consumed) != consumed
    }

    /// The line after them must be free, as must the first of them.
    fn skip(&mut self, lines: usize) {
        // Skipped lines may hold payload or heads of any age.
        self.clean_from = self.at.position + (lines + self.memory.lines()) as u64;
        self.publish(FILLER | lines as u32, lines);
    }

    /// Lends `len` bytes to `fill` and publishes as many as it returns. False if there is no room.
    #[inline(always)]
    pub fn push(
        &mut self,
        len: usize,
        reserve: usize,
        fill: impl FnOnce(&mut [u8], &M) -> usize,
    ) -> bool {
        if !self.make_room(len, reserve) {
            return false;
        }
        // SAFETY: `make_room` found these lines free, and keeps them from wrapping.
        let used = unsafe {
            self.memory.write(
                self.at.line,
                0..len,
                #[inline(always)]
                |room| fill(room, &self.memory),
            )
        };
        let used = used.min(len);
        self.publish(used as u32, lines_for(used));
        true
    }

    /// As [`Writer::push`] for exactly `len` bytes, in a first part and further ones of so many lines or more. `fill`
    /// gets each with its offset, and is told whether it lies in a cell. One that `take_cell` gives is the
    /// reader's afterwards.
    #[inline(always)]
    pub fn push_in_parts(
        &mut self,
        (len, reserve): (usize, usize),
        [first_lines, part_lines]: [usize; 2],
        take_cell: impl FnOnce(&M) -> Option<Cell>,
        mut fill: impl FnMut(usize, &mut [u8], bool, &M),
    ) -> bool {
        let cell = self
            .has_room(0, reserve)
            .then(|| take_cell(&self.memory))
            .flatten();
        let in_ring = if cell.is_some() { 0 } else { len };
        if !self.make_room(in_ring, reserve) {
            return false;
        }
        let place = cell.map_or(0, |cell| cell as u32);
        let (mut start, mut end) = (0, len.min(first_lines * LINE - HEAD));
        loop {
            let fill = |part: &mut [u8]| fill(start, part, cell.is_some(), &self.memory);
            // SAFETY: as in `push`, or the cell is this side's. The reader stays within the earlier parts.
            unsafe {
                match cell {
                    Some(cell) => self.memory.write_cell(cell, start..end, fill),
                    None => self.memory.write(self.at.line, start..end, fill),
                }
            }
            if end == len {
                self.publish(place | len as u32, lines_for(in_ring));
                return true;
            }
            self.store_head(UNFINISHED | place | end as u32);
            // The reader lags by a part, which matters less the longer the frame is.
            (start, end) = (end, len.min(end + part_lines.max(end / LINE / 4) * LINE));
        }
    }

    /// Moves to where `len` bytes are free in one piece. False if there is no room.
    #[inline(always)]
    fn make_room(&mut self, len: usize, reserve: usize) -> bool {
        if !self.has_room(len, reserve) {
            return false;
        }
        let to_end = self.memory.lines() - self.at.line;
        if lines_for(len) > to_end {
            self.skip(to_end);
        }
        if lines_for(len) >= LONG_SPAN {
            // The frame may turn out a little shorter.
            (0..3).for_each(|back| self.prepare(lines_for(len) - back));
        }
        if lines_for(len) > 1 {
            // All of them may be written, however long the frame turns out.
            self.clean_from = self.at.position + (lines_for(len) + self.memory.lines()) as u64;
        }
        true
    }

    /// As [`Writer::push`] for a frame of one line, but only if room for it is known already.
    #[inline(always)]
    pub fn push_line(&mut self, reserve: usize, fill: impl FnOnce(&mut [u8]) -> usize) -> bool {
        if self.at.position + reserve as u64 >= self.free_until {
            return false;
        }
        // SAFETY: the line is free.
        let used = unsafe { self.memory.write(self.at.line, 0..LINE - HEAD, fill) };
        self.publish(used.min(LINE - HEAD) as u32, 1);
        true
    }

    #[inline(always)]
    fn publish(&mut self, length: u32, lines: usize) {
        let next = self.at.advanced(lines, self.memory.lines());
        // SAFETY: a cursor's line is always within the ring.
        let next_head = unsafe { self.memory.head(next.line) };
        // The reader looks at the next line next, and old payload there could pass for its stamp.
        if next.position < self.clean_from && (next_head.load(Relaxed) >> 32) as u32 == next.stamp()
        {
            next_head.store(u64::from(!next.stamp()) << 32, Relaxed);
        }
        self.store_head(length);
        self.at = next;
    }

    #[inline(always)]
    fn store_head(&self, length: u32) {
        // SAFETY: a cursor's line is always within the ring.
        let head = unsafe { self.memory.head(self.at.line) };
        // Pairs with the Acquire load in `Reader::peek`: whoever sees this head also sees that much of
        // the frame, and after a whole one the next line without a false stamp.
        head.store(
            u64::from(self.at.stamp()) << 32 | u64::from(length),
            Release,
        );
    }

    /// Starts taking the free line that lies `ahead` of the next head from the reader's cache.
    #[inline(always)]
    pub fn prepare(&self, ahead: usize) {
        if self.at.position + (ahead as u64) < self.free_until
            && self.at.line + ahead < self.memory.lines()
        {
            self.memory.prepare_write(self.at.line + ahead);
        }
    }
}
