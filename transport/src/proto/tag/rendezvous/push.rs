//! The sender's half of a rendezvous, from its RTS to its last byte.
//!
//! Bytes go through the link's buffers, or straight into the receive buffer if the receiver asked
//! for that or has stopped reading.

use std::collections::VecDeque;
use std::ops::Range;

use super::direct::{self, BOUNCE_LEN, Direct, Pace};
use crate::datatype::Buffer;
use crate::link::{Class, Denied, End, Links, Purpose, Side};
use crate::memory::RemoteKey;
use crate::proto::frame::{Handled, LONG_HEADER, LONGEST_HEADER};
use crate::proto::peer::lease::Lease;
use crate::proto::peer::{Operation, Outbox, Settles, Stage, Step, Writer};
use crate::proto::select::{Data, Op};
use crate::proto::tag::frame::{Cts, Frame, Rts};
use crate::types::endpoint::{Endpoint, EndpointMap};
use crate::types::slab::SlabKey;
use crate::types::statistics::Protocol;

struct Push {
    cts: Cts,
    /// Bytes that this side alone must move. With a share they are claimed only when they can
    /// leave at once, so that the receiver can take over all the rest.
    owed: Range<usize>,
}

#[derive(Default)]
struct PushQueue {
    pushes: VecDeque<Push>,
    pace: Pace,
}

pub(in crate::proto) struct Pushes {
    peers: EndpointMap<PushQueue>,
    direct: Direct,
    /// The last frame has filled a cell.
    ends_turn: bool,
}

/// The send that a frame names, whose RTS must have left.
fn announced<'a>(out: &'a mut Outbox, send: SlabKey) -> Handled<&'a mut Operation> {
    out.operation(send, |stage| matches!(stage, Stage::Pushing(..)))
}

impl Pushes {
    pub(in crate::proto::tag) fn new(direct: Direct) -> Self {
        let peers = EndpointMap::default();
        Self {
            peers,
            direct,
            ends_turn: false,
        }
    }

    /// False if there is no room.
    pub fn send_rts(&mut self, out: &mut Writer<impl Links>, send: SlabKey) -> bool {
        let key = self.pin(out, send).map(Box::new);
        let Operation {
            message, buffer, ..
        } = &out.operations[send];
        let address = buffer
            .address()
            .filter(|_| self.direct.may_attach(out.peer));
        let is_readable =
            key.is_some() || address.is_some() && out.lanes.link.reaches_memory(out.to);
        let rts = Rts { send, address, key };
        if !out.send_bare(Class::Data, Frame::Rts(*message, rts).header()) {
            return false;
        }
        (out.operations).note_rts(send, out.peer.lane().kind, is_readable);
        true
    }

    /// Lets the peer's adapter read a long send's buffer until the send ends, if the link can.
    fn pin(&self, out: &mut Writer<impl Links>, send: SlabKey) -> Option<RemoteKey> {
        let buffer = &out.operations[send].buffer;
        let is_worthwhile = !out.peer.lane().is_immediate()
            && out
                .peer
                .protocols()
                .select(Op::Rendezvous, Data::of(buffer))
                == Protocol::SingleCopy;
        // Otherwise a registration that fails would be tried on every poll until there is room.
        let is_due = is_worthwhile && out.has_room(Class::Data, LONGEST_HEADER);
        let operation = &mut out.operations[send];
        if is_due && operation.pinned.is_none() {
            let block = operation.buffer.block(0..operation.message.len)?;
            operation.pinned = (out.lanes.link.pin(Purpose::Rts(out.to, block))).map(Box::new);
        }
        operation.pinned.as_ref().map(|handle| handle.remote)
    }

    pub fn on_cts(&mut self, out: &mut Outbox, mut cts: Cts) -> Handled {
        if cts.share.is_some() {
            self.direct.check_attach(out, cts.send)?;
        }
        let operation = announced(out, cts.send)?;
        operation.take_answer()?;
        let unwanted = operation.message.len.checked_sub(cts.len);
        let unwanted = unwanted.ok_or("it accepted more than was offered")?;
        cts.address = cts.address.filter(|_| self.direct.may_attach(out.peer));
        out.peer.lease = Lease::new(cts.lease, out.peer.protocols().longest_leased(cts.len));
        let arrived = if cts.has_all { cts.len } else { 0 };
        if arrived < cts.len && !cts.reads_all {
            let owed = 0..if cts.share.is_some() { 0 } else { cts.len };
            self.enqueue(out, Push { cts, owed });
        }
        out.operations
            .settle_reported(cts.send, unwanted + arrived + 1)
    }

