//! The engine with its real links, a lock and a clock.

mod idle_hook;
mod listening;
mod polling;
mod progress_thread;
mod rma;
mod snapshot;
pub(crate) mod survey;
#[cfg(test)]
mod tests;
pub(crate) mod wait;
pub(crate) mod wakeup;
mod worker_fd;

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use rucx_params::{Config, LinkKind};

pub use self::idle_hook::IdleHook;
pub use self::progress_thread::ProgressThread;
use self::progress_thread::{Duty, Thread};
pub use self::rma::{Region, RemoteRegion, Scope};
pub(crate) use self::worker_fd::WorkerFd;
use crate::datatype::{Block, BlockMut, Buffer};
use crate::link::LinkSet;
use crate::memory::{FdServer, SharedFd, stillness};
use crate::proto::snapshot::Pending;
use crate::proto::{Engine, Options, Tuning};
use crate::sys::lock::{ModeLock, Threading};
use crate::sys::random;
use crate::types::address::Address;
use crate::types::completion::{Matched, Request, SendMode, Started, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Message, Pattern, Revocation};
use crate::types::error::Error;
use crate::types::statistics::Stats;
use crate::worker::wait::{CoreLoad, WaitQueue};
use crate::worker::wakeup::Wakeup;

/// Polls between two looks at the clock.
const POLLS_PER_TEND: u32 = 256;

/// Who a worker is.
pub struct Identity {
    /// Unique among all workers that may meet and live at the same time.
    pub name: u64,
    /// Names the worker in its peers' error messages.
    pub label: String,
    /// How many other workers are expected on this host. Buffers are sized by it.
    pub local_peers: usize,
    /// Tells the user of trouble that fails no request. It runs with the worker locked.
    pub warn: fn(&str),
}

struct Core {
    engine: Engine<LinkSet>,
    polls_until_tend: u32,
    tends: u32,
    warn: fn(&str),
    /// Present while the helper relies on the links to wake it. Any other poll may undo that.
    sleeping_helper: Option<Arc<Wakeup>>,
    /// Present while the helper thread runs.
    duty: Option<Duty>,
}

impl Core {
    #[inline(never)]
    fn run_timers(&mut self, now: Instant) {
        self.polls_until_tend = POLLS_PER_TEND;
        self.tends = self.tends.wrapping_add(1);
        self.wake_helper();
        self.postpone_helper(now);
        self.engine.run_timers(now);
        self.print_warnings();
    }

    fn print_warnings(&mut self) {
        while let Some(warning) = self.engine.next_warning() {
            (self.warn)(&warning);
        }
    }

    /// Changes with every poll.
    fn activity(&self) -> (u32, u32) {
        (self.tends, self.polls_until_tend)
    }

    #[inline(always)]
    fn wake_helper(&mut self) {
        if let Some(bell) = self.sleeping_helper.take() {
            bell.ring();
        }
    }

    #[inline(always)]
    fn count_poll(&mut self) {
        self.polls_until_tend -= 1;
        if self.polls_until_tend == 0 {
            self.run_timers(Instant::now());
        }
    }
}

/// One process's end of all its connections. It moves messages inside its own calls, and on its
/// helper thread if that has been started.
pub struct Worker {
    core: ModeLock<Core, true>,
    /// Whether the program's own calls may overlap.
    has_threads: AtomicBool,
    dormitory: WaitQueue,
    helper: Mutex<Weak<Thread>>,
    helper_bell: OnceLock<Arc<Wakeup>>,
    fd_server: FdServer,
    load: CoreLoad,
    may_sleep: bool,
    /// The coarse clock at the last [`Worker::poll`].
    last_tick: AtomicU64,
    fruitless_polls: AtomicU32,
    name: u64,
    address: Vec<u8>,
    maps_regions: bool,
}

impl Worker {
    pub fn new(config: &Config, identity: Identity, threading: Threading) -> Result<Self, Error> {
        Self::open(config, identity, threading, Options::default())
    }

    /// A worker for the safe interface, whose callers have no ranks and get their buffers back on failure.
    pub(crate) fn for_library(config: &Config, identity: Identity) -> Result<Self, Error> {
        let options = Options {
            source_from_endpoint: true,
            forbids_cross_memory_attach: true,
        };
        Self::open(config, identity, Threading::CONCURRENT, options)
    }

