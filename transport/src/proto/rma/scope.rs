//! A scope: which peers its flushes wait for, and how they tell of accesses that failed with no
//! request left to say so.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::datatype::Buffer;
use crate::proto::peer::{Operation, Operations, Stage};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

/// Names one of an engine's scopes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ScopeId(pub(super) SlabKey);

/// Someone who flushes a scope, as the number of its failures that it has been told of. The engine's
/// lock guards it.
#[derive(Default)]
pub(crate) struct Observer(AtomicU64);

impl Observer {
    pub fn new(heard: u64) -> Self {
        Self(AtomicU64::new(heard))
    }
}

/// The peers that one flush waits for.
pub(in crate::proto) type Targets = SmallVec<[Endpoint; 4]>;

#[derive(Default)]
pub(super) struct Scope {
    /// The peers that its accesses went to, each with the latest flush if no access has followed that.
    peers: FxHashMap<Endpoint, Option<SlabKey>>,
    /// The peer of the last access, if no flush has begun since. It spares a run of puts the table.
    latest: Option<Endpoint>,
    /// How many failures there have been, and the last.
    failures: u64,
    last_failure: Option<Error>,
    /// How many of them some flush has told of.
    reported: u64,
    /// Those that have ended may stay until the list is full.
    flushes: Vec<(SlabKey, Arc<Observer>)>,
}

impl Scope {
    #[inline]
    pub fn note_access(&mut self, to: Endpoint) {
        if self.latest.replace(to) != Some(to) {
            self.peers.insert(to, None);
        }
    }

    pub fn forget(&mut self, peer: Endpoint) {
        self.peers.remove(&peer);
        self.latest = None;
    }

    pub fn reported_failures(&self) -> u64 {
        self.reported
    }

    /// Whether an access went to the peer that no flush has completed.
    pub fn awaits(&self, peer: Endpoint, operations: &mut Operations) -> bool {
        (self.peers.get(&peer))
            .is_some_and(|flush| flush.is_none_or(|flush| operations.active(flush).is_some()))
    }

    /// The peers that it awaits, or `only` that one. It forgets those where no access of any scope
    /// `is_under_way`.
    pub fn targets(
        &mut self,
        operations: &mut Operations,
        only: Option<Endpoint>,
        is_under_way: impl Fn(Endpoint) -> bool,
    ) -> Targets {
        self.latest = None;
        let mut targets: Targets = match only {
            Some(peer) => [peer].into_iter().collect(),
            None => self.peers.keys().copied().collect(),
        };
        targets.retain(|&mut peer| {
            let is_awaited = self.awaits(peer, operations) && is_under_way(peer);
            if !is_awaited {
                self.peers.remove(&peer);
            }
            is_awaited
        });
        targets
    }

    /// The last failure, unless `observer` has heard of it. From now on it has.
    pub fn take_failure(&mut self, observer: &Observer) -> Option<Box<Error>> {
        if observer.0.load(Relaxed) >= self.failures {
            return None;
        }
        observer.0.store(self.failures, Relaxed);
        self.reported = self.failures;
        self.last_failure.clone().map(Box::new)
    }

    /// Makes a flush that ends when each of `targets` has settled it once.
    pub fn add_flush(
        &mut self,
        operations: &mut Operations,
        observer: &Arc<Observer>,
        targets: &[Endpoint],
    ) -> SlabKey {
        let flush = operations.insert(Operation {
            outstanding: targets.len(),
            failure: self.take_failure(observer),
            ..Operation::new(Stage::Accessing, Buffer::empty(), None)
        });
        (self.peers).extend(targets.iter().map(|&peer| (peer, Some(flush))));
        if self.flushes.len() == self.flushes.capacity() {
            (self.flushes).retain(|&(flush, _)| operations.active(flush).is_some());
            self.flushes.reserve(self.flushes.len());
        }
        self.flushes.push((flush, observer.clone()));
        flush
    }

    /// Fails those of its flushes that are `waiting` for a peer, and every other observer's next one.
    /// Each still waits for the other peers, which may be writing the buffers of gets.
    pub fn fail(
        &mut self,
        operations: &mut Operations,
        waiting: impl Iterator<Item = SlabKey>,
        error: Error,
    ) {
        self.failures += 1;
        let waiting: FxHashSet<_> = waiting.map(SlabKey::to_bits).collect();
        for (flush, observer) in &self.flushes {
            if waiting.contains(&flush.to_bits())
                && let Some(operation) = operations.active(*flush)
            {
                (operation.failure).get_or_insert_with(|| Box::new(error.clone()));
                self.reported = self.failures;
                // An earlier failure that this flush did not cover is left for the next.
                if observer.0.load(Relaxed) == self.failures - 1 {
                    observer.0.store(self.failures, Relaxed);
                }
            }
        }
        self.last_failure = Some(error);
    }
}
