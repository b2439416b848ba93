//! Sending accesses, and taking their replies.

use std::collections::VecDeque;

use rucx_params::LinkKind;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::frame::{Access, Frame, MAX_PENDING_REPLIES, Place};
use super::scope::{Scope, ScopeId};
use crate::datatype::Block;
use crate::link::{Class, Links, Local, Transfer};
use crate::memory::RemoteKey;
use crate::proto::frame::{Handled, Payload, kind};
use crate::proto::peer::{Outbox, Step, Writer};
use crate::proto::select::{Data, LONGEST_COPIED_PUT, Op};
use crate::types::error::Error;
use crate::types::slab::{Slab, SlabKey};
use crate::types::statistics::Protocol;

/// While so many accesses to a peer are under way, no put is copied.
const MAX_COPIES: usize = 1024;

/// An access as its origin knows it.
#[derive(Clone, Copy)]
pub(crate) struct ScopedAccess {
    pub scope: ScopeId,
    pub access: Access,
    /// The way to the same bytes by RDMA, which a put or get may then take. That keeps no order.
    pub remote: Option<RemoteKey>,
}

impl ScopedAccess {
    fn used(self) -> Option<(SlabKey, ScopeId)> {
        Some((self.access.region()?, self.scope))
    }

    /// Whether it goes by RDMA.
    #[inline]
    pub(in crate::proto) fn may_transfer(self, out: &mut Writer<impl Links>, data: Data) -> bool {
        self.remote.is_some_and(|remote| {
            let op = match self.access {
                Access::Put(_) => Op::Put {
                    stripes: out.lanes.stripes(out.to),
                },
                _ => Op::Get,
            };
            out.peer.protocols().select(op, data) == Protocol::Rdma
                && out.lanes.link.can_transfer(out.to, remote)
        })
    }
}

/// Regions, each with a scope that has accessed it, and so is to hear of a refusal there.
type Uses = SmallVec<[(SlabKey, ScopeId); 1]>;

/// An access that has left, and awaits its reply.
struct PendingReply {
    operation: SlabKey,
    /// The bytes still to come; for a flush, one until its reply.
    missing: usize,
    is_flush: bool,
    /// What the reply speaks for: the access itself, or for a flush what was written before it.
    covers: Uses,
    /// Whether all of that was refused, and no request says so.
    is_refused: bool,
}

/// This worker's accesses to one peer.
#[derive(Default)]
pub(super) struct Origin {
    queue: VecDeque<(SlabKey, ScopedAccess)>,
    /// Accesses that the link is moving by RDMA, by the bits of their operations.
    transfers: FxHashMap<u64, ScopedAccess>,
    /// The bytes of the first queued put that have left.
    sent_bytes: usize,
    pending: VecDeque<PendingReply>,
    first_pending: u64,
    /// Where the accesses without a reply went that have left since the last flush did.
    written: Uses,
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

    fn backlog(&self) -> usize {
        self.transfers.len() + self.queue.len()
    }

    pub fn awaits_target(&self) -> bool {
        self.backlog() > 0 || !self.pending.is_empty()
    }

    /// Whether only the target can tell that the accesses which have left are complete.
    fn needs_reply(&self) -> bool {
        !self.written.is_empty() || !self.pending.is_empty()
    }

    pub fn needs_flush(&self) -> bool {
        self.needs_reply() || self.backlog() > 0
    }

