//! The `tcp` link: a lane for each pair of devices that reach each other, opened on first use.

mod admission;
mod call;
mod choice;
mod connection;
mod dialler;
mod dialling;
pub(crate) mod handshake;
mod interfaces;
mod listeners;
mod peers;
mod plan;
mod poller;
mod rail;
mod reading;
mod route;
mod shortage;
mod socket;
mod target;
#[cfg(test)]
mod tests;
mod unauthenticated;

use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rucx_params::Config;
use rustix::io::Errno;

use self::admission::Admission;
pub(super) use self::choice::query;
use self::connection::{Connection, Failure};
use self::listeners::Listeners;
use self::peers::{Peer, Peers};
use self::poller::{Poller, RailId, Source};
use self::rail::Rail;
use self::reading::Receiver;
pub(crate) use self::route::ROUTE;
use self::route::lane;
use super::bootstrap::{Bootstrap, Contact, Events};
use super::{
    Buffered, Class, ConnectError, Full, Inbox, Lane, LaneState, LaneStatus, Link, Marks, Route,
};
use crate::datatype::Block;
use crate::types::address::{Address, TcpAddress};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::observer::Delivery;

/// How often the lanes' timers are looked at.
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Tcp {
    admission: Admission,
    peers: Peers,
    receiver: Receiver,
    /// The setting that chooses the devices, if it leaves only loopback.
    confinement: Option<String>,
    /// Why the link carries no frames, if so.
    pub absence: Option<String>,
    next_tick: Duration,
}

impl Tcp {
    /// Reserves ports if `config` allows it, and says in `address` which. [`Tcp::publish`] must follow.
    /// With `bootstrap_devices`, it is the bootstrap of a link whose ports are on those.
    pub fn listen(
        config: &Config,
        address: &mut Address,
        outer_poller: &OwnedFd,
        bootstrap_devices: Option<&[String]>,
    ) -> Result<Self, Error> {
        let (chosen, may_carry) = choice::choose_addresses(config, bootstrap_devices)?;
        let confinement = choice::has_only_loopback(&chosen).then(|| config.devices.tcp_setting());
        let mut listeners = Listeners::reserve(chosen, &config.tcp_port_range)?;
        let interfaces: std::sync::Arc<[_]> = listeners.interfaces().collect();
        let absence = choice::absence(config, may_carry && !interfaces.is_empty());
        let mut poller = None;
        if !interfaces.is_empty() {
            let failed = |cause| Error::system("watch the TCP listeners", cause);
            let poller = poller.insert(Poller::new(outer_poller).map_err(failed)?);
            listeners.listen(poller, IpAddr::is_loopback)?;
            address.tcp = Some(TcpAddress {
                host: interfaces::host()?,
                carries_frames: absence.is_none(),
                interfaces,
            });
        }
        let mut receiver = Receiver::default();
        receiver.bootstrap = bootstrap_devices.map(|_| Events::default());
        Ok(Self {
            peers: Peers::new(config, address.clone(), poller),
            receiver,
            admission: Admission::new(listeners),
            confinement,
            absence,
            next_tick: Duration::ZERO,
        })
    }

    /// The worker's whole address, once every link has added its part.
    pub fn publish(&mut self, address: &Address) {
        self.peers.own = address.clone();
    }

    pub fn listen_everywhere(&mut self) -> Result<(), Error> {
        self.peers.poller().map_or(Ok(()), |poller| {
            self.admission.listeners.listen(poller, |_| true)
        })
    }

    /// Listens everywhere, unless the worker at `address` reaches this one within the host.
    pub fn expect_calls_from(&mut self, address: &Address) -> Result<(), Error> {
        let (Some(own), Some(theirs), true) =
            (&self.peers.own.tcp, &address.tcp, self.has_closed_ports())
        else {
            return Ok(());
        };
        let has_shm = self.peers.own.shm.is_some() && address.shm.is_some();
        let is_near = address.identity() == self.peers.own.identity()
            || (has_shm && own.shares_host_with(theirs))
            || plan::share_loopback(own, theirs);
        match is_near {
            true => Ok(()),
            false => self.listen_everywhere(),
        }
    }

    pub fn has_closed_ports(&self) -> bool {
        self.admission.listeners.has_closed_ports()
    }

    /// Why it carries no frames to the worker at `address`, if so.
    fn refusal(&self, address: &Address) -> Option<String> {
        self.absence.clone().or_else(|| {
            (!address.allows_tcp_frames())
                .then(|| "its tls or devices parameter leaves out tcp".to_owned())
        })
    }

    /// Opens the lanes to a peer, whether or not they may carry frames.
    pub fn dial(&mut self, peer: Endpoint, address: &Address) -> Result<(), String> {
        // It may be the only end that can connect.
        (self.expect_calls_from(address)).map_err(|error| error.to_string())?;
        self.peers.plan(peer, address, Duration::ZERO)?;
        // A lane that is up has its own turn in `run_timers`, where its frames can be delivered.
        self.tick_peer(peer, |_, _, _| {});
        Ok(())
    }

