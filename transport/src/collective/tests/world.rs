//! Ranks that run their schedules in one thread, over the simulated link and real boards.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use rucx_params::Config;

use super::cases::{Algebra, Case, Role};
use super::memory::Memory;
use crate::collective::algorithms::{self, Setting};
use crate::collective::board::{Board, Mapping};
use crate::collective::call::{Call, Reduction, Routine};
use crate::collective::executor::{Blocker, Executor, Halt, Work};
use crate::collective::layout::Layout;
use crate::collective::members::Members;
use crate::collective::schedule::Schedule;
use crate::collective::tag::Kind;
use crate::collective::transfers::Channel;
use crate::link::sim::{Conditions, Network, SimLink};
use crate::memory::{SharedFile, WakeSocket};
use crate::proto::{Engine, Options, Tuning};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;
use crate::types::envelope::Envelope;
use crate::types::error::Error;
use crate::worker::fill_waiters;

const TICK: Duration = Duration::from_micros(40);
/// After so many rounds in which nothing moves a late rank enters, and after so many the ranks are in a deadlock.
const LATE_ROUNDS: usize = 16;
const DEAD_ROUNDS: usize = 500;

#[derive(Clone, Debug)]
pub struct World {
    /// By rank.
    pub hosts: Vec<u32>,
    /// By rank, the NUMA node and the last cache. Empty if they are unknown.
    pub caches: Vec<[u32; 2]>,
    /// A bit for each host.
    pub crowded: u64,
    pub capacity: usize,
    pub window: usize,
    pub rndv_thresh: usize,
    /// Whether the link passes for shared memory, and not for TCP.
    pub is_shm: bool,
}

struct Endpoints(Vec<Endpoint>);

impl Members for Endpoints {
    fn source(&self, rank: usize) -> u32 {
        rank as u32
    }

    fn known_endpoint(&self, rank: usize) -> Option<Endpoint> {
        Some(self.0[rank])
    }

    fn endpoint(&self, rank: usize) -> Result<Endpoint, Box<Error>> {
        Ok(self.0[rank])
    }

    fn worker_name(&self, rank: usize) -> u64 {
        rank as u64
    }

    fn name(&self) -> String {
        "world".to_owned()
    }

    fn name_of_rank(&self, rank: usize) -> String {
        rank.to_string()
    }

    fn name_of_routine(&self, routine: Routine) -> String {
        routine.name().to_owned()
    }
}

/// One rank's call.
struct Task {
    call: Call,
    schedule: Schedule,
    memories: [Memory; 2],
    input: Vec<u8>,
    expected: Vec<u8>,
}

struct Rank {
    /// It is dropped before the memory that it may have been lent.
    engine: Engine<SimLink>,
    endpoints: Endpoints,
    layout: Layout,
    board: Option<Board<Mapping>>,
    executor: Executor,
    tasks: Vec<Task>,
    /// How many of the tasks have begun, and the outputs of those that have ended.
    begun: usize,
    outputs: Vec<Vec<u8>>,
    blocker: Blocker,
}

impl Rank {
    fn add_task(&mut self, case: &Case, role: Role, capacity: usize, random: &mut Rng) {
        let (layout, is_crowded) = (&self.layout, self.layout.is_crowded);
        let schedule = algorithms::schedule(
            Setting {
                layout,
                capacity,
                is_crowded,
            },
            role.shape,
            role.blocks.as_ref(),
        );
        let mut lend = |bytes| Memory::lend(bytes, case.is_scattered && random.bool(), random);
        let ((source, input), (target, output)) = (lend(&role.input), lend(&role.output));
        let mut call = Call::new(role.shape, input, output);
        call.reduction = case.kernel().map_or(Reduction::None, Reduction::Kernel);
        call.blocks = role.blocks.map(Box::new);
        let (memories, input, expected) = ([source, target], role.input, role.expected);
        self.tasks.push(Task {
            call,
            schedule,
            memories,
            input,
            expected,
        });
    }

