//! The process's one engine, with what every adapter needs around it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rucx::raw::collective::{Blocking, Collectives};
use rucx::raw::{
    CompletionHandler, Error, Identity, Threading, Waiter, Worker, prepare_for_peers, tick,
};
use rucx_ompi::{launcher, process};
use rucx_params::Config;

use crate::addresses::Addresses;
use crate::failures::Failures;
use crate::mpi::buffer::Buffers;
use crate::mpi::{Awaited, Directory, Explanation, MpiWait, Needs, OtherTraffic};
use crate::placement::Placement;
use crate::turns::{DEBT_PER_TURN, Turns};
use crate::wait::{Announcing, Hook, Wait};
use crate::watch::{StallTimer, Watcher};
use crate::{recorder, variables};

/// Between two looks at a loop of Open MPI's own, which sleeps for 100 µs after each.
const POLLS_PER_LOOK: u64 = 64;

pub struct Runtime {
    worker: Arc<Worker>,
    config: Config,
    addresses: Addresses,
    failures: Arc<Failures>,
    turns: Turns,
    other_traffic: OtherTraffic,
    watcher: Watcher,
    /// The coarse clock at the last look at a loop of Open MPI's own.
    looked: AtomicU64,
    placement: Placement,
    buffers: OnceLock<Buffers>,
}

impl Runtime {
    pub(crate) fn start(config: Config, threading: Threading) -> Result<Self, Error> {
        let name = process::name();
        let identity = Identity {
            name,
            label: format!(
                "rank {} on {} (pid {})",
                process::rank_of(name),
                process::host_name(),
                std::process::id()
            ),
            local_peers: process::local_peers(),
            warn: |warning| process::warn(warning),
        };
        if config.verbose > 0 {
            let version = rucx_version::TEXT;
            process::warn(format_args!(
                "version {version}, {}, tls={}",
                identity.label, config.tls
            ));
        }
        if config.verbose > 1 {
            process::warn(format_args!("{config:?}"));
        }
        let worker = Arc::new(Worker::new(&config, identity, threading)?);
        prepare_for_peers(launcher::job_size().saturating_sub(1));
        // A peer may call as soon as the address is published.
        if launcher::spans_hosts() {
            worker.listen_everywhere()?;
        }
        let failures = Arc::new(Failures::new(worker.clone()));
        Ok(Self {
            addresses: Addresses::new(config.peer_timeout),
            turns: Turns::new(failures.clone()),
            failures,
            other_traffic: OtherTraffic::default(),
            watcher: Watcher::new(Arc::new(Collectives::new(worker.clone(), &config)), &config),
            looked: AtomicU64::new(0),
            placement: Placement::default(),
            buffers: OnceLock::new(),
            worker,
            config,
        })
    }

    /// Starts this rank's part of the job's report, if one is asked for. For a component that has been chosen.
    pub fn begin_report(&self) {
        recorder::begin(&self.config, self.collectives());
    }

    #[inline(always)]
    pub fn worker(&self) -> &Arc<Worker> {
        &self.worker
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    #[inline(always)]
    pub fn failures(&self) -> &Arc<Failures> {
        &self.failures
    }

    pub fn directory(&self) -> &Directory {
        &self.watcher.directory
    }

    pub fn collectives(&self) -> &Arc<Collectives> {
        &self.watcher.collectives
    }

    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// Only for MPI's calls.
    pub fn buffers(&self) -> &Buffers {
        self.buffers
            .get_or_init(|| Buffers::of_process(&self.config))
    }

    /// How a blocking collective of MPI's with that context waits.
    #[inline(always)]
    pub fn blocking_in_collective(&self, context: u64) -> impl Blocking {
        self.blocking_in_mpi(move || Awaited::Collective { context })
    }

    /// How an MPI call waits that another process's store may end. `awaited` is asked only in a long wait.
    #[inline(always)]
    pub fn blocking_in_mpi<'a>(&'a self, awaited: impl Fn() -> Awaited<'a>) -> impl Blocking {
        InMpi(self, awaited)
    }

    /// Makes progress until `result` has one. Open MPI's other components get their turns, and a stall
    /// is reported.
    #[inline(always)]
    pub fn wait<R>(&self, wait: impl Wait, result: impl FnMut() -> Option<R>) -> R {
        let timer = StallTimer::new(&self.watcher);
        (self.worker).wait_until(Hook::new(&self.turns, timer, wait), result)
    }

