//! The two halves of tagged messages, and which of them takes each frame.

use rucx_params::{Config, LinkKind};

use super::frame::Frame;
use super::receiver::Receiver;
use super::rendezvous::Direct;
use super::sender::{self, Sender};
use crate::datatype::Destination;
use crate::link::{Lane, Links};
use crate::proto::frame::{Handled, Payload};
use crate::proto::peer::{Outbox, Shared, Step, Writer};
use crate::proto::snapshot::Snapshot;
use crate::types::endpoint::Endpoint;

/// Where the users of an engine differ. The default suits MPI and OpenSHMEM.
#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    /// For callers whose peers come and go, and have no ranks. A message's source is the serial number of its
    /// connection, and a lost peer is forgotten once nothing refers to it.
    pub has_connections: bool,
}

pub(in crate::proto) struct Tag {
    pub sender: Sender,
    pub receiver: Receiver,
}

impl Tag {
    pub fn new(config: &Config, options: Options) -> Self {
        let direct = Direct {
            by_rdma: config.single_copy,
            by_attach: config.single_copy,
            admits_writes: !options.has_connections,
        };
        Self {
            sender: Sender::new(direct),
            receiver: Receiver::new(direct, config.unexpected_budget, options.has_connections),
        }
    }

    pub fn on_frame(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        frame: Frame,
        payload: Payload,
    ) -> Handled {
        let Self { sender, receiver } = self;
        match frame {
            Frame::Short(envelope) => receiver.on_short(out, link, envelope, payload)?,
            Frame::First(message, send) => receiver.on_first(out, link, message, send, payload)?,
            Frame::More => receiver.on_more(out, payload)?,
            Frame::Rts(message, rts) => receiver.on_rts(out, message, rts)?,
            Frame::Retract { send } => receiver.on_retract(out, send)?,
            Frame::Late { send } => receiver.on_late(out, link, send, payload.unplaced())?,
            Frame::Ask { cost } => receiver.unexpected.on_ask(out, cost)?,
            Frame::Data { receive, offset } => {
                receiver.pulls.on_data(out, receive, offset, payload)?
            }
            Frame::WriteDone { receive, bytes } => {
                receiver.pulls.on_write_done(out, receive, bytes)?
            }

            Frame::Matched { send } => sender::on_matched(out, send)?,
            Frame::Declined { send, code } => sender::on_declined(out, send, code)?,
            Frame::Grant { bytes } => sender.on_grant(out, bytes),
            Frame::Reply { refused } => out.peer.send_credit.answer(refused),
            Frame::Cts(cts) => sender.pushes.on_cts(out, cts)?,
            Frame::ReadDone { send, bytes } => sender.pushes.on_read_done(out, send, bytes)?,
            Frame::Resend {
                send,
                receive,
                range,
            } => sender.pushes.on_resend(out, send, receive, range)?,
        }
        Ok(())
    }

    /// Where the `len` bytes of a frame's payload may be received in place.
    pub fn destination<'a>(
        &mut self,
        shared: &'a mut Shared,
        (from, lane): (Endpoint, Lane),
        frame: &Frame,
        len: usize,
    ) -> Option<Destination<'a>> {
        if let Frame::Data { receive, offset } = *frame {
            return self.receiver.pulls.destination(
                &mut shared.operations,
                (from, lane),
                receive,
                offset,
                len,
            );
        }
        // Another lane might repeat a frame that has begun to arrive, after it has matched.
        lane.is_immediate().then_some(())?;
        let (receive, offset) =
            (self.receiver).destination(&mut shared.outbox(from), lane.kind, frame, len)?;
        shared.operations.active(receive)?.room(offset, len)
    }

    pub fn poll_send(&mut self, out: &mut Writer<impl Links>) -> Step {
        self.sender.poll_send(out)
    }

    pub fn on_peer_lost(&mut self, out: &mut Outbox) {
        self.sender.forget(out.to);
        self.receiver.on_peer_lost(out);
    }

    /// Drops what is left of a lost peer, none of whose whole messages waits.
    pub fn forget(&mut self, out: &mut Outbox) {
        self.receiver.unexpected.decline_waiting_sends(out);
        self.sender.forget(out.to);
        self.receiver.pulls.forget(out.to);
    }

    /// Adds all sends and receives.
    pub fn snapshot(&mut self, shared: &Shared, snapshot: &mut Snapshot) {
        let started = shared.operations.iter().filter_map(|operation| {
            let peer = &shared.peers[operation.peer?];
            let pending =
                sender::describe(operation, peer).or_else(|| Receiver::describe(operation, peer));
            Some((pending?, operation.token))
        });
        snapshot.pending.extend(started);
        snapshot
            .pending
            .extend(self.receiver.describe_posted(shared));
    }

    pub fn has_work(&self, peer: Endpoint) -> bool {
        self.sender.has_queued(peer) || self.receiver.pulls.has_work(peer)
    }

    /// Notes that some time has passed, in which a peer may have left its part of a rendezvous undone.
    pub fn check_for_stalls(&mut self, peer: Endpoint) {
        self.sender.pushes.check_for_stall(peer);
        self.receiver.pulls.check_for_stall(peer);
    }
}
