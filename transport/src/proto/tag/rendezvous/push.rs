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
    /// As the last CTS has said, until the next RTS.
    streak: u8,
}

pub(in crate::proto) struct Pushes {
    peers: EndpointMap<PushQueue>,
    direct: Direct,
}

/// The send that a frame names, whose RTS must have left.
fn announced<'a>(out: &'a mut Outbox, send: SlabKey) -> Handled<&'a mut Operation> {
    out.operation(send, |stage| matches!(stage, Stage::Pushing(..)))
}

impl Pushes {
    pub(in crate::proto::tag) fn new(direct: Direct) -> Self {
        let peers = EndpointMap::default();
        Self { peers, direct }
    }

    /// False if there is no room.
    pub fn send_rts(&mut self, out: &mut Writer<impl Links>, send: SlabKey) -> bool {
        let key = self.pin(out, send).map(Box::new);
        let lead = self.lead(out, send);
        let Operation {
            message, buffer, ..
        } = &out.operations[send];
        let address = buffer
            .address()
            .filter(|_| self.direct.may_attach(out.peer));
        let is_readable =
            key.is_some() || address.is_some() && out.lanes.link.reaches_memory(out.to);
        let rts = Rts {
            send,
            address,
            key,
            lead: lead as u32,
        };
        if !out.send_bare(Class::Data, Frame::Rts(*message, rts).header()) {
            return false;
        }
        let mut sent = 0;
        while sent < lead {
            let room = out.bulk_fragment(send).min(lead - sent);
            sent += out.send_payload(Class::Data, Frame::More.header(), send, sent..lead, room);
        }
        (out.operations).note_rts(send, out.peer.lane().kind, is_readable);
        true
    }

    /// How much of a send follows its RTS at once. There is room for both.
    fn lead(&mut self, out: &mut Writer<impl Links>, send: SlabKey) -> usize {
        let buffer = &out.operations[send].buffer;
        // Behind another message there is no wait to fill, and a lead would only delay that one.
        let queue = (self.peers.get_mut(out.to)).filter(|queue| queue.pushes.is_empty());
        let streak = queue.map_or(0, |queue| std::mem::take(&mut queue.streak));
        let lead = out.peer.protocols().lead(buffer.len(), streak);
        let is_possible = lead > 0 && out.peer.lane().is_immediate() && !buffer.is_custom();
        match is_possible && out.has_room(Class::Data, lead + (lead / 16).max(8 * LONG_HEADER)) {
            true => lead,
            false => 0,
        }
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
        let (unwanted, is_custom) = (
            operation.message.len.checked_sub(cts.len),
            operation.buffer.is_custom(),
        );
        let unwanted = unwanted.ok_or("it accepted more than was offered")?;
        cts.address = cts.address.filter(|_| self.direct.may_attach(out.peer));
        self.peers.at(out.to).streak = cts.streak;
        let lead = cts.lead as usize;
        if lead > cts.len || lead > 0 && is_custom {
            return Err("it took a lead that cannot have left");
        } else if lead < cts.len && !cts.reads_all {
            let owed = lead..if cts.share.is_some() { lead } else { cts.len };
            self.enqueue(out, Push { cts, owed });
        }
        out.operations
            .settle_reported(cts.send, unwanted + lead + 1)
    }

    fn enqueue(&mut self, out: &mut Outbox, push: Push) {
        let queue = self.peers.at(out.to);
        queue.pushes.push_back(push);
        queue.pace = Pace::Moving;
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
        if push.owed.is_empty() && push.cts.share.is_none() || out.operations.active(send).is_none()
        {
            pushes.pop_front();
        }
        step
    }

    /// For a lane that is full: a receiver that has stopped reading leaves no gaps, but its memory
    /// may be open. Returns whether anything moved.
    pub fn bypass_full_lane(&mut self, out: &mut Writer<impl Links>) -> bool {
        (self.peers.get(out.to)).is_some_and(|queue| queue.pace == Pace::Stalled)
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
            Step::NoRoom if *pace == Pace::Stalled && self.write_directly(out) => Step::Moved,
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
            && out.has_room(Class::Bulk, 2 * batch);
        if is_batch {
            self.claim(out, batch.max(fragment));
        }
        while let Some(range @ Range { start: offset, .. }) = self.next_range(out, fragment) {
            let header = Frame::Data { receive, offset }.header();
            let packed = out.send_payload(Class::Bulk, header, send, range, fragment);
            self.owed.start += packed;
            *pace = Pace::Moving;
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
