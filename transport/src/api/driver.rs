//! What all handles to one worker share, and how a blocking call runs its operation.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use rucx_params::Config;

use super::buffer::Loan;
use super::chores::Chores;
use super::outcome::result_of;
use super::slot::Slots;
use super::tether::{Tethered, Tethers};
use super::{Error, Outcome, Sink, Source};
use crate::datatype::BlockMut;
use crate::types::completion::{CompletionHandler, Started, Status, Token, Waiter};
use crate::types::error::Error as Cause;
use crate::worker::{IdleHook, Scope, Worker, WorkerFd};

/// How long a worker that is dropped tries to finish its sends.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Driver {
    pub core: Arc<Worker>,
    /// Of all accesses to remote regions.
    pub scope: Arc<Scope>,
    pub config: Config,
    pub fd: Arc<WorkerFd>,
    pub chores: Chores<Self>,
    /// Those of its requests.
    tethers: Tethers<Self>,
    /// The program has asked for the end of a wait.
    pub is_woken: AtomicBool,
    /// Tells this worker's active messages apart.
    pub next_number: AtomicU64,
    /// Those that have a task for this worker.
    #[cfg(feature = "tokio")]
    pub runtimes: parking_lot::Mutex<Vec<tokio::runtime::Id>>,
    /// It is set before a call that locks the engine, and read after one, which orders the two.
    is_closed: AtomicBool,
}

impl Tethered for Driver {
    #[inline(always)]
    fn tethers(&self) -> &Tethers<Self> {
        &self.tethers
    }
}

/// Lives while the engine has a borrowed buffer, which unwinding would free.
struct Borrowing;

impl Drop for Borrowing {
    fn drop(&mut self) {
        eprintln!("rucx: a panic reached a blocking call whose buffer is still in use");
        std::process::abort();
    }
}

/// Does the chores of a wait. `round` notes that the wait has done more than spin, and whether its last poll
/// found anything.
struct Rounds<'a> {
    driver: &'a Arc<Driver>,
    round: Option<&'a Cell<Option<bool>>>,
}

impl IdleHook for Rounds<'_> {
    type Announcement = ();

    #[inline(always)]
    fn handler(&self) -> impl CompletionHandler {
        Slots
    }

    #[inline(always)]
    fn after_poll(&mut self, events: usize) {
        let has_moved = self.driver.chores.run(self.driver) || events > 0;
        (self.round).inspect(|round| round.set(has_moved.then_some(true)));
    }

    fn after_rest(&mut self, has_slept: bool) {
        match has_slept {
            true => self.driver.chores.note_sleep(),
            false => self.driver.chores.note_pause(),
        }
        let has_moved = self.driver.chores.run(self.driver);
        (self.round).inspect(|round| round.set(round.get().max(Some(has_moved))));
    }

    fn before_sleep(&mut self, _: Duration) -> Option<()> {
        Some(())
    }
}

pub(super) fn warn(warning: &str) {
    eprintln!("rucx: {warning}");
}

pub(super) fn closed() -> Status {
    Status::failed(&Cause::WorkerClosed)
}

impl Driver {
    pub fn new(core: Worker, config: Config) -> Result<Arc<Self>, Error> {
        let core = Arc::new(core);
        Ok(Arc::new(Self {
            scope: Scope::new(&core),
            fd: Arc::new(WorkerFd::new(&core).map_err(Error::of)?),
            core,
            config,
            chores: Chores::new(),
            tethers: Tethers::default(),
            is_woken: AtomicBool::new(false),
            next_number: AtomicU64::new(0),
            #[cfg(feature = "tokio")]
            runtimes: Default::default(),
            is_closed: AtomicBool::new(false),
        }))
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        !self.is_closed.load(Relaxed)
    }

    pub fn check_open(&self) -> Result<(), Error> {
        self.is_open()
            .then_some(())
            .ok_or_else(|| Error::of(Cause::WorkerClosed))
    }

    /// Follows each call that may have left work for a later progress.
    #[inline(always)]
    pub fn after_call(&self) {
        if !self.is_open() {
            // Another thread has closed the worker meanwhile.
            self.core.act(|engine| engine.cancel_waiting());
        }
        self.fd.wake_if_armed();
    }

    /// Returns whether anything happened.
    #[inline]
    pub fn progress(self: &Arc<Self>) -> bool {
        if self.core.catch_up() {
            self.chores.note_pause();
        }
        (self.core.poll_in_loop(Slots) > 0) | self.chores.run(self)
    }

    /// Prepares a sleep on the descriptor, unless there is work.
    pub fn arm(&self) -> bool {
        let is_quiet = self.fd.arm(&self.core);
        self.chores.note_sleep();
        is_quiet && !self.chores.iter().any(|chore| chore.is_waiting(self))
    }

