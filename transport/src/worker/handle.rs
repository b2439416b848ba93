//! A worker: its lock, and how its callers poll and wait.

use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rucx_params::{Config, LinkKind};
use rustix::time::{ClockId, clock_gettime};

use super::backoff::{Backoff, CoreLoad};
use super::core::Core;
use super::idle_hook::IdleHook;
use super::wait_queue::WaitQueue;
use super::wakeup::Wakeup;
use crate::link::{FULL_ROUND, Link, LinkSet};
use crate::memory::{FdServer, SharedFd};
use crate::proto::{Engine, LEAST_AIDED, Options, Tuning};
use crate::sys::lock::{Guard, ModeLock, Threading};
use crate::sys::{bias, random};
use crate::types::address::Address;
use crate::types::completion::{CompletionHandler, Status, Token};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// Fruitless polls between two yields, by a caller that cannot block. The least is for a shared core, where
/// the caller may be spinning for a peer that needs it. It doubles whenever a yield finds no other taker.
const POLLS_PER_YIELD: RangeInclusive<u32> = 4..=2048;
/// The least for a poll that may be part of another's wait loop, which yields by itself.
const LEAST_POLLS_IN_LOOP: u32 = 16;

/// So many full rounds in a row that end nothing end a poll, although a peer keeps sending.
const MAX_BARREN_ROUNDS: u32 = 32;

