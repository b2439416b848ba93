//! Engines with open windows, and the calls that a test has made on those.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rucx_params::Config;

use crate::datatype::{Buffer, Plan};
use crate::fuzzing::memory::ControlBlock;
use crate::link::sim::Conditions;
use crate::memory::{LockMode, MappedRange, Update};
use crate::proto::LONGEST_BATCHED;
use crate::proto::window::{Access, Action, ChannelId, Closing, Signal, WindowId};
use crate::simulation::harness::{CONTEXT, Sim, TICK};
use crate::simulation::memory::{BLANK, Form, Memory};
use crate::types::completion::{Status, Token};
use crate::types::envelope::Message;
use crate::types::error::Error;

const GUARD: usize = 512;

pub(super) const LOCAL_FLUSH: Closing = Closing {
    is_remote: false,
    unlocks: false,
    signal: None,
};
pub(super) const FLUSH: Closing = Closing {
    is_remote: true,
    ..LOCAL_FLUSH
};
pub(super) const UNLOCK: Closing = Closing {
    unlocks: true,
    ..FLUSH
};

/// One direction of a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Path {
    pub window: u32,
    pub origin: usize,
    pub target: usize,
}

impl Path {
    pub fn reversed(self) -> Self {
        Self {
            origin: self.target,
            target: self.origin,
            ..self
        }
    }
}

/// How an origin learns that an access's buffers are free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manner {
    ByToken,
    ByNextSynchronisation,
    /// For a short one that fetches nothing.
    AtOnce,
}

/// An access that owns its parts.
#[derive(Clone)]
pub(super) struct Order {
    pub action: Action,
    pub update: Option<Update>,
    /// From the first byte of the target's part, whether that is static or dynamic.
    pub at: isize,
    pub len: usize,
    pub plan: Option<Arc<Plan>>,
    pub operand: Vec<u8>,
    /// Of the origin's buffers.
    pub form: Form,
    pub manner: Manner,
}

impl Order {
    /// Every byte of its operand is 1.
    pub fn new(action: Action, at: usize, len: usize) -> Self {
        let operands = match action {
            Action::Get | Action::Read => 0,
            Action::CompareSwap => 2,
            _ => 1,
        };
        Self {
            action,
            update: None,
            at: at as isize,
            len,
            plan: None,
            operand: vec![1; operands * len],
            form: Form::Contiguous,
            manner: Manner::ByNextSynchronisation,
        }
    }

    pub fn by_token(mut self) -> Self {
        self.manner = Manner::ByToken;
        self
    }

    pub fn fetches(&self) -> bool {
        !matches!(self.action, Action::Put | Action::Accumulate)
    }
}

/// An access or synchronisation, by its place in [`World::calls`].
#[derive(Clone, Copy)]
pub(super) struct Call(usize);

struct Tracked {
    path: Path,
    status: Status,
    /// `None` for a synchronisation.
    manner: Option<Manner>,
    /// The operand and the room for the result.
    buffers: [Option<Memory>; 2],
    /// What that room held when the call ended.
    result: Vec<u8>,
}

impl Tracked {
    fn end(&mut self, status: Status) {
        assert_eq!(self.status, Status::InProgress, "it has ended twice");
        let [_, result] = (self.buffers.each_mut()).map(|it| it.as_mut().map(Memory::reclaim));
        (self.status, self.result) = (status, result.unwrap_or_default());
    }
}

/// One rank's memory in a window: zeros at first, between two guards.
struct Part {
    cells: Vec<u8>,
    /// The displacement of its first byte.
    start: usize,
    _control: ControlBlock,
}

pub(super) struct World {
    pub sim: Sim,
    /// Whether a call first tries the engine's short cut, where it has one.
    pub tries_short_cuts: bool,
    /// By window and rank.
    parts: Vec<Vec<Part>>,
    calls: Vec<Tracked>,
}

fn id(number: u32) -> WindowId {
    let context = CONTEXT;
    WindowId { context, number }
}

