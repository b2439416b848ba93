//! Starting accesses, and taking their answers.

use std::collections::VecDeque;

use rucx_params::LinkKind;
use rustc_hash::FxHashMap;

use super::{Access, MAX_UNANSWERED, Place};
use crate::datatype::{Block, Buffer, Destination};
use crate::link::{Class, Links, Local, Transfer};
use crate::memory::RemoteKey;
use crate::proto::arrival::Handled;
use crate::proto::frame::{self, Frame, SHORT_HEADER};
use crate::proto::landing::Payload;
use crate::proto::operation::{Operation, Stage};
use crate::proto::outbox::Step;
use crate::proto::select::{Data, LONGEST_COPIED_PUT, Op};
use crate::proto::{Engine, State};
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::error::Error;
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

const MAX_COPIES: usize = 1024;

/// An access that has left, and awaits its answer.
struct PendingReply {
    operation: SlabKey,
    /// The bytes still to come; for a flush, one until its answer.
    missing: usize,
    is_flush: bool,
    /// The answer to a flush has told of a refusal.
    is_refused: bool,
}

/// This worker's accesses to one peer.
#[derive(Default)]
pub(in crate::proto) struct Origin {
    next_sent: u32,
    /// With the way to the same bytes by RDMA, if there is one.
    queue: VecDeque<(SlabKey, Access, Option<RemoteKey>)>,
    /// Accesses that the link is moving by RDMA, by the bits of their operations.
    transfers: FxHashMap<u64, Access>,
    /// The bytes of the first queued put that have left.
    sent_bytes: usize,
    questions: VecDeque<PendingReply>,
    first_question: u64,
    /// An access without an answer has left since the last flush did.
    has_written: bool,
    /// An access was refused that nobody may be waiting for, and no flush has been told.
    was_refused: bool,
    /// Whether the peer is in `State::accessed`.
    pub(super) is_listed: bool,
}

impl Origin {
    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn has_transfers(&self) -> bool {
        !self.transfers.is_empty()
    }

    /// Whether an access cannot end until the target, or its adapter, has done its part.
    pub fn awaits_target(&self) -> bool {
        self.has_queue() || self.has_transfers() || !self.questions.is_empty()
    }

    /// Whether only the target can tell that the accesses which have left are complete.
    fn needs_answer(&self) -> bool {
        self.has_written || self.was_refused || !self.questions.is_empty()
    }

    pub(super) fn needs_flush(&self) -> bool {
        self.needs_answer() || self.has_queue() || self.has_transfers()
    }

    /// The flushes that wait for this peer.
    pub(super) fn flushes(&self) -> impl Iterator<Item = SlabKey> {
        let queued = self.queue.iter().filter(|queued| queued.1 == Access::Flush);
        let asked = self.questions.iter().filter(|question| question.is_flush);
        (asked.map(|question| question.operation)).chain(queued.map(|queued| queued.0))
    }

    fn question_at(&mut self, number: u64) -> &mut PendingReply {
        &mut self.questions[number.wrapping_sub(self.first_question) as usize]
    }

    fn question(&mut self, number: u64) -> Handled<&mut PendingReply> {
        let index = number.wrapping_sub(self.first_question) as usize;
        (self
            .questions
            .get_mut(index)
            .filter(|question| question.missing > 0))
        .ok_or("an answer to no question")
    }
}

impl State {
    #[inline(always)]
    fn list_accessed(&mut self, to: Endpoint) {
        if !std::mem::replace(&mut self.peers[to.index()].origin.is_listed, true) {
            self.accessed.push(to);
        }
    }

    pub(super) fn queue_access(
        &mut self,
        to: Endpoint,
        operation: SlabKey,
        access: Access,
        remote: Option<RemoteKey>,
    ) {
        let peer = &mut self.peers[to.index()];
        peer.origin.queue.push_back((operation, access, remote));
        peer.short_limit = 0;
        self.mark_busy(to);
    }

