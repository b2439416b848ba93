//! A worker's real links, as one. Dispatch is a branch, so that short sends stay inlined.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use rucx_params::{Config, LinkKind};

use super::loopback::Loopback;
use super::shm::{self, Shm};
use super::{
    ClaimTable, Class, Denied, Full, Inbox, Lane, LaneStatus, Link, Marks, Purpose, Route, Side,
    Transfer,
};
use crate::datatype::Block;
use crate::memory::{MemoryHandle, RemoteKey};
use crate::sys::Reserve;
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

#[cfg(feature = "verbs")]
type Network = super::fabric::Fabric;
#[cfg(not(feature = "verbs"))]
type Network = super::tcp::Tcp;

pub(crate) struct LinkSet {
    own: (u64, [u8; 16]),
    allowed: rucx_params::LinkSet,
    loopback: Loopback,
    shm: Shm,
    network: Network,
    _reserve: Reserve,
}

/// Calls the link that may reach `$peer`'s memory.
macro_rules! by_peer {
    ($set:ident, $peer:ident, $($call:tt)*) => {
        if $set.loopback.serves($peer) { $set.loopback.$($call)* } else { $set.shm.$($call)* }
    };
}

/// Calls the link that owns `$lane`.
macro_rules! by_lane {
    ($set:ident, $lane:ident, $($call:tt)*) => {
        match $lane.kind {
            LinkKind::Loopback => $set.loopback.$($call)*,
            LinkKind::Shm => $set.shm.$($call)*,
            _ => $set.network.$($call)*,
        }
    };
}

/// A worker always has a way to itself.
pub(super) fn has_loopback(allowed: rucx_params::LinkSet) -> bool {
    allowed.contains(LinkKind::Loopback) || !allowed.contains(LinkKind::Shm)
}

impl LinkSet {
    /// Starts the links that `config` allows, and adds their parts to `address`. Sleepers watch
    /// `poller`, an epoll instance, which the links make readable when there is work.
    pub fn open(
        config: &Config,
        address: &mut Address,
        local_peers: usize,
        admits_attach: bool,
        poller: Arc<OwnedFd>,
    ) -> Result<Self, Error> {
        let mut network = Network::new(config, address, &poller)?;
        let mut shm = Shm::new(config, local_peers, poller);
        if config.tls.contains(LinkKind::Shm) {
            shm.listen(address, admits_attach)?;
        } else if config.tls.contains(LinkKind::Tcp) || config.tls.contains(LinkKind::Verbs) {
            network.insist().map_err(|cause| Error::System {
                action: "open any link to other ranks",
                cause,
            })?;
        }
        shm.publish(address);
        network.publish(address);
        Ok(Self {
            own: address.identity(),
            allowed: config.tls,
            loopback: Loopback::default(),
            shm,
            network,
            _reserve: Reserve::hold(),
        })
    }

    /// Lets peers on other hosts connect. Until then only loopback is open.
    pub fn listen_everywhere(&mut self) -> Result<(), Error> {
        self.network.listen_everywhere()
    }

    /// The same, if the worker at `address` needs that to reach this one.
    pub fn expect_calls_from(&mut self, address: &Address) -> Result<(), Error> {
        self.network.expect_calls_from(address)
    }

    /// Whether those two have anything left to open.
    pub fn has_closed_ports(&self) -> bool {
        self.network.has_closed_ports()
    }

    /// Asks peers to make the poller readable when they send or make room. Returns false if
    /// there is work already.
    pub fn request_wakeup(&mut self) -> bool {
        self.loopback.is_empty() && self.shm.request_wakeup() && self.network.request_wakeup()
    }

    pub fn cancel_wakeup(&mut self) {
        self.shm.cancel_wakeup();
        self.network.cancel_wakeup();
    }

    /// Between two sleeps. The rings keep the request, since making it anew could miss a frame.
    pub fn interrupt_sleep(&mut self) {
        self.network.cancel_wakeup();
    }