/// The coarse clock, which moves every few milliseconds and costs a few loads.
#[inline(always)]
fn tick() -> u64 {
    let time = clock_gettime(ClockId::MonotonicCoarse);
    (time.tv_sec as u64) << 32 | time.tv_nsec as u64
}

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
    wait_queue: WaitQueue,
    /// What wakes it.
    progress_thread: OnceLock<Arc<Wakeup>>,
    fd_server: FdServer,
    /// What waits and polls have each found of the core.
    load: CoreLoad,
    load_in_polls: CoreLoad,
    may_sleep: bool,
    /// The coarse clock at the last [`Worker::poll`].
    last_tick: AtomicU64,
    fruitless_polls: AtomicU32,
    polls_per_yield: AtomicU32,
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
        let wait_queue = WaitQueue::new()?;
        let links = LinkSet::open(
            config,
            &mut address,
            identity.local_peers,
            config.single_copy && !options.forbids_cross_memory_attach,
            wait_queue.poller(),
        )?;
        let engine = Engine::new(links, config, Tuning::new(config), options);
        Ok(Self {
            core: ModeLock::new(threading, Core::new(engine, identity.warn)),
            has_threads: AtomicBool::new(threading.is_concurrent()),
            wait_queue,
            progress_thread: OnceLock::new(),
            fd_server: FdServer::default(),
            load: CoreLoad::default(),
            load_in_polls: CoreLoad::default(),
            may_sleep: config.sleep,
            last_tick: AtomicU64::new(0),
            fruitless_polls: AtomicU32::new(0),
            polls_per_yield: AtomicU32::new(*POLLS_PER_YIELD.start()),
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

    /// From here on a datagram on this nonblocking socket wakes the threads that sleep in
    /// [`Worker::wait_until`].
    pub fn wake_on(&self, socket: Arc<dyn AsFd + Send + Sync>) {
        self.wait_queue.wake_on(socket);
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

    #[inline(always)]
    pub(super) fn lock(&self) -> Guard<'_, Core> {
        self.core.lock()
    }

    #[inline(always)]
    pub(super) fn try_lock(&self) -> Option<Guard<'_, Core>> {
        self.core.try_lock()
    }

    /// Runs a call that may give a sleeping thread something to do.
    #[inline(always)]
    pub(crate) fn act<R>(&self, call: impl FnOnce(&mut Engine<LinkSet>) -> R) -> R {
        let result = call(&mut self.core.lock().engine);
        self.wake_waiters();
        result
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
    pub(super) fn wake_waiters(&self) {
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

    #[inline(never)]
    fn run_completions<'a>(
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

    /// As [`Worker::progress`], for a caller that may have been away for long, or may be
    /// polling in a loop of its own. It never sleeps, but yields a core that others need.
    pub fn poll(&self, handler: impl CompletionHandler) -> usize {
        self.catch_up();
        self.poll_and_yield(handler, LEAST_POLLS_IN_LOOP)
    }

    /// The first half of [`Worker::poll`]: runs the timers if the coarse clock has moved since the last
    /// such call, and returns whether it has.
    #[inline(always)]
    pub fn catch_up(&self) -> bool {
        let tick = tick();
        let has_moved = self.last_tick.load(Relaxed) != tick;
        if has_moved {
            self.begin_tick(tick);
        }
        has_moved
    }

    #[cold]
    fn begin_tick(&self, tick: u64) {
        self.last_tick.store(tick, Relaxed);
        self.core.lock().begin_tick(Instant::now());
        // That may have begun to open a lane.
        self.continue_in_background();
        self.fruitless_polls.store(0, Relaxed);
    }

    /// The second half of [`Worker::poll`], for a caller that has no other way to yield.
    #[inline(always)]
    pub fn poll_again(&self, handler: impl CompletionHandler) -> usize {
        self.poll_and_yield(handler, 0)
    }

    /// It yields after no fewer than `least` fruitless polls.
    #[inline(always)]
    fn poll_and_yield(&self, handler: impl CompletionHandler, least: u32) -> usize {
        if let events @ 1.. = self.progress_out_of_line(handler) {
            self.fruitless_polls.store(0, Relaxed);
            return events + self.finish_poll(events, handler);
        }
        let fruitless = self.fruitless_polls.load(Relaxed) + 1;
        self.fruitless_polls.store(fruitless, Relaxed);
        if fruitless >= self.polls_per_yield.load(Relaxed).max(least) {
            self.yield_in_poll();
        }
        0
    }

    /// After a poll, lets [glances](Worker::glance) stand in for the next few. Returns how many.
    #[inline]
    pub fn allow_glances(&self) -> u32 {
        let glances = match self.core.lock_if_idle() {
            Some(mut core) => core.allow_glances(self.polls_per_yield.load(Relaxed) - 1),
            None => 0,
        };
        (self.fruitless_polls).store(self.fruitless_polls.load(Relaxed) + glances, Relaxed);
        glances
    }

    /// True if that is allowed, and a few loads show that a poll would do nothing.
    #[inline(always)]
    pub fn glance(&self) -> bool {
        match self.core.lock_if_idle() {
            Some(mut core) => core.glance(|| self.is_within_tick()),
            None => false,
        }
    }

    /// As [`Worker::glance`], and no probe would find anything either.
    #[inline(always)]
    pub fn glance_for_messages(&self) -> bool {
        match self.core.lock_if_idle() {
            Some(mut core) => {
                !core.engine.has_unexpected() && core.glance(|| self.is_within_tick())
            }
            None => false,
        }
    }

    #[inline(always)]
    fn is_within_tick(&self) -> bool {
        tick() == self.last_tick.load(Relaxed)
    }

    #[cold]
    fn yield_in_poll(&self) {
        self.fruitless_polls.store(0, Relaxed);
        self.load.note_polling_thread();
        if !self.load_in_polls.yield_untimed() {
            self.load_in_polls.yield_now(Instant::now());
        }
        let polls = match self.load_in_polls.is_shared() {
            true => *POLLS_PER_YIELD.start(),
            false => (2 * self.polls_per_yield.load(Relaxed)).min(*POLLS_PER_YIELD.end()),
        };
        self.polls_per_yield.store(polls, Relaxed);
    }

    /// A round of progress takes only so many frames from each peer. This adds rounds to one in which
    /// `events` have happened, for as long as they are full and something is awaited.
    #[inline(never)]
    fn finish_poll(&self, events: usize, handler: impl CompletionHandler) -> usize {
        let (mut last, mut total) = (events, 0);
        let (mut fewest, mut barren_rounds) = (usize::MAX, 0);
        while last >= FULL_ROUND {
            let awaited = self.core.lock().engine.awaited();
            barren_rounds = if awaited < fewest {
                0
            } else {
                barren_rounds + 1
            };
            fewest = fewest.min(awaited);
            if awaited == 0 || barren_rounds == MAX_BARREN_ROUNDS {
                break;
            }
            last = self.progress_out_of_line(handler);
            total += last;
        }
        self.continue_in_background();
        total
    }

    /// Makes progress until `result` has one: it spins, then yields, then takes short sleeps.
    ///
    /// It is inlined so that the hook stays in registers. The poll and all that is slow are not.
    #[inline(always)]
    pub fn wait_until<R>(
        &self,
        mut hook: impl IdleHook,
        mut result: impl FnMut() -> Option<R>,
    ) -> R {
        let (mut backoff, mut has_moved) = (Backoff::default(), false);
        loop {
            if let Some(result) = result() {
                return result;
            }
            if has_moved {
                backoff = Backoff::default();
            }
            has_moved = loop {
                if let Some(has_moved) = hook.take_turn(|| backoff.idle_time()) {
                    break has_moved;
                }
                let events = self.progress_out_of_line(hook.handler());
                hook.after_poll(events);
                if events > 0 {
                    break true;
                }
                if backoff.spin(&self.load) {
                    // A tighter loop would snatch a line back from its writer, and hog the lock.
                    std::hint::spin_loop();
                } else if let Some(nap) = self.yield_unless_sleepy(&mut backoff) {
                    if let Some(_announcement) = hook.before_sleep(backoff.idle_time()) {
                        if let Some(result) = result() {
                            return result;
                        }
                        let is_woken = self.sleep(nap);
                        hook.after_rest(true);
                        // Someone is then at work, and waking this thread each time would be slow.
                        break is_woken;
                    }
                    self.load.yield_now(Instant::now());
                    hook.after_rest(false);
                } else {
                    hook.after_rest(false);
                }
                if hook.is_watchful() {
                    break false;
                }
            };
        }
    }

    #[inline(never)]
    fn progress_out_of_line(&self, handler: impl CompletionHandler) -> usize {
        self.progress(handler)
    }

    /// Yields the core, or returns for how long the thread should sleep instead.
    #[inline(never)]
    fn yield_unless_sleepy(&self, backoff: &mut Backoff) -> Option<Duration> {
        if let Some(wakeup) = self.progress_thread.get().filter(|it| it.is_on_duty()) {
            backoff.keep_polling_for(wakeup);
        }
        if self.load.yield_untimed() {
            return None;
        }
        let now = Instant::now();
        if let Some(mut core) = self.core.lock_if_idle() {
            core.engine.set_core_shared(self.load.is_crowded());
            core.run_timers(now);
        }
        match backoff.nap(now, &self.load) {
            Some(nap) if self.may_sleep => return Some(nap),
            _ => self.load.yield_now(Instant::now()),
        }
        None
    }

    /// Returns whether another thread or a datagram has cut the sleep short.
    #[inline(never)]
    fn sleep(&self, nap: Duration) -> bool {
        self.wait_queue.sleep(nap, |sleep| {
            let is_quiet = {
                let engine = &mut self.core.lock().engine;
                engine.link().request_wakeup() && !engine.has_completions()
            };
            if is_quiet {
                sleep();
            }
            self.core.lock().end_sleep();
        })
    }
}
