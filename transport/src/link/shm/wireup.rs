//! How rings come and go.
//!
//! A writer makes a ring, connects to the reader's socket, sends a greeting (a proof of the reader's
//! key, and its own address) with the ring attached, and starts writing. The reader picks the ring up
//! whenever its timers next run.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rucx_params::{Config, LinkKind};
use rustix::event::epoll;
use rustix::io::Errno;

use super::acceptor::{self, Acceptor, Arrival};
use super::cell::Direction;
use super::greeting::Namespace;
use super::inbound::{Inbound, Incoming};
use super::offer::{Handed, Obstacle, Offer};
use super::outbound::Outbound;
use super::watched::Watched;
use super::{cma, socket};
use crate::link::clock::{Clock, ENDED, HANGUP_GRACE};
use crate::link::{ConnectError, Inbox};
use crate::sys::limits::is_shortage;
use crate::sys::{Socket, descriptors, random, ready_events};
use crate::types::address::{Address, ShmAddress};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// Why a peer cannot be reached whose socket does not exist here.
const ELSEWHERE: &str = "it has ended, or it runs on another host or in another network namespace, where the shm link does not reach";

pub(super) struct Wireup {
    poller: Arc<OwnedFd>,
    acceptor: Option<Acceptor>,
    namespace: Namespace,
    pub own_address: Option<Address>,
    offers: Vec<Offer>,
    /// Rings that have been sent to a reader that has yet to accept, and how many there may be. Stopped
    /// readers then cannot use up the descriptors in flight that the running ones need.
    unaccepted: Vec<Endpoint>,
    max_unaccepted: usize,
    /// How long a shortage may last; zero is for ever.
    patience: Duration,
    /// Since when a shortage has kept a connection from being accepted.
    short_since: Option<Duration>,
    /// Times shortages.
    clock: Clock,
    has_warned: bool,
    pub warning: Option<String>,
    /// Peers that no ring could be given to, and why.
    unreachable: Vec<(Endpoint, String)>,
    /// When each peer is to be given up, and why.
    hangups: VecDeque<(Instant, Endpoint, String)>,
}

impl Wireup {
    pub fn new(config: &Config, poller: Arc<OwnedFd>) -> Self {
        Self {
            poller,
            acceptor: None,
            namespace: Namespace::own(),
            own_address: None,
            offers: Vec::new(),
            unaccepted: Vec::new(),
            max_unaccepted: usize::MAX,
            patience: config.peer_timeout,
            short_since: None,
            clock: Clock::default(),
            has_warned: false,
            warning: None,
            unreachable: Vec::new(),
            hangups: VecDeque::new(),
        }
    }

    /// A peer that cannot be answered is dropped in both directions, so that it does not wait for
    /// ever. The grace lets a ring that it sent before it ended be picked up first.
    pub fn give_up(&mut self, peer: Endpoint, cause: String) {
        self.unreachable.push((peer, cause));
    }

    pub fn offer_count(&self) -> usize {
        self.offers.len()
    }

    /// Returns whether the peer had been offered a ring.
    pub fn withdraw_offer(&mut self, peer: Endpoint) -> bool {
        let at = self.offers.iter().position(|offer| offer.peer == peer);
        at.map(|at| self.offers.remove(at)).is_some()
    }

    fn has_waited_enough(&self, since: Duration) -> bool {
        !self.patience.is_zero() && self.clock.now() >= since + self.patience
    }

    /// Closing is not enough, since a child that is about to call `exec` may hold the socket open.
    fn unwatch(&self, socket: &Socket) {
        let _ = epoll::delete(&*self.poller, socket);
    }

    pub fn listen(&mut self, address: &mut Address, local_peers: usize) -> Result<(), Error> {
        let bits = u64::from_ne_bytes(random()?);
        let name = self.namespace.socket_name(bits);
        let poller = self.poller.clone();
        let mut acceptor = Acceptor::new(name, address.key, local_peers, poller)
            .map_err(|cause| Error::system("listen for shared-memory peers", cause))?;
        if acceptor::is_crowded(local_peers) {
            acceptor.accept_in_background();
            let ranks = local_peers + 1;
            self.max_unaccepted = descriptors::ceiling() as usize / 2 / ranks;
        }
        address.shm = Some(ShmAddress {
            socket: name,
            key_location: acceptor.key_location(),
        });
        self.acceptor = Some(acceptor);
        Ok(())
    }

