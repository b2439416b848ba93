//! TCP's system calls.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};
use rustix::net::{
    self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendFlags, Shutdown, SocketFlags,
    SocketType, sockopt,
};

use crate::datatype::Destination;
use crate::sys::Socket;
use crate::types::observer::Delivery;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// The segment size that marks a probe. No network has it, and routers only ever lower larger ones.
const PROBE_MSS: u32 = 257;

fn open(ip: IpAddr) -> Result<Socket> {
    let family = if ip.is_ipv4() {
        AddressFamily::INET
    } else {
        AddressFamily::INET6
    };
    let socket = Socket::open(|| net::socket_with(family, SocketType::STREAM, FLAGS, None))?;
    // Accepted sockets inherit it.
    sockopt::set_tcp_nodelay(&socket, true)?;
    Ok(socket)
}

/// Sets an option that rustix lacks.
///
/// # Safety
/// `value` must be what the option takes.
unsafe fn set_option<T>(socket: &Socket, level: i32, name: i32, value: &T) -> Result<()> {
    let (value, len) = (std::ptr::from_ref(value), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel only reads the value.
    match unsafe { libc::setsockopt(socket.number(), level, name, value.cast(), len) } {
        0 => Ok(()),
        _ => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
    }
}

fn set_number(socket: &Socket, level: i32, name: i32, value: libc::c_int) -> Result<()> {
    // SAFETY: the options that this module names take an int.
    unsafe { set_option(socket, level, name, &value) }
}

fn open_for_listening(ip: IpAddr) -> Result<Socket> {
    let socket = open(ip)?;
    if ip.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, true)?;
    }
    Ok(socket)
}

/// Takes a port that no other process can then have, without listening. The kernel chooses it if it is 0.
pub(super) fn reserve(address: SocketAddr) -> Result<Socket> {
    let socket = open_for_listening(address.ip())?;
    match net::bind(&socket, &address) {
        // An earlier job's connections may linger on the port. Any number of ranks could bind past
        // them together, and only listening, for an instant, decides which one has it.
        Err(Errno::ADDRINUSE) if address.port() != 0 => {
            sockopt::set_socket_reuseaddr(&socket, true)?;
            net::bind(&socket, &address)?;
            net::listen(&socket, 0)?;
            sockopt::set_socket_reuseaddr(&socket, false)?;
            net::shutdown(&socket, Shutdown::Read)?;
        }
        other => other?,
    }
    sockopt::set_socket_reuseport(&socket, true)?;
    Ok(socket)
}

/// Binds a further socket to a port that this process has reserved.
pub(super) fn share_port(address: SocketAddr) -> Result<Socket> {
    let socket = open_for_listening(address.ip())?;
    sockopt::set_socket_reuseport(&socket, true)?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    net::bind(&socket, &address)?;
    sockopt::set_socket_reuseaddr(&socket, false)?;
    Ok(socket)
}

/// The kernel keeps each connection to itself until its first bytes come, or for `deferral`.
pub(super) fn listen(socket: &Socket, deferral: Duration) -> Result<()> {
    let seconds = deferral.as_secs() as libc::c_int;
    // A kernel that lacks it hands over mute connections too, which are bounded in any case.
    let _ = set_number(socket, libc::IPPROTO_TCP, libc::TCP_DEFER_ACCEPT, seconds);
    let listening = net::listen(socket, i32::MAX);
    // Accepted sockets inherit it, and a later job can then bind past them. While the socket did not
    // listen, it would have let another rank take the port.
    sockopt::set_socket_reuseaddr(socket, true)?;
    listening.or_else(|_| net::listen(socket, i32::MAX))
}

