//! A descriptor on which a program's own event loop sleeps, in the helper thread's place.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::event::epoll;

use super::Worker;
use super::helper::{self, Bell};
use crate::error::Error;

pub(crate) struct Doorbell {
    /// An epoll instance that holds the links' descriptors and the bell's.
    all: OwnedFd,
    bell: Arc<Bell>,
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.all.as_fd()
    }
}

impl Doorbell {
    pub fn ring(&self) {
        self.bell.ring();
    }
}

impl Worker {
    pub(crate) fn doorbell(&self) -> Result<Doorbell, Error> {
        let make = || {
            let (all, bell) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, Bell::new()?);
            for source in [&*self.dormitory.poller(), &bell.event, &bell.alarm] {
                let unused = epoll::EventData::new_u64(0);
                epoll::add(&all, source, unused, epoll::EventFlags::IN)?;
            }
            Ok(Doorbell { all, bell })
        };
        make().map_err(|cause: rustix::io::Errno| {
            Error::system("make a descriptor to sleep on", cause)
        })
    }

    /// Returns false if there is work. Otherwise the doorbell becomes readable when there is some,
    /// when another thread polls, or when the links' timers are due.
    pub(crate) fn arm(&self, doorbell: &Doorbell) -> bool {
        let (mut core, bell) = (self.core.lock(), &doorbell.bell);
        let slept_through = bell.silence();
        let is_quiet = core.work_before_sleep(bell) & !core.engine.take_newly_readable()
            && !core.engine.has_reports();
        bell.set_alarm(helper::sleep_time(slept_through));
        drop(core);
        if !is_quiet {
            self.rouse_sleepers();
        }
        is_quiet
    }
}
