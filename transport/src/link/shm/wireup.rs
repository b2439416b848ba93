//! How rings come and go.
//!
//! A writer makes a ring, connects to the reader's socket, sends a greeting (a proof of the reader's
//! key, and its own address) with the ring attached, and starts writing. The reader picks the ring up
//! whenever it next tends its sockets.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rucx_params::{Config, LinkKind};
use rustix::event::epoll;
use rustix::io::Errno;

use super::acceptor::{self, Acceptor, Arrival};
use super::greeting::Namespace;
use super::offer::{Handed, Obstacle, Offer};
use super::ring::{Memory, Writer};
use super::{Outgoing, Shm, cma, socket};
use crate::link::clock::{Clock, HANGUP_GRACE};
use crate::link::{ConnectError, Inbox};
use crate::sys::limits::is_shortage;
use crate::sys::{Socket, descriptors, ready_events};
use crate::types::address::{Address, ShmAddress};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// Why a peer cannot be reached whose socket does not exist here.
const ELSEWHERE: &str = "it has ended, or it runs on another host or in another network namespace, where the shm link does not reach";

/// What a descriptor in the poller stands for.
#[derive(Clone, Copy)]
pub(super) enum Watched {
    Acceptor,
    Incoming(Endpoint),
    Outgoing(Endpoint),
}

impl Watched {
    pub fn encode(self) -> epoll::EventData {
        let (kind, number) = match self {
            Self::Acceptor => (1, 0),
            Self::Incoming(peer) => (2, peer.0),
            Self::Outgoing(peer) => (3, peer.0),
        };
        epoll::EventData::new_u64(kind << 32 | u64::from(number))
    }

    fn decode(data: epoll::EventData) -> Option<Self> {
        let number = data.u64() as u32;
        match data.u64() >> 32 {
            1 => Some(Self::Acceptor),
            2 => Some(Self::Incoming(Endpoint(number))),
            3 => Some(Self::Outgoing(Endpoint(number))),
            _ => None,
        }
    }
}

pub(super) struct Wireup {
    poller: Arc<OwnedFd>,
    acceptor: Option<Acceptor>,
    namespace: Namespace,
    own_address: Vec<u8>,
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
            own_address: Vec::new(),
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
}

impl Shm {
    /// Starts accepting rings, and says in `address` where.
    pub fn listen(&mut self, address: &mut Address, single_copy: bool) -> Result<(), Error> {
        let random = u64::from_ne_bytes(crate::sys::random()?);
        let name = self.wireup.namespace.socket_name(random);
        let poller = self.wireup.poller.clone();
        let mut acceptor = Acceptor::new(name, address.key, self.local_peers, poller)
            .map_err(|cause| Error::system("listen for shared-memory peers", cause))?;
        if acceptor::is_crowded(self.local_peers) {
            acceptor.accept_in_background();
            let ranks = self.local_peers + 1;
            self.wireup.max_unaccepted = descriptors::ceiling() as usize / 2 / ranks;
        }
        address.shm = Some(ShmAddress {
            socket: name,
            key_location: acceptor.key_location(),
        });
        self.wireup.acceptor = Some(acceptor);
        if single_copy {
            cma::admit_siblings();
        }
        Ok(())
    }

    /// The worker's whole address, once every link has added its part.
    pub fn publish(&mut self, address: &Address) {
        self.wireup.own_address = address.encode();
    }

    /// Hands the peer a ring, now or as soon as that is possible.
    pub(super) fn offer_ring(
        &mut self,
        peer: Endpoint,
        to: &Address,
        size: usize,
    ) -> Result<(), ConnectError> {
        let out_of_reach = |cause: &str| ConnectError::OutOfReach(cause.to_owned());
        let Some(ShmAddress {
            socket: listener, ..
        }) = to.shm
        else {
            return Err(out_of_reach("its tls parameter leaves out shm"));
        };
        if !self.wireup.namespace.may_hold(listener) {
            return Err(out_of_reach(ELSEWHERE));
        }
        let mut offer = Offer::new(peer, to, listener, size);
        match self.advance(&mut offer) {
            Ok(()) => return Ok(()),
            Err(Obstacle::Reader) => {}
            Err(Obstacle::System(_, cause)) if is_shortage(&cause) => {}
            Err(Obstacle::System(action, cause)) => {
                return Err(ConnectError::Failed(
                    Error::system(action, cause).to_string(),
                ));
            }
            Err(Obstacle::Absent) => return Err(out_of_reach(ELSEWHERE)),
        }
        self.wireup.offers.push(offer);
        Ok(())
    }

