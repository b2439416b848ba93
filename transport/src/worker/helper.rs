//! The thread that serves remote memory access while the program computes.
//!
//! While the program polls the worker, the helper only looks in now and then. Once the program has
//! stopped, the helper takes over: it sends what waits, and sleeps on the links' descriptors.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use super::Worker;
use crate::error::Error;
use crate::system;

/// Two looks tell that the program has left, which is then less than a millisecond ago.
const LOOK_EVERY: Duration = Duration::from_micros(450);
/// A wake-up that crosses the request for it is missed, so the first sleep is short.
const FIRST_SLEEP: Duration = Duration::from_micros(200);
/// Bounds how late the links' timers fire.
const LONG_SLEEP: Duration = Duration::from_millis(50);

/// Ends the helper's sleep.
pub(super) struct Bell {
    event: OwnedFd,
    is_dismissed: AtomicBool,
}

impl Bell {
    #[cold]
    pub fn ring(&self) {
        let _ = rustix::io::write(&self.event, &1u64.to_ne_bytes());
    }

    /// Returns whether the whole time has passed.
    fn sleep(&self, time: Duration, links: Option<&OwnedFd>) -> bool {
        let mut sources =
            [&self.event, links.unwrap_or(&self.event)].map(|fd| PollFd::new(fd, PollFlags::IN));
        let ready = poll(&mut sources, Timespec::try_from(time).ok().as_ref());
        if !sources[0].revents().is_empty() {
            let _ = rustix::io::read(&self.event, &mut [0u8; 8]);
        }
        ready == Ok(0)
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
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let event = event.map_err(|cause| Error::system(ACTION, cause))?;
        let bell = Arc::new(Bell {
            event,
            is_dismissed: AtomicBool::new(false),
        });
        self.core.make_concurrent();
        let (worker, heard) = (self.clone(), bell.clone());
        let thread = system::spawn("rucx-helper", move || worker.help(&heard));
        let thread = Some(thread.map_err(|cause| Error::system(ACTION, cause))?);
        Ok(Helper { bell, thread })
    }

    fn help(&self, bell: &Arc<Bell>) {
        let links = self.dormitory.poller();
        let (mut seen, mut slept_through) = (None, false);
        while !bell.is_dismissed.load(SeqCst) {
            let core = self.core.lock_if_idle().filter(|core| {
                let has_left = seen.replace(core.activity()) == Some(core.activity());
                has_left && !self.dormitory.is_watched()
            });
            let Some(mut core) = core else {
                slept_through = false;
                bell.sleep(LOOK_EVERY, None);
                continue;
            };
            core.sleeping_helper = None;
            core.engine.link().cancel_wakeup();
            core.engine.hasten_link();
            let events = core.engine.progress_in_background(Instant::now());
            core.print_warnings();
            let is_quiet = events == 0 && core.engine.link().request_wakeup();
            core.sleeping_helper = is_quiet.then(|| bell.clone());
            // The program's next poll then rings the bell, and takes what was kept for it.
            core.polls_until_tend = 1;
            seen = Some(core.activity());
            drop(core);
            slept_through = is_quiet
                && bell.sleep(
                    if slept_through {
                        LONG_SLEEP
                    } else {
                        FIRST_SLEEP
                    },
                    Some(&links),
                );
        }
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