    #[inline(always)]
    pub fn has_open_lanes(&self) -> bool {
        self.peers.open_lanes() > 0
    }

    /// Reads what is ready, but only now and then if a faster link is polled too.
    #[inline]
    pub fn poll_beside(&mut self, inbox: &mut impl Inbox, has_faster_link: bool) -> usize {
        self.receiver
            .poll_beside(&mut self.peers, inbox, has_faster_link)
    }

    /// Gives each lane its events. Returns the shortage that has left connections in a backlog, if any.
    fn handle_news(&mut self, inbox: &mut impl Inbox) -> Option<Errno> {
        let (now, mut shortage, mut waiting) = (self.peers.now(), None, Vec::new());
        while let Some(source) = self.peers.news.pop() {
            match source {
                Source::Listener(index) => {
                    let accepted = self.admission.accept(&mut self.peers, index, inbox);
                    shortage = accepted.err().or(shortage);
                }
                Source::Unauthenticated(descriptor) => {
                    if let Some(accepted) = self.peers.unauthenticated.take(descriptor) {
                        admission::hear(&mut self.peers, accepted, inbox);
                    }
                }
                Source::Rail(id, _) => {
                    let watched = self.peers.with_rail(id, |rail, line, siblings| {
                        rail.advance_calls(line, siblings, now);
                        rail.check(line.timeout, now)
                    });
                    match watched {
                        Some(Ok(true)) => self.end_peer(id.peer, inbox),
                        Some(Err(failure)) => self.fail(id, failure, inbox),
                        _ => {}
                    }
                    let peer = self.peers.get(id.peer);
                    if peer.is_some_and(|peer| peer.waits_to_dial) && !waiting.contains(&id.peer) {
                        waiting.push(id.peer);
                    }
                }
            }
        }
        // Only now, or a call whose answer is among the news could lose its turn.
        waiting
            .into_iter()
            .for_each(|peer| dialling::dial(&mut self.peers, peer));
        shortage
    }

    fn tick_peer(&mut self, peer: Endpoint, mut fail: impl FnMut(&mut Self, RailId, Failure)) {
        let now = self.peers.now();
        for id in self.peers.rails_of(peer) {
            let ticked = self
                .peers
                .with_rail(id, |rail, line, siblings| rail.tick(line, siblings, now));
            if let Some(Err(cause)) = ticked {
                fail(self, id, cause);
            }
        }
        dialling::dial(&mut self.peers, peer);
    }

    /// Delivers what had arrived on a lane that has failed, and closes it.
    fn fail(&mut self, id: RailId, failure: Failure, inbox: &mut impl Inbox) {
        while self.receiver.read(&mut self.peers, id, inbox).has_more {}
        let now = self.peers.now();
        match failure {
            Failure::Lane(cause) => {
                _ = self.peers.with_rail(id, |rail, _, _| rail.fail(cause, now))
            }
            Failure::Peer(cause) => {
                for id in self.peers.rails_of(id.peer) {
                    self.peers
                        .with_rail(id, |rail, _, _| rail.retire(cause.clone(), now));
                }
            }
        }
    }

    /// One lane has shown that the peer has ended. Another, if it is cut, would never tell.
    fn end_peer(&mut self, peer: Endpoint, inbox: &mut impl Inbox) {
        let Some(state) = self.peers.get_mut(peer).filter(|state| !state.has_ended) else {
            return;
        };
        state.has_ended = true;
        let now = self.peers.now();
        for id in self.peers.rails_of(peer) {
            while self.receiver.read(&mut self.peers, id, inbox).has_more {}
            self.peers.with_rail(id, |rail, _, _| rail.see_off(now));
        }
    }

    /// The connection, if it has room. A send is often answered, so it counts as traffic.
    #[inline]
    fn sender(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
    ) -> Result<&mut Connection, Full> {
        let id = RailId {
            peer,
            rail: lane.rail,
        };
        self.receiver.mark_recent(&mut self.peers, id);
        self.peers
            .connection_mut(id)
            .filter(|connection| connection.outbound.has_room(class))
            .ok_or(Full)
    }
}

impl Link for Tcp {
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, ConnectError> {
        if let Some(cause) = self.refusal(address) {
            return Err(ConnectError::OutOfReach(cause));
        }
        self.dial(peer, address).map_err(ConnectError::Failed)?;
        Ok(ROUTE)
    }

    fn watches(&self, peer: Endpoint) -> bool {
        self.peers.get(peer).is_some()
    }

    fn disconnect(&mut self, peer: Endpoint) {
        self.peers.disconnect(peer);
    }

    fn forget(&mut self, peer: Endpoint) {
        self.peers.forget(peer);
        self.receiver.forget(peer);
    }

    #[inline]
    fn has_room(&mut self, peer: Endpoint, lane: Lane, class: Class, _: usize) -> bool {
        self.peers
            .connection(peer, lane)
            .is_some_and(|connection| connection.outbound.has_room(class))
    }

