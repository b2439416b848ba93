//! Starting sends, and putting each peer's on the wire in order: eagerly, or as an RTS.
//!
//! Only its receiver knows whether a message has a receive. So to cancel a send, a retraction follows
//! it in the series, and the receiver declines the message if that is still in matching.
//!
//! A short message that was refused credit leaves as an RTS. Its payload follows once there is credit
//! again, or else each message of a long backlog would cost its receiver a round trip.

use std::collections::VecDeque;

use super::frame::{self, Frame, SHORT_HEADER};
use super::rendezvous::{Direct, Pushes};
use crate::datatype::{Block, Buffer};
use crate::link::{Class, Lane, Links, TINY_FRAME};
use crate::proto::frame::{Handled, Series};
use crate::proto::peer::credit::{self, Verdict};
use crate::proto::peer::{
    Operation, Operations, Outbox, Peer, Settles, Shared, Stage, Step, Turn, Writer,
};
use crate::proto::select::{Data, INLINE_COPY, Op};
use crate::proto::snapshot::{Pending, SendState};
use crate::types::completion::SendMode;
use crate::types::endpoint::{Endpoint, EndpointMap};
use crate::types::envelope::{Envelope, Message};
use crate::types::error::Error;
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

/// The payload that shares a cache line with its header.
const TINY_PAYLOAD: usize = TINY_FRAME - SHORT_HEADER;

/// Has `write` send a whole message by the short path, if that is open and the credit is there.
#[inline(always)]
fn send_short(
    shared: &mut Shared,
    to: Endpoint,
    len: usize,
    write: impl FnOnce(Lane, u32) -> bool,
) -> bool {
    let is_sent = send_unobserved(shared, to, len, write);
    if is_sent {
        observe_short(shared, to, len);
    }
    is_sent
}

#[inline(always)]
pub(in crate::proto) fn observe_short(shared: &mut Shared, to: Endpoint, len: usize) {
    let Shared { peers, operations } = shared;
    operations
        .observe(|observer| observer.sent(to, (peers[to].lane().kind, Protocol::Eager), 1, len));
}

#[inline(always)]
fn send_unobserved(
    shared: &mut Shared,
    to: Endpoint,
    len: usize,
    write: impl FnOnce(Lane, u32) -> bool,
) -> bool {
    let peer = &mut shared.peers[to];
    let is_sent = peer.is_short(len)
        && peer.send_credit.covers(credit::cost(len))
        && write(peer.lane(), peer.sequence(Series::Messages));
    if is_sent {
        count_short(peer, &mut shared.operations, len);
    }
    is_sent
}

#[inline(always)]
fn count_short(peer: &mut Peer, operations: &mut Operations, len: usize) {
    peer.send_credit.spend(credit::cost(len));
    peer.count_sent(Series::Messages);
    (operations.stats).count(peer.lane().kind, Protocol::Eager, Direction::Sent, len);
}

/// As [`try_send`], for at most [`TINY_PAYLOAD`] bytes and with no call to anything. So it
/// leaves [`observe_short`] to its caller.
#[inline(always)]
pub(in crate::proto) fn try_send_tiny(
    shared: &mut Shared,
    link: &mut impl Links,
    to: Endpoint,
    envelope: Envelope,
    block: Block,
) -> bool {
    let len = block.len();
    len <= TINY_PAYLOAD
        && send_unobserved(
            shared,
            to,
            len,
            #[inline(always)]
            |_, sequence| {
                link.send_tiny(
                    to,
                    #[inline(always)]
                    |room| write_short(sequence, envelope, block, room),
                )
            },
        )
}

/// As [`try_send`], for a block and a peer that is reached through a ring.
#[inline(always)]
pub(in crate::proto) fn try_send_to_ring(
    shared: &mut Shared,
    link: &mut impl Links,
    to: Endpoint,
    envelope: Envelope,
    block: Block,
) -> bool {
    let len = block.len();
    if len > INLINE_COPY {
        return try_send_block(shared, link, to, envelope, block);
    }
    send_short(
        shared,
        to,
        len,
        #[inline(always)]
        |_, sequence| {
            link.send_small(
                to,
                SHORT_HEADER + len,
                #[inline(always)]
                |room| write_short(sequence, envelope, block, room),
            )
        },
    )
}

