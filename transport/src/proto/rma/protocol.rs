//! The regions of this worker, and the accesses to and from all peers.

use std::sync::Arc;

use rucx_params::LinkKind;

use super::flush::{Flushes, Observer};
use super::frame::{Access, Frame, Place};
use super::origin::{Origin, may_transfer};
use super::target::Target;
use crate::datatype::{Block, Buffer, Destination};
use crate::link::Links;
use crate::memory::{MappedRange, RemoteKey};
use crate::proto::frame::{Handled, Payload};
use crate::proto::peer::{
    Operation, Operations, Outbox, PerPeer, Shared, Stage, Step, Turn, Writer,
};
use crate::proto::select::{Data, LONGEST_COPIED_PUT};
use crate::types::completion::Status;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::slab::{Slab, SlabKey};

const MAX_COPIES: usize = 1024;

#[derive(Default)]
struct Accesses {
    origin: Origin,
    target: Target,
    turn: Turn,
    /// Whether the peer is in [`Rma::accessed`].
    is_listed: bool,
    /// Whether one of its regions is reached by frames, and whether one is mapped.
    paths: [bool; 2],
}

#[derive(Default)]
pub(in crate::proto) struct Rma {
    pub regions: Slab<MappedRange>,
    peers: PerPeer<Accesses>,
    /// Peers whose accesses may need a flush.
    accessed: Vec<Endpoint>,
    flushes: Flushes,
}

impl Rma {
    pub fn on_frame(
        &mut self,
        out: &mut Outbox,
        link: LinkKind,
        frame: Frame,
        payload: Payload,
    ) -> Handled {
        let Accesses { origin, target, .. } = self.peers.at(out.to);
        match frame {
            Frame::Access(access) => {
                return target.serve(out, &self.regions, link, access, payload);
            }
            Frame::Fetched { number, offset } => origin.on_fetched(out, number, offset, payload)?,
            Frame::Ack { number, withheld } => origin.on_ack(out, number, withheld)?,
        }
        origin.retire_replies(out, &mut self.flushes);
        Ok(())
    }

    pub fn poll_send(&mut self, out: &mut Writer<impl Links>) -> Step {
        let Some(peer) = self.peers.get_mut(out.to) else {
            return Step::Idle;
        };
        peer.turn.take(2, |queue| match queue {
            0 => peer.origin.poll_send(out),
            _ => peer.target.poll_send(out, &self.regions),
        })
    }

    pub fn on_peer_lost(&mut self, out: &mut Outbox, error: &Error) {
        if let Some(peer) = self.peers.get_mut(out.to) {
            peer.target = Target::default();
            std::mem::take(&mut peer.origin).abandon(out, &mut self.flushes, error);
        }
    }

    /// Where the `len` bytes of a frame's payload may be received in place.
    pub fn destination<'a>(
        &'a mut self,
        operations: &'a mut Operations,
        from: Endpoint,
        frame: &Frame,
        len: usize,
    ) -> Option<Destination<'a>> {
        match *frame {
            Frame::Access(Access::Put(place)) => {
                self.regions.get(place.region)?.room(place.offset, len)
            }
            Frame::Fetched { number, offset } => {
                let get = self.peers.get_mut(from)?.origin.awaiting(number)?;
                operations.active(get)?.room(offset, len)
            }
            _ => None,
        }
    }

    pub fn on_transfer(&mut self, out: &mut Outbox, operation: SlabKey, is_whole: bool) {
        (self.peers.at(out.to).origin).on_transfer(out, operation, is_whole);
    }

    pub fn has_queued(&self, to: Endpoint) -> bool {
        (self.peers.get(to))
            .is_some_and(|peer| peer.origin.has_queued() || peer.target.has_queued())
    }

    pub fn has_work(&self, to: Endpoint) -> bool {
        self.has_queued(to) || (self.peers.get(to)).is_some_and(|peer| peer.origin.has_transfers())
    }

    /// Whether an access cannot end until the target, or its adapter, has done its part.
    pub fn awaits_target(&self, to: Endpoint) -> bool {
        (self.peers.get(to)).is_some_and(|peer| peer.origin.awaits_target())
    }

    pub fn note_path(&mut self, owner: Endpoint, is_mapped: bool) -> bool {
        let paths = &mut self.peers.at(owner).paths;
        paths[usize::from(is_mapped)] = true;
        *paths == [true; 2]
    }

    /// The accesses to a peer that the next flush is to cover.
    #[inline(always)]
    fn origin(&mut self, to: Endpoint) -> &mut Origin {
        let peer = self.peers.at(to);
        if !std::mem::replace(&mut peer.is_listed, true) {
            self.accessed.push(to);
        }
        &mut peer.origin
    }

    /// Sends a short put if that can be done at once, by a frame.
    #[inline]
    pub fn try_put(
        &mut self,
        out: &mut Writer<impl Links>,
        place: Place,
        remote: Option<RemoteKey>,
        from: Block,
    ) -> bool {
        !may_transfer(out, Access::Put(place), Data::of(&from.into()), remote)
            && self.origin(out.to).try_put(out, place, from)
    }

    /// Whether a put goes by RDMA from a copy, so that its caller need not wait for the peer's adapter.
    pub fn copies_put(
        &mut self,
        out: &mut Writer<impl Links>,
        place: Place,
        remote: Option<RemoteKey>,
        from: Block,
    ) -> bool {
        from.len() <= LONGEST_COPIED_PUT
            && self.origin(out.to).backlog() < MAX_COPIES
            && may_transfer(out, Access::Put(place), Data::of(&from.into()), remote)
    }

    pub fn start(
        &mut self,
        out: &mut Outbox,
        access: Access,
        remote: Option<RemoteKey>,
        local: Buffer,
    ) -> Result<SlabKey, Error> {
        let operation = out.start(Operation::moving(Stage::Accessing, local, out.to))?;
        self.origin(out.to).enqueue(operation, access, remote);
        Ok(operation)
    }

    /// Queues a flush for each of [`Rma::accessed`]. With none, the error is how it ends at once.
    pub fn start_flush(
        &mut self,
        shared: &mut Shared,
        observer: &Arc<Observer>,
    ) -> Result<SlabKey, Status> {
        self.accessed.retain(|&to| {
            let peer = self.peers.at(to);
            // An earlier flush may have its reply while a lane still holds the buffer of a put.
            peer.is_listed = peer.origin.needs_flush() || shared.peers[to].is_departing();
            peer.is_listed
        });
        let flush = (self.flushes).start(&mut shared.operations, observer, self.accessed.len())?;
        for &to in &self.accessed {
            self.peers.at(to).origin.enqueue(flush, Access::Flush, None);
            shared.outbox(to).mark_queued();
        }
        Ok(flush)
    }

    pub fn accessed(&self) -> &[Endpoint] {
        &self.accessed
    }

    pub fn reported_failures(&self) -> u64 {
        self.flushes.reported
    }
}
