//! Pinning memory for peers, and giving the pieces of transfers to the lanes.

use std::sync::{Arc, Weak};

use super::channel::Posted;
use super::objects::{Rights, Span};
use super::pinning::{self, may_write_private_memory};
use super::pool::BUFFER;
use super::queue_pair::Action;
use super::table::Table;
use super::transfer::{COPIED_BUFFER, Moving, Piece, Pinned};
use crate::link::{Local, Purpose, Transfer};
use crate::memory::{MemoryHandle, RemoteKey};
use crate::types::address::MAX_PORTS;
use crate::types::endpoint::Endpoint;

/// Pieces are this short, and a lane holds this little of them, so that lanes share by their speed.
const STRIPE: usize = 512 << 10;
const STRIPED_WINDOW: usize = 4 * STRIPE;

/// The pinned regions. A transfer whose local bytes lie in one needs no registration of its own.
#[derive(Default)]
pub(super) struct Regions(Vec<Weak<Pinned>>);

impl Regions {
    pub fn pin(&mut self, table: &mut Table, purpose: Purpose) -> Option<MemoryHandle> {
        let mut ports = [false; MAX_PORTS];
        let (memory, rights, what) = match purpose {
            Purpose::Rts(peer, bytes) => {
                for rail in &table.peers.get(peer)?.rails {
                    ports[rail.port] |= rail.is_up();
                }
                (bytes.span().cast_mut(), Rights::PeersRead, COPIED_BUFFER)
            }
            Purpose::Region {
                memory,
                is_shared,
                on_host,
            } => {
                if table.adapters.is_empty() || !(is_shared || may_write_private_memory()) {
                    return None;
                }
                if let Err(warning) = pinning::check_host_can_hold(memory.len(), on_host) {
                    table.warnings.note("too much to pin", warning);
                    return None;
                }
                (0..table.adapters.len())
                    .for_each(|index| ports[index] = table.open_port(index).is_ok());
                let what = "symmetric memory, so accesses to it go by frames";
                (memory.span(), Rights::PeersReadAndWrite, what)
            }
        };
        let mut warn = |warning| table.warnings.note(what, warning);
        let register = |index: usize| {
            let adapter = table.adapters.get(index).filter(|_| ports[index])?;
            // SAFETY: a block stays valid while its operation or region has the handle, and no
            // transfer that shares its registrations goes on without the memory.
            unsafe { adapter.register(memory, rights, what, &mut warn) }
        };
        let start = memory.expose_provenance();
        let pinned = Arc::new(Pinned {
            range: start..start + memory.len(),
            registrations: std::array::from_fn(register),
        });
        let keys = pinned
            .registrations
            .each_ref()
            .map(|registration| Some(registration.as_ref()?.remote_key));
        let remote = RemoteKey::new(start as u64, keys)?;
        if rights == Rights::PeersReadAndWrite {
            self.0.retain(|region| region.strong_count() > 0);
            self.0.push(Arc::downgrade(&pinned));
        }
        Some(MemoryHandle::new(remote, pinned))
    }

    pub fn transfer(&mut self, table: &mut Table, peer: Endpoint, transfer: Transfer) {
        let (start, len) = (transfer.local.span().addr(), transfer.local.span().len());
        let holds =
            |region: &Arc<Pinned>| region.range.start <= start && start + len <= region.range.end;
        let region = self.0.iter().filter_map(Weak::upgrade).find(holds);
        let transfers = &mut table.peers[peer].transfers;
        transfers.add(transfer, region);
        post_pieces(table, peer);
    }
}

/// Gives waiting pieces to the lanes that hold the least, and fails those that have no lane.
pub(super) fn post_pieces(table: &mut Table, endpoint: Endpoint) {
    let Some(peer) = table.peers.get_mut(endpoint) else {
        return;
    };
    let now = table.clock.now();
    let may_be_overtaken = peer.rails.iter().any(|rail| now < rail.late_writes_until);
    while !may_be_overtaken && let Some(mut piece) = peer.transfers.unposted.pop_front() {
        let (key, range) = (piece.transfer, piece.range.clone());
        let Some(&Moving { transfer, .. }) = peer.transfers.moving.get(key) else {
            continue;
        };
        let load = |&(index, _): &(usize, u32)| Some(peer.rails[index].channel()?.piece_bytes);
        let Some((index, remote_key)) = peer.ways(transfer.remote).min_by_key(load) else {
            // No lane that could hold another of its pieces is left.
            peer.transfers.moving.remove(key);
            table.finished.push((endpoint, transfer.id, false));
            continue;
        };
        let stripes = peer.ways(transfer.remote).nth(1).is_some();
        let (rail, moving) = (&mut peer.rails[index], &mut peer.transfers.moving[key]);
        let local_key = moving.local_key(rail.port, &table.adapters[rail.port], &mut |warning| {
            table.warnings.note("a buffer", warning)
        });
        let (connection, port) = rail
            .connection_and_port(&mut table.adapters)
            .expect("the lane has a connection");
        let channel = &mut connection.channel;
        let has_room = channel.has_room(port) && (!stripes || channel.piece_bytes < STRIPED_WINDOW);
        let buffer = (has_room && local_key.is_none())
            .then(|| port.take_buffer())
            .flatten();
        let longest = (connection.max_message).min(if stripes { STRIPE } else { usize::MAX });
        let (span, buffer) = match (local_key, buffer) {
            (Some(key), _) if has_room => {
                let start = transfer.local.span().cast::<u8>().wrapping_add(range.start);
                let len = range.len().min(longest);
                (Span { start, len, key }, None)
            }
            (_, Some(mut buffer)) => {
                let len = range.len().min(BUFFER).min(longest);
                if let Local::Source(from) = transfer.local {
                    port.pool.bytes(&mut buffer)[..len]
                        .copy_from_slice(&from.bytes()[range.start..][..len]);
                }
                (port.pool.span(&buffer, len), Some(buffer))
            }
            _ => {
                peer.transfers.unposted.push_front(piece);
                break;
            }
        };
        let address = transfer.remote.address.wrapping_add(range.start as u64);
        let end = range.start + span.len;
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
        piece.range.end = end;
        let piece = Some(piece);
        channel.stage(port, action, Some(span), Posted { buffer, piece });
        if end < range.end {
            peer.transfers.unposted.push_front(Piece {
                transfer: key,
                range: end..range.end,
            });
        }
    }
    for rail in &mut peer.rails {
        if let Some((connection, port)) = rail.connection_and_port(&mut table.adapters) {
            connection.channel.commit(port);
        }
    }
    table.activate(endpoint);
}
