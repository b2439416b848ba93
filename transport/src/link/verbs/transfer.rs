//! RDMA between this process's memory and a peer's, cut into pieces for all the lanes.
//!
//! No registration of the program's memory outlives its operation, so none can go stale when that
//! memory is unmapped. What is short, or cannot be registered, passes through the port's buffers.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use super::channel::Posted;
use super::objects::{Registration, Rights, Span};
use super::pinning::{self, explain, may_write_private_memory};
use super::pool::BUFFER;
use super::queue_pair::Action;
use super::{Adapter, Peer, Verbs};

use crate::link::{Local, Purpose, Rdma, Transfer};
use crate::memory::{MemoryHandle, RemoteKey};
use crate::types::address::MAX_PORTS;
use crate::types::endpoint::Endpoint;
use crate::types::slab::{Slab, SlabKey};

/// A shorter range costs less to copy than to register.
const LEAST_REGISTERED: usize = 64 << 10;
/// Pieces are this short, and a lane holds this little of them, so that lanes share by their speed.
const STRIPE: usize = 512 << 10;
const STRIPED_WINDOW: usize = 4 * STRIPE;

pub(super) struct Piece {
    transfer: SlabKey,
    pub range: Range<usize>,
}

/// Memory that peers may access, by this end's port.
pub(super) struct Exposed {
    range: Range<usize>,
    registrations: [Option<Registration>; MAX_PORTS],
}

struct Moving {
    transfer: Transfer,
    unmoved: usize,
    /// The region that the local bytes lie in, if any.
    region: Option<Arc<Exposed>>,
    /// By port, once tried.
    registrations: [Option<Option<Registration>>; MAX_PORTS],
}

/// The transfers with one peer.
#[derive(Default)]
pub(super) struct Transfers {
    moving: Slab<Moving>,
    unposted: VecDeque<Piece>,
}

impl Transfers {
    pub fn has_unposted(&self) -> bool {
        !self.unposted.is_empty()
    }

    /// A lane has failed with these pieces, which go again. Returns whether any is of a write.
    pub fn take_back(&mut self, pieces: Vec<Piece>) -> bool {
        let is_write = |piece: &Piece| {
            self.moving
                .get(piece.transfer)
                .is_some_and(|moving| matches!(moving.transfer.local, Local::Source(_)))
        };
        let has_writes = pieces.iter().any(is_write);
        pieces
            .into_iter()
            .rev()
            .for_each(|piece| self.unposted.push_front(piece));
        has_writes
    }

    /// A piece has been moved, through `buffer` if there is one. Returns its transfer's name if
    /// that is now whole.
    pub fn moved(&mut self, piece: Piece, buffer: Option<&mut [u8]>) -> Option<u64> {
        let moving = self.moving.get_mut(piece.transfer)?;
        if let (Some(buffer), Local::Destination(into)) = (buffer, moving.transfer.local) {
            into.after(piece.range.start)
                .write(&buffer[..piece.range.len()]);
        }
        moving.unmoved -= piece.range.len();
        (moving.unmoved == 0)
            .then(|| self.moving.remove(piece.transfer))?
            .map(|moving| moving.transfer.id)
    }
}

impl Moving {
    /// The key under which the adapter can use the local bytes where they lie.
    fn local_key(
        &mut self,
        index: usize,
        adapter: &Adapter,
        warn: &mut impl FnMut(String),
    ) -> Option<u32> {
        if let Some(registration) = self
            .region
            .as_ref()
            .and_then(|region| region.registrations[index].as_ref())
        {
            return Some(registration.local_key);
        }
        let local = self.transfer.local.span();
        let rights = match self.transfer.local {
            _ if local.len() < LEAST_REGISTERED => return None,
            Local::Source(_) => Rights::Source,
            Local::Destination(_) if may_write_private_memory() => Rights::Target,
            Local::Destination(_) => return None,
        };
        // SAFETY: the block is lent until the transfer ends, and the registration ends with it.
        let register = || unsafe {
            adapter.register(local, rights, "a buffer, so its bytes are copied", warn)
        };
        self.registrations[index]
            .get_or_insert_with(register)
            .as_ref()
            .map(|registration| registration.local_key)
    }
}

