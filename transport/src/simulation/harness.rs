//! The engines of one test, and the operations that it has started on them.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rucx_params::Config;

use super::memory::Memory;
use crate::link::sim::{Conditions, Network, SimLink};
use crate::proto::{Engine, Observer, Options, ScopeId, Tuning};
use crate::types::address::Address;
use crate::types::completion::{Request, SendMode, Started, Status};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Pattern};

pub(super) const TICK: Duration = Duration::from_micros(10);
pub(super) const CONTEXT: u64 = 5;

/// A send or receive, by its place in [`Sim::operations`].
#[derive(Clone, Copy)]
pub(super) struct Op(pub usize);

pub(super) struct Tracked {
    pub rank: usize,
    pub request: Option<Request>,
    pub status: Status,
    pub memory: Memory,
    /// What the memory held when the operation ended.
    pub result: Vec<u8>,
}

pub(super) struct Sim {
    pub network: Rc<RefCell<Network>>,
    pub engines: Vec<Engine<SimLink>>,
    /// By rank, the scope of its next accesses and who flushes that.
    pub scopes: Vec<(ScopeId, Arc<Observer>)>,
    pub operations: Vec<Tracked>,
}

impl Sim {
    pub fn new(ranks: usize, config: &Config, conditions: Conditions, seed: u64) -> Self {
        let network = Network::new(ranks, conditions, seed);
        let engine = |rank| {
            Engine::new(
                SimLink::new(rank, &network),
                config,
                Tuning::new(config),
                Options::default(),
            )
        };
        let mut engines: Vec<_> = (0..ranks).map(engine).collect();
        Self {
            scopes: (engines.iter_mut())
                .map(|engine| (engine.open_scope(), Arc::default()))
                .collect(),
            engines,
            network,
            operations: Vec::new(),
        }
    }

    pub fn endpoint(&mut self, rank: usize, peer: usize) -> Endpoint {
        self.engines[rank].add_endpoint(Address::of_rank(peer))
    }

    pub fn track(&mut self, rank: usize, started: Started, memory: Memory) -> Op {
        let (status, result) = (Status::InProgress, Vec::new());
        let mut tracked = Tracked {
            rank,
            request: None,
            status,
            memory,
            result,
        };
        match started {
            Started::Pending(request) => tracked.request = Some(request),
            Started::Finished(status) => tracked.end(status),
        }
        self.operations.push(tracked);
        Op(self.operations.len() - 1)
    }

    pub fn send(
        &mut self,
        from: usize,
        to: usize,
        tag: i32,
        mode: SendMode,
        mut memory: Memory,
    ) -> Op {
        let envelope = Envelope {
            context: CONTEXT,
            source: from as u32,
            tag,
        };
        let to = self.endpoint(from, to);
        let started = self.engines[from].send(to, envelope, memory.lend(), mode, None);
        self.track(from, started, memory)
    }

    pub fn receive(
        &mut self,
        rank: usize,
        from: Option<usize>,
        tag: Option<i32>,
        mut memory: Memory,
    ) -> Op {
        let pattern = Pattern::new(CONTEXT, from.map(|from| from as u32), tag);
        let from = from.map(|from| self.endpoint(rank, from));
        let started = self.engines[rank].receive(pattern, from, memory.lend(), None);
        self.track(rank, started, memory)
    }

    pub fn close(&mut self, rank: usize) -> Op {
        let started = self.engines[rank].close(None);
        self.track(rank, started, Memory::blank(0))
    }

    /// Lets `time` pass, then gives each of `ranks` one call.
    pub fn step(&mut self, time: Duration, ranks: &[usize]) {
        self.network.borrow_mut().now += time;
        let now = self.network.borrow().now;
        for &rank in ranks {
            self.engines[rank].run_timers(now);
            self.engines[rank].progress(|_, _| false);
            self.collect(rank);
        }
    }

    pub fn collect(&mut self, rank: usize) {
        for tracked in self
            .operations
            .iter_mut()
            .filter(|tracked| tracked.rank == rank)
        {
            let Some(request) = tracked.request else {
                continue;
            };
            let read = self.engines[rank].status(request);
            if let Some(status) = self.engines[rank].release(request) {
                assert_eq!(read.as_ref(), Some(&status));
                tracked.end(status);
            } else {
                assert_eq!(read, Some(Status::InProgress));
            }
        }
    }

    /// Runs `ranks` for long enough that whatever they can finish alone is finished.
    pub fn settle(&mut self, ranks: &[usize]) {
        (0..3000).for_each(|_| self.step(TICK, ranks));
    }

    /// Time passes ever faster, so that timeouts fire.
    #[track_caller]
    pub fn run_until(&mut self, ranks: &[usize], is_over: impl Fn(&Self) -> bool) {
        for round in 0..20_000 {
            if is_over(self) {
                return;
            }
            self.step(TICK * (1 + round / 20), ranks);
        }
        panic!("it hangs");
    }

    pub fn status(&self, op: Op) -> &Status {
        &self.operations[op.0].status
    }

    pub fn is_done(&self, op: Op) -> bool {
        matches!(self.status(op), Status::Done(_))
    }

    pub fn failure(&self, op: Op) -> String {
        match self.status(op) {
            Status::Failed(error) => error.to_string(),
            other => panic!("it has not failed: {other:?}"),
        }
    }

    /// The contents of an operation's memory at the moment when it ended.
    pub fn result(&self, op: Op) -> &[u8] {
        &self.operations[op.0].result
    }
}

impl Tracked {
    /// Overwrites the memory, as a program may: a late read then gives wrong bytes, and a late
    /// write shows when the memory is dropped.
    fn end(&mut self, status: Status) {
        (self.status, self.request) = (status, None);
        self.result = self.memory.reclaim();
    }
}
