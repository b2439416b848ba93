//! Meeting peers at a TCP port, over which the two swap their workers' addresses.
//!
//! Each side sends its address and closes its half. The caller goes first, so that a port scan learns
//! nothing. Data then takes the best link, as with any other endpoint.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::epoll;

use super::{Endpoint, Error, ErrorKind, Worker};
use crate::address::Address;
use crate::error::{Error as Cause, describe};
use crate::wait::{Backoff, Pause};

/// Connections that may be open without having sent an address. The oldest makes way for another.
const MAX_CALLERS: usize = 64;

fn failure(kind: ErrorKind, action: impl std::fmt::Display, cause: &io::Error) -> Error {
    Error::new(kind, format!("cannot {action}: {}", describe(cause)))
}

/// Reads on to the end of the other side's address, or to a byte more than any address has.
fn read_address(socket: &TcpStream, address: &mut Vec<u8>) -> io::Result<()> {
    let room = Address::MAX_LEN + 1 - address.len();
    socket.take(room as u64).read_to_end(address).map(drop)
}

/// An address fits any socket's buffer, so this never waits.
fn write_address(mut socket: &TcpStream, worker: &Worker) -> io::Result<()> {
    socket.write_all(worker.address())?;
    socket.shutdown(Shutdown::Write)
}

#[derive(Debug)]
struct Caller {
    socket: TcpStream,
    address: Vec<u8>,
}

/// A port at which other workers [dial](Worker::dial) this one. Whoever reaches it can become a peer.
#[derive(Debug)]
pub struct Listener {
    worker: Worker,
    socket: TcpListener,
    local_addr: SocketAddr,
    /// An epoll instance that holds the socket and the callers.
    events: OwnedFd,
    callers: VecDeque<Caller>,
}

fn watch(events: &OwnedFd, socket: impl AsFd) -> io::Result<()> {
    let unused = epoll::EventData::new_u64(0);
    Ok(epoll::add(events, socket, unused, epoll::EventFlags::IN)?)
}

impl Worker {
    /// Listens at an address such as `"0.0.0.0:7000"`. With port 0 the system picks one.
    pub fn listen(&self, at: impl ToSocketAddrs) -> Result<Listener, Error> {
        self.0.check_open()?;
        let at = resolve(at)?;
        let open = || {
            let socket = TcpListener::bind(&*at)?;
            let events = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            socket.set_nonblocking(true)?;
            watch(&events, &socket)?;
            Ok(Listener {
                worker: self.clone(),
                local_addr: socket.local_addr()?,
                socket,
                events,
                callers: VecDeque::new(),
            })
        };
        open().map_err(|cause| failure(ErrorKind::System, format!("listen at {}", at[0]), &cause))
    }

    /// Connects to the worker that listens at an address such as `"h1:7000"`. It waits up to
    /// `peer_timeout`, unless that is 0, for that one to accept, and makes no progress meanwhile.
    pub fn dial(&self, to: impl ToSocketAddrs) -> Result<Endpoint, Error> {
        self.0.check_open()?;
        let candidates = resolve(to)?;
        let timeout = self.0.config.peer_timeout;
        let deadline = (!timeout.is_zero()).then(|| Instant::now() + timeout);
        let mut last = None;
        for (tried, to) in candidates.iter().enumerate() {
            // A silent address must leave time for the others.
            let patience = deadline.map(|deadline| {
                let left = deadline.saturating_duration_since(Instant::now());
                (left / (candidates.len() - tried) as u32).max(Duration::from_millis(1))
            });
            match self.dial_one(to, patience) {
                Ok(endpoint) => return Ok(endpoint),
                Err(error) => last = Some(error),
            }
        }
        Err(last.expect("there was a candidate"))
    }

    fn dial_one(&self, to: &SocketAddr, patience: Option<Duration>) -> Result<Endpoint, Error> {
        let mut address = Vec::new();
        let socket = match patience {
            Some(patience) => TcpStream::connect_timeout(to, patience),
            None => TcpStream::connect(to),
        };
        let swapped = socket.and_then(|socket| {
            socket.set_read_timeout(patience)?;
            write_address(&socket, self)?;
            read_address(&socket, &mut address)
        });
        let lost = |cause: &io::Error| failure(ErrorKind::PeerLost, format!("dial {to}"), cause);
        match swapped {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Err(lost(
                &io::Error::other("nobody accepted within peer_timeout"),
            )),
            Err(cause) => Err(lost(&cause)),
            Ok(()) => self.connect(&address).map_err(|error| match error.kind() {
                ErrorKind::InvalidInput => lost(&io::Error::other("no rucx worker answered")),
                _ => error,
            }),
        }
    }
}

/// At least one.
fn resolve(name: impl ToSocketAddrs) -> Result<Vec<SocketAddr>, Error> {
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
        let mut backoff = Backoff::default();
        loop {
            if let Some(endpoint) = self.try_accept()? {
                return Ok(endpoint);
            }
            while self.worker.0.step(&mut backoff) == Some(Pause::Spun) {}
        }
    }

    /// The next peer that has dialled, if there is one. Callers that send anything but a worker's
    /// address are dropped, and mute ones hold nobody up.
    pub fn try_accept(&mut self) -> Result<Option<Endpoint>, Error> {
        self.worker.0.check_open()?;
        // A flood of connections must not keep the call from returning.
        for _ in 0..MAX_CALLERS {
            for _ in 0..self.callers.len() {
                let caller = self.callers.pop_front().expect("they were counted");
                if let Some(endpoint) = self.hear(caller) {
                    return Ok(Some(endpoint));
                }
            }
            match self.admit() {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => break,
                Err(cause) if cause.kind() != io::ErrorKind::ConnectionAborted => {
                    return Err(failure(ErrorKind::System, "accept a peer", &cause));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn admit(&mut self) -> io::Result<()> {
        let (socket, _) = self.socket.accept()?;
        socket.set_nonblocking(true)?;
        watch(&self.events, &socket)?;
        if self.callers.len() == MAX_CALLERS {
            self.callers.pop_front();
        }
        let address = Vec::new();
        self.callers.push_back(Caller { socket, address });
        Ok(())
    }

    /// A caller that has more to say goes to the back of the queue.
    fn hear(&mut self, mut caller: Caller) -> Option<Endpoint> {
        match read_address(&caller.socket, &mut caller.address) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                self.callers.push_back(caller);
                return None;
            }
            outcome => outcome.ok()?,
        }
        match Address::decode(&caller.address) {
            Ok(_) => write_address(&caller.socket, &self.worker).ok()?,
            // The caller can then tell its user of the two versions.
            Err(Cause::Version { .. }) => {
                let _ = (&caller.socket).write_all(&self.worker.address()[..Address::PREAMBLE]);
                return None;
            }
            Err(_) => return None,
        }
        self.worker.connect(&caller.address).ok()
    }
}

/// Readable when [`Listener::try_accept`] has something to do. It is only to be polled.
impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}