    pub(in crate::proto) fn access_transferred(
        &mut self,
        to: Endpoint,
        operation: SlabKey,
        is_whole: bool,
    ) {
        let origin = &mut self.peers[to.index()].origin;
        let access = origin
            .transfers
            .remove(&operation.to_bits())
            .expect("it was transferred");
        if is_whole {
            let len = self.operations.table[operation].message.len;
            self.operations
                .stats
                .count(LinkKind::Verbs, Protocol::Rdma, Direction::Sent, len);
            self.operations.settle(operation, len + 1);
        } else {
            // It goes before any flush, and after a put that has begun to leave.
            origin.queue.insert(
                usize::from(origin.sent_bytes > 0),
                (operation, access, None),
            );
            self.mark_busy(to);
        }
    }

    /// Where `len` fetched bytes belong, if in one block.
    pub(in crate::proto) fn room_for_fetched(
        &mut self,
        from: Endpoint,
        number: u64,
        offset: usize,
        len: usize,
    ) -> Option<Destination<'_>> {
        let operation = self.peers[from.index()]
            .origin
            .question(number)
            .ok()?
            .operation;
        self.operations.active(operation)?.room(offset, len)
    }

    pub(in crate::proto) fn fetched(
        &mut self,
        from: Endpoint,
        number: u64,
        offset: usize,
        bytes: Payload,
    ) -> Handled {
        let question = self.peers[from.index()].origin.question(number)?;
        let missing = question
            .missing
            .checked_sub(bytes.len())
            .filter(|_| !question.is_flush);
        question.missing = missing.ok_or("more bytes than were asked for")?;
        if let Some(operation) = self.operations.active(question.operation) {
            operation.place(offset, bytes)?;
            self.operations.settle(question.operation, bytes.len());
        }
        self.retire_questions(from);
        Ok(())
    }

    /// The answer to a flush, or the refusal of the `withheld` bytes of any other question.
    pub(in crate::proto) fn concluded(
        &mut self,
        from: Endpoint,
        number: u64,
        withheld: usize,
    ) -> Handled {
        let peer = &mut self.peers[from.index()];
        let question = peer.origin.question(number)?;
        let (operation, is_flush) = (question.operation, question.is_flush);
        let missing = question
            .missing
            .checked_sub(if is_flush { 1 } else { withheld });
        question.missing = missing.ok_or("more bytes than were asked for")?;
        if withheld > 0 {
            let is_detached = self
                .operations
                .active(operation)
                .is_some_and(|active| active.is_detached);
            if is_flush {
                peer.origin.question_at(number).is_refused = true;
            } else {
                peer.origin.was_refused |= is_detached;
                let error = self.refusal_by(from);
                if let Some(active) = self.operations.active(operation) {
                    active.failure = Some(Box::new(error));
                }
                self.operations.settle(operation, withheld);
            }
        }
        self.retire_questions(from);
        Ok(())
    }

    fn refusal_by(&self, peer: Endpoint) -> Error {
        let peer = self.peers[peer.index()].address.label.clone();
        Error::Refused { peer }
    }

    /// Lanes may reorder answers, and a flush also covers the gets before it.
    fn retire_questions(&mut self, from: Endpoint) {
        while let origin = &mut self.peers[from.index()].origin
            && let Some(&PendingReply {
                operation,
                missing: 0,
                is_flush,
                is_refused,
            }) = origin.questions.front()
        {
            if is_flush && std::mem::take(&mut origin.was_refused) | is_refused {
                self.fail_flushes(from, self.refusal_by(from));
            }
            let origin = &mut self.peers[from.index()].origin;
            origin.questions.pop_front();
            origin.first_question += 1;
            if is_flush {
                self.operations.settle(operation, 1);
            }
        }
    }

    /// Gives up the accesses to a peer whose path has closed. Their operations are left to the caller.
    pub(in crate::proto) fn abandon_accesses(&mut self, to: Endpoint, error: &Error) {
        if self.peers[to.index()].origin.needs_flush() {
            self.fail_flushes(to, error.clone());
        }
        let origin = std::mem::take(&mut self.peers[to.index()].origin);
        self.peers[to.index()].origin.is_listed = origin.is_listed;
        for flush in origin.flushes() {
            self.operations.settle(flush, 1);
        }
    }
}

