//! Meeting peers at a TCP port, over which the two [swap](super::handshake) their workers' addresses.
//! Data then takes the best link, as with any other endpoint.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{fmt, io};

use rustix::event::epoll;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, SocketFlags, sockopt};

use super::handshake::{Handshake, Role};
use super::{Endpoint, Error, ErrorKind, Worker, secret};
use crate::sys::limits::{describe, is_shortage};
use crate::sys::proof::{self, Secret};
use crate::sys::{Socket, descriptors, ready_events};

/// So many connections may stay open unproved for as long as they like. Further ones get `GRACE`.
const PATIENT_CALLERS: usize = 64;
const GRACE: Duration = Duration::from_secs(2);
/// Beyond this, or a quarter of the descriptors, one makes way at once. A real caller then calls again.
const MAX_CALLERS: usize = 1024;
/// A flood must not keep a call from returning.
const EVENTS_AT_ONCE: usize = 2 * MAX_CALLERS;

pub(super) fn failure(kind: ErrorKind, action: impl fmt::Display, cause: &io::Error) -> Error {
    Error::new(kind, format!("cannot {action}: {}", describe(cause)))
}

struct Caller {
    socket: Socket,
    since: Instant,
    handshake: Handshake,
}

/// A port at which other workers [dial](Worker::dial) this one. Whoever has its secret can become a peer,
/// or on loopback without one, any process of this host.
pub struct Listener {
    worker: Worker,
    secret: Secret,
    socket: TcpListener,
    local_addr: SocketAddr,
    /// An epoll instance that holds the socket and the callers, each by its number.
    events: OwnedFd,
    /// The oldest first.
    callers: VecDeque<Caller>,
    max_callers: usize,
}

fn watch(events: &OwnedFd, socket: impl AsFd) -> Result<(), Errno> {
    let number = epoll::EventData::new_u64(socket.as_fd().as_raw_fd() as u64);
    epoll::add(events, socket, number, epoll::EventFlags::IN)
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
            // The standard library's backlog is short.
            net::listen(&socket, i32::MAX)?;
            let events = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            socket.set_nonblocking(true)?;
            watch(&events, &socket)?;
            Ok(Listener {
                worker: self.clone(),
                secret,
                local_addr: socket.local_addr()?,
                socket,
                events,
                callers: VecDeque::new(),
                max_callers: MAX_CALLERS.min(descriptors::ceiling() as usize / 4),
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
        let driver = self.worker.0.clone();
        let mut attempt = || self.try_accept().transpose();
        attempt().unwrap_or_else(|| driver.wait_at_leisure(|_| attempt()))
    }

    /// The next peer that has dialled, if there is one. A caller needs an answer on the way, so one call
    /// is seldom enough. Those that do not prove the secret are dropped, and mute ones hold nobody up.
    pub fn try_accept(&mut self) -> Result<Option<Endpoint>, Error> {
        self.worker.0.check_open()?;
        let failed = |cause: Errno| failure(ErrorKind::System, "accept a peer", &cause.into());
        for _ in 0..EVENTS_AT_ONCE {
            // The poller reports its members in turn.
            let mut space = [MaybeUninit::uninit()];
            let [event] = ready_events(&self.events, &mut space).map_err(failed)? else {
                self.evict_stale();
                break;
            };
            let number = { event.data }.u64() as i32;
            let is_it = |caller: &Caller| caller.socket.number() == number;
            match self.callers.iter().position(is_it) {
                Some(at) => match self.hear(at) {
                    None => {}
                    endpoint => return Ok(endpoint),
                },
                None => self.admit().map_err(failed)?,
            }
        }
        Ok(None)
    }

    fn admit(&mut self) -> Result<(), Errno> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = match Socket::open(|| net::accept_with(&self.socket, flags)) {
            Ok(socket) => socket,
            Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => return Ok(()),
            // The callers that are here will finish, or grow stale.
            Err(cause) if is_shortage(&cause.into()) && !self.callers.is_empty() => {
                if self.callers[0].since.elapsed() > GRACE {
                    self.dismiss(0);
                }
                return Ok(());
            }
            Err(cause) => return Err(cause),
        };
        // The replies then fit, so that sending never waits.
        sockopt::set_socket_send_buffer_size(&socket, 2 * self.worker.0.core.address().len())?;
        watch(&self.events, &socket)?;
        if self.callers.len() >= self.max_callers {
            let is_mute = |caller: &Caller| !caller.handshake.has_heard_hello();
            self.dismiss(self.callers.iter().position(is_mute).unwrap_or(0));
        }
        let nonce = proof::nonce().map_err(|_| Errno::IO)?;
        self.callers.push_back(Caller {
            socket,
            since: Instant::now(),
            handshake: Handshake::new(Role::Listener, self.secret.clone(), nonce),
        });
        Ok(())
    }

    fn evict_stale(&mut self) {
        while self.callers.len() > PATIENT_CALLERS && self.callers[0].since.elapsed() > GRACE {
            self.dismiss(0);
        }
    }

    /// Closing is not enough, since a child that is about to call `exec` may hold the socket open.
    fn dismiss(&mut self, at: usize) {
        if let Some(caller) = self.callers.remove(at) {
            let _ = epoll::delete(&self.events, &caller.socket);
        }
    }

    fn hear(&mut self, at: usize) -> Option<Endpoint> {
        let (caller, mut bytes, mut reply) = (&mut self.callers[at], [0; 4096], Vec::new());
        let outcome = match net::recv(&caller.socket, &mut bytes, RecvFlags::empty()) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            Ok((0, _)) | Err(_) => None,
            Ok((len, _)) => {
                let own_address = self.worker.0.core.address();
                (caller
                    .handshake
                    .hear(&bytes[..len], own_address, &mut reply))
                .ok()
            }
        };
        let is_sent = net::send(&caller.socket, &reply, SendFlags::NOSIGNAL) == Ok(reply.len());
        let outcome = outcome.filter(|_| is_sent);
        if outcome != Some(None) {
            self.dismiss(at);
        }
        self.worker.connect(&outcome??).ok()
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
