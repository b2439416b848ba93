//! When a caller that cannot block gives up its core.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use super::backoff::CoreLoad;

/// Fruitless polls between two yields. The least is for a shared core, where
/// the caller may be spinning for a peer that needs it. It doubles whenever a yield finds no other taker.
const POLLS_PER_YIELD: RangeInclusive<u32> = 4..=2048;

/// Threads may lose each other's updates, which only shifts a yield.
pub(super) struct Yields {
    /// What these yields have found of the core.
    load: CoreLoad,
    fruitless_polls: AtomicU32,
    polls_per_yield: AtomicU32,
}

impl Default for Yields {
    fn default() -> Self {
        Self {
            load: CoreLoad::default(),
            fruitless_polls: AtomicU32::new(0),
            polls_per_yield: AtomicU32::new(*POLLS_PER_YIELD.start()),
        }
    }
}

impl Yields {
    #[inline(always)]
    pub fn start_over(&self) {
        self.fruitless_polls.store(0, Relaxed);
    }

    /// Returns whether a yield is due, which is never before `least` such polls.
    #[inline(always)]
    pub fn count_fruitless(&self, least: u32) -> bool {
        let fruitless = self.fruitless_polls.load(Relaxed) + 1;
        self.fruitless_polls.store(fruitless, Relaxed);
        fruitless >= self.polls_per_yield.load(Relaxed).max(least)
    }

    #[inline(always)]
    pub fn count_glances(&self, glances: u32) {
        (self.fruitless_polls).store(self.fruitless_polls.load(Relaxed) + glances, Relaxed);
    }

    /// Those with no yield, between two with one.
    #[inline(always)]
    pub fn polls_between(&self) -> u32 {
        self.polls_per_yield.load(Relaxed) - 1
    }

    pub fn is_shared(&self) -> bool {
        self.load.is_shared()
    }

    #[cold]
    pub fn yield_now(&self) {
        self.start_over();
        if !self.load.yield_untimed() {
            self.load.yield_now(Instant::now());
        }
        let polls = match self.load.is_shared() {
            true => *POLLS_PER_YIELD.start(),
            false => (2 * self.polls_per_yield.load(Relaxed)).min(*POLLS_PER_YIELD.end()),
        };
        self.polls_per_yield.store(polls, Relaxed);
    }
}
