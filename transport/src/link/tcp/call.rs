//! One try at opening a lane, made by either end. `handshake` has the messages.
//!
//! Both ends may call at once, at several addresses, so the leader, the end with the lower identity,
//! picks one call. Only that one gets a second connection, which keeps even calls that cross within the
//! two descriptors of their lane. The leader picks as the callee by sending the challenge, and as the
//! caller by responding to it.

use std::io::IoSlice;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::connection::{CLOSED, check_watch};
use super::handshake::{CallId, Challenge, Reader, Reply, Seal};
use super::poller::{Poller, RailId, Role, Source};
use super::shortage::{Shortage, is_shortage};
use super::socket;
use crate::sys::Socket;
use crate::sys::proof::{self, Nonce};
use crate::types::address::Address;

/// A call that no host answers in this time is made anew, since the kernel would try ever more rarely.
pub(super) const RING_TIME: Duration = Duration::from_secs(2);
/// After this long without an answer, a probe asks whether the peer's backlog is full.
const PROBE_AFTER: Duration = Duration::from_millis(200);
/// How long a hello may make no progress, beyond a few round trips.
const STALL_TIME: Duration = Duration::from_millis(500);
/// Every so many tries at the watch connection, one is a probe.
const TRIES_PER_PROBE: u32 = 8;
/// The least time for which a peer may ignore both those tries and those probes.
const WATCH_PATIENCE: Duration = Duration::from_secs(5);
/// Between two tries at the watch connection, beyond a few round trips.
const WATCH_REDIAL: Duration = Duration::from_millis(100);
/// How a call ends whose peer is there, but has no room for it now.
pub(super) const BUSY: Errno = Errno::BUSY;
/// How one ends whose hello does not arrive. If that is for a full backlog, the next call shows it.
pub(super) const STALLED: Errno = Errno::COMM;
/// How one ends whose watch connection cannot be made.
pub(super) const NO_WATCH: Errno = Errno::MLINK;

/// What a call needs to know of its lane.
pub(super) struct Line<'a> {
    pub id: RailId,
    pub generation: u32,
    pub leads: bool,
    pub own: &'a Address,
    pub theirs: &'a Address,
    pub poller: &'a Poller,
    pub timeout: Duration,
    pub allows_bbr: bool,
    /// Until when this turn may wait for connections, if the program has been away for long.
    pub waits_until: Option<Instant>,
}

impl Line<'_> {
    /// For a connection to a peer that is known to be there. Left mute until a turn that is as long
    /// in coming as this one, it would be turned away, and so would each that follows.
    fn await_connection(&self, socket: &Socket) {
        if let Some(deadline) = self.waits_until {
            socket::await_connection(socket, deadline);
        }
    }
}

/// An address of the peer, and the one of this host to call it from.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub from: Option<IpAddr>,
    pub to: SocketAddr,
}

/// The caller's wait for the other host's kernel to take the hello. That it has seen the connection
/// succeed is not enough: a full backlog drops the last step of TCP's own handshake, too.
#[derive(Default)]
struct Ringing {
    /// Empty until the connection is made.
    hello: Vec<u8>,
    sent: usize,
    acknowledged: usize,
    probe: Option<Socket>,
}

/// The caller's tries at the watch connection. Meanwhile the data connection shows that the peer lives.
struct Responding {
    challenge: Challenge,
    has_responded: bool,
    tries: u32,
    next_try: Duration,
    /// When there was last a reason to think that a try may succeed.
    last_hope: Duration,
    shortage: Option<Shortage>,
}

enum Stage {
    // The caller's:
    Ringing(Ringing),
    AwaitingChallenge,
    Challenged(Challenge),
    Responding(Responding),
    // The callee's:
    Greeted,
    AwaitingResponse(Challenge),
    Responded,
}

pub(super) struct Call {
    pub id: CallId,
    /// If this end calls: which of the lane's targets, and where that is.
    target: Option<(usize, Path)>,
    /// When it last got further, on the link's clock.
    pub since: Duration,
    pub is_picked: bool,
    stage: Stage,
    seal: Seal,
    /// The hello's.
    nonce: Nonce,
    reader: Reader,
    /// Gone only once the lane has it.
    data: Option<Socket>,
    watch: Option<Socket>,
}

