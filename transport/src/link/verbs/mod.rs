//! The `verbs` link: InfiniBand and RoCE, with a lane for each pair of ports.
//!
//! Frames travel as a stream of bytes, as over TCP. Beside them the link offers RDMA, which needs no
//! call from the peer. It makes no use of the adapter's atomics: those cover only 64 bits, are
//! rarely atomic with the processor's own, and cannot be repeated after a failure.

mod attachment;
mod channel;
mod device;
mod discovery;
mod failure;
mod library;
mod message;
mod objects;
mod pairing;
mod pinning;
mod pool;
mod port;
mod queue_pair;
pub(super) mod route;
mod transfer;
mod wireup;

use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rucx_params::Config;
use rustc_hash::FxHashMap;
use rustix::event::epoll::{self, EventData, EventFlags};

use self::channel::Channel;
use self::discovery::Found;
pub(super) use self::discovery::query;
use self::failure::Backoff;
use self::message::WireupMessage;
use self::port::Port;
use self::queue_pair::QpInfo;
use self::route::{ROUTE, lane};
use self::transfer::{Exposed, Transfers};
use super::clock::Clock;
use super::stream::{Inbound, Outbound, Turn};
use super::{
    Buffered, Class, ConnectError, Full, Inbox, Lane, LaneState, LaneStatus, Link, Marks, Route,
};
use crate::datatype::Block;
use crate::types::address::{Address, PortAddress};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// Posting is cheap, so only frames that follow each other at once are gathered.
const BURST: Duration = Duration::from_micros(1);
/// How often requests that asked for no completion are confirmed. Later traffic mostly does it for free.
const CONFIRM_EVERY: Duration = Duration::from_millis(10);
const TICK: Duration = Duration::from_millis(100);

struct Adapter {
    port: Option<Port>,
    found: Found,
    /// The peer and rail of each queue pair.
    owners: FxHashMap<u32, (Endpoint, usize)>,
    /// GIDs whose Ethernet address could not be found, and until when they are taken to have none.
    unresolved: FxHashMap<[u8; 16], Duration>,
}

struct Connection {
    channel: Channel,
    outbound: Outbound,
    inbound: Inbound,
    own: QpInfo,
    is_connected: bool,
    max_message: usize,
    /// A poll was stopped with frames left.
    has_more: bool,
}

impl Connection {
    fn shrink(&mut self) {
        if self.channel.is_idle() {
            self.inbound.shrink();
            self.outbound.shrink();
        }
    }
}

struct Rail {
    /// Indices into this end's ports and the peer's.
    port: usize,
    their_port: usize,
    name: String,
    generation: u32,
    connection: Option<Box<Connection>>,
    state: LaneState,
    was_up: bool,
    backoff: Backoff,
    /// A write of a connection that has failed may still be in the fabric, and would undo later ones.
    /// So transfers wait until this time, or until the peer has taken its end down.
    late_writes_until: Duration,
    unsent: Option<WireupMessage>,
    last_note: Option<WireupMessage>,
}

impl Rail {
    fn is_up(&self) -> bool {
        matches!(self.state, LaneState::Up(_)) && self.connection.is_some()
    }

    fn channel(&self) -> Option<&Channel> {
        Some(&self.connection.as_ref()?.channel)
    }
}

struct Peer {
    /// Before the transfers, so that the adapter has stopped when their registrations go.
    rails: Vec<Rail>,
    transfers: Transfers,
    leads: bool,
    has_tcp: bool,
    /// The lanes' states as they were last made known.
    reported: Vec<LaneState>,
    last_up: Option<Duration>,
    next_probe: Duration,
    is_active: bool,
}

impl Peer {
    fn has_spare_lane(&self) -> bool {
        self.has_tcp || self.rails.len() > 1
    }
}

/// Each subject is reported once.
#[derive(Default)]
struct Warnings {
    subjects: Vec<&'static str>,
    waiting: Vec<String>,
}

impl Warnings {
    fn note(&mut self, subject: &'static str, warning: String) {
        if !self.subjects.contains(&subject) {
            self.subjects.push(subject);
            self.waiting.push(warning);
        }
    }
}

