//! The frames of remote memory access.

use crate::memory::{Atomic, AtomicOp, Width};
use crate::proto::frame::{Header, kind, size, take_words};
use crate::types::slab::SlabKey;

/// The replies that one origin may await, which bounds what its target keeps.
pub(super) const MAX_PENDING_REPLIES: usize = 256;

/// The most regions that the reply to a flush names.
pub(super) const MAX_NAMED: usize = 16;

const IS_WIDE: u64 = 1 << 8;
const FETCHES: u64 = 1 << 9;

/// A place in a peer's region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub region: SlabKey,
    pub offset: usize,
}

impl Place {
    #[inline(always)]
    pub(super) fn header(self, kind: u8) -> Header {
        Header::new(kind, &[self.region.to_bits(), self.offset as u64])
    }

    fn decode(rest: &mut &[u8]) -> Option<Self> {
        let [region, offset] = take_words(rest)?;
        let (region, offset) = (SlabKey::from_bits(region), size(offset)?);
        Some(Self { region, offset })
    }
}

/// What an origin asks of a target. Both ends number the accesses that get a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Writes the frame's payload.
    Put(Place),
    Get {
        place: Place,
        len: usize,
    },
    Atomic {
        place: Place,
        atomic: Atomic,
        fetches: bool,
    },
    /// Asks whether everything before it was carried out.
    Flush,
}

impl Access {
    pub(super) fn region(&self) -> Option<SlabKey> {
        match self {
            Self::Put(place) | Self::Get { place, .. } | Self::Atomic { place, .. } => {
                Some(place.region)
            }
            Self::Flush => None,
        }
    }

    pub(super) fn has_reply(&self) -> bool {
        !matches!(self, Self::Put(_) | Self::Atomic { fetches: false, .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::proto) enum Frame {
    Access(Access),
    /// Bytes for the get or atomic that awaits reply `number`.
    Fetched {
        number: u64,
        offset: usize,
    },
    /// No more will come of that reply. For a flush, `withheld` is 1 after a refusal, and the payload has
    /// a word for each region where there was one, or none if they are more than [`MAX_NAMED`].
    Ack {
        number: u64,
        withheld: usize,
    },
}

impl Frame {
    pub fn header(&self) -> Header {
        match *self {
            Self::Access(Access::Put(place)) => place.header(kind::PUT),
            Self::Access(Access::Get { place, len }) => place.header(kind::GET).and(&[len as u64]),
            Self::Access(Access::Atomic {
                place,
                atomic,
                fetches,
            }) => {
                let width = IS_WIDE * u64::from(atomic.width == Width::Bits64);
                let code = atomic.op as u64 | width | if fetches { FETCHES } else { 0 };
                (place.header(kind::ATOMIC)).and(&[code, atomic.operand, atomic.expected])
            }
            Self::Access(Access::Flush) => Header::new(kind::FLUSH, &[]),
            Self::Fetched { number, offset } => {
                Header::new(kind::FETCHED, &[number, offset as u64])
            }
            Self::Ack { number, withheld } => Header::new(kind::ACK, &[number, withheld as u64]),
        }
    }

    /// Takes the header's further words off `rest`. `None` if they are malformed.
    pub fn decode(kind: u8, rest: &mut &[u8]) -> Option<Self> {
        Some(match kind {
            kind::PUT => Self::Access(Access::Put(Place::decode(rest)?)),
            kind::GET => {
                let (place, len) = (Place::decode(rest)?, size(take_words::<1>(rest)?[0])?);
                Self::Access(Access::Get { place, len })
            }
            kind::ATOMIC => {
                let (place, [code, operand, expected]) = (Place::decode(rest)?, take_words(rest)?);
                let op = *AtomicOp::ALL.get(usize::from(code as u8))?;
                let width = [Width::Bits32, Width::Bits64][usize::from(code & IS_WIDE != 0)];
                let atomic = Atomic {
                    op,
                    width,
                    operand,
                    expected,
                };
                Self::Access(Access::Atomic {
                    place,
                    atomic,
                    fetches: code & FETCHES != 0,
                })
            }
            kind::FLUSH => Self::Access(Access::Flush),
            kind::FETCHED => {
                let [number, offset] = take_words(rest)?;
                let offset = size(offset)?;
                Self::Fetched { number, offset }
            }
            kind::ACK => {
                let [number, withheld] = take_words(rest)?;
                let withheld = size(withheld)?;
                Self::Ack { number, withheld }
            }
            _ => return None,
        })
    }
}