/// How far a call has come.
pub(super) enum Progress {
    Waiting,
    /// The other end has shown the key. [`Call::proceed`] takes the call further.
    Proved,
    /// With the lane's new generation.
    Open(u32),
}

/// Returns whether the bytes have left; false while the socket is still connecting.
pub(super) fn say(socket: &Socket, bytes: &[u8]) -> Result<bool, Errno> {
    match socket::send(socket, &[IoSlice::new(bytes)]) {
        Ok(len) if len == bytes.len() => Ok(true),
        // An empty socket takes this little whole, unless the host is out of memory.
        Ok(_) => Err(Errno::NOBUFS),
        Err(Errno::AGAIN) => Ok(false),
        Err(cause) => Err(cause),
    }
}

fn nonce() -> Result<Nonce, Errno> {
    proof::nonce().map_err(|_| Errno::IO)
}

impl Ringing {
    /// Returns whether more of the hello has arrived.
    fn send(&mut self, data: &Socket) -> Result<bool, Errno> {
        if self.sent < self.hello.len() {
            match socket::send(data, &[IoSlice::new(&self.hello[self.sent..])]) {
                Err(Errno::AGAIN) => {}
                sent => self.sent += sent?,
            }
        }
        let acknowledged = self.sent.saturating_sub(socket::unacknowledged(data));
        Ok(std::mem::replace(&mut self.acknowledged, acknowledged) < acknowledged)
    }

    /// Whether a worker's kernel has answered a probe.
    fn probe(&mut self, Path { from, to }: Path) -> bool {
        self.probe = self.probe.take().or_else(|| socket::probe(from, to).ok());
        let answer = self.probe.as_ref().map(socket::is_answered);
        self.probe.take_if(|_| matches!(answer, Some(Err(_))));
        answer == Some(Ok(true))
    }
}

impl Drop for Ringing {
    fn drop(&mut self) {
        self.probe.iter().for_each(socket::abandon);
    }
}

impl Responding {
    fn is_probing(&self) -> bool {
        self.tries.is_multiple_of(TRIES_PER_PROBE)
    }

    fn dial(&mut self, line: &Line, path: Path, until: Duration, now: Duration) -> Option<Socket> {
        (self.tries, self.next_try) = (self.tries + 1, until);
        let dialled = match self.is_probing() {
            true => socket::probe(path.from, path.to),
            false => socket::dial(path.from, path.to),
        };
        let watch = dialled.and_then(|watch| guard(line, &watch).map(|()| watch));
        let lack = watch.as_ref().err().filter(|&&cause| is_shortage(cause));
        self.shortage = lack.map(|&cause| Shortage::continued(self.shortage, cause, now));
        if self.shortage.is_some() {
            self.last_hope = now;
        }
        watch.ok().inspect(|watch| line.await_connection(watch))
    }

    /// Sends the response if it can, and drops a watch connection that has failed.
    fn attend(&mut self, watch: &mut Option<Socket>, seal: &Seal, id: CallId, now: Duration) {
        let Some(socket) = watch else { return };
        let outcome = match self.has_responded {
            true => check_watch(socket).map(|()| true),
            false if self.is_probing() => socket::is_answered(socket),
            false => say(socket, &seal.response(id, self.challenge)),
        };
        match outcome {
            Ok(false) => {}
            Ok(true) => (self.has_responded, self.last_hope) = (!self.is_probing(), now),
            // The end of a peer that has opened the lane may overtake its reply.
            Err(CLOSED) if now < self.last_hope + RING_TIME => {}
            Err(_) => {
                watch.take().iter().for_each(socket::abandon);
                self.has_responded = false;
            }
        }
    }
}

fn guard(line: &Line, watch: &Socket) -> Result<(), Errno> {
    socket::keep_alive(watch, line.timeout)?;
    line.poller.watch(watch, Source::Rail(line.id, Role::Watch))
}

impl Call {
    fn new(
        id: CallId,
        stage: Stage,
        seal: Seal,
        nonce: Nonce,
        data: Socket,
        now: Duration,
    ) -> Self {
        Self {
            id,
            target: None,
            since: now,
            is_picked: false,
            stage,
            seal,
            nonce,
            reader: Reader::default(),
            data: Some(data),
            watch: None,
        }
    }

