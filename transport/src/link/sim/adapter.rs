//! Simulated RDMA: transfers end late and in any order, and some fail half done.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use super::network::{Network, Pair};
use crate::link::loopback::Loopback;
use crate::link::{DirectCopy, Inbox, Local, Transfer};
use crate::memory::{MemoryHandle, RemoteKey};
use crate::types::endpoint::Endpoint;

struct Underway {
    peer: Endpoint,
    between: Pair,
    due: Instant,
    transfer: Transfer,
}

#[derive(Default)]
pub(super) struct Adapter {
    transfers: Vec<Underway>,
    memory: Loopback,
}

impl Adapter {
    pub fn disconnect(&mut self, peer: Endpoint) {
        self.transfers.retain(|underway| underway.peer != peer);
    }

    pub fn start(
        &mut self,
        network: &mut Network,
        peer: Endpoint,
        between: Pair,
        transfer: Transfer,
    ) {
        let delay = (4 * network.conditions.max_delay).mul_f64(network.random.f64());
        self.transfers.push(Underway {
            peer,
            between,
            due: network.now + delay,
            transfer,
        });
    }

    pub fn poll(&mut self, network: &RefCell<Network>, inbox: &mut impl Inbox) -> usize {
        let now = network.borrow().now;
        let due: Vec<_> = (self.transfers)
            .extract_if(.., |underway| underway.due <= now)
            .collect();
        for underway in &due {
            let (peer, transfer) = (underway.peer, underway.transfer);
            let len = bytes_moved(&mut network.borrow_mut(), underway.between, transfer);
            let (address, mut bytes) = (transfer.remote.address, vec![0; len]);
            match transfer.local {
                Local::Source(from) => _ = self.memory.write(peer, address, &from.bytes()[..len]),
                Local::Destination(into) => {
                    _ = self.memory.read(peer, address, &mut bytes);
                    into.write(&bytes);
                }
            }
            inbox.transferred(peer, transfer.id, len == transfer.local.span().len());
        }
        due.len()
    }
}

pub(super) fn register(network: &mut Network, start: *const u8) -> Option<MemoryHandle> {
    network.conditions.rdma_failure?;
    let (registration, key) = (Arc::new(()), network.registrations.len() as u32);
    network.registrations.push(Arc::downgrade(&registration));
    let address = start.expose_provenance() as u64;
    let remote = RemoteKey::new(address, std::array::from_fn(|_| Some(key)))?;
    Some(MemoryHandle::new(remote, registration))
}

fn bytes_moved(network: &mut Network, between: Pair, transfer: Transfer) -> usize {
    let len = transfer.local.span().len();
    let key = transfer.remote.key(0).expect("every port has the key");
    let is_registered = network.registrations[key as usize].strong_count() > 0;
    let rails = network.rails(between);
    let is_joined =
        (rails.iter().filter_map(|openings| openings.last())).any(|latest| latest.cut.is_none());
    if !is_registered || !is_joined {
        0
    } else if Some(network.random.f64()) < network.conditions.rdma_failure {
        network.random.usize(..len)
    } else {
        len
    }
}
