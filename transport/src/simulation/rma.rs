//! Remote memory access.

use std::sync::Arc;
use std::time::Duration;

use rucx_params::Config;

use super::harness::{Op, Sim, TICK};
use super::memory::{BLANK, Form, Memory};
use crate::datatype::BlockMut;
use crate::link::sim::{Conditions, DETECTION};
use crate::link::{Purpose, Rdma};
use crate::memory::{Atomic, AtomicOp, MappedRange, MemoryHandle, RemoteKey, Width};
use crate::proto::{Access, Observer, Place, ScopeId, ScopedAccess};
use crate::types::completion::{SendMode, Status};
use crate::types::slab::SlabKey;

const BOTH: &[usize] = &[0, 1];
const GUARD: usize = 64;

/// Zeroed words between two guards.
struct Region {
    words: Vec<u64>,
    id: SlabKey,
}

impl Region {
    fn new(sim: &mut Sim, owner: usize, len: usize) -> Self {
        let mut words = vec![0; (len + 2 * GUARD) / 8];
        // SAFETY: the words outlive the simulation's last step, and are read only between steps.
        let range = unsafe { MappedRange::new(words.as_mut_ptr().cast::<u8>().add(GUARD), len) };
        let id = sim.engines[owner].register(range);
        Self { words, id }
    }

    fn pin(&mut self, sim: &mut Sim, owner: usize) -> MemoryHandle {
        let (start, len) = (self.words.as_mut_ptr(), 8 * self.words.len() - 2 * GUARD);
        // SAFETY: as for the range.
        let memory = unsafe { BlockMut::new(start.cast::<u8>().add(GUARD), len) };
        let purpose = Purpose::Region {
            memory,
            is_shared: true,
            on_host: 1,
        };
        sim.engines[owner].link().pin(purpose).unwrap()
    }

    fn at(&self, offset: usize) -> Place {
        Place {
            region: self.id,
            offset,
        }
    }

    fn bytes(&self) -> Vec<u8> {
        let all: Vec<_> = self
            .words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .collect();
        let end = all.len() - GUARD;
        assert!(
            all[..GUARD] == [0; GUARD] && all[end..] == [0; GUARD],
            "a stray write"
        );
        all[GUARD..end].to_vec()
    }
}

impl Sim {
    fn access(&mut self, from: usize, to: usize, access: Access, memory: Memory) -> Op {
        self.access_by(None, from, to, access, memory)
    }

    fn access_by(
        &mut self,
        remote: Option<RemoteKey>,
        from: usize,
        to: usize,
        access: Access,
        mut memory: Memory,
    ) -> Op {
        let (to, scope) = (self.endpoint(from, to), self.scopes[from].0);
        let scoped = ScopedAccess {
            scope,
            access,
            remote,
        };
        let started = self.engines[from].access(to, scoped, memory.lend(), None);
        self.track(from, started, memory)
    }

    fn put(&mut self, from: usize, to: usize, place: Place, bytes: &[u8]) -> Op {
        self.access(from, to, Access::Put(place), Memory::holding(bytes))
    }

    fn get(&mut self, from: usize, to: usize, place: Place, len: usize) -> Op {
        self.access(from, to, Access::Get { place, len }, Memory::blank(len))
    }

    fn atomic(
        &mut self,
        from: usize,
        to: usize,
        place: Place,
        atomic: Atomic,
        fetches: bool,
    ) -> Op {
        let len = if fetches { atomic.width as usize } else { 0 };
        self.access(
            from,
            to,
            Access::Atomic {
                place,
                atomic,
                fetches,
            },
            Memory::blank(len),
        )
    }

    fn flush(&mut self, rank: usize) -> Op {
        self.flush_for(rank, None, &self.scopes[rank].1.clone())
    }

    fn flush_for(&mut self, rank: usize, only: Option<usize>, observer: &Arc<Observer>) -> Op {
        let only = only.map(|peer| self.endpoint(rank, peer));
        let started = self.engines[rank].flush(self.scopes[rank].0, only, observer, None);
        self.track(rank, started, Memory::blank(0))
    }

    /// Gives rank 0 a further scope, to be put in [`Sim::scopes`].
    fn new_scope(&mut self) -> (ScopeId, Arc<Observer>) {
        (self.engines[0].open_scope(), Arc::default())
    }

    fn detach(&mut self, op: Op) {
        let tracked = &mut self.operations[op.0];
        self.engines[tracked.rank].detach(tracked.request.take().expect("it is under way"));
    }
}