    pub fn dial(
        line: &Line,
        number: u64,
        (index, path): (usize, Path),
        now: Duration,
    ) -> Result<Self, Errno> {
        let id = CallId {
            rail: line.id.rail,
            generation: line.generation,
            number,
        };
        let data = socket::dial(path.from, path.to)?;
        let (stage, seal) = (Ringing::default(), Seal::new(&line.theirs.key, path.to));
        let mut call = Self::new(id, Stage::Ringing(stage), seal, nonce()?, data, now);
        call.target = Some((index, path));
        (line.poller).watch(call.data(), Source::Rail(line.id, Role::Data))?;
        Ok(call)
    }

    /// For a connection that has brought a hello.
    pub fn answer(
        line: &Line,
        (id, nonce): (CallId, Nonce),
        (data, seal): (Socket, Seal),
        now: Duration,
    ) -> Result<Self, Errno> {
        let call = Self::new(id, Stage::Greeted, seal, nonce, data, now);
        socket::keep_alive(call.data(), line.timeout)?;
        (line.poller).watch(call.data(), Source::Rail(line.id, Role::Data))?;
        Ok(call)
    }

    fn data(&self) -> &Socket {
        self.data.as_ref().expect("the call has not ended")
    }

    /// See [`Line::await_connection`].
    pub fn await_connection(&self, line: &Line) {
        line.await_connection(self.data());
    }

    /// The index of the lane's target, if this end calls.
    pub fn target(&self) -> Option<usize> {
        self.target.map(|(index, _)| index)
    }

    /// Until the other host's kernel has the hello. From then on its keepalive decides: a peer that is
    /// not calling the library may take any time to reply.
    pub fn is_ringing(&self) -> bool {
        matches!(self.stage, Stage::Ringing(_))
    }

    /// Whether nothing at all has come back.
    pub fn is_unanswered(&self) -> bool {
        matches!(&self.stage, Stage::Ringing(ringing) if ringing.hello.is_empty())
    }

    /// What keeps the watch connection from being made.
    pub fn shortage(&self) -> Option<Shortage> {
        match &self.stage {
            Stage::Responding(responding) => responding.shortage,
            _ => None,
        }
    }

    /// Whether it needs the listener to accept its watch connection.
    pub fn awaits_response(&self) -> bool {
        matches!(self.stage, Stage::AwaitingResponse(_))
    }

    pub fn awaits(&self, id: CallId, response: Challenge) -> bool {
        self.id == id && matches!(self.stage, Stage::AwaitingResponse(sent) if sent == response)
    }

    /// Takes the connection that has brought the response which the call [awaits](Self::awaits).
    pub fn take_response(&mut self, line: &Line, watch: Socket) {
        match guard(line, &watch) {
            Ok(()) => (self.watch, self.stage) = (Some(watch), Stage::Responded),
            // The caller makes another.
            Err(_) => socket::abandon(&watch),
        }
    }

    pub fn advance(&mut self, line: &Line, now: Duration) -> Result<Progress, Errno> {
        match self.target {
            Some((_, path)) => self.advance_as_caller(line, path, now),
            None => self.advance_as_callee(line),
        }
    }

    fn advance_as_callee(&mut self, line: &Line) -> Result<Progress, Errno> {
        check_watch(self.data())?;
        match self.stage {
            Stage::Greeted => Ok(Progress::Proved),
            Stage::Responded => {
                let generation = line.generation.max(self.id.generation).saturating_add(1);
                self.reply(Reply::Open { generation })?;
                Ok(Progress::Open(generation))
            }
            _ => Ok(Progress::Waiting),
        }
    }

    fn reply(&self, reply: Reply) -> Result<(), Errno> {
        let has_left = say(self.data(), &self.seal.reply(reply, &self.nonce))?;
        has_left.then_some(()).ok_or(Errno::NOBUFS)
    }

