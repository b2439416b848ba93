//! The ends of requests, and what is known of those under way.

use super::progress::Engine;
use crate::link::Links;
use crate::proto::snapshot::Snapshot;
use crate::types::completion::{Request, Status, Token};
use crate::types::statistics::{Choice, Stats};

impl<L: Links> Engine<L> {
    /// `None` once the request has been released or its completion queued.
    #[cfg(test)]
    pub fn status(&self, request: Request) -> Option<Status> {
        self.inner.shared.operations.status(request.0)
    }

    /// Forgets a request that has ended, and returns how it ended.
    #[cfg(any(test, fuzzing))]
    pub fn release(&mut self, request: Request) -> Option<Status> {
        self.inner.shared.operations.release(request.0)
    }

    pub fn detach(&mut self, request: Request) {
        self.inner.shared.operations.detach(request.0);
    }

    #[inline(always)]
    pub fn has_completions(&self) -> bool {
        self.inner.shared.operations.completion_count() > 0
    }

    /// The next request with a token that has ended.
    #[inline(always)]
    pub fn next_completion(&mut self) -> Option<(Token, Status)> {
        self.inner.shared.operations.next_completion()
    }

    /// Queues the completion of something that is none of the engine's operations.
    pub fn complete(&mut self, token: Token, status: Status) {
        self.inner.shared.operations.complete(token, status);
    }

    pub fn completion_count(&self) -> usize {
        self.inner.shared.operations.completion_count()
    }

    pub fn stats(&self) -> &Stats {
        &self.inner.shared.operations.stats
    }

    pub fn choices(&self) -> impl Iterator<Item = Choice> {
        self.inner.tag.receiver.pulls.choices()
    }

    pub fn snapshot(&mut self) -> Snapshot {
        Snapshot {
            unreceived: (self.inner.tag.receiver.unexpected).describe_all(&self.inner.shared.peers),
            ..self.snapshot_of_operations()
        }
    }

    pub fn snapshot_of_operations(&mut self) -> Snapshot {
        let (mut snapshot, inner) = (Snapshot::default(), &mut self.inner);
        inner.tag.snapshot(&inner.shared, &mut snapshot);
        for to in inner.shared.peers.endpoints() {
            let (peer, is_delivered) = (&inner.shared.peers[to], self.lanes.is_delivered_to(to));
            let is_owed = peer.is_busy() || inner.rma.awaits_target(to) || !is_delivered;
            if is_owed && peer.failure().is_none() {
                snapshot.lagging.push(peer.address().name);
            }
        }
        snapshot
    }
}
