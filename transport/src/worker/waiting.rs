//! Progress for calls that block.

use std::time::{Duration, Instant};

use super::backoff::Backoff;
use super::core::Core;
use super::handle::Worker;
use super::idle_hook::IdleHook;
use crate::sys::lock::Guard;

/// A few crossings of a cache line between distant cores.
const WRITERS_START: Duration = Duration::from_micros(1);
/// A microsecond or two.
const BARE_SPINS: u32 = 64;
/// About one crossing between distant cores.
const FEW_SPINS: u32 = 16;
const BARE_YIELDS: u32 = 4;
/// A few context switches on another core.
const LAST_SPINS: u32 = 128;

#[inline(always)]
fn spin_for(spins: u32, mut has_come: impl FnMut() -> bool) -> bool {
    (0..spins).any(|_| {
        std::hint::spin_loop();
        has_come()
    })
}

impl Worker {
    /// For a caller that waits for all its receives, and has had some. Polling on the heels of a ring's writer
    /// takes away the lines that it is about to write, so this lets it get ahead if it has far to go.
    #[inline(never)]
    pub fn give_writer_a_start(&self) {
        let is_on_heels = |mut core: Guard<Core>| core.engine.awaits_run() && core.engine.is_idle();
        if !self.load.is_shared() && self.lock_if_idle().is_some_and(is_on_heels) {
            let start = Instant::now();
            while start.elapsed() < WRITERS_START {
                std::hint::spin_loop();
            }
        }
    }

    /// For a caller whose peers on its core have been working for it. Sleeping in place of those yields would let
    /// the kernel gather them all on one core.
    pub(crate) fn excuse_long_yields(&self) {
        self.load.forget_hogs();
    }

    /// Spins for a moment with no poll, or on a shared core yields a few times, for a store that is likely to come
    /// soon. Returns whether it has. Unless it `may_block`, the moment is shorter and has no yields.
    ///
    /// `is_core_waiting` tells whether all that run on this core wait too. A yield would then only shuffle them, and
    /// leave the core in mid-switch when the store comes.
    #[inline(always)]
    pub(crate) fn wait_briefly(
        &self,
        may_block: bool,
        is_core_waiting: impl Fn() -> bool,
        mut has_come: impl FnMut() -> bool,
    ) -> bool {
        if self.load.is_shared() {
            for _ in 0..BARE_YIELDS * u32::from(may_block) {
                if is_core_waiting() && spin_for(LAST_SPINS, &mut has_come) {
                    return true;
                }
                if !self.load.yield_untimed() {
                    break;
                }
                if has_come() {
                    return true;
                }
            }
            return false;
        }
        if !may_block {
            return spin_for(FEW_SPINS, has_come);
        }
        self.cadence.count_wait(Instant::now);
        (0..BARE_SPINS).any(|_| {
            self.cadence.pause();
            has_come()
        })
    }

    #[inline(always)]
    pub(crate) fn shares_core(&self) -> bool {
        self.load.is_shared()
    }

    /// As [`Worker::wait_briefly`], with a poll before each look.
    #[inline(always)]
    pub(crate) fn poll_briefly(&self, mut has_come: impl FnMut() -> bool) -> bool {
        let mut look = || {
            self.progress_out_of_line(());
            has_come()
        };
        look() || self.wait_briefly(true, || false, look)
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
        self.cadence.count_wait(Instant::now);
        let (mut backoff, mut has_moved) = (Backoff::default(), false);
        loop {
            if let Some(result) = result() {
                return result;
            }
            if has_moved {
                backoff = Backoff::default();
            }
            has_moved = loop {
                if let Some(has_moved) = hook.take_turn(|| backoff.idle_time()) {
                    break has_moved;
                }
                let events = self.progress_out_of_line(hook.handler());
                hook.after_poll(events);
                if events > 0 {
                    break true;
                }
                if backoff.spin(&self.load) {
                    self.cadence.pause();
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
        }
    }

    /// Yields the core, or returns for how long the thread should sleep instead.
    #[inline(never)]
    fn yield_unless_sleepy(&self, backoff: &mut Backoff) -> Option<Duration> {
        if let Some(wakeup) = self.progress_thread().filter(|it| it.is_on_duty()) {
            backoff.keep_polling_for(wakeup);
        }
        if self.load.yield_untimed() {
            return None;
        }
        let now = Instant::now();
        if let Some(mut core) = self.lock_if_idle() {
            core.engine.set_core_shared(self.load.is_crowded());
            core.run_timers(now);
        }
        match backoff.nap(now, &self.load) {
            Some(nap) if self.may_sleep => return Some(nap),
            _ => self.load.yield_now(Instant::now()),
        }
        None
    }

    /// Returns whether another thread or a datagram has cut the sleep short.
    #[inline(never)]
    fn sleep(&self, nap: Duration) -> bool {
        self.wait_queue().sleep(nap, |sleep| {
            let is_quiet = {
                let mut core = self.lock();
                core.request_wakeup() && !core.engine.has_completions()
            };
            if is_quiet {
                sleep();
            }
            self.lock().end_sleep();
        })
    }
}