    fn is_between_calls(&self) -> bool {
        self.begun == self.outputs.len()
    }

    fn begin(&mut self, window: usize) {
        let Task { call, schedule, .. } = &self.tasks[self.begun];
        self.begun += 1;
        if let Some(board) = &mut self.board {
            board.begin_call(self.begun as u64, call.shape.signature);
        }
        self.executor.begin(schedule, call, 0, window);
    }

    /// Returns whether the call has ended.
    fn advance(&mut self, case: &Case) -> bool {
        let (Task { call, schedule, .. }, rank) = (&self.tasks[self.begun - 1], self.layout.rank);
        let envelope = Envelope {
            context: 1,
            source: rank as u32,
            tag: Kind::Blocking
                .tag(self.begun as u64, call.shape.signature)
                .encode(),
        };
        let (members, board) = (&self.endpoints, self.board.as_mut());
        let channel = Channel { members, envelope };
        // SAFETY: it is the task that has begun, and its memory and the executor outlive the engine.
        match unsafe {
            (self.executor).advance(
                schedule,
                &mut Work {
                    call,
                    channel,
                    board,
                    is_crowded: false,
                },
                &mut &mut self.engine,
            )
        } {
            Ok(()) => return true,
            Err(Halt::Blocked(blocker)) => self.blocker = blocker,
            Err(halt) => panic!("rank {rank} fails with {halt:?} in {case:?}"),
        }
        false
    }

    fn end(&mut self, case: &Case) {
        let (task, rank) = (&mut self.tasks[self.begun - 1], self.layout.rank);
        assert!(
            !self.executor.transfers.are_under_way(),
            "rank {rank} leaves messages behind in {case:?}"
        );
        let [input, mut output] = task.memories.each_mut().map(Memory::reclaim);
        assert!(
            input == task.input,
            "rank {rank} writes its input in {case:?}"
        );
        output.truncate(task.expected.len());
        if output != task.expected && !matches!(case.algebra, Algebra::Chaotic { .. }) {
            let at = output
                .iter()
                .zip(&task.expected)
                .position(|(got, expected)| got != expected);
            panic!("rank {rank} has a wrong byte at {at:?} in {case:?}");
        }
        self.outputs.push(output);
    }
}

impl World {
    pub fn size(&self) -> usize {
        self.hosts.len()
    }

    fn layout(&self, rank: usize) -> Layout {
        let layout =
            Layout::on_hosts(&self.hosts, rank).with_caches(|rank| self.caches.get(rank).copied());
        let is_crowded = self.crowded >> (layout.host % 64) & 1 != 0;
        layout.crowded(is_crowded)
    }

