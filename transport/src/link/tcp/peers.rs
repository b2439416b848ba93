//! The peers' lanes. Every change to one passes through here, which keeps the counts and the queues
//! of events true.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rucx_params::Config;

use super::call::{Line, Path};
use super::connection::Connection;
use super::dialler::Dialler;
use super::plan::Plan;
use super::poller::{Poller, RailId, Role, Source};
use super::rail::{Kind, Rail, Siblings};
use super::route::lane;
use super::shortage::lacks_descriptors;
use super::target::Target;
use super::unauthenticated::{Unauthenticated, UnauthenticatedList};
use crate::link::bootstrap::Contact;
use crate::link::clock::Clock;
use crate::link::{Lane, LaneState};
use crate::types::address::{Address, Interface};
use crate::types::endpoint::{Endpoint, EndpointMap};

/// After an absence of this length a turn may wait for connections, for this long at most.
const LONG_ABSENCE: Duration = Duration::from_secs(1);
/// It waits for no more than this part of the absence.
const WAITS_PER_ABSENCE: u32 = 32;

pub(super) struct Peer {
    pub address: Address,
    /// Empty once the peer has been dropped.
    pub rails: Vec<Rail>,
    /// Its process has closed its connections for good.
    pub has_ended: bool,
    /// Some of its calls are due, and wait for others to end.
    pub waits_to_dial: bool,
}

