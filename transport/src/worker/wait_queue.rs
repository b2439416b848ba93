//! Where blocked threads sleep.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll};

use crate::memory::WakeSocket;
use crate::types::error::Error;

/// One thread sleeps on the links' descriptors, and any others beside it.
pub(super) struct WaitQueue {
    poller: Arc<OwnedFd>,
    alarm: OwnedFd,
    /// Any datagram on it wakes the sleepers.
    socket: OnceLock<Arc<WakeSocket>>,
    occupied: AtomicBool,
    /// Whether a thread sleeps on the descriptors. The progress thread may wait for this lock while
    /// static data moves, when it must not allocate as `parking_lot` would.
    watched: Mutex<bool>,
    woken: Condvar,
}

impl WaitQueue {
    pub fn new() -> Result<Self, Error> {
        let failed = |cause| Error::system("make a descriptor to sleep on", cause);
        Ok(Self {
            poller: Arc::new(epoll::create(epoll::CreateFlags::CLOEXEC).map_err(failed)?),
            alarm: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(failed)?,
            socket: OnceLock::new(),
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

    pub fn open_socket(&self) -> Result<Arc<WakeSocket>, Error> {
        if let Some(socket) = self.socket.get() {
            return Ok(socket.clone());
        }
        let socket = Arc::new(WakeSocket::new()?);
        Ok(self.socket.get_or_init(|| socket).clone())
    }

    pub fn socket(&self) -> Option<&WakeSocket> {
        self.socket.get().map(Arc::as_ref)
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
        let wakeups = self.socket();
        let mut is_woken = false;
        watch(&mut || {
            let socket = wakeups.map_or(self.alarm.as_fd(), |socket| socket.as_fd());
            let descriptors = [self.poller.as_fd(), self.alarm.as_fd(), socket];
            let mut sources = descriptors.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let sources = &mut sources[..2 + usize::from(wakeups.is_some())];
            // A signal only shortens the sleep.
            let _ = poll(sources, Timespec::try_from(nap).ok().as_ref());
            let is_ready = |index: usize| {
                sources
                    .get(index)
                    .is_some_and(|it| !it.revents().is_empty())
            };
            is_woken = is_ready(1) && rustix::io::read(&self.alarm, &mut [0u8; 8]).is_ok();
            is_woken |= is_ready(2) && wakeups.is_some_and(WakeSocket::drain);
        });
        *self.watched() = false;
        // A datagram may be meant for any of them.
        if is_woken {
            self.woken.notify_all();
        }
        is_woken
    }

    /// Wakes every sleeper, since this thread may have done what they wait for.
    #[inline(always)]
    pub fn wake(&self) {
        if self.occupied.load(Relaxed) {
            self.wake_all();
        }
    }

    #[cold]
    fn wake_all(&self) {
        let watched = self.watched();
        self.occupied.store(false, Relaxed);
        self.woken.notify_all();
        if *watched {
            let _ = rustix::io::write(&self.alarm, &1u64.to_ne_bytes());
        }
    }
}
