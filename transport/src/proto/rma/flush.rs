//! Flushes, and how they tell of accesses that failed with no request left to say so.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashSet;

use crate::datatype::Buffer;
use crate::proto::peer::{Operation, Operations, Stage};
use crate::types::completion::Status;
use crate::types::envelope::Message;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

/// Someone who flushes, as the number of failures that it has been told of. The engine's lock guards it.
#[derive(Default)]
pub(crate) struct Observer(AtomicU64);

impl Observer {
    pub fn new(heard: u64) -> Self {
        Self(AtomicU64::new(heard))
    }
}

#[derive(Default)]
pub(super) struct Flushes {
    /// How many failures there have been, and the last.
    failures: u64,
    last_failure: Option<Error>,
    /// How many of them some flush has told of.
    pub reported: u64,
    /// Those that have ended may stay until the list is full.
    under_way: Vec<(SlabKey, Arc<Observer>)>,
}

impl Flushes {
    /// Makes a flush that waits for so many `peers`. With none, the error is how it ends at once.
    pub fn start(
        &mut self,
        operations: &mut Operations,
        observer: &Arc<Observer>,
        peers: usize,
    ) -> Result<SlabKey, Status> {
        let mut failure = None;
        if observer.0.load(Relaxed) < self.failures {
            observer.0.store(self.failures, Relaxed);
            self.reported = self.failures;
            failure = self.last_failure.clone().map(Box::new);
        }
        if peers == 0 {
            return Err(failure.map_or(Status::Done(Message::default()), Status::Failed));
        }
        let flush = operations.insert(Operation {
            outstanding: peers,
            failure,
            ..Operation::new(Stage::Accessing, Buffer::empty(), None)
        });
        if self.under_way.len() == self.under_way.capacity() {
            (self.under_way).retain(|&(flush, _)| operations.active(flush).is_some());
            self.under_way.reserve(self.under_way.len());
        }
        self.under_way.push((flush, observer.clone()));
        Ok(flush)
    }

    /// Fails the flushes that are `waiting` for a peer, and every other observer's next one. Each still
    /// waits for the other peers, which may be writing the buffers of gets.
    pub fn fail(
        &mut self,
        operations: &mut Operations,
        waiting: impl Iterator<Item = SlabKey>,
        error: Error,
    ) {
        self.failures += 1;
        let waiting: FxHashSet<_> = waiting.map(SlabKey::to_bits).collect();
        for (flush, observer) in &self.under_way {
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