    /// The wait of an MPI call. `result` is asked after anything has happened, and at least once a
    /// turn. `awaited` is asked only in a long wait.
    #[inline(always)]
    pub fn wait_in_mpi<'a, R>(
        &'a self,
        handler: impl CompletionHandler,
        needs: Needs,
        awaited: impl Fn() -> Awaited<'a>,
        result: impl FnMut() -> Option<R>,
    ) -> R {
        let explanation = move || Explanation::new(awaited(), &self.watcher.directory);
        let (worker, traffic) = (&self.worker, &self.other_traffic);
        self.wait(
            MpiWait::new(worker, traffic, handler, needs, explanation),
            result,
        )
    }

    /// Progress for a call that does not block, and stands for `weight` polls of a wait.
    pub fn poll(&self, weight: u32) {
        self.worker.poll(());
        self.watcher.note_move();
        self.turns.owe(weight);
        if self.turns.is_due() {
            self.turns.take();
        }
    }

    /// One poll for an MPI call that does not block and has found no result. `result` is asked if
    /// anything may have happened, and `awaited` now and then.
    #[inline(always)]
    pub fn poll_in_mpi<'a, R>(
        &'a self,
        handler: impl CompletionHandler,
        needs: Needs,
        awaited: impl FnOnce() -> Awaited<'a>,
        mut result: impl FnMut() -> Option<R>,
    ) -> Option<R> {
        if needs == Needs::Engine && self.worker.glance() {
            return None;
        }
        let has_been_away = self.worker.catch_up();
        let has_events = self.worker.poll_again(handler) > 0;
        let is_urgent = needs == Needs::OpenMpi || self.other_traffic.was_possible();
        let glances = if is_urgent {
            0
        } else {
            self.worker.allow_glances()
        };
        self.watcher.count_fruitless(1 + glances);
        if has_events {
            self.watcher.note_move();
        } else if has_been_away {
            let explanation = Explanation::new(awaited(), self.directory());
            self.watcher.attend_to_poller(false, &explanation);
        }
        self.turns.owe(match is_urgent || has_been_away {
            true => DEBT_PER_TURN,
            false => 1 + glances,
        });
        // Whatever has happened in vain for this call may have been for one of Open MPI's components.
        if !self.turns.is_due() {
            if !has_events {
                return None;
            } else if let Some(result) = result() {
                return Some(result);
            }
        }
        self.turns.take();
        self.other_traffic.note_turn();
        result()
    }

    /// The PML's part in Open MPI's progress loop. Returns what that loop should count as events.
    #[inline(always)]
    pub fn poll_for_open_mpi(&self, handler: impl CompletionHandler) -> usize {
        let events = self.worker.poll(handler);
        if events > 0 {
            self.turns.note_events();
            self.watcher.note_move();
        } else if !self.turns.is_under_way()
            && (self.watcher.count_fruitless(1)).is_multiple_of(POLLS_PER_LOOK)
        {
            self.look_at_open_mpi();
        }
        // With nothing to count, the loop may yield, even after it has ended what rucx's call waits for.
        events.max(self.turns.is_under_way().into())
    }

    #[cold]
    #[inline(never)]
    fn look_at_open_mpi(&self) {
        let tick = tick();
        if self.looked.swap(tick, Relaxed) != tick {
            let explanation = Explanation::new(Awaited::OpenMpi, self.directory());
            self.watcher.attend_to_poller(true, &explanation);
        }
    }

    pub(crate) fn close(&self) {
        let waiter = Waiter::new();
        // SAFETY: this returns only once the operation has ended.
        let started = self.worker.close(Some(unsafe { waiter.token() }));
        if started.finished().is_none() {
            self.wait_in_mpi((), Needs::Engine, || Awaited::Drain, || waiter.take());
        }
        // Operations that had ended already may still await their completions, which release them.
        self.worker.progress(());
    }
}

struct InMpi<'a, F>(&'a Runtime, F);

impl<'a, F: Fn() -> Awaited<'a>> Blocking for InMpi<'a, F> {
    #[inline(never)]
    fn poll(&self, calls: u32) {
        self.0.poll(calls);
    }

    #[inline(never)]
    fn wait(&self, announce: &dyn Fn(), is_over: &mut dyn FnMut() -> bool) {
        let &Self(runtime, ref awaited) = self;
        let explanation = move || Explanation::new(awaited(), runtime.directory());
        let wait = MpiWait::new(
            &runtime.worker,
            &runtime.other_traffic,
            (),
            Needs::Engine,
            explanation,
        );
        runtime.watcher.note_move();
        runtime.wait(Announcing(wait, announce), || is_over().then_some(()));
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        recorder::end(&self.worker);
        variables::retire(&self.worker.stats());
        if self.config.verbose > 0 {
            self.worker.describe_routes().iter().for_each(process::warn);
        }
        if self.config.stats {
            for line in self
                .worker
                .stats()
                .lines()
                .into_iter()
                .chain(self.collectives().statistics())
            {
                process::print(format_args!(" stats: {line}"));
            }
            for line in self.worker.describe_choices() {
                process::print(format_args!(" stats: chose {line}"));
            }
        }
    }
}
