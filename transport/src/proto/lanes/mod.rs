//! Between the protocols and the link: striping, failover, and knowing when a frame has left.
//!
//! Above this module a peer has one way, which loses and repeats nothing but may reorder. A lane
//! that is [immediate](Lane::is_immediate) passes straight through; all others form a bond.

mod bond;
mod rail;
mod receipts;
mod speed;
mod wire;

use std::time::{Duration, Instant};

use rucx_params::LinkKind;
use rustc_hash::FxHashSet;

pub(super) use self::bond::MAX_BACKLOG;
use self::bond::{Bond, Verdict};
use self::wire::{Arrival, WRAPPER, Wrapper};
use crate::datatype::{Block, Destination};
use crate::link::{Buffered, Burst, Class, Flow, Full, Inbox, Lane, Route};
use crate::types::address::Address;
use crate::types::endpoint::{Endpoint, EndpointMap};
use crate::types::error::Error;
use crate::types::observer::LaneSample;
use crate::types::periodic::Periodic;

/// How long an acknowledgement that nobody waits for may wait for company.
const ACKNOWLEDGE_EVERY: Duration = Duration::from_millis(1);
/// Seldom enough that a bond which grows again each time loses nothing by it.
const SHRINK_EVERY: Duration = Duration::from_secs(1);
/// A longer gap between two calls says more about the program than about a lane's speed.
const LONGEST_OBSERVATION: Duration = Duration::from_millis(10);

/// A lane has failed, and its peer is still reached over others.
pub(crate) struct Failover {
    pub peer: Endpoint,
    pub lane: String,
    pub device: String,
    pub cause: String,
}

#[derive(Default)]
struct Bonds {
    by_peer: EndpointMap<Bond>,
    /// Bonds that hold a frame or owe an acknowledgement.
    active: Vec<Endpoint>,
    /// Bonds that owe one at once.
    urgent: Vec<Endpoint>,
    changed: Vec<Endpoint>,
}

impl Bonds {
    #[inline]
    fn get(&mut self, peer: Endpoint) -> Option<&mut Bond> {
        self.by_peer.get_mut(peer)
    }

    #[inline]
    fn activate(&mut self, peer: Endpoint) -> Option<&mut Bond> {
        let bond = self.by_peer.get_mut(peer)?;
        if !std::mem::replace(&mut bond.is_active, true) {
            self.active.push(peer);
        }
        Some(bond)
    }
}

/// Takes the wrappers off what a link delivers.
struct Unwrapper<'a, I> {
    bonds: &'a mut Bonds,
    inbox: &'a mut I,
}

impl<I: Inbox> Unwrapper<'_, I> {
    /// Records a wrapped frame, and has `deliver` hand it on if it is new.
    fn admit(
        &mut self,
        from: Endpoint,
        lane: Lane,
        wrapper: Wrapper,
        len: usize,
        deliver: impl FnOnce(&mut I) -> Flow,
    ) -> Flow {
        let Some(bond) = self.bonds.activate(from) else {
            return Flow::Continue;
        };
        let Some(is_repeated) = bond.receipts.has(wrapper.serial) else {
            // The engine refuses an empty frame as malformed.
            return self.inbox.frame(from, lane, &[]);
        };
        if !is_repeated {
            bond.receipts.add(wrapper.serial);
        }
        if bond.owe(lane, wrapper, len) && !self.bonds.urgent.contains(&from) {
            self.bonds.urgent.push(from);
        }
        if is_repeated {
            Flow::Continue
        } else {
            deliver(self.inbox)
        }
    }

    #[inline(never)]
    fn bonded_frame(&mut self, from: Endpoint, lane: Lane, frame: &[u8]) -> Flow {
        let frame = match wire::decode(frame) {
            Arrival::Plain => frame,
            Arrival::Ping => return Flow::Continue,
            Arrival::Wrapped(wrapper, inner) if inner == wire::PING => {
                return self.admit(from, lane, wrapper, inner.len(), |_| Flow::Continue);
            }
            Arrival::Wrapped(wrapper, inner) => {
                return self.admit(from, lane, wrapper, inner.len(), |inbox| {
                    inbox.frame(from, lane, inner)
                });
            }
            Arrival::Acknowledgement(ticket) => {
                if let Some(bond) = self.bonds.get(from) {
                    bond.acknowledged(lane, ticket);
                }
                return Flow::Continue;
            }
        };
        self.inbox.frame(from, lane, frame)
    }
}

