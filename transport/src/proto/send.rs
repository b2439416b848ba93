//! Starting sends, and putting each peer's on the wire in order.

use super::Engine;
use super::credit::{self, Verdict};
use super::frame::{self, Frame, SHORT_HEADER};
use super::operation::{Operation, Stage};
use super::outbox::Step;
use crate::address::Endpoint;
use crate::layout::Buffer;
use crate::link::{Class, Link};
use crate::message::{Envelope, Message};
use crate::request::{SendMode, Started, Status, Token};
use crate::slab::SlabKey;
use crate::stats::{Direction, Protocol};

impl<L: Link> Engine<L> {
    /// Sends a short message if that can be done at once, with no request.
    #[inline(always)]
    pub fn try_send(&mut self, to: Endpoint, envelope: Envelope, buffer: &mut Buffer) -> bool {
        let len = buffer.len();
        len < self.state.peers[to.index()].short_limit && self.send_short(to, envelope, buffer)
    }

    #[inline(always)]
    fn send_short(&mut self, to: Endpoint, envelope: Envelope, buffer: &mut Buffer) -> bool {
        let peer = &mut self.state.peers[to.index()];
        let (len, sequence) = (buffer.len(), peer.next_sent);
        let fill = |room: &mut [u8]| {
            let (header, payload) = room.split_at_mut(SHORT_HEADER);
            buffer.pack_all(payload);
            frame::write_short(sequence, envelope, header);
            SHORT_HEADER + len
        };
        if !peer.wallet.covers(credit::cost(len))
            || self
                .link
                .send(to, peer.lane, Class::Data, SHORT_HEADER + len, fill)
                .is_err()
        {
            return false;
        }
        peer.wallet.spend(credit::cost(len));
        peer.next_sent = sequence.wrapping_add(1);
        let stats = &mut self.state.operations.stats;
        stats.count(peer.lane.kind, Protocol::Eager, Direction::Sent, len);
        true
    }

    pub fn send(
        &mut self,
        to: Endpoint,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
        token: Option<Token>,
    ) -> Started {
        let peer = &mut self.state.peers[to.index()];
        if let Some(error) = peer.failure() {
            return Started::Finished(Status::failed(error));
        }
        let len = buffer.len();
        let send = self.state.operations.table.insert(Operation {
            message: Message { envelope, len },
            outstanding: len + usize::from(mode == SendMode::Synchronous),
            ..Operation::new(Stage::Sending(mode), buffer, Some(to))
        });
        peer.sends.push_back(send);
        peer.short_limit = 0;
        self.state.mark_busy(to);
        self.link.expect(to);
        self.flush(to);
        self.state.operations.hand_over(send, token)
    }

    /// Sends one frame of the oldest queued send.
    pub(super) fn send_next(&mut self, to: Endpoint) -> Step {
        let peer = &mut self.state.peers[to.index()];
        let Some(&send) = peer.sends.front() else {
            return Step::Idle;
        };
        let len = self.state.operations.table[send].message.len;
        if peer.sent_bytes > 0 {
            return self.send_eagerly(to, send);
        }
        if len >= self.state.limits.rendezvous {
            return self.offer(to, send);
        }
        let cost = credit::cost(len);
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
        let fragment = self.fragment_len(to);
        let peer = &self.state.peers[to.index()];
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
        let room = header.len() + fragment.min(message.len - offset);
        let Some(lane) = self.lane_with_room(to, Class::Data, room) else {
            return Step::NoRoom;
        };
        let buffer = &mut self.state.operations.table[send].buffer;
        let mut packed = message.len;
        let fill = |room: &mut [u8]| {
            let payload = &mut room[header.len()..];
            match is_short {
                true => buffer.pack_all(payload),
                false => packed = buffer.pack(offset, payload),
            }
            header.write(room);
            header.len() + packed
        };
        self.link
            .send(to, lane, Class::Data, room, fill)
            .expect("the lane has room");

        let peer = &mut self.state.peers[to.index()];
        peer.next_sent = peer.next_sent.wrapping_add(1);
        peer.sent_bytes += packed;
        if offset == 0 {
            peer.wallet.spend(credit::cost(message.len));
            let stats = &mut self.state.operations.stats;
            stats.count(lane.kind, Protocol::Eager, Direction::Sent, message.len);
        }
        if peer.sent_bytes == message.len {
            peer.sent_bytes = 0;
            peer.sends.pop_front();
            if std::mem::take(&mut peer.first_send_is_declined) {
                self.state.end_declined(to, send);
            } else {
                self.state.operations.settle(send, message.len);
            }
        }
        Step::Moved
    }

    fn offer(&mut self, to: Endpoint, send: SlabKey) -> Step {
        let operation = &self.state.operations.table[send];
        let message = operation.message;
        let address = operation
            .buffer
            .address()
            .filter(|_| self.state.limits.single_copy);
        let sequence = self.state.peers[to.index()].next_sent;
        if !self.send_bare(
            to,
            Class::Data,
            &Frame::Offer {
                message,
                send,
                address,
            },
            sequence,
        ) {
            return Step::NoRoom;
        }
        let peer = &mut self.state.peers[to.index()];
        peer.next_sent = sequence.wrapping_add(1);
        peer.sends.pop_front();
        let operation = &mut self.state.operations.table[send];
        operation.stage = Stage::Offered(peer.lane.kind, Protocol::Rendezvous);
        operation.outstanding = message.len + 1;
        Step::Moved
    }
}
