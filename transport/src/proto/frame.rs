//! The wire format.
//!
//! A frame is a header of little-endian 64-bit words, then any payload. The first word is
//! `sequence:32 zero:24 kind:8`. Frames that start or retract a message, or carry an eager payload,
//! are numbered per peer and handled in that order, whichever lanes bring them. So are
//! accesses to memory, and a stream's bytes, each apart from the rest. All others may be handled in any order.
//! With several lanes a wrapper goes before the frame; see `lanes`.

use std::ops::{Deref, Range};

use super::rma::{Access, Place};
use crate::link::Share;
use crate::memory::{Atomic, AtomicOp, RemoteKey, Width};
use crate::types::envelope::{Envelope, Message};
use crate::types::slab::SlabKey;

const WORD: usize = size_of::<u64>();
pub(super) const SHORT_HEADER: usize = 3 * WORD;
pub(super) const STREAM_HEADER: usize = WORD;
/// Headers before a long payload are padded to this, so that in a ring the payload starts on a
/// cache line of its own, which the polling reader leaves alone.
pub(super) const LONG_HEADER: usize = 7 * WORD;

/// A receiver's answer to an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Acceptance {
    pub send: SlabKey,
    pub receive: SlabKey,
    /// The bytes wanted: fewer than offered if the receive buffer is too short.
    pub len: usize,
    /// Where the sender may write them.
    pub address: Option<u64>,
    /// Present if the receiver may read some of them itself.
    pub share: Option<Share>,
    /// The receiver starts reading at once, and asks the sender to write.
    pub together: bool,
    /// The receiver reads them all by RDMA.
    pub reads_all: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Frame {
    /// A whole message.
    Short(Envelope),
    /// The start of an eager message. A synchronous send names itself in `acknowledge`.
    First {
        message: Message,
        acknowledge: Option<SlabKey>,
    },
    /// The next bytes of that message.
    More,
    /// A message whose bytes stay with the sender until a receive matches.
    Rts {
        message: Message,
        send: SlabKey,
        address: Option<u64>,
        remote: Option<Box<RemoteKey>>,
    },
    /// The sender would cancel an offer or a synchronous message that it has sent before.
    Retract {
        send: SlabKey,
    },
    /// A synchronous eager message has met its receive.
    Matched {
        send: SlabKey,
    },
    /// No receive will ever match.
    Declined {
        send: SlabKey,
        /// That of a bar, or zero.
        code: i32,
    },
    Cts(Acceptance),
    /// The receiver claimed `range` but could not read it.
    Resend {
        send: SlabKey,
        receive: SlabKey,
        range: Range<usize>,
    },
    /// Accepted bytes.
    Data {
        receive: SlabKey,
        offset: usize,
    },
    /// The receiver has read this many bytes from the send buffer.
    ReadDone {
        send: SlabKey,
        bytes: usize,
    },
    /// The sender has written this many bytes to the receive buffer.
    WriteDone {
        receive: SlabKey,
        bytes: usize,
    },
    /// The sender waits for credit of `cost`.
    Ask {
        cost: usize,
    },
    /// New credit.
    Grant {
        bytes: usize,
    },
    /// The reply to `Ask`, sent after any credit.
    Reply {
        refused: bool,
    },
    Access(Access),
    /// Bytes for the get or atomic that was the origin's question `number`.
    Fetched {
        number: u64,
        offset: usize,
    },
    /// No more will come for that question. For a flush, `withheld` is 1 after a refusal.
    Ack {
        number: u64,
        withheld: usize,
    },
    /// The next bytes of the stream.
    Stream {
        is_padded: bool,
    },
    StreamEnd,
    /// New credit for the stream.
    StreamGrant {
        bytes: usize,
    },
}

/// The frames that are numbered together.
#[derive(Clone, Copy)]
pub(super) enum Series {
    Messages,
    Accesses,
    Stream,
}

