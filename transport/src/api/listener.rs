//! Meeting peers at a TCP port, over which the two [swap](super::handshake) their workers' addresses.
//! Data then takes the best link, as with any other endpoint.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{fmt, io};

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, epoll, eventfd};

use super::chores::{Chore, Pace};
use super::driver::Driver;
use super::lobby::{Lobby, watch};
use super::{Caller, Endpoint, Error, ErrorKind, Worker, reactor, secret};
use crate::sys::limits::describe;
use crate::sys::proof::Secret;

/// How often a worker that does not sleep asks the kernel for callers. A dial needs two looks.
const LOOK_EVERY: Duration = Duration::from_micros(100);

fn failure(kind: ErrorKind, action: impl fmt::Display, cause: &io::Error) -> Error {
    Error::new(kind, format!("cannot {action}: {}", describe(cause)))
}

/// What a listener shares with its worker's progress.
struct Port {
    /// With the task that awaits a caller.
    lobby: Mutex<(Lobby, Option<Waker>)>,
    /// Whether the lobby has news. It changes under that lock, as does `bell`, which is readable meanwhile.
    has_news: AtomicBool,
    bell: OwnedFd,
}

impl Port {
    /// Runs `change`, and has all who wait hear of any news.
    fn with_lobby<R>(&self, change: impl FnOnce(&mut Lobby, &mut Option<Waker>) -> R) -> R {
        let mut guard = self.lobby.lock();
        let (lobby, task) = &mut *guard;
        let (result, has_news) = (change(lobby, task), lobby.news() > 0);
        let _ = match (self.has_news.swap(has_news, Relaxed), has_news) {
            (false, true) => rustix::io::write(&self.bell, &1u64.to_ne_bytes()),
            (true, false) => rustix::io::read(&self.bell, &mut [0u8; 8]),
            _ => Ok(0),
        };
        let task = task.take_if(|_| has_news);
        drop(guard);
        task.into_iter().for_each(Waker::wake);
        result
    }
}

/// A worker's listeners, and when they were last looked at.
#[derive(Default)]
struct Ports(Mutex<(Vec<Weak<Port>>, Option<Instant>)>);

impl Chore<Driver> for Ports {
    fn run(&self, driver: &Arc<Driver>, pace: Pace) -> bool {
        let Some(mut guard) = (pace != Pace::Spinning)
            .then(|| self.0.try_lock())
            .flatten()
        else {
            return false;
        };
        let ((ports, last_look), now) = (&mut *guard, Instant::now());
        if pace == Pace::Late && last_look.is_some_and(|last| now < last + LOOK_EVERY) {
            return false;
        }
        *last_look = Some(now);
        let mut has_new_caller = false;
        ports.retain(|port| {
            let advance = |lobby: &mut Lobby, _: &mut _| {
                let before = lobby.news();
                lobby.advance();
                has_new_caller |= lobby.news() > before;
            };
            port.upgrade()
                .map(|port| port.with_lobby(advance))
                .is_some()
        });
        if has_new_caller {
            driver.core.wake_waiters();
        }
        has_new_caller
    }
}

/// A port at which other workers [dial](Worker::dial) this one. Whoever has its secret can become a peer,
/// or on loopback without one, any process of this host.
///
/// The worker's progress greets callers, and its [wait](Worker::wait) ends when one is ready.
pub struct Listener {
    worker: Worker,
    port: Arc<Port>,
    local_addr: SocketAddr,
    /// An epoll instance that holds the lobby's and the bell.
    events: OwnedFd,
}

impl Worker {
    /// Listens at an address such as `"0.0.0.0:7000"`. With port 0 the system picks one.
    ///
    /// Beyond loopback, the parameter `secret_file` must name a file with a secret, which callers need too.
    pub fn listen(&self, at: impl ToSocketAddrs) -> Result<Listener, Error> {
        self.listen_at_any(resolve(at)?, self.configured_secret()?.as_ref())
    }

    /// [Listens](Self::listen) with the secret itself: at least 16 bytes that are hard to guess. It is never sent.
    pub fn listen_with_secret(
        &self,
        at: impl ToSocketAddrs,
        secret: &[u8],
    ) -> Result<Listener, Error> {
        self.listen_at_any(resolve(at)?, Some(&secret::from_bytes(secret)?))
    }

    pub(super) fn configured_secret(&self) -> Result<Option<Secret>, Error> {
        let file = self.0.config.secret_file.as_deref();
        file.map(secret::from_file).transpose()
    }

    fn listen_at_any(
        &self,
        candidates: Vec<SocketAddr>,
        secret: Option<&Secret>,
    ) -> Result<Listener, Error> {
        self.0.check_open()?;
        let mut first = None;
        for at in candidates {
            match self.listen_at(at, secret) {
                Ok(listener) => return Ok(listener),
                Err(error) => first = first.or(Some(error)),
            }
        }
        Err(first.expect("there was a candidate"))
    }

