//! What lies on a seat.

use std::sync::atomic::Ordering;

/// A post up to this length lies right behind its header.
pub const INLINE: usize = SLOT - HEADER;
/// One up to this length shares its header's cache line.
pub const BESIDE_HEADER: usize = 64 - HEADER;
pub const HEADER: usize = 32;
pub const SLOT: usize = 256;
/// Processors fetch lines in pairs.
pub const PAIR: usize = 128;

/// The bytes of a seat's ring that a post takes.
pub fn footprint(len: usize) -> usize {
    if len <= INLINE {
        0
    } else {
        len.next_multiple_of(PAIR)
    }
}

/// The words of a seat, by their index. Those that change with every call share a line, which others read
/// only when they run out of room or have waited long.
#[derive(Clone, Copy)]
pub enum Status {
    /// The member reads no slot before this one any more.
    Released = 0,
    /// Twice the number of its latest call, and one more once that has ended.
    Call = 1,
    /// The number of the call that the next two words describe, or 0 while they change.
    Described = 2,
    Label = 3,
    Len = 4,
    /// The one word that others write: a bit for each that may be asleep until this member moves, by seat.
    Sleepers = 16,
    /// The name of the socket that wakes this member.
    Socket = 17,
}

/// The words of a post's header.
#[derive(Clone, Copy)]
pub enum Header {
    /// One more than the slot's number. It is written last.
    Stamp,
    /// The routine and the root of the writer's call, and above them the post's length.
    Label,
    /// The length in that call's signature.
    Len,
    /// Where the post lies in the ring, in 16 bits that count pairs of lines. Then 16 for one more than the core
    /// that the writer has last noted, and 32 for the slots by which its releases trail the post.
    Place,
}

/// Where a post's bytes lie on a seat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Header(usize),
    Ring(usize),
}

pub trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
    fn fetch_or(&self, bits: u64, order: Ordering);
    fn take(&self) -> u64;
    fn fence(order: Ordering);
}

/// All seats of a board: shared memory, or the loom model's.
pub trait Memory {
    type Word: Word;

    /// The headers of a seat, a power of two.
    const SLOTS: usize;

    fn seats(&self) -> usize;

    /// The bytes of a seat's ring, a power of two.
    fn capacity(&self) -> usize;

    fn status(&self, seat: usize, word: Status) -> &Self::Word;

    fn header(&self, seat: usize, index: usize, word: Header) -> &Self::Word;

    fn wake(&self, seat: usize);
}
