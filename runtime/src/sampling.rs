//! Stalls in the loops of Open MPI's own, as in `MPI_Finalize` or `MPI_Comm_dup`.
//!
//! Those only poll, just as a program does that calls `MPI_Test` again and again. So a long run of
//! fruitless polls gets a few looks at the stack, and is a stall if all find the same such loop.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::stack::CallSite;

const POLLS_PER_CLOCK: u64 = 256;
const LOOKS_PER_TIMEOUT: u32 = 4;

#[derive(Default)]
pub(crate) struct StackSampler {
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

impl StackSampler {
    /// Counts a poll by Open MPI, in which that much has happened. Returns whether it is time to ask
    /// [`StackSampler::has_stalled`].
    #[inline(always)]
    pub fn count_poll(&self, events: usize) -> bool {
        if events > 0 {
            self.fruitless_polls.store(0, Relaxed);
            return false;
        }
        let count = self.fruitless_polls.load(Relaxed) + 1;
        self.fruitless_polls.store(count, Relaxed);
        count.is_multiple_of(POLLS_PER_CLOCK)
    }

    /// True once, when a run has spent `timeout` in one of Open MPI's waits.
    pub fn has_stalled(&self, timeout: Duration) -> bool {
        let Some(mut run) = self.run.try_lock() else {
            return false;
        };
        let now = Instant::now();
        run.take_if(|_| self.fruitless_polls.load(Relaxed) < 2 * POLLS_PER_CLOCK);
        let run = run.get_or_insert_with(|| Run {
            last_look: now,
            site: CallSite::default(),
            repeats: 0,
        });
        if now < run.last_look + timeout / LOOKS_PER_TIMEOUT {
            return false;
        }
        run.last_look = now;
        let before = std::mem::replace(&mut run.site, CallSite::of_this_thread());
        run.repeats = match before == run.site {
            true => run.repeats.saturating_add(1),
            false => 0,
        };
        run.site.is_open_mpi_wait && run.repeats == LOOKS_PER_TIMEOUT
    }
}
