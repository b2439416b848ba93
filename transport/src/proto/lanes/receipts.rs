//! Which of a peer's wrapped frames have arrived.

use bitvec::vec::BitVec;

/// No sender gets this many frames ahead of one that is missing.
const MAX_LEAD: u64 = 1 << 22;

#[derive(Default)]
pub(super) struct Receipts {
    /// The serial number that the first bit stands for. All before it have arrived.
    base: u64,
    arrived: BitVec<u64>,
}

impl Receipts {
    /// `None` if the number is impossible.
    pub fn has(&self, serial: u64) -> Option<bool> {
        match serial.checked_sub(self.base) {
            None => Some(true),
            Some(MAX_LEAD..) => None,
            Some(index) => Some(self.arrived.get(index as usize).is_some_and(|bit| *bit)),
        }
    }

    /// For a frame that [`Receipts::has`] has called new.
    pub fn add(&mut self, serial: u64) {
        let index = (serial - self.base) as usize;
        if index == 0 && self.arrived.is_empty() {
            return self.base += 1;
        }
        if index >= self.arrived.len() {
            self.arrived.resize(index + 1, false);
        }
        self.arrived.set(index, true);
        let whole = self.arrived.leading_ones();
        if whole == self.arrived.len() || whole >= 1024 {
            self.arrived.drain(..whole);
            self.base += whole as u64;
        }
    }
}
