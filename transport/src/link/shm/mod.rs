//! The `shm` link: one ring for each direction between two processes, made on first use.

mod acceptor;
mod bulk;
mod cell;
mod cma;
mod gate;
mod greeting;
mod inbound;
mod offer;
mod outbound;
mod ring;
mod segment;
mod socket;
mod watched;
mod wireup;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use rucx_params::Config;
use rustix::process::{Resource, getrlimit};

use self::inbound::{Inbound, LANE};
use self::outbound::Outbound;
use self::wireup::{Wireup, close_gates};
use super::{
    Attributes, ClaimTable, Class, ConnectError, Denied, DirectCopy, Full, Inbox, Lane, Link,
    Route, Side, SingleCopy, TINY_FRAME,
};
use crate::datatype::Block;
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::statistics::Choice;

/// A process's outgoing rings share this. With as much again incoming, it maps about 4 MiB until
/// the rings reach their least size, at 113 ranks on a host.
const RING_BUDGET: usize = 1792 << 10;
/// Its cell holds half a mebibyte and a header.
const LONE_RING: usize = 2080 << 10;
pub(super) const ATTRIBUTES: Attributes = Attributes {
    single_copy: SingleCopy::CrossMemory,
    preference: 2,
    has_own_keepalive: false,
    reaches_other_hosts: false,
};
const PAGE: usize = 4096;

pub(super) struct Shm {
    outbound: Outbound,
    inbound: Inbound,
    wireup: Wireup,
    fixed_ring_size: Option<usize>,
    local_peers: usize,
}

fn ring_size(fixed: Option<usize>, rings: usize) -> usize {
    let fair_share = if rings == 1 {
        LONE_RING
    } else {
        RING_BUDGET / rings
    };
    // A ring is a file, if one with no name.
    let largest_file = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX) as usize;
    let size = fixed.unwrap_or(fair_share.min(largest_file)) / PAGE * PAGE;
    size.clamp(*segment::SIZES.start(), *segment::SIZES.end())
}

fn route(size: usize) -> Route {
    Route {
        lane: LANE,
        max_frame: segment::max_frame(size) - bulk::OVERHEAD,
        attributes: ATTRIBUTES,
    }
}

pub(super) fn first_route(config: &Config, local_peers: usize) -> Route {
    route(ring_size(config.shm_ring_size, local_peers.max(1)))
}

impl Shm {
    pub fn new(config: &Config, local_peers: usize, poller: Arc<OwnedFd>) -> Self {
        Self {
            outbound: Outbound::new(config.shm_copy),
            inbound: Inbound::default(),
            wireup: Wireup::new(config, poller),
            fixed_ring_size: config.shm_ring_size,
            local_peers,
        }
    }

    /// Starts accepting rings, and says in `address` where. With `admits_attach`, the host's other
    /// ranks may copy to and from this process.
    pub fn listen(&mut self, address: &mut Address, admits_attach: bool) -> Result<(), Error> {
        self.wireup.listen(address, self.local_peers)?;
        if admits_attach {
            cma::admit_siblings();
        }
        Ok(())
    }

    /// The worker's whole address, once every link has added its part.
    pub fn publish(&mut self, address: &Address) {
        self.wireup.own_address = Some(address.clone());
    }

    /// Spawned and connected jobs bring more peers than were expected, and their rings shrink.
    fn next_ring_size(&self) -> usize {
        let rings = self.outbound.ring_count() + self.wireup.offer_count() + 1;
        ring_size(self.fixed_ring_size, rings.max(self.local_peers))
    }

    pub fn choices(&self) -> impl Iterator<Item = Choice> {
        self.outbound.choices()
    }

    /// Whether any peer writes to this worker through a ring.
    pub fn has_writers(&self) -> bool {
        !self.inbound.is_unused()
    }

    /// Reports a peer lost that no link can reach.
    pub fn give_up(&mut self, peer: Endpoint, cause: String) {
        self.wireup.give_up(peer, cause);
    }

    #[inline(always)]
    pub fn send_tiny(&mut self, peer: Endpoint, fill: impl FnOnce(&mut [u8]) -> usize) -> bool {
        const { assert!(TINY_FRAME == ring::LINE - ring::HEAD) };
        let Some(ring) = self.outbound.get_mut(peer) else {
            return false;
        };
        ring.push_line(fill)
    }

