//! Simulated RDMA: transfers end late and in any order, and some fail half done.

use std::sync::Arc;
use std::time::Instant;

use super::SimLink;
use super::network::pair;

use crate::link::{DirectCopy, Inbox, Local, Transfer};
use crate::memory::{MemoryHandle, RemoteKey};
use crate::types::endpoint::Endpoint;

pub(super) struct Underway {
    pub peer: Endpoint,
    due: Instant,
    transfer: Transfer,
}

impl SimLink {
    pub(super) fn register(&mut self, start: *const u8) -> Option<MemoryHandle> {
        let network = &mut *self.network.borrow_mut();
        network.conditions.rdma_failure?;
        let (registration, key) = (Arc::new(()), network.registrations.len() as u32);
        network.registrations.push(Arc::downgrade(&registration));
        let address = start.expose_provenance() as u64;
        let remote = RemoteKey::new(address, std::array::from_fn(|_| Some(key)))?;
        Some(MemoryHandle::new(remote, registration))
    }

    pub(super) fn start_transfer(&mut self, peer: Endpoint, transfer: Transfer) {
        let network = &mut *self.network.borrow_mut();
        let delay = (4 * network.conditions.max_delay).mul_f64(network.random.f64());
        self.transfers.push(Underway {
            peer,
            due: network.now + delay,
            transfer,
        });
    }

    pub(super) fn end_transfers(&mut self, inbox: &mut impl Inbox) -> usize {
        let now = self.network.borrow().now;
        let due: Vec<_> = (self.transfers)
            .extract_if(.., |underway| underway.due <= now)
            .collect();
        for &Underway { peer, transfer, .. } in &due {
            let (len, local) = (self.bytes_moved(peer, transfer), transfer.local);
            let (address, mut bytes) = (transfer.remote.address, vec![0; len]);
            match local {
                Local::Source(from) => _ = self.memory.write(peer, address, &from.bytes()[..len]),
                Local::Destination(into) => {
                    _ = self.memory.read(peer, address, &mut bytes);
                    into.write(&bytes);
                }
            }
            inbox.transferred(peer, transfer.id, len == local.span().len());
        }
        due.len()
    }

    fn bytes_moved(&self, peer: Endpoint, transfer: Transfer) -> usize {
        let (network, len) = (&mut *self.network.borrow_mut(), transfer.local.span().len());
        let key = transfer.remote.key(0).expect("every port has the key");
        let is_registered = network.registrations[key as usize].strong_count() > 0;
        let rails = network.rails(pair(self.rank, self.rank_of(peer)));
        let is_joined = (rails.iter().filter_map(|openings| openings.last()))
            .any(|latest| latest.cut.is_none());
        if !is_registered || !is_joined {
            0
        } else if Some(network.random.f64()) < network.conditions.rdma_failure {
            network.random.usize(..len)
        } else {
            len
        }
    }
}
