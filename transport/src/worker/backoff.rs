//! How a blocked thread passes the time: it spins, then yields, then takes short sleeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::thread::sched_yield;

use super::wakeup::{PollingGuard, Wakeup};
use crate::sys::{coarse_time, preemptions};

/// Polls before the first yield: a few microseconds' worth, about what a yield costs others.
const SPINS: u32 = 200;
/// A yield that is quicker has let no other thread run. A slower one may only have met a busy hypervisor.
const SHARED_CORE: Duration = Duration::from_nanos(1500);
/// Two context switches and a few polls.
const POLLER_TURN: Duration = Duration::from_micros(6);
/// On a core that is shared fairly, the yields after a timed one that go untimed. After a context
/// switch the clock's pages are cold, and reading it costs a tenth of the switch.
const UNTIMED_YIELDS: u32 = 31;
/// A yield that takes longer has given a whole time slice to a thread that does not yield back.
const HOGGED_CORE: Duration = Duration::from_micros(500);
/// Sleeps that replace yields on such a core, before a yield tests it again. A sleeper gets the
/// core back as soon as it is woken. The first spell is short, since a few processes that wake together
/// look the same, and each further one is four times as long.
const SLEEPS_WHEN_HOGGED: std::ops::RangeInclusive<u32> = 6..=400;
/// Many processes that sleep and wake on one core look like such a thread to each other, for as long as any do.
/// So at the start of each period of the host's clock, all yield instead. That lasts for a tick of the slowest kernel.
const TRUCE: Duration = Duration::from_millis(10);
const TRUCE_PERIOD: Duration = Duration::from_millis(160);
/// Waiting this long makes the cost of being woken a small part of the wait.
const SLEEP_AFTER: Duration = Duration::from_millis(2);
/// Sleeps are short, since the caller has other things to poll and a wake-up can be missed.
const NAPS: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(250)..=Duration::from_millis(2);
/// A thread that has not looked at the clock for longer was stopped, and its peers perhaps with it.
/// The excess does not count as waiting.
const LONGEST_GAP: Duration = Duration::from_millis(250);

/// How long one blocking call has seen nothing happen. It must not outlive the call, since the
/// progress thread relies on its owner's polls.
#[derive(Default)]
pub(super) struct Backoff {
    spins: u32,
    /// At the last look at the clock.
    idle_millis: u32,
    idle_since: Option<Instant>,
    guard: Option<PollingGuard>,
}

impl Backoff {
    /// For how long to sleep now. With `None` the thread should yield.
    pub fn nap(&mut self, now: Instant, core: &CoreLoad) -> Option<Duration> {
        let since = self.idle_since.get_or_insert(now);
        let longest = Duration::from_millis(self.idle_millis.into()) + LONGEST_GAP;
        *since += (now - *since).saturating_sub(longest);
        let idle = now - *since;
        self.idle_millis = idle.as_millis().try_into().unwrap_or(u32::MAX);
        match core.is_hogged(coarse_time()) {
            // A yield would take as long, and many short sleeps would fill the core.
            true => Some(*NAPS.end()),
            false => (idle >= SLEEP_AFTER).then(|| (idle / 8).clamp(*NAPS.start(), *NAPS.end())),
        }
    }

    /// Spares the progress thread its alarms until this is dropped.
    pub fn keep_polling_for(&mut self, thread: &Arc<Wakeup>) {
        self.guard.get_or_insert_with(|| PollingGuard::new(thread));
    }

    /// For how long nothing had happened at the last look at the clock, in whole milliseconds.
    #[inline(always)]
    pub fn idle_time(&self) -> Duration {
        Duration::from_millis(self.idle_millis.into())
    }

    /// Counts a spin, unless it is time to give up the core.
    #[inline(always)]
    pub fn spin(&mut self, core: &CoreLoad) -> bool {
        self.spins = self.spins.saturating_add(1);
        self.spins <= SPINS && !core.is_shared()
    }
}

/// What yields have shown of other threads on this process's cores. No launcher flag is needed.
#[derive(Default)]
pub(super) struct CoreLoad {
    shared: AtomicBool,
    /// A bit for each recent timed yield before which most untimed ones had switched threads.
    recently_crowded: AtomicU32,
    /// As of the last slow yield. Threads compare with each other's, which only makes them yield sooner.
    preemptions: AtomicU32,
    /// A bit for each recent yield that lost a time slice.
    hogged: AtomicU32,
    sleeps_left: AtomicU32,
    /// The sleeps of the last spell, or zero once the core has been free.
    spell: AtomicU32,
    untimed_left: AtomicU32,
    /// A thread of this process has yielded in a poll since the last timed yield began.
    has_polling_thread: AtomicBool,
}

