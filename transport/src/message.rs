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

/// Which fields a [`Pattern`] leaves open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wildcards {
    None,
    Source,
    Tag,
    Both,
}

impl Wildcards {
    pub const ALL: [Self; 4] = [Self::None, Self::Source, Self::Tag, Self::Both];

    /// The key that `envelope` shares with the patterns of this kind that match it, if any can.
    #[inline]
    pub fn key_of(self, envelope: Envelope) -> Option<Key> {
        let word = envelope.source_and_tag();
        let compared = match self {
            Self::None => word,
            Self::Source => word & !u64::from(u32::MAX),
            Self::Tag | Self::Both if envelope.tag < 0 => return None,
            Self::Tag => u64::from(envelope.source),
            Self::Both => 0,
        };
        Some(Key(envelope.context, compared))
    }
}

/// An envelope with its open fields zeroed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key(u64, u64);

/// The envelopes that a receive or probe accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub(crate) key: Key,
    pub(crate) wildcards: Wildcards,
}

impl Pattern {
    /// `None` accepts any source, or any tag that is not negative: negative tags belong to the
    /// layers between the program and the engine.
    #[inline]
    pub fn new(context: u64, source: Option<u32>, tag: Option<i32>) -> Self {
        let fixed = Envelope {
            context,
            source: source.unwrap_or(0),
            tag: tag.unwrap_or(0),
        };
        let wildcards = match (source, tag) {
            (Some(_), Some(_)) => Wildcards::None,
            (None, Some(_)) => Wildcards::Source,
            (Some(_), None) => Wildcards::Tag,
            (None, None) => Wildcards::Both,
        };
        Self {
            key: Key(context, fixed.source_and_tag()),
            wildcards,
        }
    }

    #[inline]
    pub(crate) fn matches(&self, envelope: Envelope) -> bool {
        if self.wildcards == Wildcards::None {
            return self.key == Key(envelope.context, envelope.source_and_tag());
        }
        self.wildcards.key_of(envelope) == Some(self.key)
    }
}