impl World {
    /// Where the link has RDMA, it is used for all but the shortest lengths.
    pub fn new(ranks: usize, conditions: Conditions, seed: u64) -> Self {
        let mut config = Config::default();
        config.single_copy_thresh = Some(2000);
        Self {
            sim: Sim::new(ranks, &config, conditions, seed),
            tries_short_cuts: false,
            parts: Vec::new(),
            calls: Vec::new(),
        }
    }

    /// Opens a window with `len` bytes on every rank. With `regions` it is dynamic, and has only those.
    pub fn open(&mut self, len: usize, regions: Option<&[Range<usize>]>) -> u32 {
        let window = self.parts.len() as u32;
        let parts = self.sim.engines.iter_mut().map(|engine| {
            let (mut cells, control) = (vec![0; len + 2 * GUARD], ControlBlock::new());
            let base = cells.as_mut_ptr().wrapping_add(GUARD);
            // SAFETY: the cells outlive the engines, and are touched only between their calls.
            let range = unsafe { MappedRange::new(base, len) };
            let (exposure, start) = control.expose(range, regions);
            engine.open_window(id(window), exposure, 1);
            Part {
                cells,
                start,
                _control: control,
            }
        });
        self.parts.push(parts.collect());
        window
    }

    pub fn close(&mut self, window: u32, rank: usize) {
        self.sim.engines[rank].close_window(id(window));
        self.collect();
    }

    /// Takes the region that starts `at` out of the target's part.
    pub fn detach(&mut self, path: Path, at: usize) {
        let start = self.parts[path.window as usize][path.target].start;
        let exposure = self.sim.engines[path.target].exposure(id(path.window));
        assert!(exposure.detach(start + at));
    }

    /// The target's part.
    pub fn memory(&mut self, path: Path) -> &mut [u8] {
        let cells = &mut self.parts[path.window as usize][path.target].cells;
        let end = cells.len() - GUARD;
        assert!(
            cells[..GUARD] == [0; GUARD] && cells[end..] == [0; GUARD],
            "a stray write"
        );
        &mut cells[GUARD..end]
    }

    fn channel(&mut self, path: Path) -> ChannelId {
        let peer = self.sim.endpoint(path.origin, path.target);
        self.sim.engines[path.origin].channel(id(path.window), peer)
    }

    pub fn lock(&mut self, path: Path, mode: LockMode) {
        let channel = self.channel(path);
        self.sim.engines[path.origin].lock_window(channel, mode);
    }

    pub fn access(&mut self, path: Path, order: &Order) -> Call {
        let mut buffers = [
            (!order.operand.is_empty()).then(|| Memory::new(order.form, &order.operand)),
            (order.fetches()).then(|| Memory::new(order.form, &vec![BLANK; order.len])),
        ];
        let [operand, result] = buffers.each_mut().map(|it| it.as_mut().map(Memory::lend));
        let operand = operand.unwrap_or_else(Buffer::empty);
        let start = self.parts[path.window as usize][path.target].start;
        let access = Access {
            action: order.action,
            update: order.update,
            offset: start.wrapping_add_signed(order.at),
            len: order.len,
            plan: order.plan.as_deref(),
        };
        let (channel, token) = (self.channel(path), Token::numbered(self.calls.len()));
        let engine = &mut self.sim.engines[path.origin];
        let is_plain =
            self.tries_short_cuts && order.plan.is_none() && order.len <= LONGEST_BATCHED;
        let room = (result.as_ref()).and_then(|result| result.block_mut(order.len));
        let source = (&operand).into();
        let is_pending = match order.manner {
            Manner::AtOnce
                if is_plain && engine.try_write_window(channel, access, source, true) =>
            {
                Ok(false)
            }
            Manner::ByNextSynchronisation
                if is_plain
                    && room.is_some_and(|room| {
                        engine.try_fetch_window(channel, access, (source, room))
                    }) =>
            {
                Ok(true)
            }
            Manner::AtOnce => engine.write_window(channel, access, source).map(|_| false),
            Manner::ByToken => engine
                .access_window(channel, access, (operand, result), Some(token))
                .map(|begun| begun.is_pending),
            Manner::ByNextSynchronisation => engine
                .access_window(channel, access, (operand, result), None)
                .map(|_| true),
        };
        let status = match is_pending {
            Ok(is_pending) => (!is_pending).then_some(Status::Done(Message::NONE)),
            Err(error) => Some(Status::Failed(error)),
        };
        self.track(path, Some(order.manner), buffers, status)
    }

