//! A simulated link. It gathers and delays frames, reorders them across lanes, places payloads in
//! pieces, denies access to memory and loses lanes, all as one seed dictates.

mod adapter;
mod network;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rucx_params::LinkKind;

use self::adapter::Adapter;
pub(crate) use self::network::{Conditions, DETECTION, Network};
use self::network::{Connection, pair};
use super::loopback::Loopback;
use super::{
    Buffered, ClaimTable, Class, ConnectError, Denied, DirectCopy, FRAME_HEAD, Flow, Full, Inbox,
    Lane, LaneState, LaneStatus, Link, Links, Marks, Purpose, Rdma, Route, Side, SingleCopy,
    Transfer, shm, tcp,
};
use crate::datatype::Block;
use crate::memory::{MemoryHandle, RemoteKey};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

const CONTROL_RESERVE: usize = 1024;
const CAUSE: &str = "the link was cut";

/// This end of a lane.
#[derive(Default)]
struct End {
    state: LaneState,
    /// Frames that have not left. A zero-copy payload is read only when its frame leaves.
    gathered: VecDeque<(Vec<u8>, Option<Block>)>,
    marks: Marks,
    /// A frame of which the first half is at its destination.
    half_placed: Option<Vec<u8>>,
}

impl End {
    fn new(state: LaneState) -> Self {
        Self {
            state,
            ..Self::default()
        }
    }
}

struct Peer {
    rank: usize,
    /// Empty once the peer is dropped.
    ends: Vec<End>,
}

pub(crate) struct SimLink {
    rank: usize,
    route: Route,
    network: Rc<RefCell<Network>>,
    claims: Rc<[Vec<ClaimTable>]>,
    peers: BTreeMap<u32, Peer>,
    adapter: Adapter,
    /// All simulated ranks share one address space, as a worker does with itself.
    memory: Loopback,
}

fn route(conditions: &Conditions) -> Route {
    let (lane, mut attributes) = match conditions.denial {
        Some(_) => (Lane::immediate(LinkKind::Shm), shm::ATTRIBUTES),
        None => (tcp::ROUTE.lane, tcp::ROUTE.attributes),
    };
    if conditions.rdma_failure.is_some() && !lane.is_immediate() {
        attributes.single_copy = SingleCopy::Rdma;
    }
    Route {
        lane,
        max_frame: conditions.max_frame,
        attributes,
    }
}

impl SimLink {
    pub fn new(rank: usize, network: &Rc<RefCell<Network>>) -> Self {
        Self {
            rank,
            route: route(&network.borrow().conditions),
            network: network.clone(),
            claims: network.borrow().claims.clone(),
            peers: BTreeMap::new(),
            adapter: Adapter::default(),
            memory: Loopback::default(),
        }
    }

    fn meet(&mut self, peer: Endpoint, rank: usize) -> bool {
        let lanes = self.network.borrow_mut().rails(pair(self.rank, rank)).len();
        // Shared memory has no state but open, and is reported lost in `run_timers`.
        let first_state = |rail| match self.is_immediate() {
            true => LaneState::Up(0),
            false => self.state_now(rank, rail),
        };
        let ends = (0..lanes).map(|rail| End::new(first_state(rail))).collect();
        !self.peers.contains_key(&peer.0)
            && self.peers.insert(peer.0, Peer { rank, ends }).is_none()
    }

    fn is_immediate(&self) -> bool {
        self.route.lane.is_immediate()
    }

    fn lane(&self, rail: u8) -> Lane {
        let mut lane = self.route.lane;
        lane.rail = rail;
        lane
    }

    fn rank_of(&self, peer: Endpoint) -> usize {
        self.peers[&peer.0].rank
    }

    /// Runs `act` on a lane that this end takes for up, with this end's index in the connection.
    fn on_lane<R>(
        &mut self,
        peer: Endpoint,
        rail: u8,
        act: impl FnOnce(&mut End, &mut Connection, usize, &mut fastrand::Rng) -> R,
    ) -> Option<R> {
        let Peer { rank, ends } = self.peers.get_mut(&peer.0)?;
        let end = ends.get_mut(usize::from(rail))?;
        let network = &mut *self.network.borrow_mut();
        let LaneState::Up(opening) = end.state else {
            return None;
        };
        let connection = &mut network.lanes.get_mut(&pair(self.rank, *rank))?[usize::from(rail)]
            [opening as usize];
        let own = usize::from(self.rank > *rank);
        Some(act(end, connection, own, &mut network.random))
    }

    /// The wire on which this end sends. A rank that talks to itself reads the same one.
    fn outgoing(&self, peer: Endpoint) -> usize {
        usize::from(self.rank_of(peer) > self.rank)
    }

    fn take(&mut self, peer: Endpoint, lane: Lane, header: Vec<u8>, payload: Option<Block>) {
        let len = header.len() + payload.map_or(0, Block::len);
        let outgoing = self.outgoing(peer);
        self.on_lane(peer, lane.rail, |end, connection, _, _| {
            connection.wires[outgoing].bytes += len;
            end.gathered.push_back((header, payload));
            end.marks.accepted += 1;
        });
        self.transmit(peer, lane);
    }

