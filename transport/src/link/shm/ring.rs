//! A ring of frames with one writer and one reader. All ordering between processes is here.
//!
//! A frame starts on a cache line, with a head word of `stamp:32 length:32`. The stamp is the
//! frame's position, so the reader polls the very line that brings a short frame, and nothing is
//! cleared after use. A frame never wraps; a filler skips the end of the ring instead.
//!
//! A long frame may come in parts, so that both sides copy at once. Its head is then stored after each,
//! with the length so far. It may also lie in a [cell](super::cell), with only its head in the ring.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

pub(super) const LINE: usize = 64;
pub(super) const HEAD: usize = size_of::<u64>();
const FILLER: u32 = u32::MAX;
/// Set in the length of a frame that has further parts to come.
const UNFINISHED: u32 = 1 << 30;
const LENGTH_BITS: u32 = (1 << 28) - 1;
/// A frame of so many lines takes long enough to copy that the start of the next is fetched meanwhile.
const LONG_SPAN: usize = 8;
/// The lines of a frame that are asked for as soon as its head is seen.
pub(super) const READ_AHEAD: usize = 20;

/// A cell, by the segment that it lies in, and the bit that says so in a frame's length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cell {
    Own = 1 << 28,
    Opposite = 1 << 29,
}

impl Cell {
    #[inline(always)]
    fn of(length: u32) -> Option<Self> {
        [Self::Own, Self::Opposite]
            .into_iter()
            .find(|&cell| length & cell as u32 != 0)
    }
}

/// An atomic word: the processor's, or the model checker's.
pub(super) trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
}

impl Word for AtomicU64 {
    #[inline(always)]
    fn load(&self, order: Ordering) -> u64 {
        AtomicU64::load(self, order)
    }

    #[inline(always)]
    fn store(&self, value: u64, order: Ordering) {
        AtomicU64::store(self, value, order);
    }
}

/// What a ring lies in: shared memory, or the model checker's cells. It starts as zeros.
pub(super) trait Memory {
    type Word: Word;

    fn lines(&self) -> usize;

    /// The first word of a line.
    ///
    /// # Safety
    /// `line` is less than `lines()`.
    unsafe fn head(&self, line: usize) -> &Self::Word;

    /// The reader's position, as last published.
    fn consumed(&self) -> &Self::Word;

    /// Lends a part of the bytes after the head of `line`, which starts there or on a line.
    ///
    /// # Safety
    /// They end within the ring, and the other side does not touch them meanwhile.
    unsafe fn write<R>(
        &self,
        line: usize,
        part: Range<usize>,
        fill: impl FnOnce(&mut [u8]) -> R,
    ) -> R;

    /// Lends the `len` bytes after the head of `line`.
    ///
    /// # Safety
    /// They end within the ring, and the other side does not write them meanwhile.
    unsafe fn read<R>(&self, line: usize, len: usize, take: impl FnOnce(&[u8]) -> R) -> R;

    /// As `write`.
    ///
    /// # Safety
    /// This side holds the cell, and the other does not touch these bytes meanwhile.
    unsafe fn write_cell(&self, cell: Cell, part: Range<usize>, fill: impl FnOnce(&mut [u8]));

    /// As `read`.
    ///
    /// # Safety
    /// The other side does not write these bytes meanwhile.
    unsafe fn read_cell<R>(&self, cell: Cell, len: usize, take: impl FnOnce(&[u8]) -> R) -> R;

    /// The reader holds the cell from now on, and has read `len` bytes of it.
    fn keep(&self, cell: Cell, len: usize);

    /// Hints that `line` will be written soon.
    fn prepare_write(&self, _line: usize) {}

    /// Hints that `line`, which may lie past the end, will be read soon.
    fn prepare_read(&self, _line: usize) {}
}

#[inline(always)]
pub(super) const fn lines_for(len: usize) -> usize {
    (HEAD + len).div_ceil(LINE)
}

/// A place in the ring.
#[derive(Clone, Copy)]
struct Cursor {
    /// Lines passed since the start, plus one so that zeroed memory holds no valid stamp.
    position: u64,
    line: usize,
}

impl Cursor {
    const START: Self = Self {
        position: 1,
        line: 0,
    };

    #[inline(always)]
    fn stamp(self) -> u32 {
        self.position as u32
    }

    #[inline(always)]
    fn advanced(self, by: usize, lines: usize) -> Self {
        Self {
            position: self.position + by as u64,
            line: if self.line + by == lines {
                0
            } else {
                self.line + by
            },
        }
    }
}

pub(super) struct Writer<M> {
    memory: M,
    at: Cursor,
    /// The position up to which the ring is known to be free.
    free_until: u64,
    /// From this position on, every line starts with an old head and not with old payload.
    clean_from: u64,
}

impl<M: Memory> Writer<M> {
    pub fn new(memory: M) -> Self {
        Self {
            at: Cursor::START,
            free_until: Cursor::START.position + memory.lines() as u64,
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
        let (needed, to_end) = (lines_for(len), self.memory.lines() - self.at.line);
        let filler = if needed > to_end { to_end } else { 0 };
        let until = self.at.position + (filler + needed + reserve) as u64;
        if until > self.free_until {
            self.look_for_room();
        }
        until <= self.free_until
    }

    /// Whether the reader has freed lines since this was last asked.
    #[inline]
    pub fn look_for_room(&mut self) -> bool {
        // Pairs with the Release store in `Reader::advance`: the reader is done with those lines.
        let consumed = self.memory.consumed().load(Acquire);
        let consumed = consumed.clamp(Cursor::START.position, self.at.position);
        let free_until = consumed + self.memory.lines() as u64;
        std::mem::replace(&mut self.free_until, free_until) != free_until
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

    /// As [`Writer::push`] for exactly `len` bytes, in a first part and further ones of so many lines. `fill`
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
            (start, end) = (end, len.min(end + part_lines * LINE));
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
            // Skipped lines may hold payload of any age.
            self.clean_from = u64::MAX;
            self.publish(FILLER, to_end);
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

pub(super) struct Reader<M> {
    memory: M,
    at: Cursor,
    /// The position at which the writer is next told.
    report_at: u64,
    /// The head of the unfinished frame that was last looked at.
    seen: u64,
}

/// A frame that was read.
pub(super) struct Popped<R> {
    pub result: R,
    /// The writer has been told of more room.
    pub made_room: bool,
}

impl<M: Memory> Reader<M> {
    pub fn new(memory: M) -> Self {
        Self {
            at: Cursor::START,
            report_at: Cursor::START.position + (memory.lines() / 8) as u64,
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
        self.peek().is_some_and(|length| {
            length != FILLER && length & UNFINISHED != 0 && self.head_with(length) != self.seen
        })
    }

    /// Lends all that has come of the next frame, whole or not. It stays in the ring.
    #[inline(always)]
    pub fn look_at_parts<R>(&mut self, take: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let length = self.peek().filter(|&length| length != FILLER)?;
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
        if length == FILLER {
            let lines = self.memory.lines();
            self.at = self.at.advanced(lines - self.at.line, lines);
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
        let lines = self.memory.lines();
        self.at = self.at.advanced(by, lines);
        let due = self.at.position >= self.report_at;
        if due {
            self.report_at = self.at.position + (lines / 8) as u64;
            // Pairs with the Acquire load in `Writer::look_for_room`.
            self.memory.consumed().store(self.at.position, Release);
        }
        due
    }
}
