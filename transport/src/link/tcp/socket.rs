//! TCP's system calls.

use std::io::{IoSlice, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use rustix::io::{Errno, Result};
use rustix::net::{
    self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendFlags, SocketFlags, SocketType,
    sockopt,
};

use crate::system::Socket;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn open(ip: IpAddr) -> Result<Socket> {
    let family = if ip.is_ipv4() {
        AddressFamily::INET
    } else {
        AddressFamily::INET6
    };
    let socket = Socket::new(net::socket_with(family, SocketType::STREAM, FLAGS, None)?);
    // Accepted sockets inherit it.
    sockopt::set_tcp_nodelay(&socket, true)?;
    Ok(socket)
}

/// Returns the port too, which the kernel chooses if it is 0.
pub(super) fn listen(address: SocketAddr) -> Result<(Socket, u16)> {
    let socket = open(address.ip())?;
    // The connections of an earlier job may linger on a port of the range.
    sockopt::set_socket_reuseaddr(&socket, address.port() != 0)?;
    net::bind(&socket, &address)?;
    net::listen(&socket, i32::MAX)?;
    let port = SocketAddr::try_from(net::getsockname(&socket)?)?.port();
    Ok((socket, port))
}

pub(super) fn accept(listener: &Socket) -> Result<Socket> {
    net::accept_with(listener, FLAGS).map(Socket::new)
}

/// Starts to connect. A send gives `AGAIN` until that has succeeded or failed.
pub(super) fn dial(from: Option<IpAddr>, to: SocketAddr) -> Result<Socket> {
    let socket = open(to.ip())?;
    if let Some(from) = from {
        let on: libc::c_int = 1;
        // SAFETY: the value is an int of that length. Without this each connection would take a
        // port of its own, and large jobs would run out; a kernel that lacks it does just that.
        unsafe {
            let (value, len) = ((&raw const on).cast(), size_of_val(&on) as libc::socklen_t);
            libc::setsockopt(
                socket.number(),
                libc::IPPROTO_IP,
                libc::IP_BIND_ADDRESS_NO_PORT,
                value,
                len,
            );
        }
        net::bind(&socket, &SocketAddr::new(from, 0))?;
    }
    match net::connect(&socket, &to) {
        Ok(()) | Err(Errno::INPROGRESS | Errno::INTR) => Ok(socket),
        Err(cause) => Err(cause),
    }
}

/// Has the kernel end a connection whose other host stays silent for `timeout`. It must carry no
/// data, or a peer that does not read would count as silent. Zero leaves it alone.
pub(super) fn keep_alive(socket: &Socket, timeout: Duration) -> Result<()> {
    if timeout.is_zero() {
        return Ok(());
    }
    let interval = Duration::from_secs((timeout.as_secs() / 10).max(1));
    sockopt::set_tcp_keepidle(socket, interval)?;
    sockopt::set_tcp_keepintvl(socket, interval)?;
    // The kernel counts from the last answer, which may be an interval before the silence began.
    sockopt::set_tcp_user_timeout(socket, (timeout + interval).as_millis() as u32)?;
    sockopt::set_socket_keepalive(socket, true)
}

/// Reno is the one algorithm that every kernel has, and lets anyone choose.
pub(super) fn replace_bbr(socket: &Socket) {
    if sockopt::tcp_congestion(socket).is_ok_and(|name| name.starts_with("bbr")) {
        let _ = sockopt::set_tcp_congestion(socket, "reno");
    }
}

/// Makes closing discard what is queued, and tell the peer at once.
pub(super) fn abandon(socket: &Socket) {
    let _ = sockopt::set_socket_linger(socket, Some(Duration::ZERO));
}

#[inline]
pub(super) fn send(socket: &Socket, pieces: &[IoSlice]) -> Result<usize> {
    match pieces {
        [piece] => net::send(socket, piece, SendFlags::NOSIGNAL),
        _ => net::sendmsg(
            socket,
            pieces,
            &mut SendAncillaryBuffer::default(),
            SendFlags::NOSIGNAL,
        ),
    }
}

/// Fills `first`, and then `second`. Zero means the end of the stream.
#[inline]
pub(super) fn receive(socket: &Socket, first: &mut [u8], second: &mut [u8]) -> Result<usize> {
    if first.is_empty() {
        return net::recv(socket, second, RecvFlags::empty()).map(|(len, _)| len);
    }
    rustix::io::readv(
        socket,
        &mut [IoSliceMut::new(first), IoSliceMut::new(second)],
    )
}

/// Whether the other host's kernel has acknowledged all that was sent.
pub(super) fn is_acknowledged(socket: &Socket) -> bool {
    let mut queued: libc::c_int = 0;
    // SAFETY: this request writes one int.
    unsafe {
        libc::ioctl(socket.as_fd().as_raw_fd(), libc::TIOCOUTQ, &mut queued) != 0 || queued == 0
    }
}

/// If the other host is ignoring this one's tries, how long ago it last acknowledged anything. One
/// that merely has no room answers each probe.
pub(super) fn ignored_since(socket: &Socket) -> Option<Duration> {
    const TRIES: u8 = 2;
    // SAFETY: all zeros is a valid `tcp_info`, and the kernel writes at most `len` bytes of it.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let mut len = size_of_val(&info) as libc::socklen_t;
        libc::getsockopt(
            socket.number(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            (&raw mut info).cast(),
            &mut len,
        );
        info
    };
    (info.tcpi_retransmits.max(info.tcpi_probes) >= TRIES)
        .then(|| Duration::from_millis(info.tcpi_last_ack_recv.into()))
}

/// The addresses of this end and of the other.
pub(super) fn ends(socket: &Socket) -> Option<(IpAddr, IpAddr)> {
    let ip = |address| {
        SocketAddr::try_from(address)
            .ok()
            .map(|address| address.ip())
    };
    Some((
        ip(net::getsockname(socket).ok()?)?,
        ip(net::getpeername(socket).ok()??)?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bbr_is_replaced() {
        for (chosen, expected) in [("bbr", "reno"), ("cubic", "cubic"), ("reno", "reno")] {
            let socket = open(IpAddr::from([127, 0, 0, 1])).unwrap();
            if sockopt::set_tcp_congestion(&socket, chosen).is_err() {
                eprintln!("*** SKIPPED: this user cannot choose {chosen} here ***");
                continue;
            }
            replace_bbr(&socket);
            assert_eq!(sockopt::tcp_congestion(&socket).unwrap(), expected);
        }
    }
}
