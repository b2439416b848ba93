//! The `tcp` link: a lane for each pair of devices that reach each other, opened on first use.

mod admission;
mod call;
mod connection;
mod dialling;
pub(crate) mod handshake;
mod interfaces;
mod listeners;
mod plan;
mod poller;
mod rail;
mod reading;
mod shortage;
mod socket;
mod target;
#[cfg(test)]
mod tests;
mod wireup;

use std::collections::VecDeque;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rucx_params::{Config, LinkKind};

use self::admission::Unauthenticated;
use self::connection::Connection;
use self::dialling::Dialler;
use self::interfaces::Local;
use self::listeners::Listeners;
use self::poller::{Poller, RailId, Source};
use self::rail::Rail;
use self::shortage::Shortage;
use super::bootstrap::{Bootstrap, Contact, Events};
use super::clock::Clock;
use super::device::Resources;
use super::stream::MAX_FRAME;
use super::{
    Attributes, Buffered, Class, ConnectError, Full, Inbox, Lane, LaneState, LaneStatus, Link,
    Marks, Route, SingleCopy,
};
use crate::datatype::Block;
use crate::types::address::{Address, TcpAddress};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// A socket is idle once it has carried nothing for between one and two of these.
const IDLE_AFTER: Duration = Duration::from_millis(2);

struct Peer {
    address: Address,
    /// Empty once the peer has been dropped.
    rails: Vec<Rail>,
    /// Its process has closed its connections for good.
    has_ended: bool,
    /// Some of its calls are due, and wait for others to end.
    waits_to_dial: bool,
}

impl Peer {
    fn contact(&self) -> Contact {
        let is_in = |state| self.rails.iter().any(|rail| rail.state == state);
        if self.has_ended {
            Contact::Ended {
                is_due: !is_in(LaneState::Ending),
            }
        } else if self.rails.iter().any(Rail::is_up) {
            Contact::Up
        } else if is_in(LaneState::Opening) || is_in(LaneState::Ending) {
            Contact::Opening
        } else {
            let causes = self.rails.iter().filter_map(|rail| match &rail.state {
                LaneState::Absent(cause) if !cause.is_empty() => Some(cause.as_str()),
                _ => None,
            });
            Contact::Absent(Vec::from_iter(causes).join("; "))
        }
    }
}

pub(super) struct Tcp {
    own: Address,
    timeout: Duration,
    allows_bbr: bool,
    listeners: Listeners,
    /// The setting that chooses the devices, if it leaves only loopback.
    confinement: Option<String>,
    /// Why the link carries no frames, if so.
    absence: Option<String>,
    poller: Option<Poller>,
    peers: Vec<Option<Box<Peer>>>,
    known: Vec<Endpoint>,
    strangers: Vec<Unauthenticated>,
    /// What has kept connections in the backlog.
    backlog_shortage: Option<Shortage>,
    has_warned: bool,
    warning: Option<String>,
    dialler: Dialler,
    open_lanes: usize,
    opening_lanes: usize,
    /// Lanes that may have bytes to read.
    ready: VecDeque<RailId>,
    /// Lanes that have carried frames lately, each with its traffic at the last review.
    recent: Vec<(RailId, u64)>,
    /// Events that wait for `run_timers`.
    news: Vec<Source>,
    changed: Vec<Endpoint>,
    polls_until_look: u32,
    polls_to_skip: u32,
    /// Present if it is the bootstrap of another link.
    bootstrap: Option<Events>,
    /// See [`call::Line`].
    waits_until: Option<Instant>,
    clock: Clock,
    next_tick: Duration,
    next_review: Duration,
    /// Busy lanes that are out of the poller, since its bookkeeping delays every arrival.
    unreported: Vec<RailId>,
}

const fn lane(rail: u8) -> Lane {
    Lane::buffered(LinkKind::Tcp, rail)
}

pub(crate) const ROUTE: Route = Route {
    lane: lane(0),
    max_frame: MAX_FRAME,
    attributes: Attributes {
        single_copy: SingleCopy::None,
        preference: 0,
        has_own_keepalive: false,
        reaches_other_hosts: true,
    },
};

/// Why the link carries no frames, if so.
fn absence(config: &Config, has_devices: bool) -> Option<String> {
    match (config.tls.contains(LinkKind::Tcp), has_devices) {
        (false, _) => Some(format!("tls={} leaves out tcp", config.tls)),
        (true, false) => Some(format!(
            "{} matches no network device with an address on this host",
            config.devices.tcp_setting()
        )),
        (true, true) => None,
    }
}

fn allowed(config: &Config, all: &[Local]) -> Vec<Local> {
    let host = Vec::from_iter(all.iter().map(|local| (&*local.device, local.ip)));
    interfaces::choose(all, |local| {
        config.devices.allows_tcp(&local.device, local.ip, &host)
    })
}

fn has_only_loopback(chosen: &[Local]) -> bool {
    chosen.iter().all(|local| local.ip.is_loopback())
}

