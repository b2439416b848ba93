//! Streams, cut at random places by their writer, the network and their reader.

use std::time::Duration;

use proptest::prelude::*;
use rucx_params::Config;

use super::harness::{Op, Sim, TICK};
use super::memory::{BLANK, Form, Memory};
use crate::link::sim::{Conditions, DETECTION};
use crate::types::completion::{SendMode, Started, Status};
use crate::types::seeded;

const BOTH: &[usize] = &[0, 1];
const BUFFER: usize = 64 << 10;

fn pair(conditions: Conditions, seed: u64) -> Sim {
    let mut config = Config::default();
    config.stream_buffer = BUFFER;
    Sim::new(2, &config, conditions, seed)
}

fn random_bytes(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Rank 0 writes, and rank 1 reads.
impl Sim {
    fn write(&mut self, form: Form, bytes: &[u8]) -> Op {
        let (to, mut memory) = (self.endpoint(0, 1), Memory::new(form, bytes));
        let (buffer, engine) = (memory.lend(), &mut self.engines[0]);
        let started = match buffer.block(0..bytes.len()) {
            Some(block) if engine.try_write(to, block) => {
                Started::Finished(Status::Done(Default::default()))
            }
            _ => engine.write(to, buffer, None),
        };
        self.track(0, started, memory)
    }

    fn finish(&mut self) -> Op {
        let to = self.endpoint(0, 1);
        let started = self.engines[0].finish_stream(to, None);
        self.track(0, started, Memory::blank(0))
    }

    fn read(&mut self, shape: ReadShape) -> Op {
        let blank = vec![BLANK; shape.element * shape.count];
        let (from, mut memory) = (self.endpoint(1, 0), Memory::new(shape.form, &blank));
        let started = self.engines[1].read(
            from,
            memory.lend(),
            shape.element,
            shape.waits_for_all,
            None,
        );
        self.track(1, started, memory)
    }

    fn await_read(&mut self, shape: ReadShape) -> Op {
        let read = self.read(shape);
        self.run_until(BOTH, |sim| *sim.status(read) != Status::InProgress);
        read
    }

    /// What a read that is done has taken. It must have left the rest of its buffer alone.
    fn taken(&self, read: Op) -> &[u8] {
        let Status::Done(message) = self.status(read) else {
            panic!("it is not done: {:?}", self.status(read));
        };
        let (taken, rest) = self.result(read).split_at(message.len);
        assert!(rest.iter().all(|&byte| byte == BLANK));
        taken
    }

    fn backlog(&mut self) -> usize {
        let from = self.endpoint(1, 0);
        self.engines[1].backlog(from)
    }
}

#[derive(Clone, Copy, Debug)]
struct ReadShape {
    form: Form,
    element: usize,
    count: usize,
    waits_for_all: bool,
}

fn elements(element: usize, count: usize, waits_for_all: bool) -> ReadShape {
    ReadShape {
        form: Form::Contiguous,
        element,
        count,
        waits_for_all,
    }
}

#[derive(Clone, Debug)]
enum Action {
    Write(Form, usize),
    Read(ReadShape),
    TakeChunk,
    /// A tagged message, which shares the lanes.
    Message(usize),
    Progress(usize),
    /// Cuts or restores the second lane.
    Disturb(bool),
}

fn actions() -> impl Strategy<Value = Vec<Action>> {
    let form = || prop_oneof![Just(Form::Contiguous), Just(Form::Strided)];
    let len = || prop_oneof![3 => 0..60usize, 2 => 0..6000usize, 1 => 0..150_000usize];
    let element = prop_oneof![3 => Just(1), 4 => 2..20usize, 1 => 2..90_000usize];
    let read = (form(), element, len(), any::<bool>()).prop_map(|(form, element, len, all)| {
        Action::Read(ReadShape {
            form,
            ..elements(element, len.div_ceil(element), all)
        })
    });
    let action = prop_oneof![
        4 => (form(), len()).prop_map(|(form, len)| Action::Write(form, len)),
        4 => read,
        2 => Just(Action::TakeChunk),
        1 => len().prop_map(Action::Message),
        6 => (0..2usize).prop_map(Action::Progress),
        1 => any::<bool>().prop_map(Action::Disturb),
    ];
    prop::collection::vec(action, 0..40)
}

/// What the reader has asked for, in the stream's order.
enum Piece {
    Read(Op, ReadShape),
    Chunk(Vec<u8>),
}

fn check_splits(actions: &[Action], lanes: u8, seed: u64) {
    let conditions = Conditions {
        lanes: lanes.max(1),
        denial: (lanes == 0).then_some(0.0),
        gathering: 0.3,
        capacity: 40_000,
        ..Conditions::default()
    };
    let mut sim = pair(conditions, seed);
    let (mut written, mut pieces, mut others) = (Vec::new(), Vec::new(), Vec::new());
    let (from, mut longest_element) = (sim.endpoint(1, 0), 0);
    for action in actions {
        match *action {
            Action::Write(form, len) => {
                let bytes = random_bytes(len, written.len() as u64);
                others.push(sim.write(form, &bytes));
                written.extend(bytes);
            }
            Action::Read(shape) => {
                longest_element = longest_element.max(shape.element);
                pieces.push(Piece::Read(sim.read(shape), shape));
            }
            Action::TakeChunk => {
                let chunk = sim.engines[1].take_chunk(from).unwrap();
                pieces.extend(chunk.map(|chunk| Piece::Chunk(chunk.to_vec())));
            }
            Action::Message(len) => {
                others.push(sim.send(0, 1, 0, SendMode::Standard, Memory::blank(len)));
                others.push(sim.receive(1, Some(0), None, Memory::blank(len)));
            }
            Action::Progress(rank) => sim.step(5 * TICK, &[rank]),
            Action::Disturb(_) if lanes < 2 => {}
            Action::Disturb(true) => sim.network.borrow_mut().cut_lane(0, 1, 1),
            Action::Disturb(false) => sim.network.borrow_mut().restore_lane(0, 1, 1),
        }
        assert!(sim.backlog() <= BUFFER.max(longest_element));
    }
    others.push(sim.finish());
    let rest = elements(1, written.len() + 1, true);
    pieces.push(Piece::Read(sim.await_read(rest), rest));
    sim.run_until(BOTH, |sim| others.iter().all(|&op| sim.is_done(op)));

    let mut unread = &written[..];
    for piece in &pieces {
        let taken = match *piece {
            Piece::Chunk(ref bytes) => bytes,
            Piece::Read(read, shape)
                if (1..shape.element).contains(&unread.len()) && shape.count > 0 =>
            {
                assert!(sim.failure(read).starts_with("the stream ends with"));
                continue;
            }
            Piece::Read(read, shape) => {
                let (taken, most) = (
                    sim.taken(read),
                    shape.count.min(unread.len() / shape.element),
                );
                let least = if shape.waits_for_all {
                    most
                } else {
                    most.min(1)
                };
                assert_eq!(taken.len() % shape.element, 0);
                assert!((least..=most).contains(&(taken.len() / shape.element)));
                taken
            }
        };
        unread = unread.strip_prefix(taken).expect("the next bytes");
    }
    assert!(unread.is_empty());
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_splits_give_the_same_bytes_in_whole_elements(actions in actions(), lanes in 0..4u8, seed: u64) {
        check_splits(&actions, lanes, seed);
    }
}

#[test]
fn a_read_takes_the_same_whether_it_comes_before_or_after_the_bytes() {
    for reads_first in [true, false] {
        let mut sim = pair(Conditions::default(), 1);
        let early = reads_first.then(|| sim.read(elements(4, 10, false)));
        sim.write(Form::Contiguous, b"abcdef");
        sim.settle(BOTH);
        let read = early.unwrap_or_else(|| sim.read(elements(4, 10, false)));
        assert_eq!(sim.taken(read), b"abcd");
        assert_eq!(sim.backlog(), 2);
    }
}

#[test]
fn an_unread_stream_stops_its_writer_and_no_message() {
    let mut sim = pair(Conditions::default(), 1);
    let bytes = random_bytes(3 * BUFFER, 1);
    let write = sim.write(Form::Contiguous, &bytes);
    sim.settle(BOTH);
    sim.send(0, 1, 0, SendMode::Standard, Memory::holding(b"news"));
    let receive = sim.receive(1, Some(0), None, Memory::blank(4));
    sim.settle(BOTH);
    assert_eq!(sim.result(receive), b"news");
    assert_eq!(
        (sim.backlog(), sim.status(write)),
        (BUFFER, &Status::InProgress)
    );
    let read = sim.await_read(elements(1, bytes.len(), true));
    assert!(sim.taken(read) == bytes);
}

#[test]
fn bytes_that_came_before_a_failure_can_be_read() {
    let mut sim = pair(Conditions::default(), 1);
    let bytes = random_bytes(3 * BUFFER, 1);
    let (write, from) = (sim.write(Form::Contiguous, &bytes), sim.endpoint(1, 0));
    sim.settle(BOTH);
    sim.network.borrow_mut().cut(0, 1);
    sim.step(DETECTION + Duration::from_secs(60), BOTH);
    sim.run_until(BOTH, |sim| *sim.status(write) != Status::InProgress);
    sim.settle(BOTH);
    assert!(sim.failure(write).starts_with("lost rank 1"));

    let read = sim.read(elements(1, bytes.len(), true));
    assert!(sim.taken(read) == &bytes[..BUFFER]);
    assert_eq!(sim.engines[1].readable(), [from]);
    let next = sim.read(elements(1, 1, false));
    assert!(sim.failure(next).starts_with("lost rank 0"));
    assert_eq!(sim.engines[1].readable(), []);
}

#[test]
fn closing_drops_what_is_unread_so_that_the_writer_can_end() {
    let mut sim = pair(Conditions::default(), 1);
    let write = sim.write(Form::Contiguous, &random_bytes(5 * BUFFER, 1));
    sim.settle(BOTH);
    let closes = [sim.close(0), sim.close(1)];
    sim.run_until(BOTH, |sim| closes.iter().all(|&close| sim.is_done(close)));
    assert!(sim.is_done(write));
    assert_eq!(sim.backlog(), 0);
}