/// Has the kernel give each probe to the second socket that listens at this one's address.
pub(super) fn divert_probes(listener: &Socket, is_ipv4: bool) -> Result<()> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
    const TCP_HEADER: i32 = 20;
    /// The option's kind and length. Linux sends it first.
    const MSS_OPTION: u32 = 0x0204 << 16;
    let ip_header = if is_ipv4 { 20 } else { 40 };
    let first_option = libc::SKF_NET_OFF + ip_header + TCP_HEADER;
    let step = |code: u32, k, skipped_if_false| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skipped_if_false,
        k,
    };
    // It returns the socket's number, and 0 also for a packet that is too short.
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, first_option as u32, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, MSS_OPTION | PROBE_MSS, 1),
        step(BPF_RET | BPF_K, 1, 0),
        step(BPF_RET | BPF_K, 0, 0),
    ];
    let mut program = MaybeUninit::<libc::sock_fprog>::uninit();
    // SAFETY: all zeros is a valid value. Set in place, the padding is too, or valgrind would report it.
    let fields = unsafe {
        program.as_mut_ptr().write_bytes(0, 1);
        program.assume_init_mut()
    };
    (fields.len, fields.filter) = (steps.len() as u16, steps.as_mut_ptr());
    let name = libc::SO_ATTACH_REUSEPORT_CBPF;
    // SAFETY: the option takes a program, which the kernel copies.
    unsafe { set_option(listener, libc::SOL_SOCKET, name, &program) }
}

/// A descriptor that is only there to be given up.
pub(super) fn placeholder() -> Result<Socket> {
    Socket::open_in_place(|| net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, FLAGS, None))
}

pub(super) fn accept(listener: &Socket) -> Result<Socket> {
    Socket::open(|| net::accept_with(listener, FLAGS))
}

/// `ADDRINUSE` means that no local port is free.
fn connect(socket: Socket, from: Option<IpAddr>, to: SocketAddr) -> Result<Socket> {
    if let Some(from) = from {
        // Without this each connection would take a port of its own, and large jobs would run out;
        // a kernel that lacks it does just that.
        let _ = set_number(&socket, libc::IPPROTO_IP, libc::IP_BIND_ADDRESS_NO_PORT, 1);
        net::bind(&socket, &SocketAddr::new(from, 0))?;
    }
    match net::connect(&socket, &to) {
        Ok(()) | Err(Errno::INPROGRESS | Errno::INTR) => Ok(socket),
        // For IPv6 it also means that the host has no address to call from.
        Err(Errno::ADDRNOTAVAIL) if to.is_ipv4() || from.is_some() => Err(Errno::ADDRINUSE),
        Err(cause) => Err(cause),
    }
}

/// Starts to connect. A send gives `AGAIN` until that has succeeded or failed.
pub(super) fn dial(from: Option<IpAddr>, to: SocketAddr) -> Result<Socket> {
    connect(open(to.ip())?, from, to)
}

/// Starts a connection that is only to show whether a worker listens there.
pub(super) fn probe(from: Option<IpAddr>, to: SocketAddr) -> Result<Socket> {
    let socket = open(to.ip())?;
    set_number(
        &socket,
        libc::IPPROTO_TCP,
        libc::TCP_MAXSEG,
        PROBE_MSS as i32,
    )?;
    connect(socket, from, to)
}

/// Whether a worker's kernel has answered a probe.
pub(super) fn is_answered(probe: &Socket) -> Result<bool> {
    match is_connected(probe) {
        // A host that has answered with a cookie resets the connection afterwards.
        Err(Errno::CONNRESET) => Ok(true),
        other => other,
    }
}

/// False while the socket is still connecting.
pub(super) fn is_connected(socket: &Socket) -> Result<bool> {
    match net::send(socket, &[], SendFlags::NOSIGNAL) {
        Err(Errno::AGAIN) => Ok(false),
        other => other.map(|_| true),
    }
}