impl Peer {
    pub fn contact(&self) -> Contact {
        let is_in = |state| self.rails.iter().any(|rail| rail.state == state);
        if self.has_ended {
            Contact::Ended {
                is_due: !is_in(LaneState::Ending),
            }
        } else if let Some(rail) = self.rails.iter().position(Rail::is_up) {
            Contact::Up(lane(rail as u8))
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

pub(super) struct Peers {
    pub own: Address,
    pub timeout: Duration,
    allows_bbr: bool,
    /// Absent if the link has no address.
    poller: Option<Poller>,
    peers: EndpointMap<Peer>,
    known: Vec<Endpoint>,
    pub unauthenticated: UnauthenticatedList,
    pub dialler: Dialler,
    open_lanes: usize,
    opening_lanes: usize,
    /// Lanes that may have bytes to read.
    pub ready: VecDeque<RailId>,
    /// Events that wait for the link's timers.
    pub news: Vec<Source>,
    /// Peers whose lanes have changed, until that is made known.
    pub changed: Vec<Endpoint>,
    /// See [`Line`].
    waits_until: Option<Instant>,
    clock: Clock,
}

impl Peers {
    pub fn new(config: &Config, own: Address, poller: Option<Poller>) -> Self {
        Self {
            own,
            timeout: config.peer_timeout,
            allows_bbr: config.tcp_bbr,
            poller,
            peers: EndpointMap::default(),
            known: Vec::new(),
            unauthenticated: UnauthenticatedList::default(),
            dialler: Dialler::default(),
            open_lanes: 0,
            opening_lanes: 0,
            ready: VecDeque::new(),
            news: Vec::new(),
            changed: Vec::new(),
            waits_until: None,
            clock: Clock::default(),
        }
    }

    pub fn poller(&self) -> Option<&Poller> {
        self.poller.as_ref()
    }

    pub fn now(&self) -> Duration {
        self.clock.now()
    }

    #[inline(always)]
    pub fn open_lanes(&self) -> usize {
        self.open_lanes
    }

    #[inline]
    pub fn opening_lanes(&self) -> usize {
        self.opening_lanes
    }

    /// Those that have not been dropped.
    pub fn known(&self) -> &[Endpoint] {
        &self.known
    }

    #[inline]
    pub fn get(&self, peer: Endpoint) -> Option<&Peer> {
        self.peers.get(peer)
    }

    #[inline]
    pub fn get_mut(&mut self, peer: Endpoint) -> Option<&mut Peer> {
        self.peers.get_mut(peer)
    }

    pub fn rails(&self, peer: Endpoint) -> &[Rail] {
        self.get(peer).map_or(&[], |peer| &peer.rails)
    }

    pub fn rails_of(&self, peer: Endpoint) -> impl Iterator<Item = RailId> + use<> {
        (0..self.rails(peer).len() as u8).map(move |rail| RailId { peer, rail })
    }

    #[inline]
    pub fn rail(&mut self, id: RailId) -> Option<&mut Rail> {
        self.get_mut(id.peer)?.rails.get_mut(usize::from(id.rail))
    }

    #[inline]
    pub fn connection(&self, peer: Endpoint, lane: Lane) -> Option<&Connection> {
        self.get(peer)?
            .rails
            .get(usize::from(lane.rail))?
            .connection
            .as_deref()
    }

    #[inline]
    pub fn connection_mut(&mut self, id: RailId) -> Option<&mut Connection> {
        self.rail(id)?.connection.as_deref_mut()
    }

    /// Begins a turn of the link's timers.
    pub fn begin_turn(&mut self, now: Instant) {
        let step = self.clock.advance(now);
        self.waits_until =
            (step >= LONG_ABSENCE).then(|| now + LONG_ABSENCE.min(step / WAITS_PER_ABSENCE));
        self.collect_events();
    }

    /// From here on no call waits for its connection.
    pub fn stop_waiting(&mut self) {
        self.waits_until = None;
    }

    /// Sets up the lanes to a peer, unless they exist. The first calls are due after `delay`.
    pub fn plan(
        &mut self,
        peer: Endpoint,
        address: &Address,
        delay: Duration,
    ) -> Result<(), String> {
        let own =
            (self.own.tcp.as_ref()).ok_or("this host has no network device with an address")?;
        let theirs = (address.tcp.as_ref())
            .ok_or("its tls or devices parameter leaves it no TCP address")?;
        if self.peers.get(peer).is_some() {
            return Ok(());
        }
        let Plan { pairs, routed } = Plan::new(own, theirs, self.own.leads(address));
        let (own, theirs) = (&own.interfaces, &theirs.interfaces);
        let target = |from, theirs: Interface| {
            let to = theirs.socket_address();
            Target::new(Path { from, to }, theirs.device)
        };
        let rail =
            |targets, kind| Rail::new(targets, kind, self.clock.now(), self.clock.now() + delay);
        let mut rails: Vec<_> = pairs
            .iter()
            .map(|&(i, j)| rail(vec![target(Some(own[i].ip), theirs[j])], Kind::Paired))
            .collect();
        rails.push(rail(
            routed.iter().map(|&j| target(None, theirs[j])).collect(),
            match pairs.is_empty() {
                true => Kind::Routed,
                false => Kind::Fallback,
            },
        ));
        self.opening_lanes += rails.iter().filter(|rail| rail.is_opening()).count();
        *self.peers.slot(peer) = Some(Box::new(Peer {
            address: address.clone(),
            rails,
            has_ended: false,
            waits_to_dial: false,
        }));
        self.known.push(peer);
        self.changed.push(peer);
        Ok(())
    }

    /// Runs `act` on a lane, and notes what that has changed.
    pub fn with_rail<R>(
        &mut self,
        id: RailId,
        act: impl FnOnce(&mut Rail, &Line, Siblings) -> R,
    ) -> Option<R> {
        let Peer { address, rails, .. } = self.peers.get_mut(id.peer)?;
        let index = usize::from(id.rail);
        let others = || rails.iter().take(index).chain(rails.iter().skip(index + 1));
        let siblings = Siblings {
            one_is_up: others().any(Rail::is_up),
            one_is_healthy: rails.get(index)?.is_up() && others().any(Rail::is_healthy),
        };
        let rail = &mut rails[index];
        let line = Line {
            id,
            generation: rail.generation,
            leads: self.own.leads(address),
            own: &self.own,
            theirs: address,
            poller: self.poller.as_ref()?,
            timeout: self.timeout,
            allows_bbr: self.allows_bbr,
            waits_until: self.waits_until,
        };
        let (before, was_open) = (rail.state.clone(), rail.connection.is_some());
        self.dialler.tentative -= rail.tentative_calls();
        self.opening_lanes -= usize::from(rail.is_opening());
        let result = act(rail, &line, siblings);
        self.opening_lanes += usize::from(rail.is_opening());
        self.dialler.tentative += rail.tentative_calls();
        if let Some(device) = rail.discovery.take() {
            self.dialler.note_answer(device);
        }
        let is_exhausted = rail.lacks(self.clock.now()).is_some_and(lacks_descriptors);
        let (has_changed, is_open) = (rail.state != before, rail.connection.is_some());
        self.open_lanes = self.open_lanes + usize::from(is_open) - usize::from(was_open);
        if is_exhausted {
            self.note_exhaustion();
        }
        if has_changed {
            self.changed.push(id.peer);
            if self.rail(id).is_some_and(|rail| rail.is_up()) {
                // Frames may have followed the handshake, and either connection may have ended.
                self.mark_ready(id, true);
                self.news.push(Source::Rail(id, Role::Watch));
            }
        }
        Some(result)
    }

    pub fn disconnect(&mut self, peer: Endpoint) {
        self.drop_lanes(peer, Rail::close);
    }

    fn drop_lanes(&mut self, peer: Endpoint, close: fn(&mut Rail)) {
        let Some(state) = self.peers.get_mut(peer) else {
            return;
        };
        for mut rail in state.rails.drain(..) {
            self.open_lanes -= usize::from(rail.connection.is_some());
            self.opening_lanes -= usize::from(rail.is_opening());
            self.dialler.tentative -= rail.tentative_calls();
            close(&mut rail);
        }
        self.known.retain(|&known| known != peer);
    }

    /// Leaves nothing of the peer, not even an event. Its connections end as they would with this process, and
    /// not by a reset, which it would take for a lane's failure.
    pub fn forget(&mut self, peer: Endpoint) {
        self.drop_lanes(peer, |_| {});
        self.peers.remove(peer);
        self.ready.retain(|id| id.peer != peer);
        (self.news).retain(|source| !matches!(source, Source::Rail(id, _) if id.peer == peer));
        self.changed.retain(|&changed| changed != peer);
    }

    pub fn mark_ready(&mut self, id: RailId, may_have_ended: bool) {
        let Some(Rail {
            connection: Some(connection),
            is_ready,
            ..
        }) = self.rail(id)
        else {
            return;
        };
        connection.is_closing |= may_have_ended;
        if !std::mem::replace(is_ready, true) {
            self.ready.push_back(id);
        }
    }

    pub fn collect_events(&mut self) {
        let Some(poller) = self.poller.take() else {
            return;
        };
        poller.take_events(|source, has_ended| {
            if let Source::Rail(id, Role::Data) = source {
                self.mark_ready(id, has_ended);
                if !self.rail(id).is_some_and(|rail| rail.has_calls()) {
                    return;
                }
            }
            if !matches!(source, Source::Listener(_)) || !self.news.contains(&source) {
                self.news.push(source);
            }
        });
        self.poller = Some(poller);
    }

    /// Takes a lane's data socket out of the poller, or puts it back. Returns whether it is so now.
    pub fn set_reported(&mut self, id: RailId, is_reported: bool) -> bool {
        let peer = self.peers.get_mut(id.peer);
        let rail = peer.and_then(|peer| peer.rails.get_mut(usize::from(id.rail)));
        let connection = rail.and_then(|rail| rail.connection.as_mut());
        let Some((poller, connection)) = self.poller.as_ref().zip(connection) else {
            return true;
        };
        let source = Source::Rail(id, Role::Data);
        let is_set = connection.is_reported == is_reported
            || match is_reported {
                true => poller.watch(&connection.data, source).is_ok(),
                false => poller.forget(&connection.data).is_ok(),
            };
        connection.is_reported = is_reported == is_set;
        is_set
    }

    /// Keeps a connection until its request is whole.
    pub fn hold(&mut self, accepted: Unauthenticated) {
        if let Some(poller) = &self.poller {
            self.unauthenticated.hold(accepted, poller);
        }
    }

    /// Descriptors have run out, so those that unauthenticated connections and tentative calls hold
    /// are given back.
    pub fn note_exhaustion(&mut self) {
        self.dialler.note_exhaustion(self.clock.now());
        self.unauthenticated.shed();
    }
}