impl CoreLoad {
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.shared.load(Relaxed)
    }

    /// Whether it has been shared for a while, and not just with something that woke once.
    pub fn is_crowded(&self) -> bool {
        (self.recently_crowded.load(Relaxed) & 0b1111).count_ones() >= 3
    }

    pub fn note_polling_thread(&self) {
        self.has_polling_thread.store(true, Relaxed);
    }

    pub fn forget_hogs(&self) {
        self.hogged.store(0, Relaxed);
        self.sleeps_left.store(0, Relaxed);
    }

    /// Whether a sleep is to replace the next yield. `time` is by a clock that all processes share.
    fn is_hogged(&self, time: Duration) -> bool {
        if time.as_millis() % TRUCE_PERIOD.as_millis() < TRUCE.as_millis() {
            self.sleeps_left.store(0, Relaxed);
        }
        take_one(&self.sleeps_left)
    }

    pub fn yield_now(&self, now: Instant) {
        self.has_polling_thread.store(false, Relaxed);
        sched_yield();
        let took = now.elapsed();
        // A thread that only polls is not what a wait is waiting for, and gives the core back at once.
        let went_to_poller = took < POLLER_TURN && self.has_polling_thread.load(Relaxed);
        let switches = match took > SHARED_CORE && !went_to_poller {
            true => {
                let count = preemptions();
                count.wrapping_sub(self.preemptions.swap(count, Relaxed))
            }
            false => 0,
        };
        let (is_shared, is_crowded) = (switches > 0, switches > UNTIMED_YIELDS / 2);
        self.shared.store(is_shared, Relaxed);
        (self.recently_crowded).store(
            self.recently_crowded.load(Relaxed) << 1 | u32::from(is_crowded),
            Relaxed,
        );
        let recent = (self.hogged.load(Relaxed) << 1 | u32::from(took > HOGGED_CORE)) & 0xFF;
        self.hogged.store(recent, Relaxed);
        if recent == 0 {
            self.spell.store(0, Relaxed);
            self.untimed_left
                .store(u32::from(is_shared) * UNTIMED_YIELDS, Relaxed);
        }
        // One long yield may be an interrupt or the hypervisor.
        if took > HOGGED_CORE && recent.count_ones() >= 2 {
            let spell = (4 * self.spell.load(Relaxed))
                .clamp(*SLEEPS_WHEN_HOGGED.start(), *SLEEPS_WHEN_HOGGED.end());
            self.spell.store(spell, Relaxed);
            self.sleeps_left.store(spell, Relaxed);
        }
    }

    /// Yields without a look at the clock, if the core is known to be shared fairly.
    #[inline(always)]
    pub fn yield_untimed(&self) -> bool {
        let is_due = take_one(&self.untimed_left);
        if is_due {
            sched_yield();
        }
        is_due
    }
}

/// Threads may lose each other's updates, which only shifts a heuristic.
#[inline(always)]
fn take_one(allowance: &AtomicU32) -> bool {
    let left = allowance.load(Relaxed);
    if left > 0 {
        allowance.store(left - 1, Relaxed);
    }
    left > 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_that_take_each_other_for_hogs_all_yield_at_the_same_times() {
        let cores = [(); 3].map(|()| CoreLoad::default());
        let sleepers = |time| cores.iter().filter(|core| core.is_hogged(time)).count();
        for period in [TRUCE_PERIOD, TRUCE_PERIOD * 12345] {
            for (core, long_yields) in cores.iter().zip(3..) {
                (0..long_yields).for_each(|_| core.yield_now(Instant::now() - 2 * HOGGED_CORE));
            }
            assert_eq!(sleepers(period - TRUCE), cores.len());
            assert_eq!(sleepers(period), 0);
            assert_eq!(sleepers(period + TRUCE), 0);
        }
    }

    #[test]
    fn time_spent_stopped_is_not_time_spent_waiting() {
        let (mut backoff, core) = (Backoff::default(), CoreLoad::default());
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        backoff.nap(start, &core);
        let resumed = start + 3600 * second;
        for tenths in 0..=8 {
            assert!(backoff.idle_time() < second, "{tenths}");
            backoff.nap(resumed + second * tenths / 10, &core);
        }
        assert!(backoff.idle_time() >= second);
    }
}
