//! The link's slow work: accepting calls, and giving each lane its events and its time.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::call::{Line, Target};
use super::connection::Failure;
use super::handshake::{Ear, Hello, Role};
use super::plan::Plan;
use super::poller::{RailId, Source};
use super::rail::{Rail, Siblings};
use super::{Peer, Tcp, socket};
use crate::address::{Address, Endpoint, Interface};
use crate::error::Error;
use crate::link::Inbox;
use crate::system::Socket;

/// Connections that may be open without having presented the key. Each holds at most a hello.
const MAX_STRANGERS: usize = 64;
/// Connections accepted in one go, so that a flood of them cannot hold up the program.
const ACCEPT_BURST: usize = 32;
/// How often the lanes' timers are looked at.
const TICK: Duration = Duration::from_millis(100);
/// The most that one absence of the program counts on the link's clock.
const LONGEST_STEP: Duration = Duration::from_millis(500);
/// A peer that has called one lane calls the others too, so this end waits before it does.
const CALLER_FIRST: Duration = Duration::from_secs(1);

pub(super) struct Stranger {
    socket: Socket,
    ear: Ear,
}

impl Tcp {
    /// Sets up the lanes to a peer, unless they exist. The first calls are due after `delay`.
    pub(super) fn plan(
        &mut self,
        peer: Endpoint,
        address: &Address,
        delay: Duration,
    ) -> Result<(), String> {
        if self.listeners.is_empty() {
            return Err("this host has no network device with an address".to_owned());
        }
        let theirs = &address
            .tcp
            .as_ref()
            .ok_or("its tls or devices parameter leaves it no TCP address")?
            .interfaces;
        if self.peers.len() <= peer.index() {
            self.peers.resize_with(peer.index() + 1, || None);
        }
        if self.peers[peer.index()].is_some() {
            return Ok(());
        }
        let own: Vec<_> = self
            .listeners
            .iter()
            .map(|listener| listener.interface)
            .collect();
        let Plan { pairs, routed } = Plan::new(&own, theirs, self.own.name < address.name);
        let target = |from, Interface { ip, port, .. }: Interface| Target {
            from,
            to: SocketAddr::new(ip, port),
            failure: None,
        };
        let rail =
            |targets, is_fallback| Rail::new(targets, is_fallback, self.clock, self.clock + delay);
        let mut rails: Vec<_> = pairs
            .iter()
            .map(|&(i, j)| rail(vec![target(Some(own[i].ip), theirs[j])], false))
            .collect();
        rails.push(rail(
            routed.iter().map(|&j| target(None, theirs[j])).collect(),
            !pairs.is_empty(),
        ));
        self.peers[peer.index()] = Some(Box::new(Peer {
            address: address.clone(),
            rails,
            has_ended: false,
        }));
        self.known.push(peer);
        self.changed.push(peer);
        Ok(())
    }

