//! The writing end of a stream.

use std::collections::VecDeque;

use super::FIRST_CREDIT;
use crate::datatype::{Block, Buffer};
use crate::link::{Class, Links};
use crate::proto::frame::{self, Frame, STREAM_HEADER};
use crate::proto::operation::{Operation, Stage};
use crate::proto::outbox::Step;
use crate::proto::select::INLINE_COPY;
use crate::proto::{Engine, State};
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::error::Error;
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

pub(super) struct Write {
    operation: SlabKey,
    /// It stands for the end of the stream, and has no bytes.
    is_end: bool,
}

pub(super) struct Writer {
    credit: usize,
    next_sent: u32,
    pub queue: VecDeque<Write>,
    /// The bytes of the first queued write that have left.
    sent_bytes: usize,
    is_finished: bool,
}

impl Default for Writer {
    fn default() -> Self {
        Self {
            credit: FIRST_CREDIT,
            next_sent: 0,
            queue: VecDeque::new(),
            sent_bytes: 0,
            is_finished: false,
        }
    }
}

impl Writer {
    fn count_frame(&mut self, payload: usize) {
        self.credit -= payload;
        self.next_sent = self.next_sent.wrapping_add(1);
    }
}

impl State {
    pub(in crate::proto) fn stream_granted(&mut self, from: Endpoint, bytes: usize) {
        let credit = &mut self.peers[from.index()].stream().writer.credit;
        *credit = credit.saturating_add(bytes);
    }
}

impl<L: Links> Engine<L> {
    /// Writes a few bytes if that can be done at once, with no request.
    #[inline]
    pub fn try_write(&mut self, to: Endpoint, block: Block) -> bool {
        let (peer, len) = (&mut self.state.peers[to.index()], block.len());
        let (lane, is_short) = (
            peer.lane,
            0 < len && len < peer.short_limit.min(INLINE_COPY),
        );
        let writer = &mut peer.stream().writer;
        if !is_short || writer.is_finished || writer.credit < len {
            return false;
        }
        let fill = |room: &mut [u8]| {
            let (header, payload) = room.split_at_mut(STREAM_HEADER);
            block.read(&mut payload[..len]);
            frame::write_stream(writer.next_sent, header);
            STREAM_HEADER + len
        };
        let (link, total) = (&mut self.lanes.link, STREAM_HEADER + len);
        let is_sent = (total <= crate::link::TINY_FRAME && link.send_tiny(to, lane, fill))
            || link.send(to, lane, Class::Data, total, fill).is_ok();
        if is_sent {
            writer.count_frame(len);
            let stats = &mut self.state.operations.stats;
            stats.count(lane.kind, Protocol::Stream, Direction::Sent, len);
        }
        is_sent
    }

    /// Ends once the buffer may be reused. Credit may cut a frame at any byte, which a custom
    /// layout does not allow.
    pub fn write(&mut self, to: Endpoint, buffer: Buffer, token: Option<Token>) -> Started {
        assert!(!buffer.is_custom());
        if self.state.peers[to.index()].stream().writer.is_finished {
            return Started::Finished(Status::failed(&Error::StreamFinished));
        }
        self.queue_write(to, buffer, false, token)
    }

    /// Ends the stream after the earlier writes.
    pub fn finish_stream(&mut self, to: Endpoint, token: Option<Token>) -> Started {
        let writer = &mut self.state.peers[to.index()].stream().writer;
        let is_first = !std::mem::replace(&mut writer.is_finished, true);
        self.queue_write(to, Buffer::empty(), is_first, token)
    }

    fn queue_write(
        &mut self,
        to: Endpoint,
        buffer: Buffer,
        is_end: bool,
        token: Option<Token>,
    ) -> Started {
        let (peer, len) = (&mut self.state.peers[to.index()], buffer.len());
        if let Some(error) = peer.failure() {
            return Started::Finished(Status::failed(error));
        }
        let operation = self.state.operations.insert(Operation {
            message: Message {
                len,
                ..Message::default()
            },
            outstanding: len + 1,
            ..Operation::new(Stage::Writing, buffer, Some(to))
        });
        let queue = &mut peer.stream().writer.queue;
        queue.push_back(Write { operation, is_end });
        peer.short_limit = 0;
        self.state.mark_busy(to);
        self.lanes.link.expect(to);
        self.feed(to);
        self.state.operations.hand_over(operation, token)
    }

    /// Sends one frame of the oldest queued write.
    pub(in crate::proto) fn write_next(&mut self, to: Endpoint) -> Step {
        let peer = &self.state.peers[to.index()];
        let Some(writer) = peer.stream.as_ref().map(|stream| &stream.writer) else {
            return Step::Idle;
        };
        let Some(&Write { operation, is_end }) = writer.queue.front() else {
            return Step::Idle;
        };
        let len = self.state.operations.table[operation].message.len;
        let (done, sequence) = (writer.sent_bytes, writer.next_sent);
        let room = (len - done).min(peer.table.fragment()).min(writer.credit);
        if done < len && room == 0 {
            return Step::Idle;
        }
        if room > 0 {
            let is_padded = room >= INLINE_COPY;
            let header = Frame::Stream { is_padded }.header(sequence);
            if !self.has_room(to, Class::Data, header.len() + room) {
                return Step::NoRoom;
            }
            self.send_payload(to, Class::Data, &header, operation, done..len, room);
        } else if is_end && !self.send_bare(to, Class::Data, &Frame::StreamEnd, sequence) {
            return Step::NoRoom;
        } else {
            self.hold_until_departure(to, operation);
        }

        let peer = &mut self.state.peers[to.index()];
        let (link, is_last) = (peer.lane.kind, done + room == len);
        let writer = &mut peer.stream().writer;
        if room > 0 || is_end {
            writer.count_frame(room);
        }
        writer.sent_bytes = if is_last { 0 } else { done + room };
        if is_last {
            writer.queue.pop_front();
        }
        let operations = &mut self.state.operations;
        if room > 0 {
            (operations.stats).count(link, Protocol::Stream, Direction::Sent, room);
        }
        operations.settle(operation, room + usize::from(is_last));
        Step::Moved
    }
}
