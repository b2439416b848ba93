//! Calling a [listener](super::Listener).

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use super::handshake::{Failure, Handshake, Role};
use super::listener::{failure, resolve};
use super::{Endpoint, Error, ErrorKind, Worker, secret};
use crate::sys::proof::{self, Secret};
use crate::types::address::Address;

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
fn ask_for_version(to: &SocketAddr, own_address: &[u8]) -> io::Result<TcpStream> {
    let mut socket = TcpStream::connect_timeout(to, LONGEST_PAUSE)?;
    socket.write_all(&own_address[..Address::PREAMBLE])?;
    socket.shutdown(Shutdown::Write)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// The answer to that, which only a listener of another version gives.
fn other_version(question: &TcpStream) -> Option<Failure> {
    let mut preamble = [0; Address::PREAMBLE];
    let len = question.peek(&mut preamble).ok()?;
    match Address::decode(&preamble[..len]) {
        Err(versions @ crate::types::error::Error::Version { .. }) => {
            Some(Failure::Version(versions))
        }
        _ => None,
    }
}

impl Worker {
    /// Connects to the worker that listens at an address such as `"h1:7000"`. It waits up to
    /// `peer_timeout`, unless that is 0, for that one to accept, and makes no progress meanwhile.
    ///
    /// Beyond loopback, the parameter `secret_file` must name a file with the listener's secret.
    pub fn dial(&self, to: impl ToSocketAddrs) -> Result<Endpoint, Error> {
        self.dial_any(resolve(to)?, self.configured_secret()?.as_ref())
    }

    /// [Dials](Self::dial) with the secret itself.
    pub fn dial_with_secret(
        &self,
        to: impl ToSocketAddrs,
        secret: &[u8],
    ) -> Result<Endpoint, Error> {
        self.dial_any(resolve(to)?, Some(&secret::from_bytes(secret)?))
    }

    fn dial_any(
        &self,
        candidates: Vec<SocketAddr>,
        secret: Option<&Secret>,
    ) -> Result<Endpoint, Error> {
        self.0.check_open()?;
        let timeout = self.0.config.peer_timeout;
        let deadline = (!timeout.is_zero()).then(|| Instant::now() + timeout);
        let mut last = None;
        for (tried, to) in candidates.iter().enumerate() {
            // A silent address must leave time for the others.
            let deadline = deadline.map(|deadline| {
                let (now, rest) = (Instant::now(), (candidates.len() - tried) as u32);
                now + (deadline.saturating_duration_since(now) / rest).max(Duration::from_millis(1))
            });
            match self.dial_one(to, secret, deadline) {
                Ok(address) => return self.connect(&address),
                Err(error) => last = Some(error),
            }
        }
        Err(last.expect("there was a candidate"))
    }

    /// Returns the listening worker's address.
    fn dial_one(
        &self,
        to: &SocketAddr,
        secret: Option<&Secret>,
        deadline: Option<Instant>,
    ) -> Result<Vec<u8>, Error> {
        let failed = |kind, cause: &str| Error::new(kind, format!("cannot dial {to}: {cause}"));
        let lost = |cause| failed(ErrorKind::PeerLost, cause);
        let secret = secret::needed_at(to, secret)
            .map_err(|cause| failed(ErrorKind::InvalidInput, &cause))?;
        let (mut pause, mut wordless) = (FIRST_PAUSE, 0);
        while wordless < WORDLESS_CALLS {
            let nonce = proof::nonce().map_err(Error::of)?;
            let mut handshake = Handshake::new(Role::Caller, secret.clone(), nonce);
            let cause = match self.call(to, &mut handshake, deadline) {
                Ok(Ok(address)) => return Ok(address),
                Ok(Err(Failure::Garbled)) => break,
                Ok(Err(Failure::Version(versions))) => return Err(Error::of(versions)),
                Ok(Err(Failure::Secret)) => {
                    let cause = "the two sides do not have the same secret (secret_file)";
                    return Err(failed(ErrorKind::Refused, cause));
                }
                Err(cause) => cause,
            };
            use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof, WouldBlock};
            match cause.kind() {
                WouldBlock => return Err(lost("nobody accepted within peer_timeout")),
                UnexpectedEof | ConnectionReset | BrokenPipe => {}
                _ => return Err(failure(ErrorKind::PeerLost, format!("dial {to}"), &cause)),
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

    fn call(
        &self,
        to: &SocketAddr,
        handshake: &mut Handshake,
        deadline: Option<Instant>,
    ) -> io::Result<Result<Vec<u8>, Failure>> {
        let mut socket = match time_until(deadline)? {
            Some(patience) => TcpStream::connect_timeout(to, patience),
            None => TcpStream::connect(to),
        }?;
        let (own_address, mut bytes) = (self.0.core.address(), [0; 4096]);
        let mut reply = handshake.hello(own_address);
        let mut question = None;
        loop {
            socket.set_write_timeout(time_until(deadline)?)?;
            socket.write_all(&std::mem::take(&mut reply))?;
            let left = time_until(deadline)?.unwrap_or(Duration::MAX);
            socket.set_read_timeout(Some(left.min(SILENCE)))?;
            let len = match socket.read(&mut bytes) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                    if left > SILENCE && !handshake.has_heard_hello() {
                        question.get_or_insert_with(|| ask_for_version(to, own_address));
                    }
                    match question.iter().flatten().find_map(other_version) {
                        Some(failure) => return Ok(Err(failure)),
                        None => continue,
                    }
                }
                read => read?,
            };
            if let Some(outcome) =
                (handshake.hear(&bytes[..len], own_address, &mut reply)).transpose()
            {
                return Ok(outcome);
            }
        }
    }
}