    /// Hands the peer a ring, now or as soon as that is possible.
    pub fn offer_ring(
        &mut self,
        peer: Endpoint,
        to: &Address,
        size: usize,
        outbound: &mut Outbound,
    ) -> Result<(), ConnectError> {
        let out_of_reach = |cause: &str| ConnectError::OutOfReach(cause.to_owned());
        let Some(listener) = to.shm.map(|shm| shm.socket) else {
            return Err(out_of_reach("its tls parameter leaves out shm"));
        };
        if !self.namespace.may_hold(listener) {
            return Err(out_of_reach(ELSEWHERE));
        }
        let mut offer = Offer::new(peer, to, listener, size);
        match self.advance(&mut offer, outbound) {
            Ok(()) => return Ok(()),
            Err(Obstacle::Reader) => {}
            Err(Obstacle::System(_, cause)) if is_shortage(&cause) => {}
            Err(Obstacle::System(action, cause)) => {
                let error = Error::system(action, cause);
                return Err(ConnectError::Failed(error.to_string()));
            }
            Err(Obstacle::Absent) => return Err(out_of_reach(ELSEWHERE)),
        }
        self.offers.push(offer);
        Ok(())
    }

    fn advance(&mut self, offer: &mut Offer, outbound: &mut Outbound) -> Result<(), Obstacle> {
        let peer = offer.peer;
        let may_wait = self.unaccepted.len() < self.max_unaccepted;
        let own_address = self.own_address.as_ref().expect("it has been published");
        let Handed {
            socket,
            segment,
            is_accepted,
        } = offer.advance(own_address, may_wait)?;
        let (what, flags) = (Watched::Outgoing(peer).encode(), epoll::EventFlags::IN);
        epoll::add(&*self.poller, &socket, what, flags)
            .map_err(|cause| Obstacle::System("watch its socket", cause.into()))?;
        self.unaccepted.extend((!is_accepted).then_some(peer));
        outbound.memory(peer).identify(&socket, &offer.to);
        let cells = outbound.cells(peer);
        outbound.insert(peer, segment.paired(Direction::Outgoing, cells), socket);
        Ok(())
    }

    fn renew_offers(&mut self, outbound: &mut Outbound) {
        for mut offer in std::mem::take(&mut self.offers) {
            let (action, cause) = match self.advance(&mut offer, outbound) {
                Ok(()) => continue,
                Err(Obstacle::Reader) => {
                    offer.short_since = None;
                    self.offers.push(offer);
                    continue;
                }
                Err(Obstacle::Absent) => {
                    self.give_up(offer.peer, ELSEWHERE.to_owned());
                    continue;
                }
                Err(Obstacle::System(action, cause)) => (action, cause),
            };
            let since = *offer.short_since.get_or_insert(self.clock.now());
            if is_shortage(&cause) && !self.has_waited_enough(since) {
                self.offers.push(offer);
            } else if cause.raw_os_error() == Some(libc::ETOOMANYREFS) {
                // Other processes hold them, and may be computing.
                if !std::mem::replace(&mut self.has_warned, true) {
                    let error = Error::system("hand a peer a ring", cause);
                    self.warning = Some(format!("{error}; still trying"));
                }
                self.offers.push(offer);
            } else {
                self.give_up(offer.peer, Error::system(action, cause).to_string());
            }
        }
    }

    pub fn run_timers(
        &mut self,
        now: Instant,
        outbound: &mut Outbound,
        inbound: &mut Inbound,
        inbox: &mut impl Inbox,
    ) -> Result<(), Error> {
        self.clock.advance(now);
        let mut space = [MaybeUninit::uninit(); 64];
        let events = match ready_events(&*self.poller, &mut space) {
            Ok(events) => events,
            Err(Errno::INTR) => return Ok(()),
            Err(cause) => return Err(Error::system("poll the shared-memory sockets", cause)),
        };
        let mut has_callers = self.short_since.is_some();
        for event in events {
            let hung_up =
                { event.flags }.intersects(epoll::EventFlags::HUP | epoll::EventFlags::ERR);
            let (peer, socket) = match Watched::decode(event.data) {
                Some(Watched::Incoming(peer)) => (peer, inbound.get(peer).map(|ring| &ring.socket)),
                Some(Watched::Outgoing(peer)) => {
                    self.unaccepted.retain(|&reader| reader != peer);
                    (peer, outbound.get(peer).map(|ring| &ring.socket))
                }
                Some(Watched::Acceptor) => {
                    has_callers = true;
                    continue;
                }
                None => continue,
            };
            match socket {
                Some(socket) if hung_up => {
                    self.unwatch(socket);
                    self.hangups
                        .push_back((now + HANGUP_GRACE, peer, ENDED.to_owned()));
                    // Its process id may now be given to another process.
                    *outbound.memory(peer) = cma::Access::Refused;
                }
                Some(socket) => _ = socket::take_nudge(socket),
                None => {}
            }
        }
        let outcome = match has_callers {
            true => self.admit_arrivals(outbound, inbound, inbox),
            false => Ok(()),
        };
        self.renew_offers(outbound);
        let given_up = self.unreachable.drain(..);
        self.hangups
            .extend(given_up.map(|(peer, cause)| (now + HANGUP_GRACE, peer, cause)));
        // The last ring of a peer that has ended may be among those that wait to be accepted.
        let is_waiting = self.short_since.is_some() && outcome.is_ok();
        while !is_waiting
            && (self.hangups.front()).is_some_and(|(due, ..)| *due <= now)
            && let Some((_, peer, cause)) = self.hangups.pop_front()
        {
            self.drop_peer(peer, cause, outbound, inbound, inbox);
        }
        outcome
    }

