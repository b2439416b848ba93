//! Making progress for a caller that polls or blocks, and passing the time between its polls.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::idle_hook::IdleHook;
use super::{Core, Worker};
use crate::link::Link;
use crate::sys::lock::Guard;
use crate::types::completion::{CompletionHandler, Status, Token};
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

    /// Moves messages and runs the completions of all owners, for a caller that loops. Returns how
    /// much happened.
    #[inline(always)]
    pub fn progress(&self, handler: impl CompletionHandler) -> usize {
        let Some(mut core) = self.core.lock_if_idle() else {
            return 0;
        };
        core.count_poll();
        // SAFETY: the engine gives up a token that the shortcut takes, and queues any other.
        let shortcut = move |token: Token, message| unsafe { token.try_complete(message, handler) };
        let mut events = core.engine.progress(shortcut);
        if core.engine.has_reports() {
            events += self.run_completions(core, handler);
        } else {
            drop(core);
        }
        if events > 0 {
            self.rouse_sleepers();
        }
        events
    }

    #[inline(never)]
    fn run_completions<'a>(
        &'a self,
        mut core: Guard<'a, Core, true>,
        handler: impl CompletionHandler,
    ) -> usize {
        let mut count = 0;
        while let Some((token, status)) = core.engine.next_report() {
            count += 1;
            // SAFETY: the engine gives up each token once.
            unsafe {
                if !matches!(status, Status::Done(message) if token.try_complete(message, handler))
                {
                    drop(core);
                    token.complete(status);
                    core = self.core.lock();
                }
            }
        }
        count
    }

    /// As [`Worker::progress`], for a caller that may have been away for long, or may be
    /// polling in a loop of its own. It never sleeps, but yields a core that others need.
    pub fn poll(&self, handler: impl CompletionHandler) -> usize {
        self.poll_with(
            #[inline(always)]
            move || self.progress(handler),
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

    /// Makes progress until `result` has one: it spins, then yields, then takes short sleeps.
    ///
    /// It is inlined so that the hook stays in registers. The poll and all that is slow are not.
    #[inline(always)]
    pub fn wait_until<R>(
        &self,
        mut hook: impl IdleHook,
        mut result: impl FnMut() -> Option<R>,
    ) -> R {
        let mut backoff = Backoff::default();
        loop {
            if let Some(result) = result() {
                return result;
            }
            let has_moved = loop {
                if let Some(has_moved) = hook.take_turn(|| backoff.idle_time()) {
                    break has_moved;
                }
                let events = self.progress_in_wait(hook.handler());
                hook.after_poll(events);
                if events > 0 {
                    break true;
                }
                if backoff.spin(&self.load) {
                    // A tighter loop would snatch a line back from its writer, and hog the lock.
                    std::hint::spin_loop();
                } else if let Some(nap) = self.yield_unless_sleepy(&mut backoff) {
                    if let Some(_announcement) = hook.before_sleep(backoff.idle_time()) {
                        if let Some(result) = result() {
                            return result;
                        }
                        let is_woken = self.sleep(nap);
                        hook.after_rest(true);
                        // Someone is then at work, and waking this thread each time would be slow.
                        break is_woken;
                    }
                    self.load.yield_now(Instant::now());
                    hook.after_rest(false);
                } else {
                    hook.after_rest(false);
                }
                if hook.is_watchful() {
                    break false;
                }
            };
            if has_moved {
                backoff = Backoff::default();
            }
        }
    }

    #[inline(never)]
    fn progress_in_wait(&self, handler: impl CompletionHandler) -> usize {
        self.progress(handler)
    }

    /// Yields the core, or returns for how long the thread should sleep instead.
    #[inline(never)]
    fn yield_unless_sleepy(&self, backoff: &mut Backoff) -> Option<Duration> {
        if let Some(bell) = self.helper_bell.get().filter(|bell| bell.is_on_duty()) {
            backoff.relieve(bell);
        }
        if self.load.yield_untimed() {
            return None;
        }
        let now = Instant::now();
        if let Some(mut core) = self.core.lock_if_idle() {
            core.run_timers(now);
        }
        match backoff.choose(now, &self.load) {
            Rest::Sleep(nap) if self.may_sleep => return Some(nap),
            _ => self.load.yield_now(Instant::now()),
        }
        None
    }

    /// Returns whether another thread or a datagram has cut the sleep short.
    #[inline(never)]
    fn sleep(&self, nap: Duration) -> bool {
        self.dormitory.sleep(nap, |sleep| self.watch_links(sleep))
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
