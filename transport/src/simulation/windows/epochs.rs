//! Random legal epochs of every rank at every rank, against a serial model.
//!
//! Nothing says beforehand who gets a lock first. So each epoch under a lock draws a ticket from a counter
//! in the window, and the model takes the epochs in the order of their tickets. Epochs that may overlap
//! do only what commutes: they write their origin's stripe, read that or the common bytes, and add to the sums.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;

use super::accesses::{Layout, Modelled, update};
use super::world::{Call, FLUSH, LOCAL_FLUSH, Path, UNLOCK, World};
use crate::fuzzing::memory::SUM;
use crate::link::sim::Conditions;
use crate::memory::LockMode;
use crate::proto::window::{Action, Closing, Signal};
use crate::simulation::harness::TICK;
use crate::types::completion::Status;

const RANKS: usize = 3;
const FRAME: usize = 2048;
const STRIPE: usize = 20_000;
const TICKET: Range<usize> = 0..1;
const SUMS: Range<usize> = TICKET.end..TICKET.end + 5000;
const COMMON: Range<usize> = SUMS.end..SUMS.end + STRIPE;
/// More than an origin sends ahead of its lock.
const LEN: usize = COMMON.end + RANKS * STRIPE;

fn stripe(origin: usize) -> Range<usize> {
    COMMON.end + origin * STRIPE..COMMON.end + (origin + 1) * STRIPE
}

// What may be under way at a byte. Only two gets, or two of the accumulates, may meet there.
const GETTING: u8 = 1;
const PUTTING: u8 = 2;
const ACCUMULATING: u8 = 4;

enum Step {
    Lock(LockMode),
    AwaitPost,
    Access(Modelled),
    Synchronise(Closing),
    /// As another thread's, so that the next steps do not wait for it.
    BeginFlush(Closing),
}

struct Epoch {
    path: Path,
    steps: VecDeque<Step>,
    awaited: Option<Call>,
    flushes: Vec<Call>,
    accesses: Vec<(Modelled, Call)>,
    /// The signal that ends it, until the target has taken that.
    signal: Option<Signal>,
    /// What the origin's stripe held at that moment.
    found: Option<Vec<u8>>,
}

/// Writes an epoch's steps, with a flush wherever two accesses would conflict.
struct Author {
    steps: VecDeque<Step>,
    under_way: Vec<u8>,
}

impl Author {
    fn add(&mut self, access: Modelled) {
        let (mark, conflicts) = match access.order.action {
            Action::Put => (PUTTING, u8::MAX),
            Action::Get => (GETTING, !GETTING),
            _ => (ACCUMULATING, !ACCUMULATING),
        };
        let cells = access.cells.iter().map(|&cell| cell as usize);
        match (cells.clone()).fold(0, |all, cell| all | self.under_way[cell]) & conflicts {
            0 => {}
            GETTING => self.flush(LOCAL_FLUSH),
            _ => self.flush(FLUSH),
        }
        cells.for_each(|cell| self.under_way[cell] |= mark);
        self.steps.push_back(Step::Access(access));
    }

    fn flush(&mut self, closing: Closing) {
        let remaining = if closing.is_remote { 0 } else { !GETTING };
        (self.under_way.iter_mut()).for_each(|marks| *marks &= remaining);
        self.steps.push_back(Step::Synchronise(closing));
    }

    fn add_random(&mut self, random: &mut Rng, own: Range<usize>, layouts: &[Layout]) {
        use Action::*;
        let action = match random.u8(..16) {
            0..4 => Put,
            4..7 => Get,
            7 | 8 => Accumulate,
            9 => Fetch,
            10 => Read,
            11 => CompareSwap,
            12 => {
                let start = SUMS.start + 8 * random.usize(..SUMS.len() / 8);
                let sum = Modelled::contiguous(Accumulate, update(SUM, 8), start..SUMS.end);
                return self.add(sum.varied(random));
            }
            13 => return self.flush(LOCAL_FLUSH),
            14 => return self.flush(FLUSH),
            _ => {
                let closing = [LOCAL_FLUSH, FLUSH][random.usize(..2)];
                return self.steps.push_back(Step::BeginFlush(closing));
            }
        };
        let is_common = matches!(action, Get | Read) && random.u8(..3) == 0;
        let area = if is_common { COMMON } else { own };
        let access = Modelled::random(random, action, area, layouts);
        if action == CompareSwap && random.bool() {
            self.add(access.preparation());
        }
        self.add(access);
    }
}