    /// Delivers a frame that has arrived, or half of one.
    fn deliver(&mut self, peer: Endpoint, rail: u8, inbox: &mut impl Inbox) -> Option<Flow> {
        let (lane, now) = (self.lane(rail), self.network.borrow().now);
        self.on_lane(peer, rail, |end, connection, own, random| {
            if let Some(frame) = end.half_placed.take() {
                place_half(inbox, peer, lane, &frame, true);
                let head = &frame[..FRAME_HEAD];
                return Some(inbox.received_in_place(peer, lane, head, frame.len()));
            }
            let until = connection.cut.map_or(now, |(cut, _)| cut);
            let wire = &mut connection.wires[own];
            wire.frames.front().filter(|(due, _)| *due <= until)?;
            let (_, frame) = wire.frames.pop_front()?;
            wire.bytes -= frame.len();
            if frame.len() > 4 * FRAME_HEAD
                && random.bool()
                && place_half(inbox, peer, lane, &frame, false)
            {
                end.half_placed = Some(frame);
                return Some(Flow::Stop);
            }
            Some(inbox.frame(peer, lane, &frame))
        })?
    }

    /// What this end can know of a lane by now.
    fn state_now(&self, rank: usize, rail: usize) -> LaneState {
        let (network, own) = (self.network.borrow(), usize::from(self.rank > rank));
        let openings = &network.lanes[&pair(self.rank, rank)][rail];
        let latest = openings
            .iter()
            .rposition(|opening| opening.opened[own] <= network.now)
            .unwrap_or(0);
        match openings[latest].cut {
            Some((_, noticed)) if noticed[own] <= network.now => {
                LaneState::Absent(CAUSE.to_owned())
            }
            _ => LaneState::Up(latest as u32),
        }
    }
}

/// Writes one half of a frame's payload to its place, if it has one.
fn place_half(
    inbox: &mut impl Inbox,
    peer: Endpoint,
    lane: Lane,
    frame: &[u8],
    is_second: bool,
) -> bool {
    let Some(place) = inbox.destination(peer, lane, &frame[..FRAME_HEAD], frame.len()) else {
        return false;
    };
    let (payload, middle) = (&frame[frame.len() - place.len()..], place.len() / 2);
    let half = if is_second {
        middle..place.len()
    } else {
        0..middle
    };
    place.after(half.start).write(&payload[half]);
    true
}

impl Link for SimLink {
    fn connect(&mut self, peer: Endpoint, address: &Address) -> Result<Route, ConnectError> {
        self.meet(peer, address.name as usize);
        Ok(self.route)
    }

    fn watches(&self, peer: Endpoint) -> bool {
        self.peers.contains_key(&peer.0)
    }

    fn disconnect(&mut self, peer: Endpoint) {
        self.adapter.disconnect(peer);
        if let Some(Peer { rank, ends }) = self.peers.get_mut(&peer.0) {
            ends.clear();
            let network = &mut *self.network.borrow_mut();
            network.cut(self.rank, *rank);
            network.estranged.push(pair(self.rank, *rank));
        }
    }

    fn has_room(&mut self, peer: Endpoint, lane: Lane, class: Class, len: usize) -> bool {
        let (conditions, outgoing) = (self.network.borrow().conditions, self.outgoing(peer));
        let reserve = class.reserve(CONTROL_RESERVE);
        assert!(len <= conditions.max_frame || lane.is_immediate());
        self.on_lane(peer, lane.rail, |_, connection, _, _| {
            connection.wires[outgoing].bytes + len + reserve <= conditions.capacity
        }) == Some(true)
    }

    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        assert!(len <= self.route.max_frame);
        if !self.has_room(peer, lane, class, len) {
            return Err(Full);
        }
        let mut frame = vec![0; len];
        let used = fill(&mut frame);
        frame.truncate(used);
        self.take(peer, lane, frame, None);
        Ok(())
    }

    fn send_zero_copy(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        let len = header.len() + payload.len();
        assert!(len <= self.route.max_frame);
        if !self.has_room(peer, lane, Class::Data, len) {
            return Err(Full);
        }
        self.take(peer, lane, header.to_vec(), Some(payload));
        Ok(())
    }

    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        let rails = |(&peer, state): (&u32, &Peer)| {
            (0..state.ends.len() as u8).map(move |rail| (Endpoint(peer), rail))
        };
        let mut lanes: Vec<_> = self.peers.iter().flat_map(rails).collect();
        let mut frames = self.adapter.poll(&self.network, inbox);
        while !lanes.is_empty() {
            let choice = self.network.borrow_mut().random.usize(..lanes.len());
            match self.deliver(lanes[choice].0, lanes[choice].1, inbox) {
                None => _ = lanes.swap_remove(choice),
                Some(Flow::Continue) => frames += 1,
                Some(Flow::Stop) => return frames + 1,
            }
        }
        frames
    }

    fn run_timers(&mut self, _: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        let partner = |&(low, high): &(usize, usize)| {
            [low, high]
                .contains(&self.rank)
                .then(|| low + high - self.rank)
        };
        let ranks: Vec<_> = self
            .network
            .borrow()
            .lanes
            .keys()
            .filter_map(partner)
            .collect();
        for rank in ranks {
            let peer = inbox.introduce(Address::of_rank(rank));
            let mut has_changed = self.meet(peer, rank);
            for rail in 0..self.peers[&peer.0].ends.len() {
                let state = self.state_now(rank, rail);
                if state != self.peers[&peer.0].ends[rail].state {
                    // A lane that is replaced may leave an in-place receive half done.
                    while matches!(state, LaneState::Absent(_))
                        && self.deliver(peer, rail as u8, inbox).is_some()
                    {}
                    if self.is_immediate() {
                        while self.deliver(peer, 0, inbox).is_some() {}
                        inbox.lost(peer, self.route.lane.kind, CAUSE.to_owned());
                    }
                    self.peers.get_mut(&peer.0).expect("it was met").ends[rail] = End::new(state);
                    has_changed = true;
                }
            }
            if has_changed && !self.is_immediate() {
                inbox.lanes_changed(peer);
            }
        }
        Ok(())
    }
}

