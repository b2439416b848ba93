//! How rings come and go.
//!
//! A writer makes a ring, connects to the reader's socket, sends a greeting (the reader's key and
//! its own address) with the ring attached, and starts writing. The reader picks the ring up
//! whenever it next tends its sockets.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Instant;

use rucx_params::LinkKind;
use rustix::event::epoll;
use rustix::io::Errno;

use super::ring::{Memory, Writer};
use super::segment::Segment;
use super::{Outgoing, Peer, Shm, cma, socket};
use crate::address::{Address, Endpoint, ShmAddress};
use crate::error::Error;
use crate::link::{HANGUP_GRACE, Inbox};
use crate::system::{Socket, ready_events, unix};

/// Connections that may be open without having presented the key, beyond one per local peer.
const SPARE_STRANGERS: usize = 128;
const KEY_LEN: usize = 16;
/// Why a peer cannot be reached whose socket does not exist here.
pub(in crate::link) const ELSEWHERE: &str = "it has ended, or it runs on another host or in another network namespace, where the shm link does not reach";

/// What a descriptor in the poller stands for.
#[derive(Clone, Copy)]
enum Watched {
    Listener,
    Stranger(i32),
    Incoming(Endpoint),
    Outgoing(Endpoint),
}

impl Watched {
    fn encode(self) -> epoll::EventData {
        let (kind, number) = match self {
            Self::Listener => (1, 0),
            Self::Stranger(descriptor) => (2, descriptor as u32),
            Self::Incoming(peer) => (3, peer.0),
            Self::Outgoing(peer) => (4, peer.0),
        };
        epoll::EventData::new_u64(kind << 32 | u64::from(number))
    }

    fn decode(data: epoll::EventData) -> Option<Self> {
        let number = data.u64() as u32;
        match data.u64() >> 32 {
            1 => Some(Self::Listener),
            2 => Some(Self::Stranger(number as i32)),
            3 => Some(Self::Incoming(Endpoint(number))),
            4 => Some(Self::Outgoing(Endpoint(number))),
            _ => None,
        }
    }
}

pub(super) struct Greeting {
    to: Address,
    listener: u64,
    ring: OwnedFd,
}

pub(super) struct Wireup {
    poller: Arc<OwnedFd>,
    listener: Option<Socket>,
    /// Boxed so that it stays where the address says it is.
    key: Box<[u8; KEY_LEN]>,
    own_address: Vec<u8>,
    strangers: Vec<Socket>,
    max_strangers: usize,
    /// Peers whose greeting has yet to be sent.
    greeting: Vec<Endpoint>,
    /// Peers that no ring could be given to, and why.
    unreachable: Vec<(Endpoint, String)>,
    /// When each peer is to be given up, and why.
    hangups: VecDeque<(Instant, Endpoint, String)>,
}

impl Wireup {
    pub fn new(poller: Arc<OwnedFd>, local_peers: usize) -> Self {
        Self {
            poller,
            listener: None,
            key: Box::default(),
            own_address: Vec::new(),
            strangers: Vec::new(),
            max_strangers: local_peers + SPARE_STRANGERS,
            greeting: Vec::new(),
            unreachable: Vec::new(),
            hangups: VecDeque::new(),
        }
    }

    /// A peer that cannot be answered is dropped in both directions, so that it does not wait for
    /// ever. The grace lets a ring that it sent before it ended be picked up first.
    pub fn give_up(&mut self, peer: Endpoint, cause: String) {
        self.unreachable.push((peer, cause));
    }

    fn watch(&self, socket: &Socket, what: Watched) -> Result<(), Errno> {
        epoll::add(&*self.poller, socket, what.encode(), epoll::EventFlags::IN)
    }

    /// Closing is not enough, since a child that is about to call `exec` may hold the socket open.
    fn unwatch(&self, socket: &Socket) {
        let _ = epoll::delete(&*self.poller, socket);
    }
}

impl Shm {
    /// Starts accepting rings, and says in `address` where.
    pub fn listen(&mut self, address: &mut Address, single_copy: bool) -> Result<(), Error> {
        let failed = |cause| Error::system("listen for shared-memory peers", cause);
        let name = u64::from_ne_bytes(crate::address::random()?);
        let listener = socket::listen(name).map_err(failed)?;
        self.wireup
            .watch(&listener, Watched::Listener)
            .map_err(failed)?;
        self.wireup.listener = Some(listener);
        *self.wireup.key = address.key;
        address.shm = Some(ShmAddress {
            socket: name,
            key_location: self.wireup.key.as_ptr().expose_provenance() as u64,
        });
        if single_copy {
            cma::admit_siblings();
        }
        Ok(())
    }