fn pair() -> Sim {
    Sim::new(2, &Config::default(), Conditions::default(), 1)
}

fn increment(width: Width) -> Atomic {
    Atomic {
        op: AtomicOp::Add,
        width,
        operand: 1,
        expected: 0,
    }
}

/// Applies `atomic` to the model's bytes, and returns what they were.
fn model_atomic(word: &mut [u8], atomic: Atomic) -> Vec<u8> {
    let before = word.to_vec();
    let mask = u64::MAX >> (64 - 8 * word.len());
    let found = word
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | u64::from(byte));
    let value = match atomic.op {
        AtomicOp::Add => found.wrapping_add(atomic.operand),
        AtomicOp::And => found & atomic.operand,
        AtomicOp::Or => found | atomic.operand,
        AtomicOp::Xor => found ^ atomic.operand,
        AtomicOp::CompareSwap if found != atomic.expected & mask => found,
        AtomicOp::Swap | AtomicOp::CompareSwap => atomic.operand,
    };
    word.copy_from_slice(&value.to_le_bytes()[..before.len()]);
    before
}

/// Two origins work on their own halves of a region, and both increment one word beyond them.
/// `disturb` may harm the network after each access, as long as it leaves a way.
pub(super) fn run(seed: u64, lanes: u8, mut disturb: impl FnMut(&mut Sim, &mut fastrand::Rng)) {
    const HALF: usize = 24_000;
    const ALL: [usize; 3] = [0, 1, 2];
    let random = &mut fastrand::Rng::with_seed(seed);
    let conditions = Conditions {
        lanes,
        max_frame: 2048,
        capacity: random.usize(5000..30_000),
        max_delay: Duration::from_micros(random.u64(1..100)),
        gathering: [0.0, 0.6][random.usize(..2)],
        ..Conditions::default()
    };
    let mut sim = Sim::new(3, &Config::default(), conditions, seed);
    let region = Region::new(&mut sim, 2, 2 * HALF + 8);
    let mut model = vec![0; 2 * HALF + 8];
    let (mut expected, mut tickets) = (Vec::new(), Vec::new());
    for _ in 0..60 {
        let origin = random.usize(..2);
        let longest = [8, 300, HALF][random.usize(..3)];
        let len = random.usize(1..=longest);
        let offset = origin * HALF + random.usize(..=HALF - len);
        let form = [
            Form::Contiguous,
            Form::Contiguous,
            Form::Strided,
            Form::Custom,
        ][random.usize(..4)];
        match random.u8(..8) {
            0..3 => {
                random.fill(&mut model[offset..offset + len]);
                let from = Memory::new(form, &model[offset..offset + len]);
                sim.access(origin, 2, Access::Put(region.at(offset)), from);
            }
            3 => {
                let (place, into) = (region.at(offset), Memory::new(form, &vec![BLANK; len]));
                let get = sim.access(origin, 2, Access::Get { place, len }, into);
                expected.push((get, model[offset..offset + len].to_vec()));
                let flush = sim.flush(origin);
                sim.run_until(&ALL, |sim| sim.is_done(flush));
                assert!(
                    sim.is_done(get),
                    "seed {seed}: a flush covers the gets before it"
                );
                let half = origin * HALF..(origin + 1) * HALF;
                assert!(region.bytes()[half.clone()] == model[half], "seed {seed}");
            }
            4 => tickets.push(sim.atomic(
                origin,
                2,
                region.at(2 * HALF),
                increment(Width::Bits64),
                true,
            )),
            _ => {
                let width = [Width::Bits32, Width::Bits64][random.usize(..2)];
                let word = offset / 8 * 8..offset / 8 * 8 + width as usize;
                let current = u64::from_le_bytes(model[word.start..][..8].try_into().unwrap());
                let atomic = Atomic {
                    op: AtomicOp::ALL[random.usize(..6)],
                    width,
                    operand: random.u64(..),
                    expected: current ^ u64::from(random.bool()),
                };
                let fetches = random.bool();
                let op = sim.atomic(origin, 2, region.at(word.start), atomic, fetches);
                let before = model_atomic(&mut model[word], atomic);
                expected.push((op, if fetches { before } else { Vec::new() }));
            }
        }
        disturb(&mut sim, random);
        let awake: Vec<_> = ALL.into_iter().filter(|_| random.bool()).collect();
        (0..random.u8(..4)).for_each(|_| sim.step(TICK, &awake));
    }
    let flushes = [sim.flush(0), sim.flush(1)];
    sim.run_until(&ALL, |sim| flushes.iter().all(|&flush| sim.is_done(flush)));
    model[2 * HALF] = tickets.len() as u8;
    assert!(region.bytes() == model, "seed {seed}");
    for (op, bytes) in expected {
        assert!(sim.is_done(op) && sim.result(op) == bytes, "seed {seed}");
    }
    let mut drawn: Vec<_> = tickets
        .iter()
        .map(|&op| usize::from(sim.result(op)[0]))
        .collect();
    drawn.sort();
    assert!(drawn.into_iter().eq(0..tickets.len()), "seed {seed}");
}

