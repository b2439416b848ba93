//! What completes and orders accesses.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, fence};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::observers::Observers;
use crate::link::LinkSet;
use crate::proto::{Engine, ScopeId};
use crate::types::completion::{Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Message;
use crate::worker::Worker;

pub(super) fn done() -> Started {
    Started::Finished(Status::Done(Message::default()))
}

/// The accesses to the regions that were opened in it, by all threads. Its flushes wait only for the
/// peers that those went to, and tell only of their failures.
pub struct Scope {
    worker: Arc<Worker>,
    id: ScopeId,
    observers: Observers,
    /// Whether the first region of each peer is mapped.
    is_mapped: Mutex<FxHashMap<Endpoint, bool>>,
    /// Whether some peer is reached in several ways: by a mapping, by RDMA or by frames.
    has_mixed_paths: AtomicBool,
}

impl Scope {
    pub fn new(worker: &Arc<Worker>) -> Arc<Self> {
        Arc::new(Self {
            worker: worker.clone(),
            id: worker.lock().engine.open_scope(),
            observers: Observers::default(),
            is_mapped: Mutex::default(),
            has_mixed_paths: AtomicBool::new(false),
        })
    }

    pub fn worker(&self) -> &Arc<Worker> {
        &self.worker
    }

    pub(crate) fn id(&self) -> ScopeId {
        self.id
    }

    /// Notes how one of a peer's regions is reached. What RDMA cannot move goes by frames.
    pub(super) fn note_path(&self, owner: Endpoint, is_mapped: bool, has_rdma: bool) {
        if *self.is_mapped.lock().entry(owner).or_insert(is_mapped) != is_mapped || has_rdma {
            self.has_mixed_paths.store(true, Relaxed);
        }
    }

    /// Has `start` give the engine an access, after which the program owes the worker no other call.
    #[inline(always)]
    pub(super) fn start<R>(&self, start: impl FnOnce(&mut Engine<LinkSet>) -> R) -> R {
        self.worker.act_and_leave(|engine| {
            if self.worker.has_threads() {
                self.observers
                    .enrol(engine.reported_access_failures(self.id));
            }
            start(engine)
        })
    }

    /// Frames keep their order and so do stores, but a store or RDMA could overtake anything.
    pub fn needs_flush_to_fence(&self) -> bool {
        self.has_mixed_paths.load(Relaxed)
    }

    /// Once it is done, each peer sees the earlier puts and atomics before any later ones.
    pub fn fence(&self, token: Option<Token>) -> Started {
        if self.needs_flush_to_fence() {
            return self.flush_all(token);
        }
        fence(Release);
        done()
    }

    /// As [`Scope::flush_all`], but waits for no other peer.
    pub fn flush(&self, peer: Endpoint, token: Option<Token>) -> Started {
        self.start_flush(Some(peer), token)
    }

    /// Done once all earlier accesses are complete, here and at their targets. It fails if one has
    /// that had no request left to say so, and this thread has not heard of that.
    pub fn flush_all(&self, token: Option<Token>) -> Started {
        self.start_flush(None, token)
    }

    fn start_flush(&self, only: Option<Endpoint>, token: Option<Token>) -> Started {
        fence(SeqCst);
        self.observers.with(self.worker.has_threads(), |observer| {
            (self.worker).act(|engine| engine.flush(self.id, only, observer, token))
        })
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.worker.lock().engine.close_scope(self.id);
    }
}
