//! What a message is matched by.

/// The labels that a sender puts on a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    pub context: u64,
    /// The sender's rank within `context`.
    pub source: u32,
    pub tag: i32,
}

impl Envelope {
    #[inline]
    pub(crate) fn source_and_tag(self) -> u64 {
        u64::from(self.source) | u64::from(self.tag as u32) << 32
    }

    #[inline]
    pub(crate) fn from_words(context: u64, source_and_tag: u64) -> Self {
        Self {
            context,
            source: source_and_tag as u32,
            tag: (source_and_tag >> 32) as i32,
        }
    }
}

/// A message as its receiver sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub envelope: Envelope,
    /// The bytes that were sent, even if fewer fitted the receive buffer.
    pub len: usize,
}

impl Message {
    /// For the status of an operation that has no message.
    pub(crate) const NONE: Self = Self {
        envelope: Envelope {
            context: 0,
            source: 0,
            tag: 0,
        },
        len: 0,
    };
}

const SOURCE_BITS: u64 = u32::MAX as u64;
const TAG_BITS: u64 = !SOURCE_BITS;
/// A pattern that leaves the tag open still compares its sign, with zero.
const TAG_SIGN: u64 = 1 << 63;

/// The bits of an envelope that a [`Pattern`] compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mask {
    context: u64,
    source_and_tag: u64,
}

impl Mask {
    pub const EXACT: Self = Self::within_context(SOURCE_BITS | TAG_BITS);
    /// That of a pattern with any source and any tag.
    pub const CONTEXT: Self = Self::within_context(TAG_SIGN);
    pub const NOTHING: Self = Self {
        context: 0,
        source_and_tag: 0,
    };

    #[inline(always)]
    const fn within_context(source_and_tag: u64) -> Self {
        Self {
            context: u64::MAX,
            source_and_tag,
        }
    }

    /// The key that `envelope` shares with the patterns of this mask that match it.
    #[inline(always)]
    pub fn key_of(self, envelope: Envelope) -> Key {
        Key(
            envelope.context & self.context,
            envelope.source_and_tag() & self.source_and_tag,
        )
    }

    /// The pattern of this mask that has `key`.
    pub fn pattern_of(self, key: Key) -> Pattern {
        Pattern { key, mask: self }
    }
}

/// An envelope with its open bits zeroed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(u64, u64);

impl Key {
    /// Well mixed in its low bits, except that tags within one run of 256 stay neighbours.
    #[inline(always)]
    pub fn hash(self) -> u64 {
        const RUN: u64 = 0xFF << 32;
        const ODD: [u64; 2] = [0x9E37_79B9_7F4A_7C15, 0xD6E8_FEB8_6659_FD93];
        let product =
            u128::from(self.0.wrapping_mul(ODD[0]) ^ (self.1 & !RUN)) * u128::from(ODD[1]);
        ((product >> 64) as u64 ^ (product as u64 >> 32)).wrapping_add((self.1 & RUN) >> 32)
    }

    /// The envelope of a key that leaves nothing open.
    pub fn envelope(self) -> Envelope {
        Envelope::from_words(self.0, self.1)
    }
}

/// The envelopes that a receive or probe accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub(crate) key: Key,
    pub(crate) mask: Mask,
}

impl Pattern {
    /// `None` accepts any source, or any tag that is not negative: negative tags belong to the
    /// layers between the program and the engine.
    #[inline(always)]
    pub fn new(context: u64, source: Option<u32>, tag: Option<i32>) -> Self {
        let fixed = Envelope {
            context,
            source: source.unwrap_or(0),
            tag: tag.unwrap_or(0),
        };
        Self {
            key: Key(context, fixed.source_and_tag()),
            mask: Mask::within_context(
                source.map_or(0, |_| SOURCE_BITS) | tag.map_or(TAG_SIGN, |_| TAG_BITS),
            ),
        }
    }

    /// Accepts the envelopes that agree with `wanted` in the bits that are set in `mask`.
    #[inline(always)]
    pub(crate) fn masked(wanted: Envelope, mask: Envelope) -> Self {
        let mask = Mask {
            context: mask.context,
            source_and_tag: mask.source_and_tag(),
        };
        mask.pattern_of(mask.key_of(wanted))
    }

    pub fn context(&self) -> u64 {
        self.key.0
    }

    /// `None` if it accepts any.
    pub fn source(&self) -> Option<u32> {
        (self.mask.source_and_tag & SOURCE_BITS != 0).then(|| self.key.envelope().source)
    }

    /// `None` if it accepts any that is not negative.
    pub fn tag(&self) -> Option<i32> {
        (self.mask.source_and_tag & TAG_BITS != TAG_SIGN).then(|| self.key.envelope().tag)
    }

    #[inline(always)]
    pub(crate) fn matches(&self, envelope: Envelope) -> bool {
        self.key == self.mask.key_of(envelope)
    }
}

/// Messages of one context that are declined unless a receive waits for them.
#[derive(Clone, Copy)]
pub struct Revocation {
    pub(crate) covers: extern "C" fn(i32) -> bool,
    pub(crate) code: i32,
}

impl Revocation {
    /// A sender that waits for such a message's match learns `code`, or with zero that it was declined.
    pub fn new(covers: extern "C" fn(tag: i32) -> bool, code: i32) -> Self {
        Self { covers, code }
    }
}
