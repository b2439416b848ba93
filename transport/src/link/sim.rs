//! A simulated link on a virtual clock. It delays frames, reorders them across lanes, denies
//! access to memory and gets cut, all as one seed dictates.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rucx_params::LinkKind;

use super::loopback::Loopback;
use super::{ClaimTable, Class, Denied, Flow, Full, Inbox, Lane, Link, Route, Side};
use crate::address::{Address, Endpoint};
use crate::error::Error;

/// The kind that the simulated link passes for.
pub(crate) const KIND: LinkKind = LinkKind::Tcp;
/// How long after a cut its two ends notice.
pub(crate) const DETECTION: Duration = Duration::from_secs(1);
const CONTROL_RESERVE: usize = 1024;

/// What the network is like.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conditions {
    pub lanes: u8,
    pub max_frame: usize,
    /// The bytes that one lane holds, in flight or unread.
    pub capacity: usize,
    pub max_delay: Duration,
    /// The chance that a direct copy is denied, or `None` where memory is out of reach.
    pub denial: Option<f64>,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            lanes: 1,
            max_frame: 4096,
            capacity: 16 << 10,
            max_delay: Duration::from_micros(20),
            denial: None,
        }
    }
}

#[derive(Default)]
struct Wire {
    frames: VecDeque<(Instant, Vec<u8>)>,
    bytes: usize,
}

pub(crate) struct Network {
    pub now: Instant,
    conditions: Conditions,
    random: fastrand::Rng,
    /// By receiver, sender and rail.
    wires: BTreeMap<(usize, usize, u8), Wire>,
    /// When each direction was cut.
    cuts: BTreeMap<(usize, usize), Instant>,
    /// By sender and receiver.
    claims: Rc<[Vec<ClaimTable>]>,
}

impl Network {
    pub fn new(ranks: usize, conditions: Conditions, seed: u64) -> Rc<RefCell<Self>> {
        let row = |_| (0..ranks).map(|_| ClaimTable::default()).collect();
        Rc::new(RefCell::new(Self {
            now: Instant::now(),
            conditions,
            random: fastrand::Rng::with_seed(seed),
            wires: BTreeMap::new(),
            cuts: BTreeMap::new(),
            claims: (0..ranks).map(row).collect(),
        }))
    }

    /// Frames between the two that have not yet arrived never will, and nothing says so at once.
    pub fn cut(&mut self, first: usize, second: usize) {
        for direction in [(first, second), (second, first)] {
            self.cuts.entry(direction).or_insert(self.now);
        }
    }

    fn allows_copy(&mut self, between: (usize, usize)) -> Result<(), Denied> {
        let denied = self
            .conditions
            .denial
            .is_none_or(|chance| self.random.f64() < chance);
        if denied || self.cuts.contains_key(&between) {
            Err(Denied)
        } else {
            Ok(())
        }
    }
}

pub(crate) struct SimLink {
    rank: usize,
    network: Rc<RefCell<Network>>,
    claims: Rc<[Vec<ClaimTable>]>,
    /// Each endpoint's rank.
    ranks: BTreeMap<usize, usize>,
    reported: Vec<usize>,
    /// All simulated ranks share one address space, as a worker does with itself.
    memory: Loopback,
}

impl SimLink {
    pub fn new(rank: usize, network: &Rc<RefCell<Network>>) -> Self {
        Self {
            rank,
            network: network.clone(),
            claims: network.borrow().claims.clone(),
            ranks: BTreeMap::new(),
            reported: Vec::new(),
            memory: Loopback::default(),
        }
    }

    fn introduce(&mut self, rank: usize, inbox: &mut impl Inbox) -> Endpoint {
        let peer = inbox.introduce(Address::of_rank(rank));
        self.ranks.insert(peer.index(), rank);
        peer
    }

    fn rank_of(&self, peer: Endpoint) -> usize {
        self.ranks[&peer.index()]
    }