    fn listen_at(&self, at: SocketAddr, secret: Option<&Secret>) -> Result<Listener, Error> {
        let secret = secret::needed_at(&at, secret)
            .map_err(|cause| Error::invalid(format!("cannot listen at {at}: {cause}")))?;
        let open = || {
            let socket = TcpListener::bind(at)?;
            let (local_addr, core) = (socket.local_addr()?, &self.0.core);
            let lobby = Lobby::new(socket, secret, core.name())?;
            let events = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
            watch(&events, &lobby.events)?;
            watch(&events, &bell)?;
            core.wake_for(&lobby.events)?;
            let port = Arc::new(Port {
                lobby: Mutex::new((lobby, None)),
                has_news: AtomicBool::new(false),
                bell,
            });
            (self.0.chores.get::<Ports>().0.lock().0).push(Arc::downgrade(&port));
            Ok(Listener {
                worker: self.clone(),
                port,
                local_addr,
                events,
            })
        };
        open().map_err(|cause| failure(ErrorKind::System, format!("listen at {at}"), &cause))
    }
}

/// At least one.
pub(super) fn resolve(name: impl ToSocketAddrs) -> Result<Vec<SocketAddr>, Error> {
    let found = name.to_socket_addrs().map(Vec::from_iter);
    let found = found.and_then(|found| match found.is_empty() {
        true => Err(io::Error::other("it has no address")),
        false => Ok(found),
    });
    found.map_err(|cause| failure(ErrorKind::InvalidInput, "look up the host and port", &cause))
}

impl Listener {
    /// Where it listens.
    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    /// Waits for the next peer, and makes progress meanwhile.
    pub fn accept(&mut self) -> Result<Endpoint, Error> {
        Ok(self
            .accept_timeout(Duration::MAX)?
            .expect("that time never ends"))
    }

    /// As [`accept`](Self::accept), for up to about `timeout`.
    pub fn accept_timeout(&mut self, timeout: Duration) -> Result<Option<Endpoint>, Error> {
        self.wait_for(timeout, Self::try_accept)
    }

    /// The next peer that has dialled, if there is one. A caller needs an answer on the way, so without
    /// progress one call is seldom enough. Those that do not prove the secret are dropped, and mute ones hold nobody up.
    pub fn try_accept(&mut self) -> Result<Option<Endpoint>, Error> {
        while let Some(caller) = self.try_next_caller()? {
            match caller.accept() {
                Err(error) if error.kind() == ErrorKind::PeerLost => {}
                accepted => return accepted.map(Some),
            }
        }
        Ok(None)
    }

    /// Whether the worker's progress has found a caller, or a failure. It costs one load.
    #[inline]
    pub fn has_caller(&self) -> bool {
        self.port.has_news.load(Relaxed)
    }

    /// As [`try_accept`](Self::try_accept), but leaves the answer to the program.
    pub fn try_next_caller(&mut self) -> Result<Option<Caller>, Error> {
        self.take_caller(None)
    }

    /// Waits up to about `timeout` for that, and makes progress meanwhile.
    pub fn next_caller_timeout(&mut self, timeout: Duration) -> Result<Option<Caller>, Error> {
        self.wait_for(timeout, Self::try_next_caller)
    }

    /// Waits for that as a [`Request`](crate::Request) does when it is awaited. Dropping the future loses no caller.
    pub async fn next_caller(&mut self) -> Result<Caller, Error> {
        std::future::poll_fn(|context| {
            reactor::poll(&self.worker.0, context, |context| {
                let caller = self.take_caller(Some(context.waker())).transpose();
                caller.map_or(Poll::Pending, Poll::Ready)
            })
        })
        .await
    }

    fn take_caller(&self, waker: Option<&Waker>) -> Result<Option<Caller>, Error> {
        self.worker.0.check_open()?;
        let taken = self.port.with_lobby(|lobby, task| {
            if lobby.news() == 0 {
                lobby.advance();
            }
            *task = waker.cloned();
            lobby.take()
        });
        let proved =
            taken.map_err(|cause| failure(ErrorKind::System, "accept a peer", &cause.into()))?;
        let worker = self.worker.clone();
        Ok(proved.map(|proved| Caller { proved, worker }))
    }

    fn wait_for<T>(
        &mut self,
        timeout: Duration,
        attempt: fn(&mut Self) -> Result<Option<T>, Error>,
    ) -> Result<Option<T>, Error> {
        let driver = self.worker.0.clone();
        let found = attempt(self).transpose().or_else(|| {
            driver.wait_for(timeout, |_| {
                (self.has_caller() || !driver.is_open()).then(|| attempt(self).transpose())?
            })
        });
        found.transpose()
    }
}

/// Readable when [`Listener::try_accept`] has something to do. It is only to be polled.
impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Listener");
        fields
            .field("local_addr", &self.local_addr)
            .finish_non_exhaustive()
    }
}
