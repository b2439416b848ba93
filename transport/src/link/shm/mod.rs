//! The `shm` link: one ring for each direction between two processes, made on first use.

mod acceptor;
mod bulk;
mod cma;
mod gate;
mod greeting;
mod inbound;
mod offer;
mod ring;
#[cfg(all(test, loom))]
mod ring_model;
mod segment;
mod socket;
mod wireup;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use rucx_params::{Config, LinkKind};
use rustix::process::{Resource, getrlimit};

use self::bulk::BulkWriter;
use self::inbound::{Inbound, Moment};
use self::ring::Writer;
use self::segment::Segment;
use self::wireup::Wireup;
use super::{
    Attributes, ClaimTable, Class, ConnectError, Denied, DirectCopy, Full, Inbox, Lane, Link,
    Route, Side, SingleCopy, TINY_FRAME,
};
use crate::datatype::Block;
use crate::sys::Socket;
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// A process's outgoing rings share this. With as much again incoming, it maps under 4 MiB until
/// the rings reach their least size, at 113 ranks on a host.
const RING_BUDGET: usize = 1792 << 10;
const LARGEST_AUTO_RING: usize = 1 << 20;
const LANE: Lane = Lane::immediate(LinkKind::Shm);
pub(super) const ATTRIBUTES: Attributes = Attributes {
    single_copy: SingleCopy::CrossMemory,
    preference: 2,
    has_own_keepalive: false,
    reaches_other_hosts: false,
};
const PAGE: usize = 4096;
/// How many lines ahead of a stream of short frames the writer takes ownership.
const WRITE_AHEAD: usize = 16;

struct Outgoing {
    writer: Writer<Segment>,
    /// Lines that data frames leave free.
    control_reserve: usize,
    socket: Socket,
    /// A send has found no room since the last sleep.
    was_full: bool,
    /// Where the writer stood when the peer was last heard.
    turn_start: u64,
    /// Whether few lines were written between the last two times.
    turn_was_short: bool,
    bulk: BulkWriter,
}

impl Outgoing {
    /// A message is often answered as the last one was. Taking its lines from the peer's cache
    /// while the message is handled keeps that wait out of the answer. The head's line comes
    /// last, because the peer polls it and soon takes it back. A long answer is left alone: its
    /// copy writes whole lines without reading them, which is quicker still.
    #[inline(always)]
    fn prepare_reply(&mut self, moment: Moment) {
        match moment {
            Moment::Arrived => {
                let position = self.writer.position();
                let turn = position - std::mem::replace(&mut self.turn_start, position);
                self.turn_was_short = turn <= WRITE_AHEAD as u64;
                if self.turn_was_short {
                    (1..turn as usize).for_each(|ahead| self.writer.prepare(ahead));
                }
            }
            Moment::Awaited if self.turn_was_short => self.writer.prepare(0),
            Moment::Awaited => {}
        }
    }

    #[inline(always)]
    fn push(
        &mut self,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8], &mut BulkWriter) -> usize,
    ) -> Result<(), Full> {
        if !self.writer.push(
            len,
            self.reserve(class),
            #[inline(always)]
            |room| fill(room, &mut self.bulk),
        ) {
            self.was_full = true;
            return Err(Full);
        }
        if self.writer.memory().reader_asleep().take() {
            socket::nudge(&self.socket);
        }
        Ok(())
    }

    #[inline(always)]
    fn reserve(&self, class: Class) -> usize {
        if class != Class::Control {
            self.control_reserve
        } else {
            0
        }
    }
}

#[derive(Default)]
struct Peer {
    outgoing: Option<Outgoing>,
    memory: cma::Access,
}

pub(super) struct Shm {
    peers: Vec<Peer>,
    /// Those with an outgoing ring. Most peers of a large job have none.
    readers: Vec<Endpoint>,
    inbound: Inbound,
    wireup: Wireup,
    fixed_ring_size: Option<usize>,
    local_peers: usize,
}

fn ring_size(fixed: Option<usize>, rings: usize) -> usize {
    let fair_share = (RING_BUDGET / rings).min(LARGEST_AUTO_RING);
    // A ring is a file, if one with no name.
    let largest_file = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX) as usize;
    let size = fixed.unwrap_or(fair_share.min(largest_file)) / PAGE * PAGE;
    size.clamp(*segment::SIZES.start(), *segment::SIZES.end())
}

fn route(lines: usize) -> Route {
    Route {
        lane: LANE,
        max_frame: ring::max_frame(lines),
        attributes: ATTRIBUTES,
    }
}

pub(super) fn first_route(config: &Config, local_peers: usize) -> Route {
    let size = ring_size(config.shm_ring_size, local_peers.max(1));
    route(segment::lines_in(size))
}

impl Shm {
    pub fn new(config: &Config, local_peers: usize, poller: Arc<OwnedFd>) -> Self {
        Self {
            peers: Vec::new(),
            readers: Vec::new(),
            inbound: Inbound::default(),
            wireup: Wireup::new(config, poller),
            fixed_ring_size: config.shm_ring_size,
            local_peers,
        }
    }

    /// Spawned and connected jobs bring more peers than were expected, and their rings shrink.
    fn next_ring_size(&self) -> usize {
        let rings = self.readers.len() + self.wireup.offer_count() + 1;
        ring_size(self.fixed_ring_size, rings.max(self.local_peers))
    }

    fn peer(&mut self, peer: Endpoint) -> &mut Peer {
        if self.peers.len() <= peer.index() {
            self.peers.resize_with(peer.index() + 1, Peer::default);
        }
        &mut self.peers[peer.index()]
    }

