//! The life of one lane: it opens, carries frames, fails, and is called again.
//!
//! Times are on the link's clock, which all but stands still while the program computes, so that no
//! deadline passes without tries having been made.

use std::time::Duration;

use rustix::io::Errno;

use super::call::{BUSY, Call, Line, NO_WATCH, Progress, RING_TIME, STALLED};
use super::connection::{Connection, Failure, is_silence, silence};
use super::handshake::{CallId, Challenge};
use super::shortage::{self, Shortage, is_shortage};
use super::socket;
use super::target::{Target, describe_failures};
use crate::link::LaneState;
use crate::link::clock::{ENDED, HANGUP_GRACE};
use crate::sys::Socket;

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
/// An address has not been tried until it has rung this long, which leaves time for a probe.
const FAIR_TRY: Duration = Duration::from_millis(400);
/// Calls of the peer that wait at once, as when it tries many addresses.
const MAX_INCOMING: usize = 40;
/// No further address is tried while this many hosts' kernels hold a hello.
const MAX_ANSWERED: usize = 4;

/// What a lane needs to know of its peer's others.
#[derive(Clone, Copy, Default)]
pub(super) struct Siblings {
    pub one_is_up: bool,
    pub one_is_healthy: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Between a pair of devices.
    Paired,
    /// To whichever of the peer's other addresses answers.
    Routed,
    /// Routed, and used only if no other lane opens.
    Fallback,
}

pub(super) struct Rail {
    pub state: LaneState,
    pub connection: Option<Box<Connection>>,
    pub generation: u32,
    /// The addresses of the last connection, for messages.
    pub ends: Option<(std::net::IpAddr, std::net::IpAddr)>,
    pub is_ready: bool,
    pub is_recent: bool,
    pub kind: Kind,
    pub targets: Vec<Target>,
    pub calls: Vec<Call>,
    /// The device of a target at which the peer has just been found.
    pub discovery: Option<u32>,
    /// The number of the peer's latest call.
    last_incoming: u64,
    /// What has kept calls from being made.
    shortage: Option<Shortage>,
    /// When the state began; while opening, when there was last a reason for hope.
    since: Duration,
    /// The greatest value stands for never.
    first_dial: Duration,
}

impl Rail {
    /// It calls the peer from `first_dial` on.
    pub fn new(targets: Vec<Target>, kind: Kind, now: Duration, first_dial: Duration) -> Self {
        let (state, first_dial) = match kind {
            Kind::Fallback => (LaneState::Absent(String::new()), first_dial + ROUTED_DELAY),
            _ => (LaneState::Opening, first_dial),
        };
        Self {
            state,
            connection: None,
            generation: 0,
            ends: None,
            is_ready: false,
            is_recent: false,
            kind,
            targets,
            calls: Vec::new(),
            discovery: None,
            last_incoming: 0,
            shortage: None,
            since: now,
            first_dial,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.state, LaneState::Up(_))
    }

    pub fn is_opening(&self) -> bool {
        self.state == LaneState::Opening
    }

    pub fn is_healthy(&self) -> bool {
        self.is_up()
            && self
                .connection
                .as_deref()
                .is_some_and(Connection::is_healthy)
    }

