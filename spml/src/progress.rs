//! Progress inside OpenSHMEM calls: in those that block, and in those that a program may poll.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use rucx::raw::{Backoff, Message, Pause, Started, Status, Worker};
use rucx_ompi::process;

use crate::counters::{self, Poller};
use crate::memory::backing;
use crate::memory::control::Control;
use crate::memory::sharing::Sharer;
use crate::sleep::Sleepers;
use crate::stall::{ANY_ROUTINE, Awaited, LONG_WAIT, Operation, StallTimer};

/// MPI's requests advance, and end, only in Open MPI's progress loop, which costs several polls of
/// the engine. It gets a turn whenever this many polls have been made.
const POLLS_PER_TURN: u32 = 128;
const POLLS_PER_YIELD: u32 = 8;
/// A store that takes longer comes from a distant core. Looking at its line less often then lets
/// it through sooner.
const EAGER_POLLS: u32 = 4;
/// Direct reads poll only now and then, so each such poll stands for several.
const POLLS_PER_READ_POLL: u32 = 32;

#[cold]
fn refuse_length(message: Message) -> ! {
    process::abort_job(format_args!(
        "the PEs of a collective disagree about its length: PE {} has sent {} bytes",
        message.envelope.source, message.len
    ))
}

pub struct Progress {
    worker: Arc<Worker>,
    /// The polls since Open MPI's last turn.
    debt: AtomicU32,
    control: &'static Control,
    /// Present if this PE offers its static data.
    sharer: Option<Sharer>,
    sleepers: Sleepers,
    stall_timeout: Duration,
}

impl Progress {
    pub fn new(
        worker: Arc<Worker>,
        sharer: Option<Sharer>,
        sleepers: Sleepers,
        stall_timeout: Duration,
    ) -> Self {
        Self {
            worker,
            debt: AtomicU32::new(0),
            control: backing::own_control(),
            sharer,
            sleepers,
            stall_timeout,
        }
    }

    #[inline(always)]
    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    pub fn sleepers(&self) -> &Sleepers {
        &self.sleepers
    }

    /// Counts a direct get or fetching atomic, any of which may be a poll.
    pub fn count_read(&self, bytes: usize) {
        if let Some(poller) = counters::count_read(bytes) {
            self.poll_after_reads(poller);
        }
    }

    pub fn poll_after_reads(&self, poller: Poller) {
        self.poll(POLLS_PER_READ_POLL);
        poller.reschedule();
    }

    /// Shares these addresses as soon as possible, in case peers come to want them.
    pub fn offer_static_data(&self, addresses: Range<usize>) {
        (self.sharer.as_ref()).inspect(|sharer| sharer.offer(addresses, &self.worker));
    }

    /// Progress for a call that does not block, and stands for `polls` polls.
    pub fn poll(&self, polls: u32) {
        self.worker.poll_without_reports();
        self.owe_ompi(polls);
    }

    /// Threads may lose each other's updates, which only delays a turn.
    #[inline(always)]
    fn owe_ompi(&self, polls: u32) {
        let debt = self.debt.load(Relaxed) + polls;
        self.debt.store(debt, Relaxed);
        if debt >= POLLS_PER_TURN {
            self.give_ompi_a_turn();
        }
    }

    /// No PE may end before all have finalized, so the loss of any one ends the job.
    #[inline(never)]
    fn give_ompi_a_turn(&self) {
        self.debt.store(0, Relaxed);
        process::progress();
        self.serve_requests();
        if let Some(loss) = self.worker.first_loss(process::shares_job) {
            process::abort_job(loss);
        }
    }

    /// Shares the static data that peers have asked for.
    #[inline(always)]
    fn serve_requests(&self) {
        if self.control.has_requests.load(Relaxed)
            && let Some(sharer) = &self.sharer
        {
            sharer.serve(&self.worker);
        }
    }

    /// Makes progress until `is_over`.
    #[inline(always)]
    pub fn wait_until(&self, awaited: impl Awaited, mut is_over: impl FnMut() -> bool) {
        let (mut backoff, mut timer) = (Backoff::default(), StallTimer::default());
        let mut polls = 0u32;
        self.serve_requests();
        while !is_over() {
            polls = polls.saturating_add(1);
            if self.worker.advance() > 0 {
                backoff = Backoff::default();
                self.owe_ompi(1);
            } else {
                if polls >= EAGER_POLLS {
                    std::hint::spin_loop();
                }
                let is_long = backoff.has_lasted(self.sleepers.unnoticed_sleep_after());
                let (mut announcement, mut has_ended) = (None, false);
                let pause = self.worker.idle(&mut backoff, || {
                    if process::has_windows()
                        || !is_long && self.sleepers.can_end_unnoticed(&awaited.trigger())
                    {
                        return false;
                    }
                    announcement = self.sleepers.announce(awaited.trigger());
                    has_ended = is_over();
                    !has_ended
                });
                drop(announcement);
                if has_ended {
                    return;
                }
                if pause != Pause::Spun && backoff.has_lasted(LONG_WAIT) {
                    timer.look(&self.worker, self.stall_timeout, &mut backoff, awaited);
                }
                self.owe_ompi(match pause {
                    Pause::Spun => 1,
                    Pause::Yielded => POLLS_PER_YIELD,
                    Pause::Slept => POLLS_PER_TURN,
                });
            }
        }
    }

    /// Waits for an operation of the engine.
    #[inline(always)]
    pub fn finish(&self, started: Started) {
        self.finish_for(ANY_ROUTINE, started);
    }

    /// As [`Progress::finish`], for a routine that leaves no frame on the stack, for a stall's report to name it by.
    #[inline(always)]
    pub fn finish_for(&self, routine: &'static str, started: Started) {
        if !matches!(started, Started::Finished(Status::Done(_))) {
            self.await_end(routine, started);
        }
    }

    /// Waits for a collective's message, which must have `len` bytes.
    pub fn finish_receive(&self, started: Started, len: usize) {
        let message = self.await_end(ANY_ROUTINE, started);
        if message.len != len {
            refuse_length(message);
        }
    }

    #[inline(never)]
    fn await_end(&self, routine: &'static str, started: Started) -> Message {
        let mut status = None;
        match started {
            Started::Finished(ended) => status = Some(ended),
            Started::Pending(request) => self.wait_until(Operation(routine), || {
                status = status.take().or_else(|| self.worker.release(request));
                status.is_some()
            }),
        }
        match status {
            Some(Status::Done(message)) => message,
            Some(Status::Failed(error)) => process::abort_job(error),
            Some(Status::Truncated(message)) => refuse_length(message),
            _ => unreachable!("nothing cancels an operation"),
        }
    }
}
