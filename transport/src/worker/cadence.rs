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
const PAUSES: [u32; 3] = [1, 2, 3];
const USUAL: Pick = Pick {
    way: 0,
    on_trial: None,
};
/// While one side of an exchange pauses for long, the other gains nothing by not doing so. So at equal times the
/// shortest pause must win.
const HANDICAP: f32 = 1.1;
/// Waits that are timed together.
const BATCH: u32 = 64;
const LONGEST_CLOSE_BATCH: Duration = Duration::from_micros(BATCH as u64);
/// Batches before the first trial.
const PATIENCE: u64 = 128;
/// So many batches in a row that are longer or shorter by this factor show another pattern or placement.
const CHANGED_BATCHES: u32 = 16;
const CHANGE: f32 = 1.3;

struct Timing {
    learner: Learner,
    /// That of the present batch.
    pick: Pick,
    /// A moving mean of the nanoseconds of such batches, outside trials.
    with_least_pause: f32,
    /// The batches since the last trial, and the nanoseconds of the shortest among the first few.
    batches: u32,
    usual: f32,
    unusual_batches: u32,
}

impl Timing {
    fn new() -> Self {
        Self {
            learner: Learner::new(PAUSES.len(), 0, PATIENCE),
            pick: USUAL,
            with_least_pause: 0.0,
            batches: 0,
            usual: f32::MAX,
            unusual_batches: 0,
        }
    }

    /// The way for the batch that follows one which `took` so long.
    fn next_way(&mut self, took: Duration) -> usize {
        let Pick { way, on_trial } = std::mem::replace(&mut self.pick, USUAL);
        let nanos = took.as_nanos() as f32;
        match (on_trial, way == USUAL.way) {
            // A way's first batch lets the two sides fall into step.
            (Some(0), _) => (self.batches, self.usual) = (0, f32::MAX),
            // The peer's own trial may be slowing this batch.
            (Some(_), true) => self.learner.record(nanos.min(self.with_least_pause), 1),
            (Some(_), false) => self.learner.record(nanos * HANDICAP, 1),
            (None, is_least) => {
                if is_least {
                    self.with_least_pause += (nanos - self.with_least_pause) / 8.0;
                }
                if self.learner.learnt().is_some() {
                    self.watch_for_change(nanos);
                }
            }
        }
        if took < LONGEST_CLOSE_BATCH {
            self.pick = self.learner.pick();
        }
        self.pick.way
    }

    /// Both sides of an exchange see a change at once, and so start afresh in step.
    fn watch_for_change(&mut self, took: f32) {
        if self.batches < CHANGED_BATCHES {
            (self.batches, self.usual) = (self.batches + 1, self.usual.min(took));
            return;
        }
        let is_unusual = !(self.usual / CHANGE..self.usual * CHANGE).contains(&took);
        self.unusual_batches = u32::from(is_unusual) * (self.unusual_batches + 1);
        if self.unusual_batches == CHANGED_BATCHES {
            *self = Self::new();
        }
    }
}

/// Threads may lose each other's counts, which only lengthens a batch.
pub(super) struct Cadence {
    pauses: AtomicU32,
    is_fixed: bool,
    waits_left: AtomicU32,
    /// With when the present batch began.
    timing: ModeLock<(Timing, Option<Instant>)>,
}

impl Cadence {
    pub fn new(fixed: Option<u32>) -> Self {
        Self {
            pauses: AtomicU32::new(fixed.unwrap_or(PAUSES[0])),
            is_fixed: fixed.is_some(),
            waits_left: AtomicU32::new(BATCH),
            timing: ModeLock::new(Threading::CONCURRENT, (Timing::new(), None)),
        }
    }

    /// For the latest pattern of close waits.
    pub fn learnt(&self) -> Option<u32> {
        Some(PAUSES[self.timing.lock().0.learner.learnt()?])
    }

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
        if !self.is_fixed
            && let Some((timing, began)) = self.timing.lock_if_idle().as_deref_mut()
        {
            let now = now();
            let way = (began.replace(now)).map_or(0, |began| timing.next_way(now - began));
            self.pauses.store(PAUSES[way], Relaxed);
        }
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
        let (cadence, mut now) = (Cadence::new(None), Instant::now());
        let mut pauses_after = |nanos: [u64; PAUSES.len()]| {
            let mut uses = [0; PAUSES.len()];
            for _ in 0..50_000 {
                cadence.count_wait(|| now);
                let way = cadence.pauses.load(Relaxed) as usize - 1;
                uses[way] += 1;
                now += Duration::from_nanos(nanos[way]);
            }
            PAUSES[uses.iter().position(|&uses| uses > 35_000).unwrap()]
        };
        assert_eq!(pauses_after([500, 450, 380]), 3);
        assert_eq!(pauses_after([120, 160, 220]), 1);
        assert_eq!(pauses_after([500, 380, 450]), 2);
        assert_eq!(pauses_after([5000, 4500, 3800]), 1);
    }
}
