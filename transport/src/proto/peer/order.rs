//! Putting one series of a peer's frames back in order, since lanes may reorder them.

use rustc_hash::FxHashMap;

use crate::proto::frame::Handled;
use crate::proto::lanes::MAX_BACKLOG;

/// What the bookkeeping of a frame ahead of its turn counts as. Its sender counts more.
const EARLY_COST: usize = 64;

#[derive(Default)]
pub(in crate::proto) struct Order {
    next: u32,
    /// Frames that overtook their predecessors, by sequence number.
    early: FxHashMap<u32, Box<[u8]>>,
    early_bytes: usize,
}

impl Order {
    /// The sequence number that is due.
    #[inline(always)]
    pub fn due(&self) -> u32 {
        self.next
    }

    #[inline(always)]
    pub fn has_early(&self) -> bool {
        !self.early.is_empty()
    }

    /// Counts `frames` that were due as handled.
    #[inline(always)]
    pub fn advance(&mut self, frames: u32) {
        self.next = self.next.wrapping_add(frames);
    }

    /// Keeps a frame that is not due.
    pub fn keep(&mut self, sequence: u32, frame: &[u8]) -> Handled {
        self.early_bytes += frame.len() + EARLY_COST;
        if self.early_bytes > 2 * MAX_BACKLOG {
            return Err("too many frames ahead of their turn");
        }
        let is_new = sequence.wrapping_sub(self.next) < 1 << 31
            && self.early.insert(sequence, frame.into()).is_none();
        is_new.then_some(()).ok_or("a repeated frame")
    }

    /// Takes out the kept frame that has become due.
    pub fn take_due(&mut self) -> Option<Box<[u8]>> {
        let frame = self.has_early().then(|| self.early.remove(&self.next))??;
        self.early_bytes -= frame.len() + EARLY_COST;
        Some(frame)
    }
}
