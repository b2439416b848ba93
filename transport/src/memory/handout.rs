//! How a process on the same host gets a region's file.
//!
//! It sends a secret to an abstract Unix socket, and the file comes back. Unlike `/proc/PID/fd`
//! that works across user and PID namespaces. A thread answers, so the owner may be anywhere.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{self, SealFlags};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType};

use super::SharedMemory;
use crate::address::random;
use crate::error::Error;
use crate::system::{self, unix};

/// An answer is lost if too many descriptors are in flight, so the question is repeated.
const PATIENCE: Duration = Duration::from_millis(250);
const ATTEMPTS: usize = 240;

/// What it takes to claim a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub socket: u64,
    pub secret: [u8; 16],
    /// Where in the file the region starts.
    pub offset: u64,
}

/// While it lives, peers that have the region's key can map the memory.
pub struct Handout {
    pub(super) ticket: Ticket,
    desk: Arc<Desk>,
    thread: Option<JoinHandle<()>>,
}

fn bound_socket(name: u64) -> Result<OwnedFd, Errno> {
    let socket = net::socket_with(
        AddressFamily::UNIX,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    net::bind(&socket, &unix::address(name)?)?;
    Ok(socket)
}

struct Desk {
    socket: OwnedFd,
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

impl Handout {
    pub fn new(memory: &SharedMemory) -> Result<Self, Error> {
        const ACTION: &str = "offer memory to the peers on this host";
        let (file, offset) = memory.file();
        let ticket = Ticket {
            socket: u64::from_ne_bytes(random()?),
            secret: random()?,
            offset,
        };
        let file = file
            .try_clone_to_owned()
            .map_err(|cause| Error::system(ACTION, cause))?;
        let socket = bound_socket(ticket.socket).map_err(|cause| Error::system(ACTION, cause))?;
        let desk = Arc::new(Desk {
            socket,
            is_closed: AtomicBool::new(false),
        });
        let served = desk.clone();
        let thread = system::spawn("rucx-handout", move || served.answer(ticket.secret, &file));
        let thread = Some(thread.map_err(|cause| Error::system(ACTION, cause))?);
        Ok(Self {
            ticket,
            desk,
            thread,
        })
    }
}

impl Drop for Handout {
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

fn fetch(ticket: &Ticket) -> io::Result<OwnedFd> {
    let socket = bound_socket(u64::from_ne_bytes(random().map_err(io::Error::other)?))?;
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

/// Maps `len` bytes of a peer's memory. `ConnectionRefused` means that the peer is elsewhere.
pub(crate) fn claim(ticket: &Ticket, len: usize) -> io::Result<MmapRaw> {
    let file = fetch(ticket)?;
    let (size, end) = (
        fs::fstat(&file)?.st_size as u64,
        ticket.offset.checked_add(len as u64),
    );
    if end.is_none_or(|end| end > size) || !fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK)
    {
        return Err(io::Error::other(
            "it is not a sealed file of the region's size",
        ));
    }
    let map = MmapOptions::new()
        .offset(ticket.offset)
        .len(len)
        .map_raw(file.as_raw_fd())?;
    // A forked child has no business in the memory of its parent's peers.
    map.advise(Advice::DontFork)?;
    Ok(map)
}
