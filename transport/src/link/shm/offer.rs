//! The writer's side of the hand-over, each step of which may have to wait for something that is short.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::io::Errno;

use super::segment::Segment;
use super::{greeting, socket};
use crate::sys::proof;
use crate::sys::{Socket, unix};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;

/// A ring that its reader's socket has yet to take. Nothing is written to it before that.
pub(super) struct Offer {
    pub peer: Endpoint,
    pub to: Address,
    listener: u64,
    ring_size: usize,
    socket: Option<Socket>,
    ring: Option<(Segment, OwnedFd)>,
    is_accepted: bool,
    pub short_since: Option<Duration>,
}

pub(super) struct Handed {
    pub socket: Socket,
    pub segment: Segment,
    /// Whether the reader is known to have accepted the connection.
    pub is_accepted: bool,
}

pub(super) enum Obstacle {
    /// The reader has to accept this connection, or earlier ones.
    Reader,
    /// Its socket does not exist here.
    Absent,
    System(&'static str, io::Error),
}

fn obstacle(action: &'static str) -> impl Fn(Errno) -> Obstacle {
    move |cause| match cause {
        Errno::AGAIN | Errno::INTR => Obstacle::Reader,
        Errno::CONNREFUSED => Obstacle::Absent,
        _ => Obstacle::System(action, cause.into()),
    }
}

impl Offer {
    pub fn new(peer: Endpoint, to: &Address, listener: u64, ring_size: usize) -> Self {
        Self {
            peer,
            to: to.clone(),
            listener,
            ring_size,
            socket: None,
            ring: None,
            is_accepted: false,
            short_since: None,
        }
    }

    /// Goes as far as it can. Unless the ring `may_wait` in the kernel, the reader must have accepted.
    pub fn advance(&mut self, own_address: &Address, may_wait: bool) -> Result<Handed, Obstacle> {
        let socket = match self.socket.take() {
            Some(socket) => socket,
            None => socket::open().map_err(obstacle("open a socket"))?,
        };
        match self.greet(&socket, own_address, may_wait) {
            Ok(Some(segment)) => Ok(Handed {
                socket,
                segment,
                is_accepted: self.is_accepted,
            }),
            // The next try tells whether the reader has ended or had too many callers.
            Ok(None) => {
                self.is_accepted = false;
                Err(Obstacle::Reader)
            }
            Err(obstacle) => {
                self.socket = Some(socket);
                Err(obstacle)
            }
        }
    }

    /// `None` if the reader has closed the connection.
    fn greet(
        &mut self,
        socket: &Socket,
        own_address: &Address,
        may_wait: bool,
    ) -> Result<Option<Segment>, Obstacle> {
        socket::connect(socket, self.listener).map_err(obstacle("connect to it"))?;
        if !may_wait && !self.is_accepted {
            self.is_accepted = socket::take_nudge(socket);
            if !self.is_accepted {
                return (socket::has_hung_up(socket).then_some(None)).ok_or(Obstacle::Reader);
            }
        }
        let (segment, file) = match self.ring.take() {
            Some(ring) => ring,
            None => Segment::create(self.ring_size)
                .map_err(|cause| Obstacle::System("make a shared-memory ring", cause))?,
        };
        let nonce = proof::nonce()
            .map_err(|cause| Obstacle::System("greet it", io::Error::other(cause)))?;
        let greeting = greeting::write(&self.to.key, &nonce, &own_address.encode_for(&self.to));
        let Err(cause) = unix::send_file(socket, None, &greeting, file.as_fd()) else {
            return Ok(Some(segment));
        };
        self.ring = Some((segment, file));
        match cause {
            Errno::PIPE | Errno::CONNRESET | Errno::NOTCONN => Ok(None),
            _ => Err(obstacle("hand it a ring")(cause)),
        }
    }
}