    fn advance(&mut self, offer: &mut Offer) -> Result<(), Obstacle> {
        let (peer, wireup) = (offer.peer, &mut self.wireup);
        let may_wait = wireup.unaccepted.len() < wireup.max_unaccepted;
        let Handed {
            socket,
            segment,
            is_accepted,
        } = offer.advance(&wireup.own_address, may_wait)?;
        let (what, flags) = (Watched::Outgoing(peer).encode(), epoll::EventFlags::IN);
        epoll::add(&*wireup.poller, &socket, what, flags)
            .map_err(|cause| Obstacle::System("watch its socket", cause.into()))?;
        wireup.unaccepted.extend((!is_accepted).then_some(peer));
        self.readers.push(peer);
        let state = self.peer(peer);
        state.memory.identify(&socket, &offer.to);
        state.outgoing = Some(Outgoing {
            control_reserve: segment.lines() / 16,
            writer: Writer::new(segment),
            socket,
            was_full: false,
            turn_start: 0,
            turn_was_short: true,
            bulk: Default::default(),
        });
        Ok(())
    }

    fn renew_offers(&mut self) {
        for mut offer in std::mem::take(&mut self.wireup.offers) {
            let (action, cause) = match self.advance(&mut offer) {
                Ok(()) => continue,
                Err(Obstacle::Reader) => {
                    offer.short_since = None;
                    self.wireup.offers.push(offer);
                    continue;
                }
                Err(Obstacle::Absent) => {
                    self.wireup.give_up(offer.peer, ELSEWHERE.to_owned());
                    continue;
                }
                Err(Obstacle::System(action, cause)) => (action, cause),
            };
            let wireup = &mut self.wireup;
            let since = *offer.short_since.get_or_insert(wireup.clock.now());
            if is_shortage(&cause) && !wireup.has_waited_enough(since) {
                wireup.offers.push(offer);
            } else if cause.raw_os_error() == Some(libc::ETOOMANYREFS) {
                // Other processes hold them, and may be computing.
                if !std::mem::replace(&mut wireup.has_warned, true) {
                    let error = Error::system("hand a peer a ring", cause);
                    wireup.warning = Some(format!("{error}; still trying"));
                }
                wireup.offers.push(offer);
            } else {
                wireup.give_up(offer.peer, Error::system(action, cause).to_string());
            }
        }
    }

