//! A descriptor on which a program's own event loop sleeps, in the helper thread's place.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::event::epoll;

use super::Worker;
use super::progress_thread;
use crate::types::error::Error;
use crate::worker::wakeup::Wakeup;

pub(crate) struct WorkerFd {
    /// An epoll instance that holds the links' descriptors and the bell's.
    all: OwnedFd,
    bell: Arc<Wakeup>,
    /// It is set with the engine locked, so a caller that has had the lock since then sees it.
    is_armed: AtomicBool,
}

impl AsFd for WorkerFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.all.as_fd()
    }
}

impl WorkerFd {
    #[inline(always)]
    pub fn ring_if_armed(&self) {
        if self.is_armed.load(Relaxed) && self.is_armed.swap(false, Relaxed) {
            self.bell.ring();
        }
    }
}

impl Worker {
    pub(crate) fn doorbell(&self) -> Result<WorkerFd, Error> {
        let make = || {
            let (all, bell) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, Wakeup::new()?);
            for source in [&*self.dormitory.poller(), &bell.event, &bell.alarm] {
                let unused = epoll::EventData::new_u64(0);
                epoll::add(&all, source, unused, epoll::EventFlags::IN)?;
            }
            let is_armed = AtomicBool::new(false);
            Ok(WorkerFd {
                all,
                bell,
                is_armed,
            })
        };
        make().map_err(|cause: rustix::io::Errno| {
            Error::system("make a descriptor to sleep on", cause)
        })
    }

    /// Returns false if there is work. Otherwise the doorbell becomes readable when there is some,
    /// when another thread polls, or when the links' timers are due.
    pub(crate) fn arm(&self, doorbell: &WorkerFd) -> bool {
        let (mut core, bell) = (self.core.lock(), &doorbell.bell);
        let slept_through = bell.silence();
        doorbell.is_armed.store(true, Relaxed);
        let is_quiet = core.work_before_sleep(bell, slept_through)
            & !core.engine.take_newly_readable()
            && !core.engine.has_reports();
        bell.set_alarm(progress_thread::sleep_time(slept_through));
        drop(core);
        if !is_quiet {
            self.rouse_sleepers();
        }
        is_quiet
    }
}