/// The addresses to listen on, and whether those may carry frames. See [`Tcp::listen`].
fn choose_addresses(
    config: &Config,
    for_set_up: Option<&[String]>,
) -> Result<(Vec<Local>, bool), Error> {
    if !config.tls.contains(LinkKind::Tcp) && for_set_up.is_none() {
        return Ok((Vec::new(), false));
    }
    let all = interfaces::list()?;
    let mut chosen = allowed(config, &all);
    // Open MPI's lists are about TCP, and must not cut verbs off.
    let is_useless =
        chosen.is_empty() || (config.devices.follows_btl_tcp() && has_only_loopback(&chosen));
    let carriers = for_set_up.filter(|_| is_useless);
    if let Some(carriers) = carriers {
        chosen = interfaces::choose(&all, |local| carriers.contains(&local.device));
        if chosen.is_empty() {
            chosen = interfaces::choose(&all, |_| true);
        }
    }
    // Without shm the peers of this host call too, and should need nothing that other hosts reach.
    if !config.tls.contains(LinkKind::Shm) && !chosen.is_empty() {
        chosen.extend(all.into_iter().filter(|local| local.ip.is_loopback()));
    }
    Ok((chosen, carriers.is_none()))
}

pub(super) fn query(config: &Config) -> Result<Resources, Error> {
    let chosen = allowed(config, &interfaces::list()?);
    let devices = Vec::from_iter(chosen.into_iter().map(Local::describe));
    Ok(absence(config, !devices.is_empty()).map_or(Ok((ROUTE, devices)), Err))
}

impl Tcp {
    /// Reserves ports if `config` allows it, and says in `address` which. [`Tcp::publish`] must follow.
    ///
    /// With `for_set_up`, the network devices of some verbs ports, it listens in any case: on the
    /// chosen devices, or else on those, or else on all.
    pub fn listen(
        config: &Config,
        address: &mut Address,
        outer_poller: &OwnedFd,
        for_set_up: Option<&[String]>,
    ) -> Result<Self, Error> {
        let (chosen, may_carry) = choose_addresses(config, for_set_up)?;
        let confinement = has_only_loopback(&chosen).then(|| config.devices.tcp_setting());
        let mut listeners = Listeners::reserve(chosen, &config.tcp_port_range)?;
        let interfaces: std::sync::Arc<[_]> = listeners.interfaces().collect();
        let absence = absence(config, may_carry && !interfaces.is_empty());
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
        Ok(Self {
            own: address.clone(),
            timeout: config.peer_timeout,
            allows_bbr: config.tcp_bbr,
            listeners,
            confinement,
            absence,
            poller,
            peers: Vec::new(),
            known: Vec::new(),
            strangers: Vec::new(),
            backlog_shortage: None,
            has_warned: false,
            warning: None,
            dialler: Dialler::default(),
            open_lanes: 0,
            opening_lanes: 0,
            ready: VecDeque::new(),
            recent: Vec::new(),
            news: Vec::new(),
            changed: Vec::new(),
            polls_until_look: 0,
            polls_to_skip: 0,
            bootstrap: for_set_up.map(|_| Events::default()),
            waits_until: None,
            clock: Clock::default(),
            next_tick: Duration::ZERO,
            next_review: Duration::ZERO,
            unreported: Vec::new(),
        })
    }

    /// The worker's whole address, once every link has added its part.
    pub fn publish(&mut self, address: &Address) {
        self.own = address.clone();
    }

    pub fn listen_everywhere(&mut self) -> Result<(), Error> {
        (self.poller.as_ref()).map_or(Ok(()), |poller| self.listeners.listen(poller, |_| true))
    }

    /// Listens everywhere, unless the worker at `address` reaches this one within the host.
    pub fn expect_calls_from(&mut self, address: &Address) -> Result<(), Error> {
        let (Some(own), Some(theirs), true) =
            (&self.own.tcp, &address.tcp, self.has_closed_ports())
        else {
            return Ok(());
        };
        let has_shm = self.own.shm.is_some() && address.shm.is_some();
        let is_near = address.identity() == self.own.identity()
            || (has_shm && own.shares_host_with(theirs))
            || plan::share_loopback(own, theirs);
        match is_near {
            true => Ok(()),
            false => self.listen_everywhere(),
        }
    }

    pub fn has_closed_ports(&self) -> bool {
        self.listeners.has_closed_ports()
    }

    /// Why it carries no frames to anybody, if so.
    pub fn absence(&self) -> Option<String> {
        self.absence.clone()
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
        self.plan(peer, address, Duration::ZERO)?;
        // A lane that is up has its own turn in `run_timers`, where its frames can be delivered.
        self.tick_peer(peer, |_, _, _| {});
        Ok(())
    }

    #[inline(always)]
    pub fn has_open_lanes(&self) -> bool {
        self.open_lanes > 0
    }

    #[inline]
    fn rail(&mut self, id: RailId) -> Option<&mut Rail> {
        self.peers
            .get_mut(id.peer.index())?
            .as_mut()?
            .rails
            .get_mut(usize::from(id.rail))
    }