#[test]
fn random_accesses_match_a_model() {
    (0..300).for_each(|seed| run(seed, 1 + (seed % 3) as u8, |_, _| {}));
}

#[test]
fn puts_and_gets_that_rdma_fails_to_move_go_by_frames() {
    const PIECE: usize = 3000;
    const PIECES: usize = 20;
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let conditions = Conditions {
            lanes: random.u8(1..3),
            max_frame: 2048,
            rdma_failure: Some(0.4),
            ..Conditions::default()
        };
        let mut sim = Sim::new(2, &Config::default(), conditions, seed);
        let mut region = Region::new(&mut sim, 1, PIECE * PIECES);
        let handle = region.pin(&mut sim, 1);
        let mut model = vec![0; PIECE * PIECES];
        random.fill(&mut model);
        let all_pieces = |sim: &mut Sim, start: &dyn Fn(usize) -> (Access, Memory)| {
            let mut ops = Vec::new();
            for offset in (0..model.len()).step_by(PIECE) {
                let (access, memory) = start(offset);
                let remote = Some(handle.remote.advanced(offset));
                ops.push(sim.access_by(remote, 0, 1, access, memory));
                sim.step(TICK, BOTH);
            }
            let flush = sim.flush(0);
            sim.run_until(BOTH, |sim| sim.is_done(flush));
            assert!(ops.iter().all(|&op| sim.is_done(op)), "seed {seed}");
            ops
        };
        all_pieces(&mut sim, &|offset| {
            let piece = Memory::holding(&model[offset..][..PIECE]);
            (Access::Put(region.at(offset)), piece)
        });
        assert!(region.bytes() == model, "seed {seed}");
        let gets = all_pieces(&mut sim, &|offset| {
            let (place, len) = (region.at(offset), PIECE);
            (Access::Get { place, len }, Memory::blank(len))
        });
        let fetched = gets.iter().flat_map(|&get| sim.result(get));
        assert!(fetched.eq(&model), "seed {seed}");
        let stats = sim.engines[0].stats().lines().concat();
        assert!(stats.contains("protocol=rdma") && stats.contains("protocol=rma"));
    }
}

#[test]
fn an_access_that_does_not_fit_its_region_touches_nothing_and_fails() {
    let mut sim = pair();
    let region = Region::new(&mut sim, 1, 64);
    let gone = Region::new(&mut sim, 1, 64);
    sim.engines[1].deregister(gone.id);
    for place in [
        region.at(60),
        region.at(65),
        region.at(isize::MAX as usize - 4),
        gone.at(0),
    ] {
        let fetching = [
            sim.get(0, 1, place, 8),
            sim.atomic(0, 1, place, increment(Width::Bits64), true),
        ];
        let clean = sim.flush(0);
        sim.put(0, 1, place, &[1; 8]);
        let after_put = sim.flush(0);
        sim.atomic(0, 1, place, increment(Width::Bits64), false);
        let after_atomic = sim.flush(0);
        sim.settle(BOTH);
        assert!(sim.is_done(clean));
        for op in fetching.into_iter().chain([after_put, after_atomic]) {
            assert!(sim.failure(op).starts_with("rank 1 refused an access"));
        }
    }
    let misaligned = sim.atomic(0, 1, region.at(2), increment(Width::Bits32), true);
    let fine = sim.get(0, 1, region.at(0), 64);
    sim.settle(BOTH);
    assert!(sim.failure(misaligned).contains("not aligned"));
    assert_eq!(sim.result(fine), [0; 64]);
    assert_eq!([region.bytes(), gone.bytes()], [[0; 64]; 2]);
}