    /// The worker's whole address, once every link has added its part.
    pub fn publish(&mut self, address: &Address) {
        self.wireup.own_address = address.encode();
    }

    pub(super) fn open_outgoing(
        &mut self,
        peer: Endpoint,
        to: &Address,
    ) -> Result<&Outgoing, String> {
        let listener = to.shm.ok_or("its tls parameter leaves out shm")?.socket;
        let socket =
            socket::open().map_err(|cause| Error::system("open a socket", cause).to_string())?;
        // Most peers of a large job are elsewhere, and get no ring.
        if socket::connect(&socket, listener) == Err(Errno::CONNREFUSED) {
            return Err(ELSEWHERE.to_owned());
        }
        let (segment, ring) = Segment::create(self.next_ring_size())
            .map_err(|cause| Error::system("make a shared-memory ring", cause).to_string())?;
        self.peer(peer).outgoing = Some(Outgoing {
            control_reserve: segment.lines() / 16,
            writer: Writer::new(segment),
            socket,
            greeting: Some(Box::new(Greeting {
                to: to.clone(),
                listener,
                ring,
            })),
            was_full: false,
            turn_start: 0,
            turn_was_short: true,
            bulk: Default::default(),
        });
        self.readers.push(peer);
        self.greet(peer)?;
        Ok(self.peers[peer.index()]
            .outgoing
            .as_ref()
            .expect("a ring that was just made"))
    }

    /// Hands the ring over, or leaves that for later if the kernel has no room for it now.
    fn greet(&mut self, peer: Endpoint) -> Result<(), String> {
        let Peer {
            outgoing: slot,
            memory,
        } = &mut self.peers[peer.index()];
        let Some(outgoing) = slot else { return Ok(()) };
        let Some(greeting) = &outgoing.greeting else {
            return Ok(());
        };
        let text = [&greeting.to.key[..], &self.wireup.own_address].concat();
        let sent = socket::connect(&outgoing.socket, greeting.listener)
            .and_then(|()| unix::send_file(&outgoing.socket, None, &text, greeting.ring.as_fd()))
            .and_then(|()| self.wireup.watch(&outgoing.socket, Watched::Outgoing(peer)));
        match sent {
            Ok(()) => {
                memory.identify(&outgoing.socket, &greeting.to);
                outgoing.greeting = None;
            }
            // A user may have only as many descriptors in flight as it may have open.
            Err(Errno::AGAIN | Errno::TOOMANYREFS) => self.wireup.greeting.push(peer),
            Err(cause) => {
                *slot = None;
                self.readers.retain(|&reader| reader != peer);
                return Err(match cause {
                    Errno::CONNREFUSED => ELSEWHERE.to_owned(),
                    _ => Error::system("hand it a ring", cause).to_string(),
                });
            }
        }
        Ok(())
    }