    fn open(
        config: &Config,
        identity: Identity,
        threading: Threading,
        options: Options,
    ) -> Result<Self, Error> {
        let mut address = Address {
            name: identity.name,
            label: identity.label,
            key: random()?,
            shm: None,
            tcp: None,
            verbs: Vec::new(),
        };
        let dormitory = WaitQueue::new()?;
        let links = LinkSet::open(
            config,
            &mut address,
            identity.local_peers,
            config.single_copy && !options.forbids_cross_memory_attach,
            dormitory.poller(),
        )?;
        let core = Core {
            engine: Engine::new(links, config, Tuning::new(config), options),
            polls_until_tend: 1,
            tends: 0,
            warn: identity.warn,
            sleeping_helper: None,
            duty: None,
        };
        Ok(Self {
            core: ModeLock::new(threading, core),
            has_threads: AtomicBool::new(threading.is_concurrent()),
            dormitory,
            helper: Mutex::default(),
            helper_bell: OnceLock::new(),
            fd_server: FdServer::default(),
            load: CoreLoad::default(),
            may_sleep: config.sleep,
            last_tick: AtomicU64::new(0),
            fruitless_polls: AtomicU32::new(0),
            name: address.name,
            address: address.encode(),
            maps_regions: config.direct_access && config.tls.contains(LinkKind::Shm),
        })
    }

    /// From here on calls may overlap. None may be under way without the lock.
    pub fn allow_threads(&self) {
        self.core.make_concurrent();
        self.has_threads.store(true, Relaxed);
    }

    /// Whether the program's own calls may overlap.
    #[inline(always)]
    pub fn has_threads(&self) -> bool {
        self.has_threads.load(Relaxed)
    }

    /// What peers need to reach this worker. It holds a secret key.
    pub fn address(&self) -> &[u8] {
        &self.address
    }

    /// The endpoint of the worker called `name`. If that is new, `look_up` is asked for its
    /// address with no lock held. Nothing is opened until the first send.
    pub fn endpoint(
        &self,
        name: u64,
        look_up: impl FnOnce() -> Result<Vec<u8>, Error>,
    ) -> Result<Endpoint, Error> {
        let known = self.core.lock().engine.find_endpoint(name);
        known.map_or_else(|| self.endpoint_at(name, &look_up()?), Ok)
    }

    /// The endpoint of the worker at `address`, which from now on is the one called `name`.
    pub fn endpoint_at(&self, name: u64, address: &[u8]) -> Result<Endpoint, Error> {
        let address = Address::decode(address)?;
        if address.name != name {
            return Err(Error::BadAddress);
        }
        let engine = &mut self.core.lock().engine;
        engine.link().expect_calls_from(&address)?;
        Ok(engine.add_endpoint(address))
    }

    /// Makes sure that the peer's loss is noticed, even if nothing is ever sent to it.
    pub fn watch(&self, peer: Endpoint) {
        self.core.lock().engine.watch(peer);
    }

    pub(crate) fn name(&self) -> u64 {
        self.name
    }

    /// Runs a call that may give a sleeping thread something to do.
    #[inline(always)]
    pub(crate) fn act<R>(&self, call: impl FnOnce(&mut Engine<LinkSet>) -> R) -> R {
        let result = call(&mut self.core.lock().engine);
        self.rouse_sleepers();
        result
    }

    /// Runs a call that starts an access to memory, after which the program owes the worker no other.
    #[inline(always)]
    fn act_and_leave<R>(&self, call: impl FnOnce(&mut Engine<LinkSet>) -> R) -> R {
        let mut core = self.core.lock();

        let result = call(&mut core.engine);
        if core.sleeping_helper.is_some() && core.engine.has_work() {
            core.wake_helper();
        }
        drop(core);
        self.rouse_sleepers();
        result
    }

    #[inline(always)]
    fn rouse_sleepers(&self) {
        if self.has_threads.load(Relaxed) {
            self.dormitory.wake();
        }
    }

    /// Sends a few bytes in standard mode by the shortest path, if everything is ready for that.
    #[inline(always)]
    pub fn try_send_tiny(&self, to: Endpoint, envelope: Envelope, block: Block) -> bool {
        let Some(mut core) = self.core.try_lock() else {
            return false;
        };
        core.engine.try_send_tiny(to, envelope, block)
    }

    /// Sends a short message in standard mode if that can be done at once, with no request.
    #[inline(always)]
    pub fn try_send(&self, to: Endpoint, envelope: Envelope, block: Block) -> bool {
        let sent = self
            .core
            .lock()
            .engine
            .try_send(to, envelope, &mut block.into());
        self.rouse_sleepers();
        sent
    }

    /// Messages to one peer match in the order of these calls.
    pub fn send(
        &self,
        to: Endpoint,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
        token: Option<Token>,
    ) -> Started {
        self.act(|engine| engine.send(to, envelope, buffer, mode, token))
    }

    /// Posts a receive by the shortest path, if everything is ready for that. It ends in a report.
    #[inline(always)]
    pub fn try_post(
        &self,
        pattern: Pattern,
        from: Option<Endpoint>,
        block: BlockMut,
        token: Token,
    ) -> bool {
        let Some(mut core) = self.core.try_lock() else {
            return false;
        };
        core.engine.try_post(pattern, from, block, token)
    }