    #[inline]
    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        let Connection { data, outbound, .. } = self.sender(peer, lane, class)?;
        outbound.send(|pieces| socket::send(data, pieces), len, fill);
        Ok(())
    }

    fn send_zero_copy(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        let Connection { data, outbound, .. } = self.sender(peer, lane, Class::Data)?;
        outbound.send_zero_copy(|pieces| socket::send(data, pieces), header, payload);
        Ok(())
    }

    #[inline]
    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        self.receiver.read_ready(&mut self.peers, inbox)
    }

    fn next_warning(&mut self) -> Option<String> {
        self.admission.warning.take()
    }

    fn run_timers(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        if self.peers.poller().is_none() {
            return Ok(());
        }
        self.peers.begin_turn(now);
        let (shortage, now) = (self.handle_news(inbox), self.peers.now());
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            self.peers.unauthenticated.expire(now);
            self.admission.listeners.restore_spare();
            self.admission.listeners.restore_probe_listeners();
            for index in 0..self.peers.known().len() {
                self.tick_peer(self.peers.known()[index], |tcp, id, cause| {
                    tcp.fail(id, cause, inbox)
                });
            }
        }
        self.peers.stop_waiting();
        let outcome = self.admission.review_backlog(&mut self.peers, shortage);
        for peer in self.peers.changed.drain(..) {
            if let Some(events) = &mut self.receiver.bootstrap {
                events.changed.push(peer);
            }
            inbox.lanes_changed(peer);
        }
        self.receiver.review_recent(&mut self.peers);
        outcome
    }

    fn request_wakeup(&mut self) -> bool {
        self.receiver.request_wakeup(&mut self.peers)
    }

    fn cancel_wakeup(&mut self) {
        self.receiver.cancel_wakeup();
    }
}

impl Buffered for Tcp {
    fn lanes(&self, peer: Endpoint) -> Vec<LaneStatus> {
        let carries_frames = |peer: &&Peer| self.refusal(&peer.address).is_none();
        let Some(peer) = self.peers.get(peer).filter(carries_frames) else {
            return Vec::new();
        };
        let device = |ip| self.admission.listeners.device(ip).unwrap_or_default();
        let host = |address: &Address| address.tcp.as_ref().map(|tcp| tcp.host);
        let confinement =
            (self.confinement.as_ref()).filter(|_| host(&self.peers.own) != host(&peer.address));
        let status = |(rail, index): (&Rail, u8)| LaneStatus {
            lane: lane(index),
            attributes: ROUTE.attributes,
            state: match (&rail.state, confinement) {
                (LaneState::Absent(cause), Some(setting))
                    if rail.generation == 0 && !cause.is_empty() =>
                {
                    LaneState::Absent(format!("{cause}; {setting} leaves this rank only loopback"))
                }
                (state, _) => state.clone(),
            },
            device: rail.ends.map_or("", |(own, _)| device(own)).to_owned(),
            name: rail.ends.map_or_else(String::new, |(own, theirs)| {
                format!("{} ({own} to {theirs})", device(own))
                    .trim()
                    .to_owned()
            }),
        };
        peer.rails.iter().zip(0..).map(status).collect()
    }

    #[inline]
    fn is_connecting(&self) -> bool {
        self.peers.opening_lanes() > 0
    }

    fn transmit(&mut self, peer: Endpoint, lane: Lane) -> bool {
        let rail = lane.rail;
        let connection = self.peers.connection_mut(RailId { peer, rail });
        connection.is_some_and(|Connection { data, outbound, .. }| {
            !outbound.is_empty() && outbound.write(|pieces| socket::send(data, pieces))
        })
    }

    #[inline]
    fn marks(&self, peer: Endpoint, lane: Lane) -> Marks {
        self.peers
            .connection(peer, lane)
            .map_or(Marks::default(), |connection| connection.outbound.marks())
    }

    fn delivery(&self, peer: Endpoint, lane: Lane) -> Option<Delivery> {
        Some(socket::delivery(&self.peers.connection(peer, lane)?.data))
    }

    fn is_delivered(&self, peer: Endpoint, lane: Lane) -> bool {
        self.peers.connection(peer, lane).is_none_or(|connection| {
            connection.outbound.is_empty() && socket::is_acknowledged(&connection.data)
        })
    }
}

/// Unlike a datagram, a connection lets a peer that computes be told from a dead one.
impl Bootstrap for Tcp {
    fn take_events(&mut self) -> Events {
        let events = self.receiver.bootstrap.as_mut();
        events.map(std::mem::take).unwrap_or_default()
    }

    fn address_of(&self, peer: Endpoint) -> Option<&Address> {
        let peer = self.peers.get(peer)?;
        (!peer.rails.is_empty()).then_some(&peer.address)
    }

    fn contact(&self, peer: Endpoint) -> Contact {
        self.peers
            .get(peer)
            .map_or(Contact::Absent(String::new()), Peer::contact)
    }
}
