//! The link's peers and adapters, and the completions that pass from these to those.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use rustix::event::epoll::{self, EventData, EventFlags};

use super::adapter::Adapter;
use super::channel;
use super::discovery::Found;
use super::library::{Fork, loaded};
use super::peer::{Connection, Peer, Rail};
use super::port::Port;
use super::route::lane;
use crate::datatype::Destination;
use crate::link::clock::Clock;
use crate::link::stream::Turn;
use crate::link::{Class, Full, Inbox, Lane};
use crate::types::endpoint::{Endpoint, EndpointMap};

const UNSAFE_FORK: &str = "a fork would stop verbs in this process, which registered memory before rucx started: set RDMAV_FORK_SAFE=1";

/// Each subject is reported once.
#[derive(Default)]
pub(super) struct Warnings {
    subjects: Vec<&'static str>,
    pub waiting: Vec<String>,
}

impl Warnings {
    pub fn note(&mut self, subject: &'static str, warning: String) {
        if !self.subjects.contains(&subject) {
            self.subjects.push(subject);
            self.waiting.push(warning);
        }
    }
}

pub(super) struct Table {
    /// Before the adapters, so that queue pairs go before the buffers that they use.
    pub peers: EndpointMap<Peer>,
    pub adapters: Vec<Adapter>,
    pub poller: Arc<OwnedFd>,
    pub known: Vec<Endpoint>,
    pub channels: usize,
    /// Counts all completions.
    pub completions: u64,
    /// Peers with bytes to read, pieces to post, or requests that have not completed.
    pub active: Vec<Endpoint>,
    /// Peers that wire-up has something to do for.
    pub due: Vec<Endpoint>,
    /// Transfers that have ended, and whether each was whole.
    pub finished: Vec<(Endpoint, u64, bool)>,
    pub warnings: Warnings,
    pub clock: Clock,
}

impl Table {
    /// An event of one of the ports makes `poller` readable.
    pub fn new(ports: Vec<Found>, poller: Arc<OwnedFd>) -> Self {
        let mut adapters = Vec::new();
        for found in ports {
            if let Ok(events) = found.context.events() {
                // The ports of one adapter share the descriptor, which can be added only once.
                let _ = epoll::add(&*poller, events, EventData::new_u64(0), EventFlags::IN);
                adapters.push(Adapter {
                    port: None,
                    found,
                    owners: FxHashMap::default(),
                    unresolved: FxHashMap::default(),
                });
            }
        }
        Self {
            peers: EndpointMap::default(),
            adapters,
            poller,
            known: Vec::new(),
            channels: 0,
            completions: 0,
            active: Vec::new(),
            due: Vec::new(),
            finished: Vec::new(),
            warnings: Warnings::default(),
            clock: Clock::default(),
        }
    }

    pub fn rail(&mut self, endpoint: Endpoint, index: usize) -> &mut Rail {
        &mut self.peers[endpoint].rails[index]
    }

    pub fn connection(&self, peer: Endpoint, lane: Lane) -> Option<&Connection> {
        let rail = self.peers.get(peer)?.rails.get(usize::from(lane.rail))?;
        rail.connection
            .as_deref()
            .filter(|connection| connection.is_connected)
    }

    pub fn connection_and_port(
        &mut self,
        peer: Endpoint,
        rail: usize,
    ) -> Option<(&mut Connection, &mut Port)> {
        let rail = self.peers.get_mut(peer)?.rails.get_mut(rail)?;
        rail.connection_and_port(&mut self.adapters)
            .filter(|(connection, _)| connection.is_connected)
    }

    pub fn open_port(&mut self, index: usize) -> Result<(), String> {
        let adapter = &mut self.adapters[index];
        if adapter.port.is_none() {
            let opened = Port::open(&adapter.found, &self.poller);
            adapter.port =
                Some(opened.inspect_err(|cause| self.warnings.note("a port", cause.clone()))?);
            if loaded().fork == Fork::Unsafe {
                self.warnings.note("fork", UNSAFE_FORK.to_owned());
            }
        }
        Ok(())
    }

    pub fn activate(&mut self, endpoint: Endpoint) {
        if let Some(peer) = self.peers.get_mut(endpoint)
            && !std::mem::replace(&mut peer.is_active, true)
        {
            self.active.push(endpoint);
        }
    }

    pub fn sender(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
    ) -> Result<(&mut Connection, &mut Port), Full> {
        self.activate(peer);
        self.connection_and_port(peer, lane.rail.into())
            .filter(|(connection, _)| connection.outbound.has_room(class))
            .ok_or(Full)
    }

    /// Takes a batch of completions from each port. Returns whether there may be more.
    pub fn collect(&mut self) -> bool {
        let mut has_more = false;
        for Adapter { port, owners, .. } in &mut self.adapters {
            let Some(port) = port else { continue };
            let polled = port.queues.clone().poll(|completion| {
                self.completions += 1;
                let owner = owners.get(&completion.queue_pair);
                let Some((&(endpoint, index), peer)) =
                    owner.and_then(|owner| Some((owner, self.peers.get_mut(owner.0)?)))
                else {
                    return channel::discard(port, completion);
                };
                let rail = &mut peer.rails[index];
                let connection = rail.connection.as_mut().expect("it owns a queue pair");
                let channel = &mut connection.channel;
                channel.complete(port, completion, |piece, buffer| {
                    let whole = peer.transfers.moved(piece, buffer);
                    self.finished.extend(whole.map(|id| (endpoint, id, true)));
                });
                if (channel.failure.is_some() || !rail.is_up()) && !self.due.contains(&endpoint) {
                    self.due.push(endpoint);
                }
                if !std::mem::replace(&mut peer.is_active, true) {
                    self.active.push(endpoint);
                }
            });
            port.has_failed |= polled.is_none();
            has_more |= polled == Some(true);
        }
        has_more
    }

    pub fn read(&mut self, peer: Endpoint, rail: usize, inbox: &mut impl Inbox) -> Turn {
        let Some((connection, port)) = self.connection_and_port(peer, rail) else {
            return Turn::default();
        };
        let channel = &mut connection.channel;
        connection.outbound.end_burst();
        let mut turn = Turn::default();
        if connection.has_more || channel.has_arrivals() {
            let from = (peer, lane(rail as u8));
            let receive = |first: Destination, second: &mut [u8]| channel.read(port, first, second);
            match connection.inbound.read(from, inbox, |_| false, receive) {
                Ok(read) => {
                    turn = read;
                    turn.has_more |= channel.has_arrivals();
                }
                Err(_) => channel.failure = Some("it sent a frame beyond the limit".to_owned()),
            }
            connection.has_more = turn.has_more;
        }
        port.refill();
        channel.return_credits(port);
        turn
    }

    pub fn has_unread(&self, peer: Endpoint) -> bool {
        let rails = self.peers.get(peer).map_or(&[][..], |peer| &peer.rails);
        let mut connections = rails.iter().flat_map(|rail| &rail.connection);
        connections.any(|connection| connection.has_more || connection.channel.has_arrivals())
    }
}
