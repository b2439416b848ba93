//! The life of one lane: it opens, carries frames, fails, and is called again.
//!
//! Times are on the link's clock, which all but stands still while the program computes, so that no
//! deadline passes without tries having been made.

use std::io;
use std::time::Duration;

use rustix::io::Errno;

use super::call::{Call, Line, Progress, Target};
use super::connection::{Connection, Failure, is_silence, silence};
use super::socket;
use crate::error::describe;
use crate::link::{HANGUP_GRACE, LaneState};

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
/// Calls of the peer that wait at once, as when it tries every address.
const MAX_CALLS: usize = 40;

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
            && self
                .connection
                .as_deref()
                .is_some_and(Connection::is_healthy)
    }

    fn enter(&mut self, state: LaneState, now: Duration) {
        (self.state, self.since) = (state, now);
    }

    /// Drops what has not left, and what has not been read.
    pub fn close(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.abandon();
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
                Ok(Some(generation)) => return self.open(call, line, generation, now),
                Err(cause) => self.note_failure(&call, cause, line, now),
            }
        }
        let gives_hope = |call: &Call| {
            call.is_connected()
                && call
                    .target
                    .is_none_or(|target| !self.targets[target].rejects())
        };
        if matches!(self.state, LaneState::Absent(_)) && self.calls.iter().any(gives_hope) {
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

    fn open(&mut self, call: Call, line: &Line, generation: u32, now: Duration) {
        self.close();
        self.calls.clear();
        let [watch, data] = call.into_sockets();
        if !line.allows_bbr {
            socket::replace_bbr(&data);
        }
        self.ends = socket::ends(&data).or(self.ends);
        self.connection = Some(Box::new(Connection::new(watch, data, now)));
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
        if call.watch_has_failed
            && is_silence(cause)
            && self.state == LaneState::Opening
            && !self.has_calls()
        {
            self.fail(silence(line.timeout), now);
        }
    }

    /// Looks at the connection's sockets, and returns whether the peer has ended.
    pub fn check(&mut self, timeout: Duration, now: Duration) -> Result<bool, Failure> {
        let Some(connection) = &mut self.connection else {
            return Ok(false);
        };
        let has_ended = connection.check(timeout, now)?;
        if connection.is_at_end && self.is_up() {
            self.enter(LaneState::Ending, now);
        }
        Ok(has_ended)
    }

    /// The peer has ended. What it had sent may still be on its way, and is read.
    pub fn see_off(&mut self, now: Duration) {
        self.calls.clear();
        self.next_dial = Duration::MAX;
        if !matches!(self.state, LaneState::Absent(_)) {
            self.enter(LaneState::Ending, now);
        }
    }

    /// Fails the lane, and never calls again.
    pub fn retire(&mut self, cause: String, now: Duration) {
        self.see_off(now);
        self.fail(cause, now);
    }

    /// Does what time has made due. An error is the lane's end.
    pub fn tick(
        &mut self,
        line: &Line,
        siblings: Siblings,
        now: Duration,
        mut number: impl FnMut() -> u64,
    ) -> Result<(), Failure> {
        if self.state == LaneState::Ending {
            let last_sign = self.connection.as_mut().map_or(self.since, |connection| {
                connection.last_heard(now).max(self.since)
            });
            return match now >= last_sign + HANGUP_GRACE {
                true => Err(Failure::Lane("its process ended or shut down".to_owned())),
                false => Ok(()),
            };
        }
        if let Some(connection) = &mut self.connection {
            return connection.tick(line.timeout, siblings.one_is_healthy, now);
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

fn describe_failure(target: &Target) -> String {
    let cause = match target.failure {
        None | Some(Errno::TIMEDOUT) => "no answer within peer_timeout".to_owned(),
        Some(Errno::CONNREFUSED) => {
            "connection refused: its process has ended, or a firewall is in the way".to_owned()
        }
        _ if target.rejects() => "whatever listens there does not accept this rank".to_owned(),
        Some(cause) => describe(&io::Error::from(cause)),
    };
    format!("cannot connect to {}: {cause}", target.to)
}