    fn is_spare(&self) -> bool {
        self.kind == Kind::Fallback && self.generation == 0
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
        // A call in the same turn could change the state again before the engine has seen the cause.
        self.first_dial = self.first_dial.max(now + Duration::from_nanos(1));
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Whether it is a call of this end's that may well lead nowhere.
    pub fn is_tentative(&self, call: &Call) -> bool {
        let is_guess = self.kind != Kind::Paired && call.target().is_some() && !call.is_picked;
        call.is_ringing() || is_guess
    }

    pub fn tentative_calls(&self) -> usize {
        let is_tentative = |call: &&Call| self.is_tentative(call);
        self.calls.iter().filter(is_tentative).count()
    }

    /// What it has just found lacking.
    pub fn lacks(&self, now: Duration) -> Option<Errno> {
        Some(
            self.shortage()
                .filter(|shortage| shortage.latest == now)?
                .cause,
        )
    }

    fn shortage(&self) -> Option<Shortage> {
        self.calls.iter().find_map(Call::shortage).or(self.shortage)
    }

    /// Whether it would call those of its targets that are due.
    pub fn wants_to_dial(&self, now: Duration) -> bool {
        let settles_it = |call: &Call| call.is_picked || call.target().is_none();
        now >= self.first_dial
            && self.connection.is_none()
            && self.state != LaneState::Ending
            && !self.calls.iter().any(settles_it)
            && self.calls.iter().filter(|call| !call.is_ringing()).count() < MAX_ANSWERED
    }

    pub fn is_due(&self, target: usize, now: Duration) -> bool {
        now >= self.targets[target].due
            && !self.calls.iter().any(|call| call.target() == Some(target))
    }

    pub fn dial(
        &mut self,
        line: &Line,
        siblings: Siblings,
        (index, number): (usize, u64),
        now: Duration,
    ) {
        let pace = if self.state == LaneState::Opening {
            0
        } else if self.generation > 0 {
            1
        } else {
            2
        };
        let target = &mut self.targets[index];
        let dialled = Call::dial(line, number, (index, target.path), now);
        if let Err(cause) = dialled
            && is_shortage(cause)
        {
            self.shortage = Some(Shortage::continued(self.shortage, cause, now));
            return;
        }
        (self.shortage, target.due, target.tries) = (None, now + REDIAL[pace], target.tries + 1);
        match dialled {
            Ok(call) => {
                if target.is_busy() {
                    call.await_connection(line);
                }
                self.advance_call(call, line, siblings, now)
            }
            Err(cause) => target.failure = Some(cause),
        }
    }

    /// Ends a call of this end's to make room for another.
    pub fn hang_up(&mut self, call: usize, now: Duration) {
        let call = self.calls.remove(call);
        if let (Some(target), true) = (call.target(), now >= call.since + FAIR_TRY) {
            self.targets[target].failure = Some(Errno::TIMEDOUT);
        }
    }

    /// Takes a call of the peer's, unless its hello has been played before or was overtaken.
    pub fn take_call(&mut self, call: Call, line: &Line, siblings: Siblings, now: Duration) {
        if call.id.number <= self.last_incoming {
            return;
        }
        self.last_incoming = call.id.number;
        // Those that the peer has given up meanwhile must not stand in the way.
        self.advance_calls(line, siblings, now);
        let incoming = self.calls.iter().filter(|call| call.target().is_none());
        if incoming.count() < MAX_INCOMING {
            self.advance_call(call, line, siblings, now);
        }
    }

    pub fn take_response(&mut self, line: &Line, response: (CallId, Challenge), watch: Socket) {
        let mut calls = self.calls.iter_mut();
        match calls.find(|call| call.awaits(response.0, response.1)) {
            Some(call) => call.take_response(line, watch),
            None => socket::abandon(&watch),
        }
    }

    /// Fails a lane that is opening and waits for a connection that cannot be accepted.
    pub fn stop_awaiting_response(&mut self, cause: Errno, now: Duration) {
        if self.is_opening() && self.calls.iter().any(Call::awaits_response) {
            self.calls.clear();
            self.fail(
                format!("cannot connect: {}", shortage::describe(cause)),
                now,
            );
        }
    }

    /// Takes each call as far as it goes, and opens the lane if one gets there.
    pub fn advance_calls(&mut self, line: &Line, siblings: Siblings, now: Duration) {
        // A call that goes on is put at the back, and one that wins removes all others.
        for _ in 0..self.calls.len() {
            if self.has_calls() {
                let call = self.calls.remove(0);
                self.advance_call(call, line, siblings, now);
            }
        }
    }

    fn advance_call(&mut self, mut call: Call, line: &Line, siblings: Siblings, now: Duration) {
        match call.advance(line, now) {
            Ok(Progress::Waiting) => {}
            Ok(Progress::Proved) => {
                self.discovery = call.target().map(|target| self.targets[target].device);
                if let Err(cause) = self.proceed(&mut call, line, siblings, now) {
                    return self.note_failure(&call, cause, line, now);
                }
            }
            Ok(Progress::Open(generation)) => return self.open(call, line, generation, now),
            Err(cause) => return self.note_failure(&call, cause, line, now),
        }
        let is_rejected = (call.target()).is_some_and(|target| self.targets[target].rejects());
        if matches!(self.state, LaneState::Absent(_)) && !call.is_ringing() && !is_rejected {
            self.enter(LaneState::Opening, now);
        }
        self.calls.push(call);
    }

    /// Lets a call that is proved go on, unless this end leads and would rather wait or drop it.
    fn proceed(
        &mut self,
        call: &mut Call,
        line: &Line,
        siblings: Siblings,
        now: Duration,
    ) -> Result<(), Errno> {
        if line.leads {
            // A peer that calls although it has seen the present connection has given that up.
            let is_stale = self.is_up() && call.id.generation < self.generation;
            let is_needless = self.is_spare() && siblings.one_is_up;
            if is_stale || is_needless || self.calls.iter().any(|other| other.is_picked) {
                return Err(Errno::ALREADY);
            } else if self.is_spare() && now < call.since + ROUTED_DELAY {
                return Ok(());
            }
        }
        // Their descriptors are free before the second connection needs one.
        if line.leads || call.target().is_some() {
            self.calls.clear();
        }
        self.shortage = None;
        call.proceed(line, now)
    }

    fn open(&mut self, call: Call, line: &Line, generation: u32, now: Duration) {
        self.close();
        self.calls.clear();
        let (watch, data) = call.into_sockets();
        if !line.allows_bbr {
            socket::replace_bbr(&data);
        }
        self.ends = socket::ends(&data).or(self.ends);
        self.connection = Some(Box::new(Connection::new(watch, data, now)));
        (self.generation, self.first_dial, self.shortage) = (generation, now, None);
        self.targets.iter_mut().for_each(Target::reset);
        self.enter(LaneState::Up(generation), now);
    }

    fn note_failure(&mut self, call: &Call, cause: Errno, line: &Line, now: Duration) {
        if let Some(target) = call.target() {
            let target = &mut self.targets[target];
            target.failure = Some(cause);
            if cause == NO_WATCH {
                let cause = target.describe_failure();
                self.fail(cause, now);
            } else if cause == BUSY {
                (target.due, self.discovery) = (now, Some(target.device));
                if self.connection.is_none() && self.state != LaneState::Ending {
                    self.enter(LaneState::Opening, now);
                }
            }
        }
        // The kernel has waited the whole timeout already.
        if !call.is_ringing()
            && is_silence(cause)
            && self.state == LaneState::Opening
            && self.calls.iter().all(Call::is_ringing)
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
        self.first_dial = Duration::MAX;
        if !matches!(self.state, LaneState::Absent(_)) {
            self.enter(LaneState::Ending, now);
        }
    }

    /// Fails the lane, and never calls again.
    pub fn retire(&mut self, cause: String, now: Duration) {
        self.see_off(now);
        self.fail(cause, now);
    }

    /// Does what time has made due, except for new calls. An error is the lane's end.
    pub fn tick(&mut self, line: &Line, siblings: Siblings, now: Duration) -> Result<(), Failure> {
        if self.state == LaneState::Ending {
            let last_sign = self.connection.as_mut().map_or(self.since, |connection| {
                connection.last_heard(now).max(self.since)
            });
            return match now >= last_sign + HANGUP_GRACE {
                true => Err(Failure::Lane(ENDED.to_owned())),
                false => Ok(()),
            };
        }
        self.advance_calls(line, siblings, now);
        if let Some(connection) = &mut self.connection {
            return connection.tick(line.timeout, siblings.one_is_healthy, now);
        }
        if self.is_spare() && siblings.one_is_up && !self.calls.iter().any(|call| call.is_picked) {
            // A call of the peer's may be one that it has picked.
            self.calls.retain(|call| call.target().is_none());
            self.state = LaneState::Absent(String::new());
            (self.first_dial, self.shortage) = (Duration::MAX, None);
        } else if self.state == LaneState::Opening {
            self.check_deadline(line.timeout, siblings, now);
        } else if self.state == LaneState::Absent(String::new())
            && now >= self.first_dial
            && !self.targets.is_empty()
        {
            self.enter(LaneState::Opening, now);
        }
        Ok(())
    }

    /// Whether no address still waits for its turn.
    fn has_tried_all(&self, now: Duration) -> bool {
        let has_rung = |index| {
            let mut calls = self.calls.iter();
            calls.any(|call| call.target() == Some(index) && now >= call.since + FAIR_TRY)
        };
        (self.targets.iter().enumerate())
            .all(|(index, target)| target.failure.is_some() || has_rung(index))
    }

    fn check_deadline(&mut self, timeout: Duration, siblings: Siblings, now: Duration) {
        // Calls that are dropped as soon as they are made give no hope.
        let mut answered = self
            .calls
            .iter()
            .filter(|call| !call.is_ringing())
            .peekable();
        let is_answered = answered.peek().is_some();
        if answered.any(|call| now > call.since + REDIAL[1]) {
            self.since = now;
        }
        // A call that is answered needs no other.
        self.shortage.take_if(|_| is_answered);
        if let Some(shortage) = self.shortage() {
            self.since = now;
            if shortage.has_outlasted(timeout, now) {
                self.calls.clear();
                let cause = shortage::describe(shortage.cause);
                self.enter(LaneState::Absent(format!("cannot connect: {cause}")), now);
            }
            return;
        }
        let is_refused = |target: &Target| target.failure == Some(Errno::CONNREFUSED);
        let has_stalled = |target: &Target| target.failure == Some(STALLED);
        let is_half_open = self.calls.iter().any(|call| !call.is_unanswered());
        let patience = match timeout {
            _ if is_answered => return,
            _ if self.targets.iter().all(is_refused) => HANGUP_GRACE,
            _ if siblings.one_is_up => SPARE_LANE_TIME,
            Duration::ZERO => return,
            _ if is_half_open || self.targets.iter().any(has_stalled) => 2 * timeout.max(RING_TIME),
            _ if self.targets.iter().any(Target::is_busy) => timeout.max(RING_TIME),
            timeout => timeout,
        };
        if now >= self.since + patience && self.has_tried_all(now) {
            self.enter(LaneState::Absent(describe_failures(&self.targets)), now);
        }
    }
}
