//! Gathering a connection's frames, so that a burst leaves in one call.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use smallvec::SmallVec;

use super::format::PREFIX;
use crate::datatype::Block;
use crate::link::{Class, Marks};

/// This much is written without waiting for more, and no further data frame joins it.
const FULL: usize = 256 << 10;
/// Room for control frames beyond what data may take.
const CONTROL_RESERVE: usize = 512 << 10;
/// A shorter payload costs less to copy than to give the kernel as a piece of its own.
const LEAST_ZERO_COPY: usize = 4096;
const MAX_PIECES: usize = 128;
/// Deep in a burst, reading the clock would cost as much as the frames do.
const FRAMES_PER_LOOK: u64 = 16;

/// A payload that leaves from its owner's buffer, after the gathered bytes before `at`.
struct ZeroCopy {
    at: usize,
    rest: Block,
}

#[derive(Default)]
pub(crate) struct Outbound {
    /// A frame is part of a burst if it comes this soon after the last write, with no poll between.
    burst: Duration,
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    payloads: VecDeque<ZeroCopy>,
    /// Bytes taken since the connection opened, and those of them that have been written.
    pub accepted: u64,
    pub departed: u64,
    last_write: Option<Instant>,
    /// Frames taken since then.
    gathered: u64,
    is_blocked: bool,
    /// Why nothing more will leave.
    pub failure: Option<Errno>,
}

impl Outbound {
    pub fn new(burst: Duration) -> Self {
        Self {
            burst,
            ..Self::default()
        }
    }

    #[inline]
    pub fn marks(&self) -> Marks {
        Marks {
            accepted: self.accepted,
            departed: self.departed,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.accepted == self.departed
    }

    #[inline]
    pub fn has_room(&self, class: Class) -> bool {
        match class {
            Class::Control => self.end - self.start < FULL + CONTROL_RESERVE,
            _ => self.accepted - self.departed < FULL as u64,
        }
    }

    /// The next frame leaves at once.
    #[inline]
    pub fn end_burst(&mut self) {
        self.last_write = None;
    }

    #[cold]
    fn make_room(&mut self, len: usize) {
        self.bytes.copy_within(self.start..self.end, 0);
        self.payloads
            .iter_mut()
            .for_each(|payload| payload.at -= self.start);
        (self.start, self.end) = (0, self.end - self.start);
        // Twice what is needed keeps these moves rare.
        self.bytes
            .resize(self.bytes.len().max(2 * (self.end + len)), 0);
    }

    /// Adds a frame of what `fill` returns of `len` bytes, followed by `payload`.
    #[inline]
    fn append(&mut self, len: usize, payload: usize, fill: impl FnOnce(&mut [u8]) -> usize) {
        if self.bytes.len() - self.end < PREFIX + len {
            self.make_room(PREFIX + len);
        }
        let (prefix, room) = self.bytes[self.end..].split_at_mut(PREFIX);
        let used = fill(&mut room[..len]);
        prefix.copy_from_slice(&((used + payload) as u32).to_le_bytes());
        self.end += PREFIX + used;
        self.accepted += (PREFIX + used + payload) as u64;
    }

    #[inline]
    pub fn send(
        &mut self,
        sink: impl FnMut(&[IoSlice]) -> Result<usize, Errno>,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) {
        self.append(len, 0, fill);
        self.write_unless_gathering(sink);
    }

    pub fn send_zero_copy(
        &mut self,
        sink: impl FnMut(&[IoSlice]) -> Result<usize, Errno>,
        header: &[u8],
        payload: Block,
    ) {
        let (copied, in_place) = if payload.len() < LEAST_ZERO_COPY {
            (payload.len(), 0)
        } else {
            (0, payload.len())
        };
        self.append(header.len() + copied, in_place, |room| {
            let (front, back) = room.split_at_mut(header.len());
            front.copy_from_slice(header);
            back.copy_from_slice(&payload.bytes()[..copied]);
            room.len()
        });
        if in_place > 0 {
            self.payloads.push_back(ZeroCopy {
                at: self.end,
                rest: payload,
            });
        }
        self.write_unless_gathering(sink);
    }

    #[inline]
    fn write_unless_gathering(&mut self, sink: impl FnMut(&[IoSlice]) -> Result<usize, Errno>) {
        self.gathered += 1;
        let looks_at_clock =
            self.gathered <= FRAMES_PER_LOOK || self.gathered.is_multiple_of(FRAMES_PER_LOOK);
        let is_recent = |last: Instant| !looks_at_clock || last.elapsed() < self.burst;
        let is_burst = self.has_room(Class::Data) && self.last_write.is_some_and(is_recent);
        if !is_burst && !self.is_blocked {
            self.write(sink);
        }
    }

    /// Gives `sink` as much as it takes, which is what a nonblocking socket would do.
    /// Returns whether that was anything.
    pub fn write(&mut self, mut sink: impl FnMut(&[IoSlice]) -> Result<usize, Errno>) -> bool {
        let before = self.departed;
        self.is_blocked = self.failure.is_some();
        while !self.is_empty() && !self.is_blocked {
            let (written, offered) = {
                let pieces = self.pieces();
                (sink(&pieces), pieces.iter().map(|piece| piece.len()).sum())
            };
            self.is_blocked = written != Ok(offered);
            match written {
                Ok(written) => self.consume(written),
                Err(Errno::AGAIN | Errno::INTR | Errno::NOBUFS | Errno::NOMEM) => {}
                Err(cause) => self.failure = Some(cause),
            }
        }
        let has_written = self.departed > before;
        if has_written {
            (self.last_write, self.gathered) = (Some(Instant::now()), 0);
        }
        has_written
    }

    fn pieces(&self) -> SmallVec<[IoSlice<'_>; 8]> {
        let (mut pieces, mut from) = (SmallVec::new(), self.start);
        for payload in &self.payloads {
            if pieces.len() >= MAX_PIECES {
                return pieces;
            }
            pieces.extend([&self.bytes[from..payload.at], payload.rest.bytes()].map(IoSlice::new));
            from = payload.at;
        }
        if from < self.end {
            pieces.push(IoSlice::new(&self.bytes[from..self.end]));
        }
        pieces
    }

    fn consume(&mut self, mut written: usize) {
        self.departed += written as u64;
        while let Some(payload) = self.payloads.front_mut()
            && written >= payload.at - self.start
        {
            written -= payload.at - std::mem::replace(&mut self.start, payload.at);
            if written < payload.rest.len() {
                return payload.rest = payload.rest.after(written);
            }
            written -= payload.rest.len();
            self.payloads.pop_front();
        }
        self.start += written;
        if self.is_empty() {
            (self.start, self.end) = (0, 0);
        }
    }

    /// Gives back the memory of a burst that is long over.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            self.bytes = Vec::new();
        }
    }
}
