//! Making progress for a caller that polls or blocks, and passing the time between its polls.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rustix::time::{ClockId, clock_gettime};

use super::{Core, Worker};
use crate::sys::lock::Guard;
use crate::types::completion::{CompletionHandler, Status};
use crate::worker::wait::{Backoff, Pause, Rest};

/// Fruitless polls by a caller that cannot block, between two tests for a shared core.
const POLLS_PER_YIELD: u32 = 2000;
/// The same, once the core is known to be shared.
const POLLS_PER_YIELD_WHEN_SHARED: u32 = 16;

/// No link cuts a round of progress short before this much has happened in it.
const FULL_ROUND: usize = 16;
/// So many full rounds in a row that end nothing end a poll, although a peer keeps sending.
const MAX_BARREN_ROUNDS: u32 = 32;

impl Worker {
    /// As [`Worker::progress`], but leaves the reports for a later call of that.
    #[inline]
    pub fn advance(&self) -> usize {
        let Some(mut core) = self.core.lock_if_idle() else {
            return 0;
        };
        core.count_poll();
        let events = core.engine.progress(|_, _| false);
        drop(core);
        if events > 0 {
            self.rouse_sleepers();
        }
        events
    }

    /// Moves messages, for a caller that loops, and returns how much happened.
    #[inline(always)]
    pub fn progress(&self, reporter: impl CompletionHandler) -> usize {
        let Some(mut core) = self.core.lock_if_idle() else {
            return 0;
        };
        core.count_poll();
        let mut events = core
            .engine
            .progress(move |token, message| reporter.try_report(token, message));
        if core.engine.has_reports() {
            events += self.deliver_reports(core, reporter);
        } else {
            drop(core);
        }
        if events > 0 {
            self.rouse_sleepers();
        }
        events
    }

    #[inline(never)]
    fn deliver_reports<'a>(
        &'a self,
        mut core: Guard<'a, Core, true>,
        reporter: impl CompletionHandler,
    ) -> usize {
        let mut count = 0;
        while let Some((token, status)) = core.engine.next_report() {
            count += 1;
            if !matches!(status, Status::Done(message) if reporter.try_report(token, message)) {
                drop(core);
                reporter.report(token, status);
                core = self.core.lock();
            }
        }
        count
    }

    /// As [`Worker::progress`], for a caller that may have been away for long, or may be
    /// polling in a loop of its own. It never sleeps, but yields a core that others need.
    pub fn poll(&self, reporter: impl CompletionHandler) -> usize {
        self.poll_with(
            #[inline(always)]
            move || self.progress(reporter),
        )
    }

    /// The same for [`Worker::advance`].
    pub fn poll_without_reports(&self) -> usize {
        self.poll_with(
            #[inline(always)]
            || self.advance(),
        )
    }

    #[inline(always)]
    fn poll_with(&self, progress: impl Fn() -> usize) -> usize {
        let tick = clock_gettime(ClockId::MonotonicCoarse);
        let tick = (tick.tv_sec as u64) << 32 | tick.tv_nsec as u64;
        if self.last_tick.load(Relaxed) != tick {
            self.last_tick.store(tick, Relaxed);
            self.core.lock().run_timers(Instant::now());
            // That may have begun to open a lane.
            self.leave();
            self.fruitless_polls.store(0, Relaxed);
        }
        let mut events = progress();
        let fruitless = if events > 0 {
            events += self.finish_poll(events, progress);
            0
        } else {
            self.fruitless_polls.load(Relaxed) + 1
        };
        let limit = if self.load.is_shared() {
            POLLS_PER_YIELD_WHEN_SHARED
        } else {
            POLLS_PER_YIELD
        };
        self.fruitless_polls
            .store(if fruitless < limit { fruitless } else { 0 }, Relaxed);
        if fruitless >= limit && !self.load.yield_untimed() {
            self.load.yield_now(Instant::now());
        }
        events
    }

    /// A round of progress takes only so many frames from each peer. This adds rounds to one in which
    /// `events` have happened, for as long as they are full and something is awaited.
    #[inline(never)]
    fn finish_poll(&self, events: usize, progress: impl Fn() -> usize) -> usize {
        let (mut last, mut total) = (events, 0);
        let (mut fewest, mut barren_rounds) = (usize::MAX, 0);
        while last >= FULL_ROUND {
            let awaited = self.core.lock().engine.awaited();
            barren_rounds = if awaited < fewest {
                0
            } else {
                barren_rounds + 1
            };
            fewest = fewest.min(awaited);
            if awaited == 0 || barren_rounds == MAX_BARREN_ROUNDS {
                break;
            }
            last = progress();
            total += last;
        }
        self.leave();
        total
    }

    /// Passes a little time for a blocked caller whose [`Worker::progress`] found nothing. The
    /// caller starts a new `backoff` whenever something happens. It sleeps only if `may_sleep`
    /// agrees.
    #[inline(always)]
    pub fn idle(&self, backoff: &mut Backoff, may_sleep: impl FnOnce() -> bool) -> Pause {
        if backoff.spin(&self.load) {
            // A tighter loop would snatch a line back from its writer, and hog the lock.
            std::hint::spin_loop();
            return Pause::Spun;
        }
        if let Some(bell) = self.helper_bell.get().filter(|bell| bell.is_on_duty()) {
            backoff.relieve(bell);
        }
        if self.load.yield_untimed() {
            return Pause::Yielded;
        }
        self.rest(backoff, may_sleep)
    }

    #[inline(never)]
    fn rest(&self, backoff: &mut Backoff, may_sleep: impl FnOnce() -> bool) -> Pause {
        let now = Instant::now();
        if let Some(mut core) = self.core.lock_if_idle() {
            core.run_timers(now);
        }
        match backoff.choose(now, &self.load) {
            Rest::Sleep(nap) if self.may_sleep && may_sleep() => {
                if self.dormitory.sleep(nap, |sleep| self.watch_links(sleep)) {
                    // Someone is at work, and waking this thread each time would be slow.
                    *backoff = Backoff::default();
                }
                Pause::Slept
            }
            _ => {
                self.load.yield_now(Instant::now());
                Pause::Yielded
            }
        }
    }

    /// From here on a datagram on this nonblocking socket wakes the threads that sleep in
    /// [`Worker::idle`].
    pub fn wake_on(&self, socket: Arc<dyn AsFd + Send + Sync>) {
        self.dormitory.wake_on(socket);
    }

    fn watch_links(&self, sleep: &mut dyn FnMut()) {
        let is_quiet = {
            let engine = &mut self.core.lock().engine;
            engine.link().request_wakeup() && !engine.has_reports()
        };
        if is_quiet {
            sleep();
        }
        let mut core = self.core.lock();
        core.engine.link().cancel_wakeup();
        core.engine.hasten_link();
    }
}