#[test]
fn a_region_that_goes_during_a_get_fails_it_or_the_flush() {
    const LEN: usize = 200_000;
    for detaches in [false, true] {
        let mut sim = pair();
        let region = Region::new(&mut sim, 1, LEN);
        let get = sim.get(0, 1, region.at(0), LEN);
        if detaches {
            sim.detach(get);
        }
        let flush = sim.flush(0);
        (0..6).for_each(|_| sim.step(TICK, BOTH));
        sim.engines[1].deregister(region.id);
        sim.settle(BOTH);
        assert!(
            sim.failure(if detaches { flush } else { get })
                .contains("refused")
        );
        assert_eq!(sim.is_done(flush), !detaches);
    }
}

#[test]
fn more_gets_than_a_target_will_queue_all_end() {
    let mut sim = pair();
    let region = Region::new(&mut sim, 1, 4000);
    let gets: Vec<_> = (0..600)
        .map(|_| sim.get(0, 1, region.at(0), 4000))
        .collect();
    sim.run_until(BOTH, |sim| gets.iter().all(|&get| sim.is_done(get)));
}

#[test]
fn a_cut_fails_the_accesses_under_way_and_the_next_flush() {
    let mut sim = pair();
    let region = Region::new(&mut sim, 1, 100_000);
    let short = sim.put(0, 1, region.at(0), &[1]);
    sim.network.borrow_mut().cut(0, 1);
    let ops = [
        sim.get(0, 1, region.at(0), 8),
        sim.put(0, 1, region.at(0), &[2; 100_000]),
    ];
    sim.step(DETECTION, BOTH);
    assert!(sim.is_done(short));
    for op in ops
        .into_iter()
        .chain([sim.flush(0), sim.get(0, 1, region.at(0), 8)])
    {
        assert_eq!(
            sim.failure(op),
            "lost rank 1 on link tcp: the link was cut, on rail0"
        );
    }
}

#[test]
fn each_observers_next_flush_tells_of_a_lost_or_refused_put() {
    for is_cut in [true, false] {
        let mut sim = pair();
        let region = Region::new(&mut sim, 1, 8);
        let observers: [Arc<Observer>; 3] = Default::default();
        sim.put(0, 1, region.at(8), &[1]);
        if is_cut {
            sim.network.borrow_mut().cut(0, 1);
        }
        let together = [0, 1].map(|index| sim.flush_for(0, None, &observers[index]));
        sim.step(DETECTION, BOTH);
        sim.settle(BOTH);
        let later = sim.flush_for(0, None, &observers[2]);
        let again = observers.map(|observer| sim.flush_for(0, None, &observer));
        sim.settle(BOTH);
        for flush in together.into_iter().chain([later]) {
            assert!(
                sim.failure(flush)
                    .contains(if is_cut { "lost" } else { "refused" })
            );
        }
        assert!(again.into_iter().all(|flush| sim.is_done(flush)));
    }
}

#[test]
fn a_flush_that_fails_still_waits_for_the_gets_from_other_peers() {
    for is_lost_before in [true, false] {
        let mut sim = Sim::new(3, &Config::default(), Conditions::default(), 0);
        let [doomed, sound] = [1, 2].map(|owner| Region::new(&mut sim, owner, 100));
        sim.put(0, 1, doomed.at(0), &[1]);
        let get = sim.get(0, 2, sound.at(0), 100);
        sim.network.borrow_mut().cut(0, 1);
        if is_lost_before {
            sim.step(DETECTION, &[0]);
        }
        let flush = sim.flush(0);
        sim.step(DETECTION, &[0]);
        sim.settle(&[0]);
        assert_eq!(sim.status(flush), &Status::InProgress);
        sim.settle(&[0, 2]);
        assert!(sim.is_done(get) && sim.failure(flush).starts_with("lost rank 1"));
    }
}

#[test]
fn the_helper_serves_accesses_but_leaves_a_custom_layout_to_the_program() {
    let mut sim = pair();
    let region = Region::new(&mut sim, 1, 8);
    let receive = sim.receive(1, Some(0), Some(7), Memory::new(Form::Custom, &[0; 70]));
    sim.send(0, 1, 7, SendMode::Standard, Memory::holding(&[5; 70]));
    sim.put(0, 1, region.at(0), &[9; 8]);
    let get = sim.get(0, 1, region.at(0), 8);
    for _ in 0..100 {
        sim.step(TICK, &[0]);
        let now = sim.network.borrow().now;
        sim.engines[1].progress_in_background(now);
        sim.collect(1);
    }
    assert_eq!(sim.result(get), [9; 8]);
    assert_eq!(sim.status(receive), &Status::InProgress);
    sim.step(TICK, &[1]);
    assert_eq!(sim.result(receive), [5; 70]);
}