impl Epoch {
    /// Without a lock, it begins with a post and ends with a signal.
    fn random(random: &mut Rng, path: Path, lock: Option<LockMode>, layouts: &[Layout]) -> Self {
        let mut author = Author {
            steps: [lock.map_or(Step::AwaitPost, Step::Lock)].into(),
            under_way: vec![0; LEN],
        };
        // An exclusive holder's second ticket shows whether anybody came between.
        let (own, tickets) = match lock {
            Some(LockMode::Exclusive) => (TICKET.end..LEN, random.usize(1..=2)),
            _ => (stripe(path.origin), usize::from(lock.is_some())),
        };
        let mut are_tickets = vec![false; random.usize(..10)];
        are_tickets.extend(vec![true; tickets]);
        random.shuffle(&mut are_tickets);
        for is_ticket in are_tickets {
            if is_ticket {
                author.add(Modelled::contiguous(Action::Fetch, update(SUM, 1), TICKET));
            } else {
                author.add_random(random, own.clone(), layouts);
            }
        }
        let signal = (lock.is_none()).then(|| [Signal::Complete, Signal::Fence][random.usize(..2)]);
        author.flush(match signal {
            None => UNLOCK,
            Some(_) => Closing {
                signal,
                ..[LOCAL_FLUSH, FLUSH][random.usize(..2)]
            },
        });
        Self {
            path,
            steps: author.steps,
            awaited: None,
            flushes: Vec::new(),
            accesses: Vec::new(),
            signal,
            found: None,
        }
    }

    fn is_over(&self) -> bool {
        self.steps.is_empty() && self.awaited.is_none() && self.signal.is_none()
    }

    /// Takes the origin's next step, and returns whether it could.
    fn advance(&mut self, world: &mut World) -> bool {
        let path = self.path;
        if let Some(call) = self.awaited {
            if world.status(call) == &Status::InProgress {
                return false;
            }
            self.flushes.extend(self.awaited.take());
        }
        match self.steps.pop_front() {
            None => return false,
            Some(Step::Lock(mode)) => world.lock(path, mode),
            Some(Step::AwaitPost) => {
                if !world.take_signal(path.reversed(), Signal::Post).unwrap() {
                    self.steps.push_front(Step::AwaitPost);
                    return false;
                }
            }
            Some(Step::Access(access)) => {
                let call = world.access(path, &access.order);
                self.accesses.push((access, call));
            }
            Some(Step::Synchronise(closing)) => {
                self.awaited = Some(world.synchronise(path, closing))
            }
            Some(Step::BeginFlush(closing)) => self.flushes.push(world.synchronise(path, closing)),
        }
        true
    }

    /// A target that has had the signal owns the stripe again, and overwrites it at once.
    fn take_signal(&mut self, world: &mut World) {
        let has_come = |signal: &mut Signal| world.take_signal(self.path, *signal).unwrap();
        if self.signal.take_if(has_come).is_some() {
            let bytes = &mut world.memory(self.path)[stripe(self.path.origin)];
            self.found = Some(bytes.to_vec());
            bytes.reverse();
        }
    }

    fn ticket(&self, world: &World) -> Option<u8> {
        let (_, call) = (self.accesses.iter()).find(|(access, _)| access.cells[0] == 0)?;
        Some(world.result(*call)[0])
    }

    fn replay(&self, world: &World, model: &mut [u8]) {
        let path = self.path;
        for &call in (self.accesses.iter().map(|(_, call)| call)).chain(&self.flushes) {
            assert!(world.is_done(call), "{path:?}: {:?}", world.status(call));
        }
        for (access, call) in &self.accesses {
            let (action, len) = (access.order.action, access.order.len);
            let is_right = access.apply(model) == world.result(*call);
            assert!(is_right, "{path:?}: {action:?} of {len} bytes");
        }
        if let Some(found) = &self.found {
            let bytes = &mut model[stripe(path.origin)];
            assert!(bytes == found, "{path:?}: a signal overtook an access");
            bytes.reverse();
        }
    }
}

/// Runs the epochs together, but those of one path in turn.
fn play(
    world: &mut World,
    random: &mut Rng,
    epochs: &mut [Vec<Epoch>],
    disturb: &impl Fn(&mut World, &mut Rng),
) {
    let mut idle = 0;
    while !epochs.iter().flatten().all(Epoch::is_over) {
        idle += 1;
        for in_turn in epochs.iter_mut() {
            let Some(epoch) = in_turn.iter_mut().find(|epoch| !epoch.is_over()) else {
                continue;
            };
            epoch.take_signal(world);
            while random.u8(..4) > 0 && epoch.advance(world) {
                (idle, world.tries_short_cuts) = (0, random.u8(..4) > 0);
                disturb(world, random);
            }
        }
        assert!(idle < 3000, "it hangs");
        let awake: Vec<_> = (0..RANKS).filter(|_| random.u8(..4) > 0).collect();
        // Time passes ever faster, so that a cut is noticed.
        world.step(TICK * (1 + idle * idle / 400), &awake);
    }
}

