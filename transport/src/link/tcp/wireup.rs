//! The link's slow work: giving each lane its events and its time.

use std::time::{Duration, Instant};

use super::call::{Line, Path};
use super::connection::Failure;
use super::plan::Plan;
use super::poller::{RailId, Role, Source};
use super::rail::{Kind, Rail, Siblings};
use super::shortage::lacks_descriptors;
use super::target::Target;
use super::{Peer, Tcp};
use crate::link::Inbox;
use crate::types::address::{Address, Interface};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// How often the lanes' timers are looked at.
const TICK: Duration = Duration::from_millis(100);
/// After an absence of this length a turn may wait for connections, for this long at most.
const LONG_ABSENCE: Duration = Duration::from_secs(1);
/// It waits for no more than this part of the absence.
const WAITS_PER_ABSENCE: u32 = 32;

impl Tcp {
    /// Sets up the lanes to a peer, unless they exist. The first calls are due after `delay`.
    pub(super) fn plan(
        &mut self,
        peer: Endpoint,
        address: &Address,
        delay: Duration,
    ) -> Result<(), String> {
        let own =
            (self.own.tcp.as_ref()).ok_or("this host has no network device with an address")?;
        let theirs = (address.tcp.as_ref())
            .ok_or("its tls or devices parameter leaves it no TCP address")?;
        if self.peers.len() <= peer.index() {
            self.peers.resize_with(peer.index() + 1, || None);
        }
        if self.peers[peer.index()].is_some() {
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
        self.peers[peer.index()] = Some(Box::new(Peer {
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
    pub(super) fn with_rail<R>(
        &mut self,
        id: RailId,
        act: impl FnOnce(&mut Rail, &Line, Siblings) -> R,
    ) -> Option<R> {
        let Peer { address, rails, .. } = &mut **self.peers.get_mut(id.peer.index())?.as_mut()?;
        let index = usize::from(id.rail);
        let others = || {
            rails
                .iter()
                .enumerate()
                .filter(|(other, _)| *other != index)
                .map(|(_, rail)| rail)
        };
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

    pub(super) fn tick_peer(
        &mut self,
        peer: Endpoint,
        mut fail: impl FnMut(&mut Self, RailId, Failure),
    ) {
        let now = self.clock.now();
        for id in self.rails_of(peer) {
            let ticked = self.with_rail(id, |rail, line, siblings| rail.tick(line, siblings, now));
            if let Some(Err(cause)) = ticked {
                fail(self, id, cause);
            }
        }
        self.dial_peer(peer);
    }

    fn dial_peer(&mut self, peer: Endpoint) {
        let waits = self.dial_due(peer);
        if let Some(peer) = &mut self.peers[peer.index()] {
            peer.waits_to_dial = waits;
        }
    }

    /// Delivers what had arrived on a lane that has failed, and closes it.
    fn fail(&mut self, id: RailId, failure: Failure, inbox: &mut impl Inbox) {
        while self.read(id, inbox).has_more {}
        let now = self.clock.now();
        match failure {
            Failure::Lane(cause) => _ = self.with_rail(id, |rail, _, _| rail.fail(cause, now)),
            Failure::Peer(cause) => {
                for id in self.rails_of(id.peer) {
                    self.with_rail(id, |rail, _, _| rail.retire(cause.clone(), now));
                }
            }
        }
    }

    pub(super) fn rails_of(&self, peer: Endpoint) -> impl Iterator<Item = RailId> + use<> {
        let count = self.peers[peer.index()]
            .as_ref()
            .map_or(0, |peer| peer.rails.len());
        (0..count as u8).map(move |rail| RailId { peer, rail })
    }

    /// One lane has shown that the peer has ended. Another, if it is cut, would never tell.
    fn see_off(&mut self, peer: Endpoint, inbox: &mut impl Inbox) {
        let Some(state) = self.peers[peer.index()]
            .as_mut()
            .filter(|state| !state.has_ended)
        else {
            return;
        };
        state.has_ended = true;
        let now = self.clock.now();
        for id in self.rails_of(peer) {
            while self.read(id, inbox).has_more {}
            self.with_rail(id, |rail, _, _| rail.see_off(now));
        }
    }

    pub(super) fn tend_sockets(
        &mut self,
        now: Instant,
        inbox: &mut impl Inbox,
    ) -> Result<(), Error> {
        let step = self.clock.advance(now);
        self.waits_until =
            (step >= LONG_ABSENCE).then(|| now + LONG_ABSENCE.min(step / WAITS_PER_ABSENCE));
        self.collect_events();
        let (now, mut shortage, mut waiting) = (self.clock.now(), None, Vec::new());
        while let Some(source) = self.news.pop() {
            match source {
                Source::Listener(index) => shortage = self.accept(index, inbox).err().or(shortage),
                Source::Unauthenticated(descriptor) => self.hear_stranger(descriptor, inbox),
                Source::Rail(id, _) => {
                    let watched = self.with_rail(id, |rail, line, siblings| {
                        rail.advance_calls(line, siblings, now);
                        rail.check(line.timeout, now)
                    });
                    match watched {
                        Some(Ok(true)) => self.see_off(id.peer, inbox),
                        Some(Err(failure)) => self.fail(id, failure, inbox),
                        _ => {}
                    }
                    let peer = self.peers[id.peer.index()].as_ref();
                    if peer.is_some_and(|peer| peer.waits_to_dial) && !waiting.contains(&id.peer) {
                        waiting.push(id.peer);
                    }
                }
            }
        }
        // Only now, or a call whose answer is among the news could lose its turn.
        waiting.into_iter().for_each(|peer| self.dial_peer(peer));
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            self.expire_strangers();
            self.listeners.restore_spare();
            self.listeners.restore_probe_listeners();
            for index in 0..self.known.len() {
                self.tick_peer(self.known[index], |tcp, id, cause| {
                    tcp.fail(id, cause, inbox)
                });
            }
        }
        self.waits_until = None;
        let outcome = self.review_backlog(shortage);
        if let Some(events) = &mut self.bootstrap {
            events.changed.extend(&self.changed);
        }
        self.changed
            .drain(..)
            .for_each(|peer| inbox.lanes_changed(peer));
        outcome
    }
}
