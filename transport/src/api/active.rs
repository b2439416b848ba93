//! Active messages, which go to a handler in place of a receive.
//!
//! Each is one of the engine's messages, with the header and then any inline data. Data on demand is a message of its
//! own, which goes first and waits unmatched. A number ties the two together.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::buffer::Loan;
use super::tag::{ACTIVE, KIND_BITS, ON_DEMAND, UNNUMBERED};
use super::{Claimed, Endpoint, Error, Request, Sink, Source, Worker};
use crate::datatype::{BlockMut, Buffer};
use crate::types::completion::{SendMode, Started, Status, Token};
use crate::types::envelope::{Envelope, Message, Pattern};
use crate::types::error::Error as Cause;

/// Longer data is worth a buffer of the handler's choice, which spares it two copies.
const LONGEST_INLINE: usize = 8 << 10;
/// Negative, so that the engine drops it with a peer that was lost before its header came.
const DATA_TAG: i32 = -1;
const NUMBER_SHIFT: u32 = KIND_BITS + u16::BITS;

pub(super) type Bytes = SmallVec<[u8; 64]>;

impl Worker {
    /// The longest header of an active message.
    pub const MAX_HEADER: usize = 8 << 10;
}

/// What the envelope of an active message says.
#[derive(Clone, Copy)]
pub(super) struct Label {
    pub id: u16,
    pub header_len: usize,
    /// That of its data on demand, or 0.
    number: u64,
}

impl Label {
    fn envelope(self) -> Envelope {
        Envelope {
            context: self.number << NUMBER_SHIFT
                | u64::from(self.id) << KIND_BITS
                | u64::from(ACTIVE),
            source: UNNUMBERED,
            tag: self.header_len as i32,
        }
    }

    pub fn of(Envelope { context, tag, .. }: Envelope) -> Self {
        Self {
            id: (context >> KIND_BITS) as u16,
            header_len: tag as u32 as usize,
            number: context >> NUMBER_SHIFT,
        }
    }

    fn data_context(self) -> u64 {
        self.number << NUMBER_SHIFT | u64::from(ON_DEMAND)
    }

    /// Accepts every active message.
    pub fn any() -> Pattern {
        let only_kind = |kind: u8| Envelope {
            context: kind.into(),
            ..Envelope::default()
        };
        Pattern::masked(only_kind(ACTIVE), only_kind(u8::MAX))
    }

    /// Accepts its data, if that comes on demand.
    pub fn data_from(self, source: u32) -> Option<Pattern> {
        (self.number != 0).then(|| Pattern::new(self.data_context(), Some(source), Some(DATA_TAG)))
    }
}

/// Whether a handler gets the data with the header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Delivery {
    /// Inline up to 8 KiB, and on demand beyond.
    #[default]
    Auto,
    /// The worker receives it into memory of its own, however long it is.
    Inline,
    /// The handler, or whoever it passes the message to, [fetches](ActiveMessage::fetch) it.
    OnDemand,
}

impl Endpoint {
    /// Sends a message to the peer's [handler](Worker::set_handler) for `id`, and returns when `data` may be reused.
    /// Long data waits until it is fetched.
    pub fn send_active(
        &self,
        id: u16,
        header: &[u8],
        data: &(impl Source + ?Sized),
    ) -> Result<(), Error> {
        let sent = (self.driver).run_from(data, |loan, token| {
            self.post_active(id, header, loan, Delivery::Auto, token)
        });
        sent.map(drop)
    }

