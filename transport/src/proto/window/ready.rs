//! The channels that may have something to send.

use std::collections::VecDeque;

use super::state::Channel;
use crate::proto::peer::Shared;
use crate::types::endpoint::{Endpoint, EndpointMap};
use crate::types::slab::SlabKey;

/// A channel is listed if it is in either place.
#[derive(Default)]
pub(super) struct Ready {
    /// One that is kept out of the queues until the next poll. In a short round trip it is empty again by then.
    fresh: Option<(Endpoint, SlabKey)>,
    queues: EndpointMap<VecDeque<SlabKey>>,
}

impl Ready {
    /// Has the engine serve the channel, whose key that is, unless its peer is lost.
    #[inline(always)]
    pub fn list(&mut self, key: SlabKey, channel: &mut Channel, shared: &mut Shared) {
        let mut out = shared.outbox(channel.peer);
        if !channel.is_listed && out.peer.failure().is_none() {
            channel.is_listed = true;
            out.mark_busy();
            if let Some((peer, key)) = self.fresh.replace((channel.peer, key)) {
                self.enqueue(peer, key);
            }
        }
    }

    #[inline(never)]
    pub fn enqueue(&mut self, peer: Endpoint, key: SlabKey) {
        self.queues.at(peer).push_back(key);
    }

    /// The caller enqueues it, or notes that it is not listed.
    #[inline(always)]
    pub fn take_fresh(&mut self) -> Option<(Endpoint, SlabKey)> {
        self.fresh.take()
    }

    #[inline]
    pub fn has_any(&self, to: Endpoint) -> bool {
        self.fresh.is_some_and(|(peer, _)| peer == to)
            || self.queues.get(to).is_some_and(|queue| !queue.is_empty())
    }

    /// All the peer's, in their turns.
    #[inline]
    pub fn of(&mut self, to: Endpoint) -> &mut VecDeque<SlabKey> {
        let (fresh, queue) = (
            self.fresh.take_if(|&mut (peer, _)| peer == to),
            self.queues.at(to),
        );
        queue.extend(fresh.map(|(_, key)| key));
        queue
    }
}
