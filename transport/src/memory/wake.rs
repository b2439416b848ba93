//! A store into mapped memory makes no descriptor readable, so its writer wakes a sleeper by a datagram.

use std::os::fd::{AsFd, BorrowedFd};

use rustix::net::{self, SendFlags, SocketFlags};

use super::fd_server::bound_socket;
use crate::sys::{Socket, random, unix};
use crate::types::error::Error;

/// The most that a sleeper reads when it wakes.
const MAX_WAKEUPS: usize = 64;

/// One for each process serves all its peers on the host, in both directions.
pub struct WakeSocket {
    socket: Socket,
    name: u64,
}

impl WakeSocket {
    pub(crate) fn new() -> Result<Self, Error> {
        let name = u64::from_ne_bytes(random()?);
        let socket = bound_socket(name, SocketFlags::NONBLOCK)
            .map_err(|cause| Error::system("make a descriptor to sleep on", cause))?;
        Ok(Self { socket, name })
    }

    pub fn name(&self) -> u64 {
        self.name
    }

    /// Reads the datagrams that have come, and returns whether there were any.
    pub(crate) fn drain(&self) -> bool {
        let reads = (0..MAX_WAKEUPS).map(|_| rustix::io::read(&self.socket, &mut [0u8; 8]));
        reads.take_while(Result::is_ok).count() > 0
    }

    /// Makes the socket called `name` readable. A failure leaves its owner to finish a short sleep.
    pub fn wake(&self, name: u64) {
        if let Ok(address) = unix::address(name) {
            let _ = net::sendto(&self.socket, &[0], SendFlags::NOSIGNAL, &address);
        }
    }
}

impl AsFd for WakeSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