impl Adapter {
    /// Memory that cannot be pinned at all, such as that of some files, fails without a warning.
    ///
    /// # Safety
    /// As for [`Domain::register`](super::objects::Domain::register).
    unsafe fn register(
        &self,
        memory: *mut [u8],
        rights: Rights,
        what: &str,
        warn: &mut impl FnMut(String),
    ) -> Option<Registration> {
        let port = self
            .port
            .as_ref()
            .filter(|_| memory.len() as u64 <= self.found.limits.region)?;
        // SAFETY: as the caller promises.
        let registered = unsafe {
            port.queues
                .domain
                .register(memory.cast(), memory.len(), rights)
        };
        registered
            .inspect(|_| pinning::show_to_children(memory))
            .inspect_err(|cause| {
                if cause.raw_os_error() != Some(libc::EFAULT) {
                    warn(explain(&format!("register {what}"), cause, memory.len()));
                }
            })
            .ok()
    }
}

impl Peer {
    /// The lanes that work and have a key, with that key. The first offer may follow the peer's
    /// greeting at once, before this end counts the lane as up.
    fn ways(&self, remote: RemoteKey) -> impl Iterator<Item = (usize, u32)> {
        let up = self.rails.iter().enumerate().filter(|(_, rail)| {
            rail.is_up() || rail.channel().is_some_and(|channel| channel.is_greeted)
        });
        up.filter_map(move |(index, rail)| Some((index, remote.key(rail.their_port)?)))
    }
}

impl Verbs {
    /// Gives waiting pieces to the lanes that hold the least, and fails those that have no lane.
    pub(super) fn post_pieces(&mut self, endpoint: Endpoint) {
        let Some(peer) = self.peers[endpoint.index()].as_deref_mut() else {
            return;
        };
        let may_be_overtaken = peer
            .rails
            .iter()
            .any(|rail| self.clock.now() < rail.late_writes_until);
        while !may_be_overtaken
            && let Some(Piece {
                transfer: key,
                range,
            }) = peer.transfers.unposted.pop_front()
        {
            let Some(&Moving { transfer, .. }) = peer.transfers.moving.get(key) else {
                continue;
            };
            let load = |&(index, _): &(usize, u32)| {
                peer.rails[index]
                    .channel()
                    .map(|channel| channel.piece_bytes)
            };
            let Some((index, remote_key)) = peer.ways(transfer.remote).min_by_key(load) else {
                // No lane that could hold another of its pieces is left.
                peer.transfers.moving.remove(key);
                self.finished.push((endpoint, transfer.id, false));
                continue;
            };
            let stripes = peer.ways(transfer.remote).nth(1).is_some();
            let (rail, moving) = (&mut peer.rails[index], &mut peer.transfers.moving[key]);
            let local_key =
                moving.local_key(rail.port, &self.adapters[rail.port], &mut |warning| {
                    self.warnings.note("a buffer", warning)
                });
            let (Some(port), Some(connection)) =
                (&mut self.adapters[rail.port].port, &mut rail.connection)
            else {
                unreachable!("the lane has a connection");
            };
            let channel = &mut connection.channel;
            let has_room =
                channel.has_room(port) && (!stripes || channel.piece_bytes < STRIPED_WINDOW);
            let buffer = (has_room && local_key.is_none())
                .then(|| port.take_buffer())
                .flatten();
            let longest = (connection.max_message).min(if stripes { STRIPE } else { usize::MAX });
            let (span, buffer) = match (local_key, buffer) {
                (Some(key), _) if has_room => (
                    Span {
                        start: transfer.local.span().cast::<u8>().wrapping_add(range.start),
                        len: range.len().min(longest),
                        key,
                    },
                    None,
                ),
                (_, Some(mut buffer)) => {
                    let len = range.len().min(BUFFER).min(longest);
                    if let Local::Source(from) = transfer.local {
                        port.pool.bytes(&mut buffer)[..len]
                            .copy_from_slice(&from.bytes()[range.start..][..len]);
                    }
                    (port.pool.span(&buffer, len), Some(buffer))
                }
                _ => {
                    peer.transfers.unposted.push_front(Piece {
                        transfer: key,
                        range,
                    });
                    break;
                }
            };
            let (address, end) = (
                transfer.remote.address.wrapping_add(range.start as u64),
                range.start + span.len,
            );
            let action = match transfer.local {
                Local::Source(_) => Action::Write {
                    address,
                    key: remote_key,
                },
                Local::Destination(_) => Action::Read {
                    address,
                    key: remote_key,
                },
            };
            channel.stage(
                port,
                action,
                Some(span),
                Posted {
                    buffer,
                    piece: Some(Piece {
                        transfer: key,
                        range: range.start..end,
                    }),
                },
            );
            if end < range.end {
                peer.transfers.unposted.push_front(Piece {
                    transfer: key,
                    range: end..range.end,
                });
            }
        }
        for rail in &mut peer.rails {
            if let (Some(port), Some(connection)) =
                (&mut self.adapters[rail.port].port, &mut rail.connection)
            {
                connection.channel.commit(port);
            }
        }
        self.activate(endpoint);
    }
}

