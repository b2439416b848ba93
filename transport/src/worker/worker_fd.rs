//! A descriptor on which a program's own event loop sleeps, in the progress thread's place.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::event::epoll;

use super::core::sleep_time;
use super::handle::Worker;
use super::wakeup::Wakeup;
use crate::types::error::Error;

pub(crate) struct WorkerFd {
    /// An epoll instance that holds the links' descriptors and the wake-up's.
    all: OwnedFd,
    wakeup: Arc<Wakeup>,
    /// It is set with the engine locked, so a caller that has had the lock since then sees it.
    is_armed: AtomicBool,
}

impl AsFd for WorkerFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.all.as_fd()
    }
}

impl WorkerFd {
    pub fn new(worker: &Worker) -> Result<Self, Error> {
        let make = || {
            let (all, wakeup) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, Wakeup::new()?);
            let [event, alarm] = wakeup.descriptors();
            for source in [&*worker.wait_queue().poller(), event, alarm] {
                let unused = epoll::EventData::new_u64(0);
                epoll::add(&all, source, unused, epoll::EventFlags::IN)?;
            }
            let is_armed = AtomicBool::new(false);
            Ok(Self {
                all,
                wakeup,
                is_armed,
            })
        };
        make().map_err(|cause: rustix::io::Errno| {
            Error::system("make a descriptor to sleep on", cause)
        })
    }

    /// Returns false if its worker has work. Otherwise the descriptor becomes readable when there is
    /// some, when another thread polls, or when the links' timers are due.
    pub fn arm(&self, worker: &Worker) -> bool {
        let mut core = worker.lock();
        let slept_through = self.wakeup.reset();
        self.is_armed.store(true, Relaxed);
        let is_quiet = core.work_before_sleep(&self.wakeup, slept_through, |_| 0)
            & !core.engine.take_newly_readable()
            && !core.engine.has_completions();
        self.wakeup.set_alarm(sleep_time(slept_through));
        drop(core);
        if !is_quiet {
            worker.wake_waiters();
        }
        is_quiet
    }

    #[inline(always)]
    pub fn wake_if_armed(&self) {
        if self.is_armed.load(Relaxed) && self.is_armed.swap(false, Relaxed) {
            self.wakeup.wake();
        }
    }
}
