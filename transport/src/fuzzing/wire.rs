//! The TCP link to one peer, with queues in place of its sockets.

use std::collections::VecDeque;
use std::io::Read;
use std::time::Instant;

use rucx_params::LinkKind;
use rustix::io::Errno;

use super::memory::{LENT, is_all};
use crate::datatype::{Block, Destination};
use crate::link::stream::{Inbound, MAX_FRAME};
use crate::link::tcp::ROUTE;
use crate::link::{
    Buffered, ClaimTable, Class, ConnectError, Denied, DirectCopy, Full, Inbox, Lane, LaneState,
    LaneStatus, Link, Links, Marks, Purpose, Rdma, Route, Side, Transfer,
};
use crate::memory::{MemoryHandle, RemoteKey};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// The first endpoint that an engine hands out.
pub(super) const PEER: Endpoint = Endpoint(0);
/// The bytes that may wait to leave. Control frames have twice as much room.
const ROOM: u64 = 128 << 10;

#[derive(Default)]
pub(super) struct Rail {
    /// What the peer has sent and the engine has not read.
    pub incoming: VecDeque<u8>,
    /// At the next `run_timers` the lane fails, or comes back if it has failed.
    pub will_flip: bool,
    is_down: bool,
    generation: u32,
    inbound: Inbound,
    payloads: Vec<Block>,
    marks: Marks,
}

pub(super) struct Wire {
    /// Empty once the peer has been dropped.
    pub rails: Vec<Rail>,
    /// The most that one read gives.
    pub piece: usize,
    /// Whether the peer has stopped reading, so that nothing departs.
    pub is_blocked: bool,
    /// The rail and copied bytes of each frame, from the moment when it is taken. A peer could guess
    /// as much of a frame that has not departed.
    pub sent: Vec<(usize, Vec<u8>)>,
    has_news: bool,
}

fn lane(rail: usize) -> Lane {
    Lane::buffered(LinkKind::Tcp, rail as u8)
}

impl Wire {
    pub fn new(lanes: usize) -> Self {
        Self {
            rails: (0..lanes).map(|_| Rail::default()).collect(),
            piece: usize::MAX,
            is_blocked: false,
            sent: Vec::new(),
            has_news: true,
        }
    }

    /// Makes every lane fail at the next `run_timers`.
    pub fn cut(&mut self) {
        for rail in &mut self.rails {
            rail.will_flip = !rail.is_down;
        }
    }
}

impl Link for Wire {
    fn connect(&mut self, _: Endpoint, _: &Address) -> Result<Route, ConnectError> {
        Ok(ROUTE)
    }

    fn watches(&self, _: Endpoint) -> bool {
        true
    }

    fn disconnect(&mut self, _: Endpoint) {
        self.rails.clear();
    }

    fn has_room(&mut self, _: Endpoint, lane: Lane, class: Class, _: usize) -> bool {
        let room = ROOM << u32::from(class == Class::Control);
        (self.rails.get(usize::from(lane.rail)))
            .is_some_and(|rail| !rail.is_down && rail.marks.accepted - rail.marks.departed < room)
    }

