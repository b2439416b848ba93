//! RDMA between this process's memory and a peer's, cut into pieces for all the lanes.
//!
//! No registration of the program's memory outlives its operation, so none can go stale when that
//! memory is unmapped. What is short, or cannot be registered, passes through the port's buffers.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::adapter::Adapter;
use super::objects::{Registration, Rights};
use super::pinning::may_write_private_memory;
use crate::link::{Local, Transfer};
use crate::types::address::MAX_PORTS;
use crate::types::slab::{Slab, SlabKey};

/// A shorter range costs less to copy than to register.
const LEAST_REGISTERED: usize = 64 << 10;

/// What a warning says could not be registered.
pub(super) const COPIED_BUFFER: &str = "a buffer, so its bytes are copied";

pub(super) struct Piece {
    pub transfer: SlabKey,
    pub range: Range<usize>,
}

/// Memory that peers may access, by this end's port.
pub(super) struct Pinned {
    pub range: Range<usize>,
    pub registrations: [Option<Registration>; MAX_PORTS],
}

pub(super) struct Moving {
    pub transfer: Transfer,
    unmoved: usize,
    /// The region that the local bytes lie in, if any.
    region: Option<Arc<Pinned>>,
    /// By port, once tried.
    registrations: [Option<Option<Registration>>; MAX_PORTS],
}

/// The transfers with one peer.
#[derive(Default)]
pub(super) struct Transfers {
    pub moving: Slab<Moving>,
    pub unposted: VecDeque<Piece>,
}

impl Transfers {
    pub fn add(&mut self, transfer: Transfer, region: Option<Arc<Pinned>>) {
        let len = transfer.local.span().len();
        let transfer = self.moving.insert(Moving {
            transfer,
            unmoved: len,
            region,
            registrations: Default::default(),
        });
        self.unposted.push_back(Piece {
            transfer,
            range: 0..len,
        });
    }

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
        for piece in pieces.into_iter().rev() {
            self.unposted.push_front(piece);
        }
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
    pub fn local_key(
        &mut self,
        index: usize,
        adapter: &Adapter,
        warn: &mut impl FnMut(String),
    ) -> Option<u32> {
        if let Some(region) = &self.region
            && let Some(registration) = &region.registrations[index]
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
        // SAFETY: the block is valid until the transfer ends, and the registration ends with it.
        let register = || unsafe { adapter.register(local, rights, COPIED_BUFFER, warn) };
        self.registrations[index]
            .get_or_insert_with(register)
            .as_ref()
            .map(|registration| registration.local_key)
    }
}
