//! The table of peers, with the lists of those that are busy, watched or gone.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::time::{Duration, Instant};

use rucx_params::LinkKind;
use rustc_hash::FxHashMap;

use super::closed::ClosedConnections;
use super::farewell::Farewell;
use super::operation::Operations;
use super::outbox::{Outbox, Peer};
use crate::types::address::{Address, ConnectionId};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// Most peers are soon sent to or heard from, so a watch opens a path only after this long.
const WATCH_AFTER: Duration = Duration::from_millis(250);

/// A name may pass from a worker that has ended to a new one, which has another key.
type Identity = (Option<(u64, [u8; 16])>, ConnectionId);

/// A dedicated connection is known before its worker is.
fn identity_of(address: &Address) -> Identity {
    let connection = address.connection;
    (
        connection.is_shared().then(|| address.identity()),
        connection,
    )
}

#[derive(Default)]
pub(in crate::proto) struct Peers {
    table: Vec<Peer>,
    /// Endpoints whose peers have been forgotten.
    free: Vec<Endpoint>,
    by_identity: FxHashMap<Identity, Endpoint>,
    /// The latest shared connection to each name.
    by_name: FxHashMap<u64, Endpoint>,
    by_serial: FxHashMap<u32, Endpoint>,
    next_serial: u32,
    /// Stands for all peers that have been forgotten.
    forgotten: Option<Endpoint>,
    /// Present if lost peers are forgotten.
    closed: Option<ClosedConnections>,
    /// What has happened to connections, which the engine has yet to act on.
    pub news: Vec<(Endpoint, News)>,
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

#[derive(Clone, Copy)]
pub(in crate::proto) enum News {
    /// Its last frame has come over that link.
    Farewell(LinkKind, Farewell),
    /// It has connected, but this end of its connection is gone.
    Unwelcome,
    /// It is lost, and no link will name it again.
    Retired,
}

impl Peers {
    fn add(&mut self, address: Address) -> Endpoint {
        while self.next_serial == u32::MAX || self.by_serial.contains_key(&self.next_serial) {
            self.next_serial = self.next_serial.wrapping_add(1);
        }
        let (endpoint, serial) = (self.free_endpoint(), self.next_serial);
        self.next_serial += 1;
        self.by_serial.insert(serial, endpoint);
        self.by_identity.insert(identity_of(&address), endpoint);
        self[endpoint] = Peer::new(address, serial);
        endpoint
    }

    fn free_endpoint(&mut self) -> Endpoint {
        self.free.pop().unwrap_or_else(|| {
            self.table.push(Peer::vacant());
            Endpoint(self.table.len() as u32 - 1)
        })
    }

    /// Adds a peer whose address a listener has yet to tell.
    pub fn add_dialled(&mut self, label: String, connection: ConnectionId) -> Endpoint {
        let peer = self.add(Address::unknown(label, connection));
        self[peer].await_address();
        peer
    }

    /// The number for a new shared connection to the worker of that name.
    pub fn next_shared(&self, name: u64) -> ConnectionId {
        let after_latest = self
            .find(name)
            .map(|latest| self[latest].address().connection.next());
        let unused = self.closed.as_ref().map(|closed| closed.next_for(name));
        after_latest.max(unused).unwrap_or_default()
    }

    pub fn with_serial(&self, serial: u32) -> Option<Endpoint> {
        self.by_serial.get(&serial).copied()
    }

    /// A peer that is lost from the start.
    pub fn forgotten(&mut self) -> Endpoint {
        self.has_lost_any = true;
        let endpoint = self.forgotten.unwrap_or_else(|| self.free_endpoint());
        *self.forgotten.insert(endpoint)
    }

    /// How many have not been forgotten.
    pub fn count(&self) -> usize {
        self.by_serial.len()
    }

    pub fn note_farewell(&mut self, peer: Endpoint, link: LinkKind, farewell: Farewell) {
        if self[peer].farewell.replace(farewell).is_none() {
            self.news.push((peer, News::Farewell(link, farewell)));
        }
    }

    /// Ends the connection of a lost peer, if those are forgotten. Whoever comes in its name is another peer.
    pub fn retire(&mut self, endpoint: Endpoint) {
        let (peer, Some(closed)) = (&self.table[endpoint.index()], &mut self.closed) else {
            return;
        };
        let address = peer.address();
        self.by_identity.remove(&identity_of(address));
        if address.connection.is_shared() {
            closed.add(address.name, address.connection);
        }
        self.news.push((endpoint, News::Retired));
    }

    /// Frees the endpoint of a retired peer that is not busy.
    pub fn forget(&mut self, endpoint: Endpoint) {
        let peer = std::mem::replace(&mut self[endpoint], Peer::vacant());
        if self.find(peer.address().name) == Some(endpoint) {
            self.by_name.remove(&peer.address().name);
        }
        self.by_serial.remove(&peer.serial);
        self.unwatched.retain(|&(watched, _)| watched != endpoint);
        self.free.push(endpoint);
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
pub(in crate::proto) struct Shared {
    pub peers: Peers,
    pub operations: Operations,
}

impl Shared {
    pub fn new(forgets_peers: bool) -> Self {
        let peers = Peers {
            closed: forgets_peers.then(ClosedConnections::default),
            ..Peers::default()
        };
        let operations = Operations::default();
        Self { peers, operations }
    }

    /// The endpoint of the connection in `address`, which may be known already.
    pub fn add_peer(&mut self, address: Address) -> Endpoint {
        if let Some(&known) = self.peers.by_identity.get(&identity_of(&address)) {
            self.peers[known].learn_address(address);
            return known;
        }
        let (name, connection, latest) = (
            address.name,
            address.connection,
            self.peers.find(address.name),
        );
        let peer = self.peers.add(address);
        if connection.is_shared()
            && latest.is_none_or(|latest| self.peers[latest].address().connection <= connection)
        {
            self.peers.by_name.insert(name, peer);
        }
        self.operations.observe(|observer| observer.met(peer, name));
        peer
    }

    /// As [`Shared::add_peer`], for one that has connected. It counts as lost if this end of its connection is gone.
    pub fn admit(&mut self, address: Address) -> Endpoint {
        let is_over = |closed: &ClosedConnections| {
            !address.connection.is_shared() || address.connection < closed.next_for(address.name)
        };
        let is_known = self.peers.by_identity.contains_key(&identity_of(&address));
        if is_known || !self.peers.closed.as_ref().is_some_and(is_over) {
            return self.add_peer(address);
        }
        let peer = self.peers.add(address);
        self.peers.mark_lost(peer);
        self.peers[peer].shut();
        self.peers.news.push((peer, News::Unwelcome));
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
        if self.peers[to].failure().is_none() && self.peers.closed.is_none() {
            self.peers.newly_failed.push_back(to);
        }
        self.peers.severed.push(to);
        self.outbox(to).close(error);
    }
}
