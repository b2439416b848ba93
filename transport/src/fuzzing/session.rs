//! The program's side: an engine, and the memory that it has been lent.

use std::time::{Duration, Instant};

use rucx_params::Config;

use super::memory::{ControlBlock, Form, Memory};
use super::peer::{CONTEXT, Draft, Peer};
use super::wire::{PEER, Wire};
use crate::proto::window::{ChannelId, WindowId};
use crate::proto::{Access, Engine, Options, ScopeId, ScopedAccess, Tuning};
use crate::sys::heap;
use crate::types::address::Address;
use crate::types::completion::{Request, SendMode, Started, Status, Token};
use crate::types::envelope::{Envelope, Pattern};
use crate::types::error::Error;
use crate::types::slab::SlabKey;

const BUDGET: usize = 1 << 20;
/// The heap that the budget, the deframers and the lanes' windows may take, whatever is sent.
const FIXED_HEAP: usize = BUDGET + (3 << 20);
/// What the bookkeeping of a frame may take. An RTS spends no credit, so any number may wait.
const HEAP_PER_FRAME: usize = 1024;

pub(super) struct Tracked {
    /// `None` for one that ended at once or has a token.
    pub request: Option<Request>,
    pub status: Status,
    memory: Memory,
    /// A flush ends the detached accesses before it.
    is_flush: bool,
    is_detached: bool,
}

impl Tracked {
    fn end(&mut self, status: Status) {
        assert_eq!(self.status, Status::InProgress, "it has ended twice");
        self.status = status;
        self.memory.reclaim();
    }
}

pub(super) const WINDOW: WindowId = WindowId {
    context: CONTEXT,
    number: 0,
};

pub(super) struct Window {
    pub memory: Memory,
    pub control: ControlBlock,
    /// `None` once it is closed.
    pub channel: Option<ChannelId>,
    /// The displacement of its first byte.
    pub start: usize,
    /// Whether the program holds the lock of this part, and that of the peer's.
    pub holds_own: bool,
    pub holds_peers: bool,
    /// Whether the peer had written it when it was closed.
    pub was_written: bool,
}

pub(super) struct Session {
    pub engine: Engine<Wire>,
    scope: ScopeId,
    pub peer: Peer,
    pub operations: Vec<Tracked>,
    pub regions: Vec<SlabKey>,
    region_memory: Vec<Memory>,
    pub window: Option<Window>,
    now: Instant,
    /// Grows with bytes that exist, and never with a length that is only announced.
    allowed_heap: usize,
}

impl Session {
    pub fn new(lanes: usize, rndv_thresh: Option<usize>) -> Self {
        heap::start_counting();
        let mut config = Config::default();
        (config.rndv_thresh, config.unexpected_budget) = (rndv_thresh, BUDGET);
        let (tuning, options) = (Tuning::new(&config), Options::default());
        let mut engine = Engine::new(Wire::new(lanes), &config, tuning, options);
        let mut session = Self {
            scope: engine.open_scope(),
            engine,
            peer: Peer::default(),
            operations: Vec::new(),
            regions: Vec::new(),
            region_memory: Vec::new(),
            window: None,
            now: Instant::now(),
            allowed_heap: FIXED_HEAP,
        };
        assert_eq!(session.engine.add_endpoint(Address::of_rank(0)), PEER);
        session.run_timers();
        session
    }

    /// Why the peer was dropped.
    pub fn loss(&self) -> Option<&Error> {
        self.engine.loss_of(PEER)
    }

    pub fn allow_heap(&mut self, bytes: usize) {
        self.allowed_heap += bytes;
    }

    pub fn write(&mut self, rail: usize, bytes: &[u8]) {
        // The bytes lie in two queues, and a queue that doubles holds its contents three times.
        self.allowed_heap += 6 * bytes.len() + HEAP_PER_FRAME;
        if let Some(rail) = self.engine.link().rails.get_mut(rail) {
            rail.incoming.extend(bytes);
        }
    }

    pub fn write_frame(&mut self, rail: usize, draft: &Draft) {
        self.write(rail, &draft.encode());
    }

    pub fn progress(&mut self) -> usize {
        let events = self.engine.progress(|_, _| false);
        self.collect();
        events
    }

    pub fn run_timers(&mut self) {
        self.now += Duration::from_millis(1);
        self.engine.run_timers(self.now);
        self.collect();
    }

    pub fn progress_in_background(&mut self) {
        self.now += Duration::from_millis(1);
        self.engine.progress_in_background(self.now);
        self.collect();
    }

    /// Runs the engine until it has read everything and has nothing more to do.
    pub fn settle(&mut self) {
        self.engine.link().piece = usize::MAX;
        self.run_timers();
        // A get whose elements overlap may ask for more bytes than any run could send.
        let mut spare_rounds = 200;
        while spare_rounds > 0 && self.progress() > 0 {
            let rails = &self.engine.link().rails;
            spare_rounds -= usize::from(rails.iter().all(|rail| rail.incoming.is_empty()));
        }
        self.run_timers();
    }

