//! An open lane's two sockets, and the signs that one of them has failed.

use std::time::Duration;

use rustix::io::Errno;

use super::socket;
use crate::link::stream::{Inbound, MAX_FRAME, Outbound, Stop};
use crate::sys::Socket;

/// A lane is given up after its host has ignored it this long, if there is another to use. It takes
/// the kernel a further half second to get worried.
const STALL: Duration = Duration::from_millis(1500);
/// A write costs some microseconds, so frames that follow one this closely wait for company.
const BURST: Duration = Duration::from_micros(50);
/// Buffers are given back after this long without a frame.
const IDLE: Duration = Duration::from_secs(2);

/// What has failed, and why.
pub(super) enum Failure {
    Lane(String),
    /// Every other lane would fail in this way too.
    Peer(String),
}

pub(super) struct Connection {
    pub data: Socket,
    /// Gone once the peer has closed it.
    watch: Option<Socket>,
    pub outbound: Outbound,
    pub inbound: Inbound,
    /// Why reading has stopped, until that is acted on.
    pub stop: Option<Stop>,
    pub is_at_end: bool,
    /// The other end has closed, so the socket is read to its end whatever events say.
    pub is_closing: bool,
    /// Whether the poller reports the data socket. If not, every poll reads it.
    pub is_reported: bool,
    /// Counts the turns that read anything.
    pub heard: u64,
    /// That count at the last look, and since when it has stood.
    silence: (u64, Duration),
    /// The bytes that had departed when the other host last had them all.
    acknowledged: u64,
    stalled_since: Option<Duration>,
}

/// How a watch connection ends when the peer's process ends or shuts down. A connection that is
/// merely given up is reset, as is one that a firewall ends.
pub(super) const CLOSED: Errno = Errno::SHUTDOWN;

/// For a connection that carries nothing, so that anything but silence is its end.
pub(super) fn check_watch(watch: &Socket) -> Result<(), Errno> {
    match socket::receive(watch, &mut [0]) {
        Err(Errno::AGAIN | Errno::INTR) => Ok(()),
        Err(cause) => Err(cause),
        Ok(0) => Err(CLOSED),
        Ok(_) => Err(Errno::PROTO),
    }
}

/// Whether the kernel has given up on the other host. It reports the last hint that it had.
pub(super) fn is_silence(cause: Errno) -> bool {
    matches!(
        cause,
        Errno::TIMEDOUT | Errno::HOSTUNREACH | Errno::NETUNREACH | Errno::HOSTDOWN | Errno::NETDOWN
    )
}

pub(super) fn silence(timeout: Duration) -> String {
    format!(
        "no answer from its host for {} s (peer_timeout)",
        timeout.as_secs_f64()
    )
}

impl Connection {
    pub fn new(watch: Option<Socket>, data: Socket, now: Duration) -> Self {
        Self {
            data,
            watch,
            outbound: Outbound::new(BURST),
            inbound: Inbound::default(),
            stop: None,
            is_at_end: false,
            is_closing: false,
            is_reported: true,
            heard: 0,
            silence: (0, now),
            acknowledged: 0,
            stalled_since: None,
        }
    }

    /// Drops what has not left, and what has not been read.
    pub fn abandon(self: Box<Self>) {
        self.watch
            .iter()
            .chain([&self.data])
            .for_each(socket::abandon);
    }

    pub fn is_healthy(&self) -> bool {
        self.watch.is_some() && self.stalled_since.is_none()
    }

    /// When a look last found that something had been read.
    pub fn last_heard(&mut self, now: Duration) -> Duration {
        if self.silence.0 != self.heard {
            self.silence = (self.heard, now);
        }
        self.silence.1
    }

    /// Acts on an event of either socket. Returns whether the peer has ended.
    pub fn check(&mut self, timeout: Duration, now: Duration) -> Result<bool, Failure> {
        match self.stop.take() {
            None => {}
            Some(Stop::Error(cause)) if is_silence(cause) => {
                return Err(Failure::Lane(silence(timeout)));
            }
            Some(Stop::Error(Errno::FAULT)) => {
                return Err(Failure::Peer(
                    "a receive buffer is not writable memory".to_owned(),
                ));
            }
            Some(Stop::TooLong(len)) => {
                return Err(Failure::Peer(format!(
                    "it sent a frame of {len} bytes, and the limit is {MAX_FRAME}"
                )));
            }
            Some(Stop::End | Stop::Error(_)) => self.is_at_end = true,
        }
        match self.watch.as_ref().map_or(Ok(()), check_watch) {
            Ok(()) => Ok(false),
            Err(cause) if is_silence(cause) => Err(Failure::Lane(silence(timeout))),
            // The data connection's own end follows its last frame.
            Err(cause) => {
                (self.watch, self.silence) = (None, (self.heard, now));
                Ok(cause == CLOSED)
            }
        }
    }

    /// How long the other host has ignored the data connection.
    fn stall(&mut self, now: Duration) -> Duration {
        if self.acknowledged != self.outbound.departed && socket::is_acknowledged(&self.data) {
            self.acknowledged = self.outbound.departed;
        }
        let ignored = (self.acknowledged != self.outbound.departed)
            .then(|| socket::ignored_since(&self.data))
            .flatten();
        self.stalled_since = ignored.map(|_| self.stalled_since.unwrap_or(now));
        ignored
            .zip(self.stalled_since)
            .map_or(Duration::ZERO, |(ignored, since)| ignored.min(now - since))
    }

    pub fn tick(
        &mut self,
        timeout: Duration,
        has_substitute: bool,
        now: Duration,
    ) -> Result<(), Failure> {
        let (silent, stall) = (now - self.last_heard(now), self.stall(now));
        if silent >= IDLE {
            self.inbound.shrink();
            self.outbound.shrink();
        }
        let has_run_out = |time| !timeout.is_zero() && time >= timeout;
        let cause = match self.outbound.failure {
            Some(Errno::FAULT) => {
                return Err(Failure::Peer(
                    "a send buffer is not readable memory".to_owned(),
                ));
            }
            // The reading side meets these too, after the frames that came before.
            Some(cause) if !matches!(cause, Errno::PIPE | Errno::CONNRESET) => {
                format!("cannot send: {}", std::io::Error::from(cause))
            }
            _ if self.watch.is_none() && has_run_out(silent) => "it has closed the lane".to_owned(),
            _ if has_substitute && stall >= STALL => "no answer from its host for 2 s".to_owned(),
            // The kernel's tries may by now be a whole timeout apart.
            _ if has_run_out(stall / 2) => format!(
                "its host answers, but no data has got through for {} s: check the MTU and firewalls",
                stall.as_secs()
            ),
            _ => return Ok(()),
        };
        Err(Failure::Lane(cause))
    }
}
