//! A worker's real links, as one. Dispatch is a branch, so that short sends stay inlined.

#![cfg_attr(not(feature = "verbs"), allow(unused_variables))]

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rucx_params::{Config, LinkKind};

use super::device::Resources;
use super::loopback::{self, Loopback};
use super::shm::{self, Shm};
use super::tcp::{self, Tcp};
use super::{
    Attributes, Buffered, ClaimTable, Class, ConnectError, Denied, DirectCopy, Full, Inbox, Lane,
    LaneStatus, Link, Links, Marks, Purpose, Rdma, Route, Side, Transfer, bootstrap, verbs,
};
use crate::datatype::Block;
use crate::memory::{MemoryHandle, RemoteKey};
use crate::sys::{Reserve, descriptors};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::observer::Delivery;
use crate::types::statistics::Choice;

pub(crate) struct LinkSet {
    own: (u64, [u8; 16]),
    allowed: rucx_params::LinkSet,
    loopback: Loopback,
    shm: Shm,
    #[cfg(feature = "verbs")]
    verbs: verbs::Verbs,
    tcp: Tcp,
    opened: Instant,
    _reserve: Reserve,
}

/// The first expression in a build with verbs, and otherwise the second.
macro_rules! if_verbs {
    ($with:expr, $without:expr) => {{
        #[cfg(feature = "verbs")]
        let value = $with;
        #[cfg(not(feature = "verbs"))]
        let value = $without;
        value
    }};
}