impl<I: Inbox> Inbox for Unwrapper<'_, I> {
    fn introduce(&mut self, address: Address) -> Endpoint {
        self.inbox.introduce(address)
    }

    #[inline(always)]
    fn frame(&mut self, from: Endpoint, lane: Lane, frame: &[u8]) -> Flow {
        match lane.is_immediate() {
            true => self.inbox.frame(from, lane, frame),
            false => self.bonded_frame(from, lane, frame),
        }
    }

    #[inline(always)]
    fn burst(&mut self, from: Endpoint, lane: Lane, frames: &mut impl Burst) -> (usize, Flow) {
        match lane.is_immediate() {
            true => self.inbox.burst(from, lane, frames),
            false => (0, Flow::Continue),
        }
    }

    #[inline(always)]
    fn frame_in_parts(
        &mut self,
        from: Endpoint,
        lane: Lane,
        head: &[u8],
        len: usize,
        fill: impl FnOnce(Destination) -> bool,
    ) -> Option<Flow> {
        self.inbox.frame_in_parts(from, lane, head, len, fill)
    }

    fn destination(
        &mut self,
        from: Endpoint,
        lane: Lane,
        head: &[u8],
        len: usize,
    ) -> Option<Destination<'_>> {
        match wire::decode(head) {
            Arrival::Plain => self.inbox.destination(from, lane, head, len),
            // Once a copy has come by another lane, the place may hold newer bytes.
            Arrival::Wrapped(wrapper, inner)
                if self.bonds.get(from)?.receipts.has(wrapper.serial) == Some(false) =>
            {
                self.inbox.destination(from, lane, inner, len - WRAPPER)
            }
            _ => None,
        }
    }

    fn received_in_place(&mut self, from: Endpoint, lane: Lane, head: &[u8], len: usize) -> Flow {
        match wire::decode(head) {
            Arrival::Wrapped(wrapper, inner) => self.admit(from, lane, wrapper, len, |inbox| {
                inbox.received_in_place(from, lane, inner, len - WRAPPER)
            }),
            _ => self.inbox.received_in_place(from, lane, head, len),
        }
    }

    fn transferred(&mut self, peer: Endpoint, id: u64, is_whole: bool) {
        self.inbox.transferred(peer, id, is_whole);
    }

    fn lanes_changed(&mut self, peer: Endpoint) {
        if !self.bonds.changed.contains(&peer) {
            self.bonds.changed.push(peer);
        }
    }

    fn lost(&mut self, peer: Endpoint, link: LinkKind, cause: String) {
        self.inbox.lost(peer, link, cause);
    }
}

pub(crate) struct Lanes<L> {
    pub link: L,
    bonds: Bonds,
    observed: Option<Instant>,
    acknowledging: Periodic,
    shrinking: Periodic,
    /// Many peers share a device, and it may fail again and again. Each is reported once.
    reported: FxHashSet<String>,
    failovers: Vec<Failover>,
}

impl<L: Buffered> Lanes<L> {
    pub fn new(link: L) -> Self {
        Self {
            link,
            bonds: Bonds::default(),
            observed: None,
            acknowledging: Periodic::default(),
            shrinking: Periodic::default(),
            reported: FxHashSet::default(),
            failovers: Vec::new(),
        }
    }