    /// The sender and bytes of a frame that has arrived, from any lane that has one.
    fn next_arrival(&mut self) -> Option<(usize, Vec<u8>)> {
        let network = &mut *self.network.borrow_mut();
        let incoming = network
            .wires
            .range_mut((self.rank, 0, 0)..(self.rank + 1, 0, 0));
        let mut ready: Vec<_> = incoming
            .filter(|((to, from, _), wire)| {
                let until = network.cuts.get(&(*from, *to)).unwrap_or(&network.now);
                !self.reported.contains(from)
                    && wire.frames.front().is_some_and(|(due, _)| due <= until)
            })
            .collect();
        let choice = network.random.choice(0..ready.len())?;
        let ((_, from, _), wire) = ready.swap_remove(choice);
        let (_, frame) = wire.frames.pop_front()?;
        wire.bytes -= frame.len();
        Some((*from, frame))
    }
}

impl Link for SimLink {
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, String> {
        self.ranks.insert(peer.index(), address.name as usize);
        let conditions = self.network.borrow().conditions;
        Ok(Route {
            lanes: (0..conditions.lanes)
                .map(|rail| Lane { kind: KIND, rail })
                .collect(),
            max_frame: conditions.max_frame,
        })
    }

    fn has_room(&mut self, peer: Endpoint, lane: Lane, class: Class, len: usize) -> bool {
        let network = self.network.borrow();
        assert!(len <= network.conditions.max_frame);
        let wire = network
            .wires
            .get(&(self.rank_of(peer), self.rank, lane.rail));
        let reserve = if class == Class::Data {
            CONTROL_RESERVE
        } else {
            0
        };
        wire.map_or(0, |wire| wire.bytes) + len + reserve <= network.conditions.capacity
    }

    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        if !self.has_room(peer, lane, class, len) {
            return Err(Full);
        }
        let mut frame = vec![0; len];
        let used = fill(&mut frame);
        frame.truncate(used);
        let network = &mut *self.network.borrow_mut();
        let delay = network.conditions.max_delay.mul_f64(network.random.f64());
        let due = network.now + delay + Duration::from_nanos(1);
        let wire = network
            .wires
            .entry((self.rank_of(peer), self.rank, lane.rail))
            .or_default();
        wire.bytes += used;
        wire.frames.push_back((due, frame));
        Ok(())
    }

    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        let mut frames = 0;
        while let Some((from, frame)) = self.next_arrival() {
            frames += 1;
            let peer = self.introduce(from, inbox);
            if inbox.frame(peer, KIND, &frame) == Flow::Stop {
                break;
            }
        }
        frames
    }

    fn tend(&mut self, now: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        let cuts = self.network.borrow().cuts.clone();
        for ((own, other), since) in cuts {
            if own == self.rank && now >= since + DETECTION && !self.reported.contains(&other) {
                while self.poll(inbox) > 0 {}
                self.reported.push(other);
                let peer = self.introduce(other, inbox);
                inbox.lost(peer, KIND, "the link was cut".to_owned());
            }
        }
        Ok(())
    }

    fn reaches_memory(&mut self, _: Endpoint) -> bool {
        self.network.borrow().conditions.denial.is_some()
    }

    fn read(&mut self, peer: Endpoint, address: u64, into: &mut [u8]) -> Result<(), Denied> {
        self.network
            .borrow_mut()
            .allows_copy((self.rank, self.rank_of(peer)))?;
        self.memory.read(peer, address, into)
    }

    fn write(&mut self, peer: Endpoint, address: u64, from: &[u8]) -> Result<(), Denied> {
        self.network
            .borrow_mut()
            .allows_copy((self.rank, self.rank_of(peer)))?;
        self.memory.write(peer, address, from)
    }

    fn claims(&self, peer: Endpoint, side: Side) -> Option<&ClaimTable> {
        Some(match side {
            Side::Sending => &self.claims[self.rank][self.rank_of(peer)],
            Side::Receiving => &self.claims[self.rank_of(peer)][self.rank],
        })
    }
}
