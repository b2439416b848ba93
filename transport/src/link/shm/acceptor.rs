//! The reader's side of the hand-over: accepts connections, checks their key and maps their rings.
//!
//! Until then a ring counts among the descriptors that its user has in flight, and its connection takes
//! a place in the backlog. Where a host's ranks could use up either, a thread accepts for a rank that
//! computes.

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, epoll, poll};
use rustix::io::Errno;
use rustix::net::{Shutdown, shutdown};
use rustix::process::{Resource, getrlimit};

use super::segment::Segment;
use super::watched::Watched;
use super::{greeting, socket};
use crate::memory::stillness;
use crate::sys::{self, Socket, descriptors, ready_events, unix};

const KEY_LEN: usize = 16;
/// Connections that may be open without having proved the key, beyond one per local peer.
const SPARE_UNPROVED: usize = 128;
/// When descriptors are short, a connection that has been mute for so long gives up its own.
const MUTE_FOR_LONG: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(10);
/// A flood must not keep the engine from its other work.
const ACCEPTS_AT_ONCE: usize = 256;

/// A connection that has proved the key.
pub(super) struct Arrival {
    pub socket: Socket,
    /// The writer's.
    pub address: Vec<u8>,
    pub ring: io::Result<Segment>,
}

#[derive(Default)]
struct Connections {
    unproved: VecDeque<(Instant, Socket)>,
    arrivals: Vec<Arrival>,
}

struct Shared {
    listener: Socket,
    /// It stays where the address says it is.
    key: [u8; KEY_LEN],
    /// Holds the listener and the unproved connections.
    poller: OwnedFd,
    /// The engine's, which holds that one and the arrivals.
    outer_poller: Arc<OwnedFd>,
    max_unproved: usize,
    connections: Mutex<Connections>,
    is_closed: AtomicBool,
}

pub(super) struct Acceptor {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

/// Whether the rings of so many ranks could take a good part of the descriptors in flight, which all of
/// the user's programs share, or fill a backlog.
pub(super) fn is_crowded(local_peers: usize) -> bool {
    let backlog = || {
        let text = std::fs::read_to_string("/proc/sys/net/core/somaxconn").ok()?;
        text.trim().parse::<usize>().ok()
    };
    let rings = (local_peers * (local_peers + 1)) as u64;
    let in_flight = getrlimit(Resource::Nofile).current;
    local_peers > 1
        && (in_flight.is_some_and(|most| rings > most / 4)
            || backlog().is_some_and(|most| local_peers > most))
}

impl Acceptor {
    pub fn new(
        name: u64,
        key: [u8; KEY_LEN],
        local_peers: usize,
        outer_poller: Arc<OwnedFd>,
    ) -> Result<Self, Errno> {
        let shared = Arc::new(Shared {
            listener: socket::listen(name)?,
            key,
            poller: descriptors::open(|| epoll::create(epoll::CreateFlags::CLOEXEC))?,
            outer_poller,
            max_unproved: local_peers + SPARE_UNPROVED,
            connections: Mutex::default(),
            is_closed: AtomicBool::new(false),
        });
        shared.watch(&shared.listener)?;
        let (what, flags) = (Watched::Acceptor.encode(), epoll::EventFlags::IN);
        epoll::add(&*shared.outer_poller, &shared.poller, what, flags)?;
        let thread = None;
        Ok(Self { shared, thread })
    }

    /// Without the thread writers may wait longer, so a failure to start it is none.
    pub fn accept_in_background(&mut self) {
        let shared = self.shared.clone();
        self.thread = sys::spawn("rucx-accept", move || shared.serve()).ok();
    }

    pub fn key_location(&self) -> u64 {
        self.shared.key.as_ptr().expose_provenance() as u64
    }

