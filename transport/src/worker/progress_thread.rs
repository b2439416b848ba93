//! The thread that makes progress while the program computes.
//!
//! Off [duty](super::duty) it does not wake. On duty, its alarm goes off once the program has stopped
//! polling, and it takes over: it sends what waits, and sleeps on the links' descriptors. While the
//! program is blocked in a long call, it does not wake at all.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use super::core::sleep_time;
use super::duty::Duty;
use super::handle::Worker;
use super::tasks::advance_in_background;
use super::wakeup::Wakeup;
use crate::proto::MOST_STALL_CHECKS;
use crate::sys::{self, bias};
use crate::types::error::Error;

const STALL_LOOKS: u64 = MOST_STALL_CHECKS as u64 + 1;
/// A receive may stay posted for a whole job, and needs no timer.
const IDLE_SLEEP: Duration = Duration::from_secs(1);
/// A link stays readable while it lacks the descriptor to accept a caller with. After so many wake-ups in a
/// row that bring nothing, the thread pauses before each sleep.
const MOST_FALSE_ALARMS: u64 = 200;
const PAUSE: Duration = Duration::from_millis(1);

/// A worker's progress thread, which ends when this is dropped. It only queues completions, and calls
/// only layouts that suit it.
pub struct ProgressThread {
    worker: Arc<Worker>,
    wakeup: Arc<Wakeup>,
    is_dismissed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl ProgressThread {
    /// At first the thread only finishes what calls [hand to it](Worker::continue_in_background).
    ///
    /// # Panics
    /// If the worker has had one before.
    pub fn start(worker: &Arc<Worker>) -> Result<Self, Error> {
        const ACTION: &str = "start the helper thread";
        let wakeup = Wakeup::new().map_err(|cause| Error::system(ACTION, cause))?;
        let is_dismissed = Arc::new(AtomicBool::new(false));
        let shared = (worker.clone(), wakeup.clone(), is_dismissed.clone());
        // Off duty, the thread does not look at the worker.
        let thread = sys::spawn("rucx-helper", move || run(&shared.0, &shared.1, &shared.2));
        let thread = Some(thread.map_err(|cause| Error::system(ACTION, cause))?);
        worker.admit_progress_thread(wakeup.clone());
        worker.lock().duty = Some(Duty::new(wakeup.clone()));
        Ok(Self {
            worker: worker.clone(),
            wakeup,
            is_dismissed,
            thread,
        })
    }

    /// Whether it also serves peers' accesses, and so is always on duty.
    pub fn serve_peers(&self, serves_peers: bool) {
        if let Some(duty) = &mut self.worker.lock().duty {
            duty.serve_peers(serves_peers);
        }
    }
}

fn run(worker: &Worker, wakeup: &Arc<Wakeup>, is_dismissed: &AtomicBool) {
    bias::prepare_barrier();
    let links = worker.wait_queue().poller();
    let (mut seen, mut slept_through, mut is_alarmed) = (None, false, false);
    let (mut looks, mut false_alarms) = (0u64, 0u64);
    while !is_dismissed.load(SeqCst) {
        if let Some(has_gone_off) = wakeup.park() {
            (slept_through, is_alarmed) = (false, has_gone_off);
            continue;
        }
        if !is_alarmed && !wakeup.is_on_duty() {
            (slept_through, is_alarmed) = (false, wakeup.sleep_until_alarm());
            continue;
        }
        let core = worker.visit().filter(|core| {
            let has_left = seen.replace(core.activity()) == Some(core.activity());
            (has_left || is_alarmed) && !worker.wait_queue().is_watched()
        });
        let Some(mut core) = core else {
            wakeup.arm();
            (slept_through, is_alarmed) = (false, wakeup.sleep_until_alarm());
            continue;
        };
        is_alarmed = false;
        if core.end_duty() {
            continue;
        }
        let is_quiet = core.work_before_sleep(wakeup, slept_through, advance_in_background);
        seen = Some(core.activity());
        // It takes a few looks to find that a peer has left its part of a transfer undone.
        looks = if slept_through { looks + 1 } else { 0 };
        let is_early = looks < STALL_LOOKS && core.engine.has_work();
        let is_idle = slept_through && core.only_covers_receives();
        let socket = (worker.wait_queue().socket()).filter(|_| core.task_count > 0);
        drop(core);
        false_alarms = if is_quiet && !slept_through {
            false_alarms + 1
        } else {
            0
        };
        if false_alarms > MOST_FALSE_ALARMS {
            std::thread::sleep(PAUSE);
        }
        let time = if is_idle {
            IDLE_SLEEP
        } else {
            sleep_time(slept_through && !is_early)
        };
        slept_through = is_quiet && !wakeup.sleep_on_links(&links, socket, time);
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        self.is_dismissed.store(true, SeqCst);
        self.wakeup.wake();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
        self.worker.lock().duty = None;
    }
}
