//! Stalls in the loops of Open MPI's own, as in `MPI_Finalize` or `MPI_Comm_dup`.
//!
//! Those only poll, just as a program does that calls `MPI_Test` again and again. So a long run of
//! fruitless polls gets a few looks at the stack, and is a stall if all find the same such loop.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rucx_ompi::stack::CallSite;

use crate::Pml;
use crate::stall::Awaited;

const POLLS_PER_CLOCK: u64 = 256;
const LOOKS_PER_TIMEOUT: u32 = 4;

#[derive(Default)]
pub struct HostWaits {
    /// Since the last that was not. Threads may lose each other's updates, which only delays a look.
    fruitless_polls: AtomicU64,
    run: Mutex<Option<Run>>,
}

/// What is known of a run of fruitless polls.
struct Run {
    last_look: Instant,
    site: CallSite,
    /// The looks in a row that have found `site` again.
    repeats: u32,
}

impl Run {
    fn new(last_look: Instant) -> Self {
        Self {
            last_look,
            site: CallSite::default(),
            repeats: 0,
        }
    }

    /// True once, when the run has spent `timeout` in one of the host's waits.
    fn has_stalled(&mut self, now: Instant, timeout: Duration) -> bool {
        if now < self.last_look + timeout / LOOKS_PER_TIMEOUT {
            return false;
        }
        self.last_look = now;
        let before = std::mem::replace(&mut self.site, CallSite::of_this_thread());
        self.repeats = match before == self.site {
            true => self.repeats.saturating_add(1),
            false => 0,
        };
        self.site.is_host_wait && self.repeats == LOOKS_PER_TIMEOUT
    }
}

impl Pml {
    /// Counts a poll by the host, in which that much has happened.
    #[inline(always)]
    pub fn count_host_poll(&self, events: usize) {
        let polls = &self.host_waits.fruitless_polls;
        if events > 0 {
            return polls.store(0, Relaxed);
        }
        let count = polls.load(Relaxed) + 1;
        polls.store(count, Relaxed);
        if count.is_multiple_of(POLLS_PER_CLOCK) {
            self.check_host_wait(count == POLLS_PER_CLOCK);
        }
    }

    #[cold]
    #[inline(never)]
    fn check_host_wait(&self, is_new_run: bool) {
        let (Some(timeout), Ok(mut run)) = (self.stall_timeout, self.host_waits.run.try_lock())
        else {
            return;
        };
        let now = Instant::now();
        run.take_if(|_| is_new_run);
        if (run.get_or_insert_with(|| Run::new(now))).has_stalled(now, timeout) {
            self.report_stall(timeout, Awaited::Host);
        }
    }
}
