//! A listener's callers, from their connection until the program takes them.

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::epoll;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, SocketFlags};

use super::handshake::{Handshake, Offer, Role};
use crate::sys::limits::is_shortage;
use crate::sys::proof::{self, Secret};
use crate::sys::{Socket, descriptors, ready_events};

/// So many connections may stay open unproved for as long as they like. Further ones get `GRACE`.
const PATIENT_CALLERS: usize = 64;
const GRACE: Duration = Duration::from_secs(2);
/// Beyond this, or a quarter of the descriptors, one makes way at once. A real caller then calls again.
const MAX_CALLERS: usize = 1024;
/// A flood must not keep a call from returning.
const EVENTS_AT_ONCE: usize = 2 * MAX_CALLERS;

struct Unproved {
    socket: Socket,
    since: Instant,
    handshake: Handshake,
}

/// A caller that has proved the secret. Unless it is answered, dropping it rejects it.
pub(super) struct Proved {
    socket: Socket,
    /// Until the answer.
    handshake: Option<Handshake>,
    pub offer: Offer,
    /// The local end, and the caller's.
    pub sockets: [SocketAddr; 2],
}

impl Proved {
    /// Sends an address, or nothing as a rejection. Returns whether that has left.
    pub fn answer(&mut self, address: &[u8]) -> bool {
        let Some(sealed) = self.handshake.take().map(|it| it.seal(address)) else {
            return false;
        };
        // It then fits, so that sending never waits.
        let _ = net::sockopt::set_socket_send_buffer_size(&self.socket, 2 * sealed.len());
        net::send(&self.socket, &sealed, SendFlags::NOSIGNAL) == Ok(sealed.len())
    }

    fn has_hung_up(&self) -> bool {
        net::recv(&self.socket, &mut [0u8], RecvFlags::PEEK) != Err(Errno::AGAIN)
    }
}

impl Drop for Proved {
    fn drop(&mut self) {
        self.answer(&[]);
    }
}

pub(super) struct Lobby {
    secret: Secret,
    /// Of the worker.
    name: u64,
    socket: TcpListener,
    /// An epoll instance that holds the socket and the unproved callers, each by its number.
    pub events: OwnedFd,
    /// The oldest first.
    unproved: VecDeque<Unproved>,
    proved: VecDeque<Proved>,
    max_callers: usize,
    /// The socket is out of `events` until the program takes a caller or the failure. Others wait in the backlog.
    is_paused: bool,
    failure: Option<Errno>,
}

pub(super) fn watch(events: &OwnedFd, source: impl AsFd) -> Result<(), Errno> {
    let number = epoll::EventData::new_u64(source.as_fd().as_raw_fd() as u64);
    epoll::add(events, source, number, epoll::EventFlags::IN)
}

impl Lobby {
    pub fn new(socket: TcpListener, secret: Secret, name: u64) -> io::Result<Self> {
        // The standard library's backlog is short.
        net::listen(&socket, i32::MAX)?;
        let events = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        socket.set_nonblocking(true)?;
        watch(&events, &socket)?;
        Ok(Self {
            secret,
            name,
            socket,
            events,
            unproved: VecDeque::new(),
            proved: VecDeque::new(),
            max_callers: MAX_CALLERS.min(descriptors::ceiling() as usize / 4),
            is_paused: false,
            failure: None,
        })
    }

    /// How many callers and failures [`Lobby::take`] has.
    pub fn news(&self) -> usize {
        self.proved.len() + usize::from(self.failure.is_some())
    }

    /// The first caller that has proved the secret and still waits.
    pub fn take(&mut self) -> Result<Option<Proved>, Errno> {
        let first = std::iter::from_fn(|| self.proved.pop_front()).find(|it| !it.has_hung_up());
        if self.is_paused && self.proved.len() < self.max_callers {
            watch(&self.events, &self.socket)?;
            self.is_paused = false;
        }
        match first {
            None => self.failure.take().map_or(Ok(None), Err),
            first => Ok(first),
        }
    }

