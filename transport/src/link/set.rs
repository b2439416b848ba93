//! A worker's real links, as one. Dispatch is a branch, so that short sends stay inlined.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use rucx_params::{Config, LinkKind};

use super::loopback::Loopback;
use super::shm::Shm;
use super::{ClaimTable, Class, Denied, Full, Inbox, Lane, Link, Route, Side};
use crate::address::{Address, Endpoint};
use crate::error::Error;

pub(crate) struct LinkSet {
    own_name: u64,
    allowed: rucx_params::LinkSet,
    loopback: Loopback,
    shm: Shm,
}

/// Calls the link that serves `$peer`.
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
            _ => $set.shm.$($call)*,
        }
    };
}

impl LinkSet {
    /// Starts the links that `config` allows, and adds their parts to `address`. Sleepers watch
    /// `poller`, an epoll instance, which the links make readable when there is work.
    pub fn open(
        config: &Config,
        address: &mut Address,
        local_peers: usize,
        poller: Arc<OwnedFd>,
    ) -> Result<Self, Error> {
        let mut shm = Shm::new(config, local_peers, poller);
        if config.tls.contains(LinkKind::Shm) {
            shm.listen(address, config.single_copy)?;
        }
        Ok(Self {
            own_name: address.name,
            allowed: config.tls,
            loopback: Loopback::default(),
            shm,
        })
    }

    /// Asks peers to make the poller readable when they send or make room. Returns false if
    /// there is work already.
    pub fn request_wakeup(&mut self) -> bool {
        self.loopback.is_empty() && self.shm.request_wakeup()
    }

    pub fn cancel_wakeup(&mut self) {
        self.shm.cancel_wakeup();
    }
}

impl Link for LinkSet {
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String> {
        if address.name == self.own_name && self.allowed.contains(LinkKind::Loopback) {
            self.loopback.connect(peer, address)
        } else if self.allowed.contains(LinkKind::Shm) {
            self.shm.connect(peer, address)
        } else {
            Err(format!(
                "tls={} leaves no link to it; this release has the links self and shm",
                self.allowed
            ))
        }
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

    fn send_block(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: &[u8],
    ) -> Result<(), Full> {
        by_lane!(self, lane, send_block(peer, lane, header, payload))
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
        own + self.shm.poll(inbox)
    }

    fn tend(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        self.shm.tend(now, inbox)
    }

    #[inline]
    fn expect(&mut self, peer: Endpoint) {
        self.shm.expect(peer);
    }

    #[inline(always)]
    fn expects(&self, peer: Endpoint) -> bool {
        self.shm.expects(peer)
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
