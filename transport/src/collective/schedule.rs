//! What an algorithm is: rounds of steps, on numbered ranks and three arrays of bytes.

use std::ops::Range;

/// One algorithm, with the arguments of one call. It holds no memory and waits for nothing, so
/// that one definition serves calls that block, calls that do not, and the tests' model.
pub trait Schedule {
    /// How many rounds that member takes. One with no steps costs next to nothing.
    fn rounds(&self, member: Member) -> usize;

    /// The bytes of [`Area::Scratch`] that it needs.
    fn scratch_len(&self, _member: Member) -> usize {
        0
    }

    /// Gives the steps of one round, which begins when all messages of the last have ended.
    fn round(&self, member: Member, round: usize, steps: &mut impl Steps);
}

/// Takes a round's steps. Copies and reductions happen at once and in order. Messages are under
/// way until the round ends: till then no step may write the bytes of a send, or use those of a
/// receive.
pub trait Steps {
    /// It may not end before its receive has begun. Messages between two ranks keep their order.
    fn send(&mut self, to: usize, bytes: Span);

    /// The message must have exactly that length.
    fn receive(&mut self, from: usize, into: Span);

    /// The two have one length, and may overlap.
    fn copy(&mut self, from: Span, into: Span);

    /// Has `kernel` replace `into` by `from` combined with `into`. The two have one length, and
    /// lie apart.
    fn reduce(&mut self, from: Span, into: Span, kernel: impl Fn(&[u8], &mut [u8]));
}

/// A rank among `size`, which stand in a ring.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub rank: usize,
    pub size: usize,
}

impl Member {
    /// The rank that many places on, which are at most `size`.
    #[inline]
    pub fn after(self, distance: usize) -> usize {
        let rank = self.rank + distance;
        rank.checked_sub(self.size).unwrap_or(rank)
    }

    /// The rank that many places back, which are at most `size`.
    #[inline]
    pub fn before(self, distance: usize) -> usize {
        self.after(self.size - distance)
    }

    /// How many powers of two lie below `size`.
    #[inline]
    pub fn doublings(self) -> usize {
        self.size.next_power_of_two().ilog2() as usize
    }
}

/// The arrays of one member's call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// What the member contributes, which is only read. In a call in place it is part of the output.
    Input,
    Output,
    /// The executor's, and aligned for every type. No byte may be read before it is written.
    Scratch,
}

impl Area {
    #[inline]
    pub fn at(self, Range { start, end }: Range<usize>) -> Span {
        Span {
            area: self,
            start,
            end,
        }
    }

    /// One of its equal blocks of `len` bytes.
    #[inline]
    pub fn block(self, index: usize, len: usize) -> Span {
        self.at(index * len..(index + 1) * len)
    }
}

/// Some bytes of an area.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub area: Area,
    pub start: usize,
    pub end: usize,
}
