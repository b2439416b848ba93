//! The calls on peers that come and go, and forgetting those that have gone.

use std::net::SocketAddr;
use std::sync::Arc;

use super::progress::Engine;
use crate::link::Links;
use crate::proto::peer::{Farewell, News};
use crate::types::address::{Address, ConnectionId};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// While it lives, its endpoint names no other peer.
#[derive(Clone)]
pub(crate) struct Handle {
    pub peer: Endpoint,
    /// The source of its messages.
    pub serial: u32,
    _count: Arc<()>,
}

impl<L: Links> Engine<L> {
    pub fn handle_of(&mut self, peer: Endpoint) -> Handle {
        let record = &mut self.inner.shared.peers[peer];
        Handle {
            peer,
            serial: record.serial,
            _count: record.new_handle(),
        }
    }

    /// That of a peer which has been forgotten names a lost one.
    pub fn handle_with(&mut self, serial: u32) -> Handle {
        let peers = &mut self.inner.shared.peers;
        let peer = peers
            .with_serial(serial)
            .unwrap_or_else(|| peers.forgotten());
        Handle {
            serial,
            ..self.handle_of(peer)
        }
    }

    /// The shared connection to the worker of that name. One that has ended counts until all that it has
    /// brought is read, and for good if its worker has.
    pub fn shared_connection(&self, name: u64) -> ConnectionId {
        let peers = &self.inner.shared.peers;
        let is_current = |&latest: &Endpoint| {
            let peer = &peers[latest];
            let has_unread =
                peer.receive_credit.holds_any() || self.inner.stream.has_unread(latest);
            let has_ended = (peer.farewell()).map_or(peer.is_lost(), |it| it == Farewell::Closed);
            !peer.is_shut() && (!has_ended || has_unread)
        };
        let current = peers.find(name).filter(is_current);
        current.map_or_else(
            || peers.next_shared(name),
            |peer| peers[peer].address().connection,
        )
    }

    /// As that, if it is not lost, and otherwise the number for a new one.
    pub fn living_connection(&self, name: u64) -> ConnectionId {
        let peers = &self.inner.shared.peers;
        let has_gone = |peer| peers[peer].failure().is_some() || peers[peer].farewell().is_some();
        match peers.find(name).is_some_and(has_gone) {
            true => peers.next_shared(name),
            false => self.shared_connection(name),
        }
    }

    /// Makes the connection in `address` known, and has its loss noticed.
    pub fn connect(&mut self, address: Address, sockets: Option<[SocketAddr; 2]>) -> Handle {
        let peers = &self.inner.shared.peers;
        // It may have been lost already.
        let is_it = |&latest: &Endpoint| {
            let known = peers[latest].address();
            (known.identity(), known.connection) == (address.identity(), address.connection)
        };
        let latest = peers.find(address.name).filter(is_it);
        let peer = latest.unwrap_or_else(|| self.add_endpoint(address));
        sockets.inspect(|&sockets| self.note_sockets(peer, sockets));
        self.watch(peer);
        self.handle_of(peer)
    }

    /// Makes a peer whose operations wait for [`Engine::end_dial`].
    pub fn start_dial(&mut self, label: String, connection: ConnectionId) -> Handle {
        let peer = self.inner.shared.peers.add_dialled(label, connection);
        self.handle_of(peer)
    }

    pub fn is_dialling(&self, peer: Endpoint) -> bool {
        self.inner.shared.peers[peer].is_dialling()
    }

    /// Gives it the address that the listener has told, or the failure. The peer may have connected before that.
    pub fn end_dial(&mut self, peer: Endpoint, answer: Result<Address, Error>) {
        match answer {
            Ok(address) => self.inner.shared.peers[peer].learn_address(address),
            Err(error) if self.is_dialling(peer) => self.inner.lose(peer, &error),
            Err(_) => {}
        }
        self.watch(peer);
    }

    pub fn note_sockets(&mut self, peer: Endpoint, sockets: [SocketAddr; 2]) {
        self.inner.shared.peers[peer].sockets = Some(Box::new(sockets));
    }

    /// The local and the remote end of the socket over which the peer was last met.
    pub fn sockets_of(&self, peer: Endpoint) -> Option<[SocketAddr; 2]> {
        self.inner.shared.peers[peer].sockets.as_deref().copied()
    }

    /// How many peers have not been forgotten.
    pub fn connection_count(&self) -> usize {
        self.inner.shared.peers.count()
    }

    #[inline(never)]
    pub(super) fn review_connections(&mut self) {
        self.act_on_news();
        self.advance_flushes();
        self.act_on_news();
        for _ in 0..std::mem::take(&mut self.connections.looks) {
            let Some(peer) = self.connections.retired.pop_front() else {
                break;
            };
            let out = &mut self.inner.shared.outbox(peer);
            if !out.peer.has_handles() {
                self.inner.tag.receiver.unexpected.decline_orphans(out);
            }
            match self.is_referred_to(peer) {
                true => self.connections.retired.push_back(peer),
                false => self.forget(peer),
            }
        }
    }

    fn act_on_news(&mut self) {
        while let Some((peer, news)) = self.inner.shared.peers.news.pop() {
            match news {
                News::Farewell(link, farewell) => {
                    // The frames before it may have let operations end well.
                    self.inner
                        .shared
                        .writer(peer, &mut self.lanes)
                        .let_departed_go();
                    let error = Error::PeerLost {
                        peer: self.inner.shared.peers[peer].label(),
                        link: link.name(),
                        cause: farewell.cause().to_owned(),
                    };
                    self.inner.lose(peer, &error);
                    // An adapter may never confirm the farewell, so its sender waits for this end to hang up.
                    self.lanes.forget(peer);
                }
                News::Unwelcome => self.turn_away(peer),
                News::Retired => {
                    self.sever();
                    self.lanes.forget(peer);
                    self.connections.add_retired(peer);
                }
            }
        }
    }

    fn is_referred_to(&self, endpoint: Endpoint) -> bool {
        let peers = &self.inner.shared.peers;
        let peer = &peers[endpoint];
        peer.has_handles()
            || peer.is_busy()
            || peer.receive_credit.holds_any()
            || self.inner.stream.has_news(endpoint, peers)
            || self
                .connections
                .flushes
                .iter()
                .any(|flush| flush.peer == endpoint)
    }

    fn forget(&mut self, peer: Endpoint) {
        self.inner.tag.forget(&mut self.inner.shared.outbox(peer));
        self.inner.rma.forget(peer);
        self.inner.stream.forget(peer);
        self.inner.shared.peers.forget(peer);
    }
}
