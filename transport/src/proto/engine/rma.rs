//! The calls on regions and scopes.

use std::sync::Arc;

use super::progress::Engine;
use crate::datatype::{Block, Buffer};
use crate::link::{Links, Purpose};
use crate::memory::{MappedRange, MemoryHandle};
use crate::proto::rma::{Access, Observer, Place, ScopeId, ScopedAccess};
use crate::proto::select::Data;
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::types::slab::SlabKey;

impl<L: Links> Engine<L> {
    pub fn register(&mut self, range: MappedRange) -> SlabKey {
        self.inner.rma.register(range)
    }

    /// Registers memory under an id from [`SlabKey::foreign`]. False if that is taken.
    pub fn register_as(&mut self, id: SlabKey, range: MappedRange, is_writable: bool) -> bool {
        self.inner.rma.register_as(id, range, is_writable)
    }

    /// The engine touches the region's memory no more. Returns whether it was registered.
    pub fn deregister(&mut self, region: SlabKey) -> bool {
        self.inner.rma.deregister(region)
    }

    /// Lets peers' adapters reach memory, if the parameters allow that and the link can.
    pub fn pin(&mut self, purpose: Purpose) -> Option<MemoryHandle> {
        self.may_pin.then(|| self.lanes.link.pin(purpose))?
    }

    pub fn open_scope(&mut self) -> ScopeId {
        self.inner.rma.open_scope()
    }

    /// Its accesses go on, but no flush hears of their failure.
    pub fn close_scope(&mut self, scope: ScopeId) {
        self.inner.rma.close_scope(scope);
    }

    /// Sends a short put by a frame, if that can be done at once.
    #[inline]
    pub fn try_put(&mut self, to: Endpoint, scope: ScopeId, place: Place, from: Block) -> bool {
        let out = &mut self.inner.shared.writer(to, &mut self.lanes);
        self.inner.rma.try_put(out, scope, place, from)
    }

    /// As [`Engine::access`] for a put, which often needs no request.
    pub fn put(
        &mut self,
        to: Endpoint,
        put: ScopedAccess,
        from: Buffer,
        token: Option<Token>,
    ) -> Started {
        let out = &mut self.inner.shared.writer(to, &mut self.lanes);
        match (
            put.may_transfer(out, Data::of(&from)),
            put.access,
            from.block(0..from.len()),
        ) {
            (false, Access::Put(place), Some(block))
                if self.try_put(to, put.scope, place, block) => {}
            (true, ..) if self.inner.rma.copies_put(to, from.len()) => {
                match self.access(to, put, from.packed(), None) {
                    Started::Pending(request) => self.detach(request),
                    finished => return finished,
                }
            }
            _ => return self.access(to, put, from, token),
        }
        Started::Finished(Status::Done(Message::default()))
    }

    /// `local` holds a put's bytes, or takes what is fetched. An access that fetches nothing ends
    /// once it has left.
    pub fn access(
        &mut self,
        to: Endpoint,
        scoped: ScopedAccess,
        local: Buffer,
        token: Option<Token>,
    ) -> Started {
        let queued = (self.inner.rma).start(&mut self.inner.shared.outbox(to), scoped, local);
        // Another PE may be waiting for an atomic, as for a lock.
        if matches!(scoped.access, Access::Atomic { .. }) {
            self.send_queued(to);
        }
        self.launch(to, queued, token)
    }

    /// How many of a scope's failures some flush has told of.
    pub fn reported_access_failures(&self, scope: ScopeId) -> u64 {
        self.inner.rma.reported_failures(scope)
    }

    /// Ends when the scope's earlier accesses, or `only` those to one peer, are complete at both ends
    /// or have failed. It fails if any of the scope's has, unless that had a request to say so or
    /// `observer` has heard of it.
    pub fn flush(
        &mut self,
        scope: ScopeId,
        only: Option<Endpoint>,
        observer: &Arc<Observer>,
        token: Option<Token>,
    ) -> Started {
        let (flush, targets) =
            match (self.inner.rma).start_flush(&mut self.inner.shared, scope, only, observer) {
                Ok(queued) => queued,
                Err(status) => return Started::Finished(status),
            };
        for to in targets {
            self.lanes.link.expect(to);
            self.send_queued(to);
        }
        self.inner.shared.operations.hand_over(flush, token)
    }
}
