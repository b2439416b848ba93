//! What the two halves of a rendezvous share about direct copies.

use crate::proto::frame::Handled;
use crate::proto::peer::{Outbox, Peer};
use crate::types::slab::SlabKey;

/// The piece in which scattered bytes are copied from or to the peer's memory.
pub(super) const BOUNCE_LEN: usize = 64 << 10;

/// How much of a message one direct copy moves: half, so that each side makes one system call,
/// and for a long message an eighth, so that the quicker side does more. Each portion is reported
/// in a frame, and few enough of those fit a lane that nobody reads.
pub(super) fn portion(len: usize) -> usize {
    const PAGE: usize = 4096;
    const FIRST_CUT: usize = 1 << 20;
    (len.div_ceil(2).min(FIRST_CUT).max(len.div_ceil(8))).next_multiple_of(PAGE)
}

/// How bytes may move straight between two buffers.
#[derive(Clone, Copy)]
pub(in crate::proto::tag) struct Direct {
    pub by_rdma: bool,
    pub by_attach: bool,
}

impl Direct {
    /// A peer across a network has no use for this process's addresses.
    pub(super) fn may_attach(self, peer: &Peer) -> bool {
        self.by_attach && peer.lane().is_immediate()
    }

    /// A peer may speak of cross-memory copies only for an operation whose address it was given.
    pub(super) fn check_attach(self, out: &Outbox, operation: SlabKey) -> Handled {
        let operation = out.operations.get(operation);
        let is_hidden = operation.is_some_and(|operation| operation.buffer.address().is_none());
        match self.may_attach(out.peer) && !is_hidden {
            true => Ok(()),
            false => Err("a direct copy that was not offered"),
        }
    }
}

/// Tells whether a peer has stopped doing its part of the transfers in one direction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Pace {
    #[default]
    Moving,
    Quiet,
    Stalled,
}

impl Pace {
    pub fn check(&mut self) {
        *self = match self {
            Self::Moving => Self::Quiet,
            _ => Self::Stalled,
        };
    }
}