    /// Takes all handshakes as far as they go. Those that do not prove the secret are dropped, and mute ones hold
    /// nobody up.
    pub fn advance(&mut self) {
        for _ in 0..EVENTS_AT_ONCE {
            // The poller reports its members in turn.
            let mut space = [MaybeUninit::uninit()];
            let Ok([event]) = ready_events(&self.events, &mut space) else {
                return self.evict_stale();
            };
            let number = { event.data }.u64() as i32;
            match (self.unproved.iter()).position(|caller| caller.socket.number() == number) {
                Some(at) => self.hear(at),
                None if self.proved.len() >= self.max_callers => self.pause(),
                None => match self.admit() {
                    Ok(()) => {}
                    // The callers that are here will finish, or grow stale.
                    Err(cause) if is_shortage(&cause.into()) && !self.unproved.is_empty() => {
                        match self.unproved[0].since.elapsed() > GRACE {
                            true => self.dismiss(0),
                            false => return,
                        };
                    }
                    Err(cause) => {
                        self.failure = Some(cause).filter(|_| self.proved.is_empty());
                        self.pause();
                    }
                },
            }
        }
    }

    fn pause(&mut self) {
        let _ = epoll::delete(&self.events, &self.socket);
        self.is_paused = true;
    }

    fn admit(&mut self) -> Result<(), Errno> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = match Socket::open(|| net::accept_with(&self.socket, flags)) {
            Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => return Ok(()),
            accepted => accepted?,
        };
        watch(&self.events, &socket)?;
        if self.unproved.len() >= self.max_callers {
            let is_mute = |caller: &Unproved| !caller.handshake.has_heard_hello();
            self.dismiss(self.unproved.iter().position(is_mute).unwrap_or(0));
        }
        let nonce = proof::nonce().map_err(|_| Errno::IO)?;
        self.unproved.push_back(Unproved {
            socket,
            since: Instant::now(),
            handshake: Handshake::new(Role::Listener, self.secret.clone(), nonce, self.name),
        });
        Ok(())
    }

    fn evict_stale(&mut self) {
        while self.unproved.len() > PATIENT_CALLERS && self.unproved[0].since.elapsed() > GRACE {
            self.dismiss(0);
        }
    }

    /// Closing is not enough, since a child that is about to call `exec` may hold the socket open.
    fn dismiss(&mut self, at: usize) -> Option<Unproved> {
        let caller = self.unproved.remove(at)?;
        let _ = epoll::delete(&self.events, &caller.socket);
        Some(caller)
    }

    fn hear(&mut self, at: usize) {
        let (caller, mut bytes, mut reply) = (&mut self.unproved[at], [0; 4096], Vec::new());
        let outcome = match net::recv(&caller.socket, &mut bytes, RecvFlags::empty()) {
            Err(Errno::AGAIN | Errno::INTR) => return,
            Ok((0, _)) | Err(_) => None,
            Ok((len, _)) => caller
                .handshake
                .hear(&bytes[..len], |_| Vec::new(), &mut reply)
                .ok(),
        };
        let is_sent = net::send(&caller.socket, &reply, SendFlags::NOSIGNAL) == Ok(reply.len());
        let outcome = outcome.filter(|_| is_sent);
        if outcome != Some(None) {
            let proved = self
                .dismiss(at)
                .zip(outcome.flatten())
                .and_then(|(caller, offer)| {
                    let ends = [
                        net::getsockname(&caller.socket).ok()?,
                        net::getpeername(&caller.socket).ok()??,
                    ];
                    let [local, remote] = ends.map(|end| SocketAddr::try_from(end).ok());
                    Some(Proved {
                        offer: Offer::decode(&offer)?,
                        sockets: [local?, remote?],
                        socket: caller.socket,
                        handshake: Some(caller.handshake),
                    })
                });
            self.proved.extend(proved);
        }
    }
}
