//! One try at opening a lane, made by either end. `handshake` describes the exchange.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use rustix::io::Errno;

use super::handshake::{Ear, Hello, Reply, Role, say};
use super::poller::{Poller, RailId, Source};
use super::socket;
use crate::address::Address;
use crate::system::Socket;

/// An address of the peer, and the one of this host to call it from.
pub(super) struct Target {
    pub from: Option<IpAddr>,
    pub to: SocketAddr,
    /// How the last call to it ended.
    pub failure: Option<Errno>,
}

impl Target {
    /// Whether something there has taken the last call and dropped it.
    pub fn rejects(&self) -> bool {
        matches!(
            self.failure,
            Some(CLOSED | Errno::CONNRESET | Errno::PIPE | Errno::PROTO)
        )
    }
}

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
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// This end calls, and that connection has yet to take its hello.
    Dialling(Role),
    AwaitingReply,
    /// The peer calls, and one of its hellos has yet to come.
    Answering,
    /// At the leader, the call is good and may be picked. At the other end it waits for that.
    Proved,
}

pub(super) struct Call {
    pub number: u64,
    /// The index of the target, if this end calls.
    pub target: Option<usize>,
    /// If the peer calls, the last opening of the lane that it has seen.
    pub seen_generation: Option<u32>,
    /// When it began or was proved, on the link's clock.
    pub since: Duration,
    pub watch_has_failed: bool,
    stage: Stage,
    /// By role.
    sockets: [Option<Socket>; 2],
    ear: Ear,
}

/// How far a call has come.
pub(super) enum Progress {
    Waiting,
    /// The leader must pick it or drop it.
    Proved,
    /// The leader has picked it, and given it this generation.
    Picked(u32),
}

fn countersign(address: &Address) -> u64 {
    address.tcp.as_ref().map_or(0, |tcp| tcp.countersign)
}

/// How a watch connection ends when the peer's process ends or shuts down. A connection that is
/// merely given up is reset, as is one that a firewall ends.
pub(super) const CLOSED: Errno = Errno::SHUTDOWN;

/// A watch connection carries nothing, so anything but silence is its end.
pub(super) fn check_watch(watch: &Socket) -> Result<(), Errno> {
    match socket::receive(watch, &mut [], &mut [0]) {
        Err(Errno::AGAIN | Errno::INTR) => Ok(()),
        Err(cause) => Err(cause),
        Ok(0) => Err(CLOSED),
        Ok(_) => Err(Errno::PROTO),
    }
}

impl Call {
    pub fn outgoing(number: u64, target: usize, now: Duration) -> Self {
        let mut call = Self::incoming(number, 0, now);
        (call.target, call.seen_generation) = (Some(target), None);
        call.stage = Stage::Dialling(Role::Watch);
        call
    }

    pub fn incoming(number: u64, generation: u32, now: Duration) -> Self {
        Self {
            number,
            target: None,
            seen_generation: Some(generation),
            since: now,
            watch_has_failed: false,
            stage: Stage::Answering,
            sockets: [None, None],
            ear: Ear::default(),
        }
    }

    /// Whether the other host's kernel has answered. From then on its keepalive decides: a peer
    /// that is not calling the library may take any time to reply.
    pub fn is_connected(&self) -> bool {
        self.stage != Stage::Dialling(Role::Watch)
    }

    pub fn attach(&mut self, line: &Line, role: Role, socket: Socket) -> Result<(), Errno> {
        if role == Role::Watch {
            socket::keep_alive(&socket, line.timeout)?;
        }
        line.poller.watch(&socket, Source::Rail(line.id, role))?;
        self.sockets[role as usize] = Some(socket);
        Ok(())
    }

    pub fn advance(
        &mut self,
        line: &Line,
        targets: &[Target],
        now: Duration,
    ) -> Result<Progress, Errno> {
        while let (Stage::Dialling(role), Some(target)) = (self.stage, self.target) {
            let Some(socket) = &self.sockets[role as usize] else {
                self.attach(
                    line,
                    role,
                    socket::dial(targets[target].from, targets[target].to)?,
                )?;
                continue;
            };
            let hello = Hello {
                role,
                rail: line.id.rail,
                generation: line.generation,
                call: self.number,
            };
            if !say(socket, &hello.encode(&line.theirs.key, &line.own.encode()))? {
                break;
            }
            self.stage = if role == Role::Watch {
                Stage::Dialling(Role::Data)
            } else {
                Stage::AwaitingReply
            };
        }
        let progress = self.converse(line, now)?;
        // A peer that has picked the call may have sent its frames and closed already.
        if let (Some(watch), true, false) = (
            &self.sockets[Role::Watch as usize],
            self.is_connected(),
            matches!(progress, Progress::Picked(_)),
        ) {
            check_watch(watch).inspect_err(|_| self.watch_has_failed = true)?;
        }
        Ok(progress)
    }

    fn converse(&mut self, line: &Line, now: Duration) -> Result<Progress, Errno> {
        let [watch, Some(data)] = &self.sockets else {
            return Ok(Progress::Waiting);
        };
        match self.stage {
            Stage::Dialling(_) => return Ok(Progress::Waiting),
            Stage::Answering if watch.is_none() => {
                return check_watch(data).map(|()| Progress::Waiting);
            }
            Stage::Answering => {
                if !line.leads {
                    self.reply(line, 0)?;
                }
                (self.stage, self.since) = (Stage::Proved, now);
                return self.converse(line, now);
            }
            Stage::Proved if line.leads => return Ok(Progress::Proved),
            Stage::AwaitingReply | Stage::Proved => {}
        }
        match self.ear.reply(data)? {
            None => Ok(Progress::Waiting),
            Some(reply)
                if reply.countersign != countersign(line.theirs)
                    || (reply.generation == 0) != line.leads =>
            {
                Err(Errno::PROTO)
            }
            Some(_) if line.leads => {
                (self.stage, self.since) = (Stage::Proved, now);
                Ok(Progress::Proved)
            }
            Some(reply) => Ok(Progress::Picked(reply.generation)),
        }
    }

    pub fn reply(&self, line: &Line, generation: u32) -> Result<(), Errno> {
        let data = self.sockets[Role::Data as usize]
            .as_ref()
            .ok_or(Errno::NOTCONN)?;
        let reply = Reply {
            countersign: countersign(line.own),
            generation,
        };
        say(data, &reply.encode())?
            .then_some(())
            .ok_or(Errno::NOBUFS)
    }

    /// The watch and the data connection of a call that was picked.
    pub fn into_sockets(mut self) -> [Socket; 2] {
        std::mem::take(&mut self.sockets)
            .map(|socket| socket.expect("a call is proved only with both"))
    }
}

impl Drop for Call {
    /// The leader may just have picked it, and must not conclude that this process has ended.
    fn drop(&mut self) {
        self.sockets.iter().flatten().for_each(socket::abandon);
    }
}