    fn enqueue(&mut self, out: &mut Outbox, push: Push) {
        let queue = self.peers.at(out.to);
        // The lane may be full of an earlier message's frames.
        queue.pace = Pace::moving(out.peer.protocols().bulk_fragment(true).min(push.cts.len));
        queue.pushes.push_back(push);
        out.mark_queued();
    }

    /// Moves one piece of the oldest message that has its CTS.
    pub fn poll_send(&mut self, out: &mut Writer<impl Links>) -> Step {
        let Some(PushQueue { pushes, pace, .. }) = self.peers.get_mut(out.to) else {
            return Step::Idle;
        };
        let Some(push) = pushes.front_mut() else {
            return Step::Idle;
        };
        let send = push.cts.send;
        let step = match out.operations.active(send) {
            Some(_) => push.advance(out, pace),
            None => Step::Moved,
        };
        self.ends_turn = step == Step::Moved && out.peer.protocols().fills_cells(push.cts.len);
        if push.owed.is_empty() && push.cts.share.is_none() || out.operations.active(send).is_none()
        {
            pushes.pop_front();
        }
        step
    }

    /// Whether the peer's frames should be read before the next is sent, since one may bring a cell for it.
    pub fn take_end_of_turn(&mut self) -> bool {
        std::mem::take(&mut self.ends_turn)
    }

    /// For a lane that is full: a receiver that has stopped reading leaves no gaps, but its memory
    /// may be open. Returns whether anything moved.
    pub fn bypass_full_lane(&mut self, out: &mut Writer<impl Links>) -> bool {
        (self.peers.get(out.to)).is_some_and(|queue| queue.pace.is_stalled())
            && self.poll_send(out) == Step::Moved
    }

    pub fn on_read_done(&self, out: &mut Outbox, send: SlabKey, bytes: usize) -> Handled {
        self.read_by_peer(out, send)?.note_single_copy();
        out.operations.settle_reported(send, bytes)
    }

    pub fn on_resend(
        &mut self,
        out: &mut Outbox,
        send: SlabKey,
        receive: SlabKey,
        owed: Range<usize>,
    ) -> Handled {
        if owed.end > self.read_by_peer(out, send)?.message.len || owed.is_empty() {
            return Err("it asked for bytes that were not offered");
        }
        let cts = Cts::plain(send, receive, owed.end);
        self.enqueue(out, Push { cts, owed });
        Ok(())
    }

    /// A send of whose buffer the peer speaks, and which it must have been let read.
    fn read_by_peer<'a>(&self, out: &'a mut Outbox, send: SlabKey) -> Handled<&'a mut Operation> {
        if (out.operations.get(send)).is_none_or(|operation| operation.pinned.is_none()) {
            self.direct.check_attach(out, send)?;
        }
        announced(out, send)
    }

    pub fn has_queued(&self, to: Endpoint) -> bool {
        (self.peers.get(to)).is_some_and(|queue| !queue.pushes.is_empty())
    }

    pub fn check_for_stall(&mut self, peer: Endpoint) {
        if let Some(queue) = self.peers.get_mut(peer) {
            queue.pace.check();
        }
    }

    pub fn forget(&mut self, peer: Endpoint) {
        self.peers.remove(peer);
    }
}

impl Push {
    fn advance(&mut self, out: &mut Writer<impl Links>, pace: &mut Pace) -> Step {
        if self.cts.single_copy && self.write_directly(out) {
            return Step::Moved;
        }
        match self.send_fragment(out, pace) {
            Step::NoRoom if pace.is_stalled() && self.write_directly(out) => Step::Moved,
            step => step,
        }
    }

