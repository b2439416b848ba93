//! What the frames of all protocols have in common. Each protocol has a `frame.rs` for its own.
//!
//! A frame is a header of little-endian 64-bit words, then any payload. The first word is
//! `sequence:32 zero:24 kind:8`. The frames of a [`Series`] are numbered per peer and handled in that
//! order, whichever lanes bring them. All others may be handled in any order.
//! With several lanes a wrapper goes before the frame; see `lanes`.

use std::ops::Deref;

use crate::memory::RemoteKey;

pub(super) const WORD: usize = size_of::<u64>();
/// Headers before a long payload are padded to this, so that in a ring the payload starts on a
/// cache line of its own, which the polling reader leaves alone.
pub(super) const LONG_HEADER: usize = 7 * WORD;
/// That of an RTS with a remote key.
pub(super) const LONGEST_HEADER: usize = LONG_HEADER + RemoteKey::WORDS * WORD;

/// The error is the rule that a peer's frame broke.
pub(super) type Handled<T = ()> = Result<T, &'static str>;

pub(super) mod kind {
    use std::ops::RangeInclusive;

    pub const SHORT: u8 = 1;
    pub const FIRST: u8 = 2;
    pub const MORE: u8 = 3;
    pub const RTS: u8 = 4;
    pub const MATCHED: u8 = 5;
    pub const DECLINED: u8 = 6;
    pub const CTS: u8 = 7;
    pub const RESEND: u8 = 8;
    pub const DATA: u8 = 9;
    pub const READ_DONE: u8 = 10;
    pub const WRITE_DONE: u8 = 11;
    pub const ASK: u8 = 12;
    pub const GRANT: u8 = 13;
    pub const REPLY: u8 = 14;
    pub const PUT: u8 = 15;
    pub const GET: u8 = 16;
    pub const ATOMIC: u8 = 17;
    pub const FLUSH: u8 = 18;
    pub const FETCHED: u8 = 19;
    pub const ACK: u8 = 20;
    pub const STREAM: u8 = 21;
    pub const PADDED_STREAM: u8 = 22;
    pub const STREAM_END: u8 = 23;
    pub const STREAM_GRANT: u8 = 24;
    pub const RETRACT: u8 = 25;
    pub const LATE: u8 = 26;
    pub const BATCH: u8 = 27;
    pub const ACCESS: u8 = 28;
    pub const ANSWER: u8 = 29;
    pub const REFUSED: u8 = 30;
    pub const KEY: u8 = 31;
    pub const BLOCKED: u8 = 32;
    pub const CLOSE: u8 = 33;

    pub const OF_RMA: RangeInclusive<u8> = PUT..=ACK;
    pub const OF_STREAM: RangeInclusive<u8> = STREAM..=STREAM_GRANT;
    pub const OF_WINDOWS: RangeInclusive<u8> = BATCH..=BLOCKED;
}

/// The frames that are numbered together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Series {
    /// Those that start or retract a message, or carry an eager payload.
    Messages,
    Accesses,
    Stream,
    Windows,
}

impl Series {
    pub const COUNT: usize = 4;

    #[inline(always)]
    pub fn of(kind: u8) -> Option<Self> {
        match kind {
            kind::SHORT..=kind::RTS | kind::RETRACT | kind::LATE => Some(Self::Messages),
            kind::PUT..=kind::FLUSH => Some(Self::Accesses),
            kind::STREAM..=kind::STREAM_END => Some(Self::Stream),
            kind::BATCH..=kind::BLOCKED => Some(Self::Windows),
            _ => None,
        }
    }
}

#[inline(always)]
pub(super) fn first_word(kind: u8, sequence: u32) -> u64 {
    u64::from(sequence) << 32 | u64::from(kind)
}

#[inline(always)]
pub(super) fn write_words(words: &[u64], into: &mut [u8]) {
    for (index, word) in words.iter().enumerate() {
        into[index * WORD..][..WORD].copy_from_slice(&word.to_le_bytes());
    }
}

/// Takes `N` words off the front of `bytes`.
#[inline(always)]
pub(super) fn take_words<const N: usize>(bytes: &mut &[u8]) -> Option<[u64; N]> {
    let header;
    (header, *bytes) = bytes.split_at_checked(N * WORD)?;
    let (words, _) = header.as_chunks();
    Some(std::array::from_fn(|index| {
        u64::from_le_bytes(words[index])
    }))
}

/// Takes the first word off a frame, and returns its kind and sequence number.
#[inline(always)]
pub(super) fn take_first_word(bytes: &mut &[u8]) -> Option<(u8, u32)> {
    let [first] = take_words(bytes)?;
    let (kind, sequence) = (first as u8, (first >> 32) as u32);
    (first == first_word(kind, sequence)).then_some((kind, sequence))
}

/// A length or offset from the wire. The sum of two cannot overflow.
pub(super) fn size(word: u64) -> Option<usize> {
    isize::try_from(word).ok().map(|size| size as usize)
}

/// An encoded header. It gets its sequence number as it leaves.
#[derive(Clone, Copy)]
pub(super) struct Header {
    bytes: [u8; LONGEST_HEADER],
    len: usize,
}

impl Header {
    #[inline(always)]
    pub fn new(kind: u8, words: &[u64]) -> Self {
        let (bytes, len) = ([0; LONGEST_HEADER], 0);
        Self { bytes, len }.and(&[first_word(kind, 0)]).and(words)
    }

    /// Appends `words`.
    #[inline(always)]
    pub fn and(mut self, words: &[u64]) -> Self {
        write_words(words, &mut self.bytes[self.len..]);
        self.len += words.len() * WORD;
        self
    }

    #[inline(always)]
    pub fn kind(&self) -> u8 {
        self.bytes[0]
    }

    #[inline(always)]
    pub fn set_sequence(&mut self, sequence: u32) {
        write_words(&[first_word(self.kind(), sequence)], &mut self.bytes);
    }
}

impl Deref for Header {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// What follows a frame's header.
#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Bytes(&'a [u8]),
    /// This many bytes, which the link has received straight into their buffer or region.
    InPlace(usize),
}

impl<'a> Payload<'a> {
    pub fn len(self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::InPlace(len) => len,
        }
    }

    /// The bytes that have yet to be copied.
    pub fn unplaced(self) -> &'a [u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::InPlace(_) => &[],
        }
    }
}
