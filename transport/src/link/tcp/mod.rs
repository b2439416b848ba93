//! The `tcp` link: a lane for each pair of devices that reach each other, opened on first use.

mod call;
mod connection;
mod handshake;
mod interfaces;
mod plan;
mod poller;
mod rail;
mod reading;
mod socket;
mod wireup;

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rucx_params::{Config, LinkKind};

use self::connection::Connection;
use self::interfaces::Listener;
use self::poller::{Poller, RailId, Source};
use self::rail::Rail;
use self::wireup::Stranger;
use super::prospect::Prospect;
use super::stream::MAX_FRAME;
use super::{Class, Full, Inbox, Lane, LaneStatus, Link, Marks, Route};
use crate::address::{Address, Endpoint, TcpAddress, random};
use crate::error::Error;
use crate::layout::Block;

/// A socket is idle once it has carried nothing for between one and two of these.
const IDLE_AFTER: Duration = Duration::from_millis(2);

struct Peer {
    address: Address,
    /// Empty once the peer has been dropped.
    rails: Vec<Rail>,
    /// Its process has closed its connections for good.
    has_ended: bool,
}

pub(super) struct Tcp {
    own: Address,
    timeout: Duration,
    allows_bbr: bool,
    listeners: Vec<Listener>,
    /// Why the link carries no frames, if so.
    absence: Option<String>,
    poller: Option<Poller>,
    peers: Vec<Option<Box<Peer>>>,
    known: Vec<Endpoint>,
    strangers: Vec<Stranger>,
    open_lanes: usize,
    /// Lanes that may have bytes to read.
    ready: VecDeque<RailId>,
    /// Lanes that have carried frames lately, each with its traffic at the last review.
    recent: Vec<(RailId, u64)>,
    /// Events that wait for `tend`.
    news: Vec<Source>,
    changed: Vec<Endpoint>,
    polls_until_look: u32,
    polls_to_skip: u32,
    calls_made: u64,
    tended: Option<Instant>,
    /// See `rail`.
    clock: Duration,
    next_tick: Duration,
    next_review: Duration,
    /// Busy lanes that are out of the poller, since its bookkeeping delays every arrival.
    unreported: Vec<RailId>,
}

const fn lane(rail: u8) -> Lane {
    Lane {
        kind: LinkKind::Tcp,
        rail,
    }
}

pub(super) const ROUTE: Route = Route {
    lane: lane(0),
    max_frame: MAX_FRAME,
};

/// Why the link carries no frames, if so.
fn absence(config: &Config, has_devices: bool) -> Option<String> {
    match (config.tls.contains(LinkKind::Tcp), has_devices) {
        (false, _) => Some(format!("tls={} leaves out tcp", config.tls)),
        (true, false) => Some(format!(
            "devices={} matches no network device with an address on this host",
            config.devices
        )),
        (true, true) => None,
    }
}

pub(super) fn prospect(config: &Config) -> Result<Prospect, Error> {
    let devices = interfaces::describe(|name, ip| config.devices.allows(&[name], ip))?;
    Ok(absence(config, !devices.is_empty()).map_or(Ok((ROUTE, devices)), Err))
}

impl Tcp {
    /// Listens if `config` allows it, and says in `address` where. [`Tcp::publish`] must follow.
    #[cfg(not(feature = "verbs"))]
    pub fn new(
        config: &Config,
        address: &mut Address,
        outer_poller: &OwnedFd,
    ) -> Result<Self, Error> {
        Self::listen(config, address, outer_poller, None)
    }

    /// With `for_set_up`, the network devices of some verbs ports, it listens in any case: on the
    /// chosen devices, or else on those, or else on all.
    pub fn listen(
        config: &Config,
        address: &mut Address,
        outer_poller: &OwnedFd,
        for_set_up: Option<&[String]>,
    ) -> Result<Self, Error> {
        let (seed, is_allowed) = (
            u16::from_ne_bytes(random()?),
            config.tls.contains(LinkKind::Tcp),
        );
        let mut listeners = Vec::new();
        if is_allowed || for_set_up.is_some() {
            listeners = interfaces::listen_on_devices(config, seed, |name, ip| {
                config.devices.allows(&[name], ip)
            })?;
        }
        let absence = absence(config, !listeners.is_empty());
        if let (Some(carriers), true) = (for_set_up, listeners.is_empty()) {
            listeners = interfaces::listen_on_devices(config, seed, |name, _| {
                carriers.iter().any(|carrier| carrier == name)
            })?;
            if listeners.is_empty() {
                listeners = interfaces::listen_on_devices(config, seed, |_, _| true)?;
            }
        }
        let mut poller = None;
        if !listeners.is_empty() {
            let failed = |cause| Error::system("watch the TCP listeners", cause);
            let poller = poller.insert(Poller::new(outer_poller).map_err(failed)?);
            listeners
                .iter()
                .try_for_each(|listener| poller.watch(&listener.socket, Source::Listener))
                .map_err(failed)?;
            address.tcp = Some(TcpAddress {
                carries_frames: absence.is_none(),
                countersign: u64::from_ne_bytes(random()?),
                interfaces: listeners
                    .iter()
                    .map(|listener| listener.interface)
                    .collect(),
            });
        }
        Ok(Self {
            own: address.clone(),
            timeout: config.peer_timeout,
            allows_bbr: config.tcp_bbr,
            listeners,
            absence,
            poller,
            peers: Vec::new(),
            known: Vec::new(),
            strangers: Vec::new(),
            open_lanes: 0,
            ready: VecDeque::new(),
            recent: Vec::new(),
            news: Vec::new(),
            changed: Vec::new(),
            polls_until_look: 0,
            polls_to_skip: 0,
            calls_made: 0,
            tended: None,
            clock: Duration::ZERO,
            next_tick: Duration::ZERO,
            next_review: Duration::ZERO,
            unreported: Vec::new(),
        })
    }