    /// Starts such a [send](Self::send_active) as a request. The header is copied.
    pub fn start_send_active<B: Source + Send + 'static>(
        &self,
        id: u16,
        header: &[u8],
        data: B,
        delivery: Delivery,
    ) -> Request<B> {
        Request::start_from(&self.driver, data, |loan, token| {
            self.post_active(id, header, loan, delivery, token)
        })
    }

    fn post_active(
        &self,
        id: u16,
        header: &[u8],
        data: Loan,
        delivery: Delivery,
        token: Token,
    ) -> Option<Status> {
        let (header_len, limit, mut data) = (header.len(), Worker::MAX_HEADER, data.into_buffer());
        if header_len > limit {
            return Some(Status::failed(&Cause::LongHeader {
                len: header_len,
                limit,
            }));
        }
        let (core, to, mode) = (&self.driver.core, self.handle.peer, SendMode::Standard);
        let mut label = Label {
            id,
            header_len,
            number: 0,
        };
        if delivery == Delivery::Inline
            || delivery == Delivery::Auto && data.len() <= LONGEST_INLINE
        {
            let mut bytes = Bytes::from_elem(0, header_len + data.len());
            bytes[..header_len].copy_from_slice(header);
            data.pack_all(&mut bytes[header_len..]);
            let envelope = label.envelope();
            return (self
                .driver
                .try_from(&bytes, |loan| self.send_at_once(envelope, &loan)))
            .or_else(|| {
                core.send(
                    to,
                    envelope,
                    Buffer::owning(bytes.into_boxed_slice()),
                    mode,
                    Some(token),
                )
                .finished()
            });
        }
        label.number =
            self.driver.next_number.fetch_add(1, Relaxed) % (u64::MAX >> NUMBER_SHIFT) + 1;
        let of_data = Envelope {
            context: label.data_context(),
            source: UNNUMBERED,
            tag: DATA_TAG,
        };
        let header = Buffer::owning(header.into());
        core.act(|engine| {
            let started = engine.send(to, of_data, data, mode, Some(token));
            if let Started::Pending(request) = engine.send(to, label.envelope(), header, mode, None)
            {
                engine.detach(request);
            }
            started.finished()
        })
    }
}

/// What a handler gets. It may be kept, or sent to another thread. Dropping it discards data that has not been
/// fetched, which fails its send if that still waits.
pub struct ActiveMessage {
    pub(super) label: Label,
    pub(super) bytes: Bytes,
    pub(super) on_demand: Option<Claimed>,
    pub(super) sender: Endpoint,
}

impl ActiveMessage {
    /// That of its handler.
    pub fn id(&self) -> u16 {
        self.label.id
    }

    /// As it was sent.
    pub fn header(&self) -> &[u8] {
        &self.bytes[..self.label.header_len]
    }

    fn inline(&self) -> &[u8] {
        &self.bytes[self.label.header_len..]
    }

    /// The data's length, whether or not it has come.
    #[expect(
        clippy::len_without_is_empty,
        reason = "one with no data may have a header"
    )]
    pub fn len(&self) -> usize {
        (self.on_demand.as_ref()).map_or(self.inline().len(), |data| data.outcome().len)
    }

    /// The data, if it has come inline.
    pub fn data(&self) -> Option<&[u8]> {
        self.on_demand.is_none().then(|| self.inline())
    }

    /// Where a reply goes.
    pub fn sender(&self) -> &Endpoint {
        &self.sender
    }

    /// Receives the data into `buffer`, or copies it there if it has come inline.
    pub fn fetch<B: Sink + Send + 'static>(mut self, mut buffer: B) -> Request<B> {
        if let Some(data) = self.on_demand.take() {
            return data.start_receive(buffer);
        }
        let copy = |loan: Loan<BlockMut>| {
            let (mut room, len) = (loan.into_buffer(), self.len());
            room.unpack(0, self.inline());
            let envelope = Envelope {
                source: self.sender.handle.serial,
                ..self.label.envelope()
            };
            Some(match len <= room.len() {
                true => Status::Done(Message { envelope, len }),
                false => Status::Truncated(Message { envelope, len }),
            })
        };
        let status = self.sender.driver.try_filling(&mut buffer, copy);
        Request::ended(status.unwrap_or_else(super::driver::closed), buffer)
    }
}

impl fmt::Debug for ActiveMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ActiveMessage");
        fields
            .field("id", &self.id())
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
