//! Tags and masks, and how they and active messages lie in the engine's envelopes.
//!
//! A context's low byte is the kind of message. A tag's low 31 bits are the engine's tag, and the others lie in
//! the context, so that small tags share one.

use crate::types::envelope::{Envelope, Pattern};

pub(super) const KIND_BITS: u32 = 8;
pub(super) const TAGGED: u8 = 1;
/// What a handler gets.
pub(super) const ACTIVE: u8 = 2;
/// The data of an active message, until it is fetched.
pub(super) const ON_DEMAND: u8 = 3;
/// The source of a message until its receiver numbers it.
pub(super) const UNNUMBERED: u32 = u32::MAX;
const LOW_BITS: u32 = 31;

/// What a sender labels a message with. A plain `u32` serves as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tag(pub u64);

impl From<u32> for Tag {
    #[inline]
    fn from(tag: u32) -> Self {
        Self(tag.into())
    }
}

impl Tag {
    #[inline(always)]
    fn in_envelope(self, kind: u8, source: u32) -> Envelope {
        Envelope {
            context: self.0 >> LOW_BITS << KIND_BITS | u64::from(kind),
            source,
            tag: self.0 as i32 & i32::MAX,
        }
    }

    #[inline(always)]
    pub(super) fn envelope(self) -> Envelope {
        self.in_envelope(TAGGED, UNNUMBERED)
    }

    /// 0 unless the message is a tagged one.
    #[inline(always)]
    pub(super) fn of(Envelope { context, tag, .. }: Envelope) -> Self {
        let bits = context >> KIND_BITS << LOW_BITS | u64::from(tag as u32);
        Self(if context as u8 == TAGGED { bits } else { 0 })
    }
}

/// The tags that a receive or probe accepts. A [`Tag`] or `Some(u32)` stands for that one, and `None` for any.
///
/// ```
/// let of_session_7 = rucx::Tags::masked(7 << 32, !0 << 32);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tags {
    tag: u64,
    mask: u64,
}

impl Tags {
    /// Every tag.
    pub const ANY: Self = Self::masked(0, 0);

    /// Those that agree with `tag` in the bits that are set in `mask`.
    pub const fn masked(tag: u64, mask: u64) -> Self {
        Self {
            tag: tag & mask,
            mask,
        }
    }

    /// `from` is a peer's serial number.
    #[inline(always)]
    pub(super) fn pattern(self, from: Option<u32>) -> Pattern {
        let mut mask = Tag(self.mask).in_envelope(u8::MAX, from.map_or(0, |_| u32::MAX));
        // No envelope has these bits, and with them a full mask is the engine's exact one.
        mask.context |= u64::MAX << (u64::BITS - LOW_BITS + KIND_BITS);
        mask.tag |= i32::MIN;
        Pattern::masked(Tag(self.tag).in_envelope(TAGGED, from.unwrap_or(0)), mask)
    }
}

impl From<Tag> for Tags {
    #[inline]
    fn from(Tag(tag): Tag) -> Self {
        Self::masked(tag, u64::MAX)
    }
}

impl From<Option<u32>> for Tags {
    #[inline]
    fn from(tag: Option<u32>) -> Self {
        tag.map_or(Self::ANY, |tag| Tag::from(tag).into())
    }
}
