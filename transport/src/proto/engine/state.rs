//! The connections that are being flushed, closed or forgotten.

use std::collections::VecDeque;

use crate::types::completion::Status;
use crate::types::endpoint::Endpoint;
use crate::types::slab::SlabKey;

/// Retired peers that get a look in each turn of the links' timers.
const LOOKS_PER_TURN: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// With nothing under way it only tells that the peer is still there.
    Flush,
    /// A flush that has operations to wait for, after which the peer may well close.
    Drain,
    Close,
    /// The farewell has been queued, and must arrive.
    Leave,
}

impl Goal {
    pub fn closes(self) -> bool {
        matches!(self, Self::Close | Self::Leave)
    }
}

/// A flush or close of one endpoint.
pub(super) struct Flush {
    pub peer: Endpoint,
    pub goal: Goal,
    /// Absent if nobody waits for it.
    pub request: Option<SlabKey>,
    /// The operations that it waits for. Some may have ended.
    pub earlier: Vec<SlabKey>,
    /// That of the first of them that has failed.
    pub failure: Option<Status>,
}

#[derive(Default)]
pub(super) struct Connections {
    pub flushes: Vec<Flush>,
    /// Peers that are forgotten once nothing refers to them. Nothing tells when that is, so they get looks in turn.
    pub retired: VecDeque<Endpoint>,
    pub looks: usize,
}

impl Connections {
    /// Whether a review would do nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.flushes.is_empty() && self.looks == 0
    }

    pub fn allow_looks(&mut self) {
        self.looks = self.retired.len().min(self.looks + LOOKS_PER_TURN);
    }

    /// Each brings more looks than its own, so that the list shrinks however fast peers go.
    pub fn add_retired(&mut self, peer: Endpoint) {
        self.retired.push_back(peer);
        self.looks = self.retired.len().min(self.looks + 4);
    }
}