mod kind {
    pub const SHORT: u8 = 1;
    pub const FIRST: u8 = 2;
    pub const MORE: u8 = 3;
    pub const OFFER: u8 = 4;
    pub const MATCHED: u8 = 5;
    pub const DECLINED: u8 = 6;
    pub const ACCEPT: u8 = 7;
    pub const RESEND: u8 = 8;
    pub const DATA: u8 = 9;
    pub const TAKEN: u8 = 10;
    pub const PLACED: u8 = 11;
    pub const ASK: u8 = 12;
    pub const GRANT: u8 = 13;
    pub const ANSWER: u8 = 14;
    pub const PUT: u8 = 15;
    pub const GET: u8 = 16;
    pub const ATOMIC: u8 = 17;
    pub const FLUSH: u8 = 18;
    pub const FETCHED: u8 = 19;
    pub const CONCLUDED: u8 = 20;
    pub const STREAM: u8 = 21;
    pub const PADDED_STREAM: u8 = 22;
    pub const STREAM_END: u8 = 23;
    pub const STREAM_GRANT: u8 = 24;
    pub const RETRACT: u8 = 25;
}

const IS_WIDE: u64 = 1 << 8;
const FETCHES: u64 = 1 << 9;

const HAS_SHARE: u64 = 1 << 40;
const TOGETHER: u64 = 1 << 41;
const READS_ALL: u64 = 1 << 42;
/// That of an offer with keys.
pub(super) const LONGEST_HEADER: usize = LONG_HEADER + RemoteKey::WORDS * WORD;

#[inline(always)]
fn first_word(kind: u8, sequence: u32) -> u64 {
    u64::from(sequence) << 32 | u64::from(kind)
}

#[inline(always)]
fn write_words(words: &[u64], into: &mut [u8]) {
    for (index, word) in words.iter().enumerate() {
        into[index * WORD..][..WORD].copy_from_slice(&word.to_le_bytes());
    }
}

#[inline(always)]
fn read_words<const N: usize>(frame: &[u8]) -> Option<([u64; N], &[u8])> {
    let (header, rest) = frame.split_at_checked(N * WORD)?;
    let (words, _) = header.as_chunks();
    Some((
        std::array::from_fn(|index| u64::from_le_bytes(words[index])),
        rest,
    ))
}

/// Writes the header of a [`Frame::Short`].
#[inline(always)]
pub(super) fn write_short(sequence: u32, envelope: Envelope, into: &mut [u8]) {
    let first = first_word(kind::SHORT, sequence);
    write_words(&[first, envelope.context, envelope.source_and_tag()], into);
}

/// The envelope and payload, if `frame` is the [`Frame::Short`] numbered `sequence`.
#[inline(always)]
pub(super) fn read_short(sequence: u32, frame: &[u8]) -> Option<(Envelope, &[u8])> {
    let ([first, context, source_and_tag], payload) = read_words(frame)?;
    let envelope = Envelope::from_words(context, source_and_tag);
    (first == first_word(kind::SHORT, sequence)).then_some((envelope, payload))
}

/// Writes the header of an [`Access::Put`], which is as long.
#[inline(always)]
pub(super) fn write_put(sequence: u32, place: Place, into: &mut [u8]) {
    let first = first_word(kind::PUT, sequence);
    write_words(&[first, place.region.to_bits(), place.offset as u64], into);
}

/// Writes the header of a [`Frame::Stream`] that is not padded.
#[inline(always)]
pub(super) fn write_stream(sequence: u32, into: &mut [u8]) {
    write_words(&[first_word(kind::STREAM, sequence)], into);
}

/// Whether the frame is an access to memory, or answers one.
pub(super) fn is_rma(frame: &[u8]) -> bool {
    matches!(frame.first(), Some(kind::PUT..=kind::CONCLUDED))
}

/// An encoded header.
pub(super) struct Header {
    bytes: [u8; LONGEST_HEADER],
    len: usize,
}

