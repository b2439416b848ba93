//! Calls that all members of a group make in the same order. They run in that order too.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use super::call::{Call, Routine, Shape};
use super::failure::Failure;
use super::party::Party;
use super::runner::{Exchange, Poll, Runner};
use super::short::Short;
use super::wire::Wire;
use crate::datatype::Array;
use crate::types::completion::Token;
use crate::worker::{Driver, Port, Task};

/// Calls on the board need no poll, but the program's other requests do. So one in so many makes one.
const CALLS_PER_POLL: u64 = 64;

/// How an adapter's blocking call passes the time.
pub trait Blocking {
    /// One poll, which stands for so many calls.
    fn poll(&self, calls: u32);

    /// Makes progress until `is_over`, which a store from another process may bring about. `announce` comes
    /// before each sleep.
    fn wait(&self, announce: &dyn Fn(), is_over: &mut dyn FnMut() -> bool);
}

/// A call that does not block, and how it has ended.
pub struct Job {
    pub call: Call,
    pub failure: Option<Box<Failure>>,
}

#[derive(Clone, Copy)]
struct Started(NonNull<Job>, Token);

/// It belongs to the oldest open job, and if none is open to whoever makes the next call.
struct Turn {
    runner: Runner,
    job: Option<Started>,
}

pub struct Sequence {
    party: Party,
    /// The jobs that have been started and have not ended. Only the program's calls raise it.
    open: AtomicUsize,
    turn: ManuallyDrop<UnsafeCell<Turn>>,
    /// All open jobs but the oldest.
    queue: Mutex<VecDeque<Started>>,
    /// Whether regular calls need no messages, as of the last job's start.
    is_all_on_board: AtomicBool,
}

// SAFETY: the program's calls on one sequence do not overlap, and `open` hands the turn from one thread to the next.
unsafe impl Sync for Sequence {}
// SAFETY: a job is lent to the sequence, whichever thread holds that.
unsafe impl Send for Sequence {}

impl Sequence {
    pub fn new(party: Party) -> Self {
        let (runner, job) = (Runner::new(&party), None);
        Self {
            party,
            open: AtomicUsize::new(0),
            turn: ManuallyDrop::new(UnsafeCell::new(Turn { runner, job })),
            queue: Mutex::default(),
            is_all_on_board: AtomicBool::new(false),
        }
    }

    #[inline(always)]
    pub fn party(&self) -> &Party {
        &self.party
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        // Pairs with the Release in `Sequence::serve`: whoever sees no job sees the runner as the last one left it.
        self.open.load(Acquire) == 0
    }

    /// # Safety
    /// The caller has the turn, and uses no other reference to it meanwhile.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the turn is exclusive")]
    unsafe fn runner(&self) -> &mut Runner {
        // SAFETY: as the caller promises.
        unsafe { &mut (*self.turn.get()).runner }
    }

    /// Makes a call by the shortest path, if it can. Otherwise the caller must pass the same one to [`Sequence::run`]
    /// or [`Sequence::start`]. Unless it `may_block`, it takes no longer than starting and ending a job would.
    /// `poll` is as [`Blocking::poll`].
    ///
    /// # Safety
    /// As for those.
    #[inline(always)]
    pub unsafe fn try_short(&self, short: Short, may_block: bool, poll: impl FnOnce(u32)) -> bool {
        // SAFETY: with no job open this call has the turn.
        unsafe {
            let is_done = self.is_idle() && self.runner().try_short(&self.party, short, may_block);
            if is_done {
                self.poll_if_due(poll);
            }
            is_done
        }
    }

    /// # Safety
    /// The caller has the turn, and its call has ended.
    #[inline(always)]
    unsafe fn poll_if_due(&self, poll: impl FnOnce(u32)) {
        // SAFETY: as the caller promises.
        let runner = unsafe { self.runner() };
        if runner.all_calls().is_multiple_of(CALLS_PER_POLL) {
            runner.listen(&self.party);
            poll(CALLS_PER_POLL as u32);
        }
    }

