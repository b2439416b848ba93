//! Two ends of a link, and the ways to drive them.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rucx_params::LinkKind;
use rustix::event::epoll;

use crate::datatype::Block;
use crate::link::sim::{Conditions, Network, SimLink};
use crate::link::{Class, Flow, Full, Inbox, Lane, LaneState, LinkSet, Links, TINY_FRAME};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;

/// Each end knows one peer.
pub const PEER: Endpoint = Endpoint(0);

#[derive(Default)]
pub struct Recorder {
    pub frames: Vec<Vec<u8>>,
    pub transfers: Vec<(u64, bool)>,
    pub stops: bool,
    pub lost: Option<String>,
}

impl Inbox for Recorder {
    fn introduce(&mut self, _: Address) -> Endpoint {
        PEER
    }

    fn frame(&mut self, _: Endpoint, _: Lane, frame: &[u8]) -> Flow {
        assert_eq!(self.lost, None, "a frame after the loss");
        self.frames.push(frame.to_vec());
        if self.stops {
            Flow::Stop
        } else {
            Flow::Continue
        }
    }

    fn transferred(&mut self, _: Endpoint, id: u64, is_whole: bool) {
        self.transfers.push((id, is_whole));
    }

    fn lost(&mut self, _: Endpoint, _: LinkKind, cause: String) {
        self.lost = Some(cause);
    }
}

/// A sender, first in `ends`, connected to a receiver, which is last.
pub struct Rig<L> {
    pub ends: Vec<L>,
    pub lane: Lane,
    pub max_frame: usize,
    pub now: Instant,
    network: Option<Rc<RefCell<Network>>>,
    pub inbox: Recorder,
    /// Frames that the sender may still read.
    payloads: Vec<Vec<u8>>,
}

pub fn end_with(rank: usize, tls: &str) -> (LinkSet, Address) {
    let devices = if tls == "verbs" { "rxe0" } else { "lo" };
    let settings = [("TLS", tls), ("DEVICES", devices), ("SHM_RING_SIZE", "20k")];
    let environment = settings.map(|(name, value)| (format!("RUCX_{name}"), value.to_owned()));
    let config = rucx_params::resolve(&|_| None, &environment)
        .unwrap()
        .config;
    let mut address = Address::of_rank(rank);
    let poller = Arc::new(epoll::create(epoll::CreateFlags::CLOEXEC).unwrap());
    (
        LinkSet::open(&config, &mut address, 1, true, poller).unwrap(),
        address,
    )
}

pub fn real_end(rank: usize) -> (LinkSet, Address) {
    end_with(rank, "self,shm")
}

/// The end with the lower name leads the handshake.
pub fn between(sender: usize, receiver: usize, tls: &str) -> Rig<LinkSet> {
    let (receiver, address) = end_with(receiver, tls);
    let mut rig = Rig::new(vec![end_with(sender, tls).0, receiver], &address, None);
    rig.open();
    rig
}

pub fn tcp() -> Rig<LinkSet> {
    between(0, 1, "tcp")
}

#[cfg(feature = "verbs")]
pub fn verbs() -> Rig<LinkSet> {
    let rig = between(0, 1, "verbs");
    assert_eq!(rig.lane.kind, LinkKind::Verbs);
    rig
}

pub fn loopback() -> Rig<LinkSet> {
    let (end, address) = real_end(0);
    Rig::new(vec![end], &address, None)
}

pub fn shm() -> Rig<LinkSet> {
    let (receiver, address) = real_end(1);
    Rig::new(vec![real_end(0).0, receiver], &address, None)
}

/// It passes for shared memory.
pub fn sim() -> Rig<SimLink> {
    simulated(Conditions {
        denial: Some(0.0),
        ..Conditions::default()
    })
}

/// It passes for a network with RDMA.
pub fn buffered_sim() -> Rig<SimLink> {
    simulated(Conditions {
        gathering: 0.5,
        rdma_failure: Some(0.0),
        ..Conditions::default()
    })
}

fn simulated(conditions: Conditions) -> Rig<SimLink> {
    let network = Network::new(2, conditions, 1);
    let ends = vec![SimLink::new(0, &network), SimLink::new(1, &network)];
    Rig::new(ends, &Address::of_rank(1), Some(network))
}

