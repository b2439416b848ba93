//! Flushes, and how they tell of accesses that failed with no request left to say so.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashSet;

use super::Access;
use crate::datatype::Buffer;
use crate::link::Links;
use crate::proto::operation::{Operation, Stage};
use crate::proto::{Engine, State};
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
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
pub(in crate::proto) struct Flushes {
    /// How many failures there have been, and the last.
    failures: u64,
    last_failure: Option<Error>,
    /// How many of them some flush has told of.
    reported: u64,
    /// Those that have ended may stay until the list is full.
    under_way: Vec<(SlabKey, Arc<Observer>)>,
}

impl State {
    /// Fails the flushes that wait for the peer, and every other observer's next one. Each still
    /// waits for the other peers, which may be writing the buffers of gets.
    pub(super) fn fail_flushes(&mut self, peer: Endpoint, error: Error) {
        let flushes = &mut self.flushes;
        flushes.failures += 1;
        let waiting = self.peers[peer.index()].origin.flushes();
        let waiting: FxHashSet<_> = waiting.map(SlabKey::to_bits).collect();
        for (flush, observer) in &flushes.under_way {
            if waiting.contains(&flush.to_bits())
                && let Some(operation) = self.operations.active(*flush)
            {
                (operation.failure).get_or_insert_with(|| Box::new(error.clone()));
                flushes.reported = flushes.failures;
                // An earlier failure that this flush did not cover is left for the next.
                if observer.0.load(Relaxed) == flushes.failures - 1 {
                    observer.0.store(flushes.failures, Relaxed);
                }
            }
        }
        flushes.last_failure = Some(error);
    }
}

impl<L: Links> Engine<L> {
    /// How many failures some flush has told of.
    pub fn reported_access_failures(&self) -> u64 {
        self.state.flushes.reported
    }

    /// Ends when every access that was started before it is complete at both ends, or has failed. It
    /// fails if one did, unless that had a request to say so or `observer` has heard of it.
    pub fn flush_for(&mut self, observer: &Arc<Observer>, token: Option<Token>) -> Started {
        let State {
            accessed,
            peers,
            flushes,
            operations,
            ..
        } = &mut self.state;
        accessed.retain(|to| {
            let peer = &mut peers[to.index()];
            // An earlier flush may have its answer while a lane still holds the buffer of a put.
            peer.origin.is_listed = peer.origin.needs_flush() || !peer.departing.is_empty();
            peer.origin.is_listed
        });
        let mut failure = None;
        if observer.0.load(Relaxed) < flushes.failures {
            observer.0.store(flushes.failures, Relaxed);
            flushes.reported = flushes.failures;
            failure = flushes.last_failure.clone().map(Box::new);
        }
        if accessed.is_empty() {
            return Started::Finished(
                failure.map_or(Status::Done(Message::default()), Status::Failed),
            );
        }
        let flush = operations.insert(Operation {
            outstanding: accessed.len(),
            failure,
            ..Operation::new(Stage::Accessing, Buffer::empty(), None)
        });
        if flushes.under_way.len() == flushes.under_way.capacity() {
            (flushes.under_way).retain(|&(flush, _)| operations.active(flush).is_some());
            flushes.under_way.reserve(flushes.under_way.len());
        }
        flushes.under_way.push((flush, observer.clone()));
        for index in 0..self.state.accessed.len() {
            let to = self.state.accessed[index];
            self.state.queue_access(to, flush, Access::Flush, None);
            self.lanes.link.expect(to);
            self.send_queued(to);
        }
        self.state.operations.hand_over(flush, token)
    }
}