    pub fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String> {
        let mut route = (self.link.connect(peer, address)).map_err(|error| error.to_string())?;
        if !route.lane.is_immediate() {
            route.max_frame -= WRAPPER;
            // Frames may come before the next `run_timers`, which then judges the lanes.
            if self.bonds.get(peer).is_none() {
                let bond = self.bonds.by_peer.slot(peer).insert(Box::default());
                bond.update(self.link.lanes(peer));
                self.bonds.changed.push(peer);
            }
        }
        Ok(route)
    }

    /// The link lets go of every payload for the peer that it has yet to read.
    pub fn disconnect(&mut self, peer: Endpoint) {
        self.link.disconnect(peer);
        self.bonds.by_peer.remove(peer);
    }

    /// Frees all that is left of the peer, whose endpoint may then name another.
    pub fn forget(&mut self, peer: Endpoint) {
        self.link.forget(peer);
        self.bonds.by_peer.remove(peer);
        let Bonds {
            active,
            urgent,
            changed,
            ..
        } = &mut self.bonds;
        for list in [active, urgent, changed] {
            list.retain(|&listed| listed != peer);
        }
    }

    /// Whether no frame that is sent from now on can overtake an earlier one.
    pub fn is_settled(&self, peer: Endpoint) -> bool {
        (self.bonds.by_peer.get(peer)).is_none_or(|bond| bond.is_idle(&self.link, peer))
    }

    /// Whether the next frame of up to `len` bytes will be taken. `lane` is the route's.
    #[inline]
    pub fn has_room(&mut self, to: Endpoint, lane: Lane, class: Class, len: usize) -> bool {
        match lane.is_immediate() {
            true => self.link.has_room(to, lane, class, len),
            false => self.bonds.get(to).is_some_and(|bond| {
                bond.rail_with_room(&mut self.link, to, class, len)
                    .is_some()
            }),
        }
    }

    #[inline]
    pub fn send(
        &mut self,
        to: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        match lane.is_immediate() {
            true => self.link.send(to, lane, class, len, fill),
            false => {
                let bond = self.bonds.activate(to).ok_or(Full)?;
                bond.send(&mut self.link, to, class, len, fill)
            }
        }
    }

    /// `payload` may be read until the frame is [released](Lanes::released) or the peer disconnected.
    pub fn send_zero_copy(
        &mut self,
        to: Endpoint,
        lane: Lane,
        class: Class,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        match lane.is_immediate() {
            true => self.link.send_zero_copy(to, lane, header, payload),
            false => {
                let bond = self.bonds.activate(to).ok_or(Full)?;
                bond.send_zero_copy(&mut self.link, to, class, header, payload)
            }
        }
    }

    /// Writes what was gathered for the peer. Returns whether anything left.
    pub fn transmit(&mut self, to: Endpoint) -> bool {
        self.bonds
            .get(to)
            .is_some_and(|bond| bond.transmit(&mut self.link, to))
    }

    /// What [`Lanes::released`] reaches once the frames so far have left.
    #[inline]
    pub fn mark(&mut self, to: Endpoint) -> u64 {
        self.bonds.get(to).map_or(0, |bond| bond.mark())
    }

    #[inline]
    pub fn released(&mut self, to: Endpoint) -> u64 {
        self.bonds
            .get(to)
            .map_or(0, |bond| bond.released(&self.link, to))
    }

    /// The link that the peer's frames take at present.
    pub fn kind(&mut self, to: Endpoint) -> Option<LinkKind> {
        self.bonds.get(to)?.kind()
    }

    pub fn stripes(&mut self, to: Endpoint) -> bool {
        self.bonds.get(to).is_some_and(|bond| bond.stripes())
    }

    /// Whether the peer has closed its end, and is about to be reported lost.
    pub fn has_hung_up(&mut self, peer: Endpoint) -> bool {
        self.bonds.get(peer).is_some_and(|bond| bond.has_hung_up())
    }

    /// Whether every frame has reached its peer's host, or that peer has closed.
    pub fn is_delivered(&self) -> bool {
        (self.bonds.by_peer.endpoints()).all(|peer| self.is_delivered_to(peer))
    }

