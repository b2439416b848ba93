//! The frames of tagged messages.

use std::ops::Range;

use crate::link::Share;
use crate::memory::RemoteKey;
use crate::proto::frame::{Header, WORD, first_word, kind, size, take_words, write_words};
use crate::types::envelope::{Envelope, Message};
use crate::types::slab::SlabKey;

pub(super) const SHORT_HEADER: usize = 3 * WORD;

const HAS_SHARE: u64 = 1 << 40;
const SINGLE_COPY: u64 = 1 << 41;
const READS_ALL: u64 = 1 << 42;
const HAS_ALL: u64 = 1 << 43;
const LEASE_SHIFT: u32 = 48;

/// Request to send: what a receiver needs to ask for a message's bytes, or to read them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::proto) struct Rts {
    pub send: SlabKey,
    /// Where the bytes lie, if in one block.
    pub address: Option<u64>,
    /// How an adapter reads them.
    pub key: Option<Box<RemoteKey>>,
}

/// Clear to send: a receiver's answer to an RTS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::proto) struct Cts {
    pub send: SlabKey,
    pub receive: SlabKey,
    /// The bytes wanted: fewer than were announced if the receive buffer is too short.
    pub len: usize,
    /// Where the sender may write them.
    pub address: Option<u64>,
    /// Present if the receiver may read some of them itself.
    pub share: Option<Share>,
    /// The receiver starts reading at once, and asks the sender to write.
    pub single_copy: bool,
    /// The receiver reads them all by RDMA.
    pub reads_all: bool,
    /// The bytes have come already, as [`Frame::Late`].
    pub has_all: bool,
    /// So many further messages of about this length will probably find their receives, and may go eagerly.
    pub lease: u8,
}

