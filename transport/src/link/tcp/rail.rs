//! The life of one lane: it opens, carries frames, fails, and is called again.
//!
//! Times are on the link's clock, which all but stands still while the program computes, so that no
//! deadline passes without tries having been made.

use std::io;
use std::time::Duration;

use rustix::io::Errno;

use super::call::{CLOSED, Call, Line, Progress, Target, check_watch};
use super::inbound::{Inbound, Stop};
use super::outbound::Outbound;
use super::socket;
use crate::error::describe;
use crate::link::{HANGUP_GRACE, LaneState};
use crate::system::Socket;

/// A call that no host answers in this time is made anew, since the kernel would try ever more rarely.
const RING_TIME: Duration = Duration::from_secs(2);
/// Between the calls of a lane that is opening, of one that has failed, and of one that never worked.
const REDIAL: [Duration; 3] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(20),
];
/// How long a lane is waited for once another works.
const SPARE_LANE_TIME: Duration = Duration::from_secs(2);
/// How long the routed lane leaves the others to open first.
const ROUTED_DELAY: Duration = Duration::from_millis(300);
/// A lane whose host ignores its data this long is given up if there is another to use.
const STALL: Duration = Duration::from_secs(2);
/// Calls of the peer that wait at once, as when it tries every address.
const MAX_CALLS: usize = 40;

pub(super) struct Connection {
    pub data: Socket,
    /// Gone once the peer has closed it.
    watch: Option<Socket>,
    pub outbound: Outbound,
    pub inbound: Inbound,
    pub stop: Option<Stop>,
    pub is_at_end: bool,
    /// The other end has closed, so the socket is read to its end whatever events say.
    pub is_closing: bool,
    /// Counts the turns that read anything.
    pub heard: u64,
    /// The count at the last look, and since when it has stood.
    silence: (u64, Duration),
}

/// What a lane needs to know of its peer's others.
#[derive(Clone, Copy, Default)]
pub(super) struct Siblings {
    pub one_is_up: bool,
    pub one_is_healthy: bool,
}

pub(super) struct Rail {
    pub state: LaneState,
    pub connection: Option<Box<Connection>>,
    pub generation: u32,
    /// The addresses of the last connection, for messages.
    pub ends: Option<(std::net::IpAddr, std::net::IpAddr)>,
    pub is_ready: bool,
    pub is_recent: bool,
    pub targets: Vec<Target>,
    /// Whether it is used only if no other lane opens.
    is_fallback: bool,
    calls: Vec<Call>,
    /// When the state began; while opening, when there was last a reason for hope.
    since: Duration,
    /// The greatest value stands for never.
    next_dial: Duration,
}

impl Rail {
    /// It calls the peer from `first_dial` on.
    pub fn new(
        targets: Vec<Target>,
        is_fallback: bool,
        now: Duration,
        first_dial: Duration,
    ) -> Self {
        Self {
            state: if is_fallback {
                LaneState::Absent(String::new())
            } else {
                LaneState::Opening
            },
            connection: None,
            generation: 0,
            ends: None,
            is_ready: false,
            is_recent: false,
            targets,
            is_fallback,
            calls: Vec::new(),
            since: now,
            next_dial: if is_fallback {
                first_dial + ROUTED_DELAY
            } else {
                first_dial
            },
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.state, LaneState::Up(_))
    }

    pub fn is_healthy(&self) -> bool {
        self.is_up()
            && self.connection.as_ref().is_some_and(|connection| {
                connection.watch.is_some() && !socket::is_stalled(&connection.data, Duration::ZERO)
            })
    }

    fn enter(&mut self, state: LaneState, now: Duration) {
        (self.state, self.since) = (state, now);
    }