    /// Takes back the memory of whatever has ended, as a program may after any call.
    pub fn collect(&mut self) {
        while let Some((token, status)) = self.engine.next_completion() {
            self.operations[token.number()].end(status);
        }
        let mut is_flushed = false;
        for tracked in self.operations.iter_mut().rev() {
            if tracked.status == Status::InProgress {
                if tracked.is_detached && is_flushed {
                    tracked.end(Status::Cancelled);
                } else if let Some(status) = tracked.request.and_then(|r| self.engine.release(r)) {
                    tracked.end(status);
                }
            }
            is_flushed |= tracked.is_flush && tracked.status != Status::InProgress;
        }
        for (rail, frame) in self.engine.link().sent.drain(..) {
            self.peer.hear(rail, &frame);
        }
        let (peak, allowed) = (heap::peak(), self.allowed_heap);
        assert!(peak <= allowed, "{peak} bytes of heap, of {allowed}");
    }

    /// Returns the operation's place in `operations`.
    pub fn track(&mut self, started: Option<Started>, memory: Memory, is_flush: bool) -> usize {
        self.allowed_heap += 3 * memory.len() + HEAP_PER_FRAME;
        let mut tracked = Tracked {
            request: None,
            status: Status::InProgress,
            memory,
            is_flush,
            is_detached: false,
        };
        match started {
            Some(Started::Pending(request)) => tracked.request = Some(request),
            Some(Started::Finished(status)) => tracked.end(status),
            None => {}
        }
        self.operations.push(tracked);
        self.collect();
        self.operations.len() - 1
    }

    pub fn receive(&mut self, tag: Option<i32>, form: Form, len: usize) -> usize {
        let mut memory = Memory::new(form, len);
        let pattern = Pattern::new(CONTEXT, tag.map(|_| 0), tag);
        let from = tag.map(|_| PEER);
        let started = self.engine.receive(pattern, from, memory.buffer(), None);
        self.track(Some(started), memory, false)
    }

    pub fn receive_block(&mut self, tag: i32, len: usize) -> usize {
        let mut memory = Memory::new(Form::Contiguous, len);
        let token = Token::numbered(self.operations.len());
        let pattern = Pattern::new(CONTEXT, Some(0), Some(tag));
        let message = (self.engine).receive_block(pattern, Some(PEER), memory.block(), token);
        let started = message.map(|message| Started::Finished(Status::Done(message)));
        self.track(started, memory, false)
    }

    pub fn send(&mut self, mode: SendMode, form: Form, len: usize) -> usize {
        let (mut memory, envelope) = (Memory::new(form, len), Envelope::default());
        let started = (self.engine).send(PEER, envelope, memory.buffer(), mode, None);
        self.track(Some(started), memory, false)
    }

    pub fn access(&mut self, access: Access, len: usize) -> usize {
        let mut memory = Memory::new(Form::Contiguous, len);
        let (scope, remote) = (self.scope, None);
        let scoped = ScopedAccess {
            scope,
            access,
            remote,
        };
        let started = self.engine.access(PEER, scoped, memory.buffer(), None);
        self.track(Some(started), memory, false)
    }

    /// Leaves an access to the next flush.
    pub fn detach(&mut self, access: usize) {
        let tracked = &mut self.operations[access];
        if let Some(request) = tracked.request.take() {
            self.engine.detach(request);
            tracked.is_detached = true;
        }
    }

    pub fn flush(&mut self) -> usize {
        let started = self
            .engine
            .flush(self.scope, None, &Default::default(), None);
        self.track(Some(started), Memory::new(Form::Contiguous, 0), true)
    }

    pub fn register(&mut self, len: usize) {
        let mut memory = Memory::new(Form::Contiguous, len);
        self.allowed_heap += len;
        self.regions.push(self.engine.register(memory.range()));
        self.region_memory.push(memory);
    }

    pub fn deregister(&mut self, region: usize) {
        if self.engine.deregister(self.regions[region]) {
            self.region_memory[region].reclaim();
        }
    }

    /// Returns whether the peer has written the window.
    pub fn close_window(&mut self) -> bool {
        let Some(window) = &mut self.window else {
            return false;
        };
        if window.channel.take().is_some() {
            self.engine.close_window(WINDOW);
            window.was_written = !window.memory.is_as_lent();
            window.memory.reclaim();
        }
        window.memory.check();
        let was_written = window.was_written;
        self.collect();
        was_written
    }

    /// Lets everything depart, cuts the peer off, and checks all guards. Returns whether the peer has
    /// written the window.
    pub fn finish(mut self) -> bool {
        self.engine.link().is_blocked = false;
        self.settle();
        self.engine.link().cut();
        self.settle();
        assert!(self.loss().is_some(), "the peer's loss went unnoticed");
        for index in 0..self.operations.len() {
            // Only a receive from any source may still be waiting.
            if let Some(request) = self.operations[index].request {
                self.engine.cancel(request);
            }
        }
        self.flush();
        for tracked in &self.operations {
            assert_ne!(tracked.status, Status::InProgress, "an operation hangs");
            tracked.memory.check();
        }
        (0..self.regions.len()).for_each(|region| self.deregister(region));
        self.region_memory.iter().for_each(Memory::check);
        self.close_window()
    }
}
