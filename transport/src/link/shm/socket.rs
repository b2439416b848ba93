//! The abstract Unix sockets over which rings change hands.
//!
//! They cross user and PID namespaces, need neither `/proc` nor a file, tell each side the
//! other's process id in its own namespace, wake a sleeper, and hang up when a peer dies.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::sys::Socket;
use crate::sys::unix::address;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub(super) fn open() -> Result<Socket> {
    Socket::open(|| net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None))
}

pub(super) fn listen(name: u64) -> Result<Socket> {
    let socket = open()?;
    net::bind(&socket, &address(name)?)?;
    net::listen(&socket, i32::MAX)?;
    Ok(socket)
}

/// Succeeds before the listener accepts. `AGAIN` means that its backlog is full.
pub(super) fn connect(socket: &Socket, name: u64) -> Result<()> {
    match net::connect(socket, &address(name)?) {
        Err(Errno::ISCONN) => Ok(()),
        other => other,
    }
}

pub(super) fn accept(listener: &Socket) -> Result<Socket> {
    Socket::open(|| net::accept_with(listener, FLAGS))
}

/// Wakes the other side. A failure means that a wake-up is pending or that the peer is gone.
#[cold]
#[inline(never)]
pub(super) fn nudge(socket: &Socket) {
    let _ = net::send(socket, &[0], SendFlags::NOSIGNAL);
}

/// Takes one wake-up off the socket, if it has one; the poller reports any others.
pub(super) fn take_nudge(socket: &Socket) -> bool {
    net::recv(socket, &mut [0u8; 1], RecvFlags::empty()).is_ok_and(|(len, _)| len > 0)
}

pub(super) fn has_hung_up(socket: &Socket) -> bool {
    let mut watched = [PollFd::new(socket, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())) == Ok(1)
}

/// The other side's process id in this PID namespace, if it has one here.
pub(super) fn peer_pid(socket: &Socket) -> Option<libc::pid_t> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (level, name, value) = (libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast());
    // SAFETY: `value` points to `len` writable bytes. rustix's wrapper cannot express pid 0.
    let failed = unsafe { libc::getsockopt(socket.number(), level, name, value, &mut len) } != 0;
    (!failed && peer.pid > 0).then_some(peer.pid)
}