    fn advance_as_caller(
        &mut self,
        line: &Line,
        path: Path,
        now: Duration,
    ) -> Result<Progress, Errno> {
        let data = self.data.as_ref().expect("the call has not ended");
        let read = |room: &mut [u8]| socket::receive(data, room);
        match (
            self.reader.reply(&self.seal, &self.nonce, read)?,
            &self.stage,
        ) {
            (None, _) => {}
            (Some(Reply::Busy), _) => return Err(BUSY),
            (Some(Reply::Challenge(challenge)), Stage::Ringing(_) | Stage::AwaitingChallenge) => {
                socket::keep_alive(data, line.timeout)?;
                (self.stage, self.since) = (Stage::Challenged(challenge), now);
            }
            // The peer may have sent its frames and closed already, so nothing else is looked at.
            (Some(Reply::Open { generation }), Stage::Responding(responding))
                if generation > line.generation =>
            {
                self.watch.take_if(|_| !responding.has_responded);
                return Ok(Progress::Open(generation));
            }
            (Some(_), _) => return Err(Errno::PROTO),
        }
        match self.stage {
            Stage::Ringing(_) => self.ring(line, path, now)?,
            Stage::Challenged(_) => return Ok(Progress::Proved),
            _ => self.respond(line, path, now)?,
        }
        Ok(Progress::Waiting)
    }

    fn ring(&mut self, line: &Line, path: Path, now: Duration) -> Result<(), Errno> {
        let (Stage::Ringing(ringing), Some(data)) = (&mut self.stage, &self.data) else {
            return Ok(());
        };
        if ringing.hello.is_empty() {
            if !socket::is_connected(data)? {
                return match now - self.since {
                    rung if rung >= PROBE_AFTER && ringing.probe(path) => Err(BUSY),
                    rung if rung > RING_TIME => Err(Errno::TIMEDOUT),
                    _ => Ok(()),
                };
            }
            ringing.probe.take().iter().for_each(socket::abandon);
            ringing.hello = self
                .seal
                .hello(self.id, self.nonce, line.own.encode_for(line.theirs));
            self.since = now;
        }
        if ringing.send(data)? {
            self.since = now;
        }
        if ringing.acknowledged == ringing.hello.len() {
            self.stage = Stage::AwaitingChallenge;
            socket::keep_alive(data, line.timeout)
        } else if now < self.since + STALL_TIME + 4 * socket::round_trip(data) {
            Ok(())
        } else if ringing.acknowledged > 0 && !socket::has_bytes_in_flight(data) {
            Err(BUSY)
        } else {
            Err(STALLED)
        }
    }

    /// A watch connection that has sent the response is given up only when it fails, since the callee
    /// may have opened the lane with it.
    fn respond(&mut self, line: &Line, path: Path, now: Duration) -> Result<(), Errno> {
        let (Stage::Responding(responding), Some(data)) = (&mut self.stage, &self.data) else {
            return Ok(());
        };
        // However long ago it was dialled, it may have connected at once.
        responding.attend(&mut self.watch, &self.seal, self.id, now);
        if !responding.has_responded && now >= responding.next_try {
            self.watch.take().iter().for_each(socket::abandon);
            let pause = WATCH_REDIAL + 4 * socket::round_trip(data);
            self.watch = responding.dial(line, path, now + pause, now);
            responding.attend(&mut self.watch, &self.seal, self.id, now);
        }
        let has_run_out = now > responding.last_hope + line.timeout.max(WATCH_PATIENCE);
        match has_run_out && !line.timeout.is_zero() {
            true => Err(NO_WATCH),
            false => Ok(()),
        }
    }

    /// Goes on with a call that is proved.
    pub fn proceed(&mut self, line: &Line, now: Duration) -> Result<(), Errno> {
        // The other end of a call to the follower is the leader, which has yet to choose.
        self.is_picked = line.leads || self.target.is_some();
        if let (&Stage::Challenged(challenge), Some((_, path))) = (&self.stage, self.target) {
            self.stage = Stage::Responding(Responding {
                challenge,
                has_responded: false,
                tries: 0,
                next_try: now,
                last_hope: now,
                shortage: None,
            });
            return self.respond(line, path, now);
        }
        let challenge = Challenge {
            caller: line.id.peer,
            nonce: nonce()?,
        };
        self.stage = Stage::AwaitingResponse(challenge);
        self.reply(Reply::Challenge(challenge))
    }

    /// The watch and the data connection of a call that has opened its lane.
    pub fn into_sockets(mut self) -> (Option<Socket>, Socket) {
        // It cannot fail on an open TCP socket.
        let _ = socket::stop_keeping_alive(self.data());
        let data = self.data.take().expect("the call has not ended");
        (self.watch.take(), data)
    }
}

impl Drop for Call {
    /// The other end may just have opened the lane, and must not conclude that this process has ended.
    fn drop(&mut self) {
        self.data
            .iter()
            .chain(&self.watch)
            .for_each(socket::abandon);
    }
}