    pub fn is_delivered_to(&self, peer: Endpoint) -> bool {
        let bond = self.bonds.by_peer.get(peer);
        bond.is_none_or(|bond| bond.has_hung_up() || bond.is_delivered(&self.link, peer))
    }

    pub fn next_failover(&mut self) -> Option<Failover> {
        self.failovers.pop()
    }

    /// The lanes that have sent anything.
    pub fn samples(&self) -> Vec<LaneSample<'_>> {
        let bonds = &self.bonds.by_peer;
        let rails = bonds.endpoints().flat_map(|peer| {
            let rails = bonds.get(peer).into_iter().flat_map(Bond::rails);
            rails.map(move |rail| (peer, rail))
        });
        let used = rails.filter(|(_, rail)| rail.sent_bytes > 0);
        Vec::from_iter(used.map(|(peer, rail)| LaneSample {
            peer,
            link: rail.status.lane.kind,
            rail: rail.status.lane.rail,
            device: &rail.status.device,
            sent_bytes: rail.sent_bytes,
            delivery: self.link.delivery(peer, rail.status.lane),
        }))
    }

    pub fn describe(&self, peer: Endpoint) -> Option<Vec<String>> {
        Some(self.bonds.by_peer.get(peer)?.describe())
    }

    #[inline(always)]
    pub fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        let frames = self.link.poll(&mut Unwrapper {
            bonds: &mut self.bonds,
            inbox,
        });
        if frames > 0 && !self.bonds.urgent.is_empty() {
            self.acknowledge_urgently();
        }
        frames
    }

    #[inline(never)]
    fn acknowledge_urgently(&mut self) {
        while let Some(peer) = self.bonds.urgent.pop() {
            if let Some(bond) = self.bonds.get(peer) {
                bond.acknowledge(&mut self.link, peer);
                bond.transmit(&mut self.link, peer);
            }
        }
    }

    pub fn run_timers(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        let bonds = &mut self.bonds;
        let result = self.link.run_timers(now, &mut Unwrapper { bonds, inbox });
        while let Some(peer) = self.bonds.changed.pop() {
            self.review(peer, inbox);
        }
        let time = self.observed.replace(now).map_or(Duration::ZERO, |last| {
            now.saturating_duration_since(last).min(LONGEST_OBSERVATION)
        });
        let acknowledges = self.acknowledging.is_due(now, ACKNOWLEDGE_EVERY);
        self.bonds.active.retain(|&peer| {
            let Some(bond) = self.bonds.by_peer.get_mut(peer) else {
                return false;
            };
            bond.observe(time);
            bond.ping(&mut self.link, peer, time);
            if acknowledges {
                bond.acknowledge(&mut self.link, peer);
            }
            bond.transmit(&mut self.link, peer);
            bond.released(&self.link, peer);
            bond.is_active = !bond.is_idle(&self.link, peer);
            bond.is_active
        });
        if self.shrinking.is_due(now, SHRINK_EVERY) {
            let idle = self
                .bonds
                .by_peer
                .values_mut()
                .filter(|bond| !bond.is_active);
            idle.for_each(Bond::shrink);
        }
        result
    }

    fn review(&mut self, peer: Endpoint, inbox: &mut impl Inbox) {
        let lanes = self.link.lanes(peer);
        let Some(kind) = lanes.first().map(|status| status.lane.kind) else {
            return;
        };
        let bond = self.bonds.by_peer.at(peer);
        match bond.update(lanes) {
            Verdict::Usable(failed) => {
                let news = failed
                    .into_iter()
                    .filter(|(status, _)| self.reported.insert(status.device.clone()));
                self.failovers.extend(news.map(|(status, cause)| Failover {
                    peer,
                    lane: format!("{} {}", status.lane.kind, status.name),
                    device: status.device,
                    cause,
                }));
                self.bonds.activate(peer);
            }
            Verdict::Lost(cause) => {
                self.disconnect(peer);
                inbox.lost(peer, kind, cause);
            }
        }
    }
}