/// Runs `$body` on each link, the preferred ones first.
macro_rules! for_each_link {
    ($link:pat in $set:ident, $body:block) => {
        for_each_link!(@each $link in $set, $body, loopback, shm, #[cfg(feature = "verbs")] verbs, tcp)
    };
    (@each $link:pat in $set:ident, $body:block, $($(#[$when:meta])* $field:ident),*) => {$(
        $(#[$when])*
        {
            let LinkSet { $field: $link, .. } = $set;
            $body
        }
    )*};
}

/// Calls the link that owns `$lane`.
macro_rules! by_lane {
    ($set:ident, $lane:ident, $($call:tt)*) => {
        match $lane.kind {
            LinkKind::Loopback => $set.loopback.$($call)*,
            LinkKind::Shm => $set.shm.$($call)*,
            _ => by_buffered_lane!($set, $lane, $($call)*),
        }
    };
}

/// Calls the [`Buffered`] link that owns `$lane`.
macro_rules! by_buffered_lane {
    ($set:ident, $lane:ident, $($call:tt)*) => {
        match $lane.kind {
            #[cfg(feature = "verbs")]
            LinkKind::Verbs => $set.verbs.$($call)*,
            _ => $set.tcp.$($call)*,
        }
    };
}

/// Calls the [`DirectCopy`] link that may reach `$peer`'s memory.
macro_rules! by_peer {
    ($set:ident, $peer:ident, $($call:tt)*) => {
        if $set.loopback.watches($peer) { $set.loopback.$($call)* } else { $set.shm.$($call)* }
    };
}

#[cfg(not(feature = "verbs"))]
const NO_VERBS: &str = "this build lacks the verbs feature";

pub(crate) fn attributes(kind: LinkKind) -> Attributes {
    match kind {
        LinkKind::Loopback => loopback::ROUTE.attributes,
        LinkKind::Shm => shm::ATTRIBUTES,
        LinkKind::Tcp => tcp::ROUTE.attributes,
        LinkKind::Verbs => verbs::route::ROUTE.attributes,
    }
}

/// What a link would offer, by the same choices that it makes when it is opened.
pub(crate) fn query(
    kind: LinkKind,
    config: &Config,
    local_peers: usize,
) -> Result<Resources, Error> {
    Ok(match kind {
        LinkKind::Loopback if has_loopback(config.tls) => Ok((loopback::ROUTE, Vec::new())),
        LinkKind::Shm if config.tls.contains(kind) => {
            Ok((shm::first_route(config, local_peers), Vec::new()))
        }
        LinkKind::Loopback | LinkKind::Shm => Err(format!("tls={} leaves out {kind}", config.tls)),
        LinkKind::Tcp => tcp::query(config)?,
        LinkKind::Verbs => if_verbs!(verbs::query(config), Err(NO_VERBS.to_owned())),
    })
}

/// A worker always has a way to itself.
fn has_loopback(allowed: rucx_params::LinkSet) -> bool {
    allowed.contains(LinkKind::Loopback) || !allowed.contains(LinkKind::Shm)
}

/// Why neither link between hosts serves. A build without verbs says nothing of it.
fn neither(not_by_tcp: String, not_by_verbs: Option<String>) -> String {
    Vec::from_iter([not_by_tcp].into_iter().chain(not_by_verbs)).join("; ")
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
        #[cfg(feature = "verbs")]
        let mut verbs = verbs::Verbs::new(config, address, poller.clone());
        let bootstrap_devices: Option<Vec<String>> = if_verbs!(verbs.network_devices(), None);
        let mut tcp = Tcp::listen(config, address, &poller, bootstrap_devices.as_deref())?;
        let mut shm = Shm::new(config, local_peers, poller);
        let allows = |kind| config.tls.contains(kind);
        if allows(LinkKind::Shm) {
            shm.listen(address, admits_attach)?;
        } else if (allows(LinkKind::Tcp) || allows(LinkKind::Verbs))
            && let Some(not_by_tcp) = tcp.absence.clone()
            && let Err(not_by_verbs) =
                if_verbs!(verbs.open_ports().map_err(Some), Err::<(), _>(None))
        {
            return Err(Error::System {
                action: "open any link to other ranks",
                cause: neither(not_by_tcp, not_by_verbs),
            });
        }
        shm.publish(address);
        #[cfg(feature = "verbs")]
        verbs.publish(address);
        tcp.publish(address);
        Ok(Self {
            own: address.identity(),
            allowed: config.tls,
            loopback: Loopback::default(),
            shm,
            #[cfg(feature = "verbs")]
            verbs,
            tcp,
            opened: Instant::now(),
            _reserve: descriptors::reserve(),
        })
    }

    /// Lets peers on other hosts connect. Until then only loopback is open.
    pub fn listen_everywhere(&mut self) -> Result<(), Error> {
        self.tcp.listen_everywhere()
    }

    /// Listens everywhere if the worker at `address` needs that to reach this one.
    pub fn expect_calls_from(&mut self, address: &Address) -> Result<(), Error> {
        self.tcp.expect_calls_from(address)
    }

    /// Whether listening everywhere would open any further port.
    pub fn has_closed_ports(&self) -> bool {
        self.tcp.has_closed_ports()
    }

    pub fn choices(&self) -> impl Iterator<Item = Choice> {
        self.shm.choices()
    }

    pub fn has_frames_to_self(&self) -> bool {
        !self.loopback.is_empty()
    }

    /// Between two sleeps. The rings keep the request, since making it anew could miss a frame.
    pub fn interrupt_sleep(&mut self) {
        self.tcp.cancel_wakeup();
    }

    /// Both ends come to the same choice: shm if each allows it and they share a host, then verbs,
    /// then TCP.
    fn choose_link(&mut self, peer: Endpoint, address: &Address) -> Result<Route, ConnectError> {
        use ConnectError::{Failed, OutOfReach};
        let is_own = address.identity() == self.own && address.connection.is_shared();
        if is_own && has_loopback(self.allowed) && self.loopback.is_free() {
            return self.loopback.connect(peer, address);
        }
        let not_by_shm = match self.allowed.contains(LinkKind::Shm) && !self.tcp.watches(peer) {
            true => match self.shm.connect(peer, address) {
                Err(OutOfReach(cause)) => cause,
                other => return other,
            },
            false => format!("tls={} leaves out shm", self.allowed),
        };
        let by_verbs = if_verbs!(
            self.verbs
                .connect(peer, address)
                .map_err(|error| Some(error.to_string())),
            Err(None)
        );
        let by_network = match by_verbs {
            // TCP is its bootstrap, even where it may carry no frames.
            Ok(route) => self
                .tcp
                .dial(peer, address)
                .map_err(bootstrap::no_route)
                .and(Ok(route)),
            Err(not_by_verbs) => self
                .tcp
                .connect(peer, address)
                .map_err(|error| match error {
                    OutOfReach(not_by_tcp) => neither(not_by_tcp, not_by_verbs),
                    Failed(cause) => cause,
                }),
        };
        by_network.map_err(|not_by_network| OutOfReach(format!("{not_by_shm}; {not_by_network}")))
    }

    #[inline(always)]
    fn has_buffered_lanes(&self) -> bool {
        self.tcp.has_open_lanes() || if_verbs!(self.verbs.is_in_use(), false)
    }

    #[inline(never)]
    fn poll_buffered(&mut self, inbox: &mut impl Inbox) -> usize {
        let by_verbs = if_verbs!(self.verbs.is_in_use().then(|| self.verbs.poll(inbox)), None);
        let has_faster_link = self.shm.has_writers() || by_verbs.is_some();
        by_verbs.unwrap_or(0) + self.tcp.poll_beside(inbox, has_faster_link)
    }
}

impl Link for LinkSet {
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, ConnectError> {
        self.choose_link(peer, address)
            .inspect_err(|cause| self.shm.give_up(peer, cause.to_string()))
    }

    fn watches(&self, peer: Endpoint) -> bool {
        let mut watches = false;
        for_each_link!(link in self, { watches = watches || link.watches(peer) });
        watches
    }

    fn disconnect(&mut self, peer: Endpoint) {
        for_each_link!(link in self, { link.disconnect(peer) });
    }

    fn forget(&mut self, peer: Endpoint) {
        for_each_link!(link in self, { link.forget(peer) });
    }

    fn has_hung_up(&self, peer: Endpoint) -> bool {
        self.shm.has_hung_up(peer)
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

    #[inline(always)]
    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        let own = if self.loopback.is_empty() {
            0
        } else {
            self.loopback.poll(inbox)
        };
        let frames = own + self.shm.poll(inbox);
        if !self.has_buffered_lanes() {
            return frames;
        }
        frames + self.poll_buffered(inbox)
    }

    fn run_timers(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        let mut outcome = Ok(());
        for_each_link!(link in self, { outcome = outcome.and(link.run_timers(now, inbox)) });
        #[cfg(feature = "verbs")]
        self.verbs.wire_up(&mut self.tcp, inbox);
        outcome
    }

    fn request_wakeup(&mut self) -> bool {
        let mut is_quiet = true;
        for_each_link!(link in self, { is_quiet = is_quiet && link.request_wakeup() });
        is_quiet
    }

    fn cancel_wakeup(&mut self) {
        for_each_link!(link in self, { link.cancel_wakeup() });
    }

    fn next_warning(&mut self) -> Option<String> {
        let mut warning = None;
        for_each_link!(link in self, { warning = warning.or_else(|| link.next_warning()) });
        warning
    }
}

impl Buffered for LinkSet {
    fn lanes(&self, peer: Endpoint) -> Vec<LaneStatus> {
        let mut lanes = if_verbs!(self.verbs.lanes(peer), Vec::new());
        lanes.extend(self.tcp.lanes(peer));
        lanes
    }

    #[inline]
    fn is_connecting(&self) -> bool {
        self.tcp.is_connecting()
    }

    fn transmit(&mut self, peer: Endpoint, lane: Lane) -> bool {
        by_buffered_lane!(self, lane, transmit(peer, lane))
    }

    #[inline]
    fn marks(&self, peer: Endpoint, lane: Lane) -> Marks {
        by_buffered_lane!(self, lane, marks(peer, lane))
    }

    fn delivery(&self, peer: Endpoint, lane: Lane) -> Option<Delivery> {
        by_buffered_lane!(self, lane, delivery(peer, lane))
    }

    fn is_delivered(&self, peer: Endpoint, lane: Lane) -> bool {
        by_buffered_lane!(self, lane, is_delivered(peer, lane))
    }
}

impl DirectCopy for LinkSet {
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

impl Rdma for LinkSet {
    fn pin(&mut self, purpose: Purpose) -> Option<MemoryHandle> {
        if_verbs!(self.verbs.pin(purpose), None)
    }

    fn can_transfer(&self, peer: Endpoint, remote: RemoteKey) -> bool {
        if_verbs!(self.verbs.can_transfer(peer, remote), false)
    }

    fn transfer(&mut self, peer: Endpoint, transfer: Transfer) {
        #[cfg(feature = "verbs")]
        self.verbs.transfer(peer, transfer);
    }
}

impl Links for LinkSet {
    fn stopwatch(&mut self) -> Duration {
        self.opened.elapsed()
    }

    #[inline(always)]
    fn send_tiny(&mut self, peer: Endpoint, fill: impl FnOnce(&mut [u8]) -> usize) -> bool {
        self.shm.send_tiny(peer, fill)
    }

    #[inline(always)]
    fn send_small(
        &mut self,
        peer: Endpoint,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        self.shm.send_small(peer, len, fill)
    }

    #[inline(always)]
    fn has_only_rings(&self) -> bool {
        self.loopback.is_empty() & !self.has_buffered_lanes()
    }

    #[inline(always)]
    fn is_idle(&mut self) -> bool {
        self.has_only_rings() && self.shm.is_idle()
    }

    #[inline(always)]
    fn poll_rings(&mut self, inbox: &mut impl Inbox) -> usize {
        self.shm.poll(inbox)
    }

    #[inline]
    fn expect(&mut self, peer: Endpoint) {
        self.shm.expect(peer);
    }

    #[inline(always)]
    fn expects(&self, peer: Endpoint) -> bool {
        self.shm.expects(peer)
    }
}
