//! Starting sends, and putting each peer's on the wire in order.

use super::credit::{self, Verdict};
use super::frame::{self, Frame, SHORT_HEADER};
use super::operation::{Operation, Stage};
use super::outbox::Step;
use super::select::{Data, INLINE_COPY, Op};
use super::{Engine, State};
use crate::datatype::{Block, Buffer};
use crate::link::{Class, Lane, Links, TINY_FRAME};
use crate::types::completion::{SendMode, Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message};
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

/// The payload that shares a cache line with its header.
const TINY_PAYLOAD: usize = TINY_FRAME - SHORT_HEADER;

impl State {
    /// Has `write` send a whole message under the next sequence number, if nothing is queued
    /// before it and the credit is there.
    #[inline(always)]
    fn send_short(
        &mut self,
        to: Endpoint,
        len: usize,
        write: impl FnOnce(Lane, u32) -> bool,
    ) -> bool {
        let peer = &mut self.peers[to.index()];
        let sent = len < peer.short_limit
            && peer.wallet.covers(credit::cost(len))
            && write(peer.lane, peer.next_sent);
        if sent {
            peer.wallet.spend(credit::cost(len));
            peer.next_sent = peer.next_sent.wrapping_add(1);
            self.operations
                .stats
                .count(peer.lane.kind, Protocol::Eager, Direction::Sent, len);
        }
        sent
    }
}

impl<L: Links> Engine<L> {
    /// As [`Engine::try_send`], for at most [`TINY_PAYLOAD`] bytes and with no call to anything.
    #[inline(always)]
    pub fn try_send_tiny(&mut self, to: Endpoint, envelope: Envelope, block: Block) -> bool {
        let (len, link) = (block.len(), &mut self.lanes.link);
        len <= TINY_PAYLOAD
            && self.state.send_short(
                to,
                len,
                #[inline(always)]
                |lane, sequence| {
                    link.send_tiny(
                        to,
                        lane,
                        #[inline(always)]
                        |room| {
                            let (header, payload) = room.split_at_mut(SHORT_HEADER);
                            block.read(&mut payload[..len]);
                            frame::write_short(sequence, envelope, header);
                            SHORT_HEADER + len
                        },
                    )
                },
            )
    }

    /// Sends a short message if that can be done at once, with no request.
    #[inline(always)]
    pub fn try_send(&mut self, to: Endpoint, envelope: Envelope, buffer: &mut Buffer) -> bool {
        let (len, link) = (buffer.len(), &mut self.lanes.link);
        self.state.send_short(
            to,
            len,
            #[inline(always)]
            |lane, sequence| {
                if len > INLINE_COPY
                    && let Some(payload) = buffer.block(0..len)
                {
                    let mut header = [0; SHORT_HEADER];
                    frame::write_short(sequence, envelope, &mut header);
                    return link.send_zero_copy(to, lane, &header, payload).is_ok();
                }
                let sent = link.send(
                    to,
                    lane,
                    Class::Data,
                    SHORT_HEADER + len,
                    #[inline(always)]
                    |room| {
                        let (header, payload) = room.split_at_mut(SHORT_HEADER);
                        buffer.pack_all(payload);
                        frame::write_short(sequence, envelope, header);
                        SHORT_HEADER + len
                    },
                );
                sent.is_ok()
            },
        )
    }

    pub fn send(
        &mut self,
        to: Endpoint,
        envelope: Envelope,
        mut buffer: Buffer,
        mode: SendMode,
        token: Option<Token>,
    ) -> Started {
        let len = buffer.len();
        if mode == SendMode::Standard && self.try_send(to, envelope, &mut buffer) {
            return Started::Finished(Status::Done(Message { envelope, len }));
        }
        let peer = &mut self.state.peers[to.index()];
        if let Some(error) = peer.failure() {
            return Started::Finished(Status::failed(error));
        }
        let send = self.state.operations.insert(Operation {
            message: Message { envelope, len },
            outstanding: len + usize::from(mode == SendMode::Synchronous),
            holds: 1,
            ..Operation::new(Stage::Sending(mode), buffer, Some(to))
        });
        peer.sends.push_back(send);
        peer.short_limit = 0;
        self.state.mark_busy(to);
        self.lanes.link.expect(to);
        self.feed(to);
        self.state.operations.hand_over(send, token)
    }