/// Returns once connecting has succeeded or failed, or at the deadline.
pub(super) fn await_connection(socket: &Socket, deadline: Instant) {
    while let Some(left) = deadline.checked_duration_since(Instant::now())
        && let Ok(left) = left.try_into()
        && poll(&mut [PollFd::new(socket, PollFlags::OUT)], Some(&left)) == Err(Errno::INTR)
    {}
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

/// Undoes [`keep_alive`], for a connection that is to carry data.
pub(super) fn stop_keeping_alive(socket: &Socket) -> Result<()> {
    sockopt::set_socket_keepalive(socket, false)?;
    sockopt::set_tcp_user_timeout(socket, 0)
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
    let sent = match pieces {
        [piece] => net::send(socket, piece, SendFlags::NOSIGNAL),
        _ => net::sendmsg(
            socket,
            pieces,
            &mut SendAncillaryBuffer::default(),
            SendFlags::NOSIGNAL,
        ),
    };
    match sent {
        // The kernel is short of buffers for now, which is as good as a full socket.
        Err(Errno::NOBUFS | Errno::NOMEM) => Err(Errno::AGAIN),
        other => other,
    }
}

/// Zero means the end of the stream.
#[inline]
pub(super) fn receive(socket: &Socket, into: &mut [u8]) -> Result<usize> {
    net::recv(socket, into, RecvFlags::empty()).map(|(len, _)| len)
}

/// As [`receive`], filling `first` and then `second`.
#[inline]
pub(super) fn receive_in_place(
    socket: &Socket,
    first: Destination,
    second: &mut [u8],
) -> Result<usize> {
    if first.len() == 0 {
        return receive(socket, second);
    }
    let parts = [first.span(), second].map(|part| libc::iovec {
        iov_base: part.cast(),
        iov_len: part.len(),
    });
    // The C library's `readv` is a point of thread cancellation.
    // SAFETY: both parts are writable, and the kernel stays within them.
    let len = unsafe {
        libc::syscall(
            libc::SYS_readv,
            socket.number() as usize,
            parts.as_ptr(),
            parts.len(),
        )
    };
    let failure = |_| Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO);
    usize::try_from(len).map_err(failure)
}

/// The bytes that were sent, and that the other host's kernel has yet to acknowledge.
pub(super) fn unacknowledged(socket: &Socket) -> usize {
    let mut queued: libc::c_int = 0;
    // SAFETY: this request writes one int, or nothing if it fails.
    unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::TIOCOUTQ, &mut queued) };
    queued as usize
}

pub(super) fn is_acknowledged(socket: &Socket) -> bool {
    unacknowledged(socket) == 0
}

fn info(socket: &Socket) -> libc::tcp_info {
    // SAFETY: all zeros is a valid `tcp_info`, and the kernel writes at most `len` bytes of it.
    unsafe {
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
    }
}

pub(super) fn delivery(socket: &Socket) -> Delivery {
    let info = info(socket);
    // A slow lane makes TCP repeat segments that were only late, which the receiver reports as duplicates.
    let duplicates = u64::from(info.tcpi_dsack_dups) * u64::from(info.tcpi_snd_mss);
    Delivery {
        acknowledged_bytes: info.tcpi_bytes_acked,
        retransmitted_bytes: info.tcpi_bytes_retrans.saturating_sub(duplicates),
        busy: Duration::from_micros(info.tcpi_busy_time.saturating_sub(info.tcpi_rwnd_limited)),
        queued_bytes: unacknowledged(socket),
    }
}

pub(super) fn round_trip(socket: &Socket) -> Duration {
    Duration::from_micros(info(socket).tcpi_rtt.into())
}

/// Whether some of the unacknowledged bytes have left, rather than all waiting for the receiver's room.
pub(super) fn has_bytes_in_flight(socket: &Socket) -> bool {
    info(socket).tcpi_unacked > 0
}

/// If the other host is ignoring this one's tries, how long ago it last acknowledged anything. One
/// that merely has no room answers each probe.
pub(super) fn ignored_since(socket: &Socket) -> Option<Duration> {
    const TRIES: u8 = 2;
    let info = info(socket);
    (info.tcpi_retransmits.max(info.tcpi_probes) >= TRIES)
        .then(|| Duration::from_millis(info.tcpi_last_ack_recv.into()))
}

pub(super) fn local_address(socket: &Socket) -> Result<SocketAddr> {
    SocketAddr::try_from(net::getsockname(socket)?)
}

/// The addresses of this end and of the other.
pub(super) fn ends(socket: &Socket) -> Option<(IpAddr, IpAddr)> {
    let theirs = SocketAddr::try_from(net::getpeername(socket).ok()??).ok()?;
    Some((local_address(socket).ok()?.ip(), theirs.ip()))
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
