//! Sending accesses, and taking their replies.

use std::collections::VecDeque;

use rucx_params::LinkKind;
use rustc_hash::FxHashMap;

use super::flush::Flushes;
use super::frame::{Access, Frame, MAX_UNANSWERED, Place};
use crate::datatype::Block;
use crate::link::{Class, Links, Local, Transfer};
use crate::memory::RemoteKey;
use crate::proto::frame::{Handled, Payload, kind};
use crate::proto::peer::{Outbox, Step, Writer};
use crate::proto::select::{Data, Op};
use crate::types::error::Error;
use crate::types::slab::SlabKey;
use crate::types::statistics::{Direction, Protocol};

/// An access that has left, and awaits its reply.
struct PendingReply {
    operation: SlabKey,
    /// The bytes still to come; for a flush, one until its reply.
    missing: usize,
    is_flush: bool,
    /// The reply to a flush has told of a refusal.
    is_refused: bool,
}

/// This worker's accesses to one peer.
#[derive(Default)]
pub(super) struct Origin {
    /// With the way to the same bytes by RDMA, if there is one.
    queue: VecDeque<(SlabKey, Access, Option<RemoteKey>)>,
    /// Accesses that the link is moving by RDMA, by the bits of their operations.
    transfers: FxHashMap<u64, Access>,
    /// The bytes of the first queued put that have left.
    sent_bytes: usize,
    pending: VecDeque<PendingReply>,
    first_pending: u64,
    /// An access without a reply has left since the last flush did.
    has_written: bool,
    /// An access was refused that nobody may be waiting for, and no flush has been told.
    was_refused: bool,
}

#[inline]
pub(super) fn may_transfer(
    out: &mut Writer<impl Links>,
    access: Access,
    data: Data,
    remote: Option<RemoteKey>,
) -> bool {
    remote.is_some_and(|remote| {
        let op = match access {
            Access::Put(_) => Op::Put {
                stripes: out.lanes.stripes(out.to),
            },
            _ => Op::Get,
        };
        out.peer.protocols().select(op, data) == Protocol::Rdma
            && out.lanes.link.can_transfer(out.to, remote)
    })
}

fn refusal(out: &Outbox) -> Error {
    let peer = out.peer.label();
    Error::Refused { peer }
}

impl Origin {
    pub fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn has_transfers(&self) -> bool {
        !self.transfers.is_empty()
    }

    pub fn backlog(&self) -> usize {
        self.transfers.len() + self.queue.len()
    }

    pub fn awaits_target(&self) -> bool {
        self.backlog() > 0 || !self.pending.is_empty()
    }

    /// Whether only the target can tell that the accesses which have left are complete.
    fn needs_reply(&self) -> bool {
        self.has_written || self.was_refused || !self.pending.is_empty()
    }

    pub fn needs_flush(&self) -> bool {
        self.needs_reply() || self.backlog() > 0
    }

    /// The flushes that wait for this peer.
    fn flushes(&self) -> impl Iterator<Item = SlabKey> {
        let queued = self.queue.iter().filter(|queued| queued.1 == Access::Flush);
        let asked = self.pending.iter().filter(|pending| pending.is_flush);
        (asked.map(|pending| pending.operation)).chain(queued.map(|queued| queued.0))
    }

    fn pending(&mut self, number: u64) -> Handled<&mut PendingReply> {
        let pending = (self.pending).get_mut(number.wrapping_sub(self.first_pending) as usize);
        (pending.filter(|pending| pending.missing > 0)).ok_or("an answer to no question")
    }

    /// The operation that awaits reply `number`.
    pub fn awaiting(&mut self, number: u64) -> Option<SlabKey> {
        Some(self.pending(number).ok()?.operation)
    }

    pub fn enqueue(&mut self, operation: SlabKey, access: Access, remote: Option<RemoteKey>) {
        self.queue.push_back((operation, access, remote));
    }

    pub fn on_transfer(&mut self, out: &mut Outbox, operation: SlabKey, is_whole: bool) {
        let access = (self.transfers.remove(&operation.to_bits())).expect("it was transferred");
        if is_whole {
            let len = out.operations[operation].message.len;
            (out.operations.stats).count(LinkKind::Verbs, Protocol::Rdma, Direction::Sent, len);
            out.operations.settle(operation, len + 1);
        } else {
            // It goes before any flush, and after a put that has begun to leave.
            (self.queue).insert(usize::from(self.sent_bytes > 0), (operation, access, None));
            out.mark_queued();
        }
    }

    pub fn on_fetched(
        &mut self,
        out: &mut Outbox,
        number: u64,
        offset: usize,
        bytes: Payload,
    ) -> Handled {
        let pending = self.pending(number)?;
        let missing = (pending.missing.checked_sub(bytes.len())).filter(|_| !pending.is_flush);
        pending.missing = missing.ok_or("more bytes than were asked for")?;
        if let Some(operation) = out.operations.active(pending.operation) {
            operation.place(offset, bytes)?;
            out.operations.settle(pending.operation, bytes.len());
        }
        Ok(())
    }