    /// The flushes that wait for this peer.
    fn flushes(&self) -> impl Iterator<Item = SlabKey> {
        let queued = self
            .queue
            .iter()
            .filter(|queued| queued.1.access == Access::Flush);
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

    pub fn enqueue(&mut self, operation: SlabKey, scoped: ScopedAccess) {
        self.queue.push_back((operation, scoped));
    }

    pub fn on_transfer(&mut self, out: &mut Outbox, operation: SlabKey, is_whole: bool) {
        let mut scoped = (self.transfers.remove(&operation.to_bits())).expect("it was transferred");
        if is_whole {
            let len = out.operations[operation].message.len;
            (out.operations).count_sent(out.to, (LinkKind::Verbs, Protocol::Rdma), 1, len);
            out.operations.settle(operation, len + 1);
        } else {
            scoped.remote = None;
            // It goes before any flush, and after a put that has begun to leave.
            (self.queue).insert(usize::from(self.sent_bytes > 0), (operation, scoped));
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

    /// The reply to a flush, which has `named` regions, or the refusal of the `withheld` bytes of any
    /// other access.
    pub fn on_ack(
        &mut self,
        out: &mut Outbox,
        number: u64,
        withheld: usize,
        named: &[u8],
    ) -> Handled {
        let pending = self.pending(number)?;
        let missing = (pending.missing).checked_sub(if pending.is_flush { 1 } else { withheld });
        pending.missing = missing.ok_or("more bytes than were asked for")?;
        if withheld == 0 {
            return Ok(());
        }
        if pending.is_flush {
            let (named, _) = named.as_chunks();
            let is_named = |region: SlabKey| named.contains(&region.to_bits().to_le_bytes());
            (pending.covers).retain(|&mut (region, _)| named.is_empty() || is_named(region));
            pending.is_refused = true;
            return Ok(());
        }
        let error = refusal(out);
        if let Some(active) = out.operations.active(pending.operation) {
            pending.is_refused = active.is_detached;
            active.failure = Some(Box::new(error));
        }
        out.operations.settle(pending.operation, withheld);
        Ok(())
    }

    /// Lanes may reorder replies, and a flush also covers the gets before it.
    pub fn retire_replies(&mut self, out: &mut Outbox, scopes: &mut Slab<Scope>) {
        while let Some(oldest @ PendingReply { missing: 0, .. }) = self.pending.front() {
            for &(_, scope) in oldest.covers.iter().filter(|_| oldest.is_refused) {
                if let Some(scope) = scopes.get_mut(scope.0) {
                    let error = refusal(out);
                    scope.fail(out.operations, self.flushes(), error);
                }
            }
            if oldest.is_flush {
                out.operations.settle(oldest.operation, 1);
            }
            self.pending.pop_front();
            self.first_pending += 1;
        }
    }

    /// Gives up on a peer whose path has closed, which fails the scopes that await it.
    pub fn abandon(self, out: &mut Outbox, scopes: &mut Slab<Scope>, error: &Error) {
        if !self.needs_flush() {
            return;
        }
        let all: Vec<_> = scopes.iter().map(|(scope, _)| scope).collect();
        for scope in all {
            if scopes[scope].awaits(out.to, out.operations) {
                scopes[scope].fail(out.operations, self.flushes(), error.clone());
            }
        }
        for flush in self.flushes() {
            out.operations.settle(flush, 1);
        }
    }

    #[inline]
    fn note_written(&mut self, used: Option<(SlabKey, ScopeId)>) {
        if let Some(used) = used.filter(|used| !self.written.contains(used)) {
            self.written.push(used);
        }
    }

    /// Sends a short put by a frame, if that can be done at once.
    #[inline]
    pub fn try_put(
        &mut self,
        out: &mut Writer<impl Links>,
        scope: ScopeId,
        place: Place,
        from: Block,
    ) -> bool {
        let len = from.len();
        let is_sent = out.peer.is_clear()
            && len < out.peer.protocols().fragment()
            && out.send_with(Class::Data, place.header(kind::PUT), len, |room| {
                from.read(room)
            });
        if is_sent {
            self.note_written(Some((place.region, scope)));
            (out.operations).count_sent(out.to, (out.peer.lane().kind, Protocol::Rma), 1, len);
            if !out.peer.is_busy() && out.is_gathering() {
                out.mark_busy();
            }
        }
        is_sent
    }

    /// Whether a put by RDMA goes from a copy, so that its caller need not wait for the peer's adapter.
    pub fn copies_put(&self, len: usize) -> bool {
        len <= LONGEST_COPIED_PUT && self.backlog() < MAX_COPIES
    }

    /// Does without a frame for the oldest queued access, if that is possible.
    fn bypass_frames(&mut self, out: &mut Writer<impl Links>) -> Option<Step> {
        let (operation, scoped @ ScopedAccess { access, remote, .. }) = self.queue[0];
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
        let local = local.filter(|_| scoped.may_transfer(out, data))?;
        self.queue.pop_front();
        self.transfers.insert(id, scoped);
        out.lanes
            .link
            .transfer(out.to, Transfer { id, local, remote });
        Some(Step::Moved)
    }

    /// Sends one frame of the oldest queued access.
    pub fn poll_send(&mut self, out: &mut Writer<impl Links>) -> Step {
        let Some(&(operation, scoped @ ScopedAccess { access, .. })) = self.queue.front() else {
            return Step::Idle;
        };
        if let Some(step) = self.bypass_frames(out) {
            return step;
        }
        if access.has_reply() && self.pending.len() == MAX_PENDING_REPLIES {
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
        if access.has_reply() {
            let (missing, covers) = match is_flush {
                true => (1, std::mem::take(&mut self.written)),
                false => (moved, scoped.used().into_iter().collect()),
            };
            self.pending.push_back(PendingReply {
                operation,
                missing,
                is_flush,
                covers,
                is_refused: false,
            });
        } else {
            self.note_written(scoped.used());
        }
        if is_last {
            self.queue.pop_front();
        }
        if !is_flush {
            (out.operations).count_sent(out.to, (out.peer.lane().kind, Protocol::Rma), 1, moved);
            out.operations
                .settle(operation, sent + usize::from(is_last));
        }
        Step::Moved
    }
}