    /// As [`Worker::receive`], quicker for a block of bytes. Returns the message if the receive is
    /// done at once; any other end is reported.
    #[inline(always)]
    pub fn receive_block(
        &self,
        pattern: Pattern,
        from: Option<Endpoint>,
        block: BlockMut,
        token: Token,
    ) -> Option<Message> {
        let message = self
            .core
            .lock()
            .engine
            .receive_block(pattern, from, block, token);
        self.rouse_sleepers();
        message
    }

    /// `from` is the peer that `pattern` names, if it names one; its loss fails the receive.
    pub fn receive(
        &self,
        pattern: Pattern,
        from: Option<Endpoint>,
        buffer: Buffer,
        token: Option<Token>,
    ) -> Started {
        self.act(|engine| engine.receive(pattern, from, buffer, token))
    }

    /// The message that a receive with `pattern` would get now.
    pub fn probe(
        &self,
        pattern: Pattern,
        from: Option<Endpoint>,
    ) -> Result<Option<Message>, Error> {
        self.core.lock().engine.probe(pattern, from)
    }

    /// As [`Worker::probe`], but reserves the message for [`Worker::receive_matched`].
    pub fn probe_and_match(
        &self,
        pattern: Pattern,
        from: Option<Endpoint>,
    ) -> Result<Option<Matched>, Error> {
        self.core.lock().engine.probe_and_match(pattern, from)
    }

    pub fn receive_matched(
        &self,
        matched: Matched,
        buffer: Buffer,
        token: Option<Token>,
    ) -> Started {
        self.act(|engine| engine.receive_matched(matched, buffer, token))
    }

    /// Ends a receive or a send that has not matched as [`Status::Cancelled`]. Anything else goes on.
    /// A send ends with its receiver's answer, unless it needs no match and so is done.
    pub fn cancel(&self, request: Request) {
        self.act(|engine| engine.cancel(request));
    }

    /// Cancels the receive that was started with `token`, unless it has matched.
    pub fn cancel_receive(&self, token: Token) {
        self.act(|engine| engine.cancel_receive(token));
    }

    /// Drops the waiting messages of a context that is gone.
    pub fn drop_context(&self, context: u64) {
        self.act(|engine| engine.drop_context(context));
    }

    /// Replaces the context's bar. It applies to the messages that wait already, too.
    pub fn set_bar(&self, context: u64, bar: Option<Revocation>) {
        self.act(|engine| engine.set_bar(context, bar));
    }

    /// Takes the worker called `name` for lost, if it is known here.
    pub fn give_up(&self, name: u64, cause: &str) {
        self.act(|engine| {
            engine
                .find_endpoint(name)
                .map(|peer| engine.give_up(peer, cause))
        });
    }

    /// The name of a peer that can no longer be reached, and why. Each is given once.
    pub fn next_failed_peer(&self) -> Option<(u64, Error)> {
        self.core.lock().engine.next_failed_peer()
    }

    /// Declines all messages that have no receive. The request ends when every send and matched
    /// receive has, after which the worker may be dropped.
    pub fn close(&self, token: Option<Token>) -> Started {
        self.act(|engine| engine.close(token))
    }

    /// Makes no progress. `None` once the request has been released or reported.
    pub fn status(&self, request: Request) -> Option<Status> {
        self.core.lock().engine.status(request)
    }

    /// Forgets a request without a token if it has ended, and returns how it ended.
    pub fn release(&self, request: Request) -> Option<Status> {
        self.core.lock().engine.release(request)
    }

    /// Lets a request without a token go on unobserved. A flush of its [`Scope`] reports a failed access.
    pub fn detach(&self, request: Request) {
        self.core.lock().engine.detach(request);
    }

    /// Whether the parameters allow mapping peers' regions.
    pub fn maps_regions(&self) -> bool {
        self.maps_regions
    }

    /// Lets the peers on this host that get its key claim a sealed file.
    pub fn share(&self, file: impl AsFd) -> Result<SharedFd, Error> {
        self.fd_server.share(file)
    }

    /// Whether [`Region::pin`] has anything to register with.
    pub fn has_adapters(&self) -> bool {
        Address::decode(&self.address).is_ok_and(|address| !address.verbs.is_empty())
    }

    /// Runs `work` while rucx's threads touch no memory of the program's, and no peer writes any by
    /// cross-memory attach. `None` if a message that is arriving prevents that.
    pub fn while_still<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        let mut core = self.core.lock();
        let is_receiving = |(pending, _)| matches!(pending, Pending::Receiving { .. });
        let is_still = !core.engine.snapshot().pending.into_iter().any(is_receiving);
        let _others = stillness::lock();
        is_still.then(work)
    }

    /// Why the first peer was lost whose name `matters`.
    pub fn first_loss(&self, matters: impl Fn(u64) -> bool) -> Option<Error> {
        self.core.lock().engine.first_loss(matters).cloned()
    }

    pub fn stats(&self) -> Stats {
        self.core.lock().engine.stats().clone()
    }

    /// One line for each peer that a way was opened to.
    pub fn describe_routes(&self) -> Vec<String> {
        self.core.lock().engine.describe_routes()
    }
}