#[test]
fn a_flush_of_one_peer_or_of_another_scope_ends_while_a_peer_is_stopped() {
    let mut sim = Sim::new(3, &Config::default(), Conditions::default(), 0);
    let [running, stopped] = [1, 2].map(|owner| Region::new(&mut sim, owner, 8));
    let other = sim.new_scope();
    let first = std::mem::replace(&mut sim.scopes[0], other.clone());
    sim.put(0, 2, stopped.at(0), &[3; 8]);
    let earlier = sim.flush(0);
    sim.run_until(&[0, 2], |sim| sim.is_done(earlier));

    sim.scopes[0] = first.clone();
    sim.put(0, 1, running.at(0), &[1; 8]);
    sim.put(0, 2, stopped.at(0), &[2; 8]);
    let (of_one, of_all) = (sim.flush_for(0, Some(1), &first.1), sim.flush(0));
    sim.scopes[0] = other;
    let of_other = sim.flush(0);
    sim.settle(&[0, 1]);
    assert!(sim.is_done(of_one) && sim.is_done(of_other));
    assert_eq!(running.bytes(), [1; 8]);
    assert_eq!(sim.status(of_all), &Status::InProgress);
    sim.settle(&[0, 2]);
    assert!(sim.is_done(of_all));
    assert_eq!(stopped.bytes(), [2; 8]);
}

#[test]
fn a_refusal_in_one_scope_leaves_another_clean() {
    for (is_get, is_clean_first) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut sim = pair();
        let [gone, sound] = [8; 2].map(|len| Region::new(&mut sim, 1, len));
        sim.engines[1].deregister(gone.id);
        let (refused, clean) = (sim.scopes[0].clone(), sim.new_scope());
        if is_get {
            let get = sim.get(0, 1, gone.at(0), 8);
            sim.detach(get);
        } else {
            sim.put(0, 1, gone.at(0), &[1; 8]);
        }
        sim.scopes[0] = clean.clone();
        sim.put(0, 1, sound.at(0), &[2; 8]);
        // Whichever flush leaves first gets the target's word for both.
        let mut order = [(refused, false), (clean, true)];
        order.rotate_left(usize::from(is_clean_first));
        for (scope, is_clean) in order {
            sim.scopes[0] = scope;
            let flush = sim.flush(0);
            sim.settle(BOTH);
            assert_eq!(sim.is_done(flush), is_clean);
            assert!(is_clean || sim.failure(flush).contains("refused"));
        }
        assert_eq!(sound.bytes(), [2; 8]);
    }
}

#[test]
fn refusals_in_more_regions_than_a_reply_names_reach_each_scope() {
    let mut sim = pair();
    let put_beyond = |_| {
        let region = Region::new(&mut sim, 1, 8);
        sim.scopes[0] = sim.new_scope();
        sim.put(0, 1, region.at(8), &[1]);
        (sim.scopes[0].clone(), region)
    };
    let all: Vec<_> = (0..40).map(put_beyond).collect();
    for (scope, _) in &all {
        sim.scopes[0] = scope.clone();
        let flush = sim.flush(0);
        sim.run_until(BOTH, |sim| sim.status(flush) != &Status::InProgress);
        assert!(sim.failure(flush).contains("refused"));
    }
}

#[test]
fn a_lost_peer_fails_only_the_scopes_that_await_it() {
    let mut sim = pair();
    let region = Region::new(&mut sim, 1, 8);
    sim.put(0, 1, region.at(0), &[1]);
    let earlier = sim.flush(0);
    sim.run_until(BOTH, |sim| sim.is_done(earlier));
    let other = sim.new_scope();
    let flushed = std::mem::replace(&mut sim.scopes[0], other);
    sim.put(0, 1, region.at(0), &[2]);
    sim.network.borrow_mut().cut(0, 1);
    sim.step(DETECTION, BOTH);
    let failed = sim.flush(0);
    sim.scopes[0] = flushed;
    let clean = sim.flush(0);
    assert!(sim.failure(failed).starts_with("lost rank 1") && sim.is_done(clean));
}
