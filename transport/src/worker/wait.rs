//! How a blocked thread passes the time: it spins, then yields, then takes short sleeps.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll};

use rustix::thread::sched_yield;

use crate::types::error::Error;
use crate::worker::wakeup::{PollingGuard, Wakeup};

/// Polls before the first yield: a few microseconds' worth, about what a yield costs others.
const SPINS: u32 = 200;
/// A yield that takes longer has let another thread run.
const SHARED_CORE: Duration = Duration::from_nanos(1500);
/// On a core that is shared fairly, the yields after a timed one that go untimed. After a context
/// switch the clock's pages are cold, and reading it costs a tenth of the switch.
const UNTIMED_YIELDS: u32 = 31;
/// A yield that takes longer has given a whole time slice to a thread that does not yield back.
const HOGGED_CORE: Duration = Duration::from_micros(500);
/// Sleeps that replace yields on such a core, before a yield tests it again. A sleeper gets the
/// core back as soon as it is woken.
const SLEEPS_WHEN_HOGGED: u32 = 400;
/// Waiting this long makes the cost of being woken a small part of the wait.
const SLEEP_AFTER: Duration = Duration::from_millis(2);
/// Sleeps are short, since the caller has other things to poll and a wake-up can be missed.
const NAPS: std::ops::RangeInclusive<Duration> =
    Duration::from_micros(250)..=Duration::from_millis(2);
/// A thread that has not looked at the clock for longer was stopped, and its peers perhaps with it.
/// The excess does not count as waiting.
const LONGEST_GAP: Duration = Duration::from_millis(250);

/// The most that a sleeper reads when it wakes.
const MAX_WAKEUPS: usize = 64;

/// How long one blocking call has seen nothing happen. It must not outlive the call, since the
/// helper thread relies on its owner's polls.
#[derive(Default)]
pub struct Backoff {
    spins: u32,
    /// At the last look at the clock.
    idle_millis: u32,
    idle_since: Option<Instant>,
    relief: Option<PollingGuard>,
}

/// How a blocked thread has passed the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    Spun,
    Yielded,
    Slept,
}

/// What a thread with nothing to do should do next.
pub(crate) enum Rest {
    Yield,
    Sleep(Duration),
}

impl Backoff {
    pub(crate) fn choose(&mut self, now: Instant, core: &CoreLoad) -> Rest {
        let since = self.idle_since.get_or_insert(now);
        let longest = Duration::from_millis(self.idle_millis.into()) + LONGEST_GAP;
        *since += (now - *since).saturating_sub(longest);
        let idle = now - *since;
        self.idle_millis = idle.as_millis().try_into().unwrap_or(u32::MAX);
        if idle >= SLEEP_AFTER || take_one(&core.sleeps_left) {
            Rest::Sleep((idle / 8).clamp(*NAPS.start(), *NAPS.end()))
        } else {
            Rest::Yield
        }
    }

    #[inline(never)]
    pub(crate) fn relieve(&mut self, helper: &Arc<Wakeup>) {
        self.relief.get_or_insert_with(|| PollingGuard::new(helper));
    }

    /// For how long nothing had happened at the last look at the clock, in whole milliseconds.
    #[inline(always)]
    pub(crate) fn idle_time(&self) -> Duration {
        Duration::from_millis(self.idle_millis.into())
    }

    /// Whether nothing has happened for `time`, which is at least a millisecond. It reads no clock.
    #[inline(always)]
    pub fn has_lasted(&self, time: Duration) -> bool {
        self.idle_millis > 0 && Duration::from_millis(self.idle_millis.into()) >= time
    }

    /// Counts a spin, unless it is time to give up the core.
    #[inline(always)]
    pub(crate) fn spin(&mut self, core: &CoreLoad) -> bool {
        self.spins = self.spins.saturating_add(1);
        self.spins <= SPINS && !core.is_shared()
    }
}

/// What yields have shown of other threads on this process's cores. No launcher flag is needed.
#[derive(Default)]
pub(crate) struct CoreLoad {
    shared: AtomicBool,
    /// A bit for each recent yield that lost a time slice.
    hogged: AtomicU32,
    sleeps_left: AtomicU32,
    untimed_left: AtomicU32,
}

