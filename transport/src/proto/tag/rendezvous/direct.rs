//! What the two halves of a rendezvous share about direct copies.

use crate::proto::frame::Handled;
use crate::proto::peer::{Outbox, Peer};
use crate::types::slab::SlabKey;

/// The piece in which scattered bytes are copied from or to the peer's memory.
pub(super) const BOUNCE_LEN: usize = 64 << 10;

/// A slow core copies several times as much between two checks for a stall.
const BYTES_PER_CHECK: usize = 32 << 10;
/// After so many checks with nothing moving, any transfer counts as stalled.
pub(crate) const MOST_STALL_CHECKS: u8 = 16;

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
    /// Whether a sender may write to a receive buffer. Giving it up must then wait for its copy, even if it is stopped.
    pub admits_writes: bool,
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
#[derive(Clone, Copy)]
pub(super) struct Pace {
    checks_left: u8,
}

impl Default for Pace {
    fn default() -> Self {
        Self::STARTING
    }
}

impl Pace {
    /// Of a transfer that has yet to move. The first check may come at once.
    pub const STARTING: Self = Self { checks_left: 2 };

    /// Of one that has just moved a frame of `len` bytes. The peer may be busy with others as long.
    pub fn moving(len: usize) -> Self {
        let checks_left = (2 + len / BYTES_PER_CHECK).min(MOST_STALL_CHECKS.into()) as u8;
        Self { checks_left }
    }

    pub fn check(&mut self) {
        self.checks_left = self.checks_left.saturating_sub(1);
    }

    pub fn is_stalled(self) -> bool {
        self.checks_left == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_that_moves_long_frames_gets_longer_before_it_counts_as_stalled() {
        let checks = |mut pace: Pace| {
            let stalls = |_: &u8| {
                pace.check();
                pace.is_stalled()
            };
            (1..).find(stalls)
        };
        let paces = [
            Pace::STARTING,
            Pace::moving(16 << 10),
            Pace::moving(128 << 10),
            Pace::moving(usize::MAX / 2),
        ];
        assert_eq!(paces.map(checks), [2, 2, 6, MOST_STALL_CHECKS].map(Some));
    }
}
