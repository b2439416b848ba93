//! The thread that makes progress while the program computes.
//!
//! It is on duty while it must serve peers' accesses, and from the moment when the
//! program [leaves](Worker::leave) work behind until that is done. Otherwise it does not wake.
//!
//! While the program polls the worker it keeps putting off the helper's alarm, since waking a thread
//! on its core costs it many messages' time. Once the program has stopped, the alarm goes off and the
//! helper takes over: it sends what waits, and sleeps on the links' descriptors. While the program is
//! blocked in a long call, the helper does not wake at all.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::{Core, Worker};
use crate::link::Link;
use crate::sys::{self, lock};
use crate::types::error::Error;
use crate::worker::wakeup::{ALARM_AFTER, Wakeup};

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

/// Why the helper is on duty. While it is, it is awake, or its alarm is set, or a relief will set that.
pub(super) struct Duty {
    bell: Arc<Wakeup>,
    /// How many [`ProgressThread`]s serve peers.
    services: u32,
    /// The program has left work since the alarm was last put off. One that does so again and again
    /// keeps the helper on duty, and so sets the alarm no more often than one that polls.
    is_renewed: bool,
    postponed: Instant,
}

impl Duty {
    fn begin(&mut self) {
        if !self.bell.is_on_duty() {
            self.bell.set_on_duty(true);
            self.postponed = Instant::now();
            self.bell.set_alarm(ALARM_AFTER);
        }
    }

    fn end(&mut self) {
        self.bell.set_on_duty(false);
        self.bell.cancel_alarm();
    }
}

impl Core {
    /// Tells the helper that the program is still polling.
    pub(super) fn postpone_helper(&mut self, now: Instant) {
        let Some(duty) = &mut self.duty else { return };
        if !duty.bell.is_on_duty()
            || now.saturating_duration_since(duty.postponed) < POSTPONE_EVERY
            || duty.bell.is_parked()
        {
            return;
        }
        duty.postponed = now;
        if duty.services > 0 || std::mem::take(&mut duty.is_renewed) || self.engine.needs_progress()
        {
            duty.bell.set_alarm(ALARM_AFTER);
        } else {
            duty.end();
        }
    }

    /// Ends the helper's duty if nothing calls for it, and returns whether it did.
    fn relieve_helper(&mut self) -> bool {
        let duty = self.duty.as_mut().expect("the helper is running");
        let is_over = duty.services == 0 && !self.engine.needs_progress();
        if is_over {
            duty.end();
            self.sleeping_helper = None;
            self.engine.link().cancel_wakeup();
        }
        is_over
    }

    /// Does a round of work. If there was none, it asks the links for a wake-up and returns true.
    pub(super) fn work_before_sleep(&mut self, bell: &Arc<Wakeup>, slept_through: bool) -> bool {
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

/// A worker's helper thread, which ends when this is dropped.
pub(super) struct Thread {
    worker: Arc<Worker>,
    bell: Arc<Wakeup>,
    is_dismissed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

/// Keeps the helper thread running. That reports no token, and calls only layouts that suit it.
pub struct ProgressThread {
    thread: Arc<Thread>,
    serves_peers: bool,
}

impl Worker {
    /// Starts the helper thread, off duty, unless it is running. This must not overlap the end of an
    /// earlier one.
    fn helper_thread(self: &Arc<Self>) -> Result<Arc<Thread>, Error> {
        const ACTION: &str = "start the helper thread";
        let mut current = self.helper.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(running) = current.upgrade() {
            return Ok(running);
        }
        let bell = Wakeup::new().map_err(|cause| Error::system(ACTION, cause))?;
        let bell = self.helper_bell.get_or_init(|| bell).clone();
        if !lock::are_visits_possible() {
            self.core.make_concurrent();
        }
        let is_dismissed = Arc::new(AtomicBool::new(false));
        let (worker, heard, dismissal) = (self.clone(), bell.clone(), is_dismissed.clone());
        let thread = sys::spawn("rucx-helper", move || worker.help(&heard, &dismissal));
        let thread = Some(thread.map_err(|cause| Error::system(ACTION, cause))?);
        self.core.lock().duty = Some(Duty {
            bell: bell.clone(),
            services: 0,
            is_renewed: false,
            postponed: Instant::now(),
        });
        let started = Arc::new(Thread {
            worker: self.clone(),
            bell,
            is_dismissed,
            thread,
        });
        *current = Arc::downgrade(&started);
        Ok(started)
    }

    /// A helper that only finishes what the program [leaves](Worker::leave).
    pub fn start_helper_on_call(self: &Arc<Self>) -> Result<ProgressThread, Error> {
        Ok(ProgressThread {
            thread: self.helper_thread()?,
            serves_peers: false,
        })
    }

    /// A helper that also serves peers' accesses, and so is always on duty.
    pub fn start_progress_thread(self: &Arc<Self>) -> Result<ProgressThread, Error> {
        let mut helper = self.start_helper_on_call()?;
        let mut core = self.core.lock();
        let duty = core.duty.as_mut().expect("the helper is running");
        duty.services += 1;
        duty.begin();
        helper.serves_peers = true;
        Ok(helper)
    }

    /// For a caller that has started something and may now compute. If that needs further progress,
    /// and the caller makes none within a millisecond, the helper thread does.
    #[inline]
    pub fn leave(&self) {
        let core = &mut *self.core.lock();
        if core.engine.needs_progress()
            && let Some(duty) = &mut core.duty
        {
            duty.is_renewed = true;
            duty.begin();
            // This counts as activity, so a helper that is woken waits for the end of a burst.
            core.tends = core.tends.wrapping_add(1);
            core.wake_helper();
        }
    }

    fn help(&self, bell: &Arc<Wakeup>, is_dismissed: &AtomicBool) {
        lock::prepare_visits();
        let links = self.dormitory.poller();
        let (mut seen, mut slept_through, mut is_alarmed) = (None, false, false);
        while !is_dismissed.load(SeqCst) {
            if let Some(has_gone_off) = bell.park() {
                (slept_through, is_alarmed) = (false, has_gone_off);
                continue;
            }
            if !is_alarmed && !bell.is_on_duty() {
                slept_through = false;
                [_, is_alarmed] = bell.sleep(&bell.alarm, None);
                continue;
            }
            let core = self.core.visit().filter(|core| {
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
            if core.relieve_helper() {
                continue;
            }
            let is_quiet = core.work_before_sleep(bell, slept_through);
            seen = Some(core.activity());
            drop(core);
            let time = sleep_time(slept_through);
            slept_through = is_quiet && bell.sleep(&links, Some(time)) == [false; 2];
        }
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        let mut core = self.thread.worker.core.lock();
        core.duty.as_mut().expect("the helper is running").services -= u32::from(self.serves_peers);
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.is_dismissed.store(true, SeqCst);
        self.bell.ring();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
        if let Some(mut duty) = self.worker.core.lock().duty.take() {
            duty.end();
        }
    }
}
