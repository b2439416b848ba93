//! How a process on the same host gets a region's file.
//!
//! It sends a key to an abstract Unix socket, and the file comes back. Unlike `/proc/PID/fd` that
//! works across user and PID namespaces. A thread answers, so the owner may be anywhere.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use memmap2::{Advice, MmapOptions, MmapRaw};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::{self, SealFlags};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketAddrAny, SocketFlags, SocketType,
};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::sys::{self, Socket, descriptors, random, unix};
use crate::types::error::Error;

const ACTION: &str = "offer memory to the peers on this host";
/// A reply is lost if too many descriptors are in flight, so the request is repeated.
const RETRY_AFTER: Duration = Duration::from_millis(250);
const ATTEMPTS: usize = 240;

type Secret = [u8; 16];

/// What it takes to claim a file. The default, all zeros, stands for no file.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
    Unaligned,
)]
#[repr(C)]
pub struct FdKey {
    socket: U64,
    /// Common to the server's keys.
    secret: Secret,
    file: Secret,
}

impl FdKey {
    pub fn is_some(&self) -> bool {
        *self != Self::default()
    }

    /// A file of which `len` bytes are safe to map. `ConnectionRefused` means that its owner is
    /// elsewhere, or has withdrawn it.
    pub fn claim(&self, len: usize) -> io::Result<OwnedFd> {
        let file = self.fetch()?;
        let is_sealed = fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK);
        match is_sealed && len as u64 <= fs::fstat(&file)?.st_size as u64 {
            true => Ok(file),
            false => Err(io::Error::other(
                "it is not a sealed file of the region's size",
            )),
        }
    }

    /// Claims the file and maps `len` bytes of it.
    pub(crate) fn map(&self, len: usize) -> io::Result<MmapRaw> {
        let map = MmapOptions::new().len(len).map_raw(&self.claim(len)?)?;
        // A forked child has no business in the memory of its parent's peers.
        map.advise(Advice::DontFork)?;
        Ok(map)
    }

    fn fetch(&self) -> io::Result<OwnedFd> {
        let name = u64::from_ne_bytes(random().map_err(io::Error::other)?);
        let socket = bound_socket(name, SocketFlags::empty())?;
        net::connect(&socket, &unix::address(self.socket.get())?)?;
        for timeout in [Timeout::Send, Timeout::Recv] {
            set_socket_timeout(&socket, timeout, Some(RETRY_AFTER))?;
        }
        for _ in 0..ATTEMPTS {
            let asked = net::send(&socket, self.as_bytes(), SendFlags::NOSIGNAL);
            match asked.and_then(|_| unix::receive_file(&socket, &mut [0])) {
                Ok((_, file)) => return Ok(file.ok_or(Errno::CONNREFUSED)?),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

/// Hands out a worker's files. Its one socket and thread exist only while there is a file.
#[derive(Default)]
pub(crate) struct FdServer(Mutex<Weak<Thread>>);

impl FdServer {
    pub fn share(&self, file: impl AsFd) -> Result<SharedFd, Error> {
        let file = descriptors::open(|| rustix::io::fcntl_dupfd_cloexec(&file, 0))
            .map_err(|cause| Error::system(ACTION, cause))?;
        let mut running = self.0.lock();
        let thread = running.upgrade().map_or_else(Thread::start, Ok)?;
        *running = Arc::downgrade(&thread);
        let secret = random()?;
        thread.service.files.lock().insert(secret, file);
        Ok(SharedFd { thread, secret })
    }
}

/// While it lives, peers that have its key can claim the file.
pub struct SharedFd {
    thread: Arc<Thread>,
    secret: Secret,
}

impl SharedFd {
    pub fn key(&self) -> FdKey {
        FdKey {
            socket: self.thread.service.name.into(),
            secret: self.thread.service.secret,
            file: self.secret,
        }
    }
}

impl Drop for SharedFd {
    fn drop(&mut self) {
        self.thread.service.files.lock().remove(&self.secret);
    }
}

struct Thread {
    service: Arc<Service>,
    handle: Option<JoinHandle<()>>,
}

impl Thread {
    fn start() -> Result<Arc<Self>, Error> {
        let name = u64::from_ne_bytes(random()?);
        let service = Arc::new(Service {
            name,
            socket: bound_socket(name, SocketFlags::empty())
                .map_err(|cause| Error::system(ACTION, cause))?,
            secret: random()?,
            files: Mutex::default(),
            is_closed: AtomicBool::new(false),
        });
        let served = service.clone();
        let handle = sys::spawn("rucx-fd-server", move || served.run());
        let handle = Some(handle.map_err(|cause| Error::system(ACTION, cause))?);
        Ok(Arc::new(Self { service, handle }))
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.service.is_closed.store(true, SeqCst);
        // That ends the thread's receive.
        if net::shutdown(&self.service.socket, Shutdown::Both).is_ok()
            && let Some(handle) = self.handle.take()
        {
            let _ = handle.join();
        }
    }
}

struct Service {
    name: u64,
    socket: Socket,
    secret: Secret,
    files: Mutex<FxHashMap<Secret, OwnedFd>>,
    is_closed: AtomicBool,
}

impl Service {
    /// Whoever lacks the secret gets no reply, since unread replies take the socket's room.
    fn run(&self) {
        while !self.is_closed.load(SeqCst) {
            let mut key = FdKey::default();
            match net::recvfrom(&self.socket, key.as_mut_bytes(), RecvFlags::empty()) {
                Ok((len, _, Some(client)))
                    if len == size_of::<FdKey>() && key.secret == self.secret =>
                {
                    let _ = self.reply(&client, &key.file);
                }
                Ok(_) | Err(Errno::INTR) => {}
                Err(_) => return,
            }
        }
    }

    /// A reply without a file says that it has been withdrawn.
    fn reply(&self, client: &SocketAddrAny, file: &Secret) -> Result<(), Errno> {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        match self.files.lock().get(file) {
            Some(file) => unix::send_file(&self.socket, Some(client), &[1], file.as_fd()),
            None => net::sendto(&self.socket, &[0], flags, client).map(drop),
        }
    }
}

pub(super) fn bound_socket(name: u64, flags: SocketFlags) -> Result<Socket, Errno> {
    let flags = flags | SocketFlags::CLOEXEC;
    let socket =
        Socket::open(|| net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None))?;
    net::bind(&socket, &unix::address(name)?)?;
    Ok(socket)
}