    /// Drops what has not left, and what has not been read.
    pub fn close(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection
                .watch
                .iter()
                .chain([&connection.data])
                .for_each(socket::abandon);
        }
    }

    pub fn fail(&mut self, cause: String, now: Duration) {
        self.close();
        self.enter(LaneState::Absent(cause), now);
        if self.next_dial != Duration::MAX {
            self.next_dial = now;
        }
    }

    /// The call that a hello belongs to.
    pub fn incoming_call(&mut self, number: u64, generation: u32, now: Duration) -> &mut Call {
        let is_it = |call: &Call| call.target.is_none() && call.number == number;
        let index = self.calls.iter().position(is_it).unwrap_or_else(|| {
            if self.calls.len() >= MAX_CALLS {
                self.calls.remove(0);
            }
            self.calls.push(Call::incoming(number, generation, now));
            self.calls.len() - 1
        });
        &mut self.calls[index]
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Takes each call as far as it goes, and opens the lane if one is picked.
    pub fn advance_calls(&mut self, line: &Line, siblings: Siblings, now: Duration) {
        for mut call in std::mem::take(&mut self.calls) {
            let picked =
                call.advance(line, &self.targets, now)
                    .and_then(|progress| match progress {
                        Progress::Waiting
                            if !call.is_connected() && now > call.since + RING_TIME =>
                        {
                            Err(Errno::TIMEDOUT)
                        }
                        Progress::Waiting => Ok(None),
                        Progress::Proved => self.pick(&call, line, siblings, now),
                        Progress::Picked(generation) if generation > self.generation => {
                            Ok(Some(generation))
                        }
                        Progress::Picked(_) => Err(Errno::ALREADY),
                    });
            match picked {
                Ok(None) => self.calls.push(call),
                Ok(Some(generation)) => return self.open(call, generation, now),
                Err(cause) => self.note_failure(&call, cause, line, now),
            }
        }
        if matches!(self.state, LaneState::Absent(_)) && self.calls.iter().any(Call::is_connected) {
            self.enter(LaneState::Opening, now);
        }
    }

    /// The leader's verdict on a call that is good.
    fn pick(
        &self,
        call: &Call,
        line: &Line,
        siblings: Siblings,
        now: Duration,
    ) -> Result<Option<u32>, Errno> {
        // A peer that calls although it has seen the present connection has given that up.
        if self.is_up() && call.seen_generation != Some(self.generation) {
            return Err(Errno::ALREADY);
        }
        if self.is_fallback && self.generation == 0 {
            if siblings.one_is_up {
                return Err(Errno::ALREADY);
            } else if now < call.since + ROUTED_DELAY {
                return Ok(None);
            }
        }
        call.reply(line, self.generation + 1)
            .map(|()| Some(self.generation + 1))
    }

    fn open(&mut self, call: Call, generation: u32, now: Duration) {
        self.close();
        self.calls.clear();
        let [watch, data] = call.into_sockets();
        self.ends = socket::ends(&data).or(self.ends);
        self.connection = Some(Box::new(Connection {
            data,
            watch: Some(watch),
            outbound: Outbound::default(),
            inbound: Inbound::default(),
            stop: None,
            is_at_end: false,
            is_closing: false,
            heard: 0,
            silence: (0, now),
        }));
        (self.generation, self.next_dial) = (generation, now);
        self.targets
            .iter_mut()
            .for_each(|target| target.failure = None);
        self.enter(LaneState::Up(generation), now);
    }

    fn note_failure(&mut self, call: &Call, cause: Errno, line: &Line, now: Duration) {
        if let Some(target) = call.target {
            self.targets[target].failure = Some(cause);
        }
        // The kernel has waited the whole timeout already.
        if call.is_connected()
            && is_silence(cause)
            && self.state == LaneState::Opening
            && !self.has_calls()
        {
            self.fail(silence(line.timeout), now);
        }
    }

    /// Looks at the watch connection, and returns whether the peer has ended. An error is the
    /// lane's end.
    pub fn check_watch(&mut self, timeout: Duration, now: Duration) -> Result<bool, String> {
        let Some(connection) = &mut self.connection else {
            return Ok(false);
        };
        match connection.watch.as_ref().map_or(Ok(()), check_watch) {
            Ok(()) => Ok(false),
            Err(cause) if is_silence(cause) => Err(silence(timeout)),
            // The data connection's own end follows its last frame.
            Err(cause) => {
                (connection.watch, connection.silence) = (None, (connection.heard, now));
                Ok(cause == CLOSED)
            }
        }
    }

    /// The peer has ended. What it had sent may still be on its way, and is read.
    pub fn see_off(&mut self, now: Duration) {
        self.calls.clear();
        self.next_dial = Duration::MAX;
        if !matches!(self.state, LaneState::Absent(_)) {
            self.enter(LaneState::Ending, now);
        }
    }

    /// Acts on the end of the data connection, if that has been read.
    pub fn check_stop(&mut self, timeout: Duration, now: Duration) {
        match self
            .connection
            .as_mut()
            .and_then(|connection| connection.stop.take())
        {
            None => {}
            Some(Stop::Error(cause)) if is_silence(cause) => self.fail(silence(timeout), now),
            Some(Stop::TooLong(len)) => self.fail(
                format!(
                    "it sent a frame of {len} bytes, and the limit is {}",
                    super::MAX_FRAME
                ),
                now,
            ),
            Some(Stop::Error(Errno::FAULT)) => {
                self.fail("a receive buffer is not writable memory".to_owned(), now)
            }
            Some(Stop::End | Stop::Error(_)) => {
                // The watch connection has yet to tell whether the peer has ended.
                self.connection
                    .iter_mut()
                    .for_each(|connection| connection.is_at_end = true);
                self.enter(LaneState::Ending, now);
            }
        }
    }

    /// Does what time has made due. An error is the lane's end.
    pub fn tick(
        &mut self,
        line: &Line,
        siblings: Siblings,
        now: Duration,
        mut number: impl FnMut() -> u64,
    ) -> Result<(), String> {
        if self.state == LaneState::Ending {
            if let Some(connection) = &mut self.connection
                && std::mem::replace(&mut connection.silence.0, connection.heard)
                    != connection.heard
                && !connection.is_at_end
            {
                self.since = now;
            }
            return match now >= self.since + HANGUP_GRACE {
                true => Err("its process ended or shut down".to_owned()),
                false => Ok(()),
            };
        }
        if let Some(connection) = &mut self.connection {
            return connection.tick(line.timeout, siblings, now);
        }
        let is_spare = self.is_fallback && self.generation == 0;
        if is_spare && siblings.one_is_up {
            self.calls.clear();
            self.state = LaneState::Absent(String::new());
            self.next_dial = Duration::MAX;
            return Ok(());
        }
        if now >= self.next_dial {
            if is_spare
                && self.state == LaneState::Absent(String::new())
                && !self.targets.is_empty()
            {
                self.enter(LaneState::Opening, now);
            }
            for target in 0..self.targets.len() {
                if !self
                    .calls
                    .iter()
                    .any(|call| call.target.is_none_or(|called| called == target))
                {
                    self.calls.push(Call::outgoing(number(), target, now));
                }
            }
            let pace = if self.state == LaneState::Opening {
                0
            } else if self.generation > 0 {
                1
            } else {
                2
            };
            self.next_dial = now + REDIAL[pace];
            self.advance_calls(line, siblings, now);
        } else if is_spare && self.has_calls() {
            self.advance_calls(line, siblings, now);
        }
        if self.state == LaneState::Opening {
            self.check_deadline(line.timeout, siblings, now);
        }
        Ok(())
    }

    fn check_deadline(&mut self, timeout: Duration, siblings: Siblings, now: Duration) {
        if let Some(call) = self.calls.iter().find(|call| call.is_connected()) {
            // Calls that are dropped as soon as they are made give no hope.
            if now > call.since + REDIAL[1] {
                self.since = now;
            }
            return;
        }
        let is_final = |target: &Target| {
            matches!(
                target.failure,
                Some(Errno::CONNREFUSED | Errno::MFILE | Errno::NFILE)
            )
        };
        let patience = match timeout {
            _ if self.targets.iter().all(is_final) => HANGUP_GRACE,
            _ if siblings.one_is_up => SPARE_LANE_TIME,
            Duration::ZERO => return,
            timeout => timeout,
        };
        if now >= self.since + patience {
            let causes: Vec<_> = self.targets.iter().map(describe_failure).collect();
            self.enter(LaneState::Absent(causes.join("; ")), now);
        }
    }
}