impl Buffered for SimLink {
    fn lanes(&self, peer: Endpoint) -> Vec<LaneStatus> {
        let status = |(end, rail): (&End, u8)| LaneStatus {
            lane: self.lane(rail),
            attributes: self.route.attributes,
            state: end.state.clone(),
            name: format!("rail{rail}"),
            device: rail.to_string(),
        };
        self.peers[&peer.0]
            .ends
            .iter()
            .zip(0..)
            .map(status)
            .collect()
    }

    fn transmit(&mut self, peer: Endpoint, lane: Lane) -> bool {
        let (network, outgoing) = (self.network.borrow(), self.outgoing(peer));
        let (now, conditions) = (network.now, network.conditions);
        let rate = network.rates.get(usize::from(lane.rail)).copied();
        drop(network);
        let has_sent = self.on_lane(peer, lane.rail, |end, connection, _, random| {
            let (before, wire) = (end.marks.departed, &mut connection.wires[outgoing]);
            while random.f64() >= conditions.gathering
                && let Some((mut frame, payload)) = end.gathered.pop_front()
            {
                frame.extend(payload.iter().flat_map(Block::bytes));
                let took = rate.map_or(Duration::ZERO, |rate| {
                    Duration::from_secs_f64(frame.len() as f64 / rate)
                });
                let sent = *wire
                    .busy_until
                    .insert(wire.busy_until.map_or(now, |busy| busy.max(now)) + took);
                let delay = conditions.max_delay.mul_f64(random.f64()) + Duration::from_nanos(1);
                wire.frames.push_back((sent + delay, frame));
                end.marks.departed += 1;
            }
            end.marks.departed > before
        });
        has_sent == Some(true)
    }

    fn marks(&self, peer: Endpoint, lane: Lane) -> Marks {
        self.peers[&peer.0]
            .ends
            .get(usize::from(lane.rail))
            .map_or(Marks::default(), |end| end.marks)
    }
}

impl DirectCopy for SimLink {
    fn reaches_memory(&mut self, _: Endpoint) -> bool {
        self.is_immediate()
    }

    fn read(&mut self, peer: Endpoint, address: u64, into: &mut [u8]) -> Result<(), Denied> {
        let between = pair(self.rank, self.rank_of(peer));
        self.network.borrow_mut().allows_copy(between)?;
        self.memory.read(peer, address, into)
    }

    fn write(&mut self, peer: Endpoint, address: u64, from: &[u8]) -> Result<(), Denied> {
        let between = pair(self.rank, self.rank_of(peer));
        self.network.borrow_mut().allows_copy(between)?;
        self.memory.write(peer, address, from)
    }

    fn claims(&self, peer: Endpoint, side: Side) -> Option<&ClaimTable> {
        Some(match side {
            Side::Sending => &self.claims[self.rank][self.rank_of(peer)],
            Side::Receiving => &self.claims[self.rank_of(peer)][self.rank],
        })
    }
}

impl Rdma for SimLink {
    fn pin(&mut self, purpose: Purpose) -> Option<MemoryHandle> {
        let start = match purpose {
            Purpose::Rts(_, bytes) => bytes.base(),
            Purpose::Region { memory, .. } => memory.base(),
        };
        adapter::register(&mut self.network.borrow_mut(), start)
    }

    fn can_transfer(&self, peer: Endpoint, _: RemoteKey) -> bool {
        let is_up = |end: &End| matches!(end.state, LaneState::Up(_));
        (self.peers.get(&peer.0)).is_some_and(|peer| peer.ends.iter().any(is_up))
    }

    fn transfer(&mut self, peer: Endpoint, transfer: Transfer) {
        let between = pair(self.rank, self.rank_of(peer));
        self.adapter
            .start(&mut self.network.borrow_mut(), peer, between, transfer);
    }
}

impl Links for SimLink {
    /// It jumps about, so that any way of copying may win.
    fn stopwatch(&mut self) -> Duration {
        Duration::from_nanos(self.network.borrow_mut().random.u64(..1_000_000))
    }
}
