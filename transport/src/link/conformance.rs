//! One suite that every link must pass.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rucx_params::LinkKind;

use super::sim::{Conditions, Network, SimLink};
use super::{
    Class, DirectCopy, End, Flow, Full, Inbox, Lane, LaneState, Link, LinkSet, Links, Side,
    TINY_FRAME,
};
use crate::datatype::Block;
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::worker::wait::WaitQueue;

/// Each end knows one peer.
const PEER: Endpoint = Endpoint(0);

#[derive(Default)]
struct Recorder {
    frames: Vec<Vec<u8>>,
    stops: bool,
    lost: Option<String>,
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

    fn lost(&mut self, _: Endpoint, _: LinkKind, cause: String) {
        self.lost = Some(cause);
    }
}

/// A sender, first in `ends`, connected to a receiver, which is last.
struct Rig<L> {
    ends: Vec<L>,
    lane: Lane,
    max_frame: usize,
    now: Instant,
    network: Option<Rc<RefCell<Network>>>,
    inbox: Recorder,
    /// Frames that the sender may still read.
    lent: Vec<Vec<u8>>,
}

fn end_with(rank: usize, tls: &str) -> (LinkSet, Address) {
    let devices = if tls == "verbs" { "rxe0" } else { "lo" };
    let settings = [("TLS", tls), ("DEVICES", devices), ("SHM_RING_SIZE", "20k")];
    let environment = settings.map(|(name, value)| (format!("RUCX_{name}"), value.to_owned()));
    let config = rucx_params::resolve(&|_| None, &environment)
        .unwrap()
        .config;
    let (mut address, poller) = (Address::of_rank(rank), WaitQueue::new().unwrap().poller());
    (
        LinkSet::open(&config, &mut address, 1, true, poller).unwrap(),
        address,
    )
}

fn real_end(rank: usize) -> (LinkSet, Address) {
    end_with(rank, "self,shm")
}

/// The end with the lower name leads the handshake.
fn between(sender: usize, receiver: usize, tls: &str) -> Rig<LinkSet> {
    let (receiver, address) = end_with(receiver, tls);
    let mut rig = Rig::new(vec![end_with(sender, tls).0, receiver], &address, None);
    rig.open();
    rig
}

fn tcp() -> Rig<LinkSet> {
    between(0, 1, "tcp")
}

#[cfg(feature = "verbs")]
fn verbs() -> Rig<LinkSet> {
    let rig = between(0, 1, "verbs");
    assert_eq!(rig.lane.kind, LinkKind::Verbs);
    rig
}

fn loopback() -> Rig<LinkSet> {
    let (end, address) = real_end(0);
    Rig::new(vec![end], &address, None)
}

fn shm() -> Rig<LinkSet> {
    let (receiver, address) = real_end(1);
    Rig::new(vec![real_end(0).0, receiver], &address, None)
}

fn sim() -> Rig<SimLink> {
    let conditions = Conditions {
        denial: Some(0.0),
        ..Conditions::default()
    };
    let network = Network::new(2, conditions, 1);
    let ends = vec![SimLink::new(0, &network), SimLink::new(1, &network)];
    Rig::new(ends, &Address::of_rank(1), Some(network))
}

impl<L: Links> Rig<L> {
    fn new(mut ends: Vec<L>, to: &Address, network: Option<Rc<RefCell<Network>>>) -> Self {
        let route = ends[0].connect(PEER, to).unwrap();
        Self {
            ends,
            lane: route.lane,
            // Longer frames would only make the tests slow.
            max_frame: route.max_frame.min(100_000),
            now: Instant::now(),
            network,
            inbox: Recorder::default(),
            lent: Vec::new(),
        }
    }