impl Deref for Header {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl Frame {
    pub fn series(&self) -> Option<Series> {
        match self {
            Self::Short(_)
            | Self::First { .. }
            | Self::More
            | Self::Rts { .. }
            | Self::Retract { .. } => Some(Series::Messages),
            Self::Access(_) => Some(Series::Accesses),
            Self::Stream { .. } | Self::StreamEnd => Some(Series::Stream),
            _ => None,
        }
    }

    pub fn header(&self, sequence: u32) -> Header {
        let with = |kind, words: &[u64]| {
            let (mut bytes, len) = ([0; LONGEST_HEADER], (1 + words.len()) * WORD);
            write_words(&[first_word(kind, sequence)], &mut bytes);
            write_words(words, &mut bytes[WORD..]);
            Header { bytes, len }
        };
        let opening = |kind, message: &Message, key: u64, address: u64| {
            let Message { envelope, len } = *message;
            with(
                kind,
                &[
                    envelope.context,
                    envelope.source_and_tag(),
                    len as u64,
                    key,
                    address,
                    0,
                ],
            )
        };
        match self {
            Self::Short(envelope) => {
                with(kind::SHORT, &[envelope.context, envelope.source_and_tag()])
            }
            Self::First {
                message,
                acknowledge,
            } => opening(
                kind::FIRST,
                message,
                acknowledge.map_or(0, SlabKey::to_bits),
                0,
            ),
            Self::More => with(kind::MORE, &[0; 6]),
            Self::Rts {
                message,
                send,
                address,
                remote,
            } => {
                let mut header =
                    opening(kind::OFFER, message, send.to_bits(), address.unwrap_or(0));
                if let Some(remote) = remote {
                    write_words(
                        &RemoteKey::encode(Some(**remote)),
                        &mut header.bytes[LONG_HEADER..],
                    );
                    header.len = LONGEST_HEADER;
                }
                header
            }
            Self::Retract { send } => with(kind::RETRACT, &[send.to_bits()]),
            Self::Matched { send } => with(kind::MATCHED, &[send.to_bits()]),
            Self::Declined { send, code } => with(kind::DECLINED, &[send.to_bits(), *code as u64]),
            Self::Cts(terms) => {
                let share = |s: Share| HAS_SHARE | u64::from(s.slot) << 32 | u64::from(s.ticket);
                let flags = terms.share.map_or(0, share)
                    | if terms.together { TOGETHER } else { 0 }
                    | if terms.reads_all { READS_ALL } else { 0 };
                let (send, receive) = (terms.send.to_bits(), terms.receive.to_bits());
                let address = terms.address.unwrap_or(0);
                with(
                    kind::ACCEPT,
                    &[send, receive, terms.len as u64, address, flags],
                )
            }
            Self::Resend {
                send,
                receive,
                range,
            } => {
                let (start, end) = (range.start as u64, range.end as u64);
                with(
                    kind::RESEND,
                    &[send.to_bits(), receive.to_bits(), start, end],
                )
            }
            Self::Data { receive, offset } => {
                with(kind::DATA, &[receive.to_bits(), *offset as u64, 0, 0, 0, 0])
            }
            Self::ReadDone { send, bytes } => with(kind::TAKEN, &[send.to_bits(), *bytes as u64]),
            Self::WriteDone { receive, bytes } => {
                with(kind::PLACED, &[receive.to_bits(), *bytes as u64])
            }
            Self::Ask { cost } => with(kind::ASK, &[*cost as u64]),
            Self::Grant { bytes } => with(kind::GRANT, &[*bytes as u64]),
            Self::Reply { refused } => with(kind::ANSWER, &[u64::from(*refused)]),
            Self::Access(Access::Put(place)) => {
                with(kind::PUT, &[place.region.to_bits(), place.offset as u64])
            }
            Self::Access(Access::Get { place, len }) => with(
                kind::GET,
                &[place.region.to_bits(), place.offset as u64, *len as u64],
            ),
            Self::Access(Access::Atomic {
                place,
                atomic,
                fetches,
            }) => {
                let width = if atomic.width == Width::Bits64 {
                    IS_WIDE
                } else {
                    0
                };
                let code = atomic.op as u64 | width | if *fetches { FETCHES } else { 0 };
                let (region, offset) = (place.region.to_bits(), place.offset as u64);
                with(
                    kind::ATOMIC,
                    &[region, offset, code, atomic.operand, atomic.expected],
                )
            }
            Self::Access(Access::Flush) => with(kind::FLUSH, &[]),
            Self::Fetched { number, offset } => with(kind::FETCHED, &[*number, *offset as u64]),
            Self::Ack { number, withheld } => with(kind::CONCLUDED, &[*number, *withheld as u64]),
            Self::Stream { is_padded: false } => with(kind::STREAM, &[]),
            Self::Stream { is_padded: true } => with(kind::PADDED_STREAM, &[0; 6]),
            Self::StreamEnd => with(kind::STREAM_END, &[]),
            Self::StreamGrant { bytes } => with(kind::STREAM_GRANT, &[*bytes as u64]),
        }
    }

