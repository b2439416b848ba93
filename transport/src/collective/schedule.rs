//! What an algorithm becomes for one member: a list of steps, on numbered ranks and arrays of bytes.
//!
//! It names no address, so one schedule serves every call of its shape.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// It is only read.
    Input,
    Output,
    /// The executor's, and aligned for every type.
    Scratch,
    /// Likewise, but for steps that follow each other with no round between them.
    Temporary,
    /// The post that this member has opened.
    Open,
    /// Another member's post of `len` bytes. A step that reads it first waits for it.
    Posted {
        seat: u32,
        slot: u32,
        len: u32,
    },
}

impl Area {
    pub fn at(self, bytes: Range<usize>) -> Span {
        Span {
            area: self,
            start: bytes.start,
            len: bytes.len(),
        }
    }
}

/// Some bytes of an area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub area: Area,
    pub start: usize,
    pub len: usize,
}

impl Span {
    pub const EMPTY: Self = Self {
        area: Area::Temporary,
        start: 0,
        len: 0,
    };

    /// Some of its bytes, counted from its start.
    #[track_caller]
    pub fn at(self, bytes: Range<usize>) -> Self {
        assert!(
            bytes.start <= bytes.end && bytes.end <= self.len,
            "{bytes:?} leave {self:?}"
        );
        self.area
            .at(self.start + bytes.start..self.start + bytes.end)
    }

    /// One of its equal blocks of `len` bytes.
    #[track_caller]
    pub fn block(self, index: usize, len: usize) -> Self {
        self.at(index * len..(index + 1) * len)
    }

    pub fn end(self) -> usize {
        self.start + self.len
    }
}

/// Messages between two ranks keep their order. Until a message has been awaited, no step may write the
/// bytes of a send, or use those of a receive.
#[derive(Clone, Debug)]
pub enum Step {
    /// It may not end before its receive has begun.
    Send {
        to: u32,
        bytes: Span,
        transfer: u32,
    },
    /// The message must have exactly that length.
    Receive {
        from: u32,
        into: Span,
        transfer: u32,
    },
    Await(Range<u32>),
    Copy {
        from: Span,
        into: Span,
    },
    /// `into` is one of the operands, or lies apart from both.
    Reduce {
        left: Span,
        right: Span,
        into: Span,
    },
    /// Waits for room on the board, copies the bytes there and publishes them.
    Post {
        slot: u32,
        bytes: Span,
    },
    /// The same in parts, for a post that further steps fill.
    Open {
        slot: u32,
        len: u32,
    },
    Publish,
    /// No later step reads a slot before this one. The end of a schedule releases all.
    Release(u32),
}

impl Step {
    pub fn spans_mut(&mut self) -> impl Iterator<Item = &mut Span> {
        let spans = match self {
            Self::Send { bytes, .. }
            | Self::Receive { into: bytes, .. }
            | Self::Post { bytes, .. } => [Some(bytes), None, None],
            Self::Copy { from, into } => [Some(from), Some(into), None],
            Self::Reduce { left, right, into } => [Some(left), Some(right), Some(into)],
            _ => [None, None, None],
        };
        spans.into_iter().flatten()
    }

    /// The rank at the other end of a message.
    pub fn peer(&self) -> Option<usize> {
        match *self {
            Self::Send { to: peer, .. } | Self::Receive { from: peer, .. } => Some(peer as usize),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub steps: Vec<Step>,
    pub transfers: usize,
    /// How many slots of the board it takes, which is the same on all members of a host.
    pub slots: u32,
    /// The bytes of the board that its posts must be able to hold at once, lest members wait for each other.
    pub window: usize,
    /// How far its steps reach into each area.
    pub input_len: usize,
    pub output_len: usize,
    pub scratch_len: usize,
    pub temporary_len: usize,
}