    /// Blocks until this member's part has ended.
    ///
    /// # Safety
    /// No job is open, and no other call overlaps it. The input is readable, the output is writable, and
    /// nobody else writes either.
    #[inline(always)]
    pub unsafe fn run(&self, call: &Call, blocking: &impl Blocking) -> Result<(), Box<Failure>> {
        let (party, mut worker) = (&self.party, &*self.party.common.worker);
        // SAFETY: with no job open this call has the turn, and it returns only once the call has ended.
        unsafe {
            self.runner().begin(party, call.into());
            self.runner().skip_short_post();
            let result = loop {
                if let Poll::Ended(result) = self.runner().advance(party, &mut worker) {
                    break result;
                }
                let runner = &*self.runner();
                let is_unblocked = match runner.waits_for_board() {
                    true => worker.wait_briefly(true, || false, || runner.is_unblocked()),
                    false => {
                        worker.poll_briefly(|| runner.has_its_messages() || runner.is_unblocked())
                    }
                };
                if !is_unblocked {
                    break self.wait(blocking);
                }
            };
            self.poll_if_due(|calls| blocking.poll(calls));
            result
        }
    }

    /// As [`Sequence::run`], for a pairwise routine with that root. `start` starts at most `most` messages.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub unsafe fn exchange(
        &self,
        (routine, root): (Routine, usize),
        most: usize,
        start: impl FnOnce(&mut Exchange),
        blocking: &impl Blocking,
    ) -> Result<(), Box<Failure>> {
        let call = Call::new(Shape::new(routine, root, 0), Array::EMPTY, Array::EMPTY);
        // SAFETY: with no job open this call has the turn, and it returns only once the call has ended.
        unsafe {
            let started = (self.runner()).begin_exchange(&self.party, (&call).into(), most, start);
            if !self.runner().is_exchange_over(started) {
                (self.party.common.worker).poll_briefly(|| self.runner().is_exchange_over(started));
            }
            let mut result = Ok(());
            if !self.runner().end_exchange(&self.party) {
                self.runner().hand_over_exchange(started);
                result = self.wait(blocking);
            }
            self.poll_if_due(|calls| blocking.poll(calls));
            result
        }
    }

    /// Each step begins a new wait, so that a long call neither sleeps nor counts as stalled.
    ///
    /// # Safety
    /// The caller has the turn, and has begun a call.
    #[inline(never)]
    unsafe fn wait(&self, blocking: &impl Blocking) -> Result<(), Box<Failure>> {
        let (party, mut worker) = (&self.party, &*self.party.common.worker);
        // SAFETY: as the caller promises. The two closures never run at once.
        unsafe {
            loop {
                let mut poll = Poll::Stuck;
                blocking.wait(&|| self.runner().announce_sleep(), &mut || {
                    poll = self.runner().advance(party, &mut worker);
                    !matches!(poll, Poll::Stuck)
                });
                if let Poll::Ended(result) = poll {
                    return result;
                }
            }
        }
    }

    /// Returns true if the job has ended at once. Otherwise polls and the progress thread take it to its end, and
    /// then complete the token. It never waits.
    ///
    /// # Safety
    /// As for [`Sequence::run`] until the job has ended, but that others may be open. Till then the job and the sequence stay in place, and
    /// nobody else uses the job.
    #[inline(always)]
    pub unsafe fn start(&self, job: NonNull<Job>, token: Token) -> bool {
        // SAFETY: as the caller promises, and the job has the turn unless it is queued.
        unsafe {
            if self.is_idle() {
                self.open.store(1, Relaxed);
            } else if self.enqueue(Started(job, token)) {
                return false;
            }
            let (party, mut worker) = (&self.party, &*self.party.common.worker);
            let runner = self.runner();
            if runner.all_calls() % CALLS_PER_POLL == CALLS_PER_POLL - 1 {
                runner.listen(party);
            }
            runner.begin(party, NonNull::from(&job.as_ref().call));
            runner.skip_short_post();
            if let Poll::Ended(result) = runner.advance(party, &mut worker) {
                (*job.as_ptr()).failure = result.err();
                self.open.store(0, Relaxed);
                return true;
            }
            if runner.may_send() {
                self.look_up(runner.peers(party));
            }
            (self.is_all_on_board).store(
                runner.has_board() && !party.layout.has_two_levels(),
                Relaxed,
            );
            (*self.turn.get()).job = Some(Started(job, token));
            worker.add_task(self);
        }
        false
    }

    /// Returns false if the earlier jobs have all ended meanwhile, so that this one has the turn.
    ///
    /// # Safety
    /// As for [`Sequence::start`].
    #[inline(never)]
    unsafe fn enqueue(&self, started: Started) -> bool {
        // SAFETY: as the caller promises.
        let call = unsafe { &started.0.as_ref().call };
        let is_on_board =
            self.is_all_on_board.load(Relaxed) && !call.shape.signature.routine.is_pairwise();
        if !is_on_board && call.contradiction.is_none() {
            self.look_up(Runner::likely_peers(&self.party, call));
        }
        let mut queue = self.queue.lock();
        let is_queued = self.open.fetch_add(1, AcqRel) > 0;
        if is_queued {
            queue.push_back(started);
        }
        is_queued
    }

    /// The progress thread cannot. The message itself meets a failure again.
    #[inline(never)]
    fn look_up(&self, ranks: Vec<usize>) {
        ranks
            .into_iter()
            .for_each(|rank| _ = self.party.members.endpoint(rank));
    }

    /// Advances the open jobs in turn. Returns whether any is left, and whether anything has moved.
    ///
    /// # Safety
    /// The caller has the turn, which is a job's.
    #[inline(always)]
    unsafe fn serve<W: Wire>(&self, wire: &mut W, mut end: impl FnMut(Token)) -> (bool, bool) {
        // SAFETY: as the caller promises, until `open` falls to 0. A job's starter has lent it.
        unsafe {
            loop {
                let turn = &mut *self.turn.get();
                let result = match turn.runner.advance(&self.party, wire) {
                    Poll::Ended(result) => result,
                    poll => return (true, matches!(poll, Poll::Moved)),
                };
                let Started(job, token) = turn.job.take().expect("a job is open");
                (*job.as_ptr()).failure = result.err();
                end(token);
                // Pairs with the Acquire in `is_idle` and `enqueue`.
                if self.open.fetch_sub(1, AcqRel) == 1 {
                    return (false, true);
                }
                let next = self
                    .queue
                    .lock()
                    .pop_front()
                    .expect("it was queued under the lock");
                turn.job = Some(next);
                turn.runner
                    .begin(&self.party, NonNull::from(&next.0.as_ref().call));
            }
        }
    }
}

/// A job is open only if the program finalizes without waiting for it. The engine may then still write its memory.
impl Drop for Sequence {
    fn drop(&mut self) {
        match self.is_idle() {
            // SAFETY: it is not used again.
            true => unsafe { ManuallyDrop::drop(&mut self.turn) },
            false => self.party.common.worker.abandon_tasks(),
        }
    }
}

impl Task for Sequence {
    unsafe fn advance(&self, port: &mut Port) -> bool {
        let ended = |token| port.ended.push(token);
        // SAFETY: the sequence is a task while a job is open, and the worker lets one thread at a time advance it.
        let (is_open, has_moved) = unsafe {
            match &mut port.driver {
                Driver::Program => self.serve(&mut &*self.party.common.worker, ended),
                Driver::Thread(engine) => self.serve(engine, ended),
            }
        };
        port.events += usize::from(has_moved);
        is_open
    }

    unsafe fn prepare_sleep(&self) -> bool {
        // SAFETY: as for `advance`.
        let runner = unsafe { self.runner() };
        runner.announce_sleep();
        !runner.is_unblocked()
    }
}