impl<L: Links> Engine<L> {
    fn may_transfer(
        &mut self,
        to: Endpoint,
        access: Access,
        data: Data,
        remote: RemoteKey,
    ) -> bool {
        let op = match access {
            Access::Put(_) => Op::Put {
                stripes: self.lanes.stripes(to),
            },
            _ => Op::Get,
        };
        self.state.peers[to.index()].table.select(op, data) == Protocol::Rdma
            && self.lanes.link.can_transfer(to, remote)
    }

    /// As [`Engine::access`] for a put, which often needs no request.
    #[inline]
    pub fn put(
        &mut self,
        to: Endpoint,
        place: Place,
        remote: Option<RemoteKey>,
        from: Block,
        token: Option<Token>,
    ) -> Started {
        let (access, done) = (
            Access::Put(place),
            Started::Finished(Status::Done(Message::default())),
        );
        if !remote
            .is_some_and(|remote| self.may_transfer(to, access, Data::of(&from.into()), remote))
        {
            return if self.try_put(to, place, from) {
                done
            } else {
                self.access(to, access, remote, from.into(), token)
            };
        }
        let origin = &self.state.peers[to.index()].origin;
        if from.len() > LONGEST_COPIED_PUT
            || origin.transfers.len() + origin.queue.len() >= MAX_COPIES
        {
            return self.access(to, access, remote, from.into(), token);
        }
        match self.access(to, access, remote, Buffer::from(from).packed(), None) {
            Started::Pending(request) => {
                self.detach(request);
                done
            }
            finished => finished,
        }
    }

    /// Sends a short put if that can be done at once.
    #[inline]
    fn try_put(&mut self, to: Endpoint, place: Place, from: Block) -> bool {
        let (peer, len) = (&mut self.state.peers[to.index()], from.len());
        if peer.has_data_to_send() || peer.failure().is_some() || len >= peer.table.fragment() {
            return false;
        }
        let fill = |room: &mut [u8]| {
            let (header, payload) = room.split_at_mut(SHORT_HEADER);
            from.read(payload);
            frame::write_put(peer.origin.next_sent, place, header);
            SHORT_HEADER + len
        };
        if self
            .lanes
            .send(to, peer.lane, Class::Data, SHORT_HEADER + len, fill)
            .is_err()
        {
            return false;
        }
        peer.origin.next_sent = peer.origin.next_sent.wrapping_add(1);
        peer.origin.has_written = true;
        self.state
            .operations
            .stats
            .count(peer.lane.kind, Protocol::Rma, Direction::Sent, len);
        self.state.list_accessed(to);
        if !self.state.peers[to.index()].is_busy && self.is_gathering(to) {
            self.state.mark_busy(to);
        }
        true
    }

    /// `local` holds a put's bytes, or takes what is fetched. An access that fetches nothing ends
    /// once it has left. With `remote` a put or get may go by RDMA, which keeps no order.
    pub fn access(
        &mut self,
        to: Endpoint,
        access: Access,
        remote: Option<RemoteKey>,
        local: Buffer,
        token: Option<Token>,
    ) -> Started {
        if let Some(error) = self.state.peers[to.index()].failure() {
            return Started::Finished(Status::failed(error));
        }
        let len = local.len();
        let operation = self.state.operations.insert(Operation {
            message: Message {
                len,
                ..Message::default()
            },
            outstanding: len + 1,
            ..Operation::new(Stage::Accessing, local, Some(to))
        });
        self.state.list_accessed(to);
        self.state.queue_access(to, operation, access, remote);
        self.lanes.link.expect(to);
        // Another PE may be waiting for an atomic, as for a lock.
        if matches!(access, Access::Atomic { .. }) {
            self.send_queued(to);
        } else {
            self.feed(to);
        }
        self.state.operations.hand_over(operation, token)
    }

