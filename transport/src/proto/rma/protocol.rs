//! The regions and scopes of this worker, and the accesses to and from all peers.

use std::sync::Arc;

use rucx_params::LinkKind;

use super::frame::{Access, Frame, Place};
use super::origin::{Origin, ScopedAccess};
use super::regions::Regions;
use super::scope::{Observer, Scope, ScopeId, Targets};
use super::target::Target;
use crate::datatype::{Block, Buffer, Destination};
use crate::link::Links;
use crate::memory::MappedRange;
use crate::proto::frame::{Handled, Payload};
use crate::proto::peer::{Operation, Operations, Outbox, Shared, Stage, Step, Turn, Writer};
use crate::types::completion::Status;
use crate::types::endpoint::{Endpoint, EndpointMap};
use crate::types::envelope::Message;
use crate::types::error::Error;
use crate::types::slab::{Slab, SlabKey};

#[derive(Default)]
struct Accesses {
    origin: Origin,
    target: Target,
    turn: Turn,
}

#[derive(Default)]
pub(in crate::proto) struct Rma {
    regions: Regions,
    scopes: Slab<Scope>,
    peers: EndpointMap<Accesses>,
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
            Frame::Ack { number, withheld } => {
                origin.on_ack(out, number, withheld, payload.unplaced())?
            }
        }
        origin.retire_replies(out, &mut self.scopes);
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
            std::mem::take(&mut peer.origin).abandon(out, &mut self.scopes, error);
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
                self.regions.writable(place.region)?.room(place.offset, len)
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

    pub fn register(&mut self, range: MappedRange) -> SlabKey {
        self.regions.insert(range)
    }

    pub fn register_as(&mut self, id: SlabKey, range: MappedRange, is_writable: bool) -> bool {
        self.regions.insert_as(id, range, is_writable)
    }

    /// Drops what is left of a lost peer.
    pub fn forget(&mut self, peer: Endpoint) {
        self.peers.remove(peer);
        for scope in Vec::from_iter(self.scopes.iter().map(|(key, _)| key)) {
            self.scopes[scope].forget(peer);
        }
    }

    pub fn deregister(&mut self, region: SlabKey) -> bool {
        self.regions.remove(region).is_some()
    }

    pub fn open_scope(&mut self) -> ScopeId {
        ScopeId(self.scopes.insert(Scope::default()))
    }

    pub fn close_scope(&mut self, scope: ScopeId) {
        self.scopes.remove(scope.0);
    }

    pub fn reported_failures(&self, scope: ScopeId) -> u64 {
        self.scopes[scope.0].reported_failures()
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
        let is_sent = self
            .peers
            .at(out.to)
            .origin
            .try_put(out, scope, place, from);
        if is_sent {
            self.scopes[scope.0].note_access(out.to);
        }
        is_sent
    }

    /// Whether a put by RDMA had better go from a copy, with no request.
    pub fn copies_put(&mut self, to: Endpoint, len: usize) -> bool {
        self.peers.at(to).origin.copies_put(len)
    }

    pub fn start(
        &mut self,
        out: &mut Outbox,
        scoped: ScopedAccess,
        local: Buffer,
    ) -> Result<SlabKey, Error> {
        let operation = out.start(Operation::moving(Stage::Accessing, local, out.to))?;
        self.scopes[scoped.scope.0].note_access(out.to);
        self.peers.at(out.to).origin.enqueue(operation, scoped);
        Ok(operation)
    }

    /// Queues a flush for each peer that the scope awaits, or `only` for one. With none, the error is
    /// how it ends at once.
    pub fn start_flush(
        &mut self,
        shared: &mut Shared,
        scope: ScopeId,
        only: Option<Endpoint>,
        observer: &Arc<Observer>,
    ) -> Result<(SlabKey, Targets), Status> {
        let state = &mut self.scopes[scope.0];
        let targets = state.targets(&mut shared.operations, only, |to| {
            // An earlier flush may have its reply while a lane still holds the buffer of a put.
            shared.peers[to].is_departing()
                || (self.peers.get(to)).is_some_and(|peer| peer.origin.needs_flush())
        });
        if targets.is_empty() {
            let failure = state.take_failure(observer);
            return Err(failure.map_or(Status::Done(Message::default()), Status::Failed));
        }
        let flush = state.add_flush(&mut shared.operations, observer, &targets);
        for &to in &targets {
            let (access, remote) = (Access::Flush, None);
            (self.peers.at(to).origin).enqueue(
                flush,
                ScopedAccess {
                    scope,
                    access,
                    remote,
                },
            );
            shared.outbox(to).mark_queued();
        }
        Ok((flush, targets))
    }
}