impl Rdma for Verbs {
    fn pin(&mut self, purpose: Purpose) -> Option<MemoryHandle> {
        let mut ports = [false; MAX_PORTS];
        let (memory, rights, what) = match purpose {
            Purpose::Rts(peer, bytes) => {
                self.peer(peer)?
                    .rails
                    .iter()
                    .filter(|rail| rail.is_up())
                    .for_each(|rail| ports[rail.port] = true);
                (
                    bytes.span().cast_mut(),
                    Rights::PeersRead,
                    "a buffer, so its bytes are copied",
                )
            }
            Purpose::Region {
                memory,
                is_shared,
                on_host,
            } => {
                if self.adapters.is_empty() || !(is_shared || may_write_private_memory()) {
                    return None;
                }
                if let Err(warning) = pinning::check_host_can_hold(memory.len(), on_host) {
                    self.warnings.note("too much to pin", warning);
                    return None;
                }
                (0..self.adapters.len())
                    .for_each(|index| ports[index] = self.open_port(index).is_ok());
                (
                    memory.span(),
                    Rights::PeersReadAndWrite,
                    "symmetric memory, so accesses to it go by frames",
                )
            }
        };
        let mut warn = |warning| self.warnings.note(what, warning);
        let register = |index: usize| {
            let adapter = self.adapters.get(index).filter(|_| ports[index])?;
            // SAFETY: the caller keeps the memory for as long as the exposure, and no transfer that
            // shares its registrations goes on without the memory.
            unsafe { adapter.register(memory, rights, what, &mut warn) }
        };
        let start = memory.expose_provenance();
        let exposed = Arc::new(Exposed {
            range: start..start + memory.len(),
            registrations: std::array::from_fn(register),
        });
        let keys = exposed
            .registrations
            .each_ref()
            .map(|registration| Some(registration.as_ref()?.remote_key));
        let remote = RemoteKey::new(start as u64, keys)?;
        if rights == Rights::PeersReadAndWrite {
            self.regions.retain(|region| region.strong_count() > 0);
            self.regions.push(Arc::downgrade(&exposed));
        }
        Some(MemoryHandle::new(remote, exposed))
    }

    fn can_transfer(&self, peer: Endpoint, remote: RemoteKey) -> bool {
        self.peer(peer)
            .is_some_and(|peer| peer.ways(remote).next().is_some())
    }

    fn transfer(&mut self, peer: Endpoint, transfer: Transfer) {
        let (start, len) = (transfer.local.span().addr(), transfer.local.span().len());
        let holds =
            |region: &Arc<Exposed>| region.range.start <= start && start + len <= region.range.end;
        let region = self.regions.iter().filter_map(Weak::upgrade).find(holds);
        let transfers = &mut self.peers[peer.index()]
            .as_mut()
            .expect("`can_transfer` has found it")
            .transfers;
        let transfer = transfers.moving.insert(Moving {
            transfer,
            unmoved: len,
            region,
            registrations: Default::default(),
        });
        transfers.unposted.push_back(Piece {
            transfer,
            range: 0..len,
        });
        self.post_pieces(peer);
    }
}