impl Cts {
    /// One that asks for `len` bytes as frames.
    pub(super) fn plain(send: SlabKey, receive: SlabKey, len: usize) -> Self {
        Self {
            send,
            receive,
            len,
            address: None,
            share: None,
            single_copy: false,
            reads_all: false,
            has_all: false,
            lease: 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::proto) enum Frame {
    /// A whole message.
    Short(Envelope),
    /// The start of an eager message, and its send if that is synchronous.
    First(Message, Option<SlabKey>),
    /// The next bytes of that message.
    More,
    /// A message whose bytes stay with the sender until a receive matches.
    Rts(Message, Rts),
    /// The sender would cancel an RTS or a synchronous message that it has sent before.
    Retract {
        send: SlabKey,
    },
    /// The whole payload of an RTS that was sent only for want of credit, now that there is some.
    Late {
        send: SlabKey,
    },
    /// A synchronous eager message has met its receive.
    Matched {
        send: SlabKey,
    },
    /// No receive will ever match. `code` is that of a revocation, or zero.
    Declined {
        send: SlabKey,
        code: i32,
    },
    Cts(Cts),
    /// The receiver claimed `range` but could not read it.
    Resend {
        send: SlabKey,
        receive: SlabKey,
        range: Range<usize>,
    },
    /// Bytes that a CTS has asked for.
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
}

/// Writes the header of a [`Frame::Short`].
#[inline(always)]
pub(super) fn write_short(sequence: u32, envelope: Envelope, into: &mut [u8]) {
    let first = first_word(kind::SHORT, sequence);
    write_words(&[first, envelope.context, envelope.source_and_tag()], into);
}

/// The envelope and payload, if `frame` is the [`Frame::Short`] numbered `sequence`.
#[inline(always)]
pub(super) fn read_short(sequence: u32, mut frame: &[u8]) -> Option<(Envelope, &[u8])> {
    let [first, context, source_and_tag] = take_words(&mut frame)?;
    let envelope = Envelope::from_words(context, source_and_tag);
    (first == first_word(kind::SHORT, sequence)).then_some((envelope, frame))
}

impl Frame {
    pub fn header(&self) -> Header {
        let (with, bits) = (Header::new, SlabKey::to_bits);
        let labelled =
            |kind, labels: Envelope| with(kind, &[labels.context, labels.source_and_tag()]);
        match *self {
            Self::Short(envelope) => labelled(kind::SHORT, envelope),
            Self::First(Message { envelope, len }, send) => {
                labelled(kind::FIRST, envelope).and(&[len as u64, send.map_or(0, bits), 0, 0])
            }
            Self::More => with(kind::MORE, &[0; 6]),
            Self::Rts(Message { envelope, len }, ref rts) => {
                let words = [len as u64, bits(rts.send), rts.address.unwrap_or(0), 0];
                let header = labelled(kind::RTS, envelope).and(&words);
                (rts.key.as_deref())
                    .map_or(header, |&key| header.and(&RemoteKey::encode(Some(key))))
            }
            Self::Retract { send } => with(kind::RETRACT, &[bits(send)]),
            Self::Late { send } => with(kind::LATE, &[bits(send)]),
            Self::Matched { send } => with(kind::MATCHED, &[bits(send)]),
            Self::Declined { send, code } => with(kind::DECLINED, &[bits(send), code as u64]),
            Self::Cts(cts) => {
                let share = |s: Share| HAS_SHARE | u64::from(s.slot) << 32 | u64::from(s.ticket);
                let flags = cts.share.map_or(0, share)
                    | if cts.single_copy { SINGLE_COPY } else { 0 }
                    | if cts.reads_all { READS_ALL } else { 0 }
                    | if cts.has_all { HAS_ALL } else { 0 }
                    | u64::from(cts.lease) << LEASE_SHIFT;
                let terms = [cts.len as u64, cts.address.unwrap_or(0), flags];
                with(kind::CTS, &[bits(cts.send), bits(cts.receive)]).and(&terms)
            }
            Self::Resend {
                send,
                receive,
                range: Range { start, end },
            } => with(kind::RESEND, &[bits(send), bits(receive)]).and(&[start as u64, end as u64]),
            Self::Data { receive, offset } => {
                with(kind::DATA, &[bits(receive), offset as u64, 0, 0, 0, 0])
            }
            Self::ReadDone { send, bytes } => with(kind::READ_DONE, &[bits(send), bytes as u64]),
            Self::WriteDone { receive, bytes } => {
                with(kind::WRITE_DONE, &[bits(receive), bytes as u64])
            }
            Self::Ask { cost } => with(kind::ASK, &[cost as u64]),
            Self::Grant { bytes } => with(kind::GRANT, &[bytes as u64]),
            Self::Reply { refused } => with(kind::REPLY, &[u64::from(refused)]),
        }
    }

    /// Takes the header's further words off `rest`. `None` if they are malformed.
    pub fn decode(kind: u8, rest: &mut &[u8]) -> Option<Self> {
        let slab_key = SlabKey::from_bits;
        let present = |word: u64| (word != 0).then_some(word);
        Some(match kind {
            kind::SHORT => {
                let [context, source_and_tag] = take_words(rest)?;
                Self::Short(Envelope::from_words(context, source_and_tag))
            }
            kind::FIRST | kind::RTS => {
                let [context, source_and_tag, len, send, address, _] = take_words(rest)?;
                let (envelope, len) = (Envelope::from_words(context, source_and_tag), size(len)?);
                let message = Message { envelope, len };
                if kind == kind::FIRST {
                    return Some(Self::First(message, present(send).map(slab_key)));
                }
                let key = take_words(&mut std::mem::take(rest)).and_then(RemoteKey::decode);
                let (send, address, key) = (slab_key(send), present(address), key.map(Box::new));
                Self::Rts(message, Rts { send, address, key })
            }
            kind::MORE => take_words::<6>(rest).map(|_| Self::More)?,
            kind::DATA => {
                let [receive, offset, _, _, _, _] = take_words(rest)?;
                let (receive, offset) = (slab_key(receive), size(offset)?);
                Self::Data { receive, offset }
            }
            kind::CTS => {
                let [send, receive, len, address, flags] = take_words(rest)?;
                let (slot, ticket) = ((flags >> 32) as u8, flags as u32);
                Self::Cts(Cts {
                    send: slab_key(send),
                    receive: slab_key(receive),
                    len: size(len)?,
                    address: present(address),
                    share: (flags & HAS_SHARE != 0).then_some(Share { slot, ticket }),
                    single_copy: flags & SINGLE_COPY != 0,
                    reads_all: flags & READS_ALL != 0,
                    has_all: flags & HAS_ALL != 0,
                    lease: (flags >> LEASE_SHIFT) as u8,
                })
            }
            kind::RESEND => {
                let [send, receive, start, end] = take_words(rest)?;
                Self::Resend {
                    send: slab_key(send),
                    receive: slab_key(receive),
                    range: size(start)?..size(end)?,
                }
            }
            kind::READ_DONE => {
                let [send, bytes] = take_words(rest)?;
                let (send, bytes) = (slab_key(send), size(bytes)?);
                Self::ReadDone { send, bytes }
            }
            kind::WRITE_DONE => {
                let [receive, bytes] = take_words(rest)?;
                let (receive, bytes) = (slab_key(receive), size(bytes)?);
                Self::WriteDone { receive, bytes }
            }
            kind::DECLINED => {
                let [send, code] = take_words(rest)?;
                let (send, code) = (slab_key(send), code as i32);
                Self::Declined { send, code }
            }
            _ => {
                let [word] = take_words(rest)?;
                let send = slab_key(word);
                match kind {
                    kind::RETRACT => Self::Retract { send },
                    kind::LATE => Self::Late { send },
                    kind::MATCHED => Self::Matched { send },
                    kind::ASK => Self::Ask { cost: size(word)? },
                    kind::GRANT => Self::Grant { bytes: size(word)? },
                    kind::REPLY => Self::Reply { refused: word != 0 },
                    _ => return None,
                }
            }
        })
    }
}