    /// The reply to a flush, or the refusal of the `withheld` bytes of any other access.
    pub fn on_ack(&mut self, out: &mut Outbox, number: u64, withheld: usize) -> Handled {
        let pending = self.pending(number)?;
        let (operation, is_flush) = (pending.operation, pending.is_flush);
        let missing = (pending.missing).checked_sub(if is_flush { 1 } else { withheld });
        pending.missing = missing.ok_or("more bytes than were asked for")?;
        pending.is_refused = is_flush && withheld > 0;
        if !is_flush && withheld > 0 {
            let error = refusal(out);
            if let Some(active) = out.operations.active(operation) {
                self.was_refused |= active.is_detached;
                active.failure = Some(Box::new(error));
            }
            out.operations.settle(operation, withheld);
        }
        Ok(())
    }

    /// Lanes may reorder replies, and a flush also covers the gets before it.
    pub fn retire_replies(&mut self, out: &mut Outbox, flushes: &mut Flushes) {
        while let Some(&PendingReply {
            operation,
            missing: 0,
            is_flush,
            is_refused,
        }) = self.pending.front()
        {
            if is_flush && std::mem::take(&mut self.was_refused) | is_refused {
                let error = refusal(out);
                flushes.fail(out.operations, self.flushes(), error);
            }
            self.pending.pop_front();
            self.first_pending += 1;
            if is_flush {
                out.operations.settle(operation, 1);
            }
        }
    }

    /// Gives up the flushes' wait for a peer whose path has closed.
    pub fn abandon(self, out: &mut Outbox, flushes: &mut Flushes, error: &Error) {
        if self.needs_flush() {
            flushes.fail(out.operations, self.flushes(), error.clone());
        }
        for flush in self.flushes() {
            out.operations.settle(flush, 1);
        }
    }

    /// Sends a short put if that can be done at once.
    #[inline]
    pub fn try_put(&mut self, out: &mut Writer<impl Links>, place: Place, from: Block) -> bool {
        let len = from.len();
        let is_sent = out.peer.is_clear()
            && len < out.peer.protocols().fragment()
            && out.send_with(Class::Data, place.header(kind::PUT), len, |room| {
                from.read(room)
            });
        if is_sent {
            self.has_written = true;
            (out.operations.stats).count(out.peer.lane().kind, Protocol::Rma, Direction::Sent, len);
            if !out.peer.is_busy() && out.is_gathering() {
                out.mark_busy();
            }
        }
        is_sent
    }

    /// Does without a frame for the oldest queued access, if that is possible.
    fn bypass_frames(&mut self, out: &mut Writer<impl Links>) -> Option<Step> {
        let (operation, access, remote) = self.queue[0];
        if access == Access::Flush {
            if self.has_transfers() || self.needs_reply() {
                return self.has_transfers().then_some(Step::Idle);
            }
            self.queue.pop_front();
            out.hold_until_departure(operation);
            out.operations.settle(operation, 1);
            return Some(Step::Moved);
        }
        let remote = remote.filter(|_| self.sent_bytes == 0)?;
        let buffer = &out.operations[operation].buffer;
        let local = match access {
            Access::Put(_) => buffer.block(0..buffer.len()).map(Local::Source),
            _ => buffer.block_mut(buffer.len()).map(Local::Destination),
        };
        let (data, id) = (Data::of(buffer), operation.to_bits());
        let local = local.filter(|_| may_transfer(out, access, data, Some(remote)))?;
        self.queue.pop_front();
        self.transfers.insert(id, access);
        out.lanes
            .link
            .transfer(out.to, Transfer { id, local, remote });
        Some(Step::Moved)
    }

    /// Sends one frame of the oldest queued access.
    pub fn poll_send(&mut self, out: &mut Writer<impl Links>) -> Step {
        let Some(&(operation, access, _)) = self.queue.front() else {
            return Step::Idle;
        };
        if let Some(step) = self.bypass_frames(out) {
            return step;
        }
        if access.is_answered() && self.pending.len() == MAX_UNANSWERED {
            return Step::Idle;
        }
        let (done, mut is_last, mut sent) = (self.sent_bytes, true, 0);
        let moved = match access {
            Access::Put(mut place) => {
                let len = out.operations[operation].message.len;
                let class = match len > out.peer.protocols().fragment() {
                    true => Class::Bulk,
                    false => Class::Data,
                };
                let room = out.bulk_fragment(operation).min(len - done);
                place.offset += done;
                let header = place.header(kind::PUT);
                if !out.has_room(class, header.len() + room) {
                    return Step::NoRoom;
                }
                sent = out.send_payload(class, header, operation, done..len, room);
                is_last = done + sent == len;
                sent
            }
            _ if !out.send_bare(Class::Data, Frame::Access(access).header()) => {
                return Step::NoRoom;
            }
            Access::Get { len, .. } => len,
            Access::Atomic { atomic, .. } => atomic.width as usize,
            Access::Flush => 0,
        };

        // The reply to a flush may come while a lane still holds the buffer of an earlier put.
        if let Access::Atomic { fetches: false, .. } | Access::Flush = access {
            out.hold_until_departure(operation);
        }

        let is_flush = access == Access::Flush;
        self.sent_bytes = if is_last { 0 } else { done + sent };
        self.has_written = !is_flush && (self.has_written || !access.is_answered());
        if access.is_answered() {
            let missing = if is_flush { 1 } else { moved };
            self.pending.push_back(PendingReply {
                operation,
                missing,
                is_flush,
                is_refused: false,
            });
        }
        if is_last {
            self.queue.pop_front();
        }
        if !is_flush {
            (out.operations.stats).count(
                out.peer.lane().kind,
                Protocol::Rma,
                Direction::Sent,
                moved,
            );
            out.operations
                .settle(operation, sent + usize::from(is_last));
        }
        Step::Moved
    }
}