    fn send(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        class: Class,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Full> {
        assert!(len <= MAX_FRAME, "a frame is too long");
        if !self.has_room(peer, lane, class, len) {
            return Err(Full);
        }
        let (mut frame, rail) = (vec![0; len], usize::from(lane.rail));
        let used = fill(&mut frame);
        self.rails[rail].marks.accepted += used as u64;
        frame.truncate(used);
        self.sent.push((rail, frame));
        Ok(())
    }

    fn send_zero_copy(
        &mut self,
        peer: Endpoint,
        lane: Lane,
        header: &[u8],
        payload: Block,
    ) -> Result<(), Full> {
        self.send(peer, lane, Class::Data, header.len(), |room| {
            room.copy_from_slice(header);
            header.len()
        })?;
        let rail = &mut self.rails[usize::from(lane.rail)];
        rail.marks.accepted += payload.len() as u64;
        rail.payloads.push(payload);
        Ok(())
    }

    fn poll(&mut self, inbox: &mut impl Inbox) -> usize {
        let mut events = 0;
        for (index, rail) in self.rails.iter_mut().enumerate() {
            if rail.is_down || rail.will_flip {
                continue;
            }
            let receive = |first: Destination, second: &mut [u8]| {
                assert!(!second.is_empty(), "a read with no room");
                if rail.incoming.is_empty() {
                    return Err(Errno::AGAIN);
                }
                let len = (rail.incoming.len().min(self.piece)).min(first.len() + second.len());
                let split = len.min(first.len());
                first.write(&rail.incoming.make_contiguous()[..split]);
                rail.incoming.drain(..split);
                (rail.incoming.read_exact(&mut second[..len - split])).expect("they are there");
                Ok(len)
            };
            match rail
                .inbound
                .read((PEER, lane(index)), inbox, |_| false, receive)
            {
                Ok(turn) if turn.is_stopped => return (events + turn.events).max(1),
                Ok(turn) => events += turn.events,
                Err(_) => (rail.will_flip, events) = (true, events + 1),
            }
        }
        events
    }

    fn run_timers(&mut self, _: Instant, inbox: &mut impl Inbox) -> Result<(), Error> {
        for rail in self.rails.iter_mut().filter(|rail| rail.will_flip) {
            *rail = Rail {
                is_down: !rail.is_down,
                generation: rail.generation + 1,
                ..Rail::default()
            };
            self.has_news = true;
        }
        if std::mem::take(&mut self.has_news) {
            inbox.lanes_changed(PEER);
        }
        Ok(())
    }
}

impl Buffered for Wire {
    fn lanes(&self, _: Endpoint) -> Vec<LaneStatus> {
        let status = |(index, rail): (usize, &Rail)| LaneStatus {
            lane: lane(index),
            attributes: ROUTE.attributes,
            state: match rail.is_down {
                true => LaneState::Absent("it was cut".to_owned()),
                false => LaneState::Up(rail.generation),
            },
            name: format!("rail {index}"),
            device: format!("device {index}"),
        };
        self.rails.iter().enumerate().map(status).collect()
    }

    fn transmit(&mut self, _: Endpoint, lane: Lane) -> bool {
        let rail = self.rails.get_mut(usize::from(lane.rail));
        let Some(Rail {
            payloads, marks, ..
        }) = rail.filter(|_| !self.is_blocked)
        else {
            return false;
        };
        for payload in payloads.drain(..) {
            assert!(is_all::<LENT>(payload.bytes()), "a stray or late read");
        }
        std::mem::replace(&mut marks.departed, marks.accepted) < marks.accepted
    }

    fn marks(&self, _: Endpoint, lane: Lane) -> Marks {
        (self.rails.get(usize::from(lane.rail))).map_or(Marks::default(), |rail| rail.marks)
    }
}

impl DirectCopy for Wire {
    fn reaches_memory(&mut self, _: Endpoint) -> bool {
        false
    }

    fn read(&mut self, _: Endpoint, _: u64, _: &mut [u8]) -> Result<(), Denied> {
        Err(Denied)
    }

    fn write(&mut self, _: Endpoint, _: u64, _: &[u8]) -> Result<(), Denied> {
        Err(Denied)
    }

    fn claims(&self, _: Endpoint, _: Side) -> Option<&ClaimTable> {
        None
    }
}

impl Rdma for Wire {
    fn pin(&mut self, _: Purpose) -> Option<MemoryHandle> {
        None
    }

    fn can_transfer(&self, _: Endpoint, _: RemoteKey) -> bool {
        false
    }

    fn transfer(&mut self, _: Endpoint, _: Transfer) {
        panic!("a transfer that was refused")
    }
}

impl Links for Wire {}
