//! Progress inside OpenSHMEM calls: in those that block, and in those that a program may poll.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rucx::raw::collective::Blocking;
use rucx::raw::{Error, Message, Started, Status, Token, Waiter, Worker};
use rucx_ompi::process;
use rucx_runtime::{Announcing, Attachment, Explain, Runtime, Timer, Wait, Weights};

use crate::counters::{self, Poller};
use crate::memory::backing;
use crate::memory::control::Control;
use crate::memory::sharing::Sharer;
use crate::sleep::{Announcement, Sleepers};
use crate::stall::{ANY_ROUTINE, Awaited, Explanation, Operation};

const WEIGHTS: Weights = Weights {
    poll: 1,
    fruitful_poll: 1,
    yielding: 7,
};
/// A store that takes longer comes from a distant core. Looking at its line less often then lets
/// it through sooner.
const EAGER_POLLS: u32 = 4;
/// Direct reads poll only now and then, so each such poll stands for several.
const POLLS_PER_READ_POLL: u32 = 32;

/// Ends the job over a collective's message that does not fit its receive.
#[cold]
fn refuse_length(message: Message) -> ! {
    process::abort_job(format_args!(
        "the PEs of a collective disagree about its length: PE {} has sent {} bytes",
        message.envelope.source, message.len
    ))
}

/// Why the first PE was lost.
static LOSS: OnceLock<Error> = OnceLock::new();

/// No PE may end before all have finalized, so the loss of any one ends the job. That waits for an
/// OpenSHMEM call, since MPI has rules of its own.
pub fn note_lost_peer(name: u64, cause: &Error) {
    if process::shares_job(name) {
        LOSS.get_or_init(|| cause.clone());
    }
}

pub struct Progress {
    runtime: Arc<Attachment>,
    control: &'static Control,
    /// Present if this PE offers its static data.
    sharer: Option<Sharer>,
    sleepers: Sleepers,
}

impl Progress {
    pub fn new(runtime: Arc<Attachment>, sharer: Option<Sharer>, sleepers: Sleepers) -> Self {
        Self {
            runtime,
            control: backing::own_control(),
            sharer,
            sleepers,
        }
    }

    #[inline(always)]
    pub fn worker(&self) -> &Worker {
        self.runtime.worker()
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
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
        (self.sharer.as_ref()).inspect(|sharer| sharer.offer(addresses, self.worker()));
    }

    /// Progress for a call that does not block, and stands for `polls` polls.
    pub fn poll(&self, polls: u32) {
        self.runtime.poll(polls);
        // Each time, since MPI's calls between these may take all of Open MPI's turns.
        self.after_turn();
    }

    #[inline(always)]
    fn after_turn(&self) {
        self.serve_requests();
        if let Some(loss) = LOSS.get() {
            process::abort_job(loss);
        }
    }

    /// Shares the static data that peers have asked for.
    #[inline(always)]
    fn serve_requests(&self) {
        if self.control.has_requests.load(Relaxed)
            && let Some(sharer) = &self.sharer
        {
            sharer.serve(self.worker());
        }
    }

    /// Makes progress until `is_over`.
    #[inline(always)]
    pub fn wait_until(&self, awaited: impl Awaited, mut is_over: impl FnMut() -> bool) {
        let (mut looks, _timer) = (0u32, Timer::begin(&ANY_ROUTINE));
        self.serve_requests();
        self.runtime.wait(Blocked(self, awaited), || {
            if looks >= EAGER_POLLS {
                std::hint::spin_loop();
            }
            looks = looks.saturating_add(1);
            is_over().then_some(())
        });
    }

    /// Starts an access or a flush, and waits for its end. A stall's report names `routine` if the
    /// stack shows none.
    ///
    /// # Safety
    /// `start` gives the token to at most one operation, and returns how that has started.
    #[inline(always)]
    pub unsafe fn complete(
        &self,
        routine: &'static str,
        start: impl FnOnce(Option<Token>) -> Started,
    ) {
        let waiter = Waiter::new();
        // SAFETY: as the caller promises, and this returns only once the operation has ended.
        let started = start(Some(unsafe { waiter.token() }));
        if !matches!(started, Started::Finished(Status::Done(_))) {
            self.await_waiter(routine, started, &waiter);
        }
    }

    #[inline(never)]
    fn await_waiter(&self, routine: &'static str, started: Started, waiter: &Waiter) {
        let status = started.finished().or_else(|| {
            self.wait_until(Operation(routine), || waiter.is_done());
            waiter.take()
        });
        match status {
            Some(Status::Failed(error)) => process::abort_job(error),
            Some(Status::Truncated(message)) => refuse_length(message),
            _ => {}
        }
    }
}

impl Blocking for Progress {
    fn poll(&self, calls: u32) {
        Progress::poll(self, calls);
    }

    fn wait(&self, announce: &dyn Fn(), is_over: &mut dyn FnMut() -> bool) {
        let _timer = Timer::begin(&ANY_ROUTINE);
        self.serve_requests();
        let wait = Announcing(Blocked(self, Operation(ANY_ROUTINE)), announce);
        self.runtime.wait(wait, || is_over().then_some(()));
    }
}

/// A call that is in [`Progress::wait_until`].
struct Blocked<'a, A>(&'a Progress, A);

impl<'a, A: Awaited> Wait for Blocked<'a, A> {
    type Announcement = Option<Announcement<'a>>;

    #[inline(always)]
    fn weights(&self) -> Weights {
        WEIGHTS
    }

    #[inline(always)]
    fn watches_memory(&self) -> bool {
        true
    }

    #[inline(always)]
    fn before_sleep(&mut self, idle: Duration) -> Option<Self::Announcement> {
        let (sleepers, trigger) = (&self.0.sleepers, self.1.trigger());
        (sleepers.may_sleep(&trigger, idle)).then(|| sleepers.announce(trigger))
    }

    #[inline(always)]
    fn after_turn(&self) {
        self.0.after_turn();
    }

    #[inline(always)]
    fn awaited(&self) -> impl Explain {
        Explanation(self.1)
    }
}