/// `disturb` may harm the network after each call, as long as it leaves a way.
fn run(seed: u64, conditions: Conditions, disturb: impl Fn(&mut World, &mut Rng)) -> World {
    let random = &mut Rng::with_seed(seed);
    let conditions = Conditions {
        max_frame: FRAME,
        capacity: random.usize(5000..60_000),
        max_delay: Duration::from_micros(random.u64(1..100)),
        gathering: [0.0, 0.6][random.usize(..2)],
        ..conditions
    };
    let mut world = World::new(RANKS, conditions, seed);
    // The regions touch, so that an access may span several.
    let cuts = [random.usize(1..LEN / 2), random.usize(LEN / 2..LEN)];
    let regions = [0..cuts[0], cuts[0]..cuts[1], cuts[1]..LEN];
    let window = world.open(LEN, random.bool().then_some(&regions[..]));
    let path = |index| Path {
        window,
        origin: index / RANKS,
        target: index % RANKS,
    };
    let mut models = vec![vec![0; LEN]; RANKS];
    for (target, model) in models.iter_mut().enumerate() {
        random.fill(&mut model[TICKET.end..]);
        world.memory(path(target)).copy_from_slice(model);
    }
    let layouts = Layout::several(random, FRAME);

    for has_locks in [random.bool(), true, false] {
        let mut epochs = Vec::new();
        for path in (0..RANKS * RANKS).map(path) {
            let count = if has_locks { random.usize(..3) } else { 1 };
            let epoch = |_| {
                let mode = [LockMode::Shared, LockMode::Exclusive][random.usize(..2)];
                Epoch::random(random, path, has_locks.then_some(mode), &layouts)
            };
            epochs.push((0..count).map(epoch).collect::<Vec<_>>());
            if !has_locks {
                world.signal(path.reversed(), Signal::Post);
            }
        }
        play(&mut world, random, &mut epochs, &disturb);
        let mut serial: Vec<_> = epochs.iter().flatten().collect();
        serial.sort_by_key(|epoch| epoch.ticket(&world));
        for epoch in serial {
            epoch.replay(&world, &mut models[epoch.path.target]);
        }
        for (target, model) in models.iter().enumerate() {
            assert!(world.memory(path(target)) == model, "at rank {target}");
        }
    }
    world
}

fn for_each_seed(seeds: Range<u64>, mut test: impl FnMut(u64)) {
    for seed in seeds {
        let outcome = catch_unwind(AssertUnwindSafe(|| test(seed)));
        assert!(outcome.is_ok(), "with seed {seed}");
    }
}

/// Cuts and restores the rails of three lanes, but for one.
fn spare_one_rail(safe: u8) -> impl Fn(&mut World, &mut Rng) {
    move |world, random| {
        let (first, rail) = (random.usize(..RANKS), (safe + random.u8(1..3)) % 3);
        let (second, mut network) = ((first + 1) % RANKS, world.sim.network.borrow_mut());
        match random.u8(..20) {
            0 => network.cut_lane(first, second, rail),
            1..5 => network.restore_lane(first, second, rail),
            _ => {}
        }
    }
}

#[test]
fn random_epochs_match_a_serial_model() {
    for_each_seed(0..120, |seed| {
        let conditions = Conditions {
            lanes: 1 + (seed % 3) as u8,
            denial: (seed % 4 == 0).then_some(0.0),
            ..Conditions::default()
        };
        run(seed, conditions, |_, _| {});
    });
}

#[test]
fn no_accumulate_is_lost_or_repeated_while_lanes_come_and_go() {
    for_each_seed(200..280, |seed| {
        let conditions = Conditions {
            lanes: 3,
            rdma_failure: (seed % 4 == 0).then_some(0.2),
            ..Conditions::default()
        };
        run(seed, conditions, spare_one_rail((seed % 3) as u8));
    });
}

#[test]
fn epochs_stay_serial_while_rdma_fails_to_move_some_accesses() {
    let mut with_rdma = 0;
    for_each_seed(300..380, |seed| {
        let conditions = Conditions {
            lanes: 1 + (seed % 2) as u8,
            rdma_failure: Some(0.4),
            ..Conditions::default()
        };
        let world = run(seed, conditions, |_, _| {});
        let engines = world.sim.engines.iter();
        let stats: String = engines.flat_map(|engine| engine.stats().lines()).collect();
        with_rdma += usize::from(stats.contains("protocol=rdma"));
    });
    assert!(with_rdma > 40, "only {with_rdma} runs used RDMA");
}
