//! Progress for calls that do not block, however often or seldom the program makes them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::core::Core;
use super::deference::Deference;
use super::handle::Worker;
use crate::link::FULL_ROUND;
use crate::sys::tick;
use crate::types::completion::CompletionHandler;

/// The fewest between two yields for a poll that may be part of another's wait loop, which yields by itself.
const LEAST_POLLS_IN_LOOP: u32 = 16;

/// So many full rounds in a row that end nothing end a poll, although a peer keeps sending.
const MAX_BARREN_ROUNDS: u32 = 32;

impl Worker {
    /// As [`Worker::progress`], for a caller that may have been away for long, or may be
    /// polling in a loop of its own. It never sleeps, but yields a core that others need.
    pub fn poll(&self, handler: impl CompletionHandler) -> usize {
        self.catch_up();
        self.poll_in_loop(handler)
    }

    /// The second half of [`Worker::poll`].
    #[inline(always)]
    pub(crate) fn poll_in_loop(&self, handler: impl CompletionHandler) -> usize {
        self.poll_and_yield(handler, LEAST_POLLS_IN_LOOP)
    }

    /// The first half of [`Worker::poll`]: runs the timers if the coarse clock has moved since the last
    /// such call, and returns whether it has.
    #[inline(always)]
    pub fn catch_up(&self) -> bool {
        let tick = tick();
        let has_moved = self.last_tick.load(Relaxed) != tick;
        if has_moved {
            self.begin_tick(tick);
        }
        has_moved
    }

    #[cold]
    fn begin_tick(&self, tick: u64) {
        self.last_tick.store(tick, Relaxed);
        self.lock().begin_tick(Instant::now());
        // That may have begun to open a lane.
        self.continue_in_background();
        self.yields.start_over();
    }

    /// As that, for a caller that has no other way to yield.
    #[inline(always)]
    pub fn poll_again(&self, handler: impl CompletionHandler) -> usize {
        self.poll_and_yield(handler, 0)
    }

    /// It yields after no fewer than `least` fruitless polls.
    #[inline(always)]
    fn poll_and_yield(&self, handler: impl CompletionHandler, least: u32) -> usize {
        if let events @ 1.. = self.progress_out_of_line(handler) {
            self.yields.start_over();
            return events + self.finish_poll(events, handler);
        }
        if self.yields.count_fruitless(least) {
            self.load.note_polling_thread();
            self.yields.yield_now();
        }
        0
    }

    /// After a poll, lets [glances](Worker::glance) stand in for the next few. Returns how many.
    #[inline]
    pub fn allow_glances(&self) -> u32 {
        let glances = match self.lock_if_idle() {
            Some(mut core) if self.has_threads() => self.allow_glances_or_rest(&mut core),
            Some(mut core) => core.allow_glances(self.yields.polls_between()),
            None => 0,
        };
        self.yields.count_glances(glances);
        glances
    }

    #[inline(never)]
    fn allow_glances_or_rest(&self, core: &mut Core) -> u32 {
        self.deference.set_may_find(core.engine.may_answer_probes());
        // A thread on the same core can poll only if this one yields.
        let rests = !self.yields.is_shared()
            && Deference::after_poll(core.polls(), self.handovers(), Instant::now);
        core.allow_glances(if rests {
            0
        } else {
            self.yields.polls_between()
        })
    }

    /// True if that is allowed, and a few loads show that a poll would do nothing, or another thread is polling.
    #[inline(always)]
    pub fn glance(&self) -> bool {
        if self.has_threads() && self.deference.is_resting(false, Instant::now) {
            return true;
        }
        match self.lock_if_idle() {
            Some(mut core) => core.glance(
                #[inline(always)]
                || self.is_within_tick(),
            ),
            None => false,
        }
    }

    /// As [`Worker::glance`], and no probe would find anything either.
    #[inline(always)]
    pub fn glance_for_messages(&self) -> bool {
        if self.has_threads() && self.deference.is_resting(true, Instant::now) {
            return true;
        }
        match self.lock_if_idle() {
            Some(mut core) => {
                !core.engine.has_unexpected()
                    && core.glance(
                        #[inline(always)]
                        || self.is_within_tick(),
                    )
            }
            None => false,
        }
    }

    #[inline(always)]
    fn is_within_tick(&self) -> bool {
        tick() == self.last_tick.load(Relaxed)
    }

    /// A round of progress takes only so many frames from each peer. This adds rounds to one in which
    /// `events` have happened, for as long as they are full and something is awaited.
    #[inline(never)]
    fn finish_poll(&self, events: usize, handler: impl CompletionHandler) -> usize {
        let (mut last, mut total) = (events, 0);
        let (mut fewest, mut barren_rounds) = (usize::MAX, 0);
        while last >= FULL_ROUND {
            let awaited = self.lock().engine.awaited();
            barren_rounds = if awaited < fewest {
                0
            } else {
                barren_rounds + 1
            };
            fewest = fewest.min(awaited);
            if awaited == 0 || barren_rounds == MAX_BARREN_ROUNDS {
                break;
            }
            last = self.progress_out_of_line(handler);
            total += last;
        }
        self.continue_in_background();
        total
    }
}
