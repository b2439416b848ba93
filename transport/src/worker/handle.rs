//! A worker: its lock, and one round of progress.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rucx_params::{Config, LinkKind};
use rustix::event::epoll;

use super::backoff::CoreLoad;
use super::cadence::Cadence;
use super::core::Core;
use super::deference::Deference;
use super::wait_queue::WaitQueue;
use super::wakeup::Wakeup;
use super::yields::Yields;
use crate::link::LinkSet;
use crate::memory::{FdServer, SharedFd, WakeSocket};
use crate::proto::{Engine, LEAST_AIDED, Options, Tuning};
use crate::sys::lock::{Guard, ModeLock, Threading};
use crate::sys::{bias, random};
use crate::types::address::{Address, ConnectionId};
use crate::types::completion::{CompletionHandler, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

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

/// One process's end of all its connections. It moves messages inside its own calls, and on its
/// progress thread if that has been started.
pub struct Worker {
    core: ModeLock<Core, true>,
    /// Whether the program's own calls may overlap.
    has_threads: AtomicBool,
    /// Spares a poll the look at the tasks. It is written with the lock held.
    pub(super) has_tasks: AtomicBool,
    /// Spares a short send the look at the observer.
    pub(super) is_observed: AtomicBool,
    wait_queue: WaitQueue,
    /// What wakes it.
    progress_thread: OnceLock<Arc<Wakeup>>,
    fd_server: FdServer,
    /// What waits have found of the core.
    pub(super) load: CoreLoad,
    pub(super) cadence: Cadence,
    pub(super) may_sleep: bool,
    pub(super) yields: Yields,
    pub(super) deference: Deference,
    /// The coarse clock at the last [`Worker::poll`].
    pub(super) last_tick: AtomicU64,
    name: u64,
    address: Vec<u8>,
    maps_regions: bool,
}

impl Worker {
    /// After [`Worker::try_post`], [`Worker::receive_in_background`] is needless for less room.
    pub const LEAST_AIDED: usize = LEAST_AIDED;

    pub fn new(config: &Config, identity: Identity, threading: Threading) -> Result<Self, Error> {
        Self::open(config, identity, threading, Options::default())
    }

    /// A worker for the safe interface, whose callers have no ranks. It does not let other processes attach to this
    /// one where the system forbids that, since its peers are no job's siblings.
    pub(crate) fn for_library(config: &Config, identity: Identity) -> Result<Self, Error> {
        // Most programs call from one thread, which then takes the lock by plain stores.
        bias::prepare_barrier();
        let options = Options {
            has_connections: true,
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
            connection: ConnectionId::default(),
            shm: None,
            tcp: None,
            verbs: Vec::new(),
        };
        let wait_queue = WaitQueue::new()?;
        let links = LinkSet::open(
            config,
            &mut address,
            identity.local_peers,
            config.single_copy && !options.has_connections,
            wait_queue.poller(),
        )?;
        let engine = Engine::new(links, config, Tuning::new(config), options);
        Ok(Self {
            core: ModeLock::new(threading, Core::new(engine, identity.warn)),
            has_threads: AtomicBool::new(threading.is_concurrent()),
            has_tasks: AtomicBool::new(false),
            is_observed: AtomicBool::new(false),
            wait_queue,
            progress_thread: OnceLock::new(),
            fd_server: FdServer::default(),
            load: CoreLoad::default(),
            cadence: Cadence::new(config.spin_pauses),
            may_sleep: config.sleep,
            yields: Yields::default(),
            deference: Deference::default(),
            last_tick: AtomicU64::new(0),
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

    pub(crate) fn name(&self) -> u64 {
        self.name
    }

    /// Whether the parameters allow mapping peers' regions.
    pub fn maps_regions(&self) -> bool {
        self.maps_regions
    }

    /// Lets the peers on this host that get its key claim a sealed file.
    pub fn share(&self, file: impl AsFd) -> Result<SharedFd, Error> {
        self.fd_server.share(file)
    }

    /// A datagram on it wakes the threads that sleep in [`Worker::wait_until`]. The first call opens it.
    pub fn wake_socket(&self) -> Result<Arc<WakeSocket>, Error> {
        self.wait_queue.open_socket()
    }

    pub(super) fn wait_queue(&self) -> &WaitQueue {
        &self.wait_queue
    }

    /// Lets one further thread [visit](Worker::visit), which `wakeup` wakes.
    pub(super) fn admit_progress_thread(&self, wakeup: Arc<Wakeup>) {
        let is_first = self.progress_thread.set(wakeup).is_ok();
        assert!(is_first, "a worker has one progress thread");
        if !bias::is_barrier_possible() {
            self.core.make_concurrent();
        }
    }

    /// The progress thread's way to take the lock, if nobody has it or wants it.
    pub(super) fn visit(&self) -> Option<Guard<'_, Core>> {
        self.core.visit()
    }

    /// Takes the lock on a thread that the promise of `Threading::serialized` does not cover. It gives up, since
    /// a signal may have interrupted the holder on this very thread.
    pub(super) fn lock_as_stranger(&self) -> Option<Guard<'_, Core>> {
        const ATTEMPTS: usize = 200;
        let may_visit = bias::prepare_barrier() || self.core.is_concurrent();
        (0..ATTEMPTS * usize::from(may_visit)).find_map(|_| {
            self.visit().or_else(|| {
                std::thread::yield_now();
                None
            })
        })
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Guard<'_, Core> {
        self.core.lock()
    }

    #[inline(always)]
    pub(super) fn try_lock(&self) -> Option<Guard<'_, Core>> {
        self.core.try_lock()
    }

    #[inline(always)]
    pub(super) fn lock_if_idle(&self) -> Option<Guard<'_, Core>> {
        self.core.lock_if_idle()
    }

    pub(super) fn handovers(&self) -> u32 {
        self.core.handovers()
    }

    /// What wakes the progress thread.
    pub(super) fn progress_thread(&self) -> Option<&Arc<Wakeup>> {
        self.progress_thread.get()
    }

    /// Runs `call` while no poll is under way.
    #[inline]
    pub(crate) fn between_polls<R>(&self, call: impl FnOnce() -> R) -> R {
        let _core = self.core.lock();
        call()
    }

    /// Runs a call that may give a sleeping thread something to do.
    #[inline(always)]
    pub(crate) fn act<R>(&self, call: impl FnOnce(&mut Engine<LinkSet>) -> R) -> R {
        let result = call(&mut self.core.lock().engine);
        self.wake_waiters();
        result
    }

    /// As [`Worker::act`], with a turn of all timers, which also wakes an event loop.
    pub(crate) fn act_and_run_timers<R>(&self, call: impl FnOnce(&mut Engine<LinkSet>) -> R) -> R {
        let mut core = self.core.lock();
        let result = call(&mut core.engine);
        core.engine.hasten_link();
        core.run_timers(Instant::now());
        drop(core);
        self.wake_waiters();
        result
    }

    /// Has sleepers wake for as long as `source` is open and readable.
    pub(crate) fn wake_for(&self, source: impl AsFd) -> rustix::io::Result<()> {
        let unused = epoll::EventData::new_u64(0);
        epoll::add(
            &*self.wait_queue.poller(),
            source,
            unused,
            epoll::EventFlags::IN,
        )
    }

    /// Runs a call that starts an access to memory, after which the program owes the worker no other.
    #[inline(always)]
    pub(super) fn act_and_leave<R>(&self, call: impl FnOnce(&mut Engine<LinkSet>) -> R) -> R {
        let mut core = self.core.lock();
        let result = call(&mut core.engine);
        core.wake_sleeper_for_work();
        drop(core);
        self.wake_waiters();
        result
    }

    /// Wakes the threads that sleep in a wait, since this one may have done what they wait for.
    #[inline(always)]
    pub(crate) fn wake_waiters(&self) {
        if self.has_threads.load(Relaxed) {
            self.wait_queue.wake();
        }
    }

    /// For a caller that has started something and may now compute. If that needs further progress,
    /// and the caller makes none within a millisecond or a few, the progress thread does.
    #[inline]
    pub fn continue_in_background(&self) {
        self.core.lock().hand_to_progress_thread();
    }

    /// From now on the progress thread answers peers whenever the program does not.
    pub(crate) fn answer_in_background(&self) {
        if let Some(duty) = &mut self.core.lock().duty {
            duty.serve_peers_for_good();
        }
    }

    /// As [`Worker::continue_in_background`], for a caller that has started to send `len` bytes.
    #[inline]
    pub fn send_in_background(&self, len: usize) {
        self.core.lock().hand_over_transfer(len);
    }

    /// As [`Worker::continue_in_background`], for a caller that has started a receive with so much `room`.
    /// `from` is the peer that it names, if it names one.
    #[inline(always)]
    pub fn receive_in_background(&self, from: Option<Endpoint>, room: usize) {
        let mut core = self.core.lock();
        if !core.covers_receives() {
            core.cover_receives();
        }
        if room >= LEAST_AIDED {
            core.aid_receive(from, room);
        }
    }

    /// Moves messages and runs the completions of all owners, for a caller that loops. Returns how
    /// much happened.
    #[inline(always)]
    pub fn progress(&self, handler: impl CompletionHandler) -> usize {
        let Some(mut core) = self.core.lock_if_idle() else {
            return 0;
        };
        core.count_poll();
        // SAFETY: the engine gives up a token that the shortcut takes, and queues any other.
        let shortcut = move |token: Token, message| unsafe { token.try_complete(message, handler) };
        let mut events = core.engine.progress(shortcut);
        if events > 0 && self.has_threads() && core.engine.has_unexpected() {
            self.deference.set_may_find(true);
        }
        if core.engine.has_completions() {
            events += self.run_completions(core, handler);
        } else {
            drop(core);
        }
        if events > 0 {
            self.wake_waiters();
        }
        events
    }

    /// As [`Worker::progress`], with a turn for the tasks.
    #[inline(never)]
    pub(super) fn progress_out_of_line(&self, handler: impl CompletionHandler) -> usize {
        let events = self.progress(handler);
        match self.has_tasks.load(Relaxed) {
            true => events + self.advance_tasks(),
            false => events,
        }
    }

    #[inline(never)]
    pub(super) fn run_completions<'a>(
        &'a self,
        mut core: Guard<'a, Core>,
        handler: impl CompletionHandler,
    ) -> usize {
        let mut count = 0;
        while let Some((token, status)) = core.engine.next_completion() {
            count += 1;
            // SAFETY: the engine gives up each token once.
            unsafe {
                if !matches!(status, Status::Done(message) if token.try_complete(message, handler))
                {
                    drop(core);
                    token.complete(status);
                    core = self.core.lock();
                }
            }
        }
        count
    }
}
