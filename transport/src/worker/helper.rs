//! The thread that serves remote memory access while the program computes.
//!
//! While the program polls the worker it keeps putting off the helper's alarm, since waking a thread
//! on its core costs it many messages' time. Once the program has stopped, the alarm goes off and the
//! helper takes over: it sends what waits, and sleeps on the links' descriptors. While the program is
//! blocked in a long call, the helper does not wake at all.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::{Core, Worker};
use crate::bell::{ALARM_AFTER, Bell};
use crate::error::Error;
use crate::system;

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

/// The polling program's hold on the helper's alarm.
pub(super) struct Snooze {
    bell: Arc<Bell>,
    postponed: Instant,
}

impl Snooze {
    pub fn postpone(&mut self, now: Instant) {
        if now.saturating_duration_since(self.postponed) >= POSTPONE_EVERY && !self.bell.is_parked()
        {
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
    is_dismissed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    /// From here on the worker is locked, whatever its threading. The helper reports no token and
    /// calls no custom layout. A worker has one helper at a time.
    pub fn start_helper(self: &Arc<Self>) -> Result<Helper, Error> {
        const ACTION: &str = "start the helper thread";
        let bell = Bell::new().map_err(|cause| Error::system(ACTION, cause))?;
        let bell = self.helper_bell.get_or_init(|| bell).clone();
        self.core.lock().snooze = Some(Snooze {
            bell: bell.clone(),
            postponed: Instant::now(),
        });
        self.core.make_concurrent();
        let is_dismissed = Arc::new(AtomicBool::new(false));
        let (worker, heard, dismissal) = (self.clone(), bell.clone(), is_dismissed.clone());
        let thread = system::spawn("rucx-helper", move || worker.help(&heard, &dismissal));
        let thread = Some(thread.map_err(|cause| Error::system(ACTION, cause))?);
        Ok(Helper {
            bell,
            is_dismissed,
            thread,
        })
    }

    fn help(&self, bell: &Arc<Bell>, is_dismissed: &AtomicBool) {
        let links = self.dormitory.poller();
        let (mut seen, mut slept_through, mut is_alarmed) = (None, false, false);
        while !is_dismissed.load(SeqCst) {
            if let Some(has_gone_off) = bell.park() {
                (slept_through, is_alarmed) = (false, has_gone_off);
                continue;
            }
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
        self.is_dismissed.store(true, SeqCst);
        self.bell.ring();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
