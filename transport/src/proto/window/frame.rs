//! The frames of windows, and the commands within them.
//!
//! Every header goes on with the window's context, and a word of its number and 32 further bits.

use std::ops::Range;

use crate::memory::{LockMode, RemoteKey, Update};
use crate::proto::frame::{Header, WORD, kind, size, take_words, write_words};

/// The plans that a channel's target keeps.
pub(super) const PLAN_SLOTS: usize = 16;
/// An origin sends about so much before it knows that it has the lock.
pub(super) const MOST_UNGRANTED: usize = 64 << 10;
/// What a frame that waits for the lock counts as, beside its payload.
pub(super) const PARKING_COST: usize = 128;
/// An origin asks for no further bytes while so many are to come.
pub(super) const MOST_FETCHING: usize = 1 << 20;

/// What all members know a window by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowId {
    pub context: u64,
    pub number: u32,
}

impl WindowId {
    /// The words that follow a frame's first.
    #[inline(always)]
    pub(super) fn words(self, bits: u32) -> [u64; 2] {
        [self.context, u64::from(bits) << 32 | u64::from(self.number)]
    }

    /// Takes those words off `rest`, and gives their further bits too.
    #[inline(always)]
    pub(super) fn take(rest: &mut &[u8]) -> Option<(Self, u32)> {
        let [context, word] = take_words(rest)?;
        Some((
            Self {
                context,
                number: word as u32,
            },
            (word >> 32) as u32,
        ))
    }
}

/// What one member counts for another, behind all that it has sent before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Post,
    Complete,
    Fence,
}

impl Signal {
    pub(super) const ALL: [Self; 3] = [Self::Post, Self::Complete, Self::Fence];
}

/// What a request does before its commands, which is to lock, and after them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::proto) struct Flags {
    pub lock: Option<LockMode>,
    pub unlocks: bool,
    pub wants_ack: bool,
    pub signal: Option<Signal>,
}

impl Flags {
    #[inline(always)]
    pub(super) fn bits(self) -> u32 {
        let lock = self.lock.map_or(0, |mode| 1 + mode as u32);
        let signal = self.signal.map_or(0, |signal| 1 + signal as u32);
        lock | signal << 2 | u32::from(self.unlocks) << 4 | u32::from(self.wants_ack) << 5
    }