    /// The worker's whole address, once every link has added its part.
    pub fn publish(&mut self, address: &Address) {
        self.own = address.clone();
    }

    /// For a job that has no other link. The error says why this one reaches nobody.
    pub fn insist(&mut self) -> Result<(), String> {
        self.absence.clone().map_or(Ok(()), Err)
    }

    /// Why it carries no frames to the worker at `address`, if so.
    pub fn refusal(&self, address: &Address) -> Option<String> {
        let is_welcome = address.tcp.as_ref().is_some_and(|tcp| tcp.carries_frames);
        self.absence.clone().or_else(|| {
            (!is_welcome).then(|| "its tls or devices parameter leaves out tcp".to_owned())
        })
    }

    /// As `connect`, whether or not the lanes may carry frames.
    pub fn dial(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String> {
        self.plan(peer, address, Duration::ZERO)?;
        // A lane that is up has its own turn in `tend`, where its frames can be delivered.
        self.tick_peer(peer, |_, _, _| {});
        Ok(ROUTE)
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
}

/// What the verbs link needs to know.
#[cfg(feature = "verbs")]
impl Tcp {
    fn peer(&self, peer: Endpoint) -> Option<&Peer> {
        self.peers
            .get(peer.index())?
            .as_deref()
            .filter(|peer| !peer.rails.is_empty())
    }

    pub fn address_of(&self, peer: Endpoint) -> Option<&Address> {
        Some(&self.peer(peer)?.address)
    }

    pub fn has_ended(&self, peer: Endpoint) -> bool {
        self.peer(peer).is_some_and(|peer| peer.has_ended)
    }

    pub fn states(&self, peer: Endpoint) -> impl Iterator<Item = (Lane, &super::LaneState)> {
        let rails = self.peer(peer).into_iter().flat_map(|peer| &peer.rails);
        rails
            .zip(0..)
            .map(|(rail, index)| (lane(index), &rail.state))
    }

    pub fn clock(&self) -> Duration {
        self.clock
    }
}

impl Link for Tcp {
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String> {
        self.refusal(address)
            .map_or_else(|| self.dial(peer, address), Err)
    }

    fn lanes(&self, peer: Endpoint) -> Vec<LaneStatus> {
        let rails = self
            .peers
            .get(peer.index())
            .and_then(Option::as_ref)
            .map_or(&[][..], |peer| &peer.rails);
        let device = |ip| {
            self.listeners
                .iter()
                .find(|listener| listener.interface.ip == ip)
                .map_or("", |listener| &listener.device)
        };
        let status = |(rail, index): (&Rail, u8)| LaneStatus {
            lane: lane(index),
            state: rail.state.clone(),
            device: rail.ends.map_or("", |(own, _)| device(own)).to_owned(),
            name: rail.ends.map_or_else(String::new, |(own, theirs)| {
                format!("{} ({own} to {theirs})", device(own))
                    .trim()
                    .to_owned()
            }),
        };
        rails.iter().zip(0..).map(status).collect()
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

    fn lend(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        let Connection { data, outbound, .. } = self.sender(peer, lane, Class::Data)?;
        outbound.lend(|pieces| socket::send(data, pieces), header, payload);
        Ok(())
    }

    fn flush(&mut self, peer: Endpoint, lane: Lane) -> bool {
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

    #[inline]
    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        self.read_ready(inbox)
    }

    fn tend(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        if self.listeners.is_empty() {
            return Ok(());
        }
        let result = self.tend_sockets(now, inbox);
        if self.clock >= self.next_review {
            self.next_review = self.clock + IDLE_AFTER;
            self.review_recent();
        }
        result
    }
}
