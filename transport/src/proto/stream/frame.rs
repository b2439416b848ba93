//! The frames of streams.

use crate::proto::frame::{Header, first_word, kind, size, take_words};

/// What a writer may send before it has heard from its reader. No `stream_buffer` is smaller.
pub(super) const FIRST_CREDIT: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::proto) enum Frame {
    /// The next bytes of the stream.
    Bytes {
        is_padded: bool,
    },
    End,
    /// New credit.
    Grant {
        bytes: usize,
    },
}

/// The bytes, if `frame` has no padding and is numbered `sequence`.
#[inline(always)]
pub(super) fn read_plain(sequence: u32, mut frame: &[u8]) -> Option<&[u8]> {
    (take_words(&mut frame)? == [first_word(kind::STREAM, sequence)]).then_some(frame)
}

impl Frame {
    pub fn header(&self) -> Header {
        match *self {
            Self::Bytes { is_padded: false } => Header::new(kind::STREAM, &[]),
            Self::Bytes { is_padded: true } => Header::new(kind::PADDED_STREAM, &[0; 6]),
            Self::End => Header::new(kind::STREAM_END, &[]),
            Self::Grant { bytes } => Header::new(kind::STREAM_GRANT, &[bytes as u64]),
        }
    }

    /// Takes the header's further words off `rest`. `None` if they are malformed.
    pub fn decode(kind: u8, rest: &mut &[u8]) -> Option<Self> {
        match kind {
            kind::STREAM => Some(Self::Bytes { is_padded: false }),
            kind::PADDED_STREAM => take_words::<6>(rest).map(|_| Self::Bytes { is_padded: true }),
            kind::STREAM_END => Some(Self::End),
            kind::STREAM_GRANT => {
                size(take_words::<1>(rest)?[0]).map(|bytes| Self::Grant { bytes })
            }
            _ => None,
        }
    }
}
