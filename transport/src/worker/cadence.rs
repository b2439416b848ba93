//! How long a spinning thread pauses between two polls.
//!
//! A poll that comes just before the peer's store takes the line away, which then has to cross twice more. Which
//! pause avoids that depends on the cores' distance and on the program. So where waits follow each other closely
//! enough for it to matter, it is learnt by timing them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::sys::lock::{ModeLock, Threading};
use crate::types::learner::{Learner, Pick};

/// In the processor's own pauses. The first serves for all other waits.
const PAUSES: [u32; 4] = [1, 2, 3, 4];
/// Waits that are timed together.
const BATCH: u32 = 64;
const LONGEST_CLOSE_BATCH: Duration = Duration::from_micros(BATCH as u64);
/// Batches before the first trial.
const PATIENCE: u64 = 32;

struct Timing {
    learner: Learner,
    /// When the present batch began, and whether it is on trial.
    batch: Option<(Instant, bool)>,
}

/// Threads may lose each other's counts, which only lengthens a batch.
pub(super) struct Cadence {
    pauses: AtomicU32,
    waits_left: AtomicU32,
    timing: ModeLock<Timing>,
}

impl Default for Cadence {
    fn default() -> Self {
        let (learner, batch) = (Learner::new(PAUSES.len(), 0, PATIENCE), None);
        Self {
            pauses: AtomicU32::new(PAUSES[0]),
            waits_left: AtomicU32::new(BATCH),
            timing: ModeLock::new(Threading::CONCURRENT, Timing { learner, batch }),
        }
    }
}

impl Cadence {
    #[inline(always)]
    pub fn count_wait(&self, now: impl FnOnce() -> Instant) {
        match self.waits_left.load(Relaxed) - 1 {
            0 => self.end_batch(now),
            left => self.waits_left.store(left, Relaxed),
        }
    }

    #[cold]
    #[inline(never)]
    fn end_batch(&self, now: impl FnOnce() -> Instant) {
        self.waits_left.store(BATCH, Relaxed);
        let Some(mut timing) = self.timing.lock_if_idle() else {
            return;
        };
        let now = now();
        let took = timing
            .batch
            .map(|(began, is_on_trial)| (now - began, is_on_trial));
        let (mut way, mut on_trial) = (0, None);
        if let Some((took, is_on_trial)) = took {
            if is_on_trial {
                timing.learner.record(took.as_nanos() as f32, 1);
            }
            if took < LONGEST_CLOSE_BATCH {
                Pick { way, on_trial } = timing.learner.pick();
            }
        }
        self.pauses.store(PAUSES[way], Relaxed);
        // A way's first batch lets the two sides fall into step.
        timing.batch = Some((now, on_trial > Some(0)));
    }

    #[inline(always)]
    pub fn pause(&self) {
        (0..self.pauses.load(Relaxed)).for_each(|_| std::hint::spin_loop());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn close_waits_get_the_pause_that_makes_them_shortest_and_others_the_least() {
        let (cadence, mut now) = (Cadence::default(), Instant::now());
        let mut pauses_after = |nanos: [u64; PAUSES.len()]| {
            let mut uses = [0; PAUSES.len()];
            for _ in 0..1_000_000 {
                cadence.count_wait(|| now);
                let way = cadence.pauses.load(Relaxed) as usize - 1;
                uses[way] += 1;
                now += Duration::from_nanos(nanos[way]);
            }
            PAUSES[uses.iter().position(|&uses| uses > 700_000).unwrap()]
        };
        assert_eq!(pauses_after([500, 450, 380, 400]), 3);
        assert_eq!(pauses_after([5000, 4500, 3800, 4000]), 1);
        assert_eq!(pauses_after([120, 160, 220, 260]), 1);
    }
}