    #[inline(always)]
    fn ready_ring(&mut self, peer: Endpoint) -> Option<&mut Outgoing> {
        self.peers.get_mut(peer.index())?.outgoing.as_mut()
    }

    fn for_full_rings(&mut self, mut visit: impl FnMut(&mut Outgoing)) {
        for peer in &self.readers {
            match &mut self.peers[peer.index()].outgoing {
                Some(ring) if ring.was_full => visit(ring),
                _ => {}
            }
        }
    }

    /// After this the peer copies nothing to or from this process. Returns whether it has a ring.
    fn close_gates(&self, peer: Endpoint) -> bool {
        let outgoing = self.peers.get(peer.index()).and_then(|peer| {
            let ring = peer.outgoing.as_ref()?;
            Some((ring.writer.memory(), &ring.socket))
        });
        let incoming = (self.inbound.get(peer)).map(|ring| (ring.segment(), &ring.socket));
        for (segment, socket) in outgoing.into_iter().chain(incoming) {
            segment.gate().close(|| socket::has_hung_up(socket));
        }
        outgoing.or(incoming).is_some()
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
        let Some(ring) = self.ready_ring(peer) else {
            return false;
        };
        if ring.writer.memory().reader_asleep().is_set()
            || !ring.writer.push_line(ring.control_reserve, fill)
        {
            return false;
        }
        ring.writer.prepare(WRITE_AHEAD);
        true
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
        self.offer_ring(peer, address, size)?;
        Ok(route(segment::lines_in(size)))
    }

    fn watches(&self, peer: Endpoint) -> bool {
        self.inbound.get(peer).is_some()
    }

    /// The peer learns of it when the sockets close.
    fn disconnect(&mut self, peer: Endpoint) {
        if self.close_gates(peer) | self.wireup.withdraw_offer(peer) {
            self.give_up(peer, "this rank has given it up".to_owned());
        }
    }

    #[inline]
    fn has_room(&mut self, peer: Endpoint, _: Lane, class: Class, len: usize) -> bool {
        self.ready_ring(peer).is_some_and(|ring| {
            let fits = ring.writer.has_room(len, ring.reserve(class));
            ring.was_full |= !fits;
            fits
        })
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
        let ring = self.ready_ring(peer).ok_or(Full)?;
        ring.push(
            class,
            len,
            #[inline(always)]
            |room, bulk| bulk.pack(room, fill),
        )
    }

    fn send_zero_copy(
        &mut self,
        peer: Endpoint,
        _: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        let ring = self.ready_ring(peer).ok_or(Full)?;
        ring.push(Class::Data, header.len() + payload.len(), |room, bulk| {
            let (front, back) = room.split_at_mut(header.len());
            // The header goes last, since the reader is polling its line.
            bulk.copy(payload.bytes(), back);
            front.copy_from_slice(header);
            room.len()
        })
    }

    #[inline(always)]
    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        let peers = &mut self.peers;
        self.inbound.poll(
            inbox,
            #[inline(always)]
            |peer, moment| {
                if let Some(Peer {
                    outgoing: Some(ring),
                    ..
                }) = peers.get_mut(peer.index())
                {
                    ring.prepare_reply(moment);
                }
            },
        )
    }

    fn run_timers(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        self.inbound.review();
        self.tend_sockets(now, inbox)
    }

    fn next_warning(&mut self) -> Option<String> {
        self.wireup.warning.take()
    }

    fn request_wakeup(&mut self) -> bool {
        self.inbound.set_asleep(true);
        self.for_full_rings(|ring| ring.writer.memory().writer_asleep().set(true));
        // Shows the flags before the last look, which leaves the least time to miss a wake-up.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        let mut is_quiet = self.inbound.are_all_empty();
        self.for_full_rings(|ring| is_quiet &= !ring.writer.look_for_room());
        is_quiet
    }

    fn cancel_wakeup(&mut self) {
        self.inbound.set_asleep(false);
        self.inbound.promote_waiting();
        self.for_full_rings(|ring| {
            ring.writer.memory().writer_asleep().set(false);
            ring.was_full = false;
        });
    }
}

impl DirectCopy for Shm {
    fn reaches_memory(&mut self, peer: Endpoint) -> bool {
        self.peer(peer).memory.is_granted()
    }

    fn read(&mut self, peer: Endpoint, address: u64, into: &mut [u8]) -> Result<(), Denied> {
        let gate = self.inbound.get(peer).ok_or(Denied)?.segment().gate();
        gate.pass(|| self.peers[peer.index()].memory.read(address, into))
    }

    fn write(&mut self, peer: Endpoint, address: u64, from: &[u8]) -> Result<(), Denied> {
        let Peer { outgoing, memory } = self.peer(peer);
        // Once the peer has ended, its process id may be another's.
        let ring = (outgoing.as_ref()).filter(|ring| !socket::has_hung_up(&ring.socket));
        let gate = ring.ok_or(Denied)?.writer.memory().gate();
        gate.pass(|| memory.write(address, from))
    }

    fn claims(&self, peer: Endpoint, side: Side) -> Option<&ClaimTable> {
        let segment = match side {
            Side::Sending => self
                .peers
                .get(peer.index())?
                .outgoing
                .as_ref()?
                .writer
                .memory(),
            Side::Receiving => self.inbound.get(peer)?.segment(),
        };
        Some(segment.claims())
    }
}