    /// Makes progress until `result` has one.
    #[inline(always)]
    pub fn wait_until<R>(self: &Arc<Self>, result: impl FnMut() -> Option<R>) -> R {
        let (driver, round) = (self, None);
        self.core.wait_until(Rounds { driver, round }, result)
    }

    /// As that, for up to about `timeout`, and for a `result` that is too slow to ask for between spins. It is told
    /// whether anything has just happened. There is at least one poll.
    pub fn wait_for<R>(
        self: &Arc<Self>,
        timeout: Duration,
        mut result: impl FnMut(bool) -> Option<R>,
    ) -> Option<R> {
        let (driver, round, mut since) = (self, Cell::new(None), None);
        let hook = Rounds {
            driver,
            round: Some(&round),
        };
        self.core.wait_until(hook, || {
            let found = result(round.take()?);
            (found.is_some() || since.get_or_insert_with(Instant::now).elapsed() >= timeout)
                .then_some(found)
        })
    }

    /// As that, for a `result` that may be there already.
    pub fn watch_for<R>(
        self: &Arc<Self>,
        timeout: Duration,
        mut result: impl FnMut() -> Option<R>,
    ) -> Option<R> {
        result().or_else(|| self.wait_for(timeout, |_| result()))
    }

    /// Runs an operation to its end. `start` gives it the token, and returns its status if it has
    /// ended at once.
    #[inline(always)]
    fn run(
        self: &Arc<Self>,
        start: impl FnOnce(Token) -> Option<Status>,
    ) -> Result<Outcome, Error> {
        if !self.is_open() {
            return result_of(closed());
        }
        let (waiter, borrowing) = (Waiter::new(), Borrowing);
        // SAFETY: this returns only once the operation has ended, and `borrowing` stops any unwinding.
        let at_once = start(unsafe { waiter.token() });
        self.after_call();
        let status = at_once.unwrap_or_else(|| self.wait_until(|| waiter.take()));
        std::mem::forget(borrowing);
        result_of(status)
    }

    /// `start` gives the loan to an operation that only reads it, and to nothing else.
    #[inline(always)]
    pub fn run_from(
        self: &Arc<Self>,
        source: &(impl Source + ?Sized),
        start: impl FnOnce(Loan, Token) -> Option<Status>,
    ) -> Result<Outcome, Error> {
        // SAFETY: the borrow lasts until the operation has ended.
        let loan = unsafe { Loan::of_source(source) };
        self.run(|token| start(loan, token))
    }

    /// `start` gives the loan to an operation, and to nothing else.
    #[inline(always)]
    pub fn run_into(
        self: &Arc<Self>,
        sink: &mut (impl Sink + ?Sized),
        start: impl FnOnce(Loan<BlockMut>, Token) -> Option<Status>,
    ) -> Result<Outcome, Error> {
        // SAFETY: the borrow lasts until the operation has ended.
        let loan = unsafe { Loan::of_sink(sink) };
        self.run(|token| start(loan, token))
    }

    /// `attempt` copies the loan out and returns what it has done, or leaves it alone.
    #[inline(always)]
    pub fn try_from(
        &self,
        source: &(impl Source + ?Sized),
        attempt: impl FnOnce(Loan) -> Option<Status>,
    ) -> Option<Status> {
        // SAFETY: the loan is not used after the call.
        let loan = unsafe { Loan::of_source(source) };
        let status = self.is_open().then(|| attempt(loan))??;
        self.after_call();
        Some(status)
    }

    /// As [`Driver::try_from`], for an `attempt` that fills the loan.
    #[inline(always)]
    pub fn try_filling(
        &self,
        sink: &mut (impl Sink + ?Sized),
        attempt: impl FnOnce(Loan<BlockMut>) -> Option<Status>,
    ) -> Option<Status> {
        // SAFETY: the loan is not used after the call.
        let loan = unsafe { Loan::of_sink(sink) };
        let status = self.is_open().then(|| attempt(loan))??;
        self.after_call();
        Some(status)
    }

    /// Starts to close the worker, unless another call has.
    pub fn close(&self, token: Option<Token>) -> Started {
        if self.is_closed.swap(true, Relaxed) {
            return Started::Finished(closed());
        }
        self.chores.iter().for_each(|chore| chore.close());
        self.core.act(|engine| {
            engine.cancel_waiting();
            engine.close(token)
        })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.close(None);
        let deadline = Instant::now() + LINGER;
        self.core.wait_until((), || {
            (self.core.act(|engine| engine.has_closed()) || Instant::now() >= deadline)
                .then_some(())
        });
        if self.config.verbose > 0 {
            (self.core.describe_routes().iter()).for_each(|route| warn(route));
        }
        self.core.act(|engine| {
            engine.bid_farewell_to_all();
            engine.abandon();
        });
        self.core.poll(());
        if self.config.stats {
            (self.core.stats().lines().iter()).for_each(|line| eprintln!("rucx stats: {line}"));
        }
    }
}