    fn send(&mut self, class: Class, frame: &[u8]) -> Result<(), Full> {
        let had_room = self.ends[0].has_room(PEER, self.lane, class, frame.len());
        let fill = |room: &mut [u8]| {
            room[..frame.len()].copy_from_slice(frame);
            frame.len()
        };
        // The length picks among the ways to send, which must all give the same frames.
        let (link, lane) = (&mut self.ends[0], self.lane);
        let sent = match (class, frame.len()) {
            (Class::Data, ..=TINY_FRAME) if link.send_tiny(PEER, lane, fill) => Ok(()),
            (Class::Data, len) if len % 2 == 1 => {
                let (header, payload) = frame.split_at(len.min(24));
                self.lent.push(payload.to_vec());
                let copy = self.lent.last_mut().unwrap();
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

    fn state(&self, end: usize) -> Option<LaneState> {
        self.ends[end]
            .lanes(PEER)
            .first()
            .map(|status| status.state.clone())
    }

    /// Serves both ends until their lane is up.
    fn open(&mut self) {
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

    /// Only a sender over verbs has anything to take in: its completions and credits.
    fn serve_sender(&mut self) {
        if self.lane.kind == LinkKind::Verbs {
            self.ends[0].run_timers(self.now, &mut self.inbox).unwrap();
            self.ends[0].poll(&mut self.inbox);
        }
        self.ends[0].transmit(PEER, self.lane);
    }

    /// Takes steps until the sender knows that its frames have arrived.
    fn deliver_by(&mut self, step: impl Fn(&mut Self)) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !self.ends[0].is_delivered(PEER, self.lane) {
            assert!(Instant::now() < deadline, "the frames are not delivered");
            step(self);
        }
    }

    /// Lets an adapter, which works by itself, deliver a few short frames. They ask for no
    /// completion, so the sender learns of their arrival only as time passes.
    fn await_adapter(&mut self) {
        if self.lane.kind == LinkKind::Verbs {
            self.deliver_by(|rig| {
                rig.now += Duration::from_millis(1);
                rig.serve_sender();
                std::thread::sleep(Duration::from_millis(1));
            });
        }
    }

    /// Lets a second pass, and polls the receiver once.
    fn poll(&mut self) -> usize {
        self.now += Duration::from_secs(1);
        if let Some(network) = &self.network {
            network.borrow_mut().now = self.now;
        }
        self.serve_sender();
        let receiver = self.ends.last_mut().unwrap();
        receiver.run_timers(self.now, &mut self.inbox).unwrap();
        receiver.poll(&mut self.inbox)
    }

    fn drain(&mut self) -> Vec<Vec<u8>> {
        self.deliver_by(|rig| _ = rig.poll());
        // A poll that reads only part of a frame counts nothing.
        while (0..4).any(|_| self.poll() > 0) {}
        std::mem::take(&mut self.inbox.frames)
    }

    fn frames_of_every_length_arrive_whole_and_in_order(mut self) {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut sent, mut received) = (Vec::new(), Vec::new());
        for round in 0..3000 {
            let longest = [0, 56, 57, 300, self.max_frame][round % 5];
            let len = if round % 3 == 0 {
                longest
            } else {
                random.usize(..=longest)
            };
            let mut frame = vec![0; len];
            random.fill(&mut frame);
            if self.send(Class::Data, &frame).is_err() {
                received.extend(self.drain());
                assert_eq!(
                    self.send(Class::Data, &frame),
                    Ok(()),
                    "a drained lane has room"
                );
            }
            sent.push(frame);
        }
        received.extend(self.drain());
        assert!(sent == received);
    }

    fn only_the_bytes_that_were_filled_are_sent(mut self) {
        let fill = |room: &mut [u8]| {
            room.fill(9);
            70
        };
        self.ends[0]
            .send(PEER, self.lane, Class::Data, 1000, fill)
            .unwrap();
        self.send(Class::Data, &[1]).unwrap();
        assert_eq!(self.drain(), [vec![9; 70], vec![1]]);
    }

    fn control_frames_pass_a_lane_that_is_full_of_data(mut self) {
        let count = (0..)
            .take_while(|_| self.send(Class::Data, &[5; 40]).is_ok())
            .count();
        for _ in 0..10 {
            assert_eq!(self.send(Class::Control, &[6; 40]), Ok(()));
        }
        assert_eq!(self.drain().len(), count + 10);
    }

    fn a_stopped_poll_keeps_the_rest(mut self) {
        (0..3).for_each(|byte| self.send(Class::Data, &[byte]).unwrap());
        self.await_adapter();
        self.inbox.stops = true;
        assert_eq!(self.poll(), 1);
        assert_eq!(self.drain(), [[0], [1], [2]]);
    }

    fn both_ends_reach_memory_and_share_claims(mut self) {
        self.send(Class::Data, &[]).unwrap();
        self.drain();
        let (sender, receiver) = (0, self.ends.len() - 1);
        let (mut remote, mut local) = (vec![3u8; 9000], vec![0; 9000]);
        let address = remote.as_mut_ptr().expose_provenance() as u64;
        assert!(
            self.ends[receiver].reaches_memory(PEER),
            "cross-memory attach is denied here"
        );
        self.ends[receiver].read(PEER, address, &mut local).unwrap();
        self.ends[sender]
            .write(PEER, address + 1, &[4; 8998])
            .unwrap();
        assert_eq!(local, [3; 9000]);
        assert_eq!(remote, [&[3][..], &[4; 8998], &[3]].concat());

        let table = |end: usize, side| self.ends[end].claims(PEER, side).unwrap();
        let share = table(receiver, Side::Receiving).open(5, 2048);
        assert_eq!(
            table(sender, Side::Sending).claim(share, 2048, End::Front, 1),
            Some(0..1024)
        );
        let rest = table(receiver, Side::Receiving).claim(share, 2048, End::Back, 2048);
        assert_eq!(rest, Some(1024..2048));
    }
}

macro_rules! for_links {
    ($links:tt: $($case:ident),* $(,)?) => {$(for_links!(@one $case $links);)*};
    (@one $case:ident [$($(#[$attribute:meta])* $link:ident),*]) => {
        mod $case {$(
            #[test]
            $(#[$attribute])*
            fn $link() { super::$link().$case(); }
        )*}
    };
}

for_links!(
    [
        loopback, shm, sim, tcp,
        #[cfg(feature = "verbs")]
        #[ignore = "needs Soft-RoCE: run `make test-verbs`"]
        verbs
    ]:
    frames_of_every_length_arrive_whole_and_in_order,
    only_the_bytes_that_were_filled_are_sent,
    control_frames_pass_a_lane_that_is_full_of_data,
    a_stopped_poll_keeps_the_rest,
);
for_links!([loopback, shm, sim]: both_ends_reach_memory_and_share_claims);

#[test]
fn shm_delivers_a_dead_senders_frames_and_then_reports_it() {
    let mut rig = shm();
    rig.send(Class::Data, &[1, 2]).unwrap();
    rig.ends.remove(0);
    (0..5).for_each(|_| _ = rig.poll());
    assert_eq!(rig.inbox.frames, [[1, 2]]);
    assert_eq!(
        rig.inbox.lost.as_deref(),
        Some("its process ended or shut down")
    );
}

#[test]
fn shm_ignores_a_sender_without_the_key() {
    let (receiver, mut address) = real_end(1);
    address.key[0] ^= 1;
    let mut rig = Rig::new(vec![real_end(0).0, receiver], &address, None);
    rig.send(Class::Data, &[1]).unwrap();
    assert!(rig.drain().is_empty());
    assert!(
        !rig.ends[0].reaches_memory(PEER),
        "the key in its memory is another"
    );
}

#[test]
fn shm_names_the_reason_why_a_peer_is_out_of_reach() {
    let (_, gone) = real_end(1);
    let reason = real_end(0).0.connect(PEER, &gone).unwrap_err().to_string();
    assert!(reason.contains("it has ended"), "{reason}");
}

/// Otherwise a peer that needs an answer, such as credit, would wait for ever.
#[test]
fn shm_gives_up_a_peer_that_it_hears_but_cannot_answer() {
    let mut rig = shm();
    rig.send(Class::Data, &[1]).unwrap();
    assert_eq!(rig.drain(), [[1]]);
    let reason = rig.ends[1]
        .connect(PEER, &Address::of_rank(0))
        .unwrap_err()
        .to_string();
    (0..4).for_each(|_| _ = rig.poll());
    assert_eq!(rig.inbox.lost.take(), Some(reason));

    rig.ends.reverse();
    (0..4).for_each(|_| _ = rig.poll());
    assert!(rig.inbox.lost.is_some(), "the sender has noticed");
}

/// The buffers of the requests that have failed are the program's again.
#[test]
fn shm_shuts_a_peer_that_is_given_up_out_of_memory_and_tells_it() {
    for (quitter, other) in [(0, 1), (1, 0)] {
        let mut rig = shm();
        rig.send(Class::Data, &[]).unwrap();
        rig.drain();
        let (mut buffer, mut seen) = ([1u8; 64], [0; 64]);
        let address = buffer.as_mut_ptr().expose_provenance() as u64;
        let mut copy = |link: &mut LinkSet, byte| match other {
            0 => link.write(PEER, address, &[byte; 64]),
            _ => link.read(PEER, address, &mut seen),
        };
        assert!(copy(&mut rig.ends[other], 1).is_ok());
        rig.ends[quitter].disconnect(PEER);
        assert!(copy(&mut rig.ends[other], 2).is_err());
        assert_eq!(std::hint::black_box(buffer), [1; 64]);

        let mut inboxes = [Recorder::default(), Recorder::default()];
        for second in 1..8 {
            for (end, inbox) in rig.ends.iter_mut().zip(&mut inboxes) {
                (end.run_timers(rig.now + Duration::from_secs(second), inbox)).unwrap();
            }
        }
        assert!(inboxes[other].lost.is_some());
    }
}

#[test]
fn tcp_opens_one_connection_whichever_end_calls_and_if_both_do() {
    for (first, second) in [(0, 1), (1, 0)] {
        let ((one, own), (other, theirs)) = (end_with(first, "tcp"), end_with(second, "tcp"));
        let mut both = Rig::new(vec![one, other], &theirs, None);
        both.ends[1].connect(PEER, &own).unwrap();
        both.open();
        for mut rig in [between(first, second, "tcp"), both] {
            for _ in 0..2 {
                rig.send(Class::Data, &[1, 2]).unwrap();
                assert_eq!(rig.drain(), [[1, 2]]);
                rig.ends.reverse();
            }
            assert_eq!(
                [rig.state(0), rig.state(1)],
                [Some(LaneState::Up(1)), Some(LaneState::Up(1))]
            );
        }
    }
}

#[test]
fn tcp_delivers_a_dead_senders_frames_and_then_reports_it() {
    let mut rig = tcp();
    rig.send(Class::Data, &[1, 2]).unwrap();
    rig.ends.remove(0);
    (0..10).for_each(|_| _ = rig.poll());
    assert_eq!(rig.inbox.frames, [[1, 2]]);
    assert_eq!(
        rig.state(0),
        Some(LaneState::Absent(
            "its process ended or shut down".to_owned()
        ))
    );
}

#[test]
fn tcp_opens_no_lane_without_the_key() {
    let (receiver, mut address) = end_with(1, "tcp");
    address.key[15] ^= 1;
    let mut rig = Rig::new(vec![end_with(0, "tcp").0, receiver], &address, None);
    let gives_up = (0..1000).any(|_| {
            rig.now += Duration::from_millis(100);
            rig.ends[0].run_timers(rig.now, &mut rig.inbox).unwrap();
            let is_absent = matches!(rig.state(0), Some(LaneState::Absent(cause)) if cause.contains("does not accept this rank"));
            // Its own clock stands still, so that it never calls back.
            rig.ends[1].run_timers(Instant::now(), &mut rig.inbox).unwrap();
            assert!(!matches!(rig.state(1), Some(LaneState::Up(_))));
            is_absent
        });
    assert!(gives_up, "{:?}", rig.state(0));
}