    #[inline(always)]
    pub fn send_small(
        &mut self,
        peer: Endpoint,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        let Some(ring) = self.outbound.get_mut(peer) else {
            return false;
        };
        ring.push_small(len, fill)
    }

    #[inline(always)]
    pub fn is_idle(&mut self) -> bool {
        self.inbound.is_idle()
    }

    #[inline(always)]
    pub fn expect(&mut self, peer: Endpoint) {
        self.inbound.activate(peer);
    }

    #[inline(always)]
    pub fn expects(&self, peer: Endpoint) -> bool {
        self.inbound.quiet_place(peer).is_none()
    }
}

impl Link for Shm {
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, ConnectError> {
        let size = self.next_ring_size();
        self.wireup
            .offer_ring(peer, address, size, &mut self.outbound)?;
        Ok(route(size))
    }

    fn watches(&self, peer: Endpoint) -> bool {
        self.inbound.get(peer).is_some()
    }

    /// The peer learns of it when the sockets close.
    fn disconnect(&mut self, peer: Endpoint) {
        if close_gates(peer, &self.outbound, &self.inbound) | self.wireup.withdraw_offer(peer) {
            self.give_up(peer, "this rank has given it up".to_owned());
        }
    }

    fn forget(&mut self, peer: Endpoint) {
        (self.wireup).forget(peer, &mut self.outbound, &mut self.inbound);
    }

    fn has_hung_up(&self, peer: Endpoint) -> bool {
        self.wireup.has_hung_up(peer)
    }

    #[inline]
    fn has_room(&mut self, peer: Endpoint, _: Lane, class: Class, len: usize) -> bool {
        self.outbound
            .get_mut(peer)
            .is_some_and(|ring| ring.has_room(class, len))
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: Endpoint,
        _: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        let ring = self.outbound.get_mut(peer).ok_or(Full)?;
        ring.pack(class, len, fill)
    }

    fn send_zero_copy(
        &mut self,
        peer: Endpoint,
        _: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        let ring = self.outbound.get_mut(peer).ok_or(Full)?;
        ring.copy(header, payload.bytes())
    }

    #[inline(always)]
    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        let outbound = &mut self.outbound;
        self.inbound.poll(
            inbox,
            #[inline(always)]
            |peer, moment| {
                if let Some(ring) = outbound.get_mut(peer) {
                    ring.prepare_reply(moment);
                }
            },
        )
    }

    fn run_timers(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        self.inbound.review();
        self.wireup
            .run_timers(now, &mut self.outbound, &mut self.inbound, inbox)
    }

    fn next_warning(&mut self) -> Option<String> {
        self.wireup.warning.take()
    }

    fn request_wakeup(&mut self) -> bool {
        self.inbound.set_asleep(true);
        self.outbound.set_asleep(true);
        // Shows the flags before the last look, which leaves the least time to miss a wake-up.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        !self.inbound.has_news() & !self.outbound.has_new_room()
    }

    fn cancel_wakeup(&mut self) {
        self.inbound.set_asleep(false);
        self.inbound.promote_waiting();
        self.outbound.set_asleep(false);
    }
}

impl DirectCopy for Shm {
    fn reaches_memory(&mut self, peer: Endpoint) -> bool {
        self.outbound.memory(peer).is_granted()
    }

    fn read(&mut self, peer: Endpoint, address: u64, into: &mut [u8]) -> Result<(), Denied> {
        let gate = self.inbound.get(peer).ok_or(Denied)?.segment().gate();
        gate.pass_reading(|| self.outbound.memory(peer).read(address, into))
    }

    fn write(&mut self, peer: Endpoint, address: u64, from: &[u8]) -> Result<(), Denied> {
        self.outbound.write_memory(peer, address, from)
    }

    fn claims(&self, peer: Endpoint, side: Side) -> Option<&ClaimTable> {
        let segment = match side {
            Side::Sending => self.outbound.get(peer)?.segment(),
            Side::Receiving => self.inbound.get(peer)?.segment(),
        };
        Some(segment.claims())
    }
}