pub(super) struct Verbs {
    /// Before the adapters, so that queue pairs go before the buffers that they use.
    peers: Vec<Option<Box<Peer>>>,
    adapters: Vec<Adapter>,
    /// Why there are no adapters, if so.
    absence: Option<String>,
    timeout: Duration,
    poller: Arc<OwnedFd>,
    known: Vec<Endpoint>,
    channels: usize,
    /// Counts all completions.
    completions: u64,
    /// Peers with bytes to read, pieces to post, or requests that have not completed.
    active: Vec<Endpoint>,
    /// Peers that [`Verbs::attend`] has something to do for.
    due: Vec<Endpoint>,
    /// Transfers that have ended, and whether each was whole.
    finished: Vec<(Endpoint, u64, bool)>,
    regions: Vec<Weak<Exposed>>,
    warnings: Warnings,
    own: Address,
    clock: Clock,
    next_tick: Duration,
    next_confirmation: Duration,
}

fn ports(adapters: &[Adapter]) -> Vec<PortAddress> {
    Vec::from_iter(
        adapters
            .iter()
            .map(|adapter| adapter.found.attachment.address),
    )
}

impl Verbs {
    /// Finds the ports, and lists them in `address`. An event of theirs makes `poller` readable.
    pub fn new(config: &Config, address: &mut Address, poller: Arc<OwnedFd>) -> Self {
        let found = discovery::discover(config);
        let absence = found.as_ref().err().cloned();
        let mut adapters = Vec::new();
        for found in found.unwrap_or_default() {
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
        address.verbs = ports(&adapters);
        Self {
            peers: Vec::new(),
            adapters,
            absence,
            timeout: config.peer_timeout,
            poller,
            known: Vec::new(),
            channels: 0,
            completions: 0,
            active: Vec::new(),
            due: Vec::new(),
            finished: Vec::new(),
            regions: Vec::new(),
            warnings: Warnings::default(),
            own: address.clone(),
            clock: Clock::default(),
            next_tick: Duration::ZERO,
            next_confirmation: Duration::ZERO,
        }
    }

    /// The worker's whole address, once every link has added its part.
    pub fn publish(&mut self, address: &Address) {
        self.own = address.clone();
    }

    /// The network devices that carry the ports, where they have any. `None` without a port.
    pub fn network_devices(&self) -> Option<Vec<String>> {
        let devices = self
            .adapters
            .iter()
            .filter_map(|adapter| adapter.found.network_device());
        (!self.adapters.is_empty()).then(|| devices.collect())
    }

    /// For a job that has no other link, and should hear at once that this one cannot work.
    pub fn open_ports(&mut self) -> Result<(), String> {
        let causes: Vec<_> = (0..self.adapters.len())
            .filter_map(|index| self.open_port(index).err())
            .collect();
        match causes.len() == self.adapters.len() {
            true => Err(self.absence.clone().unwrap_or_else(|| causes.join("; "))),
            false => Ok(()),
        }
    }

    #[inline(always)]
    pub fn is_in_use(&self) -> bool {
        self.channels > 0 || !self.active.is_empty() || !self.finished.is_empty()
    }

    fn peer(&self, peer: Endpoint) -> Option<&Peer> {
        self.peers.get(peer.index())?.as_deref()
    }

    fn connection(&self, peer: Endpoint, lane: Lane) -> Option<&Connection> {
        self.peer(peer)?
            .rails
            .get(usize::from(lane.rail))?
            .connection
            .as_deref()
            .filter(|connection| connection.is_connected)
    }

    fn connection_and_port(
        &mut self,
        peer: Endpoint,
        rail: usize,
    ) -> Option<(&mut Connection, &mut Port)> {
        let rail = self
            .peers
            .get_mut(peer.index())?
            .as_mut()?
            .rails
            .get_mut(rail)?;
        Some((
            rail.connection
                .as_deref_mut()
                .filter(|connection| connection.is_connected)?,
            self.adapters[rail.port].port.as_mut()?,
        ))
    }

    fn activate(&mut self, endpoint: Endpoint) {
        if let Some(Some(peer)) = self.peers.get_mut(endpoint.index())
            && !std::mem::replace(&mut peer.is_active, true)
        {
            self.active.push(endpoint);
        }
    }

    fn sender(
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
    fn collect(&mut self) -> bool {
        let mut has_more = false;
        for Adapter { port, owners, .. } in &mut self.adapters {
            let Some(port) = port else { continue };
            let polled = port.queues.clone().poll(|completion| {
                self.completions += 1;
                let owner = owners
                    .get(&completion.queue_pair)
                    .and_then(|&(endpoint, index)| {
                        Some((
                            endpoint,
                            index,
                            self.peers[endpoint.index()].as_deref_mut()?,
                        ))
                    });
                let Some((endpoint, index, peer)) = owner else {
                    return channel::discard(port, completion);
                };
                let rail = &mut peer.rails[index];
                let channel = &mut rail
                    .connection
                    .as_mut()
                    .expect("it owns a queue pair")
                    .channel;
                channel.complete(port, completion, |piece, buffer| {
                    self.finished.extend(
                        peer.transfers
                            .moved(piece, buffer)
                            .map(|id| (endpoint, id, true)),
                    );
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

    fn read(&mut self, peer: Endpoint, rail: usize, inbox: &mut impl Inbox) -> Turn {
        let Some((connection, port)) = self.connection_and_port(peer, rail) else {
            return Turn::default();
        };
        let Connection {
            channel,
            outbound,
            inbound,
            has_more,
            ..
        } = connection;
        outbound.end_burst();
        let mut turn = Turn::default();
        if *has_more || channel.has_arrivals() {
            match inbound.read(
                (peer, lane(rail as u8)),
                inbox,
                |_| false,
                |first, second| channel.read(port, first, second),
            ) {
                Ok(read) => {
                    turn = Turn {
                        has_more: read.has_more || channel.has_arrivals(),
                        ..read
                    }
                }
                Err(_) => channel.failure = Some("it sent a frame beyond the limit".to_owned()),
            }
            *has_more = turn.has_more;
        }
        port.refill();
        channel.return_credits(port);
        turn
    }

    fn has_unread(&self, peer: Endpoint) -> bool {
        let mut connections = self
            .peer(peer)
            .into_iter()
            .flat_map(|peer| &peer.rails)
            .filter_map(|rail| rail.connection.as_ref());
        connections.any(|connection| connection.has_more || connection.channel.has_arrivals())
    }
}

impl Link for Verbs {
    /// The lanes open in [`Verbs::wire_up`], once the bootstrap reaches the peer.
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, ConnectError> {
        self.plan(peer, address).map_err(ConnectError::OutOfReach)?;
        Ok(ROUTE)
    }

    fn watches(&self, peer: Endpoint) -> bool {
        self.peer(peer).is_some()
    }

    fn disconnect(&mut self, endpoint: Endpoint) {
        let Some(Some(peer)) = self.peers.get_mut(endpoint.index()) else {
            return;
        };
        // The transfers have lost their buffers, so what completes from here on must not count.
        for connection in peer.rails.iter_mut().flat_map(|rail| &mut rail.connection) {
            connection.channel.failure.get_or_insert_default();
        }
        for index in 0..peer.rails.len() {
            self.drain(endpoint, index);
            self.destroy(endpoint, index);
        }
        self.peers[endpoint.index()] = None;
        self.known.retain(|&known| known != endpoint);
        self.finished.retain(|&(peer, ..)| peer != endpoint);
    }

    fn has_room(&mut self, peer: Endpoint, lane: Lane, class: Class, _: usize) -> bool {
        self.connection(peer, lane)
            .is_some_and(|connection| connection.outbound.has_room(class))
    }

    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        let (
            Connection {
                channel, outbound, ..
            },
            port,
        ) = self.sender(peer, lane, class)?;
        outbound.send(|pieces| channel.write(port, pieces), len, fill);
        Ok(())
    }

    fn send_zero_copy(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        let (
            Connection {
                channel, outbound, ..
            },
            port,
        ) = self.sender(peer, lane, Class::Data)?;
        outbound.send_zero_copy(|pieces| channel.write(port, pieces), header, payload);
        Ok(())
    }

    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        self.collect();
        let (mut events, mut index) = (0, 0);
        while let Some(&endpoint) = self.active.get(index) {
            let Some(peer) = self.peer(endpoint) else {
                self.active.swap_remove(index);
                continue;
            };
            let (rails, has_unposted) = (peer.rails.len(), peer.transfers.has_unposted());
            if has_unposted {
                self.post_pieces(endpoint);
            }
            let mut is_stopped = false;
            for rail in 0..rails {
                let turn = self.read(endpoint, rail, inbox);
                events += turn.events.max(turn.is_stopped.into());
                is_stopped |= turn.is_stopped;
            }
            if is_stopped {
                // Another peer comes first next time.
                self.active.rotate_left(index + 1);
                break;
            }
            index += 1;
        }
        events += self.finished.len();
        self.finished
            .drain(..)
            .for_each(|(peer, id, is_whole)| inbox.transferred(peer, id, is_whole));
        events
    }

    /// Takes the adapters' events. [`Verbs::wire_up`] must follow, and acts on them.
    fn run_timers(&mut self, now: Instant, _: &mut impl Inbox) -> Result<(), Error> {
        self.clock.advance(now);
        let clock = self.clock.now();
        self.take_events();
        self.give_up_failed_ports();
        let ticks = clock >= self.next_tick;
        for port in self
            .adapters
            .iter_mut()
            .filter_map(|adapter| adapter.port.as_mut())
        {
            port.queues.take_notices();
            port.can_grow |= ticks;
            port.refill();
            port.shortage
                .take()
                .into_iter()
                .for_each(|shortage| self.warnings.note("more buffers", shortage));
        }
        let confirms = clock >= self.next_confirmation;
        if confirms {
            self.next_confirmation = clock + CONFIRM_EVERY;
        }
        let mut active = std::mem::take(&mut self.active);
        active.retain(|&endpoint| {
            let has_unread = self.has_unread(endpoint);
            let Some(peer) = self.peers[endpoint.index()].as_deref_mut() else {
                return false;
            };
            peer.is_active = has_unread || peer.transfers.has_unposted();
            for rail in peer.rails.iter_mut().filter(|rail| rail.is_up()) {
                // Requests that asked for no completion are confirmed by one that does.
                if let (Some(connection), Some(port)) =
                    (&mut rail.connection, &mut self.adapters[rail.port].port)
                    && !connection.channel.is_idle()
                {
                    if confirms {
                        connection.channel.probe(port);
                    }
                    peer.is_active = true;
                }
            }
            peer.is_active
        });
        self.active = active;
        if ticks {
            self.next_tick = clock + TICK;
            self.due.clone_from(&self.known);
        }
        Ok(())
    }

    fn request_wakeup(&mut self) -> bool {
        if self.channels == 0 {
            return self.finished.is_empty();
        }
        self.adapters
            .iter()
            .filter_map(|adapter| adapter.port.as_ref())
            .for_each(|port| port.queues.request_notice());
        // A completion before the request gives no notice.
        let before = self.completions;
        self.collect();
        before == self.completions
            && self.finished.is_empty()
            && self.due.is_empty()
            && !self.active.iter().any(|&peer| self.has_unread(peer))
    }

    fn next_warning(&mut self) -> Option<String> {
        self.warnings.waiting.pop()
    }
}

impl Buffered for Verbs {
    fn lanes(&self, endpoint: Endpoint) -> Vec<LaneStatus> {
        let Some(peer) = self.peer(endpoint) else {
            return Vec::new();
        };
        let status = |((rail, state), index): ((&Rail, &LaneState), u8)| LaneStatus {
            lane: lane(index),
            attributes: ROUTE.attributes,
            state: state.clone(),
            name: rail.name.clone(),
            device: self.adapters[rail.port].found.name(),
        };
        peer.rails
            .iter()
            .zip(&peer.reported)
            .zip(0..)
            .map(status)
            .collect()
    }

    fn transmit(&mut self, peer: Endpoint, lane: Lane) -> bool {
        self.activate(peer);
        let Some((
            Connection {
                channel, outbound, ..
            },
            port,
        )) = self.connection_and_port(peer, lane.rail.into())
        else {
            return false;
        };
        !outbound.is_empty() && outbound.write(|pieces| channel.write(port, pieces))
    }

    fn marks(&self, peer: Endpoint, lane: Lane) -> Marks {
        self.connection(peer, lane)
            .map_or(Marks::default(), |connection| connection.outbound.marks())
    }

    fn is_delivered(&self, peer: Endpoint, lane: Lane) -> bool {
        let is_up = self
            .peer(peer)
            .is_some_and(|peer| peer.rails[usize::from(lane.rail)].is_up());
        !is_up
            || self.connection(peer, lane).is_none_or(|connection| {
                connection.outbound.is_empty() && connection.channel.is_idle()
            })
    }
}