    /// Does without a frame for the oldest queued access, if that is possible.
    fn bypass_frames(
        &mut self,
        to: Endpoint,
        operation: SlabKey,
        access: Access,
        remote: Option<RemoteKey>,
    ) -> Option<Step> {
        let origin = &mut self.state.peers[to.index()].origin;
        if access == Access::Flush {
            if origin.has_transfers() || origin.needs_answer() {
                return origin.has_transfers().then_some(Step::Idle);
            }
            origin.queue.pop_front();
            self.hold_until_departure(to, operation);
            self.state.operations.settle(operation, 1);
            return Some(Step::Moved);
        }
        let remote = remote.filter(|_| origin.sent_bytes == 0)?;
        let buffer = &self.state.operations.table[operation].buffer;
        let local = match access {
            Access::Put(_) => buffer.block(0..buffer.len()).map(Local::Source),
            _ => buffer.block_mut(buffer.len()).map(Local::Destination),
        };
        let data = Data::of(buffer);
        let local = local.filter(|_| self.may_transfer(to, access, data, remote))?;
        let (origin, id) = (
            &mut self.state.peers[to.index()].origin,
            operation.to_bits(),
        );
        origin.queue.pop_front();
        origin.transfers.insert(id, access);
        self.lanes.link.transfer(to, Transfer { id, local, remote });
        Some(Step::Moved)
    }

    /// Sends one frame of the oldest queued access.
    pub(in crate::proto) fn send_access(&mut self, to: Endpoint) -> Step {
        let Some(&(operation, access, remote)) = self.state.peers[to.index()].origin.queue.front()
        else {
            return Step::Idle;
        };
        if let Some(step) = self.bypass_frames(to, operation, access, remote) {
            return step;
        }
        let peer = &self.state.peers[to.index()];
        let origin = &peer.origin;
        if access.is_answered() && origin.questions.len() == MAX_UNANSWERED {
            return Step::Idle;
        }
        let (sequence, done) = (origin.next_sent, origin.sent_bytes);
        let (mut is_last, mut sent) = (true, 0);
        let moved = match access {
            Access::Put(mut place) => {
                let len = self.state.operations.table[operation].message.len;
                let class = if len > peer.table.fragment() {
                    Class::Bulk
                } else {
                    Class::Data
                };
                let room = self.bulk_fragment(to, operation).min(len - done);
                place.offset += done;
                let header = Frame::Access(Access::Put(place)).header(sequence);
                if !self.has_room(to, class, header.len() + room) {
                    return Step::NoRoom;
                }
                sent = self.send_payload(to, class, &header, operation, done..len, room);
                is_last = done + sent == len;
                sent
            }
            _ if !self.send_bare(to, Class::Data, &Frame::Access(access), sequence) => {
                return Step::NoRoom;
            }
            Access::Get { len, .. } => len,
            Access::Atomic { atomic, .. } => atomic.width as usize,
            Access::Flush => 0,
        };

        // The answer to a flush may come while a lane still holds the buffer of an earlier put.
        if let Access::Atomic { fetches: false, .. } | Access::Flush = access {
            self.hold_until_departure(to, operation);
        }

        let peer = &mut self.state.peers[to.index()];
        let (origin, is_flush) = (&mut peer.origin, access == Access::Flush);
        origin.next_sent = sequence.wrapping_add(1);
        origin.sent_bytes = if is_last { 0 } else { done + sent };
        origin.has_written = !is_flush && (origin.has_written || !access.is_answered());
        if access.is_answered() {
            let missing = if is_flush { 1 } else { moved };
            origin.questions.push_back(PendingReply {
                operation,
                missing,
                is_flush,
                is_refused: false,
            });
        }
        if is_last {
            origin.queue.pop_front();
        }
        if !is_flush {
            let operations = &mut self.state.operations;
            operations
                .stats
                .count(peer.lane.kind, Protocol::Rma, Direction::Sent, moved);
            operations.settle(operation, sent + usize::from(is_last));
        }
        Step::Moved
    }
}