    pub(super) fn tend_sockets(
        &mut self,
        now: Instant,
        inbox: &mut impl Inbox,
    ) -> Result<(), Error> {
        for peer in std::mem::take(&mut self.wireup.greeting) {
            if let Err(cause) = self.greet(peer) {
                self.wireup.give_up(peer, cause);
            }
        }
        let given_up = self.wireup.unreachable.drain(..);
        self.wireup
            .hangups
            .extend(given_up.map(|(peer, cause)| (now + HANGUP_GRACE, peer, cause)));
        let mut space = [MaybeUninit::uninit(); 64];
        let events = match ready_events(&*self.wireup.poller, &mut space) {
            Ok(events) => events,
            Err(Errno::INTR) => return Ok(()),
            Err(cause) => return Err(Error::system("poll the shared-memory sockets", cause)),
        };
        for event in events {
            let hung_up =
                { event.flags }.intersects(epoll::EventFlags::HUP | epoll::EventFlags::ERR);
            let (peer, socket) = match Watched::decode(event.data) {
                Some(Watched::Incoming(peer)) => (peer, self.inbound.get(peer).map(|i| &i.socket)),
                Some(Watched::Outgoing(peer)) => (
                    peer,
                    self.peers[peer.index()]
                        .outgoing
                        .as_ref()
                        .map(|o| &o.socket),
                ),
                Some(Watched::Listener) => {
                    self.accept_all(inbox)?;
                    continue;
                }
                Some(Watched::Stranger(descriptor)) => {
                    let strangers = &mut self.wireup.strangers;
                    if let Some(at) = strangers.iter().position(|s| s.number() == descriptor) {
                        let socket = strangers.remove(at);
                        self.wireup.unwatch(&socket);
                        self.hear(socket, inbox)?;
                    }
                    continue;
                }
                None => continue,
            };
            match socket {
                Some(socket) if hung_up => {
                    self.wireup.unwatch(socket);
                    self.wireup.hangups.push_back((
                        now + HANGUP_GRACE,
                        peer,
                        "its process ended or shut down".to_owned(),
                    ));
                    // Its process id may now be given to another process.
                    self.peer(peer).memory = cma::Access::Refused;
                }
                Some(socket) => socket::take_nudge(socket),
                None => {}
            }
        }
        while self
            .wireup
            .hangups
            .front()
            .is_some_and(|(due, ..)| *due <= now)
            && let Some((_, peer, cause)) = self.wireup.hangups.pop_front()
        {
            self.drop_peer(peer, cause, inbox);
        }
        Ok(())
    }

    fn accept_all(&mut self, inbox: &mut impl Inbox) -> Result<(), Error> {
        while let Some(listener) = &self.wireup.listener {
            // A peer greets right after it connects. Only those that stay mute are dropped.
            if self.wireup.strangers.len() >= self.wireup.max_strangers {
                let oldest = self.wireup.strangers.remove(0);
                self.wireup.unwatch(&oldest);
            }
            match socket::accept(listener) {
                Ok(socket) => self.hear(socket, inbox)?,
                Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => break,
                Err(cause) => return Err(Error::system("accept a shared-memory peer", cause)),
            }
        }
        Ok(())
    }

    /// Reads a connection's greeting. Whoever lacks the key is dropped without a word.
    fn hear(&mut self, socket: Socket, inbox: &mut impl Inbox) -> Result<(), Error> {
        let failed = |cause| Error::system("watch a shared-memory peer", cause);
        let mut text = [0; KEY_LEN + Address::MAX_LEN];
        let (len, ring) = match unix::receive_file(&socket, &mut text) {
            Ok(greeting) => greeting,
            Err(Errno::AGAIN | Errno::INTR) => {
                self.wireup
                    .watch(&socket, Watched::Stranger(socket.number()))
                    .map_err(failed)?;
                self.wireup.strangers.push(socket);
                return Ok(());
            }
            Err(_) => return Ok(()),
        };
        let Some(address) = text[..len].strip_prefix(&self.wireup.key[..]) else {
            return Ok(());
        };
        let address = Address::decode(address)?;
        let peer = inbox.introduce(address.clone());
        let ring = ring.ok_or_else(|| Errno::MFILE.into());
        match ring.and_then(|ring| Segment::attach(&ring)) {
            Ok(_) if self.inbound.get(peer).is_some() => {
                self.drop_peer(peer, "two processes have its name".to_owned(), inbox);
            }
            Ok(segment) => {
                self.wireup
                    .watch(&socket, Watched::Incoming(peer))
                    .map_err(failed)?;
                self.peer(peer).memory.identify(&socket, &address);
                self.inbound.insert(peer, segment, socket);
            }
            Err(cause) => {
                self.drop_peer(
                    peer,
                    Error::system("map its ring", cause).to_string(),
                    inbox,
                );
            }
        }
        Ok(())
    }

    /// Delivers what the peer had written, frees its rings and reports it lost.
    fn drop_peer(&mut self, peer: Endpoint, cause: String, inbox: &mut impl Inbox) {
        self.close_gates(peer);
        if let Some(mut incoming) = self.inbound.remove(peer) {
            self.wireup.unwatch(&incoming.socket);
            incoming.deliver_all(inbox);
        }
        let state = self.peer(peer);
        state.memory = cma::Access::Refused;
        if let Some(outgoing) = state.outgoing.take() {
            self.wireup.unwatch(&outgoing.socket);
            self.readers.retain(|&reader| reader != peer);
        }
        inbox.lost(peer, LinkKind::Shm, cause);
    }
}
