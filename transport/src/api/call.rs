//! A caller's side of the [handshake](super::handshake), which blocks.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::handshake::{Failure, Handshake, Offer, Role};
use crate::proto::Handle;
use crate::sys::limits::describe;
use crate::sys::proof::{self, Secret};
use crate::types::address::Address;
use crate::types::error::{DialFailure, Error};
use crate::worker::Worker;

/// A listener with too many callers hangs up on some, who call again after a pause that doubles.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A port that hangs up on so many calls in a row without a word is no listener's.
const WORDLESS_CALLS: u32 = 12;
/// After this much silence a listener is asked for its version, and then looked at this often.
const SILENCE: Duration = Duration::from_secs(1);

/// The time that is left, which must not be zero. `None` is for ever.
fn time_until(deadline: Option<Instant>) -> io::Result<Option<Duration>> {
    match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
        Some(Duration::ZERO) => Err(io::ErrorKind::WouldBlock.into()),
        left => Ok(left),
    }
}

/// Sends only the version, and ends. A listener of another version may say nothing before that end.
fn ask_for_version(to: &SocketAddr) -> io::Result<TcpStream> {
    let mut socket = TcpStream::connect_timeout(to, LONGEST_PAUSE)?;
    socket.write_all(&Address::preamble())?;
    socket.shutdown(Shutdown::Write)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// The answer to that, which only a listener of another version gives.
fn other_version(question: &TcpStream) -> Option<Failure> {
    let mut preamble = [0; Address::PREAMBLE];
    let len = question.peek(&mut preamble).ok()?;
    match Address::decode(&preamble[..len]) {
        Err(versions @ Error::Version { .. }) => Some(Failure::Version(versions)),
        _ => None,
    }
}

pub(super) struct Call {
    /// The call gives up once it has ended, or has closed the peer.
    pub worker: Weak<Worker>,
    /// It waits for the listener's address.
    pub peer: Handle,
    /// The listener's addresses, each with what to prove there. There is at least one.
    pub candidates: Vec<(SocketAddr, Secret)>,
    pub from: Option<SocketAddr>,
    /// Zero is for ever.
    pub timeout: Duration,
    pub client_id: u64,
    /// With this end of the peer's connection.
    pub own: Address,
    pub prefers_shared: bool,
}

/// The listener's address, and the local and the remote end of the socket.
pub(super) type Answer = (Address, [SocketAddr; 2]);

impl Call {
    pub fn run(&self) -> Result<Answer, Error> {
        let deadline = (!self.timeout.is_zero()).then(|| Instant::now() + self.timeout);
        let mut last = None;
        for (tried, (to, secret)) in self.candidates.iter().enumerate() {
            // A silent address must leave time for the others.
            let deadline = deadline.map(|deadline| {
                let (now, rest) = (Instant::now(), (self.candidates.len() - tried) as u32);
                now + (deadline.saturating_duration_since(now) / rest).max(Duration::from_millis(1))
            });
            match self.call_until_answered(*to, secret, deadline) {
                Ok(answer) => return Ok(answer),
                Err(
                    error @ Error::Dial {
                        failure: DialFailure::Rejected,
                        ..
                    },
                ) => return Err(error),
                Err(error) => last = Some(error),
            }
        }
        Err(last.expect("there was a candidate"))
    }

    fn call_until_answered(
        &self,
        to: SocketAddr,
        secret: &Secret,
        deadline: Option<Instant>,
    ) -> Result<Answer, Error> {
        let failed = |failure, cause: &str| Error::Dial {
            to,
            failure,
            cause: cause.to_owned(),
        };
        let lost = |cause: &str| failed(DialFailure::Unanswered, cause);
        let (mut pause, mut wordless) = (FIRST_PAUSE, 0);
        while wordless < WORDLESS_CALLS {
            let mut handshake =
                Handshake::new(Role::Caller, secret.clone(), proof::nonce()?, self.own.name);
            let cause = match self.call(to, &mut handshake, deadline) {
                Ok((Ok(address), _)) if address.is_empty() => {
                    return Err(failed(
                        DialFailure::Rejected,
                        "the listener has rejected the call",
                    ));
                }
                Ok((Ok(address), local)) => {
                    let address = Address::decode(&address)?;
                    let is_asked_for = match address.connection.is_shared() {
                        true => self.prefers_shared,
                        false => address.connection == self.own.connection.other_end(),
                    };
                    return is_asked_for
                        .then_some((address, [local, to]))
                        .ok_or(Error::BadAddress);
                }
                Ok((Err(Failure::Garbled), _)) => break,
                Ok((Err(Failure::Version(versions)), _)) => return Err(versions),
                Ok((Err(Failure::Secret), _)) => {
                    let cause = "the two sides do not have the same secret (secret_file)";
                    return Err(failed(DialFailure::WrongSecret, cause));
                }
                Err(cause) => cause,
            };
            use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof, WouldBlock};
            match cause.kind() {
                WouldBlock => return Err(lost("nobody accepted within peer_timeout")),
                UnexpectedEof | ConnectionReset | BrokenPipe => {}
                _ => return Err(lost(&describe(&cause))),
            }
            wordless = if handshake.has_heard_hello() {
                0
            } else {
                wordless + 1
            };
            std::thread::sleep(pause);
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
        Err(lost("no rucx worker answered"))
    }

    /// The worker, unless it wants the answer no more.
    fn worker(&self) -> io::Result<Arc<Worker>> {
        let is_dropped = |worker: &Worker| worker.loss_of(self.peer.peer).is_some();
        (self.worker.upgrade().filter(|worker| !is_dropped(worker)))
            .ok_or_else(|| io::Error::other("it was closed"))
    }

    /// How long to block before looking again.
    fn next_wait(&self, deadline: Option<Instant>) -> io::Result<Duration> {
        self.worker()?;
        Ok(time_until(deadline)?.map_or(SILENCE, |left| left.min(SILENCE)))
    }

    fn connect(&self, to: SocketAddr, deadline: Option<Instant>) -> io::Result<TcpStream> {
        let family = if to.is_ipv4() {
            AddressFamily::INET
        } else {
            AddressFamily::INET6
        };
        let socket = TcpStream::from(net::socket_with(
            family,
            SocketType::STREAM,
            SocketFlags::CLOEXEC,
            None,
        )?);
        if let Some(from) = self.from {
            sockopt::set_socket_reuseaddr(&socket, true)?;
            net::bind(&socket, &from)?;
        }
        loop {
            socket.set_write_timeout(Some(self.next_wait(deadline)?))?;
            match net::connect(&socket, &to) {
                Ok(()) | Err(Errno::ISCONN) => return Ok(socket),
                Err(Errno::INPROGRESS | Errno::ALREADY | Errno::INTR) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
    }

    fn offer(&self, listener: u64) -> Vec<u8> {
        let worker = self.worker.upgrade().filter(|_| self.prefers_shared);
        let offer = Offer {
            client_id: self.client_id,
            address: self.own.clone(),
            shared: worker.map(|worker| worker.act(|engine| engine.living_connection(listener))),
        };
        offer.encode()
    }

    /// Returns what the listener has sealed, and the socket's local end.
    fn call(
        &self,
        to: SocketAddr,
        handshake: &mut Handshake,
        deadline: Option<Instant>,
    ) -> io::Result<(Result<Vec<u8>, Failure>, SocketAddr)> {
        let mut socket = self.connect(to, deadline)?;
        let (local, mut bytes) = (socket.local_addr()?, [0; 4096]);
        self.worker()?
            .act(|engine| engine.note_sockets(self.peer.peer, [local, to]));
        let (mut reply, mut question) = (handshake.hello().to_vec(), None);
        loop {
            socket.set_write_timeout(time_until(deadline)?)?;
            socket.write_all(&std::mem::take(&mut reply))?;
            let wait = self.next_wait(deadline)?;
            socket.set_read_timeout(Some(wait))?;
            let len = match socket.read(&mut bytes) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                    if wait == SILENCE && !handshake.has_heard_hello() {
                        question.get_or_insert_with(|| ask_for_version(&to));
                    }
                    match question.iter().flatten().find_map(other_version) {
                        Some(failure) => return Ok((Err(failure), local)),
                        None => continue,
                    }
                }
                read => read?,
            };
            let heard = handshake.hear(&bytes[..len], |listener| self.offer(listener), &mut reply);
            if let Some(outcome) = heard.transpose() {
                return Ok((outcome, local));
            }
        }
    }
}
