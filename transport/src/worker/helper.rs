//! The thread that serves remote memory access while the program computes.
//!
//! While the program polls the worker it keeps putting off the helper's alarm, since waking a thread
//! on its core costs it many messages' time. Once the program has stopped, the alarm goes off and the
//! helper takes over: it sends what waits, and sleeps on the links' descriptors.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use super::{Core, Worker};
use crate::error::Error;
use crate::system;

/// The program has then left less than a millisecond ago.
const ALARM_AFTER: Duration = Duration::from_micros(900);
const POSTPONE_EVERY: Duration = Duration::from_micros(500);
/// A wake-up that crosses the request for it is missed, so the first sleep is short.
const FIRST_SLEEP: Duration = Duration::from_micros(200);
/// Bounds how late the links' timers fire.
const LONG_SLEEP: Duration = Duration::from_millis(50);

/// How long to sleep on the links, given whether the last such sleep ran its full time.
pub(super) fn sleep_time(slept_through: bool) -> Duration {
    if slept_through {
        LONG_SLEEP
    } else {
        FIRST_SLEEP
    }
}

/// Ends the helper's sleep.
pub(super) struct Bell {
    pub event: OwnedFd,
    pub alarm: OwnedFd,
    is_dismissed: AtomicBool,
}

impl Bell {
    pub fn new() -> rustix::io::Result<Arc<Self>> {
        let timer = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(Arc::new(Self {
            event: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            alarm: timerfd_create(TimerfdClockId::Monotonic, timer)?,
            is_dismissed: AtomicBool::new(false),
        }))
    }

    /// Undoes any ringing, and returns whether the alarm had gone off.
    pub fn silence(&self) -> bool {
        let _ = rustix::io::read(&self.event, &mut [0u8; 8]);
        rustix::io::read(&self.alarm, &mut [0u8; 8]).is_ok()
    }

    #[cold]
    pub fn ring(&self) {
        let _ = rustix::io::write(&self.event, &1u64.to_ne_bytes());
    }

    /// Also silences an alarm that has gone off.
    pub fn set_alarm(&self, after: Duration) {
        let once = Itimerspec {
            it_interval: Timespec::default(),
            it_value: Timespec::try_from(after).expect("the time is short"),
        };
        timerfd_settime(&self.alarm, TimerfdTimerFlags::empty(), &once).expect("the time is valid");
    }

    /// Sleeps until the bell rings, `other` is readable or `time` has passed. Returns which of the
    /// first two happened.
    fn sleep(&self, other: &OwnedFd, time: Option<Duration>) -> [bool; 2] {
        let mut sources = [&self.event, other].map(|fd| PollFd::new(fd, PollFlags::IN));
        let time = time.and_then(|time| Timespec::try_from(time).ok());
        // A failure only shortens the sleep.
        let _ = poll(&mut sources, time.as_ref());
        let ready = sources.map(|source| !source.revents().is_empty());
        if ready[0] {
            let _ = rustix::io::read(&self.event, &mut [0u8; 8]);
        }
        ready
    }
}

/// The polling program's hold on the helper's alarm.
pub(super) struct Snooze {
    bell: Arc<Bell>,
    postponed: Instant,
}

impl Snooze {
    pub fn postpone(&mut self, now: Instant) {
        if now.saturating_duration_since(self.postponed) >= POSTPONE_EVERY {
            self.postponed = now;
            self.bell.set_alarm(ALARM_AFTER);
        }
    }
}

impl Core {
    /// Does a round of work. If there was none, it asks the links for a wake-up and returns true.
    pub(super) fn work_before_sleep(&mut self, bell: &Arc<Bell>, slept_through: bool) -> bool {
        match slept_through {
            true => self.engine.link().interrupt_sleep(),
            false => self.engine.link().cancel_wakeup(),
        }
        self.engine.hasten_link();
        let events = self.engine.progress_in_background(Instant::now());
        self.print_warnings();
        let is_quiet = events == 0 && self.engine.link().request_wakeup();
        self.sleeping_helper = is_quiet.then(|| bell.clone());
        // The program's next poll then rings the bell, and takes what was kept for it.
        self.polls_until_tend = 1;
        is_quiet
    }
}

/// Dropping it ends the thread.
pub struct Helper {
    bell: Arc<Bell>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    /// From here on the worker is locked, whatever its threading. The helper reports no token and
    /// calls no custom layout.
    pub fn start_helper(self: &Arc<Self>) -> Result<Helper, Error> {
        const ACTION: &str = "start the helper thread";
        let bell = Bell::new().map_err(|cause| Error::system(ACTION, cause))?;
        self.core.lock().snooze = Some(Snooze {
            bell: bell.clone(),
            postponed: Instant::now(),
        });
        self.core.make_concurrent();
        let (worker, heard) = (self.clone(), bell.clone());
        let thread = system::spawn("rucx-helper", move || worker.help(&heard));
        let thread = Some(thread.map_err(|cause| Error::system(ACTION, cause))?);
        Ok(Helper { bell, thread })
    }

    fn help(&self, bell: &Arc<Bell>) {
        let links = self.dormitory.poller();
        let (mut seen, mut slept_through, mut is_alarmed) = (None, false, false);
        while !bell.is_dismissed.load(SeqCst) {
            let core = self.core.lock_if_idle().filter(|core| {
                let has_left = seen.replace(core.activity()) == Some(core.activity());
                (has_left || is_alarmed) && !self.dormitory.is_watched()
            });
            let Some(mut core) = core else {
                slept_through = false;
                bell.set_alarm(ALARM_AFTER);
                [_, is_alarmed] = bell.sleep(&bell.alarm, None);
                continue;
            };
            is_alarmed = false;
            let is_quiet = core.work_before_sleep(bell, slept_through);
            seen = Some(core.activity());
            drop(core);
            let time = sleep_time(slept_through);
            slept_through = is_quiet && bell.sleep(&links, Some(time)) == [false; 2];
        }
        self.core.lock().snooze = None;
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.bell.is_dismissed.store(true, SeqCst);
        self.bell.ring();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