    /// Runs `act` on a lane, and notes what that has changed.
    fn with_rail<R>(
        &mut self,
        id: RailId,
        act: impl FnOnce(&mut Rail, &Line, Siblings, &mut u64) -> R,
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
            leads: self.own.name < address.name,
            own: &self.own,
            theirs: address,
            poller: self.poller.as_ref()?,
            timeout: self.timeout,
            allows_bbr: self.allows_bbr,
        };
        let (before, was_open) = (rail.state.clone(), rail.connection.is_some());
        let result = act(rail, &line, siblings, &mut self.calls_made);
        let (has_changed, is_open) = (rail.state != before, rail.connection.is_some());
        self.open_lanes = self.open_lanes + usize::from(is_open) - usize::from(was_open);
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
        let now = self.clock;
        for id in self.rails_of(peer) {
            let ticked = self.with_rail(id, |rail, line, siblings, calls| {
                rail.tick(line, siblings, now, || {
                    *calls += 1;
                    *calls
                })
            });
            if let Some(Err(cause)) = ticked {
                fail(self, id, cause);
            }
        }
    }

    /// Delivers what had arrived on a lane that has failed, and closes it.
    fn fail(&mut self, id: RailId, failure: Failure, inbox: &mut impl Inbox) {
        while self.read(id, inbox).has_more {}
        let now = self.clock;
        match failure {
            Failure::Lane(cause) => _ = self.with_rail(id, |rail, _, _, _| rail.fail(cause, now)),
            Failure::Peer(cause) => {
                for id in self.rails_of(id.peer) {
                    self.with_rail(id, |rail, _, _, _| rail.retire(cause.clone(), now));
                }
            }
        }
    }

    fn rails_of(&self, peer: Endpoint) -> impl Iterator<Item = RailId> + use<> {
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
        let now = self.clock;
        for id in self.rails_of(peer) {
            while self.read(id, inbox).has_more {}
            self.with_rail(id, |rail, _, _, _| rail.see_off(now));
        }
    }

    pub(super) fn tend_sockets(
        &mut self,
        now: Instant,
        inbox: &mut impl Inbox,
    ) -> Result<(), Error> {
        let step = self
            .tended
            .replace(now)
            .map_or(Duration::ZERO, |last| now.saturating_duration_since(last));
        self.clock += step.min(LONGEST_STEP);
        self.collect_events();
        let (now, mut result) = (self.clock, Ok(()));
        while let Some(source) = self.news.pop() {
            match source {
                Source::Listener => result = self.accept(inbox),
                Source::Stranger(descriptor) => {
                    if let Some(at) = self
                        .strangers
                        .iter()
                        .position(|stranger| stranger.socket.number() == descriptor)
                    {
                        let stranger = self.strangers.remove(at);
                        self.hear(stranger, inbox);
                    }
                }
                Source::Rail(id, _) => {
                    let watched = self.with_rail(id, |rail, line, siblings, _| {
                        rail.advance_calls(line, siblings, now);
                        rail.check(line.timeout, now)
                    });
                    match watched {
                        Some(Ok(true)) => self.see_off(id.peer, inbox),
                        Some(Err(failure)) => self.fail(id, failure, inbox),
                        _ => {}
                    }
                }
            }
        }
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            for index in 0..self.known.len() {
                self.tick_peer(self.known[index], |tcp, id, cause| {
                    tcp.fail(id, cause, inbox)
                });
            }
        }
        self.changed
            .drain(..)
            .for_each(|peer| inbox.lanes_changed(peer));
        result
    }

    fn accept(&mut self, inbox: &mut impl Inbox) -> Result<(), Error> {
        for index in 0..self.listeners.len() {
            for _ in 0..ACCEPT_BURST {
                match socket::accept(&self.listeners[index].socket) {
                    Ok(socket) => self.hear(
                        Stranger {
                            socket,
                            ear: Ear::default(),
                        },
                        inbox,
                    ),
                    Err(Errno::AGAIN) => break,
                    Err(Errno::MFILE | Errno::NFILE) if !self.strangers.is_empty() => {
                        self.strangers.clear()
                    }
                    Err(cause @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS)) => {
                        return Err(Error::system("accept a TCP peer", cause));
                    }
                    // The rest concern that one connection.
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }

    /// Whoever lacks the key is dropped without a word. So is the oldest stranger when there are too
    /// many; if that was a peer, it calls again.
    fn hear(&mut self, mut stranger: Stranger, inbox: &mut impl Inbox) {
        let Some(poller) = &self.poller else { return };
        match stranger.ear.hello(&stranger.socket, &self.own.key) {
            Ok(Some((hello, address))) => self.answer(stranger.socket, hello, address, inbox),
            Ok(None) if poller.watch_stranger(&stranger.socket).is_ok() => {
                // One place stays free for the next, which is open while it is heard.
                if self.strangers.len() == MAX_STRANGERS - 1 {
                    self.strangers.remove(0);
                }
                self.strangers.push(stranger);
            }
            _ => {}
        }
    }

    fn answer(&mut self, socket: Socket, hello: Hello, address: Address, inbox: &mut impl Inbox) {
        if address.name == self.own.name {
            return;
        }
        let (peer, now) = (inbox.introduce(address.clone()), self.clock);
        if self.plan(peer, &address, CALLER_FIRST).is_ok() {
            self.with_rail(
                RailId {
                    peer,
                    rail: hello.rail,
                },
                |rail, line, siblings, _| {
                    // After a failure the call is never whole, and the peer makes another.
                    let _ = rail
                        .incoming_call(hello.call, hello.generation, now)
                        .attach(line, hello.role, socket);
                    rail.advance_calls(line, siblings, now);
                },
            );
        }
    }
}
