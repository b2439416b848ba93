//! Every call that blocks: the one loop that they share, and the wait family on top of it.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use rucx::raw::{Backoff, Pause, Started, Token};
use rucx_host::process;
use rucx_host::request::{self, Outcome, Request};

use crate::Pml;
use crate::completion::{Mailbox, Waiter};

/// Open MPI's other components (nonblocking collectives, windows, files) advance only in its own
/// progress loop, which costs several polls of the engine. A blocked call runs up a debt, and
/// gives them a turn whenever the debt reaches this.
const DEBT_PER_TURN: u32 = 128;
const DEBT_PER_POLL: u32 = 1;
const DEBT_PER_YIELD: u32 = 8;

#[derive(Default)]
pub struct Turns {
    /// Kept between calls, so that a run of short waits cannot starve the others.
    debt: AtomicU32,
    /// The engine has done something during such a turn.
    pub polled_events: AtomicBool,
}

/// Who ends a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Engine,
    /// Perhaps another component, which then gets a turn after every poll.
    Host,
}

impl Needs {
    #[inline(always)]
    fn of(request: Request) -> Self {
        if request.is_pml() {
            Self::Engine
        } else {
            Self::Host
        }
    }
}

impl Pml {
    /// Makes progress until `result` has one. It is asked after anything has happened, and at
    /// least once a turn, since another thread may bring the result about.
    #[inline(always)]
    pub fn block_on<R>(&self, needs: Needs, mut result: impl FnMut() -> Option<R>) -> R {
        let mut backoff = Backoff::default();
        loop {
            self.await_event(needs, &mut backoff);
            if let Some(result) = result() {
                return result;
            }
        }
    }

    /// Returns once something may have changed.
    #[inline(never)]
    fn await_event(&self, needs: Needs, backoff: &mut Backoff) {
        let mut debt = self.turns.debt.load(Relaxed);
        while debt < DEBT_PER_TURN {
            debt += if needs == Needs::Host {
                DEBT_PER_TURN
            } else {
                DEBT_PER_POLL
            };
            if self.progress() > 0 {
                *backoff = Backoff::default();
                return self.turns.debt.store(debt, Relaxed);
            }
            // A window's traffic wakes no sleeper, and may wait for a turn here.
            debt += match self.worker.idle(backoff, || !process::has_windows()) {
                Pause::Spun => 0,
                Pause::Yielded if !process::has_windows() => DEBT_PER_YIELD,
                _ => DEBT_PER_TURN,
            };
            if self.threading.is_concurrent() && debt < DEBT_PER_TURN {
                return self.turns.debt.store(debt, Relaxed);
            }
        }
        self.turns.debt.store(0, Relaxed);
        self.turns.polled_events.store(false, Relaxed);
        process::progress();
        if self.turns.polled_events.load(Relaxed) {
            *backoff = Backoff::default();
        }
    }

    /// Runs the operation that `start` starts with the given token to its end.
    #[inline(always)]
    pub fn run(&self, start: impl FnOnce(Token) -> Started) -> Outcome {
        let mailbox = Mailbox::new();
        match start(Waiter::Mailbox(NonNull::from(&mailbox)).token()) {
            Started::Finished(status) => self.outcome(status),
            Started::Pending(_) => self.block_on(Needs::Engine, || mailbox.outcome()),
        }
    }

    #[inline(always)]
    pub fn wait(&self, request: Request) {
        if request.is_pending() {
            self.block_on(Needs::of(request), || (!request.is_pending()).then_some(()));
        }
    }

    /// Returns when one of the active requests has ended, or if none is active.
    pub fn wait_any(&self, requests: &[Request]) {
        if request::all_pending(requests) {
            let is_foreign = |request: &Request| request.is_pending() && !request.is_pml();
            let needs = if requests.iter().any(is_foreign) {
                Needs::Host
            } else {
                Needs::Engine
            };
            self.block_on(needs, || (!request::all_pending(requests)).then_some(()));
        }
    }

    /// Returns when all have ended, or one has failed: the others may then never end.
    pub fn wait_all(&self, mut requests: &[Request]) {
        let mut failures_seen = 0;
        loop {
            requests = &requests[request::count_succeeded(requests)..];
            let Some(&first) = requests.first() else {
                return;
            };
            let failures = self.failures.failed_requests();
            if !first.is_pending() || failures != failures_seen {
                if request::any_failed(requests) {
                    return;
                }
                failures_seen = failures;
                continue;
            }
            let is_news = || !first.is_pending() || self.failures.failed_requests() != failures;
            self.block_on(Needs::of(first), || is_news().then_some(()));
        }
    }

    /// Finishes what is under way, such as sends whose requests were freed.
    pub fn drain(&self) {
        self.run(|token| self.worker.close(Some(token)));
    }
}