    /// Both ends come to the same choice: shm if each allows it and they share a host.
    fn choose_link(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String> {
        let allows = |kind| self.allowed.contains(kind);
        if address.identity() == self.own && has_loopback(self.allowed) {
            return self.loopback.connect(peer, address);
        }
        let not_by_shm = match allows(LinkKind::Shm) && !self.network.watches(peer) {
            true => match self.shm.connect(peer, address) {
                Err(cause) if cause == shm::ELSEWHERE || address.shm.is_none() => cause,
                other => return other,
            },
            false => format!("tls={} leaves out shm", self.allowed),
        };
        self.network
            .connect(peer, address)
            .map_err(|not_by_network| format!("{not_by_shm}; {not_by_network}"))
    }
}

impl Link for LinkSet {
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String> {
        self.choose_link(peer, address)
            .inspect_err(|cause| self.shm.give_up(peer, cause.clone()))
    }

    fn lanes(&self, peer: Endpoint) -> Vec<LaneStatus> {
        self.network.lanes(peer)
    }

    fn watches(&self, peer: Endpoint) -> bool {
        self.loopback.watches(peer) || self.shm.watches(peer) || self.network.watches(peer)
    }

    fn disconnect(&mut self, peer: Endpoint) {
        self.shm.disconnect(peer);
        self.network.disconnect(peer);
    }

    #[inline]
    fn has_room(&mut self, peer: Endpoint, lane: Lane, class: Class, len: usize) -> bool {
        by_lane!(self, lane, has_room(peer, lane, class, len))
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        by_lane!(self, lane, send(peer, lane, class, len, fill))
    }

    fn send_zero_copy(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        by_lane!(self, lane, send_zero_copy(peer, lane, header, payload))
    }

    fn transmit(&mut self, peer: Endpoint, lane: Lane) -> bool {
        by_lane!(self, lane, transmit(peer, lane))
    }

    #[inline]
    fn marks(&self, peer: Endpoint, lane: Lane) -> Marks {
        by_lane!(self, lane, marks(peer, lane))
    }

    fn is_delivered(&self, peer: Endpoint, lane: Lane) -> bool {
        by_lane!(self, lane, is_delivered(peer, lane))
    }

    #[inline(always)]
    fn send_tiny(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        lane.kind == LinkKind::Shm && self.shm.send_tiny(peer, lane, fill)
    }

    #[inline(always)]
    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        let own = if self.loopback.is_empty() {
            0
        } else {
            self.loopback.poll(inbox)
        };
        let frames = own + self.shm.poll(inbox);
        if !self.network.has_open_lanes() {
            return frames;
        }
        frames + self.network.poll_beside(inbox, self.shm.has_writers())
    }

    #[inline(always)]
    fn has_only_rings(&self) -> bool {
        self.loopback.is_empty() & !self.network.has_open_lanes()
    }

    #[inline(always)]
    fn poll_rings(&mut self, inbox: &mut impl Inbox) -> usize {
        self.shm.poll(inbox)
    }

    fn run_timers(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        self.shm
            .run_timers(now, inbox)
            .and(self.network.run_timers(now, inbox))
    }

    #[inline]
    fn expect(&mut self, peer: Endpoint) {
        self.shm.expect(peer);
    }

    #[inline(always)]
    fn expects(&self, peer: Endpoint) -> bool {
        self.shm.expects(peer)
    }

    #[inline]
    fn is_connecting(&self) -> bool {
        self.network.is_connecting()
    }

    fn next_warning(&mut self) -> Option<String> {
        (self.shm.next_warning()).or_else(|| self.network.next_warning())
    }

    fn pin(&mut self, memory: Block, purpose: Purpose) -> Option<MemoryHandle> {
        self.network.pin(memory, purpose)
    }

    fn can_transfer(&self, peer: Endpoint, remote: RemoteKey) -> bool {
        self.network.can_transfer(peer, remote)
    }

    fn transfer(&mut self, peer: Endpoint, transfer: Transfer) {
        self.network.transfer(peer, transfer);
    }

    fn reaches_memory(&mut self, peer: Endpoint) -> bool {
        by_peer!(self, peer, reaches_memory(peer))
    }

    fn read(&mut self, peer: Endpoint, address: u64, into: &mut [u8]) -> Result<(), Denied> {
        by_peer!(self, peer, read(peer, address, into))
    }

    fn write(&mut self, peer: Endpoint, address: u64, from: &[u8]) -> Result<(), Denied> {
        by_peer!(self, peer, write(peer, address, from))
    }

    fn claims(&self, peer: Endpoint, side: Side) -> Option<&ClaimTable> {
        by_peer!(self, peer, claims(peer, side))
    }
}
