//! The table of peers, with the lists of those that are busy, watched or gone.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::operation::Operations;
use super::outbox::{Outbox, Peer};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// Most peers are soon sent to or heard from, so a watch opens a path only after this long.
const WATCH_AFTER: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(in crate::proto) struct Peers {
    table: Vec<Peer>,
    /// A name may pass from a worker that has ended to a new one, which has another key.
    by_identity: FxHashMap<(u64, [u8; 16]), Endpoint>,
    /// The latest worker of each name.
    by_name: FxHashMap<u64, Endpoint>,
    /// Peers with something to send or copy.
    busy: Vec<Endpoint>,
    has_lost_any: bool,
    /// Peers whose path has closed, which the caller has yet to ask for.
    newly_failed: VecDeque<Endpoint>,
    /// Peers whose path has closed, which the link has yet to learn.
    severed: Vec<Endpoint>,
    /// Peers that are waited for, and when to open a path to each.
    unwatched: VecDeque<(Endpoint, Option<Instant>)>,
}

impl Peers {
    fn add(&mut self, address: Address) -> Endpoint {
        let identity = (address.name, address.key);
        *self.by_identity.entry(identity).or_insert_with(|| {
            let endpoint = Endpoint(self.table.len() as u32);
            self.by_name.insert(address.name, endpoint);
            self.table.push(Peer::new(address));
            endpoint
        })
    }

    pub fn find(&self, name: u64) -> Option<Endpoint> {
        self.by_name.get(&name).copied()
    }

    pub fn get(&self, peer: Endpoint) -> Option<&Peer> {
        self.table.get(peer.index())
    }

    pub fn endpoints(&self) -> impl ExactSizeIterator<Item = Endpoint> + use<> {
        (0..self.table.len() as u32).map(Endpoint)
    }

    #[inline(always)]
    pub fn busy(&self) -> &[Endpoint] {
        &self.busy
    }

    /// Takes an entry out of [`Peers::busy`], and puts the last in its place.
    pub fn retire_busy(&mut self, index: usize) {
        let peer = self.busy.swap_remove(index);
        self[peer].is_busy = false;
    }

    #[inline(always)]
    pub fn has_lost_any(&self) -> bool {
        self.has_lost_any
    }

    /// Notes that no further frame will come from the peer. Returns whether that is news.
    /// If so, the caller must close the path.
    pub fn mark_lost(&mut self, peer: Endpoint) -> bool {
        let is_news = !std::mem::replace(&mut self[peer].is_lost, true);
        if is_news {
            self[peer].orders = Default::default();
            self.has_lost_any = true;
        }
        is_news
    }

    /// The name of a peer whose path has closed, and why. Each is given once.
    pub fn next_failed(&mut self) -> Option<(u64, Error)> {
        let peer = &self.table[self.newly_failed.pop_front()?.index()];
        Some((peer.address().name, peer.failure()?.clone()))
    }

    #[inline]
    pub fn next_severed(&mut self) -> Option<Endpoint> {
        self.severed.pop()
    }

    pub fn watch(&mut self, peer: Endpoint) {
        if self[peer].is_unopened() {
            self.unwatched.push_back((peer, None));
        }
    }

    /// A watched peer that has had its time to open a path by itself.
    pub fn next_unwatched(&mut self, now: Instant) -> Option<Endpoint> {
        let fresh = (self.unwatched.iter_mut().rev()).take_while(|(_, due)| due.is_none());
        fresh.for_each(|(_, due)| *due = Some(now + WATCH_AFTER));
        let is_due = self.unwatched.front()?.1 <= Some(now);
        Some(is_due.then(|| self.unwatched.pop_front())??.0)
    }
}

impl Index<Endpoint> for Peers {
    type Output = Peer;

    #[inline(always)]
    fn index(&self, peer: Endpoint) -> &Peer {
        &self.table[peer.index()]
    }
}

impl IndexMut<Endpoint> for Peers {
    #[inline(always)]
    fn index_mut(&mut self, peer: Endpoint) -> &mut Peer {
        &mut self.table[peer.index()]
    }
}

/// What a protocol borrows for a call that may concern any peer.
#[derive(Default)]
pub(in crate::proto) struct Shared {
    pub peers: Peers,
    pub operations: Operations,
}

impl Shared {
    /// The endpoint of the worker at `address`, which may be known already.
    pub fn add_peer(&mut self, address: Address) -> Endpoint {
        let (known, name) = (self.peers.table.len(), address.name);
        let peer = self.peers.add(address);
        if peer.index() == known {
            self.operations.observe(|observer| observer.met(peer, name));
        }
        peer
    }

    #[inline(always)]
    pub fn outbox(&mut self, to: Endpoint) -> Outbox<'_> {
        self.writer(to, ())
    }

    #[inline(always)]
    pub fn writer<Lanes>(&mut self, to: Endpoint, lanes: Lanes) -> Outbox<'_, Lanes> {
        Outbox {
            to,
            peer: &mut self.peers.table[to.index()],
            operations: &mut self.operations,
            lanes,
            busy: &mut self.peers.busy,
        }
    }

    /// Ends the operations that need a frame to reach the peer. The protocols' queues are left to
    /// the caller.
    pub fn close_path(&mut self, to: Endpoint, error: &Error) {
        if self.peers[to].failure().is_none() {
            self.peers.newly_failed.push_back(to);
        }
        self.peers.severed.push(to);
        self.outbox(to).close(error);
    }
}