impl Connection {
    fn tick(&mut self, timeout: Duration, siblings: Siblings, now: Duration) -> Result<(), String> {
        if self.silence.0 != self.heard {
            self.silence = (self.heard, now);
        }
        let silent = now - self.silence.1;
        if self.watch.is_none() && !timeout.is_zero() && silent >= timeout {
            return Err("it has closed the lane".to_owned());
        }
        if silent >= STALL {
            self.inbound.shrink();
            self.outbound.shrink();
        }
        if siblings.one_is_healthy && socket::is_stalled(&self.data, STALL) {
            return Err(format!("no answer from its host for {} s", STALL.as_secs()));
        }
        Ok(())
    }
}

/// Whether the kernel has given up on the other host. It reports the last hint that it had.
fn is_silence(cause: Errno) -> bool {
    matches!(
        cause,
        Errno::TIMEDOUT | Errno::HOSTUNREACH | Errno::NETUNREACH | Errno::HOSTDOWN | Errno::NETDOWN
    )
}

fn silence(timeout: Duration) -> String {
    format!(
        "no answer from its host for {} s (peer_timeout)",
        timeout.as_secs_f64()
    )
}

fn describe_failure(target: &Target) -> String {
    let cause = match target.failure {
        None | Some(Errno::TIMEDOUT) => "no answer within peer_timeout".to_owned(),
        Some(Errno::CONNREFUSED) => {
            "connection refused: its process has ended, or a firewall is in the way".to_owned()
        }
        Some(CLOSED | Errno::CONNRESET | Errno::PIPE | Errno::PROTO) => {
            "whatever listens there does not accept this rank".to_owned()
        }
        Some(cause) => describe(&io::Error::from(cause)),
    };
    format!("cannot connect to {}: {cause}", target.to)
}
