//! A worker's real links, as one. Dispatch is a branch, so that short sends stay inlined.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use rucx_params::{Config, LinkKind};

use super::loopback::Loopback;
use super::shm::{self, Shm};
use super::tcp::Tcp;
use super::{ClaimTable, Class, Denied, Full, Inbox, Lane, LaneStatus, Link, Marks, Route, Side};
use crate::address::{Address, Endpoint};
use crate::error::Error;
use crate::layout::Block;

/// A look at the sockets takes as long as a message through shared memory. Beside rings, it comes
/// once in this many polls: while a socket is busy, and while none is.
const POLLS_PER_TCP_POLL: [u32; 2] = [4, 16];

pub(crate) struct LinkSet {
    own_name: u64,
    allowed: rucx_params::LinkSet,
    loopback: Loopback,
    shm: Shm,
    tcp: Tcp,
    polls_until_tcp: u32,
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
            _ => $set.tcp.$($call)*,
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
        let mut tcp = Tcp::new(config, address, &poller)?;
        let mut shm = Shm::new(config, local_peers, poller);
        if config.tls.contains(LinkKind::Shm) {
            shm.listen(address, config.single_copy)?;
        } else if let (Some(reason), true) = (tcp.absence(), config.tls.contains(LinkKind::Tcp)) {
            return Err(Error::System {
                action: "listen for TCP peers",
                cause: reason.to_owned(),
            });
        }
        shm.publish(address);
        tcp.publish(address);
        Ok(Self {
            own_name: address.name,
            allowed: config.tls,
            loopback: Loopback::default(),
            shm,
            tcp,
            polls_until_tcp: 0,
        })
    }

    /// Asks peers to make the poller readable when they send or make room. Returns false if
    /// there is work already.
    pub fn request_wakeup(&mut self) -> bool {
        self.loopback.is_empty() && self.shm.request_wakeup() && self.tcp.request_wakeup()
    }

    pub fn cancel_wakeup(&mut self) {
        self.shm.cancel_wakeup();
        self.tcp.cancel_wakeup();
        self.polls_until_tcp = 0;
    }

    #[inline(never)]
    fn poll_tcp(&mut self, inbox: &mut impl Inbox) -> usize {
        let events = self.tcp.poll(inbox);
        if self.shm.has_writers() && events == 0 {
            self.polls_until_tcp = POLLS_PER_TCP_POLL[usize::from(!self.tcp.is_busy())];
        }
        events
    }

    /// Both ends come to the same choice: shm if each allows it and they share a host.
    fn choose_link(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String> {
        let allows = |kind| self.allowed.contains(kind);
        if address.name == self.own_name && (allows(LinkKind::Loopback) || !allows(LinkKind::Shm)) {
            return self.loopback.connect(peer, address);
        }
        let not_by_shm = match allows(LinkKind::Shm) && !self.tcp.watches(peer) {
            true => match self.shm.connect(peer, address) {
                Err(cause) if cause == shm::ELSEWHERE || address.shm.is_none() => cause,
                other => return other,
            },
            false => format!("tls={} leaves out shm", self.allowed),
        };
        self.tcp
            .connect(peer, address)
            .map_err(|not_by_tcp| format!("{not_by_shm}; {not_by_tcp}"))
    }
}

impl Link for LinkSet {
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String> {
        self.choose_link(peer, address)
            .inspect_err(|cause| self.shm.give_up(peer, cause.clone()))
    }

    fn lanes(&self, peer: Endpoint) -> Vec<LaneStatus> {
        self.tcp.lanes(peer)
    }

    fn watches(&self, peer: Endpoint) -> bool {
        self.loopback.watches(peer) || self.shm.watches(peer) || self.tcp.watches(peer)
    }

    fn disconnect(&mut self, peer: Endpoint) {
        self.tcp.disconnect(peer);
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

    fn lend(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        by_lane!(self, lane, lend(peer, lane, header, payload))
    }

    fn flush(&mut self, peer: Endpoint, lane: Lane) -> bool {
        by_lane!(self, lane, flush(peer, lane))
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
        if !self.tcp.has_open_lanes() {
            return frames;
        }
        if self.polls_until_tcp > 0 {
            self.polls_until_tcp -= 1;
            return frames;
        }
        frames + self.poll_tcp(inbox)
    }

    fn tend(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        self.shm.tend(now, inbox).and(self.tcp.tend(now, inbox))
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
