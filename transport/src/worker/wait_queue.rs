//! Where blocked threads sleep.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll};

use crate::types::error::Error;

/// The most that a sleeper reads when it wakes.
const MAX_WAKEUPS: usize = 64;

/// One thread sleeps on the links' descriptors, and any others beside it.
pub(super) struct WaitQueue {
    poller: Arc<OwnedFd>,
    alarm: OwnedFd,
    /// A nonblocking socket, on which any datagram wakes the sleepers.
    wakeups: OnceLock<Arc<dyn AsFd + Send + Sync>>,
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
            wakeups: OnceLock::new(),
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

    pub fn wake_on(&self, socket: Arc<dyn AsFd + Send + Sync>) {
        assert!(
            self.wakeups.set(socket).is_ok(),
            "a worker has one such socket"
        );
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
        let wakeups = self.wakeups.get();
        let mut is_woken = false;
        watch(&mut || {
            let socket = wakeups.map_or(self.alarm.as_fd(), |socket| socket.as_fd());
            let descriptors = [self.poller.as_fd(), self.alarm.as_fd(), socket];
            let mut sources = descriptors.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let sources = &mut sources[..2 + usize::from(wakeups.is_some())];
            // A signal only shortens the sleep.
            let _ = poll(sources, Timespec::try_from(nap).ok().as_ref());
            for source in sources[1..].iter().filter(|it| !it.revents().is_empty()) {
                let reads = (0..MAX_WAKEUPS).map(|_| rustix::io::read(source, &mut [0u8; 8]));
                is_woken |= reads.take_while(Result::is_ok).count() > 0;
            }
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