    fn admit_arrivals(
        &mut self,
        outbound: &mut Outbound,
        inbound: &mut Inbound,
        inbox: &mut impl Inbox,
    ) -> Result<(), Error> {
        let Some(acceptor) = &self.acceptor else {
            return Ok(());
        };
        let (arrivals, gathered) = acceptor.take_arrivals();
        let mut outcome = Ok(());
        for arrival in arrivals {
            outcome = outcome.and(self.admit(arrival, outbound, inbound, inbox));
        }
        let since = self.short_since.take().unwrap_or(self.clock.now());
        if let Err(cause) = gathered {
            self.short_since = Some(since);
            if !is_shortage(&cause.into()) || self.has_waited_enough(since) {
                return Err(Error::system("accept a shared-memory peer", cause));
            }
        }
        outcome
    }

    fn admit(
        &mut self,
        arrival: Arrival,
        outbound: &mut Outbound,
        inbound: &mut Inbound,
        inbox: &mut impl Inbox,
    ) -> Result<(), Error> {
        let socket = arrival.socket;
        let address = Address::decode(&arrival.address).inspect_err(|_| self.unwatch(&socket))?;
        let peer = inbox.introduce(address.clone());
        // Its frames would be ignored, and may lie in a cell that has gone.
        if outbound.has_dropped(peer) {
            self.unwatch(&socket);
            return Ok(());
        }
        let (what, flags) = (Watched::Incoming(peer).encode(), epoll::EventFlags::IN);
        let ring = arrival.ring.and_then(|segment| {
            epoll::modify(&*self.poller, &socket, what, flags)?;
            Ok(segment)
        });
        let cause = match ring {
            Ok(_) if inbound.get(peer).is_some() => "it has sent a second ring".to_owned(),
            Ok(segment) => {
                outbound.memory(peer).identify(&socket, &address);
                let segment = segment.paired(Direction::Incoming, outbound.cells(peer));
                inbound.insert(peer, segment, socket);
                return Ok(());
            }
            Err(cause) => Error::system("map its ring", cause).to_string(),
        };
        self.unwatch(&socket);
        self.drop_peer(peer, cause, outbound, inbound, inbox);
        Ok(())
    }

    /// Delivers what the peer had written, frees its rings and reports it lost.
    fn drop_peer(
        &mut self,
        peer: Endpoint,
        cause: String,
        outbound: &mut Outbound,
        inbound: &mut Inbound,
        inbox: &mut impl Inbox,
    ) {
        self.free_rings(peer, outbound, inbound, |ring| ring.deliver_all(inbox));
        inbox.lost(peer, LinkKind::Shm, cause);
    }

    pub fn has_hung_up(&self, peer: Endpoint) -> bool {
        self.hangups.iter().any(|&(_, lost, _)| lost == peer)
    }

    /// Frees the peer's rings, with whatever they hold, and reports nothing.
    pub fn forget(&mut self, peer: Endpoint, outbound: &mut Outbound, inbound: &mut Inbound) {
        self.free_rings(peer, outbound, inbound, |_| {});
        self.unreachable.retain(|&(lost, _)| lost != peer);
        self.hangups.retain(|&(_, lost, _)| lost != peer);
        outbound.forget(peer);
    }

    fn free_rings(
        &mut self,
        peer: Endpoint,
        outbound: &mut Outbound,
        inbound: &mut Inbound,
        read: impl FnOnce(&mut Incoming),
    ) {
        close_gates(peer, outbound, inbound);
        self.withdraw_offer(peer);
        self.unaccepted.retain(|&reader| reader != peer);
        if let Some(mut incoming) = inbound.remove(peer) {
            self.unwatch(&incoming.socket);
            read(&mut incoming);
        }
        *outbound.memory(peer) = cma::Access::Refused;
        if let Some(outgoing) = outbound.remove(peer) {
            self.unwatch(&outgoing.socket);
        }
    }
}

/// After this the peer copies nothing to or from this process. Returns whether it has a ring.
pub(super) fn close_gates(peer: Endpoint, outbound: &Outbound, inbound: &Inbound) -> bool {
    let outgoing = outbound
        .get(peer)
        .map(|ring| (ring.segment(), &ring.socket));
    let incoming = inbound.get(peer).map(|ring| (ring.segment(), &ring.socket));
    for (segment, socket) in outgoing.into_iter().chain(incoming) {
        segment.gate().close(|| socket::has_hung_up(socket));
    }
    outgoing.or(incoming).is_some()
}