    #[inline(always)]
    pub(super) fn decode(bits: u32) -> Option<Self> {
        let locks = [None, Some(LockMode::Shared), Some(LockMode::Exclusive)];
        (bits < 1 << 6).then_some(Self {
            lock: *locks.get(bits as usize & 3)?,
            signal: (bits as usize >> 2 & 3)
                .checked_sub(1)
                .map(|index| Signal::ALL[index]),
            unlocks: bits & 1 << 4 != 0,
            wants_ack: bits & 1 << 5 != 0,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Put,
    Get,
    Accumulate,
    /// An accumulate that returns what it has found.
    Fetch,
    /// A get that is atomic, and ordered, among the accumulates.
    Read,
    /// Its operand is the new element and then the expected one.
    CompareSwap,
    /// Returns the [`Description`](crate::memory::Description) for the offset.
    Describe,
    /// Its operand is a plan, for the slot.
    Define,
    /// Asks for a [`Key`] to the bytes.
    Pin,
    /// A pin for a put, whose operand is the address of the origin's bytes. A target that gives an address copies
    /// the [back half](back_half) itself, and then sends a second key, which is `None` if it could not.
    Share,
}

/// The bytes of a shared put that its target copies.
pub(super) fn back_half(total: usize) -> Range<usize> {
    total / 2..total
}

use Action::*;

impl Action {
    const ALL: [Self; 10] = [
        Put,
        Get,
        Accumulate,
        Fetch,
        Read,
        CompareSwap,
        Describe,
        Define,
        Pin,
        Share,
    ];

    /// The bytes that follow a command for `len` of the target's.
    #[inline(always)]
    pub(super) fn operand_len(self, len: usize) -> usize {
        match self {
            Put | Accumulate | Fetch | Define => len,
            CompareSwap => 2 * len,
            Share => WORD,
            Get | Read | Describe | Pin => 0,
        }
    }

    #[inline(always)]
    pub(super) fn fetches(self) -> bool {
        matches!(self, Get | Fetch | Read | CompareSwap | Describe)
    }
}

const IS_PART: u64 = 1 << 7;

/// One piece of an access.
///
/// Its words are `len:32 width:8 code:8 slot:8 is_part:1 action:7` and the offset. A part adds the total
/// and its start. A get, a pin or a share is never cut, so its length is the total.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::proto) struct Command {
    pub action: Action,
    /// That of the target's plan, counted from 1, or 0 for bytes without gaps.
    pub slot: u8,
    /// Those of an accumulate's update. The width is never 0.
    pub code: u8,
    pub width: u8,
    pub offset: usize,
    /// The packed bytes of the whole access, and which of them this is about. There are some.
    pub total: usize,
    pub piece: Range<usize>,
}

impl Command {
    pub const SHORTEST: usize = 2 * WORD;

    #[inline(always)]
    fn first_word(&self, len: usize) -> u64 {
        let bytes = [self.action as u8, self.slot, self.code, self.width];
        (len as u64) << 32 | u64::from(u32::from_le_bytes(bytes))
    }

    /// The words of one that is not cut, and shorter than 4 GiB.
    #[inline(always)]
    pub fn write_whole(&self, into: &mut [u8]) {
        write_words(&[self.first_word(self.total), self.offset as u64], into);
    }

    pub fn words_as_part(&self) -> [u64; 4] {
        let len = if matches!(self.action, Get | Pin | Share) {
            0
        } else {
            self.piece.len()
        };
        [
            self.first_word(len) | IS_PART,
            self.offset as u64,
            self.total as u64,
            self.piece.start as u64,
        ]
    }

    /// As [`Command::decode`] for a whole put with no plan: its offset, its operand, and what follows.
    #[inline(always)]
    pub fn decode_put(mut rest: &[u8]) -> Option<(usize, &[u8], &[u8])> {
        const PLAIN_PUT: u32 = u32::from_le_bytes([Put as u8, 0, Update::REPLACE, 1]);
        let [first, offset] =
            take_words(&mut rest).filter(|&[first, _]| first as u32 == PLAIN_PUT)?;
        let (operand, rest) = rest.split_at_checked((first >> 32) as usize)?;
        Some((offset as usize, operand, rest))
    }

    /// Takes its words off `rest`. `None` if they are malformed.
    #[inline(always)]
    pub fn decode(rest: &mut &[u8]) -> Option<Self> {
        let [first, offset] = take_words(rest)?;
        let ([_, slot, code, width, ..], len) = (first.to_le_bytes(), (first >> 32) as usize);
        let action = *Action::ALL.get((first % IS_PART) as usize)?;
        let (total, piece) = if first & IS_PART == 0 {
            (len, 0..len)
        } else {
            let [total, start] = take_words(rest)?.map(size);
            let (total, start) = (total?, start?);
            (
                total,
                if matches!(action, Get | Pin | Share) {
                    0..total
                } else {
                    start..start + len
                },
            )
        };
        let is_valid =
            !piece.is_empty() && piece.end <= total && usize::from(slot) <= PLAN_SLOTS && width > 0;
        is_valid.then_some(Self {
            action,
            slot,
            code,
            width,
            offset: offset as usize,
            total,
            piece,
        })
    }
}

/// How an origin reaches some bytes with no frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::proto) enum Key {
    /// On the same host.
    Address(u64),
    Remote(RemoteKey),
}

/// Why a target has not carried out an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::proto) enum Refusal {
    Outside {
        offset: usize,
        len: usize,
    },
    /// The frame's payload is the label of the peer that holds the lock.
    HolderLost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::proto) enum Body {
    /// Its payload is commands, each followed by its operand. One with neither those nor flags says
    /// that a lock which others wait for has been released.
    Batch(Flags),
    /// Its payload is the operand.
    Access(Flags, Command),
    /// Its payload is the next bytes that were fetched, and so many acknowledgements follow those.
    Answer { acks: u32 },
    /// So many of the bytes to be fetched will not come.
    Refused { withheld: usize, refusal: Refusal },
    /// The answer to a pin or a share.
    Key(Option<Key>),
    /// The lock is still held by the worker with that name.
    Blocked { holder: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::proto) struct Frame {
    pub window: WindowId,
    pub body: Body,
}

impl Frame {
    #[inline(always)]
    pub fn header(&self) -> Header {
        let start = |kind, bits| Header::new(kind, &self.window.words(bits));
        match self.body {
            Body::Batch(flags) => start(kind::BATCH, flags.bits()),
            Body::Access(flags, ref command) => {
                start(kind::ACCESS, flags.bits()).and(&command.words_as_part())
            }
            Body::Answer { acks } => start(kind::ANSWER, acks),
            Body::Refused {
                withheld,
                refusal: Refusal::Outside { offset, len },
            } => start(kind::REFUSED, 0).and(&[withheld, offset, len].map(|word| word as u64)),
            Body::Refused {
                withheld,
                refusal: Refusal::HolderLost,
            } => start(kind::REFUSED, 1).and(&[withheld as u64, 0, 0]),
            Body::Key(None) => start(kind::KEY, 0),
            Body::Key(Some(Key::Address(address))) => start(kind::KEY, 1).and(&[address]),
            Body::Key(Some(Key::Remote(key))) => {
                start(kind::KEY, 2).and(&RemoteKey::encode(Some(key)))
            }
            Body::Blocked { holder } => start(kind::BLOCKED, 0).and(&[holder]),
        }
    }

    /// Takes the header's further words off `rest`. `None` if they are malformed.
    #[inline(always)]
    pub fn decode(kind: u8, rest: &mut &[u8]) -> Option<Self> {
        let (window, bits) = WindowId::take(rest)?;
        let body = match kind {
            kind::BATCH => Body::Batch(Flags::decode(bits)?),
            kind::ACCESS => Body::Access(Flags::decode(bits)?, Command::decode(rest)?),
            kind::ANSWER => Body::Answer { acks: bits },
            kind::REFUSED => {
                let [withheld, offset, len] = take_words(rest)?;
                let refusal = match bits {
                    0 => Refusal::Outside {
                        offset: offset as usize,
                        len: size(len)?,
                    },
                    _ => Refusal::HolderLost,
                };
                Body::Refused {
                    withheld: size(withheld)?,
                    refusal,
                }
            }
            kind::KEY => Body::Key(match bits {
                0 => None,
                1 => Some(Key::Address(take_words::<1>(rest)?[0])),
                _ => Some(Key::Remote(RemoteKey::decode(take_words(rest)?)?)),
            }),
            kind::BLOCKED => Body::Blocked {
                holder: take_words::<1>(rest)?[0],
            },
            _ => return None,
        };
        Some(Self { window, body })
    }
}