    fn connection(&self, peer: Endpoint, lane: Lane) -> Option<&Connection> {
        self.peers
            .get(peer.index())?
            .as_ref()?
            .rails
            .get(usize::from(lane.rail))?
            .connection
            .as_deref()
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
        self.mark_recent(id);
        let connection = self
            .rail(id)
            .and_then(|rail| rail.connection.as_deref_mut());
        connection
            .filter(|connection| connection.outbound.has_room(class))
            .ok_or(Full)
    }

    fn peer(&self, peer: Endpoint) -> Option<&Peer> {
        self.peers
            .get(peer.index())?
            .as_deref()
            .filter(|peer| !peer.rails.is_empty())
    }

    fn first_up_lane(&self, peer: Endpoint) -> Option<Lane> {
        let index = self.peer(peer)?.rails.iter().position(Rail::is_up)?;
        Some(lane(index as u8))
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
        self.peers.get(peer.index()).is_some_and(Option::is_some)
    }

    fn disconnect(&mut self, peer: Endpoint) {
        let Some(Some(state)) = self.peers.get_mut(peer.index()) else {
            return;
        };
        for mut rail in state.rails.drain(..) {
            self.open_lanes -= usize::from(rail.connection.is_some());
            self.opening_lanes -= usize::from(rail.is_opening());
            self.dialler.tentative -= rail.tentative_calls();
            rail.close();
        }
        self.known.retain(|&known| known != peer);
    }

    #[inline]
    fn has_room(&mut self, peer: Endpoint, lane: Lane, class: Class, _: usize) -> bool {
        self.connection(peer, lane)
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
        self.read_ready(inbox)
    }

    fn next_warning(&mut self) -> Option<String> {
        self.warning.take()
    }

    fn run_timers(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        if self.poller.is_none() {
            return Ok(());
        }
        let result = self.tend_sockets(now, inbox);
        if self.clock.now() >= self.next_review {
            self.next_review = self.clock.now() + IDLE_AFTER;
            self.review_recent();
        }
        result
    }

    fn request_wakeup(&mut self) -> bool {
        let has_messages = |events: &Events| !events.messages.is_empty();
        if self.bootstrap.as_ref().is_some_and(has_messages) || !self.report_all() {
            return false;
        }
        self.collect_events();
        // With no lane open, nothing polls, and what is listed as ready has no connection.
        (self.ready.is_empty() || !self.has_open_lanes()) && self.news.is_empty()
    }

    fn cancel_wakeup(&mut self) {
        (self.polls_until_look, self.polls_to_skip) = (0, 0);
    }
}

impl Buffered for Tcp {
    fn lanes(&self, peer: Endpoint) -> Vec<LaneStatus> {
        let Some(peer) = self
            .peer(peer)
            .filter(|peer| self.refusal(&peer.address).is_none())
        else {
            return Vec::new();
        };
        let device = |ip| self.listeners.device(ip).unwrap_or_default();
        let host = |address: &Address| address.tcp.as_ref().map(|tcp| tcp.host);
        let confinement =
            (self.confinement.as_ref()).filter(|_| host(&self.own) != host(&peer.address));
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
        self.opening_lanes > 0
    }

    fn transmit(&mut self, peer: Endpoint, lane: Lane) -> bool {
        let connection = self
            .rail(RailId {
                peer,
                rail: lane.rail,
            })
            .and_then(|rail| rail.connection.as_deref_mut());
        connection.is_some_and(|Connection { data, outbound, .. }| {
            !outbound.is_empty() && outbound.write(|pieces| socket::send(data, pieces))
        })
    }

    #[inline]
    fn marks(&self, peer: Endpoint, lane: Lane) -> Marks {
        self.connection(peer, lane)
            .map_or(Marks::default(), |connection| connection.outbound.marks())
    }

    fn is_delivered(&self, peer: Endpoint, lane: Lane) -> bool {
        self.connection(peer, lane).is_none_or(|connection| {
            connection.outbound.is_empty() && socket::is_acknowledged(&connection.data)
        })
    }
}

/// Unlike a datagram, a connection lets a peer that computes be told from a dead one.
impl Bootstrap for Tcp {
    fn take_events(&mut self) -> Events {
        self.bootstrap
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    fn address_of(&self, peer: Endpoint) -> Option<&Address> {
        Some(&self.peer(peer)?.address)
    }

    fn contact(&self, peer: Endpoint) -> Contact {
        self.peer(peer)
            .map_or(Contact::Absent(String::new()), Peer::contact)
    }

    fn send_message(&mut self, peer: Endpoint, message: &[u8]) -> bool {
        let fill = |room: &mut [u8]| {
            room.copy_from_slice(message);
            message.len()
        };
        self.first_up_lane(peer).is_some_and(|lane| {
            self.send(peer, lane, Class::Control, message.len(), fill)
                .is_ok()
        })
    }

    fn transmit_messages(&mut self, peer: Endpoint) {
        if let Some(lane) = self.first_up_lane(peer) {
            self.transmit(peer, lane);
        }
    }
}