    /// The frame, its sequence number and its payload; `None` if it is malformed.
    pub fn decode(bytes: &[u8]) -> Option<(Self, u32, &[u8])> {
        let ([first], rest) = read_words(bytes)?;
        let (kind, sequence) = (first as u8, (first >> 32) as u32);
        if first != first_word(kind, sequence) {
            return None;
        }
        let key = SlabKey::from_bits;
        let size = |word: u64| isize::try_from(word).ok().map(|size| size as usize);
        let present = |word: u64| (word != 0).then_some(word);
        let place = |region, offset| {
            Some(Place {
                region: key(region),
                offset: size(offset)?,
            })
        };
        let mut payload = &[][..];
        let frame = match kind {
            kind::SHORT => {
                let [context, source_and_tag];
                ([context, source_and_tag], payload) = read_words(rest)?;
                Self::Short(Envelope::from_words(context, source_and_tag))
            }
            kind::FIRST | kind::OFFER => {
                let [context, source_and_tag, len, send, address];
                ([context, source_and_tag, len, send, address, _], payload) = read_words(rest)?;
                let envelope = Envelope::from_words(context, source_and_tag);
                let message = Message {
                    envelope,
                    len: size(len)?,
                };
                match kind {
                    kind::FIRST => Self::First {
                        message,
                        acknowledge: present(send).map(key),
                    },
                    _ => Self::Rts {
                        message,
                        send: key(send),
                        address: present(address),
                        remote: read_words(std::mem::take(&mut payload))
                            .and_then(|(words, _)| RemoteKey::decode(words))
                            .map(Box::new),
                    },
                }
            }
            kind::MORE => {
                (_, payload) = read_words::<6>(rest)?;
                Self::More
            }
            kind::DATA => {
                let [receive, offset];
                ([receive, offset, _, _, _, _], payload) = read_words(rest)?;
                Self::Data {
                    receive: key(receive),
                    offset: size(offset)?,
                }
            }
            kind::ACCEPT => {
                let ([send, receive, len, address, flags], _) = read_words(rest)?;
                let share = Share {
                    slot: (flags >> 32) as u8,
                    ticket: flags as u32,
                };
                Self::Cts(Acceptance {
                    send: key(send),
                    receive: key(receive),
                    len: size(len)?,
                    address: present(address),
                    share: (flags & HAS_SHARE != 0).then_some(share),
                    together: flags & TOGETHER != 0,
                    reads_all: flags & READS_ALL != 0,
                })
            }
            kind::RESEND => {
                let ([send, receive, start, end], _) = read_words(rest)?;
                let range = size(start)?..size(end)?;
                Self::Resend {
                    send: key(send),
                    receive: key(receive),
                    range,
                }
            }
            kind::TAKEN | kind::PLACED => {
                let ([operation, bytes], _) = read_words(rest)?;
                let (operation, bytes) = (key(operation), size(bytes)?);
                match kind {
                    kind::TAKEN => Self::ReadDone {
                        send: operation,
                        bytes,
                    },
                    _ => Self::WriteDone {
                        receive: operation,
                        bytes,
                    },
                }
            }
            kind::PUT => {
                let [region, offset];
                ([region, offset], payload) = read_words(rest)?;
                Self::Access(Access::Put(place(region, offset)?))
            }
            kind::GET => {
                let ([region, offset, len], _) = read_words(rest)?;
                Self::Access(Access::Get {
                    place: place(region, offset)?,
                    len: size(len)?,
                })
            }
            kind::ATOMIC => {
                let ([region, offset, code, operand, expected], _) = read_words(rest)?;
                let op = *AtomicOp::ALL.get(usize::from(code as u8))?;
                let width = if code & IS_WIDE != 0 {
                    Width::Bits64
                } else {
                    Width::Bits32
                };
                let (place, atomic) = (
                    place(region, offset)?,
                    Atomic {
                        op,
                        width,
                        operand,
                        expected,
                    },
                );
                Self::Access(Access::Atomic {
                    place,
                    atomic,
                    fetches: code & FETCHES != 0,
                })
            }
            kind::FLUSH => Self::Access(Access::Flush),
            kind::STREAM => {
                payload = rest;
                Self::Stream { is_padded: false }
            }
            kind::PADDED_STREAM => {
                (_, payload) = read_words::<6>(rest)?;
                Self::Stream { is_padded: true }
            }
            kind::STREAM_END => Self::StreamEnd,
            kind::FETCHED => {
                let [number, offset];
                ([number, offset], payload) = read_words(rest)?;
                Self::Fetched {
                    number,
                    offset: size(offset)?,
                }
            }
            kind::DECLINED => {
                let ([send, code], _) = read_words(rest)?;
                Self::Declined {
                    send: key(send),
                    code: code as i32,
                }
            }
            kind::CONCLUDED => {
                let ([number, withheld], _) = read_words(rest)?;
                Self::Ack {
                    number,
                    withheld: size(withheld)?,
                }
            }
            _ => {
                let ([word], _) = read_words(rest)?;
                match kind {
                    kind::RETRACT => Self::Retract { send: key(word) },
                    kind::MATCHED => Self::Matched { send: key(word) },
                    kind::ASK => Self::Ask { cost: size(word)? },
                    kind::GRANT => Self::Grant { bytes: size(word)? },
                    kind::STREAM_GRANT => Self::StreamGrant { bytes: size(word)? },
                    kind::ANSWER => Self::Reply { refused: word != 0 },
                    _ => return None,
                }
            }
        };
        Some((frame, sequence, payload))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::simulation::seeded;

    proptest! {
        #![proptest_config(seeded(4000))]

        #[test]
        fn whatever_decodes_encodes_to_the_same_frame(
            kind in 0u8..28,
            sequence: u32,
            words in prop::collection::vec(prop_oneof![Just(0), 0..1u64 << 43, any::<u64>()], 0..13),
        ) {
            let all = std::iter::once(first_word(kind, sequence)).chain(words.iter().copied());
            let bytes: Vec<u8> = all.flat_map(u64::to_le_bytes).collect();
            let Some((frame, number, payload)) = Frame::decode(&bytes) else {
                let valid = (kind::SHORT..=kind::RETRACT).contains(&kind)
                    && (kind != kind::ATOMIC || words.get(2).is_some_and(|&code| (code as u8) < 6));
                prop_assert!(!valid || words.len() < 6 || words.iter().any(|word| word >> 63 == 1));
                return Ok(());
            };
            let again = [&frame.header(number), payload].concat();
            prop_assert_eq!(Frame::decode(&again), Some((frame, sequence, payload)));
        }
    }
}