/// The header goes last, since the reader is polling its line. Returns the frame's length.
#[inline(always)]
fn write_short(sequence: u32, envelope: Envelope, block: Block, room: &mut [u8]) -> usize {
    let (header, payload) = room.split_at_mut(SHORT_HEADER);
    block.read(&mut payload[..block.len()]);
    frame::write_short(sequence, envelope, header);
    SHORT_HEADER + block.len()
}

/// Sends a short message if that can be done at once, with no request.
#[inline(always)]
pub(in crate::proto) fn try_send(
    shared: &mut Shared,
    link: &mut impl Links,
    to: Endpoint,
    envelope: Envelope,
    buffer: &mut Buffer,
) -> bool {
    let len = buffer.len();
    if len > INLINE_COPY
        && let Some(payload) = buffer.block(0..len)
    {
        return try_send_block(shared, link, to, envelope, payload);
    }
    send_short(
        shared,
        to,
        len,
        #[inline(always)]
        |lane, sequence| {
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

/// As [`try_send`] for a block, which the link copies as it likes. Its reader can start at once, so one
/// frame serves for as much as it holds.
#[inline(never)]
fn try_send_block(
    shared: &mut Shared,
    link: &mut impl Links,
    to: Endpoint,
    envelope: Envelope,
    payload: Block,
) -> bool {
    let (peer, len) = (&mut shared.peers[to], payload.len());
    let is_long = peer.protocols().is_long(len);
    let mut header = [0; SHORT_HEADER];
    frame::write_short(peer.sequence(Series::Messages), envelope, &mut header);
    let is_sent = peer.is_clear()
        && peer.protocols().fits_frame(len)
        && (!is_long || peer.lease.covers(len))
        && peer.send_credit.covers(credit::cost(len))
        && link
            .send_zero_copy(to, peer.lane(), &header, payload)
            .is_ok();
    if is_sent {
        if is_long {
            peer.lease.spend();
        }
        count_short(peer, &mut shared.operations, len);
        observe_short(shared, to, len);
    }
    is_sent
}

pub(in crate::proto) struct Sender {
    /// The turn is between the queue and `pushes`.
    peers: EndpointMap<(SendQueue, Turn)>,
    pub pushes: Pushes,
}

impl Sender {
    pub(super) fn new(direct: Direct) -> Self {
        Self {
            peers: EndpointMap::default(),
            pushes: Pushes::new(direct),
        }
    }

    pub fn start(
        &mut self,
        out: &mut Outbox,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
    ) -> Result<SlabKey, Error> {
        let len = buffer.len();
        let send = out.start(Operation {
            message: Message { envelope, len },
            outstanding: len + usize::from(mode == SendMode::Synchronous),
            holds: 1,
            ..Operation::new(Stage::Sending(mode), buffer, Some(out.to))
        })?;
        self.peers.at(out.to).0.sends.push_back(send);
        Ok(send)
    }

    /// Queues the retraction of a send that may not have matched, and returns its peer.
    pub fn retract(&mut self, shared: &mut Shared, send: SlabKey) -> Option<Endpoint> {
        let operation = shared.operations.active(send)?;
        let is_send = matches!(operation.stage, Stage::Sending(_) | Stage::Pushing(..));
        if !is_send || operation.is_answered || operation.is_retracted {
            return None;
        }
        operation.is_retracted = true;
        let to = operation.peer.expect("a send has a peer");
        self.peers.at(to).0.sends.push_back(send);
        shared.outbox(to).mark_queued();
        Some(to)
    }

    pub(super) fn on_grant(&mut self, out: &mut Outbox, bytes: usize) {
        out.peer.send_credit.grant(bytes);
        if let Some((queue, _)) = self.peers.get_mut(out.to)
            && !queue.refused.is_empty()
        {
            queue.may_catch_up = true;
            out.mark_queued();
        }
    }

    pub(super) fn poll_send(&mut self, out: &mut Writer<impl Links>) -> Step {
        let Some((queue, turn)) = self.peers.get_mut(out.to) else {
            return Step::Idle;
        };
        turn.take(2, |index| match index {
            0 => queue.poll_send(out, &mut self.pushes),
            _ => self.pushes.poll_send(out),
        })
    }

    pub fn has_queued(&self, to: Endpoint) -> bool {
        (self.peers.get(to)).is_some_and(|(queue, _)| !queue.sends.is_empty() || queue.may_catch_up)
            || self.pushes.has_queued(to)
    }

    pub(super) fn forget(&mut self, peer: Endpoint) {
        self.peers.remove(peer);
        self.pushes.forget(peer);
    }
}

/// One peer's sends that have not wholly left, in order.
#[derive(Default)]
struct SendQueue {
    sends: VecDeque<SlabKey>,
    /// The bytes of the first of them that have left.
    sent_bytes: usize,
    /// Those of one frame that have left as an RTS for want of credit, and may still await their answer.
    refused: VecDeque<SlabKey>,
    /// Credit has come since the first of them was last found to cost too much.
    may_catch_up: bool,
}

impl SendQueue {
    /// Sends one frame of the oldest.
    fn poll_send(&mut self, out: &mut Writer<impl Links>, pushes: &mut Pushes) -> Step {
        if self.may_catch_up && self.sent_bytes == 0 {
            match self.catch_up(out) {
                Step::Idle => self.may_catch_up = false,
                step => return step,
            }
        }
        let Some(&send) = self.sends.front() else {
            return Step::Idle;
        };
        if self.sent_bytes > 0 {
            return self.send_eagerly(out, send);
        }
        let is_sent = match out.operations.active(send) {
            Some(operation) if !operation.is_announced => {
                let cost = credit::cost(operation.message.len);
                let is_eager = is_eager(operation, out.peer);
                match is_eager.then(|| out.peer.send_credit.consider(cost)) {
                    Some(Verdict::Affordable) => return self.send_eagerly(out, send),
                    Some(Verdict::AwaitAnswer) => return Step::Idle,
                    Some(Verdict::Ask) => {
                        out.queue_control(Frame::Ask { cost }.header(), Settles::Nothing);
                        return Step::Idle;
                    }
                    Some(Verdict::Refused) => self.send_refused(out, send, pushes),
                    None if is_leased(out, send) => return self.send_eagerly(out, send),
                    None => pushes.send_rts(out, send),
                }
            }
            // It has left already, and is queued again for its retraction.
            Some(operation) if !operation.is_answered => {
                out.send_bare(Class::Data, Frame::Retract { send }.header())
            }
            _ => true,
        };
        if !is_sent {
            return Step::NoRoom;
        }
        self.sends.pop_front();
        Step::Moved
    }

    /// False if there is no room.
    fn send_refused(
        &mut self,
        out: &mut Writer<impl Links>,
        send: SlabKey,
        pushes: &mut Pushes,
    ) -> bool {
        let operation = &out.operations[send];
        let may_follow = operation.message.len <= out.peer.protocols().fragment()
            && !is_synchronous(&operation.stage)
            && !operation.buffer.is_custom();
        let is_sent = pushes.send_rts(out, send);
        if is_sent {
            out.operations.observe(|observer| observer.held_send());
        }
        if is_sent && may_follow {
            // Credit may never come, and sends that have ended must not pile up here.
            if self.refused.len() == self.refused.capacity() {
                (self.refused).retain(|&send| awaits_answer(out.operations, send));
                self.refused.reserve(self.refused.len());
            }
            self.refused.push_back(send);
        }
        is_sent
    }

    /// Sends the payload of the oldest that was refused, if there is credit for it now.
    fn catch_up(&mut self, out: &mut Writer<impl Links>) -> Step {
        while let Some(&send) = self.refused.front() {
            if awaits_answer(out.operations, send) {
                let (len, header) = (
                    out.operations[send].message.len,
                    Frame::Late { send }.header(),
                );
                if !out.peer.send_credit.covers(credit::cost(len)) {
                    break;
                } else if !out.has_room(Class::Data, header.len() + len) {
                    return Step::NoRoom;
                }
                out.send_payload(Class::Data, header, send, 0..len, len);
                out.peer.send_credit.spend(credit::cost(len));
                self.refused.pop_front();
                return Step::Moved;
            }
            self.refused.pop_front();
        }
        Step::Idle
    }

    fn send_eagerly(&mut self, out: &mut Writer<impl Links>, send: SlabKey) -> Step {
        let fragment = match out.peer.lane().is_immediate() {
            true => out.bulk_fragment(send),
            false => out.peer.protocols().fragment(),
        };
        let operation = &out.operations[send];
        let (message @ Message { len, .. }, offset) = (operation.message, self.sent_bytes);
        let is_synchronous = is_synchronous(&operation.stage);
        let frame = match offset {
            0 if len <= fragment && !is_synchronous => Frame::Short(message.envelope),
            0 => Frame::First(message, is_synchronous.then_some(send)),
            _ => Frame::More,
        };
        let (header, room) = (frame.header(), fragment.min(len - offset));
        if !out.has_room(Class::Data, header.len() + room) {
            return Step::NoRoom;
        }
        self.sent_bytes += out.send_payload(Class::Data, header, send, offset..len, room);
        if offset == 0 {
            out.operations[send].is_announced = true;
            if out.peer.protocols().is_long(len) {
                out.peer.lease.spend();
            }
            out.peer.send_credit.spend(credit::cost(len));
            (out.operations).count_sent(out.to, (out.peer.lane().kind, Protocol::Eager), 1, len);
        }
        if self.sent_bytes == len {
            self.sent_bytes = 0;
            self.sends.pop_front();
            out.operations.settle(send, len);
            out.operations.let_go(send);
        }
        Step::Moved
    }
}

/// Whether the send leaves eagerly, given the credit.
fn is_eager(send: &Operation, peer: &Peer) -> bool {
    peer.protocols().select(Op::Send, Data::of(&send.buffer)) == Protocol::Eager
}

/// Whether a long send may leave eagerly all the same. It must leave at once, since unlike a rendezvous
/// it would need its sender again, and hold up the messages behind it.
fn is_leased(out: &mut Writer<impl Links>, send: SlabKey) -> bool {
    let (operation, peer) = (&out.operations[send], &out.peer);
    let len = operation.message.len;
    // The headers of its frames.
    let slack = len / 16;
    peer.lease.covers(len)
        && peer.send_credit.covers(credit::cost(len))
        && !is_synchronous(&operation.stage)
        && out.has_room(Class::Data, len + slack)
}

fn awaits_answer(operations: &mut Operations, send: SlabKey) -> bool {
    (operations.active(send)).is_some_and(|send| !send.is_answered && !send.is_retracted)
}

fn is_synchronous(stage: &Stage) -> bool {
    matches!(stage, Stage::Sending(SendMode::Synchronous))
}

pub(super) fn on_matched(out: &mut Outbox, send: SlabKey) -> Handled {
    out.operation(send, is_synchronous)?.take_answer()?;
    out.operations.settle_reported(send, 1)
}

pub(super) fn on_declined(out: &mut Outbox, send: SlabKey, code: i32) -> Handled {
    let is_pushing = |stage: &Stage| matches!(stage, Stage::Pushing(..));
    let peer = out.peer.label();
    let operation = out.operation(send, |stage| is_pushing(stage) || is_synchronous(stage))?;
    operation.take_answer()?;
    operation.failure = Some(Box::new(match code {
        0 => Error::Declined { peer },
        code => Error::Revoked { code },
    }));
    // An eager message's remaining frames must still leave, to keep the series whole.
    let amount = match is_pushing(&operation.stage) {
        true => operation.outstanding,
        false => 1,
    };
    out.operations.settle_reported(send, amount)
}

/// `None` unless it is a send.
pub(super) fn describe(operation: &Operation, peer: &Peer) -> Option<Pending> {
    let state = match operation.stage {
        Stage::Sending(_) | Stage::Pushing(..) if operation.is_answered => SendState::Matched,
        // Only a synchronous send outlasts the holds of the queues that it passes.
        Stage::Sending(_) if operation.holds == 0 => SendState::Unmatched,
        Stage::Sending(_) => SendState::Queued,
        Stage::Pushing(..) if is_eager(operation, peer) => SendState::OverBudget,
        Stage::Pushing(..) => SendState::Unmatched,
        _ => return None,
    };
    let (message, to) = (operation.message, peer.address().name);
    Some(Pending::Send { message, to, state })
}