impl CoreLoad {
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.shared.load(Relaxed)
    }

    pub fn yield_now(&self, now: Instant) {
        sched_yield();
        let took = now.elapsed();
        self.shared.store(took > SHARED_CORE, Relaxed);
        let recent = (self.hogged.load(Relaxed) << 1 | u32::from(took > HOGGED_CORE)) & 0xFF;
        self.hogged.store(recent, Relaxed);
        if took > SHARED_CORE && recent == 0 {
            self.untimed_left.store(UNTIMED_YIELDS, Relaxed);
        }
        // One long yield may be an interrupt or the hypervisor.
        if took > HOGGED_CORE && recent.count_ones() >= 2 {
            self.sleeps_left.store(SLEEPS_WHEN_HOGGED, Relaxed);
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

/// Where threads sleep: one on the links' descriptors, any others beside it.
pub(crate) struct WaitQueue {
    poller: Arc<OwnedFd>,
    alarm: OwnedFd,
    /// A nonblocking socket, on which any datagram wakes the sleepers.
    wakeups: Mutex<Option<Arc<dyn AsFd + Send + Sync>>>,
    occupied: AtomicBool,
    /// Whether a thread sleeps on the descriptors.
    watched: Mutex<bool>,
    woken: Condvar,
}

impl WaitQueue {
    pub fn new() -> Result<Self, Error> {
        let failed = |cause| Error::system("make a descriptor to sleep on", cause);
        Ok(Self {
            poller: Arc::new(epoll::create(epoll::CreateFlags::CLOEXEC).map_err(failed)?),
            alarm: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(failed)?,
            wakeups: Mutex::default(),
            occupied: AtomicBool::new(false),
            watched: Mutex::new(false),
            woken: Condvar::new(),
        })
    }

    /// The epoll instance in which links register their descriptors.
    pub fn poller(&self) -> Arc<OwnedFd> {
        self.poller.clone()
    }

    fn watched(&self) -> MutexGuard<'_, bool> {
        self.watched.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wake_on(&self, socket: Arc<dyn AsFd + Send + Sync>) {
        *self.wakeups.lock().unwrap_or_else(PoisonError::into_inner) = Some(socket);
    }

    /// Whether a thread sleeps on the descriptors.
    pub fn is_watched(&self) -> bool {
        *self.watched()
    }

    /// Sleeps for up to `nap`, and returns whether another thread or a datagram cut it short.
    /// The thread that gets to watch the descriptors does so through `watch`, which must prepare
    /// the links and then call its argument.
    pub fn sleep(&self, nap: Duration, watch: impl FnOnce(&mut dyn FnMut())) -> bool {
        let mut watched = self.watched();
        self.occupied.store(true, Relaxed);
        if std::mem::replace(&mut *watched, true) {
            let slept = self.woken.wait_timeout(watched, nap);
            return !slept.unwrap_or_else(PoisonError::into_inner).1.timed_out();
        }
        drop(watched);
        let wakeups = (self.wakeups.lock().unwrap_or_else(PoisonError::into_inner)).clone();
        let mut roused = false;
        watch(&mut || {
            let socket = wakeups.as_deref().map_or(self.alarm.as_fd(), AsFd::as_fd);
            let descriptors = [self.poller.as_fd(), self.alarm.as_fd(), socket];
            let mut sources = descriptors.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let sources = &mut sources[..2 + usize::from(wakeups.is_some())];
            // A signal only shortens the sleep.
            let _ = poll(sources, Timespec::try_from(nap).ok().as_ref());
            for source in sources[1..].iter().filter(|it| !it.revents().is_empty()) {
                let reads = (0..MAX_WAKEUPS).map(|_| rustix::io::read(source, &mut [0u8; 8]));
                roused |= reads.take_while(Result::is_ok).count() > 0;
            }
        });
        *self.watched() = false;
        // A datagram may be meant for any of them.
        if roused {
            self.woken.notify_all();
        }
        roused
    }

    /// Wakes every sleeper, since this thread may have done what they wait for.
    #[inline(always)]
    pub fn wake(&self) {
        if self.occupied.load(Relaxed) {
            self.rouse_sleepers();
        }
    }

    #[cold]
    fn rouse_sleepers(&self) {
        let watched = self.watched();
        self.occupied.store(false, Relaxed);
        self.woken.notify_all();
        if *watched {
            let _ = rustix::io::write(&self.alarm, &1u64.to_ne_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_spent_stopped_is_not_time_spent_waiting() {
        let (mut backoff, core) = (Backoff::default(), CoreLoad::default());
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        backoff.choose(start, &core);
        let resumed = start + 3600 * second;
        for tenths in 0..=8 {
            assert!(!backoff.has_lasted(second), "{tenths}");
            backoff.choose(resumed + second * tenths / 10, &core);
        }
        assert!(backoff.has_lasted(second));
    }
}
