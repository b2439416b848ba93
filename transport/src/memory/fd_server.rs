//! How a process on the same host gets a region's file.
//!
//! It sends a secret to an abstract Unix socket, and the file comes back. Unlike `/proc/PID/fd`
//! that works across user and PID namespaces. A thread answers, so the owner may be anywhere.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{self, SealFlags};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType};

use crate::sys::{self, Socket, descriptors, random, unix};
use crate::types::error::Error;

/// An answer is lost if too many descriptors are in flight, so the question is repeated.
const PATIENCE: Duration = Duration::from_millis(250);
const ATTEMPTS: usize = 240;

/// What it takes to claim a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FdKey {
    pub(super) socket: u64,
    pub(super) secret: [u8; 16],
}

impl FdKey {
    pub const LEN: usize = 24;

    pub fn encode(ticket: Option<Self>) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        if let Some(Self { socket, secret }) = ticket {
            bytes[..8].copy_from_slice(&socket.to_le_bytes());
            bytes[8..].copy_from_slice(&secret);
        }
        bytes
    }

    pub fn decode(bytes: &[u8; Self::LEN]) -> Option<Self> {
        let (socket, secret) = (bytes.first_chunk()?, bytes.last_chunk()?);
        (*secret != [0; 16]).then_some(Self {
            socket: u64::from_le_bytes(*socket),
            secret: *secret,
        })
    }

    /// A file of which `len` bytes are safe to map. `ConnectionRefused` means that its owner is
    /// elsewhere.
    pub fn claim(&self, len: usize) -> io::Result<OwnedFd> {
        let file = fetch(self)?;
        let is_sealed = fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK);
        match is_sealed && len as u64 <= fs::fstat(&file)?.st_size as u64 {
            true => Ok(file),
            false => Err(io::Error::other(
                "it is not a sealed file of the region's size",
            )),
        }
    }
}

/// While it lives, peers that have the region's key can map the memory.
pub struct FdServer {
    pub ticket: FdKey,
    desk: Arc<Desk>,
    thread: Option<JoinHandle<()>>,
}

pub(super) fn bound_socket(name: u64, flags: SocketFlags) -> Result<Socket, Errno> {
    let flags = flags | SocketFlags::CLOEXEC;
    let socket =
        Socket::open(|| net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None))?;
    net::bind(&socket, &unix::address(name)?)?;
    Ok(socket)
}

struct Desk {
    socket: Socket,
    is_closed: AtomicBool,
}

impl Desk {
    fn answer(&self, secret: [u8; 16], file: &OwnedFd) {
        while !self.is_closed.load(SeqCst) {
            let mut question = [0; 16];
            match net::recvfrom(&self.socket, &mut question, RecvFlags::empty()) {
                Ok((16, _, Some(asker))) if question == secret => {
                    let _ = unix::send_file(&self.socket, Some(&asker), &[1], file.as_fd());
                }
                Ok(_) | Err(Errno::INTR) => {}
                Err(_) => return,
            }
        }
    }
}

impl FdServer {
    pub fn new(memory: impl AsFd) -> Result<Self, Error> {
        const ACTION: &str = "offer memory to the peers on this host";
        let ticket = FdKey {
            socket: u64::from_ne_bytes(random()?),
            secret: random()?,
        };
        let file = descriptors::open(|| rustix::io::fcntl_dupfd_cloexec(&memory, 0))
            .map_err(|cause| Error::system(ACTION, cause))?;
        let socket = bound_socket(ticket.socket, SocketFlags::empty())
            .map_err(|cause| Error::system(ACTION, cause))?;
        let desk = Arc::new(Desk {
            socket,
            is_closed: AtomicBool::new(false),
        });
        let served = desk.clone();
        let thread = sys::spawn("rucx-handout", move || served.answer(ticket.secret, &file));
        let thread = Some(thread.map_err(|cause| Error::system(ACTION, cause))?);
        Ok(Self {
            ticket,
            desk,
            thread,
        })
    }
}

impl Drop for FdServer {
    fn drop(&mut self) {
        self.desk.is_closed.store(true, SeqCst);
        // That ends the thread's receive.
        if net::shutdown(&self.desk.socket, Shutdown::Both).is_ok()
            && let Some(thread) = self.thread.take()
        {
            let _ = thread.join();
        }
    }
}

fn fetch(ticket: &FdKey) -> io::Result<OwnedFd> {
    let name = u64::from_ne_bytes(random().map_err(io::Error::other)?);
    let socket = bound_socket(name, SocketFlags::empty())?;
    net::connect(&socket, &unix::address(ticket.socket)?)?;
    for timeout in [Timeout::Send, Timeout::Recv] {
        set_socket_timeout(&socket, timeout, Some(PATIENCE))?;
    }
    for _ in 0..ATTEMPTS {
        let asked = net::send(&socket, &ticket.secret, SendFlags::NOSIGNAL);
        match asked.and_then(|_| unix::receive_file(&socket, &mut [0])) {
            Ok((_, file)) => return Ok(file.ok_or(Errno::MFILE)?),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(cause) => return Err(cause.into()),
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

/// Maps `len` bytes of a peer's memory.
pub(crate) fn claim(ticket: &FdKey, len: usize) -> io::Result<MmapRaw> {
    let map = MmapOptions::new().len(len).map_raw(&ticket.claim(len)?)?;
    // A forked child has no business in the memory of its parent's peers.
    map.advise(Advice::DontFork)?;
    Ok(map)
}
