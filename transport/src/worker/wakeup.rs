//! What wakes a thread that works in the program's absence.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use crate::memory::WakeSocket;

/// The program has then left less than a millisecond ago.
pub(super) const ALARM_AFTER: Duration = Duration::from_micros(900);

/// Ends the sleep of the progress thread, or of the program's event loop.
pub(super) struct Wakeup {
    event: OwnedFd,
    alarm: OwnedFd,
    /// How many [`PollingGuard`]s exist.
    guards: AtomicU32,
    /// The thread sleeps with no alarm set, so the last guard must set it.
    is_parked: AtomicBool,
    /// It changes only with the engine locked.
    is_on_duty: AtomicBool,
    /// For how many microseconds the progress thread's alarm is set.
    patience: AtomicU32,
}

impl Wakeup {
    pub fn new() -> rustix::io::Result<Arc<Self>> {
        let timer = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(Arc::new(Self {
            event: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            alarm: timerfd_create(TimerfdClockId::Monotonic, timer)?,
            guards: AtomicU32::new(0),
            is_parked: AtomicBool::new(false),
            is_on_duty: AtomicBool::new(false),
            patience: AtomicU32::new(ALARM_AFTER.as_micros() as u32),
        }))
    }

    /// One is readable after [`Wakeup::wake`], and the other once the alarm has gone off.
    pub fn descriptors(&self) -> [&OwnedFd; 2] {
        [&self.event, &self.alarm]
    }

    /// Undoes any wake-up, and returns whether the alarm had gone off.
    pub fn reset(&self) -> bool {
        let _ = rustix::io::read(&self.event, &mut [0u8; 8]);
        rustix::io::read(&self.alarm, &mut [0u8; 8]).is_ok()
    }

    #[cold]
    pub fn wake(&self) {
        let _ = rustix::io::write(&self.event, &1u64.to_ne_bytes());
    }

    /// Also resets an alarm that has gone off.
    pub fn set_alarm(&self, after: Duration) {
        let once = Itimerspec {
            it_interval: Timespec::default(),
            it_value: Timespec::try_from(after).expect("the time is short"),
        };
        timerfd_settime(&self.alarm, TimerfdTimerFlags::empty(), &once).expect("the time is valid");
    }

    pub fn patience(&self) -> Duration {
        Duration::from_micros(self.patience.load(Relaxed).into())
    }

    pub fn set_patience(&self, patience: Duration) {
        self.patience.store(patience.as_micros() as u32, Relaxed);
    }

    /// Sets the progress thread's alarm.
    pub fn arm(&self) {
        self.set_alarm(self.patience());
    }

    pub fn cancel_alarm(&self) {
        self.set_alarm(Duration::ZERO);
    }

    #[inline(always)]
    pub fn is_on_duty(&self) -> bool {
        self.is_on_duty.load(SeqCst)
    }

    pub fn set_on_duty(&self, is_on_duty: bool) {
        self.is_on_duty.store(is_on_duty, SeqCst);
    }

    /// Sleeps until it is woken, one of the `others` is readable or `time` has passed. Returns whether
    /// the first has happened, and which of the others are readable.
    fn sleep(&self, others: [BorrowedFd; 2], time: Option<Duration>) -> [bool; 3] {
        let sources = [self.event.as_fd(), others[0], others[1]];
        let mut sources = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let time = time.and_then(|time| Timespec::try_from(time).ok());
        // A failure only shortens the sleep.
        let _ = poll(&mut sources, time.as_ref());
        let ready = sources.map(|source| !source.revents().is_empty());
        if ready[0] {
            let _ = rustix::io::read(&self.event, &mut [0u8; 8]);
        }
        ready
    }

    /// Returns whether anything has cut the sleep short.
    pub fn sleep_on_links(
        &self,
        links: &OwnedFd,
        socket: Option<&WakeSocket>,
        time: Duration,
    ) -> bool {
        let others = [links.as_fd(), socket.map_or(links.as_fd(), AsFd::as_fd)];
        let ready = self.sleep(others, Some(time));
        if let Some(socket) = socket.filter(|_| ready[2]) {
            socket.drain();
        }
        ready.contains(&true)
    }

    /// Returns false if it is woken sooner.
    pub fn sleep_until_alarm(&self) -> bool {
        self.sleep([self.alarm.as_fd(); 2], None)[1]
    }

    /// Sleeps until the alarm after the last guard, and returns whether that went off. Without a
    /// guard it returns nothing, at once.
    pub fn park(&self) -> Option<bool> {
        if self.guards.load(SeqCst) == 0 {
            return None;
        }
        let _ = rustix::io::read(&self.alarm, &mut [0u8; 8]);
        // Pairs with `PollingGuard::end`: either this sees no guard left, or that sees the flag.
        self.is_parked.store(true, SeqCst);
        let is_alarmed = (self.guards.load(SeqCst) > 0).then(|| self.sleep_until_alarm());
        self.is_parked.store(false, SeqCst);
        is_alarmed
    }

    pub fn is_parked(&self) -> bool {
        self.is_parked.load(SeqCst)
    }
}

/// A blocked thread's promise to go on polling, which lets the progress thread sleep without an alarm.
pub(super) struct PollingGuard(Arc<Wakeup>);

impl PollingGuard {
    pub fn new(wakeup: &Arc<Wakeup>) -> Self {
        wakeup.guards.fetch_add(1, SeqCst);
        Self(wakeup.clone())
    }

    #[inline(never)]
    fn end(&self) {
        if self.0.guards.fetch_sub(1, SeqCst) == 1 && self.0.is_parked.swap(false, SeqCst) {
            self.0.arm();
        }
    }
}

impl Drop for PollingGuard {
    #[inline(always)]
    fn drop(&mut self) {
        self.end();
    }
}
