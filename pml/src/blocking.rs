//! Every call that blocks: the one loop that they share, and the wait family on top of it.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use rucx::raw::{Backoff, Pause, Token};
use rucx_ompi::faults::{ERR_PROC_FAILED, ERR_REVOKED};
use rucx_ompi::pml::{ERR_IN_STATUS, SUCCESS};
use rucx_ompi::process;
use rucx_ompi::request::{self, Outcome, RawStatus, Request};

use crate::Pml;
use crate::completion::Mailbox;
use crate::stall::Awaited;

/// Open MPI's other components (nonblocking collectives, windows, files) advance only in its own
/// progress loop, which costs several polls of the engine. A blocked call runs up a debt, and
/// gives them a turn whenever the debt reaches this.
const DEBT_PER_TURN: u32 = 128;
const DEBT_PER_POLL: u32 = 1;
const DEBT_PER_YIELD: u32 = 2;
/// Half the time after which a wait sleeps.
const LONG_WAIT: Duration = Duration::from_millis(1);
const ROUNDS_PER_FAILURE_SCAN: usize = 64;

#[derive(Default)]
pub struct Turns {
    /// Kept between calls, so that a run of short waits cannot starve the others.
    debt: AtomicU32,
    /// The engine has done something during such a turn.
    pub polled_events: AtomicBool,
    /// Whether other components had traffic of their own at the last turn.
    has_other_traffic: AtomicBool,
    collectives_bypass_pml: OnceLock<bool>,
}

impl Turns {
    /// Traffic that wakes no sleeper, and may wait for a turn: that of windows, or of a library of collectives.
    fn may_have_other_traffic(&self) -> bool {
        process::has_windows()
            || *self
                .collectives_bypass_pml
                .get_or_init(|| request::collectives_bypass_pml())
    }
}