    pub fn synchronise(&mut self, path: Path, mut closing: Closing) -> Call {
        let (channel, token) = (self.channel(path), Token::numbered(self.calls.len()));
        let engine = &mut self.sim.engines[path.origin];
        if self.tries_short_cuts && engine.try_synchronise(channel, closing) {
            if engine.is_answered(channel) {
                return self.track(path, None, [None, None], Some(Status::Done(Message::NONE)));
            }
            closing = LOCAL_FLUSH;
        }
        let started = engine.synchronise(channel, closing, Some(token));
        self.track(path, None, [None, None], started.finished())
    }

    /// Nobody learns of its end.
    pub fn signal(&mut self, path: Path, signal: Signal) {
        let (channel, signal) = (self.channel(path), Some(signal));
        let closing = Closing {
            signal,
            ..LOCAL_FLUSH
        };
        self.sim.engines[path.origin].synchronise(channel, closing, None);
    }

    /// The path's target takes one that its origin has sent.
    pub fn take_signal(&mut self, path: Path, signal: Signal) -> Result<bool, Box<Error>> {
        let channel = self.channel(path.reversed());
        self.sim.engines[path.target].take_signal(channel, signal)
    }

    pub fn blocker(&mut self, path: Path) -> Option<u64> {
        let channel = self.channel(path);
        self.sim.engines[path.origin].blocker(channel)
    }

    fn track(
        &mut self,
        path: Path,
        manner: Option<Manner>,
        buffers: [Option<Memory>; 2],
        status: Option<Status>,
    ) -> Call {
        let index = self.calls.len();
        self.calls.push(Tracked {
            path,
            status: Status::InProgress,
            manner,
            buffers,
            result: Vec::new(),
        });
        self.collect();
        if let Some(status) = status {
            self.end(index, status);
        }
        Call(index)
    }

    /// Takes back every buffer that the end of a call frees, so that a late read or write shows.
    fn end(&mut self, index: usize, status: Status) {
        let (earlier, [call, ..]) = self.calls.split_at_mut(index) else {
            panic!("a token of no call");
        };
        let is_covered = |other: &&mut Tracked| {
            other.path == call.path && other.status == Status::InProgress && other.manner.is_some()
        };
        if call.manner.is_none() {
            for access in earlier.iter_mut().filter(is_covered) {
                match access.manner {
                    Some(Manner::ByNextSynchronisation) => access.end(status.clone()),
                    _ => assert!(!matches!(status, Status::Done(_)), "it overtook an access"),
                }
            }
        }
        call.end(status);
    }

    fn collect(&mut self) {
        for rank in 0..self.sim.engines.len() {
            while let Some((token, status)) = self.sim.engines[rank].next_completion() {
                self.end(token.number(), status);
            }
        }
    }

    /// Lets `time` pass, then gives each of `ranks` one call.
    pub fn step(&mut self, time: Duration, ranks: &[usize]) {
        self.sim.step(time, ranks);
        self.collect();
    }

    /// Runs all ranks for long enough that whatever they can finish is finished.
    pub fn settle(&mut self) {
        let all: Vec<_> = (0..self.sim.engines.len()).collect();
        (0..1000).for_each(|_| self.step(5 * TICK, &all));
    }

    pub fn status(&self, call: Call) -> &Status {
        &self.calls[call.0].status
    }

    pub fn is_done(&self, call: Call) -> bool {
        matches!(self.status(call), Status::Done(_))
    }

    #[track_caller]
    pub fn failure(&self, call: Call) -> String {
        match self.status(call) {
            Status::Failed(error) => error.to_string(),
            other => panic!("it has not failed: {other:?}"),
        }
    }

    /// What an access had fetched at the moment when it ended.
    pub fn result(&self, call: Call) -> &[u8] {
        &self.calls[call.0].result
    }
}