    /// Claims about `wanted` bytes, unless some are owed.
    fn claim(&mut self, out: &Writer<impl Links>, wanted: usize) {
        if self.owed.is_empty() {
            let claims = out.lanes.link.claims(out.to, Side::Sending);
            let claim = |share| claims?.claim(share, self.cts.len, End::Front, wanted);
            match self.cts.share.and_then(claim) {
                Some(range) => self.owed = range,
                None => self.cts.share = None,
            }
        }
    }

    /// The next `wanted` bytes or so that this side should move.
    fn next_range(&mut self, out: &Writer<impl Links>, wanted: usize) -> Option<Range<usize>> {
        self.claim(out, wanted);
        let Range { start, end } = self.owed;
        (start < end).then(|| start..end.min(start.saturating_add(wanted)))
    }

    fn send_fragment(&mut self, out: &mut Writer<impl Links>, pace: &mut Pace) -> Step {
        let Cts { send, receive, .. } = self.cts;
        let fragment = out
            .bulk_fragment(send)
            .min(out.operations[send].message.len);
        if !out.has_room(Class::Bulk, LONG_HEADER + fragment) {
            return Step::NoRoom;
        }
        // A claim waits for all earlier stores, so one is made for as many fragments as are sure to leave.
        let batch = out.peer.protocols().batch();
        let is_batch = self.owed.is_empty()
            && self.cts.share.is_some()
            && batch > fragment
            && out.has_room(Class::Bulk, 2 * batch);
        if is_batch {
            self.claim(out, batch);
        }
        while let Some(range @ Range { start: offset, .. }) = self.next_range(out, fragment) {
            let header = Frame::Data { receive, offset }.header();
            let packed = out.send_payload(Class::Bulk, header, send, range, fragment);
            self.owed.start += packed;
            *pace = Pace::moving(packed);
            out.operations.settle(send, packed);
            // What is claimed leaves now, since the receiver can no longer take it over.
            if !is_batch
                || self.owed.is_empty()
                || out.operations.active(send).is_none()
                || !out.has_room(Class::Bulk, LONG_HEADER + fragment)
            {
                break;
            }
        }
        Step::Moved
    }

    /// Tries to write one portion to the receive buffer. False if that is known to be out of reach.
    fn write_directly(&mut self, out: &mut Writer<impl Links>) -> bool {
        let (Cts { send, receive, .. }, to) = (self.cts, out.to);
        let Some(address) = (self.cts.address).filter(|_| out.lanes.link.reaches_memory(to)) else {
            if self.cts.address.is_some() {
                (out.operations).observe(|observer| observer.denied_single_copy(to));
            }
            return false;
        };
        let Some(range) = self.next_range(out, direct::portion(self.cts.len)) else {
            return true;
        };
        let (link, operation) = (&mut out.lanes.link, &mut out.operations[send]);
        match write_range(
            link,
            to,
            address,
            &mut operation.buffer,
            range,
            self.owed.end,
        ) {
            Ok(bytes) => {
                operation.note_single_copy();
                self.owed.start += bytes;
                let header = Frame::WriteDone { receive, bytes }.header();
                out.queue_control(header, Settles::OnDeparture(send, bytes));
                out.send_control();
            }
            Err(Denied) => self.cts.address = None,
        }
        true
    }
}

/// Writes `range`, and returns how many bytes. A layout that keeps elements whole may go on past
/// the range, as far as `limit`.
fn write_range(
    link: &mut impl Links,
    to: Endpoint,
    address: u64,
    buffer: &mut Buffer,
    range: Range<usize>,
    limit: usize,
) -> Result<usize, Denied> {
    let remote = |offset: usize| address.wrapping_add(offset as u64);
    if let Some(block) = buffer.block(range.clone()) {
        return (link.write(to, remote(range.start), block.bytes())).map(|()| block.len());
    }
    let mut bounce = vec![0; BOUNCE_LEN.min(buffer.len() - range.start)];
    let mut offset = range.start;
    while offset < range.end {
        let room = bounce.len().min(buffer.len() - offset);
        let packed = buffer.pack(offset, &mut bounce[..room]).min(limit - offset);
        link.write(to, remote(offset), &bounce[..packed])?;
        offset += packed;
    }
    Ok(offset - range.start)
}