impl<L: Links> Rig<L> {
    pub fn new(mut ends: Vec<L>, to: &Address, network: Option<Rc<RefCell<Network>>>) -> Self {
        let route = ends[0].connect(PEER, to).unwrap();
        Self {
            ends,
            lane: route.lane,
            // Longer frames would only make the tests slow.
            max_frame: route.max_frame.min(100_000),
            now: Instant::now(),
            network,
            inbox: Recorder::default(),
            payloads: Vec::new(),
        }
    }

    pub fn send(&mut self, class: Class, frame: &[u8]) -> Result<(), Full> {
        let had_room = self.ends[0].has_room(PEER, self.lane, class, frame.len());
        let fill = |room: &mut [u8]| {
            room[..frame.len()].copy_from_slice(frame);
            frame.len()
        };
        // The length picks among the ways to send, which must all give the same frames.
        let (link, lane) = (&mut self.ends[0], self.lane);
        let sent = match (class, frame.len()) {
            (Class::Data, ..=TINY_FRAME) if link.send_tiny(PEER, fill) => Ok(()),
            (Class::Data, len) if len % 2 == 1 => {
                let (header, payload) = frame.split_at(len.min(24));
                self.payloads.push(payload.to_vec());
                let copy = self.payloads.last_mut().unwrap();
                // SAFETY: the rig keeps the copy for as long as the link.
                link.send_zero_copy(PEER, lane, header, unsafe {
                    Block::new(copy.as_mut_ptr(), copy.len())
                })
            }
            (_, len) => link.send(PEER, lane, class, len, fill),
        };
        assert_eq!(had_room, sent.is_ok());
        sent
    }

    pub fn state(&self, end: usize) -> Option<LaneState> {
        self.ends[end]
            .lanes(PEER)
            .first()
            .map(|status| status.state.clone())
    }

    /// Serves both ends until their lane is up.
    pub fn open(&mut self) {
        for _ in 0..5000 {
            self.now += Duration::from_micros(100);
            for end in &mut self.ends {
                end.run_timers(self.now, &mut self.inbox).unwrap();
                end.poll(&mut self.inbox);
            }
            if [0, 1]
                .iter()
                .all(|&end| matches!(self.state(end), Some(LaneState::Up(_))))
            {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        panic!("the lane does not open");
    }

    /// Serves the sender, a millisecond at a time.
    pub fn serve_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !is_done(self) {
            assert!(Instant::now() < deadline, "the sender does not finish");
            self.pass(Duration::from_millis(1));
            self.ends[0].run_timers(self.now, &mut self.inbox).unwrap();
            self.ends[0].poll(&mut self.inbox);
            self.ends[0].transmit(PEER, self.lane);
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        if let Some(network) = &self.network {
            network.borrow_mut().now = self.now;
        }
    }

    /// Only a sender over verbs has anything to take in: its completions and credits.
    fn serve_sender(&mut self) {
        if self.lane.kind == LinkKind::Verbs {
            self.ends[0].run_timers(self.now, &mut self.inbox).unwrap();
            self.ends[0].poll(&mut self.inbox);
        }
        self.ends[0].transmit(PEER, self.lane);
    }

    /// Lets an adapter, which works by itself, deliver a few short frames. They ask for no
    /// completion, so the sender learns of their arrival only as time passes.
    pub fn await_adapter(&mut self) {
        if self.lane.kind == LinkKind::Verbs {
            self.serve_until(|rig| rig.ends[0].is_delivered(PEER, rig.lane));
        }
    }

    /// Lets a second pass, and polls the receiver once.
    pub fn poll(&mut self) -> usize {
        self.pass(Duration::from_secs(1));
        self.serve_sender();
        let receiver = self.ends.last_mut().unwrap();
        receiver.run_timers(self.now, &mut self.inbox).unwrap();
        receiver.poll(&mut self.inbox)
    }

    pub fn drain(&mut self) -> Vec<Vec<u8>> {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !self.ends[0].is_delivered(PEER, self.lane) {
            assert!(Instant::now() < deadline, "the frames are not delivered");
            self.poll();
        }
        // A poll that reads only part of a frame counts nothing.
        while (0..4).any(|_| self.poll() > 0) {}
        std::mem::take(&mut self.inbox.frames)
    }
}