    pub(super) fn tend_sockets(
        &mut self,
        now: Instant,
        inbox: &mut impl Inbox,
    ) -> Result<(), Error> {
        self.wireup.clock.advance(now);
        let mut space = [MaybeUninit::uninit(); 64];
        let events = match ready_events(&*self.wireup.poller, &mut space) {
            Ok(events) => events,
            Err(Errno::INTR) => return Ok(()),
            Err(cause) => return Err(Error::system("poll the shared-memory sockets", cause)),
        };
        let mut has_callers = self.wireup.short_since.is_some();
        for event in events {
            let hung_up =
                { event.flags }.intersects(epoll::EventFlags::HUP | epoll::EventFlags::ERR);
            let (peer, socket) = match Watched::decode(event.data) {
                Some(Watched::Incoming(peer)) => (peer, self.inbound.get(peer).map(|i| &i.socket)),
                Some(Watched::Outgoing(peer)) => {
                    self.wireup.unaccepted.retain(|&reader| reader != peer);
                    let ring = self.peers[peer.index()].outgoing.as_ref();
                    (peer, ring.map(|o| &o.socket))
                }
                Some(Watched::Acceptor) => {
                    has_callers = true;
                    continue;
                }
                None => continue,
            };
            match socket {
                Some(socket) if hung_up => {
                    self.wireup.unwatch(socket);
                    self.wireup.hangups.push_back((
                        now + HANGUP_GRACE,
                        peer,
                        "its process ended or shut down".to_owned(),
                    ));
                    // Its process id may now be given to another process.
                    self.peer(peer).memory = cma::Access::Refused;
                }
                Some(socket) => _ = socket::take_nudge(socket),
                None => {}
            }
        }
        let outcome = match has_callers {
            true => self.admit_arrivals(inbox),
            false => Ok(()),
        };
        self.renew_offers();
        let given_up = self.wireup.unreachable.drain(..);
        self.wireup
            .hangups
            .extend(given_up.map(|(peer, cause)| (now + HANGUP_GRACE, peer, cause)));
        // The last ring of a peer that has ended may be among those that wait to be accepted.
        let is_waiting = self.wireup.short_since.is_some() && outcome.is_ok();
        while !is_waiting
            && (self.wireup.hangups.front()).is_some_and(|(due, ..)| *due <= now)
            && let Some((_, peer, cause)) = self.wireup.hangups.pop_front()
        {
            self.drop_peer(peer, cause, inbox);
        }
        outcome
    }

    fn admit_arrivals(&mut self, inbox: &mut impl Inbox) -> Result<(), Error> {
        let Some(acceptor) = &self.wireup.acceptor else {
            return Ok(());
        };
        let (arrivals, gathered) = acceptor.take_arrivals();
        let mut outcome = Ok(());
        for arrival in arrivals {
            outcome = outcome.and(self.admit(arrival, inbox));
        }
        let since = self
            .wireup
            .short_since
            .take()
            .unwrap_or(self.wireup.clock.now());
        if let Err(cause) = gathered {
            self.wireup.short_since = Some(since);
            if !is_shortage(&cause.into()) || self.wireup.has_waited_enough(since) {
                return Err(Error::system("accept a shared-memory peer", cause));
            }
        }
        outcome
    }

    fn admit(&mut self, arrival: Arrival, inbox: &mut impl Inbox) -> Result<(), Error> {
        let (socket, wireup) = (arrival.socket, &self.wireup);
        let address = Address::decode(&arrival.address).inspect_err(|_| wireup.unwatch(&socket))?;
        let peer = inbox.introduce(address.clone());
        let (what, flags) = (Watched::Incoming(peer).encode(), epoll::EventFlags::IN);
        let ring = arrival.ring.and_then(|segment| {
            epoll::modify(&*wireup.poller, &socket, what, flags)?;
            Ok(segment)
        });
        let cause = match ring {
            Ok(_) if self.inbound.get(peer).is_some() => "it has sent a second ring".to_owned(),
            Ok(segment) => {
                self.peer(peer).memory.identify(&socket, &address);
                self.inbound.insert(peer, segment, socket);
                return Ok(());
            }
            Err(cause) => Error::system("map its ring", cause).to_string(),
        };
        wireup.unwatch(&socket);
        self.drop_peer(peer, cause, inbox);
        Ok(())
    }

    /// Delivers what the peer had written, frees its rings and reports it lost.
    fn drop_peer(&mut self, peer: Endpoint, cause: String, inbox: &mut impl Inbox) {
        self.close_gates(peer);
        self.wireup.withdraw_offer(peer);
        self.wireup.unaccepted.retain(|&reader| reader != peer);
        if let Some(mut incoming) = self.inbound.remove(peer) {
            self.wireup.unwatch(&incoming.socket);
            incoming.deliver_all(inbox);
        }
        let state = self.peer(peer);
        state.memory = cma::Access::Refused;
        if let Some(outgoing) = state.outgoing.take() {
            self.wireup.unwatch(&outgoing.socket);
            self.readers.retain(|&reader| reader != peer);
        }
        inbox.lost(peer, LinkKind::Shm, cause);
    }
}