/// Who ends a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Engine,
    /// Perhaps another component, which then gets a turn after every poll.
    Host,
    /// The same, and it wakes no sleeper.
    Outsider,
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
    /// least once a turn, since another thread may bring the result about. `awaited` is asked only
    /// in a long wait.
    #[inline(always)]
    pub fn block_on<'a, R>(
        &self,
        mut needs: Needs,
        awaited: impl Fn() -> Awaited<'a>,
        mut result: impl FnMut() -> Option<R>,
    ) -> R {
        let (mut backoff, mut has_looked, mut has_reported) = (Backoff::default(), false, false);
        loop {
            self.await_event(needs, &mut backoff);
            if let Some(result) = result() {
                return result;
            }
            if !backoff.has_lasted(LONG_WAIT) {
                continue;
            }
            if !std::mem::replace(&mut has_looked, true) && awaited().bypasses_pml() {
                needs = Needs::Outsider;
            }
            if let Some(timeout) = self.stall_timeout
                && backoff.has_lasted(timeout)
                && !std::mem::replace(&mut has_reported, true)
            {
                self.report_stall(timeout, awaited());
            }
        }
    }

    /// Returns once something may have changed.
    #[inline(never)]
    fn await_event(&self, needs: Needs, backoff: &mut Backoff) {
        let mut debt = self.turns.debt.load(Relaxed);
        while debt < DEBT_PER_TURN {
            debt += if needs == Needs::Engine {
                DEBT_PER_POLL
            } else {
                DEBT_PER_TURN
            };
            if self.progress() > 0 {
                *backoff = Backoff::default();
                return self.turns.debt.store(debt, Relaxed);
            }
            let may_sleep = || needs != Needs::Outsider && !self.turns.may_have_other_traffic();
            debt += match self.worker.idle(backoff, may_sleep) {
                Pause::Spun => 0,
                Pause::Yielded if !self.turns.has_other_traffic.load(Relaxed) => DEBT_PER_YIELD,
                _ => DEBT_PER_TURN,
            };
            if self.has_threads() && debt < DEBT_PER_TURN {
                return self.turns.debt.store(debt, Relaxed);
            }
        }
        self.turns.debt.store(0, Relaxed);
        self.turns.polled_events.store(false, Relaxed);
        process::progress();
        (self.turns.has_other_traffic).store(self.turns.may_have_other_traffic(), Relaxed);
        if self.turns.polled_events.load(Relaxed) {
            *backoff = Backoff::default();
        }
    }

    /// Runs an operation to its end. `start` starts it with the given token, and returns its
    /// outcome if it has ended at once.
    #[inline(always)]
    pub fn run(&self, start: impl FnOnce(Token) -> Option<Outcome>) -> Outcome {
        let mailbox = Mailbox::new();
        match start(mailbox.token()) {
            Some(outcome) => outcome,
            None => self.await_mail(&mailbox),
        }
    }

    #[inline(always)]
    pub fn await_mail(&self, mailbox: &Mailbox) -> Outcome {
        let awaited = || Awaited::Operation(mailbox.token());
        self.block_on(Needs::Engine, awaited, || mailbox.outcome())
    }

    #[inline(always)]
    pub fn wait(&self, request: Request) {
        if request.is_pending() {
            let awaited = || Awaited::Request(request);
            self.block_on(Needs::of(request), awaited, || {
                (self.is_interrupted(request) || !request.is_pending()).then_some(())
            });
        }
    }

    /// Returns when one of the active requests has ended, or if none is active. The result is the
    /// index of a request for which a failure has interrupted the wait.
    pub fn wait_any(&self, requests: &[Request]) -> Option<usize> {
        let interrupted = || {
            self.tolerance.as_ref()?;
            requests
                .iter()
                .position(|&request| self.is_interrupted(request))
        };
        let must_wait = || {
            let mut active = requests
                .iter()
                .filter(|request| request.is_active())
                .peekable();
            active.peek().is_some() && !active.any(|request| request.is_complete())
        };
        if must_wait() {
            let is_foreign = |request: &Request| request.is_pending() && !request.is_pml();
            let needs = if requests.iter().any(is_foreign) {
                Needs::Host
            } else {
                Needs::Engine
            };
            let awaited = || Awaited::Requests(requests);
            self.block_on(needs, awaited, || {
                (interrupted().is_some() || !must_wait()).then_some(())
            });
        }
        interrupted()
    }

    /// The whole of a wait for all. It stops waiting when one fails, since the others may then
    /// never end. The host's own function is not used: given a request that has already failed,
    /// it spins for ever under MPI_THREAD_MULTIPLE, and it overlooks a failed persistent request.
    ///
    /// # Safety
    /// `statuses` is null or has an element for each request.
    pub unsafe fn wait_all(&self, requests: &mut [Request], statuses: *mut RawStatus) -> c_int {
        let (mut index, mut result) = (0, SUCCESS);
        loop {
            // SAFETY: as the caller promises.
            index = unsafe { self.reap(requests, statuses, index) };
            let Some(&next) = requests.get(index) else {
                return result;
            };
            let is_interrupted = self.is_interrupted(next);
            let is_pending = next.is_pending();
            if is_pending
                && !is_interrupted
                && result == SUCCESS
                && self.wait_for_first(&requests[index..])
            {
                continue;
            }
            // SAFETY: as the caller promises.
            let code = unsafe {
                request::finish_listed(&mut requests[index], statuses, index, is_pending)
            };
            result = match (code, result) {
                // The host's collectives pass this on, and have no statuses to look into.
                (ERR_PROC_FAILED | ERR_REVOKED, _) if statuses.is_null() => code,
                (SUCCESS, _) | (_, ERR_PROC_FAILED | ERR_REVOKED) => result,
                _ => ERR_IN_STATUS,
            };
            index += 1;
        }
    }

    /// Returns true when the first request has ended or is interrupted, or false when another has failed. Failures
    /// are rare and need no haste, so the others are looked at only now and then.
    #[inline(always)]
    fn wait_for_first(&self, requests: &[Request]) -> bool {
        let has_failed = |request: &Request| {
            self.is_interrupted(*request)
                || request.is_active() && request.error().is_some_and(|code| code != SUCCESS)
        };
        let (first, mut rounds) = (requests[0], 0);
        let awaited = || Awaited::Requests(requests);
        self.block_on(Needs::of(first), awaited, || {
            if self.is_interrupted(first) || first.is_complete() {
                return Some(true);
            }
            rounds += 1;
            if rounds < ROUNDS_PER_FAILURE_SCAN.max(requests.len() / ROUNDS_PER_FAILURE_SCAN) {
                return None;
            }
            rounds = 0;
            requests.iter().any(has_failed).then_some(false)
        })
    }

    /// Finishes what is under way, such as sends whose requests were freed.
    pub fn drain(&self) {
        let mailbox = Mailbox::new();
        if (self.outcome_if_ended(self.worker.close(Some(mailbox.token())))).is_none() {
            self.block_on(Needs::Engine, || Awaited::Drain, || mailbox.outcome());
        }
        // Requests that had ended already may still await their reports, which release them.
        self.progress();
    }
}