    /// Runs the cases one after another, and holds each result against the model's. Returns the outputs, by rank and
    /// then by case.
    pub fn run(&self, cases: &[Case], random: &mut Rng) -> Vec<Vec<Vec<u8>>> {
        println!("{self:?}");
        let conditions = Conditions {
            max_frame: 16 << 10,
            capacity: 128 << 10,
            denial: self.is_shm.then_some(0.0),
            ..Conditions::default()
        };
        let (network, mut config) = (
            Network::new(self.size(), conditions, random.u64(..)),
            Config::default(),
        );
        config.rndv_thresh = Some(self.rndv_thresh);
        // Left to itself, the engine would time its copies.
        config.single_copy_thresh = Some(8 << 10);
        let (socket, mut files) = (Arc::new(WakeSocket::new().unwrap()), Vec::new());
        let mut ranks = Vec::from_iter((0..self.size()).map(|rank| {
            let mut engine = Engine::new(
                SimLink::new(rank, &network),
                &config,
                Tuning::new(&config),
                Options::default(),
            );
            let endpoints = Endpoints(
                (0..self.size())
                    .map(|peer| engine.add_endpoint(Address::of_rank(peer)))
                    .collect(),
            );
            let layout = self.layout(rank);
            if layout.seat == 0 {
                files.push(
                    SharedFile::create(
                        "rucx-board",
                        Mapping::file_len(layout.seats(), self.capacity),
                    )
                    .unwrap(),
                );
            }
            let board = (self.capacity > 0 && layout.seats() > 1).then(|| {
                let mapping = Mapping::new(
                    &files[layout.host],
                    layout.seats(),
                    self.capacity,
                    layout.seat,
                    socket.clone(),
                );
                Board::new(mapping.unwrap(), layout.seat)
            });
            Rank {
                engine,
                endpoints,
                layout,
                board,
                executor: Executor::default(),
                tasks: Vec::new(),
                begun: 0,
                outputs: Vec::new(),
                blocker: Blocker::Turn,
            }
        }));
        // Members who each have a host to themselves never set up a board.
        let capacity = if ranks[0].layout.most > 1 {
            self.capacity
        } else {
            0
        };
        for case in cases {
            for (rank, role) in ranks.iter_mut().zip(case.roles(self.size(), random)) {
                rank.add_task(case, role, capacity, random);
            }
        }
        let tick = || {
            network.borrow_mut().now += TICK;
            network.borrow().now
        };
        self.drive(&mut ranks, cases, tick, random);
        let outputs = |rank: Rank| {
            for (task, case) in rank.tasks.iter().zip(cases) {
                let is_blank = task.memories.iter().all(Memory::is_blank);
                assert!(
                    is_blank,
                    "rank {} writes astray in {case:?}",
                    rank.layout.rank
                );
            }
            rank.outputs
        };
        ranks.into_iter().map(outputs).collect()
    }

    fn drive(
        &self,
        ranks: &mut [Rank],
        cases: &[Case],
        tick: impl Fn() -> std::time::Instant,
        random: &mut Rng,
    ) {
        let (mut late, mut quiet) = (Vec::from_iter(cases.iter().map(|case| case.late)), 0);
        while ranks.iter().any(|rank| rank.outputs.len() < cases.len()) {
            let now = tick();
            quiet += 1;
            // Some ranks get several turns, and some none. After a quiet round all get one.
            for turn in 0..ranks.len() {
                let index = if quiet > 1 {
                    turn
                } else {
                    random.usize(..ranks.len())
                };
                let rank = &mut ranks[index];
                if rank.is_between_calls() && late.get(rank.begun) == Some(&Some(index)) {
                    continue;
                }
                rank.engine.run_timers(now);
                let mut has_moved = rank.engine.progress(|_, _| false) > 0;
                fill_waiters(&mut rank.engine);
                if rank.is_between_calls() && rank.begun < cases.len() {
                    rank.begin(self.window);
                }
                if !rank.is_between_calls() {
                    let (first, begun, case) =
                        (rank.executor.next, rank.begun, &cases[rank.begun - 1]);
                    let has_ended = rank.advance(case);
                    has_moved |= has_ended || rank.executor.next != first;
                    if has_ended {
                        rank.end(case);
                        let is_early = case.routine == Routine::Barrier
                            && ranks.iter().any(|other| other.begun < begun);
                        assert!(
                            !is_early,
                            "rank {index} leaves a barrier before all have entered"
                        );
                    }
                }
                if has_moved {
                    quiet = 0;
                }
            }
            if quiet >= LATE_ROUNDS && late.iter_mut().find_map(Option::take).is_some() {
                quiet = 0;
            }
            if quiet == DEAD_ROUNDS {
                let first = ranks.iter().map(|rank| rank.outputs.len()).min().unwrap();
                let waits =
                    Vec::from_iter(ranks.iter().map(|rank| (rank.outputs.len(), &rank.blocker)));
                panic!("a deadlock in call {first}, {:?}: {waits:?}", cases[first]);
            }
        }
    }
}
