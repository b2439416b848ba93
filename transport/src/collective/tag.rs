//! The tags of collectives' messages. They are negative, and below all that Open MPI's own algorithms use.
//!
//! A tag holds as much of its call's signature as fits, so that members who disagree match nothing of each
//! other's. Order alone pairs the messages of members who agree.
//!
//! | Bits | |
//! |---|---|
//! | 5 | The routine, or that it is a notice |
//! | 3 | The kind of sequence |
//! | 22 | A persistent call's number. Otherwise 4 of the call's number, 11 of the root and 7 of the length. |

use super::call::{Routine, Signature};

const ROUTINE_SHIFT: u32 = 25;
const KIND_SHIFT: u32 = 22;
const NUMBER_SHIFT: u32 = 18;
const ROOT_SHIFT: u32 = 7;
const NUMBERS: u64 = 1 << (KIND_SHIFT - NUMBER_SHIFT);
pub const ROOTS: u32 = 1 << (NUMBER_SHIFT - ROOT_SHIFT);
/// A prime, since lengths that differ tend to do so by a power of two.
const LENGTHS: usize = 127;
const NOTICE: u32 = 30;

/// Which of a group's sequences a call belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The program's blocking calls.
    Blocking,
    /// Its nonblocking ones. MPI demands one order of both, but Open MPI never has, and programs rely on that.
    Nonblocking,
    /// Two for calls that a library makes at other times on each member.
    Library(bool),
    /// The starts of one persistent call, by its number among the group's.
    Persistent(u32),
}

impl Kind {
    #[inline(always)]
    fn bits(self) -> u32 {
        match self {
            Self::Blocking => 0,
            Self::Nonblocking => 4 << KIND_SHIFT,
            Self::Library(second) => (1 + u32::from(second)) << KIND_SHIFT,
            Self::Persistent(number) => 3 << KIND_SHIFT | (number % (1 << KIND_SHIFT)),
        }
    }

    #[inline(always)]
    pub(super) fn tag(self, number: u64, signature: Signature) -> Tag {
        let details = match self {
            Self::Persistent(_) => 0,
            _ => {
                let (number, root) = ((number % NUMBERS) as u32, signature.root % ROOTS);
                number << NUMBER_SHIFT | root << ROOT_SHIFT | (signature.len % LENGTHS) as u32
            }
        };
        Tag((signature.routine as u32) << ROUTINE_SHIFT | self.bits() | details)
    }

    pub(super) fn notice_tag(self) -> Tag {
        Tag(NOTICE << ROUTINE_SHIFT | self.bits())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(u32);

impl Tag {
    /// `None` if no collective of rucx's has it.
    pub fn decode(tag: i32) -> Option<Self> {
        let bits = tag.wrapping_sub(i32::MIN) as u32;
        (bits >> ROUTINE_SHIFT <= NOTICE).then_some(Self(bits))
    }

    #[inline(always)]
    pub(super) fn encode(self) -> i32 {
        i32::MIN + self.0 as i32
    }

    /// `None` for a notice, which is no part of any call.
    pub fn routine(self) -> Option<Routine> {
        Routine::ALL
            .get((self.0 >> ROUTINE_SHIFT) as usize)
            .copied()
    }

    pub fn is_notice(tag: i32) -> bool {
        Self::decode(tag).is_some_and(|tag| tag.routine().is_none())
    }

    pub(super) fn is_of(self, kind: Kind) -> bool {
        let shift = if let Kind::Persistent(_) = kind {
            0
        } else {
            KIND_SHIFT
        };
        (self.0 % (1 << ROUTINE_SHIFT)) >> shift == kind.bits() >> shift
    }

    /// Modulo [`ROOTS`].
    pub(super) fn root(self) -> u32 {
        (self.0 >> ROOT_SHIFT) % ROOTS
    }

    pub(super) fn has_number_of(self, other: Self) -> bool {
        u64::from((self.0 ^ other.0) >> NUMBER_SHIFT).is_multiple_of(NUMBERS)
    }
}