    /// Sends one frame of the oldest queued send.
    pub(super) fn send_next(&mut self, to: Endpoint) -> Step {
        let peer = &mut self.state.peers[to.index()];
        let Some(&send) = peer.sends.front() else {
            return Step::Idle;
        };
        if peer.sent_bytes > 0 {
            return self.send_eagerly(to, send);
        }
        let data = match self.state.operations.active(send) {
            Some(operation) if !operation.is_announced => Data::of(&operation.buffer),
            _ => return self.send_retraction(to, send),
        };
        if peer.table.select(Op::Send, data) != Protocol::Eager {
            return self.offer(to, send);
        }
        let cost = credit::cost(data.len);
        match peer.wallet.consider(cost) {
            Verdict::Affordable => self.send_eagerly(to, send),
            Verdict::Refused => self.offer(to, send),
            Verdict::AwaitAnswer => Step::Idle,
            Verdict::Ask => {
                self.state.notify(to, Frame::Ask { cost }, None);
                Step::Idle
            }
        }
    }

    fn send_eagerly(&mut self, to: Endpoint, send: SlabKey) -> Step {
        let peer = &self.state.peers[to.index()];
        let fragment = peer.table.fragment();
        let operation = &self.state.operations.table[send];
        let (message, offset) = (operation.message, peer.sent_bytes);
        let synchronous = matches!(operation.stage, Stage::Sending(SendMode::Synchronous));
        let is_short = message.len <= fragment && !synchronous;
        let frame = match offset {
            0 if is_short => Frame::Short(message.envelope),
            0 => Frame::First {
                message,
                acknowledge: synchronous.then_some(send),
            },
            _ => Frame::More,
        };
        let header = frame.header(peer.next_sent);
        let room = fragment.min(message.len - offset);
        if !self.has_room(to, Class::Data, header.len() + room) {
            return Step::NoRoom;
        }
        let packed = self.send_payload(to, Class::Data, &header, send, offset..message.len, room);

        let peer = &mut self.state.peers[to.index()];
        peer.next_sent = peer.next_sent.wrapping_add(1);
        peer.sent_bytes += packed;
        if offset == 0 {
            self.state.operations.table[send].is_announced = true;
            peer.wallet.spend(credit::cost(message.len));
            let stats = &mut self.state.operations.stats;
            stats.count(
                peer.lane.kind,
                Protocol::Eager,
                Direction::Sent,
                message.len,
            );
        }
        if peer.sent_bytes == message.len {
            peer.sent_bytes = 0;
            peer.sends.pop_front();
            self.state.operations.settle(send, message.len);
            self.state.operations.let_go(send);
        }
        Step::Moved
    }

    fn offer(&mut self, to: Endpoint, send: SlabKey) -> Step {
        let remote = self.expose_offer(to, send).map(Box::new);
        let operation = &self.state.operations.table[send];
        let message = operation.message;
        let address = operation
            .buffer
            .address()
            .filter(|_| self.state.may_copy_directly(to));
        let is_readable =
            remote.is_some() || address.is_some() && self.lanes.link.reaches_memory(to);
        let sequence = self.state.peers[to.index()].next_sent;
        if !self.send_bare(
            to,
            Class::Data,
            &Frame::Rts {
                message,
                send,
                address,
                remote,
            },
            sequence,
        ) {
            return Step::NoRoom;
        }
        let peer = &mut self.state.peers[to.index()];
        peer.next_sent = sequence.wrapping_add(1);
        peer.sends.pop_front();
        (self.state.operations).note_offered(send, peer.lane.kind, is_readable);
        Step::Moved
    }
}
