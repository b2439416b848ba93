//! What the choice of an algorithm may depend on besides the call, and the sizes that several share.
//!
//! All members must choose alike, so nothing here comes from one member's timings or parameters.

use std::ops::Range;

use super::group::Group;
use super::tree::Radix;
use crate::collective::layout::Layout;
use crate::collective::schedule::Span;

/// A piece is at most this part of a member's board. A pipeline posts up to two and a third times a piece in
/// each of three steps, and a post may have to skip the board's end.
const CELLS: usize = 10;
/// A piece that travels by messages alone. Each costs a round trip.
const MESSAGE_PIECE: usize = 1 << 20;
/// Three short messages leave in less time than one takes to arrive.
const MESSAGE_RADIX: usize = 4;
const LEAST_MESSAGE: usize = 16 << 10;
/// Each member then posts nearly all that its board holds in one turn on a core.
const CROWDED_LAG: usize = CELLS - 3;
/// With fewer, a pipeline spends more time filling and draining than running.
const LEAST_PIECES: usize = 4;
/// A shorter piece costs more in waits than its overlap gains.
const LEAST_PIECE: usize = 8 << 10;
/// The pieces that are under way between two rounds of messages, so that a link never waits for an answer.
pub const MESSAGE_LAG: usize = 2;

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub layout: &'a Layout,
    /// The bytes of each member's board, which is the same on all hosts. 0 if there is none.
    pub capacity: usize,
    /// Whether this host's members share memory and take turns on its cores. Each wait then costs a turn,
    /// which is dearer than many messages.
    pub is_crowded: bool,
}

impl<'a> Setting<'a> {
    /// The longest post.
    pub fn cell(&self) -> usize {
        self.capacity / CELLS / 128 * 128
    }

    pub fn is_on_one_host(&self) -> bool {
        self.layout.most == self.layout.size
    }

    /// The members of this host, on the board if that takes posts of `len` bytes.
    pub fn host(&self, by_cache: bool, len: usize) -> Group<'a> {
        Group::on_host(
            self.layout,
            by_cache,
            self.capacity > 0 && len <= self.cell(),
        )
    }

    /// All members, with no regard to hosts unless they share one.
    pub fn all(&self, by_cache: bool, len: usize) -> Group<'a> {
        match self.is_on_one_host() {
            true => self.host(by_cache, len),
            false => Group::of_ranks(self.layout),
        }
    }

    /// For a level in which the members of a host pass each other little.
    pub fn host_radix(&self, group: Group) -> Radix {
        let flat = match group.is_on_board {
            true if self.is_crowded => usize::MAX,
            _ => Layout::FLAT,
        };
        Radix {
            flat,
            most: Layout::FLAT,
        }
    }

    /// For levels that carry little.
    pub fn radix(&self, group: Group) -> Radix {
        match group.is_on_board || self.is_crowded && self.is_on_one_host() {
            true => self.host_radix(group),
            false => Radix {
                flat: MESSAGE_RADIX,
                most: MESSAGE_RADIX,
            },
        }
    }

    /// Whether so many bytes that only one member reads go better as a message, for which the link learns the
    /// fastest way to copy. Where members share cores, its waits cost more than that gains.
    pub fn prefers_message(&self, len: usize) -> bool {
        len >= LEAST_MESSAGE && !self.is_crowded
    }

    /// Pieces of `len` bytes that keep elements of `width` whole, for a pipeline whose posts hold
    /// `together` of them.
    pub fn pieces(&self, group: Group, len: usize, width: usize, together: usize) -> Pieces {
        let most = match group.is_on_board {
            true => self.cell() / together,
            false => MESSAGE_PIECE,
        };
        let wanted = match group.is_on_board && self.is_on_one_host() && !self.is_crowded {
            true => (len / LEAST_PIECES).max(LEAST_PIECE),
            false => most,
        };
        Pieces::new(len, wanted.min(most), width)
    }

    /// How far the rounds of a pipeline on one host lie apart, if each piece posts about one cell.
    pub fn lag(&self, group: Group) -> usize {
        match group.is_on_board {
            true if self.is_crowded => CROWDED_LAG,
            true => 1,
            false => MESSAGE_LAG,
        }
    }
}

/// Bytes that are cut into nearly equal parts, of whole cache lines where the elements allow that.
#[derive(Clone, Copy)]
pub struct Pieces {
    pub count: usize,
    /// Of all but the last.
    pub len: usize,
}

impl Pieces {
    /// They are no longer than `most`, unless an element is. There is at least one.
    pub fn new(whole: usize, most: usize, width: usize) -> Self {
        let unit = (64 / width).max(1) * width;
        let unit = if unit <= most { unit } else { width };
        let count = match whole <= most {
            true => 1,
            false => whole.div_ceil((most / unit).max(1) * unit),
        };
        let len = whole.div_ceil(count).next_multiple_of(unit).min(whole);
        Self { count, len }
    }

    /// Exactly `count`, of which the last few may be empty.
    pub fn exactly(count: usize, whole: usize, width: usize) -> Self {
        let len = whole
            .div_ceil(count)
            .next_multiple_of((64 / width).max(1) * width);
        Self { count, len }
    }

    /// The bytes of a piece, in a whole that may be shorter than the one that was cut.
    pub fn bytes(self, index: usize, whole: usize) -> Range<usize> {
        (index * self.len).min(whole)..((index + 1) * self.len).min(whole)
    }

    pub fn of(self, whole: Span, index: usize) -> Span {
        whole.at(self.bytes(index, whole.len))
    }
}