    /// The arrivals, which the engine's poller holds, and what keeps others waiting in the kernel.
    pub fn take_arrivals(&self) -> (Vec<Arrival>, Result<(), Errno>) {
        let mut connections = self.shared.connections.lock();
        let outcome = self.shared.gather(&mut connections);
        (std::mem::take(&mut connections.arrivals), outcome)
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else {
            return;
        };
        self.shared.is_closed.store(true, SeqCst);
        // That ends the thread's sleep.
        if shutdown(&self.shared.listener, Shutdown::Both).is_ok() {
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn watch(&self, socket: &Socket) -> Result<(), Errno> {
        let number = epoll::EventData::new_u64(socket.number() as u64);
        epoll::add(&self.poller, socket, number, epoll::EventFlags::IN)
    }

    fn serve(&self) {
        loop {
            let _ = poll(&mut [PollFd::new(&self.poller, PollFlags::IN)], None);
            if self.is_closed.load(SeqCst) {
                return;
            }
            let outcome = {
                let _pages = stillness::lock();
                self.gather(&mut self.connections.lock())
            };
            if outcome.is_err() {
                std::thread::sleep(RETRY_AFTER);
            }
        }
    }

    fn gather(&self, connections: &mut Connections) -> Result<(), Errno> {
        let mut space = [MaybeUninit::uninit(); 64];
        let mut outcome = Ok(());
        for event in ready_events(&self.poller, &mut space)? {
            let number = { event.data }.u64() as i32;
            let is_it = |(_, socket): &(_, Socket)| socket.number() == number;
            outcome = outcome.and(match connections.unproved.iter().position(is_it) {
                Some(at) => self.hear(connections, at),
                None if number == self.listener.number() => self.accept(connections),
                None => Ok(()),
            });
        }
        let is_stale = |(since, _): &(Instant, _)| since.elapsed() > MUTE_FOR_LONG;
        if outcome.is_err() && connections.unproved.front().is_some_and(is_stale) {
            self.evict_oldest(connections);
        }
        outcome
    }

    fn accept(&self, connections: &mut Connections) -> Result<(), Errno> {
        for count in 0..ACCEPTS_AT_ONCE {
            let socket = match socket::accept(&self.listener) {
                Ok(socket) => socket,
                Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => break,
                // The kernel looks for a descriptor before it looks for a connection.
                Err(_) if count > 0 => break,
                Err(cause) => return Err(cause),
            };
            // Tells the writer that a ring would not wait.
            socket::nudge(&socket);
            let watched = self.watch(&socket);
            connections.unproved.push_back((Instant::now(), socket));
            self.hear(connections, connections.unproved.len() - 1)
                .and(watched)?;
            if connections.unproved.len() > self.max_unproved {
                self.evict_oldest(connections);
            }
        }
        Ok(())
    }

    /// No ring is lost: a writer's greeting is either heard here or refused, and it then calls again.
    fn evict_oldest(&self, connections: &mut Connections) {
        let _ = shutdown(&connections.unproved[0].1, Shutdown::Read);
        let _ = self.hear(connections, 0);
    }

    /// Reads a connection's greeting if it has come. Whoever lacks the key is dropped without a word.
    fn hear(&self, connections: &mut Connections, at: usize) -> Result<(), Errno> {
        let mut text = vec![0; greeting::MAX_LEN];
        let mut receive = || unix::receive_file(&connections.unproved[at].1, &mut text);
        // A writer that has ended with our nudge unread leaves this error ahead of its greeting.
        let received = match receive() {
            Err(Errno::CONNRESET) => receive(),
            other => other,
        };
        let (len, ring) = match received {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            Err(Errno::MFILE) => return Err(Errno::MFILE),
            other => other.unwrap_or_default(),
        };
        let (_, socket) = connections.unproved.remove(at).expect("it was just read");
        let _ = epoll::delete(&self.poller, &socket);
        if let (Some(address), Some(ring)) = (greeting::read(&self.key, &text[..len]), ring) {
            // A socket with room to write is always ready, which wakes the engine.
            let (what, flags) = (Watched::Acceptor.encode(), epoll::EventFlags::OUT);
            let ring = Segment::attach(&ring);
            let watched = epoll::add(&*self.outer_poller, &socket, what, flags);
            connections.arrivals.push(Arrival {
                socket,
                address,
                ring: watched.map_err(io::Error::from).and(ring),
            });
        }
        Ok(())
    }
}
